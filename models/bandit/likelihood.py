"""The hand-written log-likelihood of one subject's choices, and its derivatives.

Trials are the outer loop and points the inner one, so that the inner loop vectorises. A choice's
log probability is -(max_logit + log(normaliser)), with logits relative to the chosen arm and a
normaliser between 1 and the number of arms. The normalisers are multiplied, so that only one log is
taken per chunk of trials.

If `with_gradient`, each value's derivatives are propagated in forward mode. If `has_extensions`,
there are two learning rates, stickiness, a bias and an initial value. Both flags are constants in
each caller, so the compiler removes the unused branches.
"""

import numpy as np
from numba import carray

from mcparity.core import vector_math
from mcparity.core.arrays import Floats, Ints
from mcparity.core.jit import allocate_stack, inline_before_typing, inline_function
from mcparity.core.limits import MAX_ARMS
from mcparity.models.bandit.priors import BanditPriors
from mcparity.models.bandit.trials import Trials

LANE_COUNT = 16
# `work` has a column per point. Its rows are the parameters, the derivative of the loss in each of
# those, and the loss, which is minus the log-likelihood.
SLOT_COUNT = 6
RATE, INVERSE_TEMPERATURE, LOSS_RATE, STICKINESS, BIAS, INITIAL_VALUE = range(SLOT_COUNT)
GRADIENT_ROW = SLOT_COUNT
LOSS_ROW = 2 * SLOT_COUNT
WORK_ROW_COUNT = 2 * SLOT_COUNT + 1
WORK_SIZE = WORK_ROW_COUNT * LANE_COUNT
# Columns of a packed trial. The base two-arm model has only the first three. Other rows end with
# the offered arms, unless all arms are always offered. The scored arm is the chosen arm, except in
# predictive checks.
_CHOICE, _OUTCOME, _CONTINUES_BLOCK, _BIASED_ARM, _SCORED_ARM, _OFFERED_ARMS = range(6)
_CHUNK_LENGTH = 128  # 100 arms to this power still fit in a double.
# Sizes of the scratch buffers, in doubles.
_STATE_SIZE = 4 * LANE_COUNT
_CHUNK_SIZE = _CHUNK_LENGTH * LANE_COUNT
_ARM_BUFFER_SIZE = 4 * MAX_ARMS * LANE_COUNT


def get_slot_names(priors: BanditPriors) -> tuple[str, ...]:
    """Return the name of the parameter in each of the SLOT_COUNT slots of `work`."""
    gain_name = priors.rate_names[0]
    loss_name = priors.rate_names[-1]
    return gain_name, "inverse_temperature", loss_name, "stickiness", "bias", "initial_value"


def get_fixed_values(priors: BanditPriors) -> dict[str, float]:
    """Return the fixed slot values. A fixed initial value is 0, as `pack_trials` subtracts it."""
    return priors.fixed_values | {"initial_value": 0.0}


def pack_trials(trials: Trials, priors: BanditPriors, scored_arms: Ints | None = None) -> Floats:
    """Return the arm count, the row width and one row per trial, sorted by block, as one vector.

    Softmax depends only on differences, so values are measured from a fixed initial value. That
    preserves the precision of a tiny learning rate's effect.
    """
    order = trials.block_order
    ordered = trials[order]
    origin = 0.0
    if not priors.initial_sd:
        origin = priors.initial_value
    columns = [ordered.choices, ordered.outcomes - origin, np.diff(ordered.blocks, prepend=-1) == 0]
    if priors.has_extensions or scored_arms is not None or not trials.has_two_arms:
        columns.append(ordered.biased_arms)
        if scored_arms is None:
            columns.append(ordered.choices)
        else:
            columns.append(scored_arms[order])
        if ordered.offered is not None:
            columns.append(ordered.offered)
    rows = np.column_stack(columns)
    return np.append([len(trials.arms), rows.shape[1]], rows)


@inline_function
def is_base_two_arm_model(packed: Floats) -> bool:
    """Return whether the rows of `packed` have the layout that `evaluate_two_arms` requires."""
    return bool(packed[1] == _BIASED_ARM)


