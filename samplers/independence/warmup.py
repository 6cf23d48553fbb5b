"""Warm-up for the independence sampler: fit its mixture by importance sampling and EM."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.samplers.independence.mixture import (
    Mixture,
    draw_proposals,
    evaluate_components,
    subtract_log_density,
)
from mcparity.samplers.metropolis import RandomWalkState
from mcparity.samplers.protocol import Problem
from mcparity.samplers.warmup import compute_triangular_factor, tune_random_walk

TARGET_EFFICIENCY = 0.96  # Below 1, since the heavy tails alone cost a few percent.
SCALE_INFLATION = 1.0
MIN_FIT_EFFICIENCY = 0.1  # Below this, the importance weights are too degenerate for EM.
MAX_REFINEMENTS = 4
MAX_COMPONENTS = 8
EM_STEPS = 6
POINTS_PER_PARAMETER = 20  # The effective sample size required per mixture parameter.
_get_efficiency = attrgetter("efficiency")


@dataclass(frozen=True)
class MixtureFit:
    """A mixture, its efficiency, and a weighted sample `u[dim, k]` of the posterior."""

    mixture: Mixture
    efficiency: float  # The importance-sampling effective sample size per proposal.
    u: Floats
    weights: Floats  # They sum to 1.

    @property
    def effective_sample_size(self) -> float:
        return float(1 / (self.weights @ self.weights))


def fit_mixture(
    problem: Problem, walk: RandomWalkState, rng: np.random.Generator
) -> tuple[MixtureFit, RandomWalkState]:
    """Fit a mixture, starting from one component per mode.

    Return the most efficient fit, and `walk`, which is tuned if the initial mixture is poor.
    """
    modes = problem.modes.significant
    weights = problem.modes.mass_fractions[: len(modes)] + 0.02  # Every mode gets some proposals.
    means = np.array([mode.centre for mode in modes])
    factors = np.array([compute_triangular_factor(mode.axes) for mode in modes])
    best_fit = _evaluate_mixture(problem, Mixture(weights / weights.sum(), means, factors), rng)
    if best_fit.efficiency < MIN_FIT_EFFICIENCY:
        walk, u = tune_random_walk(walk)
        best_fit = max(
            best_fit, _fit_to_points(problem, best_fit.mixture, u, rng), key=_get_efficiency
        )
    return _refine_mixture(problem, best_fit, TARGET_EFFICIENCY, rng), walk


def fit_mixture_to_draws(
    problem: Problem, u: Floats, target_efficiency: float, rng: np.random.Generator
) -> MixtureFit:
    """Fit a mixture to draws `u[dim, k]` of a unimodal posterior, up to `target_efficiency`."""
    mode = problem.modes.all[0]
    initial_mixture = Mixture(
        np.ones(1), mode.centre[None].copy(), compute_triangular_factor(mode.axes)[None].copy()
    )
    return _refine_mixture(
        problem, _fit_to_points(problem, initial_mixture, u, rng), target_efficiency, rng
    )


def _fit_to_points(
    problem: Problem, mixture: Mixture, u: Floats, rng: np.random.Generator
) -> MixtureFit:
    unweighted_fit = MixtureFit(mixture, 0.0, u, np.full(u.shape[1], 1 / u.shape[1]))
    return _evaluate_mixture(problem, _refit_mixture(mixture, unweighted_fit), rng)


def _refine_mixture(
    problem: Problem, best_fit: MixtureFit, target_efficiency: float, rng: np.random.Generator
) -> MixtureFit:
    latest_fit = best_fit
    for _ in range(MAX_REFINEMENTS):
        if best_fit.efficiency >= target_efficiency:
            break
        latest_fit = _evaluate_mixture(
            problem, _refit_mixture(_split_components(latest_fit), latest_fit), rng
        )
        best_fit = max(best_fit, latest_fit, key=_get_efficiency)
    return best_fit


def widen_mixture(mixture: Mixture) -> Mixture:
    """Return `mixture` with each component's scale multiplied by `1 + SCALE_INFLATION / dim`."""
    return mixture._replace(
        factors=(1 + SCALE_INFLATION / mixture.means.shape[1]) * mixture.factors
    )


