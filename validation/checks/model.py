"""Checks of the model and its reference, which every other check relies on."""

from mcparity.core.arrays import Floats
from mcparity.validation.checks.preconditions import HAS_LONG_RUN, HAS_TRUSTED_REFERENCE
from mcparity.validation.messages.inconclusive import (
    MISSED_MODE,
    SHORT_REFERENCE,
    describe_reference_defect,
)
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status
from mcparity.validation.records import Cause, Finding
from mcparity.validation.runs.context import CheckContext


def check_density(context: CheckContext) -> CheckResult:
    """Fail if a hand-written density, gradient or transform, or a supplied reference, is wrong."""
    parity = context.solved.parity
    if parity.fault:
        reason = f"The model is at fault, not the sampler. {parity.fault}"
        return CheckResult.from_finding(Finding(Cause.MODEL, reason, parity.advice))
    point_count = parity.points or parity.gradient_points
    return CheckResult(Status.PASS, f"The hand-written code is right at {point_count} points.")


def _has_hand_written_code(context: CheckContext) -> bool:
    parity = context.solved.parity
    return bool(parity.fault or parity.points or parity.gradient_points)


def check_reference(context: CheckContext) -> CheckResult:
    """Leave the run undecided if the reference did not pass its own diagnostics."""
    reference = context.solved.reference
    if reference.defect:
        return CheckResult.from_finding(describe_reference_defect(reference.defect))
    return CheckResult(Status.PASS, f"{reference.method}.")


def check_reference_coverage(context: CheckContext) -> CheckResult:
    """Ask for a new reference if the draws show it to be too short, or to lack a mode."""
    solved = context.solved
    if solved.is_reference_too_short(context.observation.comparison, *context.criteria):
        context.needs_longer_reference = True
        return CheckResult.from_finding(describe_reference_defect(SHORT_REFERENCE))
    if not context.is_passing and (result := find_missed_modes(context, context.source.points)):
        return result
    return CheckResult(Status.PASS, "The draws show no gap in the reference.")


def find_missed_modes(context: CheckContext, points: Floats) -> CheckResult | None:
    """Return an undecided result if `points[dim, k]` lead to modes that the reference lacks."""
    context.missed_modes = context.solved.find_missed_modes(points)
    if context.missed_modes:
        return CheckResult.from_finding(describe_reference_defect(MISSED_MODE))
    return None


DENSITY = Check(
    "density",
    check_density,
    (Precondition(_has_hand_written_code, "The model has only one density."),),
)
REFERENCE = Check("reference", check_reference)
REFERENCE_COVERAGE = Check(
    "reference coverage", check_reference_coverage, (HAS_LONG_RUN, HAS_TRUSTED_REFERENCE)
)
