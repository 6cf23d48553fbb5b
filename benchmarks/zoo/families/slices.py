"""Slice sampling, one coordinate at a time or on an ellipse."""

import numpy as np
from numba import njit


@njit
def evaluate_at_coordinate(target, x, i, value):
    point = x.copy()
    point[i] = value
    return target.log_density(point)


@njit
def stepping_out(target, start, steps, rng, bug=""):
    x = start.copy()
    logp = target.log_density(start)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        stale = x.copy()
        for i in range(target.dim):
            level = logp + np.log(rng.random())
            width = target.scale[i]
            left = x[i] - width * rng.random()
            right = left + width
            base_point = x
            if bug == "stale_bracket_ends":
                base_point = stale
            while evaluate_at_coordinate(target, base_point, i, left) > level:
                left -= width
                if bug == "steps_left_only_once":
                    break
            while evaluate_at_coordinate(target, base_point, i, right) > level:
                right += width
            while True:
                value = left + (right - left) * rng.random()
                logp = evaluate_at_coordinate(target, x, i, value)
                if logp > level:
                    break
                if value < x[i]:
                    left = value
                else:
                    right = value
            x[i] = value
            stale[i] = right
        draws[t] = x
    return draws


@njit
def elliptical(target, start, steps, rng, bug=""):
    """The prior is a wide normal around `start`, and the likelihood is the rest of the density."""
    sds = 3 * target.scale
    x = start.copy()
    draws = np.empty((steps, target.dim))

    def compute_log_likelihood(point):
        log_prior = -np.sum(((point - start) / sds) ** 2) / 2
        return target.log_density(point) - (0.0 if bug == "slices_joint_density" else log_prior)

    log_likelihood = compute_log_likelihood(x)
    for t in range(steps):
        level = log_likelihood + np.log(rng.random())
        prior_draw = sds * rng.standard_normal(target.dim)
        angle = 2 * np.pi * rng.random()
        low = angle - 2 * np.pi
        high = angle
        if bug == "bracket_centred_on_the_state":
            angle = angle - np.pi
            low = -np.pi
            high = np.pi
        while True:
            proposal = start + (x - start) * np.cos(angle) + prior_draw * np.sin(angle)
            log_likelihood = compute_log_likelihood(proposal)
            if log_likelihood > level:
                break
            if angle < 0:
                low = angle
            else:
                high = angle
            angle = low + (high - low) * rng.random()
        x = proposal
        draws[t] = x
    return draws


elliptical.unconstrained = True

BUGS = {stepping_out: ("stale_bracket_ends",), elliptical: ("slices_joint_density",)}
LATER_BUGS = {
    stepping_out: ("steps_left_only_once",),
    elliptical: ("bracket_centred_on_the_state",),
}
