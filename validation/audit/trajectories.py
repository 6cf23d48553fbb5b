"""What can be measured of a sampler with many decisions per step, such as NUTS or a slice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.audit.decisions import Step
from mcparity.validation.audit.drift import DriftResult
from mcparity.validation.audit.kernel import CallError, Kernel, Trace
from mcparity.validation.audit.moves import linearize_move
from mcparity.validation.audit.reversal import RETURN_SLACK, solve_for_point
from mcparity.validation.audit.script import Script

LEG_POINTS = 3  # The first two doublings of a tree.
MIN_LEGS = 4
_DIRECTION_LATENT = 0.5  # Every doubling then takes the same direction.


@dataclass(frozen=True, kw_only=True)
class LegKernel(Kernel):
    """Ends at point LEG_POINTS of the trajectory of `base`, whatever that decides."""

    base: Kernel

    def run_step(self, start: Floats, script: Script) -> Trace:
        trace = self.base.run_step(start, script)
        path = self.get_path(start, replace(trace, output=start))[:LEG_POINTS]
        if len(path) < LEG_POINTS:
            raise CallError("Its trajectory is too short.")
        return replace(trace, output=path[-1], points=path)


@dataclass(frozen=True)
class IntegratorResult:
    """Of `leg_count` first legs of trajectories, those that retrace and that keep their volume."""

    leg_count: int
    reversible_count: int
    volume_preserving_count: int


def check_integrator(kernel: Kernel, steps: Sequence[Step]) -> IntegratorResult | None:
    """Run the first leapfrog steps of each trajectory backwards. None if too few have any."""
    leg_kernel = LegKernel(kernel.function, {}, kernel.target, sites=kernel.sites, base=kernel)
    outcomes = []
    for start, script in steps:
        sites = [each for each in kernel.sites if not kernel.sites[each].is_normal]
        script = script.override_sites(dict.fromkeys(sites, _DIRECTION_LATENT))
        try:
            outcomes += _check_leg(leg_kernel, start, script)
        except CallError:
            continue
    if len(outcomes) < MIN_LEGS:
        return None
    return IntegratorResult(len(outcomes), *map(int, np.sum(outcomes, axis=0)))


def _check_leg(kernel: LegKernel, start: Floats, script: Script) -> list[tuple[bool, bool]]:
    trace = kernel.run_step(start, script)
    if trace.gradient_count < LEG_POINTS:
        return []
    forward = linearize_move(kernel, start, script, trace)
    if len(forward.block) < len(start):
        return []
    retracing_script = solve_for_point(
        kernel, forward.end, script, forward.block, trace.points[-2], 0
    )
    if retracing_script is None:
        return []
    reverse_trace = kernel.run_step(forward.end, retracing_script)
    if not kernel.is_same_point(reverse_trace.output, start, RETURN_SLACK):
        return [(False, False)]
    reverse = linearize_move(kernel, forward.end, retracing_script, reverse_trace)
    if len(reverse.block) < len(start):
        return []
    log_volumes = [np.linalg.slogdet(move.jacobian)[1] for move in (forward, reverse)]
    error = 1e-6 + 2 * (forward.error + reverse.error)
    return [(True, abs(log_volumes[0] - log_volumes[1]) <= error)]


def find_drifting_call_range(drift: DriftResult) -> tuple[int, int, float, float]:
    """Group steps by powers of two of their density calls, which for NUTS is the tree depth.

    Return the range with the most drift, its share of the drift, and its share of the steps.
    """
    call_counts = np.array([max(len(each.trace.points) - 1, 1) for each in drift.transitions])
    weights = np.array([each.weight for each in drift.transitions])
    depths = np.floor(np.log2(call_counts)).astype(int)
    depth = int(np.bincount(depths, drift.terms).argmax())
    is_selected = depths == depth
    drift_share = min(drift.terms[is_selected].sum() / drift.terms.sum(), 1.0)
    return 2**depth, 2 ** (depth + 1) - 1, drift_share, weights[is_selected].sum() / weights.sum()