def _evaluate_mixture(problem: Problem, mixture: Mixture, rng: np.random.Generator) -> MixtureFit:
    """Estimate the efficiency of `mixture` from a widened one, whose draws cover the tails."""
    dim = problem.target.dim
    widened = widen_mixture(mixture)
    u = np.empty((dim, min(1536 + 512 * dim**2, 32_768)))
    draw_proposals(widened, rng, u)
    log_weights = problem.transform.log_density(problem.density, u)
    problem.meter.density_calls += u.shape[1]
    log_ratios = log_weights - dim * np.log(widened.factors[0, 0, 0] / mixture.factors[0, 0, 0])
    subtract_log_density(widened, u, log_weights)
    subtract_log_density(mixture, u, log_ratios)
    weights = np.exp(log_weights - log_weights.max())
    ratios = np.exp(np.minimum(log_ratios - log_weights.max(), 100)) / weights.mean()
    weights /= weights.sum()
    return MixtureFit(mixture, 1 / float(weights @ ratios), u, weights)


def _split_components(fit: MixtureFit) -> Mixture:
    """Split each component in two along its direction of skew, if there are enough points."""
    weights, means, factors = fit.mixture
    component_count, dim = means.shape
    parameter_count = 2 * component_count * (dim + 1) * (dim + 2) / 2
    if (
        2 * component_count > MAX_COMPONENTS
        or fit.effective_sample_size < POINTS_PER_PARAMETER * parameter_count
    ):
        return fit.mixture
    whitened, responsibilities = _whiten_points(fit.mixture, fit)
    centred = (
        whitened
        - whitened @ responsibilities[:, :, None] / responsibilities.sum(axis=1)[:, None, None]
    )
    skew = centred @ (responsibilities * (centred**2).sum(axis=1))[:, :, None]
    shift = 0.5 * (factors @ (skew / np.linalg.norm(skew, axis=1, keepdims=True)))[:, :, 0]
    split_means = np.vstack([means + shift, means - shift])
    return Mixture(np.tile(weights / 2, 2), split_means, np.tile(0.9 * factors, (2, 1, 1)))


def _refit_mixture(mixture: Mixture, fit: MixtureFit) -> Mixture:
    """Run weighted EM. Each component is shrunk towards its previous shape, so none collapses."""
    dim = len(fit.u)
    prior_weight = dim / fit.effective_sample_size
    for _ in range(EM_STEPS):
        whitened, responsibilities = _whiten_points(mixture, fit)
        totals = responsibilities.sum(axis=1)[:, None, None] + prior_weight
        weighted = whitened * responsibilities[:, None, :]
        centre = weighted.sum(axis=2, keepdims=True) / totals
        second_moment = (
            weighted @ whitened.transpose(0, 2, 1) + prior_weight * np.eye(dim)
        ) / totals
        covariance = second_moment - centre @ centre.transpose(0, 2, 1)
        mixture = Mixture(
            totals.ravel() / totals.sum(),
            mixture.means + (mixture.factors @ centre)[:, :, 0],
            mixture.factors @ np.linalg.cholesky(covariance),
        )
    return mixture


def _whiten_points(mixture: Mixture, fit: MixtureFit) -> tuple[Floats, Floats]:
    """Return the points whitened by each component, and their weights times responsibilities."""
    densities = np.empty((len(mixture.weights), len(fit.weights)))
    evaluate_components(mixture, fit.u, densities)
    whitened = np.linalg.inv(mixture.factors) @ (fit.u - mixture.means[:, :, None])
    return whitened, densities * (fit.weights / densities.sum(axis=0))
