"""Density: a user's posterior defined by a log density function, without a PyMC model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity, Floats
from mcparity.core.errors import InputError, format_exception
from mcparity.core.limits import MAX_PARAMETERS
from mcparity.core.names import format_element_names
from mcparity.core.options import require_count
from mcparity.models.adapters import pointwise
from mcparity.models.density import TERM_WEIGHTS, BatchDensity, Term
from mcparity.models.modes import scatter_points
from mcparity.models.transform import Transform

_INITIAL_POINT_COUNT = 1024


@dataclass(frozen=True, eq=False)
class Density:
    """A posterior defined by its log density function.

    Parameters
    ----------
    log_density : callable
        `log_density(x)` returns the log density at one point `x`, up to a constant.
    dim : int
        Number of parameters.
    gradient : callable, optional
        `gradient(x)` returns the gradient of `log_density`. Defaults to central differences.
    exact : callable, optional
        `exact(rng, n)` returns independent draws of shape `(n, dim)`.
    lower, upper : float or array_like, optional
        One bound for all dimensions, or one per dimension. Unbounded by default.
    names : sequence of str, optional
        `dim` distinct parameter names. Defaults to `x[0]`, `x[1]` and so on.

    Raises
    ------
    InputError
        If `dim` is out of range, a function is not callable, `names` does not have `dim` distinct
        entries, or the bounds have the wrong shape or order.
    """

    log_density: Callable[[Floats], float]
    dim: int
    gradient: Callable[[Floats], ArrayLike] | None = None
    exact: Callable[[np.random.Generator, int], ArrayLike] | None = None
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None
    names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        require_count("A Density's dim", self.dim, 1, MAX_PARAMETERS)
        for name in ("log_density", "gradient", "exact"):
            function = getattr(self, name)
            if not callable(function) and (function is not None or name == "log_density"):
                raise InputError(
                    f"A Density's {name} is a {type(function).__name__}. Give a function."
                )
        if self.names is not None and len(set(self.names)) != self.dim:
            raise InputError(f"A Density of {self.dim} dimensions needs as many distinct names.")
        if not (self.bounds[0] < self.bounds[1]).all():
            raise InputError("A Density's lower bounds must lie below its upper ones.")

    @property
    def bounds(self) -> Floats:
        """The lower and upper bounds, with shape `[2, dim]`."""
        limits = (
            -np.inf if self.lower is None else self.lower,
            np.inf if self.upper is None else self.upper,
        )
        try:
            return np.array(
                [np.broadcast_to(np.asarray(limit, float), self.dim) for limit in limits]
            )
        except (ValueError, TypeError):
            raise InputError(f"Give a Density's bound as one number, or {self.dim}.") from None

    def create_model(self) -> "DensityModel":
        """Return a Model for this density, after calling each user function to validate it."""
        model_class = ExactDensityModel if self.exact else DensityModel
        model = model_class(self)
        model.check_functions()
        return model


class DensityModel:
    """Adapter from a Density to the Model protocol."""

    observation_count = 0
    has_opaque_code = True

    def __init__(self, user_density: Density) -> None:
        self._user_density = user_density
        self.bounds = user_density.bounds
        names = user_density.names
        if names is None:
            names = format_element_names("x", (user_density.dim,))
        self.names = tuple(map(str, names))
        self.data: dict[str, Any] = {}
        self.has_custom_gradient = user_density.gradient is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._user_density,)

    def check_functions(self) -> None:
        """Call each user function, and raise InputError early if one of them raises."""
        try:
            points = self.get_initial_points()[:, -64:]
            log_densities = self.get_density()(points)
            best_index = np.nan_to_num(log_densities, nan=-np.inf).argmax()
            self._user_density.log_density(points[:, best_index].copy())
            self.get_density().with_gradient(points[:, log_densities > -np.inf][:, :1])
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The Density raised {format_exception(error)}. Fix that first."
            ) from None

    def get_density(self, term: Term = "posterior") -> BatchDensity:
        return BatchDensity(self._batched_density, np.array(TERM_WEIGHTS[term]), self._get_gradient)

    @cached_property
    def _batched_density(self) -> BatchedLogDensity:
        log_density = self._user_density.log_density
        lower, upper = self.bounds.copy()
        bounded_indices = np.flatnonzero(np.isfinite(self.bounds).any(axis=0))
        user_functions = filter(None, (log_density, self._user_density.gradient))

        def evaluate_within_bounds(x: Floats) -> float:
            for i in bounded_indices:
                if not lower[i] < x[i] < upper[i]:
                    return -np.inf
            return log_density(x)

        is_compiled = all(hasattr(function, "py_func") for function in user_functions)
        if is_compiled:
            return pointwise.vectorise_density(None, njit(evaluate_within_bounds))
        return pointwise.vectorise_density(None, evaluate_within_bounds)

    def _get_gradient(self) -> BatchedGradient:
        return self._batched_gradient

    @cached_property
    def _batched_gradient(self) -> BatchedGradient:
        gradient = self._user_density.gradient
        if gradient is None:
            return pointwise.create_numerical_gradient(self._batched_density, self.bounds)
        if hasattr(self._batched_density, "py_func"):
            return pointwise.vectorise_gradient(self._batched_density, gradient)
        return pointwise.vectorise_gradient(
            self._batched_density, lambda x: np.reshape(gradient(x), len(x))
        )

    def get_initial_points(self) -> Floats:
        points = scatter_points(
            Transform(self.bounds), np.zeros((len(self.names), 1)), _INITIAL_POINT_COUNT
        )
        if len(points) == 1:
            return np.sort(points)
        return points

    def format_description(self) -> tuple[str, ...]:
        return (f"A log density written by hand, of dimension {len(self.names)}",)

    def compute_fingerprint(self) -> bytes:
        """Return the names, the bounds and the log density at fixed points, as bytes.

        The values identify the density, but cannot prove that its code is unchanged.
        """
        values = self.get_density()(self.get_initial_points()[:, ::8])
        return repr(self.names).encode() + self.bounds.tobytes() + values.tobytes()


class ExactDensityModel(DensityModel):
    """A DensityModel whose Density provides exact draws."""

    def generate_exact_draws(self, rng: np.random.Generator, count: int) -> Floats:
        assert self._user_density.exact
        draws = np.asarray(self._user_density.exact(rng, count), dtype=np.float64)
        dim = len(self.names)
        is_flat_vector = dim == 1 and draws.shape == (count,)
        if draws.shape != (count, dim) and not is_flat_vector:
            raise InputError(
                f"exact(rng, {count}) has shape {draws.shape}. Return ({count}, {dim})."
            )
        draws = draws.reshape(count, dim)
        if not (np.isfinite(draws) & (self.bounds[0] <= draws) & (draws <= self.bounds[1])).all():
            raise InputError("Some exact draws are not finite, or outside the bounds. Fix `exact`.")
        return draws

    def get_initial_points(self) -> Floats:
        scattered_points = super().get_initial_points()
        exact_draws = self.generate_exact_draws(np.random.default_rng(0), 64)
        return np.hstack([scattered_points, exact_draws.T])
