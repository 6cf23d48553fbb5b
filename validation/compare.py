"""Compare draws with a reference: every difference with its standard error, and the diagnostics."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.validation import thresholds
from mcparity.validation.records import Difference
from mcparity.validation.reference.reference import Reference
from mcparity.validation.settings import create_rng
from mcparity.validation.statistics.convergence import (
    Convergence,
    combine_diagnostics,
    compute_mean_ess,
    diagnose_convergence,
)
from mcparity.validation.statistics.effective_rows import restore_call_order
from mcparity.validation.statistics.repeats import group_duplicate_rows
from mcparity.validation.statistics.rounding import Rounding, dequantize_draws
from mcparity.validation.statistics.sample import (
    DEPENDENCE_FACTORS,
    LOG_DENSITY,
    StandardizedSample,
    Statistic,
)
from mcparity.validation.statistics.weights import resample_draws

# With more statistics, the z thresholds rise so that the false-alarm rate stays the same.
BASE_STATISTIC_COUNT = 40
MAX_OVERDISPERSION = 3.0  # The ESS is reduced if chain means spread this many times too widely.
# A reference of random draws is extended only if it contributes at least this share of the
# variance of a statistic whose comparison is close.
REFERENCE_SHARE = 0.2


@dataclass(frozen=True)
class Comparison:
    """Differences between draws and a reference. Any NaN prevents both a pass and a fail."""

    draws: Draws  # As compared: equally weighted, and with repeated rows adjacent.
    names: tuple[str, ...]  # The quantities among them that were compared.
    differences: tuple[Difference, ...]
    mean_ess: float  # The minimum over the quantities of the ESS of the mean.
    statistic_count: int = 1  # Includes the statistics that screening found to be close.
    excluded_statistics: tuple[Statistic, ...] = ()  # Quantiles that rounding makes unresolvable.
    diagnostics: Mapping[str, Convergence] = field(default_factory=dict)

    @cached_property
    def with_diagnostics(self) -> "Comparison":
        """A copy with R-hat and bulk and tail ESS, which cost more than the comparison itself."""
        if self.diagnostics:
            return self
        columns = self.draws.columns
        return replace(
            self, diagnostics={name: diagnose_convergence(columns[name]) for name in self.names}
        )

    @property
    def convergence(self) -> Convergence:
        return combine_diagnostics(self.with_diagnostics.diagnostics.values())

    @property
    def ess(self) -> float:
        """The minimum of `mean_ess` and, once `diagnostics` are computed, the bulk ESS."""
        bulk_ess = [result.ess_bulk for result in self.diagnostics.values()]
        return float(np.min([self.mean_ess, *bulk_ess]))

    @property
    def max_abs_z(self) -> float:
        return float(np.max([abs(difference.z) for difference in self.differences]))

    @property
    def significance_threshold(self) -> float:
        """The |z| above which a difference is significant. It rises with `statistic_count`."""
        return adjust_z_threshold(self.statistic_count, thresholds.SIGNIFICANT_Z)

    @property
    def suspicion_threshold(self) -> float:
        return adjust_z_threshold(self.statistic_count, thresholds.SUSPICIOUS_Z)

    @property
    def is_suspicious(self) -> bool:
        return self.max_abs_z > self.suspicion_threshold

    @property
    def min_tolerance(self) -> float:
        """The smallest tolerance whose margins contain every difference, with confidence."""
        return float(np.max([difference.min_tolerance for difference in self.differences]))

    def find_out_of_tolerance(self, tolerance: float) -> list[Difference]:
        """Return the significant differences that clearly exceed their margins at `tolerance`."""
        threshold = self.significance_threshold
        return [
            difference
            for difference in self.differences
            if abs(difference.z) > threshold and difference.is_out_of_tolerance(tolerance)
        ]

    def find_significant_differences(self, tolerance: float, approximate: bool) -> list[Difference]:
        """Return the differences that count against a sampler, by descending |z|."""
        threshold = thresholds.EARLY_Z
        if self.ess >= thresholds.PASS_ESS / tolerance**2:
            threshold = self.significance_threshold
        candidates: Sequence[Difference] = self.differences
        if approximate:
            candidates = self.find_out_of_tolerance(tolerance)
        significant = [difference for difference in candidates if abs(difference.z) > threshold]
        return sorted(significant, key=lambda difference: -abs(difference.z))

    def is_in_agreement(self, tolerance: float, approximate: bool = False) -> bool:
        """Return whether every difference is within `tolerance`, at the required ESS.

        Unless `approximate`, no difference may be significant either.
        """
        is_bias_acceptable = approximate or self.max_abs_z <= self.significance_threshold
        has_required_ess = self.ess >= thresholds.PASS_ESS / tolerance**2
        return is_bias_acceptable and self.min_tolerance <= tolerance and has_required_ess

    def is_passing(self, tolerance: float, approximate: bool = False) -> bool:
        """Return whether the chains have converged and agree with the reference."""
        if not self.convergence.has_converged:
            return False
        return self.with_diagnostics.is_in_agreement(tolerance, approximate)

    @property
    def disjoint_differences(self) -> list[Difference]:
        """The parameters whose draws nearly all lie beyond a far quantile of the reference."""
        return [
            difference
            for difference in self.differences
            if difference.is_disjoint and difference.of != (LOG_DENSITY,)
        ]

    @property
    def reference_min_tolerance(self) -> float:
        """The smallest tolerance at which the reference's error still allows a pass."""
        return thresholds.NOISE_Z * max(
            difference.reference_error / difference.unit for difference in self.differences
        )

    def is_limited_by_reference(self, tolerance: float, approximate: bool) -> bool:
        """Return whether the result is undecided, partly because of the reference's error."""
        out_of_tolerance = self.find_out_of_tolerance(tolerance)
        if any(
            abs(difference.z) > thresholds.EARLY_Z
            for difference in out_of_tolerance
            if difference.kind != "tail"
        ):
            return False
        suspicious_z = math.inf if approximate else self.suspicion_threshold
        return any(
            difference.reference_error**2 > REFERENCE_SHARE * difference.error**2
            for difference in self.differences
            if abs(difference.z) > suspicious_z or difference.min_tolerance > tolerance
        )

    def estimate_growth_factor(self, tolerance: float) -> float:
        """Return the factor by which the draw count must grow for a pass, if more draws help."""
        factors = [thresholds.PASS_ESS / tolerance**2 / self.ess]
        for difference in self.differences:
            reference_variance = difference.reference_error**2
            max_error = tolerance * difference.unit / thresholds.NOISE_Z
            allowed_variance = max(max_error**2 - reference_variance, reference_variance / 4)
            sampling_variance = difference.error**2 - reference_variance
            factors.append(sampling_variance / allowed_variance)
        return float(np.max(factors))


