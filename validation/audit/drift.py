"""The test of invariance: does one step from the posterior change the mean of a statistic?

Each batch is tested with a statistic and a bet that were fitted to the batches before it. The
product of 1 + bet * term is then a supermartingale under invariance, if no term is below
-1 / bet. For a gross bug the bet allows for the worst case. For a subtle one it allows for terms
that are a multiple of the drift. A larger one could cancel the drift only by being rarer than
anything that the design visits.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from mcparity.core.arrays import Floats
from mcparity.validation import thresholds
from mcparity.validation.audit.design import MAX_WEIGHT
from mcparity.validation.audit.starts import StartPool
from mcparity.validation.audit.transitions import Transition

MAX_BATCHES = 96
MIN_BATCHES = 8  # Before these, the statistic is too poorly fitted to give up on.
FUTILITY_Z = 2.0  # The test stops this far behind the course that would reach significance.
RIDGE_PENALTIES = (0.03, 1.0)  # Relative to each feature's mean square.
MIN_RELATIVE_NORM = 0.2  # A feature that has hardly changed so far may still change a lot.
CLIPPED_SHARE = 0.02  # Of the flow, at each end of the statistic's range.
_BET_FRACTIONS = np.array([0.9, 0.3, 0.05])  # The smaller ones survive an unforeseen term.


@dataclass(frozen=True)
class TermLimits:
    """An unseen term may be `rarity` times the drift, or times a share of the statistic's range."""

    rarity: float
    min_relative_drift: float


@dataclass(frozen=True)
class DriftResult:
    """`terms` has the tested statistic's weighted change in each of the fresh `transitions`."""

    is_confirmed: bool
    is_suspicious: bool  # Whether `z` is extreme, where no unseen term is known to be possible.
    transitions: Sequence[Transition]
    terms: Floats

    @property
    def z(self) -> float:
        return float(_compute_z(self.terms))


@dataclass(frozen=True)
class _Statistic:
    """A combination of features, clipped to a range. A narrow range allows a large bet."""

    coefficients: Floats
    low: float
    high: float

    @property
    def range(self) -> float:
        return self.high - self.low

    def evaluate(self, features: Floats) -> Floats:
        return np.asarray(np.clip(features @ self.coefficients, self.low, self.high))


@dataclass(frozen=True)
class _Sample:
    """Transitions as arrays: the features at both ends, the weighted net flows and their errors."""

    starts: Floats
    ends: Floats
    flows: Floats
    errors: Floats

    @classmethod
    def from_transitions(cls, transitions: Sequence[Transition], pool: StartPool) -> "_Sample":
        return cls(
            pool.compute_features(np.transpose([each.start for each in transitions])),
            pool.compute_features(np.transpose([each.end for each in transitions])),
            np.array([each.weight * each.net_flow for each in transitions]),
            np.array([each.weight * each.flow_error for each in transitions]),
        )

    def __add__(self, other: "_Sample") -> "_Sample":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Sample(*map(np.concatenate, pairs))

    def compute_terms(self, statistic: _Statistic) -> Floats:
        """Return each transition's estimate of the drift, lowered by its numerical error."""
        changes = statistic.evaluate(self.ends) - statistic.evaluate(self.starts)
        return np.asarray(self.flows * changes - self.errors * np.abs(changes))


def estimate_relative_drift(transitions: Sequence[Transition], pool: StartPool) -> float:
    """Return the drift of the best statistic, as a share of that statistic's range."""
    sample = _Sample.from_transitions(transitions, pool)
    statistic = _fit_statistic(sample)
    return float(sample.compute_terms(statistic).mean() / (statistic.range or 1.0))


def classify_drift(transitions: Sequence[Transition], pool: StartPool) -> str:
    """Return whether a drift mostly shifts or scales the draws, or "" if neither is clear."""
    starts = pool.compute_scores(np.transpose([each.start for each in transitions]))
    ends = pool.compute_scores(np.transpose([each.end for each in transitions]))
    flows = np.array([each.weight * each.net_flow for each in transitions])
    *coordinate_z, _, density_z = _compute_z((flows * (ends - starts)).T)
    z_by_pattern = {
        "": thresholds.RERUN_Z,
        "shifted": np.abs(coordinate_z).max(),
        "too narrow": density_z,
        "too wide": -density_z,
    }
    return max(z_by_pattern, key=z_by_pattern.__getitem__)


