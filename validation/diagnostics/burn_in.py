"""Detect burn-in that remains in a file: chains that start far from their stationary range."""

from collections.abc import Mapping

import numpy as np

from mcparity.core.draws import Draws
from mcparity.validation.records import Marginal

BURN_IN_SDS = 1.0  # Burn-in starts this far beyond the reference's 0.1% or 99.9% quantile.


def detect_burn_in(
    draws: Draws, marginals: Mapping[str, Marginal], is_in_agreement: bool
) -> tuple[int, bool]:
    """Return the draws to drop per chain, and whether the burn-in exceeds half of a chain.

    If `is_in_agreement` with the reference, a single distant start is attributed to chance.
    """
    step_count = draws.step_count
    starts_far = np.zeros(draws.chain_count, bool)
    arrival_steps = np.zeros(draws.chain_count)
    for name, values in draws.columns.items():
        marginal = marginals[name]
        second_half = values[:, step_count // 2 :]
        margin = BURN_IN_SDS * marginal.sd
        low = min(second_half.min(), marginal.edges[0])
        high = max(second_half.max(), marginal.edges[-1])
        starts_far |= (values[:, 0] < low - margin) | (values[:, 0] > high + margin)
        bulk_range = np.quantile(values[:, -(step_count // 4) :], [0.1, 0.9])
        is_in_bulk = (bulk_range[0] <= values) & (values <= bulk_range[1])
        entry_steps = np.where(is_in_bulk.any(axis=1), is_in_bulk.argmax(axis=1), step_count)
        arrival_steps = np.maximum(arrival_steps, entry_steps)
    min_far_chains = 2 if is_in_agreement else 1
    if starts_far.sum() < min(min_far_chains, draws.chain_count):
        return 0, False
    last_arrival = arrival_steps[starts_far].max()
    burn_in = min(10 * int(np.ceil(0.2 * last_arrival + 1)), step_count // 2)
    return burn_in, bool(last_arrival > step_count // 2)
