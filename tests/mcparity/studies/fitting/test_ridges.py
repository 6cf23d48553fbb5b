"""Likelihoods without a maximum."""

import numpy as np
import pytest

import mcparity
from mcparity.models.bandit.trials import Trials
from mcparity.models.catalog import get_family
from mcparity.studies.fitting.optimum import Optimum
from mcparity.studies.fitting.remarks import describe_optimum


def simulate_greedy_subject(seed, rate):
    """Return 90 choices of the best of three arms. No lower rate explains how ties are broken."""
    rng = np.random.default_rng(seed)
    values = np.zeros(3)
    slow_values = np.zeros(3)
    data = {"choice": [], "outcome": []}
    for trial in range(90):
        choice = np.lexsort((slow_values, -values))[0]
        outcome = rng.choice([-1, 1], p=[[0.3, 0.7], [0.8, 0.2]][(trial // 15 + choice) % 2])
        values[choice] += rate * (outcome - values[choice])
        slow_values[choice] += 0.9 * (outcome - slow_values[choice])
        data["choice"].append(choice)
        data["outcome"].append(outcome)
    return data


@pytest.mark.parametrize("rate", [0.3, 0.999, 1.0])
@pytest.mark.parametrize("seed", range(4))
def test_a_greedy_subject_has_no_mle(seed, rate):
    fit = mcparity.fit("bandit[arms=3]", simulate_greedy_subject(seed, rate), method="mle")
    assert fit.table.estimate.isna().all()
    assert fit.remarks["1"][0].startswith("No MLE exists")
    assert fit.exit_code == 0


def test_a_map_on_a_ridge_is_not_told_to_use_the_map():
    trials = Trials(np.array([0, 1]), np.array([1.0, 0.0]), np.zeros(2, int), ("a", "b"))
    model = get_family("bandit").build_model(trials, {})
    optimum = Optimum(np.array([0.5, 1e9]), -1.0, np.full(2, np.nan), unbounded_indices=(1,))
    assert "Use the MAP" in next(describe_optimum(model, optimum, "MLE"))
    assert next(describe_optimum(model, optimum, "MAP")).endswith("Narrow its prior.")
