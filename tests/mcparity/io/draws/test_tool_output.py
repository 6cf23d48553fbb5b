"""What other tools write beside their draws: statistics, counters, logs and pooled monitors."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mcparity import InputError
from mcparity.core.columns.matching import match_columns
from mcparity.io.draws.pairing import read_pair
from mcparity.io.draws.reader import read_draws
from mcparity.io.draws.selection import DrawSelection

DRAW_COUNT = 50


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_table(rng, names):
    return pd.DataFrame({name: rng.normal(size=DRAW_COUNT) for name in names.split()})


@pytest.mark.parametrize(
    ("parameters", "statistics"),
    [
        ("mu energy depth", "lp n_steps is_accept acceptance_rate tree_depth step_size"),
        ("mu", "diverging energy lp step_size tree_size"),
        ("mu lp", "potential_energy num_steps accept_prob"),
        ("TL pi(A)", "LnL LnPr"),
        ("speciation", "Posterior Likelihood Prior"),
        ("mu deviance energy", "lp__ energy__"),
        ("mu", "logProb_y"),
        ("energy step_size prior", ""),
    ],
)
def test_statistics_are_listed_and_parameters_are_compared(rng, parameters, statistics):
    a, b = ([create_table(rng, f"{parameters} {statistics}")] for _ in range(2))
    side, _ = read_pair(a, b, DrawSelection())
    assert side.draws.names == tuple(parameters.split())
    assert ", ".join(statistics.split()) in side.notes[-1]


def test_renamed_statistic_is_compared(rng):
    a, b = ([create_table(rng, "mu diverging energy")] for _ in range(2))
    side, _ = read_pair(a, b, DrawSelection(rename={"energy": "energy"}))
    assert side.draws.names == ("mu", "energy")


def test_counter_of_any_name_is_dropped_unless_it_is_a_parameter_on_the_other_side(rng):
    a, b = (create_table(rng, "mu k") for _ in range(2))
    a["k"] = 100 * np.arange(DRAW_COUNT)
    assert read_pair([a], [b], DrawSelection())[0].draws.names == ("mu", "k")
    b["k"] = np.arange(DRAW_COUNT)
    assert read_pair([a], [b], DrawSelection())[0].draws.names == ("mu",)


@pytest.mark.parametrize("name", ["step", "state", "sample"])
def test_integer_parameter_with_a_counters_name_is_read_in_order(rng, name):
    values = rng.integers(20, size=(2, DRAW_COUNT))
    table = pd.DataFrame({"chain": np.repeat([1, 2], DRAW_COUNT), name: values.ravel()})
    assert read_draws([table])[0].columns[name].tolist() == values.tolist()


def test_shuffled_rows_are_ordered_by_their_counter(rng):
    table = pd.DataFrame({"chain": np.repeat([1, 2], 20), "draw": np.tile(range(20), 2)})
    table["mu"] = table["draw"] / 2
    (source,) = read_draws([table.iloc[rng.permutation(40)]])
    assert source.columns["mu"].tolist() == [list(np.arange(20) / 2)] * 2


def test_booleans_are_read_and_text_is_listed():
    Path("d.csv").write_text("mu,included,label\n" + "0.5,TRUE,a\n1.5,FALSE,b\n" * 5)
    (source,) = read_draws(["d.csv"])
    assert source.columns["included"].tolist() == [[1, 0] * 5]
    assert source.notes == ("Not read, as they hold no numbers: label.",)


@pytest.mark.parametrize("cell", ["oops", ""])
def test_advice_for_a_bad_cell_works(cell):
    lines = ["mu,sigma", *["0.5,1.5"] * 12]
    lines.insert(4, f"0.5,{cell}")
    Path("d.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"line 5: sigma .* or remove that draw"):
        read_draws(["d.csv"])
    Path("d.csv").write_text("\n".join(lines[:4] + lines[5:]))
    assert read_draws(["d.csv"])[0].shape == (1, 12)


@pytest.mark.parametrize(("suffix", "counter"), [(".p", "Gen"), (".log", "state")])
def test_directory_of_phylogenetic_traces_is_one_run(rng, tmp_path, suffix, counter):
    for run in (1, 2):
        table = create_table(rng, "TL").set_axis(500 * np.arange(DRAW_COUNT))
        text = table.to_csv(sep="\t", index_label=counter)
        Path(f"primates.run{run}{suffix}").write_text(f"[ID: 42]\n{text}")
    Path("settings.json").write_text("{}")
    (source,) = read_draws([tmp_path])
    assert (source.shape, list(source.columns)) == ((2, DRAW_COUNT), ["TL"])


@pytest.mark.parametrize("pattern", [".", "m-*"])
def test_auxiliary_files_of_cmdstanpy_are_skipped(rng, pattern):
    for chain in (1, 2):
        create_table(rng, "lp__ mu").to_csv(f"m-20250102030405_{chain}.csv", index=False)
        create_table(rng, "lp__ mu p_mu").to_csv(f"m-20250102030405_diagnostic_{chain}.csv")
        create_table(rng, "total_time").to_csv(f"m-20250102030405_profile_{chain}.csv")
        Path(f"m-20250102030405_stdout_{chain}.txt").write_text("Iteration: 1 / 2000\n")
        Path(f"m-20250102030405_{chain}_config.json").write_text("{}")
    assert [source.shape for source in read_draws([pattern])] == [(2, DRAW_COUNT)]


@pytest.mark.parametrize("pattern", [".", "CODA*", "CODAindex.txt"])
def test_pooled_monitors_of_jags_are_not_a_chain(pattern):
    Path("CODAindex.txt").write_text("mu 1 2\n")
    Path("CODAindex0.txt").write_text("pD 1 2\n")
    for chain in range(3):
        Path(f"CODAchain{chain}.txt").write_text(f"1 {chain}\n2 {chain}\n")
    (source,) = read_draws([pattern])
    assert source.columns["mu"].tolist() == [[1, 1], [2, 2]]


def test_matrix_names_from_r_are_matched():
    table = pd.DataFrame({"chain1.Z.1..2.": [0.5], "chain1.Z.2..1.": [1.5]})
    quantities = ("Z[0,0]", "Z[0,1]", "Z[1,0]", "Z[1,1]")
    (source,) = read_draws([table])
    columns = match_columns(source, quantities, {}).columns
    assert {name: source.columns[column].item() for name, column in columns.items()} == {
        "Z[0,1]": 0.5,
        "Z[1,0]": 1.5,
    }


@pytest.mark.parametrize("file_name", ["model.json", "model.json.zip"])
def test_posteriordb_draws_are_read_with_indices_from_one(file_name):
    chains = [{"b[1]": [1, 2.5], "b[2]": [3, 4]}, {"b[2]": [7, 8], "b[1]": [5, 6]}]
    Path("model.json").write_text(json.dumps(chains))
    with zipfile.ZipFile("model.json.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("model.json")
    (source,) = read_draws([file_name])
    columns = match_columns(source, ("b[0]", "b[1]", "b[2]"), {}).columns
    assert source.columns[columns["b[0]"]].tolist() == [[1, 2.5], [5, 6]]


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("d.json", '{"N": 3}', "not JSON in posteriordb's layout"),
        ("d.txt", '[{"a": [1, 2', "not JSON in posteriordb's layout"),
        ("d.json", '[{"a": [1]}, {"b": [1]}]', "only one of chains 1 and 2 has a, b"),
        ("d.json", '[{"a": [1], "b": [1, 2]}]', "chain 1 differ in length"),
        ("d.json", "[]", "holds no draws"),
        ("d.zip", "text", "not a readable zip archive"),
        ("d.txt", "0.5," * 50_000, "a line has 50,001 cells"),
    ],
    ids=range(7),
)
def test_other_content_is_refused(file_name, text, message):
    Path(file_name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_draws([file_name])
