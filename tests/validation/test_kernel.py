"""Kernel cases, and the invariance test going first.

A correct kernel fails the invariance test with a chance of at most 1e-5 a run.
"""

from collections import Counter

import numba
import numpy as np
import pytest

import mcparity
from benchmarks.zoo.families import hmc, smc, tempering
from benchmarks.zoo.stateful_samplers import guided_walk
from examples.my_sampler import forgets_rejections, metropolis
from mcparity.inputs.cases import resolve_single_case
from mcparity.inputs.samplers import resolve_single_sampler
from mcparity.io.cache import load_or_solve_reference
from mcparity.samplers.protocol import Problem
from mcparity.validation.records import DensityParity
from mcparity.validation.runs import sampler_runs
from mcparity.validation.runs.kernel_runs import KernelRuns
from mcparity.validation.runs.step_sizes import ScaleTrial
from mcparity.validation.settings import ValidationSettings
from mcparity.validation.solved_case import SolvedCase


def run_kernel_case(spec, sampler):
    return mcparity.validate(spec, sampler, case="kernel", workers=1).runs[0]


@pytest.mark.slow
def test_a_random_walk_passes_in_50_dimensions_and_its_bug_fails():
    good, bad = mcparity.validate(
        "scaled[dim=50]", [metropolis, forgets_rejections], case="kernel", workers=1
    ).runs
    assert (good.cause, bad.cause) == ("invariant", "drift")


def test_a_plain_bug_fails_before_a_long_run():
    (run,) = mcparity.validate("normal", forgets_rejections, case="tutorial").runs
    assert (run.cause, run.draws) == ("drift", 10_000)


@pytest.mark.slow
def test_a_step_that_is_too_large_to_move_is_shrunk_for_the_test():
    run = run_kernel_case("scaled[dim=50]", "examples/my_sampler.py:metropolis[size=17]")
    assert run.cause == "invariant"
    assert "`target.scale` was multiplied by 0.25" in run.reason


@pytest.mark.slow
def test_a_small_step_is_stretched_until_a_missing_accept_step_shows(without_audit):
    def unadjusted(target, start, steps, rng, step=0.04):
        x, draws, h = start, np.empty((steps, target.dim)), step * target.scale
        for t in range(steps):
            draws[t] = x = x + h**2 / 2 * target.gradient(x) + h * rng.standard_normal(target.dim)
        return draws

    run = run_kernel_case("gaussian", unadjusted)
    assert (run.cause, run.families[0]) == ("drift", "Langevin")
    assert "multiplied by 4." in run.reason
    unadjusted.approximate = True
    assert run_kernel_case("gaussian", unadjusted).cause == "invariant"


@pytest.mark.parametrize("spec", ["gaussian", pytest.param("scaled", marks=pytest.mark.slow)])
def test_a_kernel_that_was_written_for_two_dimensions_is_frozen(spec):
    def move_two_coordinates(target, start, steps, rng):
        target.scale[2:] = 0
        return metropolis(target, start, steps, rng)

    assert run_kernel_case(spec, move_two_coordinates).cause == "frozen"


@pytest.mark.parametrize("sampler", [metropolis, forgets_rejections], ids=["still", "endless"])
def test_a_kernel_that_cannot_move_is_out_of_reach_and_does_not_exit_0(sampler, monkeypatch):
    def use_fixed_step(target, start, steps, rng):
        target.scale = target.scale if target.dim == 2 else 10.0
        return sampler(target, start, steps, rng)

    monkeypatch.setattr("mcparity.validation.thresholds.KERNEL_CALLS", 100_000)
    report = mcparity.validate("scaled[dim=50]", use_fixed_step, case="kernel", workers=1)
    assert (report.runs[0].cause, report.exit_code) == ("out-of-reach", 3)


@pytest.mark.slow
def test_a_sampler_with_hidden_state_is_judged_by_a_long_run():
    wrong = f"{tempering.__name__}:tempering[bug=swap_ratio_inverted]"
    assert run_kernel_case("gaussian[dim=2]", wrong).cause == "wrong-answers"
    assert run_kernel_case("gaussian[dim=2]", tempering.tempering).cause == "agrees"


@pytest.mark.parametrize(
    ("sampler", "bug", "spec", "expected_words"),
    [
        (hmc.hmc, "stops_at_first_u_turn", "gaussian", ["leapfrog", "momenta"]),
        (tempering.tempering, "swap_overwrites", "gaussian[dim=2]", ["swap overwrites"]),
        (smc.smc, "last_weights_dropped", "gaussian[dim=2]", ["last weights"]),
    ],
    ids=["hmc", "tempering", "smc"],
)
@pytest.mark.slow
def test_the_usual_causes_fit_the_sampler(sampler, bug, spec, expected_words, without_audit):
    run = run_kernel_case(spec, f"{sampler.__module__}:{sampler.__name__}[bug={bug}]")
    assert run.verdict == "fail"
    assert all(words in run.advice for words in expected_words)
    assert "only accepted draws" not in run.advice


@pytest.mark.slow
def test_compiled_sampler_with_hidden_state_gets_a_full_run_in_five_dimensions():
    """A pass takes about 20 million density calls, where the first run may take 4 million."""
    run = run_kernel_case("skewed", guided_walk)
    statuses = {check.name: check.status for check in run.checks}
    assert (statuses["agreement"], statuses["full run"]) == ("undecided", "pass")
    assert run.cause == "agrees"
    assert run.ess_bulk > 40_000
    assert run_kernel_case("gaussian", guided_walk).cause == "out-of-reach"


@pytest.mark.slow
def test_bias_that_only_the_full_run_can_show_fails(monkeypatch):
    monkeypatch.setattr("mcparity.validation.thresholds.KERNEL_CALLS", 100_000)

    @numba.njit
    def shift_guided_walk(target, start, steps, rng):
        draws = guided_walk(target, start, steps, rng)
        draws[:, 0] += 0.15 * target.scale[0]
        return draws

    run = run_kernel_case("skewed", shift_guided_walk)
    assert [check.name for check in run.checks if check.status == "fail"] == ["full run"]
    assert run.verdict == "fail"


def test_scale_search_and_long_replay_are_each_made_once(monkeypatch):
    calls = Counter()

    def count_calls(owner, name):
        function = getattr(owner, name)

        def call_and_count(*arguments, **options):
            calls[name] += 1
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, call_and_count)

    count_calls(ScaleTrial, "from_runs")
    count_calls(sampler_runs, "has_no_warmup")
    case = resolve_single_case("gaussian[dim=2]", "exact")
    solved = SolvedCase(case, load_or_solve_reference(case.model, 0.05), DensityParity())
    sampler = resolve_single_sampler(metropolis)
    runs = KernelRuns(solved, sampler, ValidationSettings(), lambda: Problem.from_model(case.model))
    for _ in range(2):
        assert runs.invariance_chains is runs.probe_chains
        assert runs.other_scales == []
        assert runs.is_time_homogeneous()
    assert calls == {"from_runs": 1, "has_no_warmup": 1}
