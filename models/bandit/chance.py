"""Baseline log-likelihoods without learning: uniform choice, and a fixed preference."""

import numpy as np
from scipy.special import xlogy

from mcparity.core.arrays import Ints
from mcparity.models.bandit.trials import Trials

_ITERATION_COUNT = 100


def compute_chance_fit(trials: Trials) -> float:
    """Return the log-likelihood of choosing uniformly among the offered arms."""
    return -float(np.log((trials.offered_arms >= 0).sum(axis=1)).sum())


def fit_fixed_preference(trials: Trials) -> float:
    """Return the maximum log-likelihood of a fixed preference among arms or screen sides.

    Every free parameter after the first is penalised by 1, as in AIC, because a preference among
    many arms would overfit.
    """
    log_likelihoods = [
        compute_chance_fit(trials),
        _fit_luce_rule(trials.choices, trials.offered_arms),
    ]
    if trials.has_sides:
        sides = np.where(trials.offered_arms < 0, -1, np.arange(trials.offered_arms.shape[1]))
        log_likelihoods.append(_fit_luce_rule(trials.chosen_positions, sides))
    return max(log_likelihoods)


def _fit_luce_rule(choices: Ints, offered: Ints) -> float:
    """Return the penalised log-likelihood of Luce's choice rule, by Hunter's (2004) algorithm."""
    choice_sets, counts = np.unique(np.sort(offered, axis=1), axis=0, return_counts=True)
    membership = (choice_sets[:, :, None] == np.arange(offered.max() + 1)).any(axis=1).astype(float)
    choice_counts = np.bincount(choices, minlength=membership.shape[1])
    weights = np.ones(len(choice_counts))
    iteration_count = _ITERATION_COUNT
    if len(choice_sets) <= 1:  # With one choice set, the first update is the maximum.
        iteration_count = 1
    for _ in range(iteration_count):
        weights = choice_counts / np.maximum((counts / (membership @ weights)) @ membership, 1e-300)
    parameter_count = min(
        int(membership.sum()) - len(choice_sets), int(membership.any(axis=0).sum()) - 1
    )
    log_likelihood = float(
        xlogy(choice_counts, weights).sum() - counts @ np.log(membership @ weights)
    )
    return log_likelihood - max(parameter_count - 1, 0)
