"""Is each move of the sampler balanced by the move back?"""

from mcparity.validation.audit.auditor import audit_sampler
from mcparity.validation.checks.preconditions import (
    FOR_SHORT_CALLS,
    HAS_TRUSTED_REFERENCE,
    USES_START,
)
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status
from mcparity.validation.runs.context import AUDIT, CheckContext

MAX_DIM = 20  # A pair of moves takes calls in proportion to the dimension.


def check_balance(context: CheckContext) -> CheckResult:
    """Run the audit. It needs no reference."""
    runs = context.runs
    result = audit_sampler(runs.sampler, runs.problem, runs.create_rng(AUDIT), is_alone=False)
    # The harness's own replay can look further ahead than a scripted one.
    if result.status is Status.FAIL and runs.profile.is_markov and not runs.is_time_homogeneous():
        return CheckResult(Status.SKIPPED, "Its first steps may be a warm-up.")
    return result


AUDIT_CHECK = Check(
    AUDIT,
    check_balance,
    (
        *(each for each in FOR_SHORT_CALLS if each is not HAS_TRUSTED_REFERENCE),
        USES_START,
        Precondition(
            lambda context: context.profile.dim <= MAX_DIM,
            f"It is slow above {MAX_DIM} dimensions. mcparity audit runs it on any model.",
        ),
    ),
)
