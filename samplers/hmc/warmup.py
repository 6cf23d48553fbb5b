"""Warm-up for HMC: tune the metric, the step size and the trajectory length."""

import math
from functools import partial

import numpy as np
from scipy.special import ndtri

from mcparity.core.arrays import Floats
from mcparity.models.transform import pull_back_gradient
from mcparity.samplers.hmc.cost import ACCEPTANCE_RATES, CostModel
from mcparity.samplers.hmc.efficiency import estimate_ess_per_draw
from mcparity.samplers.hmc.metric import learn_metric
from mcparity.samplers.hmc.state import HmcState
from mcparity.samplers.warmup import compute_acceptance_rate

WINDOW_LENGTHS = (1, 1, 2, 4)  # For the metric, in units of _DRAWS_PER_WINDOW.
MAX_LEAPFROG_STEPS = 512
MAX_WARMUP_LEAPFROG_STEPS = 48
QUARTER_PERIOD = math.pi / 2  # The time in which a standard normal's draws become independent.
LENGTH_GROWTH_FACTOR = 1.6  # From one trial length to the next.
# A longer trajectory explores the tails better, so it is chosen down to this relative efficiency.
MIN_EFFICIENCY_RATIO = 0.85
STEP_SHRINK_FACTOR = 0.7  # Multiplies the step size after a trial with too many divergences.
MIN_STEP_FACTOR = 0.2  # The lower bound on the product of those reductions.
MAX_DIVERGENCE_RATE = 2e-4  # The fraction of a trial's trajectories that may diverge.
MAX_ESS_PER_DRAW = 0.7  # An approximate upper bound for any longer trajectory.
_DRAWS_PER_WINDOW = 512
_DRAWS_PER_STEP_TRIAL = 512
_LENGTH_TRIAL_COST = 3e6  # A budget in nanoseconds, so a cheap model gets more draws per trial.
_DRAWS_PER_LENGTH_TRIAL = (2048, 32_768)  # The minimum and maximum.


