"""Varied study layouts. Each gives the clean file's estimates, or an error names the option."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcparity
from mcparity.models.bandit.learner import Learner
from mcparity.models.bandit.trials import Trials
from mcparity.models.catalog import get_family

TRUTH = {"learning_rate": 0.35, "inverse_temperature": 4}
REVERSALS = "bernoulli(0.8) bernoulli(0.2) switch(20)"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_study(subjects=3, seed=0, size=80):
    table = mcparity.simulate(
        "bandit", TRUTH, subjects=subjects, size=size, payoffs=REVERSALS, seed=seed
    )
    return table[[name for name in table if not name.startswith("true_")]].astype(int)


def fit_mle(data, model="bandit", **options):
    return mcparity.fit(model, data, method="mle", **options)


def fit_estimates(data, model="bandit", **options):
    return [row.estimate for row in fit_mle(data, model, **options).estimates]


def fit_baseline(data):
    """Return the estimates for `data`, wrapped for approximate comparison."""
    return pytest.approx(fit_estimates(data), rel=1e-3, nan_ok=True)


def fit_with_suggested_option(data, model="bandit", **options):
    """Return the estimates after applying the first option that the InputError suggests."""
    with pytest.raises(mcparity.InputError) as error:
        fit_mle(data, model, **options)
    arguments = shlex.split(re.search(r"Pass ((?:--\w+ \S+ )+|\w+\[\S+)", str(error.value))[1])
    if len(arguments) == 1:
        model = arguments[0]
    for flag, pair in zip(arguments[::2], arguments[1::2], strict=False):
        key, value = pair.split("=")
        if flag == "--column":
            options.setdefault("columns", {})[key] = value
        else:
            options.setdefault("recode", {})[key] = float(value)
    return fit_estimates(data, model, **options)


@pytest.mark.parametrize("trial", ["trial", "Durchgang", None])
@pytest.mark.parametrize("labels", [[1, 2, 3], ["A7x", "b22", "zz9"]], ids=["numbers", "codes"])
def test_subjects_under_any_column_name_are_not_pooled(trial, labels):
    clean = simulate_study()
    pooled = clean.assign(subject=np.repeat(labels, 80)).rename(columns={"subject": "Maus"})
    pooled = pooled.rename(columns={"trial": trial}) if trial else pooled.drop(columns="trial")
    assert fit_with_suggested_option(pooled) == fit_baseline(clean)


@pytest.mark.parametrize(
    "extra_columns", [["trial"], ["Lauf"], ["Lauf", "trial"], ["essai"]], ids=str
)
def test_blocks_are_found_from_a_column_or_from_a_counter_that_restarts(extra_columns):
    clean = simulate_study(4).rename(columns={"subject": "block"})
    clean = clean.assign(subject=(clean.block + 1) // 2, block=2 - clean.block % 2)
    hidden = clean.assign(Lauf=clean.block, essai=clean.trial)[
        ["subject", "choice", "outcome", *extra_columns]
    ]
    assert fit_with_suggested_option(hidden) == fit_baseline(clean)


def simulate_interleaved_pairs(rng):
    pairs = simulate_study(3).rename(columns={"subject": "block"})
    sort_keys = pairs.trial + rng.random(len(pairs))
    return pairs.iloc[np.argsort(sort_keys)].drop(columns="trial").reset_index(drop=True)


def test_interleaved_pairs_under_any_name_are_not_learned_as_one(rng):
    clean = simulate_interleaved_pairs(rng)
    clean["choice"] = np.where(clean.block == 2, 3 - clean.choice, clean.choice)
    assert fit_with_suggested_option(clean.rename(columns={"block": "Typ"})) == fit_baseline(clean)


def test_choices_that_name_the_offered_options_are_read_by_default(rng):
    clean = simulate_interleaved_pairs(rng)
    pair = np.array([["A", "B"], ["C", "D"], ["E", "F"]])[clean.block - 1]
    named = pd.DataFrame(
        {"choice": pair[np.arange(len(pair)), clean.choice - 1], "outcome": clean.outcome}
    )
    shown = rng.permuted(pair, axis=1)
    for offered in (
        {"paire": ["".join(p) for p in pair]},
        {"un": shown[:, 0], "deux": shown[:, 1]},
    ):
        assert fit_estimates(named.assign(**offered)) == fit_baseline(clean)


@pytest.mark.parametrize(
    ("keys", "stimuli", "options"),
    [
        (["links", "rechts"], ["cat.png", "dog.png"], {}),
        ([0, 1], [11, 12], {}),
        (["L", "R"], ["A", "B"], {}),
        (["f", "j"], ["A", "B"], {"recode": {"f": 1, "j": 2}}),
        ([1, 2], [1, 2], {"columns": {"side": "response"}}),
    ],
    ids=str,
)
def test_a_side_is_not_taken_for_an_option(rng, keys, stimuli, options):
    clean = simulate_study()
    swapped = rng.integers(2, size=240)
    sides = clean.drop(columns="choice").assign(
        bild_links=np.array(stimuli)[swapped],
        bild_rechts=np.array(stimuli)[1 - swapped],
        response=np.array(keys)[(clean.choice - 1) ^ swapped],
    )
    offered = {"offered": "bild_links,bild_rechts"}
    with pytest.raises(mcparity.InputError, match="--column offered=bild_links,bild_rechts"):
        fit_mle(sides)
    if options:
        with pytest.raises(
            mcparity.InputError, match=r"--recode [fj]=PLACE|--column side=response"
        ):
            fit_mle(sides, columns=offered)
    named = options | {"columns": offered | options.get("columns", {})}
    assert fit_estimates(sides, **named) == fit_baseline(clean)


@pytest.mark.slow
def test_any_two_of_several_options_keep_their_values_and_match_pymc(rng):
    learner = Learner({"learning_rate": 0.3, "inverse_temperature": 3.0}, 4)
    rows = []
    for _ in range(150):
        offered = rng.permutation(4)[: rng.choice([1, 2, 2, 2])].tolist()
        choice = int(rng.choice(4, p=learner.compute_probabilities(0, offered)))
        outcome = float(rng.random() < 0.2 * (choice + 1))
        learner.update_value(0, choice, outcome)
        labels = ["wxyz"[arm] for arm in offered]
        if len(labels) == 1:
            labels.append("")
        rows.append([*labels, "wxyz"[choice], outcome])
    data = pd.DataFrame(rows, columns=["a", "b", "choice", "reward"])
    result = fit_mle(data, columns={"offered": ["a", "b"]})
    probabilities = [row[f"probability_{row.choice}"] for _, row in result.trials.iterrows()]
    assert np.log(probabilities).sum() == pytest.approx(result.estimates[0].log_likelihood)
    assert mcparity.validate("bandit", "independence", data=data, columns={"offered": "a,b"}).passed


def test_choice_labels_are_resolved_per_subject():
    clean = simulate_study()

    def relabel_choices(labels):
        return clean.assign(choice=np.array(labels)[clean.subject - 1, clean.choice - 1])

    disjoint = relabel_choices([[3, 4], [7, 8], [11, 12]])
    assert fit_estimates(disjoint) == fit_baseline(clean)
    overlapping = relabel_choices([["a", "b"], ["a", "c"], ["b", "c"]])
    assert fit_with_suggested_option(overlapping) == fit_baseline(clean)


@pytest.mark.parametrize(
    ("label", "outcome", "count"), [("zu_spaet", 0, 9), (3, 0, 9), (0, -1, 9), ("l1", 1, 1)]
)
def test_a_timeout_code_or_a_typo_is_not_a_third_arm(rng, label, outcome, count):
    clean = simulate_study(1, size=60).drop(columns="trial")
    rows = pd.DataFrame({"choice": label, "outcome": outcome}, rng.integers(59, size=count) + 0.5)
    assert fit_with_suggested_option(pd.concat([clean, rows]).sort_index()) == fit_baseline(clean)


def test_a_code_for_a_missed_choice_does_not_drop_outcomes_of_that_value():
    clean = simulate_study()
    for code, outcomes in ((0, clean.outcome), (-1, 2 * clean.outcome - 1)):
        data = clean.assign(outcome=outcomes)
        assert fit_mle(data, f"bandit[missing={code}]").table.n.tolist() == [80] * 6


def test_outcomes_may_be_words_gains_and_losses_or_a_total():
    clean = simulate_study()
    text_coded = clean.assign(
        outcome=np.array(["Loss", "WIN"])[clean.outcome],
        choice=np.array(["x", "y"])[clean.choice - 1],
    )
    assert fit_with_suggested_option(text_coded) == fit_baseline(clean)
    signed = clean.assign(outcome=2 * clean.outcome - 1)
    without_outcome = clean.drop(columns="outcome")
    split = without_outcome.assign(
        gain=clean.outcome.where(clean.outcome > 0), loss=1 - clean.outcome
    )
    assert fit_with_suggested_option(split, columns={"outcome": "gain+loss"}) == fit_baseline(
        signed
    )
    totals = without_outcome.assign(points=signed.outcome.groupby(clean.subject).cumsum())
    assert fit_with_suggested_option(totals) == fit_baseline(signed)
    with_increments = totals.assign(points=totals.points + 100, Gewinn=signed.outcome)
    assert fit_estimates(with_increments) == fit_baseline(signed)


@pytest.mark.parametrize("subjects", [1, 6])
@pytest.mark.parametrize("seed", range(6))
def test_irrelevant_columns_are_accepted_and_listed(seed, subjects):
    rng = np.random.default_rng(seed)
    clean = simulate_study(subjects, seed)
    size = len(clean)
    best = 1 + (clean.trial - 1) // 20 % 2
    seconds = (4 * clean.trial + rng.random(size)).round(2)
    extras = {
        "rt": rng.integers(300, 900, size),
        "onset": seconds,
        "clock": [f"10:{int(s // 60):02}" for s in seconds],
        "notes": np.where(rng.random(size) < 0.05, "sneezed", ""),
        "iti": rng.choice([500, 1000, 1500], size),
        "best": best,
        "p_left": np.where(best == 1, 0.8, 0.2),
        "p_right": np.where(best == 1, 0.2, 0.8),
        "correct": (clean.choice == best) * 1,
        "switched": (clean.choice.diff() != 0) * 1,
        "key": np.array(["f", "j"])[clean.choice - 1],
        "unchosen": 3 - clean.choice,
        "paid_left": np.where(clean.choice == 1, clean.outcome, 1 - clean.outcome),
        "paid_right": np.where(clean.choice == 2, clean.outcome, 1 - clean.outcome),
        "score": clean.outcome.cumsum(),
        "since_reversal": clean.trial.groupby(best.diff().ne(0).cumsum()).cumcount(),
        "age": 30,
    }
    result = fit_mle(clean.assign(**extras))
    assert [row.estimate for row in result.estimates] == fit_baseline(clean)
    assert f"Not used: {', '.join(extras)}." in result.notes[0]


def test_a_directory_a_pattern_and_a_list_give_a_subject_for_each_file(tmp_path):
    clean = simulate_study()
    for subject, rows in clean.groupby("subject"):
        subject_table = rows.drop(columns="subject").rename(
            columns=str.upper if subject == 2 else str
        )
        subject_table.iloc[:, ::-1].to_csv(
            tmp_path / f"s{subject}.csv", sep=",;\t"[subject - 1], index=False
        )
    (tmp_path / "README.txt").write_text("Three people.")
    for source in (tmp_path, str(tmp_path / "s*.csv"), sorted(tmp_path.glob("*.csv"))):
        result = fit_mle(source)
        assert [row.estimate for row in result.estimates] == fit_baseline(clean)
        assert list(result.table.subject.unique()) == ["s1", "s2", "s3"]
    (tmp_path / "s4.csv").write_text("trial,choice,outcome\n1,1,0\n2,2,oops\n3,1,1\n")
    with pytest.raises(mcparity.InputError, match=r"s4\.csv, line 3"):
        fit_mle(tmp_path)
    (tmp_path / "s4.csv").write_text("trial,wahl,outcome\n1,1,0\n")
    with pytest.raises(mcparity.InputError, match=r's4\.csv has no column "choice"'):
        fit_mle(tmp_path)


def test_exported_trials_join_back_to_the_file(tmp_path):
    data = simulate_study(4).astype(str)
    data = data.assign(block=data.subject.map({"1": "01", "2": "b", "3": "01", "4": "b"}))
    data["subject"] = np.repeat(["007", "=x"], 160)
    data.loc[[1, 100], "choice"] = "NA"
    fit_mle(data, out=tmp_path, plots=False)
    exported = mcparity.load_report(tmp_path).trials.astype({"trial": str})
    joined = data.merge(exported, on=["subject", "block", "trial"], validate="1:1")
    assert len(joined) == len(data) - 2
    assert (joined.choice_x == joined.choice_y).all()
    unnumbered = fit_mle(data[:80].drop(columns="trial")).trials
    assert unnumbered.trial.tolist() == [1, *range(3, 81)]


def test_rows_that_start_with_a_hash_are_data_and_comments_are_counted(tmp_path):
    path = tmp_path / "d.csv"
    path.write_text("subject,value\n#1,1\n#1,2\n# recalibrated, 2 mm\n#2,5\n#2,7\n")
    result = fit_mle(path, "normal")
    assert [result.estimate("mu", "mle", s) for s in ("#1", "#2")] == pytest.approx([1.5, 6])
    assert "Left out 1 comment" in result.notes[1]


def test_measurements_of_several_animals_or_with_a_code_are_not_pooled():
    values = [1.0, 2, 4, 11, 12, 14]
    per_animal = fit_with_suggested_option({"Tier": list("aaabbb"), "value": values}, "normal")
    assert per_animal[::2] == pytest.approx([7 / 3, 37 / 3])
    without_code = fit_with_suggested_option({"value": [*values, -999]}, "normal")
    assert without_code[0] == pytest.approx(np.mean(values))


@pytest.mark.parametrize("is_reset_per_block", [True, False])
def test_a_cumulative_outcome_may_continue_or_reset_between_blocks(is_reset_per_block):
    clean = simulate_study().rename(columns={"subject": "block"})
    total = (clean.outcome.groupby(clean.block) if is_reset_per_block else clean.outcome).cumsum()
    assert fit_with_suggested_option(clean.assign(outcome=total)) == fit_baseline(clean)


def test_a_cumulative_outcome_over_interleaved_pairs_is_detected(rng):
    clean = simulate_interleaved_pairs(rng)
    result = fit_mle(clean.assign(won=clean.outcome, outcome=clean.outcome.cumsum()))
    assert [row.estimate for row in result.estimates] == fit_baseline(clean)


def test_a_minus_sign_before_a_column_name_negates_it():
    clean = simulate_study()
    result = fit_mle(clean.assign(outcome=-clean.outcome), columns={"outcome": "-outcome"})
    assert [row.estimate for row in result.estimates] == fit_baseline(clean)


def test_each_file_may_have_a_different_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text("n,value\n1,1.234\n2,2.345\n")
    (tmp_path / "b.csv").write_text("n;value\n1;1,234\n2;2,345\n")
    assert fit_mle(tmp_path, "normal").trials.value.tolist() == [1.234, 2.345] * 2


@given(st.integers(0, 10**6), st.integers(2, 6), st.floats(0.01, 0.99), st.floats(0, 8))
def test_the_density_with_offered_options_matches_the_learner(seed, arms, rate, temperature):
    rng = np.random.default_rng(seed)
    offered = rng.permuted(np.tile(np.arange(-1, arms), (30, 1)), axis=1)[:, :3]
    blocks = rng.integers(2, size=30)
    names = tuple("abcdef"[:arms])
    trials = Trials(offered.max(axis=1), rng.normal(size=30), blocks, names, ("1", "2"), offered)
    model = get_family("bandit").build_model(trials, {})
    point = np.array([rate, temperature])
    rows = model.tabulate_observations(point)
    probabilities = [rows[f"probability_{arm}"][t] for t, arm in enumerate(rows["choice"])]
    assert model.get_density("likelihood")(point[:, None])[0] == pytest.approx(
        np.log(probabilities).sum()
    )
    assert model.fit_fixed_preference() >= model.compute_chance_fit()


def test_a_numbered_arm_between_others_is_an_arm_even_if_it_never_paid():
    data = {"choice": [1, 2, 4, 3] + [1, 2, 4] * 20, "reward": [1, 0, 1, 0] + [1, 1, 0, 0] * 15}
    assert fit_mle(data).notes[0].endswith("Arms: 1, 2, 3, 4.")
