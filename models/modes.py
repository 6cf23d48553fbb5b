"""The global search for a posterior's modes, and the scale and initial points derived from them."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError
from mcparity.models.density import BatchDensity
from mcparity.models.optimiser import (
    ArrayLogDensity,
    estimate_curvature,
    estimate_widths,
    find_grid_maxima,
    get_difference_step,
    maximize_log_density,
)
from mcparity.models.transform import Transform

MAX_CANDIDATES = 256
MAX_OPTIMIZER_RUNS = 16
MAX_MODES = 64
# Restarts that find no new mode are expensive, so the search stops after this many.
MAX_FAILED_RESTARTS = 8
# After this many runs, a density barrier must separate a start from every known mode.
INITIAL_OPTIMIZER_RUNS = 4
MAX_REFINEMENTS = 8  # Iterations of optimising, then rescaling and rotating the axes.
SAME_MODE_SDS = 1.5  # Two unit normals merge into one mode below 2 sds apart.
NEGLIGIBLE_MASS = 1e-4  # Far less than any verdict can detect.
START_DISPERSION = 2.0  # Starts are spread this many times wider than the posterior.
MAX_CONDITION_NUMBER = 1e10  # A ridge this many times longer than wide is flat, up to rounding.
# A mode narrower than this times its location is a floating-point artefact.
MIN_RELATIVE_WIDTH = 1e-13
LARGE_BOUND = 1e4  # A search that is anchored at a larger bound may miss a narrow posterior.
DISTANT_BOUND_SDS = 1e9  # From this distance on, doubles may not resolve the posterior.
MAX_RESOLUTION = 1e-3  # The spacing of representable points, in sds.


class ImproperError(InputError):
    """The density does not integrate, so there is no posterior to check."""

    def __init__(self) -> None:
        super().__init__(
            "The posterior is improper, or nearly so: its density hardly falls off in some "
            "direction. Give every parameter a proper prior, or more data."
        )

    def __reduce__(self) -> tuple[type["ImproperError"], tuple[()]]:
        return type(self), ()


@dataclass(frozen=True)
class Mode:
    """A local maximum on the unconstrained scale. `axes @ axes.T` is a rough covariance."""

    centre: Floats
    axes: Floats
    log_density: float

    @property
    def log_mass(self) -> float:
        return self.log_density + float(np.linalg.slogdet(self.axes)[1])

    def compute_distance(self, u: Floats) -> Floats:
        """Return the Mahalanobis distance of each point in `u[dim, k]` from this mode."""
        row_norms = np.linalg.norm(self.axes, axis=1, keepdims=True)
        offsets = np.linalg.solve(self.axes / row_norms, (u - self.centre[:, None]) / row_norms)
        return np.asarray(np.linalg.norm(offsets, axis=0))


@dataclass(frozen=True)
class Modes:
    """The result of a mode search: every distinct mode, in descending order of mass."""

    all: tuple[Mode, ...]
    density: BatchDensity
    transform: Transform

    @property
    def mass_fractions(self) -> Floats:
        """Each mode's approximate fraction of the posterior mass."""
        if len(self.all) == 1:
            return np.ones(1)
        masses = np.exp([mode.log_mass - self.all[0].log_mass for mode in self.all])
        return np.asarray(masses / masses.sum())

    @property
    def significant(self) -> tuple[Mode, ...]:
        return self.all[: int(np.sum(self.mass_fractions >= NEGLIGIBLE_MASS))]

    @property
    def centre(self) -> Floats:
        """The mode with the largest mass, on the natural scale."""
        return self.transform.natural(self.all[0].centre)

    @property
    def scale(self) -> Floats:
        """A rough sd per dimension on the natural scale."""
        mode = self.all[0]
        sds = np.outer(np.linalg.norm(mode.axes, axis=1), [-1.0, 1.0])
        endpoints = self.transform.natural(mode.centre[:, None] + sds)
        return np.asarray(np.abs(endpoints[:, 1] - endpoints[:, 0]) / 2)

    def compute_log_density(self, u: Floats) -> Floats:
        """Return the log density at the unconstrained points `u`."""
        return self.transform.log_density(self.density, u)

    def merge_modes(self, modes: Iterable[Mode]) -> "Modes":
        """Return a copy with the distinct `modes` added.

        They may come from a density that differs from this one by a constant.
        """
        merged_modes = list(self.all)
        for mode in modes:
            if _is_distinct_point(self.compute_log_density, mode.centre, merged_modes):
                merged_modes.append(
                    replace(mode, log_density=float(self.compute_log_density(mode.centre)))
                )
        return replace(self, all=_sort_by_mass(merged_modes))

    def extend_search(self, starts: Iterable[Floats]) -> "Modes":
        """Return a copy with the new modes found by optimising from unconstrained `starts`."""
        starts = list(starts)
        if not starts:
            return self
        modes = list(self.all)
        axes = self.all[0].axes
        failed_restart_count = 0
        sds = np.diag(np.linalg.norm(axes, axis=1))
        for start in starts:
            if not _is_distinct_point(self.compute_log_density, start, modes):
                continue
            point, _ = maximize_log_density(
                self.compute_log_density,
                start,
                axes,
                difference_step=get_difference_step(self.density),
            )
            if not (
                _is_distinct_point(self.compute_log_density, point, modes)
                and _has_density_barrier(self.compute_log_density, point, modes)
            ):
                continue
            mode = None
            with contextlib.suppress(ImproperError):  # Far out, a density may be flat by rounding.
                mode = _refine_mode(
                    self.compute_log_density, point, sds, get_difference_step(self.density)
                )
            if mode and _is_distinct_point(self.compute_log_density, mode.centre, modes):
                modes.append(mode)
            else:
                failed_restart_count += 1
            if failed_restart_count > MAX_FAILED_RESTARTS or len(modes) >= MAX_MODES:
                break
        return replace(self, all=_sort_by_mass(modes))

    def draw_starts(self, chain_count: int, rng: np.random.Generator) -> Floats:
        """Draw dispersed starts `[chain_count, dim]`, split evenly among the significant modes."""
        modes = [self.significant[chain % len(self.significant)] for chain in range(chain_count)]
        centres = np.array([mode.centre for mode in modes]).T
        noise = rng.standard_normal((chain_count, modes[0].axes.shape[1])).clip(-1.5, 1.5)
        offsets = START_DISPERSION * np.einsum("cij,cj->ic", [mode.axes for mode in modes], noise)
        # Shrink the offset of any start where the density decays far faster than a normal's.
        max_drop = 5 * START_DISPERSION**2 * len(centres)
        min_log_densities = np.array([mode.log_density for mode in modes]) - max_drop
        for _ in range(60):
            is_too_low = self.compute_log_density(centres + offsets) < min_log_densities
            if not is_too_low.any():
                break
            offsets[:, is_too_low] /= 2
        return np.ascontiguousarray(self.transform.natural(centres + offsets).T)


