"""Rank the runs on each case by speed. Those that cannot be told apart share a rank."""

from collections.abc import Sequence

from mcparity.validation.bench.timing import BenchRun
from mcparity.validation.records import Run

# A speed is known to within this factor: from a single run, and at best from repeats.
SINGLE_RUN_UNCERTAINTY = 1.25
REPEATED_RUN_UNCERTAINTY = 1.05


def rank_runs(runs: Sequence[Run] | Sequence[BenchRun]) -> list[int | None]:
    """Return 1 + the number of clearly faster runs for each run, or None if it has no speed."""
    intervals = [(run.label, _get_speed_interval(run)) for run in runs]
    ranks: list[int | None] = []
    for label, interval in intervals:
        if interval is None:
            ranks.append(None)
            continue
        lower_bounds = [other[0] for case, other in intervals if other and case == label]
        ranks.append(1 + sum(bound > interval[1] for bound in lower_bounds))
    return ranks


def _get_speed_interval(run: Run | BenchRun) -> tuple[float, float] | None:
    """Return the uncertainty interval of `run`'s ESS per second, or None if it is unranked."""
    speed = run.ess_per_second
    if isinstance(run, BenchRun) and len(run.timings) > 1:
        low = min(run.lowest_ess_per_second, speed / REPEATED_RUN_UNCERTAINTY)
        high = max(run.highest_ess_per_second, speed * REPEATED_RUN_UNCERTAINTY)
        return low, high
    if speed > 0 and (isinstance(run, BenchRun) or run.verdict == "pass"):
        return speed / SINGLE_RUN_UNCERTAINTY, speed * SINGLE_RUN_UNCERTAINTY
    return None


def describe_fastest_samplers(runs: Sequence[BenchRun]) -> list[str]:
    """Return a sentence for each case on which several samplers were timed."""
    sentences = []
    for label in dict.fromkeys(run.label for run in runs):
        timed_runs = [run for run in runs if run.label == label and run.timings]
        timed_runs.sort(key=lambda run: -run.ess_per_second)
        fastest = [
            run.sampler
            for run, rank in zip(timed_runs, rank_runs(timed_runs), strict=True)
            if rank == 1
        ]
        if len(fastest) > 1:
            names = f"{', '.join(fastest[:-1])} and {fastest[-1]}"
            sentences.append(f"On {label}, {names} are the fastest, and cannot be told apart.")
        elif len(timed_runs) > 1:
            speedup = timed_runs[0].ess_per_second / timed_runs[1].ess_per_second
            prefix = f"On {label}, {fastest[0]} is the fastest"
            sentences.append(f"{prefix}, at {speedup:,.1f} times {timed_runs[1].sampler}.")
    return sentences
