"""`hmc`. A correct run fails with a chance of about 2e-5; test_contract.py has the control."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcparity
from mcparity.samplers.hmc.cost import CostModel
from mcparity.samplers.hmc.metric import apply_operator, learn_metric


@pytest.mark.parametrize(
    "spec",
    [
        "gaussian",
        pytest.param("scaled", marks=pytest.mark.slow),
        pytest.param("ill-conditioned", marks=pytest.mark.slow),
        "banana",
        pytest.param("rosenbrock", marks=pytest.mark.slow),
        pytest.param("eight-schools[centred=false]", marks=pytest.mark.slow),
    ],
)
def test_hmc_passes_hard_posteriors(spec):
    (run,) = mcparity.validate(spec, "hmc").runs
    assert run.verdict == "pass", run.reason
    assert run.cost.gradient_calls > run.draws


@pytest.mark.slow
def test_a_funnel_is_inconclusive_with_a_correct_kernel_and_a_missed_tail():
    (run,) = mcparity.validate("funnel", "hmc").runs
    assert run.verdict == "inconclusive"
    assert run.divergences > 0
    assert "Its kernel is right" in run.reason
    # The neck, the mouth and the tails of each x all lack draws. The worst of them is random.
    pattern = r"miss a tail: ([\d.e-]+)% of the draws of (?:v|x\[\d\]) lie .* that ([\d.]+)% should"
    observed, expected = map(float, re.search(pattern, run.reason).groups())
    assert observed < expected


def convert_to_matrix(operator):
    identity = np.eye(len(operator.diagonal))
    out, scratch = np.empty((2, *identity.shape))
    apply_operator(operator, identity, out, scratch)
    return out


@given(st.integers(0, 2**32), st.sampled_from(["diagonal", "low-rank", "dense"]))
def test_a_metric_whitens_a_normal_of_its_structure_and_matches_its_momenta(seed, kind):
    rng = np.random.default_rng(seed)
    sds = np.exp(rng.normal(0, 2, 12))
    extra = rng.standard_normal((12, 12 if kind == "dense" else 1))
    covariance = np.outer(sds, sds) * (np.eye(12) + (kind != "diagonal") * extra @ extra.T)
    u = 5 + np.linalg.cholesky(covariance) @ rng.standard_normal((12, 2000))
    metric = learn_metric(u, -np.linalg.solve(covariance, u), kind, CostModel(12, 1e6))
    inverse_mass, factor = map(convert_to_matrix, metric)
    assert factor.T @ inverse_mass @ factor == pytest.approx(np.eye(12), abs=1e-8)
    assert np.linalg.cond(factor.T @ covariance @ factor) < (4 if kind == "low-rank" else 1.001)
    assert metric.kind == kind
