"""Writing a report to a directory, and reading its report.json."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from mcparity.core.errors import InputError, create_unknown_error, escape_surrogates
from mcparity.io.report_directory import (
    HTML_FILE,
    MARKDOWN_FILE,
    RECORD_FILE,
    FileConflictError,
    ReportDirectory,
    compute_digest,
)
from mcparity.reporting.formats import html, markdown
from mcparity.reporting.pages.render import build_document
from mcparity.reporting.results import FORMAT_VERSION, Result

VECTOR_FORMATS = ("pdf", "svg")
_OPTIONAL_FIELDS = ("counterexample", "term", "factor")  # Their default is None.


def write_report(
    report: Result,
    attachments: dict[str, bytes],
    output_directory: Path,
    plots: bool,
    vector_formats: Sequence[str],
) -> Path:
    """Write `report` and its `attachments`, and return the path of the HTML page.

    If `plots`, each figure is written as PNG and in each of `vector_formats`.
    """
    for image_format in set(vector_formats) - set(VECTOR_FORMATS):
        raise create_unknown_error("format of figures", str(image_format), VECTOR_FORMATS)
    ReportDirectory(output_directory).create_directory()
    document = build_document(report, plots=plots)
    images = {picture.get_path(): picture.png for picture in document.iter_pictures()}
    contents = attachments | images
    for picture, image_format in product(document.iter_pictures(), vector_formats):
        from mcparity.reporting.plots.canvas import encode_vector_image

        contents[picture.get_path(image_format)] = encode_vector_image(picture.figure, image_format)
    report.files = {name: compute_digest(content) for name, content in contents.items()}
    record = _map_recursively(msgspec.to_builtins(report), _escape_string)
    contents[HTML_FILE] = html.render_page(document).encode()
    contents[MARKDOWN_FILE] = markdown.render_page(document).encode()
    contents[RECORD_FILE] = msgspec.json.encode({"generator": "mcparity"} | record)
    try:
        try:
            ReportDirectory(output_directory).replace_files(contents)
        except FileConflictError as error:  # Keep both the existing files and the new report.
            fallback_directory = ReportDirectory(output_directory).create_subdirectory("new")
            ReportDirectory(fallback_directory).replace_files(contents)
            raise InputError(f"{error} This report went to {fallback_directory} instead.") from None
    except OSError as error:
        raise InputError(
            f"Could not write the report to {output_directory}: {error.strerror}. An earlier "
            "report there is untouched. Free some disk space, or choose another --out."
        ) from None
    return output_directory / HTML_FILE


def _escape_string(value: Any) -> Any:
    if type(value) is str:
        return escape_surrogates(value)
    return value


def read_record[R: Result](path: Path, classes_by_kind: Mapping[str, type[R]]) -> R:
    """Read the report.json at `path` as the class that `classes_by_kind` maps its kind to."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT_VERSION:
            raise InputError(f"{path} is in a newer format, {record['format']}. Upgrade mcparity.")
        return msgspec.convert(_restore_nan(record), classes_by_kind[record["kind"]])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete it, and repeat the run that wrote it."
        ) from None


def _restore_nan(value: Any) -> Any:
    """Replace null, as which JSON stores an undefined number, except in the optional fields."""
    if isinstance(value, dict):
        return {
            key: _restore_nan(item)
            for key, item in value.items()
            if item is not None or key not in _OPTIONAL_FIELDS
        }
    if isinstance(value, list):
        return list(map(_restore_nan, value))
    return math.nan if value is None else value


def _map_recursively(value: Any, transform: Callable[[Any], Any]) -> Any:
    """Return a copy of `value` with `transform` applied to every key and every scalar."""
    if isinstance(value, dict):
        return {transform(key): _map_recursively(item, transform) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_recursively(item, transform) for item in value]
    return transform(value)
