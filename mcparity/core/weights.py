"""Normalisation and resampling of importance weights."""

import numpy as np

from mcparity.core.arrays import Floats, Ints

WEIGHT_COLUMN = "weight"
LOG_WEIGHT_COLUMN = "log_weight"


def normalise_weights(log_weights: Floats) -> Floats:
    """Convert `log_weights` to weights that sum to 1 along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def resample_indices(weights: Floats, rng: np.random.Generator) -> Ints:
    """Return `len(weights)` indices by systematic resampling.

    The indices are sorted, so a draw of high weight repeats as it would after a rejection.
    """
    cumulative_weights = weights.cumsum()
    count = len(weights)
    points = (np.arange(count) + rng.random()) / count * cumulative_weights[-1]
    return np.asarray(np.searchsorted(cumulative_weights, points, "right"))
