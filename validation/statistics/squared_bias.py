"""The squared bias b^2 of second moments, which papers on gradient-based samplers quote."""

import math
from collections.abc import Sequence

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.records import Marginal

LOW_BIAS_THRESHOLD = 0.01  # The error that 100 independent draws would have.


def compute_squared_bias(values: Floats, marginals: Sequence[Marginal]) -> Floats:
    """Return b^2 after each draw of `values[dim, chains, draws]`.

    b^2 is the squared error of a chain's running mean of x^2, over the variance of x^2. The result
    is the median over chains of the maximum over coordinates.
    """
    max_bias = np.zeros(values.shape[1:])
    draw_counts = np.arange(1, values.shape[2] + 1)
    for x, marginal in zip(values, marginals, strict=True):
        error = np.cumsum(x**2, axis=1) / draw_counts - (marginal.mean**2 + marginal.sd**2)
        max_bias = np.maximum(max_bias, (error / marginal.sd_of_square) ** 2)
    return np.asarray(np.median(max_bias, axis=0))


def count_draws_to_low_bias(biases: Floats) -> float:
    """Return the draw count from which b^2 stays low, or NaN if the last value is not low."""
    high_indices = np.flatnonzero(~(biases < LOW_BIAS_THRESHOLD))
    draw_count = 1
    if high_indices.size:
        draw_count = int(high_indices[-1]) + 2
    if draw_count > len(biases):
        return math.nan
    return draw_count
