"""Do the sampler's transitions leave the posterior invariant?"""

from dataclasses import replace

from mcparity.validation import thresholds
from mcparity.validation.checks.model import find_missed_modes
from mcparity.validation.checks.preconditions import FOR_INVARIANCE
from mcparity.validation.diagnostics.invariance import (
    InvarianceResult,
    compute_invariance_steps,
    describe_with_longer_chains,
    run_invariance_test,
)
from mcparity.validation.diagnostics.replay import has_no_warmup
from mcparity.validation.messages import failures, inconclusive
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status
from mcparity.validation.records import Cause, Finding
from mcparity.validation.runs.context import EXTENDED_INVARIANCE, INVARIANCE, CheckContext

SCREENING_CALLS = 20_000  # Per batch, before a long run.


def check_invariance(context: CheckContext) -> CheckResult:
    """Run the test with few calls, or with the full number on a kernel case."""
    return _run_test(context, SCREENING_CALLS, 1, INVARIANCE)


def check_extended_invariance(context: CheckContext) -> CheckResult:
    """Run the test on fresh chains that are longer than the first test's."""
    length_factor = thresholds.INVARIANCE_EXTENSION_FACTOR if context.suspicions else 1
    result = _run_test(context, thresholds.INVARIANCE_CALLS, length_factor, EXTENDED_INVARIANCE)
    return replace(result, supersedes=(INVARIANCE,))


def _run_test(
    context: CheckContext, call_budget: int, length_factor: int, purpose: str
) -> CheckResult:
    runs = context.runs
    chains = runs.invariance_chains
    if chains is None:
        reason = "Its chains hardly move here, whatever `target.scale` is."
        return CheckResult.from_finding(context.describe_out_of_reach(reason))
    call_budget = runs.get_invariance_calls(call_budget)
    step_count = length_factor * compute_invariance_steps(call_budget, runs.profile.calls_per_draw)
    min_effect_size = context.settings.tolerance * context.profile.is_approximate
    rng = runs.create_rng(f"{purpose} at {runs.problem.scale_factor}")
    test = run_invariance_test(chains, context.solved, step_count, min_effect_size, rng)
    if test.confirmed_differences and not context.is_kernel_case:
        test = describe_with_longer_chains(test, chains, context.solved, rng)
    result = _interpret_test(context, test)
    if chains.problem.scale_factor != runs.problem.scale_factor:
        result = note_scale_factor(result, chains.problem.scale_factor)
    return replace(result, evidence=test)


def _interpret_test(context: CheckContext, test: InvarianceResult) -> CheckResult:
    draws = test.comparison.draws
    confirmed = test.confirmed_differences
    if suspects := test.suspect_differences:
        return CheckResult.from_suspicion(inconclusive.describe_weak_drift(suspects[0]), suspects)
    if not confirmed:
        reason = (
            f"Its transitions leave the posterior invariant: {draws.chain_count:,} chains that "
            f"started from exact draws stayed at the posterior for {draws.step_count} steps."
        )
        finding = Finding(Cause.INVARIANT, reason) if context.is_kernel_case else None
        return CheckResult(Status.PASS, reason, finding)
    if missed := find_missed_modes(context, draws[:, -1:].flat_points):
        return missed
    if not context.runs.is_time_homogeneous():
        finding = inconclusive.describe_unproven_drift(confirmed[0], context.profile.is_unproven)
        return CheckResult.from_suspicion(finding, confirmed)
    return CheckResult.from_finding(failures.describe_drift(context, confirmed))


def note_scale_factor(result: CheckResult, factor: float) -> CheckResult:
    """Return `result` with a sentence on the multiple of `target.scale` that it is for."""
    reason = f"{result.reason} For this, `target.scale` was multiplied by {factor:g}."
    finding = result.finding and replace(result.finding, reason=reason)
    return replace(result, reason=reason, finding=finding)


def _is_informative(context: CheckContext) -> bool:
    """A kernel case's pass must not rest on the first steps of a sampler that then changes."""
    runs = context.runs
    if runs.profile.is_unproven:
        return context.is_kernel_case and not runs.profile.is_tuned
    points = context.solved.reference_points
    step_count = runs.budget.pilot_steps
    return not context.is_kernel_case or has_no_warmup(
        runs.probe_chains, points, step_count, runs.create_rng("replay")
    )


def _needs_extension(context: CheckContext) -> bool:
    evidence = context.results[INVARIANCE].evidence
    if isinstance(evidence, InvarianceResult) and context.suspicions:
        return bool(evidence.suspect_differences)
    if context.is_kernel_case:
        return False
    observation = context.observation
    is_premature = context.solved.is_reference_too_short(observation.comparison, *context.criteria)
    return observation.move_rate > 0 and not (context.is_passing or is_premature)


INVARIANCE_CHECK = Check(
    INVARIANCE,
    check_invariance,
    (*FOR_INVARIANCE, Precondition(_is_informative, "It may warm up, so a long run goes first.")),
)
EXTENDED_INVARIANCE_CHECK = Check(
    EXTENDED_INVARIANCE,
    check_extended_invariance,
    (*FOR_INVARIANCE, Precondition(_needs_extension, "Longer chains could show nothing more.")),
)
