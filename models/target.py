"""The Target: the interface through which a user's sampler accesses a posterior."""

import copy
import math
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from mcparity.core.arrays import BatchedLogDensity, Floats, Ints
from mcparity.models.density import BatchDensity, Term
from mcparity.models.jax_density import JaxDensity

# Indices into `call_counts`. Every call also increments DENSITY_CALLS.
DENSITY_CALLS, GRADIENT_CALLS, TERM_CALLS = range(3)


class CallLimitError(Exception):
    """Raised inside a sampler when its density evaluations exceed `max_calls`."""


class Target(Protocol):
    """A posterior to sample from.

    Numba-compiled code can use every member except `data` and `jax_log_density`.

    Attributes
    ----------
    names : tuple of str
        One name per dimension.
    dim : int
        Number of dimensions.
    lower, upper : ndarray of shape (dim,)
        Bounds of the support, infinite for an unbounded dimension.
    scale : ndarray of shape (dim,)
        Approximate posterior sd per dimension, for choosing step sizes.
    data : dict
        The observed data and the constants, by name.
    jax_log_density : callable
        The log density as a function that JAX can trace and differentiate.
    """

    names: tuple[str, ...]
    dim: int
    lower: Floats
    upper: Floats
    scale: Floats
    data: dict[str, Any]
    jax_log_density: Callable[[Any], Any]

    def log_density(self, x: ArrayLike, /) -> float:
        """Return the log posterior density at `x`, up to a constant.

        Parameters
        ----------
        x : array_like of shape (dim,)
            One point.

        Returns
        -------
        float
            The log density: -inf outside the support, and never NaN.

        Raises
        ------
        ValueError
            If `x` does not have `dim` values.
        """

    def log_density_and_gradient(self, x: ArrayLike, /) -> tuple[float, Floats]:
        """Return the log posterior density and its gradient at `x`.

        Parameters
        ----------
        x : array_like of shape (dim,)
            One point.

        Returns
        -------
        log_density : float
            The same value as `log_density(x)`.
        gradient : ndarray of shape (dim,)
            The gradient, which is 0 outside the support.

        Raises
        ------
        ValueError
            If `x` does not have `dim` values.
        """

    def gradient(self, x: ArrayLike, /) -> Floats:
        """Return the gradient of the log posterior density at `x`.

        Parameters
        ----------
        x : array_like of shape (dim,)
            One point.

        Returns
        -------
        ndarray of shape (dim,)
            The gradient, which is 0 outside the support.

        Raises
        ------
        ValueError
            If `x` does not have `dim` values.
        """

    def log_prior(self, x: ArrayLike, /) -> float:
        """Return the log prior density at `x`.

        Parameters
        ----------
        x : array_like of shape (dim,)
            One point.

        Returns
        -------
        float
            `log_density(x) - log_likelihood(x)`. It is 0 if the model has no separate prior.

        Raises
        ------
        ValueError
            If `x` does not have `dim` values.
        """

    def log_likelihood(self, x: ArrayLike, /) -> float:
        """Return the log-likelihood at `x`.

        Parameters
        ----------
        x : array_like of shape (dim,)
            One point.

        Returns
        -------
        float
            The term that sums with `log_prior(x)` to `log_density(x)`.

        Raises
        ------
        ValueError
            If `x` does not have `dim` values.
        """


class _TargetFields(NamedTuple):
    labels: Any  # The names as an array, whose Numba type is the same in every dimension.
    dim: int
    lower: Floats
    upper: Floats
    scale: Floats
    function: BatchedLogDensity
    packed_data: Floats  # The density's data.
    point: Floats  # Scratch space for compiled callers.
    out: Floats
    call_counts: Ints
    max_calls: int


@lru_cache(maxsize=8)
def _create_labels(names: tuple[str, ...]) -> Any:
    return np.array(names, f"U{max(64, *map(len, names))}")


