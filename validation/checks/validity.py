"""Faults that need no statistics: invalid draws, shared seeds and stale state."""

from mcparity.validation.checks.preconditions import (
    CAN_RESTART,
    FOR_SHORT_CALLS,
    HAS_LONG_RUN,
    IS_SAMPLER,
    MAX_CALLS_PER_DRAW,
    is_affordable,
)
from mcparity.validation.diagnostics.copies import reject_shared_seed
from mcparity.validation.diagnostics.replay import reject_stale_state
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status
from mcparity.validation.runs.context import CheckContext

CALL_LIMIT_REASON = f"It takes over {MAX_CALLS_PER_DRAW} density calls a draw here."


def check_validity(context: CheckContext) -> CheckResult:
    """Make the first draws. Any Fault in them, or in a later check's, fails the run."""
    if not is_affordable(context):
        return CheckResult.from_finding(context.describe_out_of_reach(CALL_LIMIT_REASON))
    context.source.make_first_draws()
    return CheckResult(Status.PASS, "The draws are finite and inside the support.")


def check_seeding(context: CheckContext) -> CheckResult:
    """Fail if chains share their seed."""
    runs = context.runs
    reject_shared_seed(runs.probe_chains, runs.horizon, runs.create_rng("seeding"))
    return CheckResult(Status.PASS, "Two chains from one start do not copy each other.")


def check_state(context: CheckContext) -> CheckResult:
    """Fail if a rejected proposal changes the next step."""
    runs = context.runs
    reject_stale_state(runs.probe_chains, runs.solved.reference_points, runs.create_rng("state"))
    return CheckResult(Status.PASS, "Its hidden state does not come from rejections alone.")


def _may_have_stale_state(context: CheckContext) -> bool:
    traits = context.runs.sampler.traits
    profile = context.profile
    is_declared = traits.warmup or traits.approximate
    return not (traits.continues or is_declared or profile.is_markov or profile.is_unproven)


VALIDITY = Check("validity", check_validity)
SEEDING = Check(
    "seeding",
    check_seeding,
    (
        IS_SAMPLER,
        CAN_RESTART,
        HAS_LONG_RUN,
        Precondition(lambda context: not context.profile.is_ensemble, "Its chains interact."),
    ),
)
STATE = Check(
    "state",
    check_state,
    (
        *FOR_SHORT_CALLS,
        Precondition(_may_have_stale_state, "It applies to functions with undeclared state."),
    ),
)
