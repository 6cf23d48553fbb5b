"""Find the groups of unused columns that could hold the options of each trial."""

import re
from collections.abc import Iterable, Iterator
from itertools import combinations, filterfalse

import numpy as np
import pandas as pd

from mcparity.core.limits import MAX_ARMS
from mcparity.io.tables.table import TextTable, normalize_labels
from mcparity.studies.readers.trials.offered_options import (
    MIN_MATCH_FRACTION,
    parse_offered_options,
    split_words,
)

_POSITION_WORD_PATTERN = re.compile(r"left|right|top|bottom|up|down|middle|cent..|\w|\d+")


def find_option_columns(table: TextTable, names: list[str], choice_column: str) -> list[str]:
    """Return the columns among `names` that restrict which labels can be chosen, if any do.

    The choice must be among their labels, and some trial must lack a label that is chosen in
    another. Otherwise the columns add nothing, or `choice_column` could hold positions.
    """
    choices = normalize_labels(table.get_text(choice_column)).to_numpy(str)
    choice_labels = np.unique(choices)
    for group, cells in iter_column_groups(table, names, set(choice_labels)):
        match_fraction = (cells == choices[:, None]).any(axis=1).mean()
        is_label = np.isin(cells, choice_labels)
        is_restricted = is_label.sum(axis=1).min() < len(choice_labels)
        # With no more labels than positions, a mismatch means positions and not an input error.
        has_typos = match_fraction > MIN_MATCH_FRACTION and len(choice_labels) > cells.shape[1]
        if (match_fraction == 1 or has_typos) and is_label.any(axis=0).all() and is_restricted:
            return group
    return []


def iter_column_groups(
    table: TextTable, names: list[str], choice_labels: set[str]
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield each group of `names` that could hold options, with its labels `[trial, position]`.

    A group is one column such as "AB", or columns of which every two are siblings. Subsets of a
    group come after it.
    """
    columns = {}
    for name in names:
        if 1 < table.get_text(name).nunique() <= min(MAX_ARMS, len(table) / 2):
            cells = parse_offered_options(table, [name]).to_numpy(str)
            if cells.shape[1] > 1 and not table.is_numeric(name):
                yield [name], cells
            text = table.get_text(name).mask(table.is_missing(name), "")
            columns[name] = _Column(name, normalize_labels(text), choice_labels)
    pairs = [(a, b) for a, b in combinations(columns, 2) if columns[a].is_sibling(columns[b])]
    extended_groups = [_extend_group(pair, list(columns), set(pairs)) for pair in pairs]
    for group in dict.fromkeys([*extended_groups, *pairs]):
        yield list(group), np.column_stack([columns[name].cells for name in group])


class _Column:
    """A column's normalized labels, with what is needed to compare it with others."""

    def __init__(self, name: str, text: pd.Series, choice_labels: set[str]) -> None:
        self.cells = text.to_numpy(str)
        self.fractions = text[text != ""].value_counts(normalize=True).to_dict()
        self.is_chosen = self.has_labels_from(choice_labels)
        self.stem = [name]  # "x" and "y" are no positions.
        if len(name) > 1:
            self.stem = list(filterfalse(_POSITION_WORD_PATTERN.fullmatch, split_words(name)))

    def has_labels_from(self, labels: Iterable[str]) -> bool:
        """Return whether most filled cells hold one of `labels`."""
        return bool(sum(self.fractions.get(label, 0) for label in labels) > 0.5)

    def is_sibling(self, other: "_Column") -> bool:
        """Return whether this column and `other` could be two positions of one trial's options.

        They must differ in every row, and share their labels with each other or with the choices.
        With the same name but for a position, they need only differ in all but a few rows.
        """
        if self.stem == other.stem:
            return self._compute_distinct_fraction(other) > MIN_MATCH_FRACTION
        has_overlap = self.has_labels_from(other.fractions) and other.has_labels_from(
            self.fractions
        )
        is_related = has_overlap or (self.is_chosen and other.is_chosen)
        return is_related and self._compute_distinct_fraction(other) == 1

    def _compute_distinct_fraction(self, other: "_Column") -> float:
        return float(np.mean((self.cells != other.cells) | (self.cells == "")))


def _extend_group(
    pair: tuple[str, str], names: list[str], pairs: set[tuple[str, str]]
) -> tuple[str, ...]:
    """Add each of `names` to `pair` that is in `pairs` with every member so far."""
    group = set(pair)
    for name in names:
        if all((name, member) in pairs or (member, name) in pairs for member in group):
            group.add(name)
    return tuple(name for name in names if name in group)
