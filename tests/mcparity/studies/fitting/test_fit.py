import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mcparity
from mcparity.reporting.plots.fit import plot_subject_estimates
from mcparity.studies.fitting.result import Estimate

TUTORIAL = "bandit[priors=tutorial]"
TRIALS = mcparity.simulate("bandit", case="tutorial")


def join_remarks(fit):
    return " ".join(note for remarks in fit.remarks.values() for note in remarks)


@pytest.mark.parametrize(
    ("first", "mle", "mode", "mean", "sd"),
    [(None, 0.09, 0.106, 0.10847, 0.02627), (15, 0.234, 0.163, 0.16574, 0.04372)],
)
@pytest.mark.lowest
def test_estimates_match_the_tutorial(first, mle, mode, mean, sd):
    """At ESS 8,000, 0.05 sd is 4.5 standard errors."""
    rows = mcparity.fit(TUTORIAL, TRIALS, first=first).estimates
    assert [round(row.estimate, 3) for row in rows[:2]] == [mle, mode]
    assert (rows[2].estimate, rows[2].sd) == pytest.approx((mean, sd), abs=0.05 * sd)
    assert rows[0].aic == pytest.approx(2 - 2 * rows[0].log_likelihood)
    assert rows[0].bic == pytest.approx(np.log(first or 200) - 2 * rows[0].log_likelihood)


@pytest.mark.parametrize(
    ("factor", "offset"), [(1000, 0), (0.001, 0), (1, 1e6), (1e-90, 0), (1e90, 0)]
)
def test_estimates_are_equivariant_to_the_unit_of_the_data(factor, offset):
    values = mcparity.simulate("normal")["value"]
    pairs = [("normal", values, values * factor + offset, [factor, factor], [offset, 0])]
    if not offset:
        scaled_trials = TRIALS.assign(outcome=TRIALS.outcome * factor)
        pairs.append(("bandit", TRIALS, scaled_trials, [1, 1 / factor], [0, 0]))
    for model, data, changed, factors, shifts in pairs:
        base, other = (mcparity.fit(model, data_set).table for data_set in (data, changed))
        restored = (other.estimate - np.tile(shifts, 3)) / np.tile(factors, 3)
        # The optima must match. The means are noisy, and 0.07 sd is 4.4 standard errors.
        assert np.all(abs(restored - base.estimate) / base.sd < [1e-3] * 4 + [0.07] * 2)


@pytest.mark.parametrize("model", ["bandit", "normal[priors=tutorial]"])
@pytest.mark.slow
def test_ninety_percent_intervals_cover_the_truth(model):
    """Of 200, fewer than 163 or more than 194 has a chance of 2e-4. Half-width ones must fail."""
    table = mcparity.fit(
        model, mcparity.simulate(model, subjects=200, from_priors=True), method="mcmc"
    ).table
    for _, rows in table.groupby("parameter"):
        assert 163 <= rows.true_value.between(rows.lower, rows.upper).sum() <= 194
        halves = (rows.lower + rows.estimate) / 2, (rows.upper + rows.estimate) / 2
        assert rows.true_value.between(*halves).sum() < 163


def test_bounds_ridges_chance_modes_and_contradicted_priors_are_named():
    always_right = {"choice": [2] * 10, "outcome": [1] * 10}
    contrary = {"choice": [1, 2] * 30, "outcome": [1, -1, -1, 1] * 15}
    unbounded_fit = mcparity.fit("bandit", always_right)
    assert "No MLE exists" in join_remarks(unbounded_fit)
    assert np.isnan(unbounded_fit.estimate("inverse_temperature", "mle"))
    assert "sits on its bound, 1" in join_remarks(
        mcparity.fit(TUTORIAL, always_right, method="mle")
    )
    assert "no better than chance" in join_remarks(mcparity.fit("bandit", contrary))
    assert "several modes" in join_remarks(
        mcparity.fit(TUTORIAL, mcparity.simulate("bandit", case="two-modes"))
    )
    assert "contradict the priors" in join_remarks(
        mcparity.fit("normal[priors=tutorial]", [100, 150, 200])
    )
    assert join_remarks(mcparity.fit("bandit", TRIALS)) == ""


def test_chains_in_a_minor_mode_are_inconclusive():
    data = mcparity.simulate("bandit", case="two-modes")
    fit = mcparity.fit(TUTORIAL, data, sampler="metropolis[step=0.03]", starts=[0.9])
    assert "never reached the main mode" in join_remarks(fit)
    assert fit.exit_code == 3


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "empty"),
        ([3.0], "one value"),
        ([2.0] * 5, "are equal"),
        ([np.nan] * 3, "empty"),
        ([1, np.inf], "not finite"),
        ([1e200, 2e200], "another unit"),
        ([1e-200, 2e-200], "another unit"),
        ([1e15, 1e15 + 1, 1e15 + 2], "Subtract a constant"),
    ],
)
def test_data_with_no_posterior_are_refused(values, message):
    for call in (mcparity.fit, lambda model, data: mcparity.validate(model, data=data)):
        with pytest.raises(mcparity.InputError, match=message):
            call("normal", {"value": values})


