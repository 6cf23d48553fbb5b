"""Weighted draws: their diagnostics, and how they become chains of equal weight."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.arviz import load_array_stats
from mcparity.core.draws import Draws
from mcparity.core.weights import (
    LOG_WEIGHT_COLUMN,
    normalise_weights,
    resample_indices,
)
from mcparity.validation.records import WeightDiagnostics
from mcparity.validation.settings import create_rng
from mcparity.validation.thresholds import RELAXED_ESS

_MIN_DISTINCT_WEIGHTS = 30  # For a Pareto fit.
_DEGENERATE_ESS_SHARE = 0.1  # An ESS under this share of the rows means that a few dominate.


def convert_to_log_weights(values: Floats, kind: str) -> Floats | None:
    """Return log weights, or None if a weight is negative or undefined or a chain's are all 0."""
    with np.errstate(all="ignore"):
        log_weights = values if kind == LOG_WEIGHT_COLUMN else np.log(values)
    if not np.isfinite(log_weights.max(axis=1)).all():
        return None
    return log_weights


def resample_draws(draws: Draws, seed: int) -> Draws:
    """Resample each chain to equal weights. Unweighted `draws` are returned unchanged."""
    if draws.log_weights is None:
        return draws
    rng = create_rng(seed, "resampling")
    weights = normalise_weights(draws.log_weights)
    rows = [
        chain * draws.step_count + resample_indices(chain_weights, rng)
        for chain, chain_weights in enumerate(weights)
    ]
    return replace(draws, log_weights=None).take_rows(np.array(rows))


def compute_kish_ess(call_log_weights: Iterable[Floats]) -> float:
    """Return Kish's ESS, from one array of log weights per sampler call."""
    return float(1 / np.sum(_normalize_call_weights(call_log_weights) ** 2))


def diagnose_weights(call_log_weights: Sequence[Floats] | Floats) -> WeightDiagnostics:
    """Return the weight diagnostics, from one array of log weights per sampler call."""
    if not len(call_log_weights):
        return WeightDiagnostics()
    shares = _normalize_call_weights(call_log_weights)
    ess = compute_kish_ess(call_log_weights)
    pareto_k = _estimate_tail_shape(shares)
    row_count = sum(map(len, call_log_weights))
    if math.isnan(pareto_k) and ess < min(RELAXED_ESS, _DEGENERATE_ESS_SHARE * row_count):
        # No tail could be fitted, because all but a few weights are negligible.
        pareto_k = math.inf
    return WeightDiagnostics(len(call_log_weights), ess, pareto_k, float(shares.max()))


def _estimate_tail_shape(shares: Floats) -> float:
    """Return the Pareto k, or NaN if the largest weights are too few or all equal."""
    if len(np.unique(shares)) < _MIN_DISTINCT_WEIGHTS:
        return math.nan
    try:
        with warnings.catch_warnings(action="ignore"):
            return float(load_array_stats().pareto_khat(shares[None], r_eff=1.0, tail="right"))
    except ValueError:  # Before 1.4, ArviZ refuses the flat tail of truncated weights.
        return math.nan


def _normalize_call_weights(call_log_weights: Iterable[Floats]) -> Floats:
    """Return the positive normalised weights. Each call counts in proportion to its draws."""
    call_weights = [
        normalise_weights(log_weights) * len(log_weights) for log_weights in call_log_weights
    ]
    shares = np.concatenate(call_weights) / sum(map(len, call_weights))
    return shares[shares > 0]


def compute_pareto_k(draws: Draws) -> float:
    """Return the effective Pareto k of the weights of `draws`."""
    log_weights = () if draws.log_weights is None else draws.log_weights
    return diagnose_weights(log_weights).effective_pareto_k
