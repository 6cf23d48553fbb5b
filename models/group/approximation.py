"""A fast normal approximation of a group's posterior, for samplers' scales and initial points.

Each subject gets a variational normal, by natural-gradient steps (Khan and Lin 2017). With normal
likelihoods, mu integrates out, and the posterior of sigma is computed on a grid. The two updates
alternate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from mcparity.core.arrays import Floats
from mcparity.models.group.centring import Centring
from mcparity.models.group.population import Population

# From latent values `[parameters, subjects, k]` to each subject's log-likelihood, and its gradient.
type SubjectLikelihood = Callable[[Floats], tuple[Floats, Floats]]

ITERATION_COUNT = 30
DAMPING = 0.5
_SEARCH_POINT_COUNT = 256
_NOISE_POINT_COUNT = 32
_GRID_SIZE = 120


@dataclass(frozen=True)
class Approximation:
    centring: Centring
    sigmas: Floats  # This and the following arrays are `[parameters, grid]`.
    weights: Floats
    mu_means: Floats
    mu_sds: Floats

    @classmethod
    def from_centring(cls, centring: Centring, sigma: Floats) -> "Approximation":
        """Return the approximation on a grid that extends to `3 * sigma`."""
        sigmas = np.outer(sigma, np.linspace(3 / _GRID_SIZE, 3, _GRID_SIZE))
        information, linear_term = centring.coefficients[..., None]
        mean, sd, scale = centring.population.priors[..., None]
        variance = centring.compute_z_sd(sigmas[:, None]) ** 2
        precision = (variance * information).sum(axis=1) + sd**-2
        centre = ((variance * linear_term).sum(axis=1) + mean / sd**2) / precision
        twice_log_weights = (
            np.log(variance) + variance * (sigmas[:, None] * linear_term) ** 2
        ).sum(axis=1)
        twice_log_weights += precision * centre**2 - np.log(precision) - (sigmas / scale) ** 2
        return cls(
            centring, sigmas, softmax(twice_log_weights / 2, axis=1), centre, precision**-0.5
        )

    def draw_points(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw points `[dim, count]` in the centring's coordinates."""
        grid_indices = np.array(
            [rng.choice(_GRID_SIZE, count, p=probabilities) for probabilities in self.weights]
        )
        tables = self.sigmas, self.mu_means, self.mu_sds
        sigma, mean, sd = (np.take_along_axis(table, grid_indices, axis=1) for table in tables)
        sigma = sigma + self.sigmas[:, :1] * rng.uniform(-0.5, 0.5, sigma.shape)
        w = rng.standard_normal((*self.centring.coefficients.shape[1:], count))
        return self.centring.population.join_points(rng.normal(mean, sd), sigma, w)


def approximate_posterior(
    population: Population, subject_count: int, evaluate_subjects: SubjectLikelihood
) -> Approximation:
    """Fit the approximation. `evaluate_subjects` returns log-likelihoods and their gradients."""
    # The arrays of the subjects' normals have shape `[subjects, parameters, ...]`.
    rng = np.random.default_rng(0)
    mu, mu_sd, sigma = population.priors

    def evaluate_points(points: Floats) -> tuple[Floats, Floats]:
        log_likelihoods, gradients = evaluate_subjects(points.swapaxes(0, 1))
        return log_likelihoods, np.nan_to_num(gradients.swapaxes(0, 1), posinf=0.0, neginf=0.0)

    # A subject's likelihood may be multimodal, so initialise with a random search.
    candidates = rng.normal(mu, np.hypot(mu_sd, sigma) / 1.5, (_SEARCH_POINT_COUNT, len(mu))).T
    weights = softmax(evaluate_points(np.tile(candidates, (subject_count, 1, 1)))[0], axis=1)
    means = weights @ candidates.T
    covariances = np.tile(np.diag(mu_sd**2) / 50, (subject_count, 1, 1))
    mu = means.mean(axis=0)
    sigma = np.hypot(means.std(axis=0), sigma / 4)
    noise = _draw_white_noise(len(mu), rng)
    information = np.zeros_like(covariances)
    for iteration in range(ITERATION_COUNT):
        cholesky_factors = np.linalg.cholesky(covariances)
        gradients = evaluate_points(means[..., None] + cholesky_factors @ noise)[1]
        curvature = _project_to_semidefinite(
            -gradients @ noise.T / _NOISE_POINT_COUNT @ np.linalg.inv(cholesky_factors), mu_sd
        )
        step_size = DAMPING if iteration else 1.0
        information += step_size * (curvature - information)
        covariances = np.linalg.inv(information + np.diag(sigma**-2))
        steps = np.matvec(covariances, gradients.mean(axis=2) - (means - mu) / sigma**2)
        steps /= np.maximum(np.abs(steps / mu_sd).max(axis=1, keepdims=True), 1)
        variances = np.diagonal(covariances, axis1=1, axis2=2)
        subject_information = np.maximum(1 / variances - sigma**-2, 0)
        linear_terms = (means + steps) / variances - mu / sigma**2
        coefficients = np.array([subject_information, linear_terms]).swapaxes(1, 2).copy()
        approximation = Approximation.from_centring(Centring(population, coefficients), sigma)
        means = means + DAMPING * steps
        mu = mu + DAMPING * ((approximation.weights * approximation.mu_means).sum(axis=1) - mu)
        sigma = sigma + DAMPING * (
            np.sqrt((approximation.weights * approximation.sigmas**2).sum(axis=1)) - sigma
        )
    return approximation


def _draw_white_noise(dim: int, rng: np.random.Generator) -> Floats:
    """Return `[dim, _NOISE_POINT_COUNT]` points with exactly zero mean and unit covariance."""
    basis = np.linalg.qr(rng.standard_normal((_NOISE_POINT_COUNT // 2, dim)))[0]
    half = basis.T * np.sqrt(_NOISE_POINT_COUNT / 2)
    return np.hstack([half, -half])


def _project_to_semidefinite(matrices: Floats, units: Floats) -> Floats:
    """Return the nearest symmetric positive semidefinite matrices, measured in `units`."""
    scales = np.outer(units, units)
    eigenvalues, eigenvectors = np.linalg.eigh((matrices + matrices.mT) / 2 * scales)
    return np.asarray(eigenvectors * eigenvalues.clip(0, 1e8)[:, None] @ eigenvectors.mT / scales)
