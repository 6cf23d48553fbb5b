"""`Fault`, which ends a run immediately, and the validation of a sampler's output."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcparity.core.arrays import Cube, Floats, Matrix, Vector
from mcparity.core.draws import Draws
from mcparity.core.jit import compile_function

type FaultCause = Literal[
    "model", "raised", "crashed", "protocol", "timeout", "bad-draws", "copies", "frozen", "stale"
]


class Fault(Exception):
    """A sampler error that needs no statistical test, such as a crash or a non-finite draw.

    Parameters
    ----------
    cause
        The category, as stored in the report.
    reason
        What was observed.
    advice
        The user's next step.
    """

    def __init__(self, cause: FaultCause, reason: str, advice: str) -> None:
        super().__init__(reason)
        self.cause = cause
        self.reason = reason
        self.advice = advice

    def __reduce__(self) -> tuple[type["Fault"], tuple[FaultCause, str, str]]:
        return type(self), (self.cause, self.reason, self.advice)


@dataclass(frozen=True)
class MoveStatistics:
    """Each chain's move count and longest run of equal draws, over `step_count` steps."""

    step_count: int
    move_counts: Floats
    max_run_lengths: Floats

    def __add__(self, other: "MoveStatistics") -> "MoveStatistics":
        max_run_lengths = np.maximum(self.max_run_lengths, other.max_run_lengths)
        return MoveStatistics(
            self.step_count + other.step_count,
            self.move_counts + other.move_counts,
            max_run_lengths,
        )

    @property
    def acceptance_rate(self) -> float:
        return float(self.move_counts.mean() / max(self.step_count, 1))


def validate_shape(result: object, shape: tuple[int, ...], axes: str) -> Floats:
    """Convert a sampler's `result` to an array of `shape`, or raise a Fault that names `axes`.

    The last axis may be omitted if its length is 1.
    """
    try:
        draws = np.asarray(result, dtype=np.float64)
    except (TypeError, ValueError):
        draws = np.empty(())
    if draws.shape == shape or (shape[-1] == 1 and draws.shape == shape[:-1]):
        return draws.reshape(shape)
    actual = f"shape {draws.shape}" if draws.ndim else f"a {type(result).__name__}"
    reason = f"The sampler returned {actual}, but its draws must have the shape {axes} = {shape}."
    raise Fault("bad-draws", reason, "Return one row per step, repeats included.")


@compile_function
def _scan_draws(draws: Cube, bounds: Matrix, move_counts: Vector, max_run_lengths: Vector) -> int:
    """Fill in each chain's statistics. Return the flat index of the first invalid value, or -1."""
    chains, steps, dim = draws.shape
    for chain in range(chains):
        move_count = 0
        run_length = 0
        max_run_length = 0
        for step in range(steps):
            has_moved = False
            for i in range(dim):
                value = draws[chain, step, i]
                if not (bounds[0, i] <= value <= bounds[1, i] and abs(value) < np.inf):
                    return int((chain * steps + step) * dim + i)
                has_moved |= value != draws[chain, max(step - 1, 0), i]
            move_count += has_moved
            run_length = 1 if has_moved else run_length + 1
            max_run_length = max(max_run_length, run_length)
        move_counts[chain] = move_count
        max_run_lengths[chain] = max_run_length
    return -1


def inspect_draws(draws: Draws, bounds: Floats) -> MoveStatistics:
    """Return the move statistics, or raise a Fault for a non-finite or out-of-bounds draw."""
    values = np.require(draws.values, np.float64, ["C", "W"])
    move_counts = np.empty(len(values))
    max_run_lengths = np.empty(len(values))
    invalid_index = _scan_draws(values, np.array(bounds, order="C"), move_counts, max_run_lengths)
    if invalid_index < 0:
        return MoveStatistics(values.shape[1] - 1, move_counts, max_run_lengths)
    chain, step, i = np.unravel_index(invalid_index, values.shape)
    value = values[chain, step, i]
    detail = f"{draws.names[i]} is {value:.6g} in draw {step + 1} of chain {chain + 1}"
    if not np.isfinite(value):
        raise Fault(
            "bad-draws",
            f"Some draws are not finite: {detail}.",
            "Look for a division by zero, an overflow, or rows that are never filled in.",
        )
    raise Fault(
        "bad-draws",
        f"Some draws lie outside the support, {bounds[0, i]:g} to {bounds[1, i]:g}: {detail}.",
        "Reject every proposal whose log density is -inf, and return draws on the natural scale. "
        "A ratio of two densities that both underflowed is NaN, which may count as an accept.",
    )
