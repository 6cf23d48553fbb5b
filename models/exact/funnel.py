"""Neal's `funnel`."""

from typing import Any

import numpy as np

from mcparity.core import vector_math
from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.jit import inline_kernel_step
from mcparity.core.names import format_element_names
from mcparity.models.exact.posterior import ExactPosterior, require_dim

V_SD = 3.0


@inline_kernel_step
def evaluate_funnel(x: Matrix, _: Vector, out: Vector, gradient: Matrix) -> None:
    x_count = len(x) - 1
    precision = gradient[0]
    for j in range(len(out)):
        precision[j] = vector_math.exp(-x[0, j])
        out[j] = 0.0
    for i in range(1, len(x)):
        for j in range(len(out)):
            gradient[i, j] = -precision[j] * x[i, j]
            out[j] += 0.5 * gradient[i, j] * x[i, j]
    for j in range(len(out)):
        gradient[0, j] = -out[j] - x[0, j] / V_SD**2 - 0.5 * x_count
        out[j] -= 0.5 * (x[0, j] / V_SD) ** 2 + 0.5 * x_count * x[0, j]


def create_funnel(dim: int = 10) -> ExactPosterior:
    require_dim(dim, 2)

    def generate_draws(rng: np.random.Generator, count: int) -> Floats:
        v = rng.normal(0, V_SD, (count, 1))
        return np.hstack([v, rng.normal(0, np.exp(v / 2), (count, dim - 1))])

    def add_pymc_variables(pm: Any) -> None:
        pm.Normal("x", 0.0, pm.math.exp(pm.Normal("v", 0.0, V_SD) / 2), shape=dim - 1)

    return ExactPosterior(
        "v ~ N(0, 3) and x ~ N(0, exp(v / 2)). The test quantities are z = x exp(-v / 2)",
        ["v", *format_element_names("x", (dim - 1,))],
        evaluate_funnel,
        [],
        generate_draws,
        add_pymc_variables,
        compute_test_quantities=lambda points: points[1:] * np.exp(-points[0] / 2),
        test_quantity_names=format_element_names("z", (dim - 1,)),
    )
