"""Maps between a box of bounds and the unconstrained scale: identity, log or logit per row."""

import numpy as np

from mcparity.core import vector_math
from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.jit import compile_without_allocation
from mcparity.models.density import BatchDensity


@compile_without_allocation
def constrain_points(bounds: Matrix, u: Matrix, x: Matrix, log_jacobian: Vector) -> None:
    """Write the natural values of `u[dim, k]` into `x`, with the log Jacobian up to a constant.

    Rounding never puts a value on a bound, where a density may be undefined.
    """
    dim, point_count = u.shape
    for j in range(point_count):
        log_jacobian[j] = 0.0
    for i in range(dim):
        lower = bounds[0, i]
        upper = bounds[1, i]
        min_value = lower + max(abs(lower) * 2.3e-16, 1e-300)
        max_value = upper - max(abs(upper) * 2.3e-16, 1e-300)
        if np.isfinite(lower) and np.isfinite(upper):
            for j in range(point_count):
                odds = vector_math.exp(-abs(u[i, j]))
                distance = (upper - lower) * odds / (1.0 + odds)  # From the nearer bound.
                x[i, j] = (
                    max(lower + distance, min_value)
                    if u[i, j] < 0
                    else min(upper - distance, max_value)
                )
                log_jacobian[j] -= abs(u[i, j]) + 2.0 * vector_math.log(1.0 + odds)
        elif np.isfinite(lower) or np.isfinite(upper):
            for j in range(point_count):
                distance = vector_math.exp(u[i, j])
                x[i, j] = (
                    max(lower + distance, min_value)
                    if np.isfinite(lower)
                    else min(upper - distance, max_value)
                )
                log_jacobian[j] += u[i, j] if u[i, j] < 708.0 else -np.inf
        else:
            for j in range(point_count):
                x[i, j] = u[i, j]


@compile_without_allocation
def pull_back_gradient(bounds: Matrix, u: Matrix, gradient: Matrix) -> None:
    """Convert `gradient` in place from the natural scale to `u`, adding the log Jacobian's."""
    dim, point_count = u.shape
    for i in range(dim):
        lower = bounds[0, i]
        upper = bounds[1, i]
        if np.isfinite(lower) and np.isfinite(upper):
            for j in range(point_count):
                odds = vector_math.exp(-abs(u[i, j]))
                gradient[i, j] *= (upper - lower) * odds / (1.0 + odds) ** 2
                gradient[i, j] -= np.sign(u[i, j]) * (1.0 - odds) / (1.0 + odds)
        elif np.isfinite(lower) or np.isfinite(upper):
            sign = 1.0 if np.isfinite(lower) else -1.0
            for j in range(point_count):
                gradient[i, j] = sign * vector_math.exp(u[i, j]) * gradient[i, j] + 1.0


class Transform:
    """The unconstrained scale of a box. Points are arrays `[dim, ...]`."""

    def __init__(self, bounds: Floats) -> None:
        self.bounds = np.array(bounds, dtype=np.float64, order="C")

    def constrain_with_jacobian(self, u: Floats) -> tuple[Floats, Floats]:
        """Return the natural values of `u`, and the log Jacobian up to a constant."""
        flat = np.require(u.reshape(len(u), -1), np.float64, ["C", "W"])
        x = np.empty_like(flat)
        log_jacobian = np.empty(flat.shape[1])
        constrain_points(self.bounds, flat, x, log_jacobian)
        return x.reshape(u.shape), log_jacobian.reshape(u.shape[1:])

    def natural(self, u: Floats) -> Floats:
        """Return the natural values of the unconstrained points `u`."""
        return self.constrain_with_jacobian(u)[0]

    def unconstrained(self, x: Floats) -> Floats:
        """Return the unconstrained values of the natural points `x`."""
        u = np.array(x, dtype=np.float64, order="C")
        for i, (lower, upper) in enumerate(self.bounds.T):
            if np.isfinite(lower) or np.isfinite(upper):
                distances = [abs(x[i] - bound) for bound in (lower, upper) if np.isfinite(bound)]
                log_distances = np.log(np.maximum(distances, 1e-300))
                if len(distances) == 2:
                    u[i] = log_distances[0] - log_distances[1]
                else:
                    u[i] = log_distances[0]
        return u

    def log_density(self, density: BatchDensity, u: Floats) -> Floats:
        """Return the natural-scale `density` at `u`, plus the log Jacobian. It is never NaN."""
        x, log_jacobian = self.constrain_with_jacobian(u)
        values = density(x)
        return np.where(values < np.inf, values, -np.inf) + log_jacobian
