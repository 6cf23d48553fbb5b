"""The findings of runs that fail, or that an error ends."""

from collections.abc import Sequence

from mcparity.core.errors import InputError, format_exception
from mcparity.models.target import CallLimitError
from mcparity.samplers.faults import Fault
from mcparity.validation.messages.causes import Symptoms, select_causes
from mcparity.validation.messages.patterns import classify_differences
from mcparity.validation.records import Cause, Difference, Finding
from mcparity.validation.runs.context import CheckContext

NOT_INVARIANT = "Its transitions do not leave the posterior invariant."


def describe_error(context: CheckContext, error: Exception) -> Finding:
    """Return the finding for an exception that ended a check."""
    if isinstance(error, Fault):
        return Finding.from_fault(error)
    if isinstance(error, CallLimitError):
        return context.describe_out_of_reach("One call of it takes too many density calls here.")
    if isinstance(error, InputError):  # Its options do not fit this case.
        return Finding(Cause.OUT_OF_REACH if context.is_kernel_case else Cause.SKIPPED, str(error))
    reason = (
        f"Internal error while checking {context.name} on {context.solved.case.label}: "
        f"{format_exception(error)}."
    )
    return Finding(Cause.ERROR, reason)


def describe_drift(context: CheckContext, differences: Sequence[Difference]) -> Finding:
    """Return the finding for a confirmed violation of invariance."""
    lead = f"{NOT_INVARIANT} Started from exact draws, its chains become"
    return describe_failure(context, Cause.NOT_INVARIANT, lead, differences)


def describe_bias(
    context: CheckContext, differences: Sequence[Difference], estimates: Sequence[Difference]
) -> Finding:
    """Return the finding for `differences`, which reruns estimated again as `estimates`."""
    tolerance = context.settings.tolerance
    pairs = zip(differences, estimates, strict=True)
    if any(all(each.is_out_of_tolerance(tolerance) for each in pair) for pair in pairs):
        lead = "It gives wrong answers, on two sets of seeds. It is"
        return describe_failure(context, Cause.WRONG_ANSWERS, lead, differences)
    lead = "It has a small bias, on two sets of seeds. It is"
    return describe_failure(context, Cause.BIAS, lead, differences)


def describe_failure(
    context: CheckContext, cause: Cause, lead: str, differences: Sequence[Difference]
) -> Finding:
    """Return a finding whose reason continues `lead` with the pattern of `differences`."""
    pattern, example = classify_differences(differences)
    reason = f"{lead} {pattern}: {example.format_description()}."
    if context.profile.is_approximate:
        return Finding(cause, reason, _describe_approximation_error(context, differences), pattern)
    solved = context.solved
    symptoms = Symptoms(
        context.profile,
        pattern,
        context.audit_evidence,
        solved.is_at_bound,
        solved.solution.is_multimodal,
    )
    causes = select_causes(symptoms)
    return Finding(cause, reason, f"Usual causes: {'; '.join(causes)}.", pattern, tuple(causes))


def _describe_approximation_error(context: CheckContext, differences: Sequence[Difference]) -> str:
    largest = max(differences, key=lambda difference: difference.effect_size)
    return (
        f"It is declared approximate. Its largest error is {largest.effect_size:.2g} sd, in the "
        f"{largest.kind_label} of {largest.names_label}, and the tolerance is "
        f"{context.settings.tolerance:g}. Improve the approximation, or raise --tolerance."
    )
