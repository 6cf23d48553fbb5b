"""From a confirmed drift to one move that an author can check by hand."""

import linecache
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.audit import messages
from mcparity.validation.audit.decisions import (
    Decisions,
    compute_acceptance,
    has_noisy_density,
    measure_thresholds,
)
from mcparity.validation.audit.drift import DriftResult
from mcparity.validation.audit.kernel import CallError, Kernel
from mcparity.validation.audit.location import locate_decision
from mcparity.validation.audit.moves import MIN_COLUMN_NORM, linearize_move
from mcparity.validation.audit.recording import find_changes
from mcparity.validation.audit.retries import Retry, find_retry
from mcparity.validation.audit.script import Script
from mcparity.validation.audit.terms import (
    compute_density_changes,
    explain_imbalance,
    select_imbalanced_pairs,
)
from mcparity.validation.audit.transitions import Pair, Transition
from mcparity.validation.audit.updates import Update, UpdateResult
from mcparity.validation.counterexample import Counterexample

MAX_PLOTTED_PAIRS = 60
MAX_EXAMPLE_LOG_RATIO = 3.0  # A move that is hardly ever accepted makes a poor example.


@dataclass(frozen=True)
class Diagnosis:
    """A counterexample, with the sentences that state it and the fix that it suggests."""

    counterexample: Counterexample
    reason: str
    advice: str


def diagnose_drift(
    result: UpdateResult, drift: DriftResult, rng: np.random.Generator
) -> Diagnosis | None:
    """Explain the kind of transition that carries most of the drift, if it has one decision."""
    update = result.update
    contributions = list(zip(drift.transitions, drift.terms, strict=True))

    def sum_terms(transitions: Sequence[Transition]) -> float:
        selected = set(map(id, transitions))
        return sum(term for each, term in contributions if id(each) in selected)

    unbalanced = [each for each in drift.transitions if not each.is_balanced]
    unpaired = [each for each in unbalanced if not each.pair]
    irreversible = [each for each in unbalanced if not each.is_retraced]
    pairs = select_imbalanced_pairs([each.pair for each in result.transitions if each.is_retraced])
    half_drift = drift.terms.sum() / 2
    is_unpaired = sum_terms(unpaired) > half_drift or not pairs
    if is_unpaired and (retry := find_retry(result, rng)):
        return _diagnose_retry(update, retry)
    if update.decisions is None:
        return None
    if not update.decisions and any(_rejects_in_support(update, each) for each in result.pilot):
        counterexample = _create_one_way_counterexample(update, unpaired or unbalanced)
        return Diagnosis(counterexample, *messages.describe_shared_variate(counterexample))
    if irreversible and sum_terms(irreversible) > half_drift:
        return _diagnose_irreversibility(update, irreversible, len(drift.transitions))
    if is_unpaired and unpaired and not explain_imbalance(pairs, update.kernel.target):
        by_term = sorted(contributions, key=lambda each: -each[1])
        return _diagnose_one_way_move(update, [each for each, _ in by_term if each in unpaired])
    return _diagnose_pairs(update, pairs) if pairs else None


def _rejects_in_support(update: Update, transition: Transition) -> bool:
    path = update.kernel.get_path(transition.start, transition.trace)
    is_rejected = bool(path) and not transition.has_moved
    return is_rejected and update.kernel.target.log_density(path[-1]) > -math.inf


def _diagnose_pairs(update: Update, pairs: Sequence[Pair]) -> Diagnosis:
    explanation = explain_imbalance(pairs, update.kernel.target)
    ranked = sorted(pairs, key=_rate_example, reverse=True)
    pair = ranked[0]
    if pair.log_ratio > 0:  # Show the direction in which a correct sampler may reject.
        pair = pair.swap_directions()
    values = explanation.values if explanation else compute_density_changes(pairs)
    counterexample = _create_counterexample(
        update.kernel,
        update.decisions or {},
        [_orient_towards_rejection(each) for each in ranked],
        **_describe_pair(pair),
        log_imbalance=pair.log_imbalance,
        term=explanation and explanation.term,
        factor=explanation and explanation.factor,
        pair_count=len(pairs),
        term_values=values[:MAX_PLOTTED_PAIRS].tolist(),
        imbalances=[each.log_imbalance for each in pairs[:MAX_PLOTTED_PAIRS]],
    )
    names = update.kernel.target.names
    term_names = [names[index] for index in explanation.coordinates] if explanation else []
    accepts_all = all(each.acceptance == each.reverse_acceptance == 1 for each in pairs)
    is_integrated = any(each.forward.trace.gradient_count > 2 for each in pairs)
    sentences = messages.describe_imbalance(counterexample, term_names, accepts_all, is_integrated)
    if not explanation and has_noisy_density(update.kernel, update.steps):
        sentences = messages.describe_noisy_density(counterexample)
    return Diagnosis(counterexample, *sentences)


