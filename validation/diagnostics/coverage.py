"""Which parameters a file's columns determine, directly or through Deterministics.

A parameter is not determined if two points of the posterior differ in it, yet agree in every
quantity that the file has. Newton's method looks for such pairs. It finds them where the file
holds too few quantities, such as a sum, and where one is not injective, such as a square.
"""

from collections.abc import Collection

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.names import format_element_names, infer_variable_shapes
from mcparity.models.protocols import evaluate_quantities, get_quantity_names
from mcparity.models.transform import Transform
from mcparity.validation.solved_case import SolvedCase

_PAIR_COUNT = 32
_MAX_ITERATIONS = 25
_NEAR_START_FRACTION = 0.1  # Half of the searches start this share of the way to another draw.
_EQUALITY_TOLERANCE = 1e-8  # In interquartile ranges.
_MIN_SEPARATION = 1e-3  # In interquartile ranges.
# A quantity may saturate at a few points in the tails, where it does not determine its parameter.
_MIN_UNDETERMINED_SHARE = 0.1


def find_undetermined_parameters(
    solved: SolvedCase, available_names: Collection[str], required_names: Collection[str]
) -> list[str]:
    """Return those of `required_names` that the quantities `available_names` do not determine.

    A variable whose elements are all undetermined is listed once, by its name.
    """
    model = solved.model
    names = get_quantity_names(solved.model)
    missing_names = [name for name in required_names if name not in available_names]
    if not missing_names:
        return []
    transform = Transform(model.bounds)
    available_rows = [names.index(name) for name in available_names]
    missing_rows = [names.index(name) for name in missing_names]
    pool = transform.unconstrained(solved.reference_points)
    quantity_scales = _compute_iqr(evaluate_quantities(model, solved.reference_points))
    scales = _compute_iqr(pool)

    def compute_quantities(u: Floats) -> Floats:
        return np.nan_to_num(
            evaluate_quantities(model, transform.natural(u)).T / quantity_scales[:, 0]
        ).T

    first = pool[:, :_PAIR_COUNT]
    second = pool[:, _PAIR_COUNT : 2 * _PAIR_COUNT]
    u = first + (second - first) * np.resize([_NEAR_START_FRACTION, 1.0], _PAIR_COUNT)
    target = compute_quantities(first)
    offsets = 1e-5 * np.diag(scales[:, 0])[:, :, None]
    for _ in range(_MAX_ITERATIONS):
        residuals = compute_quantities(u) - target
        has_converged = np.abs(residuals[available_rows]).max(axis=0) < _EQUALITY_TOLERANCE
        if has_converged.all():
            break
        forward = compute_quantities(u[:, None] + offsets)
        backward = compute_quantities(u[:, None] - offsets)
        jacobians = (forward - backward)[available_rows] / 2e-5
        inverses = np.linalg.pinv(jacobians.transpose(2, 0, 1), 1e-6)
        steps = inverses @ residuals[available_rows].T[:, :, None]
        u = u - scales * (steps[:, :, 0].T / np.abs(steps).max(axis=(1, 2)).clip(min=1.0))
    log_densities = solved.compute_log_density(transform.natural(u))
    is_plausible = log_densities > solved.compute_log_density(solved.reference_points).min()
    is_undetermined = (
        (np.abs(residuals[missing_rows]) > _MIN_SEPARATION) & has_converged & is_plausible
    )
    undetermined = {
        name
        for name, row in zip(missing_names, is_undetermined, strict=True)
        if row.mean() > _MIN_UNDETERMINED_SHARE
    }
    result = []
    for variable, shape in infer_variable_shapes(names).items():
        elements = format_element_names(variable, shape)
        if undetermined >= set(elements):
            result.append(variable)
        else:
            result += [element for element in elements if element in undetermined]
    return result


def _compute_iqr(rows: Floats) -> Floats:
    spread = np.ptp(np.quantile(rows, [0.25, 0.75], axis=1), axis=0)[:, None]
    return np.asarray(np.where(spread > 0, spread, 1.0))
