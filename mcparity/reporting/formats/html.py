"""HTML renderer for self-contained pages and notebook fragments."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import jinja2

from mcparity.core.errors import replace_control_characters
from mcparity.io.report_directory import GENERATOR_MARKER
from mcparity.reporting.document import Block, Document


def render_page(document: Document) -> str:
    """Render `document` as one HTML file that needs no network access."""
    return _load_template().render(
        title=document.title,
        blocks=document.blocks,
        generator_marker=GENERATOR_MARKER,
        is_full_page=True,
    )


def render_fragment(blocks: Sequence[Block]) -> str:
    """Render `blocks` as an HTML fragment for a notebook."""
    return _load_template().render(blocks=blocks, is_full_page=False)


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "base64": lambda png: b64encode(png).decode(),
        "plain": replace_control_characters,
    }
    return environment.from_string(files().joinpath("page.jinja").read_text("utf-8"))
