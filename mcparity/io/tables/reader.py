"""Convert a file, a DataFrame or arrays to a table of text cells."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
import pandas as pd

from mcparity.core.errors import InputError, create_unknown_error, format_names
from mcparity.core.limits import MAX_FILE_BYTES, MAX_WORKBOOK_BYTES
from mcparity.core.text_files import check_file, check_size, read_text
from mcparity.io.tables.json_records import parse_json_records
from mcparity.io.tables.layout import HEAD_ROW_COUNT, extract_table, find_numeric_rows, is_number
from mcparity.io.tables.table import TextTable

# Matches a single number such as 1,5 or 1.234,5 or 1,234.5, but not 1.5,2.5.
_NUMBER_WITH_COMMA_PATTERN = re.compile(
    r"[-+\u2212]?(\d*(?:[.']\d{3})*,\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:,\d{3})+(?:\.\d*)?)"
)
# Spreadsheet error values such as #DIV/0! and #NAME? are not comments.
_COMMENT_PATTERN = re.compile(r'^"?#(?![A-Z/0]+[!?]).*', re.MULTILINE)
_JSON_START = re.compile(r'\s*+(\{\s*+["}]|\[\s*+[\[{"\]]|\[[-+\d\s.,eE]*+\]\s*+\Z)')
# Parsing takes milliseconds per column, so text with more columns must first look like a table.
MAX_UNCHECKED_COLUMNS = 1000
MIN_WIDE_TABLE_LINES = 10  # No command can use a wide table with fewer.


def load_table(data: Any, sheet: str | None = None) -> TextTable:
    """Read `data`: a path, a DataFrame, a mapping of columns, records, or one array of values.

    `sheet` selects the sheet of a workbook. By default, the only sheet with data is read.
    """
    if isinstance(data, str | Path):
        path = Path(data)
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _read_workbook(path, sheet)
        text = read_text(path)
        if is_json(text):
            table = _convert_frame(parse_json_records(text, path.name), path.name)
            return replace(table, row_noun="record")
        return parse_text(text, path.name)
    is_record_list = isinstance(data, list) and any(isinstance(item, Mapping) for item in data[:1])
    try:
        if is_record_list or isinstance(data, pd.DataFrame | Mapping):
            frame = pd.DataFrame(data)
        else:
            frame = pd.DataFrame({"value": np.asarray(data)})
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"The data are not a table: {error}. Give a path, a DataFrame, a dict of equally "
            "long columns, or one array of values."
        ) from None
    frame = frame.reset_index(drop=not any(frame.index.names))
    check_size("The data", *frame.shape)
    return _convert_frame(frame, "the data")


def _convert_frame(frame: pd.DataFrame, source: str) -> TextTable:
    cells = _convert_to_text(frame.set_axis(range(frame.shape[1]), axis=1))
    return TextTable(source, tuple(map(str, frame.columns)), cells)


def is_json(text: str) -> bool:
    """Return whether `text` starts as a JSON array or object does."""
    return bool(_JSON_START.match(text))


def parse_text(text: str, source: str) -> TextTable:
    """Parse delimited `text`, detecting its dialect. `source` is the file name, for messages."""
    if is_json(text):
        raise InputError(f"{source} is JSON, and not a table. Save it as CSV or xlsx.")
    comments = _COMMENT_PATTERN.findall(text, 0, 100_000)
    head = _extract_head_lines(text)
    separator, quote = _detect_dialect(head)
    removed_comments: list[str] = []

    def split_line(line: str) -> list[str]:
        if separator == " ":
            line = re.sub(r"\s+", " ", line.strip())
        return next(csv.reader([line], delimiter=separator, quotechar=quote, skipinitialspace=True))

    def remove_comment(match: re.Match[str]) -> str:
        """Replace a comment by an empty line, to preserve line numbers. "#1,2.5" is a data row."""
        line = match[0]
        cells = split_line(line)
        has_data_width = len(cells) == data_width > 1
        if has_data_width and re.match(r"#\S", cells[0]) and any(map(is_number, cells)):
            return line
        removed_comments.append(line)
        return ""

    try:
        widths = [len(split_line(line)) for line in head]
        _check_wide_text(widths, source)
        width = max(widths) or 1
        data_width = widths[-1]
        text = _COMMENT_PATTERN.sub(remove_comment, text)
        check_size(source, text.count("\n"), width)
        grid = pd.read_csv(
            io.BytesIO(text.encode()),
            header=None,
            names=range(width),
            dtype=str,
            na_filter=False,
            sep=r"\s+" if separator == " " else separator,
            quotechar=quote,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(f"{source} is not a regular table: {cause}. Fix that line.") from None
    fallback_header = []
    if comments and comments[-1].strip("# "):  # NumPy writes its header as a comment.
        fallback_header = split_line(comments[-1].lstrip("# "))
    table = extract_table(_convert_to_text(grid), source, separator == ";", fallback_header)
    if not removed_comments:
        return table
    note = f'Left out {len(removed_comments):,} comment lines, which start with "#".'
    return replace(table, notes=(*table.notes, note))


def _extract_head_lines(text: str) -> list[str]:
    """Return the first lines of `text` that are neither blank nor comments."""
    uncommented_text = _COMMENT_PATTERN.sub("", text[:5_000_000])
    lines = uncommented_text.split("\n", 20 * HEAD_ROW_COUNT)[:-1]
    head = [line for line in lines if line.strip()]
    if len(head) < 2:  # Every data row may start with "#".
        lines = text.split("\n", 20 * HEAD_ROW_COUNT)
        head = [line for line in lines if line.strip() and not line.startswith("# ")]
    if not head:
        head = text.split("\n", HEAD_ROW_COUNT)
    return head[:HEAD_ROW_COUNT]


def _check_wide_text(widths: list[int], source: str) -> None:
    """Reject text with very long lines unless they are the rows of a table."""
    width = max(widths)
    wide_line_count = sum(2 * line_width > width for line_width in widths)
    if width > MAX_UNCHECKED_COLUMNS and wide_line_count < MIN_WIDE_TABLE_LINES:
        raise InputError(
            f"{source} is not a table with a row per line: a line has {width:,} cells, and fewer "
            f"than {MIN_WIDE_TABLE_LINES} lines are that wide. Save each variable as a column."
        )


def _detect_dialect(head: list[str]) -> tuple[str, str]:
    """Return the separator and the quote character of the lines in `head`.

    The candidates are filtered first, because CleverCSV would split numbers at decimal commas.
    """
    body = [line for line in head[len(head) // 3 :] if re.search(r"\d", line)] or head
    body = [line[:2000] for line in body]
    comma_tokens = (token for token in re.split(r'[\s;|"]+', " ".join(head)) if "," in token)
    if all(map(_NUMBER_WITH_COMMA_PATTERN.fullmatch, comma_tokens)):
        candidates = "\t;| "
        lines = [line for line in body if not is_number(line.strip('" '))]
    else:
        candidates = ",\t;| "
        lines = body
    separators = ""
    for candidate in candidates:
        line_count = sum(candidate in line for line in lines)
        if 2 * line_count > len(body):
            separators += candidate
    if not separators:
        return "\x1f", '"'  # The table has one column, so use a separator that never occurs.
    dialect = clevercsv.Detector().detect("\n".join(body[:20]), delimiters=separators)
    if not dialect:
        return separators[0], '"'
    separator = dialect.delimiter or separators[0]
    if dialect.quotechar == "'":
        return separator, "'"
    return separator, '"'


def _read_workbook(path: Path, sheet: str | None) -> TextTable:
    check_file(path, MAX_WORKBOOK_BYTES)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path.name} unpacks to more than the limit. Save it as CSV.")
    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = pd.read_excel(
                path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl"
            )
    except (ValueError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is not a valid workbook ({error}). Save it again.") from None
    grids = {name: _convert_to_text(grid) for name, grid in sheets.items()}
    if sheet is None:
        tables = [name for name, grid in grids.items() if find_numeric_rows(grid).sum() >= 2]
        if len(tables) > 1:
            raise InputError(
                f"{path.name} has data on the sheets {format_names(tables)}. "
                "Name one with --column sheet=NAME."
            )
        sheet = next(iter(tables or grids))
    if sheet not in grids:
        raise create_unknown_error("sheet", sheet, grids)
    return extract_table(grids[sheet], path.name, False, [])


def _convert_to_text(frame: pd.DataFrame) -> pd.DataFrame:
    cells = pd.DataFrame(
        {column: frame[column].astype("str").fillna("").str.strip() for column in frame}
    )
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
