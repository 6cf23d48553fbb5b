"""The line of a sampler's accept decision.

Two calls whose variates differ by a rounding error, of which only one moves, are traced line by
line. The decision is the first line after which they differ.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.audit.decisions import EXTREME_LATENT, Decisions, Step, bisect_boundary
from mcparity.validation.audit.generator import SourceLine
from mcparity.validation.audit.interpreter import is_library_module
from mcparity.validation.audit.kernel import CallError, Kernel
from mcparity.validation.audit.script import Address, Script

_BOUNDARY_PRECISION = 1e-12  # Of a latent variable.
_MAX_TRIED_STEPS = 8
_ROUNDING_SLACK = 1000


@dataclass(frozen=True)
class _Event:
    """A frame that is about to run `line`, or to return, with its truth values and its points."""

    line: SourceLine
    previous_line: SourceLine | None  # The line that the same frame has just run.
    flags: list[bool]
    points: list[Floats]


def locate_decision(kernel: Kernel, steps: Sequence[Step], decisions: Decisions) -> SourceLine:
    """Return the line that decides `steps`, or else that of the last variate drawn."""
    for start, script in steps[:_MAX_TRIED_STEPS]:
        for scripts in _iter_boundaries(kernel, start, script, decisions):
            events = [_trace_lines(kernel, start, each) for each in scripts]
            if line := _find_divergence(kernel, *events):
                return line
    return kernel.sites[list(kernel.run_step(*steps[0]).counts)[-1]].line


def _iter_boundaries(
    kernel: Kernel, start: Floats, script: Script, decisions: Decisions
) -> Iterator[list[Script]]:
    """Yield nearly equal scripts, of which the first moves and the second stays."""
    script = script.override_sites(decisions)
    trace = kernel.run_step(start, script)
    if kernel.is_same_point(trace.output, start):
        return
    addresses = [each for each in trace.addresses if each.site in decisions] or trace.addresses
    for address in reversed(addresses):

        def has_moved(latent: float, address: Address = address) -> bool:
            try:
                output = kernel.run_step(start, script.override_value(address, latent)).output
            except CallError:
                return True
            return not kernel.is_same_point(output, start)

        (latent,) = script.get_values([address])
        for extreme in (EXTREME_LATENT, -EXTREME_LATENT):
            if not has_moved(extreme):
                values = bisect_boundary(has_moved, latent, extreme, _BOUNDARY_PRECISION)
                yield [script.override_value(address, value) for value in values]


def _trace_lines(kernel: Kernel, start: Floats, script: Script) -> list[_Event]:
    events: list[_Event] = []
    previous_lines: dict[int, SourceLine] = {}

    def record_event(frame: FrameType, kind: str, argument: Any) -> Callable[..., Any] | None:
        if is_library_module(frame.f_globals.get("__name__")):
            return None
        line = SourceLine.from_frame(frame)
        previous_line = previous_lines.pop(id(frame), None)
        values = [*frame.f_locals.values(), argument]
        flags = [bool(each) for each in values if isinstance(each, bool | np.bool_)]
        points = [each.copy() for each in values if _is_point(each, len(start))]
        events.append(_Event(line, previous_line, flags, points))
        if kind != "return":
            previous_lines[id(frame)] = line
        return record_event

    kernel.run_step(start, script)  # An anchored kernel makes further calls the first time.
    previous_tracer = sys.gettrace()
    sys.settrace(record_event)
    try:
        kernel.run_step(start, script)
    finally:
        sys.settrace(previous_tracer)
    return events


def _is_point(value: object, dim: int) -> bool:
    return isinstance(value, np.ndarray) and value.shape == (dim,) and value.dtype == np.float64


def _find_divergence(
    kernel: Kernel, accepted: Sequence[_Event], rejected: Sequence[_Event]
) -> SourceLine | None:
    """Prefer a branch or a truth value. A selection such as `np.where` shows only in a point."""
    pairs = list(zip(accepted, rejected, strict=False))
    for first, second in pairs:
        if (first.line, first.flags) != (second.line, second.flags):
            return first.previous_line
    for first, second in pairs:
        points = zip(first.points, second.points, strict=False)
        if not all(kernel.is_same_point(*each, _ROUNDING_SLACK) for each in points):
            return first.previous_line
    return None
