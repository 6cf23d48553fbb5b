"""`eight-schools` (Rubin 1981), with the priors of Stan's case study on divergences."""

from typing import Any

import numpy as np

from mcparity.core import vector_math
from mcparity.core.arrays import Floats, Matrix, Vector, create_infinite_bounds
from mcparity.core.jit import inline_kernel_step
from mcparity.core.names import format_element_names
from mcparity.models.exact.posterior import ExactPosterior, sample_inverse_cdf

EFFECTS = np.array([28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])
STANDARD_ERRORS = np.array([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])
PRIOR_SCALE = 5.0  # Scale of mu's normal prior, and of tau's half-Cauchy prior.


@inline_kernel_step
def evaluate_eight_schools(x: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
    """This posterior has a prior, so the kernel takes all of `data`, with the term weights."""
    prior_weight = data[0]
    likelihood_weight = data[1]
    is_centred = data[-1] > 0
    for j in range(len(out)):
        mu = x[0, j] / PRIOR_SCALE
        tau = x[1, j] / PRIOR_SCALE
        out[j] = -0.5 * mu**2 - vector_math.log(1.0 + tau**2)
        out[j] = prior_weight * (out[j] - (8.0 * vector_math.log(x[1, j]) if is_centred else 0.0))
        gradient[0, j] = -mu / PRIOR_SCALE
        gradient[1, j] = -2.0 * tau / (1.0 + tau**2) / PRIOR_SCALE
    for school in range(8):
        i = 2 + school
        effect = EFFECTS[school]
        precision = STANDARD_ERRORS[school] ** -2
        for j in range(len(out)):
            mu = x[0, j]
            tau = x[1, j]
            z = (x[i, j] - mu) / tau if is_centred else x[i, j]
            residual = effect - (x[i, j] if is_centred else mu + tau * z)
            out[j] -= 0.5 * (prior_weight * z**2 + likelihood_weight * precision * residual**2)
            theta_gradient = precision * residual
            gradient[0, j] += z / tau if is_centred else theta_gradient
            gradient[1, j] += (z**2 - 1.0) / tau if is_centred else theta_gradient * z
            gradient[i, j] = theta_gradient - z / tau if is_centred else theta_gradient * tau - z
    for j in range(len(out)):
        out[j] = out[j] if x[1, j] > 0 else -np.inf


def create_eight_schools(centred: bool = True) -> ExactPosterior:
    def add_pymc_variables(pm: Any) -> None:
        mu = pm.Normal("mu", 0.0, PRIOR_SCALE)
        tau = pm.HalfCauchy("tau", PRIOR_SCALE)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:
            theta = mu + tau * pm.Normal("z", shape=8)
        pm.Normal("y", theta, STANDARD_ERRORS, observed=EFFECTS)

    def generate_draws(rng: np.random.Generator, count: int) -> Floats:
        points = _draw_centred_points(rng, count)
        effects = points[2:]
        if not centred:
            effects = _standardise_effects(points)
        return np.vstack([points[:2], effects]).T

    bounds = create_infinite_bounds(10)
    bounds[0, 1] = 0.0
    if centred:
        parameter_name = "theta"
        test_quantity_name = "z"
        compute_test_quantities = _standardise_effects
    else:
        parameter_name = "z"
        test_quantity_name = "theta"
        compute_test_quantities = _centre_effects
    return ExactPosterior(
        "mu ~ N(0, 5), tau ~ half-Cauchy(5), theta = mu + tau z ~ N(mu, tau), y ~ N(theta, sigma)",
        ["mu", "tau", *format_element_names(parameter_name, (8,))],
        evaluate_eight_schools,
        [centred],
        generate_draws,
        add_pymc_variables,
        bounds,
        data={"y": EFFECTS, "sigma": STANDARD_ERRORS},
        has_prior=True,
        compute_test_quantities=compute_test_quantities,
        test_quantity_names=format_element_names(test_quantity_name, (8,)),
    )


def _standardise_effects(points: Floats) -> Floats:
    return np.asarray((points[2:] - points[0]) / points[1])


def _centre_effects(points: Floats) -> Floats:
    return np.asarray(points[0] + points[1] * points[2:])


def _draw_centred_points(rng: np.random.Generator, count: int) -> Floats:
    """Draw tau from its tabulated marginal, then mu and theta from their normal conditionals."""

    def condition_on_tau(angle: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        tau = PRIOR_SCALE * np.tan(angle)  # An angle is uniform under the half-Cauchy prior.
        weights = 1 / (STANDARD_ERRORS[:, None] ** 2 + tau**2)
        precision = weights.sum(axis=0) + PRIOR_SCALE**-2
        return tau, weights, precision, EFFECTS @ weights / precision

    grid = np.linspace(0, np.pi / 2, 20_001)[:-1]
    _, weights, precision, mean = condition_on_tau(grid)
    quadratic_form = EFFECTS**2 @ weights - precision * mean**2
    log_densities = 0.5 * (np.log(weights).sum(axis=0) - np.log(precision) - quadratic_form)
    tau, weights, precision, mean = condition_on_tau(
        sample_inverse_cdf(grid, log_densities, rng, count)
    )
    mu = rng.normal(mean, precision**-0.5)
    shrinkage = tau**2 * weights
    theta = rng.normal(
        mu + shrinkage * (EFFECTS[:, None] - mu), STANDARD_ERRORS[:, None] * np.sqrt(shrinkage)
    )
    return np.vstack([mu, tau, theta])