@inline_function
def evaluate_two_arms(packed: Floats, work: Floats, lane_count: int, with_gradient: bool) -> None:
    """Add the loss of the base two-arm model, and optionally its gradient, to `work`.

    Two arms need one exp per trial. These are computed after a chunk's value updates, so that they
    vectorise over trials even for a single point.
    """
    trials = packed[2:].reshape(-1, _BIASED_ARM)
    # The values of the two arms, then their derivatives with respect to the learning rate.
    values = carray(allocate_stack(_STATE_SIZE), (4, LANE_COUNT))
    logits = carray(allocate_stack(_CHUNK_SIZE), _CHUNK_SIZE)
    rate_derivatives = carray(allocate_stack(_CHUNK_SIZE), _CHUNK_SIZE)
    temperature_derivatives = carray(allocate_stack(_CHUNK_SIZE), _CHUNK_SIZE)
    totals = carray(allocate_stack(_STATE_SIZE), (4, LANE_COUNT))
    for j in range(lane_count):
        values[0, j] = values[1, j] = values[2, j] = values[3, j] = 0.0
    for chunk_start in range(0, len(trials), _CHUNK_LENGTH):
        chunk = trials[chunk_start : chunk_start + _CHUNK_LENGTH]
        for t in range(len(chunk)):
            choice = chunk[t, _CHOICE]
            outcome = chunk[t, _OUTCOME]
            continues_block = chunk[t, _CONTINUES_BLOCK]
            for j in range(lane_count):
                # Score the choice, then update the chosen arm's value.
                index = np.uint64(t * lane_count + j)
                sign = 1.0 - 2.0 * choice
                value_difference = continues_block * (values[1, j] - values[0, j])
                logits[index] = sign * work[INVERSE_TEMPERATURE, j] * value_difference
                rate_0 = (1.0 - choice) * work[RATE, j]
                rate_1 = choice * work[RATE, j]
                decay_0 = continues_block - continues_block * rate_0
                decay_1 = continues_block - continues_block * rate_1
                if with_gradient:
                    rate_derivatives[index] = sign * continues_block * (values[3, j] - values[2, j])
                    temperature_derivatives[index] = sign * value_difference
                    error_0 = outcome - continues_block * values[0, j]
                    error_1 = outcome - continues_block * values[1, j]
                    values[2, j] = decay_0 * values[2, j] + (1.0 - choice) * error_0
                    values[3, j] = decay_1 * values[3, j] + choice * error_1
                values[0, j] = decay_0 * values[0, j] + rate_0 * outcome
                values[1, j] = decay_1 * values[1, j] + rate_1 * outcome

        entry_count = len(chunk) * lane_count
        for padding_index in range(entry_count, entry_count + (-entry_count) % LANE_COUNT):
            logits[padding_index] = -np.inf
            rate_derivatives[padding_index] = 0.0
            temperature_derivatives[padding_index] = 0.0
        for j in range(LANE_COUNT):
            totals[0, j] = 0.0
            totals[1, j] = 1.0
            totals[2, j] = 0.0
            totals[3, j] = 0.0
        for offset in range(0, entry_count, LANE_COUNT):
            for j in range(LANE_COUNT):
                index = np.uint64(offset + j)
                odds = vector_math.exp(-abs(logits[index]))
                totals[0, j] += max(logits[index], 0.0)
                totals[1, j] *= 1.0 + odds
                if with_gradient:
                    unchosen_probability = (1.0 if logits[index] > 0 else odds) / (1.0 + odds)
                    totals[2, j] += unchosen_probability * rate_derivatives[index]
                    totals[3, j] += unchosen_probability * temperature_derivatives[index]
        for j in range(LANE_COUNT):
            totals[0, j] += vector_math.log(totals[1, j])
        _add_chunk_totals(totals, work, lane_count, with_gradient)


@inline_before_typing
def _add_chunk_totals(totals: Floats, work: Floats, lane_count: int, with_gradient: bool) -> None:
    """Reduce the LANE_COUNT partial sums in `totals` into the loss and gradient rows of `work`."""
    for j in range(LANE_COUNT):
        work[LOSS_ROW, j % lane_count] += totals[0, j]
        if with_gradient:
            work[GRADIENT_ROW + RATE, j % lane_count] += (
                work[INVERSE_TEMPERATURE, j % lane_count] * totals[2, j]
            )
            work[GRADIENT_ROW + INVERSE_TEMPERATURE, j % lane_count] += totals[3, j]


