"""Guard a sampler in your own test suite.

pytest examples/test_in_ci.py
"""

import numpy as np
import pytest

from mcparity.testing import assert_parity


class RandomWalk:
    """A sampler as a class. It moves all its chains at once, through the batched density."""

    chains = 32

    def __init__(self, size=2.4):
        self.size = size

    def prepare(self, problem, starts, rng):
        return problem, starts, rng

    def restart(self, state, starts, rng):
        return state[0], starts, rng

    def advance(self, state, steps):
        problem, x, rng = state
        step = self.size * problem.target.scale / np.sqrt(problem.target.dim)
        current, draws = problem.density(x.T), np.empty((len(x), steps, x.shape[1]))
        for t in range(steps):
            proposal = x + step * rng.standard_normal(x.shape)
            proposed = problem.density(proposal.T)
            accept = -rng.standard_exponential(len(x)) < proposed - current
            x, current = np.where(accept[:, None], proposal, x), np.where(accept, proposed, current)
            draws[:, t] = x
        return draws, (problem, x, rng)


@pytest.mark.parametrize("case", ["tutorial", "edge"])
def test_the_sampler_matches_pymc(case):
    assert_parity(RandomWalk(), case=case)
