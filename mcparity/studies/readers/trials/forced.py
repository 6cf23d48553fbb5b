"""Read which trials are forced: their outcomes are learned from, and their choices not scored."""

import re
from collections.abc import Iterable

import numpy as np

from mcparity.core.errors import InputError, format_names
from mcparity.io.tables.table import MISSING_TOKENS, TextTable, normalize_labels
from mcparity.studies.readers.roles import format_recode_option

FORCED_PATTERN = re.compile(r"(is[\W_]?)?(force|instructed)", re.I)
_TRUE_LABELS = ("1", "true", "yes")
_FALSE_LABELS = ("0", "false", "no", *MISSING_TOKENS)


def find_forced_labels(labels: Iterable[str]) -> list[str] | None:
    """Return the normalized `labels` that mark a forced trial, or None if they do not say."""
    labels = list(labels)
    if set(labels) <= {*_TRUE_LABELS, *_FALSE_LABELS}:
        return [label for label in labels if label in _TRUE_LABELS]
    return [label for label in labels if FORCED_PATTERN.match(label)] or None


def find_recoded_labels(table: TextTable, column: str) -> list[str]:
    """Return the labels in `column` that `--recode` sets to 1."""
    labels = normalize_labels(table.get_text(column)).unique()
    return [label for label in labels if table.normalized_label_values.get(label) == 1]


def read_forced_trials(table: TextTable, column: str) -> np.ndarray:
    """Return a mask of the rows of `table` that `column` marks as forced."""
    text = normalize_labels(table.get_text(column))
    labels = list(text.unique())
    forced_labels = find_recoded_labels(table, column) or find_forced_labels(labels)
    if forced_labels is None:
        raise InputError(
            f'{table.source}: "{column}" holds {format_names(filter(None, labels))}. Mark each '
            f"label of a forced trial with {format_recode_option('LABEL', 1)}."
        )
    is_forced = np.array(text.isin(forced_labels), bool)
    if is_forced.all():
        raise InputError(
            f'{table.source}: "{column}" marks every trial as forced, so no choice can be scored. '
            "Check --column forced= and --recode."
        )
    return is_forced
