"""The hierarchical bandit's log density and its gradient, by hand."""

from collections.abc import Sequence

import numpy as np
from numba import carray

from mcparity.core import vector_math
from mcparity.core.arrays import Cube, Floats, Matrix, Vector
from mcparity.core.jit import allocate_stack, compile_function, inline_function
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
from mcparity.models.bandit.model import Bandit
from mcparity.models.group.centring import add_population_density, fill_z, unpack_data
from mcparity.models.group.population import Link, Population

# Layout of the likelihood's data: these fields for each slot, the offset of each subject's trials,
# then the trials. A slot with _PARAMETER = -1 is fixed at _SCALE.
_FIELD_COUNT = 3
_PARAMETER, _LINK, _SCALE = range(_FIELD_COUNT)
_SUBJECT_OFFSETS = SLOT_COUNT * _FIELD_COUNT
_LOG = int(Link.LOG)
_PROBIT = int(Link.PROBIT)


def pack_subjects(population: Population, subjects: Sequence[Bandit]) -> Floats:
    """Return the links and the trials of `subjects` as the data of `evaluate_subjects`."""
    priors = subjects[0].priors
    slots = {name: [-1, Link.IDENTITY, value] for name, value in get_fixed_values(priors).items()}
    slots |= {
        parameter.name: [index, parameter.link, parameter.scale]
        for index, parameter in enumerate(population.parameters)
    }
    trials = [pack_trials(subject.trials, subject.priors) for subject in subjects]
    offsets = np.cumsum([_SUBJECT_OFFSETS + len(trials) + 1, *map(len, trials)])
    return np.concatenate([*(slots[name] for name in get_slot_names(priors)), offsets, *trials])


@inline_function
def _evaluate_lanes(
    latent: Floats,
    data: Floats,
    out: Floats,
    latent_gradients: Floats,
    s: int,
    first_index: int,
    lane_count: int,
) -> None:
    """Evaluate subject `s` at `lane_count` points from `first_index` on.

    Unused lanes repeat the last point.
    """
    work = carray(allocate_stack(WORK_SIZE), (WORK_ROW_COUNT, LANE_COUNT))
    link_derivatives = carray(allocate_stack(WORK_SIZE), (SLOT_COUNT, LANE_COUNT))
    trials = data[int(data[_SUBJECT_OFFSETS + s]) : int(data[_SUBJECT_OFFSETS + s + 1])]
    is_base_model = is_base_two_arm_model(trials)
    used_lane_count = min(lane_count, out.shape[1] - first_index)
    slot_count = 2 if is_base_model else SLOT_COUNT
    for slot in range(slot_count):
        p = int(data[_FIELD_COUNT * slot + _PARAMETER])
        link = data[_FIELD_COUNT * slot + _LINK]
        for j in range(lane_count):
            work[slot, j] = (
                1.0 if p < 0 else latent[p, s, first_index + min(j, used_lane_count - 1)]
            )
            link_derivatives[slot, j] = 1.0
            work[GRADIENT_ROW + slot, j] = 0.0
            work[LOSS_ROW, j] = 0.0
        for j in range(lane_count if link == _LOG else 0):
            work[slot, j] = link_derivatives[slot, j] = vector_math.exp(work[slot, j])
        for j in range(lane_count if link == _PROBIT else 0):
            work[slot, j], link_derivatives[slot, j] = vector_math.compute_normal_cdf(work[slot, j])
        for j in range(lane_count):
            work[slot, j] *= data[_FIELD_COUNT * slot + _SCALE]
    if is_base_model:
        evaluate_two_arms(trials, work, lane_count, True)
    else:
        evaluate_any_arms(trials, work, lane_count, True, True, work[:0])
    for j in range(used_lane_count):
        out[s, first_index + j] = -work[LOSS_ROW, j]
    for slot in range(slot_count):
        p = int(data[_FIELD_COUNT * slot + _PARAMETER])
        scale = data[_FIELD_COUNT * slot + _SCALE]
        for j in range(used_lane_count if p >= 0 else 0):
            latent_gradients[p, s, first_index + j] -= (
                scale * link_derivatives[slot, j] * work[GRADIENT_ROW + slot, j]
            )


@compile_function
def evaluate_subjects(latent: Cube, data: Vector, out: Matrix, latent_gradients: Cube) -> None:
    """Write each subject's log-likelihood to `out`, and add its gradient to `latent_gradients`.

    `latent_gradients` must be initialised to 0.
    """
    subject_count, point_count = out.shape
    for s in range(subject_count):
        first_index = 0
        while point_count - first_index >= 4:
            _evaluate_lanes(latent, data, out, latent_gradients, s, first_index, LANE_COUNT)
            first_index += LANE_COUNT
        for index in range(first_index, point_count):
            _evaluate_lanes(latent, data, out, latent_gradients, s, index, 1)


@compile_function
def compute_gradient(points: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
    """Write the log density at `points` to `out`, and its gradient to `gradient`."""
    _, centring, trials = unpack_data(data)
    parameter_count = centring.shape[1]
    subject_count = centring.shape[2]
    point_count = len(out)
    z = np.empty((parameter_count, subject_count, point_count))
    log_likelihoods = np.zeros((subject_count, point_count))
    latent = np.empty_like(z)
    latent_gradients = np.zeros_like(z)
    fill_z(points, centring, z)
    for p in range(parameter_count):
        for s in range(subject_count):
            for j in range(point_count):
                latent[p, s, j] = points[p, j] + points[parameter_count + p, j] * z[p, s, j]
    if data[1] > 0:
        evaluate_subjects(latent, trials, log_likelihoods, latent_gradients)
    out[:] = 0.0
    for s in range(subject_count):
        for j in range(point_count):
            out[j] += log_likelihoods[s, j]
    add_population_density(points, data, z, latent_gradients, out, gradient)


@compile_function
def compute_log_density(points: Matrix, data: Vector, out: Vector) -> None:
    compute_gradient(points, data, out, np.empty_like(points))
