"""Locate a model's posterior mass: the modes that give samplers a scale and initial points."""

import contextlib
from dataclasses import replace

import numpy as np

from mcparity.core.limits import MAX_PARAMETERS
from mcparity.models.density import BatchDensity
from mcparity.models.group.model import GroupModel
from mcparity.models.model import Model
from mcparity.models.modes import ImproperError, Mode, Modes, find_modes
from mcparity.models.protocols import HasExactDraws, HasKnownModes
from mcparity.models.transform import Transform

_DRAW_COUNT = 256  # Enough for a rough scale, and far too few to replace sampling.
_MAX_DISTANCE_RATIO = 3.0  # Relative to a normal draw's typical distance from the mode.
_MAX_MODES = 4  # More modes than this usually lie on a single ridge.


def find_model_modes(model: Model, density: BatchDensity) -> Modes:
    """Return modes that represent the bulk of the posterior of `model`.

    The maximum of a funnel or a ring is far from the bulk, so exact draws are used if available.
    """
    if isinstance(model, GroupModel):
        return _approximate_group_modes(model, density)
    if not isinstance(model, HasExactDraws):
        return find_modes(density, model.bounds, model.get_initial_points())
    modes = Modes((), density, Transform(model.bounds))
    u = modes.transform.unconstrained(
        model.generate_exact_draws(np.random.default_rng(0), _DRAW_COUNT).T
    )
    if isinstance(model, HasKnownModes):
        modes = modes.merge_modes(model.get_known_modes())
    else:
        with contextlib.suppress(ImproperError):
            modes = find_modes(density, model.bounds, model.get_initial_points())
    if modes.all and len(modes.significant) <= _MAX_MODES:
        distances = np.min([mode.compute_distance(u) for mode in modes.significant], axis=0)
        if np.median(distances) < _MAX_DISTANCE_RATIO * np.sqrt(len(u)):
            return modes
    lower_quantile, median, upper_quantile = np.quantile(u, [0.159, 0.5, 0.841], axis=1)
    diagonal_mode = Mode(median, np.diag((upper_quantile - lower_quantile) / 2), 0.0)
    centre = u[:, diagonal_mode.compute_distance(u).argmin()]
    median_log_density = float(np.median(modes.compute_log_density(u)))
    return Modes((Mode(centre, diagonal_mode.axes, median_log_density),), density, modes.transform)


def _approximate_group_modes(model: GroupModel, density: BatchDensity) -> Modes:
    """Return one mode from the approximation. A large group gets low-rank axes, to save memory."""
    modes = Modes((), density, Transform(model.bounds))
    is_large = len(model.names) > MAX_PARAMETERS
    draw_count = 64 if is_large else 8 * _DRAW_COUNT
    u = modes.transform.unconstrained(model.draw_approximate_points(draw_count))
    centre = u.mean(axis=1)
    axes = (u - centre[:, None]) / np.sqrt(u.shape[1])
    if not is_large:
        axes = np.linalg.qr(axes.T, mode="r").T
    median_log_density = float(np.median(modes.compute_log_density(u[:, :64])))
    return replace(modes, all=(Mode(centre, axes, median_log_density),))
