"""The integral, against posteriors whose moments are known exactly."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from mcparity.models.density import BatchDensity
from mcparity.models.modes import find_modes
from mcparity.validation.reference.quadrature import integrate_density
from mcparity.validation.thresholds import INTEGRAL_MAX_ERROR

LINE = [[-np.inf], [np.inf]]
PLANE = [[-np.inf] * 2, [np.inf] * 2]


def integrate_function(function, bounds):
    def evaluate_batch(points, _, out):
        out[:] = function(*points)

    density = BatchDensity(evaluate_batch, np.empty(0), None)
    rng = np.random.default_rng(0)
    initial_points = rng.uniform(0, 1, (len(bounds[0]), 900))
    if not np.isfinite(bounds).any():
        initial_points = 60 * initial_points - 30
    modes = find_modes(density, np.array(bounds), initial_points)
    result = integrate_density(partial(modes.transform.log_density, density), modes.all, rng)
    return modes.transform.natural(result.unconstrained_points), result.error


def compute_bimodal_log_density(x):
    return np.logaddexp(
        np.log(0.3) + stats.norm.logpdf(x, -20, 0.1), np.log(0.7) + stats.norm.logpdf(x, 15, 2)
    )


@pytest.mark.parametrize(
    ("function", "bounds", "mean", "sd"),
    [
        (stats.beta(0.5, 3).logpdf, [[0], [1]], 1 / 7, stats.beta(0.5, 3).std()),
        (stats.expon.logpdf, [[0], [np.inf]], 1, 1),
        (compute_bimodal_log_density, LINE, 4.5, 16.126),
        (lambda a, b: -0.5 * a**2 - 0.5 * ((b - a) / 1e-4) ** 2, PLANE, 0, 1),
        (lambda a, b: -0.5 * (a / 3) ** 2 - 0.5 * ((b - a**2) / 0.3) ** 2, PLANE, 9, 12.731),
        (lambda a, b: np.where(a < b, -0.5 * (a**2 + b**2), -np.inf), PLANE, 0.5642, 0.8256),
    ],
    ids=[
        "a pole",
        "mass at a bound",
        "two modes",
        "collinear",
        "a thin banana",
        "a hard constraint",
    ],
)
def test_the_last_coordinate_has_its_exact_moments(function, bounds, mean, sd):
    points, error = integrate_function(function, bounds)
    assert error < INTEGRAL_MAX_ERROR
    assert points[-1].mean() == pytest.approx(mean, abs=2e-3 * sd)
    assert points[-1].std() == pytest.approx(sd, rel=3e-3)


@pytest.mark.slow
def test_an_unresolved_ridge_has_a_large_error_estimate():
    _, error = integrate_function(
        lambda a, b: -0.5 * (a / 10) ** 2 - 0.5 * ((b - a**2) / 0.1) ** 2, PLANE
    )
    assert error > INTEGRAL_MAX_ERROR
