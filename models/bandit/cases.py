"""The bandit's built-in cases."""

from dataclasses import replace
from importlib.resources import files

import numpy as np

from mcparity.core.errors import InputError
from mcparity.models.bandit.group.model import BanditGroup
from mcparity.models.bandit.model import Bandit
from mcparity.models.bandit.priors import BanditOptions
from mcparity.models.bandit.simulator import TUTORIAL_PAYOFFS, BanditTask, simulate_trials
from mcparity.models.bandit.studies import DEFAULT_PARAMETERS, simulate_subjects
from mcparity.models.bandit.trials import Trials
from mcparity.models.family import CaseDefinition, StudyDesign
from mcparity.models.model import TutorialSettings

_TUTORIAL = TutorialSettings({"metropolis": {"step": 0.01}}, 1, 5000, {"learning_rate": (0.5, 0.5)})
_TUTORIAL_OPTIONS = {"priors": "tutorial"}
_REVERSAL_PAYOFFS = "bernoulli(0.8,25,-25) bernoulli(0.2,25,-25) switch(25)"
_SUBJECT_COUNT = 16
_GROUP_PAYOFFS = "bernoulli(0.8) bernoulli(0.2) switch(20)"

CASE_DEFINITIONS = {
    "tutorial": CaseDefinition(
        "The tutorial's settings and its exact trials",
        200,
        DEFAULT_PARAMETERS,
        _TUTORIAL_OPTIONS,
        tutorial=_TUTORIAL,
    ),
    "tiny": CaseDefinition(
        "15 trials and a flat prior: skew, Jacobians",
        15,
        DEFAULT_PARAMETERS,
        {"inverse_temperature": 1.0},
    ),
    "large": CaseDefinition(
        "2,000 trials: underflow, a narrow posterior", 2000, DEFAULT_PARAMETERS, _TUTORIAL_OPTIONS
    ),
    "edge": CaseDefinition(
        "learning_rate against its upper bound, and an informative prior",
        60,
        {"learning_rate": 0.97, "inverse_temperature": 1.0},
        _TUTORIAL_OPTIONS | {"learning_rate_mean": 1.0, "learning_rate_sd": 0.1},
    ),
    "temperature": CaseDefinition(
        "Both parameters free: a curved ridge",
        200,
        DEFAULT_PARAMETERS,
        {"inverse_temperature_sd": 2.0},
    ),
    "two-modes": CaseDefinition(
        "Two modes with a deep valley between them",
        600,
        {"learning_rate": 0.7, "inverse_temperature": 0.1},
        _TUTORIAL_OPTIONS,
        is_default=False,
    ),
    "group": CaseDefinition(
        "16 subjects from one population: 36 parameters",
        60,
        {"learning_rate": 0.3, "inverse_temperature": 4.0},
        {},
        is_default=False,
        is_group=True,
    ),
}


def create_case_model(
    name: str, options: BanditOptions, trial_count: int, rng: np.random.Generator
) -> Bandit | BanditGroup:
    """Return the model of the built-in case `name`, with `trial_count` trials per subject."""
    if options.arms not in (None, 2):
        raise InputError("The built-in cases have two arms. Give --data, or drop arms=.")
    if CASE_DEFINITIONS[name].is_group:
        return _create_group_model(CASE_DEFINITIONS[name], options, trial_count, rng)
    payoffs = TUTORIAL_PAYOFFS
    if name == "two-modes":
        payoffs = _REVERSAL_PAYOFFS
    task = BanditTask.from_text(payoffs)
    if name == "tutorial":
        return Bandit.from_trials(_load_tutorial_trials(), options, task)
    trials = simulate_trials(
        task.draw_schedule(trial_count, rng), CASE_DEFINITIONS[name].truth, rng
    )
    return Bandit.from_trials(trials, options, task)


def _create_group_model(
    definition: CaseDefinition, options: BanditOptions, trial_count: int, rng: np.random.Generator
) -> BanditGroup:
    study = StudyDesign(
        definition.truth,
        False,
        trial_count,
        _SUBJECT_COUNT,
        {"payoffs": _GROUP_PAYOFFS},
        lambda _: rng,
    )
    numbered_subjects = enumerate(simulate_subjects(BanditOptions(group=True), study), 1)
    data = {str(number): trials for number, (_, trials) in numbered_subjects}
    return BanditGroup.from_trials(
        data, replace(options, group=True), BanditTask.from_text(_GROUP_PAYOFFS)
    )


def _load_tutorial_trials() -> Trials:
    """Load the trials of Nathaniel Haines's tutorial, re-simulated from its settings and seed."""
    lines = files("mcparity.models.bandit").joinpath("haines_200.csv").read_text().splitlines()
    _, choices, outcomes = np.loadtxt(lines[1:], delimiter=",", unpack=True)
    return Trials(choices.astype(np.int64) - 1, outcomes, np.zeros(200, np.int64), ("1", "2"))
