"""Correct samplers that are likely to trigger false alarms."""

import numpy as np
from numba import njit

from benchmarks.zoo.wrong_samplers import correct, initialize_chain, propose_point


@njit
def tiny_steps(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    step = step / 30
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def estimate_centre(target, start, rng):
    """Return the mean of a short pilot run after burn-in. The caller keeps it fixed."""
    return correct(target, start, 400, rng)[150:].sum(axis=0) / 250


@njit
def run_autoregressive_chain(target, start, steps, rng, width, rho):
    """Propose `centre + rho * (x - centre) + noise`, reversible for sd `width * target.scale`."""
    centre = estimate_centre(target, start, rng)
    sd = width * target.scale
    x, current_logp, _, draws = initialize_chain(target, start, steps)
    current_logp += 0.5 * np.sum(((x - centre) / sd) ** 2)
    proposal = x.copy()
    noise_scale = np.sqrt(1 - rho**2)
    for t in range(steps):
        squared_distance = 0.0
        for i in range(target.dim):
            proposal[i] = (
                centre[i] + rho * (x[i] - centre[i]) + noise_scale * sd[i] * rng.standard_normal()
            )
            squared_distance += ((proposal[i] - centre[i]) / sd[i]) ** 2
        proposal_logp = target.log_density(proposal) + 0.5 * squared_distance
        if np.log(rng.random()) < proposal_logp - current_logp:
            x, proposal, current_logp = proposal, x, proposal_logp
        draws[t] = x
    return draws


@njit
def normal_independence(target, start, steps, rng):
    """The proposal is as wide as the posterior, so its tails are too light."""
    return run_autoregressive_chain(target, start, steps, rng, 1.0, 0.0)


@njit
def narrow_independence(target, start, steps, rng):
    return run_autoregressive_chain(target, start, steps, rng, 0.5, 0.0)


@njit
def antithetic(target, start, steps, rng):
    """Successive draws are negatively correlated."""
    return run_autoregressive_chain(target, start, steps, rng, 1.6, -0.8)


@njit
def component_wise(target, start, steps, rng):
    """Update one coordinate per step, in cyclic order."""
    x, current_logp, _, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = x.copy()
        i = t % target.dim
        proposal[i] += 2.4 * target.scale[i] * rng.standard_normal()
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def slice_sampler(target, start, steps, rng):
    """Neal's (2003) shrinking box, placed at random."""
    x, current_logp, _, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        level = current_logp + np.log(rng.random())
        low = x - 8 * target.scale * rng.random(target.dim)
        high = low + 8 * target.scale
        proposal = x.copy()
        while True:
            for i in range(target.dim):
                proposal[i] = rng.uniform(low[i], high[i])
            proposal_logp = target.log_density(proposal)
            if proposal_logp > level:
                break
            for i in range(target.dim):
                if proposal[i] < x[i]:
                    low[i] = proposal[i]
                else:
                    high[i] = proposal[i]
        x = proposal
        current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def adapts_less_and_less(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    step_scale = 0.1
    for t in range(steps):
        proposal = propose_point(x, step_scale * step, rng)
        proposal_logp = target.log_density(proposal)
        accepted = np.log(rng.random()) < proposal_logp - current_logp
        if accepted:
            x = proposal
            current_logp = proposal_logp
        step_scale *= np.exp((accepted - 0.35) / (t + 1) ** 0.6)
        draws[t] = x
    return draws


@njit
def ignores_start(target, start, steps, rng):
    """Starts in the middle of the bounds, or at 1, and takes short steps from there."""
    middle = (target.lower + target.upper) / 2
    x, current_logp, step, draws = initialize_chain(
        target, np.where(np.isfinite(middle), middle, 1.0), steps
    )
    step = step / 3
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


AWKWARD_SAMPLERS = (
    tiny_steps,
    normal_independence,
    narrow_independence,
    antithetic,
    component_wise,
    slice_sampler,
    adapts_less_and_less,
    ignores_start,
)
