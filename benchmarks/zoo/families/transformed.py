"""A random walk on the log scale of each bounded coordinate's distance from its bound."""

import numpy as np
from numba import njit


@njit
def log_scale_walk(target, start, steps, rng, bug=""):
    bound = np.where(np.isfinite(target.lower), target.lower, target.upper)
    jacobian_dim = 2 if bug == "jacobian_for_two_dimensions" else target.dim
    x = start.copy()
    logp = target.log_density(start)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        noise = rng.standard_normal(target.dim) * np.exp(-3 * rng.random()) / np.sqrt(target.dim)
        scaled = bound + (x - bound) * np.exp(noise)
        proposal = np.where(np.isfinite(bound), scaled, x + 4 * target.scale * noise)
        proposal_logp = target.log_density(proposal)
        log_jacobian = (noise * np.isfinite(bound))[:jacobian_dim].sum()
        if np.log(rng.random()) < proposal_logp - logp + log_jacobian:
            x = proposal
            logp = proposal_logp
        draws[t] = x
    return draws


BUGS = {log_scale_walk: ("jacobian_for_two_dimensions",)}
