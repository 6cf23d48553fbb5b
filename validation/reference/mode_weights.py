"""Estimate the mass of each mode, which chains that stay in one mode cannot measure.

Importance sampling gives a rough estimate, which shows whether draws have missed a mode. Bridge
sampling (Meng and Wong 1996) gives a precise one, which weights the draws of separate modes. Unless
stated otherwise, points are `[dim, k]` on the unconstrained scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.models.modes import Mode, Modes
from mcparity.models.optimiser import ArrayLogDensity
from mcparity.validation import thresholds
from mcparity.validation.statistics.convergence import (
    Convergence,
    combine_diagnostics,
    compute_mean_ess,
    diagnose_convergence,
)

UNDERSAMPLING_RATIO = 10.0  # A mode is missed if it has this many times fewer draws than expected.

_GROUP_COUNT = 7  # The median of several group means is robust to a few very large weights.
_GROUP_SIZE = 300
_OPTIMIZER_START_COUNT = 12  # Per kind of draw: most distant, highest density, and arbitrary.
_BRIDGE_DRAWS = 200_000
_BRIDGE_ITERATIONS = 50
# Fewer draws give no estimate of a mode's mass, so they are assigned to the neighbouring modes.
_MIN_DRAWS_PER_MODE = 400


def find_missed_modes(known_modes: Modes, pool: Floats, points: Floats) -> tuple[Mode, ...]:
    """Return the modes that optimisers reach from `points` and that `pool` undersamples.

    Both `pool` and `points` are on the natural scale.
    """
    rng = np.random.default_rng(0)
    u = known_modes.transform.unconstrained(points[:, rng.integers(points.shape[1], size=4000)])
    distances = np.array([mode.compute_distance(u) for mode in known_modes.all]).min(axis=0)
    ranks = np.unique(np.geomspace(1, u.shape[1] / 4, _OPTIMIZER_START_COUNT).astype(int)) - 1
    start_indices = [
        np.argsort(-distances)[ranks],
        np.argsort(-known_modes.compute_log_density(u))[ranks[::3]],
        ranks,
    ]
    extended_modes = known_modes.extend_search(u[:, np.concatenate(start_indices)].T)
    new_modes = [
        mode for mode in extended_modes.all if all(mode is not old for old in known_modes.all)
    ]
    if not new_modes:
        return ()
    return find_undersampled_modes(
        known_modes, new_modes, known_modes.transform.unconstrained(pool), rng
    )


def find_undersampled_modes(
    known_modes: Modes, modes: Sequence[Mode], u: Floats, rng: np.random.Generator
) -> tuple[Mode, ...]:
    """Return those of `modes` that have significant mass but far too few of the draws `u`."""

    def measure_core(mode: Mode) -> tuple[float, float]:
        """Return the log mass near the centre of `mode`, and the share of the draws there."""
        noise = rng.standard_normal((len(u), _GROUP_COUNT * _GROUP_SIZE))
        squared_norms = (noise**2).sum(axis=0)
        log_weights = (
            known_modes.compute_log_density(mode.centre[:, None] + mode.axes @ noise)
            + squared_norms / 2
        )
        log_weights[squared_norms > len(u)] = -np.inf
        log_mean = np.median(logsumexp(log_weights.reshape(_GROUP_COUNT, -1), axis=1))
        log_mass = float(log_mean + np.linalg.slogdet(mode.axes)[1])
        return log_mass, float(np.mean(mode.compute_distance(u) ** 2 <= len(u)))

    # Any well-sampled core gives an estimate of the total mass. A poor fit underestimates it.
    cores = [measure_core(mode) for mode in (*known_modes.significant, _fit_gaussian(u))]
    log_total_mass = max(
        (log_mass - np.log(share) for log_mass, share in cores if share > 0.01), default=np.inf
    )
    return tuple(
        mode
        for mode, (log_mass, share) in zip(modes, map(measure_core, modes), strict=True)
        if log_mass - log_total_mass
        > np.log(max(thresholds.MIN_MODE_MASS / 2, UNDERSAMPLING_RATIO * share))
    )


@dataclass(frozen=True)
class ReweightedDraws:
    """Chains assembled from the draws of separate modes, in proportion to their mass."""

    draws: Draws
    weights: Floats
    error: float  # The largest shift of a statistic due to the errors of `weights`, in sds.
    convergence: Convergence  # The worst diagnostics within any mode.


def reweight_modes(
    known_modes: Modes, draws: Draws, chain_count: int, rng: np.random.Generator
) -> ReweightedDraws:
    """Assign natural-scale `draws` to modes, and mix them by mass into `chain_count` chains."""
    points = draws.flat_points
    u = known_modes.transform.unconstrained(points)
    counts = np.bincount(_find_nearest_modes(known_modes.all, u), minlength=len(known_modes.all))
    modes = [
        mode
        for mode, count in zip(known_modes.all, counts, strict=True)
        if count > _MIN_DRAWS_PER_MODE
    ]
    assignments = _find_nearest_modes(modes, u)
    mode_draws = []
    estimates = []
    for mode_index in range(len(modes)):
        member_indices = np.flatnonzero(assignments == mode_index)
        draws_per_chain = len(member_indices) // chain_count
        indices = member_indices[: draws_per_chain * chain_count].reshape(chain_count, -1)

        def compute_region_log_density(v: Floats, mode_index: int = mode_index) -> Floats:
            is_in_region = _find_nearest_modes(modes, v) == mode_index
            return np.where(is_in_region, known_modes.compute_log_density(v), -np.inf)

        mode_draws.append(points[:, indices])
        estimates.append(_run_bridge_sampling(compute_region_log_density, u[:, indices], rng))
    log_masses, errors = np.array(estimates).T
    weights = np.exp(log_masses - logsumexp(log_masses))
    with np.errstate(divide="ignore"):
        step_count = np.min([mode_points.shape[2] for mode_points in mode_draws] / weights)
    mixed = np.empty((len(points), chain_count, int(np.floor(weights * step_count).sum())))
    for chain in range(chain_count):
        mode_sequence = rng.permutation(
            np.repeat(np.arange(len(modes)), (weights * step_count).astype(int))
        )
        for mode_index, mode_points in enumerate(mode_draws):
            is_selected = mode_sequence == mode_index
            mixed[:, chain, is_selected] = mode_points[:, chain, : np.sum(is_selected)]
    diagnostics = []
    for mode_points, weight in zip(mode_draws, weights, strict=True):
        if weight > thresholds.MIN_MODE_MASS:
            diagnostics += [diagnose_convergence(values) for values in mode_points]
    convergence = combine_diagnostics(diagnostics)
    error = float(np.sqrt(weights * (1 - weights) @ errors**2))
    return ReweightedDraws(Draws.from_points(draws.names, mixed), weights, error, convergence)


def _find_nearest_modes(modes: Sequence[Mode], u: Floats) -> np.ndarray:
    return np.asarray(
        np.argmax([mode.log_density - mode.compute_distance(u) ** 2 / 2 for mode in modes], axis=0)
    )


def _fit_gaussian(u: Floats) -> Mode:
    """Return the normal distribution with the mean and covariance of the points `u`."""
    centre = u.mean(axis=1)
    axes = np.linalg.qr((u - centre[:, None]).T, mode="r").T / np.sqrt(u.shape[1])
    return Mode(centre, axes, 0.0)


def _run_bridge_sampling(
    log_density: ArrayLogDensity, u: Floats, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the log mass, up to a constant, and its standard error, from `u[dim, chains, n]`."""
    half = u.shape[2] // 2
    # The second half is held out, so that it is independent of the fitted proposal.
    proposal = _fit_gaussian(u[:, :, :half].reshape(len(u), -1))
    held_out = u[:, :, half :: 1 + u[0].size // 2 // _BRIDGE_DRAWS]
    points = held_out.reshape(len(u), -1)
    proposed = proposal.centre[:, None] + proposal.axes @ rng.standard_normal(points.shape)
    draw_log_ratios = log_density(points) + proposal.compute_distance(points) ** 2 / 2
    proposal_log_ratios = log_density(proposed) + proposal.compute_distance(proposed) ** 2 / 2
    log_ratio = float(np.median(draw_log_ratios))
    for _ in range(_BRIDGE_ITERATIONS):
        numerator = expit(proposal_log_ratios - log_ratio)
        denominator = expit(log_ratio - draw_log_ratios)
        log_ratio += float(np.log(max(numerator.mean(), 1e-300) / denominator.mean()))
    ess = np.nan_to_num(
        compute_mean_ess(denominator.reshape(held_out.shape[1:])), nan=denominator.size
    )
    variance = numerator.var() / numerator.mean() ** 2 / numerator.size
    variance += denominator.var() / denominator.mean() ** 2 / ess
    return log_ratio + float(np.linalg.slogdet(proposal.axes)[1]), float(np.sqrt(variance))
