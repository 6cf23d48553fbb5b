"""Every statistic of one set of draws, minus that of the other, with both sides' errors.

The units and the quantiles come from both sides alike, so swapping the sides only changes signs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.core.errors import InputError
from mcparity.validation import thresholds
from mcparity.validation.compare import (
    adjust_z_threshold,
    estimate_statistics,
    select_joint_statistics,
)
from mcparity.validation.records import Difference, Marginal
from mcparity.validation.reference.reference import (
    Reference,
    ReferenceAccuracy,
    compute_marginal,
    create_reference,
)
from mcparity.validation.settings import create_rng
from mcparity.validation.statistics.convergence import compute_mean_ess
from mcparity.validation.statistics.repeats import group_duplicate_rows
from mcparity.validation.statistics.sample import StandardizedSample, Statistic
from mcparity.validation.statistics.weights import resample_draws
from mcparity.validation.two_samples.precision import align_precision
from mcparity.validation.two_samples.rescaling import Rescaling
from mcparity.validation.two_samples.sides import is_discrete
from mcparity.validation.two_samples.unshared_mass import UnsharedMass, find_unshared_mass

MAX_DISCRETE_LEVELS = 40  # A quantity with at most this many levels is compared at each level.
# Resampling n particles n times repeats 42% of those that it keeps. An atom is one level of many.
MIN_RECURRING_SHARE = 0.25
_MAX_POOLED_DRAWS = 20_000  # Per side, for the pooled draws that set the units.


@dataclass(frozen=True)
class TwoSampleDifferences:
    sides: tuple[Draws, ...]  # As compared: rescaled, and without the constants.
    rescalings: dict[str, Rescaling]
    continuous_names: list[str]  # The quantities that are not discrete.
    marginals: dict[str, Marginal]  # Of both sides together, for each quantity that varies.
    differences: list[Difference]
    cutpoints: dict[tuple[object, ...], float]  # Where each ECDF is evaluated, by its key.
    significance_threshold: float
    heavy_tailed_names: list[str]  # Quantities whose tails are too heavy for a mean and an sd.
    # Each one prevents a pass. The significant ones are also in `differences`.
    unshared_masses: dict[str, UnsharedMass]

    @property
    def min_tolerance(self) -> float:
        return float(
            np.max([difference.min_tolerance for difference in self.differences], initial=0.0)
        )

    @property
    def significant_differences(self) -> list[Difference]:
        threshold = self.significance_threshold
        significant = [
            difference for difference in self.differences if abs(difference.z) > threshold
        ]
        return sorted(significant, key=lambda difference: -abs(difference.z))


def compute_differences(a: Draws, b: Draws, seed: int) -> TwoSampleDifferences:
    """Return every statistic of `a` minus that of `b`. `seed` fixes resampling and pooling."""
    originals = _prepare_sides([resample_draws(a, seed), resample_draws(b, seed)])
    paired_columns = _pair_columns(originals)
    rescalings = {name: _fit_rescaling(name, columns) for name, columns in paired_columns.items()}
    continuous_names = [
        name
        for name in paired_columns
        if not is_discrete(np.concatenate(paired_columns[name], axis=None))
    ]
    paired_columns = {
        name: list(map(rescalings[name].rescale_values, columns))
        for name, columns in paired_columns.items()
    }
    sides = _split_columns(paired_columns)
    pooled = _pool_sides(sides, seed)
    min_draw_count = min(side.chain_count * side.step_count for side in sides)
    min_level = min(thresholds.MIN_TAIL_DRAWS / min_draw_count, 0.05)
    accuracy = ReferenceAccuracy(0.0, is_stratified=True, min_quantile_level=min_level)
    pooled_reference = create_reference(pooled, accuracy=accuracy)
    names = list(pooled_reference.marginals)
    if not names:
        raise InputError("Every shared quantity is nearly always constant. Give draws that vary.")
    samples = [StandardizedSample(side, pooled_reference.scalings) for side in sides]
    ess_by_side = [_compute_ess_by_name(sample, names) for sample in samples]
    marginal_statistics = list(_list_marginal_statistics(pooled_reference, pooled.columns))
    joint_statistics = []
    for sample, ess in zip(samples, ess_by_side, strict=True):
        joint_statistics += select_joint_statistics(sample, pooled_reference, ess, ())
    statistics = [*marginal_statistics, *dict.fromkeys(joint_statistics)]
    means_a, variances_a, _ = estimate_statistics(samples[0], statistics, ess_by_side[0])
    means_b, variances_b, _ = estimate_statistics(samples[1], statistics, ess_by_side[1])
    values = (means_a - means_b).tolist()
    errors = np.sqrt(variances_a + variances_b).tolist()
    differences = list(map(Statistic.create_difference, statistics, values, errors))
    statistic_count = (
        len(marginal_statistics)
        + pooled_reference.dependence.count_statistics(names)
        + len(paired_columns)
    )
    significance_threshold = adjust_z_threshold(statistic_count, thresholds.SIGNIFICANT_Z)
    unshared_masses = _find_unshared_masses(paired_columns, ess_by_side)
    mass_differences = [
        mass.to_difference() for mass in unshared_masses.values() if mass.z > significance_threshold
    ]
    return TwoSampleDifferences(
        sides=tuple(sides),
        rescalings=rescalings,
        continuous_names=continuous_names,
        marginals=pooled_reference.marginals,
        differences=differences + mass_differences,
        cutpoints={
            difference.key: statistic.cutpoint
            for difference, statistic in zip(differences, statistics, strict=True)
        },
        significance_threshold=significance_threshold,
        heavy_tailed_names=[
            name
            for name in continuous_names
            if name in names and name not in pooled_reference.scalings.moments
        ],
        unshared_masses=unshared_masses,
    )


def _pair_columns(sides: Sequence[Draws]) -> dict[str, Sequence[Floats]]:
    columns = [side.columns for side in sides]
    return {name: [side[name] for side in columns] for name in sides[0].names}


def _split_columns(paired_columns: Mapping[str, Sequence[Floats]]) -> list[Draws]:
    return [
        Draws.from_columns({name: paired_columns[name][index] for name in paired_columns})
        for index in (0, 1)
    ]


def _prepare_sides(sides: Sequence[Draws]) -> list[Draws]:
    """Align the sides' precision, drop the constants, and make repeated rows adjacent."""
    varying = {}
    marginals = {}
    for name, columns in _pair_columns(sides).items():
        aligned = align_precision(columns)
        ordered = np.sort(np.concatenate(aligned, axis=None))
        if not np.isfinite(ordered[-1] - ordered[0]):
            raise _create_range_error(name)
        if ordered[0] < ordered[-1]:
            varying[name] = aligned
            marginals[name] = compute_marginal(ordered)
    if not varying:
        raise InputError("Every quantity that both sides have is constant. Give draws that vary.")
    side_a, side_b = (group_duplicate_rows(side, marginals) for side in _split_columns(varying))
    return [
        _group_duplicates_by_column(side_a, side_b, marginals),
        _group_duplicates_by_column(side_b, side_a, marginals),
    ]


