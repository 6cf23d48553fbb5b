"""Fits of the bandit's rival models to single subjects."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import mcparity
from mcparity.inputs.fits import resolve_models
from mcparity.inputs.specs import Spec
from mcparity.studies.fitting.loo import PointwiseLoo, rank_models

REVERSALS = "bernoulli(0.8,1,-1) bernoulli(0.2,1,-1) switch(20)"
DEFAULT_PARAMETERS = {"learning_rate": 0.3, "inverse_temperature": 2.0}


@pytest.mark.parametrize(
    ("option", "truth"),
    [
        ("learning_rates=2", {"learning_rate_gain": 0.6, "learning_rate_loss": 0.1}),
        ("stickiness=free", {"stickiness": 1.0}),
        ("bias=free", {"bias": -1.0}),
        ("initial_value=free", {"initial_value": 2.0}),
    ],
)
@pytest.mark.slow
def test_every_method_recovers_a_rival_and_loo_prefers_it(option, truth):
    """Recovery is to 5 sds. Each block resets the values, which identifies `initial_value`."""
    data = mcparity.simulate(
        "bandit", DEFAULT_PARAMETERS | truth, size=40, subjects=30, payoffs=REVERSALS
    )
    spec = f"bandit[{option}]"
    fit = mcparity.fit(spec, data.rename(columns={"subject": "block"}), against="bandit")
    rows = fit.table[fit.table.parameter.isin(list(truth))]
    assert fit.passed
    assert len(rows) == 3 * len(truth)
    assert (abs(rows.estimate - rows.true_value) < 5 * rows.sd).all()
    assert list(fit.comparison.model) == [spec, "bandit"]
    assert fit.comparison.elpd_diff[1] < -2 * fit.comparison.dse[1]


@pytest.mark.lowest
def test_loo_counts_an_outlier_however_far_and_never_a_constant():
    sds = np.array([[0], [0.1], [10], [5000]])
    values = sds * np.random.default_rng(0).normal(size=4000) - 1
    loo = PointwiseLoo.from_draws(
        SimpleNamespace(compute_log_likelihoods=lambda _: values), SimpleNamespace(flat_points=None)
    )
    assert list(loo.pareto_k > 0.7) == [False, False, True, True]
    assert rank_models({"model": loo}, [])[0].high_k == 2


@pytest.mark.slow
def test_a_rival_never_fits_worse_than_its_nested_model():
    data = mcparity.simulate("bandit", size=80, subjects=6, from_priors=True, payoffs=REVERSALS)
    full_spec = "bandit[learning_rates=2,stickiness=free,bias=free,initial_value=free]"
    base, rival = (
        mcparity.fit(spec, data, method="mle").table.groupby("subject").log_likelihood.first()
        for spec in ("bandit", full_spec)
    )
    assert (rival > base - 1e-4).all()


@pytest.mark.slow
def test_a_subject_who_never_switches_has_no_mle_of_stickiness():
    data = {"choice": [1] * 20 + [2] * 20, "block": [1] * 20 + [2] * 20, "reward": [1, -1] * 20}
    fit = mcparity.fit("bandit[stickiness=free,arms=2]", data)
    assert np.isnan(fit.estimate("stickiness", "mle"))
    assert 2 < fit.estimate("stickiness", "map") < 8


@pytest.mark.slow
def test_validate_passes_a_rival_against_pymc():
    spec = "bandit[bias=free,stickiness=free]"
    assert mcparity.validate(spec, "independence", case="tiny", tolerance=0.25).passed


@pytest.mark.parametrize(
    ("model", "rival", "expected"),
    [
        ("initial_value=1", "bandit[bias=free]", "initial_value=1,bias=free"),
        ("initial_value=1", "bandit[initial_value=2]", "initial_value=2"),
        ("bias=free", "bandit[stickiness=free]", "bias=free,stickiness=free"),
        ("initial_value=1,bias=free,learning_rates=2", "bandit", "initial_value=1"),
        ("priors=tutorial,arms=3", "bandit", "arms=3"),
        ("group=true,priors=hbayesdm,bias=1", "bandit[group=false]", "group=false,bias=1"),
    ],
)
def test_a_rival_inherits_the_options_that_it_does_not_set(model, rival, expected):
    options = resolve_models(f"bandit[{model}]", rival, False)[1][rival]
    assert options == Spec.from_string(f"bandit[{expected}]").options


@pytest.mark.slow
def test_a_report_covers_the_rival_and_says_which_predictive_check_fails(tmp_path):
    """The true model is the negative control. Its four checks fail with a probability under 2%."""
    rival = "bandit[stickiness=free]"
    truth = DEFAULT_PARAMETERS | {"stickiness": 2.0}
    data = mcparity.simulate("bandit", truth, size=400, subjects=2, payoffs=REVERSALS)
    mcparity.fit("bandit[initial_value=0]", data, method="mcmc", against=rival, out=tmp_path)
    fit = mcparity.load_report(tmp_path)
    exported = pd.read_csv(tmp_path / "estimates.csv")
    assert exported.model.value_counts().to_dict() == {rival: 6, "bandit[initial_value=0]": 4}
    assert {"rival-1-subjects", "rival-1-predictions", "rival-1-1-subject-1"} <= {
        path.stem for path in (tmp_path / "figures").iterdir()
    }
    assert f"{rival} inherits initial_value=0" in " ".join(fit.notes)
    assert "Lose-shift" in fit.predictive.failures
    assert fit.rival_details[0].predictive.failures == []
    assert "Its predictive check fails" in fit.summary
    assert "The lose-shift rate is" in " ".join(repr(fit).split())


@pytest.mark.slow
def test_forced_trials_are_not_observations_of_a_group_or_its_ranking():
    data = mcparity.simulate("bandit", DEFAULT_PARAMETERS, size=60, subjects=4, payoffs=REVERSALS)
    data["kind"] = data.trial % 3 == 0
    fit = mcparity.fit(
        "bandit", data, group=True, against="bandit[bias=free]", columns={"forced": "kind"}
    )
    assert fit.comparison.n.tolist() == [160, 160]
    assert fit.draws.log_likelihood.choice.shape[-1] == 160
    assert len(fit.trials) == 240
