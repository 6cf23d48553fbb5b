"""Simulate measurements."""

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.models.normal.priors import NormalPriors


def draw_parameters(priors: NormalPriors, rng: np.random.Generator) -> dict[str, float]:
    return {
        "mu": rng.normal(priors.mu_mean, priors.mu_sd),
        "sigma": rng.uniform(0, priors.sigma_upper),
    }


def simulate_values(
    truth: dict[str, float], observation_count: int, rng: np.random.Generator
) -> Floats:
    return rng.normal(truth["mu"], truth["sigma"], observation_count)
