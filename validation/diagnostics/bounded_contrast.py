"""A bounded stand-in for a statistic, whose test of invariance needs no normal approximation."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.statistics.sample import DEPENDENCE_FACTORS, StandardizedSample, Statistic
from mcparity.validation.statistics.sequential import compute_log_e_value
from mcparity.validation.thresholds import CLIP_SDS, OUTSIDE_Z

_BOUNDED_FACTORS = DEPENDENCE_FACTORS | {
    "mean": ("clipped",),
    "sd": ("spread",),
    "correlation": ("clipped", "clipped"),
}
_FACTOR_RANGES = {"clipped": (-CLIP_SDS, CLIP_SDS), "spread": (-1.0, CLIP_SDS**2 - 1)}


@dataclass(frozen=True)
class BoundedContrast:
    """A chain's average of a bounded function, with its value at the start as a control variate.

    Under invariance its mean is 0 for any `slope`. `slope`, `sign` and `sd` are fitted to one batch
    of chains, and the test uses other batches only.
    """

    statistic: Statistic
    expected: float  # The function's mean under the reference.
    error: float  # The standard error of `expected`.
    slope: float = 0.0
    sign: float = 1.0
    sd: float = 1.0

    @classmethod
    def from_batch(
        cls,
        statistic: Statistic,
        solved: SolvedCase,
        samples: tuple[StandardizedSample, StandardizedSample],
    ) -> Self:
        """Fit it to `samples`, which hold the chains' starts and their draws."""
        contrast = cls(statistic, *_get_reference_mean(statistic, solved))
        start, average = contrast._compute_deviations(samples)
        slope = fit_control_slope(start, average)
        residuals = average - slope * start
        sign = math.copysign(1.0, residuals.mean())
        return replace(contrast, slope=slope, sign=sign, sd=float(residuals.std()))

    def compute_values(self, samples: tuple[StandardizedSample, StandardizedSample]) -> Floats:
        """Return one value per chain. Their mean is at most 0 under invariance."""
        return self._combine(*self._compute_deviations(samples))

    def compute_log_evidence(self, values: Floats, planned_counts: tuple[int, ...]) -> float:
        """Return the log e-value of `values` against invariance."""
        extremes = np.array(list(itertools.product(_get_range(self.statistic), repeat=2)))
        lower_bound = float(self._combine(*(extremes.T - self.expected)).min())
        return compute_log_e_value(values, lower_bound, self.sd, planned_counts)

    def _combine(self, start: Floats, average: Floats) -> Floats:
        reference_margin = OUTSIDE_Z * (1 - self.slope) * self.error
        return self.sign * (average - self.slope * start) - reference_margin

    def _compute_deviations(
        self, samples: tuple[StandardizedSample, StandardizedSample]
    ) -> list[Floats]:
        return [_evaluate(self.statistic, each).mean(axis=1) - self.expected for each in samples]


def fit_control_slope(start: Floats, average: Floats) -> float:
    """Return the regression slope of chains' averages on their starts, from 0 to 1."""
    return float(np.clip(np.cov(start, average)[0, 1] / (start.var(ddof=1) or 1.0), 0, 1))


def _evaluate(statistic: Statistic, sample: StandardizedSample) -> Floats:
    if statistic.kind not in _BOUNDED_FACTORS:
        return sample.compute_values(statistic)
    first, *others = map(sample.compute_factor, statistic.names, _BOUNDED_FACTORS[statistic.kind])
    return math.prod(others, start=first)


def _get_range(statistic: Statistic) -> tuple[float, float]:
    if statistic.kind not in _BOUNDED_FACTORS:  # An indicator.
        return 0.0, 1.0
    ranges = (_FACTOR_RANGES[factor] for factor in _BOUNDED_FACTORS[statistic.kind])
    corners = [math.prod(corner) for corner in itertools.product(*ranges)]
    return min(corners), max(corners)


def _get_reference_mean(statistic: Statistic, solved: SolvedCase) -> tuple[float, float]:
    """Return the bounded function's mean under the reference, and its standard error."""
    reference = solved.reference
    if statistic.kind in ("mean", "sd"):
        return reference.bounded_moments[statistic.names[0]][_BOUNDED_FACTORS[statistic.kind][0]]
    if statistic.kind != "correlation":  # The statistic is bounded itself.
        return statistic.expected, statistic.error
    # Clipping changes few products, so the reference's stored draws give its effect precisely.
    sample = StandardizedSample(solved.evaluate_draws(reference.draws), reference.scalings)
    first, second = map(sample.get_scores, statistic.names)
    changes = _evaluate(statistic, sample) - first * second
    error = math.hypot(statistic.error, changes.std() / math.sqrt(changes.size))
    return statistic.expected + float(changes.mean()), error
