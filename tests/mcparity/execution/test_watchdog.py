"""The watchdog terminates a hung sampler by default, and does not terminate a slow one."""

import math
import re
import time
from types import SimpleNamespace

import numba
import pytest

import mcparity
from examples.my_sampler import metropolis
from mcparity.core import heartbeat
from mcparity.execution import processes, progress
from mcparity.execution.watchdog import RUNNING_TASKS, TaskStatus
from mcparity.samplers.backends.nutpie_nuts import Nutpie


@pytest.fixture(autouse=True)
def short_hang_timeout(monkeypatch):
    monkeypatch.setattr(heartbeat, "HANG_TIMEOUT_SECONDS", 1.0)
    monkeypatch.setattr(heartbeat, "MAX_CALLS", 10_000)


def sleep_forever(target, start, steps, rng):
    time.sleep(600)


def catch_all_exceptions(target, start, steps, rng):
    while True:
        try:  # noqa: SIM105
            time.sleep(0.01)
        except Exception:
            pass


def reject_forever(target, start, steps, rng):
    while target.log_density(start) < 1e9:
        pass


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (sleep_forever, "no progress"),
        (catch_all_exceptions, "no progress"),
        pytest.param(reject_forever, "not return", marks=pytest.mark.slow),
    ],
)
def test_a_hang_reports_its_line_and_skips_only_that_samplers_other_cases(sampler, message):
    report = mcparity.validate("normal", [sampler, "adaptive"], case=["tiny", "edge"], workers=1)
    first, other, second, _ = report.runs
    assert (first.cause, second.cause, other.verdict) == ("timeout", "timeout", "pass")
    assert re.search(rf"{message}.* line \d+ of test_watchdog.py", first.reason)
    assert "not run" in second.reason
    assert report.exit_code == 3


@pytest.mark.slow
def test_a_long_compilation_does_not_trigger_the_hang_timeout():
    compiled = []

    def compile_then_sample(target, start, steps, rng):
        deadline = time.monotonic() + 3 * heartbeat.HANG_TIMEOUT_SECONDS
        while not compiled and time.monotonic() < deadline:
            numba.njit(lambda x: x + 1)(1)
        compiled.append(True)
        return metropolis(target, start, steps, rng)

    assert mcparity.validate("normal", compile_then_sample, case="tutorial", tolerance=0.3).passed


@pytest.mark.slow
def test_a_slow_reference_does_not_trigger_the_hang_timeout(monkeypatch):
    advance = Nutpie.advance

    def advance_slowly(*arguments):
        time.sleep(2 * heartbeat.HANG_TIMEOUT_SECONDS)
        return advance(*arguments)

    monkeypatch.setattr(Nutpie, "advance", advance_slowly)
    model = mcparity.Density(lambda x: -0.5 * x @ x, dim=3, gradient=lambda x: -x)
    assert mcparity.validate(model, metropolis, tolerance=0.3, workers=1).passed


@pytest.mark.slow
def test_an_explicit_timeout_replaces_hang_detection_in_bench():
    (run,) = mcparity.bench("normal", sleep_forever, timeout=2).runs
    assert (run.cause, run.reason) == ("timeout", "It was stopped after 2 seconds.")


def test_an_80_column_terminal_shows_the_time_left_beside_a_long_name(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    status = TaskStatus(f"{'folder/' * 9}sampler.py:walk: making 9 draws", time.monotonic() + 6000)
    monkeypatch.setitem(RUNNING_TASKS, 0, status)
    with progress.Progress(True) as display:
        list(display.track_items("Runs", range(3)))
    output = " ".join(capsys.readouterr().err.split())
    assert "3 of 3 done" in output
    assert "making 9 draws, about 100 minutes left" in output


def test_calibrate_and_geweke_time_out_on_a_hang():
    (run,) = mcparity.calibrate("normal", sleep_forever, case="tiny", workers=1).runs
    report = mcparity.geweke(
        lambda rng: {"x": rng.random()}, lambda *_: None, lambda *_: time.sleep(600)
    )
    assert (run.cause, report.cause) == ("timeout", "timeout")


@pytest.mark.lowest
@pytest.mark.slow
def test_a_hang_in_compiled_code_is_terminated_by_the_parent_process(tmp_path, monkeypatch):
    source = """
import numba
from mcparity.core import heartbeat

@numba.njit
def loop_while_positive(x):
    while x > 0:
        x = x % 7 + 1
    return x

def hang(target, start, steps, rng):
    loop_while_positive(0)
    heartbeat.get_heartbeat().active_call.deadline = 0
    heartbeat.get_heartbeat().publish_status()
    return loop_while_positive(1)
"""
    (tmp_path / "spin.py").write_text(source)
    monkeypatch.setattr(processes, "_GRACE_SECONDS", 0.0)
    (run,) = mcparity.validate("normal", f"{tmp_path}/spin.py:hang", case="tiny").runs
    assert run.cause == "timeout"
    assert "compiled code" in run.reason


@pytest.mark.parametrize("is_calling_density", [True, False])
@pytest.mark.slow
def test_a_slow_sampler_does_not_time_out_and_logs_the_remaining_time(
    is_calling_density, monkeypatch, capsys
):
    """Its longest calls take twice HANG_TIMEOUT_SECONDS."""
    monkeypatch.setattr(progress, "FIRST_LOG_DELAY_SECONDS", 0.1)
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.3)

    def sample_slowly(target, start, steps, rng):
        batch_count = 1
        if is_calling_density:
            batch_count = steps // 250
        for _ in range(batch_count):
            time.sleep(steps / 1250 / batch_count)
            target.log_density(start)
        return metropolis(target, start, steps, rng)

    sample_slowly.chains = 2
    sample_slowly.warmup = int(is_calling_density)  # With a warm-up, time per draw is not measured.
    (run,) = mcparity.validate(
        "bandit", sample_slowly, case="tiny", tolerance=0.5, max_draws=5000
    ).runs
    assert run.cause == "agrees"
    assert run.draws == 5000
    output = capsys.readouterr().err
    assert "Runs: 0 of 1 done. sample_slowly on bandit / tiny: making 5,000 draws" in output
    assert is_calling_density or re.search(r"draws, about \d+ s left", output)


def test_the_estimated_end_time_follows_the_completed_fraction(monkeypatch):
    task = heartbeat.Heartbeat(seconds_per_draw=5.0)
    monkeypatch.setattr(heartbeat, "time", SimpleNamespace(monotonic=iter([100.0, 110.0]).__next__))
    task.set_status("making 1,000 draws", 1000)
    task.report_progress(0.0)
    assert task.estimated_end_time == 5100
    task.report_progress(0.25)
    assert task.estimated_end_time == 140


@pytest.mark.lowest
@pytest.mark.slow
def test_nuts_end_time_is_not_estimated_from_its_pilot_run():
    """A reference's pilot is mostly tuning, and may be many times slower than its long run."""
    end_times = []

    class AfterSlowPilot(Nutpie):
        def advance(self, state, steps):
            heartbeat.get_heartbeat().estimated_end_time = math.inf
            result = super().advance(state, steps)
            end_times.append(heartbeat.get_heartbeat().estimated_end_time)
            return result

    mcparity.sample("normal", AfterSlowPilot(), chains=3, draws=100)
    assert end_times
    assert max(end_times) <= time.monotonic()
