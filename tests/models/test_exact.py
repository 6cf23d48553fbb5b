"""The test posteriors. |z| > 5 has a chance of 6e-7, for each of under 2,000 statistics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcparity.inputs.cases import resolve_single_case
from mcparity.models.exact.catalog import POSTERIORS
from mcparity.models.protocols import get_pymc_graph
from mcparity.models.transform import Transform, pull_back_gradient

SPECS = [*POSTERIORS, "eight-schools[centred=false]", "skewed[dim=12]", "student[df=1,dim=2]"]


def draw_exact_points(spec, count=100_000):
    model = resolve_single_case(spec, None).model
    return model, model.generate_exact_draws(np.random.default_rng(1), count).T.copy()


def compute_z_score(values, expected=0.0):
    return (values.mean(axis=-1) - expected) / values.std(axis=-1) * np.sqrt(values.shape[-1])


def compute_stein_z(model, points):
    """E[f' + f g] = 0 for a gradient g. Each f is damped where that gradient is unbounded."""
    transform = Transform(model.bounds)
    u = transform.unconstrained(points)
    gradient = model.get_density().with_gradient(points)[1]
    pull_back_gradient(transform.bounds, u, gradient)
    spread = np.ptp(np.quantile(u, [0.25, 0.75], axis=1), axis=0)[:, None]
    t = (u - np.median(u, axis=1, keepdims=True)) / spread
    damping = np.exp(-(t**2))
    scaled_gradient = spread * gradient
    coordinate_z = [
        compute_z_score(damping * (scaled_gradient - 2 * t)),
        compute_z_score(damping * (1 + t * (scaled_gradient - 2 * t))),
    ]
    # If coordinates are strongly dependent, only their sum has power.
    mean_square = np.mean(t**2, axis=0)
    joint_z = compute_z_score(
        np.exp(-mean_square) * (np.sum(1 + t * scaled_gradient, axis=0) - 2 * mean_square)
    )
    return max(np.abs(coordinate_z).max(), abs(joint_z))


@pytest.mark.parametrize("spec", SPECS)
def test_exact_draws_satisfy_steins_identities_and_overdispersed_ones_do_not(spec):
    model, points = draw_exact_points(spec)
    assert compute_stein_z(model, points) < 5
    transform = Transform(model.bounds)
    assert compute_stein_z(model, transform.natural(1.1 * transform.unconstrained(points))) > 5


@pytest.mark.parametrize(
    ("spec", "statistic", "expected"),
    [
        ("gaussian", lambda x: x[2] * x[5], 0.8**3),
        ("scaled", lambda x: x[0] ** 2, 1000**-0.5),
        ("scaled", lambda x: x[99] ** 2, 1000**0.5),
        ("banana", lambda x: x[0] ** 2, 100),
        ("banana", lambda x: x[1] ** 2, 19),
        ("rosenbrock", lambda x: x[34] ** 2, 2),
        ("rosenbrock", lambda x: x[35] ** 2, 10.1),
        ("funnel", lambda x: x[0] < -5, 0.04779),
        ("student", lambda x: x[4] < 2.353363, 0.95),
        ("mixture", lambda x: x[3], 0.3 * 6),
        ("bimodal", lambda x: x[0], 1.0),
        ("bimodal", lambda x: x[49] ** 2, 0.75 + 0.25 * 0.36),
        ("donut", lambda x: np.hypot(*x), 2.6 + 0.033 / 2 / 2.6),
        ("eight-schools", lambda x: x[1], 3.598),
    ],
)
def test_exact_draws_have_the_known_moments(spec, statistic, expected):
    assert abs(compute_z_score(statistic(draw_exact_points(spec)[1]), expected)) < 5


def test_the_ill_conditioned_normal_has_its_condition_number():
    model, _ = draw_exact_points("ill-conditioned", 1)
    assert np.linalg.cond(model.get_density().with_gradient(np.eye(100))[1]) == pytest.approx(
        1e5, 1e-3
    )


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.slow
def test_the_density_and_its_gradient_match_the_pymc_twin(spec):
    model, points = draw_exact_points(spec, 12)
    graph = get_pymc_graph(model)
    expected = graph.interpret_graph(graph.value_and_gradient, points)
    log_densities, gradient = model.get_density().with_gradient(points)
    assert np.ptp(log_densities - expected[0]) < 1e-7
    assert gradient == pytest.approx(expected[1:], rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("name", POSTERIORS)
@given(values=st.lists(st.floats(), min_size=3, max_size=3))
def test_a_density_is_never_nan_and_its_terms_add_up(name, values):
    model = resolve_single_case(name, None).model
    point = np.resize(values, (len(model.names), 1))
    (total,), (prior,), (likelihood,) = (
        model.get_density(t)(point) for t in ("posterior", "prior", "likelihood")
    )
    assert total < np.inf
    if total > -1e100:
        assert prior + likelihood == pytest.approx(total)
