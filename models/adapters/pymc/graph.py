"""A PyMC model as functions of one flat point."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import ancestors, graph_replace, rewrite_graph
from pytensor.scan.op import Scan

from mcparity.core.arrays import Floats
from mcparity.core.jax_precision import import_pytensor_jax
from mcparity.core.limits import MAX_DETERMINISTICS
from mcparity.core.names import Axis, deduplicate_names, format_element_names, format_labels
from mcparity.models.adapters.pointwise import create_numerical_gradient
from mcparity.models.adapters.pymc.coordinates import Coordinates
from mcparity.models.adapters.pymc.digest import hash_graph
from mcparity.models.adapters.pymc.variables import (
    INTERPRETED_MODE,
    create_interpreted_function,
    restore_dims,
    strip_dims,
)
from mcparity.models.density import TERM_WEIGHTS, BatchDensity, Term
from mcparity.models.transform import Transform

if TYPE_CHECKING:
    from mcparity.models.adapters.pymc.batches import JaxBatchDensity


def _configure_back_end(mode: str) -> AbstractContextManager[Any]:
    """For JAX, keep float64 constants intact, and leave the process's 64-bit flag unchanged."""
    if mode != "JAX":
        return nullcontext()
    import jax

    import_pytensor_jax()
    return jax.enable_x64(True)  # type: ignore[no-any-return]


def has_scan(graph: Any) -> bool:
    """Return whether `graph` contains a Scan operation."""
    return any(
        variable.owner and isinstance(variable.owner.op, Scan) for variable in ancestors([graph])
    )


