"""Chains that never move in some direction, or that stick."""

import itertools

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.core.errors import format_names
from mcparity.samplers.faults import Fault
from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds
from mcparity.validation.diagnostics.probe import run_probe
from mcparity.validation.solved_case import SolvedCase

FROZEN_SPREAD = 1e-9  # Steps this flat in some direction are flat up to rounding.
MIN_MOVES = 100  # Per coordinate. A random scan misses one with a chance of e^-100.
# The longest repeat over (mean repeat x ln moves). Correct random walks stay under 3.
MAX_REPEAT_RATIO = 10.0
MIN_TRAPPED_CHAINS = 3  # Of those that start in the far tails.
_MIN_PROBE_STEPS = 400


class FrozenChainsFault(Fault):
    """Chains that are frozen in a way that too large a step or too small an ensemble explains."""


def require_movement(
    chains: ChainRunner,
    draws: Draws,
    solved: SolvedCase,
    calls_per_draw: float,
    rng: np.random.Generator,
) -> None:
    """Raise a Fault if neither `draws` nor new chains from exact draws move in every direction.

    Such a kernel leaves the posterior invariant, but no length of run would explore it.
    """
    moves = collect_moves(draws)
    if _spans_space(moves, solved.reference_points):
        return
    chain_count = thresholds.TRIAL_CHAINS
    step_count = _MIN_PROBE_STEPS
    if moves.size:  # Long enough for twice the moves that `reject_frozen_moves` needs.
        move_rate = moves.shape[1] / (draws.chain_count * draws.step_count)
        total_steps = 2 * MIN_MOVES * len(moves) / max(move_rate, thresholds.MIN_MOVE_RATE)
        total_steps = min(total_steps, thresholds.KERNEL_CALLS / calls_per_draw / 2)
        step_count = max(step_count, int(total_steps / chain_count))
    if probe := run_probe(chains, solved.draw_exact_starts(chain_count, rng), step_count, rng):
        moves = np.hstack([moves, collect_moves(probe)])
        reject_frozen_moves(moves, draws.names, solved.reference_points)


def has_any_move(chains: ChainRunner, solved: SolvedCase, rng: np.random.Generator) -> bool:
    """Return whether one short call from exact draws changes the point of some chain."""
    starts = solved.draw_exact_starts(chains.chain_count, rng)
    return bool(collect_moves(chains.run_from_starts(starts, _MIN_PROBE_STEPS, rng)).size)


def collect_moves(draws: Draws) -> Floats:
    """Return the steps `[dim, k]` in which some coordinate changed."""
    steps = np.diff(draws.points, axis=2).reshape(len(draws.names), -1)
    return steps[:, steps.any(axis=0)]


def reject_frozen_moves(moves: Floats, names: tuple[str, ...], reference_points: Floats) -> None:
    """Raise a Fault if `moves[dim, k]` are numerous enough to show that a direction is missing."""
    if not moves.size:
        raise FrozenChainsFault(
            "frozen",
            "The chains never move, even when started from draws of the posterior.",
            "Accept in log space: exp() of a log density underflows to 0 on large data. Check "
            "also that the step is not huge, and that each draw is stored as a copy.",
        )
    move_counts = np.count_nonzero(moves, axis=1)
    frozen_names = list(itertools.compress(names, move_counts == 0))
    if frozen_names and move_counts[move_counts > 0].mean() >= MIN_MOVES:
        reason = (
            f"The chains never move in {format_names(frozen_names)}, even from draws of the "
            "posterior."
        )
        raise Fault("frozen", reason, "Check that every coordinate is updated.")
    if moves.shape[1] >= MIN_MOVES * len(moves) and not _spans_space(moves, reference_points):
        reason = "The chains move along one line or plane only, and can never leave it."
        advice = "Draw a separate random number for each coordinate."
        raise FrozenChainsFault("frozen", reason, advice)


def _spans_space(moves: Floats, reference_points: Floats) -> bool:
    """Test the rank in units of the posterior, so that following a narrow ridge does not count."""
    sds = reference_points.std(axis=1, keepdims=True)
    cholesky = np.linalg.cholesky(np.atleast_2d(np.corrcoef(reference_points)))
    whitened = np.linalg.solve(cholesky, moves / sds)
    lengths = np.abs(whitened).max(axis=0)  # A norm would underflow where a chain sinks to a bound.
    is_usable = (lengths > 0) & (lengths < np.inf)
    spreads = np.linalg.svd(whitened[:, is_usable] / lengths[is_usable], compute_uv=False)
    return len(spreads) == len(moves) and bool(spreads[-1] >= FROZEN_SPREAD * spreads[0])


def is_sticky(chains: ChainRunner) -> bool:
    """Return whether some chain repeats one draw for far longer than its move rate explains."""
    statistics = chains.move_statistics
    move_counts = statistics.move_counts + 1
    expected_length = statistics.step_count / move_counts * np.log(move_counts)
    return bool((statistics.max_run_lengths > MAX_REPEAT_RATIO * expected_length).any())


def is_trapped(
    chains: ChainRunner, solved: SolvedCase, move_rate: float, rng: np.random.Generator
) -> bool:
    """Return whether chains stay in the outermost 0.1% of a coordinate or of the log density."""
    points = solved.reference_points
    orders = np.argsort(np.vstack([points, -points, solved.compute_log_density(points)]), axis=1)
    starts = points[:, np.unique(orders[:, : max(2, points.shape[1] // 1000)])].T
    step_count = int(np.clip(MAX_REPEAT_RATIO / max(move_rate, 1e-9), 2, 2000))
    probe = run_probe(chains, starts, step_count, rng)
    if probe is None:
        return False
    is_unmoved = (probe.values == starts[:, None]).all(axis=(1, 2))
    return int(is_unmoved.sum()) >= MIN_TRAPPED_CHAINS
