import contextlib
import os
import signal
import threading
import time
from functools import partial

import numba
import numpy as np
import pytest

import mcparity
from mcparity.core.heartbeat import get_heartbeat
from mcparity.core.jax_precision import get_x64
from mcparity.execution import processes, watchdog
from mcparity.execution.processes import LocalPool, WorkerProcess, run_task
from mcparity.execution.serialization import serialize_task
from mcparity.models.modes import ImproperError

NORMAL = mcparity.Density(
    lambda x: -0.5 * x[0] ** 2, 1, exact=lambda rng, count: rng.standard_normal((count, 1))
)


@pytest.fixture(scope="module")
def worker():
    with contextlib.closing(WorkerProcess(1)) as process:
        yield process


def test_status_in_numpy_floats_is_published(tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "POLL_INTERVAL_SECONDS", 0.01)
    status_path = tmp_path / "status"
    published = threading.Event()

    def publish_status(thread, status):
        processes._write_status(status_path, thread, status)
        if status and status.estimated_end_time > 0:
            published.set()

    def report_progress():
        get_heartbeat().set_status("sampling")
        get_heartbeat().report_progress(np.float64(0.5))
        return published.wait(10)

    assert run_task(report_progress, publish_status)


def test_memory_error_in_a_sampler_is_inconclusive():
    def allocate_too_much(target, start, steps, rng):
        return np.empty((2**50, 1))

    (run,) = mcparity.validate(NORMAL, allocate_too_much, tolerance=0.5, workers=1).runs
    assert (run.verdict, run.cause) == ("inconclusive", "error")
    assert "out of memory" in run.reason


@pytest.mark.slow
def test_error_with_a_custom_constructor_is_reraised_from_a_worker(worker):
    def raise_improper_error():
        raise ImproperError

    with pytest.raises(ImproperError):
        worker.run_task(serialize_task(raise_improper_error), None)


@pytest.mark.slow
def test_worker_inherits_the_callers_jax_precision(worker):
    import jax

    def get_worker_flag():
        import jax  # noqa: F401

        return get_x64()

    original = jax.config.jax_enable_x64
    try:
        for is_enabled in (True, False):
            jax.config.update("jax_enable_x64", is_enabled)
            assert worker.run_task(serialize_task(get_worker_flag), None) is is_enabled
    finally:
        jax.config.update("jax_enable_x64", original)


@pytest.mark.slow
def test_killed_worker_is_inconclusive_and_an_exit_is_a_fail(worker):
    killed = worker.run_task(serialize_task(partial(signal.raise_signal, signal.SIGKILL)), None)
    exited = worker.run_task(serialize_task(partial(os._exit, 1)), None)
    assert (killed.finding.verdict, exited.finding.verdict) == ("inconclusive", "fail")
    assert "memory" in killed.reason


@pytest.mark.slow
def test_workers_keep_the_numba_thread_limit(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    with contextlib.closing(LocalPool(1, 8, includes_main_process=False)) as pool:
        assert pool.run_single_task(partial(os.getenv, "NUMBA_NUM_THREADS")) == "1"


@pytest.mark.slow
def test_timeout_keeps_the_estimates_and_states_the_time_needed():
    def sample_slowly(target, start, steps, rng):
        time.sleep(steps * 5e-4)
        return rng.standard_normal((steps, 1))

    sample_slowly.warmup = 1
    sample_slowly.chains = 2
    (run,) = mcparity.validate(NORMAL, sample_slowly, tolerance=0.05, timeout=10).runs
    assert run.cause == "timeout"
    assert run.parameters["x[0]"].sd == pytest.approx(1, abs=0.05)
    assert "agrees within" in run.reason
    assert int(run.advice.split("at least ")[1].split()[0]) > 15
