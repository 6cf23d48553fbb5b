"""Choose where independent tasks run: in this process, in local workers, or on a Dask cluster.

A task's result never depends on the choice. In a worker, a task that crashes or times out does
not affect other tasks.
"""

import contextlib
from collections.abc import Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numba

from mcparity.core.options import require_count, require_positive
from mcparity.execution.cluster import connect_to_scheduler, run_on_cluster
from mcparity.execution.processes import (
    HangTracker,
    LocalPool,
    Task,
    TaskFailure,
    TaskResults,
    run_task,
)

MAX_DEFAULT_WORKERS = 8  # Each worker may import PyMC, which takes 0.5 GB.


class TaskRunner(Protocol):
    """A function that runs independent tasks."""

    def __call__[T](
        self,
        tasks: Sequence[Task[T]],
        timeout: float | None = None,
        sampler_keys: Sequence[Hashable] = (),
        /,
    ) -> TaskResults[T]:
        """Yield each task's index and result, in order of completion.

        Parameters
        ----------
        tasks
            Functions without arguments.
        timeout
            The time limit in seconds for each task.
        sampler_keys
            The sampler of each task, as `HangTracker` takes them.
        """


class SingleTaskRunner(Protocol):
    """A function that runs one task, and returns its result or a `TaskFailure`."""

    def __call__[T](self, task: Task[T], /) -> T | TaskFailure: ...


@dataclass(frozen=True)
class Executor:
    """The user's execution options. By default, short built-in tasks run in this process."""

    workers: int | None = None
    scheduler: str | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            require_count("The number of workers", self.workers, 1, 256)
        require_positive(timeout=self.timeout)

    @contextlib.contextmanager
    def open_runner(
        self, *, prefer_workers: bool, has_short_tasks: bool = False, task_count: int = 0
    ) -> Iterator[TaskRunner]:
        """Yield a runner for the configured back end, and shut it down on exit.

        Parameters
        ----------
        prefer_workers
            Whether the tasks are long enough, or likely enough to crash, to justify workers.
            An explicit `workers` overrides it.
        has_short_tasks
            Whether the tasks are short built-in code, so that this process can run some of them.
        task_count
            The number of tasks, if known. Their workers start immediately.
        """
        if self.workers is not None:
            prefer_workers = self.workers > 1
        if self.scheduler:
            with connect_to_scheduler(self.scheduler) as client:
                yield partial(run_on_cluster, client)
        elif self.timeout or prefer_workers:
            from loky import cpu_count

            worker_count = self.workers or min(cpu_count(), MAX_DEFAULT_WORKERS)
            includes_main_process = has_short_tasks and not self.timeout
            pool = LocalPool(worker_count, cpu_count(), includes_main_process=includes_main_process)
            with contextlib.closing(pool):
                pool.start_workers(task_count)
                yield pool.run_tasks
        else:
            yield run_in_process


@contextlib.contextmanager
def open_serial_runner(
    *, is_isolated: bool, timeout: float | None = None
) -> Iterator[SingleTaskRunner]:
    """Yield a runner for tasks that need exclusive use of all cores.

    Tasks run in one worker process if `is_isolated` or `timeout` is set, or else in this process.
    """
    pool = LocalPool(1, numba.config.NUMBA_NUM_THREADS, includes_main_process=False)
    with contextlib.closing(pool):
        if is_isolated or timeout:
            yield partial(pool.run_single_task, timeout=timeout)
        else:
            yield run_task


def iter_in_order[T](results: Iterator[tuple[int, T]]) -> Generator[T]:
    """Yield a runner's results by task index, so that the workers cannot change a report."""
    pending: dict[int, T] = {}
    next_index = 0
    for index, result in results:
        pending[index] = result
        while next_index in pending:
            yield pending.pop(next_index)
            next_index += 1


def run_in_process[T](
    tasks: Sequence[Task[T]], timeout: float | None = None, sampler_keys: Sequence[Hashable] = (), /
) -> TaskResults[T]:
    """Run `tasks` sequentially in this process, where `timeout` cannot be enforced."""
    hang_tracker = HangTracker(sampler_keys)
    for i, task in enumerate(tasks):
        yield i, hang_tracker.run_unless_hung(i, partial(run_task, task))
