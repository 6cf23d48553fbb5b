"""Graphs with a `scan`, evaluated by JAX for many points at once.

PyTensor's compiled `scan` spends nearly all its time between steps, and a batch shares that cost.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from numba import njit, objmode

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity, Floats, Matrix, Vector
from mcparity.core.jit import DENSITY_SIGNATURE, GRADIENT_SIGNATURE

# JAX compiles once per batch size, so batches are padded to these sizes.
BATCH_SIZES = (1, 16, 64)

type PointFunction = Callable[[Any, Any], Any]  # A JAX-traceable function of `(point, data)`.

# Every result is needed immediately, and dispatch to another thread costs more than the call.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def check_traceability(function: PointFunction, point: Floats, data: Floats) -> None:
    """Trace `function` and its gradient. JAX's exception propagates if either is untraceable."""
    with jax.enable_x64(True):
        jax.eval_shape(jax.grad(lambda *arguments: function(*arguments)[0].sum()), point, data)


@dataclass(frozen=True)
class BatchEvaluator:
    """Evaluate `function` on the CPU, from `points[dim, k]` and the data to `[count, k]`."""

    function: PointFunction

    @cached_property
    def _compiled(self) -> Any:
        """The jitted function, created lazily because Numba pickles what compiled code calls."""
        cpu_sharding = jax.sharding.make_single_device_sharding(jax.devices("cpu")[0])
        return jax.jit(jax.vmap(self.function, (1, None), 1), out_shardings=cpu_sharding)

    def __call__(self, points: Floats, data: Floats) -> Floats:
        point_count = points.shape[1]
        if point_count in BATCH_SIZES:
            with jax.enable_x64(True):  # The process-wide flag belongs to the user's sampler.
                return np.asarray(self._compiled(points, data))
        batch_size = next((size for size in BATCH_SIZES if size >= point_count), BATCH_SIZES[-1])
        padded = points.take(
            np.arange(point_count + -point_count % batch_size), axis=1, mode="clip"
        )
        batches = np.hsplit(padded, padded.shape[1] // batch_size)
        return np.hstack([self(batch, data) for batch in batches])[:, :point_count]


class JaxBatchDensity:
    """A batched density from `terms`, which returns the log prior and the log likelihood."""

    def __init__(self, terms: PointFunction, bounds: Floats) -> None:
        def compute_log_density(point: Any, data: Any) -> Any:
            total = jax.numpy.where(data[:2] > 0, terms(point, data), 0.0).sum()
            is_inside = ((bounds[0] < point) & (point < bounds[1])).all()
            return jax.numpy.where(is_inside & (total < np.inf), total, -np.inf)

        compute_value_and_gradient = jax.value_and_grad(compute_log_density)
        self._density_evaluator = BatchEvaluator(
            lambda point, data: compute_log_density(point, data)[None]
        )
        self._gradient_evaluator = BatchEvaluator(
            lambda point, data: jax.numpy.append(*compute_value_and_gradient(point, data))
        )

    @cached_property
    def density_function(self) -> BatchedLogDensity:
        """The batched density, wrapped in Numba so that compiled kernels can call it."""
        evaluator = self._density_evaluator

        def fill_output(points: Matrix, data: Vector, out: Vector) -> None:
            if len(out):
                out[:] = evaluator(points, data)[0]

        def evaluate_density(points: Matrix, data: Vector, out: Vector) -> None:
            with objmode():
                fill_output(points, data, out)

        return njit(DENSITY_SIGNATURE)(evaluate_density)  # type: ignore[no-any-return]

    @cached_property
    def gradient_function(self) -> BatchedGradient:
        evaluator = self._gradient_evaluator

        def fill_outputs(points: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
            if len(out):
                rows = evaluator(points, data)
                out[:] = rows[0]
                gradient[:] = rows[1:]

        def evaluate_gradient(points: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
            with objmode():
                fill_outputs(points, data, out, gradient)

        return njit(GRADIENT_SIGNATURE)(evaluate_gradient)  # type: ignore[no-any-return]
