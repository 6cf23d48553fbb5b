"""Simple bugs in the docs' uncompiled Metropolis sampler, for measuring the time to a fail."""

import numpy as np


def _run_random_walk(target, start, steps, rng, propose_point, power=1.0):
    step = 2.4 * target.scale / np.sqrt(target.dim)
    x = start
    current_logp = target.log_density(start)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        proposal = propose_point(x, step * rng.standard_normal(target.dim))
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < power * (proposal_logp - current_logp):
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


def halved_ratio(target, start, steps, rng):
    return _run_random_walk(target, start, steps, rng, np.add, power=0.5)


def no_hastings_term(target, start, steps, rng):
    """Positive parameters move on the log scale."""
    is_positive = target.lower == 0

    def propose_point(x, noise):
        return np.where(is_positive, x * np.exp(0.2 * noise / target.scale), x + noise)

    return _run_random_walk(target, start, steps, rng, propose_point)


def clips_to_bounds(target, start, steps, rng):
    lower = target.lower + 1e-9
    upper = target.upper - 1e-9
    return _run_random_walk(
        target, start, steps, rng, lambda x, noise: (x + noise).clip(lower, upper)
    )
