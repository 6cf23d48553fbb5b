"""Do the chains move in every direction?"""

from mcparity.core.draws import Draws
from mcparity.validation import thresholds
from mcparity.validation.checks.preconditions import (
    CAN_RESTART,
    HAS_LONG_RUN,
    HAS_TRUSTED_REFERENCE,
    IS_SAMPLER,
)
from mcparity.validation.diagnostics.invariance import InvarianceResult
from mcparity.validation.diagnostics.movement import FrozenChainsFault, require_movement
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status
from mcparity.validation.records import Cause, Finding
from mcparity.validation.runs.context import INVARIANCE, CheckContext
from mcparity.validation.runs.step_sizes import is_moving_at_smallest_scale

_LARGE_STEP_NOTE = (
    "It moves when `target.scale` is smaller, so its steps are too large to be accepted."
)
_PASSED = CheckResult(Status.PASS, "No direction is frozen.")


def check_movement(context: CheckContext) -> CheckResult:
    """Fail if chains from exact draws never take some direction."""
    runs = context.runs
    arguments = (context.solved, context.profile.calls_per_draw, runs.create_rng("movement"))
    if tested_draws := _get_kernel_draws(context):
        require_movement(runs.invariance_chains or runs.probe_chains, tested_draws, *arguments)
        return _PASSED
    draws = runs.chains.get_draws(thresholds.WARMUP_SHARE)
    try:
        require_movement(runs.probe_chains, draws, *arguments)
    except FrozenChainsFault:
        if context.is_kernel_case:  # An ensemble may have fewer walkers than dimensions.
            reason = "Its chains do not move in every direction here."
            return context.create_undecided_result(Finding(Cause.SLOW, reason))
        if context.observation.move_rate or not is_moving_at_smallest_scale(runs):
            raise
        context.notes.append(_LARGE_STEP_NOTE)
    return _PASSED


def _get_kernel_draws(context: CheckContext) -> Draws | None:
    """Return some chains of a kernel case's invariance test, if it was run."""
    evidence = context.results[INVARIANCE].evidence
    if context.is_kernel_case and isinstance(evidence, InvarianceResult):
        return evidence.comparison.draws[: thresholds.PROBING_CHAINS]
    return None


def _is_in_doubt(context: CheckContext) -> bool:
    if _get_kernel_draws(context):
        return True
    return bool(HAS_LONG_RUN.is_met(context)) and not context.is_passing


MOVEMENT = Check(
    "movement",
    check_movement,
    (
        IS_SAMPLER,
        HAS_TRUSTED_REFERENCE,
        CAN_RESTART,
        Precondition(_is_in_doubt, "The run agrees with the reference, or was not made."),
    ),
)
