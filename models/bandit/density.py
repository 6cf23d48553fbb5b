"""The bandit's log density and its gradient for one subject: the likelihood, and the priors."""

import math
from functools import partial

import numpy as np
from numba import carray

from mcparity.core.arrays import Floats, Ints, Matrix, Vector
from mcparity.core.jit import allocate_stack, compile_on_demand, inline_function
from mcparity.models.bandit.likelihood import (
    GRADIENT_ROW,
    LANE_COUNT,
    LOSS_ROW,
    SLOT_COUNT,
    WORK_ROW_COUNT,
    WORK_SIZE,
    evaluate_any_arms,
    evaluate_two_arms,
    get_fixed_values,
    get_slot_names,
    is_base_two_arm_model,
    pack_trials,
)
from mcparity.models.bandit.priors import BanditPriors, get_bounds
from mcparity.models.bandit.trials import Trials
from mcparity.models.density import TERM_WEIGHTS, BatchDensity, Term

# Layout of `data`: the term weights, these fields for each parameter slot, then the trials. A slot
# with _ROW = -1 is fixed at _CENTRE. Otherwise _CENTRE is the mean of its prior.
_FIELD_COUNT = 5
_ROW, _CENTRE, _SD, _LOWER, _UPPER = range(_FIELD_COUNT)
_TRIALS_OFFSET = 2 + SLOT_COUNT * _FIELD_COUNT


def create_batch_density(trials: Trials, priors: BanditPriors, term: Term) -> BatchDensity:
    """Return the compiled density of `term` for one subject's `trials`."""
    if priors.has_extensions:
        density = _compute_extended_density
        gradient = _compute_extended_gradient
    else:
        density = _compute_base_density
        gradient = _compute_base_gradient
    data = _pack_data(trials, priors, term)
    cost = 10.0 + 2.0 * len(trials)
    return BatchDensity(
        compile_on_demand(density), data, partial(compile_on_demand, gradient), gradient_cost=cost
    )


def compute_log_probabilities(
    trials: Trials, priors: BanditPriors, points: Floats, arms: Ints
) -> Floats:
    """Return the log probability of `arms[t]` on each trial t, given the earlier trials.

    `points` has shape `[dim, k]`, and the result has shape `[trials, k]`.
    """
    point_count = points.shape[1]
    data = _pack_data(trials, priors, "likelihood", arms)
    log_probabilities = np.empty((len(trials), point_count))
    compile_on_demand(_evaluate_trials)(
        np.array(points, np.float64, order="C"), data, log_probabilities
    )
    return log_probabilities[np.argsort(trials.block_order)]


def _pack_data(
    trials: Trials, priors: BanditPriors, term: Term, scored_arms: Ints | None = None
) -> Floats:
    names = priors.names
    fixed_values = get_fixed_values(priors)
    slots = []
    seen_names = set()
    for name in get_slot_names(priors):
        if name in names:
            row = names.index(name)
            mean, sd = priors.get_mean_and_sd(name)
        else:
            row = -1
            mean = fixed_values[name]
            sd = math.inf
        if name in seen_names:  # A parameter that fills two slots has its prior counted once.
            sd = math.inf
        slots += [row, mean, sd, *get_bounds(name)]
        seen_names.add(name)
    return np.concatenate([TERM_WEIGHTS[term], slots, pack_trials(trials, priors, scored_arms)])


@inline_function
def _load_parameters(
    points: Floats, data: Floats, work: Floats, first_index: int, lane_count: int, slot_count: int
) -> None:
    """Load the points from `first_index` on into `work`. Unused lanes repeat the last point."""
    for slot in range(slot_count):
        row = int(data[2 + _FIELD_COUNT * slot + _ROW])
        centre = data[2 + _FIELD_COUNT * slot + _CENTRE]
        for j in range(lane_count):
            work[slot, j] = (
                centre if row < 0 else points[row, min(first_index + j, points.shape[1] - 1)]
            )
            work[GRADIENT_ROW + slot, j] = 0.0
    for j in range(lane_count):
        work[LOSS_ROW, j] = 0.0


