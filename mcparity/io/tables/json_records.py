"""Parse JSON that holds one record per row, as jsPsych and JATOS save it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from mcparity.core.errors import InputError, format_names
from mcparity.core.text_files import check_size

_WHITESPACE_PATTERN = re.compile(r"\s*")
_MAX_EXPANDED_LIST_LENGTH = 10  # A longer list is a recording, such as a mouse trajectory.


def parse_json_records(text: str, source: str) -> pd.DataFrame:
    """Return one row for each record in `text`.

    Parameters
    ----------
    text
        One or more JSON documents. Each is an array of records, a single record, or an object
        with one array of records, whose other fields apply to all of them.
    source
        The file name, for messages.

    Returns
    -------
    pandas.DataFrame
        A column for every key. A short list is expanded to the columns `KEY_1`, `KEY_2`, ...
    """
    try:
        records = [
            _flatten_record(record)
            for document in _iter_documents(text)
            for record in _extract_records(document, source)
        ]
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}, column {error.colno}: invalid JSON ({error.msg}). "
            "Check that the file is complete."
        ) from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply. Save it as CSV.") from None
    if not any(records):
        raise InputError(f"{source} holds no records. Check that it is the right file.")
    check_size(source, len(records), len(set().union(*records)))
    return pd.DataFrame(records, dtype=object)


def _iter_documents(text: str) -> Iterator[Any]:
    """Yield the concatenated JSON documents in `text`. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str)
    end = 0
    while (match := _WHITESPACE_PATTERN.match(text, end)) and match.end() < len(text):
        document, end = decoder.raw_decode(text, match.end())
        yield document


def _is_record_array(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _extract_records(document: Any, source: str) -> list[dict[str, Any]]:
    if _is_record_array(document):
        return list(document)
    if not isinstance(document, dict):
        raise InputError(
            f'{source} is JSON, but not an array of records such as [{{"choice": 1}}]. '
            "Save one record per trial, or save it as CSV."
        )
    keys = [key for key, value in document.items() if value and _is_record_array(value)]
    if len(keys) > 1:
        raise InputError(
            f"{source} has records under {format_names(keys)}. Save only those of the trials."
        )
    if keys:
        records = document.pop(keys[0])
        return [document | record for record in records]
    if document and all(isinstance(value, list) for value in document.values()):
        return _transpose_columns(document, source)
    return [document]


def _transpose_columns(columns: Mapping[str, list[Any]], source: str) -> list[dict[str, Any]]:
    if len({len(values) for values in columns.values()}) > 1:
        raise InputError(f"The arrays in {source} differ in length. Save one record per trial.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _flatten_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return `record` with scalar values. A nested object's keys become `KEY.NESTED_KEY`."""
    cells: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= _flatten_record({f"{key}.{name}": item for name, item in value.items()})
        elif not isinstance(value, list):
            cells[key] = value
        elif len(value) <= _MAX_EXPANDED_LIST_LENGTH:
            cells |= _flatten_record({f"{key}_{i}": item for i, item in enumerate(value, 1)})
    return cells
