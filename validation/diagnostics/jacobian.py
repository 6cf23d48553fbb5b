"""The log Jacobian that a PyMC transform declares must be that of its `backward` function.

A variable with a custom, ordered or simplex transform is sampled in PyMC's unconstrained space.
A wrong Jacobian there changes the reference and the samplers' density alike, so no comparison of
draws could show it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.models.model import Model
from mcparity.models.protocols import CompilesPymc

_POINT_COUNT = 8  # From the posterior, and as many around the origin.
_DIFFERENCE_STEPS = {False: 1e-5, True: 1e-2}  # By whether the model is single precision.
# The log Jacobian may be off by this much, plus ten times the error of the finite differences.
_MAX_LOG_ERROR = 1e-3

type Backward = Callable[[Floats], Floats]


@dataclass(frozen=True)
class _Measurement:
    declared: float
    # Two base measures are in use for a constrained variable: the volume of its surface, and that
    # of its first free elements. They differ by a constant unless the surface is curved.
    measured: Floats
    error: float


def find_jacobian_fault(model: Model, pool: Floats) -> str:
    """Return how some transform's log Jacobian is wrong, or "". `pool` holds draws `[dim, k]`."""
    if not isinstance(model, CompilesPymc):
        return ""
    graph = model.get_graph()
    variables = [variable for variable in graph.variables if variable.bounds is None]
    if not variables:
        return ""
    from_posterior = graph.convert_points(pool[:, :_POINT_COUNT].T, to_pymc=True)
    near_origin = np.random.default_rng(0).standard_normal((_POINT_COUNT, len(pool)))
    step = _DIFFERENCE_STEPS[graph.is_single_precision]
    for variable in variables:
        backward, log_jacobian = graph.get_transform_functions(variable)
        with np.errstate(all="ignore"):
            measurements = [
                _Measurement(
                    log_jacobian(point),
                    *_measure_log_jacobian(backward, point, variable.span, step),
                )
                for point in (*from_posterior, *near_origin)
            ]
        if discrepancy := _get_discrepancy(measurements):
            return (
                f"The transform of {variable.rv.name}, {type(variable.transform).__name__}, has a "
                "wrong log Jacobian: log_jac_det minus the log determinant of the derivative of "
                f"backward varies by {discrepancy:.3g}, where it must be constant."
            )
    return ""


def _measure_log_jacobian(
    backward: Backward, point: Floats, span: slice, step: float
) -> tuple[Floats, float]:
    """Return the log determinant under both base measures, and its numerical error."""
    fine = _compute_log_volumes(_compute_derivative(backward, point, span, step))
    coarse = _compute_log_volumes(_compute_derivative(backward, point, span, 2 * step))
    return fine, float(np.abs(fine - coarse).max())


def _compute_derivative(backward: Backward, point: Floats, span: slice, step: float) -> Floats:
    """Return the derivative `[outputs, inputs]` with respect to the coordinates in `span`."""
    offsets = step * np.eye(len(point))[span]
    columns = [backward(point + offset) - backward(point - offset) for offset in offsets]
    return np.array(columns, dtype=np.float64).T / (2 * step)


def _compute_log_volumes(derivative: Floats) -> Floats:
    if not np.isfinite(derivative).all():
        return np.full(2, np.nan)
    surface = np.log(np.linalg.svd(derivative, compute_uv=False)).sum()
    basis = np.empty((0, derivative.shape[1]))
    free_elements = 0.0
    for row in derivative:
        residual = row - basis.T @ (basis @ row)
        length = np.linalg.norm(residual)
        if length > 1e-3 * np.linalg.norm(row) and len(basis) < derivative.shape[1]:
            basis = np.vstack([basis, residual / length])
            free_elements += np.log(length)
    return np.array([surface, free_elements])


def _get_discrepancy(measurements: list[_Measurement]) -> float:
    """Return the range of declared minus measured values, or 0 if rounding explains it."""
    usable = [measurement for measurement in measurements if np.isfinite(measurement.error)]
    if not usable:
        return 0.0
    differences = np.array([measurement.declared - measurement.measured for measurement in usable])
    if not np.isfinite(differences).all():
        return np.inf
    margins = np.array([[_MAX_LOG_ERROR / 2 + 10 * measurement.error] for measurement in usable])
    is_constant = (differences - margins).max(axis=0) <= (differences + margins).min(axis=0)
    if is_constant.any():
        return 0.0
    return float(np.ptp(differences, axis=0).min())
