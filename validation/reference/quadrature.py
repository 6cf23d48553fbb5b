"""Integrate a density of one or two parameters over its whole support, and draw from it.

A sinh transform maps a bounded box onto hundreds of thousands of sds. The box is partitioned into
cells, each with a Chebyshev interpolant of the log density. Cells are bisected until the sum of
their mass-weighted errors is below TARGET_ERROR.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import norm
from numpy.polynomial.chebyshev import chebvander

from mcparity.core.arrays import Floats, Ints
from mcparity.models.modes import ImproperError, Mode
from mcparity.models.optimiser import ArrayLogDensity
from mcparity.validation.thresholds import INTEGRAL_MAX_ERROR

DOMAIN_RADIUS = 14.0  # Beyond every mode, on the sinh scale: sinh(14) is 600,000 sds.
EXTENDED_DOMAIN_RADIUS = 70.0  # For heavy tails.
# The box is too small if over MAX_BOUNDARY_MASS lies within BOUNDARY_WIDTH of its boundary.
BOUNDARY_WIDTH = 2.0
MAX_BOUNDARY_MASS = 3e-4
TARGET_ERROR = 1e-4
MAX_CELLS = 4000
MAX_LEVERAGE = 100
MAX_LOG_DENSITY_DROP = 2000.0  # A log density this far below the maximum is equivalent to -inf.
DRAW_COUNT = 2**19
_MAX_BISECTIONS = 120  # After 60 along each axis, doubles cannot halve a cell again.

_NODES = -np.cos(np.pi * np.arange(7) / 6)  # Both edges included, so neighbours see the same mass.
_TO_COEFFICIENTS = np.linalg.inv(chebvander(_NODES, 6))


@dataclass(frozen=True)
class QuadratureResult:
    unconstrained_points: Floats  # `[dim, k]`, stratified by mass.
    log_densities: Floats  # At `unconstrained_points`.
    error: float  # The share of the mass that may be misplaced, weighted by its leverage.
    evaluation_count: int


def integrate_density(
    log_density: ArrayLogDensity, modes: Sequence[Mode], rng: np.random.Generator
) -> QuadratureResult:
    """Integrate `log_density` around `modes`. Raise ImproperError if the integral diverges."""
    if integral := _integrate_within_radius(DOMAIN_RADIUS, log_density, modes, rng):
        return integral
    # At the extended radius, only a converged integral shows that the posterior is proper.
    integral = _integrate_within_radius(EXTENDED_DOMAIN_RADIUS, log_density, modes, rng)
    if integral is None or integral.error > INTEGRAL_MAX_ERROR:
        raise ImproperError
    return integral


def _integrate_within_radius(
    radius: float, log_density: ArrayLogDensity, modes: Sequence[Mode], rng: np.random.Generator
) -> QuadratureResult | None:
    """Return the integral within `radius` of every mode, or None if the mass extends beyond it."""
    main_mode = modes[0]
    standardized_modes = _standardize_modes(modes)
    half_width = max(
        float(np.arcsinh(np.abs(centre) + np.sinh(radius) * sds).max())
        for centre, sds in standardized_modes
    )

    def unwarp_points(w: Floats) -> tuple[Floats, Floats]:
        u = np.moveaxis(np.sinh(np.moveaxis(w, 0, -1)) @ main_mode.axes.T + main_mode.centre, -1, 0)
        return u, np.log(np.cosh(w)).sum(axis=0)

    def evaluate_cells(cells: Floats) -> Floats:
        unit_grid = np.array(
            np.meshgrid(*[(_NODES + 1) / 2] * len(main_mode.centre), indexing="ij")
        )
        low, high = (corner.T.reshape(*corner.T.shape, *[1] * len(unit_grid)) for corner in cells)
        u, log_jacobian = unwarp_points(low + (high - low) * unit_grid[:, None])
        return log_density(u) + log_jacobian

    # `cells` is `[lower or upper corner, cell, dim]`.
    cells = _create_initial_cells(standardized_modes, half_width)
    values = evaluate_cells(cells)
    evaluation_count = values.size
    while True:
        fine_values, axis_errors = _estimate_cell_errors(cells, values)
        axis_errors *= _compute_leverage(cells, fine_values, unwarp_points)[:, None]
        cell_errors = axis_errors.sum(axis=1)
        if cell_errors.sum() < TARGET_ERROR or len(cell_errors) > MAX_CELLS:
            break
        is_selected = cell_errors >= max(TARGET_ERROR / len(cell_errors), 0.02 * cell_errors.max())
        halves = _bisect_cells(cells[:, is_selected], axis_errors[is_selected].argmax(axis=1))
        cells = np.hstack([cells[:, ~is_selected], halves])
        new_values = evaluate_cells(halves)
        values = np.concatenate([values[~is_selected], new_values])
        evaluation_count += new_values.size

    w, log_densities, cell_indices = _draw_stratified_points(cells, fine_values, rng)
    if np.mean(np.abs(w).max(axis=0) > half_width - BOUNDARY_WIDTH) > MAX_BOUNDARY_MASS:
        return None
    u, log_jacobian = unwarp_points(w)
    log_densities -= log_jacobian
    # The boundary of the support can lie between a cell's nodes, with some of its draws outside.
    is_at_boundary = np.isneginf(values).reshape(len(values), -1).any(axis=1)[cell_indices]
    log_densities[is_at_boundary] = log_density(u[:, is_at_boundary])
    is_inside = np.isfinite(log_densities)
    return QuadratureResult(
        u[:, is_inside], log_densities[is_inside], float(cell_errors.sum()), evaluation_count
    )


def _standardize_modes(modes: Sequence[Mode]) -> list[tuple[Floats, Floats]]:
    """Return the centre and sds of each mode, in the units of `modes[0]`."""
    main_mode = modes[0]
    to_main_units = partial(np.linalg.solve, main_mode.axes)
    return [
        (to_main_units(mode.centre - main_mode.centre), norm(to_main_units(mode.axes), axis=1))
        for mode in modes
    ]


def _create_initial_cells(
    standardized_modes: list[tuple[Floats, Floats]], half_width: float
) -> Floats:
    """Bisect the box until the cells within 4 sds of each mode are at most 3 sds wide."""
    cells = np.multiply.outer(
        [-half_width, half_width], np.ones((1, len(standardized_modes[0][0])))
    )
    for centre, sds in standardized_modes:
        low = np.arcsinh(centre - 4 * sds)
        high = np.arcsinh(centre + 4 * sds)
        for _ in range(_MAX_BISECTIONS):
            width_ratios = (cells[1] - cells[0]) / (3 / 8 * (high - low))
            is_near_mode = ((cells[0] < high) & (cells[1] > low)).all(axis=1)
            is_selected = is_near_mode & (width_ratios > 1).any(axis=1)
            if not is_selected.any():
                break
            halves = _bisect_cells(cells[:, is_selected], width_ratios[is_selected].argmax(axis=1))
            cells = np.hstack([cells[:, ~is_selected], halves])
    return cells


def _bisect_cells(cells: Floats, axes: np.ndarray) -> Floats:
    is_split_axis = np.arange(cells.shape[2]) == axes[:, None]
    middle = cells.mean(axis=0)
    lower = [cells[0], np.where(is_split_axis, middle, cells[1])]
    upper = [np.where(is_split_axis, middle, cells[0]), cells[1]]
    return np.hstack([lower, upper])


def _apply_matrix(matrix: np.ndarray, values: Floats) -> Floats:
    """Multiply `values` by `matrix` along each axis of every cell."""
    if values.ndim == 2:
        return np.asarray(values @ matrix.T)
    return np.asarray(matrix @ values @ matrix.T)


def _compute_roughness(values: Floats) -> Floats:
    """Return the magnitude of the two highest-order coefficients per axis, as `[cells, dim]`."""
    magnitudes = np.abs(_apply_matrix(_TO_COEFFICIENTS, values))
    highest_orders = [
        magnitudes.take([5, 6], axis).reshape(len(magnitudes), -1)
        for axis in range(1, magnitudes.ndim)
    ]
    return np.array(highest_orders).sum(axis=2).T


def _estimate_cell_errors(cells: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return the log density on a fine grid in each cell, and the relative mass error per axis."""
    cell_count, dim = cells.shape[1:]
    grid_axes = tuple(range(1, dim + 1))
    max_value = values.max()
    depths = np.minimum(max_value - values, 1e12)
    grid_size = 1024 if dim == 1 else 32
    midpoints = (np.arange(grid_size) + 0.5) * 2 / grid_size - 1
    nearest = np.eye(7)[np.abs(midpoints[:, None] - _NODES).argmin(axis=1)]
    roughness = _compute_roughness(depths)
    is_rough = (roughness.sum(axis=1) > 1) | (depths == 1e12).any(axis=grid_axes)
    fine_values = -_apply_matrix(chebvander(midpoints, 6) @ _TO_COEFFICIENTS, depths)
    fine_values[is_rough] = -_apply_matrix(nearest, depths[is_rough])

    volumes = (cells[1] - cells[0]).prod(axis=1)
    densities = np.exp(np.minimum(fine_values, 300))
    masses = volumes * densities.mean(axis=grid_axes)
    # Draws are flat within a fine cell, which misplaces step^2 / 12 of its mass.
    squared_steps = [
        (densities * np.gradient(fine_values, axis=axis) ** 2).mean(axis=grid_axes)
        for axis in grid_axes
    ]
    axis_errors = masses[:, None] * roughness + volumes[:, None] * np.array(squared_steps).T / 12
    # A rough cell may have mass between its nodes. After arcsinh, a steep gradient is smooth.
    compressed_depths = np.arcsinh(np.minimum(depths, MAX_LOG_DENSITY_DROP))
    compressed_errors = _compute_roughness(compressed_depths)
    min_depths = np.sinh(
        np.maximum(compressed_depths.min(axis=grid_axes) - 3 * compressed_errors.sum(axis=1), 0)
    )
    is_flat = depths - depths.min(axis=grid_axes, keepdims=True) < 1
    is_outside = np.isneginf(values)
    is_boundary = is_outside.any(axis=grid_axes) & (is_outside | is_flat).all(axis=grid_axes)
    unresolved_mass = np.maximum(
        volumes * np.exp(-min_depths),
        _estimate_neighbour_mass(cells, densities, is_rough & ~is_boundary),
    )
    unresolved_mass[is_boundary] = masses[is_boundary] / 6
    widths = (cells[1] - cells[0]) * (compressed_errors + 1e-12)
    rough_errors = unresolved_mass[:, None] * widths / widths.sum(axis=1, keepdims=True)
    axis_errors[is_rough] = rough_errors[is_rough]
    return fine_values + max_value, axis_errors.reshape(cell_count, dim) / masses.sum()


