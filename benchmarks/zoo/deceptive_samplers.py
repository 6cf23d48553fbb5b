"""Correct samplers whose moves look out of balance, one at a time."""

import numpy as np
from scipy.special import log_ndtr, ndtr


def run_metropolis_hastings(target, start, steps, rng, propose):
    """`propose(x)` returns a proposal and its Hastings term."""
    x = start
    logp = target.log_density(x)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        proposal, hastings_term = propose(x)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - logp + hastings_term:
            x = proposal
            logp = proposal_logp
        draws[t] = x
    return draws


def reflect_point(target, x):
    x = np.where(x < target.lower, 2 * target.lower - x, x)
    return np.where(x > target.upper, 2 * target.upper - x, x)


def reflecting_walk(target, start, steps, rng):
    step = np.minimum(target.scale, (target.upper - target.lower) / 8)

    def propose(x):
        return reflect_point(target, x + step * rng.uniform(-3, 3, target.dim)), 0.0

    return run_metropolis_hastings(target, start, steps, rng, propose)


def _run_defensive_mixture(target, start, steps, rng, weight, is_wide):
    """Langevin-like proposals of two widths, with the mixture's density in the ratio."""

    def get_centre(x):
        return x + 0.3 * target.scale * np.tanh(target.scale * target.gradient(x))

    def compute_log_q(x, y):
        squared = np.sum(((y - get_centre(x)) / target.scale) ** 2)
        wide = np.log(weight) - squared / 18 - target.dim * np.log(3)
        return np.logaddexp(np.log1p(-weight) - squared / 2, wide)

    def propose(x):
        width = 3.0 if is_wide() else 1.0
        y = get_centre(x) + width * target.scale * rng.standard_normal(target.dim)
        return y, compute_log_q(y, x) - compute_log_q(x, y)

    return run_metropolis_hastings(target, start, steps, rng, propose)


def rare_branch_of_a_uniform(target, start, steps, rng):
    return _run_defensive_mixture(target, start, steps, rng, 1e-3, lambda: rng.random() < 1e-3)


def rare_branch_in_mid_range(target, start, steps, rng):
    return _run_defensive_mixture(
        target, start, steps, rng, 1e-3, lambda: 0.4 < rng.random() < 0.401
    )


def rare_branch_of_a_choice(target, start, steps, rng):
    probabilities = [0.6, 1e-5, 0.4 - 1e-5]
    return _run_defensive_mixture(
        target, start, steps, rng, 1e-5, lambda: rng.choice(3, p=probabilities) == 1
    )


def rare_branch_of_a_normal(target, start, steps, rng):
    return _run_defensive_mixture(
        target, start, steps, rng, ndtr(-3.5), lambda: rng.standard_normal() > 3.5
    )


def rare_correction_of_a_drift(target, start, steps, rng):
    """Most proposals drift one way with no Hastings term, and rare ones make up for that.

    The rare steps are 200 times fewer, and their density is the rest of a symmetric one.
    """
    weight = 0.005

    def propose(x):
        noise = rng.uniform(-1, 1, target.dim)
        if rng.random() < weight:
            noise[0] = -1 + weight * (noise[0] + 1)
        else:
            noise[0] = weight + (1 - weight) * noise[0]
        return x + 2 * target.scale * noise, 0.0

    return run_metropolis_hastings(target, start, steps, rng, propose)


def truncated_walk(target, start, steps, rng):
    """Redraw a proposal that is out of bounds, and correct for the truncation."""
    step = 1.5 * target.scale

    def compute_log_mass(x):
        return np.log(ndtr((target.upper - x) / step) - ndtr((target.lower - x) / step)).sum()

    def propose(x):
        while True:
            y = x + step * rng.standard_normal(target.dim)
            if ((y > target.lower) & (y < target.upper)).all():
                return y, compute_log_mass(x) - compute_log_mass(y)

    return run_metropolis_hastings(target, start, steps, rng, propose)


def rarely_truncated_walk(target, start, steps, rng):
    """Noise above about 3.7 sds is redrawn, and the ratio corrects for that."""

    def get_limit(x):
        return 3.7 + 0.5 * np.sin(x[0] / target.scale[0] / 2)

    def propose(x):
        while True:
            noise = rng.standard_normal(target.dim)
            if noise[0] < get_limit(x):
                break
        y = x + target.scale * noise
        if not -noise[0] < get_limit(y):
            return y, -np.inf
        return y, log_ndtr(get_limit(x)) - log_ndtr(get_limit(y))

    return run_metropolis_hastings(target, start, steps, rng, propose)


def folded_walk(target, start, steps, rng):
    """A drifting walk whose noise is folded at 3 sds, with both branches in the ratio."""

    def compute_log_q(x, y):
        noise = (y - x) / target.scale - 0.2
        if noise[0] > 3:
            return -np.inf
        folded = np.logaddexp(-(noise[0] ** 2) / 2, -((6 - noise[0]) ** 2) / 2)
        return folded - np.sum(noise[1:] ** 2) / 2

    def propose(x):
        noise = rng.standard_normal(target.dim)
        noise[0] = 3 - abs(3 - noise[0])
        y = x + target.scale * (noise + 0.2)
        return y, compute_log_q(y, x) - compute_log_q(x, y)

    return run_metropolis_hastings(target, start, steps, rng, propose)