class DensityTarget(_TargetFields):
    """The Target of a density. It is a named tuple so that Numba's functions can take it."""

    names: tuple[str, ...]
    _density: BatchDensity
    _data: Mapping[str, Any]
    _jax: JaxDensity

    @classmethod
    def from_density(
        cls,
        names: tuple[str, ...],
        bounds: Floats,
        scale: Floats,
        density: BatchDensity,
        data: Mapping[str, Any],
        jax: JaxDensity,
        max_calls: int,
    ) -> "DensityTarget":
        """Return a target with copies of the arrays, so that a sampler may modify them safely."""
        lower, upper = np.array(bounds)
        dim = len(names)
        function = density.function
        packed_data = density.data.copy()
        buffers = np.empty((dim, 1)), np.empty(1), np.zeros(3, np.int64)
        target = cls(
            _create_labels(names),
            dim,
            lower,
            upper,
            scale.copy(),
            function,
            packed_data,
            *buffers,
            max_calls,
        )
        vars(target).update(names=names, _density=density, _data=data, _jax=jax)
        return target

    def copy(self) -> "DensityTarget":
        bounds = np.array([self.lower, self.upper])
        parts = self._density, self._data, self._jax, self.max_calls
        return self.from_density(self.names, bounds, self.scale, *parts)

    @cached_property
    def data(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self._data))

    @cached_property
    def jax_log_density(self) -> Callable[[Any], Any]:
        return self._jax.function

    @property
    def data_was_read(self) -> bool:
        return bool({"data", "jax_log_density"} & vars(self).keys())

    @cached_property
    def log_density(self) -> Callable[[ArrayLike], float]:
        return self._create_point_function(self.function, self.packed_data, None)

    @cached_property
    def log_prior(self) -> Callable[[ArrayLike], float]:
        return self._create_term_function("prior")

    @cached_property
    def log_likelihood(self) -> Callable[[ArrayLike], float]:
        return self._create_term_function("likelihood")

    @cached_property
    def log_density_and_gradient(self) -> Callable[[ArrayLike], tuple[float, Floats]]:
        return self._create_point_function(
            self._density.make_gradient(), self.packed_data, GRADIENT_CALLS
        )

    def gradient(self, x: ArrayLike) -> Floats:
        return self.log_density_and_gradient(x)[1]

    def _create_term_function(self, term: Term) -> Callable[[ArrayLike], float]:
        data = self._density.select_term(term).data
        return self._create_point_function(self.function, data, TERM_CALLS)

    def _create_point_function(
        self, function: Any, data: Floats, counter_index: int | None
    ) -> Callable[..., Any]:
        """Return a single-point closure over `function` that reuses its buffers.

        Attribute lookups and allocations would be a measurable part of each call. `counter_index`
        is the entry of `call_counts` to increment in addition to DENSITY_CALLS.
        """
        dim = self.dim
        call_counts = self.call_counts.data
        max_calls = self.max_calls
        has_gradient = counter_index == GRADIENT_CALLS
        buffer_pool: list[Any] = []  # Each concurrent caller takes separate buffers.

        def evaluate_point(x: Any) -> Any:
            call_counts[DENSITY_CALLS] = call_count = call_counts[DENSITY_CALLS] + 1
            if call_count > max_calls:
                raise CallLimitError
            if counter_index:
                call_counts[counter_index] += 1
            try:
                buffers = buffer_pool.pop()
            except IndexError:
                point = np.empty((dim, 1))
                out = np.empty(1)
                gradient_buffer = np.empty((dim, 1))
                buffers = point, point[:, 0], out, out.data, gradient_buffer, gradient_buffer[:, 0]
            point, column, out, out_view, gradient_buffer, gradient = buffers
            try:
                column[:] = x if dim == 1 or len(x) == dim else ()
            except (TypeError, ValueError):
                raise ValueError(
                    f"The target takes one point of {dim} values, not shape {np.shape(x)}"
                ) from None
            result: Any
            if has_gradient:
                function(point, data, out, gradient_buffer)
                if out_view[0] > -math.inf:
                    result = (out_view[0], gradient.copy())
                else:
                    result = (-math.inf, np.zeros(dim))
            else:
                function(point, data, out)
                result = out_view[0] if out_view[0] > -math.inf else -math.inf
            buffer_pool.append(buffers)
            return result

        return evaluate_point

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: getattr(self, name) for name in ("names", "_density", "_data", "_jax")}
        return type(self), tuple(self), state

    def __setattr__(self, name: str, value: Any) -> None:
        """Support `target.scale *= 2`, although tuple fields are read-only."""
        if name in ("lower", "upper", "scale"):
            getattr(self, name)[:] = value
        else:
            super().__setattr__(name, value)
