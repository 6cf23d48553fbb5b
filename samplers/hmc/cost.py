"""The cost model of an HMC transition, with which warm-up trades gradients against other work."""

import math
from dataclasses import dataclass

ACCEPTANCE_RATES = (0.8, 0.85, 0.9, 0.93, 0.96)
_DEFAULT_LEAPFROG_STEPS = 4
# Approximate costs in nanoseconds.
_TRANSITION_COST = 8.0  # Per transition.
_COORDINATE_COST = 4.0  # Per coordinate of a transition.
_LEAPFROG_COST = 0.25  # Per coordinate of a leapfrog step.
_PRODUCT_COST = 4.0  # Per matrix product.
_ENTRY_COST = 0.045  # Per matrix entry of a product.


@dataclass(frozen=True)
class CostModel:
    dim: int
    gradient_cost: float

    def estimate_cost(self, rank: int, leapfrog_step_count: float) -> float:
        """Return the nanoseconds per transition, for a metric of `rank` (0 if diagonal)."""
        product_cost = 0.0
        if rank:
            product_cost = _PRODUCT_COST + _ENTRY_COST * self.dim * min(2 * rank, self.dim)
        step_cost = self.gradient_cost + _LEAPFROG_COST * self.dim + product_cost
        fixed_cost = _TRANSITION_COST + _COORDINATE_COST * self.dim + 2 * product_cost
        return fixed_cost + leapfrog_step_count * step_cost

    def is_metric_cheaper(self, rank: int, condition_number: float) -> bool:
        """Return whether a metric of `rank` costs less than a diagonal one.

        `condition_number` is what the diagonal metric leaves. Removing it divides the step count
        by its square root on a normal posterior, and by less where the curvature varies.
        """
        diagonal_step_count = _DEFAULT_LEAPFROG_STEPS * condition_number ** (1 / 3)
        diagonal_cost = self.estimate_cost(0, diagonal_step_count)
        return self.estimate_cost(rank, _DEFAULT_LEAPFROG_STEPS) < diagonal_cost

    def select_acceptance_rate(self, rank: int, leapfrog_step_count: float) -> float:
        """Return the most efficient of `ACCEPTANCE_RATES`, for a metric of `rank`.

        `leapfrog_step_count` is the trajectory length at the lowest rate. The rejection rate grows
        as the square of the step size, and each rejection repeats a draw.
        """

        def estimate_efficiency(rate: float) -> float:
            step_count = leapfrog_step_count * math.sqrt((1 - ACCEPTANCE_RATES[0]) / (1 - rate))
            return rate / (2 - rate) / self.estimate_cost(rank, step_count)

        return max(ACCEPTANCE_RATES, key=estimate_efficiency)