def adjust_z_threshold(statistic_count: int, z: float) -> float:
    """Raise `z` so that `statistic_count` tests have the false-alarm rate of the base count.

    The base count is `BASE_STATISTIC_COUNT`. The result is never below `z`.
    """
    tail_probability = math.erfc(z / math.sqrt(2)) / 2
    adjusted = tail_probability * BASE_STATISTIC_COUNT / max(statistic_count, 1)
    return max(z, -float(ndtri(adjusted)))


def compare_draws(
    draws: Draws,
    reference: Reference,
    names: Collection[str] | None = None,
    roundings: Mapping[str, Rounding] | None = None,
    extra_differences: Sequence[Difference] = (),
    seed: int = 0,
) -> Comparison:
    """Compare `draws` with `reference` on every marginal and joint statistic.

    Parameters
    ----------
    names
        The quantities to compare. The default is every quantity that both sides have.
    roundings
        The precision at which each quantity was saved.
    extra_differences
        Dependence statistics to compute regardless of screening, such as those of an earlier run
        that need confirmation.
    seed
        The seed for resampling and dequantization.
    """
    roundings = roundings or {}
    names = [name for name in names or draws.names if name in reference.marginals]
    marginals = {name: reference.marginals[name] for name in names}
    draws = group_duplicate_rows(restore_call_order(resample_draws(draws, seed)), marginals)
    draws = dequantize_draws(draws, roundings, create_rng(seed, "rounding"))
    sample = StandardizedSample(draws, reference.scalings)
    compared = list(marginals)
    if LOG_DENSITY in sample.columns and LOG_DENSITY in reference.marginals:
        compared.append(LOG_DENSITY)
    ess_by_name = {name: compute_mean_ess(sample.get_scores(name)) for name in compared}
    marginal_statistics = []
    excluded = []
    for statistic in dict.fromkeys(reference.select_statistics(ess_by_name)):
        if statistic.is_resolvable(roundings.get(statistic.names[0])):
            marginal_statistics.append(statistic)
        else:
            excluded.append(statistic)
    statistics = [
        *marginal_statistics,
        *select_joint_statistics(sample, reference, ess_by_name, extra_differences),
    ]

    means, variances, overdispersion = estimate_statistics(sample, statistics, ess_by_name)
    differences = []
    for statistic, mean, variance in zip(statistics, means, variances, strict=True):
        rounding_error = _compute_rounding_error(statistic, reference, roundings)
        error = float(np.sqrt(variance + statistic.error**2 + rounding_error**2))
        differences.append(statistic.create_difference(float(mean) - statistic.expected, error))
    ess = float(np.min([ess_by_name[name] for name in marginals]))
    if overdispersion > MAX_OVERDISPERSION:
        ess /= overdispersion
    statistic_count = len(marginal_statistics) + reference.dependence.count_statistics(ess_by_name)
    return Comparison(
        draws, tuple(marginals), tuple(differences), ess, statistic_count, tuple(excluded)
    )


