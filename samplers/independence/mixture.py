"""The independence sampler's proposal: a mixture of normals, each with a heavy-tailed part.

With probability HEAVY_TAIL_WEIGHT, a component's draw is rescaled to a Student t with 2 degrees
of freedom. Those tails are heavier than the posterior's, so chains do not stall in them.
"""

import math
from typing import NamedTuple

import numpy as np

from mcparity.core import vector_math
from mcparity.core.arrays import Cube, Matrix, Vector
from mcparity.core.jit import compile_function

HEAVY_TAIL_WEIGHT = 0.1


class Mixture(NamedTuple):
    weights: Vector  # [components]
    means: Matrix  # [components, dim]
    factors: Cube  # [components, dim, dim], lower triangular


@compile_function
def draw_proposals(mixture: Mixture, rng: np.random.Generator, u: Matrix) -> None:
    """Fill `u[dim, k]` with independent draws."""
    weights, means, factors = mixture
    dim, k = u.shape
    for j in range(k):
        # One uniform selects the component, and its offset within that weight selects the tail.
        uniform = rng.random()
        component = 0
        interval_start = 0.0
        cumulative_weight = 0.0
        for index in range(len(weights) - 1):
            cumulative_weight += weights[index]
            component += uniform >= cumulative_weight
            interval_start += weights[index] * (uniform >= cumulative_weight)
        is_heavy = uniform - interval_start < HEAVY_TAIL_WEIGHT * weights[component]
        scale = 1.0 / math.sqrt(rng.standard_exponential()) if is_heavy else 1.0
        for i in range(dim):
            u[i, j] = means[component, i]
        for i in range(dim):
            noise = scale * rng.standard_normal()
            for row in range(i, dim):
                u[row, j] += factors[component, row, i] * noise


@compile_function
def evaluate_components(mixture: Mixture, u: Matrix, out: Matrix) -> None:
    """Write weight x density to `out[components, k]`, relative to component 0's normal peak."""
    weights, means, factors = mixture
    dim, k = u.shape
    whitened = np.empty((dim, k))
    squared_norm = np.empty(k)
    # The t's normalising constant over the normal's.
    t_constant = math.exp(math.lgamma(1 + dim / 2))
    for c in range(len(weights)):
        coefficient = weights[c]
        squared_norm[:] = 0.0
        for i in range(dim):
            coefficient *= factors[0, i, i] / factors[c, i, i]
            inverse_diagonal = 1.0 / factors[c, i, i]
            for j in range(k):
                whitened[i, j] = u[i, j] - means[c, i]
            for column in range(i):
                for j in range(k):
                    whitened[i, j] -= factors[c, i, column] * whitened[column, j]
            for j in range(k):
                whitened[i, j] *= inverse_diagonal
                squared_norm[j] += whitened[i, j] * whitened[i, j]
        for j in range(k):
            normal = vector_math.exp(-0.5 * squared_norm[j])
            student = vector_math.exp(-(1 + dim / 2) * vector_math.log(1.0 + 0.5 * squared_norm[j]))
            out[c, j] = coefficient * (
                (1.0 - HEAVY_TAIL_WEIGHT) * normal + HEAVY_TAIL_WEIGHT * t_constant * student
            )


@compile_function
def subtract_log_density(mixture: Mixture, u: Matrix, out: Vector) -> None:
    """Subtract the mixture's unnormalised log density at `u[dim, k]` from `out[k]`."""
    densities = np.empty((len(mixture.weights), len(out)))
    evaluate_components(mixture, u, densities)
    for c in range(1, len(densities)):
        for j in range(len(out)):
            densities[0, j] += densities[c, j]
    for j in range(len(out)):
        out[j] -= vector_math.log(densities[0, j])
