"""Test whether the draws that a user supplies as the reference follow the model's density.

Metropolis steps leave that density invariant, so they must not change the mean of any statistic.
Proposals are differences between other draws, which also allows jumps between modes.
"""

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.models.modes import Modes
from mcparity.validation.reference.mode_weights import find_undersampled_modes
from mcparity.validation.statistics.sample import LOG_DENSITY
from mcparity.validation.thresholds import FAULT_Z

_METROPOLIS_STEP_COUNT = 16
_MIN_MOVED_COUNT = 200


def find_fault_in_draws(points: Floats, names: tuple[str, ...], modes: Modes) -> str:
    """Return how `points[dim, k]` contradict the density, or "" if they do not.

    The points must be nearly independent, and on the natural scale.
    """
    rng = np.random.default_rng(0)
    unconstrained = modes.transform.unconstrained(points)
    log_densities = modes.compute_log_density(unconstrained)
    if not np.isfinite(log_densities).all():
        point = points[:6, log_densities.argmin()]
        return f"some lie where it is zero, such as {point.round(6).tolist()}"
    if len(modes.all) > 1:
        missed_modes = find_undersampled_modes(modes, modes.all, unconstrained, rng)
        if missed_modes:
            centre = modes.transform.natural(missed_modes[0].centre)[:6].round(3).tolist()
            return f"they miss its mode near {centre}"

    # The first half are the chains' states. The second half provides the proposals and the scale.
    half = unconstrained.shape[1] // 2
    u = unconstrained[:, :half].copy()
    log_density = log_densities[:half].copy()
    donors = unconstrained[:, half:]
    donor_values = np.vstack([donors, log_densities[half:]])
    low, median, high = np.quantile(donor_values, [0.159, 0.5, 0.841], axis=1)
    scale = np.maximum((high - low) / 2, 1e-9)

    def compute_statistics() -> Floats:
        z = ((np.vstack([u, log_density]).T - median) / scale).T.clip(-3, 3)
        return np.vstack([z, z[:-1] ** 2])

    initial_statistics = compute_statistics()
    default_step_size = 2.38 / np.sqrt(2 * len(u))
    for step in range(_METROPOLIS_STEP_COUNT):
        first, second = rng.integers(donors.shape[1], size=(2, half))
        step_size = (1.0, default_step_size, default_step_size, default_step_size / 4)[step % 4]
        proposal = u + step_size * (donors[:, first] - donors[:, second])
        log_uniform = -rng.standard_exponential(half)
        proposal_log_density = modes.compute_log_density(proposal)
        is_accepted = log_uniform < proposal_log_density - log_density
        u[:, is_accepted] = proposal[:, is_accepted]
        log_density[is_accepted] = proposal_log_density[is_accepted]

    changes = compute_statistics() - initial_statistics
    z = changes.mean(axis=1) * np.sqrt(half) / np.maximum(changes.std(axis=1), 1e-6)
    z[np.count_nonzero(changes, axis=1) < _MIN_MOVED_COUNT] = 0.0
    index = int(np.abs(z).argmax())
    if abs(z[index]) < FAULT_Z:
        return ""
    labels = [f"the mean of {name}" for name in (*names, LOG_DENSITY)]
    labels += [f"the spread of {name}" for name in names]
    direction = "low" if z[index] > 0 else "high"
    return f"{labels[index]} is too {direction} (z = {-z[index]:.1f})"
