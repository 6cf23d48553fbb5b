"""The document model. Blocks hold plain text, and each renderer escapes it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERDICT_SYMBOLS = {"pass": "✓", "fail": "✗", "inconclusive": "?", "skipped": "-"}


@dataclass(frozen=True)
class Badge:
    """Text that represents a verdict. It has a symbol, so colour is never the only cue."""

    verdict: str
    text: str

    def __str__(self) -> str:
        return f"{VERDICT_SYMBOLS.get(self.verdict, '?')} {self.text}"


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Item:
    """A titled note, such as why one run did not pass."""

    title: str | Badge
    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Badge]]
    text_column_count: int = 2  # The leading columns. The others are numeric.

    @classmethod
    def from_items[T](
        cls,
        items: Sequence[T],
        columns: Mapping[str, Callable[[T], str | Badge]],
        text_column_count: int = 2,
    ) -> "Table":
        """Build a table with one row per item. `columns` maps each header to a cell formatter."""
        rows = [[format_cell(item) for format_cell in columns.values()] for item in items]
        return cls(list(columns), rows, text_column_count)

    def select_columns(self, names: Sequence[str]) -> "Table":
        """Return a table with only the columns `names`, in that order."""
        rows = [[row[self.header.index(name)] for name in names] for row in self.rows]
        return Table(names, rows, self.text_column_count)


@dataclass(frozen=True)
class Terms:
    definitions: Mapping[str, str]


@dataclass(frozen=True)
class Picture:
    name: str
    figure: "Figure" = field(repr=False)
    caption: str  # One line on how to interpret the figure.

    def get_path(self, image_format: str = "png") -> str:
        """Return the image's path, relative to the report directory."""
        return f"figures/{self.name}.{image_format}"

    @cached_property
    def png(self) -> bytes:
        from mcparity.reporting.plots import canvas

        return canvas.encode_png(self.figure)


@dataclass(frozen=True)
class Fold:
    """A collapsible section. Its blocks may be hidden unless `is_open`."""

    title: str
    blocks: Sequence["Block"]
    is_open: bool = False


type Block = Badge | Heading | Text | Code | Item | Table | Terms | Picture | Fold


@dataclass(frozen=True)
class Document:
    title: str
    summary_blocks: Sequence[Block]  # For a terminal or a notebook.
    blocks: Sequence[Block] = field(default_factory=list)

    def iter_pictures(self) -> Iterator[Picture]:
        """Yield every picture in `blocks`, including those in collapsible sections."""
        for block in self.blocks:
            if isinstance(block, Picture):
                yield block
            elif isinstance(block, Fold):
                yield from (child for child in block.blocks if isinstance(child, Picture))
