"""SPECs: `name`, `file.py:object` or `package.module:object`, each with `[key=value,...]`."""

import ast
import re
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from mcparity.core.errors import InputError, create_unknown_error, format_exception
from mcparity.execution.serialization import register_by_value
from mcparity.inputs.local_modules import get_local_modules


@dataclass(frozen=True)
class Spec:
    """A parsed SPEC."""

    name: str
    options: dict[str, Any]

    @classmethod
    def from_string(cls, text: str) -> "Spec":
        """Parse `text`. Raise `InputError` if it is not a valid SPEC."""
        # A command may contain brackets, so only a trailing `[key=...]` is parsed as options.
        match = re.fullmatch(r"(cmd:.*?)\s*(?:\[(\s*\w+\s*=[^\[\]]*)\])?", text.strip(), re.DOTALL)
        match = match or re.fullmatch(
            r"(.+\.py:[\w.]+|.+\.stan|[^\[\]]+?)\s*(?:\[(.*)\])?", text.strip()
        )
        if not match:
            raise InputError(
                f'"{text}" is not a SPEC. Write name, name[key=value,...], file.py:object or '
                "package.module:object."
            )
        options = {}
        # Split at the commas that lie outside a list.
        for part in filter(str.strip, re.split(r",(?![^\[(]*[\])])", match[2] or "")):
            key, equals, value = (word.strip() for word in part.partition("="))
            if not (key.isidentifier() and equals and value) or key in options:
                raise InputError(
                    f'"{text}" has a bad option, "{part.strip()}". Write each once, as key=value.'
                )
            options[key] = _parse_value(value)
        if match[1].endswith(".py") and not match[1].startswith("cmd:"):
            raise InputError(f'"{text}" names no object. Write {match[1]}:NAME.')
        return cls(match[1], options)

    @property
    def is_import_path(self) -> bool:
        """Whether `name` refers to an object in a file or module."""
        return ":" in self.name


def _parse_value(text: str) -> Any:
    """Return `text` as a Python literal, or else unchanged. Booleans are case-insensitive."""

    def capitalize_boolean(match: re.Match[str]) -> str:
        if match[2]:
            return match[0].capitalize()
        return match[0]  # A quoted string.

    literal = re.sub(
        r"""(['"]).*?\1|\b(true|false)\b""", capitalize_boolean, text, flags=re.IGNORECASE
    )
    try:
        return ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        return text


def convert_to_list(value: Any) -> list[Any]:
    """Return no items for None, the items of a list or tuple, or else `[value]`."""
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


def get_object_name(value: object) -> str:
    """Return the `__name__` of `value`, or else that of its type."""
    return str(getattr(value, "__name__", None) or type(value).__name__)


def load_object(reference: str) -> Any:
    """Return the object that `file.py:object` or `package.module:object` refers to."""
    location, _, attribute = reference.rpartition(":")
    module = load_module(location)
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public_names = (
            name
            for name, value in vars(module).items()
            if name[0] != "_" and type(value) is not ModuleType
        )
        raise create_unknown_error(f"object in {location}", attribute, public_names) from None


def load_module(location: str) -> ModuleType:
    """Load `file.py` or `package.module`, with the current source of the modules beside it."""
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise InputError(f"{location} does not exist. Check the path.")
    try:
        if is_file:
            path = Path(location).resolve()
            return get_local_modules(path.parent).run_file(path)
        if location.startswith("mcparity."):
            return import_module(location)
        module = get_local_modules(Path.cwd()).import_named_module(location)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Loading {location} raised {format_exception(error)}. Fix that first."
        ) from None
    register_by_value(module)
    return module
