"""A test that bounded contrasts have mean 0, which may be repeated as often as they grow.

For independent d >= -1 of mean 0, and a bet b from 0 to 1, exp(b sum(d) + (b + log(1 - b))
sum(d^2)) is a supermartingale (Fan, Grama and Liu 2015). By Ville's inequality it ever reaches
1 / alpha with a chance of alpha at most. No normal approximation enters.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri

from mcparity.core.arrays import Floats
from mcparity.validation.thresholds import SIGNIFICANT_Z

_BET_FRACTIONS = np.array([0.03, 0.06, 0.12, 0.25, 0.5, 0.75])


@dataclass(frozen=True)
class ContrastSums:
    """Sums and sums of squares of contrasts in [-1, 1], over independent replicates."""

    values: Floats
    squares: Floats

    @classmethod
    def from_contrasts(cls, contrasts: Floats) -> "ContrastSums":
        return cls(contrasts.sum(axis=0), np.square(contrasts).sum(axis=0))

    @classmethod
    def from_pairs(cls, factors: Floats, weights: Floats) -> "ContrastSums":
        """Sum the weighted products of each column pair of `factors[draw, replicate, column]`."""
        values = sum(w * x.T @ x for w, x in zip(weights, factors, strict=True))
        products = (factors[:, None] * factors).reshape(-1, factors.shape[2])
        scales = np.outer(weights, weights).repeat(factors.shape[1])[:, None]
        return cls(np.asarray(values), (scales * products).T @ products)

    def __getitem__(self, index: Any) -> "ContrastSums":
        return ContrastSums(self.values[index], self.squares[index])

    def __add__(self, other: "ContrastSums") -> "ContrastSums":
        return ContrastSums(self.values + other.values, self.squares + other.squares)

    @property
    def z(self) -> Floats:
        return np.asarray(self.values / np.sqrt(np.maximum(self.squares, 1e-12)))

    def is_rejected(self, false_alarm: float) -> np.ndarray:
        """Return which means are nonzero, at an anytime-valid family-wise rate `false_alarm`."""
        gains = np.multiply.outer(np.r_[_BET_FRACTIONS, -_BET_FRACTIONS], self.values)
        costs = np.multiply.outer(
            np.tile(_BET_FRACTIONS + np.log1p(-_BET_FRACTIONS), 2), self.squares
        )
        log_evidence = logsumexp(gains + costs, axis=0) - np.log(len(gains))
        return np.asarray(log_evidence >= np.log(max(self.values.size, 1) / false_alarm))

    def is_suspicious(self, false_alarm: float) -> np.ndarray:
        """Return which z-scores are extreme now, at a nominal family-wise rate `false_alarm`."""
        return np.asarray(np.abs(self.z) > -ndtri(false_alarm / 2 / max(self.values.size, 1)))


def compute_log_e_value(
    values: Floats, lower_bound: float, sd: float, planned_counts: tuple[int, ...]
) -> float:
    """Return the log e-value against the hypothesis that independent `values` have mean <= 0.

    For a bet b from 0 to -1 / `lower_bound`, the product of 1 + b x is a supermartingale under
    that hypothesis, so it ever reaches 1 / alpha with a chance of alpha at most.

    Parameters
    ----------
    values
        Each is at least `lower_bound`, which is negative.
    sd, planned_counts
        They set the bets, and so only the power. They must not depend on `values`. Each bet is
        optimal for a mean that is just significant at one of the counts.
    """
    bets = SIGNIFICANT_Z / (max(sd, 1e-12) * np.sqrt(planned_counts))
    bets = np.minimum(bets, -0.95 / lower_bound)
    log_products = np.log1p(np.outer(bets, values)).sum(axis=1)
    return float(logsumexp(log_products) - np.log(len(bets)))
