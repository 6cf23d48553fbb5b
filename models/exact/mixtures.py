"""`mixture` and `bimodal`: a standard normal, and a second isotropic normal component."""

from typing import Any

import numpy as np

from mcparity.core import vector_math
from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.jit import inline_kernel_step
from mcparity.core.names import format_element_names
from mcparity.models.exact.posterior import ExactPosterior, require_dim
from mcparity.models.modes import Mode


@inline_kernel_step
def evaluate_mixture(x: Matrix, constants: Vector, out: Vector, gradient: Matrix) -> None:
    weight = constants[0]
    sd = constants[1]
    centre = constants[2:]
    second_component = gradient[-1]  # Scratch space: this row of the gradient is written last.
    precision = 1.0 / sd**2
    out[:] = np.log(1.0 - weight)
    second_component[:] = np.log(weight) - len(x) * np.log(sd)
    for i in range(len(x)):
        for j in range(len(out)):
            out[j] -= 0.5 * x[i, j] ** 2
            second_component[j] -= 0.5 * precision * (x[i, j] - centre[i]) ** 2
    for j in range(len(out)):
        odds = vector_math.exp(-abs(out[j] - second_component[j]))
        is_second = second_component[j] > out[j]
        out[j] = max(out[j], second_component[j]) + vector_math.log(1.0 + odds)
        second_component[j] = (1.0 if is_second else odds) / (1.0 + odds)  # Now its responsibility.
    for i in range(len(x)):
        for j in range(len(out)):
            scaled_offset = precision * (x[i, j] - centre[i])
            gradient[i, j] = -x[i, j] + second_component[j] * (x[i, j] - scaled_offset)


def create_mixture(dim: int = 5) -> ExactPosterior:
    require_dim(dim)
    return _create_normal_mixture(
        "0.7 N(0, I) + 0.3 N(6 in every coordinate, I)", 0.3, 1.0, np.full(dim, 6.0)
    )


def create_bimodal(dim: int = 50) -> ExactPosterior:
    require_dim(dim)
    return _create_normal_mixture(
        "0.75 N(0, I) + 0.25 N(4 in x[0], 0.6^2 I)", 0.25, 0.6, 4.0 * np.eye(dim)[0]
    )


def _create_normal_mixture(
    description: str, weight: float, sd: float, centre: Floats
) -> ExactPosterior:
    dim = len(centre)

    def generate_draws(rng: np.random.Generator, count: int) -> Floats:
        noise = rng.standard_normal((count, dim))
        return np.where(rng.random((count, 1)) < weight, centre + sd * noise, noise)

    def add_pymc_variables(pm: Any) -> None:
        x = pm.Flat("x", shape=dim)
        first_log_density = np.log1p(-weight) + pm.logp(pm.Normal.dist(0.0, 1.0), x).sum()
        second_log_density = np.log(weight) + pm.logp(pm.Normal.dist(centre, sd), x).sum()
        pm.Potential("both", pm.math.logaddexp(first_log_density, second_log_density))

    names = format_element_names("x", (dim,))
    constants = [weight, sd, *centre]
    modes = [Mode(np.zeros(dim), np.eye(dim), 0.0), Mode(centre, sd * np.eye(dim), 0.0)]
    return ExactPosterior(
        description,
        names,
        evaluate_mixture,
        constants,
        generate_draws,
        add_pymc_variables,
        modes=modes,
    )
