"""The kernel of a function that tunes itself by `start`, as in `step = 0.1 * abs(start)`."""

from dataclasses import dataclass, field, replace

from mcparity.core.arrays import Floats
from mcparity.validation.audit.kernel import CallError, Kernel, Trace
from mcparity.validation.audit.moves import Move
from mcparity.validation.audit.reversal import solve_for_point
from mcparity.validation.audit.script import Script, Site

_MAX_CACHED_STARTS = 8


@dataclass(frozen=True)
class _FirstStep:
    values: dict[Site, list[float]]
    trace: Trace


@dataclass(frozen=True, kw_only=True)
class AnchoredKernel(Kernel):
    """Every call has the same `start`, and a scripted first step leads to the audited point."""

    base: Kernel
    anchor: Move  # An accepted move from that start, which has all degrees of freedom.
    _first_steps: dict[bytes, _FirstStep] = field(default_factory=dict)

    def call_function(self, start: Floats, script: Script, step_count: int) -> Trace:
        first = self._get_first_step(start)
        script = replace(script, prefix=first.values)
        trace = self.base.call_function(self.anchor.start, script, step_count + 1)
        counts = {site: n - first.trace.counts.get(site, 0) for site, n in trace.counts.items()}
        return replace(
            trace,
            points=trace.points[len(first.trace.points) :],
            counts={site: count for site, count in counts.items() if count},
            draws=trace.draws[1:],
        )

    def _get_first_step(self, start: Floats) -> _FirstStep:
        key = start.tobytes()
        if key not in self._first_steps:
            if len(self._first_steps) > _MAX_CACHED_STARTS:
                self._first_steps.clear()
            self._first_steps[key] = self._solve_first_step(start)
        return self._first_steps[key]

    def _solve_first_step(self, goal: Floats) -> _FirstStep:
        anchor = self.anchor
        guess = anchor.script.override_values(anchor.block, [0.0] * len(anchor.block))
        script = solve_for_point(self.base, anchor.start, guess, anchor.block, goal, -1)
        trace = self.base.run_step(anchor.start, script or anchor.script)
        if script is None or not self.is_same_point(trace.output, goal):
            raise CallError("Its steps depend on `start`, and one step from there is too short.")
        values = {site: script.read_values(site, 0, count) for site, count in trace.counts.items()}
        return _FirstStep(values, trace)
