"""A Density, and a reference from the user's own draws. A correct run fails at about 2e-5."""

import numpy as np
import pandas as pd
import pytest

import mcparity

SDS = np.array([1.0, 2.0, 0.5])


def compute_log_density(x):
    return -0.5 * np.sum((x / SDS) ** 2)


def compute_gradient(x):
    return -x / SDS**2


def draw_exactly(rng, count):
    return SDS * rng.standard_normal((count, 3))


def sample_overdispersed(target, start, steps, rng):
    return 1.1 * draw_exactly(rng, steps)


def validate_samplers(density, *samplers, **options):
    return mcparity.validate(density, list(samplers), tolerance=0.15, workers=1, **options).runs


@pytest.mark.parametrize(
    ("options", "method"),
    [({"exact": draw_exactly}, "exact draws"), ({"gradient": compute_gradient}, "NUTS")],
)
@pytest.mark.slow
def test_a_density_gets_verdicts_from_its_exact_draws_or_from_nuts(options, method):
    density = mcparity.Density(compute_log_density, 3, **options)
    report = mcparity.validate(density, ["hmc", sample_overdispersed], tolerance=0.15, workers=1)
    assert [run.verdict for run in report.runs] == ["pass", "fail"]
    assert method in report.cases[0].method


def test_a_bounded_density_of_one_dimension_is_integrated():
    gamma = mcparity.Density(lambda x: 2 * np.log(x[0]) - x[0], 1, lower=0, names=["rate"])
    (run,) = validate_samplers(gamma, "adaptive")
    assert run.verdict == "pass"
    assert run.parameters["rate"].reference_mean == pytest.approx(3, 1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradient": lambda x: -x / SDS}, "gradient differs"),
        ({"gradient": lambda x: -x / SDS, "exact": draw_exactly}, "gradient differs"),
        ({"exact": lambda rng, count: 1.15 * draw_exactly(rng, count)}, "too"),
    ],
)
def test_a_wrong_gradient_or_wrong_exact_draws_are_attributed_to_the_model(options, message):
    (run,) = validate_samplers(mcparity.Density(compute_log_density, 3, **options), "adaptive")
    assert run.cause == "model"
    assert message in run.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 0}, "dim"),
        ({"dim": 3, "lower": [0, 0]}, "one number, or 3"),
        ({"dim": 3, "names": "ab"}, "distinct names"),
        ({"dim": 3, "exact": lambda rng, count: np.zeros((3, count))}, "has shape"),
        ({"dim": 2}, "raised ValueError"),
    ],
)
def test_a_bad_density_is_refused_with_its_cause(options, message):
    with pytest.raises(mcparity.InputError, match=message):
        validate_samplers(mcparity.Density(compute_log_density, **options), "adaptive")


def create_table(draws):
    return pd.DataFrame(draws, columns=["a", "b", "c"])


@pytest.mark.slow
def test_a_file_can_be_the_reference_unless_it_contradicts_the_density(tmp_path):
    density = mcparity.Density(compute_log_density, 3, names="abc")
    path = tmp_path / "truth.csv"
    draws = draw_exactly(np.random.default_rng(0), 40_000)
    create_table(draws).to_csv(path, index=False)
    correct_run, faulty_run = validate_samplers(
        density, "adaptive", sample_overdispersed, reference=path
    )
    assert (correct_run.verdict, faulty_run.verdict) == ("pass", "fail")
    assert (
        validate_samplers(density, "adaptive", reference=create_table(draws + 0.3))[0].cause
        == "model"
    )
    with pytest.raises(mcparity.InputError, match="lacks c"):
        validate_samplers(density, "adaptive", reference=create_table(draws)[["a", "b"]])
    with pytest.raises(mcparity.InputError, match="R-hat"):
        validate_samplers(density, "adaptive", reference=create_table(np.sort(draws, axis=0)))
