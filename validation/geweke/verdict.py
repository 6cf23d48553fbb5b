"""Add replicates in rounds until the test is decided, and report the finding."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from mcparity.core.arrays import Ints
from mcparity.core.errors import format_count, format_names
from mcparity.validation.geweke.contrasts import DRAWS_PER_REPLICATE, ContrastTotals
from mcparity.validation.geweke.discrepancies import (
    FAMILY_FALSE_ALARM_RATE,
    Discrepancy,
    find_discrepancies,
)
from mcparity.validation.geweke.plan import BATCH_SIZE, GewekePlan
from mcparity.validation.records import Cause, Finding

_MAX_GROWTH = 16  # A suspicion is followed up to this many times the replicates of a pass.
_MIN_MOVING_CHAINS = 20  # With fewer, no contrast of an element could reach the bound.
# No finite run tells a rare move from none. The bound on a `frozen` fail covers every kernel that
# moves the element in at least this share of replicates.
_MIN_MOVE_RATE = 1e-3
_MAX_LISTED = 8
_COMPLETE_TEST_ADVICE = "Run the test to completion."
_LIKELY_CAUSES = {
    "level": "a shape or a count is off by one; a rate is passed as a scale; a prior's term is "
    "left out; a label is drawn without its weight",
    "spread": "a variance or a precision is passed as an sd; a sum of squares is not halved; a "
    "count includes the point that is being moved; a conditional's mean stands in for a draw",
    "correlation": "a block is updated against stale values of another; a covariance's factor is "
    "transposed; a label is drawn without its weight",
    "dependence": "a block is updated against stale values of another, or returned out of step",
    "data": "a conditional leaves out the likelihood, or some observations; `step` reads other "
    "data than those that it is given",
}


@dataclass(frozen=True)
class GewekeQuantityRecord:
    """The results for one quantity. For a correct kernel, each pair of histograms matches."""

    level_z: float
    spread_z: float
    moved: float  # The share of draws that differ from the one before.
    ranks: list[list[float]]  # Of the true value, and of a later draw.
    prior_bins: list[list[float]]  # Of the true value, and of the last draw.


@dataclass(frozen=True)
class GewekeOutcome:
    finding: Finding
    replicates: int = 0
    steps: int = 0  # In each replicate.
    discrepancies: list[Discrepancy] = field(default_factory=list)  # By descending priority.
    quantities: dict[str, GewekeQuantityRecord] = field(default_factory=dict)


@dataclass(frozen=True)
class GewekeTasks:
    """The work that calls the user's functions. A Finding in place of a result ends the test."""

    run_batches: Callable[[range], Iterable[ContrastTotals | Finding]]  # Results in index order.
    find_frozen_parameters: Callable[[Ints], list[str] | Finding]
    check_data_coverage: Callable[[], Finding | None]


def run_rounds(
    plan: GewekePlan, min_replicates: int, tasks: GewekeTasks
) -> Iterator[GewekeOutcome]:
    """Yield the outcome after each round, of which the last is final.

    Parameters
    ----------
    plan
        The pilot's result.
    min_replicates
        The replicates that a pass needs.
    tasks
        Runs the batches and the probes.
    """
    totals = None
    batch_count = 0
    min_batches = math.ceil(min_replicates / BATCH_SIZE)
    while True:
        next_count = max(2 * batch_count, 2)
        if batch_count < min_batches:
            next_count = min(next_count, min_batches)
        for batch in tasks.run_batches(range(batch_count, next_count)):
            if isinstance(batch, Finding):
                yield GewekeOutcome(batch)
                return
            totals = batch if totals is None else totals + batch
        assert totals
        batch_count = next_count
        discrepancies = find_discrepancies(plan, totals)
        growth = batch_count / min_batches
        finding, is_final = _decide_finding(plan, totals, discrepancies, growth, tasks)
        step_count = max(plan.schedule.steps)
        listed = discrepancies[:_MAX_LISTED]
        yield GewekeOutcome(
            finding, totals.replicate_count, step_count, listed, _describe_quantities(plan, totals)
        )
        if is_final:
            return


def _decide_finding(
    plan: GewekePlan,
    totals: ContrastTotals,
    discrepancies: list[Discrepancy],
    growth: float,
    tasks: GewekeTasks,
) -> tuple[Finding, bool]:
    """Return the finding, and whether it is final. `growth` is 1 at the replicates of a pass."""
    count_text = f"{totals.replicate_count:,} replicates"
    if discrepancies and discrepancies[0].is_confirmed:
        strongest = discrepancies[0]
        reason = (
            f"The kernel does not leave the posterior invariant: {strongest.format_description()}."
        )
        advice = (
            f"Usual causes: {_LIKELY_CAUSES[strongest.kind]}. Check also that draw_prior and "
            "draw_data give the model that the kernel was derived for."
        )
        return Finding(Cause.NOT_INVARIANT, reason, advice), True
    if growth < 1:
        reason = f"The test was stopped after {count_text}, which are too few for a pass."
        return Finding(Cause.TOO_FEW_SIMULATIONS, reason, _COMPLETE_TEST_ADVICE), False
    if discrepancies and growth < _MAX_GROWTH:
        return _describe_suspicion(discrepancies[0], count_text), False
    if result := _check_movement(plan, totals, growth, tasks):
        return result
    if discrepancies:
        return _describe_suspicion(discrepancies[0], count_text), True
    if not plan.schedule.is_stationary:
        reason = (
            "Nothing differs in single draws, but which parameters the step moves changes with "
            "time and does not repeat, so its internal state was not tested."
        )
        advice = "Make each value of `step` the result of the same full sweep, with no warm-up."
        return Finding(Cause.NOT_COMPARED, reason, advice), True
    if finding := tasks.check_data_coverage():
        return finding, True
    reason = (
        f"The kernel left the joint distribution of parameters and data unchanged in {count_text}."
    )
    return Finding(Cause.INVARIANT, " ".join([reason, *_list_limitations(plan, totals)])), True


