"""Adapter from a user's PyMC model, with or without a Twin, to the Model protocol."""

from dataclasses import replace
from functools import cached_property, lru_cache
from pickle import PicklingError
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity, Floats
from mcparity.core.errors import InputError
from mcparity.core.names import Axis
from mcparity.models.adapters.pointwise import attach_gradient
from mcparity.models.adapters.pymc.compiled import CompiledGraph
from mcparity.models.adapters.pymc.twin import Twin
from mcparity.models.adapters.pymc.variables import (
    INTERPRETED_MODE,
    create_interpreted_function,
    restore_dims,
    strip_dims,
)
from mcparity.models.density import BatchDensity, Term

_CANNOT_SIMULATE_MESSAGE = (
    "Calibration simulates data from the priors, so the model needs observed data, proper priors, "
    "distributions that PyMC can draw from, and no Potential. Use validate for this one."
)


class UserModel:
    def __init__(self, graph: CompiledGraph, twin: Twin | None, pickled: bytes = b"") -> None:
        self._graph = graph
        self._twin = twin
        self._pickled = pickled
        self._model = model = graph.model
        self.names = self._graph.names
        self.bounds = self._graph.bounds
        self.hand_written_terms: tuple[Term, ...] = ()
        if twin:
            self.hand_written_terms = twin.terms
        self.has_custom_gradient = bool(twin and twin.gradient)
        values = create_interpreted_function(
            [], [strip_dims(model.rvs_to_values[rv]) for rv in model.observed_RVs]
        )()
        self._observed = {
            rv.name: value for rv, value in zip(model.observed_RVs, values, strict=True)
        }
        self._constants = {variable.name: _get_data(variable) for variable in model.data_vars}
        self.observation_count = sum(value.size for value in values)

    @classmethod
    def from_pymc(cls, model: pm.Model, twin: Twin | None = None) -> "UserModel":
        """Snapshot `model`. Later snapshots of the same model and data reuse the compiled code."""
        if twin:
            twin = replace(twin, pymc_model=None)
        try:
            pickled = cloudpickle.dumps(model)
        except (TypeError, PicklingError):
            return cls(CompiledGraph(model), twin)
        snapshot = _unpickle_model(pickled, twin)
        if snapshot.has_opaque_code:  # Equal bytes may name a function that has been redefined.
            return _unpickle_model(pickled + uuid4().bytes, twin)  # Pickle ignores trailing bytes.
        return snapshot

    @property
    def has_opaque_code(self) -> bool:
        return self._graph.digest is None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_model, (self._pickled or cloudpickle.dumps(self._model), self._twin)

    @property
    def data(self) -> dict[str, Any]:
        return self._constants | self._observed

    def get_density(self, term: Term = "posterior") -> BatchDensity:
        if self._twin is None:
            density = self._graph.get_density(term)
            function = density.function
            is_single_precision = density.is_single_precision
        else:
            function = self._twin_functions[0]
            is_single_precision = False
        data = self._graph.pack_data(term)
        return BatchDensity(function, data, self._get_gradient, is_single_precision)

    @cached_property
    def _twin_functions(self) -> tuple[BatchedLogDensity, BatchedGradient | None]:
        assert self._twin
        return self._twin.vectorise_functions(self._observed)

    def _get_gradient(self) -> BatchedGradient:
        if self._twin is None:
            return self._graph.get_batched_gradient()
        density, gradient = self._twin_functions
        return gradient or attach_gradient(density, self._graph.get_batched_gradient())

    def get_pymc_model(self) -> pm.Model:
        return self._model

    def get_graph(self) -> CompiledGraph:
        return self._graph

    @property
    def quantity_names(self) -> tuple[str, ...]:
        return self._graph.quantity_names

    @property
    def parameter_count(self) -> int:
        return self._graph.parameter_count

    @property
    def axes(self) -> dict[str, tuple[Axis, ...]]:
        return self._graph.axes

    def compute_quantities(self, points: Floats) -> Floats:
        return self._graph.quantity_function(points)

    def format_description(self) -> tuple[str, ...]:
        model = self._model
        lines = [pm.printing.str_for_dist(rv) for rv in model.basic_RVs]
        return (*lines, *(f"{potential.name}: a Potential" for potential in model.potentials))

    def get_initial_points(self) -> Floats:
        return self._graph.initial_points

    def compute_fingerprint(self) -> bytes:
        # A model can change while its file does not, so its graph and data identify it.
        digest = (
            self._graph.digest
            or self._graph.get_density()(self.get_initial_points()[:, ::8]).tobytes()
        )
        names = repr((self.names, self._graph.quantity_names, self.has_custom_gradient)).encode()
        return names + self.bounds.tobytes() + digest

    def simulate_from_prior(self, rng: np.random.Generator) -> tuple[Floats, "UserModel"]:
        """Return parameters drawn from the prior, and a model on data simulated from them.

        The returned model is reused: the next call overwrites its data.
        """
        simulated, draw_values, generators = self._simulator
        pm.pytensorf.reseed_rngs(generators, int(rng.integers(2**62)))
        try:
            values = draw_values()
        except NotImplementedError:  # A flat prior, or a CustomDist without `random`.
            raise InputError(_CANNOT_SIMULATE_MESSAGE) from None
        free_count = len(self._model.free_RVs)
        simulated._observed.update(zip(self._observed, values[free_count:], strict=True))
        for rv in self._model.observed_RVs:  # Observed data may also be a pm.Data, by another name.
            inputs = set(ancestors([self._model.rvs_to_values[rv]]))
            data_variables = inputs & set(self._model.data_vars)
            if len(data_variables) == 1:
                simulated._constants[data_variables.pop().name] = simulated._observed[rv.name]
        for variable, value in zip(simulated._graph.mutable_data, values[free_count:], strict=True):
            variable.set_value(value.astype(variable.dtype))
        return np.concatenate([np.ravel(value) for value in values[:free_count]]), simulated

    @cached_property
    def _simulator(self) -> tuple["UserModel", Any, list[Any]]:
        if self._model.potentials or not self._observed:
            raise InputError(_CANNOT_SIMULATE_MESSAGE)
        if any(variable.bounds is None for variable in self._graph.variables):
            raise InputError(
                "Calibration needs parameters with constant bounds, not ordered or simplex ones. "
                "Use validate for this model."
            )
        if self._twin and not self._twin.takes_data:
            raise InputError(
                "Calibration gives the hand-written density new data each time. "
                "Give it a second argument, the dict of observed data: log_likelihood(x, data)."
            )
        model = cloudpickle.loads(cloudpickle.dumps(self._model))
        mutable_data = [
            pytensor.shared(value, shape=value.shape) for value in self._observed.values()
        ]
        for rv, variable in zip(model.observed_RVs, mutable_data, strict=True):
            value = restore_dims(rv, variable)
            model.rvs_to_values[rv] = value
            model.values_to_rvs[value] = rv
        simulated = UserModel(CompiledGraph(model, mutable_data), self._twin)
        outputs = [strip_dims(rv) for rv in (*model.free_RVs, *model.observed_RVs)]
        draw_values = pm.pytensorf.compile([], outputs, mode=INTERPRETED_MODE)
        return simulated, draw_values, pm.pytensorf.find_rng_nodes(outputs)


def _get_data(variable: Any) -> Any:
    """Return the value of a data `variable`, which may be shared or constant.

    `pm.do` and `freeze_dims_and_data` leave constants among a model's data variables.
    """
    if isinstance(variable, SharedVariable):
        return variable.get_value()
    return create_interpreted_function([], strip_dims(variable))()


def _unpickle_model(pickled: bytes, twin: Twin | None) -> UserModel:
    return UserModel(_unpickle_graph(pickled), twin, pickled)


@lru_cache(maxsize=8)
def _unpickle_graph(pickled: bytes) -> CompiledGraph:
    return CompiledGraph(cloudpickle.loads(pickled))
