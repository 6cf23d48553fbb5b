"""Read and decode a user's text file, within the size limits."""

import codecs
import re
from pathlib import Path

from mcparity.core.errors import InputError
from mcparity.core.limits import MAX_CELLS, MAX_FILE_BYTES, MAX_ROWS

_BYTE_ORDER_MARKS = {  # UTF-32's little-endian mark starts with UTF-16's, so it comes first.
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_CONTROL_CHARACTER = re.compile(r"[\x01-\x08\x0e-\x19]")


def check_file(path: Path, max_bytes: int = MAX_FILE_BYTES) -> None:
    """Raise InputError unless `path` is an existing file of at most `max_bytes`."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the path of a file.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of a file.")
    if path.stat().st_size > max_bytes:
        raise InputError(
            f"{path.name} is over the limit of {max_bytes // 10**6} MB. Split or thin it."
        )


def read_text(path: Path) -> str:
    """Return the decoded text of `path`, after checking its size and line count."""
    check_file(path)
    content = path.read_bytes()
    check_size(path.name, content.count(b"\n"), 1)
    return decode_text(content, path.name)


def decode_text(content: bytes, source: str) -> str:
    """Decode by the byte-order mark, else as UTF-8, else as Windows-1252. Lines end in LF.

    Parameters
    ----------
    content
        The bytes of a file.
    source
        The file's name, for the error if it is binary.
    """
    encodings = (name for name, marks in _BYTE_ORDER_MARKS.items() if content.startswith(marks))
    try:
        text = content.decode(next(encodings, "utf-8-sig"))
    except UnicodeDecodeError:
        text = content.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    if _CONTROL_CHARACTER.search(text, 0, 4096):
        raise InputError(f"{source} is not a text file. Save it as CSV or xlsx.")
    return re.sub(r"\r\r?\n?", "\n", text.replace("\0", ""))


def check_size(source: str, row_count: int, column_count: int) -> None:
    """Raise InputError if the table in the file `source` exceeds `MAX_ROWS` or `MAX_CELLS`."""
    if row_count > MAX_ROWS or row_count * column_count > MAX_CELLS:
        raise InputError(
            f"{source}: over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. "
            "Split it, or drop the columns that are not needed."
        )
