"""Samplers with one bug each. They are compiled only to shorten the benchmark."""

import numpy as np
from numba import njit


@njit(inline="always")
def initialize_chain(target, start, steps):
    """Return the initial state, its log density, the step sizes and an array for the draws."""
    step = 2.4 * target.scale / np.sqrt(target.dim)
    return start, target.log_density(start), step, np.empty((steps, target.dim))


@njit
def propose_point(x, step, rng):
    proposal = x.copy()
    for i in range(len(x)):
        proposal[i] += step[i] * rng.standard_normal()
    return proposal


@njit
def correct(target, start, steps, rng):
    """Random-walk Metropolis: the control, of which the other samplers are variants."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def only_accepted_draws(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    t = 0
    while t < steps:
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
            draws[t] = x
            t += 1
    return draws


@njit
def redraws_until_in_bounds(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        while (proposal <= target.lower).any() or (proposal >= target.upper).any():
            proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def clips_to_bounds(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = np.minimum(np.maximum(propose_point(x, step, rng), target.lower), target.upper)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def run_log_scale_walk(target, start, steps, rng, hastings):
    """Walk on the log of the last parameter, which is always positive. Correct if `hastings=1`."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    log_step = min(step[-1] / start[-1], 1.5)
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal[-1] = x[-1] * np.exp(log_step * rng.standard_normal())
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp + hastings * np.log(
            proposal[-1] / x[-1]
        ):
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def no_hastings_term(target, start, steps, rng):
    return run_log_scale_walk(target, start, steps, rng, 0.0)


@njit
def inverted_hastings_term(target, start, steps, rng):
    return run_log_scale_walk(target, start, steps, rng, -1.0)