def find_modes(density: BatchDensity, bounds: Floats, initial_points: Floats) -> Modes:
    """Optimise from the best local maxima in `initial_points[dim, ...]`; return distinct modes.

    The unconstrained scale is anchored at the bounds. If a bound is large relative to the
    posterior, the search is repeated without it, which shows where the mass lies and whether
    doubles resolve it.
    """
    is_large = np.isfinite(bounds) & (np.abs(bounds) > LARGE_BOUND)
    if not is_large.any():
        modes = _search_modes(density, bounds, initial_points)
        is_large = np.isfinite(bounds) & (np.abs(bounds) > DISTANT_BOUND_SDS * modes.scale)
        if not is_large.any():
            return modes
    relaxed = Transform(np.where(is_large, [[-np.inf], [np.inf]], bounds))
    origin = np.zeros((bounds.shape[1], 1))
    try:
        relaxed_modes = _search_modes(
            density, relaxed.bounds, scatter_points(relaxed, origin, 1024)
        )
    except InputError:  # The mass is at the magnitude of the bounds.
        return _search_modes(density, bounds, initial_points)
    _require_resolution(relaxed_modes, bounds, is_large)
    starts = relaxed_modes.draw_starts(MAX_CANDIDATES, np.random.default_rng(0)).T
    return _search_modes(
        density, bounds, np.hstack([initial_points.reshape(len(starts), -1), starts])
    )


def _require_resolution(modes: Modes, bounds: Floats, is_large: np.ndarray) -> None:
    """Raise InputError if a distant bound leaves too few doubles across the posterior."""
    transform = Transform(bounds)
    u = transform.unconstrained(modes.centre[:, None])
    spacing = np.spacing(np.maximum(np.abs(u), 1.0))
    neighbours = transform.natural(u + spacing * [-1.0, 1.0])
    errors = np.abs(neighbours - modes.centre[:, None]).max(axis=1)
    is_distant = is_large & (np.abs(bounds - modes.centre) > DISTANT_BOUND_SDS * modes.scale)
    for side, index in np.argwhere(is_distant & (errors > MAX_RESOLUTION * modes.scale)):
        raise InputError(
            f"The bound {bounds[side, index]:g} of parameter {index + 1} is too far from its "
            f"posterior, which lies at {modes.centre[index]:.3g} ± {modes.scale[index]:.2g}: "
            "floating point cannot resolve it from there. Remove the bound, or move it closer."
        )


