"""The variates that undo a move, and the ratio of the two moves' proposal densities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.audit.kernel import CallError, Kernel, Trace
from mcparity.validation.audit.moves import MIN_COLUMN_NORM, Move, differentiate_by_start
from mcparity.validation.audit.recording import find_changes
from mcparity.validation.audit.script import Address, Script

MAX_NEWTON_ITERATIONS = 40
MAX_STEP_HALVINGS = 6
MAX_NEWTON_STEP = 1.0  # Of a latent variable at 0. A longer step could saturate a logit.
NEWTON_DIFFERENCE_STEP = 1e-6
NEWTON_TOLERANCE = 2e-12  # In sds, relative to the size of the goal.
RETURN_SLACK = 30  # Times the rounding tolerance. An integrator amplifies the solver's error.
MAX_MIRRORED_SITES = 4


@dataclass(frozen=True)
class Reversal:
    """A script that leads from a move's end back to its start."""

    script: Script
    trace: Trace
    is_retraced: bool = True  # False if the way back has other points than an integrator's path.


def is_integrated(kernel: Kernel, move: Move) -> bool:
    """Return whether `move` follows gradients through more than one point."""
    return move.trace.gradient_count > 1 and len(kernel.get_path(move.start, move.trace)) > 1


def find_reversal(kernel: Kernel, move: Move) -> Reversal | None:
    """Return the first candidate that returns to the start. It depends on `move` alone."""
    for script, is_retraced in _iter_candidates(kernel, move):
        try:
            trace = kernel.run_step(move.end, script)
        except CallError:
            continue
        if kernel.is_same_point(trace.output, move.start, RETURN_SLACK):
            return Reversal(script, trace, is_retraced)
    return None


def _iter_candidates(kernel: Kernel, move: Move) -> Iterator[tuple[Script, bool]]:
    has_trajectory = is_integrated(kernel, move)
    mirrored = _mirror_values(move.script, move.block)
    if has_trajectory:  # The first point of the way back is linear in the momentum.
        goal = kernel.get_path(move.start, move.trace)[-2]
        if script := solve_for_point(kernel, move.end, mirrored, move.block, goal, 0):
            yield script, True
    else:
        yield from ((_mirror_values(move.script, each), True) for each in _list_mirrors(move))
    for guess in (mirrored, move.script.override_values(move.block, [0.0] * len(move.block))):
        if script := solve_for_point(kernel, move.end, guess, move.block, move.start, -1):
            yield script, not has_trajectory


def _list_mirrors(move: Move) -> list[Sequence[Address]]:
    """Return the sets of latent variables whose negation undoes the usual symmetric moves."""
    dominant_rows = np.abs(move.jacobian).argmax(axis=0)
    derivatives = move.jacobian[dominant_rows, np.arange(len(move.block))]
    unreflected = [each for each, value in zip(move.block, derivatives, strict=True) if value > 0]
    free = [each for each in move.trace.addresses if each.site not in move.script.constants]
    sites = list(dict.fromkeys(each.site for each in free))[:MAX_MIRRORED_SITES]
    by_site = [[each for each in free if each.site == site] for site in sites]
    mirrors = [move.block, *by_site, free, [], unreflected]
    return list(dict.fromkeys(map(tuple, mirrors)))


def _mirror_values(script: Script, addresses: Sequence[Address]) -> Script:
    return script.override_values(addresses, [-each for each in script.get_values(addresses)])


def solve_for_point(
    kernel: Kernel,
    start: Floats,
    script: Script,
    block: Sequence[Address],
    goal: Floats,
    path_index: int,
) -> Script | None:
    """Return `script` with `block` set so that point `path_index` of the path is nearest `goal`."""
    scale = kernel.target.scale

    def compute_residual(latents: Floats) -> Floats:
        trace = kernel.run_step(start, script.override_values(block, latents))
        path = kernel.get_path(start, trace) or [trace.output]
        return (path[path_index] - goal) / scale

    tolerance = NEWTON_TOLERANCE * max(np.abs(goal / scale).max(), 1.0)
    try:
        latents = _run_newton(compute_residual, np.array(script.get_values(block)), tolerance)
    except (CallError, np.linalg.LinAlgError):
        return None
    return script.override_values(block, latents)


