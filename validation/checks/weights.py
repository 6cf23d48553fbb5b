"""Can the weights be trusted, and has a file's column of weights been read as such?"""

import math
from dataclasses import replace

from mcparity.core.weights import LOG_WEIGHT_COLUMN, WEIGHT_COLUMN
from mcparity.validation import thresholds
from mcparity.validation.checks.preconditions import HAS_LONG_RUN, HAS_TRUSTED_REFERENCE
from mcparity.validation.messages.inconclusive import describe_uneven_weights
from mcparity.validation.pipeline import Check, CheckResult, Status
from mcparity.validation.records import Cause, Finding
from mcparity.validation.runs.context import CheckContext
from mcparity.validation.runs.file_draws import FileComparison
from mcparity.validation.statistics.weights import convert_to_log_weights

_MAX_CANDIDATE_COLUMNS = 6


def check_weights(context: CheckContext) -> CheckResult:
    """Leave the run undecided if its weights are too uneven, or stand in an unnamed column."""
    observation = context.observation
    if observation.pareto_k > thresholds.MAX_PARETO_K:
        return context.create_undecided_result(describe_uneven_weights(observation.pareto_k))
    if observation.weights.calls or not math.isnan(observation.pareto_k):
        return CheckResult(Status.PASS, "No few draws hold most of the weight.")
    differences = observation.comparison.find_significant_differences(*context.criteria)
    if context.is_file and differences and (option := _find_weight_column(context.file)):
        reason = "The draws differ as they stand, but agree if an unused column holds weights."
        advice = f"If it does, pass --rename {option}."
        return CheckResult.from_finding(Finding(Cause.WEIGHTS, reason, advice))
    return CheckResult(Status.SKIPPED, "The draws have no uneven weights.")


def _find_weight_column(source: FileComparison) -> str:
    """Return NAME=KIND for an unused column that makes the draws agree, or ""."""
    file = source.file
    for name in list(file.unused)[:_MAX_CANDIDATE_COLUMNS]:
        for kind in (WEIGHT_COLUMN, LOG_WEIGHT_COLUMN):
            log_weights = convert_to_log_weights(file.unused[name], kind)
            if log_weights is None:
                continue
            comparison = source.compare_draws(replace(file.draws, log_weights=log_weights))
            is_unbiased = comparison.max_abs_z <= comparison.significance_threshold
            if is_unbiased and comparison.ess > thresholds.MIN_ESS:
                return f"{name}={kind}"
    return ""


WEIGHTS = Check("weights", check_weights, (HAS_LONG_RUN, HAS_TRUSTED_REFERENCE))
