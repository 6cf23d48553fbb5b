"""Choose the products to test, so that every quantity and every feature is in some of them.

All products would cost quadratic time. The choice uses the pilot alone, which is independent of
the replicates, so it leaves the bound on false alarms intact.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from mcparity.core.arrays import Floats, Ints
from mcparity.validation.geweke.quantities import TrackedQuantities

# All products of this many quantities and features are tested, related in the pilot or not.
_DENSE_QUANTITIES = 48
_DENSE_FEATURES = 96
_FEATURES_PER_QUANTITY = 4  # A group's mean, spread and products may each matter.
_FALSE_RELATION_RATE = 1e-4  # The probability of linking any unrelated quantity and feature.
_CHUNK_SIZE = 256  # Rows of a correlation matrix that are in memory at once.


@dataclass(frozen=True)
class ContrastLinks:
    """Each array is `[2, link]`."""

    feature_links: Ints  # A quantity and a feature.
    dependent_links: Ints  # The `feature_links` that the pilot shows to be dependent.
    quantity_pairs: Ints  # Two quantities, at least one outside `TrackedQuantities.core_columns`.


def select_links(
    quantities: TrackedQuantities, prior: Floats, features: Floats, ranks: Floats
) -> ContrastLinks:
    """Link each quantity and feature with the partners that correlate most with it.

    Parameters
    ----------
    quantities
        The tracked quantities, whose core columns are already paired with each other.
    prior, features
        Scores of the quantities and features, `[draw, column]`, in the joint distribution.
    ranks
        Ranks of the true values in some chains, which carry the posterior's correlations.

    Returns
    -------
    ContrastLinks
        The products to test.
    """
    feature_links, dependent_links = _link_features(quantities, prior, features)
    non_core_columns = np.setdiff1d(np.flatnonzero(quantities.is_varying), quantities.core_columns)
    pairs = [np.array([non_core_columns, non_core_columns - 1])]
    for table in (prior, ranks):
        standardized = _standardize_columns(table)
        for start in range(0, len(non_core_columns), _CHUNK_SIZE):
            chunk = non_core_columns[start : start + _CHUNK_SIZE]
            strengths = np.abs(standardized[:, chunk].T @ standardized)
            strengths[np.arange(len(chunk)), chunk] = -1
            pairs.append(np.array([chunk, strengths.argmax(axis=1)]))
    return ContrastLinks(
        feature_links, dependent_links, np.unique(np.sort(np.hstack(pairs), axis=0), axis=1)
    )


def _link_features(
    quantities: TrackedQuantities, prior: Floats, features: Floats
) -> tuple[Ints, Ints]:
    feature_count = features.shape[1]
    if not feature_count:
        return np.empty((2, 0), np.int64), np.empty((2, 0), np.int64)
    dense = np.meshgrid(
        quantities.core_columns[:_DENSE_QUANTITIES], np.arange(min(feature_count, _DENSE_FEATURES))
    )
    links = [np.reshape(dense, (2, -1))]
    dependent_links = []
    varying = np.flatnonzero(quantities.is_varying)
    min_z = -ndtri(_FALSE_RELATION_RATE / (8 * len(varying) * feature_count))
    feature_tables = [_standardize_columns(features), _standardize_columns(np.abs(features))]
    max_strengths = np.full(feature_count, -1.0)
    best_quantities = np.zeros(feature_count, np.int64)
    for start in range(0, len(varying), _CHUNK_SIZE):
        chunk = varying[start : start + _CHUNK_SIZE]
        tables = [
            _standardize_columns(prior[:, chunk]),
            _standardize_columns(np.abs(prior[:, chunk])),
        ]
        strengths = np.max([_compute_z(a, b) for a in tables for b in feature_tables], axis=0)
        best = np.argsort(-strengths, axis=1)[:, :_FEATURES_PER_QUANTITY]
        selected = np.array([chunk.repeat(best.shape[1]), best.ravel()])
        links.append(selected)
        dependent_links.append(selected[:, np.take_along_axis(strengths, best, 1).ravel() > min_z])
        is_better = strengths.max(axis=0) > max_strengths
        best_quantities[is_better] = chunk[strengths.argmax(axis=0)][is_better]
        max_strengths = np.maximum(max_strengths, strengths.max(axis=0))
    links.append(np.array([best_quantities, np.arange(feature_count)]))
    dependent_links.append(links[-1][:, max_strengths > min_z])
    return np.unique(np.hstack(links), axis=1), np.hstack(dependent_links)


def _standardize_columns(table: Floats) -> np.ndarray:
    return np.asarray((table - table.mean(0)) / np.maximum(table.std(0), 1e-9), np.float32)


def _compute_z(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return self-normalised covariances, which a coincidence of two rare values cannot inflate."""
    variances = np.maximum(np.square(left).T @ np.square(right), len(left))
    return np.asarray(np.abs(left.T @ right) / np.sqrt(variances))
