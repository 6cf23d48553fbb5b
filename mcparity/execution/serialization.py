"""Pickle tasks, and the users' modules that they refer to, for another process."""

import site
import sys
import sysconfig
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from mcparity.core.errors import InputError, format_exception
from mcparity.core.jax_precision import get_x64, set_x64

_PACKAGE_DIRECTORY_NAMES = frozenset({"site-packages", "dist-packages"})


def register_by_value(user_object: object) -> None:
    """Pickle the module of `user_object`, and its imported sibling modules, by value.

    A worker may not find their files, or may find a later version than this process imported.
    """
    while isinstance(user_object, partial):
        user_object = user_object.func
    module = user_object
    if not isinstance(user_object, ModuleType):
        module = sys.modules.get(getattr(user_object, "__module__", ""))
    if not isinstance(module, ModuleType):
        return
    if _is_user_source(module):
        directory = Path(str(module.__file__)).parent
    elif module.__name__ == "__main__" and not hasattr(module, "__file__"):  # A notebook.
        directory = Path.cwd()
    else:
        return
    for candidate in filter(_is_user_source, list(sys.modules.values())):
        path = Path(str(candidate.__file__))
        package_directory = directory / candidate.__name__.partition(".")[0]
        is_sibling = path.parent == directory or path.is_relative_to(package_directory)
        if is_sibling and candidate.__name__ in sys.modules:
            cloudpickle.register_pickle_by_value(candidate)


def _is_user_source(module: object) -> bool:
    if type(module) is not ModuleType:
        return False
    file = vars(module).get("__file__") or ""
    if not file.endswith(".py") or module.__name__.partition(".")[0] == "mcparity":
        return False
    return not _is_installed(file)


@cache
def _is_installed(file: str) -> bool:
    """Return whether `file` lies in the standard library or in a directory of packages."""
    path = Path(file)
    # The names identify another environment's directory, which `sys.path` may also list.
    if not _PACKAGE_DIRECTORY_NAMES.isdisjoint(path.parts):
        return True
    return any(path.resolve().is_relative_to(each) for each in _get_installation_directories())


@cache
def _get_installation_directories() -> set[Path]:
    directories = [
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
        site.getusersitepackages(),
        # On Windows the list includes the prefix itself, which may be a user's project directory.
        *(each for each in site.getsitepackages() if each not in site.PREFIXES),
    ]
    return {Path(directory).resolve() for directory in directories}


def serialize_task(task: Callable[[], Any]) -> bytes:
    """Pickle `task` with JAX's current x64 setting. Raise `InputError` if that fails."""
    try:
        return bytes(cloudpickle.dumps((get_x64(), cloudpickle.dumps(task))))
    except Exception as error:
        raise _create_serialization_error(error) from None


def deserialize_task(payload: bytes) -> Callable[[], Any]:
    """Restore JAX's x64 setting, and return the task. Raise `InputError` if it cannot be loaded."""
    # `payload` is trusted: `serialize_task` created it in the user's process.
    is_x64_enabled, pickled_task = cloudpickle.loads(payload)
    if is_x64_enabled is not None:  # A user's file may set it, and is not run again here.
        set_x64(is_x64_enabled)
    try:
        task: Callable[[], Any] = cloudpickle.loads(pickled_task)
    except Exception as error:
        raise _create_serialization_error(error) from None
    return task


def _create_serialization_error(error: Exception) -> InputError:
    return InputError(
        f"The sampler or model cannot be sent to a worker: {format_exception(error)}. "
        "Run it in this process with --workers 1, and no --timeout or --scheduler."
    )
