"""A user's function as a deterministic map from a point and a script to the next point."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcparity.core.arrays import Floats
from mcparity.core.errors import format_exception
from mcparity.core.heartbeat import get_heartbeat
from mcparity.core.options import Options
from mcparity.models.target import DensityTarget
from mcparity.samplers.adapters.weighted import has_weights
from mcparity.samplers.faults import Fault, validate_shape
from mcparity.validation.audit.errors import MAX_CALLS_PER_STEP, CallAborted, NotApplicableError
from mcparity.validation.audit.generator import ScriptedGenerator, SiteInfo
from mcparity.validation.audit.recording import (
    POINT_TOLERANCE,
    RecordingTarget,
)
from mcparity.validation.audit.script import Address, Script, Site


class CallError(NotApplicableError):
    """A scripted call gave no draws."""


@dataclass(slots=True)
class Trace:
    """What one scripted call did.

    Attributes
    ----------
    output
        Its last draw.
    points
        Where it evaluated the target, in order.
    counts
        How many latent variables each site read.
    """

    output: Floats
    points: Sequence[Floats]
    counts: Mapping[Site, int]
    gradient_count: int
    draws: Floats
    excluded_points: Sequence[Floats]

    @property
    def addresses(self) -> list[Address]:
        return [Address(site, i) for site, count in self.counts.items() for i in range(count)]


@dataclass(frozen=True)
class Kernel:
    """One transition of `function`.

    Attributes
    ----------
    lag
        1 if the first draw of a call is `start` itself, and otherwise 0.
    period
        The draws per transition. It is the dimension if each draw updates the next coordinate.
    fixed_coordinates
        Those on which the target is conditioned, to isolate one update of a sweep.
    cost
        Counts `calls` of the function and `density_calls`. Variants of a kernel share it.
    """

    function: Callable[..., Any]
    options: Options
    target: DensityTarget
    lag: int = 0
    period: int = 1
    fixed_coordinates: NDArray[np.bool_] | None = None
    sites: dict[Site, SiteInfo] = field(default_factory=dict)
    cost: Counter[str] = field(default_factory=Counter)

    def run_step(self, start: Floats, script: Script) -> Trace:
        """Return the trace of one transition from `start`."""
        return self.call_function(start, script, self.period + self.lag)

    def run_chain(self, start: Floats, script: Script, transition_count: int) -> Trace:
        """Return the trace of one unbroken call that makes `transition_count` transitions."""
        return self.call_function(start, script, self.period * transition_count + self.lag)

    def count_consumed(
        self, start: Floats, script: Script, transition_count: int, trace: Trace
    ) -> Mapping[Site, int]:
        """Return how far the transitions in `trace` advance each site's stream.

        With a lag, a call may also draw for a transition that it does not return.
        """
        if not self.lag:
            return trace.counts
        idle = self.call_function(start, script, 1)
        shorter = self.call_function(start, script, self.period * transition_count)
        if self.get_path(start, idle):  # It stores each state before it moves.
            return shorter.counts
        return {**trace.counts, **{site: shorter.counts.get(site, 0) for site in idle.counts}}

    def is_same_point(self, first: Floats, second: Floats, slack: float = 1.0) -> bool:
        """Return whether two points differ by at most `slack` times the rounding tolerance."""
        return bool((np.abs(first - second) / self.target.scale).max() <= slack * POINT_TOLERANCE)

    def get_path(self, start: Floats, trace: Trace) -> list[Floats]:
        """Return the distinct points that `trace` evaluated, after `start` and up to its output."""
        path = [start]
        for point in trace.points:
            if not (self.is_same_point(point, path[-1]) or self.is_same_point(point, start)):
                path.append(point)
                if self.is_same_point(point, trace.output):
                    break
        return path[1:]

    def call_function(self, start: Floats, script: Script, step_count: int) -> Trace:
        """Call the function for `step_count` draws. Raise CallError unless it returns them."""
        max_calls = MAX_CALLS_PER_STEP * step_count
        target = RecordingTarget(self.target, start, self.fixed_coordinates, max_calls)
        rng = ScriptedGenerator(script, self.sites, step_count, max_calls)
        options = self.options and copy.deepcopy(self.options)
        try:
            with get_heartbeat().monitor_call(self.target.call_counts, 0):
                result = self.function(target, start.copy(), step_count, rng, **options)
            if has_weights(result, target.dim):
                raise CallAborted("Its draws are weighted, and are no chain")
            draws = validate_shape(result, (step_count, target.dim), "(steps, target.dim)")
            draws = draws.copy()  # The sampler may reuse its array.
        except CallAborted as error:
            raise CallError(f"{error}.") from None
        except Fault as fault:
            raise CallError(fault.reason) from None
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise CallError(
                f"A scripted call with steps={step_count} raised {format_exception(error)}."
            ) from None
        finally:
            self.cost["calls"] += 1
            self.cost["density_calls"] += len(target.points)
        if not np.isfinite(draws).all():
            raise CallError("It returned a draw that is not finite.")
        return Trace(
            draws[-1],
            target.points,
            rng.counts,
            target.gradient_count,
            draws,
            target.excluded_points,
        )
