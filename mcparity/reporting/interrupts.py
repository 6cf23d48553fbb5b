"""SIGINT handling that preserves completed work.

During the runs, SIGINT stops them immediately. While the report is assembled, it is deferred.
While figures are rendered, it cancels the rendering, and the report is written without them.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

from mcparity.io.report_directory import RECORD_FILE, ReportDirectory
from mcparity.reporting.report import Report


class Interrupted(KeyboardInterrupt):
    """A `KeyboardInterrupt` that carries the partial `report` and the path of its `page`."""

    def __init__(self, report: Report, page: Path | None) -> None:
        self.report = report
        self.page = page


def restore_sigint_handler[**P, R](command: Callable[P, R]) -> Callable[P, R]:
    """Decorate a `command` that uses `InterruptHandler` to restore the SIGINT handler on exit."""

    @wraps(command)
    def run_command(*args: P.args, **kwargs: P.kwargs) -> R:
        original_handler = signal.getsignal(signal.SIGINT)
        try:
            return command(*args, **kwargs)
        finally:
            _set_sigint_handler(original_handler)

    return run_command


def _set_sigint_handler(handler: Any) -> None:
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler)


class InterruptHandler:
    """Tracks SIGINT during one command, and defers it outside the interruptible phases."""

    def __init__(self) -> None:
        self.is_interrupted = False  # Whether SIGINT ended `guard_work` early.
        self._received_sigint = False
        self._original_handler = signal.getsignal(signal.SIGINT)

    @contextmanager
    def guard_work(self) -> Iterator[None]:
        """Let SIGINT end this block. After the block, SIGINT is recorded but not raised."""
        with self._allow_interrupt():
            yield
        self.is_interrupted = self._received_sigint

    @contextmanager
    def _allow_interrupt(self) -> Iterator[None]:
        _set_sigint_handler(self._original_handler)
        try:
            yield
        except KeyboardInterrupt:
            self._received_sigint = True
        if callable(self._original_handler):
            _set_sigint_handler(lambda *_: setattr(self, "_received_sigint", True))

    def finalize_report[R: Report](self, report: R, out: str | Path | None, plots: bool) -> R:
        """Write `report` to the directory `out`, unless that is None, and return it.

        After SIGINT, raise `Interrupted`. A partial report never overwrites an existing one.
        """
        if not self._received_sigint and out is not None:
            with self._allow_interrupt():
                report.write(out, plots=plots)
        if not self._received_sigint:
            return report
        if out is None:
            raise Interrupted(report, None)
        if (Path(out) / RECORD_FILE).exists():
            out = ReportDirectory(out).create_subdirectory("interrupted")
        raise Interrupted(report, report.write(out, plots=False))
