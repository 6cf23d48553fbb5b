"""Call the user's functions: draw parameters and data, and run a short chain from those."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError, format_count, format_exception, format_names
from mcparity.core.heartbeat import get_heartbeat
from mcparity.core.limits import MAX_GEWEKE_ELEMENTS
from mcparity.validation.geweke.data_arrays import DataArrays, read_arrays
from mcparity.validation.records import Cause, Finding

type Parameters = dict[str, Any]
type Shapes = dict[str, tuple[int, ...]]

_NARROW_PRIORS_ADVICE = "If extreme draws from a vague prior cause it, test with narrower priors."


class StepError(Exception):
    """The step gave no usable draw. `finding` has the cause."""

    def __init__(self, cause: Cause, reason: str, advice: str) -> None:
        super().__init__(reason)
        self.finding = Finding(cause, reason, advice)


@dataclass(frozen=True)
class OutputSchema:
    """The names and shapes that the user's functions return in their first call."""

    parameters: Shapes
    statistics: Shapes
    has_data: bool


@dataclass(frozen=True)
class DrawSchedule:
    """Which draws a replicate makes."""

    draw_count: int  # After the start.
    thin: int = 1  # Steps from one draw to the next.
    late_steps: tuple[int, ...] = ()  # Further steps to record, after those draws.
    is_stationary: bool = True  # If not, only single draws are comparable, and windows are not.
    skips_first: bool = False  # Whether to discard the first value, which repeats the start.

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """The step of each recorded draw, from 0 for the start."""
        return (*range(0, self.draw_count * self.thin + 1, self.thin), *self.late_steps)


@dataclass(frozen=True)
class Replicates:
    """Draw 0 holds the values that made the data. `DrawSchedule.steps` lists the draws."""

    elements: Floats  # `[replicate, draw, element]`: the parameters, and then the statistics.
    data: list[DataArrays]


@dataclass(frozen=True)
class GewekeFunctions:
    """The user's simulator and kernel."""

    draw_prior: Callable[[np.random.Generator], Parameters]
    draw_data: Callable[[Parameters, np.random.Generator], Any]
    step: Callable[[Parameters, Any, np.random.Generator], Parameters | Iterator[Parameters]]
    statistics: Callable[[Parameters, Any], Parameters] | None = None


@dataclass
class JointSimulator:
    """Calls `functions`, and checks every result against `output_schema`."""

    functions: GewekeFunctions
    output_schema: OutputSchema
    has_state: bool = False  # Whether a step has returned an iterator, or keys of its own.

    @classmethod
    def from_functions(
        cls, functions: GewekeFunctions, rng: np.random.Generator
    ) -> "JointSimulator":
        """Infer the output schema from one draw of the joint distribution."""
        parameters = _require_dict(
            "draw_prior", _call_user_function("draw_prior", functions.draw_prior, rng)
        )
        shapes = _get_shapes(parameters, "draw_prior")
        _flatten_values(parameters, shapes, "draw_prior")
        data = _call_user_function(
            "draw_data", functions.draw_data, _copy_parameters(parameters), rng
        )
        statistics = _get_shapes(_call_statistics(functions, parameters, data), "statistics")
        element_count = sum(map(math.prod, [*shapes.values(), *statistics.values()]))
        if element_count > MAX_GEWEKE_ELEMENTS:
            raise InputError(
                f"The parameters and statistics have {element_count:,} elements, over the limit of "
                f"{MAX_GEWEKE_ELEMENTS:,}. Test a smaller model: mistakes show best with few data."
            )
        return cls(functions, OutputSchema(shapes, statistics, data is not None))

    def draw_parameters(self, rng: np.random.Generator) -> Parameters:
        """Return a checked draw of the prior."""
        result = _call_user_function("draw_prior", self.functions.draw_prior, rng)
        parameters = _require_dict("draw_prior", result)
        _flatten_values(parameters, self.output_schema.parameters, "draw_prior")
        return _copy_parameters(parameters)

    def draw_data(self, parameters: Parameters, rng: np.random.Generator) -> Any:
        """Return data that share no memory with `parameters`, which a step may change in place."""
        return _call_user_function(
            "draw_data", self.functions.draw_data, _copy_parameters(parameters), rng
        )

    def compute_statistics(self, parameters: Parameters, data: Any) -> Floats:
        """Return the elements of the user's statistics."""
        result = _call_statistics(self.functions, parameters, data)
        return _flatten_values(result, self.output_schema.statistics, "statistics")

    def simulate_replicates(
        self, replicate_count: int, schedule: DrawSchedule, rng: np.random.Generator
    ) -> Replicates:
        """Make `replicate_count` independent replicates."""
        chains = []
        data_sets = []
        for _ in range(replicate_count):
            start = self.draw_parameters(rng)
            data = self.draw_data(start, rng)
            data_sets.append(read_arrays(data))
            chains.append(self.run_chain(start, data, schedule, rng))
        return Replicates(np.array(chains), data_sets)

    def run_chain(
        self, start: Parameters, data: Any, schedule: DrawSchedule, rng: np.random.Generator
    ) -> Floats:
        """Return `[draw, element]`. `start` is left unchanged."""
        rows = {0: self._flatten_draw(start, data, "draw_prior")}
        recorded = set(schedule.steps)
        step_count = max(recorded) + schedule.skips_first
        counter = np.zeros(1, np.int64)
        state = _copy_parameters(start)
        iterator = None
        with get_heartbeat().monitor_call(counter, step_count):
            for index in range(step_count):
                result, iterator = self._run_step(state, data, rng, iterator)
                counter[0] = index + 1
                state = self._check_state(result, index)
                step = index + 1 - schedule.skips_first
                if step and step in recorded:
                    rows[step] = self._flatten_draw(state, data, "step")
        self.has_state |= iterator is not None or len(state) > len(self.output_schema.parameters)
        return np.array([rows[step] for step in schedule.steps])

    def _check_state(self, result: Any, index: int) -> Parameters:
        if result is _EXHAUSTED:
            value_count = format_count(index, "value")
            reason = f"The generator `step` ended after {value_count}, which is too few."
            raise StepError(Cause.TOO_FEW_DRAWS, reason, "Yield inside `while True:`.")
        state = _require_dict("step", result)
        if not self.output_schema.parameters.keys() <= state.keys():
            # This raises an error that names the missing key.
            _flatten_values(state, self.output_schema.parameters, "step")
        return state

    def _flatten_draw(self, state: Parameters, data: Any, source: str) -> Floats:
        values = _flatten_values(state, self.output_schema.parameters, source)
        if self.functions.statistics is None:
            return values
        return np.concatenate([values, self.compute_statistics(state, data)])

    def _run_step(
        self, state: Parameters, data: Any, rng: np.random.Generator, iterator: Iterator[Any] | None
    ) -> tuple[Any, Iterator[Any] | None]:
        """Take one step. The type of the result identifies a generator, even behind a wrapper."""
        try:
            if iterator is None:
                result = self.functions.step(state, data, rng)
                if type(result) is dict or not isinstance(result, Iterator):
                    return result, None
                iterator = result
            return next(iterator, _EXHAUSTED), iterator
        except MemoryError as error:
            reason = f"The step ran out of memory: {format_exception(error)}."
            raise StepError(Cause.ERROR, reason, "Test a smaller model.") from error
        except (Exception, SystemExit) as error:
            advice = f"Fix the error. {_NARROW_PRIORS_ADVICE}"
            raise StepError(
                Cause.RAISED, f"The step raised {format_exception(error)}.", advice
            ) from error


