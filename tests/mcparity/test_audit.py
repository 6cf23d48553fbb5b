import json
import math

import pytest

import mcparity
from benchmarks.zoo import plain_bugs, wrong_samplers
from mcparity.testing import assert_balance


@pytest.fixture(scope="module")
def failed_report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audit")
    samplers = {"halved": plain_bugs.halved_ratio, "clipped": plain_bugs.clips_to_bounds}
    return mcparity.audit(samplers, out=directory), directory


def test_a_fail_ends_a_samplers_cases(failed_report):
    report, _ = failed_report
    assert [(run.sampler, run.cause) for run in report.runs] == [
        ("halved", "drift"),
        ("clipped", "drift"),
    ]
    assert report.exit_code == 1


def test_the_counterexample_is_stored_and_plotted(failed_report):
    report, directory = failed_report
    stored = json.loads((directory / "report.json").read_text())["runs"][0]["counterexample"]
    assert (stored["term"], stored["factor"]) == ("log-density", 0.5)
    halved, clipped = (run.counterexample for run in mcparity.load_report(directory).runs)
    assert halved == report.runs[0].counterexample
    assert (clipped.term, clipped.factor, clipped.log_imbalance) == (None, None, math.inf)
    assert [path.name for path in directory.glob("figures/*")] == ["imbalance-1-normal-edge.png"]
    assert "&lt; power" in (directory / "report.html").read_text()


def test_assert_balance_raises_unless_the_audit_passes():
    assert assert_balance(wrong_samplers.correct, "normal", case="tiny").passed
    with pytest.raises(AssertionError, match="leaves something behind"):
        assert_balance(wrong_samplers.stale_log_density, "normal", case="tiny")


def test_a_samplers_own_error_is_a_fail():
    (run,) = mcparity.audit(lambda target, start, steps, rng: 1 / 0).runs
    assert (run.cause, "ZeroDivisionError" in run.reason) == ("raised", True)


def test_the_command_needs_a_sampler(cli):
    result = cli("audit")
    assert (result.code, "Give --sampler" in result.err) == (2, True)


def test_the_audit_imports_neither_pymc_nor_arviz(python, root):
    spec = str(root / "examples/my_sampler.py:metropolis")
    code = f"""
import sys
from mcparity.testing import assert_balance
assert_balance({spec!r}, "normal", case="tiny", out="out")
print([name for name in sys.modules if name.startswith(("pymc", "pytensor", "arviz"))])
"""
    assert python("-c", code).strip() == "[]"


@pytest.mark.slow
def test_validate_gives_the_counterexample_and_no_list_of_causes(tmp_path):
    report = mcparity.validate("normal", plain_bugs.halved_ratio, case="tiny", out=tmp_path)
    (run,) = mcparity.load_report(tmp_path).runs
    assert (run.counterexample.term, run.pattern) == ("log-density", "too wide")
    assert [check.name for check in run.checks if check.status == "fail"] == ["audit", "invariance"]
    assert (run.likely_causes, report.diagnoses[0].suspects) == ([], [])