def _orient_towards_rejection(pair: Pair) -> tuple[Floats, Floats, Script]:
    move = pair.forward if pair.acceptance <= pair.reverse_acceptance else pair.reverse
    return move.start, move.end, move.script


def _rate_example(pair: Pair) -> tuple[bool, bool, float]:
    """Prefer an ordinary move that is accepted on the way back, with a clear difference."""
    is_ordinary = abs(pair.log_ratio) < MAX_EXAMPLE_LOG_RATIO
    is_certain = max(pair.acceptance, pair.reverse_acceptance) == 1
    forward, back = pair.flows
    return is_ordinary, is_certain, abs(forward - back)


def _describe_pair(pair: Pair) -> dict[str, Any]:
    return {
        "start": pair.forward.start.tolist(),
        "proposal": pair.forward.end.tolist(),
        "acceptance": pair.acceptance,
        "reverse_acceptance": pair.reverse_acceptance,
        "log_density_change": float(compute_density_changes([pair])[0]),
        "log_proposal_ratio": float(pair.proposal_term.value),
    }


def _diagnose_retry(update: Update, retry: Retry) -> Diagnosis:
    counterexample = _create_counterexample(
        retry.kernel,
        retry.decisions,
        [_orient_towards_rejection(retry.pair)],
        **_describe_pair(retry.pair),
        log_imbalance=retry.log_imbalance,
    )
    sentences = messages.describe_retry(
        counterexample, retry.kept_probabilities, retry.follows_rejection
    )
    return Diagnosis(counterexample, *sentences)


def _diagnose_irreversibility(
    update: Update, transitions: Sequence[Transition], step_count: int
) -> Diagnosis:
    moved = [each for each in transitions if each.has_moved]
    counterexample = _create_one_way_counterexample(update, moved, term="reversibility")
    sentences = messages.describe_irreversibility(counterexample, len(transitions), step_count)
    return Diagnosis(counterexample, *sentences)


def _diagnose_one_way_move(update: Update, transitions: Sequence[Transition]) -> Diagnosis:
    kernel = update.kernel
    transition = transitions[0]
    script = transition.script.override_sites(update.decisions or {})
    try:
        move = linearize_move(
            kernel, transition.start, script, kernel.run_step(transition.start, script)
        )
        is_stuck = np.abs(move.jacobian).sum(axis=1) < MIN_COLUMN_NORM
    except CallError:
        is_stuck = np.zeros(kernel.target.dim, bool)
    is_clipped = is_stuck & find_changes(transition.start, transition.end, kernel.target)
    clipped_names = np.array(kernel.target.names)[is_clipped].tolist()
    counterexample = _create_one_way_counterexample(update, transitions)
    return Diagnosis(counterexample, *messages.describe_one_way_move(counterexample, clipped_names))


def _create_one_way_counterexample(
    update: Update, transitions: Sequence[Transition], **fields: Any
) -> Counterexample:
    decisions = update.decisions or {}
    first = transitions[0]
    step = (first.start, first.script.override_sites(decisions))
    thresholds = measure_thresholds(update.kernel, step, update.kernel.run_step(*step), decisions)
    return _create_counterexample(
        update.kernel,
        decisions,
        [(each.start, each.end, each.script) for each in transitions],
        start=first.start.tolist(),
        proposal=first.end.tolist(),
        acceptance=compute_acceptance(thresholds or ()),
        log_imbalance=first.pair.log_imbalance if first.pair else math.inf,
        **fields,
    )


def _create_counterexample(
    kernel: Kernel,
    decisions: Decisions,
    moves: Sequence[tuple[Floats, Floats, Script]],
    **fields: Any,
) -> Counterexample:
    """Add the line and the coordinates of the faulty `moves`, each a start, an end and a script."""
    target = kernel.target
    line = locate_decision(kernel, [(start, script) for start, _, script in moves], decisions)
    is_moved = np.any([find_changes(start, end, target) for start, end, _ in moves], axis=0)
    return Counterexample(
        names=list(target.names),
        coordinates=np.array(target.names)[is_moved].tolist(),
        location=str(line),
        source=linecache.getline(line.path, line.number).strip(),
        **fields,
    )