@njit
def run_logit_walk(target, start, steps, rng, jacobian):
    """Walk on the logit of the parameters with two bounds. Correct if `jacobian=1`."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    width = target.upper - target.lower
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        correction = 0.0
        for i in np.flatnonzero(np.isfinite(width)):
            current_fraction = (x[i] - target.lower[i]) / width[i]
            start_fraction = (start[i] - target.lower[i]) / width[i]
            logit_step = min(step[i] / width[i] / (start_fraction * (1 - start_fraction)), 2.5)
            odds = (
                current_fraction
                / max(1 - current_fraction, 1e-300)
                * np.exp(logit_step * rng.standard_normal())
            )
            fraction = min(max(odds / (1 + odds), 1e-12), 1 - 1e-12)
            proposal[i] = target.lower[i] + width[i] * fraction
            correction += np.log(
                fraction * (1 - fraction) / (current_fraction * (1 - current_fraction))
            )
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp + jacobian * correction:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def no_jacobian(target, start, steps, rng):
    return run_logit_walk(target, start, steps, rng, 0.0)


@njit
def jacobian_with_wrong_sign(target, start, steps, rng):
    return run_logit_walk(target, start, steps, rng, -1.0)


@njit(error_model="numpy")
def exp_before_ratio(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if rng.random() < np.exp(proposal_logp) / np.exp(current_logp):
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def never_stops_adapting(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    step_scale = 1.0
    for t in range(steps):
        proposal = propose_point(x, step_scale * step, rng)
        proposal_logp = target.log_density(proposal)
        accepted = np.log(rng.random()) < proposal_logp - current_logp
        if accepted:
            x = proposal
            current_logp = proposal_logp
        step_scale *= np.exp(0.5 * (accepted - 0.35))
        draws[t] = x
    return draws


@njit
def stale_log_density(target, start, steps, rng):
    """Keep the last proposal's log density, even if the proposal was rejected."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
        if np.isfinite(proposal_logp):
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def one_random_number(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        u = rng.random()
        proposal = propose_point(x, step, rng)
        proposal[0] = x[0] + step[0] * 1.7 * (2 * u - 1)
        proposal_logp = target.log_density(proposal)
        if np.log(u) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def shared_seed(target, start, steps, rng):
    np.random.seed(1)  # noqa: NPY002
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = x + step * np.random.standard_normal(target.dim)  # noqa: NPY002
        proposal_logp = target.log_density(proposal)
        if np.log(np.random.random()) < proposal_logp - current_logp:  # noqa: NPY002
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def run_tempered_metropolis(target, start, steps, rng, power):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < power * (proposal_logp - current_logp):
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def tempered_by_five_percent(target, start, steps, rng):
    return run_tempered_metropolis(target, start, steps, rng, 1.05)


@njit
def log10_of_the_uniform(target, start, steps, rng):
    return run_tempered_metropolis(target, start, steps, rng, np.log(10))


@njit
def cuts_tails_at_three_sd(target, start, steps, rng):
    pilot = correct(target, start, 4000, rng)[500:]
    centre = pilot.sum(axis=0) / len(pilot)
    max_distance = 3 * np.sqrt(((pilot - centre) ** 2).sum(axis=0) / len(pilot))
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        if (
            np.log(rng.random()) < proposal_logp - current_logp
            and (np.abs(proposal - centre) < max_distance).all()
        ):
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def shuffles_one_parameter(target, start, steps, rng):
    draws = correct(target, start, steps, rng)
    draws[:, 0] = draws[:, 0][rng.permutation(steps)]
    return draws


@njit
def stores_the_proposal(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, 0.3 * step, rng)
        proposal_logp = target.log_density(proposal)
        draws[t] = proposal if np.isfinite(proposal_logp) else x
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
    return draws


@njit
def lopsided_proposal(target, start, steps, rng):
    """The proposal's mean increment is 3% of the step size instead of 0."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, step, rng) + 0.03 * step
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def accepts_when_stuck(target, start, steps, rng):
    """Accept any proposal in the support after 15 consecutive rejections."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    rejection_count = 0
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal_logp = target.log_density(proposal)
        rejection_count += 1
        if np.log(rng.random()) < proposal_logp - current_logp or (
            rejection_count > 15 and np.isfinite(proposal_logp)
        ):
            x = proposal
            current_logp = proposal_logp
            rejection_count = 0
        draws[t] = x
    return draws


@njit
def step_follows_the_state(target, start, steps, rng):
    """The step size grows with the last parameter, and there is no Hastings term."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, step * min(np.sqrt(x[-1] / start[-1]), 3.0), rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def updates_against_stale_values(target, start, steps, rng):
    """Each coordinate is tested against the old values of the others."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        merged = x.copy()
        for i in range(target.dim):
            proposal = x.copy()
            proposal[i] += step[i] * rng.standard_normal()
            if np.log(rng.random()) < target.log_density(proposal) - current_logp:
                merged[i] = proposal[i]
        x = merged
        current_logp = target.log_density(merged)
        draws[t] = x
    return draws


@njit
def independence_without_proposal_ratio(target, start, steps, rng):
    centre = correct(target, start, 1000, rng)[200:].sum(axis=0) / 800
    x, current_logp, _, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(centre, 3 * target.scale, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def slice_centred_on_the_state(target, start, steps, rng):
    """The bracket is not placed at random, and is not stepped out."""
    x, current_logp, _, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        level = current_logp + np.log(rng.random())
        low = x - 3 * target.scale
        high = x + 3 * target.scale
        while True:
            proposal = low + (high - low) * rng.random(target.dim)
            proposal_logp = target.log_density(proposal)
            if proposal_logp > level:
                break
            low = np.where(proposal < x, proposal, low)
            high = np.where(proposal < x, high, proposal)
        x = proposal
        current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def one_noise_for_all_coordinates(target, start, steps, rng):
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = x + step * rng.standard_normal()
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def shifts_every_other_draw(target, start, steps, rng):
    """Shift the odd draws. The chain mixes slowly enough to be thinned by an even factor."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, 0.15 * step, rng)
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
        draws[t, 0] += min(0.3 * target.scale[0], (target.upper[0] - x[0]) / 2) * (t % 2)
    return draws


@njit
def sinks_to_zero(target, start, steps, rng):
    """Multiply the last parameter by a random factor of varying scale, with no Hastings term."""
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = propose_point(x, step, rng)
        proposal[-1] = x[-1] * np.exp(np.exp(-3.5 * rng.random()) * rng.standard_normal())
        proposal_logp = target.log_density(proposal)
        if np.log(rng.random()) < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


@njit
def no_hastings_term_with_noise_in_advance(target, start, steps, rng):
    """No replay matches it, so only a long run can show that its last parameter sinks to 0."""
    noise = rng.standard_normal((steps, target.dim))
    thresholds = np.log(rng.random(steps))
    x, current_logp, step, draws = initialize_chain(target, start, steps)
    for t in range(steps):
        proposal = x + step * noise[t]
        proposal[-1] = x[-1] * np.exp(0.5 * noise[t, -1])
        proposal_logp = target.log_density(proposal)
        if thresholds[t] < proposal_logp - current_logp:
            x = proposal
            current_logp = proposal_logp
        draws[t] = x
    return draws


FAULTY_SAMPLERS = (
    only_accepted_draws,
    redraws_until_in_bounds,
    no_hastings_term,
    inverted_hastings_term,
    exp_before_ratio,
    clips_to_bounds,
    never_stops_adapting,
    stale_log_density,
    one_random_number,
    shared_seed,
    tempered_by_five_percent,
    jacobian_with_wrong_sign,
    cuts_tails_at_three_sd,
    shuffles_one_parameter,
    no_jacobian,
    log10_of_the_uniform,
    stores_the_proposal,
    lopsided_proposal,
    accepts_when_stuck,
    step_follows_the_state,
    updates_against_stale_values,
    independence_without_proposal_ratio,
    slice_centred_on_the_state,
    one_noise_for_all_coordinates,
    shifts_every_other_draw,
    sinks_to_zero,
    no_hastings_term_with_noise_in_advance,
)
