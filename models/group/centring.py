"""Coordinates in which a group's posterior is nearly isotropic, for any trial count.

Suppose that a subject's log-likelihood is about `linear_term` x - `information` x^2 / 2 in a latent
value x. Conditional on mu and sigma, its z is then a normal of known mean and sd, and w is z
standardised by them. With no information w is z, the non-centred form, and with high information it
is the centred form. So neither funnel arises. Here sigma may also be negative, which mirrors the
posterior and removes the bound at 0.

Any values of the two coefficients give the same posterior. They affect only how well a sampler
mixes.
"""

import math
from dataclasses import dataclass

import numpy as np

from mcparity.core import vector_math
from mcparity.core.arrays import Cube, Floats, Matrix
from mcparity.core.jit import compile_on_demand, inline_function
from mcparity.models.group.population import Population

# Layout of a density's data: the term weights, these three fields, the priors, the coefficients.
_PARAMETER_COUNT_INDEX, _SUBJECT_COUNT_INDEX, _IS_MIRRORED_INDEX, _HEADER_SIZE = range(2, 6)


@dataclass(frozen=True)
class Centring:
    population: Population
    coefficients: Cube  # The information and the linear term, `[2, parameters, subjects]`.
    is_mirrored: bool = True

    @classmethod
    def create_identity(cls, population: Population, subject_count: int) -> "Centring":
        """Return the centring whose coordinates are the model's, with w = z."""
        return cls(population, np.zeros((2, len(population.names), subject_count)), False)

    def pack_data(self, weights: tuple[float, float]) -> Floats:
        header = [*weights, *self.coefficients.shape[1:], self.is_mirrored]
        return np.concatenate([header, self.population.priors.ravel(), self.coefficients.ravel()])

    def compute_z(self, points: Floats) -> Floats:
        """Return z as `[parameters, subjects, k]` for `points[dim, k]` in these coordinates."""
        z = np.empty((*self.coefficients.shape[1:], points.shape[1]))
        compile_on_demand(_fill_z)(np.array(points, np.float64, order="C"), self.coefficients, z)
        return z

    def compute_z_mean(self, mu: Floats, sigma: Floats) -> Floats:
        origin = np.zeros((*self.coefficients.shape[1:], mu.shape[-1]))
        return self.compute_z(self.population.join_points(mu, sigma, origin))

    def compute_z_sd(self, sigma: Floats) -> Floats:
        return np.asarray((1 + self.coefficients[0, ..., None] * sigma**2) ** -0.5)

    def to_model_coordinates(self, points: Floats) -> Floats:
        mu, sigma, _ = self.population.split_points(points)
        return self.population.join_points(
            mu, np.abs(sigma), np.sign(sigma) * self.compute_z(points)
        )

    def to_sampler_coordinates(self, points: Floats) -> Floats:
        mu, sigma, z = self.population.split_points(points)
        z_mean = self.compute_z_mean(mu, sigma)
        return self.population.join_points(mu, sigma, (z - z_mean) / self.compute_z_sd(sigma))


@inline_function
def unpack_data(data: Floats) -> tuple[Floats, Floats, Floats]:
    """Split `data` into the priors, the centring's coefficients and the likelihood's data."""
    parameter_count = int(data[_PARAMETER_COUNT_INDEX])
    subject_count = int(data[_SUBJECT_COUNT_INDEX])
    priors_end = _HEADER_SIZE + 3 * parameter_count
    coefficients_end = priors_end + 2 * parameter_count * subject_count
    coefficients = data[priors_end:coefficients_end].reshape(2, parameter_count, subject_count)
    return (
        data[_HEADER_SIZE:priors_end].reshape(3, parameter_count),
        coefficients,
        data[coefficients_end:],
    )


def _fill_z(points: Matrix, coefficients: Cube, z: Cube) -> None:
    parameter_count, subject_count, point_count = z.shape
    for p in range(parameter_count):
        for s in range(subject_count):
            information = coefficients[0, p, s]
            linear_term = coefficients[1, p, s]
            row = 2 * parameter_count + p * subject_count + s
            for j in range(point_count):
                mu = points[p, j]
                sigma = points[parameter_count + p, j]
                variance = 1.0 / (1.0 + information * sigma * sigma)
                z_mean = sigma * (linear_term - information * mu) * variance
                z[p, s, j] = z_mean + math.sqrt(variance) * points[row, j]


fill_z = inline_function(_fill_z)


@inline_function
def add_population_density(
    points: Floats, data: Floats, z: Floats, latent_gradients: Floats, out: Floats, gradient: Floats
) -> None:
    """Add the population's terms to the log-likelihood in `out`, and fill `gradient`.

    `latent_gradients` is the gradient of the log-likelihood with respect to the latent values.
    `gradient` is with respect to `points`.
    """
    priors, coefficients, _ = unpack_data(data)
    parameter_count, subject_count, point_count = z.shape
    prior_weight = data[0]
    for p in range(parameter_count):
        mu_gradient = gradient[p]
        sigma_gradient = gradient[parameter_count + p]
        for j in range(point_count):
            mu_score = (points[p, j] - priors[0, p]) / priors[1, p]
            sigma_score = points[parameter_count + p, j] / priors[2, p]
            out[j] -= 0.5 * prior_weight * (mu_score**2 + sigma_score**2)
            mu_gradient[j] = -mu_score / priors[1, p]
            sigma_gradient[j] = -sigma_score / priors[2, p]
        for s in range(subject_count):
            information = coefficients[0, p, s]
            linear_term = coefficients[1, p, s]
            row = 2 * parameter_count + p * subject_count + s
            for j in range(point_count):
                variance = 1.0 / (1.0 + information * points[parameter_count + p, j] ** 2)
                out[j] += 0.5 * prior_weight * (vector_math.log(variance) - z[p, s, j] ** 2)
                z_gradient = points[parameter_count + p, j] * latent_gradients[p, s, j] - z[p, s, j]
                gradient[row, j] = math.sqrt(variance) * z_gradient
            for j in range(point_count):
                mu = points[p, j]
                sigma = points[parameter_count + p, j]
                variance = 1.0 / (1.0 + information * sigma * sigma)
                z_gradient = sigma * latent_gradients[p, s, j] - z[p, s, j]
                shrinkage = information * sigma * variance
                z_mean_derivative = (
                    (linear_term - information * mu) * variance * (2.0 * variance - 1.0)
                )
                mu_gradient[j] += latent_gradients[p, s, j] - shrinkage * z_gradient
                sigma_gradient[j] += (
                    latent_gradients[p, s, j] * z[p, s, j]
                    + z_mean_derivative * z_gradient
                    - shrinkage * (1.0 + points[row, j] * gradient[row, j])
                )
    for j in range(point_count):
        is_inside = abs(out[j]) < np.inf
        for p in range(parameter_count):
            is_inside &= data[_IS_MIRRORED_INDEX] > 0 or points[parameter_count + p, j] >= 0
        if not is_inside:
            out[j] = -np.inf
