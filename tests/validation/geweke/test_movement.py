"""Updates that are invariant but do not explore, and correct ones that seldom move.

Each correct step fails with a probability of 1e-5 at most.
"""

from functools import partial

import numpy as np
import pytest

import mcparity
from mcparity.validation.geweke.quantities import TrackedQuantities
from mcparity.validation.geweke.replicates import OutputSchema

run_geweke = partial(mcparity.geweke, replicates=1000)


def draw_normal(rng):
    return {"x": rng.normal(size=3)}


def draw_labels(rng):
    return {"x": rng.integers(3, size=3)}


def draw_no_data(parameters, rng):
    return None


def rotate_randomly(x, rng):
    return np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.choice([-1, 1], 3) @ x


@pytest.mark.parametrize(
    ("draw_prior", "update", "expected"),
    [
        (draw_labels, lambda x, _: (x + 1) % 3, "update of x is deterministic"),
        (draw_normal, lambda x, _: np.roll(x, 1), "update of x is deterministic"),
        (draw_normal, lambda x, rng: np.r_[rng.normal(size=2), -x[2]], "x[2] is deterministic"),
        (draw_normal, lambda x, rng: x * rng.choice([-1, 1], 3), "never change |x[0]|"),
        (draw_labels, lambda x, rng: rng.permutation(x), "never change the mean of x"),
        (draw_normal, rotate_randomly, "never change the norm of x"),
        (draw_normal, lambda x, rng: np.r_[rng.normal(size=2), x[2] + 1e-5 * rng.normal()], "x[2]"),
    ],
)
def test_an_update_that_does_not_explore_is_inconclusive(draw_prior, update, expected):
    report = run_geweke(draw_prior, draw_no_data, lambda p, _, rng: {"x": update(p["x"], rng)})
    assert report.cause == "slow"
    assert expected in report.reason


def test_a_reflection_at_random_times_needs_a_random_update_beside_it():
    def step(parameters, y, rng, refresh_rate):
        if rng.random() < refresh_rate:
            return {"x": rng.normal(y / 2, 0.5**0.5)}
        return {"x": y - parameters["x"]} if rng.random() < 0.5 else parameters

    model = (lambda rng: {"x": rng.normal()}, lambda p, rng: rng.normal(p["x"]))
    assert "returns x to earlier values" in run_geweke(*model, partial(step, refresh_rate=0)).reason
    assert run_geweke(*model, partial(step, refresh_rate=0.3)).passed


def test_a_sum_that_the_data_fix_may_stay_constant():
    def step(parameters, total, rng):
        return {"counts": rng.multinomial(total, [1 / 3] * 3)}

    assert run_geweke(
        lambda rng: {"counts": rng.poisson(3, 3)}, lambda p, _: p["counts"].sum(), step
    ).passed


def draw_label_and_mean(rng):
    label = int(rng.random() < 0.3)
    return {"label": label, "mean": rng.normal(40 * label)}


@pytest.mark.parametrize(
    "draw_data", [draw_no_data, lambda parameters, _: parameters["label"]], ids=["mean", "data"]
)
def test_a_label_that_something_else_determines_does_not_fail(draw_data):
    def step(parameters, data, rng):
        mean = rng.normal(40 * parameters["label"])
        if data is not None:
            return {"label": parameters["label"], "mean": mean}
        return {"label": int(rng.logistic() < np.log(3 / 7) + 40 * mean - 800), "mean": mean}

    report = run_geweke(draw_label_and_mean, draw_data, step)
    assert report.cause == "slow"
    assert "moves label in at most 0 of" in report.reason


def test_a_value_that_seldom_varies_is_not_taken_for_a_constant():
    def draw_prior(rng):
        return {"x": rng.normal(), "flag": int(rng.random() < 0.002), "fixed": 0.1}

    def step(parameters, _, rng):
        return parameters | {"x": rng.normal()}

    assert run_geweke(draw_prior, draw_no_data, step, replicates=8000).cause == "slow"


def test_a_constant_is_named_and_may_be_rounded():
    report = run_geweke(
        lambda rng: {"x": rng.normal(), "fixed": 0.1},
        draw_no_data,
        lambda _, __, rng: {"x": rng.normal(), "fixed": np.float32(0.1)},
    )
    assert report.passed
    assert "not tested: fixed" in report.reason


@pytest.mark.parametrize(
    ("offsets", "scales"), [([0, 0, 0], [1e12, 1, 1e-12]), ([1e12, 0, -1e9], [1, 1, 1])]
)
def test_each_element_has_its_own_tolerance(offsets, scales):
    draws = offsets + scales * np.random.default_rng(0).normal(size=(200, 3))
    quantities = TrackedQuantities.from_pilot(OutputSchema({"x": (3,)}, {}, has_data=False), draws)
    values = quantities.compute_values(draws)
    moved = quantities.compute_values(draws + 0.05 * np.array(scales))
    assert quantities.is_varying[:3].all()
    assert (quantities.compute_signs(moved, values)[:, :3] == 1).all()
    assert not quantities.compute_signs(np.nextafter(values, 0), values).any()


@pytest.mark.parametrize(("sd", "expected"), [(1.0, "invariant"), (2.0, "drift")])
def test_a_posterior_narrower_than_single_precision_is_tested(sd, expected):
    report = run_geweke(
        lambda rng: {"x": 1e10 * rng.normal()},
        lambda parameters, rng: rng.normal(parameters["x"]),
        lambda _, y, rng: {"x": rng.normal(y, sd)},
    )
    assert report.cause == expected