def _estimate_neighbour_mass(cells: Floats, densities: Floats, is_unresolved: np.ndarray) -> Floats:
    """Return the mass that may extend into each unresolved cell from a neighbour.

    A thin ridge can pass between all the nodes of a cell, and show only on its neighbours' faces.
    """
    sizes = cells[1] - cells[0]
    grid_size = densities.shape[1]
    neighbour_mass = np.zeros(len(sizes))
    low, high = cells[:, is_unresolved, None]
    for axis, end in np.ndindex(sizes.shape[1], 2):
        face = densities.take(-end, axis + 1).reshape(len(sizes), -1)
        positions = np.repeat(
            (face.argmax(axis=1)[:, None] + 0.5) / grid_size, sizes.shape[1], axis=1
        )
        positions[:, axis] = 1 + 1e-6 if end else -1e-6
        has_face_mass = face.max(axis=1) > 1e-12
        points = (cells[0] + positions * sizes)[has_face_mass]
        is_inside = ((low <= points) & (points < high)).all(axis=2)
        neighbour_mass[is_unresolved] += (
            is_inside @ (face.max(axis=1) * sizes.prod(axis=1))[has_face_mass]
        )
    return neighbour_mass


def _compute_leverage(
    cells: Floats, fine_values: Floats, unwarp_points: Callable[[Floats], Any]
) -> Floats:
    """Return a weight per cell: misplaced mass shifts a variance by its squared distance."""
    u, _ = unwarp_points(cells.mean(axis=0).T)
    masses = np.exp(fine_values - fine_values.max()).reshape(len(fine_values), -1).mean(axis=1)
    masses *= (cells[1] - cells[0]).prod(axis=1)
    squares = (u - np.average(u, axis=1, weights=masses)[:, None]) ** 2
    variances = np.average(squares, axis=1, weights=masses)[:, None]
    return np.asarray((squares / (variances + 1e-300)).max(axis=0).clip(1, MAX_LEVERAGE))


