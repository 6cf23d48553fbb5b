"""Every report gives a DataFrame, a CSV and vector figures, old reports too."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import mcparity

STORED_REPORTS = sorted(
    path.parent for path in Path(__file__).parents[2].glob("stored/*/*/report.json")
)


@pytest.mark.parametrize("directory", STORED_REPORTS, ids=lambda path: path.name)
def test_a_stored_report_gives_its_table_and_vector_figures(directory, cli, tmp_path):
    copy = shutil.copytree(directory, tmp_path / "copy")
    report = mcparity.load_report(copy)
    assert cli("report", copy, "--figures", "pdf", "--figures", "SVG").code == 0
    saved = pd.read_csv(copy / ("estimates.csv" if report.kind == "fit" else "tables/main.csv"))
    assert list(saved) == list(report.table)
    assert len(saved) == len(report.table) > 0
    names = sorted(report.figures())
    assert names
    for extension in ("png", "pdf", "svg"):
        assert sorted(path.stem for path in copy.glob(f"figures/*.{extension}")) == names
    assert (copy / f"figures/{names[0]}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.lowest
def test_a_label_replaces_the_sampler_name_and_is_escaped(cli, tmp_path):
    label = "=1+1 <b>"
    result = cli(
        *("validate", "--model", "bandit", "--case", "tiny", "--out", "out", "--figures", "svg"),
        *("--sampler", f"adaptive[label='{label}']"),
    )
    assert result.code == 0
    assert label in result.out
    report = mcparity.load_report("out")
    (row,) = report.parameters.itertuples()
    estimate = report.runs[0].parameters["learning_rate"]
    assert (row.sampler, row.mean, row.reference_sd) == (
        label,
        estimate.mean,
        estimate.reference_sd,
    )
    assert report.table[["verdict", "rank"]].values.tolist() == [["pass", 1]]
    assert pd.read_csv("out/tables/main.csv")["sampler"][0] == f"'{label}"
    (figure,) = tmp_path.glob("out/figures/*agreement.svg")
    assert label in "".join(ElementTree.parse(figure).getroot().itertext())
    assert cli("report", "out").code == 0
    assert figure.exists()


def test_labels_from_python_are_in_the_command_that_repeats_the_run():
    report = mcparity.validate("bandit", {"a": "metropolis[step=0.1]", "b": "hmc"}, case="tiny")
    assert [run.sampler for run in report.runs] == ["a", "b"]
    assert "metropolis[step=0.1,label=" in report.command
    with pytest.raises(mcparity.InputError, match="pdf"):
        report.write("nowhere", figures="eps")
