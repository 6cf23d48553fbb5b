"""The one rule for running chains to an ESS, which validate, calibrate and fit all follow."""

from collections.abc import Callable, Iterable

import numpy as np

from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds

MAX_GROWTH_FACTOR = 8  # Per extension, while the ESS is below RELIABLE_ESS.
MIN_GROWTH_FACTOR = 1.05  # A run is not extended by less than this.

# The result for the draws so far, their ESS, and the total number of draws required.
type RunAssessment[T] = tuple[T, float, float]


def extend_until_sufficient[T](
    chains: ChainRunner,
    initial_steps: int,
    max_draws: int,
    assess: Callable[[], RunAssessment[T]],
    stages: Callable[[int], Iterable[int]] = lambda steps: [steps],
) -> T:
    """Extend `chains` until `assess` requires no more draws, or `max_draws` is reached.

    `stages` maps a chain length to the intermediate lengths at which progress is reported.
    """
    steps = initial_steps
    while True:
        for length in stages(steps):
            chains.extend_chains(length)
        result, ess, required_draws = assess()
        if not ess >= thresholds.RELIABLE_ESS:
            required_draws = min(required_draws, MAX_GROWTH_FACTOR * chains.draw_count)
        if min(required_draws, max_draws) < MIN_GROWTH_FACTOR * chains.draw_count:
            return result
        del result  # It may be large.
        steps = max(int(min(required_draws, max_draws)) // chains.chain_count, steps + 1)


def compute_growth_factor(
    required_ess: float, ess: float, safety_factor: float = thresholds.ESS_SAFETY_FACTOR
) -> float:
    """Return the factor by which to extend a run to `required_ess`, or 1 if `ess` suffices."""
    if ess >= required_ess:
        return 1.0
    return safety_factor * required_ess / float(np.fmax(ess, 1.0))
