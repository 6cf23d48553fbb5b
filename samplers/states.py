"""The state of a batch of chains, and the steps that the kernels share."""

from typing import NamedTuple

import numpy as np

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity, Cube, Matrix, Vector
from mcparity.core.jit import inline_kernel_setup, inline_kernel_step
from mcparity.models.transform import constrain_points, pull_back_gradient


class ChainStates(NamedTuple):
    u: Matrix  # `[dim, chains]`, on the scale that the kernel moves in.
    x: Matrix  # The same points on the natural scale.
    noise: Matrix  # The random numbers that generated the proposal.
    log_density: Vector  # Of `u`, so it includes the Jacobian.
    log_jacobian: Vector
    gradient: Matrix  # With respect to `u`. Only `evaluate_gradient` fills it in.


@inline_kernel_setup
def allocate_states(u: Matrix) -> ChainStates:
    """Wrap `u[dim, chains]` without a copy, and allocate the other fields uninitialised."""
    x = np.empty_like(u)
    noise = np.empty_like(u)
    gradient = np.empty_like(u)
    return ChainStates(u, x, noise, np.empty(u.shape[1]), np.empty(u.shape[1]), gradient)


@inline_kernel_setup
def allocate_gradient_states(bounds: Matrix, u: Matrix) -> ChainStates:
    """Allocate for `evaluate_gradient`. Without finite bounds, `x` is `u` and has no Jacobian."""
    states = allocate_states(u)
    if np.isfinite(bounds).any():
        return states
    return ChainStates(u, u, states.noise, states.log_density, np.empty(0), states.gradient)


@inline_kernel_step
def evaluate_density(
    density: BatchedLogDensity, data: Vector, bounds: Matrix, states: ChainStates
) -> None:
    """Compute `x`, `log_jacobian` and `log_density` from `states.u`."""
    constrain_points(bounds, states.u, states.x, states.log_jacobian)
    density(states.x, data, states.log_density)
    for chain in range(len(states.log_density)):
        states.log_density[chain] += states.log_jacobian[chain]


@inline_kernel_step
def evaluate_gradient(
    density: BatchedGradient, data: Vector, bounds: Matrix, states: ChainStates
) -> None:
    """Compute the fields that `evaluate_density` does, and `gradient`, from `states.u`."""
    if not states.log_jacobian.size:
        density(states.x, data, states.log_density, states.gradient)
        return
    constrain_points(bounds, states.u, states.x, states.log_jacobian)
    density(states.x, data, states.log_density, states.gradient)
    pull_back_gradient(bounds, states.u, states.gradient)
    for chain in range(len(states.log_density)):
        states.log_density[chain] += states.log_jacobian[chain]


@inline_kernel_step
def is_proposal_accepted(log_ratio: float, rng: np.random.Generator) -> bool:
    """Return True with probability min(1, ratio). The log of a uniform is minus an exponential."""
    return -rng.standard_exponential() < log_ratio


@inline_kernel_step
def accept_proposal(current: ChainStates, proposal: ChainStates, chain: int) -> None:
    """Copy the point and log density of `chain` from `proposal` to `current`."""
    current.log_density[chain] = proposal.log_density[chain]
    for i in range(len(current.u)):
        current.u[i, chain] = proposal.u[i, chain]
        current.x[i, chain] = proposal.x[i, chain]


@inline_kernel_step
def accept_proposals(current: ChainStates, proposal: ChainStates, accepted: Vector) -> None:
    """Copy the point, log density and gradient of every chain for which `accepted` is nonzero.

    This is faster than `accept_proposal` per chain when the acceptance rate is high.
    """
    _copy_accepted(current.log_density, proposal.log_density, accepted)
    for i in range(len(current.u)):
        _copy_accepted(current.u[i], proposal.u[i], accepted)
        _copy_accepted(current.x[i], proposal.x[i], accepted)
        _copy_accepted(current.gradient[i], proposal.gradient[i], accepted)


@inline_kernel_step
def _copy_accepted(destination: Vector, source: Vector, accepted: Vector) -> None:
    for chain in range(len(accepted)):
        destination[chain] = source[chain] if accepted[chain] else destination[chain]


@inline_kernel_step
def record_draw(states: ChainStates, column: int, draws: Cube, chain: int, step: int) -> None:
    """Copy `states.x[:, column]` to `draws[chain, step]`."""
    for i in range(len(states.x)):
        draws[chain, step, i] = states.x[i, column]
