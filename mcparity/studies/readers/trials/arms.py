"""Encode a column of choices as arms, and reject labels that are likely codes or typos."""

import re
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError, format_names
from mcparity.core.limits import MAX_ARMS
from mcparity.io.tables.table import TextTable, normalize_labels

# Matched against choice labels after spaces and punctuation are removed.
NO_RESPONSE_PATTERN = r"miss(ed)?|timed?out|too(slow|late)|noresp(onse)?"
# A third label in a smaller fraction of the trials is more likely an input error than an arm.
MIN_ARM_FRACTION = 0.02
# A block with at least this many trials per label is assumed to use every arm that it offers.
_MIN_TRIALS_PER_LABEL = 8


@dataclass(frozen=True)
class ArmCoding:
    """The chosen and the offered arms of each trial, as indices into `names`."""

    choices: Ints
    names: tuple[str, ...]
    offered: Ints | None = None
    has_sides: bool = False
    note: str = ""


def sort_labels(labels: list[str]) -> list[str]:
    """Sort `labels` by integer value, then as text. A non-integer label has the value 0."""
    numbers = _parse_integer_labels(labels)
    return sorted(labels, key=lambda label: (numbers.get(label, 0), label))


def format_missing_spec(label: str) -> str:
    """Return the model SPEC that declares `label` a missed trial, quoted if a shell needs it."""
    if re.fullmatch(r"[\w.+-]+", label):
        return f"bandit[missing={label}]"
    return shlex.quote(f"bandit[missing={label!r}]")


def check_arm_count(table: TextTable, column: str, labels: list[str]) -> None:
    """Raise an `InputError` if `column` has more than `MAX_ARMS` distinct `labels`."""
    if len(labels) > MAX_ARMS:
        raise InputError(
            f'{table.source}: "{column}" has {len(labels):,} different values, and the limit is '
            f"{MAX_ARMS} arms. Name the choices with --column choice=NAME."
        )


def read_arms(
    table: TextTable, column: str, outcomes: Floats, subject_blocks: Ints, arm_count: int | None
) -> ArmCoding:
    """Encode the choices in `column` as arms, including arms that were never chosen.

    Parameters
    ----------
    table
        One row per trial.
    column
        The choice column.
    outcomes
        Each trial's outcome.
    subject_blocks
        Each trial's code for the combination of subject and block.
    arm_count
        The model's `arms` option. If None, it is inferred.
    """
    text = normalize_labels(table.get_text(column))
    labels = sort_labels(list(text.unique()))
    check_arm_count(table, column, labels)
    choices = pd.Index(labels).get_indexer(text).astype(np.int64)
    is_used = np.zeros((subject_blocks.max() + 1, len(labels)), bool)
    is_used[subject_blocks, choices] = True
    if arm_count is None:
        index = _find_unrewarded_label(choices, outcomes, is_used)
        if index is not None and not _is_interior_integer(labels[index], labels):
            raise _create_label_error(table, column, text, labels[index], "a label that never pays")

    is_single_task = arm_count is not None and arm_count >= len(labels)
    set_codes = np.zeros(len(labels), np.int64) if is_single_task else _find_option_sets(is_used)
    for set_code in np.unique(set_codes):
        is_in_set = np.isin(choices, np.flatnonzero(set_codes == set_code))
        max_block_labels = int(is_used[np.unique(subject_blocks[is_in_set])].sum(axis=1).max())
        invalid_labels = _find_invalid_labels(text[is_in_set], max_block_labels, arm_count)
        if invalid_labels:
            set_text = text[is_in_set].reindex(text.index)
            raise _create_label_error(table, column, set_text, invalid_labels[0])

    set_sizes = np.bincount(set_codes)
    max_block_labels = int(is_used.sum(axis=1).max())
    median_block_length = np.median(np.bincount(subject_blocks))
    has_long_blocks = median_block_length >= _MIN_TRIALS_PER_LABEL * max_block_labels
    if arm_count is None and max_block_labels < set_sizes.max() and has_long_blocks:
        raise InputError(
            f'{table.source}: "{column}" has {set_sizes.max()} labels, but no subject uses more '
            f"than {max_block_labels} in one block. Pass bandit[arms={max(max_block_labels, 2)}] "
            f"if the options change, or bandit[arms={len(labels)}] if all were always on offer."
        )
    if arm_count is not None and not is_single_task:
        return _create_varying_arms(choices, labels, subject_blocks, is_used, arm_count)
    if len(set_sizes) > 1:
        is_offered = set_codes[is_used.argmax(axis=1), None] == set_codes
        median_set_size = int(np.median(set_sizes))
        return _create_varying_arms(choices, labels, subject_blocks, is_offered, median_set_size)
    return _create_fixed_arms(text, labels, arm_count)


def _parse_integer_labels(labels: list[str]) -> dict[str, int]:
    return {label: int(label) for label in labels if label.removeprefix("-").isdecimal()}


def _find_option_sets(is_used: np.ndarray) -> Ints:
    """Return each label's option set: its connected component in `is_used[block, label]`.

    Two labels are connected if a block uses both. A task with only two labels has one set.
    """
    if is_used.shape[1] <= 2:
        return np.zeros(is_used.shape[1], np.int64)
    adjacency = coo_array(is_used.T.astype(np.int64) @ is_used)
    set_codes = np.asarray(connected_components(adjacency, directed=False)[1], np.int64)
    if np.bincount(set_codes).max() > 1:
        return set_codes
    return np.zeros_like(set_codes)


