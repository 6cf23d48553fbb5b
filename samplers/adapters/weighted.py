"""Resample the output of a function that returns `(draws, log_weights)`, as SMC does."""

from collections.abc import Callable
from typing import Any
from zlib import crc32

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.weights import normalise_weights, resample_indices
from mcparity.samplers.faults import Fault, validate_shape

# The limit on consecutive calls with zero total weight. A short call may miss the support.
_MAX_EMPTY_CALLS = 100


def has_weights(result: Any, dim: int) -> bool:
    """Return whether `result` is a pair `(draws, log_weights)`, as opposed to two draws."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        return False
    try:
        draws_shape = np.shape(result[0])
        weights_shape = np.shape(result[1])
    except ValueError:
        return False
    is_table = len(draws_shape) == 2 or (dim == 1 and draws_shape != (1,))
    return is_table and len(weights_shape) == 1 and draws_shape[:1] == weights_shape


def collect_resampled_draws(
    result: Any, run_chain: Callable[[], Any], shape: tuple[int, ...], warmup: int
) -> tuple[Floats, Floats, list[Floats]]:
    """Resample weighted results until there are `shape[0]` draws of equal weight.

    Parameters
    ----------
    result
        The first `(draws, log_weights)`. It may have any number of rows, as in nested sampling.
    run_chain
        Returns a further result, and is called while there are too few rows.
    shape
        `(steps, dim)`.
    warmup
        The number of leading rows to drop from each result.

    Returns
    -------
    tuple
        The draws, their positions, and each call's log weights. A position is the index of the
        draw's call, plus its row as a fraction of that call.
    """
    steps, dim = shape
    segments: list[Floats] = []
    positions = []
    log_weights_by_call = []
    draw_count = 0
    empty_call_count = 0
    while True:
        draws, log_weights = _validate_weighted_result(result, dim)
        draws = draws[warmup:]
        log_weights = log_weights[warmup:]
        if log_weights.max(initial=-np.inf) > -np.inf:
            rows = _resample_rows(draws, log_weights)
            positions.append(len(segments) + rows / len(draws))
            segments.append(draws[rows])
            log_weights_by_call.append(log_weights)
            draw_count += len(draws)
            empty_call_count = 0
        else:
            empty_call_count += 1
        if empty_call_count == _MAX_EMPTY_CALLS:
            advice = "Keep the weights as logs, and propose inside the support."
            raise Fault(
                "bad-draws", f"In {empty_call_count} calls, no draw had any weight.", advice
            )
        if draw_count >= steps:
            break
        result = run_chain()
    return np.concatenate(segments)[:steps], np.concatenate(positions)[:steps], log_weights_by_call


def _validate_weighted_result(result: Any, dim: int) -> tuple[Floats, Floats]:
    if not has_weights(result, dim):
        advice = "Return (draws, log_weights) from every call, with one weight for each row."
        raise Fault("bad-draws", "The sampler returned weights from some calls only.", advice)
    log_weights = validate_shape(result[1], (len(result[1]),), "(rows,)")
    if not (log_weights < np.inf).all():
        advice = "Give a draw outside the support the log weight -inf. Look for inf minus inf."
        raise Fault("bad-draws", "Some log weights are NaN or +inf.", advice)
    return validate_shape(result[0], (len(log_weights), dim), "(rows, target.dim)"), log_weights


def _resample_rows(draws: Floats, log_weights: Floats) -> Ints:
    """Return resampled row indices, after a shuffle, since the rows may be sorted.

    The seed is a checksum of `draws`, so identical calls stay identical and are detected as copies.
    """
    rng = np.random.default_rng(crc32(np.ascontiguousarray(draws)))
    order = rng.permutation(len(draws))
    return np.asarray(order[resample_indices(normalise_weights(log_weights)[order], rng)])
