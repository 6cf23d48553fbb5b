"""The checks of two sets of draws, in order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mcparity.core.errors import format_names
from mcparity.validation import thresholds
from mcparity.validation.messages.inconclusive import describe_uneven_weights, round_up
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status
from mcparity.validation.records import Cause, Difference, Finding, Verdict
from mcparity.validation.two_samples.differences import TwoSampleDifferences
from mcparity.validation.two_samples.sides import SIDE_LABELS, SideSummary


class InconclusiveFinding(Finding):
    """A fault of one side. It fails a sampler, but does not show that the two sides differ."""

    @property
    def verdict(self) -> Verdict:
        return "inconclusive"


@dataclass
class TwoSampleContext:
    """What the checks of one comparison share."""

    differences: TwoSampleDifferences
    sides: Sequence[SideSummary]
    tolerance: float
    reported_differences: list[Difference]  # Those that the diagnostics are good enough to show.
    describe_difference: Callable[[Difference], str]
    unshared_mass: Finding | None  # For mass on one side only that is too rare to be significant.
    results: dict[str, CheckResult] = field(default_factory=dict)

    @property
    def labelled_sides(self) -> list[tuple[str, SideSummary]]:
        return list(zip(SIDE_LABELS, self.sides, strict=True))

    def describe_progress(self) -> str:
        """Return a sentence, with a leading space, on how close the sides are so far."""
        if significant := self.differences.significant_differences:
            return f" So far {self.describe_difference(significant[0])}."
        return f" So far they agree within {self.differences.min_tolerance:.2g} sd."


def _check_validity(context: TwoSampleContext) -> CheckResult:
    for label, side in context.labelled_sides:
        if side.copies:
            advice = "Give each chain its own seed, and name each file once."
            finding = InconclusiveFinding(Cause.COPIES, f"In {label}: {side.copies}", advice)
            return CheckResult.from_finding(finding)
    return CheckResult(Status.PASS, "No chain is a copy of another.")


def _check_weights(context: TwoSampleContext) -> CheckResult:
    for label, side in context.labelled_sides:
        if side.pareto_k > thresholds.MAX_PARETO_K:
            finding = describe_uneven_weights(side.pareto_k, f"A few draws of {label}")
            return CheckResult.from_finding(finding)
    return CheckResult(Status.PASS, "No few draws hold most of the weight.")


def _check_burn_in(context: TwoSampleContext) -> CheckResult:
    for label, side in context.labelled_sides:
        if side.burn_in:
            reason = f"The first draws of {label} lie far outside its later ones."
            advice = f"Drop them with --burn-in {side.burn_in}."
            return CheckResult.from_finding(Finding(Cause.BURN_IN, reason, advice))
    return CheckResult(Status.PASS, "The chains start among their later draws.")


def _check_convergence(context: TwoSampleContext) -> CheckResult:
    progress = context.describe_progress()
    for label, side in context.labelled_sides:
        if side.chains == 1:
            reason = f"{label} has a single chain, so R-hat cannot be computed.{progress}"
            advice = "Run four or more, from different starts."
            return CheckResult.from_finding(Finding(Cause.SINGLE_CHAIN, reason, advice))
        if not side.convergence.has_converged:
            reason = f"The chains of {label} have not mixed: {side.shortcoming}{progress}"
            advice = (
                "Run them longer, and look for one that is stuck. If that quantity is not a "
                "parameter, leave it out with --ignore NAME."
            )
            return CheckResult.from_finding(Finding(Cause.SLOW, reason, advice))
    return CheckResult(Status.PASS, "The chains of both sides have converged.")


def _check_agreement(context: TwoSampleContext) -> CheckResult:
    differences = context.differences
    if context.reported_differences:
        clearest = context.describe_difference(context.reported_differences[0])
        advice = (
            "This does not say which is right. Check that the two share their data, priors and "
            "parameterisation, and then test each with validate or geweke."
        )
        finding = Finding(Cause.DIFFERS, f"The two sets of draws differ: {clearest}.", advice)
    elif context.unshared_mass:
        finding = context.unshared_mass
    elif differences.min_tolerance <= context.tolerance and not differences.significant_differences:
        reason = f"The two sets of draws agree within {differences.min_tolerance:.3f} sd."
        finding = Finding(Cause.AGREES, reason)
    else:
        reason = f"Too few draws to decide.{context.describe_progress()}"
        finding = Finding(Cause.TOO_FEW_DRAWS, reason, _suggest_more_draws(context))
    return CheckResult.from_finding(finding)


def _check_coverage(context: TwoSampleContext) -> CheckResult:
    if not all(side.unmatched for side in context.sides):
        return CheckResult(Status.PASS, "Every quantity of at least one side was compared.")
    only_a, only_b = (format_names(side.unmatched) for side in context.sides)
    reason = f"What was compared agrees, but only A has {only_a}, and only B has {only_b}."
    advice = "Match columns with --rename OLD=NEW, or leave them out with --ignore NAME."
    return CheckResult.from_finding(Finding(Cause.NOT_COMPARED, reason, advice))


def _suggest_more_draws(context: TwoSampleContext) -> str:
    differences = context.differences
    noise = max(thresholds.NOISE_Z * each.error / each.unit for each in differences.differences)
    ratio = max(noise, differences.min_tolerance) / context.tolerance
    if not math.isfinite(ratio):
        return "Run both sides longer."
    growth = max(2, math.ceil(thresholds.ESS_SAFETY_FACTOR * ratio**2))
    advice = f"To settle it, give both sides about {growth:,} times as many draws"
    tolerance = round_up(differences.min_tolerance)
    if context.tolerance < tolerance <= thresholds.MAX_TOLERANCE:
        return f"{advice}, or pass --tolerance {tolerance:g}."
    return f"{advice}."


def _require_passes(reason: str, *names: str) -> Precondition[TwoSampleContext]:
    return Precondition(
        lambda context: all(context.results[name].status is Status.PASS for name in names), reason
    )


_HAS_USABLE_DRAWS = _require_passes(
    "The draws cannot be judged as they stand.", "validity", "weights", "burn-in"
)
_AGREES = _require_passes("The draws are not shown to agree.", "agreement")
TWO_SAMPLE_CHECKS = (
    Check("validity", _check_validity),
    Check("weights", _check_weights),
    Check("burn-in", _check_burn_in),
    Check("convergence", _check_convergence),
    Check("agreement", _check_agreement, (_HAS_USABLE_DRAWS,)),
    Check("coverage", _check_coverage, (_AGREES,)),
)
