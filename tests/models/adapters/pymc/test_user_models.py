"""Users' PyMC models. A correct run fails with a chance of about 2e-5 (z > 5, 35 statistics)."""

import math

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import mcparity
from benchmarks.zoo import wrong_models


@pytest.mark.slow
def test_changing_the_data_behind_a_model_changes_the_reference():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=pm.Data("values", [1.0, 2.0, 3.0]))
    for values, mean in (([1.0, 2.0, 3.0], 1.5), ([1.0, 2.0, 7.0], 2.5)):
        pm.set_data({"values": values}, model=model)
        (run,) = mcparity.validate(model, "independence").runs
        assert run.verdict == "pass"
        assert run.parameters["mu"].reference_mean == pytest.approx(mean, abs=1e-3)
        assert run.parameters["mu"].reference_sd == pytest.approx(0.5, abs=1e-3)


@pytest.mark.slow
def test_a_simplex_is_sampled_unconstrained_and_reported_on_its_own_scale():
    with pm.Model() as model:
        pm.Multinomial("y", 10, pm.Dirichlet("p", np.ones(3)), observed=[1, 3, 6])
    (run,) = mcparity.validate(model, "adaptive").runs
    assert run.verdict == "pass"
    exact = np.array([2, 4, 7]) / 13
    assert [run.parameters[f"p[{i}]"].reference_mean for i in range(3)] == pytest.approx(
        exact, 1e-3
    )
    assert mcparity.sample(model, draws=50).posterior["p"].sum("p_dim_0").values == pytest.approx(1)


@pytest.mark.slow
def test_an_ordered_pair_has_the_moments_of_order_statistics():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        pm.Normal("x", 0, 1, shape=2, transform=ordered, initval=[-1.0, 1.0])
    (run,) = mcparity.validate(model, "independence").runs
    assert run.verdict == "pass"
    assert run.parameters["x[1]"].reference_mean == pytest.approx(math.pi**-0.5, abs=1e-3)


def test_discrete_parameters_are_refused():
    with pm.Model() as model:
        pm.Poisson("count", 3)
    with pytest.raises(mcparity.InputError, match="discrete parameters: count"):
        mcparity.validate(model)


def test_too_many_parameters_are_refused():
    with pm.Model() as model:
        pm.Normal("x", shape=10**7)
    with pytest.raises(mcparity.InputError, match="more than 200 parameters"):
        mcparity.validate(model)


@pytest.mark.slow
def test_a_non_integrable_density_is_refused_as_improper():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=[1.0, 2.0])
    with pytest.raises(mcparity.InputError, match="improper"):
        mcparity.validate(model)


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ({}, "agrees"),
        ({"prior_sd": 1.501}, "error is in the prior."),
        ({"likelihood_times": 0.999}, "error is in the likelihood."),
        ({"upper": np.inf}, "beyond a bound"),
    ],
)
@pytest.mark.slow
def test_a_planted_error_is_attributed_to_the_correct_model_term(bug, message):
    (run,) = mcparity.validate(wrong_models.create_normal_twin(**bug), "independence").runs
    assert (run.verdict, run.cause) == (("fail", "model") if bug else ("pass", "agrees"))
    assert message in run.reason


@pytest.mark.slow
def test_a_naive_twin_that_underflows_far_out_still_passes():
    def compute_naive_log_density(x):
        if not 0 < x[1] < 10:
            return -math.inf
        densities = (math.exp(-0.5 * ((v - x[0]) / x[1]) ** 2) / x[1] for v in wrong_models.VALUES)
        return sum(map(math.log, densities)) - 0.5 * ((x[0] - 3) / 1.5) ** 2

    twin = mcparity.Twin(wrong_models.create_normal_model(), log_density=compute_naive_log_density)
    assert mcparity.validate(twin, "independence", tolerance=0.1).passed


@pytest.mark.slow
def test_an_exception_in_a_twin_is_reported():
    twin = mcparity.Twin(wrong_models.create_normal_model(), log_density=lambda x: x[5])
    (run,) = mcparity.validate(twin, "adaptive").runs
    assert run.cause == "model"
    assert "IndexError" in run.reason


