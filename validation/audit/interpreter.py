"""The Python source of a Numba function and its helpers, which can take a scripted generator."""

import copy
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from numba.extending import is_jitted

# Their functions never lead to a user's compiled code.
LIBRARY_PACKAGES = ("numpy", "scipy", "numba", "jax", "mcparity")
_INSTALLATION_PATHS = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def is_library_module(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in LIBRARY_PACKAGES


def remove_compilation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a copy of `function` in which it, and every helper that it names, is interpreted."""
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    result: Callable[..., Any] = _Converter(package).convert_value(function, frozenset())
    return result


class _Converter:
    """Copies functions with new globals, so that the user's modules are not modified."""

    def __init__(self, package: str) -> None:
        self._package = package  # The sampler's own, which may be installed.
        self._functions: dict[FunctionType, FunctionType] = {}
        self._open_modules: set[ModuleType] = set()

    def convert_value(self, value: Any, attribute_names: frozenset[str]) -> Any:
        """Convert `value`. If it is a module, its user reads only `attribute_names`."""
        if is_jitted(value):
            function = self._convert_function(value.py_func)
            vars(function)["py_func"] = function
            return function
        if isinstance(value, FunctionType) and not self._is_third_party(value):
            return self._convert_function(value)
        if isinstance(value, MethodType):
            return MethodType(self.convert_value(value.__func__, attribute_names), value.__self__)
        if isinstance(value, partial):
            convert = partial(self.convert_value, attribute_names=attribute_names)
            keywords = {name: convert(each) for name, each in value.keywords.items()}
            return partial(convert(value.func), *map(convert, value.args), **keywords)
        if isinstance(value, ModuleType) and not is_library_module(value.__name__):
            return self._convert_module(value, attribute_names)
        return value

    def _is_third_party(self, function: FunctionType) -> bool:
        is_installed = function.__code__.co_filename.startswith(_INSTALLATION_PATHS)
        is_foreign = str(function.__module__).partition(".")[0] != self._package
        return is_library_module(function.__module__) or (is_installed and is_foreign)

    def _convert_module(self, module: ModuleType, names: frozenset[str]) -> Any:
        if module in self._open_modules:
            return module
        self._open_modules.add(module)
        members = vars(module)
        used_names = names & members.keys()
        has_compiled_code = any(map(is_jitted, list(members.values())))
        converted = {
            name: self.convert_value(members[name], names)
            for name in used_names
            if has_compiled_code or isinstance(members[name], ModuleType)
        }
        self._open_modules.remove(module)
        if all(converted[name] is members[name] for name in converted):
            return module
        return SimpleNamespace(**(members | converted))

    def _convert_function(self, function: FunctionType) -> FunctionType:
        if function in self._functions:
            return self._functions[function]
        names = frozenset(_iter_names(function.__code__))
        namespace = dict(function.__globals__)
        cells = tuple(CellType() for _ in function.__closure__ or ())
        result = FunctionType(
            function.__code__, namespace, function.__name__, function.__defaults__, cells
        )
        result.__kwdefaults__ = copy.copy(function.__kwdefaults__)
        vars(result).update(vars(function))
        self._functions[function] = result  # Before its globals, since it may be recursive.
        for name in names & namespace.keys():
            namespace[name] = self.convert_value(namespace[name], names)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            if original != CellType():  # An empty cell has no contents.
                cell.cell_contents = self.convert_value(original.cell_contents, names)
        return result


def _iter_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)
