"""The bandit in PyMC. It shares only data and hyperparameters with likelihood.py.

likelihood.py iterates over the trials. For the base model, this module uses the closed form of the
delta rule: an arm's value is an exponentially weighted sum of its outcomes. That is an independent
derivation to check the first against, and its gradient is over ten times faster than a `scan` over
the trials.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from mcparity.core.arrays import Floats, Ints
from mcparity.models.bandit.priors import BanditPriors
from mcparity.models.bandit.pymc_choices import add_choice_likelihood
from mcparity.models.bandit.trials import Trials


def build_model(trials: Trials, priors: BanditPriors) -> pm.Model:
    """Return the PyMC model of one subject's `trials`."""
    # With pm.Data, PyTensor reuses compiled code across data sets.
    with pm.Model() as model:
        parameters = {
            name: _create_prior(name, *priors.get_mean_and_sd(name)) for name in priors.names
        }
        if priors.has_extensions:
            add_choice_likelihood(
                [trials],
                [priors.fixed_values],
                {name: variable[None] for name, variable in parameters.items()},
            )
            return model
        rate = parameters["learning_rate"]
        temperature = parameters.get("inverse_temperature")
        if temperature is None:
            temperature = pm.Data("temperature", priors.fixed_temperature)

        # Values are relative to the initial value, because softmax is shift-invariant.
        values = _compute_arm_values(trials, trials.outcomes - priors.initial_value, rate)
        choices = pm.Data("choices", trials.choices)
        if trials.has_two_arms:
            pm.Bernoulli("choice", logit_p=temperature * (values[1] - values[0]), observed=choices)
        else:
            arms = np.arange(len(trials.arms))
            is_offered = (trials.offered_arms[:, :, None] == arms).any(axis=1)
            arm_mask = pm.Data("absent", np.where(is_offered.T, 0.0, -np.inf))
            log_p = pt.special.log_softmax(temperature * values + arm_mask, axis=0)
            pm.Potential("choice", log_p[choices, np.arange(len(trials))].sum())
    return model


def _create_prior(name: str, mean: float, sd: float) -> Any:
    if name == "inverse_temperature":
        return pm.HalfNormal(name, pm.Data("sd", sd))
    if not name.startswith("learning_rate"):
        return pm.Normal(name, mean, sd)
    if math.isinf(sd):
        return pm.Uniform(name, 0.0, 1.0)
    prefix = name.removeprefix("learning_")
    moments = pm.Data(f"{prefix}_mean", mean), pm.Data(f"{prefix}_sd", sd)
    return pm.TruncatedNormal(name, *moments, lower=0.0, upper=1.0)


def _compute_arm_values(trials: Trials, outcomes: Floats, rate: Any) -> Any:
    """Return each arm's value before each trial, `[arms, trials]`.

    The outcomes of every arm of every block are concatenated and smoothed as one series. The
    carry-over from earlier arms in the series has decayed by a known factor, and is subtracted.
    """
    arm_count = len(trials.arms)
    trial_count = len(trials)
    series_indices = trials.blocks * arm_count + trials.choices
    order = np.argsort(series_indices, kind="stable")
    keys = (series_indices * trial_count + np.arange(trial_count))[order]
    series_keys = (trials.blocks * arm_count + np.arange(arm_count)[:, None]) * trial_count
    start_indices = np.searchsorted(keys, series_keys)
    current_indices = np.searchsorted(keys, series_keys + np.arange(trial_count))

    side_length = math.isqrt(trial_count) + 1
    decay = pt.exp(pm.Data("lags", np.arange(side_length * side_length + 1.0)) * pt.log1p(-rate))
    padding = np.zeros(side_length * side_length - trial_count)
    square = np.append(outcomes[order], padding).reshape(side_length, side_length)
    smoothed = rate * _smooth_outcomes(square, decay)
    carry_over_decay = _take_elements(decay, "visits", current_indices - start_indices)
    carry_over = carry_over_decay * _take_elements(smoothed, "start", start_indices)
    return _take_elements(smoothed, "now", current_indices) - carry_over


def _smooth_outcomes(square: Floats, decay: Any) -> Any:
    """Return s[n] = sum over i < n of decay[n - 1 - i] x[i], for x reshaped to `square`.

    The sums within a row and the sums over earlier rows are one small matrix product each.
    """
    side_length = len(square)
    lag = np.arange(side_length + 1) - np.arange(side_length)[:, None] - 1
    causal_mask = pm.Data("earlier", (lag >= 0) * 1.0)
    steps = lag.clip(0)
    row_sums = pm.Data("outcomes", square) @ (causal_mask * _take_elements(decay, "steps", steps))
    carry_over = row_sums[:, -1] @ (
        causal_mask * _take_elements(decay, "row_steps", steps * side_length)
    )
    return (row_sums[:, :-1] + carry_over[:-1, None] * decay[: causal_mask.shape[0]]).ravel()


def _take_elements(vector: Any, name: str, indices: Ints) -> Any:
    return vector[pm.Data(name, indices)]