def _run_newton(
    compute_residual: Callable[[Floats], Floats], latents: Floats, tolerance: float
) -> Floats:
    """Run damped Newton iterations. The Jacobian is reused while they converge quickly."""
    residual = compute_residual(latents)
    inverse = None
    for _ in range(MAX_NEWTON_ITERATIONS):
        norm = np.linalg.norm(residual)
        if not (len(latents) and tolerance < norm < np.inf):
            break
        is_fresh = inverse is None
        if inverse is None:
            shifted = latents + NEWTON_DIFFERENCE_STEP * np.eye(len(latents))
            differences = np.array([compute_residual(each) - residual for each in shifted])
            inverse = np.linalg.pinv(differences.T / NEWTON_DIFFERENCE_STEP)
        step = inverse @ residual
        step /= max((np.abs(step) / (MAX_NEWTON_STEP + np.abs(latents))).max(), 1.0)
        for halving_count in range(MAX_STEP_HALVINGS):
            candidate = latents - step / 2**halving_count
            candidate_residual = compute_residual(candidate)
            if np.linalg.norm(candidate_residual) < norm:
                latents = candidate
                residual = candidate_residual
                break
        ratio = np.linalg.norm(residual) / norm
        if is_fresh and ratio > 0.99:
            break
        if ratio > 0.01:
            inverse = None
    return latents


@dataclass(frozen=True)
class ProposalTerm:
    """The log of the reverse proposal's density over the forward one's, Jacobian included.

    Attributes
    ----------
    by_coordinate
        Its parts, if each variate moves one coordinate. Otherwise they are NaN.
    """

    value: float
    error: float
    by_coordinate: Floats


def compute_proposal_term(kernel: Kernel, forward: Move, reverse: Move) -> ProposalTerm:
    """Return the term for the involution that maps `forward` to `reverse`."""
    latent_terms = (forward.latents**2 - reverse.latents**2) / 2
    has_effect = np.abs(forward.jacobian) > MIN_COLUMN_NORM
    is_moved = has_effect.any(axis=1) | find_changes(forward.start, forward.end, kernel.target)
    by_coordinate = np.full(len(is_moved), np.nan)
    error = forward.error + reverse.error
    if is_moved.sum() > len(forward.block):
        log_determinant, start_error = _compute_log_determinant(kernel, forward, reverse)
        return ProposalTerm(
            latent_terms.sum() + log_determinant, error + start_error, by_coordinate
        )
    if has_effect.sum() == len(forward.block):
        rows = has_effect.argmax(axis=0)
        ratios = forward.jacobian.sum(axis=0) / reverse.jacobian.sum(axis=0)
        by_coordinate[:] = 0.0
        by_coordinate[rows] = latent_terms + np.log(np.abs(ratios))
    log_determinants = [
        np.linalg.slogdet(each.jacobian[is_moved])[1] for each in (forward, reverse)
    ]
    value = latent_terms.sum() + log_determinants[0] - log_determinants[1]
    return ProposalTerm(float(value), error, by_coordinate)


def _compute_log_determinant(kernel: Kernel, forward: Move, reverse: Move) -> tuple[float, float]:
    """Return log |det d(y, z') / d(x, z)| and its error, for a move within a line or a surface.

    With dy = A dx + B dz and dx = A' dy + B' dz', it follows that dz' = pinv(B') (dx - A' dy).
    """
    by_start, forward_error = differentiate_by_start(kernel, forward)
    by_end, reverse_error = differentiate_by_start(kernel, reverse)
    end_rows = np.hstack([by_start, forward.jacobian])
    latent_rows = np.linalg.pinv(reverse.jacobian) @ (np.eye(*end_rows.shape) - by_end @ end_rows)
    matrix = np.vstack([end_rows, latent_rows])
    error = (forward_error + reverse_error) * np.linalg.cond(matrix)
    return float(np.linalg.slogdet(matrix)[1]), float(error)
