"""Batched densities and gradients built from users' single-point functions."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity, Floats, Matrix, Vector
from mcparity.core.jit import compile_closure

type PointLogDensity = Callable[[Floats], float]
type PointGradient = Callable[[Floats], Any]

# Relative step of a central difference. Its error is about 1e-10 of the log density.
RELATIVE_STEP = 1e-6


def _evaluate_flat_prior(_: Floats) -> float:
    return 0.0


@lru_cache(maxsize=8)
def vectorise_density(
    prior: PointLogDensity | None, likelihood: PointLogDensity
) -> BatchedLogDensity:
    """Return a batched density that sums the single-point `prior` and `likelihood`.

    The result is NaN where user code raises, as `math` does for inputs where NumPy returns NaN.
    """
    is_compiled = all(
        hasattr(function, "py_func") for function in (prior or likelihood, likelihood)
    )
    log_prior = prior or (njit(_evaluate_flat_prior) if is_compiled else _evaluate_flat_prior)

    def sum_terms(x: Vector, weights: Vector) -> float:
        total = 0.0
        if weights[0]:
            total = log_prior(x.copy())
        # The likelihood is not evaluated outside the support of the prior.
        if weights[1] and total != -np.inf:
            return total + likelihood(x.copy())
        return total

    def evaluate_in_python(points: Matrix, weights: Vector, out: Vector) -> None:
        for j in range(len(out)):
            try:
                out[j] = sum_terms(points[:, j], weights)
            except (ArithmeticError, ValueError):
                out[j] = np.nan

    if not is_compiled:
        return evaluate_in_python
    compiled_sum_terms = njit(sum_terms)

    def evaluate_in_numba(points: Matrix, weights: Vector, out: Vector) -> None:
        for j in range(len(out)):
            try:
                out[j] = compiled_sum_terms(points[:, j], weights)
            except Exception:  # Numba cannot distinguish exception types.
                out[j] = np.nan

    return compile_closure(evaluate_in_numba, compiled_sum_terms)


@lru_cache(maxsize=8)
def vectorise_gradient(density: BatchedLogDensity, gradient: PointGradient) -> BatchedGradient:
    """Return a batched gradient that calls `gradient` at each point in the support of `density`."""

    def evaluate_gradient(points: Matrix, data: Vector, out: Vector, gradients: Matrix) -> None:
        density(points, data, out)
        for j in range(len(out)):
            if out[j] > -np.inf:
                point_gradient = gradient(points[:, j].copy())
                for i in range(len(points)):
                    gradients[i, j] = point_gradient[i]

    return compile_closure(evaluate_gradient, density, gradient)


@lru_cache(maxsize=8)
def attach_gradient(
    density: BatchedLogDensity, gradient_function: BatchedGradient
) -> BatchedGradient:
    """Return a function with the values of `density` and the gradients of `gradient_function`.

    `gradient_function` must belong to a density that differs from `density` by a constant.
    """

    def evaluate_gradient(points: Matrix, data: Vector, out: Vector, gradients: Matrix) -> None:
        gradient_function(points, data, out, gradients)
        density(points, data, out)

    return compile_closure(evaluate_gradient, density, gradient_function)


def create_numerical_gradient(density: BatchedLogDensity, bounds: Floats) -> BatchedGradient:
    """Return the central-difference gradient of `density`, with steps that shrink near `bounds`."""
    lower, upper = bounds.copy()

    def evaluate_gradient(points: Matrix, data: Vector, out: Vector, gradients: Matrix) -> None:
        density(points, data, out)
        perturbed = points.copy()
        steps = np.empty(len(out))
        forward_values = np.empty(len(out))
        backward_values = np.empty(len(out))
        for i in range(len(points)):
            for j in range(len(out)):
                x = points[i, j]
                steps[j] = RELATIVE_STEP * min(max(abs(x), 1.0), x - lower[i], upper[i] - x)
                perturbed[i, j] = x + steps[j]
            density(perturbed, data, forward_values)
            for j in range(len(out)):
                perturbed[i, j] = points[i, j] - steps[j]
            density(perturbed, data, backward_values)
            for j in range(len(out)):
                difference = float(forward_values[j]) - float(backward_values[j])
                perturbed[i, j] = points[i, j]
                if np.isfinite(difference) and steps[j]:
                    gradients[i, j] = difference / (2 * steps[j])
                else:
                    gradients[i, j] = 0.0

    return compile_closure(evaluate_gradient, density)
