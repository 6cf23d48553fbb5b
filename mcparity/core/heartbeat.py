"""Task status and heartbeat, read by the watchdog thread."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from numba.core import event

from mcparity.core.arrays import Ints

HANG_TIMEOUT_SECONDS = 60.0  # The maximum time that user code may run without progress.
MAX_SLOWDOWN = 10  # A call may also take this multiple of the time that the previous one predicts.
# Density calls beyond both limits do not count as progress.
MAX_CALLS = 1_000_000
MAX_CALLS_PER_STEP = 2000


def estimate_end_time(start_time: float, completed_fraction: float) -> float:
    """Extrapolate the monotonic time at which work that began at `start_time` completes."""
    return start_time + (time.monotonic() - start_time) / completed_fraction


@dataclass
class MonitoredCall:
    """One call of user code. `counter[0]` is incremented by each density call."""

    counter: Ints
    max_count: float
    deadline: float
    last_count: int = 0  # The value of `counter[0]` at the last poll.

    def poll_deadline(self) -> float:
        """Return the hang deadline, after extending it if `counter` shows progress."""
        count = int(self.counter[0])
        if self.last_count != count and count <= self.max_count:
            self.extend_deadline()
        self.last_count = count
        return self.deadline

    def extend_deadline(self) -> None:
        """Move the deadline to at least `HANG_TIMEOUT_SECONDS` from now."""
        self.deadline = max(self.deadline, time.monotonic() + HANG_TIMEOUT_SECONDS)


@dataclass
class Heartbeat:
    """The status and progress of one task."""

    task_label: str = ""  # Such as a sampler and its case.
    status: str = ""
    start_time: float = math.nan  # The monotonic time at which `status` was set.
    estimated_end_time: float = math.nan
    active_call: MonitoredCall | None = None
    has_called: bool = False
    seconds_per_draw: float = math.nan  # Measured on the last call or chain extension.
    calls_per_draw: float = 0.0
    publish_status: Callable[[], None] = lambda: None
    # Set under a timeout. It stores a provisional result, which is reported if the time runs out.
    save_checkpoint: Callable[[object], None] | None = None

    def set_status(self, status: str, draw_count: float = math.nan) -> None:
        """Start a phase of `draw_count` draws, and estimate its end from `seconds_per_draw`."""
        self.status = status
        self.start_time = time.monotonic()
        self.estimated_end_time = self.start_time + draw_count * self.seconds_per_draw

    def report_progress(self, completed_fraction: float) -> None:
        """Estimate the end of the current phase again, from its `completed_fraction`."""
        if completed_fraction:
            self.estimated_end_time = estimate_end_time(self.start_time, completed_fraction)

    @contextmanager
    def monitor_call(self, counter: Ints, draw_count: int) -> Iterator[None]:
        """Monitor a call of user code for `draw_count` draws. `counter[0]` counts density calls."""
        start_time = time.monotonic()
        initial_count = int(counter[0])
        # `max` returns its first argument while `seconds_per_draw` is NaN.
        timeout = max(HANG_TIMEOUT_SECONDS, MAX_SLOWDOWN * draw_count * self.seconds_per_draw)
        max_calls_per_draw = max(MAX_CALLS_PER_STEP, MAX_SLOWDOWN * self.calls_per_draw)
        max_count = initial_count + max(MAX_CALLS, max_calls_per_draw * draw_count)
        self.active_call = MonitoredCall(counter, max_count, start_time + timeout)
        # Compiled code may hold the GIL, which blocks the watchdog thread.
        if timeout > HANG_TIMEOUT_SECONDS or not self.has_called:
            self.has_called = True
            self.publish_status()
        try:
            yield
        finally:
            self.active_call = None
        if draw_count:
            self.seconds_per_draw = (time.monotonic() - start_time) / draw_count
            self.calls_per_draw = (int(counter[0]) - initial_count) / draw_count


_thread_state = threading.local()


def get_heartbeat() -> Heartbeat:
    """Return the heartbeat of the current thread, and create one if there is none."""
    return getattr(_thread_state, "heartbeat", None) or reset_heartbeat()


def reset_heartbeat() -> Heartbeat:
    """Replace the heartbeat of the current thread, and return the new one."""
    heartbeat = Heartbeat()
    _thread_state.heartbeat = heartbeat
    return heartbeat


class _CompilerPassListener(event.Listener):  # type: ignore[misc]
    """Counts Numba passes as progress, since a sampler's call may compile a large gradient."""

    def on_start(self, _: event.Event) -> None:
        if call := get_heartbeat().active_call:
            call.extend_deadline()

    on_end = on_start


event.register("numba:run_pass", _CompilerPassListener())
