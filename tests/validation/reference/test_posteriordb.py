"""Against posteriordb's published references. |z| > 4.5 has a chance of 7e-6 per figure."""

import json

import pandas as pd
import pytest

import mcparity
from mcparity.core.names import split_name
from tests import posteriordb_models as models


@pytest.mark.parametrize("name", ["eight_schools", "kidiq", "ark", "blr", "gauss_mix"])
@pytest.mark.slow
def test_our_reference_agrees_with_the_published_one_and_our_samplers_pass(shared, name):
    report = mcparity.validate(
        getattr(models, f"create_{name}_model"), ["adaptive", "hmc"], workers=1
    )
    assert report.passed, report
    published = json.loads((shared / "posteriordb" / name / "reference.json").read_text())
    for parameter, expected in published["parameters"].items():
        base, index = split_name(parameter)
        marginal = report.cases[0].curves[f"{base}[{int(index[0]) - 1}]" if index else base]
        assert marginal.mean == pytest.approx(expected["mean"], abs=4.5 * expected["mcse_mean"])
        assert marginal.sd == pytest.approx(expected["sd"], abs=4.5 * expected["mcse_sd"])


@pytest.mark.parametrize(("name", "column"), [("kidiq", "sigma"), ("eight_schools", "theta[3]")])
@pytest.mark.slow
def test_the_published_draws_pass_and_fail_once_shifted(shared, name, column):
    path = shared / "posteriordb" / name / "draws.csv"
    shifted = pd.read_csv(path)
    shifted[column] += 0.3 * shifted[column].std()
    runs = mcparity.validate(
        getattr(models, f"create_{name}_model"), draws=[path, shifted], tolerance=0.15
    ).runs
    assert [run.verdict for run in runs] == ["pass", "fail"]
    assert "count from 1" in runs[0].notes[1]
