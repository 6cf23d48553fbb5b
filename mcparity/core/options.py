"""Check the `[key=value]` options of a model or sampler against its dataclass."""

import contextlib
import inspect
import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, get_type_hints

import msgspec

from mcparity.core.errors import InputError, create_unknown_error

type Options = Mapping[str, Any]
type MissingCodes = str | float | list[str | float] | None  # A file's marks for a missing value.

_BOOLEAN_WORDS = dict.fromkeys(("true", "t", "yes", "y", "on"), True)
_BOOLEAN_WORDS |= dict.fromkeys(("false", "f", "no", "n", "off"), False)


def create_from_options[T](cls: type[T], options: Options, owner: str) -> T:
    """Instantiate the dataclass `cls` from `options`. Errors name the model or sampler `owner`."""
    return cls(**validate_options(cls, options, owner))


def validate_options(factory: Any, options: Options, owner: str) -> dict[str, Any]:
    """Convert `options` to the annotated argument types of a built-in dataclass or function.

    Raises InputError, naming `owner` and the option, for an unknown key or an ill-typed value.
    """
    types = get_type_hints(factory)
    parameter_names = list(get_parameters(factory))
    arguments = {}
    for key, value in options.items():
        if key not in parameter_names:
            raise create_unknown_error(f"{owner} option", key, parameter_names)
        try:
            builtin_value = value.tolist() if hasattr(value, "tolist") else value
            if types[key] is bool:
                builtin_value = parse_flag(builtin_value)
            arguments[key] = msgspec.convert(builtin_value, types[key], strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{owner}[{key}={value}] is not valid. {error}.") from None
    return arguments


def convert_arguments(function: Any, options: Options, owner: str) -> dict[str, Any]:
    """Parse the string `options` that a user's function or class declares as bool or numeric."""
    arguments = dict(options)
    for key, parameter in get_parameters(function).items():
        text = options.get(key)
        if not isinstance(text, str):
            continue
        expected_type = parameter.annotation
        if expected_type is parameter.empty:
            expected_type = type(parameter.default)
        if expected_type in (bool, "bool"):
            arguments[key] = parse_flag(text)
            if isinstance(arguments[key], str):
                raise InputError(f"{owner}[{key}={text}] is not valid. Give true or false.")
        elif expected_type in (int, float, "int", "float"):
            with contextlib.suppress(ValueError):  # It may also accept a string, such as "auto".
                arguments[key] = int(text) if text.isdigit() else float(text)
    return arguments


def get_signature(function: Any) -> inspect.Signature:
    """Return the signature of a function, compiled or not, or of a class's constructor."""
    return inspect.signature(getattr(function, "py_func", function))


def get_parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function` by name, or none if it is not callable."""
    if not callable(function):
        return {}
    return get_signature(function).parameters


def list_missing_codes(codes: MissingCodes) -> list[str | float]:
    """Return the missing-value `codes` as a new list."""
    if codes is None:
        return []
    if isinstance(codes, list):
        return list(codes)
    return [codes]


def parse_flag(value: Any) -> Any:
    """Convert a string such as "yes" or "off" to a bool. Return any other `value` unchanged."""
    if not isinstance(value, str):
        return value
    return _BOOLEAN_WORDS.get(value.casefold(), value)


def require_finite(**values: float | None) -> None:
    """Raise InputError for a NaN or infinite value. None is an unset option, and passes."""
    for name, value in values.items():
        if value is not None and not math.isfinite(value):
            raise InputError(f"{name} is {value}. Give a finite number.")


def require_positive(**values: float | None) -> None:
    """Raise InputError unless each value is finite and above 0, or is None (unset)."""
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} is {value}. Give a finite number above 0.")


def require_count(name: str, value: object, minimum: int, maximum: int) -> None:
    """Raise InputError unless `value` is an integer from `minimum` to `maximum`, inclusive."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not minimum <= int(value) <= maximum
    ):
        raise InputError(f"{name} is {value}. Give a whole number from {minimum:,} to {maximum:,}.")


def require_probability(**values: float) -> None:
    """Raise InputError unless each value is strictly between 0 and 1."""
    for name, value in values.items():
        if not 0 < value < 1:
            raise InputError(f"{name} is {value}. Give a number between 0 and 1.")
