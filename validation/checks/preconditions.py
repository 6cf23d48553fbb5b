"""The conditions under which checks apply, each with the reason that a report gives for a skip."""

from mcparity.models.protocols import HasKnownModes
from mcparity.validation.diagnostics.invariance import has_enough_starts
from mcparity.validation.pipeline import Precondition, Status
from mcparity.validation.runs.context import EXTENDED_INVARIANCE, INVARIANCE, CheckContext

MAX_CALLS_PER_DRAW = 400  # On a kernel case. A costlier sampler would take minutes in plain Python.

type Condition = Precondition[CheckContext]


def is_affordable(context: CheckContext) -> bool:
    """Return whether the sampler's cost per draw is within a kernel case's limit."""
    return not context.is_kernel_case or context.profile.calls_per_draw <= MAX_CALLS_PER_DRAW


def _needs_long_run(context: CheckContext) -> bool:
    """On a kernel case, a long run stands in for an invariance test that did not decide."""
    if not context.is_kernel_case:
        return True
    is_open = context.get_status(INVARIANCE) is Status.SKIPPED or bool(context.suspicions)
    return is_open and is_affordable(context) and _can_mix_at_scale(context)


def _can_mix_at_scale(context: CheckContext) -> bool:
    """Only on a normal posterior does an enlarged step leave correct chains no tail to stick in."""
    model = context.solved.model
    factor = context.runs.problem.scale_factor
    is_normal = isinstance(model, HasKnownModes) and len(model.get_known_modes()) == 1
    return factor == 1 or (factor > 1 and is_normal)


def _has_trusted_reference(context: CheckContext) -> bool:
    is_discredited = context.missed_modes or context.needs_longer_reference
    return not (context.solved.reference.defect or is_discredited)


def _has_usable_draws(context: CheckContext) -> bool:
    return Status.UNDECIDED not in map(context.get_status, ("weights", "burn-in"))


IS_SAMPLER: Condition = Precondition(
    lambda context: not context.is_file, "Stored draws cannot be run again."
)
IS_FILE: Condition = Precondition(lambda context: context.is_file, "It applies to stored draws.")
IS_KERNEL_CASE: Condition = Precondition(
    lambda context: context.is_kernel_case, "It applies to kernel cases."
)
IS_AFFORDABLE: Condition = Precondition(is_affordable, "Its draws are too costly for this case.")
CAN_RESTART: Condition = Precondition(
    lambda context: context.runs.sampler.can_restart and not context.runs.sampler.is_back_end,
    "It cannot be restarted from chosen points.",
)
HAS_TRUSTED_REFERENCE: Condition = Precondition(
    _has_trusted_reference, "The reference cannot decide."
)
HAS_LONG_RUN: Condition = Precondition(_needs_long_run, "This kernel case has no long run.")
HAS_USABLE_DRAWS: Condition = Precondition(
    _has_usable_draws, "The draws cannot be judged as they stand."
)
IS_NOT_PASSING: Condition = Precondition(
    lambda context: not context.is_passing, "The run agrees with the reference."
)
IS_UNVERIFIED: Condition = Precondition(
    lambda context: context.get_status(EXTENDED_INVARIANCE) is not Status.PASS,
    "It is a Markov kernel that passed the invariance test.",
)

USES_START: Condition = Precondition(
    lambda context: context.profile.uses_start, "It ignores `start`."
)

# What thousands of short calls from exact draws need.
FOR_SHORT_CALLS: tuple[Condition, ...] = (
    IS_SAMPLER,
    HAS_TRUSTED_REFERENCE,
    CAN_RESTART,
    IS_AFFORDABLE,
    Precondition(lambda context: context.profile.can_probe, "It refuses calls of a few steps."),
    Precondition(lambda context: not context.profile.is_weighted, "Its draws are weighted."),
    Precondition(
        lambda context: not context.profile.is_costly,
        "Each call takes long to start. A class with `restart` gets this test in a few calls.",
    ),
)
FOR_INVARIANCE: tuple[Condition, ...] = (
    *FOR_SHORT_CALLS,
    USES_START,
    Precondition(
        lambda context: context.profile.is_markov or context.profile.is_unproven,
        "A replay did not show that `start` is its whole state. If it is, declare markov=true.",
    ),
    Precondition(
        lambda context: has_enough_starts(context.solved),
        "The reference has too few independent draws to start from.",
    ),
)
FOR_COMPARISON: tuple[Condition, ...] = (HAS_LONG_RUN, HAS_TRUSTED_REFERENCE, HAS_USABLE_DRAWS)