def _describe_suspicion(discrepancy: Discrepancy, count_text: str) -> Finding:
    reason = (
        f"After {count_text}, a suspected error is neither confirmed nor ruled out: "
        f"{discrepancy.format_description()}."
    )
    return Finding(Cause.UNCONFIRMED, reason, "Raise --replicates.")


def _check_movement(
    plan: GewekePlan, totals: ContrastTotals, growth: float, tasks: GewekeTasks
) -> tuple[Finding, bool] | None:
    """Return a finding, and whether it is final, if some element moves too little to be tested."""
    quantities = plan.quantities
    columns = quantities.element_columns
    columns = columns[totals.distinct_start_counts[columns] > 0]
    unmoved = columns[totals.moving_chain_counts[columns] == 0]
    if len(unmoved) and (result := _check_frozen_parameters(plan, totals, unmoved, tasks)):
        return result
    if plan.ergodicity_finding:
        return plan.ergodicity_finding, True
    if plan.slow_names:
        steps = format_count(DRAWS_PER_REPLICATE * plan.schedule.thin, "step")
        reason = (
            f"The kernel moves {format_names(plan.slow_names)} too little in {steps} to be tested."
        )
        advice = "Take larger steps, simulate fewer data, or repeat the update inside `step`."
        return Finding(Cause.SLOW, reason, advice), True
    rare = columns[totals.moving_chain_counts[columns] < _MIN_MOVING_CHAINS]
    if not len(rare):
        return None
    reason = (
        f"The kernel moves {format_names(quantities.format_names(rare))} in at most "
        f"{totals.moving_chain_counts[rare].max():.0f} of {totals.replicate_count:,} replicates, "
        "which is too seldom to be tested."
    )
    advice = (
        "If the data or the prior all but fix such a value, simulate fewer or noisier data, or "
        "widen the prior. Leave out a value that the data fix exactly. If its update is rare, "
        "repeat the update inside `step`."
    )
    is_final = growth >= _MAX_GROWTH or len(unmoved) == len(rare)
    return Finding(Cause.SLOW, reason, advice), is_final


def _check_frozen_parameters(
    plan: GewekePlan, totals: ContrastTotals, unmoved: Ints, tasks: GewekeTasks
) -> tuple[Finding, bool] | None:
    names = tasks.find_frozen_parameters(unmoved)
    if isinstance(names, Finding) or not names:  # A probe's own failure proves nothing.
        return None
    reason = (
        f"The kernel never moves {format_names(names)}, in {totals.replicate_count:,} replicates"
    )
    element_count = len(plan.quantities.element_columns)
    if element_count * (1 - _MIN_MOVE_RATE) ** totals.replicate_count > FAMILY_FALSE_ALARM_RATE:
        reason += ", too few for a fail."
        return Finding(Cause.TOO_FEW_SIMULATIONS, reason, _COMPLETE_TEST_ADVICE), False
    advice = (
        "Give each parameter its update, return the new values, and check that some are accepted."
    )
    return Finding(Cause.FROZEN, f"{reason}, nor from other starting values.", advice), True


def _list_limitations(plan: GewekePlan, totals: ContrastTotals) -> Iterator[str]:
    """Yield a sentence for each restriction on what a pass covers."""
    quantities = plan.quantities
    columns = quantities.element_columns
    if names := quantities.format_names(columns[totals.distinct_start_counts[columns] == 0]):
        yield f"Constant in every draw, and so not tested: {format_names(names)}."
    if unreadable_paths := plan.data_scores.layout.unreadable_paths:
        yield f"Seen only through `statistics`: {format_names(unreadable_paths)}."
    if averaged_paths := plan.data_scores.layout.averaged_paths:
        yield f"Read as averages of adjacent values: {format_names(averaged_paths)}."
    if plan.links.quantity_pairs.size:
        yield (
            f"Past the first {len(quantities.core_columns)} quantities, each was paired only with "
            "its neighbour and its most correlated partners."
        )
    if plan.schedule.late_steps:
        yield f"The step's internal state was followed for {max(plan.schedule.steps)} steps."


def _describe_quantities(
    plan: GewekePlan, totals: ContrastTotals
) -> dict[str, GewekeQuantityRecord]:
    def compute_shares(counts: np.ndarray) -> list[list[float]]:
        return list((counts / totals.replicate_count).round(4).tolist())

    rank_z, spread_z, drift_z = -totals.marginal_sums.z
    level_z = np.where(np.abs(rank_z) > np.abs(drift_z), rank_z, drift_z)
    return {
        name: GewekeQuantityRecord(
            float(level_z[i]),
            float(spread_z[i]),
            float(totals.move_share_sums[i] / totals.replicate_count),
            compute_shares(totals.rank_counts[:, i]),
            compute_shares(totals.prior_bin_counts[:, i]),
        )
        for i, name in enumerate(plan.quantities.names)
        if plan.quantities.is_varying[i] or totals.move_share_sums[i]
    }