def _search_modes(density: BatchDensity, bounds: Floats, initial_points: Floats) -> Modes:
    transform = Transform(bounds)
    log_density = partial(transform.log_density, density)
    grid = transform.unconstrained(initial_points)
    starts = find_grid_maxima(log_density(grid), grid, MAX_CANDIDATES)
    if not len(starts):
        raise InputError(
            "The model's density is zero or undefined at every point tried. "
            "Check the data for NaN, and for values outside the likelihood's support."
        )
    spread = np.abs(grid.reshape(len(grid), -1) - starts[0][:, None]).mean(axis=1)
    axes = np.diag(np.where(spread > 0, spread, 1.0)) / 8
    modes: list[Mode] = []

    run_count = 0
    for start in starts:
        if not _is_new_mode(start, modes):
            continue
        if (
            modes
            and run_count >= INITIAL_OPTIMIZER_RUNS
            and not _has_density_barrier(log_density, start, modes)
        ):
            continue
        run_count += 1
        if run_count > MAX_OPTIMIZER_RUNS:
            break
        point, _ = maximize_log_density(
            log_density, start, axes, difference_step=get_difference_step(density)
        )
        if not _is_new_mode(point, modes):
            continue
        mode = _refine_mode(log_density, point, axes, get_difference_step(density))
        if mode and _is_new_mode(mode.centre, modes):
            modes.append(mode)
    if not modes:  # Every run ended at a singularity, so use the best start.
        widths = estimate_widths(log_density, starts[0], axes)
        modes.append(Mode(starts[0], axes * widths, float(log_density(starts[0]))))
    return Modes(_sort_by_mass(modes), density, transform)


def _sort_by_mass(modes: list[Mode]) -> tuple[Mode, ...]:
    return tuple(sorted(modes, key=lambda mode: -mode.log_mass))


def _is_new_mode(point: Floats, modes: list[Mode]) -> bool:
    return all(mode.compute_distance(point[:, None])[0] > SAME_MODE_SDS for mode in modes)


def _is_distinct_point(log_density: ArrayLogDensity, point: Floats, modes: list[Mode]) -> bool:
    """Return whether `point` is in the support, and far from or clearly above each mode."""
    log_densities = log_density(np.array([point, *(mode.centre for mode in modes)]).T)
    comparable_modes = [
        mode
        for mode, mode_log_density in zip(modes, log_densities[1:], strict=True)
        if log_densities[0] < mode_log_density + 0.5
    ]
    return bool(np.isfinite(log_densities[0])) and _is_new_mode(point, comparable_modes)


def _has_density_barrier(log_density: ArrayLogDensity, start: Floats, modes: list[Mode]) -> bool:
    """Return whether the density decreases somewhere on the segment from `start` to each mode."""
    directions = np.array([mode.centre - start for mode in modes]).T
    log_densities = log_density(
        start[:, None, None] + directions[:, :, None] * np.linspace(0, 1, 12)
    )
    return bool((log_densities < np.maximum.accumulate(log_densities, axis=1)).any(axis=1).all())


def _refine_mode(
    log_density: ArrayLogDensity, point: Floats, axes: Floats, difference_step: float
) -> Mode | None:
    """Optimise, and rescale and rotate `axes`, until the mode is isotropic in their units.

    Return None for a singularity, such as the neck of a hierarchical model's funnel, which has
    unbounded density and no mass.
    """
    spread = np.diag(axes)[:, None]
    for _ in range(MAX_REFINEMENTS):
        widths = estimate_widths(log_density, point, axes)
        if np.isinf(widths).any():
            raise ImproperError
        axes = axes * widths
        if (np.linalg.norm(axes, axis=1) <= MIN_RELATIVE_WIDTH * np.abs(point)).any():
            return None
        previous_point = point
        point, peak_log_density = maximize_log_density(
            log_density, point, axes, difference_step=difference_step
        )
        curvature = estimate_curvature(log_density, point, axes)
        curvature = np.nan_to_num(curvature, posinf=0.0, neginf=0.0).clip(-1e6, 1e6)
        np.fill_diagonal(curvature, np.maximum(np.diag(curvature), 0.25))
        eigenvalues, eigenvectors = np.linalg.eigh(curvature)
        step_length = np.linalg.norm(np.linalg.lstsq(axes, point - previous_point)[0])
        if step_length < 0.3 and eigenvalues[0] > 0.4 and eigenvalues[-1] < 2.5:
            axes = axes @ eigenvectors / np.sqrt(eigenvalues)
            break
        axes = axes @ eigenvectors
    else:
        axes = axes * estimate_widths(log_density, point, axes)
    row_norms = np.linalg.norm(axes, axis=1, keepdims=True)
    is_degenerate = (
        not np.isfinite(row_norms).all() or np.linalg.cond(axes / row_norms) > MAX_CONDITION_NUMBER
    )
    if is_degenerate and not (row_norms < spread * np.sqrt(MAX_CONDITION_NUMBER)).all():
        raise ImproperError
    if is_degenerate:
        return None
    return Mode(point, axes, peak_log_density)


def scatter_points(transform: Transform, centre: Floats, count: int) -> Floats:
    """Return natural points `[dim, count]` at many distances from `centre[dim, 1]`.

    `centre` is on the unconstrained scale.
    """
    rng = np.random.default_rng(0)
    spreads = np.exp(rng.uniform(np.log(0.1), np.log(30), count)) * (np.arange(count) > 0)
    return transform.natural(centre + spreads * rng.standard_normal((len(centre), count)))
