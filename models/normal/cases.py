"""The normal model's built-in cases."""

import numpy as np

from mcparity.models.family import CaseDefinition
from mcparity.models.model import TutorialSettings
from mcparity.models.normal.model import NormalModel
from mcparity.models.normal.priors import NormalOptions
from mcparity.models.normal.simulator import simulate_values

_TUTORIAL = TutorialSettings(
    {"metropolis": {"step": 0.2}}, 3, 10_000, {"mu": (4, 10), "sigma": (2, 6)}
)
_TRUE_PARAMETERS = {"mu": 7.0, "sigma": 3.0}
_TUTORIAL_OPTIONS = {"priors": "tutorial"}

CASE_DEFINITIONS = {
    "tutorial": CaseDefinition(
        "The tutorial's settings", 50, _TRUE_PARAMETERS, _TUTORIAL_OPTIONS, tutorial=_TUTORIAL
    ),
    "tiny": CaseDefinition(
        "5 values: skew, heavy tails, Jacobians", 5, _TRUE_PARAMETERS, _TUTORIAL_OPTIONS
    ),
    "large": CaseDefinition(
        "5,000 values: underflow, a narrow posterior", 5000, _TRUE_PARAMETERS, _TUTORIAL_OPTIONS
    ),
    "edge": CaseDefinition(
        "sigma against its upper bound, and an informative prior on mu",
        20,
        {"mu": 7.0, "sigma": 10.0},
        _TUTORIAL_OPTIONS | {"mu_mean": 3.0, "mu_sd": 1.5},
    ),
}


def create_case_model(
    name: str, options: NormalOptions, observation_count: int, rng: np.random.Generator
) -> NormalModel:
    """Return the model of the built-in case `name`, on `observation_count` simulated values."""
    return NormalModel.from_values(
        simulate_values(CASE_DEFINITIONS[name].truth, observation_count, rng), options
    )
