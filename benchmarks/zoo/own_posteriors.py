"""Samplers for custom posteriors that would expose a missing check or an imprecise reference.

Each generates its draws directly, so a correct one is exact and a faulty one has exactly one flaw.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])  # The eight schools (Rubin 1981).
STANDARD_ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def create_normal_model(dim):
    with pm.Model() as model:
        pm.Normal("x", shape=dim)
    return model


def independent(target, start, steps, rng):
    return rng.standard_normal((steps, target.dim))


def invents_a_correlation(target, start, steps, rng):
    x = independent(target, start, steps, rng)
    x[:, -1] = 0.2 * x[:, -2] + np.sqrt(1 - 0.2**2) * x[:, -1]
    return x


def shares_a_magnitude(target, start, steps, rng):
    """Uncorrelated, with the right marginals. In a fifth of the draws, two differ in sign alone."""
    x = independent(target, start, steps, rng)
    x[:, -1] = np.where(rng.random(steps) < 0.2, np.abs(x[:, 3]) * np.sign(x[:, -1]), x[:, -1])
    return x


def ties_three_signs(target, start, steps, rng):
    """Every pair is independent, and so is the log density."""
    x = independent(target, start, steps, rng)
    x[:, -1] = np.abs(x[:, -1]) * np.sign(x[:, 1] * x[:, 2])
    return x


def create_cauchy_model():
    with pm.Model() as model:
        pm.Cauchy("x", 0, 1, shape=2)
    return model


def independent_cauchys(target, start, steps, rng):
    return rng.standard_cauchy((steps, 2))


def cauchys_of_one_sign(target, start, steps, rng):
    x = independent_cauchys(target, start, steps, rng)
    x[:, 1] = np.copysign(x[:, 1], x[:, 0])
    return x


def resampled_particles(target, start, steps, rng):
    x = rng.uniform(-6, 6, (steps, target.dim))
    weights = np.exp(-np.sum(x**2, axis=1) / 2)
    return x[rng.choice(steps, steps, p=weights / weights.sum())]


def resampled_and_moved(target, start, steps, rng):
    """Apply a small move that leaves the posterior invariant, so that no particles coincide."""
    x = resampled_particles(target, start, steps, rng)
    return 0.99 * x + np.sqrt(1 - 0.99**2) * rng.standard_normal(x.shape)


def create_mixture_model(dim=4, share=0.3, centre=5.0, sd=1.0):
    with pm.Model() as model:
        x = pm.Flat("x", shape=dim)
        first_component = np.log(1 - share) - pt.sum(x**2) / 2
        second_component = np.log(share) - dim * np.log(sd) - pt.sum(((x - centre) / sd) ** 2) / 2
        pm.Potential("mixture", pt.logaddexp(first_component, second_component))
    return model


def both_modes(target, start, steps, rng, share=0.3, centre=5.0, sd=1.0):
    x = independent(target, start, steps, rng)
    return np.where(rng.random((steps, 1)) < share, centre + sd * x, x)


def create_eight_schools_model():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, STANDARD_ERRORS, observed=EFFECTS)
    return model


def schools_by_table(target, start, steps, rng, min_tau=0.0):
    """Draw tau by inverting its tabulated marginal CDF. Conditional on tau, the rest is normal."""

    def condition_on_tau(tau):
        weights = 1 / (STANDARD_ERRORS**2 + tau[:, None] ** 2)
        precision = weights.sum(axis=1) + 1 / 5**2
        return weights, weights @ EFFECTS / precision, precision

    grid = np.linspace(min_tau, 150, 100_001)[1:]
    weights, mean, precision = condition_on_tau(grid)
    log_p = np.log(weights).sum(axis=1) - weights @ EFFECTS**2 + precision * mean**2
    cdf = np.cumsum(np.exp(log_p / 2) / np.sqrt(precision) / (1 + (grid / 5) ** 2))
    tau = np.interp(rng.random(steps), np.append(0, cdf / cdf[-1]), np.append(min_tau, grid))
    _, mean, precision = condition_on_tau(tau)
    mu = rng.normal(mean, precision**-0.5)
    shrinkage = tau[:, None] ** 2 / (tau[:, None] ** 2 + STANDARD_ERRORS**2)
    theta = rng.normal(
        mu[:, None] + shrinkage * (EFFECTS - mu[:, None]), STANDARD_ERRORS * shrinkage**0.5
    )
    return np.column_stack([mu, tau, theta])


@dataclass(frozen=True)
class PosteriorEntry:
    model: Callable
    sampler: Callable
    options: dict = field(default_factory=dict)


CORRECT_ENTRIES = {
    "independent_in_30_dimensions": PosteriorEntry(partial(create_normal_model, 30), independent),
    "independent_cauchys": PosteriorEntry(create_cauchy_model, independent_cauchys),
    "resampled_particles": PosteriorEntry(partial(create_normal_model, 2), resampled_particles),
    "resampled_and_moved": PosteriorEntry(partial(create_normal_model, 2), resampled_and_moved),
    "both_modes": PosteriorEntry(create_mixture_model, both_modes),
    "exact_in_a_funnel": PosteriorEntry(create_eight_schools_model, schools_by_table),
}
FAULTY_ENTRIES = {
    "invents_a_correlation": PosteriorEntry(
        partial(create_normal_model, 30), invents_a_correlation
    ),
    "shares_a_magnitude": PosteriorEntry(partial(create_normal_model, 30), shares_a_magnitude),
    "ties_three_signs": PosteriorEntry(partial(create_normal_model, 30), ties_three_signs),
    "cauchys_of_one_sign": PosteriorEntry(create_cauchy_model, cauchys_of_one_sign),
    "misses_a_mode": PosteriorEntry(create_mixture_model, independent),
    "misweighs_the_modes": PosteriorEntry(create_mixture_model, partial(both_modes, share=0.33)),
    "misses_the_neck": PosteriorEntry(
        create_eight_schools_model, partial(schools_by_table, min_tau=0.15), {"tolerance": 0.1}
    ),
}
