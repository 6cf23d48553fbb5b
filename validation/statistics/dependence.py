"""Dependence among all pairs and triples of quantities.

There may be a hundred thousand such statistics. Matrix products give all their values at once, and
only those furthest from the reference are then computed with their standard errors.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation import thresholds
from mcparity.validation.statistics.sample import DEPENDENCE_FACTORS, StandardizedSample, Statistic

# Of each kind of dependence, this many of the most significant and of the largest are kept.
SCREENED_PER_KIND = 12

# The quantities of each kind of statistic. Every list is a prefix of the longest one.
type NamesByKind = Mapping[str, list[str]]


@dataclass(frozen=True)
class DependenceMoments:
    """The reference's moments. Each kind's arrays have one axis per factor, indexed by `names`."""

    names: tuple[str, ...]
    errors: Floats  # The standard error of each quantity's reference mean, in posterior sds.
    expected: dict[str, Floats]
    variances: dict[str, Floats]

    @classmethod
    def from_samples(
        cls,
        full_sample: StandardizedSample,
        subsample: StandardizedSample,
        errors: Mapping[str, float],
    ) -> "DependenceMoments":
        """Compute the means from `full_sample` and the variances from the smaller `subsample`."""
        names = tuple(errors)
        names_by_kind = {kind: _select_names(kind, names) for kind in DEPENDENCE_FACTORS}
        expected = _compute_product_means(full_sample, names_by_kind)
        variances = _compute_product_variances(subsample, names_by_kind)
        return cls(names, np.array(list(errors.values())), expected, variances)

    def get_statistic(self, kind: str, names: tuple[str, ...]) -> Statistic:
        """Return the statistic of this `kind` over the quantities `names`."""
        indices = tuple(map(self.names.index, names))
        expected = float(self.expected[kind][indices])
        variance = float(self.variances[kind][indices])
        error = float(self.errors[list(indices)].max()) * math.sqrt(variance)
        return Statistic(kind, names, expected=expected, variance=variance, error=error)

    def count_statistics(self, available_names: Iterable[str]) -> int:
        """Return the number of dependence statistics among `available_names`."""
        return sum(len(members[0]) for *_, members in self._list_index_sets(set(available_names)))

    def screen_statistics(
        self, sample: StandardizedSample, ess: Mapping[str, float]
    ) -> list[Statistic]:
        """Return each kind's statistics with the largest z or deviation, over the keys of `ess`."""
        index_sets = list(self._list_index_sets(set(ess)))
        screened = {
            kind: names
            for kind, names, members in index_sets
            if len(members[0]) > 2 * SCREENED_PER_KIND
        }
        means = _compute_product_means(sample, screened)
        statistics = []
        for kind, names, members in index_sets:
            selected = np.arange(len(members[0]))
            if kind in screened:
                name_indices = np.array([self.names.index(name) for name in names])
                indices = tuple(name_indices[list(members)])
                deviations = np.abs(means[kind][members] - self.expected[kind][indices])
                inverse_ess = np.array([1 / np.fmax(ess[name], 1.0) for name in names])
                sample_variances = inverse_ess[list(members)].max(axis=0)
                reference_variances = self.errors[list(indices)].max(axis=0) ** 2
                errors = np.sqrt(
                    self.variances[kind][indices] * (sample_variances + reference_variances)
                )
                rankings = np.argsort(
                    [-deviations / errors, -deviations - thresholds.MARGIN_Z * errors], axis=1
                )
                selected = np.unique(rankings[:, :SCREENED_PER_KIND])
            for i in selected:
                factor_names = tuple(names[member[i]] for member in members)
                statistics.append(self.get_statistic(kind, factor_names))
        return statistics

    def _list_index_sets(
        self, available_names: set[str]
    ) -> Iterator[tuple[str, list[str], tuple[np.ndarray, ...]]]:
        """Yield each kind, the names that it covers, and each statistic's indices into those."""
        for kind, factors in DEPENDENCE_FACTORS.items():
            names = [name for name in _select_names(kind, self.names) if name in available_names]
            steps = np.diff(np.indices((len(names),) * len(factors)), axis=0)
            is_included = steps != 0
            if len(set(factors)) == 1:  # A symmetric product needs only one order of its factors.
                is_included = steps > 0
            yield kind, names, np.nonzero(is_included.all(axis=0))


def _select_names(kind: str, names: tuple[str, ...]) -> list[str]:
    if len(DEPENDENCE_FACTORS[kind]) == 2:
        return list(names)
    return list(names[: thresholds.MAX_TRIPLE_QUANTITIES])


def _compute_product_means(
    sample: StandardizedSample, names_by_kind: NamesByKind, powers: Sequence[int] = (1, 1, 1)
) -> dict[str, Floats]:
    """Return the mean of each kind's products, with the factors raised to `powers`."""
    sums = {
        kind: np.zeros((len(names),) * len(DEPENDENCE_FACTORS[kind]))
        for kind, names in names_by_kind.items()
    }
    draw_count = 0
    for block in sample.iterate_factor_blocks(max(names_by_kind.values(), key=len, default=[])):
        draw_count += block["standardized"].shape[1]
        for kind, names in names_by_kind.items():
            rows = (block[factor][: len(names)] for factor in DEPENDENCE_FACTORS[kind])
            powered_rows = (
                math.prod([row] * (power - 1), start=row)
                for row, power in zip(rows, powers, strict=False)
            )
            _add_products(sums[kind], *powered_rows)
    return {kind: total / draw_count for kind, total in sums.items()}


def _compute_product_variances(
    sample: StandardizedSample, names_by_kind: NamesByKind
) -> dict[str, Floats]:
    means = _compute_product_means(sample, names_by_kind)
    squares = _compute_product_means(sample, names_by_kind, (2, 2, 2))
    variances = {kind: squares[kind] - means[kind] ** 2 for kind in names_by_kind}
    # The variance of a correlation is that of ab - r (a^2 + b^2) / 2, expanded.
    kind = "correlation"
    cubes = _compute_product_means(sample, {kind: names_by_kind[kind]}, (3, 1))[kind]
    r = means[kind]
    square = squares[kind]
    fourth_moments = np.diag(square)
    variances[kind] = square - r * (cubes + cubes.T)
    variances[kind] += r**2 * (2 * square + fourth_moments + fourth_moments[:, None]) / 4
    return {
        kind: np.maximum(variance, thresholds.MIN_VARIANCE) for kind, variance in variances.items()
    }


def _add_products(sums: Floats, a: Floats, b: Floats, c: Floats | None = None) -> None:
    """Add the inner products of one row per matrix to `sums`. Triples need ascending indices."""
    if c is None:
        sums += a @ b.T
        return
    for i in range(len(a) - 2):
        sums[i, i + 1 :, i + 2 :] += (a[i] * b[i + 1 :]) @ c[i + 2 :].T
