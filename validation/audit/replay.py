"""Is a function the Markov kernel that one step shows? An unbroken call must match single steps."""

from dataclasses import replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.audit.decisions import Decisions, Step, measure_thresholds
from mcparity.validation.audit.kernel import Kernel
from mcparity.validation.audit.script import Script

REPLAY_SLACK = 1000  # Times the rounding tolerance. Rounding accumulates over a replay.
BORDERLINE_DISTANCE = 1e-6  # Of a latent variable from its threshold.
BORDERLINE_STEPS = 12


def is_replayable(
    kernel: Kernel,
    step: Step,
    step_counts: tuple[int, int],
    decisions: Decisions,
) -> bool:
    """Return whether the last steps of an unbroken call equal a chain of separate steps.

    Parameters
    ----------
    step_counts
        The steps before those that are compared, and the steps that are compared.
    decisions
        Their variates are set just beside their thresholds, so that a slightly different
        acceptance probability changes the chain.
    """
    head_count, tail_count = step_counts
    start, script = step
    trace = kernel.run_chain(start, script, head_count)
    script = script.skip_values(kernel.count_consumed(start, script, head_count, trace))
    states = [trace.output]
    for index in range(tail_count):
        if decisions and index < BORDERLINE_STEPS:
            script = _make_borderline(kernel, states[-1], script, decisions, bool(index % 2))
        trace = kernel.run_step(states[-1], script)
        script = script.skip_values(kernel.count_consumed(states[-1], script, 1, trace))
        states.append(trace.output)
    unbroken = kernel.run_chain(start, replace(script, offsets={}), head_count + tail_count)
    draws = unbroken.draws[:: -kernel.period][tail_count::-1]
    return kernel.is_same_point(draws, np.array(states), REPLAY_SLACK)


def _make_borderline(
    kernel: Kernel, start: Floats, script: Script, decisions: Decisions, is_accepted: bool
) -> Script:
    forced = script.override_sites(decisions)
    trace = kernel.run_step(start, forced)
    if kernel.is_same_point(trace.output, start):
        return script
    for threshold in measure_thresholds(kernel, (start, forced), trace, decisions) or ():
        script = threshold.force_outcome(script, is_accepted, BORDERLINE_DISTANCE)
    return script
