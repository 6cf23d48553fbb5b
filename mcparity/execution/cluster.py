"""Run tasks on an existing Dask cluster."""

import multiprocessing
import threading
from collections.abc import Hashable, Sequence
from typing import Any

from mcparity.core.errors import InputError
from mcparity.execution.processes import (
    Task,
    TaskFailure,
    TaskResults,
    WorkerProcess,
)
from mcparity.execution.serialization import serialize_task

_CONNECT_TIMEOUT_SECONDS = 10


def connect_to_scheduler(address: str) -> Any:
    """Return a Dask client for `address`, once the cluster has at least one worker."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Run: pip install "dask[distributed]"') from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Check the address, or start one with "
            "`dask scheduler`."
        ) from None
    try:
        client.wait_for_workers(1, timeout=3 * _CONNECT_TIMEOUT_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(f"The cluster has no workers. Run: dask worker {address}") from None
    return client


_thread_state = threading.local()


def _run_in_worker_process(payload: bytes, timeout: float | None) -> Any:
    """Run a task in a subprocess of this Dask worker, since Dask cannot stop a thread."""
    multiprocessing.current_process().daemon = False  # Daemons may not have children.
    if not hasattr(_thread_state, "worker"):
        _thread_state.worker = WorkerProcess(thread_count=1)
    return _thread_state.worker.run_task(payload, timeout)


def run_on_cluster[T](
    client: Any,
    tasks: Sequence[Task[T]],
    timeout: float | None = None,
    sampler_keys: Sequence[Hashable] = (),
    /,
) -> TaskResults[T]:
    """Yield each task's index and result from the cluster, in order of completion.

    `sampler_keys` is unused: each task detects a hang independently.
    """
    from distributed import KilledWorker, as_completed

    futures = {
        client.submit(_run_in_worker_process, serialize_task(task), timeout, pure=False): i
        for i, task in enumerate(tasks)
    }
    try:
        for future in as_completed(list(futures), loop=client.loop):
            try:
                yield futures[future], future.result()
            except KilledWorker:
                # A sampler's crash ends only the subprocess, which `WorkerProcess` reports.
                reason = "Every cluster worker that ran the task was killed, as for lack of memory."
                yield futures[future], TaskFailure("memory", reason)
    finally:
        client.cancel(list(futures))
