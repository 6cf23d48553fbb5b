"""A user's program as a subprocess with line-based I/O, timeouts and bounded buffers."""

import array
import contextlib
import os
import selectors
import shlex
import signal
import subprocess
import time
import weakref
from collections import deque
from collections.abc import Sequence

import psutil

from mcparity.core.errors import InputError, replace_control_characters
from mcparity.samplers.faults import Fault, FaultCause

IDLE_TIMEOUT_SECONDS = 10.0  # With no output or CPU use for this long, it is blocked on input.
# The limit on log output between two protocol lines, and on replies that the program has not read.
MAX_BUFFER_BYTES = 20_000_000
_POLL_SECONDS = 0.25
_FAST_POLL_SECONDS = 0.001  # While input is unsent, or the program is starting.
_EXIT_TIMEOUT_SECONDS = 1.0
_CHUNK_BYTES = 1 << 16
_LOG_TAIL_LINES = 5
_MAX_LINE_WIDTH = 200


class ExternalProcess:
    """A subprocess that is terminated by `close`, or when this object is garbage-collected."""

    def __init__(self, argv: Sequence[str], working_directory: str) -> None:
        pipe = subprocess.PIPE
        self._launch_time: float | None = time.perf_counter()  # None once it has read its input.
        self._startup_seconds = 0.0
        try:
            process = subprocess.Popen(
                argv, 0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=working_directory
            )
        except OSError as error:
            raise InputError(
                f"{shlex.join(argv)} cannot be started: {error.strerror}. Check the command."
            ) from None
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self.close = weakref.finalize(self, _terminate_process, process)
        self._stdin_fd = process.stdin.fileno()
        self._stdout_fd = process.stdout.fileno()
        os.set_blocking(self._stdin_fd, False)
        self._selector = selectors.PollSelector()
        for stream in (process.stdout, process.stderr):
            self._selector.register(stream, selectors.EVENT_READ)
        self.pending_lines: deque[bytes] = deque()  # Lines of stdout, read but not yet consumed.
        self._partial_line = b""
        self._write_buffer = bytearray()
        self._log_tail = b""
        self._logged_byte_count = 0
        self._last_message_time = time.monotonic()
        self._idle_seconds = 0.0
        self._cpu_seconds = 0.0

    def send_bytes(self, text: bytes) -> None:
        """Queue `text` for stdin. `wait_for_lines` writes it."""
        self._write_buffer += text

    def reset_timeout(self) -> None:
        """Restart the message timeout, and reset the count of logged bytes."""
        self._logged_byte_count = 0
        self._last_message_time = time.monotonic()

    def append_log(self, text: bytes) -> None:
        """Append `text` to the log tail, which `create_fault` quotes."""
        self._log_tail = (self._log_tail + text)[-_LOG_TAIL_LINES * _MAX_LINE_WIDTH :]
        self._logged_byte_count += len(text)

    def wait_for_lines(self, timeout_seconds: float, progress: str) -> None:
        """Block until `pending_lines` is not empty.

        Parameters
        ----------
        timeout_seconds
            The maximum time since the last `reset_timeout`.
        progress
            A phrase for error messages, such as "after 3 of 100 draws".

        Raises
        ------
        Fault
            If the program exits, times out, or exceeds `MAX_BUFFER_BYTES`.
        MemoryError
            If the program is killed with SIGKILL.
        """
        while not self.pending_lines:
            if max(self._logged_byte_count, len(self._partial_line)) > MAX_BUFFER_BYTES:
                megabytes = MAX_BUFFER_BYTES // 10**6
                reason = f"wrote over {megabytes} MB with no request or draw {progress}"
                raise self.create_fault("protocol", reason, "Look for a loop that never ends.")
            if time.monotonic() - self._last_message_time > timeout_seconds:
                reason = f"sent no request or draw for {timeout_seconds:.0f} s {progress}"
                advice = (
                    "Look for a loop that never ends. If it is only slow, pass patience=SECONDS."
                )
                raise self.create_fault("timeout", reason, advice)
            self._flush_input(progress)
            if ready := self._poll_output():
                self._idle_seconds = 0.0
                for key, _ in ready:
                    self._read_stream(key.fd, progress)
            elif self._process.poll() is not None:
                raise self._create_exit_fault(progress)
            elif not self._write_buffer:
                self._check_idle_timeout(progress)

    def create_fault(self, cause: FaultCause, reason: str, advice: str) -> Fault:
        """Return a Fault that reads "The program `reason`", and quotes the end of its log."""
        log_tail = self._log_tail + self._partial_line[-_MAX_LINE_WIDTH:]
        lines = [
            replace_control_characters(line).strip()[:_MAX_LINE_WIDTH]
            for line in log_tail.decode(errors="replace").splitlines()
            if line.strip()
        ]
        message = f"The program {reason}."
        if lines:
            quoted_lines = " ".join(f'"{line}"' for line in lines[-_LOG_TAIL_LINES:])
            message += f" Its last lines: {quoted_lines}"
        return Fault(cause, message, advice)

    def pop_startup_seconds(self) -> float:
        """Return the time from launch until it first read its input. Later calls return 0."""
        seconds = self._startup_seconds
        self._startup_seconds = 0.0
        return seconds

    def _poll_output(self) -> list[tuple[selectors.SelectorKey, int]]:
        """Return the readable streams, and record the end of start-up."""
        if self._write_buffer:
            return self._selector.select(_FAST_POLL_SECONDS)
        if self._launch_time is None:
            return self._selector.select(_POLL_SECONDS)
        deadline = time.perf_counter() + _POLL_SECONDS
        while True:
            ready = self._selector.select(_FAST_POLL_SECONDS)
            if not _count_unread_bytes(self._stdin_fd):
                self._startup_seconds = time.perf_counter() - self._launch_time
                self._launch_time = None
                return ready or self._selector.select(_POLL_SECONDS)
            if ready or time.perf_counter() > deadline:
                return ready

    def _flush_input(self, progress: str) -> None:
        if len(self._write_buffer) > MAX_BUFFER_BYTES:
            reason = f"keeps asking for the density without reading the replies {progress}"
            raise self.create_fault("protocol", reason, "Read one line after each request.")
        if not self._write_buffer:
            return
        try:
            written_byte_count = os.write(self._stdin_fd, self._write_buffer)
            del self._write_buffer[:written_byte_count]
        except BlockingIOError:
            pass
        except BrokenPipeError:  # The exit is reported when stdout closes.
            self._write_buffer.clear()

    def _read_stream(self, file_descriptor: int, progress: str) -> None:
        chunk = os.read(file_descriptor, _CHUNK_BYTES)
        if not chunk:
            self._selector.unregister(file_descriptor)
            if file_descriptor == self._stdout_fd:
                raise self._create_exit_fault(progress)
        elif file_descriptor == self._stdout_fd:
            *lines, self._partial_line = (self._partial_line + chunk).split(b"\n")
            self.pending_lines += lines
        else:
            self.append_log(chunk)

    def _check_idle_timeout(self, progress: str) -> None:
        previous_cpu_seconds = self._cpu_seconds
        self._cpu_seconds = _get_cpu_seconds(self._process.pid)
        # A runtime's background threads use a little CPU time even while it is blocked.
        if self._cpu_seconds - previous_cpu_seconds > _POLL_SECONDS / 10:
            self._idle_seconds = 0.0
        else:
            self._idle_seconds += _POLL_SECONDS
        if self._idle_seconds >= IDLE_TIMEOUT_SECONDS:
            advice = (
                "Flush the output after each request and after the last draw, and write exactly "
                "STEPS draws. A line counts only if all its words after the first are numbers."
            )
            reason = f"stalled, doing nothing for {self._idle_seconds:.0f} s {progress}"
            raise self.create_fault("timeout", reason, advice)

    def _create_exit_fault(self, progress: str) -> Fault:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT_SECONDS)
        for key, _ in self._selector.select(0):
            self.append_log(os.read(key.fd, _CHUNK_BYTES))
        exit_code = self._process.returncode
        if exit_code == -signal.SIGKILL:
            raise MemoryError(f"the system killed the program with SIGKILL {progress}")
        if exit_code is None:
            reason = "closed its output"
        elif exit_code < 0:
            reason = f"was ended by a signal ({signal.strsignal(-exit_code)})"
        else:
            reason = f"exited with code {exit_code}"
        advice = (
            "Fix any error that it shows. It must serve one run after another until its input ends."
        )
        return self.create_fault("crashed", f"{reason} {progress}", advice)


def _count_unread_bytes(pipe: int) -> int:
    import fcntl  # POSIX only, like `cmd:`. This module is imported on every system.
    import termios

    byte_count = array.array("i", [0])
    fcntl.ioctl(pipe, termios.FIONREAD, byte_count)
    return byte_count[0]


def _list_process_tree(pid: int) -> list[psutil.Process]:
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def _get_cpu_seconds(pid: int) -> float:
    total = 0.0
    for process in _list_process_tree(pid):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def _terminate_process(process: "subprocess.Popen[bytes]") -> None:
    """Close stdin to request an exit, wait briefly, then kill `process` and its descendants."""
    process_tree = []
    if process.poll() is None:
        process_tree = _list_process_tree(process.pid)
    for stream in (process.stdin, process.stdout, process.stderr):
        assert stream
        stream.close()
        if stream is process.stdin:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_TIMEOUT_SECONDS)
    for tree_process in process_tree:
        with contextlib.suppress(psutil.Error):
            tree_process.kill()
    process.wait()
