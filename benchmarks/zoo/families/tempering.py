"""Parallel tempering of the likelihood, with a random walk for each replica."""

import numpy as np
from numba import njit

BETAS = np.array([1.0, 0.6, 0.35])


@njit
def tempering(target, start, steps, rng, bug=""):
    x = start + np.zeros((len(BETAS), 1))
    draws = np.empty((steps, target.dim))
    # Each replica's prior and likelihood are stored on the log scale.
    priors = np.full(len(BETAS), target.log_prior(start))
    likelihoods = np.full(len(BETAS), target.log_likelihood(start))
    for t in range(steps):
        for k, beta in enumerate(BETAS):
            step = 2.4 * target.scale / np.sqrt(beta * target.dim)
            proposal = x[k] + step * rng.standard_normal(target.dim)
            prior = target.log_prior(proposal)
            likelihood = target.log_likelihood(proposal)
            if np.log(rng.random()) < prior - priors[k] + beta * (likelihood - likelihoods[k]):
                x[k] = proposal
                priors[k] = prior
                likelihoods[k] = likelihood
        k = rng.integers(0, len(BETAS) - 1)
        log_ratio = (BETAS[k] - BETAS[k + 1]) * (likelihoods[k + 1] - likelihoods[k])
        if bug == "swap_tempers_the_prior":
            log_ratio += (BETAS[k] - BETAS[k + 1]) * (priors[k + 1] - priors[k])
        if bug == "swap_ratio_inverted":
            log_ratio = -log_ratio
        if np.log(rng.random()) < log_ratio:
            if bug == "swap_overwrites":
                x[k] = x[k + 1]
                priors[k] = priors[k + 1]
                likelihoods[k] = likelihoods[k + 1]
            elif bug == "swap_leaves_densities_behind":
                x[k], x[k + 1] = x[k + 1].copy(), x[k].copy()
            else:
                x[k], x[k + 1] = x[k + 1].copy(), x[k].copy()
                priors[k], priors[k + 1] = priors[k + 1], priors[k]
                likelihoods[k], likelihoods[k + 1] = likelihoods[k + 1], likelihoods[k]
        draws[t] = x[0]
    return draws


BUGS = {tempering: ("swap_overwrites", "swap_ratio_inverted")}
LATER_BUGS = {tempering: ("swap_tempers_the_prior", "swap_leaves_densities_behind")}
