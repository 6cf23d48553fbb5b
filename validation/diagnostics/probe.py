"""Short calls of a sampler from chosen starts, which not every sampler accepts."""

import copy

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.samplers.faults import Fault
from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds


def get_pilot_steps(chain_count: int) -> int:
    """Return the steps per chain of the first run, which every sampler must accept."""
    return max(thresholds.PILOT_DRAWS // chain_count, thresholds.PILOT_STEPS)


def run_probe(
    chains: ChainRunner,
    starts: Floats,
    step_count: int,
    rng: np.random.Generator,
    skipped_steps: int = 0,
) -> Draws | None:
    """Return draws from `starts[chains, dim]`, or None if the sampler needs longer calls.

    Raises
    ------
    Fault
        If a call of the pilot's length, from the same starts and seed, has a fault too.
    """
    initial_rng = copy.deepcopy(rng)
    pilot_steps = get_pilot_steps(chains.chain_count)
    try:
        return chains.run_from_starts(starts, step_count, rng, skipped_steps)
    except Fault as fault:
        if fault.cause in ("timeout", "protocol") or skipped_steps + step_count >= pilot_steps:
            raise
    chains.run_from_starts(starts, pilot_steps, initial_rng)
    return None
