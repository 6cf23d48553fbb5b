"""Find mass that only one side has: a distant mode, a tail or a rare value.

Such mass can be too small to move a quantile, and it makes the moments too noisy to compare.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betainc, ndtri

from mcparity.core.arrays import Floats
from mcparity.validation import thresholds
from mcparity.validation.records import Difference
from mcparity.validation.statistics.convergence import compute_min_ess

UNSHARED_MASS = "unshared mass"  # The `kind` of its Difference.
# A draw this many of a light-tailed side's ranges beyond that side is not from the same tail.
DISTANT_RANGES = 3.0
MAX_CANDIDATES = 8  # Gaps per side whose visits are counted, in order of their draw counts.


@dataclass(frozen=True)
class UnsharedMass:
    """An interval that holds draws of one side, and none or few of the other."""

    name: str
    side_index: int  # Of the side that has the draws.
    low: float  # `low` and `high` are the minimum and the maximum of those draws.
    high: float
    draw_count: int
    share: float  # Of that side's draws, minus the other side's share.
    z: float = 0.0  # Corrected for the search over this quantity's intervals.
    other_count: int = 0  # The other side's draws in the interval.

    def to_difference(self) -> Difference:
        """Return A's share of the interval minus B's, with the error that gives `z`."""
        value = (self.share, -self.share)[self.side_index]
        error = self.share / self.z
        return Difference(UNSHARED_MASS, (self.name,), 0.0, value, error, thresholds.ECDF_MARGIN)


@dataclass(frozen=True)
class _Candidate:
    is_inside: np.ndarray  # A mask of the draws of the side that is tested.
    test_count: float  # Bonferroni's factor. Tails, gaps and outer clusters get a third each.
    other_count: int = 0


def find_unshared_mass(
    name: str, columns: Sequence[Floats], fallback_ess: Sequence[float], min_z: float
) -> UnsharedMass | None:
    """Return the clearest interval that is distant, or whose z exceeds `min_z`.

    If both sides have one distribution, each independent visit to an interval is one side's with a
    probability of at most `rows / (rows + the other side's ESS)`. That bounds the p-value.

    Parameters
    ----------
    name
        The quantity's name.
    columns
        Its draws on each side, `[chain, draw]`, rescaled to [-1, 1].
    fallback_ess
        Each side's ESS where the quantity is constant on that side.
    min_z
        The minimum z to report.
    """
    results = []
    for side_index in (0, 1):
        values = columns[side_index]
        other = columns[1 - side_index]
        for is_distant in _find_distant_draws(values, other):
            results.append(_create_record(name, side_index, columns, _Candidate(is_distant, 1.0)))
        for candidate in (*_find_gaps(values, other), *_find_outer_clusters(values, other)):
            # If all rows are independent, z is at its highest. That bound needs no ESS.
            draw_count = int(candidate.is_inside.sum())
            if _compute_z(candidate, draw_count, other.size) <= min_z:
                continue
            ess = _estimate_ess(values, fallback_ess[side_index])
            visit_count = _count_visits(candidate.is_inside, round(values.size / ess))
            other_ess = _estimate_ess(other, fallback_ess[1 - side_index])
            z = _compute_z(candidate, visit_count, other_ess)
            if z > min_z:
                results.append(replace(_create_record(name, side_index, columns, candidate), z=z))
    return max(results, key=lambda mass: mass.z, default=None)


def _find_gaps(values: Floats, other: Floats) -> Iterator[_Candidate]:
    """Yield the `values` in both tails beyond `other`, and in its fullest gaps."""
    levels = np.unique(other)
    intervals = np.searchsorted(levels, values)  # Interval i lies between levels i - 1 and i.
    is_unshared = levels[intervals.clip(max=len(levels) - 1)] != values
    counts = np.bincount(intervals[is_unshared], minlength=len(levels) + 1)
    if _is_possibly_rounded([values, other]):  # Only the finer side has draws between grid points.
        counts[1:-1][np.diff(levels) < thresholds.MAX_ROUNDING_SDS * other.std()] = 0
    for index in (0, len(levels)):
        yield _Candidate(is_unshared & (intervals == index), 3 * 4)
    for index in 1 + np.argsort(-counts[1:-1])[:MAX_CANDIDATES]:
        if counts[index]:
            yield _Candidate(is_unshared & (intervals == index), 3 * 2 * (len(levels) - 1))


def _find_outer_clusters(values: Floats, other: Floats) -> Iterator[_Candidate]:
    """Yield the `values` beyond the widest gap in each tail of both sides together."""
    pooled = np.sort(np.concatenate([values, other], axis=None))
    tail_size = 2 + int(thresholds.ECDF_LEVELS[0] * pooled.size)
    for sign, tail in ((1, pooled[-tail_size:]), (-1, -pooled[:tail_size][::-1])):
        cutpoint = tail[np.argmax(np.diff(tail))]
        yield _Candidate(sign * values > cutpoint, 3 * 4, int(np.sum(sign * other > cutpoint)))


def _create_record(
    name: str, side_index: int, columns: Sequence[Floats], candidate: _Candidate
) -> UnsharedMass:
    selected = columns[side_index][candidate.is_inside]
    other_share = candidate.other_count / columns[1 - side_index].size
    return UnsharedMass(
        name,
        side_index,
        low=float(selected.min()),
        high=float(selected.max()),
        draw_count=selected.size,
        share=selected.size / columns[side_index].size - other_share,
        other_count=candidate.other_count,
    )


def _is_possibly_rounded(columns: Sequence[Floats]) -> bool:
    """Return whether one side returns to most of its values, and the other side does not."""
    level_counts = [len(np.unique(values)) for values in columns]
    index = int(np.argmin(level_counts))
    move_count = int(np.count_nonzero(np.diff(columns[index])))
    return 2 * level_counts[index] < min(move_count, level_counts[1 - index])


def _find_distant_draws(values: Floats, other: Floats) -> list[np.ndarray]:
    """Return a mask for each tail with `values` far beyond `other`, if that has light tails."""
    min_distance = DISTANT_RANGES * np.ptp(other)
    if min_distance == 0:
        return []
    deviations = (other - other.mean()) / min_distance
    if np.mean(deviations**4) >= thresholds.NORMAL_SCORE_KURTOSIS * np.mean(deviations**2) ** 2:
        return []
    masks = (values < other.min() - min_distance, values > other.max() + min_distance)
    return [mask for mask in masks if mask.any()]


def _estimate_ess(values: Floats, fallback_ess: float) -> float:
    ess = compute_min_ess(values)
    if math.isnan(ess):
        ess = fallback_ess
    return min(ess, values.size)


def _count_visits(is_inside: np.ndarray, autocorrelation_time: int) -> int:
    """Count draws of one chain as one visit if they are within `autocorrelation_time` steps."""
    chains, steps = np.nonzero(is_inside)
    starts_visit = (np.diff(chains) > 0) | (np.diff(steps) > autocorrelation_time)
    return 1 + int(starts_visit.sum())


def _compute_z(candidate: _Candidate, visit_count: int, other_ess: float) -> float:
    """Return the z whose two-sided p-value is the binomial tail of `visit_count` visits."""
    if not visit_count:
        return 0.0
    probability = candidate.is_inside.size / (candidate.is_inside.size + other_ess)
    p_value = candidate.test_count * betainc(visit_count, candidate.other_count + 1, probability)
    return abs(float(ndtri(np.clip(p_value, 1e-300, 1.0) / 2)))
