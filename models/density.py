"""A batched log density: the interface between every model and every sampler."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity, Floats, Matrix, Vector
from mcparity.core.threads import map_in_threads

type Term = Literal["posterior", "prior", "likelihood"]

# The weights of the prior and the likelihood in each term. A density's data start with these.
TERM_WEIGHTS: dict[Term, tuple[float, float]] = {
    "posterior": (1.0, 1.0),
    "prior": (1.0, 0.0),
    "likelihood": (0.0, 1.0),
}
# A large batch is split among threads in chunks, unless `gradient_cost` is below the minimum.
_CHUNK_SIZE = 4096
_MIN_THREADED_COST = 1000.0


@dataclass(frozen=True)
class BatchDensity:
    """`function(points[dim, k], data, out[k])` writes the log density of k points into `out`.

    A constant offset is allowed, and -inf marks a point outside the support. The function may be
    compiled with Numba or be plain Python. `make_gradient()` returns a function of the same kind
    that also fills `gradient[dim, k]`. It is created lazily, because it may need compilation.
    """

    function: BatchedLogDensity
    data: Floats
    make_gradient: Callable[[], BatchedGradient]
    is_single_precision: bool = False
    # Approximate nanoseconds per gradient in a batch. A measured time would make seeded runs
    # irreproducible.
    gradient_cost: float = 1e6

    @property
    def is_compiled(self) -> bool:
        return hasattr(self.function, "py_func")

    def __call__(self, points: Floats) -> Floats:
        """Return the log density at `points[dim, ...]`."""
        flat, out = _prepare_batch(points)
        if (
            len(out) > 2 * _CHUNK_SIZE
            and self.is_compiled
            and self.gradient_cost >= _MIN_THREADED_COST
        ):
            chunks = np.array_split(flat, len(out) // _CHUNK_SIZE, axis=1)
            return np.concatenate(list(map_in_threads(self, chunks))).reshape(points.shape[1:])
        # Mode searches deliberately evaluate extreme points.
        with np.errstate(all="ignore"):
            self.function(flat, self.data, out)
        return out.reshape(points.shape[1:])

    def select_term(self, term: Term) -> "BatchDensity":
        """Return the same function with the weights of `term`."""
        return replace(self, data=np.append(TERM_WEIGHTS[term], self.data[2:]))

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log posterior density and its gradient, which is 0 outside the support."""
        flat, out = _prepare_batch(points)
        gradient = np.zeros_like(flat)
        with np.errstate(all="ignore"):
            self.make_gradient()(flat, self.data, out, gradient)
        gradient[:, ~(out > -np.inf)] = 0.0
        return out.reshape(points.shape[1:]), gradient.reshape(points.shape)

    def resolve_kernel[F: Callable[..., Any]](self, kernel: F) -> F:
        """Return the compiled `kernel`, or its Python function if this density is not compiled."""
        if self.is_compiled:
            return kernel
        return getattr(kernel, "py_func", kernel)


def _prepare_batch(points: Floats) -> tuple[Matrix, Vector]:
    flat = np.require(points.reshape(len(points), -1), np.float64, ["C", "W"])
    return flat, np.empty(flat.shape[1])
