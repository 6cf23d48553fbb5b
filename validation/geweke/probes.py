"""Change one parameter, repeat a call with the same random numbers, and see what else changes.

A changed state may have probability 0, so an error in a probe is never evidence against the step.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError, format_names
from mcparity.validation.geweke.contrasts import DRAWS_PER_REPLICATE
from mcparity.validation.geweke.data_arrays import DataArrays, read_arrays
from mcparity.validation.geweke.features import is_determined
from mcparity.validation.geweke.plan import BATCH_SIZE, GewekePlan, catch_step_errors
from mcparity.validation.geweke.replicates import (
    DrawSchedule,
    GewekeFunctions,
    JointSimulator,
    Parameters,
    StepError,
)
from mcparity.validation.records import Cause, Finding
from mcparity.validation.settings import create_rng

# A Gibbs draw ignores the old value, so it keeps both of two values with a probability of 1/4 at
# most. Over this many trials and 5,000 elements, that is under 1e-20.
_FROZEN_TRIALS = 40
_MAX_FROZEN_ATTEMPTS = 1000  # A trial needs two distinct values, and chains that overlap.
_MAX_FROZEN_GROUPS = 8  # Enough for the message.
_LONG_CHAIN_STEPS = 5000  # For a step with state, which may update a block on a sparse schedule.
_DATA_TRIALS = 100
_MIN_IGNORED_TRIALS = 10  # With fewer, a step that uses the data may give equal draws by chance.
_STATISTICS_ADVICE = "give `statistics` that use these data, such as the log-likelihood"


@catch_step_errors
def find_frozen_parameters(
    functions: GewekeFunctions, plan: GewekePlan, seed: int, columns: Ints
) -> list[str]:
    """Return the names of those `columns` that the step never changes, from any starting value.

    An element may also stay constant because the data or the other parameters nearly determine it.
    From a wrong value, such an element either moves or shifts the other parameters.
    """
    simulator = JointSimulator(functions, plan.output_schema)
    rng = create_rng(seed, "frozen")
    joint = simulator.simulate_replicates(BATCH_SIZE, DrawSchedule(0), rng)
    values = plan.quantities.compute_values(joint.elements[:, 0])
    features = plan.data_scores.compute_values(joint.data)
    frozen: list[Ints] = []
    for elements in plan.quantities.parameters.values():
        unmoved = np.intersect1d(elements, columns)
        groups = list(unmoved[:, None])
        if len(unmoved) == len(elements):  # Swapping all keeps constraints, as on a simplex.
            groups = [unmoved]
        for group in groups:
            if len(frozen) == _MAX_FROZEN_GROUPS:
                break
            if _is_group_frozen(simulator, plan, group, rng) and not all(
                is_determined(values[:, column], features) for column in group
            ):
                frozen.append(group)
    return plan.quantities.format_names(np.concatenate([np.empty(0, np.int64), *frozen]))


def _is_group_frozen(
    simulator: JointSimulator, plan: GewekePlan, group: Ints, rng: np.random.Generator
) -> bool:
    quantities = plan.quantities
    name, indices = _locate_columns(plan, group)
    columns = np.concatenate([quantities.element_columns, *quantities.summaries.values()])
    other_columns = np.setdiff1d(columns, [*group, *quantities.summaries[str(name)]])
    short_schedule = DrawSchedule(DRAWS_PER_REPLICATE * plan.schedule.thin)
    schedule = short_schedule
    if plan.schedule.late_steps or not plan.schedule.is_stationary:
        schedule = DrawSchedule(_LONG_CHAIN_STEPS)
    trial_count = 0
    for _ in range(_MAX_FROZEN_ATTEMPTS):
        start = simulator.draw_parameters(rng)
        changed = _replace_elements(start, simulator.draw_parameters(rng), name, indices)
        if changed is None:
            continue
        data = simulator.draw_data(start, rng)
        seed = rng.integers(2**63)
        try:
            chains = [
                simulator.run_chain(state, data, schedule, np.random.default_rng(seed))
                for state in (start, changed)
            ]
        except (StepError, InputError):
            return False
        schedule = short_schedule
        values = quantities.compute_values(np.array(chains))
        if quantities.compute_signs(values[:, 1:], values[:, :1])[..., group].any():
            return False
        other_values = values[:, 1:, other_columns]
        overlaps = other_values.min(axis=1).max(axis=0) <= other_values.max(axis=1).min(axis=0)
        trial_count += int(overlaps.all())
        if trial_count == _FROZEN_TRIALS:
            return True
    return False


@catch_step_errors
def check_data_coverage(functions: GewekeFunctions, plan: GewekePlan, seed: int) -> Finding | None:
    """Return an inconclusive finding if the contrasts could miss a step that ignores some data."""
    if not plan.output_schema.has_data:
        return None
    simulator = JointSimulator(functions, plan.output_schema)
    rng = create_rng(seed, "coverage")
    if not _has_joint_statistic(simulator, rng):
        if unreadable_paths := plan.data_scores.layout.unreadable_paths:
            paths = format_names(unreadable_paths)
            reason = f"Nothing differs, but the test cannot read {paths} as numbers."
            advice = f"Return fewer data, as arrays of numbers, or {_STATISTICS_ADVICE}."
            return Finding(Cause.NOT_COMPARED, reason, advice)
        if not plan.links.dependent_links.size:
            reason = (
                "Nothing differs, but no number found in the data relates to a parameter, so a "
                "kernel that ignores the data would pass too."
            )
            advice = f"Return the data as arrays of numbers, or {_STATISTICS_ADVICE}."
            return Finding(Cause.NOT_COMPARED, reason, advice)
    if plan.is_reproducible and (names := _find_ignored_elements(simulator, plan, rng)):
        reason = (
            f"The data depend on {format_names(names)}, but the step gave the same draws whenever "
            "that part of the data changed. No contrast shows whether that is right."
        )
        advice = f"Check that `step` reads all the data. If it does, {_STATISTICS_ADVICE}."
        return Finding(Cause.NOT_COMPARED, reason, advice)
    return None


def _has_joint_statistic(simulator: JointSimulator, rng: np.random.Generator) -> bool:
    """Return whether any of the user's statistics depends on both the parameters and the data."""
    if not simulator.output_schema.statistics:
        return False
    uses_data = np.array(False)
    uses_parameters = np.array(False)
    for _ in range(_DATA_TRIALS):
        start = simulator.draw_parameters(rng)
        data = simulator.draw_data(start, rng)
        expected = simulator.compute_statistics(start, data)
        other_data = simulator.draw_data(start, rng)
        uses_data = uses_data | _find_changed_statistics(simulator, start, other_data, expected)
        other_parameters = simulator.draw_parameters(rng)
        is_changed = _find_changed_statistics(simulator, other_parameters, data, expected)
        uses_parameters = uses_parameters | is_changed
        if (uses_data & uses_parameters).any():
            return True
    return False


