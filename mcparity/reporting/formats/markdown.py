"""GitHub Flavored Markdown renderer."""

import re
from collections.abc import Iterator, Sequence

from mcparity.core.errors import replace_control_characters
from mcparity.io.report_directory import GENERATOR_MARKER
from mcparity.reporting import document as blocks
from mcparity.reporting.document import Badge, Block, Document

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def render_page(document: Document) -> str:
    """Render `document` as a Markdown file."""
    parts = [
        f"<!-- {GENERATOR_MARKER} -->",
        f"# {_escape_text(document.title)}",
        *_render_blocks(document.blocks),
    ]
    return "\n\n".join(parts) + "\n"


def _escape_text(text: str | Badge) -> str:
    """Escape Markdown syntax and autolinks. An underscore inside a word needs no escaping."""
    pattern = r"[\\`*\[\]|#~$!@<>&]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=](?=.)"
    return re.sub(
        pattern,
        lambda match: _ENTITIES.get(match[0], "\\" + match[0]),
        replace_control_characters(text).strip(),
    )


def _render_blocks(content: Sequence[Block]) -> Iterator[str]:
    for block in content:
        match block:
            case Badge():
                yield f"**{_escape_text(block)}**"
            case blocks.Heading(text, level):
                yield f"{'#' * level} {_escape_text(text)}"
            case blocks.Text(text):
                yield _escape_text(text)
            case blocks.Code(text):
                yield f"~~~sh\n{replace_control_characters(text)}\n~~~"
            case blocks.Item(title, lines):
                bullets = [f"  - {_escape_text(line)}" for line in lines if line]
                yield "\n".join([f"- **{_escape_text(title)}**", *bullets])
            case blocks.Terms(definitions):
                yield "\n".join(
                    f"> - **{term}:** {_escape_text(definition)}"
                    for term, definition in definitions.items()
                )
            case blocks.Table(header, rows, text_column_count) if rows:
                alignments = ["---" if i < text_column_count else "--:" for i in range(len(header))]
                header_cells, *body_cells = (
                    [_escape_text(cell) for cell in row] for row in (header, *rows)
                )
                yield "\n".join(
                    f"| {' | '.join(row)} |" for row in (header_cells, alignments, *body_cells)
                )
            case blocks.Picture(name, _, caption):
                yield f"![{name}]({block.get_path()})\n\n*{_escape_text(caption)}*"
            case blocks.Fold(title, children):
                yield f"### {_escape_text(title)}"
                yield from _render_blocks(children)
