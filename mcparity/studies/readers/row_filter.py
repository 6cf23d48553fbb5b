"""Select the rows of a study's table that match `--where`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mcparity.core.errors import InputError, create_unknown_error, format_names
from mcparity.io.tables.table import TextTable, normalize_labels


def select_rows(table: TextTable, conditions: Mapping[str, Any]) -> TextTable:
    """Return the rows of `table` that meet all `conditions`, with a note on their number.

    Parameters
    ----------
    table
        All rows of the study.
    conditions
        For each column name, a value or a list of alternative values. Letter case is ignored,
        and 1 matches "01" and "1.0".
    """
    if not isinstance(conditions, Mapping):
        raise InputError('Give where= as a mapping, such as {"phase": "learning"}.')
    if not conditions:
        return table
    is_selected = np.ones(len(table), bool)
    descriptions = []
    for requested_name, value in conditions.items():
        name = table.resolve_column(str(requested_name))
        labels = normalize_labels(table.get_text(name))
        values = _parse_values(value, set(labels))
        for missing_value in values[~values.isin(labels)]:
            known_labels = table.get_text(name)[labels != ""].unique()
            raise create_unknown_error(f'value of "{name}"', missing_value, known_labels)
        is_selected &= labels.isin(values).to_numpy()
        descriptions.append(f'"{name}" is {" or ".join(values.replace("", "empty"))}')
    description = " and ".join(descriptions)
    if not is_selected.any():
        raise InputError(
            f"{table.source} has no row where {description}. "
            f"Check --where for {format_names(conditions)}."
        )
    note = f"Kept the {is_selected.sum():,} of {len(table):,} rows where {description}."
    return replace(table.filter_rows(is_selected), notes=(*table.notes, note))


def _parse_values(value: Any, labels: set[str]) -> pd.Series:
    """Return the normalized alternatives in `value`. Commas separate them, unless in `labels`."""
    values = []
    for item in np.atleast_1d(np.array(value, object)):
        text = str(item).strip()
        if text.lower() in labels:
            values.append(text)
        else:
            values.extend(part.strip() for part in text.split(","))
    return normalize_labels(pd.Series(values, dtype=str))
