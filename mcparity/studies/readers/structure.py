"""Detect from a column's values whether it partitions the rows or is a counter."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcparity.core.arrays import Ints
from mcparity.io.tables.table import TextTable

_MIN_MAJORITY_FRACTION = 0.8
_MIN_SEGMENT_LENGTH = 3
_MIN_BALANCE = 0.2


@dataclass(frozen=True)
class Partition:
    """A column that subdivides at least one group of rows."""

    name: str
    codes: Ints
    labels: tuple[str, ...]
    part_count: int  # Summed over all groups.
    is_contiguous: bool  # Whether each label forms a single run of rows within each group.
    balance: float  # The count of the second most frequent label over that of the most frequent.

    @property
    def has_blocks(self) -> bool:
        """Whether the labels are contiguous and `balance` exceeds `_MIN_BALANCE`."""
        return self.is_contiguous and self.balance > _MIN_BALANCE


def find_partition(
    table: TextTable, name: str, groups: Ints, min_part_size: int
) -> Partition | None:
    """Return how the column `name` subdivides `groups`, which holds each row's group code.

    Return None if it does not, or if the median part has fewer than `min_part_size` rows.
    """
    codes, labels = pd.factorize(table.get_text(name))
    if not 1 < len(labels) <= len(table) / min_part_size:
        return None
    order = np.argsort(groups, kind="stable")
    keys = (groups * len(labels) + codes)[order]
    part_sizes = np.unique(keys, return_counts=True)[1]
    group_count = len(np.unique(groups))
    if len(part_sizes) == group_count or np.median(part_sizes) < min_part_size:
        return None
    run_count = 1 + np.count_nonzero(np.diff(keys))
    label_counts = np.sort(np.bincount(codes))
    return Partition(
        name=name,
        codes=codes.astype(np.int64),
        labels=tuple(labels),
        part_count=len(part_sizes),
        is_contiguous=run_count == len(part_sizes),
        balance=float(label_counts[-2] / label_counts[-1]),
    )


def find_counter_segments(table: TextTable, name: str, groups: Ints) -> Ints | None:
    """Return each row's 0-based segment within its group, split where the column `name` restarts.

    Return None unless the column is a counter that restarts within one of `groups`.
    """
    values = pd.to_numeric(table.get_text(name).head(200), errors="coerce")
    if values.isna().any() or (values % 1 != 0).any():
        return None
    values = pd.to_numeric(table.get_text(name), errors="coerce").reset_index(drop=True)
    increments = values.groupby(groups).diff()
    is_restart = increments < 0
    # A missed trial may have no row, so a counter may skip values or restart above its minimum.
    unit_increment_fraction = (increments[~is_restart].dropna() == 1).mean()
    is_counter = unit_increment_fraction >= _MIN_MAJORITY_FRACTION and (increments != 0).all()
    if not (is_restart.any() and is_counter and (values[is_restart] <= values.min() + 2).all()):
        return None
    segments: Ints = is_restart.groupby(groups).cumsum().to_numpy(np.int64)
    segment_lengths = np.unique(groups * (segments.max() + 1) + segments, return_counts=True)[1]
    if np.median(segment_lengths) < _MIN_SEGMENT_LENGTH:
        return None
    return segments


def combine_codes(first: Ints, second: Ints) -> Ints:
    """Return one code per row that identifies its pair of codes in `first` and `second`."""
    return np.asarray(pd.factorize(first * (second.max() + 1) + second)[0], np.int64)