def _find_changed_statistics(
    simulator: JointSimulator, start: Parameters, data: Any, expected: Floats
) -> np.ndarray:
    """Return which statistics differ from `expected`. An error counts as a difference in all."""
    try:
        return np.asarray(simulator.compute_statistics(start, data) != expected)
    except InputError:
        return np.ones(len(expected), bool)


@dataclass
class _PerturbationTrial:
    """One draw of the joint distribution, and the seed of both its data and its chain."""

    simulator: JointSimulator
    plan: GewekePlan
    start: Parameters
    seed: int

    def __post_init__(self) -> None:
        self.data = self.simulator.draw_data(self.start, np.random.default_rng(self.seed))
        self.arrays = read_arrays(self.data)
        self.statistics = self.simulator.compute_statistics(self.start, self.data)
        self.chain = self._run_chain(self.data)

    def redraw_data(self, donor: Parameters, columns: Ints) -> tuple[Any, DataArrays] | None:
        """Return the data with `columns` taken from `donor`, or None if they stay the same."""
        changed = _replace_elements(self.start, donor, *_locate_columns(self.plan, columns))
        if changed is None:
            return None
        try:
            data = self.simulator.draw_data(changed, np.random.default_rng(self.seed))
        except InputError:
            return None
        arrays = read_arrays(data)
        if arrays.is_equal(self.arrays):
            return None
        return data, arrays

    def has_effect(self, data: Any) -> bool:
        """Return whether `data` changes any draw, in place of the trial's own data."""
        try:
            chain = self._run_chain(data)
        except (StepError, InputError):
            return True
        return not np.array_equal(chain, self.chain, equal_nan=True)

    def _run_chain(self, data: Any) -> Floats:
        schedule = DrawSchedule(DRAWS_PER_REPLICATE, self.plan.schedule.thin)
        rng = np.random.default_rng([self.seed, 1])
        return self.simulator.run_chain(self.start, data, schedule, rng)


