"""A Reference: the statistics of a posterior, with their errors. Any draws can make one."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy.special import ndtr

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.validation import thresholds
from mcparity.validation.records import Marginal, ReferenceDefect
from mcparity.validation.statistics.convergence import compute_mean_ess
from mcparity.validation.statistics.dependence import DependenceMoments
from mcparity.validation.statistics.effective_rows import limit_by_chain_spread, restore_call_order
from mcparity.validation.statistics.repeats import group_duplicate_rows
from mcparity.validation.statistics.sample import (
    LOG_DENSITY,
    Scaling,
    Scalings,
    StandardizedSample,
    Statistic,
)
from mcparity.validation.statistics.weights import resample_draws

HEAVY_KURTOSIS = 100  # Above this, sample variances are unreliable, so ECDFs replace them.
# Sample variances are also unreliable if one draw has this share of a high kurtosis.
MAX_OUTLIER_KURTOSIS_SHARE = 0.03

POOL_SIZE = 16_384  # The draws that a reference keeps.
_BIN_COUNT = 48
_QUANTILE_COUNT = 39
_SCORE_KNOTS = np.linspace(-3.5, 3.5, 57)
_DRAWS_FOR_VARIANCES = 65_536
_QUANTILE_BANDWIDTH = 0.02  # Of a quantile's tail mass, on either side of it.


@dataclass(frozen=True)
class Reference:
    method: str
    defect: ReferenceDefect | None  # Why it cannot decide a verdict.
    draws: Draws  # One chain of nearly independent draws.
    marginals: dict[str, Marginal]  # Of each quantity that varies, and of the log density.
    scalings: Scalings
    statistics: tuple[Statistic, ...]  # Of one quantity each.
    dependence: DependenceMoments
    # By quantity, the mean and standard error of its factors "clipped" and "spread".
    bounded_moments: dict[str, dict[str, tuple[float, float]]]

    def select_statistics(self, names: Container[str]) -> list[Statistic]:
        return [s for s in self.statistics if s.names[0] in names]

    @property
    def max_relative_variance(self) -> float:
        """The largest variance of one draw's value of a statistic, over its margin squared."""
        return max(s.variance / s.unit**2 for s in self.statistics)


@dataclass(frozen=True)
class ReferenceAccuracy:
    """What is known of a reference's error, beside the Monte Carlo error of its draws."""

    error: float = thresholds.MIN_REFERENCE_ERROR  # For any statistic, in sds of one draw.
    is_stratified: bool = False  # Its draws are spread evenly, and add no error of their own.
    unexplored_mass: float = 0.0  # The share of the posterior that it may not have reached.
    is_independent: bool = False
    min_quantile_level: float = 0.0  # Quantiles further out than this are not compared.

    def estimate_mean(self, values: Floats) -> tuple[float, float]:
        """Return the mean of `values` and its standard error, with the unexplored mass."""
        variance = max(float(values.var()), thresholds.MIN_VARIANCE)
        error = self.estimate_mean_error(values) * np.sqrt(variance)
        unexplored_error = self.unexplored_mass * min(np.abs(values).max(), thresholds.CLIP_SDS)
        return float(values.mean()), float(np.hypot(error, unexplored_error))

    def estimate_mean_error(self, values: Floats) -> float:
        if self.is_stratified:
            return self.error
        ess: float = values.size
        if not self.is_independent:
            ess = limit_by_chain_spread(compute_mean_ess(values), values)
        return float(np.hypot(1 / np.sqrt(ess), self.error))


def create_reference(
    draws: Draws,
    method: str = "Draws",
    accuracy: ReferenceAccuracy | None = None,
    defect: ReferenceDefect | None = None,
    pool: Draws | None = None,
) -> Reference:
    """Compute a reference from `draws`. It stores `pool`, or else a random subset of `draws`."""
    accuracy = accuracy or ReferenceAccuracy()
    draws = resample_draws(draws, 0)
    columns = {
        name: values
        for name, values in StandardizedSample.get_columns(draws).items()
        if _is_varying(name, values)
    }
    sorted_values = {name: np.sort(values, axis=None) for name, values in columns.items()}
    marginals = {name: compute_marginal(values) for name, values in sorted_values.items()}
    scalings = _fit_scalings(sorted_values, marginals)
    for name in scalings.moments:  # With heavier tails, x^2 may have no variance.
        marginals[name] = replace(
            marginals[name], sd_of_square=float((sorted_values[name] ** 2).std())
        )
    sample = StandardizedSample(draws, scalings)
    statistics = []
    statistics_by_column = (
        _list_statistics(name, sorted_values[name], scalings, accuracy.min_quantile_level)
        for name in columns
    )
    for statistic in chain.from_iterable(statistics_by_column):
        values = sample.compute_values(statistic)
        variance = max(float(values.var()), thresholds.MIN_VARIANCE)
        mean, error = accuracy.estimate_mean(values)
        statistics.append(replace(statistic, expected=mean, variance=variance, error=error))
    # A product mixes about as slowly as the slowest of its factors and their squares.
    errors = {}
    for name in (name for name in columns if name != LOG_DENSITY):
        factors = [
            accuracy.estimate_mean_error(sample.compute_factor(name, kind))
            for kind in ("standardized", "spread")
        ]
        errors[name] = float(np.nanmax([*factors, accuracy.error]))
    stride = 1 + draws.chain_count * draws.step_count // _DRAWS_FOR_VARIANCES
    rng = np.random.default_rng(0)
    dependence = DependenceMoments.from_samples(
        sample, StandardizedSample(draws.thin_chains(stride, rng), scalings), errors
    )
    pool = pool or draw_pool(draws, rng)
    bounded_moments = {
        name: {
            kind: accuracy.estimate_mean(sample.compute_factor(name, kind))
            for kind in ("clipped", "spread")
        }
        for name in columns
    }
    return Reference(
        method, defect, pool, marginals, scalings, tuple(statistics), dependence, bounded_moments
    )


