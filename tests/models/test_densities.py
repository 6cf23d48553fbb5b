"""The hand-written densities, against plain formulas and against their PyMC twins."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import log_softmax

from mcparity.models.bandit.trials import Trials
from mcparity.models.catalog import get_family
from mcparity.models.protocols import get_pymc_graph

SEEDS = st.integers(0, 2**32)


def generate_trials(rng, size, arms, blocks):
    choices = rng.integers(arms, size=size)
    outcomes = rng.normal(0, 3, size)
    block_indices = rng.integers(blocks, size=size)
    arm_names = tuple(map(str, range(arms)))
    block_names = tuple(map(str, range(blocks)))
    return Trials(choices, outcomes, block_indices, arm_names, block_names)


def compute_expected_log_likelihood(trials, rate, temperature, initial):
    values = np.full((len(trials.block_names), len(trials.arms)), initial)
    total = 0.0
    for choice, outcome, block in zip(trials.choices, trials.outcomes, trials.blocks, strict=True):
        total += log_softmax(temperature * values[block])[choice]
        values[block, choice] += rate * (outcome - values[block, choice])
    return total


@given(SEEDS, st.integers(1, 300), st.integers(2, 5), st.integers(1, 4), st.integers(1, 37))
def test_the_bandit_matches_a_python_loop_at_any_batch_size(seed, size, arms, blocks, batch):
    rng = np.random.default_rng(seed)
    trials = generate_trials(rng, size, arms, blocks)
    points = np.array([rng.random(batch), np.exp(rng.uniform(-4, 6, batch))])
    actual = (
        get_family("bandit")
        .build_model(trials, {"initial_value": 0.7})
        .get_density("likelihood")(points)
    )
    for index in (0, -1):
        assert actual[index] == pytest.approx(
            compute_expected_log_likelihood(trials, *points[:, index], 0.7), 1e-10
        )


@given(SEEDS, st.integers(1, 300), st.integers(2, 4), st.integers(1, 4), st.integers(1, 37))
def test_the_bandits_gradient_matches_finite_differences_at_any_batch_size(
    seed, size, arms, blocks, batch
):
    rng = np.random.default_rng(seed)
    density = (
        get_family("bandit").build_model(generate_trials(rng, size, arms, blocks), {}).get_density()
    )
    points = np.array([rng.uniform(0.01, 0.99, batch), rng.uniform(0.01, 3, batch)])
    log_densities, gradient = density.with_gradient(points)
    assert log_densities == pytest.approx(density(points), 1e-12)
    for derivatives, shift in zip(gradient, 1e-6 * np.eye(2)[:, :, None], strict=True):
        differences = density(points + shift) - density(points - shift)
        assert derivatives == pytest.approx(differences / 2e-6, rel=1e-5, abs=1e-4)


@given(SEEDS, st.integers(2, 200), st.floats(-60, 60))
def test_the_normal_matches_scipy_at_any_scale(seed, size, exponent):
    rng = np.random.default_rng(seed)
    unit = 10.0**exponent
    values = unit * rng.normal(5, 2, size)
    mu, sigma = unit * rng.uniform(1, 8, 2)
    actual = (
        get_family("normal")
        .build_model(values, {})
        .get_density("likelihood")(np.array([[mu], [sigma]]))
    )
    assert actual[0] == pytest.approx(stats.norm.logpdf(values, mu, sigma).sum(), 1e-10, 1e-9)


@pytest.mark.parametrize(("name", "case"), [("normal", "tutorial"), ("bandit", "temperature")])
@given(point=st.tuples(st.floats(), st.floats()))
def test_a_density_is_never_nan_and_is_zero_outside_its_bounds(name, case, point):
    model = get_family(name).build_case(case, {}, None).model
    (value,) = model.get_density()(np.array(point)[:, None])
    assert value < np.inf
    if not np.all((model.bounds[0] <= point) & (point <= model.bounds[1])):
        assert value == -np.inf


@pytest.mark.parametrize("arms", [2, 4])
@pytest.mark.slow
def test_the_bandit_matches_pymc_with_interleaved_blocks(arms):
    rng = np.random.default_rng(arms)
    model = get_family("bandit").build_model(
        generate_trials(rng, 150, arms, 3), {"initial_value": 0.5}
    )
    points = np.array([rng.random(30), rng.exponential(1, 30)])
    assert np.ptp(model.get_density()(points) - get_pymc_graph(model).get_density()(points)) < 1e-9
    other = get_family("bandit").build_model(model.trials, {"initial_value": 0.0})
    assert np.ptp(other.get_density()(points) - get_pymc_graph(model).get_density()(points)) > 0.1


def test_per_trial_probabilities_multiply_to_the_likelihood():
    trials = generate_trials(np.random.default_rng(0), 80, 3, 2)
    point = np.array([0.3, 0.8])
    model = get_family("bandit").build_model(trials, {"initial_value": 1.0})
    rows = model.tabulate_observations(point)
    probabilities = [rows[f"probability_{arm}"][t] for t, arm in enumerate(rows["choice"])]
    assert np.log(probabilities).sum() == pytest.approx(
        model.get_density("likelihood")(point[:, None])[0]
    )
    assert rows["prediction_error"][0] == pytest.approx(trials.outcomes[0] - 1.0)


@pytest.mark.parametrize("arms", [2, 3])
@pytest.mark.slow
def test_the_pymc_bandit_matches_a_plain_scan(arms):
    """The PyMC model solves the delta rule in closed form, which is hard to audit by eye."""
    rng = np.random.default_rng(arms)
    rate, temperature = pt.dscalars(2)
    trials = generate_trials(rng, 90, arms, 3)

    def update_values(choice, outcome, block, values):
        logp = pt.special.log_softmax(temperature * values[block], axis=0)[choice]
        return values[block, choice].inc(rate * (outcome - values[block, choice])), logp

    sequences = [pt.as_tensor(a) for a in (trials.choices, trials.outcomes, trials.blocks)]
    initial_values = pt.as_tensor(np.full((3, arms), 0.5))
    _, log_likelihoods = pytensor.scan(
        update_values, sequences, [initial_values, None], return_updates=False
    )
    scanned = pytensor.function([rate, temperature], log_likelihoods.sum(), mode="FAST_COMPILE")
    points = np.array([rng.random(4), rng.exponential(1, 4)])
    graph = get_pymc_graph(get_family("bandit").build_model(trials, {"initial_value": 0.5}))
    assert graph.get_density("likelihood")(points) == pytest.approx(
        [float(scanned(*p)) for p in points.T]
    )
