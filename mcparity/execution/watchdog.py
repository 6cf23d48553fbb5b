"""A watchdog thread that publishes a task's status, and interrupts user code that hangs."""

import contextlib
import math
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from mcparity.core import heartbeat

POLL_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class TaskStatus:
    """A task's status. Times use the monotonic clock, which all processes on a machine share."""

    text: str = ""
    estimated_end_time: float = math.nan
    hang_deadline: float = math.inf


# The key is the ID of the thread that runs the task, or that waits for its worker.
RUNNING_TASKS: dict[int, TaskStatus] = {}


def set_task_status(thread_id: int, status: TaskStatus | None) -> None:
    """Store `status` in `RUNNING_TASKS`, or remove the thread's entry if `status` is None."""
    if status:
        RUNNING_TASKS[thread_id] = status
    else:
        RUNNING_TASKS.pop(thread_id, None)


class TaskHung(BaseException):
    """Raised in a hanging call. It bypasses every `except Exception`, the user's and ours."""


@contextlib.contextmanager
def watch_task(
    set_status: Callable[[int, TaskStatus | None], None], may_hang: bool
) -> Iterator[None]:
    """Publish the current task's status, and raise `TaskHung` in a call that hangs.

    Parameters
    ----------
    set_status
        Receives the thread ID and each status, and None when the task ends.
    may_hang
        If True, no call is interrupted. Interruption also requires the main thread.
    """
    task_heartbeat = heartbeat.reset_heartbeat()
    thread_id = threading.get_ident()
    stop_event = threading.Event()
    is_main_thread = threading.current_thread() is threading.main_thread()
    can_interrupt = not may_hang and hasattr(signal, "pthread_kill") and is_main_thread
    lock = threading.Lock()

    def publish_status() -> None:
        status = _read_status(task_heartbeat)
        with lock:
            set_status(thread_id, status)

    def poll_heartbeat() -> None:
        while not stop_event.wait(POLL_INTERVAL_SECONDS):
            publish_status()
            call = task_heartbeat.active_call
            if can_interrupt and call and time.monotonic() > call.poll_deadline():
                signal.pthread_kill(thread_id, signal.SIGUSR2)

    def interrupt_call(_: int, frame: FrameType | None) -> None:
        if call := task_heartbeat.active_call:
            raise TaskHung(_format_hang_reason(call, frame))

    task_heartbeat.publish_status = publish_status
    previous_handler = None
    if can_interrupt:
        previous_handler = signal.signal(signal.SIGUSR2, interrupt_call)
    watchdog_thread = threading.Thread(target=poll_heartbeat, daemon=True)
    watchdog_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        watchdog_thread.join()
        set_status(thread_id, None)
        heartbeat.reset_heartbeat()
        if previous_handler is not None:
            signal.signal(signal.SIGUSR2, previous_handler)


def _read_status(task_heartbeat: heartbeat.Heartbeat) -> TaskStatus:
    call = task_heartbeat.active_call
    hang_deadline = math.inf
    if call:
        hang_deadline = call.poll_deadline()
    elif task_heartbeat.has_called:
        # The next call may be compiled code that blocks the watchdog thread indefinitely.
        hang_deadline = time.monotonic() + heartbeat.HANG_TIMEOUT_SECONDS
    if task_heartbeat.task_label:
        text = ": ".join(filter(None, [task_heartbeat.task_label, task_heartbeat.status]))
    else:
        text = task_heartbeat.status.capitalize()
    # Libraries report progress as NumPy floats, which msgspec cannot encode.
    return TaskStatus(text, float(task_heartbeat.estimated_end_time), float(hang_deadline))


def _format_hang_reason(call: heartbeat.MonitoredCall, frame: FrameType | None) -> str:
    symptom = f"it showed no progress for {heartbeat.HANG_TIMEOUT_SECONDS:.0f} s"
    if call.last_count > call.max_count:
        symptom = f"one call evaluated the density {call.last_count:,} times, and did not return"
    return f"The task hangs: {symptom}.{_format_user_location(frame)}"


def _format_user_location(innermost_frame: FrameType | None) -> str:
    """Describe the innermost source line outside mcparity and the standard library."""
    for frame, line in traceback.walk_stack(innermost_frame):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "mcparity" and package not in sys.stdlib_module_names - {"__main__"}:
            return f" Execution was at line {line} of {Path(frame.f_code.co_filename).name}."
    return ""