@inline_function
def evaluate_any_arms(
    packed: Floats,
    work: Floats,
    lane_count: int,
    with_gradient: bool,
    has_extensions: bool,
    log_probabilities: Floats,
) -> None:
    """Add the loss for any number of arms, and optionally its gradient, to `work`.

    Unless `log_probabilities[trials, lanes]` is empty, it receives the log probability of each
    trial's scored arm.
    """
    arm_count = int(packed[0])
    trials = packed[2:].reshape(-1, int(packed[1]))
    position_count = trials.shape[1] - _OFFERED_ARMS
    previous_arm = -1
    # Short loops of a known length would be unrolled and never vectorised, so hide the length.
    if lane_count != 1:
        lane_count = min(lane_count, LANE_COUNT * arm_count)
    # Each arm's value, and its derivatives in the two rates and in the initial value.
    values = carray(allocate_stack(_ARM_BUFFER_SIZE), (MAX_ARMS, 4, LANE_COUNT))
    logits = carray(allocate_stack(_ARM_BUFFER_SIZE), (MAX_ARMS, LANE_COUNT))
    # For each alternative: its arm, and the signs of its stickiness and bias terms.
    alternatives = carray(allocate_stack(_ARM_BUFFER_SIZE), (3, MAX_ARMS))
    max_logit = carray(allocate_stack(LANE_COUNT), LANE_COUNT)
    normaliser = carray(allocate_stack(LANE_COUNT), LANE_COUNT)
    product = carray(allocate_stack(LANE_COUNT), LANE_COUNT)
    product[:] = 1.0
    for t in range(len(trials)):
        if not trials[t, _CONTINUES_BLOCK]:
            _start_block(values, work, arm_count, lane_count, has_extensions)
            previous_arm = -1
        # Score the choice against each other offered arm, then update the chosen arm's value.
        scored_arm = int(trials[t, _SCORED_ARM])
        biased_arm = int(trials[t, _BIASED_ARM])
        alternative_count = 0
        for j in range(lane_count):
            max_logit[j] = 0.0
        for position in range(position_count or arm_count):
            arm = int(trials[t, _OFFERED_ARMS + position]) if position_count else position
            if arm < 0 or arm == scored_arm:
                continue
            stickiness_sign = 1.0 * (arm == previous_arm) - (scored_arm == previous_arm)
            bias_sign = 1.0 * (arm == biased_arm) - (scored_arm == biased_arm)
            if with_gradient:
                alternatives[0, alternative_count] = arm
                alternatives[1, alternative_count] = stickiness_sign
                alternatives[2, alternative_count] = bias_sign
            for j in range(lane_count):
                logit = work[INVERSE_TEMPERATURE, j] * (
                    values[arm, 0, j] - values[scored_arm, 0, j]
                )
                if has_extensions:
                    logit += stickiness_sign * work[STICKINESS, j] + bias_sign * work[BIAS, j]
                max_logit[j] = max(max_logit[j], logit)
                logits[alternative_count, j] = logit
            alternative_count += 1
        _compute_softmax_weights(logits, alternative_count, max_logit, normaliser, lane_count)
        for j in range(lane_count):
            work[LOSS_ROW, j] += max_logit[j]
            product[j] *= normaliser[j]
        _store_log_probabilities(log_probabilities, t, max_logit, normaliser, lane_count)
        _add_trial_gradient(
            values,
            logits,
            normaliser,
            alternatives,
            alternative_count if with_gradient else 0,
            scored_arm,
            work,
            lane_count,
            has_extensions,
        )
        previous_arm = int(trials[t, _CHOICE])
        _update_values(
            values,
            previous_arm,
            trials[t, _OUTCOME],
            work,
            lane_count,
            with_gradient,
            has_extensions,
        )
        if (t + 1) % _CHUNK_LENGTH == 0 or t + 1 == len(trials):
            _flush_product(product, work, lane_count)


@inline_before_typing
def _store_log_probabilities(
    out: Floats, t: int, max_logit: Floats, normaliser: Floats, lane_count: int
) -> None:
    """Write the scored arm's log probabilities on trial `t` to `out`, unless `out` is empty."""
    if len(out):
        for j in range(lane_count):
            out[t, j] = -max_logit[j] - vector_math.log(normaliser[j])


