"""Correct samplers with hidden state or an undeclared warm-up."""

import numpy as np
from numba import njit

from benchmarks.zoo.wrong_samplers import initialize_chain, propose_point


@njit
def parallel_tempering(target, start, steps, rng):
    """The three tempered replicas are hidden state that `start` does not contain."""
    powers = np.array([1.0, 0.85, 0.7, 0.55])
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    replicas = [x.copy() for _ in powers]
    logps = np.full(len(powers), current_logp)
    for t in range(steps):
        for k, power in enumerate(powers):
            proposal = propose_point(replicas[k], 0.3 * step / np.sqrt(power), rng)
            proposal_logp = target.log_density(proposal)
            if np.log(rng.random()) < power * (proposal_logp - logps[k]):
                replicas[k] = proposal
                logps[k] = proposal_logp
        for k in range(len(powers) - 1):
            if np.log(rng.random()) < (powers[k] - powers[k + 1]) * (logps[k + 1] - logps[k]):
                replicas[k], replicas[k + 1] = replicas[k + 1], replicas[k]
                logps[k], logps[k + 1] = logps[k + 1], logps[k]
        draws[t] = replicas[0]
    return draws


@njit
def run_tempered_walk(target, start, steps, rng, hot_steps, first_power, last_power):
    """Temper the ratio from `first_power` to `last_power` for `hot_steps`, then use power 1."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        power = 1.0
        if t < hot_steps:
            power = first_power + (last_power - first_power) * t / hot_steps
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < power * (proposal_logp - current_logp):
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def anneals_at_first(target, start, steps, rng):
    return run_tempered_walk(target, start, steps, rng, 1000, 0.5, 1.0)


@njit
def hot_for_5000_steps(target, start, steps, rng):
    """The warm-up outlasts the first run, and is one Markov kernel with the wrong target."""
    return run_tempered_walk(target, start, steps, rng, 5000, 0.6, 0.6)


@njit
def anneals_for_half_the_run(target, start, steps, rng):
    return run_tempered_walk(target, start, steps, rng, max(steps // 2, 1), 0.5, 1.0)


@njit
def guided_walk(target, start, steps, rng):
    """Gustafson's (1998) guided walk. The direction starts at +1 and flips at each rejection."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    direction = np.ones(target.dim)
    for t in range(steps):
        for i in range(target.dim):
            proposal = x.copy()
            proposal[i] += direction[i] * 0.05 * step[i] * abs(rng.standard_normal())
            proposal_logp = target.log_density(proposal)
            if np.log(rng.random()) < proposal_logp - current_logp:
                x = proposal
                current_logp = proposal_logp
            else:
                direction[i] = -direction[i]
        draws[t] = x
    return draws


@njit
def dilates_about_its_start(target, start, steps, rng):
    """Every second proposal scales the offset from `start`, with the matching Jacobian."""
    x, current_logp, step, draws = initialize_chain(target, start.copy(), steps)
    for t in range(steps):
        log_stretch = rng.standard_normal() * (t % 2)
        if t % 2:
            proposal = start + np.exp(log_stretch) * (x - start)
        else:
            proposal = propose_point(x, 0.1 * step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp + target.dim * log_stretch:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def estimate_gradient(target, x):
    """Use forward differences. Any function of `x` keeps the leapfrog integrator reversible."""
    gradient = np.zeros(target.dim)
    perturbed = x.copy()
    for i in range(target.dim):
        perturbed[i] = x[i] + 1e-4 * target.scale[i]
        gradient[i] = (target.log_density(perturbed) - target.log_density(x)) * 1e4
        perturbed[i] = x[i]
    return np.where(np.isfinite(gradient), gradient, 0.0)


@njit
def hmc_with_warmup(target, start, steps, rng):
    """Tune the step size for 1,000 steps. The first 100 accept any point in the support."""
    x, current_logp, _, draws = initialize_chain(target, start, steps)
    step_size = 0.2
    for t in range(steps):
        momentum = rng.standard_normal(target.dim)
        proposal = x.copy()
        jittered_step = step_size * rng.uniform(0.2, 1.2)
        log_joint = current_logp - momentum @ momentum / 2
        for _ in range(3):
            proposal += jittered_step / 2 * target.scale * momentum
            momentum += jittered_step * estimate_gradient(target, proposal)
            proposal += jittered_step / 2 * target.scale * momentum
        proposal_logp = target.log_density(proposal)
        log_ratio = proposal_logp - momentum @ momentum / 2 - log_joint
        if np.log(rng.random()) < log_ratio or (t < 100 and np.isfinite(log_ratio)):
            x = proposal
            current_logp = proposal_logp
        if t < 1000:
            step_size *= np.exp((np.exp(min(log_ratio, 0.0)) - 0.8) / np.sqrt(t + 10))
        draws[t] = x
    return draws


STATEFUL_SAMPLERS = (
    parallel_tempering,
    anneals_at_first,
    hot_for_5000_steps,
    anneals_for_half_the_run,
    guided_walk,
    dilates_about_its_start,
    hmc_with_warmup,
)
