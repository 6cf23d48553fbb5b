"""Resampled particles: rows that repeat far apart, and so look independent when they are not."""

from collections.abc import Mapping

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.validation.records import Marginal
from mcparity.validation.statistics.rounding import MIN_CONTINUOUS_LEVELS, Rounding

MIN_DUPLICATE_RATIO = 5.0  # Duplicates count if this many times as frequent as ties by rounding.

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MAX_DUPLICATE_SHARE = 0.1  # This share of the rows may repeat, and still not count as resampled.


def group_duplicate_rows(draws: Draws, marginals: Mapping[str, Marginal]) -> Draws:
    """Make equal rows adjacent, so that autocorrelation counts them like rejections.

    A Markov chain's repeats are already adjacent, and `draws` is then returned unchanged. The
    quantities in `marginals` determine how many ties are due to rounding.
    """
    columns = draws.columns
    row_hashes = np.zeros(draws.chain_count * draws.step_count, np.uint64)
    for values in columns.values():
        row_hashes = row_hashes * _HASH_MULTIPLIER + values.view(np.uint64).ravel()
    visits = np.sort(row_hashes[np.append(True, row_hashes[1:] != row_hashes[:-1])])
    counts = np.diff(np.flatnonzero(np.concatenate([[True], visits[1:] != visits[:-1], [True]])))
    if len(counts) > (1 - _MAX_DUPLICATE_SHARE) * len(visits):
        return draws
    # The duplicates per visit. The most frequent rows are trimmed, as they may lie on a bound.
    retained_count = int((1 - _MAX_DUPLICATE_SHARE) * len(visits))
    mean_duplicate_count = np.sort(np.repeat(counts - 1, counts))[:retained_count].mean()
    tie_probability = min(
        _estimate_tie_probability(columns[name], marginals[name]) for name in marginals
    )
    if mean_duplicate_count <= MIN_DUPLICATE_RATIO * tie_probability * len(visits):
        return draws
    # Each group takes the index of a random member. The first index would put large groups first.
    shuffled = np.random.default_rng(0).permutation(len(row_hashes))
    _, member, group = np.unique(row_hashes[shuffled], return_index=True, return_inverse=True)
    order = shuffled[np.argsort(shuffled[member][group], kind="stable")]
    return draws.take_rows(order.reshape(draws.chain_count, -1))


def _estimate_tie_probability(values: Floats, marginal: Marginal) -> float:
    """Return a high estimate of the probability that two independent draws round alike."""
    if len(np.unique(values)) < MIN_CONTINUOUS_LEVELS:
        return 1.0
    quantiles = np.array(marginal.quantiles)
    with np.errstate(divide="ignore", invalid="ignore"):
        resolutions = Rounding.from_values(values).get_resolution(quantiles[1:])
        shares = resolutions / np.diff(quantiles) / len(quantiles)
    return float(np.fmin(shares, 1.0).mean())
