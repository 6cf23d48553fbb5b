"""Have the chains converged, or does their end mix far better than their start?"""

from dataclasses import replace

from mcparity.validation import thresholds
from mcparity.validation.checks.preconditions import (
    FOR_COMPARISON,
    HAS_LONG_RUN,
    IS_NOT_PASSING,
    IS_SAMPLER,
    IS_UNVERIFIED,
)
from mcparity.validation.messages.inconclusive import describe_unconverged, describe_warmup
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status
from mcparity.validation.runs.context import CheckContext

WARMUP_ESS_RATIO = 2.0  # If a run's end has this many times the ESS of the whole, it warmed up.


def check_convergence(context: CheckContext) -> CheckResult:
    """Leave the run undecided unless R-hat and ESS are within their limits."""
    convergence = context.observation.convergence
    if not convergence.has_converged:
        return context.create_undecided_result(describe_unconverged(context))
    return CheckResult(
        Status.PASS, f"R-hat is {convergence.r_hat:.3f}, and ESS {convergence.ess:,.0f}."
    )


def check_warmup(context: CheckContext) -> CheckResult:
    """Name a long warm-up, which makes a run look as if it hardly mixed."""
    chains = context.runs.chains
    late = context.solved.compare_draws(chains.get_draws(1 - thresholds.LATE_SHARE))
    if (
        late.mean_ess > WARMUP_ESS_RATIO * context.observation.comparison.mean_ess
        and late.max_abs_z <= late.significance_threshold
        and late.convergence.has_converged
    ):
        result = context.create_undecided_result(describe_warmup(chains.step_count))
        return replace(result, supersedes=("convergence", "agreement"))
    return CheckResult(Status.PASS, "The end of the run mixes no better than the whole.")


CONVERGENCE = Check("convergence", check_convergence, (HAS_LONG_RUN,))
WARMUP = Check(
    "warm-up",
    check_warmup,
    (
        IS_SAMPLER,
        *FOR_COMPARISON,
        IS_NOT_PASSING,
        IS_UNVERIFIED,
        Precondition(lambda context: not context.profile.is_weighted, "Its draws are weighted."),
        Precondition(lambda context: not context.suspicions, "The confirmation tests for that."),
    ),
)
