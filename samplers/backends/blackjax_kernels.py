"""BlackJAX's random walk and NUTS, on the PyMC model's density."""

from dataclasses import dataclass
from typing import Any, ClassVar

import blackjax
import jax
import numpy as np

from mcparity.core.arrays import Floats
from mcparity.samplers.backends.jax_chains import JaxChains, start_chains
from mcparity.samplers.backends.options import BackEndOptions, NutsOptions
from mcparity.samplers.metropolis import OPTIMAL_STEP_SCALE
from mcparity.samplers.protocol import Problem


@dataclass(frozen=True)
class BlackjaxRandomWalk(BackEndOptions):
    """BlackJAX's random walk. It has no adaptation, so the step comes from the mode's curvature."""

    chains: int = 32

    max_draws: ClassVar[int] = 4_000_000
    advance: ClassVar = staticmethod(JaxChains.advance)

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> JaxChains:
        factor = problem.modes.all[0].axes * OPTIMAL_STEP_SCALE / np.sqrt(problem.target.dim)

        def build_kernel(log_density: Any) -> Any:
            walk = blackjax.additive_step_random_walk.normal_random_walk(log_density, factor)

            def run_step(key: Any, state: Any) -> Any:
                state, _ = walk.step(key, state)
                return state, (state.position, np.int8(1), False)

            def run_warmup(key: Any, position: Any) -> Any:
                keys = jax.random.split(key, self.tune)
                initial_state = walk.init(position)
                state, _ = jax.lax.scan(
                    lambda state, key: run_step(key, state), initial_state, keys
                )
                return state, 1 + self.tune

            return run_warmup, run_step

        return start_chains(problem, starts, rng, build_kernel, is_nuts=False)


@dataclass(frozen=True)
class BlackjaxNuts(NutsOptions):
    """BlackJAX's NUTS, with window adaptation. Its options are `NutsOptions`."""

    max_draws: ClassVar[int] = 400_000
    advance: ClassVar = staticmethod(JaxChains.advance)

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> JaxChains:
        def build_kernel(log_density: Any) -> Any:
            def run_warmup(key: Any, position: Any) -> Any:
                adaptation = blackjax.window_adaptation(
                    blackjax.nuts, log_density, target_acceptance_rate=self.target_accept
                )
                (state, parameters), history = adaptation.run(key, position, num_steps=self.tune)
                parameters = {
                    name: parameters[name] for name in ("step_size", "inverse_mass_matrix")
                }
                return (state, parameters), 1 + history.info.num_integration_steps.sum()

            def run_step(key: Any, carry: Any) -> Any:
                state, parameters = carry
                state, info = blackjax.nuts(log_density, **parameters).step(key, state)
                record = state.position, info.num_integration_steps, info.is_divergent
                return (state, parameters), record

            return run_warmup, run_step

        problem.meter.exclude_mode_search()
        return start_chains(problem, starts, rng, build_kernel)