_EXHAUSTED = object()
_NO_PROGRESS = np.zeros(1, np.int64)  # A single call has no progress counter.


def _copy_parameters(parameters: Parameters) -> Parameters:
    return {
        name: value if isinstance(value, float | int) else deepcopy(value)
        for name, value in parameters.items()
    }


def _call_user_function(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    watchdog: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    # A nested `monitor_call` would end the monitoring of the enclosing chain.
    if get_heartbeat().active_call is None:
        watchdog = get_heartbeat().monitor_call(_NO_PROGRESS, 0)
    try:
        with watchdog:
            return function(*arguments)
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} raised {format_exception(error)}. Fix that first.") from error


def _call_statistics(functions: GewekeFunctions, parameters: Parameters, data: Any) -> Parameters:
    if functions.statistics is None:
        return {}
    return _require_dict(
        "statistics", _call_user_function("statistics", functions.statistics, parameters, data)
    )


def _require_dict(source: str, result: Any) -> Parameters:
    if type(result) is dict:
        return result
    if isinstance(result, Mapping):
        return dict(result)
    kind = f"a {type(result).__name__}"
    if result is None:
        kind = "None"
    raise _create_error(source, f"{source} returned {kind}.", "Return a dict of numbers or arrays.")


def _get_shapes(result: Parameters, source: str) -> Shapes:
    return {name: _convert_to_array(result, name, source).shape for name in result}


def _convert_to_array(result: Parameters, name: str, source: str) -> Floats:
    if name not in result:
        reason = f"{source} returned no {name}."
        raise _create_error(source, reason, "Return the same names each time.")
    try:  # contextlib.suppress would double the cost of this call, which runs at every draw.
        array = np.asarray(result[name])
        if array.dtype.kind != "c" and result[name] is not None:
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    reason = f"{source} returned a {type(result[name]).__name__} as {name}."
    raise _create_error(source, reason, "Give a real number, or an array of real numbers.")


def _flatten_values(result: Parameters, shapes: Shapes, source: str) -> Floats:
    """Return a copy of the elements of `result`, after checking its names, sizes and values."""
    arrays = [np.empty(0)]
    for name, shape in shapes.items():
        if 0 in shape and name not in result:  # An empty array has nothing to return.
            arrays.append(np.empty(0))
            continue
        array = _convert_to_array(result, name, source)
        if array.size != math.prod(shape):
            reason = f"{source} returned {array.size} values of {name}, and not {math.prod(shape)}."
            raise _create_error(source, reason, "Keep each shape fixed, with padding if need be.")
        arrays.append(array)
    if source != "step" and len(result) > len(shapes):
        names = format_names(name for name in result if name not in shapes)
        raise InputError(
            f"{source} returned {names} in only some calls. Return the same names each time."
        )
    values = np.concatenate(arrays, axis=None)
    if source != "statistics" and not np.isfinite(values).all():
        name = next(
            key
            for key, elements in zip(shapes, arrays[1:], strict=True)
            if not np.isfinite(elements).all()
        )
        advice = f"Look for a division by zero, or an overflow. {_NARROW_PRIORS_ADVICE}"
        raise _create_error(source, f"{source} gave a value of {name} that is not finite.", advice)
    return values


def _create_error(source: str, reason: str, advice: str) -> Exception:
    """Return a StepError if `source` is the step under test, and otherwise an InputError."""
    if source == "step":
        return StepError(Cause.BAD_DRAWS, f"The {reason}", advice)
    return InputError(f"{reason} {advice}")