def _find_ignored_elements(
    simulator: JointSimulator, plan: GewekePlan, rng: np.random.Generator
) -> list[str]:
    """Return the elements whose data affect no related feature, no statistic and no draw."""
    quantities = plan.quantities
    is_uncovered = quantities.is_varying.copy()
    ignored_counts = np.zeros(len(is_uncovered), np.int64)
    for _ in range(_DATA_TRIALS):
        if not is_uncovered[quantities.element_columns].any():
            break
        trial = _PerturbationTrial(
            simulator, plan, simulator.draw_parameters(rng), int(rng.integers(2**63))
        )
        donor = simulator.draw_parameters(rng)
        for column, data, is_linked in _perturb_elements(trial, donor, is_uncovered):
            is_covered = (
                is_linked
                or _find_changed_statistics(simulator, trial.start, data, trial.statistics).any()
            )
            is_uncovered[column] = not (is_covered or trial.has_effect(data))
            ignored_counts[column] += 1
    return quantities.format_names(
        np.flatnonzero(is_uncovered & (ignored_counts >= _MIN_IGNORED_TRIALS))
    )


def _perturb_elements(
    trial: _PerturbationTrial, donor: Parameters, is_uncovered: np.ndarray
) -> Iterator[tuple[int, Any, bool]]:
    """Yield each uncovered column that changes the data, those data, and whether it is linked."""
    linked_columns, linked_features = trial.plan.links.dependent_links
    for elements in trial.plan.quantities.parameters.values():
        columns = elements[is_uncovered[elements]]
        if not len(columns) or trial.redraw_data(donor, columns) is None:
            continue
        for start in range(0, len(columns), BATCH_SIZE):
            chunk = columns[start : start + BATCH_SIZE]
            results = {}
            for column in chunk:
                if result := trial.redraw_data(donor, np.array([column])):
                    results[column] = result
            data_sets = [trial.arrays, *(arrays for _, arrays in results.values())]
            features = trial.plan.data_scores.compute_values(data_sets)
            for (column, (data, _)), row in zip(results.items(), features[1:], strict=True):
                related = linked_features[linked_columns == column]
                yield column, data, bool((row[related] != features[0, related]).any())


def _locate_columns(plan: GewekePlan, columns: Ints) -> tuple[str, Ints]:
    """Return the key of the parameter that holds `columns`, and their flat indices in it."""
    for key in plan.output_schema.parameters:
        elements = plan.quantities.parameters.get(str(key), np.empty(0, np.int64))
        if len(elements) and elements[0] <= columns[0] <= elements[-1]:
            return key, columns - elements[0]
    raise KeyError(columns[0])


def _replace_elements(
    start: Parameters, donor: Parameters, name: str, indices: Ints
) -> Parameters | None:
    """Return `start` with elements of `name` from `donor`, or None if they are equal."""
    array = np.array(start[name])
    replacements = np.asarray(donor[name]).ravel()[indices]
    if np.array_equal(array.ravel()[indices], replacements):
        return None
    if len(indices) == array.size:
        return start | {name: donor[name]}
    array.flat[indices] = replacements
    if isinstance(start[name], list | tuple):
        return start | {name: array.tolist()}
    return start | {name: array}