def _find_unrewarded_label(choices: Ints, outcomes: Floats, is_used: np.ndarray) -> int | None:
    """Return the index of a label whose outcome is always 0 or always the minimum, or None.

    The label must share a block with two others, and the outcomes of some label must vary.
    """
    summary = pd.Series(outcomes).groupby(choices).agg(["min", "max", "size"])
    is_third_label = is_used[is_used.sum(axis=1) > 2].any(axis=0)
    is_constant = summary["min"] == summary["max"]
    is_unrewarded = is_constant & summary["max"].isin([0.0, outcomes.min()]) & is_third_label
    if is_unrewarded.any() and (summary["min"] < summary["max"]).any():
        return int(summary["size"][is_unrewarded].idxmin())
    return None


def _find_invalid_labels(
    text: pd.Series, max_block_labels: int, arm_count: int | None
) -> list[str]:
    """Return the labels in `text`, the choices of one option set, that are unlikely to be arms.

    `max_block_labels` is the largest number of distinct labels in one block.
    """
    counts = text.value_counts()
    labels = list(counts.index)  # By descending frequency.
    numbers = _parse_integer_labels(labels)
    if arm_count is not None:
        if max_block_labels > arm_count:
            return labels[-1:]
        if len(labels) > max(arm_count, 2):
            return [label for label in numbers if numbers[label] < 0]
        return []
    if len(labels) <= 2:
        # Two labels are two arms, unless one is a code such as -999 and the other is 1 or 2.
        may_have_code = len(numbers) == 2 and min(map(abs, numbers.values())) <= 2
        return [label for label in labels if may_have_code and abs(numbers[label]) >= 9]
    if 0 < len(numbers) < len(labels):
        return [label for label in labels if (label in numbers) != (labels[0] in numbers)]
    if numbers and min(map(abs, numbers.values())) <= 2 and max_block_labels == len(labels):
        start = _get_index_base(numbers)
        stop = start + len(labels)
        out_of_range = [label for label in reversed(labels) if not start <= numbers[label] < stop]
        if out_of_range:
            return out_of_range
    if max_block_labels <= 2:
        return []
    min_count = max(MIN_ARM_FRACTION * 3 / len(labels) * len(text), 2)
    rare_labels = [label for label in reversed(labels[2:]) if counts[label] < min_count]
    return [label for label in rare_labels if not _is_interior_integer(label, labels)]


def _get_index_base(numbers: dict[str, int]) -> int:
    """Return the number of the first arm, 0 or 1, for the integer labels `numbers`."""
    return 0 if "0" in numbers else 1


def _is_interior_integer(label: str, labels: list[str]) -> bool:
    """Return whether `labels` has both integer neighbours of `label`.

    Such a label is an arm: a timeout is not coded as 3 among the arms 1, 2 and 4.
    """
    numbers = _parse_integer_labels(labels)
    return label in numbers and {numbers[label] - 1, numbers[label] + 1} <= set(numbers.values())


def _create_label_error(
    table: TextTable, column: str, text: pd.Series, label: str, reason: str = ""
) -> InputError:
    other_labels = sort_labels(list(set(text.dropna()) - {label}))
    quoted_labels = format_names(f'"{other}"' for other in other_labels)
    prefix = f"{reason}, and" if reason else "but"
    return table.create_cell_error(
        column,
        (text == label).fillna(False),
        f"{prefix} the other rows use only {quoted_labels}. "
        f"Pass {format_missing_spec(label)} if it marks a missed trial, or "
        f"bandit[arms={len(other_labels) + 1}] if it is an arm, or fix the row.",
    )


def _create_fixed_arms(text: pd.Series, labels: list[str], arm_count: int | None) -> ArmCoding:
    numbers = _parse_integer_labels(labels)
    arm_count = arm_count or max(len(labels), 2)
    start = _get_index_base(numbers)
    stop = start + arm_count
    if len(numbers) == len(labels) and all(start <= number < stop for number in numbers.values()):
        labels = [str(number) for number in range(start, stop)]
    names = (*labels, *(f"unchosen {arm + 1}" for arm in range(arm_count - len(labels))))
    return ArmCoding(pd.Index(names).get_indexer(text).astype(np.int64), names)


def _create_varying_arms(
    choices: Ints, labels: list[str], subject_blocks: Ints, is_offered: np.ndarray, set_size: int
) -> ArmCoding:
    """Return the coding for blocks that offer the labels in `is_offered[block, label]`.

    A block with fewer than `set_size` labels is padded with unchosen arms.
    """
    padding_counts = np.maximum(max(set_size, 2) - is_offered.sum(axis=1), 0)
    is_offered = np.hstack([is_offered, np.arange(padding_counts.max()) < padding_counts[:, None]])
    block_arms = np.argsort(~is_offered, axis=1, kind="stable")[:, : is_offered.sum(axis=1).max()]
    block_arms = np.where(np.take_along_axis(is_offered, block_arms, axis=1), block_arms, -1)
    names = (*labels, *(f"unchosen {arm + 1}" for arm in range(padding_counts.max())))
    set_names = []
    for arms in np.unique(block_arms, axis=0):
        set_names.append("/".join(names[arm] for arm in arms if arm >= 0))
    note = (
        f"The options change between subjects or blocks: {format_names(set_names, 6)}. "
        f"If all were always on offer, pass bandit[arms={len(labels)}]."
    )
    return ArmCoding(choices, names, block_arms[subject_blocks], note=note)
