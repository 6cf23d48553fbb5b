"""A step that is a generator, or has options. A correct one fails with probability <= 1e-5."""

from functools import partial
from itertools import count, islice

import pytest

import mcparity
from mcparity.inputs.kernels import load_kernel


def draw_prior(rng):
    a = rng.normal()
    return {"a": a, "b": rng.normal(a)}


def run_geweke(step):
    return mcparity.geweke(draw_prior, lambda *_: None, step, replicates=1000)


def generate_sweeps(parameters, data, rng, is_stale=False):
    """Yield one dict, which it changes in place."""
    initial_a = parameters["a"]
    while True:
        parameters["b"] = rng.normal(initial_a if is_stale else parameters["a"])
        parameters["a"] = rng.normal(parameters["b"] / 2, 0.5**0.5)
        yield parameters


class Sweeper:
    def __call__(self, parameters, data, rng):
        return generate_sweeps(parameters, data, rng)


def yield_start_first(parameters, data, rng):
    yield parameters
    yield from generate_sweeps(parameters, data, rng)


def update_on_schedule(parameters, data, rng):
    for index in count():
        if index % 7 == 0:
            parameters["a"] = rng.normal(parameters["b"] / 2, 0.5**0.5)
        else:
            parameters["b"] = rng.normal(parameters["a"])
        yield parameters


@pytest.mark.parametrize("step", [Sweeper(), yield_start_first, update_on_schedule])
def test_a_correct_generator_passes(step):
    assert run_geweke(step).passed


def test_a_stale_cache_fails():
    assert run_geweke(partial(generate_sweeps, is_stale=True)).cause == "drift"


def test_a_plain_step_that_alternates_by_a_counter_passes():
    counter = count()

    def step(parameters, data, rng):
        if next(counter) % 2:
            return parameters | {"a": rng.normal(parameters["b"] / 2, 0.5**0.5)}
        return parameters | {"b": rng.normal(parameters["a"])}

    assert run_geweke(step).passed


def test_a_step_that_collapses_to_a_point_fails():
    def stay_at_mode(parameters, data, rng):
        while True:
            yield {"a": 0.0, "b": 0.0}

    assert run_geweke(stay_at_mode).cause == "drift"
    assert run_geweke(lambda *arguments: next(stay_at_mode(*arguments))).cause == "drift"


def test_a_generator_that_stops_moving_is_inconclusive():
    def step(parameters, data, rng):
        yield from islice(generate_sweeps(parameters, data, rng), 20)
        while True:
            yield parameters

    assert run_geweke(step).cause == "not-compared"


def test_a_generator_that_ends_is_inconclusive():
    report = run_geweke(lambda *arguments: islice(generate_sweeps(*arguments), 3))
    assert report.cause == "too-few-draws"
    assert "ended after 3 values" in report.reason


def test_running_out_of_memory_is_not_a_fail():
    def step(parameters, data, rng):
        raise MemoryError

    assert run_geweke(step).verdict == "inconclusive"


@pytest.fixture
def kernel_path(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text(
        "draw_prior = lambda rng: {}\n"
        "draw_data = lambda parameters, rng: None\n"
        "step = lambda parameters, data, rng, scale, is_fast=False: (scale, is_fast)\n"
    )
    return path


def test_options_reach_the_step(kernel_path):
    functions = load_kernel(f"{kernel_path}[scale=[1, 2.5], is_fast=yes]", None, None, None)
    assert functions.step({}, None, None) == ([1, 2.5], True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("[scal=1]", 'Did you mean "scale"'),
        ("[scale=1, rng=2]", 'Unknown option of step in .* "rng"'),
        ("", "step needs the option scale"),
        ("[scale]", "bad option"),
    ],
)
def test_a_bad_option_is_named(kernel_path, options, expected):
    with pytest.raises(mcparity.InputError, match=expected):
        load_kernel(f"{kernel_path}{options}", None, None, None)
