"""Infer the precision at which a column of draws was saved from its digits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws

MIN_CONTINUOUS_LEVELS = 10  # With fewer distinct values, a column is discrete or has hardly moved.
_MAX_INSPECTED_VALUES = 500
_FLOAT32_DIGITS = 8
_FLOAT64_DIGITS = 14  # Two programs that compute one double may differ in the digits after these.


@dataclass(frozen=True)
class Rounding:
    step: float = 0.0  # The spacing of a fixed grid, such as 0.01.
    digits: int = _FLOAT64_DIGITS  # Significant digits.

    @classmethod
    def from_values(cls, values: Floats) -> "Rounding":
        """Infer the grid spacing and the significant digits of `values`."""
        levels = np.unique(values)
        if len(levels) < MIN_CONTINUOUS_LEVELS:
            return cls()
        inspected = levels[:: 1 + len(levels) // _MAX_INSPECTED_VALUES]
        digits = _count_significant_digits(inspected)
        gaps = np.diff(levels)
        step = float(np.quantile(gaps, 0.1))
        is_on_grid = np.mean(np.abs(gaps / step - np.round(gaps / step)) < 1e-3) > 0.9
        if is_on_grid:
            return cls(step, digits)
        for decimals in range(10):
            if np.array_equal(inspected.round(decimals), inspected):
                return cls(10.0**-decimals, digits)
        return cls(0.0, digits)

    def get_resolution(self, values: Floats | float) -> Floats:
        """Return the width of the rounding interval around each of `values`."""
        with np.errstate(divide="ignore"):
            last_digit = 10.0 ** (np.ceil(np.log10(np.abs(values))) - self.digits)
        return np.asarray(np.maximum(self.step, last_digit))

    def round_values(self, values: Floats) -> Floats:
        """Return `values` rounded to this precision."""
        rounded = values
        with np.errstate(all="ignore"):
            if self.digits == _FLOAT32_DIGITS:
                rounded = values.astype(np.float32).astype(np.float64)
            widths = np.where(rounded == 0, 1.0, self.get_resolution(rounded))
            rounded = np.round(rounded / widths) * widths
        return np.where(np.isfinite(rounded), rounded, values)  # Under- and overflow keep a value.


def _count_significant_digits(values: Floats) -> int:
    for digits in range(1, 10):
        if all(float(f"{value:.{digits}g}") == value for value in values):
            return digits
    if np.array_equal(values.astype(np.float32), values):
        return _FLOAT32_DIGITS
    return _FLOAT64_DIGITS


def dequantize_draws(
    draws: Draws, roundings: Mapping[str, Rounding], rng: np.random.Generator
) -> Draws:
    """Jitter each column in `roundings` uniformly over its rounding interval."""
    if not roundings:
        return draws
    columns = draws.columns
    for name, rounding in roundings.items():
        values = columns[name]
        jitter = rng.uniform(-0.5, 0.5, values.shape)
        columns[name] = values + rounding.get_resolution(values) * jitter
    return replace(draws, values=Draws.from_columns(columns).values)
