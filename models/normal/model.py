"""The normal model on one data set."""

from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np

from mcparity.core.arrays import BatchedGradient, Floats
from mcparity.models.density import TERM_WEIGHTS, BatchDensity, Term
from mcparity.models.normal.priors import NormalOptions, NormalPriors
from mcparity.models.normal.simulator import draw_parameters, simulate_values
from mcparity.models.protocols import FitToData

if TYPE_CHECKING:
    import pymc as pm

_ROOT_TWO_PI = np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class NormalModel:
    values: Floats
    priors: NormalPriors

    names = ("mu", "sigma")
    hand_written_terms = tuple(TERM_WEIGHTS)
    has_custom_gradient = True

    @classmethod
    def from_values(cls, values: Floats, options: NormalOptions) -> "NormalModel":
        return cls(values, options.derive_priors(values))

    @property
    def bounds(self) -> Floats:
        return np.array([[-np.inf, 0.0], [np.inf, self.priors.sigma_upper]])

    @property
    def domain(self) -> Floats:
        return np.array([[-np.inf, 0.0], [np.inf, np.inf]])

    @property
    def observation_count(self) -> int:
        return len(self.values)

    @property
    def data(self) -> dict[str, Any]:
        """The data and the hyperparameters, under their names in the PyMC model."""
        return {"x": self.values, "values": self.values, **asdict(self.priors)}

    @cached_property
    def _moments(self) -> tuple[float, float]:
        return float(self.values.mean()), float(self.values.std())

    def get_density(self, term: Term = "posterior") -> BatchDensity:
        from mcparity.models.normal.density import compute_log_density

        data = [*TERM_WEIGHTS[term], *astuple(self.priors), self.observation_count, *self._moments]
        return BatchDensity(compute_log_density, np.array(data), _load_gradient, gradient_cost=5.0)

    def get_initial_points(self) -> Floats:
        # A prior that conflicts with the data can add a mode between its mean and theirs.
        mean, sd = self._moments
        prior_distance = abs(self.priors.mu_mean - mean)
        mus = np.union1d(
            mean + sd * np.linspace(-2, 2, 9), np.linspace(mean, self.priors.mu_mean, 8)
        )
        max_sigma = min(4 * (sd + prior_distance), 0.999 * self.priors.sigma_upper)
        sigmas = np.geomspace(min(sd, max_sigma) / 4, max_sigma, 16)
        return np.array(np.meshgrid(mus, sigmas, indexing="ij"))

    def format_description(self) -> tuple[str, ...]:
        return (
            f"mu ~ Normal({self.priors.mu_mean:.8g}, sd {self.priors.mu_sd:.4g})",
            f"sigma ~ Uniform(0, {self.priors.sigma_upper:.4g})",
            f"{self.observation_count:,} values ~ Normal(mu, sd sigma)",
        )

    def get_pymc_model(self) -> "pm.Model":
        from mcparity.models.normal.pymc_model import build_model

        return build_model(self.values, self.priors)

    def get_stan_program(self) -> tuple[str, dict[str, Any]]:
        return files(__package__).joinpath("model.stan").read_text("utf-8"), self.data

    def compute_fingerprint(self) -> bytes:
        return repr(self.priors).encode() + self.values.tobytes()

    def simulate_from_prior(self, rng: np.random.Generator) -> tuple[Floats, "NormalModel"]:
        truth = draw_parameters(self.priors, rng)
        values = simulate_values(truth, self.observation_count, rng)
        return np.array(list(truth.values())), NormalModel(values, self.priors)

    def get_observations(self) -> dict[str, Any]:
        return {"value": self.values}

    def tabulate_observations(self, point: Floats) -> dict[str, Any]:
        return self.get_observations() | {"residual": self.values - point[0]}

    def compute_log_likelihoods(self, points: Floats) -> Floats:
        mu, sigma = points
        return np.asarray(
            -0.5 * ((self.values[:, None] - mu) / sigma) ** 2 - np.log(sigma * _ROOT_TWO_PI)
        )

    def compute_fit_to_data(self, point: Floats) -> FitToData:
        bin_count = min(50, 3 + 2 * int(self.observation_count**0.5))
        observed, edges = np.histogram(self.values, bin_count, density=True)
        grid_model = NormalModel(np.linspace(edges[0], edges[-1], 300), self.priors)
        fitted = np.exp(grid_model.compute_log_likelihoods(point[:, None])[:, 0])
        bin_centres = ((edges[1:] + edges[:-1]) / 2).tolist()
        return FitToData(
            bin_centres, {"values": observed.tolist()}, {"values": fitted.tolist()}, False
        )


def _load_gradient() -> BatchedGradient:
    from mcparity.models.normal.gradient import compute_gradient

    return compute_gradient