def test_an_unfittable_subject_does_not_affect_the_others(cli):
    pd.DataFrame({"subject": list("aaabbbccc"), "value": [1, 2, 4, 5, 5, 5, 3, 6, 9]}).to_csv(
        "d.csv"
    )
    result = cli("fit", "normal", "d.csv", "--json", "--method", "mle", "--out", "out")
    means = {r["subject"]: r["estimate"] for r in json.loads(result.out) if r["parameter"] == "mu"}
    assert means == {"a": pytest.approx(7 / 3), "b": None, "c": pytest.approx(6)}
    assert result.code == 3
    assert "Subject b: Not fitted" in result.err


@pytest.mark.parametrize("name", ["d.csv", "d.tsv", "d.xlsx"])
@pytest.mark.lowest
def test_fit_reads_what_simulate_writes(cli, name):
    """The estimate lies within 4.5 of its own sds, but for a chance of 1e-5."""
    payoffs = "bernoulli(0.8) bernoulli(0.2) bernoulli(0.5) switch(40)"
    settings = ("--set", "learning_rate=0.4", "--set", "inverse_temperature=4", "--size", 1500)
    cli("simulate", "bandit", *settings, "--payoffs", payoffs, "--out", name)
    for row in json.loads(cli("fit", "bandit", name, "--json", "--method", "mle").out):
        assert row["estimate"] == pytest.approx(row["true_value"], abs=4.5 * row["sd"])
        assert row["sd"] < 0.1 * row["true_value"]


@pytest.mark.slow
def test_fitting_never_imports_pymc(python):
    fit = "m.fit('bandit', m.simulate('bandit'), out='o')"
    code = f"import sys, mcparity as m; {fit}; print(*sys.modules)"
    assert not {"pymc", "pytensor"} & set(python("-c", code).split())


@pytest.mark.parametrize(
    ("model", "sampler"), [("normal", "metropolis"), ("bandit", "independence")]
)
@pytest.mark.lowest
def test_an_animation_has_frames_that_differ(tmp_path, model, sampler):
    path = mcparity.animate(model, sampler, out=tmp_path / "a.gif", frames=8, width=450)
    with Image.open(path) as gif:
        first = np.array(gif.convert("L"))
        gif.seek(7)
        changed = np.array(gif.convert("L")) != first
    assert changed[:, :225].mean() > 0.02
    assert changed[:, 225:].mean() > 0.02


@pytest.mark.slow
def test_payoffs_far_from_zero_do_not_distort_the_estimates():
    """Of 100, fewer than 78 has a chance of 3e-4 at a true rate of 90%. Starting at 0 must fail."""
    truth = {"learning_rate": 0.3, "inverse_temperature": 0.4}
    payoffs = "normal(95,7) normal(105,7)"
    data = mcparity.simulate("bandit[initial_value=100]", truth, subjects=100, payoffs=payoffs)

    def count_covered(model, subjects):
        table = mcparity.fit(model, data[data.subject <= subjects], method="mcmc").table
        return table.true_value.between(table.lower, table.upper).groupby(table.parameter).sum()

    assert count_covered("bandit", 100).min() >= 78
    assert count_covered("bandit[initial_value=0]", 10).min() <= 2


@pytest.mark.slow
def test_subjects_with_a_fixed_preference_are_flagged_as_guessers():
    """The test is at 5%, so fewer than 33 flags of 40 have a chance under 1e-3."""
    rng = np.random.default_rng(0)
    biased = {
        "subject": np.repeat(range(40), 100),
        "choice": 1 + (rng.random(4000) < 0.8),
        "reward": rng.integers(2, size=4000),
    }
    truth = {"learning_rate": 0.4, "inverse_temperature": 5}
    payoffs = "bernoulli(0.8) bernoulli(0.2) switch(25)"
    learners = mcparity.simulate("bandit", truth, subjects=40, payoffs=payoffs)
    biased_fit, learner_fit = (mcparity.fit("bandit", d, method="mle") for d in (biased, learners))
    assert join_remarks(biased_fit).count("no better than chance") >= 33
    assert "look like guessers" in biased_fit.notes[-1]
    assert "chance" not in join_remarks(learner_fit)
    assert "guessers" not in repr(learner_fit)


@pytest.mark.slow
def test_many_subjects_are_summarised_on_one_screen_and_listed_in_the_report(tmp_path):
    fit = mcparity.fit(
        "bandit", mcparity.simulate("bandit", subjects=60, size=30, from_priors=True)
    )
    lines = repr(fit).splitlines()
    assert sum(1 + len(line) // 81 for line in lines) <= 24
    assert sum("learning_rate" in line and " 60 " in line for line in lines) >= 2
    assert fit.write(tmp_path, plots=False).with_suffix(".md").read_text().count("\n| 60 | M") == 6


def test_an_estimate_that_is_off_the_scale_is_an_arrow_with_its_value():
    rows = [Estimate(str(s), "mcmc", "rate", 2.0, lower=1.0, upper=3.0) for s in range(3)]
    rows += [Estimate(str(s), "mle", "rate", value) for s, value in enumerate([2.1, 92.6, 20899])]
    (axes,) = plot_subject_estimates(rows).axes
    filled_lines = [line for line in axes.lines if line.get_fillstyle() == "full"]
    assert {y for line in filled_lines for y in line.get_ydata() if np.isfinite(y)} == {2.0, 2.1}
    assert [text.get_text() for text in axes.texts] == ["92.6", "20,899"]


def test_a_figure_has_a_png_repr_for_notebooks():
    assert (
        mcparity.fit("normal", [1, 2, 4], method="mle").figure()._repr_png_().startswith(b"\x89PNG")
    )
