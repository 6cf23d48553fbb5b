"""Numba compilation settings: cached on disk, without the GIL, and safe for infinities."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import numpy as np
from numba import njit, typeof, types
from numba.extending import intrinsic, register_jitable

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity, Cube, Matrix, Vector

DENSITY_SIGNATURE = types.void(types.float64[:, ::1], types.float64[::1], types.float64[::1])
GRADIENT_SIGNATURE = types.void(*DENSITY_SIGNATURE.args, types.float64[:, ::1])
_NUMBA_TYPES: dict[object, Any] = {
    Vector: types.float64[::1],
    Matrix: types.float64[:, ::1],
    Cube: types.float64[:, :, ::1],
    np.random.Generator: typeof(np.random.default_rng(0)),
    # A function pointer, so one cached kernel serves every model.
    BatchedLogDensity: types.FunctionType(DENSITY_SIGNATURE),
    BatchedGradient: types.FunctionType(GRADIENT_SIGNATURE),
    float: types.float64,
}

# The other fast-math flags assume finite values, which would break -inf.
_NUMBA_FLAGS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def compile_function[F: Callable[..., Any]](function: F, may_allocate: bool = True) -> F:
    """Compile a function for its annotated argument types now, or load it from Numba's cache."""
    create_decorator = partial(
        njit, _get_argument_types(function), _nrt=may_allocate, **_NUMBA_FLAGS
    )
    try:
        return cast(F, create_decorator(cache=True)(function))
    except Exception:  # A corrupt, full or read-only cache. The retry raises any other error.
        return cast(F, create_decorator()(function))


def compile_on_demand[F: Callable[..., Any]](function: F) -> F:
    """Call `compile_function` once per process, for a function that many jobs never need."""
    return cast(F, _compile_once(function))


_compile_once = cache(compile_function)


def compile_without_allocation[F: Callable[..., Any]](function: F) -> F:
    """Compile without allocation support, so threads do not contend for reference counts."""
    return compile_function(function, may_allocate=False)


def _get_argument_types(annotated: Any) -> tuple[Any, ...]:
    """Return the Numba types of a function's arguments, or of a named tuple's fields."""
    numba_types = []
    for name, annotation in annotated.__annotations__.items():
        if name == "return":
            continue
        numba_type = _NUMBA_TYPES.get(annotation)
        if not numba_type:
            numba_type = types.BaseTuple.from_types(_get_argument_types(annotation), annotation)
        numba_types.append(numba_type)
    return tuple(numba_types)


def compile_closure[F: Callable[..., Any]](function: F, *callees: object) -> F:
    """Compile the closure `function` if all `callees` are compiled, else return it unchanged."""
    if not all(hasattr(callee, "py_func") for callee in callees):
        return function
    return cast(F, njit(_get_argument_types(function), **_NUMBA_FLAGS)(function))


def inline_kernel_step[F: Callable[..., Any]](function: F) -> F:
    """Inline `function` into compiled kernels, and keep it callable from uncompiled ones.

    It may not allocate. That avoids reference counting, a fifth of a cheap step's time.
    """
    return cast(F, register_jitable(forceinline=True, _nrt=False, **_NUMBA_FLAGS)(function))


def inline_kernel_setup[F: Callable[..., Any]](function: F) -> F:
    """Inline `function` as `inline_kernel_step` does, but allow it to allocate."""
    return cast(F, register_jitable(forceinline=True, _nrt=True, **_NUMBA_FLAGS)(function))


def inline_function[F: Callable[..., Any]](function: F) -> F:
    """Compile a function into its callers, so that their loops still vectorise."""
    return cast(F, njit(forceinline=True, **_NUMBA_FLAGS)(function))


def inline_before_typing[F: Callable[..., Any]](function: F) -> F:
    """Copy a function's body into its callers before Numba compiles them.

    Unlike with `inline_function`, its loops are never optimised apart from the caller's buffers.
    """
    return cast(F, njit(inline="always", **_NUMBA_FLAGS)(function))


def _allocate_stack_doubles(_: Any, count: Any) -> Any:
    def generate_code(context: Any, builder: Any, *__: Any) -> Any:
        with builder.goto_entry_block():  # In a loop, `alloca` would grow the stack per iteration.
            return builder.alloca(context.get_data_type(types.float64), count.literal_value)

    return types.CPointer(types.float64)(count), generate_code


# `numba.carray(allocate_stack(n), shape)` is scratch space that the compiler can keep in registers.
allocate_stack: Callable[[int], Any] = intrinsic(prefer_literal=True)(_allocate_stack_doubles)
