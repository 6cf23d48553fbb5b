"""nutpie's NUTS. It cannot resume, so each `advance` is a new run with its own tuning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, ClassVar, Literal

import numpy as np
import nutpie
import pyarrow
from nutpie.compiled_pyfunc import from_pyfunc

from mcparity.core.arrays import Floats
from mcparity.core.heartbeat import get_heartbeat
from mcparity.core.threads import map_in_threads
from mcparity.samplers.backends.options import NutsOptions
from mcparity.samplers.protocol import Meter, Problem

PROGRESS_MILLISECONDS = 500
DEFAULT_TUNE = {"diag": 400, "low_rank": 800}  # nutpie's own defaults.


@dataclass(frozen=True)
class NutpieState:
    meter: Meter
    create_model: Callable[[Floats], Any]  # nutpie's model, given a chain's start.
    variables: tuple[str, ...]  # The trace's variables, in the order of a point's coordinates.
    to_natural: Callable[[Floats], Floats]
    starts: Floats  # In nutpie's coordinates.
    rng: np.random.Generator


@dataclass(frozen=True)
class Nutpie(NutsOptions):
    """nutpie's NUTS, on the PyMC model if there is one, else on the target's gradient.

    Parameters
    ----------
    tune
        The number of warm-up steps per chain. The default is `DEFAULT_TUNE[adaptation]`.
    adaptation
        The structure of the mass matrix. The other options are those of `NutsOptions`.
    """

    tune: int = None  # type: ignore[assignment]
    adaptation: Literal["diag", "low_rank"] = "diag"

    max_draws: ClassVar[int] = 600_000
    continues: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.tune is None:
            object.__setattr__(self, "tune", DEFAULT_TUNE[self.adaptation])
        super().__post_init__()

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> NutpieState:
        problem.meter.exclude_mode_search()
        with problem.meter.compiling():
            if problem.has_pymc:
                return _prepare_pymc_state(problem, starts, rng)
            return _prepare_density_state(problem, starts, rng)

    def advance(self, state: NutpieState, steps: int) -> tuple[Floats, NutpieState]:
        """Run nutpie, tuning included, and return the draws `[chains, steps, dim]`."""
        heartbeat = get_heartbeat()
        completed_fractions = np.zeros(len(state.starts))

        def record_progress(chain: int, progress: list[nutpie.ChainProgress]) -> None:
            completed_fractions[chain] = progress[0].finished_draws / progress[0].total_draws
            heartbeat.report_progress(float(completed_fractions.mean()))

        # nutpie takes no start per chain, so each chain is a run of its own.
        def run_chain(chain: int, seed: int) -> Any:
            return nutpie.sample(
                state.create_model(state.starts[chain]),
                draws=steps,
                tune=self.tune,
                chains=1,
                cores=1,
                seed=int(seed),
                target_accept=self.target_accept,
                adaptation=self.adaptation,
                progress_bar=False,
                progress_callback=partial(record_progress, chain),
                progress_rate=PROGRESS_MILLISECONDS,
                return_raw_trace=True,
            )

        seeds = state.rng.integers(2**62, size=len(state.starts))
        traces = list(map_in_threads(run_chain, range(len(seeds)), seeds))
        with state.meter.exclude_overhead():
            return self._read_traces(state, traces, steps), state

    def _read_traces(self, state: NutpieState, traces: list[Any], steps: int) -> Floats:
        draws = np.empty((len(traces), steps, state.starts.shape[1]))
        for chain, trace in enumerate(traces):
            (values,), (statistics,) = trace.get_arrow_trace()
            columns = [
                _read_column(values, name).reshape(values.num_rows, -1) for name in state.variables
            ]
            draws[chain] = np.hstack(columns)[self.tune :]
            state.meter.count_gradients(int(_read_column(statistics, "n_steps").sum()))
            state.meter.divergences += int(_read_column(statistics, "diverging")[self.tune :].sum())
        return state.to_natural(draws)


class NutpieOnTarget(Nutpie):
    """nutpie on the target's gradient, called from Python, even if there is a PyMC model."""

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> NutpieState:
        # `partial` hides `py_func`, so the transform to the unconstrained scale is not compiled.
        density = problem.density
        gradient = partial(density.make_gradient())
        python_density = replace(
            density, function=partial(density.function), make_gradient=lambda: gradient
        )
        return _prepare_density_state(replace(problem, density=python_density), starts, rng)


def _prepare_pymc_state(problem: Problem, starts: Floats, rng: np.random.Generator) -> NutpieState:
    graph = problem.get_graph()
    model = _compile_model(graph, problem.is_timed)
    return NutpieState(
        problem.meter,
        # nutpie's public `initial_points` would compile the model again for each start.
        lambda start: replace(model, initial_point_func=lambda _: start),
        tuple(variable.value.name for variable in graph.variables),
        partial(graph.convert_points, to_pymc=False),
        graph.convert_points(starts, to_pymc=True),
        rng,
    )


def _prepare_density_state(
    problem: Problem, starts: Floats, rng: np.random.Generator
) -> NutpieState:
    target = problem.to_unconstrained().target
    transform = problem.transform
    return NutpieState(
        problem.meter,
        lambda start: from_pyfunc(
            target.dim,
            lambda: target.log_density_and_gradient,
            lambda *_: lambda u: {"u": np.array(u)},
            [np.dtype(np.float64)],
            [(target.dim,)],
            ["u"],
            make_initial_point_fn=lambda _: start,
        ),
        ("u",),
        lambda draws: transform.natural(draws.T).T,
        transform.unconstrained(starts.T).T.copy(),
        rng,
    )


@lru_cache(maxsize=2)
def _compile_model(graph: Any, is_timed: bool) -> Any:
    with graph.configure_compiler(fast_math=is_timed):
        return nutpie.compile_pymc_model(graph.model, var_names=[])


def _read_column(batch: Any, name: str) -> Any:
    column = pyarrow.array(batch[name])
    if hasattr(column, "flatten"):
        column = column.flatten()
    return column.to_numpy(False)
