"""Read the options offered in each trial, and map each choice to one of them."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from mcparity.core.arrays import Ints
from mcparity.core.errors import InputError, format_names
from mcparity.io.tables.table import TextTable, normalize_labels
from mcparity.studies.readers.roles import format_recode_option
from mcparity.studies.readers.trials.arms import (
    ArmCoding,
    check_arm_count,
    format_missing_spec,
    sort_labels,
)

_SIDE_NAMES = (("left", "right"), ("top", "bottom"), ("up", "down"), ("left", "middle", "right"))
_INDICATOR_LABELS = (("1", "0"), ("true", "false"), ("yes", "no"))
# Choices name the options if this fraction of them is on offer. The others are input errors.
MIN_MATCH_FRACTION = 0.9


def parse_offered_options(table: TextTable, names: list[str]) -> pd.DataFrame:
    """Return the option labels in the columns `names`, with one column per position.

    A single column may hold all options of a trial, as in "AB" or "A-B".
    """
    if len(names) == 1:
        codes, cells = pd.factorize(table.get_text(names[0]))
        rows = []
        for cell in cells:
            labels = re.findall(r"[^\W_]+", re.sub(r"\bvs?\b", " ", cell))
            if len(labels) == 1:
                labels = list(labels[0])
            rows.append(dict(enumerate(labels)))
        frame = pd.DataFrame(rows, dtype=str).take(codes)
    else:
        frame = pd.DataFrame(
            {name: table.get_text(name).mask(table.is_missing(name)) for name in names}
        )
    return frame.fillna("").reset_index(drop=True).apply(normalize_labels)


def read_offered_arms(table: TextTable, names: list[str], column: str, role: str) -> ArmCoding:
    """Encode the choices of a task whose offered options vary between trials.

    Parameters
    ----------
    table
        One row per trial.
    names
        The columns of the offered options.
    column
        The choice column.
    role
        "option" or "side" if the user specified what `column` holds. Otherwise it holds options
        if its labels are on offer.
    """
    for name in names:
        table.filter_rows(~table.is_missing(name)).reject_stray_label(name)
    arms = encode_offered_arms(table, names, column, role)
    if (has_duplicate := find_duplicate_offers(arms)).any():
        raise table.create_cell_error(
            names[-1], has_duplicate, "which is on offer twice in that trial. Fix the row."
        )
    if (is_invalid := arms.choices < 0).any():
        label = normalize_labels(table.get_text(column))[is_invalid].iloc[0]
        advice = f"Fix the row, in {format_names(names)}."
        if not arms.has_sides and label not in arms.names:
            advice = (
                f"Pass {format_missing_spec(label)} if it marks a missed trial, or fix the row."
            )
        raise table.create_cell_error(column, is_invalid, f"which is not on offer there. {advice}")
    return arms


def find_duplicate_offers(arms: ArmCoding) -> np.ndarray:
    """Return a mask of the trials in which `arms` offers one option in two positions."""
    assert arms.offered is not None
    sorted_arms = np.sort(arms.offered, axis=1)
    return np.asarray(((np.diff(sorted_arms, axis=1) == 0) & (sorted_arms[:, 1:] >= 0)).any(axis=1))


def encode_offered_arms(table: TextTable, names: list[str], column: str, role: str) -> ArmCoding:
    """Encode the choices as `read_offered_arms` does, with -1 for one that is not on offer."""
    cells = parse_offered_options(table, names).to_numpy(str)
    text = normalize_labels(table.get_text(column)).to_numpy(str)
    position_count = cells.shape[1]
    labels = sort_labels([label for label in pd.unique(cells.ravel()).tolist() if label])
    check_arm_count(table, names[0], labels)
    offered = pd.Index(labels).get_indexer(cells.ravel()).reshape(cells.shape).astype(np.int64)
    matches = cells == text[:, None]
    has_match = matches.any(axis=1)
    is_option = role == "option" or (role != "side" and has_match.mean() > MIN_MATCH_FRACTION)
    positions = None
    if role != "option":
        positions = parse_sides(table, column, names, position_count)
    is_option &= positions is None or bool(has_match.all())
    if is_option:
        positions = np.where(has_match, matches.argmax(axis=1), -1)
    if positions is None:
        raise _create_unknown_choice_error(table, names, column, text, position_count)
    choices = np.where(positions < 0, -1, offered[np.arange(len(positions)), positions])
    return ArmCoding(choices, tuple(labels), offered, has_sides=not is_option)


def read_swapped_arms(table: TextTable, swap_column: str, choice_column: str) -> ArmCoding:
    """Encode the choices between two sides, where `swap_column` says which option is on which.

    Option 1 is on the first side where `swap_column` has its first label, both in sort order.
    """
    codes = []
    for name in (swap_column, choice_column):
        text = normalize_labels(table.get_text(name))
        labels = sort_labels(list(text.unique()))
        if len(labels) > 2:
            raise table.create_cell_error(
                name,
                text == text.value_counts().index[-1],
                "one of more than two labels. --column swap= needs two layouts and two sides. "
                "Fix the row, or name the options with --column offered=A,B.",
            )
        codes.append(np.array(text != labels[0], np.int64))
    is_swapped, positions = codes
    offered = np.column_stack([is_swapped, 1 - is_swapped])
    return ArmCoding(positions ^ is_swapped, ("1", "2"), offered, has_sides=True)


def _create_unknown_choice_error(
    table: TextTable, names: list[str], column: str, text: np.ndarray, position_count: int
) -> InputError:
    """Return the error for choices `text` that are neither option labels nor positions."""
    keys = list(pd.Series(text).value_counts().index)
    recode_options = " ".join(format_recode_option(key, "PLACE") for key in keys[:position_count])
    missing_advice = ""
    if len(keys) > position_count:
        key = keys[position_count]
        missing_advice = f' Pass {format_missing_spec(key)} if "{key}" marks a missed trial.'
    return InputError(
        f'{table.source}: "{column}" holds {format_names(keys)}, which are not all options or '
        f"their positions.{missing_advice} Give a key its position among {format_names(names)}, "
        f"from 1, with {recode_options}."
    )


def parse_sides(
    table: TextTable, column: str, names: list[str], position_count: int
) -> Ints | None:
    """Return the 0-based position that each choice in `column` denotes, or None.

    A choice may be a key that `--recode` gives a position, an indicator as in "chose_left", a
    position number, a word in one of the column `names`, or a side name.
    """
    text = normalize_labels(table.get_text(column))
    keys = list(text.unique())
    mappings = [
        get_recoded_positions(table, position_count),
        *_list_indicator_mappings(column, names),
        {str(position + 1): position for position in range(position_count)},
        {str(position): position for position in range(position_count)},
        match_labels_to_columns(keys, names),
    ]
    for sides in _SIDE_NAMES:
        if len(sides) == position_count:
            mapping = {}
            for position, side in enumerate(sides):
                mapping[side] = position
                mapping[side[0]] = position
                mapping[f"arrow{side}"] = position  # A browser's name for the arrow key.
            mappings.append(mapping)
    for mapping in mappings:
        if is_one_to_one(mapping, keys):
            return np.array(text.map(mapping), np.int64)
    return None


def get_recoded_positions(table: TextTable, position_count: int) -> dict[str, int]:
    """Return the 0-based position of each label that is recoded as 1 to `position_count`."""
    return {
        label: int(value) - 1
        for label, value in table.normalized_label_values.items()
        if value in range(1, position_count + 1)
    }


def is_one_to_one(mapping: Mapping[str, int], keys: Collection[str]) -> bool:
    """Return whether `mapping` has a different value for each of `keys`."""
    return len({mapping[key] for key in keys if key in mapping}) == len(keys)


def split_words(name: str) -> list[str]:
    """Return the lower-case words and numbers in `name`: "stim", "left", "2" for "stimLeft_2"."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced_name.casefold())


