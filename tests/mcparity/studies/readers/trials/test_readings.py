"""The search over a table's readings, on layouts whose structure is known.

The tasks have reversals and 400 trials, so a true reading leads by tens of log units, and its
absence trails by as many. A wrong decision has a probability far below 1e-3 in any test.
"""

import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

import mcparity
from benchmarks.study_files import parse_advice
from mcparity.models.catalog import get_family
from mcparity.studies.readers.data_source import DataSource

TRIAL_COUNT = 400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run_learner(rng, contexts=None, offered=None, is_forced=None, scale=1, initial_value=0.0):
    """Simulate options 0 to 3, whose payoffs reverse every 20 trials and differ by context."""
    contexts = np.zeros(TRIAL_COUNT, int) if contexts is None else contexts
    offered = np.tile([0, 1], (TRIAL_COUNT, 1)) if offered is None else offered
    is_forced = np.zeros(TRIAL_COUNT, bool) if is_forced is None else is_forced
    values = np.full((contexts.max() + 1, 4), initial_value)
    rows = []
    for trial, (context, options) in enumerate(zip(contexts, offered, strict=True)):
        logits = 6 / scale * values[context, options] * ~is_forced[trial]
        choice = rng.choice(options, p=np.exp(log_softmax(logits)))
        is_best = (choice + context + trial // 20) % 2
        outcome = initial_value + scale * (rng.random() < 0.15 + 0.7 * is_best)
        if initial_value:
            outcome += rng.integers(10) - scale / 2
        values[context, choice] += 0.4 * (outcome - values[context, choice])
        rows.append((choice, outcome))
    return pd.DataFrame(rows, columns=["choice", "outcome"])


def read_trials(table, model_options=None, **arguments):
    source = DataSource(table, **arguments)
    (trials,) = source.read_subjects(get_family("bandit"), model_options or {})[1].data.values()
    return trials


def get_refusal(table, **arguments):
    with pytest.raises(mcparity.InputError) as error:
        read_trials(table, **arguments)
    return str(error.value)


def read_as_advised(table, **arguments):
    advice = parse_advice(get_refusal(table, **arguments))
    advice["columns"] = arguments.get("columns", {}) | advice["columns"]
    return read_trials(table, **advice)


def draw_offers(rng):
    return rng.permuted(np.tile(np.arange(4), (TRIAL_COUNT, 1)), axis=1)[:, :2]


@pytest.mark.parametrize("name", ["pair", "Typ", "it's $(a pair)"])
@pytest.mark.parametrize("probability", [0.5, 0.75])
def test_interleaved_pairs_are_split_whatever_their_name_and_balance(rng, name, probability):
    contexts = 1 * (rng.random(TRIAL_COUNT) < probability)
    table = run_learner(rng, contexts).assign(**{name: contexts})
    assert read_as_advised(table).blocks.tolist() == pd.factorize(contexts)[0].tolist()


@pytest.mark.parametrize("name", ["pair", "Typ"])
def test_a_column_that_the_learner_ignored_splits_nothing(rng, name):
    table = run_learner(rng).assign(**{name: rng.integers(2, size=TRIAL_COUNT)})
    assert not read_trials(table).blocks.any()


def test_pairs_with_options_of_their_own_are_split_though_the_choice_determines_them(rng):
    contexts = rng.integers(2, size=TRIAL_COUNT)
    table = run_learner(rng, contexts)
    table = table.assign(choice=np.array(list("ABCD"))[2 * contexts + table.choice], Typ=contexts)
    assert read_as_advised(table).offered.tolist() == [[2 * c, 2 * c + 1] for c in contexts]


@pytest.mark.parametrize("is_reset", [True, False])
def test_blocks_reset_the_values_only_if_the_choices_agree(rng, is_reset):
    blocks = np.arange(TRIAL_COUNT) // 10
    table = run_learner(rng, 2 * blocks * is_reset).assign(block=blocks)
    read = read_trials if is_reset else read_as_advised
    assert len(np.unique(read(table).blocks)) == (40 if is_reset else 1)


def test_what_the_user_states_holds_against_the_choices(rng):
    contexts = rng.integers(2, size=TRIAL_COUNT)
    pairs = run_learner(rng, contexts).assign(pair=contexts)
    for columns in ({"block": ""}, {"ignore": "pair"}):
        assert not read_trials(pairs, columns=columns).blocks.any()
    indices = np.arange(TRIAL_COUNT)
    carried = run_learner(rng).assign(block=indices // 10, trial=indices % 10)
    assert read_trials(carried, columns={"block": "block"}).blocks.max() == 39
    unblocked = read_trials(carried, columns={"block": ""})
    assert unblocked.choices.tolist() == carried.choice.tolist()
    assert not unblocked.blocks.any()


def test_the_second_option_of_a_refusal_keeps_the_default_reading(rng):
    contexts = rng.integers(2, size=TRIAL_COUNT)
    table = run_learner(rng, contexts).assign(pair=contexts, code=contexts + 7)
    option = get_refusal(table).partition("If that is wrong, pass ")[2].removesuffix(".")
    assert shlex.split(option) == ["--column", "ignore=pair,code"]
    assert not read_trials(table, columns={"ignore": "pair,code"}).blocks.any()


@pytest.mark.parametrize(
    ("name", "labels", "read"),
    [
        ("trial_type", ["free", "forced", "forced"], read_trials),
        ("is_forced", [False, True, True], read_trials),
        ("free", [1, 0, 0], read_as_advised),
        ("kind", ["both", "left_only", "right_only"], read_as_advised),
        ("cue", ["", "L", "R"], read_as_advised),
    ],
)
def test_forced_trials_are_found_under_any_coding(rng, name, labels, read):
    is_forced = rng.random(TRIAL_COUNT) < 0.35
    table = run_learner(rng, is_forced=is_forced)
    table[name] = np.array(labels)[is_forced * (1 + table.choice)]
    trials = read(table)
    assert trials.is_free.tolist() == (~is_forced).tolist()
    assert trials.outcomes.tolist() == table.outcome.tolist()


def test_forced_trials_update_the_values_and_are_not_scored(rng):
    is_forced = rng.random(TRIAL_COUNT) < 0.3
    table = run_learner(rng, is_forced=is_forced).assign(kind=np.where(is_forced, "b", "a"))
    fit = mcparity.fit("bandit", table, method="mle", columns={"forced": "kind"}, recode={"b": 1})
    rate, temperature = (row.estimate for row in fit.estimates)
    values = np.zeros(2)
    log_likelihood = 0.0
    for choice, outcome, kind in table.itertuples(index=False):
        log_likelihood += log_softmax(temperature * values)[choice] * (kind == "a")
        values[choice] += rate * (outcome - values[choice])
    free_count = (~is_forced).sum()
    row = fit.estimates[0]
    assert (row.n, row.log_likelihood) == (free_count, pytest.approx(log_likelihood))
    assert row.bic == pytest.approx(2 * np.log(free_count) - 2 * log_likelihood)
    assert fit.trials.forced.tolist() == is_forced.tolist()
    assert f"forced trials ({is_forced.sum()}) are learned from but not scored" in fit.notes[1]


@pytest.mark.parametrize(
    ("labels", "message"), [([1, 2], "--recode LABEL=1"), ([1, 1], "every trial as forced")]
)
def test_a_forced_column_must_mark_some_trials_but_not_all(rng, labels, message):
    table = run_learner(rng).assign(kind=np.tile(labels, TRIAL_COUNT // 2))
    assert message in get_refusal(table, columns={"forced": "kind"})


def test_one_message_gives_every_option_that_the_file_needs(rng):
    contexts = rng.integers(2, size=TRIAL_COUNT)
    is_forced = rng.random(TRIAL_COUNT) < 0.35
    table = run_learner(rng, contexts, is_forced=is_forced).assign(pair=contexts, free=~is_forced)
    trials = read_as_advised(table)
    assert (trials.blocks.max(), trials.is_free.tolist()) == (1, (~is_forced).tolist())


def test_columns_that_are_computed_from_the_choices_are_not_structure(rng):
    table = run_learner(rng)
    table = table.assign(
        chosen_stim=table.choice + 5,
        other_stim=6 - table.choice,
        correct=(table.choice + table.index // 20) % 2,
        switched=table.choice.diff().ne(0),
        previous=table.choice.shift(),
    )
    trials = read_trials(table)
    assert (trials.offered, trials.blocks.max()) == (None, 0)


def create_offer_table(rng):
    """Return a table with the offers, their images and their payoffs, and the offers themselves."""
    offered = draw_offers(rng)
    table = run_learner(rng, offered=offered)
    for position, side in enumerate(["left", "right"]):
        is_chosen = offered[:, position] == table.choice
        table[f"{side}_payoff"] = table.outcome.where(is_chosen, rng.integers(2, size=TRIAL_COUNT))
        table[f"{side}_offer"] = offered[:, position]
        table[f"{side}_image"] = [f"{option + 5}.jpg" for option in offered[:, position]]
    return table, offered


def test_only_the_columns_that_the_choices_name_are_offered(rng):
    table, offered = create_offer_table(rng)
    assert read_trials(table).offered.tolist() == offered.tolist()


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("response", ["left", "right"]),
        ("response", [74, 70]),
        ("resp", [1, 0]),
        ("chose_left", [1, 0]),
    ],
)
def test_sides_are_mapped_to_the_options_that_explain_them(rng, name, labels):
    table, offered = create_offer_table(rng)
    choices = table.pop("choice")
    table[name] = np.array(labels)[1 * (offered[:, 1] == choices)]
    trials = read_as_advised(table)
    assert trials.choices.tolist() == choices.tolist()
    assert trials.outcomes.tolist() == table.outcome.tolist()


@pytest.mark.parametrize("spelling", ["{:.2E}", "{:.1f}", "0{}", None])
def test_a_label_is_the_same_in_any_spelling_of_its_number(rng, spelling):
    table, offered = create_offer_table(rng)
    table = table.astype(str)
    label = chr(0xFF10 + offered[5, 0])  # A full-width digit.
    table.loc[5, "left_offer"] = spelling.format(offered[5, 0]) if spelling else label
    assert read_trials(table).offered.tolist() == offered.tolist()


@pytest.mark.parametrize("cell", ["", "#DIV/0!", "same"])
def test_an_invalid_offer_is_reported_and_does_not_hide_the_sides(rng, cell):
    table, offered = create_offer_table(rng)
    table["response"] = np.where(offered[:, 0] == table.pop("choice"), "left", "right")
    table = table.filter(regex="offer|outcome|response").astype(str)
    row = table.index[table.response == "left"][0]
    table.loc[row, "left_offer"] = table.right_offer[row] if cell == "same" else cell
    assert f"line {row + 1}:" in get_refusal(table, **parse_advice(get_refusal(table)))


def test_a_label_in_advice_is_quoted_for_the_shell_and_works(rng):
    table = run_learner(rng).astype(str)
    table.loc[7, "choice"] = "$(no key) here"
    spec = shlex.split(get_refusal(table).partition("Pass ")[2])[0]
    assert mcparity.fit(spec, table, method="mle").estimates[0].n == TRIAL_COUNT - 1


@pytest.mark.parametrize("name", ["stim_left", "Lage"])
def test_a_column_that_swaps_two_options_does_not_split_their_values(rng, name):
    table = run_learner(rng)
    is_swapped = rng.integers(2, size=TRIAL_COUNT)
    sides = table.assign(choice=np.array(["L", "R"])[table.choice ^ is_swapped])
    trials = read_as_advised(sides.assign(**{name: is_swapped}))
    assert (trials.choices.tolist(), trials.blocks.max()) == (table.choice.tolist(), 0)


def test_an_indicator_column_means_the_side_in_its_name(rng):
    table, offered = create_offer_table(rng)
    choices = table.pop("choice")
    table["chose_left"] = 1 * (offered[:, 0] == choices)
    for names in ("left_offer,right_offer", "right_offer,left_offer"):
        assert read_trials(table, columns={"offered": names}).choices.tolist() == choices.tolist()


def test_each_position_may_have_an_outcome_column(rng):
    table, _ = create_offer_table(rng)
    outcomes = table.pop("outcome")
    trials = read_trials(table, columns={"outcome": "right_payoff,left_payoff"})
    assert trials.outcomes.tolist() == outcomes.tolist()


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(0, 1), st.integers(-5, 5), st.integers(-5, 5)), min_size=1),
    st.sampled_from([("left", "right"), ("A", "B"), ("1", "2"), ("0", "1")]),
    st.booleans(),
)
def test_the_outcome_comes_from_the_column_of_the_chosen_option(rows, labels, is_reversed):
    names = [f"reward_{label}" for label in labels]
    table = pd.DataFrame(rows, columns=["choice", *names])
    expected = [row[1 + row[0]] for row in rows]
    table["choice"] = np.array(labels)[table.choice]
    columns = {"outcome": names[::-1] if is_reversed else names}
    assert read_trials(table, columns=columns).outcomes.tolist() == expected


@pytest.mark.parametrize("initial_value", [0.0, 50.0])
def test_values_start_at_the_mean_payoff_only_if_that_fits_better(rng, initial_value):
    blocks = 2 * (np.arange(TRIAL_COUNT) // 20)
    table = run_learner(rng, blocks, scale=80, initial_value=initial_value).assign(block=blocks)
    table["outcome"] += 1  # No payoff is 0.
    expected = initial_value and table.groupby("choice").outcome.mean().mean()
    assert read_trials(table).initial_value == pytest.approx(expected)


def test_a_study_with_only_forced_trials_of_one_subject_fits_the_others(rng):
    table = run_learner(rng).assign(subject=np.arange(TRIAL_COUNT) // 390)
    table["forced"] = table.subject
    fit = mcparity.fit("bandit", table, method="mle", columns={"forced": "forced"})
    assert "only forced trials" in fit.remarks["1"][0]
    assert (fit.exit_code, fit.estimates[0].n) == (3, 390)
