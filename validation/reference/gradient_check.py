"""Reference gradients for checking a hand-written one: PyMC's, or else finite differences."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import format_exception
from mcparity.models.density import BatchDensity
from mcparity.models.model import Model

if TYPE_CHECKING:
    from mcparity.models.adapters.pymc.graph import PymcGraph

# A hand-written gradient may be off by this share of its size plus one over the posterior sd.
GRADIENT_TOLERANCE = 1e-4
FLOAT32_GRADIENT_TOLERANCE = 1e-2

GRADIENT_POINT_COUNT = 48
_DIFFERENCE_STEP = 1e-4  # Finite-difference step, in posterior sds.


@dataclass(frozen=True)
class GradientProbes:
    source: str
    points: Floats  # `points`, `gradient` and `numerical_error` are `[dim, k]`.
    gradient: Floats
    numerical_error: Floats
    scale: Floats  # `[dim, 1]`

    def find_fault(self, model: Model) -> str:
        """Return how the gradient of `model` differs from `gradient`, or "" if they agree."""
        try:
            actual = model.get_density().with_gradient(self.points)[1]
        except Exception as error:
            return f"The hand-written gradient raises {format_exception(error)}."
        magnitude = 1 / self.scale + np.abs(self.gradient)
        with np.errstate(invalid="ignore"):
            relative_errors = (np.abs(actual - self.gradient) - self.numerical_error) / magnitude
        relative_errors = np.where(
            np.isfinite(self.gradient + self.numerical_error),
            np.nan_to_num(relative_errors, nan=np.inf),
            0,
        )
        mismatch_count = (relative_errors > GRADIENT_TOLERANCE).any(axis=0).sum()
        if mismatch_count < 2:  # A single point may lie where the density is not differentiable.
            return ""
        i, j = np.unravel_index(relative_errors.argmax(), relative_errors.shape)
        return (
            f"The hand-written gradient differs from {self.source}: at {model.names[i]} = "
            f"{self.points[i, j]:.5g}, its derivative in {model.names[i]} is "
            f"{actual[i, j]:.5g} and should be {self.gradient[i, j]:.5g}."
        )


def create_gradient_probes(
    density: BatchDensity, graph: "PymcGraph | None", pool: Floats
) -> GradientProbes:
    """Evaluate the reference gradient at points of `pool[dim, k]`, which holds posterior draws."""
    points = np.ascontiguousarray(pool[:, :GRADIENT_POINT_COUNT])
    scale = np.ptp(np.quantile(pool, [0.159, 0.841], axis=1), axis=0)[:, None] / 2
    if graph and graph.value_and_gradient is not None:
        gradient = graph.interpret_graph(graph.value_and_gradient, points)[1:]
        tolerance = FLOAT32_GRADIENT_TOLERANCE if graph.is_single_precision else 0.0
        rounding_error = tolerance * (1 / scale + abs(gradient))
        return GradientProbes("PyMC's", points, gradient, rounding_error, scale)

    def compute_central_differences(steps: Floats) -> Floats:
        shifts = np.diag(steps[:, 0])[:, :, None]
        with np.errstate(invalid="ignore"):
            changes = density(points[:, None] + shifts) - density(points[:, None] - shifts)
        return np.asarray(changes / (2 * steps))

    fine = compute_central_differences(_DIFFERENCE_STEP * scale)
    coarse = compute_central_differences(3 * _DIFFERENCE_STEP * scale)
    rounding_error = 4 * np.spacing(np.abs(density(points))) / (_DIFFERENCE_STEP * scale)
    with np.errstate(invalid="ignore"):
        numerical_error = 10 * np.abs(fine - coarse) + rounding_error
    return GradientProbes("differences of the density", points, fine, numerical_error, scale)
