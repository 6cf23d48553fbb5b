"""Group fits. Means must agree to 5 standard errors: a false-alarm probability under 1e-6."""

import json
import time

import arviz_stats as az
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, ndtr
from scipy.stats import binom, norm

import mcparity
from mcparity.inputs.cases import resolve_cases
from mcparity.models.catalog import get_family
from mcparity.studies.readers.data_source import DataSource

REVERSALS = "bernoulli(0.8) bernoulli(0.2) switch(25)"
DEFAULT_PARAMETERS = {"learning_rate": 0.3, "inverse_temperature": 4.0}


def simulate_study(subjects, size, seed=0, **values):
    options = {"subjects": subjects, "size": size, "payoffs": REVERSALS, "seed": seed}
    return mcparity.simulate("bandit[group=true]", DEFAULT_PARAMETERS | values, **options)


def select_rows(fit, subject="group", method="mcmc"):
    return fit.table.query("subject == @subject and method == @method").set_index("parameter")


@pytest.fixture(scope="module")
def group_fit():
    return mcparity.fit("bandit", simulate_study(12, 80), group=True, against="bandit[bias=free]")


@pytest.mark.slow
def test_estimates_match_the_reference_on_hbayesdms_example(shared, cli):
    """The expected values are from nested quadrature and another HMC, accurate to 0.001."""
    file = shared / "trials/hbayesdm_bandit2arm.txt"
    result = cli("fit", "bandit[priors=hbayesdm]", file, "--group", "--json")
    table = pd.DataFrame(json.loads(result.out))
    group_rows = table[table.subject == "group"]
    subject_rows = table[table.subject != "group"]
    errors = 5 * group_rows.sd / np.sqrt(group_rows.ess_bulk) + 0.001
    assert (result.code, len(subject_rows)) == (0, 40)
    assert (abs(group_rows.estimate - [0.3612, 0.8054, 0.142, 0.140]) < errors).all()
    assert (abs(group_rows.sd - [0.0545, 0.0857, 0.100, 0.076]) < errors).all()
    ranges = subject_rows.groupby("parameter", sort=False).estimate.agg(["min", "max"]).to_numpy()
    assert ranges == pytest.approx(np.array([[0.339, 0.387], [0.658, 0.996]]), rel=0.025)


@pytest.mark.parametrize("size", [10, 1500])
@pytest.mark.slow
def test_every_method_matches_a_grid_with_few_trials_and_with_many(size):
    """With one free parameter, the whole posterior is a sum over a grid."""
    data = simulate_study(6, size, sigma_inverse_temperature=0)
    spec = "bandit[inverse_temperature=4]"
    fit = mcparity.fit(spec, data, group=True, method=["mle", "map", "mcmc"])
    latent = np.linspace(-9, 9, 3601)
    mu = np.linspace(-4, 4, 161)
    sigma = np.arange(0.02, 4, 0.04)
    trials = DataSource(data).read_subjects(get_family("bandit"), {})[1].data.values()
    models = [
        get_family("bandit").build_model(subject_trials, {"inverse_temperature": 4})
        for subject_trials in trials
    ]
    log_likelihoods = np.array(
        [model.get_density("likelihood")(ndtr(latent)[None]) for model in models]
    )
    maxima = log_likelihoods.max(axis=1, keepdims=True)
    integrals = [
        norm.pdf(latent, mu[:, None], s) @ np.exp(log_likelihoods - maxima).T * 0.005 for s in sigma
    ]
    marginal = np.log(np.maximum(integrals, 1e-300)).sum(axis=2) + maxima.sum()
    joint = marginal - 0.5 * (mu**2 + sigma[:, None] ** 2)
    weights = np.exp(joint - logsumexp(joint))
    group_rows = select_rows(fit)
    expected = [weights.sum(axis=0) @ ndtr(mu), weights.sum(axis=1) @ sigma]
    errors = 5 * group_rows.sd / np.sqrt(group_rows.ess_bulk)
    assert fit.passed
    assert (abs(group_rows.estimate - expected) < errors).all()
    assert (
        abs(group_rows.estimate - [ndtr(mu) @ norm.pdf(mu) * 0.05, 0.8]) > errors
    ).any()  # The prior.
    assert select_rows(fit, method="mle").log_likelihood.iloc[0] == pytest.approx(
        marginal.max(), abs=0.1
    )
    best_sigma, best_mu = np.unravel_index(joint.argmax(), joint.shape)
    best = [ndtr(mu[best_mu]), sigma[best_sigma]]
    assert select_rows(fit, method="map").estimate.tolist() == pytest.approx(best, abs=0.04)