@inline_function
def _evaluate_lanes(
    points: Floats,
    data: Floats,
    out: Floats,
    gradient: Floats,
    first_index: int,
    lane_count: int,
    with_gradient: bool,
    has_extensions: bool,
) -> None:
    """Fill `lane_count` entries of `out` and `gradient`, starting at `first_index`."""
    with_prior = data[0] > 0
    with_likelihood = data[1] > 0
    slot_count = SLOT_COUNT if has_extensions else 2
    work = carray(allocate_stack(WORK_SIZE), (WORK_ROW_COUNT, LANE_COUNT))
    trials = data[_TRIALS_OFFSET:]
    _load_parameters(points, data, work, first_index, lane_count, slot_count)
    if with_likelihood and not has_extensions and is_base_two_arm_model(trials):
        evaluate_two_arms(trials, work, lane_count, with_gradient)
    elif with_likelihood:
        evaluate_any_arms(trials, work, lane_count, with_gradient, has_extensions, work[:0])

    for j in range(min(lane_count, len(out) - first_index)):
        total = -work[LOSS_ROW, j]
        is_inside = True
        if with_gradient:
            for row in range(len(points)):
                gradient[row, first_index + j] = 0.0
        for slot in range(slot_count):
            offset = 2 + _FIELD_COUNT * slot
            value = work[slot, j]
            z_score = (value - data[offset + _CENTRE]) / data[offset + _SD]
            is_inside &= (
                data[offset + _LOWER] <= value <= data[offset + _UPPER] and abs(value) < np.inf
            )
            if with_prior:
                total -= 0.5 * z_score**2
            if with_gradient and data[offset + _ROW] >= 0:
                loss_gradient = work[GRADIENT_ROW + slot, j] + z_score / data[offset + _SD]
                gradient[int(data[offset + _ROW]), first_index + j] -= loss_gradient
        out[first_index + j] = total if is_inside and not math.isnan(total) else -np.inf


@inline_function
def _evaluate_batch(
    points: Floats,
    data: Floats,
    out: Floats,
    gradient: Floats,
    with_gradient: bool,
    has_extensions: bool,
) -> None:
    # A constant lane count lets the compiler unroll. Padding is faster from four points on.
    first_index = 0
    while len(out) - first_index >= 4:
        _evaluate_lanes(
            points, data, out, gradient, first_index, LANE_COUNT, with_gradient, has_extensions
        )
        first_index += LANE_COUNT
    for index in range(first_index, len(out)):
        _evaluate_lanes(points, data, out, gradient, index, 1, with_gradient, has_extensions)


def _compute_base_density(points: Matrix, data: Vector, out: Vector) -> None:
    _evaluate_batch(points, data, out, points, False, False)


def _compute_base_gradient(points: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
    _evaluate_batch(points, data, out, gradient, True, False)


def _compute_extended_density(points: Matrix, data: Vector, out: Vector) -> None:
    _evaluate_batch(points, data, out, points, False, True)


def _compute_extended_gradient(points: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
    _evaluate_batch(points, data, out, gradient, True, True)


def _evaluate_trials(points: Matrix, data: Vector, out: Matrix) -> None:
    work = carray(allocate_stack(WORK_SIZE), (WORK_ROW_COUNT, LANE_COUNT))
    log_probabilities = np.empty((len(out), LANE_COUNT))
    for first_index in range(0, points.shape[1], LANE_COUNT):
        _load_parameters(points, data, work, first_index, LANE_COUNT, SLOT_COUNT)
        evaluate_any_arms(data[_TRIALS_OFFSET:], work, LANE_COUNT, False, True, log_probabilities)
        for t in range(len(out)):
            for j in range(min(LANE_COUNT, points.shape[1] - first_index)):
                out[t, first_index + j] = log_probabilities[t, j]
