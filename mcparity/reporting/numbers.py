"""Number formatting. A non-finite value is formatted as a dash."""

import math


def format_number(value: float, digits: int = 3, sd: float = math.nan) -> str:
    """Format `value` with `digits` significant digits, or more if needed to resolve `sd / 50`."""
    if not math.isfinite(value):
        return "-"
    if value and 0 < sd < math.inf:
        required_digits = math.ceil(math.log10(abs(value) / sd * 50 + 1))
        digits = min(max(digits, required_digits), 15)
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def format_integer(value: float) -> str:
    """Format `value` rounded to an integer, with thousands separators."""
    if not math.isfinite(value):
        return "-"
    return f"{value:,.0f}"


def format_fixed(value: float, decimals: int = 3) -> str:
    """Format `value` in fixed-point notation, or in scientific notation from 1e12."""
    if not math.isfinite(value):
        return "-"
    if abs(value) >= 1e12:
        return format_number(value)
    return f"{value:.{decimals}f}"
