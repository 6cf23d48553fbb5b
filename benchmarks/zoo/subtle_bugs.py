"""Samplers whose bugs leave a bias under 0.005 sd. With `bug=""`, each is correct."""

import numpy as np
from numba import njit


@njit
def random_walk(target, start, steps, rng, bug=""):
    step = 2.4 * target.scale / np.sqrt(target.dim)
    x = start.copy()
    logp = target.log_density(x)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        proposal = x + step * rng.standard_normal(target.dim)
        if bug == "proposal_drifts":
            proposal += 1e-4 * step
        proposal_logp = target.log_density(proposal)
        log_ratio = proposal_logp - logp
        if bug == "ratio_scaled":
            log_ratio *= 1.0001
        if bug == "prior_scaled":
            log_ratio += 1e-3 * (target.log_prior(proposal) - target.log_prior(x))
        if bug == "likelihood_scaled":
            log_ratio -= 1e-3 * (target.log_likelihood(proposal) - target.log_likelihood(x))
        if bug == "constant_added":
            log_ratio += 1e-3
        if bug == "epsilon_added_to_ratio" and proposal_logp > -np.inf:
            log_ratio = np.log(np.exp(log_ratio) + 1e-5)
        if np.log(rng.random()) < log_ratio:
            x = proposal
            logp = proposal_logp
        draws[t] = x
    return draws


@njit
def log_scale_walk(target, start, steps, rng, bug=""):
    """Parameters that are bounded below by 0 move on the log scale."""
    is_positive = target.lower == 0
    weight = 0.999 if bug == "hastings_term_scaled" else 1.0
    x = start.copy()
    logp = target.log_density(x)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        noise = rng.standard_normal(target.dim) / np.sqrt(target.dim)
        proposal = np.where(is_positive, x * np.exp(0.3 * noise), x + 2.4 * target.scale * noise)
        proposal_logp = target.log_density(proposal)
        hastings_term = 0.3 * noise[is_positive].sum()
        if np.log(rng.random()) < proposal_logp - logp + weight * hastings_term:
            x = proposal
            logp = proposal_logp
        draws[t] = x
    return draws


@njit
def sweep(target, start, steps, rng, bug=""):
    x = start.copy()
    logp = target.log_density(x)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        for i in range(target.dim):
            proposal = x.copy()
            proposal[i] += 2.4 * target.scale[i] * rng.standard_normal()
            proposal_logp = target.log_density(proposal)
            power = 1.001 if bug == "last_update_tempered" and i == target.dim - 1 else 1.0
            if np.log(rng.random()) < power * (proposal_logp - logp):
                x = proposal
                logp = proposal_logp
        draws[t] = x
    return draws


@njit
def mixture_of_moves(target, start, steps, rng, bug=""):
    """One step in a thousand scales the last parameter, which needs a Jacobian."""
    x = start.copy()
    logp = target.log_density(x)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        proposal = x.copy()
        log_jacobian = 0.0
        if rng.random() < 0.001:
            log_factor = 0.3 * rng.standard_normal()
            proposal[-1] *= np.exp(log_factor)
            log_jacobian = 0.0 if bug == "rare_move_lacks_jacobian" else log_factor
        else:
            proposal += 2.4 * target.scale / np.sqrt(target.dim) * rng.standard_normal(target.dim)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - logp + log_jacobian:
            x = proposal
            logp = proposal_logp
        draws[t] = x
    return draws


@njit(error_model="numpy")
def mala(target, start, steps, rng, bug=""):
    step = 0.8 * target.scale / target.dim ** (1 / 6)
    ratio_step = step * (1.0005 if bug == "other_step_in_ratio" else 1.0)
    x = start.copy()
    logp, gradient = target.log_density_and_gradient(x)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        proposal = x + step**2 / 2 * gradient + step * rng.standard_normal(target.dim)
        new_logp, new_gradient = target.log_density_and_gradient(proposal)
        forward = (proposal - x - step**2 / 2 * gradient) / ratio_step
        reverse_gradient = new_gradient
        if bug == "reverse_gradient_scaled":
            reverse_gradient = 0.999 * new_gradient
        reverse = (x - proposal - step**2 / 2 * reverse_gradient) / ratio_step
        if np.log(rng.random()) < new_logp - logp + np.sum(forward**2 - reverse**2) / 2:
            x = proposal
            logp = new_logp
            gradient = new_gradient
        draws[t] = x
    return draws


@njit(error_model="numpy")
def hmc(target, start, steps, rng, bug=""):
    x = start.copy()
    logp, gradient = target.log_density_and_gradient(x)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        step = rng.uniform(0.2, 0.6) * target.scale
        p = rng.standard_normal(target.dim)
        old_kinetic = np.sum(p**2) / 2
        q = x.copy()
        new_logp = logp
        new_gradient = gradient
        for _ in range(3):
            p = p + step / 2 * new_gradient
            q = q + step * p
            new_logp, new_gradient = target.log_density_and_gradient(q)
            p = p + step / 2 * new_gradient
        if bug == "last_half_step_too_long":
            p = p + 1e-3 * step * new_gradient
        kinetic_change = np.sum(p**2) / 2 - old_kinetic
        if bug == "kinetic_energy_scaled":
            kinetic_change *= 1.001
        if np.log(rng.random()) < new_logp - logp - kinetic_change:
            x = q
            logp = new_logp
            gradient = new_gradient
        draws[t] = x
    return draws


hmc.unconstrained = mala.unconstrained = True

# Each bug's sampler, and the term and factor that explain it.
BUGS = {
    "ratio_scaled": (random_walk, "log-density", 1.0001),
    "prior_scaled": (random_walk, "log-prior", 1.001),
    "likelihood_scaled": (random_walk, "log-likelihood", 0.999),
    "proposal_drifts": (random_walk, "proposal", 0.0),
    "constant_added": (random_walk, None, None),
    "epsilon_added_to_ratio": (random_walk, None, None),
    "hastings_term_scaled": (log_scale_walk, "proposal", 0.999),
    "last_update_tempered": (sweep, "log-density", 1.001),
    "rare_move_lacks_jacobian": (mixture_of_moves, "proposal", 0.0),
    "other_step_in_ratio": (mala, "proposal", 0.999),
    "reverse_gradient_scaled": (mala, None, None),
    "kinetic_energy_scaled": (hmc, "proposal", 1.001),
    "last_half_step_too_long": (hmc, None, None),
}
SPECS = {bug: f"{__name__}:{sampler.__name__}[bug={bug}]" for bug, (sampler, *_) in BUGS.items()}