def student_from_two_variates(target, start, steps, rng):
    """Its ratio has the marginal density, while one step shows only the conditional normal."""
    df = 200

    def compute_log_q(x, y):
        noise = (y - x) / target.scale - 0.3
        return -(df + target.dim) / 2 * np.log1p(noise @ noise / df)

    def propose(x):
        noise = rng.standard_normal(target.dim) / np.sqrt(rng.chisquare(df) / df)
        y = x + target.scale * (noise + 0.3)
        return y, compute_log_q(y, x) - compute_log_q(x, y)

    return run_metropolis_hastings(target, start, steps, rng, propose)


def state_dependent_choice(target, start, steps, rng):
    """The chance of a move depends slightly on the state, and the ratio corrects for that."""

    def get_probability(x):
        return 0.7 + 1e-3 * np.sin(x[0] / target.scale[0] / 2)

    def propose(x):
        noise = target.scale * rng.standard_normal(target.dim)
        if rng.random() < get_probability(x):
            return x + noise, np.log(get_probability(x + noise) / get_probability(x))
        y = x + 0.01 * noise
        return y, np.log((1 - get_probability(y)) / (1 - get_probability(x)))

    return run_metropolis_hastings(target, start, steps, rng, propose)


def dilation(target, start, steps, rng):
    """Half of its moves scale the whole point, along a line that depends on the point."""

    def propose(x):
        if rng.integers(2):
            return x + target.scale * rng.standard_normal(target.dim), 0.0
        log_factor = 0.05 * rng.standard_normal()
        return x * np.exp(log_factor), target.dim * log_factor

    return run_metropolis_hastings(target, start, steps, rng, propose)


def systematic_sweep(target, start, steps, rng):
    """It is not reversible, and draws a uniform only for a downhill move."""
    x = start
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        for i in range(target.dim):
            proposal = x.copy()
            proposal[i] = rng.normal(x[i], 2 * target.scale[i])
            log_ratio = target.log_density(proposal) - target.log_density(x)
            if log_ratio >= 0 or rng.random() < np.exp(log_ratio):
                x = proposal
        draws[t] = x
    return draws


def delayed_rejection(target, start, steps, rng):
    """Mira's (2001) second stage is balanced only together with the first."""
    x = start
    draws = np.empty((steps, target.dim))

    def compute_log_rejection(origin, first):
        ratio = np.exp(min(target.log_density(first) - target.log_density(origin), 0.0))
        return np.log1p(-ratio) - np.sum(((first - origin) / (3 * target.scale)) ** 2) / 2

    for t in range(steps):
        first = x + 3 * target.scale * rng.standard_normal(target.dim)
        if np.log(rng.random()) < target.log_density(first) - target.log_density(x):
            x = first
        else:
            second = x + 0.7 * target.scale * rng.standard_normal(target.dim)
            log_ratio = target.log_density(second) - target.log_density(x)
            if log_ratio > -np.inf:
                log_ratio += compute_log_rejection(second, first) - compute_log_rejection(x, first)
            if np.log(rng.random()) < log_ratio:
                x = second
        draws[t] = x
    return draws


def delayed_acceptance(target, start, steps, rng):
    """Each of its two decisions has half of the log ratio."""
    x = start
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        proposal = x + target.scale * rng.standard_normal(target.dim)
        half_ratio = (target.log_density(proposal) - target.log_density(x)) / 2
        if np.log(rng.random()) < half_ratio and rng.exponential() > -half_ratio:
            x = proposal
        draws[t] = x
    return draws


def lifted_walk(target, start, steps, rng):
    """Each step draws a velocity for three moves, and a rejection reverses it."""
    x = start
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        velocity = 0.7 * target.scale * rng.standard_normal(target.dim)
        for _ in range(3):
            if np.log(rng.random()) < target.log_density(x + velocity) - target.log_density(x):
                x = x + velocity
            else:
                velocity = -velocity
        draws[t] = x
    return draws


def slightly_hot_warmup(target, start, steps, rng):
    """Its first 3,000 steps are tempered by 0.1%, which changes few decisions."""
    x = start
    logp = target.log_density(x)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        proposal = x + target.scale * rng.standard_normal(target.dim)
        proposal_logp = target.log_density(proposal)
        power = 0.999 if t < 3000 else 1.0
        if np.log(rng.random()) < power * (proposal_logp - logp):
            x = proposal
            logp = proposal_logp
        draws[t] = x
    return draws


DECEPTIVE_SAMPLERS = (
    reflecting_walk,
    rare_branch_of_a_uniform,
    rare_branch_in_mid_range,
    rare_branch_of_a_choice,
    rare_branch_of_a_normal,
    rare_correction_of_a_drift,
    truncated_walk,
    rarely_truncated_walk,
    folded_walk,
    student_from_two_variates,
    state_dependent_choice,
    dilation,
    systematic_sweep,
    delayed_rejection,
    delayed_acceptance,
    lifted_walk,
    slightly_hot_warmup,
)
