"""A random walk on the unconstrained scale, with its covariance and step size tuned in warm-up."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.samplers.metropolis import LANE_COUNT, RandomWalkState
from mcparity.samplers.protocol import Problem
from mcparity.samplers.warmup import create_laplace_walk, tune_random_walk


@dataclass(frozen=True)
class Adaptive:
    """Random-walk Metropolis with a proposal that is tuned in warm-up, and then fixed.

    Parameters
    ----------
    chains
        The number of chains.
    """

    chains: int = 2 * LANE_COUNT

    markov: ClassVar[bool] = True
    advance: ClassVar = staticmethod(RandomWalkState.advance)
    restart: ClassVar = staticmethod(RandomWalkState.restart)

    def prepare(
        self, problem: Problem, starts: Floats, rng: np.random.Generator
    ) -> RandomWalkState:
        """Tune the proposal, starting from the Laplace approximation at the main mode."""
        walk, _ = tune_random_walk(create_laplace_walk(problem, starts, rng))
        return walk
