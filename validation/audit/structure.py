"""What one transition of a function is, and which separate updates it consists of."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mcparity.core.compilation import get_compilation_count
from mcparity.validation.audit.anchoring import AnchoredKernel
from mcparity.validation.audit.decisions import Step, find_decisions
from mcparity.validation.audit.errors import HiddenStateError, NotApplicableError
from mcparity.validation.audit.kernel import CallError, Kernel
from mcparity.validation.audit.location import locate_decision
from mcparity.validation.audit.moves import linearize_move
from mcparity.validation.audit.recording import find_changes
from mcparity.validation.audit.replay import is_replayable

SHORT_REPLAY_COUNT = 6
SHORT_REPLAY_STEPS = (23, 20)  # Neither sum nor first is likely to equal an array's dimension.
MAX_STEP_DENSITY_CALLS = 350  # On average. More is a pilot run, or too slow to audit.
MIN_SINGLE_PROPOSAL_SHARE = 0.95


def select_kernel(kernel: Kernel, steps: Sequence[Step]) -> Kernel:
    """Return the first variant of `kernel` that is Markov. Raise NotApplicableError if none is."""
    _check_scriptable(kernel, steps[:2])
    for variant in _iter_variants(kernel, steps):
        replays = steps[:SHORT_REPLAY_COUNT]
        with contextlib.suppress(CallError):
            if all(is_replayable(variant, each, SHORT_REPLAY_STEPS, {}) for each in replays):
                return variant
    raise HiddenStateError(_describe_hidden_state(kernel, steps))


def _check_scriptable(kernel: Kernel, steps: Sequence[Step]) -> None:
    step_count = SHORT_REPLAY_STEPS[0]
    for step in steps:
        first = kernel.run_chain(*step, step_count)
        compilation_count = get_compilation_count()
        second = kernel.run_chain(*step, step_count)
        if get_compilation_count() > compilation_count:
            raise NotApplicableError("It compiles in every call, and the audit makes many calls.")
        if not np.array_equal(first.draws, second.draws):
            raise NotApplicableError(
                "Two calls with the same `rng` give different draws, so it has randomness or "
                "state of its own. Take every variate from `rng`."
            )
        if all(kernel.sites[site].is_discrete for site in first.counts):
            raise NotApplicableError(
                "It takes no continuous variates from `rng`, so the audit cannot script its moves."
            )
        if len(first.points) > MAX_STEP_DENSITY_CALLS * step_count:
            raise NotApplicableError(
                f"A call with steps={step_count} takes {len(first.points):,} density calls, which "
                "is too many to repeat thousands of times."
            )


def _check_one_step_calls(kernel: Kernel, steps: Sequence[Step]) -> None:
    call_count = min(len(kernel.run_step(*step).points) for step in steps[:3])
    if call_count > MAX_STEP_DENSITY_CALLS:
        raise NotApplicableError(
            f"It takes {call_count:,} density calls before its first draw, so its later steps "
            "depend on a warm-up. To audit its kernel, give it an option that skips the warm-up."
        )


def _iter_variants(kernel: Kernel, steps: Sequence[Step]) -> Iterator[Kernel]:
    lag = int(all(kernel.is_same_point(kernel.run_step(*step).output, step[0]) for step in steps))
    yield kernel
    if lag:
        yield replace(kernel, lag=1)
    _check_one_step_calls(kernel, steps)
    outputs = [replace(kernel, lag=lag).run_step(*step).output for step in steps]
    changes = find_changes(
        np.array([start for start, _ in steps]), np.array(outputs), kernel.target
    )
    if not changes.any(axis=0).all():  # Each draw may update the next coordinate.
        yield replace(kernel, period=kernel.target.dim, lag=lag)
    decisions = find_decisions(kernel, steps)
    for start, script in steps:
        script = script.override_sites(decisions)
        trace = kernel.run_step(start, script)
        if decisions and not kernel.is_same_point(trace.output, start):
            anchor = linearize_move(kernel, start, script, trace)
            yield AnchoredKernel(**vars(kernel), base=kernel, anchor=anchor)
            return


def _describe_hidden_state(kernel: Kernel, steps: Sequence[Step]) -> str:
    """Say after which first steps a second one differs from a fresh start at the same point."""
    decisions = find_decisions(kernel, steps)
    differs_after = set()
    for start, script in steps:
        first = kernel.run_step(start, script)
        for value_sign in (1, -1):
            forced = {site: value_sign * value for site, value in decisions.items()}
            addresses = [each for each in first.addresses if each.site in decisions]
            variant = script.override_values(addresses, (forced[each.site] for each in addresses))
            step = (start, variant)
            if not all(is_replayable(kernel, step, (1, 1), each) for each in ({}, decisions)):
                differs_after.add(kernel.is_same_point(kernel.run_step(*step).output, start))
    if decisions and differs_after == {True}:
        return (
            f"After {locate_decision(kernel, steps, decisions)} rejects a proposal, its next step "
            "differs from a fresh start at the same point, and after a move it does not. So the "
            "rejected proposal leaves something behind, such as its log density or its gradient."
        )
    return (
        "Its next step depends on more than its last draw, as with adaptation, a warm-up or a "
        "persistent momentum. To audit its kernel, give it an option that turns that off."
    )


def split_sweep(kernel: Kernel, steps: Sequence[Step]) -> list[Kernel]:
    """Return a kernel for each set of coordinates that a sweep proposes to move, or none.

    Each has the conditional posterior of those coordinates as its target. A correct sampler is
    correct for that target too, and rejects the proposals of its other updates.
    """
    if isinstance(kernel, AnchoredKernel):
        return []
    frozen = replace(kernel, fixed_coordinates=np.ones(kernel.target.dim, bool))
    masks = {}
    for start, script in steps:
        try:
            trace = frozen.run_step(start, script)
        except CallError:
            return []
        if not kernel.is_same_point(trace.output, start):  # It moves without asking the target.
            return []
        for point in trace.excluded_points:
            mask = find_changes(start, point, kernel.target)
            masks[mask.tobytes()] = mask
    if len(masks) < 2 or len(masks) > 2 * kernel.target.dim:
        return []
    ordered = sorted(masks.values(), key=lambda mask: mask.argmax())
    return [replace(kernel, fixed_coordinates=~mask) for mask in ordered]


def has_sequential_proposals(kernel: Kernel, steps: Sequence[Step]) -> bool:
    """Return whether each update of a sweep starts from the state that the one before it left.

    Updates that are all proposed from the start, and then merged, are balanced only one by one.
    """
    for start, script in steps:
        trace = kernel.run_step(start, script)
        path = kernel.get_path(start, trace)
        is_new = find_changes(start, trace.output, kernel.target)
        has_moved = is_new.any()
        for point in (each for each in path if not kernel.is_same_point(each, trace.output)):
            is_new &= find_changes(point, trace.output, kernel.target)
        if has_moved and not is_new.any():  # Earlier points have all its values.
            return False
    return True


def has_single_proposal(kernel: Kernel, steps: Sequence[Step]) -> bool:
    """Return whether a step ends at its last evaluated point or stays, with the same variates.

    That holds for a sampler with no accept step, and not for NUTS, slices or sweeps.
    """
    matches = []
    for (start, script), (other_start, _) in zip(steps, reversed(steps), strict=True):
        trace = kernel.run_step(start, script)
        path = kernel.get_path(start, trace)
        has_same_counts = trace.counts == kernel.run_step(other_start, script).counts
        is_direct = len(path) < 2 or trace.gradient_count > 1
        ends = [start, *trace.points[-1:]]
        is_last = not path or any(kernel.is_same_point(trace.output, each) for each in ends)
        matches.append(has_same_counts and is_direct and is_last)
    return bool(np.mean(matches) >= MIN_SINGLE_PROPOSAL_SHARE)
