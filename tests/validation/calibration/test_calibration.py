"""Each calibration of a correct sampler fails with a chance of 0.001 at most."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from numba import njit

import mcparity
from benchmarks.zoo.awkward_samplers import tiny_steps
from benchmarks.zoo.stateful_samplers import run_tempered_walk
from benchmarks.zoo.wrong_samplers import no_hastings_term, no_jacobian, sinks_to_zero
from examples import my_model
from examples.test_in_ci import RandomWalk
from mcparity.validation.calibration.bands import compute_simultaneous_band


def test_the_band_has_its_stated_false_alarm_rate():
    """Of 20,000 uniform samples 1,000 are expected outside (sd 31), less a few for ties."""
    lower, upper = compute_simultaneous_band(300, 64, 0.05)
    below = np.random.default_rng(0).multinomial(300, np.full(64, 1 / 64), 20_000).cumsum(axis=1)
    assert 820 < np.sum(((below < lower) | (below > upper)).any(axis=1)) < 1130


@pytest.mark.slow
def test_a_correct_sampler_is_calibrated(tmp_path):
    report = mcparity.calibrate(sampler="adaptive", simulations=200, out=tmp_path)
    assert [(run.case, run.verdict) for run in report.runs] == [
        ("tutorial", "pass"),
        ("tiny", "pass"),
    ] * 2
    assert mcparity.load_report(tmp_path).runs == report.runs


def test_a_sampler_that_returns_the_prior_is_caught_by_the_likelihood_alone():
    def sample_prior(target, start, steps, rng):
        return np.column_stack([rng.normal(0, 100, steps), rng.uniform(0, 10, steps)])

    (run,) = mcparity.calibrate(
        "normal", sample_prior, case="tutorial", simulations=100, workers=1
    ).runs
    assert run.verdict == "fail"
    assert "ranks of log-likelihood leave" in run.reason
    assert "read neither the data nor the density" in run.reason


@pytest.mark.parametrize(
    ("model", "sampler", "simulations", "cause"),
    [
        ("normal", no_hastings_term, 600, "miscalibrated"),
        ("bandit", no_jacobian, 200, "miscalibrated"),
        ("bandit", sinks_to_zero, 200, "drift"),
        ("bandit", tiny_steps, 100, "slow"),
    ],
    ids=["on a log scale", "on a logit scale", "non-stationary", "slow mixing"],
)
@pytest.mark.slow
def test_a_missing_jacobian_fails_and_slow_mixing_does_not(model, sampler, simulations, cause):
    report = mcparity.calibrate(model, sampler, case="tiny", simulations=simulations, workers=1)
    assert report.runs[0].cause == cause


def test_too_few_simulations_are_inconclusive():
    assert mcparity.calibrate("normal", "adaptive", case="tiny", simulations=20).exit_code == 3


@pytest.mark.slow
def test_a_users_model_is_calibrated_and_a_dropped_likelihood_is_not():
    dropped = mcparity.Twin(
        my_model.model, log_prior=my_model.log_prior, log_likelihood=lambda x, data: 0.0
    )
    runs = mcparity.calibrate(
        [my_model.model, dropped], "metropolis", simulations=100, workers=1
    ).runs
    assert [run.verdict for run in runs] == ["pass", "fail"]


def test_a_twin_that_cannot_take_new_data_is_refused():
    with pytest.raises(mcparity.InputError, match="second argument"):
        mcparity.calibrate(mcparity.Twin(my_model.model, log_density=my_model.log_prior))


def create_conjugate_model():
    with pm.Model() as model:
        values = pm.Data("values", [0.3, 1.9, 1.1])
        pm.Normal("y", pm.Normal("mu", 0, pm.Data("prior_sd", 2.0)), 1, observed=values)
    return model


def sample_gibbs(target, start, steps, rng, name="y"):
    if name:
        y = target.data[name]
        prior_sd = target.data["prior_sd"]
    else:
        y = [0.3, 1.9, 1.1]
        prior_sd = 2
    precision = len(y) + prior_sd**-2
    return rng.normal(np.sum(y) / precision, precision**-0.5, steps)


@pytest.mark.slow
def test_a_gibbs_sampler_receives_the_simulated_data_and_ignoring_them_is_reported():
    samplers = [
        sample_gibbs,
        partial(sample_gibbs, name="values"),
        partial(sample_gibbs, name=None),
    ]
    runs = mcparity.calibrate(create_conjugate_model, samplers, simulations=150, workers=1).runs
    assert [run.cause for run in runs] == ["calibrated", "calibrated", "ignores-data"]
    assert "target.data" in runs[2].advice


@pytest.mark.slow
def test_a_biased_sampler_that_reads_the_data_is_miscalibrated():
    def sample_shifted(target, start, steps, rng):
        return sample_gibbs(target, start, steps, rng) + 0.5

    class ShiftedWalk(RandomWalk):
        def advance(self, state, steps):
            draws, state = super().advance(state, steps)
            return draws + 0.5, state

    runs = mcparity.calibrate(
        create_conjugate_model, [sample_shifted, ShiftedWalk], simulations=100, workers=1
    ).runs
    assert [run.cause for run in runs] == ["miscalibrated"] * 2


@pytest.mark.slow
def test_an_undeclared_warmup_is_dropped_and_passes():
    report = mcparity.calibrate(
        "normal", sample_with_initial_tempering, case="tutorial", simulations=200, workers=1
    )
    assert report.passed
    assert "first 5,000 steps were dropped" in report.runs[0].reason


@njit
def sample_with_initial_tempering(target, start, steps, rng):
    return run_tempered_walk(target, start, steps, rng, 3000, 0.4, 0.4)
