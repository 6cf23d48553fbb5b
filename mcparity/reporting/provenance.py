"""A result's provenance: library versions, and the command line that reproduces it."""

import shlex
from collections.abc import Iterable, Mapping
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from mcparity.inputs.specs import Spec, convert_to_list, get_object_name
from mcparity.samplers.registry import BUILT_IN
from mcparity.samplers.sampler_adapter import SamplerAdapter

_LIBRARIES = ("mcparity", "pymc", "pytensor", "nutpie", "arviz-stats", "numba", "numpy", "scipy")
_FLAG_NAMES = {"columns": "column", "starts": "start", "truth": "true"}
_OMITTED_ARGUMENTS = ("out", "plots", "workers", "scheduler", "timeout", "progress")


def get_versions(samplers: Iterable[SamplerAdapter]) -> dict[str, str]:
    """Return the versions of the core libraries and of the dependencies of `samplers`."""
    dependencies: set[str] = set()
    for sampler in samplers:
        if sampler.built_in_name:
            dependencies.update(BUILT_IN[sampler.built_in_name].dependencies)
    versions = {}
    for name in (*_LIBRARIES, *sorted(dependencies)):
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            versions[name] = "not installed"
    return versions


def format_command_line(positionals: Iterable[object], arguments: Mapping[str, Any]) -> str:
    """Return the command line that reproduces an API call.

    `positionals` follow the program name, and each of `arguments` becomes an option.
    """
    parts = ["mcparity", *map(_format_argument, positionals)]
    for name, argument in arguments.items():
        if name in _OMITTED_ARGUMENTS or argument is None or argument is False:
            continue
        flag = _FLAG_NAMES.get(name, name).replace("_", "-")
        for value in _get_option_values(name, argument):
            if value is True:
                parts.append(f"--{flag}")
            else:
                parts.append(f"--{flag} {_format_argument(value)}")
    return " ".join(parts)


def _get_option_values(name: str, argument: Any) -> Iterable[Any]:
    """Return one value for each occurrence of the option `name` on the command line."""
    if name == "data":
        return [argument]
    if isinstance(argument, Mapping) and name == "sampler":
        return [_add_label_option(sampler, label) for label, sampler in argument.items()]
    if isinstance(argument, Mapping) and name not in ("draws", "reference"):
        return [
            f"{key}={','.join(map(str, convert_to_list(value)))}" for key, value in argument.items()
        ]
    return convert_to_list(argument)


def _format_argument(value: object) -> str:
    """Quote `value` for a shell. A Python object is shown by name, in angle brackets."""
    if isinstance(value, str | Path | int | float):
        return shlex.quote(str(value))
    return f"<{get_object_name(value)}>"


def _add_label_option(sampler: object, label: object) -> object:
    if not isinstance(sampler, str):
        return sampler
    option = f"label={str(label)!r}"
    if Spec.from_string(sampler).options:
        return f"{sampler.strip()[:-1]},{option}]"
    return f"{sampler.strip()}[{option}]"
