"""Read the measurements for the normal model from a table."""

import re
from collections.abc import Mapping

import numpy as np

from mcparity.core.arrays import Ints
from mcparity.core.errors import InputError, format_names
from mcparity.io.tables.table import TextTable, normalize_name, split_rows
from mcparity.models.normal.priors import NormalOptions
from mcparity.studies.readers.missing_codes import reject_undeclared_code
from mcparity.studies.readers.roles import (
    SUBJECT_NAMES,
    ColumnRoles,
    SubjectData,
    encode_groups,
    format_column_option,
)
from mcparity.studies.readers.structure import find_partition

_VALUE_NAMES = ("value", "values", "measurement", "measurements")
_INDEX_NAMES = ("id", "index", "row", "rownames", "unnamed0", "trial", *SUBJECT_NAMES)
_MIN_GROUP_SIZE = 3
# A time of day or a fractional number is a measurement, not a label.
_MEASUREMENT_PATTERN = re.compile(r"\d:\d\d|^[-+]?\d*[.,]\d*[1-9]")
# Time columns are excluded by name, because their values may be integers.
_TIME_COLUMN_PATTERN = re.compile(r"onset|minute|second|elapsed|clock|timestamp", re.I)


def read_measurements(
    table: TextTable, user_columns: Mapping[str, str], options: NormalOptions
) -> SubjectData:
    """Return each subject's measurements. `user_columns` maps roles to column names."""
    roles = ColumnRoles(table, user_columns, ("value", "subject"))
    roles.columns = {"value": roles.find_columns("value", _VALUE_NAMES)} | roles.columns
    subject_columns = roles.find_subject_columns()
    if (
        subject_columns
        and "subject" not in user_columns
        and table.get_text(subject_columns[0]).is_unique
    ):
        subject_columns.clear()  # With one value per subject, all rows form a single sample.
    value_column = roles.find_column("value") or _find_numeric_column(roles)
    roles.columns["value"] = [value_column]
    table.require_codes_used([value_column])
    table = table.recode_column(value_column)

    is_missing = table.is_missing(value_column, options.missing)
    table = table.filter_rows(~is_missing)
    if not len(table):
        raise InputError(f'{table.source}: the column "{value_column}" is empty. Name another.')
    values = table.parse_finite_numbers(value_column)
    codes, labels = encode_groups(table, subject_columns)
    reject_undeclared_code(table, value_column, values, "normal", options.missing)
    notes = [roles.format_note(), *table.notes, *_check_pooled_groups(table, roles, codes)]
    if is_missing.any():
        notes.append(f"Skipped {is_missing.sum():,} missing values.")
    subject_rows = split_rows(codes, len(labels))
    data = {label: np.array(values[rows]) for label, rows in zip(labels, subject_rows, strict=True)}
    return SubjectData(data, tuple(notes), tuple(subject_columns))


def _find_numeric_column(roles: ColumnRoles) -> str:
    table = roles.table
    candidates = [
        name
        for name in roles.get_unused_columns()
        if normalize_name(name) not in ("", *_INDEX_NAMES)
    ]
    numeric_columns = [
        name for name in candidates if table.is_numeric(name) and name != table.file_column
    ]
    if len(numeric_columns) == 1:
        return numeric_columns[0]
    if numeric_columns:
        problem = f"several numeric columns: {format_names(numeric_columns)}"
    else:
        problem = f"no numeric column among: {format_names(table.names)}"
    raise InputError(
        f"{table.source} has {problem}. Name the measurements with --column value=NAME."
    )


def _check_pooled_groups(table: TextTable, roles: ColumnRoles, subjects: Ints) -> list[str]:
    """Raise an `InputError` if an unused column may identify subjects.

    Return a note instead if there is a subject column, or if the user named any column and has
    therefore seen the others.
    """
    partitions = []
    for name in roles.get_candidate_columns():
        partition = find_partition(table, name, subjects, _MIN_GROUP_SIZE)
        if not partition or not partition.has_blocks or _TIME_COLUMN_PATTERN.search(name):
            continue
        if not any(map(_MEASUREMENT_PATTERN.search, partition.labels)):
            partitions.append(partition)
    if not partitions:
        return []
    finest = max(partitions, key=lambda partition: partition.part_count)
    prefix = f'"{finest.name}" divides the rows into groups ({format_names(finest.labels, 4)})'
    option = format_column_option("subject", *roles.columns["subject"], finest.name)
    if roles.columns["subject"] or roles.user_columns.keys() - {"sheet"}:
        return [f"{prefix}, which are pooled. {option} fits each."]
    raise InputError(
        f"{table.source}: {prefix}, which may be people. Pass {option} to fit each, or "
        "--column subject= with no name to pool them."
    )