def draw_pool(draws: Draws, rng: np.random.Generator) -> Draws:
    count = draws.chain_count * draws.step_count
    return draws.take_rows(rng.choice(count, (1, min(POOL_SIZE, count)), replace=False))


def _is_varying(name: str, values: Floats) -> bool:
    min_spread = 1e-4 if name == LOG_DENSITY else 1e-13 * abs(values.flat[0])
    return bool(
        np.isfinite(values).all() and np.ptp(values) > min_spread and values.std() > min_spread
    )


def reorder_dependent_rows(draws: Draws) -> Draws:
    """Order the rows so that autocorrelation shows their dependence, with no reference at hand."""
    marginals = {
        name: compute_marginal(np.sort(values, axis=None)) for name, values in draws.columns.items()
    }
    return group_duplicate_rows(restore_call_order(draws), marginals)


def compute_marginal(sorted_values: Floats) -> Marginal:
    low, high = _get_quantiles(sorted_values, np.array([0.0005, 0.9995])).tolist()
    edges = np.linspace(low, high, _BIN_COUNT + 1).tolist()
    quantiles = _get_quantiles(
        sorted_values, np.arange(1, _QUANTILE_COUNT + 1) / (_QUANTILE_COUNT + 1)
    ).tolist()
    mean = float(sorted_values.mean())
    sd = float(sorted_values.std())
    return Marginal(mean, sd, edges, compute_histogram(sorted_values, edges), quantiles)


def _get_quantiles(sorted_values: Floats, levels: Floats) -> Floats:
    return sorted_values[(levels * len(sorted_values)).astype(np.int64)]


def compute_histogram(values: Floats, edges: list[float]) -> list[float]:
    """Return the share of `values` in each bin."""
    bins = np.floor((values.ravel() - edges[0]) / ((edges[1] - edges[0]) or 1.0)).clip(
        -1, _BIN_COUNT
    )
    counts = np.bincount(bins.astype(np.int64) + 1, minlength=_BIN_COUNT + 2)[1:-1]
    return list((counts / values.size).round(5).tolist())


def _fit_scalings(
    sorted_values: Mapping[str, Floats], marginals: Mapping[str, Marginal]
) -> Scalings:
    moments = {}
    scores = {}
    for name, values in sorted_values.items():
        linear_scaling = Scaling(marginals[name].mean, marginals[name].sd)
        scores[name] = linear_scaling
        kurtosis = (
            np.mean(np.square(linear_scaling(values) ** 2))
            if np.isfinite(linear_scaling.sd)
            else np.inf
        )
        outlier_term = np.max(linear_scaling(values[[0, -1]]) ** 4) / len(values)
        is_outlier_driven = outlier_term > MAX_OUTLIER_KURTOSIS_SHARE * kurtosis
        if kurtosis < (
            2 * thresholds.NORMAL_SCORE_KURTOSIS if is_outlier_driven else HEAVY_KURTOSIS
        ):
            moments[name] = linear_scaling
        if kurtosis >= thresholds.NORMAL_SCORE_KURTOSIS:
            knots = np.r_[values[0], _get_quantiles(values, ndtr(_SCORE_KNOTS)), values[-1]]
            quantiles, knot_indices = np.unique(knots, return_inverse=True)
            normal = np.bincount(knot_indices, np.pad(_SCORE_KNOTS, 1, "edge")) / np.bincount(
                knot_indices
            )
            z = np.interp(values, quantiles, normal)
            scores[name] = Scaling(
                float(z.mean()), float(z.std()), tuple(quantiles.tolist()), tuple(normal.tolist())
            )
    return Scalings(moments, scores)


def _list_statistics(
    name: str, sorted_values: Floats, scalings: Scalings, min_level: float
) -> Iterator[Statistic]:
    if name in scalings.moments:
        yield Statistic("mean", (name,))
        if name != LOG_DENSITY:
            yield Statistic("sd", (name,))
    by_cutpoint = {}
    for nominal_level in (*thresholds.ECDF_LEVELS, *thresholds.TAIL_LEVELS):
        if min(nominal_level, 1 - nominal_level) < min_level:
            continue
        level, cutpoint, width = _find_cutpoint(sorted_values, nominal_level)
        if name != LOG_DENSITY or level <= 0.95:  # The log density has no upper tail to lose.
            by_cutpoint[cutpoint] = Statistic.from_ecdf(name, level, cutpoint, width)
    yield from sorted(by_cutpoint.values(), key=lambda statistic: statistic.kind)


def _find_cutpoint(sorted_values: Floats, level: float) -> tuple[float, float, float]:
    """Return a level near `level`, its quantile, and the width of the density there."""
    index = int(level * len(sorted_values))
    half_window = max(3, int(_QUANTILE_BANDWIDTH * min(index, len(sorted_values) - index)))
    below, cutpoint, above = sorted_values[
        [index - half_window, index, index + half_window]
    ].tolist()
    if below < cutpoint < above:
        return level, cutpoint, min(cutpoint - below, above - cutpoint) / _QUANTILE_BANDWIDTH
    # An atom: tied draws. The cut goes beside it, so that rounding cannot move them across.
    end = int(
        np.searchsorted(
            sorted_values, cutpoint, "right" if cutpoint < sorted_values[-1] else "left"
        )
    )
    below, above = sorted_values[end - 1 : end + 1].tolist()
    return end / len(sorted_values), (below + above) / 2, (above - below) / 2 / _QUANTILE_BANDWIDTH
