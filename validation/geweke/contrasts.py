"""Contrasts between a chain's start and its later draws, whose mean is 0 for a correct kernel.

A chain starts at the parameters that made its data, which are an exact draw of that posterior. An
invariant kernel then makes the chain stationary, so any window of draws has the law of the first.
That needs no reversibility, and so holds for systematic sweeps too. A draw's rank within its window
measures it against the posterior's own width, however narrow that is beside the prior.

A step with internal state has a single later window, at the offset that `timing.py` selects.
"""

from dataclasses import dataclass, fields

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.validation.geweke.features import TRANSFORM_COUNT, DataScores
from mcparity.validation.geweke.links import ContrastLinks
from mcparity.validation.geweke.quantities import TrackedQuantities
from mcparity.validation.geweke.replicates import DrawSchedule, Replicates
from mcparity.validation.statistics.sequential import ContrastSums

WINDOW_LENGTH = 4  # A draw is ranked among this many that follow.
LATER_DRAW_INDICES = (2, 3, 4)  # The draws that are compared with the start.
DRAWS_PER_REPLICATE = WINDOW_LENGTH + LATER_DRAW_INDICES[-1]
MEASURES = ("level", "spread", "drift")
PRIOR_BIN_COUNT = 10
# Halved, so that a contrast lies in [-1, 1].
_WEIGHTS = np.array([1, *[-1 / len(LATER_DRAW_INDICES)] * len(LATER_DRAW_INDICES)]) / 2
_CHUNK_SIZE = 1024  # Links whose products are in memory at once.


@dataclass(frozen=True)
class ContrastTotals:
    """Sums over replicates. A contrast is the first draw's value minus that of the later draws."""

    replicate_count: int
    marginal_sums: ContrastSums  # `[measure, quantity or array]`
    pair_sums: ContrastSums  # `[factor, factor]`: the core quantities' levels, then the spreads.
    linked_pair_sums: ContrastSums  # `[link]`
    data_product_sums: ContrastSums  # `[level or spread, transform, link]`
    move_share_sums: Floats  # `[quantity]`: the share of draws that differ from the one before.
    moving_chain_counts: Floats  # `[quantity]`: the chains in which it moves at all.
    distinct_start_counts: Floats  # `[quantity]`: the starts that differ from the pilot's first.
    rank_counts: Floats  # `[first or later, quantity, rank]`: counts, for plots.
    prior_bin_counts: Floats  # `[first or last, quantity, bin]`: the same, of prior quantiles.

    def __add__(self, other: "ContrastTotals") -> "ContrastTotals":
        return ContrastTotals(
            *(getattr(self, f.name) + getattr(other, f.name) for f in fields(self))
        )


def compute_ranks(quantities: TrackedQuantities, values: Floats, draw_index: int) -> Floats:
    """Return the rank of draw `draw_index` among the next WINDOW_LENGTH draws, from -1 to 1."""
    window = values[:, draw_index + 1 : draw_index + 1 + WINDOW_LENGTH]
    return np.asarray(quantities.compute_signs(values[:, [draw_index]], window).mean(axis=1))


def compute_totals(
    replicates: Replicates,
    schedule: DrawSchedule,
    quantities: TrackedQuantities,
    data_scores: DataScores,
    links: ContrastLinks,
) -> ContrastTotals:
    """Sum every contrast over `replicates`, which were made with `schedule`."""
    values = quantities.compute_values(replicates.elements)
    later_indices: tuple[int, ...] = LATER_DRAW_INDICES
    if schedule.late_steps:
        later_indices = (DRAWS_PER_REPLICATE + 1,) * len(LATER_DRAW_INDICES)
    ranks = np.array([compute_ranks(quantities, values, draw) for draw in (0, *later_indices)])
    scores = quantities.scores(values)
    if not schedule.is_stationary:
        ranks = scores[:, [0, *later_indices]].swapaxes(0, 1)
    level = np.tensordot(_WEIGHTS, ranks, 1)
    spread = np.tensordot(_WEIGHTS, 2 * ranks**2, 1)
    drift = (scores[:, 0] - scores[:, LATER_DRAW_INDICES[-1] :].mean(axis=1)) / 2
    marginal_contrasts = np.stack([level, spread, drift], axis=1)
    spreads = quantities.append_array_means(2 * ranks**2 - 1)
    factors = [
        ranks[..., np.sort(quantities.core_columns)],
        spreads[..., quantities.core_and_array_columns],
    ]
    products = ranks[..., links.quantity_pairs[0]] * ranks[..., links.quantity_pairs[1]]
    moves = np.abs(quantities.compute_signs(values[:, 1:], values[:, :-1]))
    return ContrastTotals(
        len(values),
        ContrastSums.from_contrasts(quantities.append_array_means(marginal_contrasts)),
        ContrastSums.from_pairs(np.dstack(factors), _WEIGHTS),
        ContrastSums.from_contrasts(np.tensordot(_WEIGHTS, products, 1)),
        _sum_data_products(
            marginal_contrasts[:, :2],
            data_scores.compute_transforms(replicates.data),
            links.feature_links,
        ),
        moves[:, :DRAWS_PER_REPLICATE].mean(axis=1).sum(axis=0),
        moves.max(axis=1).sum(axis=0),
        np.abs(quantities.compute_signs(values[:, 0], quantities.first_draw)).sum(axis=0),
        np.array([_count_bins(ranks[t], WINDOW_LENGTH + 1) for t in (0, -1)]),
        np.array([_count_bins(scores[:, t], PRIOR_BIN_COUNT) for t in (0, -1)]),
    )


def _sum_data_products(contrasts: Floats, features: Floats, links: Ints) -> ContrastSums:
    """Multiply `contrasts[replicate, measure, quantity]` by `features[replicate, transform, :]`."""
    by_quantity = np.ascontiguousarray(contrasts.transpose(2, 1, 0))
    by_feature = np.ascontiguousarray(features.transpose(2, 0, 1))
    sums = np.empty((2, links.shape[1], contrasts.shape[1], TRANSFORM_COUNT))
    for start in range(0, links.shape[1], _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        left = by_quantity[links[0, chunk]]
        right = by_feature[links[1, chunk]]
        sums[0, chunk] = left @ right
        sums[1, chunk] = np.square(left) @ np.square(right)
    return ContrastSums(*sums.transpose(0, 2, 3, 1))


def _count_bins(scores: Floats, bin_count: int) -> Floats:
    """For each column of scores from -1 to 1, return a histogram."""
    indices = np.minimum((scores + 1) / 2 * bin_count, bin_count - 1).astype(np.int64)
    return np.asarray((indices[..., None] == np.arange(bin_count)).sum(axis=0), np.float64)
