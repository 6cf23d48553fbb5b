"""A target's log density as a function that JAX can trace and differentiate."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.jax_precision import enable_x64_for_run
from mcparity.models.density import BatchDensity
from mcparity.models.model import Model
from mcparity.models.protocols import HasPymc, get_pymc_graph


class JaxDensity:
    """A lazy JAX log density of `model`. Accessing `function` imports JAX.

    `centre` is a natural-scale point inside the support.
    """

    def __init__(self, model: Model, centre: Floats, is_unconstrained: bool = False) -> None:
        self._constructor_arguments = model, centre, is_unconstrained

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._constructor_arguments

    @property
    def function(self) -> Callable[[Any], Any]:
        enable_x64_for_run()
        return self._function

    @cached_property
    def _function(self) -> Callable[[Any], Any]:
        import jax
        import jax.numpy as jnp

        model, centre, is_unconstrained = self._constructor_arguments
        density = model.get_density()
        lower, upper = model.bounds
        if isinstance(model, HasPymc):
            evaluate_raw = _convert_pymc_density(model)
        else:
            evaluate_raw = _wrap_in_callback(density)
        with jax.ensure_compile_time_eval():
            offset = float(density(centre)) - float(evaluate_raw(jnp.asarray(centre)))

        def evaluate_natural(x: Any) -> Any:
            x = jnp.asarray(x, jnp.float64).reshape(len(centre))
            is_inside = ((lower < x) & (x < upper)).all()
            # `centre` replaces an outside point, so that no gradient is NaN.
            value = evaluate_raw(jnp.where(is_inside, x, centre)) + offset
            return jnp.where(is_inside & (value < np.inf), value, -np.inf)

        def evaluate_unconstrained(u: Any) -> Any:
            u = jnp.asarray(u, jnp.float64).reshape(len(centre))
            x = u
            log_jacobian = 0.0
            for i in np.flatnonzero(np.isfinite(lower) | np.isfinite(upper)):
                width = upper[i] - lower[i]
                if np.isfinite(width):
                    x = x.at[i].set(lower[i] + width * jax.nn.sigmoid(u[i]))
                    log_jacobian += jax.nn.log_sigmoid(u[i]) + jax.nn.log_sigmoid(-u[i])
                else:
                    distance = jnp.exp(u[i])
                    log_jacobian = log_jacobian + u[i]
                    if np.isfinite(lower[i]):
                        x = x.at[i].set(lower[i] + distance)
                    else:
                        x = x.at[i].set(upper[i] - distance)
            return evaluate_natural(x) + log_jacobian

        if is_unconstrained:
            return evaluate_unconstrained
        return evaluate_natural


def _convert_pymc_density(model: HasPymc) -> Callable[[Any], Any]:
    graph = get_pymc_graph(model)
    terms = graph.create_jit_function(graph.substitute_point(graph.value_terms), "JAX")
    data = graph.pack_data("posterior")
    return lambda x: terms(x, data)[0].sum()


def _wrap_in_callback(density: BatchDensity) -> Callable[[Any], Any]:
    import jax

    def compute_value_and_gradient(x: Any) -> Any:
        shapes = jax.ShapeDtypeStruct((), np.float64), jax.ShapeDtypeStruct(x.shape, np.float64)
        return jax.pure_callback(
            lambda x: density.with_gradient(np.asarray(x)), shapes, x, vmap_method="sequential"
        )

    def compute_jvp(points: Any, tangents: Any) -> Any:
        value, gradient = compute_value_and_gradient(*points)
        return value, gradient @ tangents[0]

    log_density = jax.custom_jvp(lambda x: compute_value_and_gradient(x)[0])
    log_density.defjvp(compute_jvp)
    return log_density  # type: ignore[no-any-return]
