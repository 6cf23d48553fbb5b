"""Simulate a study: subjects with independent parameters, or drawn from one population."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError, create_unknown_error
from mcparity.models.bandit import simulator
from mcparity.models.bandit.group.priors import create_population
from mcparity.models.bandit.initial_value import compute_simulated_initial_value
from mcparity.models.bandit.priors import (
    DUAL_RATE_NAMES,
    BanditOptions,
    BanditPriors,
    compute_outcome_scale,
    get_bounds,
)
from mcparity.models.bandit.trials import Trials
from mcparity.models.family import SimulatedSubject, StudyDesign
from mcparity.models.group.population import GROUP_LABEL

DEFAULT_PARAMETERS = {"learning_rate": 0.1, "inverse_temperature": 1.0}  # The tutorial's.


def simulate_study(options: BanditOptions, study: StudyDesign) -> list[SimulatedSubject]:
    """Return each subject's true parameters and data columns."""
    return [(truth, _get_columns(trials)) for truth, trials in simulate_subjects(options, study)]


def simulate_subjects(
    options: BanditOptions, study: StudyDesign
) -> list[tuple[dict[str, float], Trials]]:
    """Return each subject's true parameters and trials."""
    task = simulator.BanditTask.from_text(
        study.task_options.get("payoffs") or simulator.TUTORIAL_PAYOFFS
    )
    if options.arms not in (None, len(task.payoffs)):
        raise InputError(f"arms={options.arms} needs one payoff per arm. Give them in --payoffs.")
    options = _enable_extensions(options, study.parameters)
    rngs = [study.create_rng(subject) for subject in range(study.subject_count)]
    schedules = [task.draw_schedule(study.observation_count, rng) for rng in rngs]
    if options.group:
        subject_parameters = _draw_group_subjects(options, study, schedules, rngs)
    else:
        subject_parameters = _draw_independent_subjects(options, study, schedules, rngs)
    subjects = []
    for (priors, truth), schedule, rng in zip(subject_parameters, schedules, rngs, strict=True):
        trials = simulator.simulate_trials(schedule, priors.fixed_values | truth, rng)
        subjects.append((truth, trials))
    return subjects


def _get_columns(trials: Trials) -> dict[str, Any]:
    numbers = np.arange(1, len(trials) + 1)
    return {"trial": numbers, "choice": trials.choices + 1, "outcome": trials.outcomes}


def _enable_extensions(options: BanditOptions, parameters: Mapping[str, float]) -> BanditOptions:
    """Return `options` with every extension enabled whose parameter is in `parameters`."""
    overrides: Any = dict.fromkeys(
        parameters.keys() & {"stickiness", "bias", "initial_value"}, "free"
    )
    if parameters.keys() & DUAL_RATE_NAMES:
        overrides["learning_rates"] = 2
    return replace(options, **overrides)


def _derive_priors(options: BanditOptions, schedule: Floats) -> BanditPriors:
    return options.derive_priors(schedule, compute_simulated_initial_value(schedule))


def _resolve_fixed_values(
    priors: BanditPriors, study: StudyDesign, extra_names: Sequence[str] = ()
) -> dict[str, float]:
    """Return the parameter values that are fixed instead of drawn from `priors`."""
    for name in study.parameters.keys() - {*DEFAULT_PARAMETERS, *priors.names, *extra_names}:
        raise create_unknown_error("parameter", name, [*priors.names, *extra_names])
    defaults = DEFAULT_PARAMETERS | {
        "stickiness": 0.0,
        "bias": 0.0,
        "initial_value": priors.initial_value,
    }
    values: dict[str, float] = {}
    if not study.from_priors:
        values = {
            name: value for name, value in defaults.items() if name not in priors.fixed_values
        }
    values |= study.parameters
    if "learning_rate" in values:
        values = dict.fromkeys(priors.rate_names, values.pop("learning_rate")) | values
    if not all(
        get_bounds(name)[0] <= value <= get_bounds(name)[1] for name, value in values.items()
    ):
        raise InputError("Give a learning_rate from 0 to 1, and an inverse_temperature from 0 up.")
    return values


type _SubjectParameters = list[tuple[BanditPriors, dict[str, float]]]


def _draw_independent_subjects(
    options: BanditOptions,
    study: StudyDesign,
    schedules: Sequence[Floats],
    rngs: Sequence[np.random.Generator],
) -> _SubjectParameters:
    subject_parameters = []
    for schedule, rng in zip(schedules, rngs, strict=True):
        priors = _derive_priors(options, schedule)
        truth = simulator.draw_parameters(priors, rng)
        truth.setdefault("inverse_temperature", priors.fixed_temperature or 0.0)
        subject_parameters.append((priors, truth | _resolve_fixed_values(priors, study)))
    return subject_parameters


def _draw_group_subjects(
    options: BanditOptions,
    study: StudyDesign,
    schedules: Sequence[Floats],
    rngs: Sequence[np.random.Generator],
) -> _SubjectParameters:
    """Draw subjects from one population. `study.parameters` describes the typical subject."""
    pooled_schedule = np.vstack(schedules)
    priors = _derive_priors(options, pooled_schedule)
    population = create_population(
        options, priors, compute_outcome_scale(pooled_schedule, priors.initial_value)
    )
    values = _resolve_fixed_values(priors, study, population.prefix_names("sigma"))
    mu, sigma, _ = population.split_points(
        population.draw_points(1, study.create_rng(GROUP_LABEL))[:, 0]
    )
    for index, parameter in enumerate(population.parameters):
        if parameter.name in values:
            mu[index] = parameter.to_latent(np.array(values[parameter.name]))
        if not study.from_priors:
            sigma[index] = parameter.sigma_sd / 2
        sigma[index] = values.get(f"sigma_{parameter.name}", sigma[index])
        if not (np.isfinite(mu[index]) and sigma[index] >= 0):
            raise InputError(f"Give a {parameter.name} inside its bounds, and a sigma from 0 up.")
    names = *population.names, *population.prefix_names(GROUP_LABEL, "sigma")
    group_values = np.concatenate([population.to_natural(mu), sigma])
    subject_parameters = []
    for rng in rngs:
        subject_values = population.to_natural(rng.normal(mu, sigma))
        truth = dict(zip(names, np.append(subject_values, group_values).tolist(), strict=True))
        subject_parameters.append((priors, truth))
    return subject_parameters
