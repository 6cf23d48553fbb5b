"""Importance sampling as a reference, with a proposal that is fitted to a short run of NUTS.

The method evaluates only the density, in batches, so an effective draw costs far less than with
NUTS. It is used only if no weight dominates and its moments agree with the NUTS run.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.core.heartbeat import get_heartbeat
from mcparity.core.weights import resample_indices
from mcparity.samplers.independence.mixture import Mixture, draw_proposals, subtract_log_density
from mcparity.samplers.independence.warmup import fit_mixture_to_draws, widen_mixture
from mcparity.samplers.protocol import Problem
from mcparity.validation import thresholds
from mcparity.validation.reference.reference import ReferenceAccuracy
from mcparity.validation.statistics.convergence import compute_mean_ess

# The unexplored mass is this many times the largest weight's share. Weights grow towards a
# funnel's neck, and the last one that was reached represents several that were not.
UNEXPLORED_MASS_FACTOR = 5

PSEUDO_CHAIN_COUNT = 8  # The draws are split into this many blocks, which are treated as chains.
# Efficiency is the ESS per proposed point.
TARGET_EFFICIENCY = 0.6
MIN_EFFICIENCY = 0.1
MIN_POINTS = 65_536  # With fewer, the unexplored mass is too large even with uniform weights.
MAX_DIM = 50  # In more dimensions, the pilot run is too short to estimate a covariance.


@dataclass(frozen=True)
class ImportanceResult:
    draws: Draws  # Resampled, with the repeats of each point adjacent, as in a Markov chain.
    accuracy: ReferenceAccuracy
    is_budget_exhausted: bool  # Whether `max_points` limited the number of points.


def run_importance_sampling(
    problem: Problem,
    nuts_draws: Draws,
    target_ess: float,
    max_points: int,
    rng: np.random.Generator,
) -> ImportanceResult | None:
    """Return resampled importance draws, or None if they are unreliable.

    Parameters
    ----------
    nuts_draws
        A converged, unimodal run. The proposal is fitted to it, and the result compared with it.
    target_ess
        The ESS that determines the number of points.
    max_points
        The limit on the number of points.
    """
    transform = problem.transform
    dim = problem.target.dim
    nuts_points = transform.unconstrained(nuts_draws.flat_points)
    fit = fit_mixture_to_draws(problem, nuts_points, TARGET_EFFICIENCY, rng)
    if not fit.efficiency >= MIN_EFFICIENCY:
        return None
    required_points = max(target_ess / fit.efficiency, MIN_POINTS)
    proposal = widen_mixture(fit.mixture)
    block_size = int(min(required_points, max_points)) // PSEUDO_CHAIN_COUNT
    u = np.empty((dim, block_size * PSEUDO_CHAIN_COUNT))
    get_heartbeat().set_status(f"weighing {u.shape[1]:,} points")
    draw_proposals(proposal, rng, u)
    # The weights of the NUTS draws reveal regions that the proposal does not cover.
    max_nuts_log_weight = _compute_log_weights(problem, proposal, nuts_points)[1].max()
    block_results = []
    # Evaluation in blocks allows an early exit as soon as one weight is too large.
    for block in np.hsplit(u, PSEUDO_CHAIN_COUNT):
        block_results.append(_compute_log_weights(problem, proposal, block))
        get_heartbeat().report_progress(len(block_results) / PSEUDO_CHAIN_COUNT)
        log_densities, log_weights = np.hstack(block_results)
        log_total = logsumexp(log_weights) + np.log(PSEUDO_CHAIN_COUNT / len(block_results))
        max_log_weight = np.max([max_nuts_log_weight, log_weights.max()])
        unexplored_mass = UNEXPLORED_MASS_FACTOR * np.exp(max_log_weight - log_total)
        if not unexplored_mass <= thresholds.MAX_UNEXPLORED_MASS:
            return None
    rows = resample_indices(np.exp(log_weights - log_total), rng).reshape(PSEUDO_CHAIN_COUNT, -1)
    if not _has_matching_moments(u[:, rows], nuts_points.reshape(dim, nuts_draws.chain_count, -1)):
        return None
    points, log_jacobian = transform.constrain_with_jacobian(u[:, rows])
    draws = replace(
        Draws.from_points(nuts_draws.names, points), log_density=log_densities[rows] - log_jacobian
    )
    accuracy = ReferenceAccuracy(unexplored_mass=float(unexplored_mass))
    return ImportanceResult(draws, accuracy, is_budget_exhausted=required_points > max_points)


def _compute_log_weights(problem: Problem, proposal: Mixture, u: Floats) -> Floats:
    """Return the unconstrained log density and the log weights at `u`, as `[2, k]`."""
    log_densities = problem.modes.compute_log_density(u)
    log_weights = log_densities.copy()
    subtract_log_density(proposal, np.ascontiguousarray(u), log_weights)
    return np.array([log_densities, np.where(log_densities > -np.inf, log_weights, -np.inf)])


def _has_matching_moments(importance_points: Floats, nuts_points: Floats) -> bool:
    """Compare each coordinate's mean and mean absolute deviation, over `[dim, chains, draws]`."""
    for values, nuts_values in zip(importance_points, nuts_points, strict=True):
        for a, b in (
            (values, nuts_values),
            (np.abs(values - values.mean()), np.abs(nuts_values - values.mean())),
        ):
            error = a.std() * np.sqrt(1 / compute_mean_ess(a) + 1 / compute_mean_ess(b))
            if not abs(a.mean() - b.mean()) <= thresholds.SIGNIFICANT_Z * error:
                return False
    return True
