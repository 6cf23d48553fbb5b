import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from mcparity.validation.statistics.convergence import compute_mean_ess, diagnose_convergence


def simulate_autoregression(rho, shape=(4, 100_000), seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=shape))


@pytest.mark.parametrize("rho", [-0.5, 0.0, 0.9])
def test_ess_from_blocks_and_from_thinned_draws_is_near_the_exact_one(rho):
    """The estimates scatter by about 5%, so 20% is over 4 standard errors."""
    exact = 400_000 * (1 - rho) / (1 + rho)
    assert compute_mean_ess(simulate_autoregression(rho)) == pytest.approx(exact, rel=0.2)
    assert diagnose_convergence(simulate_autoregression(rho)).ess_bulk == pytest.approx(
        exact, rel=0.2
    )


def test_constant_chains_never_count_as_converged():
    assert not diagnose_convergence(np.ones((4, 1000))).has_converged


@given(st.integers(0, 99), st.integers(2, 5), st.integers(8, 201), st.integers(0, 6))
@pytest.mark.lowest
def test_r_hat_and_bulk_ess_match_arviz(seed, chains, steps, digits):
    draws = np.random.default_rng(seed).standard_t(3, (chains, steps)).cumsum(axis=1).round(digits)
    diagnostics = diagnose_convergence(draws)
    assert diagnostics.r_hat == pytest.approx(float(array_stats.rhat(draws)), rel=1e-9, nan_ok=True)
    assert diagnostics.ess_bulk == pytest.approx(
        float(array_stats.ess(draws, method="bulk")), rel=1e-9
    )
