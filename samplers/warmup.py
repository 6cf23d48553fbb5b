"""Warm-up for a random walk: estimate the proposal's covariance and step size."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.samplers.lanes import Position
from mcparity.samplers.metropolis import OPTIMAL_STEP_SCALE, RandomWalkState
from mcparity.samplers.protocol import Problem

_WINDOW_LENGTHS = (1, 1, 1, 2, 2, 4, 8)  # In units of _get_window_draw_count.


def compute_triangular_factor(axes: Floats) -> Floats:
    """Return a lower-triangular L with L L' = axes axes', without squaring the condition number."""
    lower = np.linalg.qr(axes.T, mode="r").T
    return np.ascontiguousarray(lower * np.sign(np.diag(lower)))


def create_laplace_walk(
    problem: Problem, starts: Floats, rng: np.random.Generator
) -> RandomWalkState:
    """Return a walk on the unconstrained scale, with the main mode's Laplace covariance."""
    laplace_factor = compute_triangular_factor(problem.modes.all[0].axes)
    factor = laplace_factor * OPTIMAL_STEP_SCALE / np.sqrt(problem.target.dim)
    position = Position.from_points(problem.transform.unconstrained(starts.T), rng)
    return RandomWalkState(problem, problem.transform, factor, position)


def tune_random_walk(walk: RandomWalkState) -> tuple[RandomWalkState, Floats]:
    """Return the tuned walk, and the last window's points `[dim, k]` on the walk's scale."""
    dim, chains = walk.position.u.shape
    optimal_scale = OPTIMAL_STEP_SCALE / np.sqrt(dim)
    steps = max(25, _get_window_draw_count(dim) // chains)
    for window_length in _WINDOW_LENGTHS:
        draws, walk = walk.advance(window_length * steps)
        u = walk.transform.unconstrained(draws.reshape(-1, dim).T)
        # Whiten by the current factor, so that even a collinear posterior is well conditioned.
        covariance_factor = walk.factor / optimal_scale
        whitened = np.linalg.solve(covariance_factor, u - u.mean(axis=1, keepdims=True))
        # A walk yields about one independent draw per dim moves. The prior counts as 2 dim draws.
        ess = compute_acceptance_rate(draws) * u.shape[1] / dim
        prior_covariance = np.eye(dim) * _compute_step_ratio(draws) ** 2
        scatter = ess * (whitened @ whitened.T) / u.shape[1]
        covariance = (scatter + 2 * dim * prior_covariance) / (ess + 2 * dim)
        factor = optimal_scale * covariance_factor @ np.linalg.cholesky(covariance)
        walk = replace(walk, factor=factor)
    for _ in range(2):
        draws, walk = walk.advance(2 * steps)
        walk = replace(walk, factor=walk.factor * _compute_step_ratio(draws))
    return walk, u


def compute_acceptance_rate(draws: Floats) -> float:
    """Return the fraction of steps of `draws[chains, steps, dim]` that change coordinate 0."""
    return float(np.mean(draws[:, 1:, 0] != draws[:, :-1, 0]))


def _get_window_draw_count(dim: int) -> int:
    """A covariance needs independent draws in proportion to dim, and each takes dim steps."""
    return min(512 + 64 * dim**2, 32_768)


def _compute_step_ratio(draws: Floats) -> float:
    """Return the step multiplier. On a normal target, acceptance is 2 Phi(-constant x step)."""
    target_rate = 0.234 + 0.21 / draws.shape[2]  # 0.44 in one dimension, falling to 0.234.
    observed_rate = min(max(compute_acceptance_rate(draws), 1e-4), 0.9)
    return NormalDist().inv_cdf(target_rate / 2) / NormalDist().inv_cdf(observed_rate / 2)