def run_drift_test(
    pilot: Sequence[Transition],
    measure_batch: Callable[[], Sequence[Transition]],
    pool: StartPool,
    limits: TermLimits,
    false_alarm_rate: float,
) -> DriftResult:
    """Test on fresh batches until a drift is confirmed, or is not on course to be."""
    training = _Sample.from_transitions(pilot, pool)
    log_products = np.zeros(len(_BET_FRACTIONS))
    log_threshold = math.log(len(_BET_FRACTIONS) / false_alarm_rate)
    transitions: list[Transition] = []
    terms = np.empty(0)
    for batch_count in range(1, MAX_BATCHES + 1):
        statistic = _fit_statistic(training)
        fitted_terms = training.compute_terms(statistic)
        bet = _choose_bet(fitted_terms, statistic.range, limits)
        batch = measure_batch()
        if len(transitions) + len(batch) > pool.ess / 4:  # The pool's own error would show.
            break
        sample = _Sample.from_transitions(batch, pool)
        batch_terms = sample.compute_terms(statistic)
        factors = 1 + bet * np.outer(_BET_FRACTIONS, batch_terms)
        log_products += np.log(np.maximum(factors, 0.0)).sum(axis=1)
        training += sample
        transitions += batch
        terms = np.append(terms, batch_terms / (np.sqrt(np.mean(fitted_terms**2)) or 1.0))
        if logsumexp(log_products) >= log_threshold:
            return DriftResult(True, True, transitions, terms)
        course = (thresholds.SIGNIFICANT_Z + 1) * math.sqrt(batch_count / MAX_BATCHES)
        max_gain = (MAX_BATCHES - batch_count) * len(batch) * bet * fitted_terms.mean()
        is_futile = _compute_z(terms) < course - FUTILITY_Z
        is_futile |= log_products.max() + max_gain < log_threshold
        if batch_count >= MIN_BATCHES and is_futile:
            break
    is_extreme = bool(_compute_z(terms) > thresholds.SIGNIFICANT_Z)
    is_explicable = math.isinf(limits.rarity) and any(each.pair for each in pilot)
    return DriftResult(False, is_extreme and not is_explicable, transitions, terms)


def _compute_z(terms: Floats) -> Floats:
    """Return the self-normalised sum of each column."""
    return np.asarray(terms.sum(axis=0) / np.sqrt((terms**2).sum(axis=0) + 1e-300))


def _fit_statistic(sample: _Sample) -> _Statistic:
    """Return the statistic with the clearest drift, by the estimator that cross-validates best."""
    changes = sample.flows[:, None] * (sample.ends - sample.starts)
    halves = (changes[::2], changes[1::2])
    fits = [_fit_candidates(half) for half in halves]
    scores = _compute_z(halves[0] @ fits[1]) + _compute_z(halves[1] @ fits[0])
    coefficients = _fit_candidates(changes)[:, scores.argmax()]
    values = np.vstack([sample.starts, sample.ends]) @ coefficients
    weights = np.tile(np.abs(sample.flows), 2) + 1e-300
    levels = [CLIPPED_SHARE, 1 - CLIPPED_SHARE]
    low, high = np.quantile(values, levels, weights=weights, method="inverted_cdf")
    return _Statistic(coefficients, float(low), float(high))


def _fit_candidates(values: Floats) -> Floats:
    """Return the best single feature, and ridge estimates of the best combination, as columns."""
    norms = np.sqrt((values**2).sum(axis=0))
    norms = np.maximum(norms, MIN_RELATIVE_NORM * norms.max() + 1e-300)
    standardized = values / norms
    z = standardized.sum(axis=0)
    gram = standardized.T @ standardized
    candidates = [np.where(np.arange(len(z)) == np.abs(z).argmax(), z, 0.0)]
    candidates += [np.linalg.solve(gram + each * np.eye(len(z)), z) for each in RIDGE_PENALTIES]
    return np.asarray(np.transpose(candidates) / norms[:, None])


def _choose_bet(terms: Floats, statistic_range: float, limits: TermLimits) -> float:
    """Return the growth-optimal bet, limited by the lowest term that must be allowed for."""
    drift = float(terms.mean())
    if not drift > 0:
        return 0.0
    unseen = limits.rarity * max(drift, limits.min_relative_drift * statistic_range)
    lowest = max(min(unseen, MAX_WEIGHT * statistic_range), -float(terms.min()))
    return min(1 / lowest, 1.5 * drift / float(np.mean(terms**2)))
