"""Hamiltonian Monte Carlo: plain, with a dense mass matrix, and with persistent momentum."""

import numpy as np
from numba import njit


@njit(error_model="numpy")
def hmc(target, start, steps, rng, bug="", size=0.25):
    variance = target.scale**2
    draws = np.empty((steps, target.dim))
    x = start.copy()
    logp, gradient = target.log_density_and_gradient(x)
    for t in range(steps):
        step = size * (0.5 + rng.random())
        leapfrog_step_count = rng.integers(3, 10)
        if bug == "no_accept_step":
            step = 0.05
        if bug == "step_follows_the_gradient":
            step /= np.sqrt(0.5 + np.mean(variance * gradient**2) / 2)
        noise = rng.standard_normal(target.dim)
        if bug == "uniform_momentum":
            noise = np.sqrt(12) * (rng.random(target.dim) - 0.5)
        p = noise * target.scale if bug == "mass_inverted" else noise / target.scale
        q = x.copy()
        new_logp = logp
        new_gradient = gradient
        old_kinetic = np.sum(variance * (x if bug == "kinetic_energy_of_position" else p) ** 2) / 2
        for _ in range(leapfrog_step_count):
            p = p + (0.55 if bug == "unequal_half_steps" else 0.5) * step * new_gradient
            q = q + step * variance * p
            new_logp, new_gradient = target.log_density_and_gradient(q)
            p = p + 0.5 * step * new_gradient
            if bug == "stops_at_first_u_turn" and np.sum((q - x) * p) < 0:
                break
        if bug == "last_half_step_missing":
            p = p - 0.5 * step * new_gradient
        if bug == "last_half_step_doubled":
            p = p + 0.5 * step * new_gradient
        new_kinetic = np.sum(variance * (q if bug == "kinetic_energy_of_position" else p) ** 2) / 2
        if bug == "kinetic_energy_not_halved":
            old_kinetic = 2 * old_kinetic
            new_kinetic = 2 * new_kinetic
        log_ratio = new_logp - new_kinetic - logp + old_kinetic
        if np.log(rng.random()) < log_ratio or (bug == "no_accept_step" and new_logp > -np.inf):
            x = q
            logp = new_logp
            gradient = new_gradient
        elif bug == "stale_gradient":
            gradient = new_gradient
        draws[t] = x
    return draws


@njit(error_model="numpy")
def adapted_hmc(target, start, steps, rng, bug=""):
    """Adapt the step size and the mass matrix in 600 warm-up steps, which are not returned."""
    covariance = np.diag(target.scale**2)
    step = 0.3
    x = start.copy()
    factor = np.linalg.cholesky(np.linalg.inv(covariance))
    draws = np.empty((600 + steps, target.dim))
    logp, gradient = target.log_density_and_gradient(x)
    for t in range(600 + steps):
        if t == 400:
            centred = draws[100:400] - draws[100:400].sum(axis=0) / 300
            covariance = 0.9 * centred.T @ centred / 300 + 0.1 * covariance
            factor = np.linalg.cholesky(np.linalg.inv(covariance))
        noise = rng.standard_normal(target.dim)
        p = noise @ factor if bug == "transposed_factor" else factor @ noise
        q = x.copy()
        new_logp = logp
        new_gradient = gradient
        old_kinetic = p @ covariance @ p / 2
        jittered_step = step * (0.2 + rng.random())
        for _ in range(rng.integers(2, 8)):
            p = p + 0.5 * jittered_step * new_gradient
            q = q + jittered_step * (covariance @ p)
            new_logp, new_gradient = target.log_density_and_gradient(q)
            p = p + 0.5 * jittered_step * new_gradient
        is_accepted = np.log(rng.random()) < new_logp - p @ covariance @ p / 2 - logp + old_kinetic
        if is_accepted:
            x = q
            logp = new_logp
            gradient = new_gradient
        if t < 600:
            step *= np.exp(0.05 * (is_accepted - 0.85))
        draws[t] = x
    return draws[600:]


@njit(error_model="numpy")
def persistent_hmc(target, start, steps, rng, bug=""):
    """Horowitz's HMC: one leapfrog step per draw, with partial momentum refreshment."""
    x = start.copy()
    p = rng.standard_normal(target.dim)
    draws = np.empty((steps, target.dim))
    logp, gradient = target.log_density_and_gradient(x)
    for t in range(steps):
        step = (0.2 + rng.random()) * target.scale / target.dim**0.25
        p = 0.8 * p + 0.6 * rng.standard_normal(target.dim)
        half_step_p = p + step / 2 * gradient
        new_logp, new_gradient = target.log_density_and_gradient(x + step * half_step_p)
        new_p = half_step_p + step / 2 * new_gradient
        if np.log(rng.random()) < new_logp - new_p @ new_p / 2 - logp + p @ p / 2:
            x = x + step * half_step_p
            p = new_p
            logp = new_logp
            gradient = new_gradient
        elif bug != "no_flip_on_rejection":
            p = -p
        draws[t] = x
    return draws


hmc.unconstrained = adapted_hmc.unconstrained = persistent_hmc.unconstrained = True

BUGS = {
    hmc: (
        "kinetic_energy_of_position",
        "last_half_step_missing",
        "last_half_step_doubled",
        "unequal_half_steps",
        "mass_inverted",
        "no_accept_step",
        "stale_gradient",
        "stops_at_first_u_turn",
    ),
    adapted_hmc: ("transposed_factor",),
}
LATER_BUGS = {
    hmc: ("kinetic_energy_not_halved", "uniform_momentum", "step_follows_the_gradient"),
    persistent_hmc: ("no_flip_on_rejection",),
}
