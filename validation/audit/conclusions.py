"""From the measured updates of a sampler to the result of the audit."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcparity.validation import thresholds
from mcparity.validation.audit.counterexamples import diagnose_drift
from mcparity.validation.audit.drift import DriftResult, classify_drift
from mcparity.validation.audit.errors import NotApplicableError
from mcparity.validation.audit.location import locate_decision
from mcparity.validation.audit.messages import describe_pattern
from mcparity.validation.audit.trajectories import check_integrator, find_drifting_call_range
from mcparity.validation.audit.updates import Update, UpdateResult
from mcparity.validation.counterexample import Counterexample
from mcparity.validation.pipeline import CheckResult, Status
from mcparity.validation.records import Cause, Finding

FALSE_ALARM_RATE = thresholds.FALSE_ALARM_RATE / 1000  # Per run, over all its updates.
MIN_PAIRS = 12  # Of each update, for a pass.
_MIN_SINGULAR_VALUE = 1e-6  # Of the moves' directions, relative to the largest.


@dataclass(frozen=True)
class AuditEvidence:
    """What an audit measured, and what it saw the sampler do.

    Attributes
    ----------
    drift_z
        NaN where no imbalance called for a test.
    is_out_of_reach
        Whether too few proposals can be accepted on this posterior.
    has_failed_call
        Whether a scripted call gave no draws.
    has_noisy_density
        Whether a normal variate affects the accept decision and not the proposal.
    resamples
        Whether it draws from many items by weight.
    """

    transition_count: int = 0
    pair_count: int = 0
    max_imbalance: float = math.nan
    drift_z: float = math.nan
    counterexample: Counterexample | None = None
    is_out_of_reach: bool = False
    has_failed_call: bool = False
    has_hidden_state: bool = False
    has_many_decisions: bool = False
    has_noisy_density: bool = False
    resamples: bool = False


def conclude_audit(
    results: Sequence[UpdateResult], is_unconstrained: bool, rng: np.random.Generator
) -> CheckResult:
    """Return the result for `results`, of which only the last may have a confirmed drift."""
    transitions = [each for result in results for each in result.transitions]
    imbalances = [abs(each.pair.log_imbalance) for each in transitions if each.pair]
    drifts = [result.drift for result in results if result.drift]
    evidence = AuditEvidence(
        len(transitions),
        len(imbalances),
        max(imbalances, default=math.nan),
        max((drift.z for drift in drifts), default=math.nan),
    )
    last = results[-1]
    if last.drift and last.drift.is_confirmed:
        finding, example = _describe_drift(last, last.drift, rng)
        example = example and replace(example, is_unconstrained=is_unconstrained)
        return CheckResult.from_finding(finding, replace(evidence, counterexample=example))
    if any(drift.is_suspicious for drift in drifts):
        reason = (
            f"Its steps seem not to leave the posterior invariant (z = {evidence.drift_z:.1f}), "
            "but rare steps that the audit did not see could still balance that."
        )
        finding = Finding(Cause.UNCONFIRMED, reason, "Run it again with another --seed.")
        return replace(CheckResult.from_suspicion(finding, ()), evidence=evidence)
    if any(map(_is_out_of_reach, results)):
        reason = "Too few of its proposals can be accepted on this posterior to measure them."
        return CheckResult(Status.SKIPPED, reason, evidence=replace(evidence, is_out_of_reach=True))
    if reason := _describe_open_result(results):
        return CheckResult(Status.SKIPPED, reason, evidence=evidence)
    reason = (
        f"Detailed balance holds at all {evidence.pair_count:,} pairs of moves tried, in the bulk, "
        "in the tails and at the bounds."
    )
    if len(results) > 1:
        reason += f" Each of its {len(results)} updates was measured alone."
    return CheckResult(Status.PASS, reason, evidence=evidence)


def _describe_drift(
    result: UpdateResult, drift: DriftResult, rng: np.random.Generator
) -> tuple[Finding, Counterexample | None]:
    test = (
        "Its transitions do not leave the posterior invariant "
        f"(p < {FALSE_ALARM_RATE:g}, from {len(drift.transitions):,} steps)."
    )
    if pattern := classify_drift(drift.transitions, result.update.design.pool):
        test += describe_pattern(pattern)
    diagnosis = None
    with contextlib.suppress(NotApplicableError):  # A fail stands without its explanation.
        diagnosis = diagnose_drift(result, drift, rng)
    if diagnosis:
        reason = f"{diagnosis.reason} {test}"
        finding = Finding(Cause.NOT_INVARIANT, reason, diagnosis.advice, pattern)
        return finding, diagnosis.counterexample
    if result.update.decisions is not None:
        return Finding(Cause.NOT_INVARIANT, test, pattern=pattern), None
    low, high, drift_share, step_share = find_drifting_call_range(drift)
    reason = f"{test} {describe_many_decisions(result.update)}"
    if step_share < 1:
        reason += (
            f" Steps of {low} to {high} density calls are {step_share:.0%} of all, and carry "
            f"{drift_share:.0%} of the drift."
        )
    return Finding(Cause.NOT_INVARIANT, reason, pattern=pattern), None


def describe_many_decisions(update: Update) -> str:
    """Return what can be said of an update whose moves cannot be paired."""
    lead = "A step has no single accept decision, so the audit cannot pair its moves."
    if update.is_merged:
        return (
            "Each update of its sweep is balanced alone, but all start from the same state and "
            "are then merged. Start each from the state that the one before it left."
        )
    integrator = check_integrator(update.kernel, update.steps)
    if integrator is None:
        return lead
    count = integrator.leg_count
    if integrator.reversible_count < count:
        failure_count = count - integrator.reversible_count
        return f"{lead} Its integrator is not reversible, on {failure_count} of {count} paths."
    if integrator.volume_preserving_count < count:
        failure_count = count - integrator.volume_preserving_count
        return f"{lead} Its integrator changes volume, on {failure_count} of {count} paths."
    return f"{lead} Its integrator is reversible and preserves volume, on all {count} paths tried."


def _is_out_of_reach(result: UpdateResult) -> bool:
    """Return whether nearly all proposals are hopeless, as with a step that is far too long."""
    if result.drift or sum(bool(each.pair) for each in result.pilot) >= MIN_PAIRS:
        return False
    kernel = result.update.kernel
    log_density = kernel.target.log_density
    rejected = (each for each in result.pilot if not each.has_moved)
    paths = ((each.start, kernel.get_path(each.start, each.trace)) for each in rejected)
    uphill_count = sum(log_density(path[-1]) > log_density(start) for start, path in paths if path)
    return uphill_count < MIN_PAIRS


def _describe_open_result(results: Sequence[UpdateResult]) -> str:
    """Return why `results` are no pass although they show no drift, or an empty string."""
    for result in results:
        transitions = result.transitions
        no_drift = f"{len(transitions):,} steps do not confirm a drift."
        if not result.drift and sum(bool(each.pair) for each in transitions) < MIN_PAIRS:
            line = locate_decision(result.update.kernel, result.update.steps, {})
            return (
                f"{line} rejects nearly all proposals, even those of higher density. "
                "Check that no exp() is taken before the ratio."
            )
        if result.drift and not result.drift.transitions:
            return (
                "Some of its moves are out of balance, but the audit has too few independent draws "
                "of this posterior for a test. Audit it on a built-in model."
            )
        if result.update.decisions is None:
            return f"{describe_many_decisions(result.update)} {no_drift}"
        if count := sum(not each.is_retraced for each in transitions):
            return (
                f"Its integrator does not retrace {count:,} of its paths, but {no_drift} Check "
                "whether the step size or the number of steps depends on the trajectory."
            )
        if count := sum(not each.is_balanced for each in transitions):
            return (
                f"{count:,} of its moves have no reverse that balances them, but {no_drift} That "
                "is usual if several paths lead to one proposal, or if it is not reversible."
            )
    target = results[0].update.kernel.target
    moves = [each for result in results for each in result.transitions if each.has_moved]
    directions = np.array([(each.end - each.start) / target.scale for each in moves])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rank = np.linalg.matrix_rank(directions, rtol=_MIN_SINGULAR_VALUE)
    if rank < min(target.dim, len(moves) // 4):
        return (
            f"Its moves are balanced, but they span only {rank} of {target.dim} dimensions, so a "
            "chain cannot reach the whole posterior."
        )
    return ""
