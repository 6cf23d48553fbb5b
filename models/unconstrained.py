"""A density transformed to the unconstrained scale. The Jacobian is part of the prior term."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity, Floats, Matrix, Vector
from mcparity.core.jit import compile_closure, inline_kernel_setup
from mcparity.models.density import BatchDensity
from mcparity.models.transform import constrain_points, pull_back_gradient


def unconstrain_density(density: BatchDensity, bounds: Floats) -> BatchDensity:
    """Return `density` on the unconstrained scale of `bounds`."""
    if np.isinf(bounds).all():
        return density
    return replace(
        density,
        function=_wrap_density(density.function),
        data=np.append(density.data, bounds),  # So that one compiled wrapper serves any bounds.
        make_gradient=partial(_make_gradient, density.make_gradient),
    )


@inline_kernel_setup
def _constrain_inputs(u: Matrix, data: Vector) -> tuple[Matrix, Vector, Vector, Matrix]:
    """Return the natural points, their log Jacobian, the inner density's data, and the bounds."""
    x = np.empty_like(u)
    log_jacobian = np.empty(u.shape[1])
    bounds_offset = len(data) - 2 * len(u)
    bounds = data[bounds_offset:].reshape(2, len(u))
    constrain_points(bounds, u, x, log_jacobian)
    return x, log_jacobian, data[:bounds_offset], bounds


@lru_cache(maxsize=16)
def _wrap_density(inner: BatchedLogDensity) -> BatchedLogDensity:
    def evaluate_density(u: Matrix, data: Vector, out: Vector) -> None:
        x, log_jacobian, inner_data, _ = _constrain_inputs(u, data)
        inner(x, inner_data, out)
        if data[0]:
            for j in range(len(out)):
                out[j] += log_jacobian[j]

    return compile_closure(evaluate_density, inner)


def _make_gradient(make_inner: Callable[[], BatchedGradient]) -> BatchedGradient:
    return _wrap_gradient(make_inner())


@lru_cache(maxsize=16)
def _wrap_gradient(inner: BatchedGradient) -> BatchedGradient:
    def evaluate_gradient(u: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
        x, log_jacobian, inner_data, bounds = _constrain_inputs(u, data)
        inner(x, inner_data, out, gradient)
        pull_back_gradient(bounds, u, gradient)
        for j in range(len(out)):
            out[j] += log_jacobian[j]

    return compile_closure(evaluate_gradient, inner)