@pytest.mark.slow
def test_hmc_passes_the_group_case_against_pymc():
    report = mcparity.validate("bandit", case="group", tolerance=0.25)
    assert [(run.sampler, run.verdict) for run in report.runs] == [("hmc", "pass")]


@pytest.mark.slow
def test_the_group_model_is_calibrated_and_the_prior_is_not():
    """A correct sampler fails with a chance of 0.1%."""

    def sample_prior(target, start, steps, rng):
        draws = rng.standard_normal((steps, target.dim))
        data = target.data
        draws[:, :2] = data["mu_mean"] + data["mu_sd"] * draws[:, :2]
        draws[:, 2:4] = np.abs(data["sigma_sd"] * draws[:, 2:4])
        return draws

    runs = mcparity.calibrate("bandit", ["hmc", sample_prior], case="group", simulations=100).runs
    assert [run.verdict for run in runs] == ["pass", "fail"]


@pytest.mark.slow
def test_estimates_are_equivariant_to_the_outcome_unit():
    data = simulate_study(5, 60)
    spec = "bandit[initial_value=free]"
    base, scaled = (
        select_rows(mcparity.fit(spec, data.assign(outcome=unit * data.outcome), group=True))
        for unit in (1, 1e6)
    )
    errors = 5 * np.sqrt(2) * base.sd / np.sqrt(base.ess_bulk)
    assert (abs(scaled.estimate * [1, 1e6, 1e-6, 1, 1, 1e-6] - base.estimate) < errors).all()


@pytest.mark.slow
def test_many_subjects_are_recovered_past_the_limit_of_validate():
    data = simulate_study(110, 60)
    fit = mcparity.fit("bandit", data, group=True)
    assert fit.passed
    for recovery in fit.recovery:
        assert recovery.correlation > 0.6
        assert binom.ppf(1e-6, 110, 0.9) <= 110 * recovery.coverage
    with pytest.raises(mcparity.InputError, match="use fit"):
        mcparity.validate("bandit[group=true]", data=data)
    with pytest.raises(mcparity.InputError, match="only hmc"):
        mcparity.fit("bandit", data, group=True, sampler="adaptive")


@pytest.mark.slow
def test_arviz_works_on_the_draws_and_agrees_with_the_ranking(group_fit, tmp_path):
    group_fit.write(tmp_path)
    stored = mcparity.load_report(tmp_path)
    assert stored.comparison.equals(group_fit.comparison)
    draws = stored.draws
    assert draws.equals(group_fit.draws)
    loo = az.loo(draws)
    row = group_fit.comparison.set_index("model").loc["bandit"]
    assert (loo.elpd, loo.se, loo.p) == pytest.approx((row.elpd, row.se, row.p_loo), abs=0.05)
    assert draws.sample_stats["diverging"].dtype == bool
    assert 0.5 < az.bfmi(draws)["energy"].mean() < 2
    assert float(draws.posterior["group_learning_rate"].mean()) == pytest.approx(
        group_fit.estimate("learning_rate"), abs=0.01
    )
    figures = {"population", "subjects", "joint", "predictions", "recovery"}
    assert {f"figures/{name}.png" for name in figures} <= set(stored.files)


@pytest.mark.slow
def test_loo_ranks_the_true_model_first_and_predictions_expose_the_base_model():
    fit = mcparity.fit(
        "bandit",
        simulate_study(8, 150, stickiness=2.0),
        group=True,
        against=["bandit[stickiness=free]"],
    )
    best, plain = fit.comparison.itertuples()
    assert (best.model, best.elpd_diff, best.dse) == ("bandit[stickiness=free]", 0, 0)
    assert plain.elpd_diff == pytest.approx(plain.elpd - best.elpd)
    assert plain.elpd_diff < -2 * plain.dse < 0
    shifts = fit.predictive.rates["Lose-shift"].pooled
    assert shifts.observed < shifts.lower


