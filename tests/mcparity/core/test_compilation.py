"""Compilation inside a sampler's call is never warm-up or sampling time."""

import threading
import time
from dataclasses import replace

import jax
import numba
import numpy as np
import pytest

from mcparity.core.compilation import detect_compilation, mark_compilation
from mcparity.inputs.cases import resolve_single_case
from mcparity.samplers.protocol import Meter, Problem


@pytest.fixture
def advance_clock(monkeypatch):
    """Replace the meter's clock, and return a function that adds seconds to it."""
    increments = []
    monkeypatch.setattr(time, "perf_counter", lambda: float(sum(increments)))
    return increments.append


def run_on_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def test_nested_compilation_and_overhead_are_excluded_once(advance_clock):
    meter = Meter()
    with detect_compilation(meter):
        advance_clock(1)
        with meter.exclude_overhead():
            advance_clock(2)
            with meter.compiling(), mark_compilation():
                advance_clock(4)
                assert meter.read_clock() == 3
        advance_clock(8)
    assert (meter.read_clock(), meter.overhead_seconds, meter.compile_seconds) == (9, 2, 4)


def test_the_clock_restarts_after_a_failed_compilation(advance_clock):
    meter = Meter()
    with pytest.raises(TypeError), detect_compilation(meter), mark_compilation():
        advance_clock(1)
        raise TypeError
    advance_clock(2)
    assert (meter.read_clock(), meter.compile_seconds) == (2, 1)


def test_a_pool_thread_is_attributed_to_the_sampler_and_another_task_is_not(advance_clock):
    meter = Meter()
    other_meter = Meter()

    def compile_in_pool():
        with mark_compilation():
            advance_clock(1)

    def compile_in_other_task():
        with detect_compilation(other_meter), mark_compilation():
            advance_clock(2)

    with detect_compilation(meter):
        run_on_thread(compile_in_pool)
        run_on_thread(compile_in_other_task)
    compile_in_pool()
    assert (meter.compile_seconds, other_meter.compile_seconds) == (1, 2)


@pytest.mark.parametrize("jit", [jax.jit, numba.njit], ids=["jax", "numba"])
def test_only_the_first_call_of_a_jitted_function_is_compilation(jit):
    function = jit(lambda x: 2 * x + 1)
    first_meter = Meter()
    second_meter = Meter()
    for meter in (first_meter, second_meter):
        with detect_compilation(meter):
            function(np.ones(3))
    assert first_meter.compile_seconds > 0
    assert second_meter.compile_seconds == 0


def test_jax_tracing_is_compilation(advance_clock):
    meter = Meter()

    def trace_slowly(x):
        advance_clock(5)
        return x + 1

    with detect_compilation(meter):
        jax.jit(trace_slowly)(1.0)
    assert (meter.read_clock(), meter.compile_seconds) == (0, 5)


def test_building_the_gradient_on_first_use_is_compilation(advance_clock, monkeypatch):
    model = resolve_single_case("normal", "tutorial").model
    density = model.get_density()

    def make_gradient():
        advance_clock(5)
        return density.make_gradient()

    slow_density = replace(density, make_gradient=make_gradient)
    monkeypatch.setattr(type(model), "get_density", lambda _: slow_density)
    problem = Problem.from_model(model)
    meter = Meter()
    start = meter.read_clock()
    with detect_compilation(meter):
        problem.target.gradient([8.0, 3.5])
    assert (meter.read_clock() - start, meter.compile_seconds) == (0, 5)
    assert problem.meter.search_seconds == 0


@pytest.mark.slow
def test_jax_is_detected_when_the_sampler_imports_it(python):
    source = """
import sys
from mcparity.core.compilation import detect_compilation
from mcparity.samplers.protocol import Meter

assert "jax" not in sys.modules
with detect_compilation(meter := Meter()):
    import jax
    jax.jit(lambda x: x + 1)(1.0)
print(meter.compile_seconds > 0)
"""
    assert python("-c", source).split() == ["True"]