@inline_before_typing
def _add_trial_gradient(
    values: Floats,
    weights: Floats,
    normaliser: Floats,
    alternatives: Floats,
    alternative_count: int,
    scored_arm: int,
    work: Floats,
    lane_count: int,
    has_extensions: bool,
) -> None:
    """Add one trial's loss gradient to `work`, from the softmax `weights` of its alternatives."""
    for k in range(alternative_count):
        arm = int(alternatives[0, k])
        stickiness_sign = alternatives[1, k]
        bias_sign = alternatives[2, k]
        for j in range(lane_count):
            probability = weights[k, j] / normaliser[j]
            value_gradient = probability * work[INVERSE_TEMPERATURE, j]
            work[GRADIENT_ROW + INVERSE_TEMPERATURE, j] += probability * (
                values[arm, 0, j] - values[scored_arm, 0, j]
            )
            work[GRADIENT_ROW + RATE, j] += value_gradient * (
                values[arm, 1, j] - values[scored_arm, 1, j]
            )
            if has_extensions:
                work[GRADIENT_ROW + LOSS_RATE, j] += value_gradient * (
                    values[arm, 2, j] - values[scored_arm, 2, j]
                )
                work[GRADIENT_ROW + INITIAL_VALUE, j] += value_gradient * (
                    values[arm, 3, j] - values[scored_arm, 3, j]
                )
                work[GRADIENT_ROW + STICKINESS, j] += probability * stickiness_sign
                work[GRADIENT_ROW + BIAS, j] += probability * bias_sign


@inline_before_typing
def _flush_product(product: Floats, work: Floats, lane_count: int) -> None:
    """Add log(`product`) to the loss, and reset `product` before it can overflow."""
    for j in range(lane_count):
        work[LOSS_ROW, j] += vector_math.log(product[j])
        product[j] = 1.0


@inline_function
def _start_block(
    values: Floats, work: Floats, arm_count: int, lane_count: int, has_extensions: bool
) -> None:
    for arm in range(arm_count):
        for j in range(lane_count):
            values[arm, 0, j] = work[INITIAL_VALUE, j] if has_extensions else 0.0
            values[arm, 1, j] = 0.0
            values[arm, 2, j] = 0.0
            values[arm, 3, j] = 1.0


@inline_before_typing
def _compute_softmax_weights(
    logits: Floats, alternative_count: int, max_logit: Floats, normaliser: Floats, lane_count: int
) -> None:
    """Convert `logits` in place to softmax weights, scaled so that the largest weight is 1.

    `normaliser` receives the sum of the weights, including that of the scored arm.
    """
    if alternative_count == 1:
        for j in range(lane_count):
            odds = vector_math.exp(-abs(logits[0, j]))
            logits[0, j] = 1.0 if logits[0, j] > 0 else odds
            normaliser[j] = 1.0 + odds
        return
    for j in range(lane_count):
        logits[alternative_count, j] = 0.0  # The scored arm's logit.
        normaliser[j] = 0.0
    for k in range(alternative_count + 1):
        for j in range(lane_count):
            logits[k, j] = vector_math.exp(logits[k, j] - max_logit[j])
            normaliser[j] += logits[k, j]


@inline_before_typing
def _update_values(
    values: Floats,
    arm: int,
    outcome: float,
    work: Floats,
    lane_count: int,
    with_gradient: bool,
    has_extensions: bool,
) -> None:
    for j in range(lane_count):
        error = outcome - values[arm, 0, j]
        rate = work[RATE, j]
        loss_rate = work[LOSS_RATE if has_extensions else RATE, j]
        if error < 0:
            rate = loss_rate
        values[arm, 0, j] += rate * error
        if with_gradient:
            gain = max(error, 0.0) if has_extensions else error
            values[arm, 1, j] = (1.0 - rate) * values[arm, 1, j] + gain
        if with_gradient and has_extensions:
            values[arm, 2, j] = (1.0 - rate) * values[arm, 2, j] + min(error, 0.0)
            values[arm, 3, j] *= 1.0 - rate
