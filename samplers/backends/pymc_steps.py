"""PyMC's step methods, called one step at a time so that a run can be resumed."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt

from mcparity.core.arrays import Floats
from mcparity.models.adapters.pymc.graph import PymcGraph
from mcparity.samplers.backends.options import BackEndOptions, NutsOptions
from mcparity.samplers.protocol import Meter, Problem

_INITIAL_WEIGHT = 10  # Of the unit mass matrix, in draws, as in `pm.init_nuts`.


@dataclass(frozen=True)
class StepMethodState:
    """One compiled step method, and each chain's point and tuning."""

    graph: PymcGraph
    meter: Meter
    method: Any
    chains: tuple[tuple[dict[str, Floats], Any], ...]

    def advance(self, steps: int, *, tuning: bool = False) -> tuple[Floats, "StepMethodState"]:
        """Return the draws `[chains, steps, dim]` and the next state.

        If `tuning`, these steps are the warm-up, and adaptation stops after them.
        """
        draws = np.empty((len(self.chains), steps, len(self.graph.names)))
        chains = []
        for chain, (point, sampling_state) in enumerate(self.chains):
            with self.meter.exclude_overhead():
                self.method.sampling_state = sampling_state
            points = []
            statistics = []
            with warnings.catch_warnings(action="ignore"):
                for _ in range(steps):
                    point, step_statistics = self.method.step(point)
                    points.append(point)
                    statistics += step_statistics
            if tuning:
                self.method.stop_tuning()
            with self.meter.exclude_overhead():
                self._count_calls(statistics, tuning)
                columns = {name: [draw[name] for draw in points] for name in point}
                draws[chain] = self.graph.flatten_values(columns, (steps,))
                chains.append((point, self.method.sampling_state))
        with self.meter.exclude_overhead():
            draws = self.graph.convert_points(draws, to_pymc=False)
            return draws, replace(self, chains=tuple(chains))

    def _count_calls(self, statistics: list[dict[str, Any]], is_tuning: bool) -> None:
        for row in statistics:
            if "tree_size" in row:  # NUTS also evaluates the start of each trajectory.
                self.meter.count_gradients(1 + int(row["tree_size"]))
                self.meter.divergences += bool(row["diverging"]) and not is_tuning


@dataclass(frozen=True)
class _StepMethod(BackEndOptions):
    advance: ClassVar = staticmethod(StepMethodState.advance)

    def create_method(self, points: list[dict[str, Floats]]) -> Any:
        """Return the PyMC step method, given each chain's initial point in `points`."""
        raise NotImplementedError

    def _seed_method(self, method: Any, rng: np.random.Generator) -> None:
        if hasattr(method, "setup_chain"):
            method.setup_chain(rng, self.tune, 0)
        else:  # PyMC 6.0
            method.set_rng(rng)

    def prepare(
        self, problem: Problem, starts: Floats, rng: np.random.Generator
    ) -> StepMethodState:
        problem.meter.exclude_mode_search()
        with problem.meter.compiling():
            graph = problem.get_graph()
            with graph.configure_compiler(fast_math=problem.is_timed):
                pymc_starts = graph.convert_points(starts, to_pymc=True)
                points = [graph.unflatten_point(start) for start in pymc_starts]
                with graph.model:
                    method = self.create_method(points)
                self._seed_method(method, np.random.default_rng(0))
                initial_state = method.sampling_state
                method.step(points[0])  # Numba compiles on the first call.
        chains = []
        for point, chain_rng in zip(points, rng.spawn(len(points)), strict=True):
            method.sampling_state = initial_state
            self._seed_method(method, chain_rng)
            chains.append((point, method.sampling_state))
        state = StepMethodState(graph, problem.meter, method, tuple(chains))
        _, state = state.advance(self.tune, tuning=True)
        return state


@dataclass(frozen=True)
class PymcNuts(_StepMethod, NutsOptions):
    """PyMC's NUTS. Its options are `NutsOptions`."""

    max_draws: ClassVar[int] = 160_000

    def create_method(self, points: list[dict[str, Floats]]) -> Any:
        """Use the mass matrix adaptation of `pm.sample`, which starts at the mean of `points`."""
        names = [variable.name for variable in pm.modelcontext(None).continuous_value_vars]
        flat_points = []
        for point in points:
            flat_points.append(np.concatenate([np.ravel(point[name]) for name in names]))
        mean = np.mean(flat_points, axis=0)
        potential = QuadPotentialDiagAdapt(len(mean), mean, np.ones_like(mean), _INITIAL_WEIGHT)
        return pm.NUTS(
            target_accept=self.target_accept, potential=potential, initial_point=points[0]
        )


@dataclass(frozen=True)
class PymcMetropolis(_StepMethod):
    """PyMC's Metropolis. Its options are `BackEndOptions`."""

    max_draws: ClassVar[int] = 400_000

    def create_method(self, points: list[dict[str, Floats]]) -> Any:
        return pm.Metropolis(initial_point=points[0])


@dataclass(frozen=True)
class PymcSlice(_StepMethod):
    """PyMC's slice sampler. Its options are `BackEndOptions`."""

    max_draws: ClassVar[int] = 160_000

    def create_method(self, points: list[dict[str, Floats]]) -> Any:
        return pm.Slice(initial_point=points[0])
