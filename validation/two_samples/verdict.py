"""Whether two sets of draws agree, and the record of how they compare."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError, format_names
from mcparity.validation import thresholds
from mcparity.validation.pipeline import run_checks
from mcparity.validation.records import (
    Cause,
    CheckRecord,
    Difference,
    Finding,
    Marginal,
    select_clearest_differences,
)
from mcparity.validation.reference.reference import compute_histogram
from mcparity.validation.statistics.convergence import compute_mean_ess
from mcparity.validation.two_samples.checks import TWO_SAMPLE_CHECKS, TwoSampleContext
from mcparity.validation.two_samples.differences import (
    MAX_DISCRETE_LEVELS,
    TwoSampleDifferences,
    compute_differences,
)
from mcparity.validation.two_samples.rescaling import Rescaling
from mcparity.validation.two_samples.sides import SIDE_LABELS, SideInput, SideSummary, diagnose_side
from mcparity.validation.two_samples.unshared_mass import UNSHARED_MASS, UnsharedMass
from mcparity.validation.verdict import decide_verdict

MIN_DRAWS_PER_SIDE = 100  # On each side, for its quantiles.
_MAX_REPORTED = 6


@dataclass(frozen=True)
class QuantityComparison:
    """Each list of two holds A's figure and then B's."""

    means: list[float]
    sds: list[float]
    mcses: list[float]  # Of the means.
    places: list[float]  # The middles of bins, or a discrete quantity's values.
    shares: list[list[float]]
    is_discrete: bool

    @property
    def shift(self) -> float:
        """A's mean minus B's, over the sd within a side."""
        sd = math.hypot(*self.sds) / math.sqrt(2)
        if sd == 0:
            return math.nan
        return (self.means[0] - self.means[1]) / sd


@dataclass(frozen=True)
class TwoSampleOutcome:
    finding: Finding
    sides: list[SideSummary]
    quantities: dict[str, QuantityComparison]
    differences: list[Difference]  # A minus B: the clearest of each kind for each quantity.
    where: list[str]  # Descriptions of the significant differences.
    different_z: float
    agrees_within: float
    notes: list[str]
    checks: list[CheckRecord]


@np.errstate(all="ignore")
def compare_sides(a: SideInput, b: SideInput, tolerance: float, seed: int) -> TwoSampleOutcome:
    """Run the two-sample checks on `a` and `b`, and return the verdict with its evidence."""
    for label, side in zip(SIDE_LABELS, (a, b), strict=True):
        if side.draws.chain_count * side.draws.step_count < MIN_DRAWS_PER_SIDE:
            raise InputError(f"{label} has under {MIN_DRAWS_PER_SIDE} draws. Give it a longer run.")
    comparison = compute_differences(a.draws, b.draws, seed)
    agrees = not comparison.significant_differences and comparison.min_tolerance <= tolerance
    sides = [
        diagnose_side(side_input, draws, comparison.continuous_names, agrees)
        for side_input, draws in zip((a, b), comparison.sides, strict=True)
    ]
    columns = [side.columns for side in comparison.sides]
    quantities = {
        name: _summarize_quantity(
            [side[name] for side in columns], marginal, comparison.rescalings[name]
        )
        for name, marginal in comparison.marginals.items()
    }
    describe = partial(_describe_difference, comparison=comparison, quantities=quantities)
    reported = _select_reported_differences(comparison, sides)
    unshared_mass = _describe_rare_unshared_mass(comparison)
    context = TwoSampleContext(comparison, sides, tolerance, reported, describe, unshared_mass)
    results = run_checks(TWO_SAMPLE_CHECKS, context)
    excluded_by_reason = {
        "Constant, and equal on both sides up to rounding": [
            name for name in a.draws.names if name not in comparison.rescalings
        ],
        "Nearly always constant, so checked only for values that one side lacks": [
            name for name in comparison.rescalings if name not in comparison.marginals
        ],
        "The mean and sd are not compared where tails are too heavy": comparison.heavy_tailed_names,
    }
    return TwoSampleOutcome(
        decide_verdict(results),
        sides,
        quantities,
        select_clearest_differences(comparison.differences),
        list(map(describe, reported)),
        comparison.significance_threshold,
        comparison.min_tolerance,
        [
            f"{reason}: {format_names(names)}."
            for reason, names in excluded_by_reason.items()
            if names
        ],
        [result.to_record() for result in results],
    )


def _select_reported_differences(
    comparison: TwoSampleDifferences, sides: Sequence[SideSummary]
) -> list[Difference]:
    """Return the significant differences that both sides' diagnostics support.

    Each quantity is named once, since a shift also shows in its quantiles and its products.
    """
    significant = comparison.significant_differences
    if not all(side.convergence.has_converged for side in sides):
        is_usable = all(side.convergence.is_approximately_mixed for side in sides)
        significant = [
            difference
            for difference in significant
            if is_usable and abs(difference.z) > thresholds.EARLY_Z
        ]
        significant = [
            difference
            for difference in significant
            if difference.kind not in ("tail", UNSHARED_MASS)
        ]
    reported: list[Difference] = []
    for difference in sorted(significant, key=_get_sort_key):
        if len(reported) < _MAX_REPORTED and not any(
            set(difference.of) & set(other.of) for other in reported
        ):
            reported.append(difference)
    return reported


def _get_sort_key(difference: Difference) -> tuple[int, float]:
    """Sort single quantities first, and their moments unless a quantile has twice the |z|."""
    return len(difference.of), -abs(difference.z) * (2 if difference.kind in ("mean", "sd") else 1)


def _describe_rare_unshared_mass(comparison: TwoSampleDifferences) -> Finding | None:
    mass = next(iter(comparison.unshared_masses.values()), None)
    if not mass:
        return None
    other_label = SIDE_LABELS[1 - mass.side_index]
    return Finding(
        Cause.TOO_FEW_DRAWS,
        f"Too few draws to decide: {_describe_unshared_mass(mass, comparison)}.",
        f"Run both sides longer, and check whether {other_label} can reach those values.",
    )


def _describe_difference(
    difference: Difference,
    comparison: TwoSampleDifferences,
    quantities: Mapping[str, QuantityComparison],
) -> str:
    direction = "in A than in B" if difference.value > 0 else "in B than in A"
    size = abs(difference.value)
    names = difference.names_label
    match difference.kind:
        case "mean" | "sd":
            quantity = quantities[difference.of[0]]
            value_a, value_b = quantity.means if difference.kind == "mean" else quantity.sds
            digits = _count_digits(max(abs(value_a), abs(value_b)), abs(value_a - value_b))
            text = (
                f"the {difference.kind} of {names} is {value_a:.{digits}g} in A "
                f"and {value_b:.{digits}g} in B"
            )
            if difference.kind == "mean" and math.isfinite(quantity.shift):
                text += f", {abs(quantity.shift):.2g} sd apart"
        case "ecdf" | "tail":
            cutpoint = comparison.cutpoints[difference.key]
            columns = [side.columns[difference.of[0]] for side in comparison.sides]
            value_a, value_b = (float(np.mean(values <= cutpoint)) for values in columns)
            value = _format_value(cutpoint, comparison.rescalings[difference.of[0]])
            text = (
                f"{names} is below {value} in {value_a:.1%} of A's draws and {value_b:.1%} of B's"
            )
        case kind if kind == UNSHARED_MASS:
            text = _describe_unshared_mass(comparison.unshared_masses[difference.of[0]], comparison)
        case _:
            text = f"the {difference.kind} of {names} is {size:.2g} higher {direction}"
    return f"{text} (z = {abs(difference.z):.1f})"


def _describe_unshared_mass(mass: UnsharedMass, comparison: TwoSampleDifferences) -> str:
    low, high = (
        _format_value(end, comparison.rescalings[mass.name]) for end in (mass.low, mass.high)
    )
    location = f"lies between {low} and {high}"
    if mass.low == mass.high:
        location = f"is {low}"
    elif low == high:
        location = f"is about {low}"
    return (
        f"{mass.name} {location} in {mass.draw_count:,} of {SIDE_LABELS[mass.side_index]}'s draws, "
        f"and in {mass.other_count or 'none'} of {SIDE_LABELS[1 - mass.side_index]}'s"
    )


def _count_digits(magnitude: float, resolution: float) -> int:
    """Return the significant digits that show `resolution` in a number of this `magnitude`."""
    return int(np.clip(np.nan_to_num(2 + np.log10(magnitude) - np.log10(resolution)), 3, 17))


def _format_value(rescaled_value: float, rescaling: Rescaling) -> str:
    value = rescaling.restore_location(rescaled_value)
    digits = 1 + _count_digits(abs(rescaling.offset), rescaling.restore_spread(0.1))
    return f"{value:.{digits}g}"


def _summarize_quantity(
    side_values: Sequence[Floats], marginal: Marginal, rescaling: Rescaling
) -> QuantityComparison:
    positions = np.union1d(*side_values)
    is_discrete = len(positions) <= MAX_DISCRETE_LEVELS
    if is_discrete:
        shares = [
            np.mean(values[..., None] == positions, axis=(0, 1)).round(5).tolist()
            for values in side_values
        ]
    else:
        edges = np.array(marginal.edges)
        positions = (edges[1:] + edges[:-1]) / 2
        shares = [compute_histogram(values, marginal.edges) for values in side_values]
    sds = [_compute_sd(values, rescaling) for values in side_values]
    return QuantityComparison(
        [rescaling.restore_location(float(values.mean())) for values in side_values],
        sds,
        [
            sd / math.sqrt(compute_mean_ess(values))
            for sd, values in zip(sds, side_values, strict=True)
        ],
        list(map(rescaling.restore_location, positions.tolist())),
        shares,
        is_discrete,
    )


def _compute_sd(values: Floats, rescaling: Rescaling) -> float:
    """Return the sd of one side, rescaled again since it can be far narrower than the pool."""
    side_rescaling = Rescaling.from_columns([values])
    sd = side_rescaling.restore_spread(float(side_rescaling.rescale_values(values).std()))
    return rescaling.restore_spread(sd)
