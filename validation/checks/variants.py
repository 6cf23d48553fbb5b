"""Checks that repeat other checks from one start, with a larger budget, or at another scale."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mcparity.core.errors import format_names
from mcparity.validation import thresholds
from mcparity.validation.checks.invariance import note_scale_factor
from mcparity.validation.checks.preconditions import (
    CAN_RESTART,
    FOR_COMPARISON,
    FOR_SHORT_CALLS,
    IS_KERNEL_CASE,
    IS_NOT_PASSING,
    IS_SAMPLER,
)
from mcparity.validation.messages.failures import describe_error
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status, run_checks
from mcparity.validation.records import Cause
from mcparity.validation.runs.context import CheckContext
from mcparity.validation.runs.sampler_runs import SamplerRuns
from mcparity.validation.verdict import decide_verdict, find_deciding_result

_MAX_CHAINS_COMPARED = 8
# Up to this dimension, compiled code can afford the density calls that an ensemble needs to pass.
MAX_FULL_RUN_DIM = 5
FULL_RUN_CALL_FACTOR = 25

type Checks = Sequence[Check[CheckContext]]


def check_common_start(checks: Checks, context: CheckContext) -> CheckResult:
    """Repeat `checks` with every chain at the start of the chain that is furthest off.

    A kernel that learns from `start` may give each chain another wrong answer. Together those only
    look unmixed.
    """
    chains = context.runs.chains
    draws = chains.get_draws(thresholds.WARMUP_SHARE)
    comparisons = (
        context.solved.compare_draws(draws[index : index + 1])
        for index in range(min(draws.chain_count, _MAX_CHAINS_COMPARED))
    )
    z_ratios = [
        np.nan_to_num(each.max_abs_z / each.significance_threshold)
        * (each.ess >= thresholds.MIN_ESS)
        for each in comparisons
    ]
    if max(z_ratios) <= 1:
        return CheckResult(Status.PASS, "No single chain settles on a wrong answer.")
    start = chains.starts[int(np.argmax(z_ratios))]
    runs = replace(context.runs, common_start=start[None], known_profile=context.profile)
    result = _run_variant(checks, context, runs)
    if result.status is not Status.FAIL:
        return CheckResult(Status.PASS, "Chains from one start are not shown to be wrong.")
    values = format_names(f"{value:.4g}" for value in start)
    context.notes.append(f"Its answers depend on `start`. These chains start at {values}.")
    return result


def check_full_run(checks: Checks, context: CheckContext) -> CheckResult:
    """Repeat `checks` with a larger budget, in place of a kernel case's undecided run."""
    runs = replace(
        context.kernel_runs, call_factor=FULL_RUN_CALL_FACTOR, known_profile=context.profile
    )
    undecided = [name for name in context.results if context.get_status(name) is Status.UNDECIDED]
    return replace(_run_variant(checks, context, runs), supersedes=tuple(undecided))


def check_step_sizes(checks: Checks, context: CheckContext) -> CheckResult:
    """Repeat `checks` with a larger and a smaller `target.scale`."""
    factors = context.kernel_runs.other_scales
    for factor in factors:
        result = _run_variant(checks, context, context.runs.scale_step_size(factor))
        cause = result.finding and result.finding.cause
        # An exception, or sticking, at a scale that it would never be given is no verdict.
        is_failure = result.status is Status.FAIL and cause is not Cause.RAISED
        if is_failure or cause in (Cause.UNCONFIRMED, Cause.ERROR):
            return note_scale_factor(result, factor)
    listed = " and ".join(f"{factor:g}" for factor in factors)
    return CheckResult(Status.PASS, f"No error shows at {listed} times `target.scale`.")


def _run_variant(checks: Checks, context: CheckContext, runs: SamplerRuns) -> CheckResult:
    variant = CheckContext(context.name, context.solved, context.settings, runs)
    result = find_deciding_result(run_checks(checks, variant, partial(describe_error, variant)))
    evidence = result.evidence or variant.get_finished_observation()
    return replace(result, evidence=evidence, supersedes=())


def _may_learn_from_start(context: CheckContext) -> bool:
    profile = context.profile
    is_exempt = profile.is_ensemble or profile.is_weighted or profile.is_costly
    is_explained = context.solved.solution.is_multimodal or context.runs.sampler.traits.warmup
    is_open = decide_verdict(list(context.results.values())).verdict != "pass"
    return is_open and not (is_exempt or is_explained or context.runs.is_time_homogeneous())


def _needs_full_run(context: CheckContext) -> bool:
    cause = decide_verdict(list(context.results.values())).cause
    return cause is Cause.OUT_OF_REACH and context.get_finished_observation() is not None


def _can_afford_full_run(context: CheckContext) -> bool:
    return context.kernel_runs.is_compiled and context.profile.dim <= MAX_FULL_RUN_DIM


def _is_untuned_integrator(context: CheckContext) -> bool:
    profile = context.profile
    is_exempt = context.runs.sampler.built_in_name or profile.is_approximate or profile.is_ensemble
    return profile.gradient_calls > 0 and not (is_exempt or profile.is_tuned)


def create_common_start_check(checks: Checks) -> Check[CheckContext]:
    """Return the check that repeats `checks` from one start."""
    reason = "It applies to undeclared hidden state, on a posterior with one mode."
    preconditions = (IS_SAMPLER, CAN_RESTART, *FOR_COMPARISON, IS_NOT_PASSING)
    return Check(
        "common start",
        partial(check_common_start, checks),
        (*preconditions, Precondition(_may_learn_from_start, reason)),
    )


def create_full_run_check(checks: Checks) -> Check[CheckContext]:
    """Return the check that repeats `checks` with a larger budget."""
    cost_reason = f"It applies to compiled samplers in up to {MAX_FULL_RUN_DIM} dimensions."
    preconditions = (
        IS_KERNEL_CASE,
        Precondition(_needs_full_run, "No run has ended for lack of draws."),
        Precondition(_can_afford_full_run, cost_reason),
    )
    return Check("full run", partial(check_full_run, checks), preconditions)


def create_step_size_check(checks: Checks) -> Check[CheckContext]:
    """Return the check that repeats `checks` at other step sizes."""
    reason = "It applies to exact gradient samplers that do not tune their step."
    is_passing = Precondition[CheckContext](
        lambda context: decide_verdict(list(context.results.values())).verdict == "pass",
        "It has not passed at its own step size.",
    )
    has_other_scales = Precondition[CheckContext](
        lambda context: context.kernel_runs.other_scales,
        "It rejects often, or does not use `target.scale`.",
    )
    preconditions = (
        IS_KERNEL_CASE,
        *FOR_SHORT_CALLS,
        Precondition(_is_untuned_integrator, reason),
        is_passing,
        has_other_scales,
    )
    return Check("step size", partial(check_step_sizes, checks), preconditions)
