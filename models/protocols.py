"""Optional capabilities of a Model. Callers test for them with `isinstance`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.names import Axis
from mcparity.models.density import BatchDensity, Term
from mcparity.models.model import Model
from mcparity.models.modes import Mode

if TYPE_CHECKING:
    import pymc as pm

    from mcparity.models.adapters.pymc.graph import PymcGraph


@runtime_checkable
class HasPymc(Model, Protocol):
    """A model with a PyMC implementation, on which back ends run and its density is checked."""

    @property
    def hand_written_terms(self) -> tuple[Term, ...]:
        """The hand-written terms. Empty if the density is PyMC's."""

    def get_pymc_model(self) -> "pm.Model":
        """Return the PyMC model of the same posterior."""


@runtime_checkable
class CompilesPymc(HasPymc, Protocol):
    """A model that compiles PyMC's graph in each process: slow to load, fast to evaluate."""

    def get_graph(self) -> "PymcGraph":
        """Return the graph that the model compiles."""


@runtime_checkable
class MayHaveOpaqueCode(Model, Protocol):
    @property
    def has_opaque_code(self) -> bool:
        """Whether the model calls user Python code, which can change under one fingerprint."""


@runtime_checkable
class HasStan(Model, Protocol):
    def get_stan_program(self) -> tuple[str, dict[str, Any]]:
        """Return the Stan source and its data."""


@runtime_checkable
class HasQuantities(Model, Protocol):
    """A model whose reports show functions of a point: natural parameters, then Deterministics."""

    @property
    def quantity_names(self) -> tuple[str, ...]: ...

    @property
    def parameter_count(self) -> int:
        """The number of leading quantities that are parameters."""

    @property
    def axes(self) -> dict[str, tuple[Axis, ...]]:
        """The dimensions and coordinates of each variable with named dimensions."""

    def compute_quantities(self, points: Floats) -> Floats:
        """Return the quantities `[count, k]` at `points[dim, k]`."""


@runtime_checkable
class HasTestQuantities(HasQuantities, Protocol):
    @property
    def test_quantity_names(self) -> tuple[str, ...]:
        """Names of extra tested quantities, which reveal errors that the parameters do not."""


@runtime_checkable
class HasExactDraws(Model, Protocol):
    def generate_exact_draws(self, rng: np.random.Generator, count: int) -> Floats:
        """Return independent posterior draws, `[count, dim]`."""


@runtime_checkable
class HasKnownModes(Model, Protocol):
    def get_known_modes(self) -> tuple[Mode, ...]:
        """Return the unconstrained modes. Empty if modes do not represent the posterior's bulk."""


@runtime_checkable
class Generative(Model, Protocol):
    def simulate_from_prior(self, rng: np.random.Generator) -> tuple[Floats, Model]:
        """Return parameters drawn from the prior, and this model on data simulated from them."""


@dataclass(frozen=True)
class FitToData:
    """Observed and predicted values: a learning curve, or else a histogram and a density."""

    x: list[float]  # Trial numbers, or bin centres.
    observed: dict[str, list[float]]
    predicted: dict[str, list[float]]  # At the same trials, or on a fine grid over all bins.
    is_learning_curve: bool


@runtime_checkable
class Fittable(Model, Protocol):
    """A model that `fit` can maximise: smooth, with an initial grid that reaches every mode."""

    @property
    def domain(self) -> Floats:
        """The bounds within which the likelihood is defined, regardless of the priors."""

    def get_observations(self) -> dict[str, Any]:
        """Return the data as the columns of a file."""

    def tabulate_observations(self, point: Floats) -> dict[str, Any]:
        """Return the data columns, and the model's per-observation values at `point`."""

    def compute_log_likelihoods(self, points: Floats) -> Floats:
        """Return each observation's log-likelihood at `points[dim, k]`, as `[observations, k]`."""

    def compute_fit_to_data(self, point: Floats) -> FitToData:
        """Return the observed data and the model's prediction at `point`."""


@dataclass(frozen=True)
class ChoiceEvent:
    """The event that `arms[t]` is chosen on trial t. Earlier trials determine it; -1 is no arm."""

    arms: Ints
    indicators: Floats


@dataclass(frozen=True)
class BehaviourEvents:
    """The events that a predictive check counts, by their names in a report."""

    curve_events: dict[str, ChoiceEvent]  # Tracked across trials.
    stay_events: dict[str, ChoiceEvent]  # Staying after a win, and after a loss.
    trial_numbers: Ints  # Each trial's number in the task.
    block_starts: Ints  # Trial numbers at which blocks start. Empty if blocks interleave.
    is_numbered: bool  # Whether `trial_numbers` come from the file, and so may start at 0.


@runtime_checkable
class ChoiceModel(Fittable, Protocol):
    def get_free_trials(self) -> Ints:
        """Return the rows of `compute_log_likelihoods` that are observations, not forced trials."""

    def compute_chance_fit(self) -> float:
        """Return the log-likelihood of uniformly random choices."""

    def fit_fixed_preference(self) -> float:
        """Return the maximum log-likelihood without learning."""

    def compute_log_probabilities(self, points: Floats, arms: Ints) -> Floats:
        """Return the log probability of `arms[t]` on each trial t, given the earlier trials.

        `points` has shape `[dim, k]`, and the result has shape `[trials, k]`.
        """

    def extract_behaviour(self) -> BehaviourEvents:
        """Return the events that a predictive check counts."""


def get_pymc_graph(model: HasPymc) -> "PymcGraph":
    """Return the PyMC implementation of `model` as functions of a flat point."""
    from mcparity.models.adapters.pymc.graph import PymcGraph

    if isinstance(model, CompilesPymc):
        return model.get_graph()
    return PymcGraph(model.get_pymc_model())


def convert_to_points(model: Model, parameters: Floats) -> Floats:
    """Convert natural-scale `parameters[count, ...]` to `points[dim, ...]`."""
    if get_parameter_names(model) == model.names or not isinstance(model, HasPymc):
        return parameters
    points = get_pymc_graph(model).convert_natural_values(parameters.reshape(len(parameters), -1))
    return points.reshape(-1, *parameters.shape[1:])


def get_trusted_density(model: Model, term: Term = "posterior") -> BatchDensity:
    """Return the density of `term`, using PyMC's in place of a user's hand-written one."""
    if isinstance(model, CompilesPymc):
        return model.get_graph().get_density(term)
    return model.get_density(term)


def get_quantity_names(model: Model) -> tuple[str, ...]:
    if isinstance(model, HasQuantities):
        return model.quantity_names
    return model.names


def get_parameter_names(model: Model) -> tuple[str, ...]:
    """Return the natural-scale parameter names, which may differ from `model.names`."""
    if isinstance(model, HasQuantities):
        return model.quantity_names[: model.parameter_count]
    return model.names


def get_test_quantity_names(model: Model) -> tuple[str, ...]:
    if isinstance(model, HasTestQuantities):
        return model.test_quantity_names
    return ()


def get_checked_names(model: Model) -> tuple[str, ...]:
    """Return the names of the parameters, followed by those of the test quantities."""
    return (*get_parameter_names(model), *get_test_quantity_names(model))


def evaluate_quantities(model: Model, points: Floats) -> Floats:
    """Return the reported quantities `[count, ...]` at `points[dim, ...]`."""
    if not isinstance(model, HasQuantities):
        return points
    return model.compute_quantities(points.reshape(len(points), -1)).reshape(-1, *points.shape[1:])
