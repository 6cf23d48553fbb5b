"""A loss of ESS per call fails a benchmark. Equal samplers fail in under 0.1% of comparisons."""

import numpy as np
import pytest

import mcparity
from examples.my_sampler import metropolis
from mcparity.samplers.protocol import Cost
from mcparity.validation.bench.baseline import compare_with_baseline
from mcparity.validation.bench.ranking import describe_fastest_samplers, rank_runs
from mcparity.validation.bench.timing import BenchRun, Timing

BENCH_OPTIONS = {"case": "tutorial", "ess": 3000, "plots": False}


def create_timed_run(name, ess_values, calls=1000):
    timings = [Timing(ess, 1000, Cost(0, 0, 1.0, calls)) for ess in ess_values]
    fields = {"model": "m", "case": "c", "sampler": name, "verdict": "pass", "reason": ""}
    return BenchRun(**fields, tolerance=0.05, ess_per_second=np.median(ess_values), timings=timings)


@pytest.mark.parametrize(
    ("ratio", "min_failures", "max_failures"), [(1.0, 0, 12), (2.0, 0, 0), (0.5, 3990, 4000)]
)
def test_false_alarms_are_rare_and_a_real_loss_is_found(ratio, min_failures, max_failures):
    """Over 12 false alarms in 4,000 has a chance of 3e-4."""
    draws = np.random.default_rng(0).lognormal(0, 0.05, (4000, 2, 3))
    runs = [
        compare_with_baseline(create_timed_run("a", ratio * new), create_timed_run("a", old))
        for new, old in draws
    ]
    assert min_failures <= sum(run.verdict == "fail" for run in runs) <= max_failures


def test_what_cannot_be_compared_is_no_pass():
    run = create_timed_run("a", [1, 2, 3])
    for old in (None, create_timed_run("a", [1]), create_timed_run("a", [1, 2, 3], calls=0)):
        assert compare_with_baseline(run, old).cause == "not-compared"


def test_speeds_that_cannot_be_told_apart_share_a_rank():
    runs = [
        create_timed_run("a", [99, 100, 101]),
        create_timed_run("b", [96, 97, 98]),
        create_timed_run("c", [49, 50, 51]),
    ]
    assert rank_runs(runs) == [1, 1, 3]
    assert describe_fastest_samplers(runs) == [
        "On m / c, a and b are the fastest, and cannot be told apart."
    ]
    assert describe_fastest_samplers(runs[::2]) == ["On m / c, a is the fastest, at 2.0 times c."]
    assert rank_runs(
        [create_timed_run("a", [100]), create_timed_run("b", [70]), create_timed_run("c", [40])]
    ) == [1, 1, 3]


@pytest.mark.slow
def test_a_wasteful_change_exits_1_and_the_baseline_is_kept(cli):
    def sample_wastefully(target, start, steps, rng):
        for _ in range(steps):
            target.log_density(start)
        return metropolis(target, start, steps, rng)

    mcparity.bench("bandit", {"mine": metropolis, "ours": "adaptive"}, out="old", **BENCH_OPTIONS)
    same = mcparity.bench(
        "bandit", {"mine": metropolis}, baseline="old", seconds=0.001, **BENCH_OPTIONS
    )
    assert same.passed
    assert same.table["of_baseline"][0] == pytest.approx(1, abs=0.01)
    worse = mcparity.bench("bandit", {"mine": sample_wastefully}, baseline="old", **BENCH_OPTIONS)
    assert (worse.exit_code, worse.runs[0].cause) == (1, "less-efficient")
    assert "50% below" in worse.runs[0].reason

    arguments = ["bench", "--model", "bandit", "--no-plots", "--baseline", "old", "--sampler"]
    assert cli(*arguments, "metropolis[step=0.005,label=ours]").code == 1
    assert cli(*arguments, "adaptive[label=ours]", "--seed", 1).code == 0
    assert cli(*arguments, "adaptive").code == 3
    refused = cli(*arguments, "adaptive", "--out", "old")
    assert (refused.code, "is an input" in refused.err) == (2, True)