def estimate_statistics(
    sample: StandardizedSample, statistics: Sequence[Statistic], ess_by_name: Mapping[str, float]
) -> tuple[Floats, Floats, float]:
    """Return each statistic's mean, the variance of that mean, and the chains' overdispersion."""
    means, within, between = np.empty((3, len(statistics)))
    outer_ecdf_ess: dict[tuple[object, ...], float] = {}
    for i, statistic in enumerate(statistics):
        values = sample.compute_values(statistic)
        tail_key = (*statistic.names, statistic.level > 0.5)
        ess = compute_mean_ess(values)
        if np.isnan(ess):  # No draw on one side of the cutpoint.
            ess = ess_by_name[statistic.names[0]]
        if statistic.kind == "ecdf" and abs(statistic.level - 0.5) > 0.4:
            outer_ecdf_ess[tail_key] = ess
        if statistic.kind == "tail":
            # A far tail has too few visits for an ESS, so the nearest ECDF level's ESS caps it.
            ess = float(np.minimum(ess, outer_ecdf_ess.get(tail_key, ess)))
        chain_means = values.mean(axis=1)
        means[i] = chain_means.mean()
        # A run that missed a tail underestimates the variance, so the reference's is a lower bound.
        within[i] = max(float(values.var()), statistic.variance) / ess
        between[i] = 0.0
        if len(chain_means) > 1:
            between[i] = chain_means.var(ddof=1) / len(chain_means)

    # Rows may depend on each other in ways that their order does not show, as particles do. The
    # spread between chains does show it: in each statistic, and more precisely over all of them.
    is_bulk = [statistic.kind != "tail" for statistic in statistics]
    overdispersion = 1.0
    if any(is_bulk):
        overdispersion = max(float(np.mean((between / within)[is_bulk])), 1.0)
    return means, np.maximum(overdispersion * within, between), overdispersion


def select_joint_statistics(
    sample: StandardizedSample,
    reference: Reference,
    ess: Mapping[str, float],
    extra_differences: Sequence[Difference],
) -> list[Statistic]:
    """Return the dependence statistics that screening selects, and those of `extra_differences`."""
    requested = [
        reference.dependence.get_statistic(difference.kind, difference.of)
        for difference in extra_differences
        if difference.kind in DEPENDENCE_FACTORS
    ]
    return list(dict.fromkeys([*reference.dependence.screen_statistics(sample, ess), *requested]))


def _compute_rounding_error(
    statistic: Statistic, reference: Reference, roundings: Mapping[str, Rounding]
) -> float:
    """Return the error that rounding and dequantization can add to a second moment."""
    if statistic.kind in ("mean", "ecdf", "tail"):
        return 0.0
    relative_resolutions = []
    for name in statistic.names:
        if name in roundings:
            marginal = reference.marginals[name]
            relative_resolutions.append(roundings[name].get_resolution(marginal.mean) / marginal.sd)
    return statistic.unit * float(max(relative_resolutions, default=0.0)) ** 2 / 6
