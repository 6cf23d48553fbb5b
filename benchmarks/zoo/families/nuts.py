"""The multinomial no-U-turn sampler, with a fixed step size."""

import numpy as np
from numba import njit

MAX_TREE_DEPTH = 7


@njit
def has_u_turn(q_minus, p_minus, q_plus, p_plus):
    span = q_plus - q_minus
    return np.sum(span * p_minus) < 0 or np.sum(span * p_plus) < 0


@njit(error_model="numpy")
def build_subtree(target, q, p, gradient, step, step_count, energy, bug):
    """Integrate `step_count` leapfrog steps. Return the points in order, and their validity."""
    qs = np.empty((step_count, len(q)))
    ps = np.empty((step_count, len(q)))
    log_weights = np.empty(step_count)
    for i in range(step_count):
        p = p + step / 2 * gradient
        q = q + step * target.scale**2 * p
        logp, gradient = target.log_density_and_gradient(q)
        p = p + step / 2 * gradient
        qs[i] = q
        ps[i] = p
        log_weights[i] = logp - np.sum((target.scale * p) ** 2) / 2 + energy
        is_valid = log_weights[i] > -1000
        subtree_size = 2
        while is_valid and (i + 1) % subtree_size == 0 and bug != "subtrees_unchecked":
            minus = i + 1 - subtree_size
            plus = i
            if step < 0 and bug != "subtrees_checked_forwards":
                minus, plus = plus, minus
            if bug == "subtrees_checked_from_first_point":
                if step > 0:
                    minus = 0
                    plus = i
                else:
                    minus = i
                    plus = 0
                subtree_size = 2 * step_count
            is_valid = not has_u_turn(qs[minus], ps[minus], qs[plus], ps[plus])
            subtree_size = 2 * subtree_size
        if not is_valid:
            return qs[: i + 1], ps[: i + 1], gradient, log_weights[: i + 1], False
    return qs, ps, gradient, log_weights, True


@njit(error_model="numpy")
def nuts(target, start, steps, rng, bug="", size=0.25):
    x = start.copy()
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        logp, gradient = target.log_density_and_gradient(x)
        noise = rng.standard_normal(target.dim)
        step = size * (0.3 + rng.random())
        energy = np.sum(noise**2) / 2 - logp
        total_weight = 1.0
        q = np.vstack((x, x))
        p = np.vstack((noise / target.scale, noise / target.scale))
        gradients = np.vstack((gradient, gradient))  # One row per end of the trajectory.
        for depth in range(MAX_TREE_DEPTH):
            end = rng.integers(0, 2)
            signed_step = step if end else -step
            step_count = 2**depth
            subtree = build_subtree(
                target, q[end], p[end], gradients[end], signed_step, step_count, energy, bug
            )
            qs, ps, gradients[end], log_weights, is_valid = subtree
            if not is_valid and bug != "draws_from_rejected_subtree":
                break
            weights = np.cumsum(np.exp(log_weights))
            if rng.random() < weights[-1] / total_weight:
                index = np.searchsorted(weights, rng.random() * weights[-1])
                x = qs[-1 if bug == "takes_end_of_subtree" else index]
            q[end] = qs[-1]
            p[end] = ps[-1]
            total_weight = total_weight + weights[-1]
            if not is_valid or has_u_turn(q[0], p[0], q[1], p[1]):
                break
        draws[t] = x
    return draws


nuts.unconstrained = True

BUGS = {
    nuts: ("subtrees_unchecked", "subtrees_checked_forwards", "subtrees_checked_from_first_point")
}
LATER_BUGS = {nuts: ("draws_from_rejected_subtree", "takes_end_of_subtree")}
