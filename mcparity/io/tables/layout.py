"""Locate the table in a grid of cells, skipping titles, empty rows, repeated headers and totals."""

import re

import pandas as pd

from mcparity.core.errors import InputError
from mcparity.io.tables.table import MISSING_TOKENS, NUMBER_PATTERN, TextTable

HEAD_ROW_COUNT = 60
_MALFORMED_VALUE_PATTERN = re.compile(r"\d[.,]\d|^\W*\d|\s\d+$|^#\w|^[-+]?inf(inity)?$", re.I)
_TOTAL_LABEL_PATTERN = re.compile(
    r"(grand |sub)?(totals?|sum|mean|average|avg|median)\b.{0,12}", re.I
)
# These labels mark a footer only together with a total, because "Max" may be a subject's name.
_STATISTIC_LABEL_PATTERN = re.compile(r"(sd|stdev|std|min|max|count|n):?", re.I)
_BASE_UNIT = (
    r"(?:[kcmnu\u00b5\u03bc]?(?:m|g|s|l|mol|Hz|V|N|J|Pa)"
    r"|sec|min|h|K|\u00b0[CF]?|deg|rad|%|\$|\u20ac)"
)
_UNIT_PATTERN = re.compile(
    rf"[(\[].*[)\]]|(?:1/)?{_BASE_UNIT}(?:\^?-?[23\u00b2\u00b3]|[/* ]{_BASE_UNIT})*"
    r"|units?|unitless|dimensionless|a\.u\.|count|pts|points|seconds|years|days"
)
_MAX_FOOTER_ROWS = 10


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number in a supported notation, or a Boolean literal."""
    return bool(re.fullmatch(NUMBER_PATTERN, cell)) or cell.lower() in ("true", "false")


def find_numeric_rows(grid: pd.DataFrame) -> pd.Series:
    """Return a mask of the first `HEAD_ROW_COUNT` rows of `grid` that contain a number."""
    return grid.head(HEAD_ROW_COUNT).map(is_number).any(axis=1)


def extract_table(
    grid: pd.DataFrame, source: str, has_decimal_comma: bool, fallback_header: list[str]
) -> TextTable:
    """Return the header and data rows of `grid`, without its preamble and footer.

    Parameters
    ----------
    grid
        Stripped text cells, indexed by line number.
    source
        The file name, for messages.
    has_decimal_comma
        Whether an ambiguous comma is a decimal mark.
    fallback_header
        The column names to use if `grid` has no header row and their number matches.
    """
    is_filled = grid != ""
    grid = grid.loc[is_filled.any(axis=1), is_filled.any(axis=0)]
    is_numeric_row = find_numeric_rows(grid)
    if not is_numeric_row.any() and not _is_text_table(grid):
        raise InputError(f"{source} holds no rows of numbers. Check that it is the right file.")
    head = grid.head(HEAD_ROW_COUNT).to_numpy().tolist()
    if is_numeric_row.any():
        header_index = _find_header_row(head)
    else:
        header_index = int(grid.head(HEAD_ROW_COUNT).ne("").sum(axis=1).argmax())

    if header_index is None:
        names = fallback_header
        if len(names) != grid.shape[1]:
            names = [f"column {i + 1}" for i in range(grid.shape[1])]
        body = grid[is_numeric_row.argmax() :]
        first_line = body.index[0]
    else:
        names = head[header_index]
        body = grid[header_index + 1 :]
        body = body[(body != names).any(axis=1)]  # Concatenated files repeat the header.
        if len(body) and _is_unit_row(body.iloc[0].tolist()):
            body = body[1:]
        if not names[-1]:
            names = _align_header(names, body, source)
        first_line = grid.index[header_index]

    notes = []
    if first_line > grid.index[0]:
        notes.append(f"Left out the lines above line {first_line}.")
    footer_count = _count_footer_rows(body.tail(_MAX_FOOTER_ROWS + 1).to_numpy().tolist())
    if footer_count:
        notes.append(f"Left out the totals or notes from line {body.index[-footer_count]} on.")
        body = body[:-footer_count]
    cells = body.set_axis(range(len(names)), axis=1)
    return TextTable(
        source, tuple(name.strip() for name in names), cells, tuple(notes), has_decimal_comma
    )


def _drop_missing_cells(row: list[str]) -> list[str]:
    return [cell for cell in row if cell.lower() not in MISSING_TOKENS]


def _find_header_row(head: list[list[str]]) -> int | None:
    """Return the index of the widest non-numeric row above the data. The last one wins a tie."""
    widths = [sum(cell != "" for cell in row) for row in head]
    has_numbers = [any(map(is_number, row)) for row in head]
    numeric_widths = sorted(width for i, width in enumerate(widths) if has_numbers[i])
    median_width = numeric_widths[len(numeric_widths) // 2]
    header_index: int | None = None
    for index, row in enumerate(head):
        width = widths[index]
        if has_numbers[index]:
            if header_index is None:
                # Above the header, "Subject, 12" is a preamble. Only an all-numeric row is data.
                is_data = width >= median_width and all(map(is_number, _drop_missing_cells(row)))
            else:
                is_data = width >= median_width - 1
            if is_data:
                break
            continue
        # R's row names make a header one cell short. A title can be too, unless data follow it.
        precedes_data = has_numbers[min(index + 1, len(head) - 1)]
        is_short_header = width == median_width - 1 and (precedes_data or median_width > 2)
        if width < median_width and not is_short_header:
            continue
        if header_index is None or (
            width >= widths[header_index] and not _is_unit_row(row) and not _has_invalid_value(row)
        ):
            header_index = index
    return header_index


def _has_invalid_value(row: list[str]) -> bool:
    """Return whether `row` has a cell such as "about 4.5", "NaN" or "#DIV/0!".

    Below a header, such a row is malformed data and must not replace the header.
    """
    if any(cell.lower() in MISSING_TOKENS for cell in row if cell):
        return True
    return any(map(_MALFORMED_VALUE_PATTERN.search, _drop_missing_cells(row)))


def _is_text_table(grid: pd.DataFrame) -> bool:
    """Return whether `grid` holds labels such as "left" or "win", which repeat, unlike prose."""
    return grid.shape[1] > 1 and any(not grid[column][1:].is_unique for column in grid)


def _is_unit_row(row: list[str]) -> bool:
    values = _drop_missing_cells(row)
    if not values:
        return set(row) <= {"", "-"}
    return all(map(_UNIT_PATTERN.fullmatch, values))


def _align_header(names: list[str], body: pd.DataFrame, source: str) -> list[str]:
    """Shift `names` right if the first column holds row names, as R's `write.table` writes them.

    Any other numeric cell without a header raises an `InputError`.
    """
    has_extra_cell = body.iloc[:, -1] != ""
    first_column = body.iloc[:, 0]
    if (
        all(names[:-1])
        and has_extra_cell.all()
        and first_column.is_unique
        and not first_column.str.contains(r"^-|\.\d").any()
    ):
        return ["", *names[:-1]]
    if body.iloc[:, -1].map(is_number).any():
        line_number = body.index[has_extra_cell][0]
        raise InputError(
            f"{source}, line {line_number}: there are more cells than the header has "
            "names. Name every column, and check that no number holds the separator."
        )
    return names


def _count_footer_rows(tail: list[list[str]]) -> int:
    """Count the trailing rows of `tail` that are totals or notes. `tail[0]` is treated as data."""
    if not tail:
        return 0
    footer_count = 0
    seen_labels = set(tail[0])
    has_total = False
    for offset, row in enumerate(reversed(tail[1:]), 1):
        values = _drop_missing_cells(row)
        labels = {
            value
            for value in values
            if _TOTAL_LABEL_PATTERN.fullmatch(value) or _STATISTIC_LABEL_PATTERN.fullmatch(value)
        }
        is_single_text = len(values) == 1 and not is_number(values[0])
        is_note = is_single_text and (len(row) > 1 or values[0].count(" ") > 1)
        if labels & seen_labels:  # A repeated label is a subject's name.
            return 0
        if not (labels or is_note):
            break
        seen_labels |= labels
        has_total |= any(map(_TOTAL_LABEL_PATTERN.fullmatch, labels))
        if has_total or (is_note and footer_count == offset - 1):
            footer_count = offset
    return footer_count
