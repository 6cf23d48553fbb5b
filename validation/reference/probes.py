"""The points at which a hand-written density is checked, with PyMC's values there."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.models.model import Model
from mcparity.models.transform import Transform

if TYPE_CHECKING:
    from mcparity.models.adapters.pymc.graph import PymcGraph

PARITY_FLOAT32_ULPS = 32  # Rounding errors of a float32 model, in the point and in the sum.

REGION_LABELS = ("in the bulk", "in the tails", "near a bound", "beyond a bound")
PROBES_PER_REGION = 200


@dataclass(frozen=True)
class DensityProbes:
    points: Floats  # `[dim, k]`
    regions: Floats  # Indices into REGION_LABELS.
    log_prior: Floats
    log_likelihood: Floats
    rounding_error: Floats  # Of `log_prior + log_likelihood` in a float32 model, and otherwise 0.


def create_density_probes(
    model: Model, graph: "PymcGraph", pool: Floats, rng: np.random.Generator
) -> DensityProbes:
    """Evaluate `graph` at points in each region, derived from the draws `pool[dim, k]`."""
    bulk = pool[:, :PROBES_PER_REGION]
    transform = Transform(model.bounds)
    u = transform.unconstrained(bulk)
    centre = np.median(u, axis=1, keepdims=True)
    initial_points = model.get_initial_points().reshape(len(u), -1)
    tails = [
        transform.natural(centre + (u - centre) * np.geomspace(2, 20, u.shape[1])),
        initial_points[:, :: 1 + initial_points.shape[1] // PROBES_PER_REGION],
    ]
    near_bound = [bulk[:, :0]]
    beyond_bound = [bulk[:, :0]]
    for side, row in np.argwhere(np.isfinite(model.bounds)):
        bound = model.bounds[side, row]
        base_points = bulk[:, rng.integers(u.shape[1], size=4)]
        for group, sign in ((near_bound, 1.0), (beyond_bound, -1.0)):
            moved = base_points.copy()
            moved[row] = bound + sign * np.geomspace(1e-4, 0.5, 4) * (base_points[row] - bound)
            group.append(moved[:, moved[row] != bound])
    groups = [bulk, np.hstack(tails), np.hstack(near_bound), np.hstack(beyond_bound)]
    points = np.hstack(groups)
    regions = np.repeat(np.arange(4.0), [group.shape[1] for group in groups])
    # Exactly on a bound, conventions differ and no mass lies.
    rtol = 1e-12
    atol = 1e-290
    if graph.is_single_precision:
        rtol = 1e-5
        atol = 1e-30
    is_on_bound = np.isclose(points, model.bounds[:, :, None], rtol=rtol, atol=atol)
    is_off_bound = ~is_on_bound.any(axis=(0, 1))
    points = points[:, is_off_bound]
    is_inside = ((model.bounds[0] < points.T) & (model.bounds[1] > points.T)).all(axis=1)
    log_prior, log_likelihood = np.full((2, len(is_inside)), -np.inf)
    log_prior[is_inside], log_likelihood[is_inside] = graph.evaluate_terms(points[:, is_inside])
    rounding_error = np.zeros(len(log_prior))
    if graph.is_single_precision:
        epsilon = PARITY_FLOAT32_ULPS * float(np.finfo(np.float32).eps)
        density = graph.get_density()
        perturbed = points[:, None] * (1 + epsilon * np.eye(len(u))[:, :, None])
        with np.errstate(invalid="ignore"):
            rounding_error = np.abs(density(perturbed) - density(points)).sum(axis=0)
        rounding_error += epsilon * (
            np.abs(log_prior) + np.abs(log_likelihood) + model.observation_count
        )
    return DensityProbes(
        points,
        regions[is_off_bound],
        log_prior,
        log_likelihood,
        np.nan_to_num(rounding_error, posinf=0.0),
    )
