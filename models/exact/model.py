"""Adapter from a test posterior to the Model protocol."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mcparity.core.arrays import BatchedGradient, Floats, create_infinite_bounds
from mcparity.core.names import Axis
from mcparity.core.options import Options
from mcparity.models.density import TERM_WEIGHTS, BatchDensity, Term
from mcparity.models.exact.posterior import ExactPosterior
from mcparity.models.modes import Mode

if TYPE_CHECKING:
    import pymc as pm


class ExactModel:
    has_custom_gradient = True

    def __init__(self, factory: Callable[..., ExactPosterior], options: Options) -> None:
        posterior = factory(**options)
        self._constructor_arguments = (factory, options)
        self._posterior = posterior
        self.names = tuple(posterior.names)
        self.test_quantity_names = tuple(posterior.test_quantity_names)
        self.quantity_names = self.names + self.test_quantity_names
        self.parameter_count = len(self.names)
        if posterior.bounds is None:
            self.bounds = create_infinite_bounds(len(self.names))
        else:
            self.bounds = posterior.bounds
        self.data = posterior.data
        self.observation_count = len(posterior.data.get("y", ()))
        self.hand_written_terms: tuple[Term, ...] = ("posterior",)
        if posterior.has_prior:
            self.hand_written_terms = tuple(TERM_WEIGHTS)
        self.generate_exact_draws = posterior.generate_draws
        self.axes: dict[str, tuple[Axis, ...]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._constructor_arguments

    def get_density(self, term: Term = "posterior") -> BatchDensity:
        from mcparity.models.exact.density import compute_log_density, pack_data

        data = pack_data(term, self._posterior)
        cost = 0.2 * len(self.names) + 0.045 * len(data)
        return BatchDensity(compute_log_density, data, _load_gradient, gradient_cost=cost)

    def get_initial_points(self) -> Floats:
        return self._posterior.generate_draws(np.random.default_rng(0), 64).T

    def get_known_modes(self) -> tuple[Mode, ...]:
        return tuple(self._posterior.modes)

    def format_description(self) -> tuple[str, ...]:
        return (f"{self._posterior.description}; {len(self.names)} dimensions",)

    def compute_fingerprint(self) -> bytes:
        factory, options = self._constructor_arguments
        return repr((factory.__name__, sorted(options.items()))).encode()

    def compute_quantities(self, points: Floats) -> Floats:
        compute_test_quantities = self._posterior.compute_test_quantities
        if compute_test_quantities:
            return np.vstack([points, compute_test_quantities(points)])
        return points

    def get_pymc_model(self) -> "pm.Model":
        import pymc as pm

        with pm.Model() as model:
            self._posterior.add_pymc_variables(pm)
        return model


def _load_gradient() -> BatchedGradient:
    from mcparity.models.exact.density import compute_gradient

    return compute_gradient
