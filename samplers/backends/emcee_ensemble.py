"""emcee's ensemble, on the unconstrained scale. Its walkers are reported as chains."""

from dataclasses import dataclass
from typing import Any, ClassVar

import emcee
import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError
from mcparity.samplers.backends.options import BackEndOptions
from mcparity.samplers.protocol import Problem


@dataclass(frozen=True)
class EnsembleState:
    problem: Problem
    walkers: Any  # An emcee.State, with its random state.

    def advance(self, steps: int) -> tuple[Floats, "EnsembleState"]:
        """Return the draws `[walkers, steps, dim]` and the next state."""
        problem = self.problem
        walker_count, dim = self.walkers.coords.shape

        def compute_log_density(u: Floats) -> Floats:
            problem.meter.density_calls += len(u)
            return problem.transform.log_density(problem.density, u.T)

        sampler = emcee.EnsembleSampler(walker_count, dim, compute_log_density, vectorize=True)
        walkers = sampler.run_mcmc(self.walkers, steps, skip_initial_state_check=True)
        with problem.meter.exclude_overhead():
            draws = np.moveaxis(problem.transform.natural(sampler.get_chain().T), 0, -1)
        return draws, EnsembleState(problem, walkers)


@dataclass(frozen=True)
class Emcee(BackEndOptions):
    """emcee's stretch move. `chains` is the number of walkers, at least `max(4, 2 * dim)`."""

    chains: int = 64

    max_draws: ClassVar[int] = 4_000_000
    is_ensemble: ClassVar[bool] = True
    advance: ClassVar = staticmethod(EnsembleState.advance)

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> EnsembleState:
        min_walkers = max(4, 2 * problem.target.dim)
        if len(starts) < min_walkers:
            raise InputError(
                f"emcee needs {min_walkers} walkers here. Use emcee[chains={2 * min_walkers}]."
            )
        problem.meter.exclude_mode_search()
        # emcee takes the state of NumPy's legacy generator.
        random_state = np.random.RandomState(rng.integers(2**32)).get_state()
        walkers = emcee.State(
            problem.transform.unconstrained(starts.T).T, random_state=random_state
        )
        _, state = EnsembleState(problem, walkers).advance(self.tune)
        return state