def _group_duplicates_by_column(
    side: Draws, other: Draws, marginals: Mapping[str, Marginal]
) -> Draws:
    """Make the repeats of the most degenerate quantity adjacent, even where whole rows differ.

    Resampled particles differ in quantities that were generated or moved afterwards. Values that
    the `other` side has too are those of a discrete quantity, and are not repeats.
    """
    columns = side.columns
    level_counts = {}
    for name, other_values in other.columns.items():
        values = columns[name].ravel()
        visits = values[np.append(True, values[1:] != values[:-1])]
        levels, counts = np.unique(visits, return_counts=True)
        recurring = levels[counts > 1]
        if np.isin(recurring, other_values, invert=True).sum() > MIN_RECURRING_SHARE * len(levels):
            level_counts[name] = len(levels)
    # A column with too few levels, or whose ties are due to rounding, is returned unchanged.
    for name in sorted(level_counts, key=level_counts.__getitem__):
        keyed = replace(side.select_columns([name]), statistics=columns)
        grouped = group_duplicate_rows(keyed, {name: marginals[name]})
        if grouped is not keyed:
            return Draws.from_columns(grouped.statistics)
    return side


def _fit_rescaling(name: str, columns: Sequence[Floats]) -> Rescaling:
    rescaling = Rescaling.from_columns(columns)
    for values in columns:
        underflows = (rescaling.rescale_values(values) == 0) & (values != rescaling.offset)
        if underflows.mean() > thresholds.TAIL_LEVELS[0]:
            raise _create_range_error(name)
    return rescaling


def _create_range_error(name: str) -> InputError:
    return InputError(
        f"The draws of {name} span over 300 orders of magnitude. Save their logarithm, or pass "
        f"--ignore {name}."
    )


def _find_unshared_masses(
    paired_columns: Mapping[str, Sequence[Floats]], ess_by_side: Sequence[Mapping[str, float]]
) -> dict[str, UnsharedMass]:
    min_z = adjust_z_threshold(len(paired_columns), thresholds.SUSPICIOUS_Z)
    min_ess = [min(ess.values()) for ess in ess_by_side]
    results = (
        find_unshared_mass(name, paired_columns[name], min_ess, min_z) for name in paired_columns
    )
    return {mass.name: mass for mass in results if mass}


def _pool_sides(sides: Sequence[Draws], seed: int) -> Draws:
    """Return equally many random draws of each side, as two chains."""
    draw_count = min(_MAX_POOLED_DRAWS, *(side.chain_count * side.step_count for side in sides))
    subsamples = []
    for side in sides:
        rng = create_rng(seed, "pool")
        rows = rng.choice(side.chain_count * side.step_count, (1, draw_count), replace=False)
        subsamples.append(side.take_rows(rows).values)
    return Draws(sides[0].names, np.concatenate(subsamples))


def _compute_ess_by_name(sample: StandardizedSample, names: Sequence[str]) -> dict[str, float]:
    """Return the ESS of each quantity. A constant one gets the minimum ESS of the others."""
    ess = np.array([compute_mean_ess(sample.get_scores(name)) for name in names])
    min_ess = np.fmin.reduce(ess, initial=sample.columns[names[0]].size)
    return dict(zip(names, np.where(np.isnan(ess), min_ess, ess).tolist(), strict=True))


def _list_marginal_statistics(
    pooled_reference: Reference, columns: Mapping[str, Floats]
) -> Iterator[Statistic]:
    """Yield the marginal statistics. A discrete quantity needs only its mean and its full ECDF."""
    discrete_columns = {
        name: columns[name]
        for name in pooled_reference.marginals
        if len(np.unique(columns[name])) <= MAX_DISCRETE_LEVELS
    }
    for statistic in pooled_reference.statistics:
        if statistic.names[0] not in discrete_columns or statistic.kind == "mean":
            yield statistic
    for name, values in discrete_columns.items():
        yield from _list_level_statistics(name, values)


def _list_level_statistics(name: str, values: Floats) -> Iterator[Statistic]:
    levels, counts = np.unique(values, return_counts=True)
    cutpoints = (levels[1:] + levels[:-1]) / 2
    for cutpoint, share in zip(cutpoints, counts.cumsum() / values.size, strict=False):
        statistic = Statistic.from_ecdf(name, float(share), float(cutpoint))
        yield replace(statistic, variance=float(share * (1 - share)))
