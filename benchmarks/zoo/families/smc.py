"""Sequential Monte Carlo, from a wide normal around `start`. Its draws are its last particles."""

import numpy as np
from numba import njit

BETAS = np.linspace(0, 1, 9) ** 2
MOVES_PER_STAGE = 3


@njit
def smc(target, start, steps, rng, bug=""):
    sds = 3 * target.scale
    x = start + sds * rng.standard_normal((steps, target.dim))
    base_logps = -np.sum(((x - start) / sds) ** 2, axis=1) / 2
    log_ratios = np.array([target.log_density(particle) for particle in x]) - base_logps
    for stage in range(1, len(BETAS)):
        beta = BETAS[stage]
        if bug == "last_weights_dropped" and beta == 1:
            break
        increment = beta - BETAS[stage - 1]
        if bug == "weights_not_incremental":
            increment = beta
        weights = np.cumsum(np.exp(increment * (log_ratios - log_ratios.max())))
        positions = (rng.random() + np.arange(steps)) / steps
        ancestors = np.searchsorted(weights, positions * weights[-1])
        x = x[ancestors]
        base_logps = base_logps[ancestors]
        log_ratios = log_ratios[ancestors]
        if bug == "moves_at_previous_temperature":
            beta = BETAS[stage - 1]
        step = 2 * target.scale / np.sqrt(target.dim * (beta + (1 - beta) / 9))
        for _ in range(MOVES_PER_STAGE):
            for i in range(steps):
                proposal = x[i] + step * rng.standard_normal(target.dim)
                base_logp = -np.sum(((proposal - start) / sds) ** 2) / 2
                log_ratio = target.log_density(proposal) - base_logp
                log_acceptance = base_logp - base_logps[i] + beta * (log_ratio - log_ratios[i])
                if np.log(rng.random()) < log_acceptance:
                    x[i] = proposal
                    base_logps[i] = base_logp
                    log_ratios[i] = log_ratio
    return x


smc.unconstrained = True

BUGS = {smc: ("last_weights_dropped",)}
LATER_BUGS = {smc: ("weights_not_incremental", "moves_at_previous_temperature")}
