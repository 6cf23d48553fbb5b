"""A reference of random draws starts small, and grows where a comparison is close.

A run of exact draws fails with a chance of about 2e-5.
"""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import mcparity
from mcparity.inputs.cases import resolve_single_case
from mcparity.io.cache import load_or_solve_reference
from mcparity.validation.reference import importance

pytestmark = pytest.mark.slow  # Each test solves a PyMC model on an empty cache.

SHAPES = np.array([3.0, 8.0, 30.0])
with pm.Model() as GAMMAS:
    pm.Gamma("x", SHAPES, 1)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MCPARITY_CACHE", str(tmp_path))


def solve_reference(model):
    return load_or_solve_reference(resolve_single_case(model, None).model, 0.05)


def create_shifted_sampler(sds):
    def sample_shifted(target, start, steps, rng):
        return rng.gamma(SHAPES, size=(steps, 3)) + np.sqrt(SHAPES) * [0, 0, sds]

    return sample_shifted


def test_importance_sampling_gives_the_true_statistics_within_its_errors():
    """Any of 33 lies 4.5 errors out with a chance of 2e-4."""
    solution = solve_reference(GAMMAS)
    z = []
    assert solution.source == "importance"
    for name, shape in zip(("x[0]", "x[1]", "x[2]"), SHAPES, strict=True):
        marginal = solution.reference.marginals[name]
        for statistic in solution.reference.select_statistics({name}):
            exact = {
                "mean": (shape - marginal.mean) / marginal.sd,
                "sd": np.sqrt(shape) / marginal.sd,
            }
            exact_value = exact.get(statistic.kind, stats.gamma.cdf(statistic.cutpoint, shape))
            z.append((exact_value - statistic.expected) / statistic.error)
    assert np.abs(z).max() < 4.5
    assert np.std(z) > 0.3  # Its errors are not so large that nothing could differ.


@pytest.mark.parametrize("source", ["importance", "nuts"])
@pytest.mark.lowest
def test_only_a_close_comparison_extends_the_reference(source, monkeypatch):
    if source == "nuts":
        monkeypatch.setattr(importance, "MAX_DIM", 0)
    first = solve_reference(GAMMAS)
    correct, gross, close = (
        mcparity.validate(GAMMAS, create_shifted_sampler(sds)) for sds in (0, 0.5, 0.04)
    )
    assert first.source == source
    assert [report.verdict for report in (correct, gross, close)] == ["pass", "fail", "fail"]
    assert gross.cases[0].method == first.reference.method != close.cases[0].method


def test_a_wrong_proposal_density_falls_back_to_nuts(monkeypatch):
    monkeypatch.setattr(importance, "subtract_log_density", lambda *_: None)
    assert solve_reference(GAMMAS).source == "nuts"