@pytest.mark.slow
def test_predictive_intervals_of_the_true_model_cover_the_data(group_fit):
    for curve in group_fit.predictive.curves.values():
        observed, lower, upper = np.array([curve.observed, curve.lower, curve.upper])
        inside = (lower <= observed) & (observed <= upper)
        assert inside.sum() >= binom.ppf(1e-6, len(inside), 0.88)


@pytest.mark.slow
def test_block_starts_stay_aligned_after_missed_trials():
    data = simulate_study(4, 60).assign(block=lambda table: (table.trial - 1) // 20)
    fit = mcparity.fit("bandit", data.drop(index=[3, 70, 71, 130, 190]), group=True)
    assert fit.predictive.block_starts == [21, 41]


@pytest.mark.slow
def test_zero_based_trials_give_the_same_curves_if_a_first_trial_is_missing():
    data = simulate_study(4, 60).drop(index=60)
    one_based, zero_based = (
        mcparity.fit("bandit", table, group=True).predictive
        for table in (data, data.assign(trial=data.trial - 1))
    )
    assert one_based == zero_based


def test_a_short_run_reports_non_convergence():
    fit = mcparity.fit("bandit", simulate_study(4, 40), group=True, chains=2, steps=40)
    assert fit.exit_code == 3
    assert "have not converged" in fit.remarks["group"][-1]


def test_no_estimate_is_given_without_a_maximum_or_with_a_low_importance_ess(monkeypatch):
    first_trials = mcparity.fit("bandit", simulate_study(4, 40), group=True, method="mle", first=1)
    monkeypatch.setattr("mcparity.studies.fitting.group.marginal.MIN_IMPORTANCE_ESS", 10_000)
    low_ess_fit = mcparity.fit("bandit", simulate_study(4, 40), group=True, method="map")
    for fit, message in ((first_trials, "No MLE exists"), (low_ess_fit, "integrated out")):
        assert fit.table.estimate.isna().all()
        assert message in fit.remarks["group"][0]


@pytest.mark.slow
def test_a_timeout_ends_a_group_fit_with_a_report(tmp_path):
    def sleep_forever(target, start, steps, rng):
        time.sleep(600)

    fit = mcparity.fit(
        "bandit", simulate_study(3, 20), group=True, sampler=sleep_forever, timeout=5, out=tmp_path
    )
    assert fit.exit_code == 3
    assert "stopped after 5" in fit.remarks["group"][0]


@pytest.mark.slow
def test_guessers_and_a_subject_with_no_trial_are_named():
    data = simulate_study(12, 60, inverse_temperature=1e-6)
    fit = mcparity.fit(
        "bandit", data.assign(choice=data.choice.where(data.subject != 5)), group=True
    )
    notes = " ".join(fit.notes)
    assert "No trial is left of subject 5" in notes
    assert "look like guessers" in notes
    assert fit.passed
    assert fit.estimate("inverse_temperature") < 1


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("bandit", {"group": True, "subject": 1}, "two subjects or more"),
        ("bandit[priors=hbayesdm]", {}, "Add --group"),
        ("bandit[priors=tutorial]", {"group": True}, "single subject's prior"),
        ("bandit[group=false]", {"group": True}, "Drop one of them"),
        ("normal", {"group": True}, "no group form"),
        ("bandit", {"against": "normal"}, "other data"),
        ("bandit", {"against": "bandit[learning_rates=1]"}, "same model"),
        ("bandit", {"against": "bandit[arms=3]"}, "share their data"),
        ("bandit", {"against": "bandit[bias=free]", "method": "mle"}, "--method mcmc"),
    ],
)
def test_bad_usage_is_refused_with_a_remedy(model, options, message):
    with pytest.raises(mcparity.InputError, match=message):
        mcparity.fit(model, simulate_study(3, 20), **options)


def test_all_cases_leave_out_the_group_unless_the_model_is_one():
    assert "group" not in [case.name for case in resolve_cases("bandit", "all")]
    assert [case.name for case in resolve_cases("bandit[group=true]", "all")] == ["group"]