def _draw_stratified_points(
    cells: Floats, fine_values: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Ints]:
    """Return a draw from each of DRAW_COUNT equal-mass strata, with its log density and cell."""
    sizes = cells[1] - cells[0]
    masses = (
        np.exp(fine_values - fine_values.max()).reshape(len(fine_values), -1)
        * sizes.prod(axis=1)[:, None]
    )
    cumulative_masses = np.cumsum(masses)
    levels = (np.arange(DRAW_COUNT) + rng.random(DRAW_COUNT)) / DRAW_COUNT
    flat_indices = np.searchsorted(cumulative_masses, levels * cumulative_masses[-1])
    cell_indices, *grid_indices = np.unravel_index(flat_indices, fine_values.shape)
    offsets = rng.random((len(grid_indices), DRAW_COUNT)) - 0.5
    w = (
        cells[0, cell_indices].T
        + sizes[cell_indices].T * (np.array(grid_indices) + 0.5 + offsets) / fine_values.shape[1]
    )
    gradients = np.array(
        [
            np.gradient(fine_values, axis=1 + i).ravel()[flat_indices]
            for i in range(len(grid_indices))
        ]
    )
    gradients[np.abs(gradients) > 2] = 0  # Next to the boundary of the support.
    return w, fine_values.ravel()[flat_indices] + (gradients * offsets).sum(axis=0), cell_indices