def run_warmup[T: HmcState](
    state: T, kind: str, target_accept: float | None, min_integration_time: float = QUARTER_PERIOD
) -> T:
    """Return `state` with a tuned metric, step size and trajectory length.

    Parameters
    ----------
    state
        The initial tuning and position.
    kind
        The structure of the metric, as in `learn_metric`.
    target_accept
        The target acceptance rate, or None to choose it by estimated cost.
    min_integration_time
        The lower bound on the final trajectory's integration time.
    """
    costs = CostModel(state.problem.target.dim, state.problem.density.gradient_cost)
    target_rate = target_accept or ACCEPTANCE_RATES[0]
    for window_length in WINDOW_LENGTHS:
        state = _tune_step_size(state, QUARTER_PERIOD, target_rate, MAX_WARMUP_LEAPFROG_STEPS)
        draws, state = state.advance(_compute_step_count(state, window_length * _DRAWS_PER_WINDOW))
        u, gradient = _compute_gradients(state, draws[:, draws.shape[1] // 4 :])
        if np.isfinite(gradient).all() and u.std(axis=1).all():
            state = state.replace_tuning(metric=learn_metric(u, gradient, kind, costs))
    state = _tune_step_size(state, QUARTER_PERIOD, target_rate, MAX_LEAPFROG_STEPS)
    target_rate = target_accept or costs.select_acceptance_rate(
        state.tuning.metric.rank, state.tuning.leapfrog_step_count
    )
    return _tune_trajectory_length(state, min_integration_time, target_rate, costs)


def _compute_step_count(state: HmcState, draw_count: int, min_steps: int = 4) -> int:
    return max(min_steps, draw_count // state.position.u.shape[1])


def _compute_gradients(state: HmcState, draws: Floats) -> tuple[Floats, Floats]:
    """Return the points of `draws` and their gradients on the unconstrained scale, `[dim, k]`."""
    problem = state.problem
    points = draws.reshape(-1, draws.shape[2]).T
    u = problem.transform.unconstrained(points)
    _, gradient = problem.density.with_gradient(points)
    pull_back_gradient(problem.transform.bounds, u, gradient)
    problem.meter.count_gradients(u.shape[1])
    return u, gradient


def _set_integration_time[T: HmcState](
    state: T, step_size: float, integration_time: float, max_steps: int = MAX_LEAPFROG_STEPS
) -> T:
    """Divide `integration_time` into equal leapfrog steps of at most 1.1 times `step_size`."""
    step_count = math.ceil(integration_time / (1.1 * step_size))
    return state.replace_tuning(
        step_size=integration_time / step_count,
        leapfrog_step_count=float(min(step_count, max_steps)),
    )


def _tune_step_size[T: HmcState](
    state: T, integration_time: float, target_rate: float, max_steps: int
) -> T:
    """Adjust the step size until the acceptance rate is near `target_rate`.

    On a normal posterior, the acceptance rate is 2 Phi(-constant x step_size^2).
    """
    state = _set_integration_time(state, state.tuning.step_size, integration_time, max_steps)
    tried_step_sizes = set()
    for _ in range(40):
        steps = 1 + _compute_step_count(state, _DRAWS_PER_STEP_TRIAL, min_steps=2)
        draws, state = state.advance(steps)
        observed_rate = min(max(compute_acceptance_rate(draws), 1e-6), 0.995)
        step_size = state.tuning.step_size
        ratio = math.sqrt(ndtri(target_rate / 2) / ndtri(observed_rate / 2))
        state = _set_integration_time(
            state, step_size * min(ratio, 2.0), integration_time, max_steps
        )
        new_step_size = state.tuning.step_size
        if 0.85 < new_step_size / step_size < 1.15 or new_step_size in tried_step_sizes:
            break
        tried_step_sizes.add(step_size)
    return state


def _tune_trajectory_length[T: HmcState](
    state: T, integration_time: float, target_rate: float, costs: CostModel
) -> T:
    """Increase `integration_time` while the slowest coordinates' ESS per unit cost holds up.

    Divergences indicate tails of higher curvature than the bulk. Chains would stall there, so the
    step size is reduced below the one that `target_rate` implies.
    """
    state = _tune_step_size(state, integration_time, target_rate, MAX_LEAPFROG_STEPS)
    meter = state.problem.meter
    best_tuning = state.tuning
    best_time = integration_time
    best_efficiency = 0.0
    miss_count = 0
    has_diverged = False
    min_step_size = MIN_STEP_FACTOR * best_tuning.step_size
    estimate_cost = partial(costs.estimate_cost, best_tuning.metric.rank)
    while True:
        step_count = state.tuning.leapfrog_step_count
        reduced_step_size = STEP_SHRINK_FACTOR * state.tuning.step_size
        initial_divergences = meter.divergences
        cost = estimate_cost(step_count)
        draw_count = int(np.clip(_LENGTH_TRIAL_COST / cost, *_DRAWS_PER_LENGTH_TRIAL))
        draws, state = state.advance(_compute_step_count(state, draw_count))
        divergences = meter.divergences - initial_divergences
        max_divergences = max(1, MAX_DIVERGENCE_RATE * draw_count)
        if divergences > max_divergences and reduced_step_size > min_step_size:
            has_diverged = True
            best_efficiency = STEP_SHRINK_FACTOR * best_efficiency
            best_tuning = _set_integration_time(state, reduced_step_size, best_time).tuning
            state = _set_integration_time(state, reduced_step_size, integration_time)
            continue
        efficiency = estimate_ess_per_draw(draws) / cost
        if efficiency < MIN_EFFICIENCY_RATIO * best_efficiency:
            # A single miss may be a half period, which preserves the distance from the mode.
            miss_count += 1
        else:
            best_tuning = state.tuning
            best_time = integration_time
            best_efficiency = max(efficiency, best_efficiency)
            miss_count = 0
        next_step_count = LENGTH_GROWTH_FACTOR * step_count
        can_improve = MAX_ESS_PER_DRAW / estimate_cost(next_step_count) > best_efficiency
        if miss_count == 2 or not can_improve or next_step_count > MAX_LEAPFROG_STEPS:
            return state.replace_tuning(**best_tuning._asdict())
        integration_time *= LENGTH_GROWTH_FACTOR
        if not has_diverged:
            state = _tune_step_size(state, integration_time, target_rate, MAX_LEAPFROG_STEPS)
        state = _set_integration_time(state, state.tuning.step_size, integration_time)
