"""A table of text cells that parses its columns as numbers or labels, with line-level errors."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError, create_unknown_error, format_names
from mcparity.core.options import MissingCodes, list_missing_codes

MISSING_TOKENS = (
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "missing",
    ".",
    "-",
    "?",
    "[]",
)
NUMBER_PATTERN = "[-+\u2212]?[.,]?\\d(?:[\\d.,']|[ \u00a0\u202f]\\d{3}\\b)*(?:[eE][-+]?\\d+)?"
_THOUSANDS_PATTERN = r"[-+]?[1-9]\d{0,2}(?:,\d{3})+"
_SCIENTIFIC_PATTERN = r"-?[0-9](\.[0-9]+[eE][-+]?|[eE][-+])[0-9]{1,2}"  # An ID such as 1e3 is not.
LINES_PER_FILE = 10**9
TRUTH_PREFIX = "true_"  # `simulate` writes the true parameters to columns with this prefix.


def normalize_name(name: str) -> str:
    """Return the column name `name` without case, punctuation, or a unit in brackets."""
    if name.endswith(")"):
        name = name.partition("(")[0]
    elif name.endswith("]"):
        name = re.split(r"\s\[", name, maxsplit=1)[0]
    return re.sub(r"[\W_]+", "", name.casefold())


def normalize_labels(cells: pd.Series) -> pd.Series:
    """Return the canonical form of each label: lower case, and "1" for "01" or "1.0"."""
    codes, text = pd.factorize(cells)
    text = _normalize_spelling(pd.Series(text, dtype=str)).str.lower()
    return text.str.replace(r"^\+?0*(\d+)$", r"\1", regex=True).take(codes).set_axis(cells.index)


def _normalize_spelling(labels: pd.Series) -> pd.Series:
    """Unify the Unicode forms of `labels`, and write "1.0" or "1.00E+00" as "1"."""
    labels = labels.str.normalize("NFKC")
    is_scientific = labels.str.fullmatch(_SCIENTIFIC_PATTERN)
    if is_scientific.any():
        labels[is_scientific] = [str(float(label)) for label in labels[is_scientific]]
    return labels.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


@dataclass(frozen=True)
class TextTable:
    """A table of unparsed cells that keeps each row's line number for error messages."""

    source: str  # The file name, for messages.
    names: tuple[str, ...]
    cells: pd.DataFrame  # Stripped text. Columns are numbered, and the index holds line numbers.
    notes: tuple[str, ...] = ()
    has_decimal_comma: bool = False  # Whether an ambiguous comma is a decimal mark.
    label_values: Mapping[str, float] = field(default_factory=dict)  # From `--recode`.
    # For concatenated files: the file names, the column that identifies each row's file, and a
    # map from each column that a file lacks to that file. The index of `cells` is offset by
    # LINES_PER_FILE for each file.
    files: tuple[str, ...] = ()
    file_column: str = ""
    missing_columns: Mapping[str, str] = field(default_factory=dict)
    row_noun: str = "line"  # What the index of `cells` counts, for messages.

    def __len__(self) -> int:
        return len(self.cells)

    def filter_rows(self, selector: Any) -> "TextTable":
        """Return the rows that `selector`, a Boolean mask or a slice, selects."""
        return replace(self, cells=self.cells[selector])

    def take_rows(self, rows: Ints) -> "TextTable":
        """Return the rows at the positional indices `rows`."""
        return replace(self, cells=self.cells.take(rows))

    @cached_property
    def _column_indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(name, []).append(index)
        return indices

    def get_text(self, name: str) -> pd.Series:
        """Return the unparsed cells of the column `name`, which must be unique."""
        index, *duplicates = self._column_indices[name]
        if duplicates:
            raise InputError(f'{self.source} has two columns named "{name}". Rename one.')
        return self.cells[index]

    def create_cell_error(self, name: str, rows: Any, problem: str) -> InputError:
        """Return an error for the first cell of the column `name` that the mask `rows` selects.

        `problem` completes the sentence that quotes the cell.
        """
        invalid_cells = self.get_text(name)[rows]
        file_index, line = divmod(invalid_cells.index[0], LINES_PER_FILE)
        source = self.files[file_index] if self.files else self.source
        cell = invalid_cells.iloc[0][:40]
        return InputError(f'{source}, {self.row_noun} {line}: {name} is "{cell}", {problem}')

    def is_missing(self, name: str, codes: MissingCodes = None) -> np.ndarray:
        """Return a mask of the cells of the column `name` in `MISSING_TOKENS` or `codes`."""
        text = self.get_text(name)
        tokens = [str(code).lower() for code in list_missing_codes(codes)]
        mask = text.str.lower().isin((*MISSING_TOKENS, *tokens))
        parsed_codes = pd.to_numeric(tokens, errors="coerce")
        numeric_codes = [code for code in parsed_codes if not np.isnan(code)]
        if numeric_codes:
            mask |= pd.to_numeric(text.str.replace(",", "."), errors="coerce").isin(numeric_codes)
        return np.array(mask, dtype=bool)

    def parse_numbers(self, name: str, advice: str = "Fix the cell, or leave it empty.") -> Floats:
        """Parse the column `name` as floats, with NaN for missing cells.

        A cell that is not a number raises an `InputError` whose message ends with `advice`.
        """
        text = self.get_text(name).mask(self.is_missing(name), "nan")
        try:
            return np.array(text.astype("float64"))
        except ValueError:
            text = self._normalize_numbers(name, text)
        is_invalid = pd.to_numeric(text, errors="coerce").isna() & (text != "nan")
        if is_invalid.any():
            raise self.create_cell_error(name, is_invalid, f"which is not a number. {advice}")
        return np.array(text.astype("float64"))

    def parse_finite_numbers(self, name: str) -> Floats:
        """Parse the column `name` as floats. Raise an `InputError` for NaN or infinity."""
        values = self.parse_numbers(name)
        is_finite = np.isfinite(values)
        if not is_finite.all():
            raise self.create_cell_error(
                name, ~is_finite, "which is not finite. Fix the cell, or leave it empty."
            )
        return values

    def is_numeric(self, name: str) -> bool:
        """Return whether most of the first 200 non-missing cells of `name` are numbers."""
        cells = self.get_text(name)[~self.is_missing(name)].head(200)
        return bool(cells.str.fullmatch(NUMBER_PATTERN).mean() > 0.5)

    def _normalize_numbers(self, name: str, text: pd.Series) -> pd.Series:
        """Convert Booleans and locale-specific numbers in `text` to Python's float syntax."""
        text = text.str.lower().replace({"true": "1", "false": "0"}).str.replace("\u2212", "-")
        text = text.str.replace("(\\d)[ '\u00a0\u202f\u2019](\\d{3})", r"\1\2", regex=True)
        comma_cells = text[text.str.contains(",", regex=False)]
        if not len(comma_cells):
            return text
        if comma_cells.str.fullmatch(_THOUSANDS_PATTERN + r"(?:\.\d*)?").all():
            is_unambiguous = text.str.contains(r"\.|,.*,").any()
            if is_unambiguous:
                return text.str.replace(",", "")
            if not self.has_decimal_comma:
                raise self.create_cell_error(
                    name,
                    text.str.contains(",", regex=False),
                    "where the comma may mark thousands or decimals. Save the numbers without "
                    "thousands separators, or with a decimal point.",
                )
        has_thousands_dots = text.str.fullmatch(r"[-+]?\d{1,3}(?:\.\d{3})+(?:,\d*)?")
        text = text.mask(has_thousands_dots, text.str.replace(".", "", regex=False))
        return text.str.replace(",", ".")

    def encode_labels(self, name: str | None) -> tuple[Ints, tuple[str, ...]]:
        """Return a code for each row of the column `name`, and the labels in order of appearance.

        If `name` is None, all rows form one group.
        """
        if name is None:
            return np.zeros(len(self), np.int64), ("1",)
        is_empty = self.get_text(name) == ""
        if is_empty.any():
            raise self.create_cell_error(name, is_empty, "but every row needs one. Fill it in.")
        codes, raw_labels = pd.factorize(self.get_text(name))
        labels = pd.Series(raw_labels).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
        keys = _normalize_spelling(labels)
        return pd.factorize(keys)[0][codes].astype(np.int64), tuple(labels[~keys.duplicated()])

    def reject_stray_label(self, name: str) -> None:
        """Raise an `InputError` if exactly one filled cell of the column `name` is no number."""
        text = normalize_labels(self.get_text(name))
        is_stray = ~text.str.fullmatch(NUMBER_PATTERN) & (text != "")
        if is_stray.sum() == 1 and text.duplicated().any():
            raise self.create_cell_error(
                name, is_stray, "but the others are numbers. Fix the cell."
            )

    def resolve_column(self, requested_name: str) -> str:
        """Return the column name that matches `requested_name`, ignoring case and punctuation."""
        if requested_name in self.names:
            return requested_name
        key = normalize_name(requested_name)
        for name in self.names:
            if key and normalize_name(name) == key:
                return name
        raise create_unknown_error(f"column of {self.source}", requested_name, self.names)

    def find_default_column(
        self, role: str, default_names: Iterable[str], candidates: Iterable[str]
    ) -> list[str]:
        """Return the `candidates` whose normalized name is in `default_names`: at most one."""
        matches = [name for name in candidates if normalize_name(name) in default_names]
        if len(matches) > 1:
            raise InputError(
                f"{self.source}: the {role} could be in {format_names(matches)}. "
                f"Name one with --column {role}=NAME."
            )
        return matches

    def replace_column(self, name: str, text: pd.Series) -> "TextTable":
        """Return a copy of the table with `text` as the cells of the column `name`."""
        cells = self.cells.copy(deep=False)
        cells[self.names.index(name)] = text.set_axis(cells.index)
        return replace(self, cells=cells)

    @cached_property
    def normalized_label_values(self) -> dict[str, float]:
        """`label_values`, with the keys as `normalize_labels` returns them."""
        labels = normalize_labels(pd.Series(list(self.label_values), dtype=str))
        return dict(zip(labels, self.label_values.values(), strict=True))

    def recode_column(self, name: str) -> "TextTable":
        """Return the table with the labels in the column `name` replaced by `label_values`."""
        if not self.label_values:
            return self
        replacements = {
            label: f"{value:.17g}" for label, value in self.normalized_label_values.items()
        }
        text = self.get_text(name)
        return self.replace_column(name, normalize_labels(text).map(replacements).fillna(text))

    def require_codes_used(self, names: list[str]) -> None:
        """Raise an `InputError` if no key of `label_values` occurs in the columns `names`."""
        if not self.label_values:
            return
        labels: set[str] = set()
        for name in names:
            labels.update(normalize_labels(self.get_text(name)).unique())
        if labels.isdisjoint(self.normalized_label_values):
            first_label = str(next(iter(self.label_values)))
            raise create_unknown_error("label to recode", first_label, sorted(labels))


def split_rows(codes: Ints, group_count: int) -> list[Ints]:
    """Return the ascending row indices of each group. `codes` holds each row's group."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=group_count))[:-1])
