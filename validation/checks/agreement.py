"""Do the draws agree with the reference?"""

from dataclasses import replace

from mcparity.validation import thresholds
from mcparity.validation.checks.preconditions import FOR_COMPARISON
from mcparity.validation.compare import Comparison
from mcparity.validation.messages import failures, inconclusive
from mcparity.validation.pipeline import Check, CheckResult, Status
from mcparity.validation.records import Cause, Difference, Finding, sort_by_abs_z
from mcparity.validation.runs.context import EXTENDED_INVARIANCE, CheckContext
from mcparity.validation.statistics.convergence import diagnose_split_chain


def describe_agreement(comparison: Comparison) -> Finding:
    reason = f"It agrees with the reference within {comparison.min_tolerance:.3f} sd."
    return Finding(Cause.AGREES, reason)


def check_agreement(context: CheckContext) -> CheckResult:
    """Pass draws that agree. A difference fails a file, and makes a sampler's run suspicious."""
    comparison = context.observation.comparison
    if context.is_passing:
        return CheckResult.from_finding(describe_agreement(comparison))
    differences = (*_find_differences(context), *comparison.disjoint_differences)
    if not differences:
        return context.create_undecided_result(inconclusive.describe_undecided(context))
    if context.is_file:
        finding = failures.describe_failure(context, Cause.DIFFERS, "The draws are", differences)
        return CheckResult.from_finding(finding)
    reason = f"It differs from the reference: {differences[0].format_description()}."
    return CheckResult.from_suspicion(Finding(Cause.UNCONFIRMED, reason), differences)


def _find_differences(context: CheckContext) -> tuple[Difference, ...]:
    """Return the differences that the diagnostics are good enough to show, the clearest first."""
    comparison = context.observation.comparison
    significant = []
    if comparison.convergence.has_converged:
        significant = comparison.find_significant_differences(*context.criteria)
    # A kernel that passed the invariance test is only slow, unless it has converged elsewhere.
    if context.get_status(EXTENDED_INVARIANCE) is Status.PASS or not _is_roughly_mixed(context):
        return sort_by_abs_z(significant)
    tolerance, is_approximate = context.criteria
    threshold = comparison.significance_threshold
    if context.is_file:  # No rerun can confirm it, so it must be gross.
        threshold = thresholds.EARLY_Z
    min_effect_size = tolerance * (is_approximate or context.is_file)
    clear = [
        difference
        for difference in comparison.differences
        if difference.kind != "tail"
        and abs(difference.z) > threshold
        and difference.is_out_of_tolerance(min_effect_size)
    ]
    return sort_by_abs_z(dict.fromkeys([*significant, *clear]))


def _is_roughly_mixed(context: CheckContext) -> bool:
    """Return whether standard errors are usable. A file's only chain is compared with itself."""
    comparison = context.observation.comparison
    convergence = comparison.convergence
    if context.is_file and comparison.draws.chain_count == 1:
        r_hat = diagnose_split_chain(comparison.draws.flat_points).r_hat
        convergence = replace(convergence, r_hat=r_hat)
    return convergence.is_approximately_mixed


AGREEMENT = Check("agreement", check_agreement, FOR_COMPARISON)
