"""Regression with noise of sd 1, in which each coefficient is 0 or comes from a normal slab."""

import math

import numpy as np

X = np.cos(np.outer(np.arange(15), [0.5, 0.6, 1.7, 2.9])) / 2
NORMS = (X**2).sum(axis=0).tolist()
SLAB_SD = 1.5


def draw_prior(rng):
    probability = rng.beta(2, 3)
    included = rng.random(4) < probability
    return {
        "share": probability,
        "included": included,
        "beta": included * rng.normal(0, SLAB_SD, 4),
    }


def draw_data(parameters, rng):
    return {"y": X @ parameters["beta"] + rng.standard_normal(len(X))}


def update_coefficients(parameters, data, rng, bug):
    beta = parameters["beta"].copy()
    included = np.zeros(4, bool)
    probability = parameters["share"]
    residuals = data["y"] - X @ beta
    for j, column in enumerate(X.T):
        precision = NORMS[j] + 1 / SLAB_SD**2
        old_beta = beta[j]
        mean = (column @ residuals + NORMS[j] * old_beta) / precision
        log_odds = math.log(probability / (1 - probability)) + precision * mean**2 / 2
        if bug != "no_occam_factor":
            log_odds -= math.log(precision) / 2
        if bug != "slab_sd_left_out":
            log_odds -= math.log(SLAB_SD)
        included[j] = rng.logistic() < log_odds
        beta[j] = included[j] * rng.normal(mean, precision**-0.5)
        if bug != "stale_residuals":
            residuals -= column * (beta[j] - old_beta)
    return {"beta": beta, "included": included}


def update_inclusion_probability(parameters, data, rng, bug):
    included_count = int(parameters["included"].sum())
    excluded_count = 4 - included_count
    if bug == "total_for_excluded":
        excluded_count = 4
    return {"share": rng.beta(2 + included_count, 3 + excluded_count)}


UPDATES = (update_coefficients, update_inclusion_probability)
BUGS = ("no_occam_factor", "slab_sd_left_out", "stale_residuals", "total_for_excluded")
