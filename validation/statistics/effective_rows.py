"""Dependence between rows that their stored order hides from autocorrelation estimates."""

import numpy as np
from scipy.special import chdtri, fdtri

from mcparity.core.arrays import Floats
from mcparity.core.draws import CALL_POSITION, Draws
from mcparity.validation.thresholds import MIN_ESS

# The probability, per quantity, of flagging independent chains as dependent or rows as sorted.
_FALSE_ALARM_RATE = 1e-6
_POSITION_BIN_COUNT = 8


def restore_call_order(draws: Draws) -> Draws:
    """Put a weighted sampler's shuffled rows back in the order in which it returned them.

    Autocorrelation then counts a weighted Markov chain correctly. Rows that the sampler has sorted,
    as nested sampling does, stay shuffled, since their order is no time series.
    """
    positions = draws.statistics.get(CALL_POSITION)
    if positions is None or _has_position_trend(draws, positions % 1):
        return draws
    chain_offsets = draws.step_count * np.arange(draws.chain_count)[:, None]
    return draws.take_rows(chain_offsets + np.argsort(positions, axis=1, kind="stable"))


def _has_position_trend(draws: Draws, fractions: Floats) -> bool:
    """Return whether all chains share a trend along their calls, by analysis of variance."""
    if draws.chain_count < 2:
        return True
    bins = (fractions * _POSITION_BIN_COUNT).astype(np.int64)
    cells = (_POSITION_BIN_COUNT * np.arange(draws.chain_count)[:, None] + bins).ravel()
    cell_count = draws.chain_count * _POSITION_BIN_COUNT
    counts = np.bincount(cells, minlength=cell_count)
    if not counts.all():  # A few rows hold all the weight, as in the last stage of nested sampling.
        return True
    features = [*draws.points, *(np.abs(row - np.median(row)) for row in draws.points)]
    if draws.log_density is not None:
        features.append(draws.log_density)
    degrees_of_freedom = _POSITION_BIN_COUNT - 1
    critical_f = fdtri(
        degrees_of_freedom, degrees_of_freedom * (draws.chain_count - 1), 1 - _FALSE_ALARM_RATE
    )
    for feature in features:
        is_high = (feature > np.median(feature)).ravel()
        means = (np.bincount(cells, is_high, cell_count) / counts).reshape(draws.chain_count, -1)
        means -= means.mean(axis=1, keepdims=True)
        trend = draws.chain_count * np.sum(means.mean(axis=0) ** 2)
        if trend > critical_f * means.var(axis=0, ddof=1).sum():
            return True
    return False


def limit_by_chain_spread(ess: float, values: Floats) -> float:
    """Return `ess`, or the ESS that the chains' means imply if they spread too widely for it.

    `values` is `[chains, draws]`. The spread shows dependence whatever the order of the rows.
    """
    chain_count = len(values)
    if chain_count < 2 or not ess >= MIN_ESS:  # A lower estimate is too rough to test.
        return ess
    variance_of_mean = float(values.mean(axis=1).var(ddof=1)) / chain_count
    critical_ratio = chdtri(chain_count - 1, _FALSE_ALARM_RATE) / (chain_count - 1)
    variance = float(values.var())
    if variance_of_mean * ess > critical_ratio * variance:
        return variance / variance_of_mean
    return ess
