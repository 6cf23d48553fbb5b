"""Maximize a group's marginal likelihood, optionally times the priors, over the population.

A joint maximum over population and subjects is degenerate. So each subject's parameters are
integrated out, by importance sampling at fixed points in the centring's coordinates.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from mcparity.core.arrays import Floats
from mcparity.models.group.model import GroupModel
from mcparity.models.optimiser import estimate_sds_at_mode, maximize_log_density

DEGREES_OF_FREEDOM = 4  # Of the Student t proposal distribution.
# The number of importance points is the budget over the trial count, clipped to this range.
POINT_COUNT_RANGE = (256, 4096)
TRIAL_EVALUATION_BUDGET = 6e6
MIN_IMPORTANCE_ESS = 20
SEARCH_RADIUS_SDS = 6.0  # In prior sds. A maximum beyond this radius counts as unbounded.
LOG_DENSITY_TOLERANCE = 1e-3  # A sigma is set to 0 if the log density drops by less than this.


@dataclass(frozen=True)
class MarginalLikelihood:
    """The likelihood of a population point, which holds every mu followed by every sigma."""

    model: GroupModel

    @cached_property
    def _proposals(self) -> tuple[Floats, Floats]:
        """The points w as `[parameters, 1, k]`, and their log weights under a standard normal."""
        from scipy import stats

        point_budget = TRIAL_EVALUATION_BUDGET / self.model.observation_count
        point_count = 2 ** int(np.log2(np.clip(point_budget, *POINT_COUNT_RANGE)))
        quantiles = stats.qmc.Sobol(len(self.model.population.names), rng=0).random(point_count)
        w = stats.t.ppf(quantiles, DEGREES_OF_FREEDOM)
        log_weights = (stats.norm.logpdf(w) - stats.t.logpdf(w, DEGREES_OF_FREEDOM)).sum(axis=1)
        return w.T[:, None], log_weights - logsumexp(log_weights)

    def compute_weighted_points(self, point: Floats) -> tuple[Floats, Floats]:
        """Return latent values `[parameters, subjects, k]` and log weights `[subjects, k]`."""
        w, log_weights = self._proposals
        centring = self.model.approximation.centring
        mu, sigma = point.reshape(2, -1, 1, 1)
        sd = centring.compute_z_sd(sigma)
        z = centring.compute_z_mean(mu, sigma) + sd * w
        latent = mu + sigma * z
        log_ratios = (np.log(sd) + 0.5 * (w**2 - z**2)).sum(axis=0)
        return latent, self.model.evaluate_subjects(latent)[0] + log_ratios + log_weights

    def compute_log_likelihood(self, points: Floats) -> Floats:
        """Return the log marginal likelihood at each of `points[parameter, ...]`."""
        flat_points = points.reshape(len(points), -1).T
        log_likelihoods = [
            logsumexp(self.compute_weighted_points(point)[1], axis=1).sum() for point in flat_points
        ]
        return np.reshape(log_likelihoods, points.shape[1:])

    def compute_log_posterior(self, points: Floats) -> Floats:
        """Return the unnormalized log marginal posterior at each of `points[parameter, ...]`."""
        mean, *sds = self.model.population.priors
        z_scores = (points.T - np.r_[mean, 0 * mean]) / np.concatenate(sds)
        log_prior = -0.5 * np.sum(z_scores**2, axis=-1).T
        return np.asarray(self.compute_log_likelihood(points) + log_prior)

    def has_low_ess(self, point: Floats) -> bool:
        """Return whether the harmonic mean of the subjects' ESS is below `MIN_IMPORTANCE_ESS`."""
        weights = softmax(self.compute_weighted_points(point)[1], axis=1)
        return bool(np.sum(weights**2, axis=1).mean() > 1 / MIN_IMPORTANCE_ESS)

    def compute_subject_moments(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the posterior means and sds given `point`, as `[parameters, subjects]`."""
        latent, log_weights = self.compute_weighted_points(point)
        values = self.model.population.to_natural(latent)
        weights = softmax(log_weights, axis=1)
        means = (weights * values).sum(axis=2)
        return means, np.sqrt((weights * (values - means[..., None]) ** 2).sum(axis=2))


@dataclass(frozen=True)
class MarginalOptimum:
    """The population point that maximizes a marginal likelihood or posterior."""

    point: Floats
    sds: Floats  # From the curvature. NaN for a sigma of 0, and on a ridge.
    is_unbounded: bool


def maximize_marginal(marginal: MarginalLikelihood, with_priors: bool) -> MarginalOptimum:
    """Return the population's marginal MAP if `with_priors`, or else its marginal MLE."""
    log_density = marginal.compute_log_posterior if with_priors else marginal.compute_log_likelihood
    population = marginal.model.population
    approximate_points = marginal.model.draw_approximate_points(64)[: 2 * len(population.names)]
    mean, sd, scale = population.priors
    radii = SEARCH_RADIUS_SDS * np.r_[sd, np.maximum(scale, sd / 2)]
    # The density is symmetric in each sigma, so the search may cross 0.
    limits = np.r_[mean, 0 * mean] + np.outer([-1, 1], radii)
    axes = np.diag(approximate_points.std(axis=1))
    start = approximate_points.mean(axis=1).clip(*limits)
    point, max_log_density = maximize_log_density(log_density, start, axes, limits)
    point[len(mean) :] = np.abs(point[len(mean) :])

    threshold = max_log_density - LOG_DENSITY_TOLERANCE
    for i in range(len(mean), len(point)):
        candidate = _replace_coordinate(point, i, 0.0)
        if log_density(candidate) > threshold:
            point = candidate
    is_unbounded = any(
        log_density(_replace_coordinate(point, i, limit[i])) > threshold
        for i in range(len(point))
        for limit in limits
    )
    sds = estimate_sds_at_mode(log_density, point, 0.2 * axes)
    return MarginalOptimum(point, np.where(point == 0, np.nan, sds), is_unbounded)


def _replace_coordinate(point: Floats, index: int, value: float) -> Floats:
    return np.where(np.arange(len(point)) == index, value, point)
