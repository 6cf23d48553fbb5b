"""A sampler together with its name and traits: the form in which every command runs it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError, format_exception
from mcparity.core.heartbeat import get_heartbeat
from mcparity.models.model import Case
from mcparity.models.target import CallLimitError
from mcparity.models.transform import Transform
from mcparity.samplers.adapters.function import FunctionSampler, copy_sampler
from mcparity.samplers.faults import Fault, validate_shape
from mcparity.samplers.protocol import Problem, Traits
from mcparity.samplers.registry import NATIVE_SAMPLERS


class _CoordinateMap:
    """Converts arrays `[..., dim]` between the model's coordinates and the sampler's."""

    def __init__(self, transform: Transform | None) -> None:
        self._transform = transform
        self._last_x: Floats = np.empty(0)
        self._last_u: Floats = np.empty(0)

    def to_sampler_coordinates(self, x: Floats) -> Floats:
        """Convert `x`. The last draws map back exactly, so a resumed run has no rounding error."""
        if self._transform is None:
            return x.copy()
        if np.array_equal(x, self._last_x):
            return self._last_u.copy()
        return self._transform.unconstrained(x.T).T.copy()

    def to_model_coordinates(self, u: Floats) -> Floats:
        if self._transform is None:
            return u
        x = np.where(np.isfinite(u), self._transform.natural(u.T).T, u)
        self._last_x = x[:, -1].copy()
        self._last_u = u[:, -1].copy()
        return x


@dataclass(frozen=True)
class AdapterState:
    """One run's copy of the sampler, and that copy's state."""

    sampler: Any
    sampler_state: Any
    problem: Problem  # In the sampler's coordinates.
    coordinate_map: _CoordinateMap
    shape: tuple[int, ...]  # Chains and dimensions.
    warmup: int  # The draws that the next `advance` has to drop.


@dataclass(frozen=True)
class SamplerAdapter:
    """Drops declared warm-up, converts errors to Faults, and runs a copy of the user's object."""

    name: str  # As reports show it.
    sampler: Any = None
    traits: Traits = Traits()  # noqa: RUF009
    built_in_name: str = ""  # The registry name, if the sampler is built in.
    skip_reason: str = ""  # Why the sampler cannot run in this environment.
    # How the user supplied the sampler, or "reference" for one that generates a reference.
    form: Literal["python", "command", "stan", "reference"] = "python"

    @property
    def is_native(self) -> bool:
        return self.built_in_name in NATIVE_SAMPLERS

    @property
    def is_back_end(self) -> bool:
        """Whether the sampler wraps a library. Its errors are then not verdicts."""
        return bool(self.built_in_name) and not self.is_native

    @property
    def is_compiled(self) -> bool:
        """Whether it is a user's function that Numba compiles."""
        return hasattr(getattr(self.sampler, "function", None), "py_func")

    @property
    def can_restart(self) -> bool:
        return hasattr(self.sampler, "restart")

    def apply_case_defaults(self, case: Case) -> "SamplerAdapter":
        """Return an adapter whose unset options take their values from the tutorial of `case`."""
        if not case.tutorial:
            return self
        defaults = case.tutorial.sampler_options.get(self.built_in_name, {})
        updates = {
            key: value for key, value in defaults.items() if getattr(self.sampler, key) is None
        }
        if not updates:
            return self
        return replace(self, sampler=replace(self.sampler, **updates))

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> AdapterState:
        """Copy the sampler, and warm it up from `starts[chains, dim]`."""
        coordinate_map = _CoordinateMap(None)
        if self.traits.unconstrained:
            coordinate_map = _CoordinateMap(problem.transform)
            with problem.meter.compiling():
                problem = problem.to_unconstrained()
        with self._translate_errors(), self._monitor_call(problem, 0):
            sampler = copy_sampler(self.sampler)
            sampler_state = sampler.prepare(
                problem, coordinate_map.to_sampler_coordinates(starts), rng
            )
        problem.meter.collect_counts(problem.target)
        return AdapterState(
            sampler, sampler_state, problem, coordinate_map, starts.shape, self.traits.warmup
        )

    def advance(self, state: AdapterState, steps: int) -> tuple[Floats, AdapterState]:
        """Return draws `[chains, steps, dim]` in the model's coordinates, and the next state."""
        chain_count, dim = state.shape
        total_steps = state.warmup + steps
        with self._translate_errors(), self._monitor_call(state.problem, chain_count * total_steps):
            result, sampler_state = state.sampler.advance(state.sampler_state, total_steps)
        state.problem.meter.collect_counts(state.problem.target)
        shape = (chain_count, total_steps, dim)
        draws = validate_shape(result, shape, "(chains, steps, target.dim)")[:, state.warmup :]
        warmup = 0 if self.traits.continues else state.warmup
        next_state = replace(state, sampler_state=sampler_state, warmup=warmup)
        return state.coordinate_map.to_model_coordinates(draws), next_state

    def restart(
        self, state: AdapterState, starts: Floats, rng: np.random.Generator
    ) -> AdapterState:
        """Move the tuned sampler to new chains at `starts[chains, dim]`."""
        with self._translate_errors(), self._monitor_call(state.problem, 0):
            sampler_state = state.sampler.restart(
                state.sampler_state, state.coordinate_map.to_sampler_coordinates(starts), rng
            )
        return replace(
            state, sampler_state=sampler_state, shape=starts.shape, warmup=self.traits.warmup
        )

    def _monitor_call(self, problem: Problem, draw_count: int) -> AbstractContextManager[None]:
        """Detect hangs in a user's class. `FunctionSampler` monitors each function call itself."""
        if self.built_in_name or self.form != "python" or isinstance(self.sampler, FunctionSampler):
            return nullcontext()
        return get_heartbeat().monitor_call(problem.target.call_counts, draw_count)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (InputError, Fault, CallLimitError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            if "RESOURCE_EXHAUSTED" in str(error):  # JAX's form of a MemoryError.
                raise MemoryError(str(error)) from error
            if self.is_back_end:
                raise InputError(
                    f"This back end cannot run with this model and the installed libraries: "
                    f"{format_exception(error)}. "
                    "tested-versions.txt lists versions that work together."
                ) from error
            advice = "Fix the error. mcparity.sample() runs the sampler with a full traceback."
            raise Fault(
                "raised", f"The sampler raised {format_exception(error)}.", advice
            ) from error
