"""An accepted move, with the derivative of its end point in the variates that produce it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.audit.kernel import CallError, Kernel, Trace
from mcparity.validation.audit.script import Address, Script

DIFFERENCE_STEP = 1e-4  # Of a latent variable, or in sds. It balances rounding and truncation.
FINE_DIFFERENCE_STEP = 1e-8  # For a move that ends so near a bound that the above crosses it.
MAX_CURVATURE = 0.02  # One-sided differences that differ by more than this share span a jump.
MIN_COLUMN_NORM = 1e-7  # In sds per unit of a latent variable.
MIN_INDEPENDENT_SHARE = 1e-4  # Of a column, outside the span of the columns before it.
_ERROR_SAFETY_FACTOR = 10


@dataclass(frozen=True)
class Move:
    """A transition whose acceptance is forced.

    Attributes
    ----------
    block
        As many latent variables as the move has degrees of freedom. The others are held.
    jacobian
        The derivative of the end point, in sds, by the block: `[dim, len(block)]`.
    error
        An estimate of the numerical error of the Jacobian's log determinant.
    """

    start: Floats
    script: Script
    trace: Trace
    block: Sequence[Address]
    jacobian: Floats
    error: float

    @property
    def end(self) -> Floats:
        return self.trace.output

    @property
    def latents(self) -> Floats:
        return np.array(self.script.get_values(self.block))


def linearize_move(kernel: Kernel, start: Floats, script: Script, trace: Trace) -> Move:
    """Return the move in `trace`. Raise CallError if it is not smooth in its variates."""
    scale = kernel.target.scale
    end = trace.output / scale
    block: list[Address] = []
    columns = []
    errors = []
    basis = np.empty((0, len(end)))
    for address in _sort_candidates(kernel, script, trace):
        if len(block) == len(end):
            break
        (latent,) = script.get_values([address])

        def get_end(offset: float, address: Address = address, latent: float = latent) -> Floats:
            shifted = script.override_value(address, latent + offset)
            return kernel.run_step(start, shifted).output / scale

        column, error = differentiate_point(get_end, end)
        residual = column - (basis @ column) @ basis
        residual_norm = np.sqrt(residual @ residual)
        if residual_norm > max(MIN_COLUMN_NORM, MIN_INDEPENDENT_SHARE * np.sqrt(column @ column)):
            basis = np.vstack([basis, residual / residual_norm])
            block.append(address)
            columns.append(column)
            errors.append(error)
    jacobian = np.reshape(columns, (len(block), len(end))).T
    # The rows of the inverse have the norms of those of the inverse of the triangular factor.
    inverse_norms = np.linalg.norm(np.linalg.inv(basis @ jacobian), axis=1)
    return Move(start, script, trace, block, jacobian, float(inverse_norms @ errors))


def _sort_candidates(kernel: Kernel, script: Script, trace: Trace) -> list[Address]:
    """Order the continuous variates so that noise comes before a jitter of its scale."""
    sites = [
        site
        for site in trace.counts
        if not (site in script.constants or kernel.sites[site].is_discrete)
    ]
    sites.reverse()
    sites.sort(key=lambda site: (not kernel.sites[site].is_normal, -trace.counts[site]))
    return [Address(site, i) for site in sites for i in range(trace.counts[site])]


def differentiate_point(
    get_point: Callable[[float], Floats], point: Floats
) -> tuple[Floats, float]:
    """Return the central difference of `get_point` at 0, where it is `point`, and its error."""
    rounding = np.finfo(float).eps * max(np.abs(point).max(), 1.0)
    for step in (DIFFERENCE_STEP, FINE_DIFFERENCE_STEP):
        forward = get_point(step) - point
        if not forward.any():
            return forward, 0.0
        backward = point - get_point(-step)
        difference = (forward + backward) / 2
        norm = np.sqrt(difference @ difference)
        curvature = np.abs(forward - backward).max() / (norm + rounding / MAX_CURVATURE**3)
        if curvature <= MAX_CURVATURE:
            error = _ERROR_SAFETY_FACTOR * (curvature**2 * norm + rounding) / step
            return difference / step, float(error)
    raise CallError("Its proposal is not a smooth function of its variates.")


def differentiate_by_start(kernel: Kernel, move: Move) -> tuple[Floats, float]:
    """Return the derivative of the end point by the start, both in sds, and its error."""
    scale = kernel.target.scale
    columns = []
    total_error = 0.0
    for direction in np.diag(scale):

        def get_end(offset: float, direction: Floats = direction) -> Floats:
            return kernel.run_step(move.start + offset * direction, move.script).output / scale

        column, error = differentiate_point(get_end, move.end / scale)
        columns.append(column)
        total_error += error
    return np.transpose(columns), total_error
