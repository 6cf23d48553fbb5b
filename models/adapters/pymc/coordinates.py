"""A PyMC model's free variables as one flat point, with conversions to and from PyMC's values.

A variable whose transform is elementwise with constant bounds keeps its natural scale. Any other
(ordered, simplex) stays in PyMC's unconstrained space, with its Jacobian, because its natural-scale
density does not encode the constraint.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError, format_names
from mcparity.core.names import deduplicate_names
from mcparity.models.adapters.pymc.variables import (
    FreeVariable,
    create_interpreted_function,
    get_free_variables,
    restore_dims,
    strip_dims,
)


class Coordinates:
    """The flat coordinates of a continuous PyMC `model`: names, bounds and conversions."""

    def __init__(self, model: pm.Model) -> None:
        if not model.free_RVs:
            raise InputError("The PyMC model has no free parameters. Give it at least one.")
        discrete = [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]
        if discrete:
            raise InputError(
                f"The model has discrete parameters: {format_names(discrete)}. A reference needs "
                "continuous ones, so sum them out (pm.Mixture does), or fix them. Or test your "
                "sampler with mcparity geweke, or its draws against PyMC's with mcparity compare."
            )
        self.model = model
        self.variables = get_free_variables(model)
        self.names = tuple(
            deduplicate_names(name for variable in self.variables for name in variable.names)
        )
        self.is_single_precision = any(
            variable.value.dtype == "float32" for variable in self.variables
        )
        self.bounds = np.hstack([variable.coordinate_bounds for variable in self.variables])

    @cached_property
    def _conversions(self) -> list[tuple[FreeVariable, Any, Any]]:
        """Forward and backward functions, over a batch, for the variables that PyMC transforms."""
        conversions = []
        for variable in self.variables:
            if variable.bounds is not None and variable.transform is not None:
                batch = pt.tensor(shape=(None, *variable.shape), dtype="float64")
                labelled_batch = restore_dims(variable.value, batch, leading_dims=("_batch",))
                graphs = (
                    direction(labelled_batch, *variable.rv.owner.inputs)
                    for direction in (variable.transform.forward, variable.transform.backward)
                )
                forward, backward = (
                    create_interpreted_function([batch], strip_dims(graph)) for graph in graphs
                )
                conversions.append((variable, forward, backward))
        return conversions

    def convert_points(self, flat: Floats, *, to_pymc: bool) -> Floats:
        """Convert `flat[..., dim]` to PyMC's unconstrained coordinates if `to_pymc`, else back."""
        result = np.array(flat, dtype=np.float64).reshape(-1, len(self.names))
        for variable, forward, backward in self._conversions:
            values = result[:, variable.span].reshape(-1, *variable.shape)
            convert = forward if to_pymc else backward
            converted = convert(values)
            result[:, variable.span] = converted.reshape(len(result), -1)
        return result.reshape(flat.shape)

    def convert_natural_values(self, values: Floats) -> Floats:
        """Convert the parameters' natural `values[count, k]` to flat points `[dim, k]`."""
        parts = []
        for variable in self.variables:
            graph = variable.rv
            if variable.bounds is None:
                graph = variable.transform.forward(variable.rv, *variable.rv.owner.inputs)
            parts.append(strip_dims(graph).ravel())
        rvs = [variable.rv for variable in self.variables]
        convert = create_interpreted_function(rvs, pt.concatenate(parts))
        shapes = self.model.eval_rv_shapes()
        split_indices = np.cumsum([math.prod(shapes[rv.name]) for rv in rvs])[:-1]
        points = []
        for row in values.T:
            pairs = zip(rvs, np.split(row, split_indices), strict=True)
            arguments = [value.reshape(shapes[rv.name]).astype(rv.dtype) for rv, value in pairs]
            points.append(convert(*arguments))
        return np.array(points, dtype=np.float64).T

    def get_transform_functions(
        self, variable: FreeVariable
    ) -> tuple[Callable[[Floats], Floats], Callable[[Floats], float]]:
        """Return the natural value and the declared log Jacobian of a transformed `variable`.

        Both are functions of a flat point in PyMC's coordinates.
        """
        transform = variable.transform
        parameters = variable.rv.owner.inputs
        graphs = [
            strip_dims(transform.backward(variable.value, *parameters)).ravel(),
            strip_dims(transform.log_jac_det(variable.value, *parameters)).sum(),
        ]
        values = [free_variable.value for free_variable in self.variables]
        backward, log_jacobian = (
            create_interpreted_function(values, graph)
            for graph in self.model.replace_rvs_by_values(graphs)
        )
        return (
            lambda point: backward(*self.unflatten_point(point).values()),
            lambda point: float(log_jacobian(*self.unflatten_point(point).values())),
        )

    def unflatten_point(self, flat: Floats) -> dict[str, Floats]:
        """Convert the point `flat`, in PyMC's coordinates, to a dict of PyMC's value variables."""
        return {
            variable.value.name: flat[variable.span]
            .reshape(variable.shape)
            .astype(variable.value.dtype)
            for variable in self.variables
        }

    def flatten_values(self, values: Any, leading_shape: tuple[int, ...] = ()) -> Floats:
        """Invert `unflatten_point`, for arrays whose leading dimensions are `leading_shape`."""
        parts = [
            np.asarray(values[variable.value.name]).reshape(*leading_shape, -1)
            for variable in self.variables
        ]
        return np.concatenate(parts, axis=-1)
