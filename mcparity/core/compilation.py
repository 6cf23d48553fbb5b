"""Detect compilation inside a sampler's call, from the events that Numba and JAX emit."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Protocol

from numba.core import event

_JAX_EVENT_PREFIX = "/jax/core/compile/"  # Tracing, lowering and XLA compilation.


class CompileTimer(Protocol):
    """Receives the start and end of each compilation. They may nest and overlap."""

    def start_compilation(self) -> None: ...

    def end_compilation(self) -> None: ...


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.timers: list[CompileTimer] = []
        self.event_count = 0
        # One entry per compilation in progress.
        self.active_compilations: list[list[CompileTimer]] = []


_thread_state = _ThreadState()
_timers_by_thread: dict[int, list[CompileTimer]] = {}


@contextmanager
def detect_compilation(timer: CompileTimer) -> Iterator[None]:
    """Report every compilation during the block to `timer`.

    Parameters
    ----------
    timer
        It also receives the compilations of threads that have no timer, such as a sampler's pool.
    """
    _register_jax_listeners()
    timers = _thread_state.timers
    timers.append(timer)
    _timers_by_thread[threading.get_ident()] = timers
    try:
        yield
    finally:
        timers.pop()
        if not timers:
            del _timers_by_thread[threading.get_ident()]


@contextmanager
def mark_compilation() -> Iterator[None]:
    """Report the block as compilation, for work that emits no event, such as PyTensor's."""
    _start_compilation()
    try:
        yield
    finally:
        _end_compilation()


def run_compiler[T](compiler: Callable[[], T]) -> T:
    """Return `compiler()`, and report its duration as compilation."""
    with mark_compilation():
        return compiler()


def get_compilation_count() -> int:
    """Return the number of times that Numba or JAX has started to compile on this thread."""
    return _thread_state.event_count


def _start_compilation() -> None:
    timers = list(_thread_state.timers)
    if not timers:
        timers = [timer for stack in list(_timers_by_thread.values()) for timer in stack]
    _thread_state.active_compilations.append(timers)
    for timer in timers:
        timer.start_compilation()


def _end_compilation() -> None:
    # The stack is empty if the listener was registered during this compilation.
    if _thread_state.active_compilations:
        for timer in _thread_state.active_compilations.pop():
            timer.end_compilation()


class _NumbaListener(event.Listener):  # type: ignore[misc]
    def on_start(self, _: event.Event) -> None:
        _thread_state.event_count += 1
        _start_compilation()

    def on_end(self, _: event.Event) -> None:
        _end_compilation()


def _handle_jax_start(name: str, *_: Any, **__: Any) -> None:
    if name.startswith(_JAX_EVENT_PREFIX):
        _thread_state.event_count += 1
        _start_compilation()


def _handle_jax_end(name: str, *_: Any, **__: Any) -> None:
    if name.startswith(_JAX_EVENT_PREFIX):
        _end_compilation()


def _register_jax_listeners() -> None:
    """Register once JAX is imported. Importing it here would slow every sampler's start-up."""
    monitoring = sys.modules.get("jax.monitoring")
    if hasattr(monitoring, "register_scalar_listener"):
        _register_listeners_once(monitoring)


@cache
def _register_listeners_once(monitoring: Any) -> None:
    monitoring.register_scalar_listener(_handle_jax_start)
    monitoring.register_event_duration_secs_listener(_handle_jax_end)


class _JaxImportHook:
    """An import finder that only registers listeners, in case a sampler's call imports JAX."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name.startswith("jax."):
            _register_jax_listeners()


# Unlike "numba:compile", the lock also covers loading from Numba's cache, and `cfunc`.
event.register("numba:compiler_lock", _NumbaListener())
sys.meta_path.insert(0, _JaxImportHook())
