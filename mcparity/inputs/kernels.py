"""Resolve the arguments of `geweke` to its functions, and check their signatures."""

import re
from dataclasses import replace
from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import Any

from mcparity.core.errors import InputError, create_unknown_error
from mcparity.core.options import convert_arguments, get_signature
from mcparity.execution.serialization import register_by_value
from mcparity.inputs.specs import Spec, load_module
from mcparity.validation.geweke.replicates import GewekeFunctions

_EXPECTED_ARGUMENTS = {
    "draw_prior": ("rng",),
    "draw_data": ("parameters", "rng"),
    "step": ("parameters", "data", "rng"),
    "statistics": ("parameters", "data"),
}


def load_kernel(*arguments: Any) -> GewekeFunctions:
    """Return the checked functions of a `geweke` call.

    Parameters
    ----------
    *arguments
        The four functions in order, or `FILE.py[key=value,...]` and three Nones.

    Returns
    -------
    GewekeFunctions
        With the options bound to `step`.
    """
    functions = dict(zip(_EXPECTED_ARGUMENTS, arguments, strict=True))
    if not isinstance(arguments[0], str | Path):
        return _check_functions(functions, "Give", takes_options=False)
    match = re.fullmatch(r"(.+?\.py)\s*(\[.*\])?", str(arguments[0]).strip())
    if not match or any(argument is not None for argument in arguments[1:]):
        raise InputError(
            "Give the functions, or one Python file alone, as FILE.py or FILE.py[key=value], and "
            f"not {arguments[0]}."
        )
    path = match[1]
    options = Spec.from_string(f"step{match[2] or ''}").options
    module = load_module(path)
    functions = {name: getattr(module, name, None) for name in _EXPECTED_ARGUMENTS}
    if not callable(functions["statistics"]):  # The standard library has a module of that name.
        functions["statistics"] = None
    kernel = _check_functions(functions, f"In {path}, define", takes_options=True)
    return replace(kernel, step=_bind_options(kernel.step, options, path))


def _check_functions(
    functions: dict[str, Any], instruction: str, *, takes_options: bool
) -> GewekeFunctions:
    for name, function in functions.items():
        if function is None and name == "statistics":
            continue
        try:
            signature = get_signature(function)
            if name == "step" and takes_options:  # Options may supply further arguments.
                signature.bind_partial(*_EXPECTED_ARGUMENTS[name])
            else:
                signature.bind(*_EXPECTED_ARGUMENTS[name])
        except TypeError:
            expected = f"{name}({', '.join(_EXPECTED_ARGUMENTS[name])})"
            raise InputError(f"{instruction} a function {expected}.") from None
        register_by_value(function)
    return GewekeFunctions(**functions)


def _bind_options(step: Any, options: dict[str, Any], path: str) -> Any:
    signature = get_signature(step)
    positional = signature.bind_partial(*_EXPECTED_ARGUMENTS["step"]).arguments
    keywords = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if name not in positional
        and parameter.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    }
    has_var_keyword = any(
        parameter.kind is Parameter.VAR_KEYWORD for parameter in signature.parameters.values()
    )
    for key in options:
        if key in positional or not (has_var_keyword or key in keywords):
            raise create_unknown_error(f"option of step in {path}", key, keywords)
    for name, parameter in keywords.items():
        if parameter.default is Parameter.empty and name not in options:
            raise InputError(f"step needs the option {name}. Give it as '{path}[{name}=VALUE]'.")
    if not options:
        return step
    return partial(step, **convert_arguments(step, options, path))
