"""A user's PyMC model compiled into a batched density, so that kernels call it at full speed."""

import contextlib
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pytensor
from numba import njit
from pymc.initial_point import make_initial_point_fn

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity, Floats
from mcparity.core.jit import DENSITY_SIGNATURE, GRADIENT_SIGNATURE, inline_kernel_step
from mcparity.models.adapters.pointwise import create_numerical_gradient
from mcparity.models.adapters.pymc.graph import PymcGraph
from mcparity.models.adapters.pymc.variables import INTERPRETED_MODE
from mcparity.models.density import BatchDensity, Term
from mcparity.models.modes import scatter_points
from mcparity.models.transform import Transform

_INITIAL_POINT_COUNT = 1024  # For each source: scattered points and prior draws.


@inline_kernel_step
def _load_point(points: Floats, j: int, lower: Floats, upper: Floats, x: Floats) -> bool:
    """Copy `points[:, j]` into `x`, and return whether it is strictly inside the bounds."""
    is_inside = True
    for i in range(len(x)):
        x[i] = points[i, j]
        is_inside &= lower[i] < x[i] < upper[i]
    return is_inside


class CompiledGraph(PymcGraph):
    """A PymcGraph whose batched density and gradient are compiled with Numba or JAX."""

    def get_density(self, term: Term = "posterior") -> BatchDensity:
        data = self.pack_data(term)
        return BatchDensity(
            self._batched_density, data, self.get_batched_gradient, self.is_single_precision
        )

    def evaluate_terms(self, points: Floats) -> Floats:
        return np.array([self.get_density("prior")(points), self.get_density("likelihood")(points)])

    @cached_property
    def initial_points(self) -> Floats:
        """Points `[dim, k]` from the priors, and scattered around PyMC's initial point."""
        transform = Transform(self.bounds)
        centre = transform.unconstrained(self._draw_initial_points("support_point", 1))
        points = scatter_points(transform, np.nan_to_num(centre), _INITIAL_POINT_COUNT)
        with contextlib.suppress(NotImplementedError, ValueError):  # A flat prior has no draws.
            points = np.hstack([points, self._draw_initial_points("prior", _INITIAL_POINT_COUNT)])
        points = points[:, np.isfinite(points).all(axis=0)]
        if len(points) == 1:
            return np.sort(points)
        return points

    def _draw_initial_points(self, strategy: str, count: int) -> Floats:
        with self.configure_compiler(), pytensor.config.change_flags(mode=INTERPRETED_MODE):
            draw_initial_point = make_initial_point_fn(model=self.model, default_strategy=strategy)
            flat_points = np.array(
                [self.flatten_values(draw_initial_point(seed)) for seed in range(count)]
            )
            return self.convert_points(flat_points, to_pymc=False).T

    @cached_property
    def _batched_density(self) -> BatchedLogDensity:
        if self.jax_density:
            return self.jax_density.density_function
        evaluate_terms = self.create_jit_function(self.substitute_point(self.value_terms), "NUMBA")
        lower, upper = self.bounds.copy()

        def evaluate_density(points: Floats, data: Floats, out: Floats) -> None:
            x = np.empty(len(points))
            for j in range(len(out)):
                out[j] = -np.inf
                if _load_point(points, j, lower, upper, x):
                    try:
                        term_values = evaluate_terms(x, data)[0]
                        log_prior = term_values[0] if data[0] else 0.0
                        log_likelihood = term_values[1] if data[1] else 0.0
                        total = log_prior + log_likelihood
                        if total < np.inf:
                            out[j] = total
                    except Exception:  # Such as a Cholesky factor of a singular matrix.
                        pass

        with self.configure_compiler():
            return njit(DENSITY_SIGNATURE, nogil=True)(evaluate_density)  # type: ignore[no-any-return]

    def get_batched_gradient(self) -> BatchedGradient:
        return self._batched_gradient

    @cached_property
    def _batched_gradient(self) -> BatchedGradient:
        if self.jax_density:
            return self.jax_density.gradient_function
        if self.value_and_gradient is None:
            return create_numerical_gradient(self._batched_density, self.bounds)
        compute_value_and_gradient = self.create_jit_function(self.value_and_gradient, "NUMBA")
        lower, upper = self.bounds.copy()

        def evaluate_gradient(points: Floats, data: Floats, out: Floats, gradient: Floats) -> None:
            x = np.empty(len(points))
            for j in range(len(out)):
                out[j] = -np.inf
                if _load_point(points, j, lower, upper, x):
                    try:
                        values = compute_value_and_gradient(x, data)[0]
                        if values[0] < np.inf:
                            out[j] = values[0]
                        for i in range(len(x)):
                            gradient[i, j] = values[1 + i]
                    except Exception:
                        pass

        with self.configure_compiler():
            return njit(GRADIENT_SIGNATURE, nogil=True)(evaluate_gradient)  # type: ignore[no-any-return]

    @cached_property
    def quantity_function(self) -> Callable[[Floats], Floats]:
        """The function from `points[dim, k]` to `quantities[count, k]`."""
        if self.quantity_names == self.names:
            return lambda points: points
        function = self.convert_to_jax(self.quantity_vector)
        if function:
            from mcparity.models.adapters.pymc.batches import BatchEvaluator

            evaluator = BatchEvaluator(function)
            return lambda points: evaluator(points, self.pack_data("posterior"))
        evaluate_point = self.create_jit_function(self.quantity_vector, "NUMBA")
        quantity_count = len(self.quantity_names)

        def compute_quantities(points: Floats) -> Floats:
            out = np.empty((quantity_count, points.shape[1]))
            x = np.empty(len(points))
            no_data = np.empty(0)
            for j in range(points.shape[1]):
                for i in range(len(x)):
                    x[i] = points[i, j]
                values = evaluate_point(x, no_data)[0]
                for i in range(quantity_count):
                    out[i, j] = values[i]
            return out

        with self.configure_compiler():
            compiled = njit((DENSITY_SIGNATURE.args[0],), nogil=True)(compute_quantities)
        return lambda points: compiled(np.require(points, np.float64, ["C", "W"]))
