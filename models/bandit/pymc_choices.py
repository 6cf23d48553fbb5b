"""The PyMC likelihood of any number of subjects' choices, for extended and group models.

An arm's value changes only when the arm is chosen. So one `scan` iterates over the visits to an arm
instead of over the trials, for every arm of every block of every subject at once.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from mcparity.core.arrays import Floats, Ints
from mcparity.models.bandit.trials import Trials


def add_choice_likelihood(
    subjects: Sequence[Trials],
    fixed_values: Sequence[Mapping[str, float]],
    free_parameters: Mapping[str, Any],
) -> None:
    """Add the likelihood of the choices of `subjects` to the PyMC model in context.

    Parameters
    ----------
    subjects
        Each subject's trials.
    fixed_values
        Each subject's fixed parameter values, by name.
    free_parameters
        For each free parameter, a tensor with one value per subject.
    """
    parameters: dict[str, Any] = {}
    for name in fixed_values[0]:
        parameters[name] = np.array([subject_values[name] for subject_values in fixed_values])
    parameters.update(free_parameters)
    subject_indices = np.repeat(np.arange(len(subjects)), list(map(len, subjects)))
    width = max(trials.offered_arms.shape[1] for trials in subjects)
    offered = np.vstack([_sort_chosen_first(trials, width) for trials in subjects])
    blocks = np.concatenate([trials.blocks for trials in subjects])
    keys = np.stack(
        np.broadcast_arrays(subject_indices[:, None], blocks[:, None], offered), axis=-1
    )
    series_keys, series = np.unique(keys.reshape(-1, 3), axis=0, return_inverse=True)
    series = series.reshape(offered.shape)
    visits, visit_outcomes = _count_visits(
        series, np.concatenate([trials.outcomes for trials in subjects])
    )

    def get_series_parameter(name: str) -> Any:
        subject_values = parameters.get(name, parameters.get("learning_rate"))
        return pt.as_tensor(subject_values)[series_keys[:, 0]]

    def update_value(outcome: Any, value: Any, gain_rate: Any, loss_rate: Any) -> Any:
        return value + pt.where(outcome < value, loss_rate, gain_rate) * (outcome - value)

    initial_values = get_series_parameter("initial_value")
    rates = [get_series_parameter("learning_rate_gain"), get_series_parameter("learning_rate_loss")]
    updated_values = pytensor.scan(
        update_value, pt.as_tensor(visit_outcomes), initial_values, rates, return_updates=False
    )
    value_history = pt.concatenate([initial_values, updated_values.ravel()])
    values = value_history[visits * len(series_keys) + series]

    # Each other arm's log odds against the chosen one.
    advantage = values[:, 1:] - values[:, :1]
    logits = pt.as_tensor(parameters["inverse_temperature"])[subject_indices][:, None] * advantage
    previous_choices = [trials.previous_choices for trials in subjects]
    for name, favoured in (
        ("stickiness", previous_choices),
        ("bias", [trials.biased_arms for trials in subjects]),
    ):
        if name in free_parameters or parameters[name].any():
            is_favoured = 1.0 * (offered == np.concatenate(favoured)[:, None]) * (offered >= 0)
            signs = is_favoured[:, 1:] - is_favoured[:, :1]
            logits += pt.as_tensor(parameters[name])[subject_indices][:, None] * signs
    if width == 2:
        pm.Potential("choice", -(pt.softplus(logits) * (offered[:, 1:] >= 0)).sum())
    else:
        logits = pt.concatenate([np.zeros((len(subject_indices), 1)), logits], axis=1)
        log_p = pt.special.log_softmax(logits + np.where(offered < 0, -np.inf, 0.0), axis=1)
        pm.Potential("choice", log_p[:, 0].sum())


def _sort_chosen_first(trials: Trials, width: int) -> Ints:
    """Return the offered arms padded to `width`, with the chosen arm in column 0."""
    offered = trials.pad_offered_arms(width)
    order = np.argsort(offered != trials.choices[:, None], axis=1, kind="stable")
    return np.take_along_axis(offered, order, axis=1)


def _count_visits(series: Ints, outcomes: Floats) -> tuple[Ints, Floats]:
    """Return each offered arm's count of earlier choices, and the outcomes as `[visit, series]`."""
    counts = np.zeros(series.max() + 1, np.int64)
    visits = np.empty_like(series)
    for trial, offered in enumerate(series):
        visits[trial] = counts[offered]
        counts[offered[0]] += 1
    visit_outcomes = np.zeros((counts.max(), len(counts)))
    visit_outcomes[visits[:, 0], series[:, 0]] = outcomes
    return visits, visit_outcomes
