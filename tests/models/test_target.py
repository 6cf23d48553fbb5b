"""The target interface: its gradient, its terms, JAX, and the unconstrained scale."""

import numba
import numpy as np
import pymc as pm
import pytest

import mcparity
from benchmarks.zoo.wrong_samplers import correct
from mcparity.inputs.cases import resolve_single_case
from mcparity.samplers.protocol import Problem


def create_pymc_model():
    with pm.Model() as model:
        mu = pm.Normal(
            "mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1]
        )
        sigma = pm.HalfNormal("sigma", 2)
        share = pm.Beta("share", 2, 3)
        pm.Normal("y", mu[0] + share * mu[1], sigma, observed=[0.3, 1.4, -0.2, 2.0])
    return model


MODELS = {
    "normal": ("normal", "tiny"),
    "bandit": ("bandit", "temperature"),
    "skewed": ("skewed", None),
    "eight-schools": ("eight-schools", None),
    "pymc": (create_pymc_model, None),
    "density": (mcparity.Density(lambda x: 2 * np.log(x[0]) - x @ x, 2, lower=[0, -np.inf]), None),
}


@pytest.fixture(
    scope="module",
    params=[
        "normal",
        "bandit",
        "skewed",
        "eight-schools",
        pytest.param("pymc", marks=pytest.mark.slow),
        "density",
    ],
)
def problem(request):
    return Problem.from_model(resolve_single_case(*MODELS[request.param]).model)


@pytest.fixture(params=["natural", "unconstrained"])
def target_and_point(problem, request):
    """A target, and a point in its typical set."""
    if request.param == "unconstrained":
        problem = problem.to_unconstrained()
    return problem.target.copy(), problem.modes.draw_starts(1, np.random.default_rng(0))[0]


def test_the_gradient_matches_finite_differences_and_is_counted(target_and_point):
    target, x = target_and_point
    log_density, gradient = target.log_density_and_gradient(x)
    assert list(target.call_counts[:2]) == [1, 1]
    shifts = np.diag(1e-6 * target.scale)
    differences = [
        target.log_density(x + shift) - target.log_density(x - shift) for shift in shifts
    ]
    assert log_density == pytest.approx(target.log_density(x))
    assert gradient == pytest.approx(differences / (2e-6 * target.scale), rel=1e-4, abs=1e-5)
    assert np.array_equal(target.gradient(x), gradient)


def test_the_prior_and_the_likelihood_add_up(target_and_point):
    target, x = target_and_point
    assert target.log_prior(x) + target.log_likelihood(x) == pytest.approx(target.log_density(x))


@pytest.mark.slow
def test_jax_traces_the_same_density_and_gradient(target_and_point):
    jax = pytest.importorskip("jax")
    target, x = target_and_point
    log_density, gradient = jax.jit(jax.value_and_grad(target.jax_log_density))(x)
    assert float(log_density) == pytest.approx(target.log_density(x))
    assert np.asarray(gradient) == pytest.approx(target.gradient(x), rel=1e-5, abs=1e-6)


def test_outside_the_support_the_gradient_is_zero(problem):
    target = problem.target
    log_density, gradient = target.log_density_and_gradient(
        np.fmin(np.fmax(target.lower - 1, -9), 9)
    )
    assert log_density == -np.inf
    assert not gradient.any()


@pytest.mark.parametrize("name", ["bandit", "pymc"])
@pytest.mark.slow
def test_target_methods_give_the_same_values_in_numba(name):
    def evaluate_all_methods(target, x):
        log_density, gradient = target.log_density_and_gradient(x)
        return (
            log_density,
            gradient[1],
            target.gradient(x)[0],
            target.log_prior(x),
            target.log_likelihood(x),
        )

    problem = Problem.from_model(resolve_single_case(*MODELS[name]).model).to_unconstrained()
    target = problem.target
    x = problem.modes.centre + 0.1
    assert numba.njit(evaluate_all_methods)(target, x) == pytest.approx(
        evaluate_all_methods(target, x)
    )


@pytest.mark.slow
def test_numba_code_reads_the_names_and_compiles_once_for_all_dimensions():
    look_up_names = numba.njit(lambda target: (target.names.index("x[1]"), target.names[-1]))
    results = [
        look_up_names(Problem.from_model(resolve_single_case(spec, None).model).target)
        for spec in ("banana", "student")
    ]
    assert results == [(1, "x[1]"), (1, "x[4]")]
    assert len(look_up_names.signatures) == 1


@pytest.mark.slow
def test_the_unconstrained_target_includes_the_jacobian():
    def sample_unconstrained(target, start, steps, rng):
        assert np.isinf([target.lower, target.upper]).all()
        return correct(target, start, steps, rng)

    sample_unconstrained.unconstrained = True
    (run,) = mcparity.validate("bandit", sample_unconstrained, case="tiny").runs
    assert run.verdict == "pass"
    assert 0 < run.parameters["learning_rate"].mean < 1
