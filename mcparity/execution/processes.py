"""Run tasks in worker processes that can be killed, and that may crash."""

import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import cloudpickle
import msgspec
import numba
from threadpoolctl import threadpool_limits

from mcparity.core.errors import InputError, format_exception
from mcparity.core.heartbeat import get_heartbeat
from mcparity.core.jax_precision import isolate_x64
from mcparity.execution.serialization import deserialize_task, serialize_task
from mcparity.execution.watchdog import TaskHung, TaskStatus, set_task_status, watch_task
from mcparity.execution.worker import initialize_worker, kill_process_group
from mcparity.io.atomic import write_file_atomically
from mcparity.validation.records import Cause, Finding

_IDLE_TIMEOUT_SECONDS = 300
_POLL_SECONDS = 0.1
# The time for a worker to interrupt a hanging call itself, which gives a more precise message.
_GRACE_SECONDS = 5.0
_CHECKPOINT_FILE = "checkpoint"

type Task[T] = Callable[[], T]
# Closing the generator cancels the remaining tasks.
type TaskResults[T] = Generator[tuple[int, T | TaskFailure]]


@dataclass(frozen=True)
class TaskFailure:
    """The result of a task that did not complete. Only a crash gives a failing verdict."""

    kind: Literal["crashed", "memory", "timeout", "hangs"]
    reason: str
    required_seconds: float = math.nan  # After a timeout: when its current stage would have ended.
    checkpoint: Any = None  # After a timeout: the last provisional result that the task saved.

    @property
    def finding(self) -> Finding:
        if self.kind == "crashed":
            advice = "Rerun with --workers 1 to see how the process exits."
            return Finding(Cause.CRASHED, self.reason, advice)
        if self.kind == "memory":
            advice = "Lower --workers or --max-draws, or use a machine with more memory."
            return Finding(Cause.ERROR, self.reason, advice)
        if math.isnan(self.required_seconds):
            advice = (
                "Look for a loop that never ends. If it is only slow, allow more with --timeout."
            )
            return Finding(Cause.TIMEOUT, self.reason, advice)
        seconds = math.ceil(self.required_seconds)
        advice = (
            f"At this rate the task needs at least {seconds:,} s. Pass --timeout {2 * seconds}."
        )
        return Finding(Cause.TIMEOUT, self.reason, advice)


class HangTracker:
    """Skips a sampler's remaining tasks after one hangs, since each would block for a minute.

    Parameters
    ----------
    sampler_keys
        The sampler of each task. If it is empty, all tasks have the same sampler.
    """

    def __init__(self, sampler_keys: Sequence[Hashable]) -> None:
        self._sampler_keys = sampler_keys
        self._hung_samplers: set[Hashable] = set()

    def run_unless_hung[T](self, index: int, task: Task[T | TaskFailure]) -> T | TaskFailure:
        """Run `task`, unless the sampler at `index` has already hung."""
        sampler_key = self._sampler_keys[index] if self._sampler_keys else None
        if sampler_key in self._hung_samplers:
            return TaskFailure("hangs", "This task was not run, since the sampler hung earlier.")
        result = task()
        if isinstance(result, TaskFailure) and result.kind == "hangs":
            self._hung_samplers.add(sampler_key)
        return result


def run_task[T](
    task: Task[T],
    set_status: Callable[[int, TaskStatus | None], None] = set_task_status,
    may_hang: bool = False,
) -> T | TaskFailure:
    """Run `task` in this process under `watch_task`. A hang or `MemoryError` is a `TaskFailure`."""
    try:
        # Threaded BLAS sums in an order that depends on the thread count.
        with threadpool_limits(1, "blas"), isolate_x64(), watch_task(set_status, may_hang):
            return task()
    except TaskHung as error:
        return TaskFailure("hangs", str(error))
    except MemoryError as error:
        return TaskFailure("memory", f"The task ran out of memory: {format_exception(error)}.")


