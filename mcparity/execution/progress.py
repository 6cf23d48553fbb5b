"""Progress on standard error: bars in a terminal or notebook, and periodic log lines elsewhere."""

import math
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from mcparity.core.errors import replace_control_characters
from mcparity.core.heartbeat import estimate_end_time
from mcparity.execution.watchdog import RUNNING_TASKS

FIRST_LOG_DELAY_SECONDS = 10.0
LOG_INTERVAL_SECONDS = 20.0
MAX_SHOWN_TASKS = 2  # The number of running tasks whose status is displayed.


@dataclass
class _Stage:
    name: str = "Working"
    total: int | None = None
    completed_count: int = 0
    start_time: float = field(default_factory=time.monotonic)
    estimated_end_time: float = math.nan

    def increment_count(self) -> None:
        self.completed_count += 1
        if self.total:
            self.estimated_end_time = estimate_end_time(
                self.start_time, self.completed_count / self.total
            )

    @property
    def progress_text(self) -> str:
        remaining_time = _format_remaining_time(self.estimated_end_time)
        if not self.total:
            return remaining_time
        return f"{self.completed_count:,} of {self.total:,} done{remaining_time}"

    def __str__(self) -> str:
        if not self.total:
            return f"{self.name}."
        return f"{self.name}: {self.progress_text}."


class Progress:
    """A progress display, active inside a `with` block.

    Parameters
    ----------
    is_enabled
        True draws bars in a terminal or notebook, and logs lines elsewhere. None only logs lines,
        which start after `FIRST_LOG_DELAY_SECONDS`. False prints nothing.
    """

    def __init__(self, is_enabled: bool | None) -> None:
        is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bars: Any = None
        if is_enabled and is_interactive:
            self._bars = _create_bars()
        self._is_silent = is_enabled is False
        self._stage = _Stage()
        self._stop_event = threading.Event()

    def __enter__(self) -> "Progress":
        if self._bars:
            self._bars.start()
        elif not self._is_silent:
            threading.Thread(target=self._log_progress, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        if self._bars:
            self._bars.stop()

    def track_items[T](
        self, name: str, items: Iterable[T], total: int | None = None
    ) -> Iterator[T]:
        """Yield `items` as the stage `name`. `total` is their count if they have no length."""
        if isinstance(items, Sized):
            total = len(items)
        stage = _Stage(replace_control_characters(name), total)
        task_id = None
        if self._bars:
            task_id = self._bars.add_task(stage.name, total=stage.total, stage=stage)
        self._stage = stage
        for item in items:
            yield item
            stage.increment_count()
            self._stage = stage
            if self._bars:
                self._bars.advance(task_id)

    @contextmanager
    def track_step(self, name: str) -> Iterator[None]:
        """Display the enclosed block as a stage with one item."""
        yield from self.track_items(name, [None])

    def _log_progress(self) -> None:
        delay = FIRST_LOG_DELAY_SECONDS
        while not self._stop_event.wait(delay):
            print(self._stage, *_format_running_tasks(), file=sys.stderr, flush=True)
            delay = LOG_INTERVAL_SECONDS


def _create_bars() -> Any:
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class ProgressBars(progress.Progress):
        def get_renderables(self) -> Iterator[Any]:
            yield from super().get_renderables()
            yield from map(Text, _format_running_tasks())

    return ProgressBars(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(16),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[stage].progress_text}"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


def _format_running_tasks() -> list[str]:
    statuses = [status for status in list(RUNNING_TASKS.values()) if status.text]
    lines = []
    for status in statuses[:MAX_SHOWN_TASKS]:
        remaining_time = _format_remaining_time(status.estimated_end_time)
        lines.append(f"{replace_control_characters(status.text)}{remaining_time}.")
    return lines


def _format_remaining_time(end_time: float) -> str:
    """Format the time until `end_time`. Return an empty string if it is NaN or has passed."""
    seconds = end_time - time.monotonic()
    if math.isnan(seconds) or seconds <= 0:
        return ""
    if seconds < 100:
        return f", about {math.ceil(seconds)} s left"
    return f", about {seconds / 60:.0f} minutes left"
