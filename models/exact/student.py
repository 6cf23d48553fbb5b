"""The multivariate `student` t, with the identity as its scale."""

from typing import Any

import numpy as np

from mcparity.core import vector_math
from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.jit import inline_kernel_step
from mcparity.core.names import format_element_names
from mcparity.core.options import require_positive
from mcparity.models.exact.posterior import ExactPosterior, require_dim


@inline_kernel_step
def evaluate_student(x: Matrix, constants: Vector, out: Vector, gradient: Matrix) -> None:
    df = constants[0]
    power = constants[0] + len(x)
    for j in range(len(out)):
        out[j] = df
    for i in range(len(x)):
        for j in range(len(out)):
            out[j] += x[i, j] * x[i, j]
    for i in range(len(x)):
        for j in range(len(out)):
            gradient[i, j] = -power * x[i, j] / out[j]
    for j in range(len(out)):
        out[j] = -0.5 * power * vector_math.log(out[j] / df) if out[j] < np.inf else -np.inf


def create_student(dim: int = 5, df: float = 3.0) -> ExactPosterior:
    require_dim(dim)
    require_positive(df=df)

    def generate_draws(rng: np.random.Generator, count: int) -> Floats:
        return rng.standard_normal((count, dim)) / np.sqrt(rng.chisquare(df, (count, 1)) / df)

    def add_pymc_variables(pm: Any) -> None:
        pm.MvStudentT("x", nu=df, mu=np.zeros(dim), scale=np.eye(dim))

    description = f"A multivariate t, with df = {df:g}"
    return ExactPosterior(
        description,
        format_element_names("x", (dim,)),
        evaluate_student,
        [df],
        generate_draws,
        add_pymc_variables,
    )
