"""A pilot run, which fixes how the test's replicates are made and measured."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.validation.geweke.contrasts import (
    DRAWS_PER_REPLICATE,
    WINDOW_LENGTH,
    ContrastTotals,
    compute_ranks,
    compute_totals,
)
from mcparity.validation.geweke.ergodicity import check_ergodicity
from mcparity.validation.geweke.features import DataScores
from mcparity.validation.geweke.links import ContrastLinks, select_links
from mcparity.validation.geweke.quantities import TrackedQuantities
from mcparity.validation.geweke.replicates import (
    DrawSchedule,
    GewekeFunctions,
    JointSimulator,
    OutputSchema,
    StepError,
)
from mcparity.validation.geweke.timing import has_schedule, select_offset
from mcparity.validation.records import Finding
from mcparity.validation.settings import create_rng

BATCH_SIZE = 250  # Replicates that share a seed and a worker.
_JOINT_DRAW_COUNT = 1000  # For the scores and the links.
_TRIAL_COUNT = 100  # Replicates for each trial of a thinning interval.
_REPEAT_COUNT = 20  # Replicates that are made twice. Two discrete chains may agree by chance.
# The distance in four draws over that in one is 2 for a random walk, and 1 once it mixes.
_DIFFUSIVE_RATIO = 1.7
_MIN_DISTANCE = 0.02  # The distance in four draws, on a scale that gives the prior 2.
# A step that changes a parameter in under this share of draws, as in a random scan, is also cheap,
# so it may be thinned further.
_PARTIAL_MOVE_SHARE = 0.25
_MAX_THIN = 4
_MAX_PARTIAL_THIN = 32


@dataclass(frozen=True)
class GewekePlan:
    """The settings and scales that the pilot run fixes."""

    output_schema: OutputSchema
    quantities: TrackedQuantities
    data_scores: DataScores
    links: ContrastLinks
    schedule: DrawSchedule
    slow_names: tuple[str, ...]  # The parameters that move too little to be tested.
    ergodicity_finding: Finding | None  # An update that cannot explore the posterior.
    is_reproducible: bool  # Whether all randomness comes from the generator passed in.


def catch_step_errors[**P, T](task: Callable[P, T]) -> Callable[P, T | Finding]:
    """Make `task` return the finding of a StepError, and silence NumPy's warnings in it."""

    @wraps(task)
    def run_task(*arguments: P.args, **options: P.kwargs) -> T | Finding:
        with np.errstate(all="ignore"):
            try:
                return task(*arguments, **options)
            except StepError as error:
                return error.finding

    return run_task


@catch_step_errors
def create_plan(functions: GewekeFunctions, seed: int) -> GewekePlan:
    """Run the pilot, on random numbers that no replicate uses."""
    rng = create_rng(seed, "pilot")
    simulator = JointSimulator.from_functions(functions, rng)
    joint = simulator.simulate_replicates(_JOINT_DRAW_COUNT, DrawSchedule(0), rng)
    quantities = TrackedQuantities.from_pilot(simulator.output_schema, joint.elements[:, 0])
    data_scores = DataScores.from_pilot(joint.data)
    thin, values, slow_columns = _select_thinning(simulator, quantities, rng)
    links = select_links(
        quantities,
        quantities.scores(quantities.compute_values(joint.elements[:, 0])),
        data_scores.scores(data_scores.compute_values(joint.data)),
        compute_ranks(quantities, values, 0),
    )
    ergodicity = check_ergodicity(simulator, quantities, data_scores, thin, rng)
    return GewekePlan(
        simulator.output_schema,
        quantities,
        data_scores,
        links,
        _select_schedule(simulator, quantities, thin, values, rng),
        tuple(quantities.format_names(slow_columns)),
        ergodicity,
        _is_reproducible(simulator, thin, seed),
    )


