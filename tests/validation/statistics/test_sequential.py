"""The false-alarm bound holds for any contrast distribution and any number of interim tests."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcparity.validation.statistics.sequential import ContrastSums, compute_log_e_value


def is_ever_rejected(contrasts, false_alarm):
    """Return, for each column, whether a test after any row rejects."""
    sums = ContrastSums(contrasts.cumsum(axis=0), (contrasts**2).cumsum(axis=0))
    return sums.is_rejected(false_alarm * contrasts.size).any(axis=0)


@pytest.mark.parametrize("probability", [0.5, 0.05, 0.005])
def test_skewed_contrasts_of_mean_zero_keep_the_bound(probability):
    """At a true rate of 5%, over 80 of 1,000 has a chance of 2e-5."""
    hits = np.random.default_rng(0).random((400, 1000)) < probability
    assert is_ever_rejected(hits - probability, 0.05).sum() <= 80
    assert is_ever_rejected((hits - probability) / 2 + 0.1, 0.05).mean() > 0.9


@given(st.integers(0, 2**32), st.integers(1, 4))
def test_pair_sums_from_matrix_products_equal_the_elementwise_sums(seed, draws):
    rng = np.random.default_rng(seed)
    factors = rng.uniform(-1, 1, (draws, 7, 3))
    weights = rng.normal(size=draws)
    expected = ContrastSums.from_contrasts(np.einsum("t,tri,trj->rij", weights, factors, factors))
    actual = ContrastSums.from_pairs(factors, weights)
    assert np.allclose([actual.values, actual.squares], [expected.values, expected.squares])


@pytest.mark.parametrize("probability", [0.5, 0.01, 0.99])
def test_e_value_keeps_its_bound_and_detects_a_positive_mean(probability):
    """At a true rate of 5%, over 80 of 1,000 has a chance of 2e-5."""
    values = (np.random.default_rng(0).random((1000, 2000)) < probability) - probability
    sd = np.sqrt(probability * (1 - probability))

    def count_rejections(shift):
        log_e_values = (compute_log_e_value(row + shift, -1.0, sd, (500, 2000)) for row in values)
        return sum(each >= np.log(20) for each in log_e_values)

    assert count_rejections(0.0) <= 80
    assert count_rejections(0.5 * sd) == 1000
