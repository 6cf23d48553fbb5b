"""The audit of one sampler on one posterior, from its function to a check's result."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from mcparity.samplers.adapters.function import FunctionSampler, copy_sampler
from mcparity.samplers.protocol import Problem
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation.audit.conclusions import (
    FALSE_ALARM_RATE,
    AuditEvidence,
    conclude_audit,
    describe_many_decisions,
)
from mcparity.validation.audit.decisions import Step, has_noisy_density
from mcparity.validation.audit.errors import (
    HiddenStateError,
    ManyDecisionsError,
    NotApplicableError,
)
from mcparity.validation.audit.interpreter import remove_compilation
from mcparity.validation.audit.kernel import CallError, Kernel
from mcparity.validation.audit.retries import is_retrying
from mcparity.validation.audit.script import Script
from mcparity.validation.audit.starts import StartPool, draw_weighted_points
from mcparity.validation.audit.structure import has_sequential_proposals, select_kernel, split_sweep
from mcparity.validation.audit.updates import UpdateResult, audit_update, prepare_update
from mcparity.validation.pipeline import CheckResult, Status

SMALL_POOL_SIZE = 4096  # Enough to look for an imbalance.
LARGE_POOL_SIZE = 65_536
PILOT_BATCHES = 4  # Half as many where other checks follow.
PROBE_STEPS = 16  # From which the roles of the variates are found.


def get_skip_reason(sampler: SamplerAdapter, problem: Problem) -> str:
    """Return why the audit does not apply, as far as that is known without running `sampler`."""
    conditions = (
        (isinstance(sampler.sampler, FunctionSampler), "The audit takes only functions."),
        (not sampler.traits.approximate, "It is declared approximate, so it need not be balanced."),
        (not sampler.traits.warmup, "It declares a warm-up, which every call would repeat."),
        (not sampler.traits.costly, "It is declared costly, and the audit makes many calls."),
        (not problem.density.is_single_precision, "The density has only single precision."),
    )
    return next((reason for is_met, reason in conditions if not is_met), "")


def audit_sampler(
    sampler: SamplerAdapter, problem: Problem, rng: np.random.Generator, is_alone: bool = True
) -> CheckResult:
    """Measure the transitions of `sampler` on `problem`.

    Parameters
    ----------
    is_alone
        False if other checks follow. It then measures fewer moves, and leaves a sampler whose
        moves it cannot pair to them.

    Returns
    -------
    CheckResult
        A fail if a test of invariance rejects, and a pass if every pair of moves is balanced.
        Where the audit cannot tell, it is skipped with the reason. Its evidence is an
        AuditEvidence.
    """
    if reason := get_skip_reason(sampler, problem):
        return CheckResult(Status.SKIPPED, reason, evidence=AuditEvidence())
    own_problem = problem.create_variant(problem.scale_factor, 2**62)
    if sampler.traits.unconstrained:
        own_problem = own_problem.to_unconstrained()

    @cache
    def get_pool(size: int) -> StartPool:
        points, weights = draw_weighted_points(problem, size, rng)
        if sampler.traits.unconstrained:
            points = problem.transform.unconstrained(points)
        return StartPool(own_problem, points, weights / weights.sum())

    function = remove_compilation(copy_sampler(sampler.sampler.function))
    kernel = Kernel(function, sampler.sampler.options, own_problem.target)
    pool = get_pool(SMALL_POOL_SIZE)
    indices = rng.choice(len(pool.weights), PROBE_STEPS, p=pool.weights)
    steps = [(pool.points[:, index].copy(), Script(rng)) for index in indices]
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            results = _audit_updates(kernel, steps, get_pool, is_alone, rng)
            return conclude_audit(results, sampler.traits.unconstrained, rng)
        except NotApplicableError as error:
            evidence = _describe_behaviour(kernel, steps, error)
            return CheckResult(Status.SKIPPED, str(error), evidence=evidence)


def _describe_behaviour(
    kernel: Kernel, steps: Sequence[Step], error: NotApplicableError
) -> AuditEvidence:
    """Return what the advice for a failure can use, where the audit does not apply."""
    is_noisy = False
    if isinstance(error, HiddenStateError):
        with contextlib.suppress(CallError):
            is_noisy = has_noisy_density(kernel, steps)
    return AuditEvidence(
        has_failed_call=isinstance(error, CallError),
        has_hidden_state=isinstance(error, HiddenStateError),
        has_many_decisions=isinstance(error, ManyDecisionsError),
        has_noisy_density=is_noisy,
        resamples=any(site.is_resampling for site in kernel.sites.values()),
    )


def _audit_updates(
    kernel: Kernel,
    steps: Sequence[Step],
    get_pool: Callable[[int], StartPool],
    is_alone: bool,
    rng: np.random.Generator,
) -> list[UpdateResult]:
    """Audit each update of a sweep, or else the whole step, up to the first confirmed drift."""
    pool = get_pool(SMALL_POOL_SIZE)
    kernel = select_kernel(kernel, steps)
    updates = [prepare_update(kernel, steps, pool)]
    if updates[0].decisions is None:
        parts = [prepare_update(each, steps, pool) for each in split_sweep(kernel, steps)]
        if parts and all(part.decisions is not None for part in parts):
            is_sequential = has_sequential_proposals(kernel, steps)
            updates = parts if is_sequential else [*parts, replace(updates[0], is_merged=True)]
    if updates[-1].decisions is None and not (is_alone or is_retrying(updates[-1], rng)):
        raise ManyDecisionsError(describe_many_decisions(updates[-1]))
    batch_count = PILOT_BATCHES if is_alone else PILOT_BATCHES // 2
    get_large_pool = partial(get_pool, LARGE_POOL_SIZE)
    false_alarm_rate = FALSE_ALARM_RATE / len(updates)
    results = []
    for update in updates:
        results.append(audit_update(update, get_large_pool, false_alarm_rate, batch_count, rng))
        if results[-1].is_confirmed:
            break
    return results
