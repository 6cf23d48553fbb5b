"""Local optimisation: the peaks of a grid, L-BFGS-B, and the width and curvature of a peak."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.optimize import fmin_l_bfgs_b

from mcparity.core.arrays import Floats
from mcparity.models.density import BatchDensity

# Maps `points[dim, ...]` to log densities `[...]`, which are never NaN.
type ArrayLogDensity = Callable[[Floats], Floats]

_STEP_SIZES = 2.0 ** np.arange(-44, 45)
DIFFERENCE_STEP = 1e-5  # The step of a finite difference, in units of the axes.
_ONE_SD_DROP = 0.5  # The decrease of a normal log density at one sd from its mode.


def get_difference_step(density: BatchDensity) -> float:
    """Return the finite-difference step for the precision of `density`."""
    if density.is_single_precision:
        return 1e-2  # float32 would round DIFFERENCE_STEP away.
    return DIFFERENCE_STEP


def find_grid_maxima(log_densities: Floats, points: Floats, max_count: int) -> Floats:
    """Return up to `max_count` local maxima of the grid `points[dim, ...]` as rows, best first."""
    is_peak = (log_densities == maximum_filter(log_densities, size=3)) & np.isfinite(log_densities)
    order = np.argsort(-log_densities[is_peak], kind="stable")[:max_count]
    return points[:, is_peak].T[order]


def maximize_log_density(
    log_density: ArrayLogDensity,
    start: Floats,
    axes: Floats,
    limits: Floats | None = None,
    difference_step: float = DIFFERENCE_STEP,
) -> tuple[Floats, float]:
    """Run L-BFGS-B from `start`, and return the maximum point and its log density.

    The search is in units of the columns of `axes`. `limits[2, dim]` bounds it, and requires
    diagonal `axes`.
    """
    dim = len(start)
    stencil = difference_step * np.hstack([np.zeros((dim, 1)), np.eye(dim), -np.eye(dim)])
    start_log_density = float(log_density(start))

    def convert_to_points(w: Floats) -> Floats:
        points = start[:, None] + axes @ w
        if limits is None:
            return points
        return points.clip(limits[0, :, None], limits[1, :, None])

    def compute_loss(w: Floats) -> tuple[float, Floats]:
        log_densities = log_density(convert_to_points(w[:, None] + stencil)) - start_log_density
        # The line search fails on -inf, so use a large loss.
        if not log_densities[0] > -1e6:
            return 1e6, np.zeros(dim)
        log_densities[~(log_densities > -2e6)] = log_densities[0]
        differences = log_densities[1 + dim :] - log_densities[1 : 1 + dim]
        return -log_densities[0], differences / (2 * difference_step)

    bounds = None
    if limits is not None:
        bounds = list(((limits - start) / np.diag(axes)).T)
    solution, min_loss, _ = fmin_l_bfgs_b(
        compute_loss, np.zeros(dim), bounds=bounds, factr=1e4, pgtol=1e-6, maxiter=200 + 10 * dim
    )
    if not (min_loss <= 0 and np.isfinite(solution).all()):
        return start, start_log_density
    return convert_to_points(solution[:, None])[:, 0], start_log_density - float(min_loss)


def estimate_widths(log_density: ArrayLogDensity, centre: Floats, axes: Floats) -> Floats:
    """Return one sd in units of each axis: the step at which the log density drops by 1/2.

    The drop is averaged over both directions. Secants, unlike second derivatives, also work at a
    kink, on a plateau and at a boundary of the support. The width is infinite if the log density
    never drops in one direction.
    """
    steps = np.stack([_STEP_SIZES, -_STEP_SIZES])
    points = centre[:, None, None, None] + axes[:, :, None, None] * steps
    with np.errstate(all="ignore"):
        drops = log_density(centre) - log_density(points)  # [axis, direction, step]
        mean_drops = np.where(np.isinf(drops), drops[:, ::-1], drops).mean(axis=1)
        step_indices = (mean_drops >= _ONE_SD_DROP).argmax(axis=1)
        drop = mean_drops[np.arange(len(step_indices)), step_indices]
        drop = drop.clip(_ONE_SD_DROP, 4 * _ONE_SD_DROP)
    has_drop = (drops >= _ONE_SD_DROP).any(axis=2).all(axis=1)
    return np.where(has_drop, _STEP_SIZES[step_indices] * np.sqrt(_ONE_SD_DROP / drop), np.inf)


def estimate_curvature(log_density: ArrayLogDensity, centre: Floats, axes: Floats) -> Floats:
    """Return the negative second differences of the log density along the columns of `axes`."""
    i, j = np.triu_indices(len(centre))
    sums = axes[:, i] + axes[:, j]
    differences = axes[:, i] - axes[:, j]
    steps = np.stack([sums, -sums, differences, -differences], axis=1)
    corners = log_density(centre[:, None, None] + 0.5 * steps)
    matrix = np.empty((len(centre), len(centre)))
    with np.errstate(invalid="ignore"):
        matrix[i, j] = matrix[j, i] = corners[2] + corners[3] - corners[0] - corners[1]
    return matrix


def estimate_sds_at_mode(log_density: ArrayLogDensity, peak: Floats, axes: Floats) -> Floats:
    """Return sds from the curvature along diagonal `axes`: all NaN on a ridge or at a boundary."""
    curvature = estimate_curvature(log_density, peak, axes)
    if not (np.isfinite(curvature).all() and np.linalg.eigvalsh(curvature)[0] > 0):
        return np.full(len(peak), np.nan)
    return np.asarray(np.diag(axes) * np.sqrt(np.diag(np.linalg.inv(curvature))))
