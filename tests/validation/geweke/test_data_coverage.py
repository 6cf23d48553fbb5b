"""A step that ignores part of the data cannot pass.

The correct steps are the controls. Each fails with a probability of 1e-5 at most.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import mcparity
from mcparity.validation.geweke.data_arrays import MAX_ARRAY_ELEMENTS, read_arrays
from mcparity.validation.geweke.features import DataScores, is_determined

run_geweke = partial(mcparity.geweke, replicates=1000)


@dataclass(slots=True)
class Box:
    content: object


CONTAINERS = {
    "list": lambda item: [np.zeros(3), item],
    "late key": lambda item: dict.fromkeys(range(40), 0.0) | {"last": item},
    "slots": Box,
    "object array": lambda item: np.array([None, Box(item)], object),
}
LEAVES = {
    "scalar": lambda x: x,
    "middle": lambda x: np.insert(np.zeros(200), 77, x),
    "large": lambda x: np.insert(np.zeros(2 * MAX_ARRAY_ELEMENTS), 5001, x),
    "beside NaN": lambda x: [np.nan, None, np.inf, x],
    "imaginary": lambda x: np.array([1j * x]),
    "frame": lambda x: pd.DataFrame({"id": ["a", "b"], "y": [0, x]}),
    "sparse": lambda x: sparse.csr_array([[0, x]]),
    "record": lambda x: np.array([("a", x)], [("id", "U1"), ("y", float)]),
}


@given(st.sampled_from(list(LEAVES)), st.lists(st.sampled_from(list(CONTAINERS)), max_size=6))
def test_a_value_is_a_feature_at_any_position(leaf, containers):
    values = np.random.default_rng(0).normal(size=12)
    data_sets = [LEAVES[leaf](float(value)) for value in values]
    for container in containers:
        data_sets = list(map(CONTAINERS[container], data_sets))
    arrays = list(map(read_arrays, data_sets))
    scores = DataScores.from_pilot(arrays)
    assert is_determined(values, scores.compute_values(arrays))
    assert not is_determined(np.roll(values, 1), scores.compute_values(arrays))
    assert not scores.layout.unreadable_paths


def test_a_cycle_in_the_data_is_read_once():
    data = {"y": 1.0}
    data["self"] = data
    assert list(read_arrays(data).arrays) == ["data['y']"]


def create_groups(group_count, ignored_index, layout):
    """theta[j] ~ N(0, 1), with observations from N(theta[j], 1) in the given `layout`."""

    def draw_prior(rng):
        return {"theta": rng.normal(size=group_count)}

    def draw_data(parameters, rng):
        labels = np.arange(3 * group_count) % group_count
        if layout == "random labels":
            labels = rng.permutation(labels)
        y = parameters["theta"][labels] + rng.normal(size=len(labels))
        if layout == "dict":
            return {f"g{j}": y[j::group_count] for j in range(group_count)}
        return labels, y

    def step(parameters, data, rng):
        if layout == "dict":
            data = np.arange(group_count).repeat(3), np.concatenate(list(data.values()))
        sums = np.bincount(*data)
        precisions = np.full(group_count, 4.0)
        if ignored_index is not None:
            sums[ignored_index] = 0
            precisions[ignored_index] = 1
        return {"theta": sums / precisions + rng.normal(size=group_count) / precisions**0.5}

    return draw_prior, draw_data, step


@pytest.mark.parametrize(
    ("layout", "group_count", "index"),
    [
        pytest.param("dict", 60, 31, marks=pytest.mark.slow),
        pytest.param("fixed labels", 200, 101, marks=pytest.mark.slow),
        ("random labels", 30, 17),
    ],
)
def test_a_step_that_ignores_one_group_fails(layout, group_count, index):
    report = run_geweke(*create_groups(group_count, index, layout))
    assert report.cause == "drift"
    assert f"theta[{index}] does not depend on data" in report.reason


def test_a_step_that_uses_every_group_passes():
    assert run_geweke(*create_groups(30, None, "random labels")).passed


def draw_two_means(rng):
    return {"a": rng.normal(), "b": rng.normal()}


def test_data_that_no_feature_describes_must_affect_the_step():
    """The second observation is readable, but scrambled so that it correlates with nothing."""

    def draw_data(parameters, rng):
        sign = rng.choice([-1, 1])
        offset = 1e6 * rng.normal()
        y = rng.normal([parameters["a"], parameters["b"]])
        return {"a": y[0], "b": sign * y[1] + offset, "sign": sign, "offset": offset}

    def step(parameters, data, rng, uses_b):
        result = draw_two_means(rng) | {"a": rng.normal(data["a"] / 2, 0.5**0.5)}
        if uses_b:
            result["b"] = rng.normal((data["b"] - data["offset"]) * data["sign"] / 2, 0.5**0.5)
        return result

    report = run_geweke(draw_two_means, draw_data, partial(step, uses_b=False))
    assert report.cause == "not-compared"
    assert "The data depend on b, but" in report.reason
    assert run_geweke(draw_two_means, draw_data, partial(step, uses_b=True)).passed


def test_an_unreadable_item_needs_a_statistic_that_uses_the_data():
    def draw_data(parameters, rng):
        return {"a": rng.normal(parameters["a"]), "b": repr(rng.normal(parameters["b"]))}

    def step(parameters, data, rng):
        a, b = rng.normal([data["a"] / 2, float(data["b"]) / 2], 0.5**0.5)
        return {"a": a, "b": b}

    report = run_geweke(draw_two_means, draw_data, step, lambda p, _: {"square": p["b"] ** 2})
    assert report.cause == "not-compared"
    assert "cannot read data['b']" in report.reason
    report = run_geweke(
        draw_two_means, draw_data, step, lambda p, data: {"error": abs(p["b"] - float(data["b"]))}
    )
    assert report.passed
    assert "Seen only through `statistics`: data['b']" in report.reason


def test_string_labels_are_data():
    def draw_data(parameters, rng):
        return ["heads" if u < parameters["p"] else "tails" for u in rng.random(6)]

    def draw_prior(rng):
        return {"p": rng.random()}

    assert run_geweke(draw_prior, draw_data, lambda _, __, rng: draw_prior(rng)).cause == "drift"