@pytest.mark.slow
def test_a_circular_parameter_whose_mass_straddles_the_cut_is_proper():
    with pm.Model() as model:
        pm.VonMises("angle", 3, 2)
    draws = np.random.default_rng(0).vonmises(3, 2, (4, 20_000))
    runs = mcparity.validate(
        model, "independence", draws=[{"angle": draws.round(4)}, {"angle": -draws}]
    ).runs
    assert [run.verdict for run in runs] == ["pass", "pass", "fail"]


@pytest.mark.slow
def test_a_model_with_named_dims_is_sampled_and_calibrated():
    import pymc.dims as named

    with pm.Model(coords={"group": ["a", "b"], "kind": [1, 2, 3]}) as model:
        sd = named.HalfNormal("sd", dims="group")
        share = named.Uniform("share", 0, 2, dims="kind")
        named.Deterministic("both", sd * share)
        y = named.Data("values", np.ones((3, 2)), dims=("kind", "group"))
        named.Normal("y", share, 1 + sd, observed=y)
    (run,) = mcparity.validate(model, "adaptive", tolerance=0.1).runs
    assert run.verdict == "pass"
    assert {"sd[1]", "share[2]", "both[1,2]"} < run.parameters.keys()
    assert mcparity.calibrate(model, "adaptive", simulations=100, workers=1).passed


@pytest.mark.parametrize(("prior_sd", "cause"), [(20, "agrees"), (2, "model")])
@pytest.mark.slow
def test_a_float32_model_is_compared_at_float32_precision(prior_sd, cause):
    y = np.random.default_rng(0).normal(170, 8, 500)
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 170, 20), pm.HalfNormal("sd", 10), observed=y)

    def compute_log_density(x):
        if x[1] <= 0:
            return -np.inf
        prior = -(((x[0] - 170) / prior_sd) ** 2) / 2 - x[1] ** 2 / 200
        return prior - len(y) * np.log(x[1]) - np.sum((y - x[0]) ** 2) / 2 / x[1] ** 2

    twin = mcparity.Twin(model, log_density=compute_log_density)
    assert mcparity.validate(twin, "independence", tolerance=0.15).runs[0].cause == cause


@pytest.mark.slow
def test_any_parameter_name_is_stored_and_read_back(tmp_path):
    names = ["draw", "chain", "year[2020]", "b[1]", "weight", "lp__", "x_dim_0", "σ.1"]  # noqa: RUF001
    with pm.Model() as model:
        pm.Normal("x", shape=2)
        for mean, name in enumerate(names):
            pm.Normal(name, mean)
    report = mcparity.validate(model, "independence", tolerance=0.3, out=tmp_path, plots=False)
    stored = mcparity.load_report(tmp_path)
    tree = stored.draws(stored.runs[0])
    assert tree.identical(report.draws(report.runs[0]))
    assert sorted(v.ndim for v in tree.posterior.data_vars.values()) == [2] * len(names) + [3]

    rng = np.random.default_rng(0)
    table = {name: rng.normal(mean, 1, 4000) for mean, name in enumerate(names)}
    table |= {"x[1]": rng.normal(size=4000), "x[2]": rng.normal(size=4000)}
    frame = pd.DataFrame(table | {".chain": np.repeat(range(4), 1000)})
    runs = mcparity.validate(model, draws=[tree, frame], tolerance=0.3).runs
    assert [(run.verdict, len(run.parameters)) for run in runs] == [("pass", 10)] * 2


@pytest.mark.slow
def test_a_float32_model_gets_a_reference_under_another_floatx():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        y = np.random.default_rng(0).normal(1000, 1, (100, 2))
        pm.Normal("y", pm.Normal("mu", 1000, 100, shape=2), pm.HalfNormal("sd", 3), observed=y)
    report = mcparity.validate(model, "adaptive", tolerance=0.1)
    assert report.passed
    assert report.cases[0].method.endswith("checked against nutpie's NUTS")
