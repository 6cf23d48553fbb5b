"""Two correct runs fail with a chance of about 2e-5. The altered ones are the negative controls."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcparity
from benchmarks.two_samples import simulate_run


@pytest.fixture
def runs():
    rng = np.random.default_rng(0)
    return simulate_run(rng), simulate_run(rng)


def test_two_correct_runs_pass(runs):
    assert mcparity.compare(*runs).passed


def shuffle_within_chains(values):
    return np.random.default_rng(1).permuted(values, axis=1)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("mu", lambda x: x + 0.35, "the mean of mu"),
        ("mu", lambda x: 1.3 * x, "the sd of mu"),
        ("mu", lambda x: x + 30, "30 sd apart"),
        ("mu", lambda x: 0 * x, "and 0 in B"),
        ("ratio", lambda x: 3 * x, "ratio is below"),
        ("included", lambda x: x | np.roll(x, 100, 1), "included"),
        ("count", lambda x: np.where(x == 2, 3, x), "count is 2 in"),
        ("sigma", shuffle_within_chains, "the correlation of sigma and theta"),
    ],
)
def test_the_summary_names_the_difference(runs, name, change, message):
    report = mcparity.compare(runs[0], runs[1] | {name: change(runs[1][name])})
    assert report.verdict == "fail", report.summary
    assert message in report.summary, report.summary


@settings(max_examples=5)
@given(st.integers(0, 2**32), st.floats(0, 0.5), st.sampled_from([1e-8, 1.0, 1e8]))
def test_swapping_the_sides_or_the_unit_changes_nothing(seed, shift, unit):
    rng = np.random.default_rng(seed)
    a, b = (simulate_run(rng, shift=run_shift, steps=400) for run_shift in (0, shift))
    forward = mcparity.compare(a, b)
    backward = mcparity.compare(*(run | {"mu": unit * run["mu"]} for run in (b, a)))
    assert backward.verdict == forward.verdict
    assert backward.agrees_within == pytest.approx(forward.agrees_within, rel=1e-3)


@pytest.mark.parametrize(
    "round_values", [lambda x: x.round(1), np.float32], ids=["decimals", "single"]
)
def test_rounding_alone_is_no_difference(round_values):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 4, 50_000))
    third = np.full(a.shape, 1 / 3)
    assert mcparity.compare(
        {"x": a, "c": third}, {"x": round_values(b), "c": third.round(6)}
    ).passed
    assert mcparity.compare({"x": a}, {"x": round_values(b + 0.05)}).verdict == "fail"


def test_constants_must_be_equal(runs):
    ones = np.ones((4, 1000))
    assert (
        "the mean of n"
        in mcparity.compare(runs[0] | {"n": ones}, runs[1] | {"n": 2 * ones}).summary
    )


def add_burn_in(run):
    return run | {"mu": run["mu"] + np.maximum(30 - np.arange(1000), 0)}


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda run: run | {"mu": run["mu"] + [[0], [0], [0], [3]]}, "slow"),
        (lambda run: simulate_run(np.random.default_rng(1), 0.98), "slow"),
        (lambda run: {name: x[:1] for name, x in run.items()}, "single-chain"),
        (lambda run: {name: x[[0, 0, 1, 1]] for name, x in run.items()}, "copies"),
        (add_burn_in, "burn-in"),
    ],
)
def test_an_unreliable_side_is_inconclusive(runs, corrupt, cause):
    for direction, letter in ((1, "B"), (-1, "A")):
        report = mcparity.compare(*[runs[0], corrupt(runs[1])][::direction])
        assert report.cause == cause, report.reason
        assert letter in report.reason, report.reason


def test_following_the_advice_gives_a_pass(runs):
    unconverged = add_burn_in(runs[1])
    count = int(mcparity.compare(runs[0], unconverged).advice.split()[-1].rstrip("."))
    assert mcparity.compare(runs[0], unconverged, burn_in=count).passed
    looser = float(mcparity.compare(*runs, tolerance=0.05).advice.split()[-1].rstrip("."))
    assert mcparity.compare(*runs, tolerance=looser).passed


def test_weights_are_applied():
    rng = np.random.default_rng(0)
    plain = {"x": rng.normal(size=(4, 2000))}
    wide = rng.normal(0, 2, (4, 4000))
    assert mcparity.compare(plain, {"x": wide, "log_weight": -3 / 8 * wide**2}).passed
    assert mcparity.compare(plain, {"x": wide}).verdict == "fail"
