"""Terminal renderer, based on rich."""

import io
from collections.abc import Sequence

from rich import box
from rich.console import Console, JustifyMethod
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text as Styled

from mcparity.core.errors import replace_control_characters
from mcparity.reporting.document import Badge, Block, Code, Heading, Item, Table, Text

_VERDICT_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
_PIPED_WIDTH = 100
_MAX_UNWRAPPED_WIDTH = 20  # A column up to this wide is never wrapped.


def print_blocks(blocks: Sequence[Block], console: Console | None = None) -> None:
    """Print `blocks` to `console`, which defaults to standard output."""
    console = console or Console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    for block in blocks:
        match block:
            case Badge():
                console.print(_style_text(console, block))
            case Heading(text):
                console.print(_style_text(console, text, "bold"))
            case Text(text) | Code(text):
                console.print(_style_text(console, text), soft_wrap=True)
            case Item():
                _print_item(console, block)
            case Table() if block.rows:
                for columns in _split_columns(block, console.width):
                    _print_columns(console, block, columns)


def _style_text(console: Console, text: str | Badge, style: str = "") -> Styled:
    """Return encodable rich text. A plain `str` would be parsed as rich markup."""
    if isinstance(text, Badge):
        style = f"bold {_VERDICT_COLOURS.get(text.verdict, '')}"
        if not console.encoding.startswith("utf"):
            text = text.text
    encoded = replace_control_characters(text).encode(console.encoding, "replace")
    return Styled(encoded.decode(console.encoding), style)


def _print_item(console: Console, item: Item) -> None:
    console.print(_style_text(console, item.title, "bold"), soft_wrap=not console.is_terminal)
    for line in filter(None, item.lines):
        if console.is_terminal:
            console.print(Padding.indent(_style_text(console, line), 2))
        else:  # Piped output is not wrapped, so that grep matches whole lines.
            console.print(_style_text(console, f"  {line}"), soft_wrap=True)


def _print_columns(console: Console, table: Table, columns: list[int]) -> None:
    padded_width = sum(_get_column_width(table, column) + 2 for column in columns)
    has_padding = padded_width <= console.width
    grid = Grid(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, has_padding, 0, 0)
    )
    for column in columns:
        alignment: JustifyMethod = "left" if column < table.text_column_count else "right"
        is_narrow = _get_column_width(table, column) <= _MAX_UNWRAPPED_WIDTH
        header = _style_text(console, table.header[column])
        grid.add_column(header, justify=alignment, overflow="fold", no_wrap=is_narrow)
    for row in table.rows:
        grid.add_row(*(_style_text(console, row[column]) for column in columns))
    for segments in (*console.render_lines(grid, pad=False), []):
        line = Styled.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line)


def _get_column_width(table: Table, column: int) -> int:
    return max(len(str(row[column])) for row in (table.header, *table.rows))


def _split_columns(table: Table, max_width: int) -> list[list[int]]:
    """Split the column indices into groups that fit `max_width`, so that no number is wrapped.

    Each group repeats the text columns and is printed as a separate table.
    """
    key_columns = list(range(table.text_column_count))
    groups = [key_columns.copy()]
    for column in range(table.text_column_count, len(table.header)):
        widths = [
            min(_get_column_width(table, i), _MAX_UNWRAPPED_WIDTH) for i in (*groups[-1], column)
        ]
        required_width = sum(widths) + len(widths) - 1
        if required_width > max_width and groups[-1] != key_columns:
            groups.append(key_columns.copy())
        groups[-1].append(column)
    return groups


def render_text(blocks: Sequence[Block]) -> str:
    """Render `blocks` as plain text, without colour or trailing whitespace."""
    buffer = io.StringIO()
    print_blocks(blocks, Console(file=buffer, force_terminal=False, force_jupyter=False))
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())
