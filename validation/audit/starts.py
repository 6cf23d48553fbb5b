"""Draws of the posterior for the audit to start from, made without a reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtri

from mcparity.core.arrays import Floats, Ints
from mcparity.models.protocols import HasExactDraws
from mcparity.models.target import DensityTarget
from mcparity.samplers.protocol import Problem

_PROPOSAL_DF = 4  # Of the Student-t around each mode.
_PROPOSAL_WIDTH = 1.2
RARE_START_SHARES = (0.02, 0.001)  # Of the posterior, in the tails and at each bound.
MAX_SCORE = 3.5  # Normal scores are clipped here, which bounds the statistics.
_SCORE_GRID = np.linspace(-MAX_SCORE, MAX_SCORE, 57)


@dataclass(frozen=True)
class StartPool:
    """Weighted draws of the posterior in a sampler's coordinates.

    Attributes
    ----------
    points
        `[dim, k]`.
    weights
        They sum to 1.
    """

    problem: Problem  # In the sampler's coordinates.
    points: Floats
    weights: Floats

    @property
    def target(self) -> DensityTarget:
        return self.problem.target

    @property
    def ess(self) -> float:
        return float(1 / (self.weights @ self.weights))

    @cached_property
    def _quantities(self) -> Floats:
        return self._compute_quantities(self.points)

    def _compute_quantities(self, points: Floats) -> Floats:
        """Return the coordinates, the log-likelihood and the log density, as rows."""
        density = self.problem.density
        return np.vstack([points, density.select_term("likelihood")(points), density(points)])

    @cached_property
    def _orders(self) -> Ints:
        return np.argsort(self._quantities, axis=1)

    @cached_property
    def rare_regions(self) -> list[Ints]:
        """The indices of the points with the lowest density, and of those nearest each bound."""
        dim = self.target.dim
        orders = [self._orders[-1], *self._orders[:dim][np.isfinite(self.target.lower)]]
        orders += [*self._orders[:dim][np.isfinite(self.target.upper), ::-1]]
        return [
            order[: 1 + np.searchsorted(np.cumsum(self.weights[order]), share)]
            for order in orders
            for share in RARE_START_SHARES
        ]

    @cached_property
    def _quantile_grids(self) -> list[Floats]:
        grids = []
        for values, order in zip(self._quantities, self._orders, strict=True):
            weights = self.weights[order]
            scores = ndtri(np.clip(np.cumsum(weights) - weights / 2, 1e-12, 1 - 1e-12))
            grids.append(np.interp(_SCORE_GRID, scores, values[order]))
        return grids

    def covers_points(self, points: Floats) -> bool:
        """Return whether no point of high density is far outside the range of the pool."""
        margin = self.target.scale[:, None]
        low = self.points.min(axis=1, keepdims=True) - margin
        high = self.points.max(axis=1, keepdims=True) + margin
        outside = points[:, ((points < low) | (points > high)).any(axis=0)]
        return bool((self.problem.density(outside) < np.median(self._quantile_grids[-1])).all())

    def compute_scores(self, points: Floats) -> Floats:
        """Return the normal scores of the coordinates, log-likelihood and log density, as rows."""
        quantities = np.nan_to_num(self._compute_quantities(points), nan=-np.inf)
        pairs = zip(quantities, self._quantile_grids, strict=True)
        return np.array([np.interp(*pair, _SCORE_GRID) for pair in pairs])

    def compute_features(self, points: Floats) -> Floats:
        """Return bounded statistics of `points[dim, k]`, each from 0 to 1, as `[k, count]`.

        They are each quantity's normal score and its square, and whether a point is on a bound or
        beyond the outermost quantiles.
        """
        scores = self.compute_scores(points) / MAX_SCORE
        is_extreme = (np.abs(scores[: len(points)]) >= 1).any(axis=0)
        return np.vstack([(scores + 1) / 2, scores**2, is_extreme]).T


def draw_weighted_points(
    problem: Problem, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return points `[dim, k]` on the natural scale, and their weights.

    They are exact draws if the model has them, and otherwise importance draws around its modes.
    """
    if isinstance(problem.model, HasExactDraws):
        return problem.model.generate_exact_draws(rng, count).T, np.full(count, 1 / count)
    modes = problem.modes.significant
    dim = problem.target.dim
    blocks = []
    for mode in modes:
        size = count // len(modes)
        radii = _PROPOSAL_WIDTH / np.sqrt(rng.chisquare(_PROPOSAL_DF, size) / _PROPOSAL_DF)
        blocks.append(mode.centre[:, None] + mode.axes @ rng.standard_normal((dim, size)) * radii)
    u = np.hstack(blocks)
    log_proposals = [
        -(_PROPOSAL_DF + dim)
        / 2
        * np.log1p((mode.compute_distance(u) / _PROPOSAL_WIDTH) ** 2 / _PROPOSAL_DF)
        - np.linalg.slogdet(mode.axes)[1]
        for mode in modes
    ]
    log_weights = problem.modes.compute_log_density(u) - logsumexp(log_proposals, axis=0)
    weights = np.exp(log_weights - logsumexp(log_weights))
    return problem.transform.natural(u[:, weights > 0]), weights[weights > 0]
