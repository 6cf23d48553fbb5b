"""The `donut`: a thin ring in the plane."""

from typing import Any

import numpy as np

from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.jit import inline_kernel_step
from mcparity.core.names import format_element_names
from mcparity.models.exact.posterior import ExactPosterior, sample_inverse_cdf

RADIUS = 2.6
SPREAD = 0.033


@inline_kernel_step
def evaluate_donut(x: Matrix, _: Vector, out: Vector, gradient: Matrix) -> None:
    for j in range(len(out)):
        r = np.sqrt(x[0, j] ** 2 + x[1, j] ** 2)
        out[j] = -((r - RADIUS) ** 2) / SPREAD
        radial_factor = -2.0 * (r - RADIUS) / SPREAD / max(r, 1e-100)
        gradient[0, j] = radial_factor * x[0, j]
        gradient[1, j] = radial_factor * x[1, j]


def create_donut() -> ExactPosterior:
    def generate_draws(rng: np.random.Generator, count: int) -> Floats:
        grid = RADIUS + np.linspace(-1.2, 1.2, 20_001)
        r = sample_inverse_cdf(grid, np.log(grid) - (grid - RADIUS) ** 2 / SPREAD, rng, count)
        angle = rng.uniform(0, 2 * np.pi, count)
        return np.column_stack([r * np.cos(angle), r * np.sin(angle)])

    def add_pymc_variables(pm: Any) -> None:
        r = pm.math.sqrt((pm.Flat("x", shape=2, initval=np.array([RADIUS, 0.0])) ** 2).sum())
        pm.Potential("ring", pm.logp(pm.Normal.dist(RADIUS, (SPREAD / 2) ** 0.5), r))

    description = "log p = -(r - 2.6)^2 / 0.033, where r is the distance from 0"
    return ExactPosterior(
        description,
        format_element_names("x", (2,)),
        evaluate_donut,
        [],
        generate_draws,
        add_pymc_variables,
    )
