"""Weights whose tail cannot be fitted, since it is flat or since a few draws hold them all."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcparity
from mcparity.validation.statistics.weights import diagnose_weights
from mcparity.validation.thresholds import MAX_PARETO_K

NOISE = np.random.default_rng(0).normal(size=(4, 1000))


@pytest.mark.lowest
@pytest.mark.parametrize(
    "log_weights",
    [np.minimum(NOISE, 1).reshape(1, -1), np.where(NOISE > 1, 0, -np.inf), np.zeros((4, 5))],
    ids=["truncated", "kept or rejected", "few and equal"],
)
def test_bounded_weights_have_no_tail(log_weights):
    assert math.isnan(diagnose_weights(log_weights).pareto_k)


@pytest.mark.lowest
@given(st.floats(1, 6))
def test_effective_pareto_k_exceeds_the_limit_for_any_extreme_weights(exponent):
    assert diagnose_weights(10**exponent * NOISE).effective_pareto_k > MAX_PARETO_K


@pytest.mark.parametrize("chains", [1, 4])
def test_weights_concentrated_on_one_draw_per_chain_are_inconclusive(chains, tmp_path):
    width = 3000
    z = np.random.default_rng(1).normal(size=(20_000, 2))
    x = width * z
    log_density = -(x[:, 0] ** 2 - 1.6 * x[:, 0] * x[:, 1] + x[:, 1] ** 2) / 0.72
    rows = pd.DataFrame(x, columns=["x[0]", "x[1]"]).assign(chain=np.arange(len(x)) % chains)
    plain = tmp_path / "plain.csv"
    weighted = tmp_path / "weighted.csv"
    rows.to_csv(plain, index=False)
    rows.assign(log_weight=log_density + (z**2).sum(axis=1) / 2).to_csv(weighted, index=False)
    mcparity.validate("gaussian[dim=2]", draws=weighted, out=tmp_path / "report")
    run = mcparity.load_report(tmp_path / "report").runs[0]
    for result in (run, mcparity.compare(weighted, plain)):
        assert (result.verdict, result.cause) == ("inconclusive", "weights")
        assert "too few to estimate Pareto k" in result.reason