def _run_serialized_task(payload: bytes, status_path: Path, has_timeout: bool) -> Any:
    task = deserialize_task(payload)
    if has_timeout:
        task = partial(_run_with_checkpoints, task, status_path.with_name(_CHECKPOINT_FILE))
    with contextlib.redirect_stdout(sys.stderr):
        return run_task(task, partial(_write_status, status_path), may_hang=has_timeout)


def _run_with_checkpoints[T](task: Task[T], path: Path) -> T:
    def save_checkpoint(result: object) -> None:
        with contextlib.suppress(OSError):
            write_file_atomically(path, cloudpickle.dumps(result))

    get_heartbeat().save_checkpoint = save_checkpoint
    return task()


def _describe_timeout(status_path: Path, timeout: float, remaining_seconds: float) -> TaskFailure:
    failure = TaskFailure("timeout", f"It was stopped after {timeout:g} seconds.")
    if remaining_seconds > 0:
        failure = replace(failure, required_seconds=timeout + remaining_seconds)
    # The checkpoint is trusted: the worker wrote it to a private directory.
    path = status_path.with_name(_CHECKPOINT_FILE)
    if path.exists():
        failure = replace(failure, checkpoint=cloudpickle.loads(path.read_bytes()))
    return failure


def _describe_lost_worker(error: Exception) -> TaskFailure:
    """Classify a worker's exit from the text of `error`, since loky exposes no exit code."""
    if "SIGKILL" in str(error):
        reason = "The worker process was killed by SIGKILL, as happens when memory runs out."
        return TaskFailure("memory", reason)
    return TaskFailure("crashed", "The worker process died: a crash, or a call to exit.")


def _write_status(status_path: Path, _: int, status: TaskStatus | None) -> None:
    with contextlib.suppress(OSError):  # A full disk must not end the task.
        write_file_atomically(status_path, msgspec.msgpack.encode(status or TaskStatus()))


def _wait_for_task(
    future: Future[Any], status_path: Path, timeout: float | None, is_cancelled: Callable[[], bool]
) -> TaskFailure | None:
    """Relay the worker's status. Return None on completion, or a failure if it must be killed."""
    start_time = time.monotonic()
    while wait([future], _POLL_SECONDS).not_done:
        status = TaskStatus()
        if status_path.exists():
            status = msgspec.msgpack.decode(status_path.read_bytes(), type=TaskStatus)
        set_task_status(threading.get_ident(), status)
        if is_cancelled() or (timeout and time.monotonic() - start_time > timeout):
            remaining_seconds = status.estimated_end_time - time.monotonic()
            return _describe_timeout(status_path, timeout or 0, remaining_seconds)
        if not timeout and time.monotonic() > status.hang_deadline + _GRACE_SECONDS:
            return TaskFailure("hangs", "The task hangs in compiled code that shows no progress.")
    return None


