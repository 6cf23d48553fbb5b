"""The joint-distribution test. A correct kernel fails with a probability of 1e-5 at most.

The wrong kernels are the negative controls.
"""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest

import mcparity
from benchmarks.zoo.gibbs.catalog import CORRECT_KERNELS, FAULTY_KERNELS
from mcparity.testing import assert_geweke

run_geweke = partial(mcparity.geweke, replicates=2000)


def draw_prior(rng):
    return {"mu": rng.normal()}


def draw_data(parameters, rng):
    return rng.normal(parameters["mu"], 1, 5)


def step(parameters, y, rng):
    return {"mu": rng.normal(np.sum(y) / 6, 6**-0.5)}


def step_from_prior(parameters, data, rng):
    return draw_prior(rng)


@pytest.mark.parametrize("name", CORRECT_KERNELS)
@pytest.mark.slow
def test_systematic_and_random_sweeps_pass(name):
    assert run_geweke(*CORRECT_KERNELS[name]).passed


@pytest.mark.parametrize("name", [name for name in FAULTY_KERNELS if "count_includes" not in name])
@pytest.mark.slow
def test_a_planted_bug_fails(name):
    assert mcparity.geweke(*FAULTY_KERNELS[name]).verdict == "fail"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("regression: shape_off_by_one", "the draws of variance are too low"),
        ("mixture: variance_for_sd", "are too narrow"),
        ("mixture: last_label_skipped", "never moves labels[11]"),
        ("spike_and_slab: total_for_excluded", "the draws of share are too low"),
    ],
)
@pytest.mark.slow
def test_the_summary_names_the_incorrect_parameter(name, message):
    assert message in run_geweke(*FAULTY_KERNELS[name]).summary


def test_a_non_reversible_rotation_passes():
    def rotate_angle(parameters, data, rng):
        return {"angle": (parameters["angle"] + 0.3 * rng.random()) % 1}

    assert run_geweke(lambda rng: {"angle": rng.random()}, lambda *_: None, rotate_angle).passed


def test_a_posterior_far_narrower_than_its_prior_is_still_tested():
    def create_kernel(width):
        return lambda parameters, y, rng: {"mu": rng.normal(y, width)}

    model = lambda rng: {"mu": 1e4 * rng.normal()}, lambda p, rng: rng.normal(p["mu"])
    assert run_geweke(*model, create_kernel(1.0)).passed
    assert "too wide" in run_geweke(*model, create_kernel(1.5)).summary


@dataclass
class Study:
    y: np.ndarray
    label: str = "pilot"


@pytest.mark.parametrize(
    "wrap", [list, Study, lambda y: pd.DataFrame({"y": y, "id": "a"}), lambda y: ("y", {"k": [y]})]
)
def test_a_kernel_that_ignores_the_data_fails_for_any_container(wrap):
    report = run_geweke(draw_prior, lambda p, rng: wrap(draw_data(p, rng)), step_from_prior)
    assert "mu does not depend on data" in report.summary


def test_random_predictors_do_not_hide_ignored_data():
    def draw_logistic_data(parameters, rng):
        x = rng.normal(size=20)
        return x, rng.logistic(size=20) < x * parameters["mu"]

    assert run_geweke(draw_prior, draw_logistic_data, step_from_prior).cause == "drift"


@pytest.mark.slow
def test_opaque_data_require_statistics():
    def draw_opaque_data(parameters, rng):
        return partial(np.copy, draw_data(parameters, rng))

    assert run_geweke(draw_prior, draw_opaque_data, step_from_prior).cause == "not-compared"

    def compute_statistics(parameters, y):
        return {"fit": -np.sum((y() - parameters["mu"]) ** 2)}

    assert (
        "the draws of fit are too low"
        in run_geweke(draw_prior, draw_opaque_data, step_from_prior, compute_statistics).summary
    )
    assert run_geweke(
        draw_prior, draw_opaque_data, lambda p, y, rng: step(p, y(), rng), compute_statistics
    ).passed


@pytest.mark.slow
def test_a_frozen_or_slowly_mixing_kernel_does_not_pass():
    assert run_geweke(draw_prior, draw_data, lambda p, *_: p).cause == "frozen"

    def take_tiny_step(parameters, data, rng):
        return {"mu": parameters["mu"] + 1e-4 * rng.normal()}

    assert run_geweke(draw_prior, draw_data, take_tiny_step).cause == "slow"


