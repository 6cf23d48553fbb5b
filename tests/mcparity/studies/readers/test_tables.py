"""Data files in varied dialects, encodings and layouts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcparity import InputError
from mcparity.core import text_files
from mcparity.io.tables.reader import parse_text
from mcparity.models.catalog import get_family
from mcparity.studies.readers.data_source import READERS, DataSource

TRIALS = "trial,choice,outcome\n" + "".join(f"{t},{1 + t % 2},{t / 4}\n" for t in range(1, 61))


def read_study(model, text, columns=None, **options):
    return READERS[model](
        parse_text(text, "f.csv"), columns or {}, get_family(model).parse_options(options)
    )


@given(
    seed=st.integers(0, 1000),
    separator=st.sampled_from([",", ";", "\t", " ", "|", ", "]),
    labels=st.sampled_from([("1", "2"), ("0", "1"), ("0.0", "1.0"), ("Left", "right")]),
    header=st.sampled_from([("choice", "outcome"), ("RESPONSE", "Reward")]),
    above=st.sampled_from(["", "Learning task\n\n", "# a comment, with; marks\n", "Session 3\n"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoted=st.booleans(),
)
def test_every_dialect_and_encoding_gives_the_same_trials(
    tmp_path, seed, separator, labels, header, above, ending, encoding, quoted
):
    rng = np.random.default_rng(seed)
    choices = np.append([0, 1], rng.integers(2, size=28))
    outcomes = rng.normal(size=30).round(4)
    decimal_mark = "," if separator == ";" else "."
    rows = [
        (labels[c], str(o).replace(".", decimal_mark))
        for c, o in zip(choices, outcomes, strict=True)
    ]
    lines = [separator.join(f'"{c}"' if quoted else c for c in row) for row in (header, *rows)]
    lines.insert(9, "")
    path = tmp_path / "trials.txt"
    path.write_bytes((above + "\n".join(lines)).replace("\n", ending).encode(encoding))
    (trials,) = DataSource(path).read_subjects(get_family("bandit"), {})[1].data.values()
    assert trials.choices.tolist() == choices.tolist()
    assert trials.outcomes.tolist() == outcomes.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n2\n1200.25\n",
        "Height\n1,5\n2\n1200,25\n",
        "Heights in cm\nheight\n1.5\n\nNA\n2\n1200.25\n",
        'height\n1.5\n2\n"1,200.25"\n',
        "id;height\n1;1,5\n2;2\n3;1.200,25\n",
        "name,height\na,1.5\nb,2\nc,1200.25\nMean,401.25\n",
        "name,height\na,1.5\nname,height\nb,2\nc,1200.25\n",
        "# height\n1.5\n2\n1200.25\n",
        "name,height\na,1.5\nb,2\nMax,1200.25\n",
        "name,height\na,1.5\nb,2\nc,1200.25\nMean,401\nSD,692\nMax,1200\nMeasured at noon,\n",
        "name,height\nAnn,NaN\na,1.5\nb,2\nc,1200.25\n",
        "name,height\n,cm\na,1.5\nb,2\nc,1200.25\n",
        ",height\n0,1.5\n1,2\n2,1200.25\n",
    ],
)
def test_measurements_are_found_in_any_layout(text):
    assert read_study("normal", text).data["1"].tolist() == [1.5, 2, 1200.25]


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        ("normal", "a,b\n1,2\n3,4\n", "several numeric columns: a, b"),
        ("normal", "v\nabout 4.5\n1\n2\n3\n", 'line 2: v is "about 4.5"'),
        ("normal", "v\n#DIV/0!\n1\n2\n3\n", "line 2"),
        ("normal", "v\n1\ninf\n3\n", "line 3.*not finite"),
        ("normal", 'v\n"1,234"\n"2,345"\n', "thousands or decimals"),
        ("normal", "", "no rows of numbers"),
        ("bandit", "choice,gain\n1,2\n2,3\n", "no outcome column.*choice, gain"),
        ("bandit", "choice,response,outcome\n1,2,3\n2,1,3\n", "could be in choice, response"),
        ("bandit", TRIALS + "61,-999,1\n", 'line 62: choice is "-999"'),
        ("bandit", TRIALS + "61,3,1\n", r"line 62.*arms=3"),
        ("bandit", TRIALS + "61,0,0\n62,0,0\n63,0,0\n", r"missing=0"),
        ("bandit", TRIALS + "1,1,9\n", "line 62.*block=NAME"),
        ("bandit", TRIALS + "61,1,2,5\n", "line 62"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(model, text, message):
    with pytest.raises(InputError, match=message):
        read_study(model, text)


def test_missed_trials_are_skipped_and_counted():
    study = read_study("bandit", TRIALS + "61,NA,1\n62,,\n63,-999,0\n", missing=-999)
    assert len(study.data["1"]) == 60
    assert any("Skipped 3 missed trials" in note for note in study.notes)


def test_repeated_and_shuffled_rows_give_each_trial_once_and_in_order():
    header, *rows = TRIALS.splitlines()
    study = read_study("bandit", "\n".join([header, *rows[::-1], *rows]))
    assert study.data["1"].outcomes.tolist() == [t / 4 for t in range(1, 61)]


def test_text_choices_and_boolean_outcomes_are_read():
    study = read_study("bandit", "choice,reward\nleft,TRUE\nright,FALSE\nleft,TRUE\n")
    assert study.data["1"].outcomes.tolist() == [1, 0, 1]


def test_an_arm_that_nobody_chose_is_still_an_arm():
    assert read_study("bandit", "choice,outcome\n2,1\n2,0\n").data["1"].arms == ("1", "2")
    assert len(read_study("bandit", TRIALS, arms=4).data["1"].arms) == 4


def test_a_workbook_and_utf8_names_are_read(tmp_path):
    frame = pd.DataFrame({"subject": ["Zoë"] * 2 + ["Zoé"] * 2, "value": [1.5, 2, 3, 4]})
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    frame.to_csv(tmp_path / "a.csv", index=False)
    for name in ("a.xlsx", "a.csv"):
        data = DataSource(tmp_path / name).read_subjects(get_family("normal"), {})[1].data
        assert {s: v.tolist() for s, v in data.items()} == {"Zoë": [1.5, 2], "Zoé": [3, 4]}


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(text_files, "MAX_ROWS", 50)
    with pytest.raises(InputError, match="over the limit"):
        read_study("bandit", TRIALS)


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("8.97,11.37\n1.52,13.6\n2.5,3.25\n", ["2.5", "3.25"]),
        ("key rt\nleft 0,52\nright 0,61\nleft 0,48\n", ["left", "0,48"]),
        ("value\n1 234,5\n1 301,25\n1 188,75\n", ["1 188,75"]),
        ("time,rt\n2020-01-02 10:15,3\n2020-01-02 10:16,4\n", ["2020-01-02 10:16", "4"]),
    ],
)
def test_a_comma_separates_cells_unless_it_belongs_to_a_number(text, cells):
    assert parse_text(text, "f.csv").cells.iloc[-1].tolist() == cells
