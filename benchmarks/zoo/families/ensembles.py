"""Ensembles of walkers, which start around `start`. The draws are those of the first walker."""

import numpy as np
from numba import njit

BURN_IN = 300


@njit
def initialize_walkers(target, start, rng):
    walker_count = 2 * target.dim + 6
    walkers = start + 0.5 * target.scale * rng.standard_normal((walker_count, target.dim))
    return walkers, np.array([target.log_density(walker) for walker in walkers])


@njit
def select_other_walker(walker, walker_count, rng):
    return (walker + rng.integers(1, walker_count)) % walker_count


@njit
def stretch(target, start, steps, rng, bug=""):
    walkers, logps = initialize_walkers(target, start, rng)
    draws = np.empty((BURN_IN + steps, target.dim))
    exponent = 1 if bug == "exponent_for_two_dimensions" else target.dim - 1
    for t in range(len(draws)):
        for k in range(len(walkers)):
            partner = walkers[select_other_walker(k, len(walkers), rng)]
            z = (1 + rng.random()) ** 2 / 2
            if bug == "uniform_stretch":
                z = rng.uniform(0.5, 2)
            proposal = partner + z * (walkers[k] - partner)
            logp = target.log_density(proposal)
            if np.log(rng.random()) < exponent * np.log(z) + logp - logps[k]:
                walkers[k] = proposal
                logps[k] = logp
        draws[t] = walkers[0]
    return draws[BURN_IN:]


@njit(error_model="numpy")
def snooker(target, start, steps, rng, bug=""):
    walkers, logps = initialize_walkers(target, start, rng)
    draws = np.empty((BURN_IN + steps, target.dim))
    exponent = (target.dim - 1) / (2 if bug == "exponent_halved" else 1)
    for t in range(len(draws)):
        for k in range(len(walkers)):
            anchor = walkers[select_other_walker(k, len(walkers), rng)]
            difference = (
                walkers[select_other_walker(k, len(walkers), rng)]
                - walkers[select_other_walker(k, len(walkers), rng)]
            )
            norm = np.linalg.norm(walkers[k] - anchor)
            direction = (walkers[k] - anchor) / (np.sqrt(norm) if bug == "root_of_norm" else norm)
            proposal = walkers[k] + (1.2 + rng.random()) * (direction @ difference) * direction
            logp = target.log_density(proposal)
            norm_ratio = np.linalg.norm(proposal - anchor) / norm
            if np.log(rng.random()) < exponent * np.log(norm_ratio) + logp - logps[k]:
                walkers[k] = proposal
                logps[k] = logp
        draws[t] = walkers[0]
    return draws[BURN_IN:]


stretch.unconstrained = snooker.unconstrained = True

BUGS = {stretch: ("exponent_for_two_dimensions",), snooker: ("exponent_halved", "root_of_norm")}
LATER_BUGS = {stretch: ("uniform_stretch",)}
