"""Assign roles, such as subject or outcome, to the columns of a table."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mcparity.core.arrays import Ints
from mcparity.core.errors import InputError, create_unknown_error, format_names
from mcparity.io.tables.table import TRUTH_PREFIX, TextTable
from mcparity.studies.readers.structure import find_counter_segments

ID_SUFFIXES = ("", "id", "no", "nr", "num", "number", "n", "idx", "index")  # As in "trial_no".
SUBJECT_NAMES = (
    *(
        stem + suffix
        for stem in ("subject", "subj", "sub", "participant")
        for suffix in ID_SUFFIXES
    ),
    *("ppt", "pid"),
)


@dataclass(frozen=True)
class SubjectData:
    """One data set per subject, with notes on how the table was read."""

    data: dict[str, Any]
    notes: tuple[str, ...]
    columns: tuple[str, ...]  # The columns that identify the subjects.


def format_column_option(role: str, *names: str) -> str:
    """Return the shell-quoted `--column` option that assigns `role` to the columns `names`."""
    return f"--column {shlex.quote(f'{role}={",".join(names)}')}"


def format_recode_option(label: str, value: object) -> str:
    """Return the shell-quoted `--recode` option that gives `label` the number `value`."""
    return f"--recode {shlex.quote(f'{label}={value}')}"


def parse_terms(text: str) -> list[tuple[str, str]]:
    """Return the sign and the column name of each term of a sum such as "gain-loss"."""
    return re.findall(r"([+-]?)\s*([^+-]+)", text)


class ColumnRoles:
    """The columns of a table by role: as the user specified, or else matched by default names."""

    def __init__(
        self, table: TextTable, user_columns: Mapping[str, str], valid_roles: Iterable[str]
    ) -> None:
        valid_roles = (*valid_roles, "ignore", "sheet")
        for role in user_columns.keys() - set(valid_roles):
            raise create_unknown_error("column role", role, valid_roles)
        self.table = table
        self.user_columns = user_columns
        outcome = user_columns.get("outcome", "")
        # "gain-loss" may also be the name of a single column. A list has a column per option.
        self.is_sum = (
            isinstance(outcome, str)
            and bool(re.search(r"[+-]", outcome))
            and not {outcome, *outcome.split(",")} & set(table.names)
        )
        self.columns = {
            role: self._resolve_names(text, role)
            for role, text in user_columns.items()
            if role != "sheet"
        }

    def _resolve_names(self, text: str | list[str], role: str) -> list[str]:
        if not isinstance(text, str):
            names = text
        elif role == "outcome" and self.is_sum:
            names = [name for _, name in parse_terms(text)]
        elif text in self.table.names:
            names = [text]
        else:
            names = text.split(",")
        return [self.table.resolve_column(name.strip()) for name in names if name]

    def find_columns(self, role: str, default_names: Iterable[str]) -> list[str]:
        """Return the columns of `role`, possibly none. If unassigned, match `default_names`."""
        if role not in self.columns:
            self.columns[role] = self.table.find_default_column(
                role, default_names, self.get_unused_columns()
            )
        for name in self.columns[role]:
            if name in self.table.missing_columns:
                raise InputError(
                    f'{self.table.missing_columns[name]} has no column "{name}", as the other '
                    "files do. Fix its header, or leave it out with a pattern."
                )
        return self.columns[role]

    def find_column(self, role: str, default_names: Iterable[str] = ()) -> str | None:
        """Return the column of `role`, or None. Raise an `InputError` if there are several."""
        names = self.find_columns(role, default_names)
        if not names:
            return None
        if len(names) > 1:
            raise InputError(
                f"The {role} is in one column, not in {format_names(names)}. Name one."
            )
        return names[0]

    def find_subject_columns(self) -> list[str]:
        """Return the columns that identify the subjects. The fallback is one subject per file."""
        names = self.find_columns("subject", SUBJECT_NAMES)
        if (
            not names
            and "subject" not in self.user_columns
            and self.table.file_column in self.get_unused_columns()
        ):
            names.append(self.table.file_column)
        return names

    def get_unused_columns(self) -> list[str]:
        """Return the named columns that have no role and hold no true parameter."""
        used_names = {name for names in self.columns.values() for name in names}
        return [
            name
            for name in self.table.names
            if name and not name.startswith(TRUTH_PREFIX) and name not in used_names
        ]

    def get_candidate_columns(self) -> list[str]:
        """Return the unused columns with a unique name, which are checked for structure."""
        return [name for name in self.get_unused_columns() if self.table.names.count(name) == 1]

    def format_note(self) -> str:
        """Return a note that lists the used columns by role, and the unused columns."""
        assignments = {role: ", ".join(names) for role, names in self.columns.items() if names}
        if self.is_sum:
            assignments["outcome"] = self.user_columns["outcome"]
        unused_names = [*self.get_unused_columns(), *self.columns.get("ignore", [])]
        unused_names = [name for name in unused_names if name != self.table.file_column]
        pairs = [f'{role} = "{names}"' for role, names in assignments.items() if role != "ignore"]
        note = f"Columns used: {', '.join(pairs)}."
        if unused_names:
            note += f" Not used: {format_names(unused_names, 20)}."
        return note


def encode_groups(
    table: TextTable, names: list[str], within: Ints | None = None
) -> tuple[Ints, tuple[str, ...]]:
    """Return a group code for each row, and the group labels in order of appearance.

    Parameters
    ----------
    table
        The rows to encode.
    names
        The columns whose combined labels define the groups. If empty, there is one group.
    within
        An outer group code for each row. If set, `names[0]` is a counter, and the groups are
        the segments between its restarts within each outer group.
    """
    if not names:
        return np.zeros(len(table), np.int64), ("1",)
    if within is not None:
        segments = find_counter_segments(table, names[0], within)
        if segments is None:
            raise InputError(f'"{names[0]}" is no counter that restarts. Name another column.')
        return segments, tuple(str(i + 1) for i in range(segments.max() + 1))
    if len(names) == 1:
        return table.encode_labels(names[0])
    label_columns = []
    for name in names:
        codes, labels = table.encode_labels(name)
        label_columns.append(pd.Series(np.array(labels, object)[codes]))
    row_labels = label_columns[0].str.cat(label_columns[1:], sep=", ")
    group_codes, group_labels = pd.factorize(row_labels)
    return group_codes.astype(np.int64), tuple(group_labels)
