"""Real files, against answers from brute-force grids written independently of mcparity."""

import json
import math
import re
import shlex

import pytest

import mcparity

TUTORIAL = "bandit[priors=tutorial]"


@pytest.mark.parametrize(
    ("model", "file", "options", "estimates", "log_likelihood"),
    [
        ("bandit", "trials/haines_200.csv", {}, [0.0986, 0.886], -108.178),
        (TUTORIAL, "trials/haines_200_long.csv", {}, [0.0900], None),
        ("bandit", "trials/hbayesdm_bandit2arm.txt", {"subject": 1}, [0.2975, 0.597], -65.709),
        ("bandit", "trials/hbayesdm_bandit2arm.txt", {"subject": 3}, [0.7559, 0.452], -65.486),
        ("bandit", "trials/hbayesdm_reversal.txt", {"subject": 5038}, [0.6417, 0.1535], -132.646),
        (
            "bandit",
            "trials/hbayesdm_bandit4arm.txt",
            {"subject": 102, "columns": {"outcome": "gain"}},
            [0.8717, 1.966],
            -256.514,
        ),
        (
            "normal",
            "measurements/Howell1.csv",
            {"columns": {"value": "height"}},
            [138.264, 27.577],
            None,
        ),
        (
            "normal",
            "measurements/morley.csv",
            {"columns": {"value": "Speed"}},
            [852.4, 78.615],
            None,
        ),
        ("normal", "measurements/newcomb.txt", {}, [26.212, 10.664], None),
        *(
            (TUTORIAL, f"as-saved/{name}", {}, [0.0900], None)
            for name in (
                "r_write_table.txt",
                "left_right.csv",
                "zero_one.csv",
                "missed_trials.csv",
                "spreadsheet_de.csv",
            )
        ),
    ],
)
def test_the_mle_matches_a_grid_search(shared, model, file, options, estimates, log_likelihood):
    rows = mcparity.fit(model, shared / file, method="mle", **options).estimates
    assert [row.estimate for row in rows] == pytest.approx(estimates, abs=6e-4)
    if log_likelihood:
        assert rows[0].log_likelihood == pytest.approx(log_likelihood, abs=6e-4)


@pytest.mark.parametrize(
    ("subject", "mean", "sd"), [(5038, 0.01504, 0.00239), (5035, 0.7898, 0.0179)]
)
@pytest.mark.slow
def test_the_posterior_is_in_the_true_mode(shared, subject, mean, sd):
    """At ESS 8,000, 0.05 sd is 4.5 standard errors."""
    path = shared / "trials/hbayesdm_reversal.txt"
    (row,) = mcparity.fit(TUTORIAL, path, method="mcmc", subject=subject).estimates
    assert (row.estimate, row.sd) == pytest.approx((mean, sd), abs=0.05 * sd)
    (run,) = mcparity.validate(TUTORIAL, "independence", data=path, subject=subject).runs
    assert run.verdict == "pass"
    assert run.parameters["learning_rate"].reference_mean == pytest.approx(mean, abs=0.005 * sd)


def test_a_ridge_has_no_mle(shared):
    path = shared / "trials/hddm_pairs.csv"
    fit = mcparity.fit("bandit[initial_value=0.5]", path, columns={"block": "cond"}, subject=42)
    assert "No MLE exists" in fit.remarks["42"][0]


@pytest.mark.parametrize(
    ("model", "file", "message"),
    [
        ("bandit", "trials/hbayesdm_bandit4arm.txt", "subjID, gain, loss, choice"),
        ("bandit", "trials/rlssm_no_choice_column.csv", "no choice and no outcome"),
        ("bandit", "as-saved/missing_code.csv", "line 14"),
        ("normal", "measurements/Howell1.csv", "height, weight, age, male"),
    ],
)
def test_an_ambiguous_file_gets_a_message(shared, model, file, message):
    with pytest.raises(mcparity.InputError, match=message):
        mcparity.fit(model, shared / file)


SUBJECT_ESTIMATES = [0.398, 3.47, 0.488, 2.78]
TIMEOUT_ESTIMATES = [0.228, 5.59]


@pytest.mark.parametrize(
    ("name", "estimates", "is_read_by_default"),
    [
        ("pooled_subjects", SUBJECT_ESTIMATES, True),
        ("keys_differ_by_subject", SUBJECT_ESTIMATES, True),
        ("new_pair_each_block", [0.548, 0.867], True),
        ("running_total", [0.426, 3.48], True),
        ("timeout_word", TIMEOUT_ESTIMATES, True),
        ("timeout_2_in_01", TIMEOUT_ESTIMATES, False),
        ("timeout_zero_penalised", TIMEOUT_ESTIMATES, False),
        ("pair_column_ignored", [0.302, 3.18], False),
        ("response_is_side", [0.365, 3.27], False),
        ("missing_code_in_outcome", [0.465, 2.78], False),
    ],
)
def test_a_study_is_read_by_default_or_with_the_first_suggested_option(
    shared, cli, name, estimates, is_read_by_default
):
    arguments = [shared.parent / "faults/trials" / f"{name}.csv", "--method", "mle", "--json"]
    result = cli("fit", "bandit", *arguments)
    assert (result.code == 0) == is_read_by_default
    if not is_read_by_default:
        suggestion = re.search(r"Pass (bandit\S+|--column \S+)", result.err)[1].split()
        if suggestion[0] == "--column":
            suggestion.insert(0, "bandit")
        result = cli("fit", *suggestion, *arguments)
    assert [row["estimate"] for row in json.loads(result.out)] == pytest.approx(estimates, rel=3e-3)


@pytest.mark.parametrize(
    ("name", "estimates", "is_read_by_default"),
    [
        ("payoff_column_as_option", [0.404, 4.75], True),
        ("points_1_to_100", [0.296, 0.093], True),
        ("forced_trials", [0.325, 4.87], True),
        ("offer_and_image_columns", [0.244, 4.90], True),
        ("greedy_subject", [math.nan, math.nan], True),
        ("pairs_equal", [0.375, 5.02], False),
        ("pairs_unequal", [0.224, 5.46], False),
        ("reversal_blocks", [0.315, 4.89], False),
        ("payoff_columns_suggested", [0.303, 4.23], False),
        ("chose_left", [0.244, 4.90], False),
    ],
)
def test_a_layout_is_read_by_default_or_with_the_advised_options(
    shared, cli, name, estimates, is_read_by_default
):
    arguments = [shared.parent / "faults/trials" / f"{name}.csv", "--method", "mle", "--json"]
    result = cli("fit", "bandit", *arguments)
    if not is_read_by_default:
        advice = re.search(r"Pass (.*) to read", " ".join(result.err.split()))[1]
        result = cli("fit", "bandit", *arguments, *shlex.split(advice))
    assert result.code == 0
    fitted = [row["estimate"] or math.nan for row in json.loads(result.out)]
    assert fitted == pytest.approx(estimates, rel=4e-3, nan_ok=True)
