"""NumPyro's NUTS, on the PyMC model's density."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np
from numpyro.infer.hmc import hmc

from mcparity.core.arrays import Floats
from mcparity.samplers.backends.jax_chains import JaxChains, start_chains
from mcparity.samplers.backends.options import NutsOptions
from mcparity.samplers.protocol import Problem


@dataclass(frozen=True)
class NumpyroNuts(NutsOptions):
    """NumPyro's NUTS. Its options are `NutsOptions`."""

    max_draws: ClassVar[int] = 400_000
    advance: ClassVar = staticmethod(JaxChains.advance)

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> JaxChains:
        def build_kernel(log_density: Any) -> Any:
            init_kernel, sample_kernel = hmc(lambda point: -log_density(point), algo="NUTS")

            def run_warmup(key: Any, position: Any) -> Any:
                state = init_kernel(
                    position, self.tune, target_accept_prob=self.target_accept, rng_key=key
                )
                state, (_, call_counts, _) = jax.lax.scan(
                    lambda state, _: run_step(None, state), state, length=self.tune
                )
                return state, 1 + call_counts.sum()

            def run_step(_: Any, state: Any) -> Any:  # The state carries its own key.
                state = sample_kernel(state)
                return state, (state.z, state.num_steps, state.diverging)

            return run_warmup, run_step

        problem.meter.exclude_mode_search()
        return start_chains(problem, starts, rng, build_kernel)