def match_labels_to_columns(labels: Collection[str], names: list[str]) -> dict[str, int]:
    """Map `labels` to indices into `names`, by a word that is unique to one name.

    A label matches a word that it contains. Letters also match if one abbreviates the other.
    """
    word_sets = [set(split_words(name)) for name in names]
    unique_words = [
        words.difference(*word_sets[:index], *word_sets[index + 1 :])
        for index, words in enumerate(word_sets)
    ]
    mapping = {}
    for label in labels:
        indices = [i for i, words in enumerate(unique_words) if words & set(split_words(label))]
        if not indices and label.isalpha():
            indices = [
                i
                for i, words in enumerate(unique_words)
                if any(word.startswith(label) or label.startswith(word) for word in words)
            ]
        if len(indices) == 1:
            mapping[label] = indices[0]
    return mapping


def _list_indicator_mappings(column: str, names: list[str]) -> list[dict[str, int]]:
    """Return the mappings under which 1 or true is the side in the name `column`, if it has one."""
    mappings = []
    for sides in _SIDE_NAMES:
        named_sides = [side for side in sides if side in split_words(column)]
        if len(named_sides) == 1 and len(sides) == 2 >= len(names):
            (side,) = named_sides
            position = match_labels_to_columns(sides, names).get(side, sides.index(side))
            mappings += [{true: position, false: 1 - position} for true, false in _INDICATOR_LABELS]
    return mappings
