"""Remove the differences between two columns that only reflect how their values were stored."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation import thresholds
from mcparity.validation.statistics.rounding import MIN_CONTINUOUS_LEVELS, Rounding

# A computed constant, such as the sum of a simplex, varies by a few units in the last place.
MAX_NOISE_ULPS = 16
# Programs write a discrete value such as 1/3 with six digits (CmdStan, JAGS) to fifteen (R).
SAVED_DIGITS = range(6, 16)


def align_precision(columns: Sequence[Floats]) -> Sequence[Floats]:
    """Return both sides' columns at the precision of the side with fewer digits.

    Parameters
    ----------
    columns
        One quantity's draws on each side. Integers are exact, and are returned unchanged.
    """
    levels = np.union1d(*columns)
    if (levels == levels.round()).all():
        return columns
    if _is_float32_noise(columns, levels):
        return [np.full_like(values, np.median(levels)) for values in columns]
    return _align_levels(_align_rounding(_merge_float64_noise(columns, levels)))


def _is_float32_noise(columns: Sequence[Floats], levels: Floats) -> bool:
    """Return whether both sides hold one constant, and one side has its float32 neighbors too."""
    ulp = float(np.spacing(np.float32(np.abs(levels).max())))
    if not np.ptp(levels) <= MAX_NOISE_ULPS * ulp:
        return False
    gaps = np.concatenate([np.diff(np.unique(values)) for values in columns])
    gaps = gaps[gaps > MAX_NOISE_ULPS * np.spacing(np.abs(levels).max())]
    median_difference = abs(np.median(columns[0]) - np.median(columns[1]))
    # Below a power of two the spacing is half as wide, and text adds its own rounding.
    return bool(gaps.size and ulp / 4 < gaps.min() < 1.5 * ulp and median_difference <= ulp)


def _merge_float64_noise(columns: Sequence[Floats], levels: Floats) -> Sequence[Floats]:
    """Merge values such as 0.1 + 0.2 and 0.3, unless the quantity itself varies that finely."""
    is_disjoint = max(map(np.min, columns)) > min(map(np.max, columns))
    if is_disjoint and all(np.ptp(values) > 0 for values in columns):
        return columns  # Noise around one value would overlap.
    return _merge_levels(columns, levels, MAX_NOISE_ULPS * np.spacing(np.abs(levels)))


def _merge_levels(
    columns: Sequence[Floats], levels: Floats, tolerances: Floats
) -> Sequence[Floats]:
    """Merge `levels` that are within their `tolerances`, unless a cluster is wider than that."""
    starts_cluster = np.append(True, np.diff(levels) > tolerances[1:])
    merged = levels[starts_cluster][starts_cluster.cumsum() - 1]
    if starts_cluster.all() or (levels - merged > tolerances).any():
        return columns
    return [merged[np.searchsorted(levels, values)] for values in columns]


def _align_rounding(columns: Sequence[Floats]) -> Sequence[Floats]:
    """Round continuous columns alike, if the coarser rounding is small beside the sd."""
    median = float(np.median(np.concatenate(columns, axis=None)))
    roundings = [Rounding.from_values(values) for values in columns]
    index = int(np.argmax([rounding.get_resolution(median) for rounding in roundings]))
    rounding = roundings[index]
    sd = min(values.std() for values in columns)
    if (
        roundings[0] == roundings[1]
        or not rounding.get_resolution(median) < thresholds.MAX_ROUNDING_SDS * sd
    ):
        return columns
    rounded = [rounding.round_values(values) for values in columns]
    if not np.allclose(rounded[index], columns[index], rtol=1e-7, atol=0):
        return columns
    # The grid's step is estimated, so one grid point can be computed as two adjacent numbers.
    levels = np.union1d(*rounded)
    return _merge_levels(rounded, levels, rounding.get_resolution(levels) / 100)


def _align_levels(columns: Sequence[Floats]) -> Sequence[Floats]:
    """Round discrete columns alike, if that merges no two values of one side."""
    levels = [np.unique(values) for values in columns]
    if max(map(len, levels)) > MIN_CONTINUOUS_LEVELS**2:
        return columns
    rounding_functions: list[Callable[[Floats], Floats]] = [
        partial(_round_to_digits, digits=digits) for digits in SAVED_DIGITS
    ]
    rounding_functions.append(lambda values: values.astype(np.float32).astype(np.float64))
    shared_count = np.isin(levels[0], levels[1]).sum()
    for round_levels in rounding_functions:
        rounded_levels = [round_levels(values) for values in levels]
        is_format_of_a_side = any(map(np.array_equal, rounded_levels, levels))
        is_injective = all((np.diff(values) > 0).all() for values in rounded_levels)
        has_more_shared_levels = np.isin(rounded_levels[0], rounded_levels[1]).sum() > shared_count
        if is_format_of_a_side and is_injective and has_more_shared_levels:
            parts = zip(columns, levels, rounded_levels, strict=True)
            return [new[np.searchsorted(old, values)] for values, old, new in parts]
    return columns


def _round_to_digits(values: Floats, digits: int) -> Floats:
    return np.array([float(f"{value:.{digits}g}") for value in values])