class PymcGraph(Coordinates):
    """The symbolic density and quantities of a continuous PyMC model, as graphs of `point`.

    Compiled code holds the model's data as constants, except for the shared variables in
    `mutable_data`, which it reads from its `data` argument.
    """

    def __init__(self, model: pm.Model, mutable_data: Sequence[Any] = ()) -> None:
        super().__init__(model)
        self.mutable_data = mutable_data
        self.point = pt.tensor("point", shape=(len(self.names),), dtype="float64")

    @contextmanager
    def configure_compiler(self, *, fast_math: bool = False) -> Iterator[None]:
        """Compile in the model's precision within this context.

        `fast_math` is off by default because it makes fresh and cached code round differently.
        """
        precision = "float32" if self.is_single_precision else "float64"
        with (
            pytensor.config.change_flags(floatX=precision, numba__fastmath=fast_math),
            warnings.catch_warnings(action="ignore"),
        ):
            yield

    def substitute_point(self, graph: Any) -> Any:
        """Rewrite `graph`, a function of PyMC's value variables, as a function of `point`."""
        values = {}
        for variable in self.variables:
            part = self.point[variable.span].reshape(variable.shape).astype(variable.value.dtype)
            part = restore_dims(variable.value, part)
            if variable.bounds is not None and variable.transform is not None:
                part = variable.transform.forward(part, *variable.rv.owner.inputs)
                (part,) = self.model.replace_rvs_by_values([part])
            values[variable.value] = variable.value.type.filter_variable(part)
        return graph_replace(graph, values, strict=False)

    @cached_property
    def value_terms(self) -> Any:
        """The vector (log prior, log likelihood), as a graph of PyMC's value variables."""
        model = self.model
        prior = sum(
            model.logp([variable.rv], jacobian=variable.bounds is None)
            for variable in self.variables
        )
        observed = [*model.observed_RVs, *model.potentials]
        likelihood = model.logp(observed) if observed else 0.0
        terms = pt.stack([prior, likelihood]).astype("float64")
        return rewrite_graph(terms, include=("lower_xtensor", "canonicalize", "stabilize"))

    @cached_property
    def value_and_gradient(self) -> Any:
        """The vector (log density, gradient) as a graph of `point`. None if not differentiable."""
        total = self.substitute_point(self.value_terms).sum()
        try:
            gradient = pt.grad(total, self.point, disconnected_inputs="ignore")
        except (NotImplementedError, NullTypeGradError):
            return None
        return pt.concatenate([total[None], gradient])

    def interpret_graph(self, output: Any, points: Floats) -> Floats:
        """Evaluate `output` at `points[dim, k]` without compiling, which is faster for small k."""
        with self.model, self.configure_compiler(), np.errstate(all="ignore"):
            function = pm.pytensorf.compile([self.point], output, mode=INTERPRETED_MODE)
            return np.array([function(point) for point in points.T]).T

    def compile_graph(self, output: Any, *extra_inputs: Any, mode: str = "NUMBA") -> Any:
        """Compile `output` as PyMC does, so that an invalid parameter gives -inf."""
        with self.model, self.configure_compiler(), _configure_back_end(mode):
            return pm.pytensorf.compile(
                [self.point, *extra_inputs], output, mode=mode, on_unused_input="ignore"
            )

    def pack_data(self, term: Term) -> Floats:
        """Return the weights of `term`, followed by the flattened values of `mutable_data`."""
        values = [variable.get_value().ravel() for variable in self.mutable_data]
        return np.concatenate([TERM_WEIGHTS[term], *values], dtype=float)

    def create_jit_function(self, output: Any, mode: str) -> Any:
        """Compile `output` to a function `(point, data) -> (output,)` for Numba or JAX."""
        data = pt.dvector("data")
        offset = len(TERM_WEIGHTS["posterior"])
        replacements = {
            variable: restore_dims(
                variable, pt.constant(variable.get_value(), dtype=variable.dtype)
            )
            for variable in ancestors([output])
            if isinstance(variable, SharedVariable) and hasattr(variable, "dtype")
        }
        for variable in self.mutable_data:
            value = variable.get_value()
            part = data[offset : offset + value.size]
            offset += value.size
            replacements[variable] = part.reshape(value.shape).astype(variable.dtype)
        # PyTensor has no public API for this function. nutpie reads the same attribute.
        return self.compile_graph(
            graph_replace(output, replacements, strict=False), data, mode=mode
        ).vm.jit_fn

    def convert_to_jax(self, output: Any) -> Callable[[Any, Any], Any] | None:
        """Return a JAX function of `(point, data)` if `output` has a traceable `scan`, or None."""
        if self.is_single_precision or not has_scan(output):
            return None
        from mcparity.models.adapters.pymc.batches import check_traceability

        try:
            function = self.create_jit_function(output, "JAX")
            check_traceability(function, np.zeros(len(self.names)), self.pack_data("posterior"))
        except (NotImplementedError, TypeError, ValueError, IndexError):
            return None  # A Python operation or a dynamic shape. Numba supports both.
        return lambda point, data: function(point, data)[0]

    @cached_property
    def jax_density(self) -> "JaxBatchDensity | None":
        terms = self.convert_to_jax(self.substitute_point(self.value_terms))
        if terms is None:
            return None
        from mcparity.models.adapters.pymc.batches import JaxBatchDensity

        return JaxBatchDensity(terms, self.bounds)

    @cached_property
    def _terms(self) -> Callable[[Floats], Floats]:
        terms: Callable[[Floats], Floats] = self.compile_graph(
            self.substitute_point(self.value_terms)
        )
        with self.configure_compiler():  # Numba compiles on the first call.
            terms(Transform(self.bounds).natural(np.zeros((len(self.names), 1)))[:, 0])
        return terms

    def evaluate_terms(self, points: Floats) -> Floats:
        """Return the log prior and log likelihood `[2, k]` at a few `points` inside the bounds."""
        if "_terms" in vars(self):  # Already compiled.
            return np.array([self._terms(point.copy()) for point in points.T]).T
        return self.interpret_graph(self.substitute_point(self.value_terms), points)

    def get_density(self, term: Term = "posterior") -> BatchDensity:
        """Return PyMC's density: batched if it has a `scan`, else evaluated pointwise in Python."""
        jax_density = self.jax_density
        if jax_density:
            return BatchDensity(
                jax_density.density_function,
                self.pack_data(term),
                lambda: jax_density.gradient_function,
            )
        lower, upper = self.bounds[:, :, None]

        def evaluate_density(points: Floats, weights: Floats, out: Floats) -> None:
            out[:] = -np.inf
            for j in np.flatnonzero(((lower < points) & (points < upper)).all(axis=0)):
                out[j] = self._terms(points[:, j].copy())[weights > 0].sum()

        weights = np.array(TERM_WEIGHTS[term])
        gradient = partial(create_numerical_gradient, evaluate_density, self.bounds)
        return BatchDensity(evaluate_density, weights, gradient, self.is_single_precision)

    @cached_property
    def _reported_variables(self) -> list[tuple[Any, list[str]]]:
        """Each free variable and Deterministic that reports show, with its elements' names."""
        model = self.model
        named_variables = [*model.free_RVs, *model.deterministics]
        graphs = [strip_dims(graph) for graph in model.replace_rvs_by_values(named_variables)]
        zeros = [np.zeros(variable.shape, variable.value.dtype) for variable in self.variables]
        inputs = [variable.value for variable in self.variables]
        with np.errstate(all="ignore"):
            compute_shapes = create_interpreted_function(inputs, [graph.shape for graph in graphs])
            shapes = compute_shapes(*zeros)
        reported = []
        remaining_count = MAX_DETERMINISTICS
        for variable, graph, shape in zip(named_variables, graphs, shapes, strict=True):
            deterministic_count = 0
            if variable not in model.free_RVs:
                deterministic_count = math.prod(shape)
            if deterministic_count <= remaining_count:
                remaining_count -= deterministic_count
                reported.append((graph, format_element_names(variable.name, tuple(shape))))
        return reported

    @cached_property
    def quantity_names(self) -> tuple[str, ...]:
        return tuple(
            deduplicate_names(name for _, names in self._reported_variables for name in names)
        )

    @property
    def axes(self) -> dict[str, tuple[Axis, ...]]:
        """The dimensions and coordinates of each variable with named dimensions."""
        coords = {dim: format_labels(labels or ()) for dim, labels in self.model.coords.items()}
        return {
            name: tuple(Axis(dim or "", coords.get(dim, ())) for dim in dims)
            for name, dims in self.model.named_vars_to_dims.items()
        }

    @cached_property
    def digest(self) -> bytes | None:
        """A hash of the density and the quantities. None if they call a user's Python code."""
        return hash_graph([self.value_terms, *(graph for graph, _ in self._reported_variables)])

    @property
    def parameter_count(self) -> int:
        """The number of leading quantities that are parameters and not Deterministics."""
        return sum(len(names) for _, names in self._reported_variables[: len(self.variables)])

    @property
    def quantity_vector(self) -> Any:
        """The vector of quantities, as a graph of `point`."""
        parts = [graph.ravel().astype("float64") for graph, _ in self._reported_variables]
        return self.substitute_point(pt.concatenate(parts))
