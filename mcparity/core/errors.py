"""`InputError`, and the formatting of names and exceptions in error messages."""

import re
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """Bad usage or input. The message names the thing, the cause and the next step."""


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    """Join the first `max_count` of `names` with commas, and append the number omitted."""
    labels = [str(name) for name in names]
    text = ", ".join(labels[:max_count])
    if len(labels) > max_count:
        text += f" and {len(labels) - max_count} more"
    return text


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def create_unknown_error(
    kind: str, name: str, known_names: Iterable[str], hint: str = ""
) -> InputError:
    """Return the error for a `name` of this `kind` that is not in `known_names`."""
    known_names = list(known_names)
    suggestion = ""
    if close_matches := get_close_matches(name, known_names, n=1):
        suggestion = f' Did you mean "{close_matches[0]}"?'
    choices = "There are none."
    if known_names:
        choices = f"Choose from: {format_names(known_names, 20)}."
    return InputError(f'Unknown {kind} "{name}".{suggestion} {choices} {hint}'.strip())


def escape_surrogates(text: str) -> str:
    """Escape each lone surrogate in `text`, since UTF-8 cannot encode it."""
    return text.encode(errors="backslashreplace").decode()


def replace_control_characters(text: object) -> str:
    """Replace the characters that could move the cursor or break a line with spaces."""
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\ud800-\udfff]", " ", str(text))


def format_exception(error: BaseException) -> str:
    """Format `error` on one line, with the location of the innermost frame in user code."""
    location = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if file == "<dynamic-code>":  # The function was pickled for a worker process.
            file = str(frame.f_globals.get("__file__", file))
        is_internal = str(frame.f_globals.get("__name__")).startswith("mcparity.")
        if not is_internal and not any(marker in file for marker in ("site-packages", "<frozen")):
            location = f" ({Path(file).name}, line {line_number})"
    description = type(error).__name__
    if message := " ".join(str(error).split())[:300]:
        description += f": {message}"
    return escape_surrogates(description + location)
