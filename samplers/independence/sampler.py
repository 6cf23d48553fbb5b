"""Independence Metropolis-Hastings from a fitted mixture.

Proposals do not depend on the state, so they are drawn and evaluated in batches.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mcparity.core.arrays import BatchedLogDensity, Cube, Floats, Matrix, Vector
from mcparity.core.jit import compile_function
from mcparity.samplers.independence.mixture import Mixture, draw_proposals, subtract_log_density
from mcparity.samplers.independence.warmup import fit_mixture
from mcparity.samplers.lanes import run_lanes
from mcparity.samplers.metropolis import RandomWalkState
from mcparity.samplers.protocol import Problem
from mcparity.samplers.states import (
    allocate_states,
    evaluate_density,
    is_proposal_accepted,
    record_draw,
)
from mcparity.samplers.warmup import create_laplace_walk

BATCH_SIZE = 512  # Enough proposals to fill the vector lanes, and few enough for the L1 cache.
MIN_EFFICIENCY = 0.5  # Below this importance-sampling efficiency, random-walk steps are mixed in.
STEPS_PER_KERNEL = 32  # Consecutive steps of one kernel, when the two kernels alternate.
BURN_IN_STEPS = 64


@compile_function
def run_independence_kernel(
    density: BatchedLogDensity,
    data: Vector,
    bounds: Matrix,
    mixture: Mixture,
    u: Matrix,
    rng: np.random.Generator,
    draws: Cube,
) -> None:
    """Advance the chains `u[dim, chains]`. A point's weight is target over proposal density."""
    chains, steps, dim = draws.shape
    for chain in range(chains):
        for offset in range(0, steps, BATCH_SIZE - 1):
            # Column 0 is the chain's current point, and the other columns are its proposals.
            batch = allocate_states(np.empty((dim, min(BATCH_SIZE, steps - offset + 1))))
            draw_proposals(mixture, rng, batch.u)
            for i in range(dim):
                batch.u[i, 0] = u[i, chain]
            evaluate_density(density, data, bounds, batch)
            log_weights = batch.log_density
            subtract_log_density(mixture, batch.u, log_weights)
            current_index = 0
            log_weight = log_weights[0]
            for j in range(1, len(log_weights)):
                if is_proposal_accepted(log_weights[j] - log_weight, rng):
                    current_index = j
                    log_weight = log_weights[j]
                record_draw(batch, current_index, draws, chain, offset + j - 1)
            for i in range(dim):
                u[i, chain] = batch.u[i, current_index]


@dataclass(frozen=True)
class IndependenceState:
    """The tuned sampler. `walk` holds the chains' position, and also moves them if `needs_walk`."""

    mixture: Mixture
    walk: RandomWalkState
    needs_walk: bool

    def advance(self, steps: int) -> tuple[Floats, "IndependenceState"]:
        """Return the draws `[chains, steps, dim]` and the next state."""
        if not self.needs_walk:
            draws, walk = self._run_kernel(self.walk, steps)
            return draws, replace(self, walk=walk)
        # Each kernel leaves the posterior invariant, so any fixed schedule of the two does.
        segments = []
        walk = self.walk
        for segment_index, offset in enumerate(range(0, steps, STEPS_PER_KERNEL)):
            length = min(STEPS_PER_KERNEL, steps - offset)
            if segment_index % 2:
                draws, walk = walk.advance(length)
            else:
                draws, walk = self._run_kernel(walk, length)
            segments.append(draws)
        return np.concatenate(segments, axis=1), replace(self, walk=walk)

    def restart(self, starts: Floats, rng: np.random.Generator) -> "IndependenceState":
        """Return the same proposal with new chains at `starts[chains, dim]`."""
        return replace(self, walk=self.walk.restart(starts, rng))

    def _run_kernel(self, walk: RandomWalkState, steps: int) -> tuple[Floats, RandomWalkState]:
        settings = (walk.transform.bounds, self.mixture)
        # One group per chain is worth its overhead only on long runs.
        lane_count = 1 if steps > 8 * BATCH_SIZE else 16
        draws, position, _ = run_lanes(
            run_independence_kernel, settings, walk.problem, walk.position, steps, lane_count
        )
        # `run_lanes` counts one evaluation of the current state, and each further batch repeats it.
        walk.problem.meter.density_calls += len(draws) * ((steps - 1) // (BATCH_SIZE - 1))
        return draws, replace(walk, position=position)


@dataclass(frozen=True)
class Independence:
    """Independence Metropolis-Hastings with a mixture proposal that is fitted in warm-up.

    Parameters
    ----------
    chains
        The number of chains.
    """

    chains: int = 4

    markov: ClassVar[bool] = True
    advance: ClassVar = staticmethod(IndependenceState.advance)
    restart: ClassVar = staticmethod(IndependenceState.restart)

    def prepare(
        self, problem: Problem, starts: Floats, rng: np.random.Generator
    ) -> IndependenceState:
        """Fit the mixture, and run `BURN_IN_STEPS` steps from `starts[chains, dim]`."""
        fit, walk = fit_mixture(problem, create_laplace_walk(problem, starts, rng), rng)
        state = IndependenceState(fit.mixture, walk, needs_walk=fit.efficiency < MIN_EFFICIENCY)
        _, state = state.advance(BURN_IN_STEPS)
        return state
