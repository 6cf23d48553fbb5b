"""JSON records as jsPsych saves them, and the rows that `--where` selects."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcparity import InputError
from mcparity.io.tables.reader import load_table
from mcparity.models.catalog import get_family
from mcparity.studies.readers.data_source import DataSource
from mcparity.studies.readers.row_filter import select_rows

ENCODERS = {
    "array": json.dumps,
    "indented": lambda records: json.dumps(records, indent=2),
    "wrapped": lambda records: json.dumps({"version": 7, "trials": records}),
    "lines": lambda records: "\n".join(map(json.dumps, records)),
    "batches": lambda records: json.dumps(records[:2]) + "\n" + json.dumps(records[2:]),
}


def read_subjects(source, **arguments):
    return DataSource(source, **arguments).read_subjects(get_family("bandit"), {})[1].data


def create_screens(trials):
    """Return jsPsych's records of an instruction, a fixation and choice per trial, and a survey."""
    screens = [{"trial_type": "instructions", "view_history": [{"page_index": 0}] * 20}]
    for index, (choice, outcome) in enumerate(trials):
        screens.append({"trial_type": "html-keyboard-response", "response": None})
        screens.append(
            {"trial_type": "html-keyboard-response", "response": "f", "stimulus": '<a b="c">'}
            | {"block": 1, "trial": index, "choice": choice, "reward": outcome}
        )
    screens.append({"trial_type": "survey-text", "response": {"Q0": "fine"}, "choice": "none"})
    return [s | {"trial_index": i, "time_elapsed": 9 * i} for i, s in enumerate(screens)]


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(0, 1), st.sampled_from([-1, 0, 0.25, 1e-7])), min_size=1),
    st.sampled_from(list(ENCODERS)),
)
def test_every_json_layout_gives_the_trials_among_the_other_screens(tmp_path, trials, layout):
    path = tmp_path / "data.json"
    path.write_text(ENCODERS[layout](create_screens(trials)))
    (subject,) = read_subjects(path, columns={"outcome": "reward"}).values()
    assert subject.outcomes.tolist() == [outcome for _, outcome in trials]
    assert [subject.arms[arm] for arm in subject.choices] == [str(c) for c, _ in trials]


def test_a_list_in_a_record_becomes_columns(tmp_path):
    path = tmp_path / "data.json"
    path.write_text('[{"stimuli": ["a.png", "b.png"], "id": 12345678901234567890}]')
    table = load_table(path)
    assert table.names == ("stimuli_1", "stimuli_2", "id")
    assert table.cells.iloc[0].tolist() == ["a.png", "b.png", "12345678901234567890"]


def test_the_json_files_of_a_directory_count_only_without_other_tables(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.json").write_text(json.dumps(create_screens([(0, 1), (1, 0)])))
    assert list(read_subjects(tmp_path)) == ["a", "b"]
    (tmp_path / "c.csv").write_text("choice,outcome\n1,1\n2,0\n")
    assert list(read_subjects(tmp_path)) == ["c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"choice": 1, "outc', "line 1, column 16: invalid JSON"),
        ("[1, 2]", "not an array of records"),
        ("[]", "no records"),
        ('{"a": [{"x": 1}], "b": [{"x": 2}]}', "records under a, b"),
        ('{"choice": [1, 2], "outcome": [1]}', "differ in length"),
        ('[{"choice": 1, "outcome": 1}, {"choice": 2, "outcome": "1x"}]', "record 2"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_json_is_refused_with_the_cause(tmp_path, text, message):
    path = tmp_path / "data.json"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_subjects(path)


@given(st.lists(st.tuples(st.sampled_from(["Main", "practice", "a,b"]), st.integers(1, 3))))
def test_where_keeps_exactly_the_matching_rows(rows):
    rows = [("Main", 1), ("a,b", 2), *rows]
    table = load_table(pd.DataFrame(rows, columns=["Phase", "day"]).astype({"day": float}))
    selected = select_rows(table, {"phase": ["main", "a,b"], "day": "1,2"})
    expected = [i for i, (phase, day) in enumerate(rows, 1) if phase != "practice" and day < 3]
    assert selected.cells.index.tolist() == expected


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"phse": "a"}, 'Did you mean "phase"'),
        ({"phase": "mian"}, 'Did you mean "main"'),
        ({"phase": "main", "day": 2}, "no row where"),
        ("phase=main", "as a mapping"),
    ],
)
def test_where_names_a_condition_that_matches_nothing(conditions, message):
    table = load_table({"phase": ["main", "test"], "day": [1, 2]})
    with pytest.raises(InputError, match=message):
        select_rows(table, conditions)


def test_where_repeats_on_the_command_line(cli, tmp_path):
    path = tmp_path / "d.csv"
    path.write_text("day,value\n1,1\n2,50\n3,3\n1,2\n")
    arguments = ("fit", "normal", path, "--method", "mle", "--json")
    result = cli(*arguments, "--where", "day=1", "--where", "day=3")
    assert json.loads(result.out)[0]["estimate"] == pytest.approx(2)
    assert 'Kept the 3 of 4 rows where "day" is 1 or 3.' in result.err
    assert "COLUMN=VALUE" in cli(*arguments, "--where", "day!=2").err
