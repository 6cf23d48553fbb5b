"""Hand-written densities with one bug each, beside a correct PyMC model of a built-in case."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import njit

import mcparity

VALUES = mcparity.simulate("normal", case="edge")["value"].to_numpy()
_TRIALS = mcparity.simulate("bandit", case="tutorial")
CHOICES = _TRIALS["choice"].to_numpy(int) - 1
OUTCOMES = _TRIALS["outcome"].to_numpy()


@cache
def create_normal_model():
    with pm.Model() as model:
        mu = pm.Normal("mu", 3, 1.5)
        sigma = pm.Uniform("sigma", 0, 10)
        pm.Normal("x", mu, sigma, observed=VALUES)
    return model


@cache
def create_bandit_model():
    def update_values(choice, outcome, values, rate):
        return pt.inc_subtensor(values[choice], rate * (outcome - values[choice]))

    with pm.Model() as model:
        rate = pm.TruncatedNormal("learning_rate", 0.15, 0.05, lower=0, upper=1)
        sequences = [pt.as_tensor(CHOICES), pt.as_tensor(OUTCOMES)]
        updated_values = pytensor.scan(
            update_values, sequences, [pt.zeros(2)], [rate], return_updates=False
        )
        action_values = pt.concatenate([pt.zeros((1, 2)), updated_values[:-1]])
        pm.Bernoulli("choice", logit_p=action_values[:, 1] - action_values[:, 0], observed=CHOICES)
    return model


def create_normal_twin(prior_times=1.0, likelihood_times=1.0, prior_sd=1.5, upper=10.0):
    """Return a `Twin` of the normal model, which is correct with the default arguments."""

    @njit
    def compute_log_prior(x):
        if not 0 < x[1] < upper:
            return -np.inf
        return -0.5 * prior_times * ((x[0] - 3) / prior_sd) ** 2

    @njit
    def compute_log_likelihood(x):
        if x[1] <= 0:
            return -np.inf
        return -likelihood_times * np.sum(np.log(x[1]) + 0.5 * ((VALUES - x[0]) / x[1]) ** 2)

    return mcparity.Twin(
        create_normal_model(), log_prior=compute_log_prior, log_likelihood=compute_log_likelihood
    )


def create_bandit_twin(prior_times=1.0, learn_first=False, outcomes=OUTCOMES):
    """Return a `Twin` of the bandit model, which is correct with the default arguments."""

    @njit
    def compute_log_prior(x):
        if not 0 < x[0] < 1:
            return -np.inf
        return -0.5 * prior_times * ((x[0] - 0.15) / 0.05) ** 2

    @njit
    def compute_log_likelihood(x):
        values = np.zeros(2)
        total = 0.0
        for choice, outcome in zip(CHOICES, outcomes):  # noqa: B905
            change = x[0] * (outcome - values[choice])
            chosen_value = values[choice] + change * learn_first
            total -= np.log1p(np.exp(values[1 - choice] - chosen_value))
            values[choice] += change
        return total

    return mcparity.Twin(
        create_bandit_model(), log_prior=compute_log_prior, log_likelihood=compute_log_likelihood
    )


FAULTY_MODELS = {
    "prior_counted_twice": lambda: create_normal_twin(prior_times=2.0),
    "prior_counted_per_trial": lambda: create_bandit_twin(prior_times=200.0),
    "prior_dropped": lambda: create_normal_twin(prior_times=0.0),
    "likelihood_dropped": lambda: create_normal_twin(likelihood_times=0.0),
    "values_update_before_the_choice": lambda: create_bandit_twin(learn_first=True),
    "precision_passed_as_sd": lambda: create_normal_twin(prior_sd=1 / 1.5**2),
    "outcomes_cast_to_integers": lambda: create_bandit_twin(outcomes=OUTCOMES.astype(int)),
    "upper_bound_forgotten": lambda: create_normal_twin(upper=np.inf),
}
