"""JAX's 64-bit flag, which is global to a process and changes the numbers that a seed gives."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

_was_enabled_for_run = False


def get_x64() -> bool | None:
    """Return the flag, or None if this process has not imported JAX."""
    jax = sys.modules.get("jax")
    if jax is None:
        return None
    return bool(jax.config.jax_enable_x64)


def set_x64(is_enabled: bool) -> None:
    """Set the flag, without importing JAX."""
    if jax := sys.modules.get("jax"):
        jax.config.update("jax_enable_x64", is_enabled)
    else:
        os.environ["JAX_ENABLE_X64"] = str(int(is_enabled))


def enable_x64_for_run() -> None:
    """Turn the flag on until the enclosing `isolate_x64` ends, or for good outside of one."""
    global _was_enabled_for_run
    import_module("jax")
    if not get_x64():
        _was_enabled_for_run = True
        set_x64(True)


@contextmanager
def isolate_x64() -> Iterator[None]:
    """Undo `enable_x64_for_run` on exit, so that one run cannot change the next one's numbers."""
    global _was_enabled_for_run
    _was_enabled_for_run = False
    try:
        yield
    finally:
        if _was_enabled_for_run:
            set_x64(False)


def import_pytensor_jax() -> None:
    """Import PyTensor's JAX back end, which would otherwise set the flag from `floatX`."""
    if "pytensor.link.jax.dispatch" in sys.modules:
        return
    import_module("jax")
    was_enabled = bool(get_x64())
    import_module("pytensor.link.jax.dispatch")
    set_x64(was_enabled)
