"""A PyMC model's free variables: the slice of each in the flat point, and its scale."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import LogExpM1
from pymc.logprob import transforms
from pytensor.graph import ancestors

from mcparity.core.arrays import Floats, create_infinite_bounds
from mcparity.core.errors import InputError
from mcparity.core.limits import MAX_PARAMETERS
from mcparity.core.names import format_element_names

INTERPRETED_MODE = pytensor.compile.Mode(linker="py", optimizer="fast_compile")
# Keyed by class name, because `pymc.dims` defines separate transforms with the same names.
_FIXED_BOUNDS = {
    transforms.LogTransform.__name__: (0, np.inf),
    LogExpM1.__name__: (0, np.inf),
    transforms.LogOddsTransform.__name__: (0, 1),
    transforms.CircularTransform.__name__: (-np.pi, np.pi),
}


@dataclass(frozen=True)
class FreeVariable:
    """A free variable and its slice `span` of the flat point."""

    rv: Any
    value: Any  # PyMC's value variable, on its unconstrained scale.
    transform: Any
    shape: tuple[int, ...]
    span: slice
    bounds: Floats | None  # None where the variable stays unconstrained.

    @property
    def names(self) -> list[str]:
        if self.bounds is None:
            return format_element_names(self.value.name, self.shape)
        return format_element_names(self.rv.name, self.shape)

    @property
    def coordinate_bounds(self) -> Floats:
        if self.bounds is None:
            return create_infinite_bounds(math.prod(self.shape))
        return self.bounds


def strip_dims(graph: Any) -> Any:
    """Return `graph` as a tensor without the named dimensions of `pymc.dims`."""
    if hasattr(graph, "dims"):
        return graph.values
    return pt.as_tensor(graph)


def restore_dims(variable: Any, tensor: Any, leading_dims: tuple[str, ...] = ()) -> Any:
    """Invert `strip_dims`: give `tensor` the named dimensions of `variable`, if it has any."""
    if not hasattr(variable, "dims"):
        return tensor
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=(*leading_dims, *variable.dims))


def create_interpreted_function(inputs: list[Any], outputs: Any) -> Any:
    """Return an uncompiled PyTensor function, for a graph that is evaluated only a few times."""
    with warnings.catch_warnings(action="ignore"):
        return pytensor.function(inputs, outputs, mode=INTERPRETED_MODE, on_unused_input="ignore")


def get_free_variables(model: pm.Model) -> list[FreeVariable]:
    """Return the free variables of `model`, in the order of the flat point."""
    shapes = model.eval_rv_shapes()
    variables = []
    start = 0
    for rv in model.free_RVs:
        value = model.rvs_to_values[rv]
        transform = model.rvs_to_transforms[rv]
        shape = tuple(int(length) for length in shapes[value.name])
        span = slice(start, start + math.prod(shape))
        start = span.stop
        if start > MAX_PARAMETERS:
            raise InputError(
                f"The model has more than {MAX_PARAMETERS} parameters, which is the limit. "
                "Check a smaller version of it, such as one with fewer groups."
            )
        bounds = _get_natural_bounds(model, rv, transform, shape)
        variables.append(FreeVariable(rv, value, transform, shape, span, bounds))
    return variables


def _get_natural_bounds(
    model: pm.Model, rv: Any, transform: Any, shape: tuple[int, ...]
) -> Floats | None:
    """Return bounds `[2, size]`, or None unless `transform` is elementwise with constant bounds."""
    bounds: Any
    class_name = type(transform).__name__
    if transform is None:
        bounds = (-np.inf, np.inf)
    elif not type(transform).__module__.startswith("pymc."):
        return None
    elif class_name in _FIXED_BOUNDS:
        bounds = _FIXED_BOUNDS[class_name]
    elif class_name == transforms.IntervalTransform.__name__ and hasattr(rv, "dims"):
        limits = (transform.lower, transform.upper)
        bounds = create_interpreted_function(
            [], [strip_dims(bound).dimshuffle(_align_dims(bound, rv)) for bound in limits]
        )()
    elif isinstance(transform, transforms.IntervalTransform):
        pairs = zip(transform.args_fn(*rv.owner.inputs), (-np.inf, np.inf), strict=True)
        graphs = [pt.as_tensor(default if bound is None else bound) for bound, default in pairs]
        if set(ancestors(graphs)) & set(model.basic_RVs):
            return None
        bounds = create_interpreted_function([], graphs)()
    else:
        return None
    return np.array([np.broadcast_to(bound, shape).ravel() for bound in bounds], dtype=np.float64)


def _align_dims(bound: Any, rv: Any) -> list[int | str]:
    return [bound.dims.index(dim) if dim in bound.dims else "x" for dim in rv.dims]
