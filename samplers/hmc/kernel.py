"""The kernel of Hamiltonian Monte Carlo, over a batch of chains."""

from typing import NamedTuple

import numpy as np

from mcparity.core.arrays import BatchedGradient, Cube, Matrix, Vector
from mcparity.core.jit import compile_function, inline_kernel_setup, inline_kernel_step
from mcparity.samplers.hmc.metric import Metric, apply_operator
from mcparity.samplers.states import (
    ChainStates,
    accept_proposals,
    allocate_gradient_states,
    evaluate_gradient,
    is_proposal_accepted,
    record_draw,
)

MAX_ENERGY_ERROR = 1000.0  # A larger energy error is a divergence, as in Stan.
STATISTIC_NAMES = ("diverging", "energy", "acceptance_rate", "step_size", "n_steps")  # As in ArviZ.
SHORT_STEP_FRACTION = 0.1  # The fraction of trajectories whose step size is scaled down at random.


class HmcTuning(NamedTuple):
    metric: Metric
    step_size: float  # The nominal step size, before jitter.
    leapfrog_step_count: float  # The mean number of leapfrog steps.


class IntegratorState(NamedTuple):
    momentum: Matrix
    velocity: Matrix
    scratch: Matrix
    step_sizes: Vector  # Each chain's step size.
    kinetic_energy: Vector  # Initial, and after `subtract_kinetic_energy` initial minus final.
    energy: Vector  # The initial total energy.


@inline_kernel_setup
def _allocate_integrator_state(u: Matrix) -> IntegratorState:
    vectors = np.empty((3, u.shape[1]))
    return IntegratorState(
        np.empty_like(u), np.empty_like(u), np.empty_like(u), vectors[0], vectors[1], vectors[2]
    )


@inline_kernel_step
def start_trajectory(
    current: ChainStates,
    tuning: HmcTuning,
    rng: np.random.Generator,
    proposal: ChainStates,
    integrator: IntegratorState,
) -> int:
    """Draw momenta and step sizes at `current`, and return the number of leapfrog steps.

    Both the length and the step size are jittered: a fixed length can resonate with the
    posterior's period, and a fixed step size is rejected in regions of high curvature.
    """
    dim, chains = current.u.shape
    for chain in range(chains):
        jitter = min(1.0, rng.random() / SHORT_STEP_FRACTION)
        integrator.step_sizes[chain] = tuning.step_size * jitter
        integrator.kinetic_energy[chain] = 0.0
    for i in range(dim):
        for chain in range(chains):
            proposal.noise[i, chain] = rng.standard_normal()
        for chain in range(chains):
            integrator.kinetic_energy[chain] += 0.5 * proposal.noise[i, chain] ** 2
            proposal.u[i, chain] = current.u[i, chain]
    for chain in range(chains):
        integrator.energy[chain] = integrator.kinetic_energy[chain] - current.log_density[chain]
    apply_operator(
        tuning.metric.momentum_factor, proposal.noise, integrator.momentum, integrator.scratch
    )
    return int(tuning.leapfrog_step_count * (0.85 + 0.3 * rng.random()) + 0.5)


@inline_kernel_step
def update_momentum(integrator: IntegratorState, step_fraction: float, gradient: Matrix) -> None:
    """Add `step_fraction * step_size * gradient` to the momentum."""
    for i in range(len(gradient)):
        for chain in range(len(integrator.step_sizes)):
            integrator.momentum[i, chain] += (
                step_fraction * integrator.step_sizes[chain] * gradient[i, chain]
            )


@inline_kernel_step
def update_position(u: Matrix, metric: Metric, integrator: IntegratorState) -> None:
    """Add `step_size * velocity` to the position `u`."""
    inverse_mass = metric.inverse_mass
    is_diagonal = not inverse_mass.left.size  # A diagonal product is fused into the loop below.
    if not is_diagonal:
        apply_operator(inverse_mass, integrator.momentum, integrator.velocity, integrator.scratch)
    direction = integrator.momentum if is_diagonal else integrator.velocity
    for i in range(len(u)):
        factor = inverse_mass.diagonal[i] if is_diagonal else 1.0
        for chain in range(len(integrator.step_sizes)):
            u[i, chain] += integrator.step_sizes[chain] * factor * direction[i, chain]


@inline_kernel_step
def subtract_kinetic_energy(metric: Metric, integrator: IntegratorState) -> None:
    """Subtract the kinetic energy of the current momentum from `integrator.kinetic_energy`."""
    apply_operator(
        metric.inverse_mass, integrator.momentum, integrator.velocity, integrator.scratch
    )
    for i in range(len(integrator.momentum)):
        for chain in range(len(integrator.kinetic_energy)):
            integrator.kinetic_energy[chain] -= (
                0.5 * integrator.momentum[i, chain] * integrator.velocity[i, chain]
            )


@inline_kernel_step
def _record_statistics(
    statistics: Vector,
    integrator: IntegratorState,
    chain: int,
    log_ratio: float,
    accepted: float,
    leapfrog_step_count: int,
) -> None:
    is_stable = log_ratio > -MAX_ENERGY_ERROR
    statistics[0] = not is_stable
    statistics[1] = integrator.energy[chain] - (log_ratio if accepted else 0.0)
    statistics[2] = np.exp(min(log_ratio, 0.0)) if is_stable else 0.0
    statistics[3] = integrator.step_sizes[chain]
    statistics[4] = leapfrog_step_count


@compile_function
def run_hmc(
    density: BatchedGradient,
    data: Vector,
    bounds: Matrix,
    tuning: HmcTuning,
    u: Matrix,
    rng: np.random.Generator,
    draws: Cube,
) -> tuple[int, int]:
    """Advance the chains `u[dim, chains]`, and return the gradient and divergence counts.

    If `draws` has more than `dim` columns, the rest receive the statistics in `STATISTIC_NAMES`.
    """
    chains, steps, column_count = draws.shape
    current = allocate_gradient_states(bounds, u)
    proposal = allocate_gradient_states(bounds, np.empty_like(u))
    integrator = _allocate_integrator_state(u)
    evaluate_gradient(density, data, bounds, current)
    accepted = np.empty(chains)
    gradient_calls = chains
    divergences = 0
    for step in range(steps):
        leapfrog_step_count = start_trajectory(current, tuning, rng, proposal, integrator)
        # Leapfrog: a half step of the momentum, alternating full steps, and a final half step.
        update_momentum(integrator, 0.5, current.gradient)
        for leapfrog_step in range(1, leapfrog_step_count + 1):
            update_position(proposal.u, tuning.metric, integrator)
            evaluate_gradient(density, data, bounds, proposal)
            step_fraction = 1.0 if leapfrog_step < leapfrog_step_count else 0.5
            update_momentum(integrator, step_fraction, proposal.gradient)
        subtract_kinetic_energy(tuning.metric, integrator)
        for chain in range(chains):
            log_density_change = proposal.log_density[chain] - current.log_density[chain]
            log_ratio = log_density_change + integrator.kinetic_energy[chain]
            divergences += not log_ratio > -MAX_ENERGY_ERROR
            accepted[chain] = is_proposal_accepted(log_ratio, rng)
            if column_count > len(u):
                _record_statistics(
                    draws[chain, step, len(u) :],
                    integrator,
                    chain,
                    log_ratio,
                    accepted[chain],
                    leapfrog_step_count,
                )
        accept_proposals(current, proposal, accepted)
        for chain in range(chains):
            record_draw(current, chain, draws, chain, step)
        gradient_calls += leapfrog_step_count * chains
    return gradient_calls, divergences
