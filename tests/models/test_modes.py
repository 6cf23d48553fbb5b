import numpy as np
import pytest

import mcparity
from mcparity.models.catalog import get_family
from mcparity.models.density import BatchDensity
from mcparity.models.modes import ImproperError, find_modes
from mcparity.samplers.protocol import Problem


def find_function_modes(function, dim):
    def evaluate_batch(points, _, out):
        out[:] = function(*points)

    initial_points = np.random.default_rng(0).normal(0, 3, (dim, 500))
    return find_modes(
        BatchDensity(evaluate_batch, np.empty(0), None),
        np.outer([-np.inf, np.inf], np.ones(dim)),
        initial_points,
    )


def test_the_scale_is_right_on_a_badly_scaled_collinear_posterior():
    modes = find_function_modes(
        lambda a, b: -0.5 * (a / 1e4) ** 2 - 0.5 * ((b - 1e-7 * a) / 1e-6) ** 2, 2
    )
    assert modes.scale == pytest.approx([1e4, 1e-3], rel=0.3)


@pytest.mark.slow
def test_both_modes_are_found_and_starts_avoid_the_one_without_mass():
    modes = Problem.from_model(get_family("bandit").build_case("two-modes", {}, None).model).modes
    assert len(modes.all) == 2
    assert modes.draw_starts(64, np.random.default_rng(0)).max() < 0.01


@pytest.mark.parametrize(
    "function",
    [lambda a, b: -((a + b) ** 2), lambda a, b: -(a**2) - np.logaddexp(0, -b)],
    ids=["a flat ridge", "a plateau"],
)
def test_an_improper_posterior_is_refused(function):
    with pytest.raises(ImproperError):
        find_function_modes(function, 2)


@pytest.mark.slow
def test_the_neck_of_a_funnel_is_not_taken_for_an_improper_posterior():
    def compute_funnel_log_density(log_tau, mu, *groups):
        spread = np.sum((np.array(groups) - mu) ** 2, axis=0) * np.exp(-2 * log_tau)
        data = np.sum((np.array(groups) - 1) ** 2, axis=0) / 100
        return -0.5 * (spread + data + mu**2 + np.exp(2 * log_tau)) - 5 * log_tau

    assert find_function_modes(compute_funnel_log_density, 8).scale.min() > 1e-6


def find_normal_mode(sd=1.0, **bounds):
    model = mcparity.Density(lambda x: -0.5 * ((x[0] - 3) / sd) ** 2, 1, **bounds).create_model()
    return find_modes(model.get_density(), model.bounds, model.get_initial_points())


@pytest.mark.parametrize("bounds", [{"lower": -1e11}, {"lower": 0, "upper": 1e30}])
def test_mode_is_found_far_from_a_large_bound(bounds):
    modes = find_normal_mode(**bounds)
    assert modes.centre == pytest.approx([3], abs=0.4)
    assert modes.scale == pytest.approx([1], abs=0.1)


@pytest.mark.parametrize(
    "options", [{"upper": 1e14}, {"lower": -1e20, "upper": 1e20}, {"lower": -1e6, "sd": 1e-8}]
)
def test_bound_that_leaves_the_posterior_unresolved_is_refused(options):
    with pytest.raises(mcparity.InputError, match="Remove the bound"):
        find_normal_mode(**options)
