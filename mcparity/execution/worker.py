"""Worker process start-up and termination. Heavy imports wait until the worker has started."""

import contextlib
import gc
import os
import signal
import threading
import time
from importlib import import_module

_HAS_PROCESS_GROUPS = hasattr(os, "killpg")


def kill_process_group(leader_pid: int) -> None:
    if _HAS_PROCESS_GROUPS:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader_pid, signal.SIGKILL)


def initialize_worker() -> None:
    """Ignore SIGINT, exit when the parent does, and import the modules that tasks need."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if _HAS_PROCESS_GROUPS:
        os.setsid()  # Whatever a sampler starts joins this group, and ends with it.
    parent_pid = os.getppid()

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        kill_process_group(os.getpid())
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    gc.disable()  # Imports create millions of permanent objects, which are slow to scan.
    import_module("mcparity.validation.validator")
    gc.freeze()
    gc.enable()
