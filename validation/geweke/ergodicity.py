"""Find updates that are invariant but cannot explore the posterior, such as a flip or a swap.

No contrast can detect these. Each finding blocks a pass, and none is a fail.
"""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import format_names
from mcparity.validation.geweke.data_arrays import read_arrays
from mcparity.validation.geweke.features import DataScores, is_determined
from mcparity.validation.geweke.quantities import TrackedQuantities
from mcparity.validation.geweke.replicates import DrawSchedule, JointSimulator
from mcparity.validation.records import Cause, Finding

_CHAIN_COUNT = 100
_DRAW_COUNT = 16  # A cycle of up to 8 values repeats in the second half.
_MIN_MOVING_CHAINS = 20  # With fewer, a pattern in all of them may be chance.
_MAX_PAIRED = 48  # Elements of which all pairs are examined. Others are paired with a neighbour.
_TOLERANCE = 1e-6  # Of the distance moved. A smaller change counts as rounding.
# Of the moving chains. A finite orbit gives a new value only if both chains missed it before.
_MAX_NEW_VALUE_SHARE = 0.1
_ADVICE = (
    "Such an update can be invariant and still not converge. Combine it, inside `step`, with a "
    "random update of the same values, such as a Gibbs draw."
)


def check_ergodicity(
    simulator: JointSimulator,
    quantities: TrackedQuantities,
    data_scores: DataScores,
    thin: int,
    rng: np.random.Generator,
) -> Finding | None:
    """Run pairs of chains from a common start, and look for deterministic or confined moves.

    Returns
    -------
    Finding or None
        An inconclusive finding that names the parameters, or None if there is no such pattern.
    """
    schedule = DrawSchedule(_DRAW_COUNT, thin | 1)  # An even interval would hide a period of 2.
    chains = []
    data_sets = []
    for _ in range(_CHAIN_COUNT):
        start = simulator.draw_parameters(rng)
        data_set = simulator.draw_data(start, rng)
        data_sets.append(read_arrays(data_set))
        chains.append([simulator.run_chain(start, data_set, schedule, rng) for _ in range(2)])
    values, repeats = quantities.compute_values(np.array(chains)).swapaxes(0, 1)
    has_moved = quantities.compute_signs(values[:, 1:], values[:, :-1]).any(axis=1)
    columns = quantities.element_columns
    columns = columns[has_moved[:, columns].sum(axis=0) >= _MIN_MOVING_CHAINS]
    is_random = quantities.compute_signs(values, repeats).any(axis=(0, 1))
    if names := quantities.format_names(columns[~is_random[columns]]):
        reason = (
            f"The update of {format_names(names)} is deterministic: "
            f"{_CHAIN_COUNT} pairs of chains with the same start and different random numbers "
            "took the same values."
        )
        return Finding(Cause.SLOW, reason, _ADVICE)
    features = data_scores.compute_values(data_sets)
    for name, function, distances in _list_candidate_invariants(quantities, values, columns):
        if _is_conserved(function, distances) and not is_determined(function[:, 0], features):
            reason = f"The kernel's moves never change {name}, in {_CHAIN_COUNT} chains."
            return Finding(Cause.SLOW, reason, _ADVICE)
    if names := quantities.format_names(_find_recurrent_columns(values, repeats, columns)):
        reason = (
            f"The kernel returns {format_names(names)} to earlier values, and finds a new one in "
            f"at most {_MAX_NEW_VALUE_SHARE:.0%} of moving chains, though the prior is continuous."
        )
        return Finding(Cause.SLOW, reason, _ADVICE)
    return None


def _list_candidate_invariants(
    quantities: TrackedQuantities, values: Floats, columns: Ints
) -> Iterator[tuple[str, Floats, Floats]]:
    """Yield what symmetries conserve: a name, `[chain, draw]`, and each chain's distance moved."""
    names = quantities.names
    distances = np.ptp(values, axis=1)
    for column in columns:
        yield f"|{names[column]}|", np.abs(values[..., column]), distances[:, column]
    for name, summaries in quantities.summaries.items():
        elements = quantities.parameters[name]
        distance = distances[:, elements].max(axis=1) / len(elements)
        for column in summaries[quantities.is_varying[summaries]]:
            yield names[column], values[..., column], distance
        if len(summaries):
            yield f"the norm of {name}", np.linalg.norm(values[..., elements], axis=2), distance
    pairs = {*combinations(columns[:_MAX_PAIRED], 2), *pairwise(columns)}
    for i, j in sorted(pairs):
        distance = np.minimum(distances[:, i], distances[:, j])
        first = values[..., i]
        second = values[..., j]
        yield f"{names[i]} + {names[j]}", first + second, distance
        yield f"|{names[i]} - {names[j]}|", np.abs(first - second), distance
        yield f"the norm of ({names[i]}, {names[j]})", np.hypot(first, second), distance


def _is_conserved(function: Floats, distances: Floats) -> bool:
    """Return whether `function` differs between starts, and is constant along every chain."""
    is_moving = distances > 0
    if is_moving.sum() < _MIN_MOVING_CHAINS:
        return False
    tolerance = _TOLERANCE * np.median(distances[is_moving])
    is_constant = np.ptp(function, axis=1) <= np.maximum(_TOLERANCE * distances, tolerance)
    return bool(is_constant.all() and np.ptp(function[:, 0]) > _TOLERANCE * distances.max())


def _find_recurrent_columns(values: Floats, repeats: Floats, columns: Ints) -> Ints:
    """Return the continuous `columns` whose late moves end at an earlier value of any column.

    That covers reflections about any centre, and permutations, at random times.
    """
    is_continuous = np.array(
        [len(np.unique(values[:, 0, column])) == len(values) for column in columns], bool
    )
    columns = np.compress(is_continuous, columns)
    if not len(columns):
        return columns
    half = _DRAW_COUNT // 2
    new_value_counts = np.zeros(len(columns), np.int64)
    move_counts = np.zeros(len(columns), np.int64)
    for chain, repeat in zip(values[..., columns], repeats[..., columns], strict=True):
        visited = np.sort(np.concatenate([chain[: half + 1], repeat], axis=None))
        late_draws = chain[half + 1 :]
        upper_indices = np.searchsorted(visited, late_draws).clip(1, len(visited) - 1)
        distances = np.minimum(
            np.abs(visited[upper_indices] - late_draws),
            np.abs(visited[upper_indices - 1] - late_draws),
        )
        new_value_counts += (distances > 1e-9 * np.ptp(chain, axis=0)).any(axis=0)
        move_counts += np.ptp(chain[half:], axis=0) > 0
    is_recurrent = new_value_counts <= _MAX_NEW_VALUE_SHARE * move_counts
    return np.compress(is_recurrent & (move_counts >= _MIN_MOVING_CHAINS), columns)
