"""exp, log and the normal CDF as polynomials, since calls to the C library do not vectorise."""

from typing import Any

import numpy as np
from scipy.special import erfcx

from mcparity.core.jit import inline_function

# log(2) in two parts, the first with trailing zero bits so that n * _LN2_HIGH is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline_function
def exp(x: float) -> float:
    """Return e^x to a relative 1e-14. `x` is clipped to +-708, so the result is never 0."""
    x = min(max(x, -708.0), 708.0)
    n = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    # The Taylor series on |r| <= log(2) / 2, in groups without data dependencies between them.
    r2 = r * r
    r4 = r2 * r2
    low = 1.0 + r + r2 * (1 / 2 + r * (1 / 6))
    middle = 1 / 24 + r * (1 / 120) + r2 * (1 / 720 + r * (1 / 5040))
    high = 1 / 40320 + r * (1 / 362880) + r2 * (1 / 3628800 + r * (1 / 39916800))
    two_to_n = np.int64((np.int64(n) + 1023) << 52).view(np.float64)
    return float((low + r4 * (middle + r4 * high)) * two_to_n)


@inline_function
def log(x: float) -> float:
    """Return log(x) to 1e-15, for finite `x` above 1e-308."""
    bits = np.float64(x).view(np.int64)
    n = (bits - _SQRT_HALF_BITS) >> 52
    m = np.int64(bits - (n << 52)).view(np.float64)  # x = m * 2^n, with m within sqrt(2) of 1
    s = (m - 1.0) / (m + 1.0)
    s2 = s * s
    s4 = s2 * s2
    # log(m) = 2 atanh(s), as a series.
    low = 1.0 + s2 * (1 / 3) + s4 * (1 / 5 + s2 * (1 / 7))
    high = 1 / 9 + s2 * (1 / 11) + s4 * (1 / 13 + s2 * (1 / 15) + s4 * (1 / 17))
    return float(n * _LN2_HIGH + (2.0 * s * (low + s4 * s4 * high) + n * _LN2_LOW))


def _compute_scaled_tail(t: Any) -> Any:
    """Return Phi(-x) exp(x^2 / 2) (x + 4), which is smooth in t = (x - 4) / (x + 4) for x >= 0."""
    x = 4 * (1 + t) / (1 - t)
    return erfcx(x / np.sqrt(2)) / 2 * (x + 4)


_TAIL_COEFFICIENTS = np.polynomial.chebyshev.cheb2poly(
    np.polynomial.chebyshev.chebinterpolate(_compute_scaled_tail, 21)
)


@inline_function
def compute_normal_cdf(x: float) -> tuple[float, float]:
    """Return Phi(x), to a relative 1e-12 in either tail, and the normal density at `x`."""
    kernel = exp(-0.5 * x * x)
    reciprocal = 1.0 / (abs(x) + 4.0)
    t = 1.0 - 8.0 * reciprocal
    even = 0.0
    odd = 0.0
    for power in range(len(_TAIL_COEFFICIENTS) - 2, -1, -2):
        even = even * (t * t) + _TAIL_COEFFICIENTS[power]
        odd = odd * (t * t) + _TAIL_COEFFICIENTS[power + 1]
    tail = (even + t * odd) * reciprocal * kernel
    return tail if x < 0 else 1.0 - tail, 0.3989422804014327 * kernel
