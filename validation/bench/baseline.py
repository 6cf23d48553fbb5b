"""Compare a sampler's ESS per call with that of an earlier benchmark.

Calls, unlike seconds, do not depend on the machine. A warm-up's share of them does depend on a
run's length, so the new runs are as long as the baseline's.
"""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from mcparity.validation.bench.timing import BenchRun, Timing
from mcparity.validation.records import Cause, Finding
from mcparity.validation.thresholds import FALSE_ALARM_RATE

MIN_EFFICIENCY_LOSS = 0.1  # The smallest relative loss of ESS per call that fails a run.

_CALL_LABELS = {"ess_per_density_call": "density call", "ess_per_gradient": "gradient"}


def compare_with_baseline(run: BenchRun, baseline: BenchRun | None) -> BenchRun:
    """Return `run`, failed on a significant loss, or inconclusive if nothing is comparable."""
    if run.verdict != "pass":
        return run
    if baseline is None or len(baseline.timings) < 2:
        reason = "The baseline has no two timed runs of this sampler, on this case and priors."
        advice = "Make the baseline again. If only its name has changed, give it label=NAME."
        return run.replace_finding(Finding(Cause.NOT_COMPARED, reason, advice))
    changes = {
        call: change
        for measure, call in _CALL_LABELS.items()
        if (change := _test_efficiency_change(run.timings, baseline.timings, measure))
    }
    if not changes:
        reason = "The sampler's calls were not counted in this run or in the baseline."
        advice = "Call the density through `target`, or count the calls on `problem.meter`."
        return run.replace_finding(Finding(Cause.NOT_COMPARED, reason, advice))
    run = replace(run, of_baseline=min(ratio for ratio, _ in changes.values()))
    losses = [(ratio, call) for call, (ratio, is_significant) in changes.items() if is_significant]
    if losses:
        ratio, call = min(losses)
        reason = f"The draws agree, but ESS per {call} is {1 - ratio:.0%} below the baseline's."
        advice = "Undo the change that costs it, or make a new baseline."
        return run.replace_finding(Finding(Cause.LESS_EFFICIENT, reason, advice))
    return run


def _test_efficiency_change(
    new: list[Timing], old: list[Timing], measure: str
) -> tuple[float, bool] | None:
    """Return the ratio of geometric means, and whether a one-sided t-test shows a loss."""
    log_rates = [np.log([getattr(timing, measure) for timing in side]) for side in (new, old)]
    if not all(len(side) and np.isfinite(side).all() for side in log_rates):
        return None
    degrees_of_freedom = len(new) + len(old) - 2
    variance = sum(((side - side.mean()) ** 2).sum() for side in log_rates) / degrees_of_freedom
    error = np.sqrt(variance * (1 / len(new) + 1 / len(old)))
    log_loss = log_rates[1].mean() - log_rates[0].mean()
    ratio = float(np.exp(-log_loss))
    critical_t = stdtrit(degrees_of_freedom, 1 - FALSE_ALARM_RATE)
    return ratio, bool(ratio < 1 - MIN_EFFICIENCY_LOSS and log_loss > critical_t * error)
