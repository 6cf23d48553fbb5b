"""One subject's bandit data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError


@dataclass(frozen=True)
class Trials:
    """Trials in chronological order. Each block has separate values, and blocks may interleave."""

    choices: Ints  # Indices into `arms`.
    outcomes: Floats
    blocks: Ints  # Indices into `block_names`.
    arms: tuple[str, ...]
    block_names: tuple[str, ...] = ("1",)
    # `[trials, positions]`: arm indices, or -1 for an empty position. None if all are offered.
    offered: Ints | None = None
    has_sides: bool = False  # Whether the positions are sides of a screen.
    # The arm in the first position, kept if `offered` has lost the order of the arms.
    first_offered_arms: Ints | None = None
    trial_numbers: Any = None  # The trial numbers in the data file.
    initial_value: float = 0.0  # The default for these payoffs, unless the user sets one.

    def __len__(self) -> int:
        return len(self.choices)

    def __getitem__(self, rows: slice | Ints) -> "Trials":
        names = ("choices", "outcomes", "blocks", "offered", "first_offered_arms", "trial_numbers")
        arrays = {name: getattr(self, name) for name in names}
        return replace(
            self, **{name: array[rows] for name, array in arrays.items() if array is not None}
        )

    @property
    def offered_arms(self) -> Ints:
        """The offered arms in each trial, also when `offered` is None."""
        all_arms = np.broadcast_to(np.arange(len(self.arms)), (len(self), len(self.arms)))
        if self.offered is None:
            return all_arms
        return self.offered

    @property
    def chosen_positions(self) -> Ints:
        """The index of each choice among its trial's `offered_arms`."""
        return np.asarray((self.offered_arms == self.choices[:, None]).argmax(axis=1))

    @property
    def is_free(self) -> np.ndarray:
        """A mask of the trials that offer more than one arm. The others are forced."""
        return np.asarray((self.offered_arms >= 0).sum(axis=1) > 1)

    def require_free_choice(self, subject: str) -> None:
        """Raise an `InputError` if every trial is forced. `subject` starts its message."""
        if not self.is_free.any():
            raise InputError(
                f"{subject} has only forced trials, so no choice can be scored. "
                "Check the columns of forced trials and offered options."
            )

    def force_choices(self, is_forced: np.ndarray) -> "Trials":
        """Return these trials with only the chosen arm on offer where `is_forced`."""
        if not is_forced.any():
            return self
        is_removed = is_forced[:, None] & (self.offered_arms != self.choices[:, None])
        return replace(self, offered=np.where(is_removed, -1, self.offered_arms))

    @property
    def previous_choices(self) -> Ints:
        """The previous choice in each trial's block, or -1 for the first trial of a block."""
        previous_indices = self.previous_indices
        return np.where(previous_indices < 0, -1, self.choices[previous_indices])

    def pad_offered_arms(self, width: int) -> Ints:
        """Return `offered_arms`, padded with -1 to `width` columns."""
        return np.pad(
            self.offered_arms, [(0, 0), (0, width - self.offered_arms.shape[1])], constant_values=-1
        )

    @property
    def biased_arms(self) -> Ints:
        """The arm that the bias favours in each trial: the one in the first position, or -1."""
        if self.first_offered_arms is None:
            return self.offered_arms[:, 0]
        return self.first_offered_arms

    @property
    def has_two_arms(self) -> bool:
        """Whether the same two arms are offered in every trial."""
        return len(self.arms) == 2 and self.offered is None

    @property
    def block_order(self) -> Ints:
        """The indices that sort the trials stably by block."""
        return np.argsort(self.blocks, kind="stable")

    @property
    def previous_indices(self) -> Ints:
        """The index of the previous trial in the same block, or -1 for a block's first trial."""
        order = self.block_order
        previous_indices = np.full(len(self), -1)
        continues_block = np.diff(self.blocks[order]) == 0
        previous_indices[order[1:][continues_block]] = order[:-1][continues_block]
        return previous_indices

    def drop_unused_arms(self) -> "Trials":
        """Return these trials without the arms that are never offered."""
        if self.offered is None:
            return self
        used_arms = np.unique(self.offered[self.offered >= 0])
        offered = np.where(self.offered < 0, -1, np.searchsorted(used_arms, self.offered))
        min_offered_count = (offered >= 0).sum(axis=1).min()
        is_always_offered = min_offered_count == len(used_arms) and not self.has_sides
        choices = np.searchsorted(used_arms, self.choices)
        arms = tuple(self.arms[arm] for arm in used_arms)
        if is_always_offered:
            return replace(
                self, choices=choices, arms=arms, offered=None, first_offered_arms=offered[:, 0]
            )
        return replace(self, choices=choices, arms=arms, offered=offered, first_offered_arms=None)
