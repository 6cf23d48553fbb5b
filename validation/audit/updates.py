"""The audit of one update: pairs of moves, and a test of invariance if any is out of balance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from mcparity.validation.audit.branches import (
    find_effective_variates,
    find_rare_branches,
    has_state_dependent_branch,
)
from mcparity.validation.audit.decisions import Decisions, Step, find_decisions
from mcparity.validation.audit.design import MIN_TAIL_PROBABILITY, Design
from mcparity.validation.audit.drift import (
    DriftResult,
    TermLimits,
    estimate_relative_drift,
    run_drift_test,
)
from mcparity.validation.audit.errors import HiddenStateError, NotApplicableError
from mcparity.validation.audit.kernel import Kernel
from mcparity.validation.audit.location import locate_decision
from mcparity.validation.audit.replay import is_replayable
from mcparity.validation.audit.script import Script
from mcparity.validation.audit.starts import StartPool
from mcparity.validation.audit.structure import has_single_proposal
from mcparity.validation.audit.terms import explain_imbalance, select_imbalanced_pairs
from mcparity.validation.audit.transitions import Transition, measure_transition

BATCH_SIZE = 64  # Transitions. A batch is longer if they are cheap, and shorter if they are not.
BATCH_SIZE_RANGE = (4, 256)
BATCH_CALL_RANGE = (500, 7500)  # Calls of the sampler.
MIN_TRAINING_SIZE = 30  # A pilot ends early with this many pairs out of balance.
FIRST_GRID_SIZE = 32  # For rare branches. The grid is made finer before a test.
FINE_GRID_SIZE = 4096
# How many times the drift an unseen term may be. If a term of the ratio fits exactly, the imbalance
# is no correction for rare steps, and a small multiple is enough.
EXPLAINED_RARITY = 20
MIN_RARITY = 50
PILOT_OPTIMISM = 10  # A statistic shows more drift in the steps to which it was fitted.
COMPARED_PAIRS = 3  # At whose two ends the branches must be the same.
# A drift counts only if the kernel is the same after a warm-up of up to this many steps.
HORIZON_RANGE = (10_000, 30_000)
HORIZON_DENSITY_CALLS = 60_000
LONG_REPLAY_STEPS = 120
PASS_REPLAY_DENSITY_CALLS = 2500  # Balance counts only if the kernel is the same after these.


@dataclass(frozen=True)
class Update:
    """A kernel with the roles of its variates. `decisions` is None if it makes several."""

    kernel: Kernel
    steps: Sequence[Step]  # Typical ones, and some in each rare branch.
    decisions: Decisions | None
    design: Design
    is_merged: bool = False  # Whether it is a sweep whose updates all start from the same state.

    def measure_batch(self, rng: np.random.Generator) -> list[Transition]:
        """Measure independent transitions, until their number or their cost is enough."""
        cost = self.kernel.cost
        first_call = cost["calls"]
        transitions: list[Transition] = []
        while not _is_batch_complete(len(transitions), cost["calls"] - first_call):
            step = self.design.draw_step(rng)
            transitions.append(measure_transition(self.kernel, *step, self.decisions))
        return transitions

    def find_branches(self, grid_size: int) -> "Update":
        """Return a copy whose design aims at the rare branches that a scan finds."""
        if self.decisions is None:  # Its test allows for the worst case.
            return self
        forced = [(start, script.override_sites(self.decisions)) for start, script in self.steps]
        branches = find_rare_branches(self.kernel, forced, grid_size)
        variates = find_effective_variates(self.kernel, forced)
        return replace(self, design=Design(self.design.pool, variates, branches))


@dataclass(frozen=True)
class UpdateResult:
    """`drift` is None if every transition of `pilot` is balanced."""

    update: Update
    pilot: Sequence[Transition]
    drift: DriftResult | None = None

    @property
    def is_confirmed(self) -> bool:
        return bool(self.drift and self.drift.is_confirmed)

    @property
    def transitions(self) -> list[Transition]:
        return [*self.pilot, *(self.drift.transitions if self.drift else ())]


def _is_batch_complete(size: int, call_count: int) -> bool:
    if size >= BATCH_SIZE:
        return call_count >= BATCH_CALL_RANGE[0] or size >= BATCH_SIZE_RANGE[1]
    return size >= BATCH_SIZE_RANGE[0] and call_count >= BATCH_CALL_RANGE[1]


def prepare_update(kernel: Kernel, steps: Sequence[Step], pool: StartPool) -> Update:
    """Find the decisions and the rare branches of `kernel`."""
    decisions = find_decisions(kernel, steps)
    if not (decisions or has_single_proposal(kernel, steps)):
        return Update(kernel, steps, None, Design(pool))
    update = Update(kernel, steps, decisions, Design(pool)).find_branches(FIRST_GRID_SIZE)
    if not (branches := update.design.branches):
        return update
    rare_steps = [
        (start, script.override_value(each.address, ndtri((each.low + each.high) / 2)))
        for each in branches
        for start, script in steps[: 1 + len(steps) // len(branches)]
    ]
    steps = [*steps, *rare_steps]  # A rare branch may have a decision of its own.
    return replace(update, steps=steps, decisions=find_decisions(kernel, steps))


def audit_update(
    update: Update,
    get_large_pool: Callable[[], StartPool],
    false_alarm_rate: float,
    pilot_batch_count: int,
    rng: np.random.Generator,
) -> UpdateResult:
    """Measure a batch of transitions, and test for a drift unless all are balanced."""
    pilot = _measure_pilot(update, pilot_batch_count, rng)
    if all(transition.is_balanced for transition in pilot):
        _check_replays(update, pilot, rng)
        return UpdateResult(update, pilot)
    pool = get_large_pool()
    update = update.find_branches(FINE_GRID_SIZE)
    # An event that is rarer than the relative drift cannot cancel it.
    relative_drift = estimate_relative_drift(pilot, pool)
    tail_probability = max(relative_drift / PILOT_OPTIMISM, MIN_TAIL_PROBABILITY)
    design = replace(update.design, pool=pool, min_tail_probability=float(tail_probability))
    update = replace(update, design=design)
    limits = _choose_term_limits(update, pilot)
    measure_batch = partial(update.measure_batch, rng)
    result = UpdateResult(
        update, pilot, run_drift_test(pilot, measure_batch, pool, limits, false_alarm_rate)
    )
    if result.is_confirmed:
        _check_assumptions(result, rng)
    return result


def _choose_term_limits(update: Update, pilot: Sequence[Transition]) -> TermLimits:
    """Return how large a term the test must allow for in steps that it has not seen."""
    pairs = select_imbalanced_pairs([transition.pair for transition in pilot])
    if explain_imbalance(pairs, update.kernel.target):
        return TermLimits(EXPLAINED_RARITY, 0.0)
    moves = [pair.forward for pair in pairs[:COMPARED_PAIRS]]
    if update.decisions is None or any(
        has_state_dependent_branch(update.kernel, move.script, [move.start, move.end])
        for move in moves
    ):
        return TermLimits(math.inf, 1.0)
    return TermLimits(max(update.design.rarity, MIN_RARITY), update.design.min_tail_probability)


def _measure_pilot(update: Update, batch_count: int, rng: np.random.Generator) -> list[Transition]:
    pilot: list[Transition] = []
    for _ in range(batch_count):
        pilot += update.measure_batch(rng)
        if len(select_imbalanced_pairs([each.pair for each in pilot])) >= MIN_TRAINING_SIZE:
            break
    return pilot


def _count_calls_per_step(transitions: Sequence[Transition]) -> float:
    return float(np.mean([max(len(each.trace.points) - 1, 1) for each in transitions]))


def _check_replays(update: Update, pilot: Sequence[Transition], rng: np.random.Generator) -> None:
    """Raise NotApplicableError if the kernel changes later, or after a streak of rejections."""
    start = update.steps[0][0]
    decisions = update.decisions or {}
    step_count = int(PASS_REPLAY_DENSITY_CALLS / _count_calls_per_step(pilot))
    if not is_replayable(update.kernel, (start, Script(rng)), (step_count, 20), decisions):
        raise NotApplicableError(
            f"Its first steps are balanced, but it is another kernel after {step_count:,} steps."
        )
    rejecting = Script(rng).override_sites({site: -value for site, value in decisions.items()})
    if not is_replayable(update.kernel, (start, rejecting), (LONG_REPLAY_STEPS, 60), {}):
        line = locate_decision(update.kernel, update.steps, decisions)
        raise HiddenStateError(
            f"Its first steps are balanced, but a streak of rejections at {line} changes its next "
            "step."
        )


def _check_assumptions(result: UpdateResult, rng: np.random.Generator) -> None:
    """Raise NotApplicableError if a confirmed drift could be a warm-up's, or the starts'."""
    update = result.update
    transitions = result.transitions
    ends = [each.trace.output for each in transitions]
    if not update.design.pool.covers_points(np.transpose(ends)):
        raise NotApplicableError("It reaches a mode that the audit's starting points lack.")
    affordable_steps = HORIZON_DENSITY_CALLS / _count_calls_per_step(transitions)
    horizon = int(np.clip(affordable_steps, *HORIZON_RANGE))
    step = (update.steps[0][0], Script(rng))
    if not is_replayable(update.kernel, step, (horizon, LONG_REPLAY_STEPS), update.decisions or {}):
        raise NotApplicableError(
            f"Its first steps are not invariant, but it is another kernel after {horizon:,} "
            "steps. They may be a warm-up."
        )