@catch_step_errors
def run_batch(
    functions: GewekeFunctions, plan: GewekePlan, seed: int, index: int
) -> ContrastTotals:
    """Make the batch of replicates with this `index`, and sum its contrasts."""
    rng = create_rng(seed, "replicates", index)
    replicates = JointSimulator(functions, plan.output_schema).simulate_replicates(
        BATCH_SIZE, plan.schedule, rng
    )
    return compute_totals(replicates, plan.schedule, plan.quantities, plan.data_scores, plan.links)


def _select_thinning(
    simulator: JointSimulator, quantities: TrackedQuantities, rng: np.random.Generator
) -> tuple[int, Floats, Ints]:
    """Return the thinning interval, its trial's values, and the columns that remain too slow."""
    thin = 1
    while True:
        trial = simulator.simulate_replicates(
            _TRIAL_COUNT, DrawSchedule(DRAWS_PER_REPLICATE, thin), rng
        )
        values = quantities.compute_values(trial.elements)
        scores = quantities.scores(values)
        step_distances = np.abs(scores[:, 1:] - scores[:, :-1]).mean(axis=(0, 1))
        window_distances = np.abs(scores[:, WINDOW_LENGTH:] - scores[:, :-WINDOW_LENGTH]).mean(
            axis=(0, 1)
        )
        move_shares = np.abs(quantities.compute_signs(values[:, 1:], values[:, :-1])).mean(
            axis=(0, 1)
        )
        # An element that moves often is measured alone too, since its array's mean would hide it.
        groups = list(quantities.parameters.values())
        for column in quantities.element_columns:
            if move_shares[column] >= _PARTIAL_MOVE_SHARE:
                groups.append(np.array([column]))
        slow_groups = [
            group
            for group in groups
            if move_shares[group].any()
            and window_distances[group].sum() > _DIFFUSIVE_RATIO * step_distances[group].sum()
        ]
        max_thin = _MAX_THIN
        if any(move_shares[group].mean() < _PARTIAL_MOVE_SHARE for group in slow_groups):
            max_thin = _MAX_PARTIAL_THIN
        if not slow_groups or thin >= max_thin:
            columns: list[int] = []
            for group in slow_groups:
                if window_distances[group].mean() < _MIN_DISTANCE:
                    columns.extend(group)
            return thin, values, np.array(columns, np.int64)
        thin *= 2


def _select_schedule(
    simulator: JointSimulator,
    quantities: TrackedQuantities,
    thin: int,
    values: Floats,
    rng: np.random.Generator,
) -> DrawSchedule:
    """Add a later window if the step has state, or its trial's `values` suggest that it has."""
    moves = np.abs(quantities.compute_signs(values[:, 1:], values[:, :-1]))
    if not (simulator.has_state or has_schedule(moves.sum(axis=0))):
        return DrawSchedule(DRAWS_PER_REPLICATE, thin)
    result = select_offset(simulator, quantities, rng)
    if result is None:  # A plain step's chain is stationary if the step is correct.
        return DrawSchedule(DRAWS_PER_REPLICATE, thin, is_stationary=not simulator.has_state)
    offset, skips_first = result
    late_steps = tuple(offset + thin * draw for draw in range(WINDOW_LENGTH + 1))
    return DrawSchedule(DRAWS_PER_REPLICATE, thin, late_steps, skips_first=skips_first)


def _is_reproducible(simulator: JointSimulator, thin: int, seed: int) -> bool:
    schedule = DrawSchedule(DRAWS_PER_REPLICATE, thin)
    first = simulator.simulate_replicates(_REPEAT_COUNT, schedule, create_rng(seed, "twice"))
    second = simulator.simulate_replicates(_REPEAT_COUNT, schedule, create_rng(seed, "twice"))
    has_equal_data = all(a.is_equal(b) for a, b in zip(first.data, second.data, strict=True))
    return has_equal_data and np.array_equal(first.elements, second.elements, equal_nan=True)
