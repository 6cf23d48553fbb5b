"""Offsets, magnitudes, rare mass and repeated rows, none of which may hide or fake a difference.

Two samples of one distribution fail with a probability of about 2e-5, and are inconclusive with
one under 1%. Each test of agreement has a test of a difference as its negative control.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from mcparity.core.draws import Draws
from mcparity.core.errors import InputError
from mcparity.validation import thresholds
from mcparity.validation.two_samples.rescaling import Rescaling
from mcparity.validation.two_samples.sides import SideInput
from mcparity.validation.two_samples.unshared_mass import find_unshared_mass
from mcparity.validation.two_samples.verdict import compare_sides

SHAPE = (4, 1000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compare_columns(*columns):
    """Compare `x`, beside a quantity `mu` that agrees."""
    rng = np.random.default_rng(1)
    sides = [
        SideInput(
            "draws", Draws.from_columns({"mu": rng.normal(size=x.shape), "x": x.astype(float)})
        )
        for x in columns
    ]
    return compare_sides(*sides, tolerance=0.25, seed=0)


def replace_draws(rng, values, replacements):
    values = values.astype(float)
    values.flat[rng.choice(values.size, len(replacements), replace=False)] = replacements
    return values


@pytest.mark.parametrize(
    ("offset", "scale"), [(0, 1e-315), (0, 1e-200), (0, 1e300), (1e15, 1), (-1, 1e-14)]
)
@pytest.mark.parametrize(("shift", "verdict"), [(0, "pass"), (1, "fail")])
def test_verdict_is_independent_of_offset_and_scale(rng, offset, scale, shift, verdict):
    a, b = rng.normal(size=(2, *SHAPE))
    outcome = compare_columns(offset + scale * a, offset + scale * (b + shift))
    assert outcome.finding.verdict == verdict
    assert outcome.quantities["x"].sds[0] == pytest.approx(scale, rel=0.1, abs=0)


@pytest.mark.parametrize(("shift", "verdict"), [(0, "pass"), (1, "fail"), (10, "fail")])
@pytest.mark.parametrize("level_count", [1, 3])
def test_few_levels_at_a_large_offset_are_compared(rng, level_count, shift, verdict):
    a, b = 2_460_000.5 + rng.integers(level_count, size=(2, *SHAPE))
    assert compare_columns(a, b + shift).finding.verdict == verdict


@given(st.lists(st.floats(-1e150, 1e150).filter(lambda x: abs(x) > 1e-150), min_size=2))
def test_rescaling_is_exact_and_bounded(values):
    rescaling = Rescaling.from_columns([np.array(values)])
    rescaled = rescaling.rescale_values(np.array(values))
    assert np.abs(rescaled).max() <= 1
    assert list(map(rescaling.restore_location, rescaled)) == values


def test_range_that_would_underflow_is_refused(rng):
    with pytest.raises(InputError, match="x span over 300 orders"):
        compare_columns(*10 ** rng.uniform(-300, 300, (2, *SHAPE)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_with_rounding_error_is_listed_as_constant(rng, dtype):
    parts = rng.random((*SHAPE, 20)).astype(dtype)
    totals = (parts / parts.sum(axis=-1, keepdims=True)).sum(axis=-1)
    outcome = compare_columns(totals, np.ones(SHAPE))
    assert outcome.finding.verdict == "pass"
    assert outcome.notes == ["Constant, and equal on both sides up to rounding: x."]
    assert compare_columns(totals, np.full(SHAPE, 1.00001)).finding.verdict == "fail"


def test_discrete_values_saved_with_six_digits_are_equal(rng):
    a, b = rng.integers(3, size=(2, *SHAPE)) / 3
    assert compare_columns(a, b.round(6)).finding.verdict == "pass"
    assert compare_columns(a, (b + 1e-4).round(6)).finding.verdict == "fail"


@pytest.mark.parametrize(
    ("distribution", "value"), [("normal", -500.0), ("normal", 0.0), ("standard_cauchy", 1e9)]
)
def test_value_that_only_one_side_takes_fails(rng, distribution, value):
    a, b = getattr(rng, distribution)(size=(2, *SHAPE))
    finding = compare_columns(a, replace_draws(rng, b, [value] * 60)).finding
    assert finding.verdict == "fail"
    assert "in none of A's" in finding.reason


def test_rare_level_between_shared_levels_fails(rng):
    a, b = 2 * rng.integers(3, size=(2, *SHAPE))
    reason = compare_columns(replace_draws(rng, a, [1] * 36), b).finding.reason
    assert "differ: x is 1 in 36 of A's draws, and in none of B's" in reason


@pytest.mark.parametrize(("count", "verdict"), [(2, "fail"), (45, "pass")])
def test_weights_of_a_distant_mode_are_compared(rng, count, verdict):
    a, b = rng.normal(size=(2, *SHAPE))
    a = replace_draws(rng, a, rng.normal(1000, size=count))
    b = replace_draws(rng, b, rng.normal(1000, size=45))
    assert compare_columns(a, b).finding.verdict == verdict


def test_one_long_visit_to_a_distant_mode_is_inconclusive(rng):
    a, b = rng.normal(size=(2, *SHAPE))
    b[1, 700:730] += 1000
    finding = compare_columns(a, b).finding
    assert finding.cause == "too-few-draws"
    assert "in 30 of B's draws, and in none of A's" in finding.reason


@pytest.mark.parametrize("autocorrelation", [0, 0.95])
def test_unshared_mass_has_few_false_alarms(rng, autocorrelation):
    """The nominal rate is 4.7e-4, so 3 of 100 pairs alarm with a probability of 2e-5."""
    pairs = lfilter([1], [1, -autocorrelation], rng.normal(size=(100, 2, 4, 700)))[..., 200:]
    results = [find_unshared_mass("x", pair, [1, 1], thresholds.SUSPICIOUS_Z) for pair in pairs]
    assert sum(result is not None for result in results) < 3


def test_resampled_quantity_is_not_counted_as_independent_rows(rng):
    particles = rng.normal(size=200)
    outcome = compare_columns(rng.normal(size=SHAPE), rng.choice(particles, SHAPE))
    assert outcome.finding.verdict == "inconclusive"
    assert outcome.sides[1].ess_bulk < 2 * len(particles)


def test_copied_discrete_chains_are_inconclusive(rng):
    a, b = rng.integers(3, size=(2, *SHAPE)).astype(float)
    sides = [SideInput("draws", Draws.from_columns({"k": k})) for k in (a, b[[0, 1, 2, 1]])]
    finding = compare_sides(*sides, tolerance=0.25, seed=0).finding
    assert (finding.cause, finding.verdict) == ("copies", "inconclusive")
    assert "In B: Chains 2 and 4 are copies" in finding.reason


def test_unmixed_quantity_is_named(rng):
    a, b = rng.normal(size=(2, *SHAPE))
    offsets = np.arange(4.0)[:, None]
    assert "for x, R-hat is 1." in compare_columns(a, b + offsets).finding.reason
    assert "x never changes within a chain" in compare_columns(a, 0 * b + offsets).finding.reason
