"""The Metropolis-adjusted Langevin algorithm, on the natural scale."""

import numpy as np
from numba import njit


@njit(error_model="numpy")
def mala(target, start, steps, rng, bug=""):
    step = 0.9 * target.scale / target.dim ** (1 / 6)
    x = start.copy()
    draws = np.empty((steps, target.dim))
    logp, gradient = target.log_density_and_gradient(x)
    for t in range(steps):
        h = step * (0.1 + 1.2 * rng.random())
        proposal = x + h**2 / 2 * gradient + h * rng.standard_normal(target.dim)
        new_logp, new_gradient = target.log_density_and_gradient(proposal)
        log_q_forward = -np.sum(((proposal - x - h**2 / 2 * gradient) / h) ** 2) / 2
        reverse_gradient = new_gradient
        if bug == "way_back_uses_old_gradient":
            reverse_gradient = gradient
        log_q_reverse = -np.sum(((x - proposal - h**2 / 2 * reverse_gradient) / h) ** 2) / 2
        hastings_term = log_q_reverse - log_q_forward
        if bug == "no_hastings_term":
            hastings_term = 0.0
        ratio = np.exp(new_logp - logp + hastings_term)
        if bug == "nan_ratio_accepted":
            ratio = np.exp(new_logp + log_q_reverse) / np.exp(logp + log_q_forward)
        if not rng.random() >= ratio:
            x = proposal
            logp = new_logp
            gradient = new_gradient
        draws[t] = x
    return draws


BUGS = {mala: ("no_hastings_term", "nan_ratio_accepted")}
LATER_BUGS = {mala: ("way_back_uses_old_gradient",)}
