"""Is a sampler a Markov kernel, whose last draw is its whole state? A replay tells, exactly.

It runs once without a break. On the same seed it then stops part of the way, and starts again from
its last draw with the same generator. Hidden state, a warm-up or anything learned from `start`
changes the draws that follow. So does noise drawn in advance, so a mismatch is no fault.
"""

import numpy as np
from numpy.random import default_rng

from mcparity.core.arrays import Floats
from mcparity.samplers.faults import Fault
from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds
from mcparity.validation.diagnostics.probe import run_probe
from mcparity.validation.thresholds import SHORT_CALL_STEPS

REPLAY_COUNT = 48  # A two-valued hidden state escapes with a chance of 4e-15.
LONG_REPLAY_STEPS = 300  # Enough for a slightly different kernel to accept differently once.
REPLAY_TOLERANCE = 1e-6  # In sds: far above rounding, and far below any step.
STALE_REPLAYS = 12  # Rejections that must change the next step.


def has_no_hidden_state(chains: ChainRunner, points: Floats, rng: np.random.Generator) -> bool:
    """Return whether short replays from `points[dim, k]` all match.

    It takes many, since a state such as a direction may return to its first value.
    """
    if not chains.sampler.can_restart or chains.problem.meter.log_weights:
        return False
    if chains.traits.markov or chains.traits.warmup:
        return chains.traits.markov
    break_steps = rng.integers(1, 2 * thresholds.INVARIANCE_STEPS, REPLAY_COUNT).tolist()
    return all(
        _is_replayable(chains, points, steps, SHORT_CALL_STEPS, rng) for steps in break_steps
    )


def has_no_warmup(
    chains: ChainRunner, points: Floats, step_count: int, rng: np.random.Generator
) -> bool:
    """Return whether, after `step_count` steps, it is still the kernel that it was at the start."""
    return chains.traits.markov or _is_replayable(
        chains, points, step_count, LONG_REPLAY_STEPS, rng
    )


def reject_stale_state(chains: ChainRunner, points: Floats, rng: np.random.Generator) -> None:
    """Raise a Fault if a function has hidden state after each rejection, and none after a move.

    Valid hidden state, such as a momentum or a direction, outlasts a move. State that a move always
    clears was left by the rejected proposal, and can bias a run too little to be seen.
    """
    stale_count = 0
    for _ in range(2 * STALE_REPLAYS):
        start, seed = _draw_starts_and_seed(points, 1, rng)
        steps = _count_steps_to_rejection(chains, start, seed)
        if not (steps and _is_replay_identical(chains, start, seed, steps + 1, SHORT_CALL_STEPS)):
            return
        stale_count += not _is_replay_identical(chains, start, seed, steps, SHORT_CALL_STEPS)
        if stale_count == STALE_REPLAYS:
            raise Fault(
                "stale",
                "A rejected proposal changes its next step. Restarted from its last draw on the "
                f"same seed, it went on differently after {stale_count} rejections, and never "
                "after a move.",
                "After a rejection, keep the current point's own gradient and log density. Look "
                "for an array that the proposal updates in place.",
            )


def _count_steps_to_rejection(chains: ChainRunner, start: Floats, seed: int) -> int:
    """Return the steps up to the first rejection that a move follows, or 0 if there is none."""
    draws = run_probe(chains, start, thresholds.PILOT_STEPS, default_rng(seed))
    if draws is None:
        return 0
    has_moved = np.diff(draws.values[0], axis=0).any(axis=1)
    step_counts = np.flatnonzero(~has_moved[:-1] & has_moved[1:]) + 2
    return int(next(iter(step_counts), 0))


def _draw_starts_and_seed(
    points: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, int]:
    return points[:, rng.integers(points.shape[1], size=count)].T, int(rng.integers(2**63))


def _is_replayable(
    chains: ChainRunner,
    points: Floats,
    steps_before: int,
    steps_after: int,
    rng: np.random.Generator,
) -> bool:
    chain_count = chains.chain_count if chains.traits.continues else 1
    starts, seed = _draw_starts_and_seed(points, chain_count, rng)
    return _is_replay_identical(chains, starts, seed, steps_before, steps_after)


def _is_replay_identical(
    chains: ChainRunner, starts: Floats, seed: int, steps_before: int, steps_after: int
) -> bool:
    rng = default_rng(seed)
    unbroken = run_probe(chains, starts, steps_after, default_rng(seed), steps_before)
    first_part = unbroken and run_probe(chains, starts, steps_before, rng)
    resumed = first_part and run_probe(chains, first_part.values[:, -1], steps_after, rng)
    if unbroken is None or resumed is None:
        return False
    # A sampler that works on another scale rounds its state on the way out and in.
    tolerance = REPLAY_TOLERANCE * chains.problem.modes.scale
    return bool((np.abs(unbroken.values - resumed.values) <= tolerance).all())
