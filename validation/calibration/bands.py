"""Simultaneous bands for the ECDF of uniform ranks (Säilynoja, Bürkner and Vehtari 2022)."""

from functools import cache

import numpy as np
import scipy  # Its `stats` takes half a second, and loads on first use.

from mcparity.core.arrays import Floats


@cache
def compute_simultaneous_band(
    simulation_count: int, rank_count: int, false_alarm_rate: float
) -> tuple[Floats, Floats]:
    """Return the lower and upper limits on the number of simulations at or below each rank.

    With uniform ranks, the whole ECDF stays within the limits with a probability of at least
    `1 - false_alarm_rate`, computed exactly.
    """
    levels = np.arange(1, rank_count + 1) / rank_count

    def compute_pointwise_band(rate: float) -> tuple[Floats, Floats]:
        limits = scipy.stats.binom.ppf([[rate / 2], [1 - rate / 2]], simulation_count, levels)
        limits[:, -1] = simulation_count
        return limits[0], limits[1]

    # Bisect for the pointwise rate. Bonferroni's rate always has sufficient coverage.
    lower_rate = false_alarm_rate / rank_count
    upper_rate = false_alarm_rate
    for _ in range(10):
        middle_rate = float(np.sqrt(lower_rate * upper_rate))
        coverage = _compute_coverage(simulation_count, *compute_pointwise_band(middle_rate))
        if coverage >= 1 - false_alarm_rate:
            lower_rate = middle_rate
        else:
            upper_rate = middle_rate
    return compute_pointwise_band(lower_rate)


def _compute_coverage(simulation_count: int, lower: Floats, upper: Floats) -> float:
    """Return the probability that the ECDF counts stay between `lower` and `upper`.

    The counts per rank are independent Poisson variables, conditioned on their sum.
    """
    rate = simulation_count / len(lower)
    increment_pmf = scipy.stats.poisson.pmf(np.arange(int(rate + 12 * rate**0.5 + 20)), rate)
    probabilities = np.ones(1)
    offset = 0
    for low, high in zip(lower.astype(int), upper.astype(int), strict=True):
        probabilities = np.convolve(probabilities, increment_pmf)[low - offset : high - offset + 1]
        offset = low
    return float(probabilities.sum() / scipy.stats.poisson.pmf(simulation_count, simulation_count))
