"""Local workers, and a real Dask scheduler with two workers on loopback."""

import json
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

import mcparity

SAMPLERS = """
import os, pathlib, time
from neighbour import metropolis

def walk(target, start, steps, rng):
    pathlib.Path({marks!r}, str(os.getppid())).touch()
    return metropolis(target, start, steps, rng)

def hang(target, start, steps, rng):
    time.sleep(1000)

def exit_process(target, start, steps, rng):
    os._exit(1)
"""


@pytest.fixture
def sampler_path(tmp_path, root):
    """A user's file that imports a sibling module. `walk` records its worker's PID in marks/."""
    (tmp_path / "marks").mkdir()
    (tmp_path / "neighbour.py").write_text((root / "examples/my_sampler.py").read_text())
    (tmp_path / "mine.py").write_text(SAMPLERS.format(marks=str(tmp_path / "marks")))
    return tmp_path / "mine.py"


@pytest.fixture
def cluster(tmp_path_factory):
    pytest.importorskip("distributed", reason="the dask extra is not installed")
    # The user's file is not importable from this directory.
    working_directory = tmp_path_factory.mktemp("cluster")
    scheduler_file = working_directory / "scheduler.json"

    def start_dask(*arguments):
        common_arguments = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--scheduler-file",
            scheduler_file,
        ]
        command = [sys.executable, "-m", "dask", *arguments, *common_arguments]
        return subprocess.Popen(command, cwd=working_directory, stderr=subprocess.DEVNULL)

    scheduler = start_dask("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
    worker_arguments = [
        "worker",
        "--nthreads",
        "1",
        "--no-nanny",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    workers = [start_dask(*worker_arguments) for _ in range(2)]
    try:
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        yield json.loads(scheduler_file.read_text())["address"], workers
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


def format_results(report):
    return [repr(replace(run, cost=None, ess_per_second=0)) for run in report.runs]


@pytest.mark.slow
def test_results_are_identical_on_every_executor_even_if_a_worker_is_killed(sampler_path, cluster):
    address, workers = cluster
    samplers = [f"{sampler_path}:walk", "independence"]
    marker_directory = sampler_path.parent / "marks"

    def validate_and_calibrate(**execution_options):
        validation = mcparity.validate("normal", samplers, tolerance=0.15, **execution_options)
        calibration = mcparity.calibrate(
            "bandit", samplers, case="tiny", simulations=100, **execution_options
        )
        assert validation.passed
        return format_results(validation), calibration.runs

    def stop_a_busy_worker():
        wait_until((marker_directory / str(workers[0].pid)).exists)
        workers[0].kill()

    stopper = threading.Thread(target=stop_a_busy_worker)
    stopper.start()
    on_cluster = validate_and_calibrate(scheduler=address)
    stopper.join()
    assert workers[0].wait(5) != 0
    assert on_cluster == validate_and_calibrate(workers=1) == validate_and_calibrate(workers=2)

    values = mcparity.simulate("normal", subjects=3)
    execution_variants = [{"workers": 1}, {"workers": 2}, {"scheduler": address}]
    first, *others = (
        mcparity.fit("normal", values, **execution_options).table
        for execution_options in execution_variants
    )
    assert all(map(first.equals, others))


@pytest.mark.slow
def test_a_hang_or_a_crash_does_not_affect_other_runs(sampler_path):
    samplers = [f"{sampler_path}:hang", f"{sampler_path}:exit_process", "adaptive"]
    runs = mcparity.validate("normal", samplers, case="tiny", timeout=8).runs
    assert [(run.verdict, run.cause) for run in runs] == [
        ("inconclusive", "timeout"),
        ("fail", "crashed"),
        ("pass", "agrees"),
    ]


@pytest.mark.slow
def test_an_unpicklable_sampler_runs_in_the_main_process():
    from examples.my_sampler import metropolis

    lock = threading.Lock()

    def sample_with_lock(target, start, steps, rng):
        with lock:
            return metropolis(target, start, steps, rng)

    assert mcparity.validate(
        "normal", sample_with_lock, case="tutorial", tolerance=0.2, workers=2
    ).passed
