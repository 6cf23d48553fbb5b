"""Random-walk Metropolis: the kernel, and the tutorials' sampler with its fixed step."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mcparity.core.arrays import (
    BatchedLogDensity,
    Cube,
    Floats,
    Matrix,
    Vector,
    create_infinite_bounds,
)
from mcparity.core.errors import InputError
from mcparity.core.jit import compile_function, inline_kernel_step
from mcparity.core.options import require_positive
from mcparity.models.transform import Transform
from mcparity.samplers.lanes import Position, run_lanes
from mcparity.samplers.protocol import Problem
from mcparity.samplers.states import (
    ChainStates,
    accept_proposal,
    allocate_states,
    evaluate_density,
    is_proposal_accepted,
    record_draw,
)

# On a normal target, the best step is this times sd / sqrt(dim) (Roberts, Gelman and Gilks 1997).
OPTIMAL_STEP_SCALE = 2.38
LANE_COUNT = 16  # Chains that share one call of the density.


@inline_kernel_step
def propose_points(
    current: ChainStates, factor: Matrix, rng: np.random.Generator, proposal: ChainStates
) -> None:
    """Set `proposal.u` to `current.u + factor @ noise`. `factor` is lower triangular."""
    dim, chains = current.u.shape
    for i in range(dim):
        for chain in range(chains):
            proposal.noise[i, chain] = rng.standard_normal()
            proposal.u[i, chain] = current.u[i, chain]
        for j in range(i + 1):
            for chain in range(chains):
                proposal.u[i, chain] += factor[i, j] * proposal.noise[j, chain]


@compile_function
def run_metropolis(
    density: BatchedLogDensity,
    data: Vector,
    bounds: Matrix,
    factor: Matrix,
    u: Matrix,
    rng: np.random.Generator,
    draws: Cube,
) -> None:
    """Advance the chains `u[dim, chains]`, and fill in `draws[chains, steps, dim]`."""
    chains, steps, _ = draws.shape
    current = allocate_states(u)
    proposal = allocate_states(np.empty_like(u))
    evaluate_density(density, data, bounds, current)
    for step in range(steps):
        propose_points(current, factor, rng, proposal)
        evaluate_density(density, data, bounds, proposal)
        for chain in range(chains):
            log_ratio = proposal.log_density[chain] - current.log_density[chain]
            if is_proposal_accepted(log_ratio, rng):
                accept_proposal(current, proposal, chain)
            # After a rejection, the previous state is recorded again.
            record_draw(current, chain, draws, chain, step)


@dataclass(frozen=True)
class RandomWalkState:
    """A random walk on the scale of `transform`, with proposal covariance `factor @ factor.T`."""

    problem: Problem
    transform: Transform
    factor: Floats
    position: Position

    def advance(self, steps: int) -> tuple[Floats, "RandomWalkState"]:
        """Return the draws `[chains, steps, dim]` and the next state."""
        settings = (self.transform.bounds, np.ascontiguousarray(self.factor))
        draws, position, _ = run_lanes(
            run_metropolis, settings, self.problem, self.position, steps, LANE_COUNT
        )
        return draws, replace(self, position=position)

    def restart(self, starts: Floats, rng: np.random.Generator) -> "RandomWalkState":
        """Return the same walk with new chains at `starts[chains, dim]`."""
        u = self.transform.unconstrained(starts.T)
        return replace(self, position=Position.from_points(u, rng))


@dataclass(frozen=True)
class Metropolis:
    """Random-walk Metropolis with a fixed normal proposal on the natural scale.

    Parameters
    ----------
    step
        The proposal's standard deviation: one for all dimensions, or one per dimension. The
        default is `OPTIMAL_STEP_SCALE * target.scale / sqrt(dim)`.
    chains
        The number of chains.

    Raises
    ------
    InputError
        If a value of `step` is not finite and positive.
    """

    step: float | list[float] | None = None
    chains: int = LANE_COUNT

    markov: ClassVar[bool] = True
    advance: ClassVar = staticmethod(RandomWalkState.advance)
    restart: ClassVar = staticmethod(RandomWalkState.restart)

    def __post_init__(self) -> None:
        step_sizes = self.step if isinstance(self.step, list) else [self.step]
        for step in step_sizes:
            require_positive(step=step)

    def prepare(
        self, problem: Problem, starts: Floats, rng: np.random.Generator
    ) -> RandomWalkState:
        """Return the initial state. This sampler has no warm-up."""
        dim = problem.target.dim
        if isinstance(self.step, list) and len(self.step) != dim:
            raise InputError(f"step has {len(self.step)} values. Give one, or all {dim}.")
        step = self.step or OPTIMAL_STEP_SCALE * problem.target.scale / np.sqrt(dim)
        # No transform: a proposal beyond a bound has density zero, and is rejected.
        identity = Transform(create_infinite_bounds(dim))
        factor = np.diag(np.ones(dim) * step)
        return RandomWalkState(problem, identity, factor, Position.from_points(starts.T, rng))
