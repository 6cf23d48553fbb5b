"""Rival and group densities, against a Python loop, finite differences and their PyMC twins."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, ndtr

import mcparity
from mcparity.core import vector_math
from mcparity.models.bandit.trials import Trials
from mcparity.models.catalog import get_family
from mcparity.models.protocols import get_pymc_graph

BANDIT = get_family("bandit")
FREE_OPTIONS = {"learning_rates": 2, "stickiness": "free", "bias": "free", "initial_value": "free"}
FIXED_OPTIONS = {"stickiness": 0.7, "bias": -0.4, "inverse_temperature": 1.3, "initial_value": 0.5}
OPTIONS = st.sampled_from(
    [{}, FREE_OPTIONS, FIXED_OPTIONS, *({key: value} for key, value in FREE_OPTIONS.items())]
)
SEEDS = st.integers(0, 2**32)


def generate_trials(rng, size, arms=None):
    """Generate interleaved blocks that offer all arms or a subset. -1 marks an empty position."""
    arms = arms or int(rng.integers(2, 6))
    permutations = rng.permuted(np.tile(np.arange(arms), (size, 1)), axis=1)
    offered = permutations[:, : rng.integers(2, arms + 1)]
    choices = offered[np.arange(size), rng.integers(offered.shape[1], size=size)]
    offered = np.where(
        (rng.random(offered.shape) < 0.1) & (offered != choices[:, None]), -1, offered
    )
    outcomes = rng.normal(0, 2, size)
    blocks = rng.integers(3, size=size)
    trials = Trials(
        choices, outcomes, blocks, tuple("abcde"[:arms]), tuple("xyz"), offered, has_sides=True
    )
    if rng.random() < 0.6:
        return trials
    return replace(trials, offered=None, has_sides=False)


def compute_expected_log_likelihoods(trials, parameters):
    values = np.full((3, len(trials.arms)), parameters["initial_value"])
    last_choices = [None] * 3
    log_likelihoods = []
    for choice, outcome, block, offered in zip(
        trials.choices, trials.outcomes, trials.blocks, trials.offered_arms, strict=True
    ):
        logits = np.full(len(trials.arms), -np.inf)
        for arm in offered[offered >= 0]:
            logits[arm] = parameters["inverse_temperature"] * values[block, arm]
            stickiness = parameters["stickiness"] * (arm == last_choices[block])
            bias = parameters["bias"] * (arm == offered[0])
            logits[arm] += stickiness + bias
        log_likelihoods.append(log_softmax(logits)[choice])
        error = outcome - values[block, choice]
        last_choices[block] = choice
        if "learning_rate" in parameters:
            rate = parameters["learning_rate"]
        elif error > 0:
            rate = parameters["learning_rate_gain"]
        else:
            rate = parameters["learning_rate_loss"]
        values[block, choice] += rate * error
    return np.array(log_likelihoods)


def get_parameter_values(model, point):
    return model.priors.fixed_values | dict(zip(model.names, point, strict=True))


def assert_gradient(density, points):
    shifts = 1e-6 * np.eye(len(points))[:, :, None]
    differences = density(points[:, None] + shifts) - density(points[:, None] - shifts)
    log_densities, gradient = density.with_gradient(points)
    assert log_densities == pytest.approx(density(points), 1e-12)
    # Two learning rates have kinks, and a difference may straddle one.
    assert np.mean(np.isclose(gradient, differences / 2e-6, rtol=1e-4, atol=1e-3)) > 0.99


@given(SEEDS, OPTIONS, st.integers(1, 300), st.integers(1, 37))
def test_a_rival_matches_a_python_loop_and_finite_differences(seed, options, size, batch):
    rng = np.random.default_rng(seed)
    model = BANDIT.build_model(generate_trials(rng, size), options)
    points = rng.uniform(0.02, 0.98, (len(model.names), batch))
    expected = compute_expected_log_likelihoods(
        model.trials, get_parameter_values(model, points[:, -1])
    )
    assert model.get_density("likelihood")(points)[-1] == pytest.approx(
        expected.sum(), 1e-10, 1e-10
    )
    assert model.compute_log_likelihoods(points)[:, -1] == pytest.approx(expected, abs=1e-10)
    rows = model.tabulate_observations(points[:, -1])
    probabilities = [rows[f"probability_{arm}"][t] for t, arm in enumerate(rows["choice"])]
    assert np.log(probabilities) == pytest.approx(expected, abs=1e-10)
    assert_gradient(model.get_density(), points)


def generate_group(rng, options, subjects=3):
    arms = [2, None, None, 2][:subjects]
    data = {f"s{i}": generate_trials(rng, int(rng.integers(1, 150)), n) for i, n in enumerate(arms)}
    return BANDIT.build_group(data, options | {"group": True})


@given(SEEDS, OPTIONS, st.sampled_from(["default", "hbayesdm"]), st.integers(1, 21))
def test_a_heterogeneous_group_matches_a_python_loop_and_finite_differences(
    seed, options, priors, batch
):
    rng = np.random.default_rng(seed)
    model = generate_group(rng, options | {"priors": priors}, 4)
    points = 0.5 * model.population.draw_points(4, rng, batch) + 1e-3
    subject_points = zip(
        model.subjects.values(),
        model.population.compute_subject_values(points[:, -1]).T,
        strict=True,
    )
    expected = sum(
        compute_expected_log_likelihoods(subject.trials, get_parameter_values(subject, point)).sum()
        for subject, point in subject_points
    )
    assert model.get_density("likelihood")(points)[-1] == pytest.approx(expected, 1e-9)
    assert_gradient(model.get_density(), points)


@given(SEEDS, OPTIONS)
def test_the_centring_changes_the_density_by_its_jacobian_alone(seed, options):
    rng = np.random.default_rng(seed)
    model = generate_group(rng, options)
    centring = model.approximation.centring
    points = model.approximation.draw_points(5, rng)
    natural = centring.to_model_coordinates(points)
    sigma = model.population.split_points(points)[1]
    assert centring.to_sampler_coordinates(natural) == pytest.approx(points, abs=1e-8)
    sigma *= rng.choice([-1, 1], sigma.shape)
    jacobian = np.log(centring.compute_z_sd(sigma)).sum(axis=(0, 1))
    expected = model.get_density()(centring.to_model_coordinates(points)) + jacobian
    assert model.get_centred_density(centring)(points) == pytest.approx(expected, 1e-9)
    assert_gradient(model.get_centred_density(centring), points)


@pytest.mark.parametrize(
    "options", [FREE_OPTIONS, FIXED_OPTIONS, *({k: v} for k, v in FREE_OPTIONS.items())], ids=str
)
@pytest.mark.parametrize("is_group", [False, True])
@pytest.mark.slow
def test_each_rival_matches_its_pymc_twin(options, is_group):
    rng = np.random.default_rng(len(str(options)))
    if is_group:
        model = generate_group(rng, options)
        points = 0.5 * model.population.draw_points(3, rng, 4)
    else:
        model = BANDIT.build_model(generate_trials(rng, 60), options)
        points = rng.uniform(0.02, 0.98, (len(model.names), 4))
    graph = get_pymc_graph(model)
    assert graph.names == model.names
    expected = graph.interpret_graph(graph.value_and_gradient, points)
    log_densities, gradient = model.get_density().with_gradient(points)
    assert np.ptp(log_densities - expected[0]) < 1e-8
    assert np.ptp(model.get_density()(0.99 * points) - expected[0]) > 1e-8
    assert gradient == pytest.approx(expected[1:], 1e-7, 1e-8)


@given(st.floats(-30, 30))
def test_the_normal_cdf_is_accurate_in_both_tails(x):
    assert vector_math.compute_normal_cdf(x)[0] == pytest.approx(ndtr(x), rel=1e-12, abs=0)


def test_the_bias_is_for_a_side_even_where_choices_name_options():
    rng = np.random.default_rng(0)
    left = rng.choice(["a", "b"], 400)
    right = np.where(left == "a", "b", "a")
    choices = np.where(rng.random(400) < 0.85, left, right)
    data = pd.DataFrame(
        {"l": left, "r": right, "choice": choices, "reward": rng.integers(2, size=400)}
    )
    fit = mcparity.fit("bandit[bias=free]", data, columns={"offered": "l,r"}, method="map")
    left_fraction = np.mean(choices == left)
    assert fit.estimate("bias", "map") == pytest.approx(
        np.log(left_fraction / (1 - left_fraction)), abs=0.1
    )
