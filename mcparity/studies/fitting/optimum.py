"""Find the global maximum of a likelihood or posterior, and diagnose its degeneracies.

No Jacobian is applied, because the maximum is defined on the natural scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.models.density import Term
from mcparity.models.optimiser import (
    ArrayLogDensity,
    estimate_sds_at_mode,
    estimate_widths,
    find_grid_maxima,
    maximize_log_density,
)
from mcparity.models.protocols import ChoiceModel, Fittable
from mcparity.models.transform import Transform

MAX_OPTIMIZER_STARTS = 8
LOG_DENSITY_TOLERANCE = 1e-6  # Log densities that differ by less are treated as equal.
MIN_BARRIER_DEPTH = 0.05  # The drop in log density that separates two maxima.
SEARCH_MARGIN = 20.0  # How far the optimizer may go beyond the grid, on a log or logit scale.
UNBOUNDED_SPAN_FACTOR = 100.0  # Multiplies the grid's span, for a parameter without bounds.
# The grid covers every plausible value. An estimate this many grid spans away lies on a ridge,
# unless its sd is smaller than that distance.
RIDGE_SPAN_FACTOR = 5.0


@dataclass(frozen=True)
class Optimum:
    """A global maximum on the natural scale, with the indices of degenerate parameters."""

    point: Floats
    log_density: float
    sds: Floats  # From the curvature. NaN on a bound or a ridge.
    boundary_indices: tuple[int, ...] = ()
    unidentified_indices: tuple[int, ...] = ()  # The log density is flat in these at `point`.
    unbounded_indices: tuple[int, ...] = ()  # The log density keeps rising as these go to infinity.
    # The next highest local maximum, and how much lower its log density is.
    second_maximum: tuple[Floats, float] | None = None


def find_optimum(model: Fittable, term: Term) -> Optimum:
    """Return the global maximum of the log density `term` of `model`.

    L-BFGS-B runs from each local maximum of a grid, on log and logit scales. The best result is
    then refined on the natural scale, within the bounds.
    """
    bounds = _get_bounds(model, term)
    density = model.get_density(term)
    transform = Transform(bounds)

    def compute_log_density(u: Floats) -> Floats:
        return density(transform.natural(u))

    grid = transform.unconstrained(model.get_initial_points())
    flat_grid = grid.reshape(len(grid), -1)
    is_bounded = np.isfinite(bounds).any(axis=0)
    margins = np.where(is_bounded, SEARCH_MARGIN, np.inf)
    limits = np.array([flat_grid.min(axis=1) - margins, flat_grid.max(axis=1) + margins])
    axes = np.diag(np.ptp(flat_grid, axis=1) / 16)
    maxima = [
        maximize_log_density(compute_log_density, start, axes, limits)
        for start in find_grid_maxima(compute_log_density(grid), grid, MAX_OPTIMIZER_STARTS)
    ]
    maxima.sort(key=lambda maximum: -maximum[1])
    best_u, logp = maxima[0]

    point, logp = _refine_maximum(density, transform.natural(best_u), logp, bounds)
    optimum = Optimum(point, logp, np.full(len(point), np.nan))

    is_guessing = _compute_gain_over_chance(model, point) < LOG_DENSITY_TOLERANCE
    if not is_guessing:
        for i, value in _iter_extreme_values(model, bounds, best_u, limits):
            profile_logp = _compute_profile_log_density(
                compute_log_density, i, value, best_u, bounds
            )
            if profile_logp > logp - LOG_DENSITY_TOLERANCE:
                return replace(optimum, log_density=max(profile_logp, logp), unbounded_indices=(i,))

    unidentified_indices = tuple(i for i in range(len(point)) if _is_flat(density, point, i, model))
    boundary_indices = tuple(
        i for i in range(len(point)) if point[i] in bounds[:, i] and i not in unidentified_indices
    )
    if not boundary_indices and not unidentified_indices:
        difference_steps = 0.02 * _compute_search_axes(density, point, bounds)
        optimum = replace(optimum, sds=estimate_sds_at_mode(density, point, difference_steps))
    if term == "likelihood" and not is_guessing:
        for i in np.flatnonzero(np.isinf(bounds[1])).tolist():
            if i not in unidentified_indices and _is_on_ridge(model, optimum, i):
                return replace(optimum, unbounded_indices=(i,))
    optimum = replace(optimum, second_maximum=_find_second_maximum(model, term, maxima, logp))
    return replace(
        optimum, boundary_indices=boundary_indices, unidentified_indices=unidentified_indices
    )


def _find_second_maximum(
    model: Fittable, term: Term, maxima: list[tuple[Floats, float]], max_log_density: float
) -> tuple[Floats, float] | None:
    """Return the best of `maxima[1:]` that a barrier separates from the first, and its deficit.

    `maxima` are on the unconstrained scale, and sorted by descending log density.
    """
    bounds = _get_bounds(model, term)
    transform = Transform(bounds)
    density = model.get_density(term)
    best_u = maxima[0][0]
    grid = transform.unconstrained(model.get_initial_points()).reshape(len(best_u), -1)
    for other_u, other_logp in maxima[1:]:
        segment = best_u[:, None] + np.outer(other_u - best_u, np.linspace(0, 1, 32))
        has_barrier = density(transform.natural(segment)).min() < other_logp - MIN_BARRIER_DEPTH
        other_point = transform.natural(other_u)
        if has_barrier and (
            _compute_gain_over_chance(model, other_point) > MIN_BARRIER_DEPTH or len(best_u) == 1
        ):
            is_infinite = np.isinf(bounds[1]) & np.isfinite(bounds[0])
            is_infinite &= other_u > grid.max(axis=1) + 2
            return np.where(is_infinite, np.inf, other_point), max_log_density - other_logp
    return None


def _get_bounds(model: Fittable, term: Term) -> Floats:
    if term == "likelihood":
        return model.domain
    return model.bounds


def _is_on_ridge(model: Fittable, optimum: Optimum, index: int) -> bool:
    """Return whether the likelihood lets the parameter `index` grow without limit from `optimum`.

    This finds the ridges that are too narrow or curved for a profile to follow, as when the
    learning rate tends to 1 while the inverse temperature grows. The optimizer stops somewhere
    along them.
    """
    grid_values = model.get_initial_points()[index]
    span = np.ptp(grid_values)
    offset = optimum.point[index] - grid_values.min()
    further_point = optimum.point.copy()
    further_point[index] += np.copysign(UNBOUNDED_SPAN_FACTOR * max(span, abs(offset)), offset)
    if model.get_density("likelihood")(further_point) > optimum.log_density - LOG_DENSITY_TOLERANCE:
        return True
    return bool(abs(offset) > RIDGE_SPAN_FACTOR * span and not optimum.sds[index] < abs(offset))


def _refine_maximum(
    density: ArrayLogDensity, point: Floats, logp: float, bounds: Floats
) -> tuple[Floats, float]:
    """Restart the optimizer from `point`, on the natural scale, until `logp` stops increasing."""
    for _ in range(4):
        previous_logp = logp
        axes = _compute_search_axes(density, point, bounds)
        point, logp = maximize_log_density(density, point, axes, bounds)
        if logp - previous_logp < LOG_DENSITY_TOLERANCE:
            break
    return _snap_to_bounds(density, point, bounds), logp


def _compute_gain_over_chance(model: Fittable, point: Floats) -> float:
    """Return the log-likelihood at `point` minus that of chance, or infinity without choices."""
    if not isinstance(model, ChoiceModel):
        return np.inf
    return float(model.get_density("likelihood")(point)) - model.compute_chance_fit()


def _compute_search_axes(density: ArrayLogDensity, point: Floats, bounds: Floats) -> Floats:
    scales = np.where(point != 0, np.abs(point), 1.0)
    lengths = scales * estimate_widths(density, point, np.diag(scales))
    fallback_lengths = np.minimum(scales, bounds[1] - bounds[0])
    return np.diag(np.where(np.isfinite(lengths), lengths, fallback_lengths))


def _snap_to_bounds(density: ArrayLogDensity, point: Floats, bounds: Floats) -> Floats:
    """Move one parameter to a bound if that does not lower `density`, trying the last first."""
    for i in reversed(range(len(point))):
        for bound in bounds[np.isfinite(bounds[:, i]), i]:
            candidate = np.where(np.arange(len(point)) == i, bound, point)
            if density(candidate) >= density(point) - 1e-9:
                return candidate
    return point


def _is_flat(density: ArrayLogDensity, point: Floats, index: int, model: Fittable) -> bool:
    """Return whether `density` is constant along the parameter `index` through `point`."""
    grid_values = model.get_initial_points()[index]
    line = np.repeat(point[:, None], 16, axis=1)
    line[index] = np.linspace(grid_values.min(), grid_values.max(), 16)
    logps = density(line)
    return bool(np.isfinite(logps).all() and np.ptp(logps) < LOG_DENSITY_TOLERANCE)


def _iter_extreme_values(
    model: Fittable, bounds: Floats, best_u: Floats, limits: Floats
) -> Iterator[tuple[int, float]]:
    """Yield the index of each parameter without an upper bound, with a proxy for infinity.

    `best_u`, `limits` and the yielded values are on the unconstrained scale.
    """
    for i, (lower, upper) in enumerate(bounds.T):
        if np.isinf(upper) and np.isfinite(lower):
            yield i, max(best_u[i], limits[1, i] - SEARCH_MARGIN / 3)
        elif np.isinf(upper) and isinstance(model, ChoiceModel):
            grid_span = np.ptp(model.get_initial_points()[i])
            distance = max(UNBOUNDED_SPAN_FACTOR * grid_span, abs(best_u[i]))
            yield i, best_u[i] + distance
            yield i, best_u[i] - distance


def _compute_profile_log_density(
    log_density: ArrayLogDensity, index: int, value: float, start: Floats, bounds: Floats
) -> float:
    """Return the maximum of `log_density` with the parameter `index` fixed at `value`.

    Initial points are searched on lines through `start`: along each other bounded parameter,
    and along all parameters with two bounds together.
    """

    def compute_conditional_log_density(free_values: Floats) -> Floats:
        return log_density(np.insert(free_values, index, value, axis=0))

    start = np.delete(start, index)
    bound_counts = np.isfinite(np.delete(bounds, index, axis=1)).sum(axis=0)
    directions = np.unique(np.vstack([np.diag(bound_counts > 0), bound_counts == 2]), axis=0)
    starts = [start]
    for direction in directions[directions.any(axis=1)]:
        offsets = np.linspace(-3 * SEARCH_MARGIN, SEARCH_MARGIN, 321) - start[direction][0]
        line = start[:, None] + np.outer(direction, offsets)
        starts.extend(find_grid_maxima(compute_conditional_log_density(line), line, 2))
    start_logps = compute_conditional_log_density(np.array(starts).T)
    best_indices = np.argsort(-start_logps, kind="stable")[:2]
    return max(
        maximize_log_density(compute_conditional_log_density, starts[i], np.eye(len(start)) / 4)[1]
        for i in best_indices
    )
