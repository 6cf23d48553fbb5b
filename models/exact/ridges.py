"""Curved ridges, `banana` and `rosenbrock`: in pairs, y is normal around a parabola in x."""

from typing import Any

import numpy as np

from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.errors import InputError
from mcparity.core.jit import inline_kernel_step
from mcparity.core.names import format_element_names
from mcparity.models.exact.posterior import ExactPosterior, require_dim


@inline_kernel_step
def evaluate_ridges(points: Matrix, constants: Vector, out: Vector, gradient: Matrix) -> None:
    mean, sd, curvature, shift, width = constants
    y_precision = 1.0 / width**2
    x_precision = 1.0 / sd**2
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(0, len(points), 2):
        for j in range(len(out)):
            x = points[i, j]
            residual = points[i + 1, j] - curvature * (x * x - shift)
            out[j] -= 0.5 * (x_precision * (x - mean) ** 2 + y_precision * residual * residual)
            gradient[i, j] = 2.0 * curvature * x * y_precision * residual - x_precision * (x - mean)
            gradient[i + 1, j] = -y_precision * residual


def create_banana() -> ExactPosterior:
    return _create_ridges(
        "x[0] ~ N(0, 10) and x[1] ~ N(0.03 (x[0]^2 - 100), 1)", 2, 0, 10, 0.03, 100, 1
    )


def create_rosenbrock(dim: int = 36) -> ExactPosterior:
    require_dim(dim, 2)
    if dim % 2:
        raise InputError(f"rosenbrock is made of pairs, so dim cannot be {dim}. Give an even one.")
    return _create_ridges(
        "Pairs in turn: x ~ N(1, 1) and y ~ N(x^2, sqrt(0.1))", dim, 1, 1, 1, 0, 0.1**0.5
    )


def _create_ridges(description: str, dim: int, *constants: float) -> ExactPosterior:
    mean, sd, curvature, shift, width = constants

    def generate_draws(rng: np.random.Generator, count: int) -> Floats:
        x = rng.normal(mean, sd, (count, dim // 2))
        y = rng.normal(curvature * (x**2 - shift), width)
        return np.stack([x, y], axis=2).reshape(count, dim)

    def add_pymc_variables(pm: Any) -> None:
        pairs = pm.Flat("x", shape=dim)
        x = pairs[::2]
        y = pairs[1::2]
        pm.Potential("along", pm.logp(pm.Normal.dist(mean, sd), x))
        pm.Potential("across", pm.logp(pm.Normal.dist(curvature * (x**2 - shift), width), y))

    return ExactPosterior(
        description,
        format_element_names("x", (dim,)),
        evaluate_ridges,
        constants,
        generate_draws,
        add_pymc_variables,
    )