class WorkerProcess:
    """One worker process, started on demand and restarted after it exits."""

    def __init__(self, thread_count: int) -> None:
        self._environment = {
            "NUMBA_NUM_THREADS": str(thread_count),
            "OPENBLAS_NUM_THREADS": "1",
            # Otherwise loky treats the import of PyMC as a memory leak.
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12",
        }
        self._executor: Any = None
        self._pid: int | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def start_process(self) -> tuple[Any, Future[int]] | None:
        """Return the executor and a future of the worker's PID, or None after `close`."""
        from loky import ProcessPoolExecutor

        with self._lock:
            if self._is_closed:
                return None
            self._executor = self._executor or ProcessPoolExecutor(
                1,
                timeout=_IDLE_TIMEOUT_SECONDS,
                initializer=initialize_worker,
                env=self._environment,
            )
            return self._executor, self._executor.submit(os.getpid)

    def run_task(
        self, payload: bytes, timeout: float | None, is_cancelled: Callable[[], bool] = bool
    ) -> Any:
        """Run the serialized task `payload`. Kill the worker on timeout, hang or cancellation."""
        from loky import BrokenProcessPool

        try:
            process = self.start_process()
            if process is None:
                return None
            executor, pid_future = process
            self._pid = pid_future.result()  # Start-up does not count against the timeout.
            with TemporaryDirectory(prefix="mcparity-", ignore_cleanup_errors=True) as directory:
                status_path = Path(directory, "status")
                has_timeout = timeout is not None
                future = executor.submit(_run_serialized_task, payload, status_path, has_timeout)
                failure = _wait_for_task(future, status_path, timeout, is_cancelled)
                if failure is None:
                    return future.result()
                # Kill the worker before `directory` is deleted, or it would recreate it.
                self._kill_process()
                return failure
        except BrokenProcessPool as error:
            self._kill_process()
            return _describe_lost_worker(error)
        finally:
            set_task_status(threading.get_ident(), None)

    def close(self) -> None:
        """Kill the worker, and prevent it from restarting."""
        self._is_closed = True
        self._kill_process()

    def _kill_process(self) -> None:
        with self._lock:
            executor = self._executor
            self._executor = None
        if executor is not None:
            executor.shutdown(kill_workers=True)
            if self._pid:
                kill_process_group(self._pid)


class LocalPool:
    """A pool of local worker processes.

    Parameters
    ----------
    worker_count
        The number of tasks that run concurrently.
    core_count
        The number of cores to divide among the workers' Numba threads.
    includes_main_process
        Whether this process replaces one worker, which saves that worker's memory.
    """

    def __init__(self, worker_count: int, core_count: int, *, includes_main_process: bool) -> None:
        thread_count = min(max(1, core_count // worker_count), numba.config.NUMBA_NUM_THREADS)
        process_count = worker_count - includes_main_process
        self._workers = [WorkerProcess(thread_count) for _ in range(process_count)]
        # None represents this process.
        self._idle_workers: list[WorkerProcess | None] = [*self._workers]
        if includes_main_process:
            self._idle_workers.append(None)
        self._thread_pool = ThreadPoolExecutor(worker_count)
        self._in_process_lock = threading.Lock()

    def start_workers(self, task_count: int) -> None:
        """Start up to `task_count` workers, without waiting for them."""
        for worker in self._workers[::-1][:task_count]:
            worker.start_process()

    def run_single_task(
        self, task: Task[Any], timeout: float | None = None, is_cancelled: Callable[[], bool] = bool
    ) -> Any:
        """Run `task` on an idle worker, and return its result or a `TaskFailure`."""
        worker = self._idle_workers.pop()
        try:
            payload = b""
            if worker:
                try:
                    payload = serialize_task(task)
                except InputError:
                    # A task that holds a lock or an open file cannot be pickled. It can run in
                    # this process, but only a worker can enforce a timeout.
                    if timeout:
                        raise
            if worker and payload:
                return worker.run_task(payload, timeout, is_cancelled)
            with self._in_process_lock:
                return run_task(task)
        finally:
            self._idle_workers.append(worker)

    def run_tasks[T](
        self,
        tasks: Sequence[Task[T]],
        timeout: float | None = None,
        sampler_keys: Sequence[Hashable] = (),
        /,
    ) -> TaskResults[T]:
        """Yield each task's index and result, in order of completion."""
        hang_tracker = HangTracker(sampler_keys)
        cancel_event = threading.Event()
        jobs = (partial(self.run_single_task, task, timeout, cancel_event.is_set) for task in tasks)
        futures = {
            self._thread_pool.submit(hang_tracker.run_unless_hung, i, job): i
            for i, job in enumerate(jobs)
        }
        try:
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        finally:
            cancel_event.set()
            for future in futures:
                future.cancel()

    def close(self) -> None:
        """Cancel the pending tasks, and kill all workers."""
        self._thread_pool.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self._thread_pool.shutdown()
