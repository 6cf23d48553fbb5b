"""Functions that return log weights. A correct one fails with a chance of about 2e-5 a run."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import mcparity
from mcparity.core.weights import normalise_weights, resample_indices
from mcparity.samplers.adapters.weighted import has_weights

MODEL = "gaussian[dim=2]"


def compute_log_density(x):
    return -(x[:, 0] ** 2 - 1.6 * x[:, 0] * x[:, 1] + x[:, 1] ** 2) / 0.72


def sample_by_importance(target, start, steps, rng, width=2.0, power=1.0, rows=None):
    z = rng.standard_normal((rows or steps, 2))
    return width * z, compute_log_density(width * z) + power * (z**2).sum(axis=1) / 2


def sample_sorted_rows(target, start, steps, rng):
    """Return a fixed row count in order of increasing density, as nested sampling does."""
    draws, log_weights = sample_by_importance(target, start, steps, rng, rows=3000)
    order = np.argsort(compute_log_density(draws))
    return draws[order], log_weights[order]


def sample_repeated_rows(target, start, steps, rng):
    """Return dependent rows, like those of a Markov chain or of SMC."""
    draws, log_weights = sample_by_importance(target, start, steps // 10 + 1, rng)
    jitter = 1e-6 * rng.random((10 * len(draws), 2))
    return draws.repeat(10, axis=0) + jitter, log_weights.repeat(10)


def validate_sampler(sampler, **options):
    return mcparity.validate(MODEL, sampler, **{"tolerance": 0.1} | options).runs[0]


@pytest.mark.parametrize(
    "sampler", [sample_by_importance, sample_sorted_rows, sample_repeated_rows]
)
def test_a_correct_weighted_sampler_passes_the_weight_diagnostics(sampler):
    run = validate_sampler(sampler)
    assert run.verdict == "pass", run.reason
    assert math.isnan(run.r_hat)
    assert run.weights.calls >= 16
    assert run.weights.pareto_k < 0.5
    assert run.weights.spread < 0.14
    rows = 3000 * run.weights.calls if sampler is sample_sorted_rows else run.draws
    assert run.weights.ess == pytest.approx(rows / 3.83, rel=0.15)  # 3.83 is E[w^2].


def test_wrong_weights_fail_with_the_weighted_family_of_causes():
    run = validate_sampler(lambda *arguments: sample_by_importance(*arguments, power=0.0))
    assert (run.verdict, run.pattern, run.families) == ("fail", "too narrow", ["weighted"])


def test_heavy_tailed_weights_are_inconclusive():
    run = validate_sampler(
        lambda *arguments: sample_by_importance(*arguments, width=0.4), max_draws=400_000
    )
    assert run.cause == "weights"
    assert "Pareto k" in run.reason


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x, w: (x, w * np.nan), "bad-draws"),
        (lambda x, w: (x, w - np.inf), "bad-draws"),
        (lambda x, w: (x, w[1:]), "bad-draws"),
        (lambda x, w: sample_by_importance(None, None, len(x), np.random.default_rng(0)), "copies"),
    ],
)
def test_invalid_weights_and_copied_draws_fail(change, cause):
    assert (
        validate_sampler(lambda *arguments: change(*sample_by_importance(*arguments))).cause
        == cause
    )


@pytest.mark.slow
def test_draws_without_weight_may_lie_outside_the_support(tmp_path):
    def sample_uniformly(target, start, steps, rng):
        draws = rng.uniform(-0.5, 1.5, (steps, 1))
        return draws, np.array([target.log_density(x) for x in draws])

    report = mcparity.validate(
        "bandit", sample_uniformly, case="tiny", tolerance=0.15, out=tmp_path
    )
    assert report.passed
    assert "Pareto k" in repr(mcparity.load_report(tmp_path))


def test_sample_gives_draws_of_equal_weight():
    x = mcparity.sample(MODEL, sample_by_importance, draws=20_000).posterior["x"]
    assert float(x.std()) == pytest.approx(1, abs=0.05)  # About 10 standard errors.


def test_two_plain_draws_are_not_taken_for_weights():
    assert not has_weights([np.ones(2), np.ones(2)], 2)
    assert not has_weights([np.ones(1), np.ones(1)], 1)
    assert has_weights((np.ones(5), np.ones(5)), 1)


@given(arrays(float, st.integers(1, 50), elements=st.floats(-800, 800)), st.integers(0, 2**32))
def test_resampling_counts_are_within_one_of_their_expectation(log_weights, seed):
    weights = normalise_weights(log_weights)
    counts = np.bincount(
        resample_indices(weights, np.random.default_rng(seed)), minlength=len(weights)
    )
    assert np.abs(counts - len(weights) * weights).max() < 1 + 1e-9