def test_in_place_updates_rounding_constants_and_ragged_data_pass():
    def draw_mixed_prior(rng):
        return {"mu": rng.normal(size=1), "p": rng.dirichlet([1, 1, 1]), "fixed": 0.1, "none": []}

    def update_in_place(parameters, y, rng):
        if rng.random() < 0.5:
            parameters["mu"][0] = rng.normal(y.sum() / (len(y) + 1), (len(y) + 1) ** -0.5)
        gammas = rng.exponential(size=3)
        return {"mu": np.float32(parameters["mu"]), "p": gammas / gammas.sum(), "fixed": 0.1}

    assert run_geweke(
        draw_mixed_prior, lambda p, rng: rng.normal(p["mu"], 1, rng.poisson(3)), update_in_place
    ).passed


@pytest.mark.slow
def test_the_result_is_the_same_on_any_number_of_workers():
    serial, parallel = (run_geweke(draw_prior, draw_data, step, workers=n) for n in (1, 2))
    assert serial.quantities == parallel.quantities


@pytest.mark.slow
def test_a_private_rng_is_not_copied_to_every_batch():
    private_rng = np.random.default_rng(0)
    functions = (
        lambda _: draw_prior(private_rng),
        lambda p, _: draw_data(p, private_rng),
        lambda p, y, _: step(p, y, private_rng),
    )
    assert mcparity.geweke(*functions, workers=2).passed


@pytest.mark.slow
def test_a_timeout_stops_a_kernel_with_a_private_rng():
    private_rng = np.random.default_rng(0)
    call_count = [0]

    def hang_after_pilot(parameters, data, _):
        call_count[0] += 1
        while call_count[0] > 20_000:  # After the pilot.
            time.sleep(1)
        return step(parameters, data, private_rng)

    report = mcparity.geweke(draw_prior, draw_data, hang_after_pilot, timeout=10)
    assert report.cause == "timeout"


@pytest.mark.parametrize(
    ("broken_step", "cause", "message"),
    [
        (lambda *_: 1 / 0, "raised", "ZeroDivisionError"),
        (lambda *_: None, "bad-draws", "step returned None"),
        (lambda *_: {"m": 0}, "bad-draws", "returned no mu"),
        (lambda *_: {"mu": [0, 1]}, "bad-draws", "2 values of mu"),
        (lambda *_: {"mu": np.nan}, "bad-draws", "not finite"),
    ],
)
def test_a_broken_step_fails_with_its_cause(broken_step, cause, message):
    report = run_geweke(draw_prior, draw_data, broken_step)
    assert (report.verdict, report.cause) == ("fail", cause)
    assert message in report.summary


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda rng: rng.normal(), "returned a float"),
        (lambda rng: {"mu": 0.0, "kind": "high"}, "a str as kind"),
        (lambda rng: {"mu": 1.0}, "no parameter that varies"),
        (lambda rng: {"mu": np.inf}, "not finite"),
        (lambda rng: {"mu": 0.0, "z": np.zeros(9999)}, "over the limit"),
        (lambda rng: {"mu": rng.normal(), "z": np.array([1j])}, "a real number"),
        (lambda rng: {"mu": rng.normal(), "z": [1] * (rng.random() < 0.01)}, "shape fixed"),
        (
            lambda rng: {"mu": 0.0} | dict.fromkeys("z" * (rng.random() < 0.01), 1),
            "z in only some calls",
        ),
        (lambda: {}, r"draw_prior\(rng\)"),
    ],
)
def test_a_mistake_outside_the_step_is_bad_input(prior, message):
    with pytest.raises(mcparity.InputError, match=message):
        run_geweke(prior, draw_data, step)


def test_assert_geweke_reports_the_discrepancy():
    assert assert_geweke(draw_prior, draw_data, step, replicates=1000).passed
    with pytest.raises(AssertionError, match="mu does not depend on data"):
        assert_geweke(draw_prior, draw_data, step_from_prior)


def test_the_command_writes_a_report_that_opens_again(cli, root, tmp_path):
    source = (root / "examples/gibbs.py").read_text()
    (tmp_path / "wrong.py").write_text(
        "import statistics\n" + source.replace("count=N)", "count=8)")
    )
    result = cli("geweke", "wrong.py", "--out", "r")
    assert result.code == 1
    assert "variance are too high" in result.out
    stored = mcparity.load_report("r")
    assert stored.discrepancies[0].of == ("variance",)
    assert list(stored.files) == ["tables/main.csv", "figures/joint-distribution.png"]
    assert cli("report", "r").code == 0
    (tmp_path / "half.py").write_text(source.replace("def step", "def sweep"))
    assert "define a function step(parameters, data, rng)" in cli("geweke", "half.py").err
