"""No evidence is lost between a check and the report. A correct run fails with a chance of 2e-5."""

import re

import numba
import numpy as np
import pytest
from scipy.signal import lfilter

import mcparity
from benchmarks.zoo.plain_bugs import halved_ratio
from examples.my_sampler import metropolis
from mcparity.reporting.pages.render import build_document

OPTIONS = {"workers": 1, "progress": False}
NORMAL = mcparity.Density(
    lambda x: -0.5 * x[0] ** 2, 1, exact=lambda rng, count: rng.standard_normal((count, 1))
)


def run_autoregression(start, steps, rng, sd=1.0, rho=0.5):
    """Its stationary law is N(0, sd) in each coordinate."""
    noise = sd * np.sqrt(1 - rho**2) * rng.standard_normal((steps, len(start)))
    return lfilter([1], [1, -rho], noise, axis=0, zi=rho * start[None])[0]


def get_statuses(run):
    return {check.name: check.status for check in run.checks}


@pytest.mark.parametrize(("sd", "cause"), [(1.0, "agrees"), (1.05, "drift")])
def test_invariance_is_tested_even_if_the_pilot_agrees(sd, cause):
    def sample(target, start, steps, rng):
        return run_autoregression(start, steps, rng, sd)

    (run,) = mcparity.validate(NORMAL, sample, tolerance=0.5, max_draws=3000, **OPTIONS).runs
    assert run.cause == cause


def test_report_lists_every_check_and_stores_it(tmp_path):
    report = mcparity.validate("normal", "adaptive", case="tiny", out=tmp_path, plots=False)
    statuses = get_statuses(report.runs[0])
    assert [statuses[name] for name in ("density", "invariance", "agreement")] == ["pass"] * 3
    assert statuses["confirmation"] == "skipped"
    assert all(check.reason for check in report.runs[0].checks)
    assert mcparity.load_report(tmp_path).runs[0].checks == report.runs[0].checks
    assert "No suspicion is open." in repr(build_document(report, plots=False).blocks)


def test_invariance_failure_shows_the_chains_that_decided():
    (run,) = mcparity.validate("normal", halved_ratio, case="tutorial", **OPTIONS).runs
    name, percent = re.search(r"the sd of (\w+) is ([\d.]+)% too high", run.reason).groups()
    (difference,) = (each for each in run.differences if each.key[:2] == ("sd", (name,)))
    summary = run.parameters[name]
    assert 100 * difference.value == pytest.approx(float(percent), abs=0.06)
    assert summary.sd / summary.reference_sd - 1 == pytest.approx(difference.value, abs=0.05)


@pytest.mark.parametrize("cause", ["raised", "bad-draws"])
def test_fault_from_an_exact_start_is_reported(cause):
    """The sampler works from the main run's starts, and from any start near the mode."""

    def sample(target, start, steps, rng):
        if abs(start[0]) <= 1:
            return run_autoregression(start, steps, rng)
        if steps >= 2000 and abs(start[0]) in dispersed_starts:
            return run_autoregression(start, steps, rng)
        return np.full((steps, 1), np.nan) if cause == "bad-draws" else 1 / 0

    def record_starts(target, start, steps, rng):
        if steps == 2500:
            dispersed_starts.add(abs(start[0]))
        return run_autoregression(start, steps, rng)

    dispersed_starts = set()
    assert mcparity.validate(NORMAL, record_starts, tolerance=0.5, **OPTIONS).passed
    assert mcparity.validate(NORMAL, sample, tolerance=0.5, **OPTIONS).runs[0].cause == cause


def test_call_is_inconclusive_if_no_case_above_two_dimensions_was_tested():
    def stall_above_two_dimensions(target, start, steps, rng):
        if target.dim > 2:
            return np.tile(start, (steps, 1))
        return metropolis(target, start, steps, rng)

    report = mcparity.validate(
        ["normal", "gaussian"],
        stall_above_two_dimensions,
        case=["tutorial", "kernel"],
        tolerance=0.25,
        **OPTIONS,
    )
    assert [run.cause for run in report.runs] == ["agrees", "out-of-reach"]
    assert report.exit_code == 3
    assert "pass --model gaussian without --case" in report.summary
    assert "leave them out, pass --model normal" in report.summary


@numba.njit
def adapt_for_ever(target, start, steps, rng, gain=1.0):
    """Its step size follows the last acceptances. With `gain` 0 it is a correct random walk."""
    x = start.copy()
    current = target.log_density(x)
    log_step = -1.0
    draws = np.empty((steps, target.dim))
    for index in range(steps):
        proposal = x + np.exp(log_step) * target.scale * rng.standard_normal(target.dim)
        proposed = target.log_density(proposal)
        is_accepted = np.log(rng.random()) < proposed - current
        if is_accepted:
            x = proposal
            current = proposed
        log_step += gain * (is_accepted - 0.45)
        draws[index] = x
    return draws


@pytest.mark.slow
@pytest.mark.parametrize(("gain", "verdict"), [(1.0, "fail"), (0.0, "pass")])
def test_adaptation_that_never_diminishes_fails_a_kernel_case(gain, verdict):
    spec = f"{__file__}:adapt_for_ever[gain={gain}]"
    assert mcparity.validate("skewed", spec, case="kernel", **OPTIONS).verdict == verdict


@pytest.mark.parametrize("declared_warmup", [0, 1000])
@pytest.mark.parametrize(("sd", "verdict"), [(1.3, "fail"), (1.0, "inconclusive")])
@pytest.mark.slow
def test_stationary_bias_behind_a_warmup_fails_on_a_small_budget(declared_warmup, sd, verdict):
    """The budget allows an ESS of about 2,000, where a pass needs 40,000."""

    def sample(target, start, steps, rng):
        warm_start = run_autoregression(start, 1000, rng)[-1]
        return run_autoregression(warm_start, steps, rng, sd, rho=0.98)

    sample.warmup = declared_warmup
    assert mcparity.validate(NORMAL, sample, max_draws=200_000, **OPTIONS).verdict == verdict


@pytest.mark.slow
def test_function_that_compiles_in_every_call_is_spared_thousands_of_calls():
    def compile_each_time(target, start, steps, rng):
        return run_autoregression(start, steps, rng, numba.njit(lambda: 1.0)())

    (run,) = mcparity.validate(NORMAL, compile_each_time, tolerance=0.25, **OPTIONS).runs
    assert (run.verdict, get_statuses(run)["invariance"]) == ("pass", "skipped")
