"""Choose the later window for a step that keeps state, and so may follow a schedule.

Windows of such a chain have the same law only at the same phase of the schedule.
"""

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.geweke.quantities import TrackedQuantities
from mcparity.validation.geweke.replicates import DrawSchedule, JointSimulator

# A multiple of every period up to 6, and of 10, 12, 15, 20 and 30. It also lets a stale cache age.
_MIN_OFFSET = 60
_MAX_OFFSET = 2 * _MIN_OFFSET  # Every period up to this has a multiple in the range.
_CHAIN_COUNT = 100
# Of 100 chains. Two steps with equal rates give this many moves and none with a chance under 1e-5.
_MIN_MOVE_COUNT = 15


def has_schedule(move_counts: Floats) -> bool:
    """Return whether `move_counts[draw, quantity]`, over 100 chains, depends on the draw."""
    return _has_move_mismatch(move_counts.min(axis=0), move_counts.max(axis=0))


def select_offset(
    simulator: JointSimulator, quantities: TrackedQuantities, rng: np.random.Generator
) -> tuple[int, bool] | None:
    """Find the step at which the pattern of moves repeats.

    Returns
    -------
    tuple of int and bool, or None
        That step, and whether the first value must be skipped because it repeats the start.
        None if the pattern does not repeat.
    """
    schedule = DrawSchedule(1 + _MAX_OFFSET + _MIN_OFFSET)
    move_counts = np.zeros((schedule.draw_count, len(quantities.names)))
    for _ in range(_CHAIN_COUNT):
        values = quantities.compute_values(
            simulator.simulate_replicates(1, schedule, rng).elements[0]
        )
        move_counts += np.abs(quantities.compute_signs(values[1:], values[:-1]))
    skips_first = not move_counts[0].any()
    move_counts = move_counts[int(skips_first) :]
    for offset in range(_MIN_OFFSET, _MAX_OFFSET + 1):
        shifted_counts = move_counts[offset : offset + _MIN_OFFSET]
        if not _has_move_mismatch(move_counts[:_MIN_OFFSET], shifted_counts):
            return offset, skips_first
    return None


def _has_move_mismatch(first_counts: Floats, second_counts: Floats) -> bool:
    has_no_moves = np.minimum(first_counts, second_counts) == 0
    has_many_moves = np.maximum(first_counts, second_counts) >= _MIN_MOVE_COUNT
    return bool((has_no_moves & has_many_moves).any())
