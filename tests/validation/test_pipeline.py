"""The pipeline and the verdict, with stub checks."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status, run_checks
from mcparity.validation.records import Cause, Finding
from mcparity.validation.verdict import decide_verdict

RESULTS = {
    "agrees": CheckResult.from_finding(Finding(Cause.AGREES, "")),
    "no finding": CheckResult(Status.PASS, ""),
    "slow": CheckResult.from_finding(Finding(Cause.SLOW, "")),
    "out of reach": CheckResult.from_finding(Finding(Cause.OUT_OF_REACH, "")),
    "suspicious": CheckResult.from_suspicion(Finding(Cause.UNCONFIRMED, ""), ()),
    "drift": CheckResult.from_finding(Finding(Cause.NOT_INVARIANT, "")),
}


def create_check(name, **changes):
    return Check(name, lambda context: replace(RESULTS[name], **changes))


BROKEN = Check("broken", lambda context: 1 / 0)


def run_stubs(*checks, error_cause=Cause.ERROR, **known_results):
    context = SimpleNamespace(results=known_results)
    return run_checks(checks, context, lambda error: Finding(error_cause, str(error)))


@given(st.lists(st.sampled_from(list(RESULTS)), unique=True))
def test_verdict_follows_the_gravest_result_in_any_order(names):
    results = run_stubs(*map(create_check, names))
    verdict = decide_verdict(results).verdict
    assert [result.check for result in results] == names
    assert (verdict == "fail") == ("drift" in names)
    assert (verdict == "pass") == (set(names) - {"no finding"} == {"agrees"})
    if "suspicious" in names and "drift" not in names:
        assert verdict == "inconclusive"


def test_suspicion_ends_only_when_a_later_check_supersedes_it():
    checks = [create_check("suspicious"), create_check("agrees")]
    refutation = create_check("no finding", supersedes=("suspicious",))
    assert decide_verdict(run_stubs(*checks)).cause == "unconfirmed"
    assert decide_verdict(run_stubs(*checks, refutation)).cause == "agrees"


def test_fail_cannot_be_superseded():
    failure = replace(RESULTS["drift"], check="drift")
    later = replace(RESULTS["agrees"], supersedes=("drift",))
    assert decide_verdict([failure, later]).cause == "drift"


def test_checks_after_a_fail_are_listed_as_skipped():
    _, skipped = run_stubs(create_check("drift"), create_check("agrees"))
    assert (skipped.status, skipped.reason) == ("skipped", "The drift check ended the run.")


def test_first_unmet_precondition_gives_the_reason():
    conditions = [Precondition(lambda _, met=met: met, str(met)) for met in (1, 0, None)]
    (result,) = run_stubs(Check("stub", pytest.fail, tuple(conditions)))
    assert (result.status, result.reason) == ("skipped", "0")


def test_known_result_is_not_computed_again():
    (result,) = run_stubs(Check("agrees", pytest.fail), agrees=RESULTS["agrees"])
    assert result.status == "pass"


def test_error_ends_the_run_and_keeps_an_earlier_suspicion():
    results = run_stubs(
        create_check("suspicious"),
        BROKEN,
        create_check("agrees"),
        error_cause=Cause.OUT_OF_REACH,
    )
    assert [result.status for result in results] == ["suspicious", "undecided", "skipped"]
    assert decide_verdict(results).cause == "unconfirmed"


@pytest.mark.parametrize("cause", [Cause.ERROR, Cause.OUT_OF_REACH])
def test_stored_error_ends_a_later_run_of_more_checks(cause):
    (error,) = run_stubs(BROKEN, error_cause=cause)
    extension = create_check("agrees", supersedes=("broken",))
    results = run_stubs(Check("broken", pytest.fail), extension, broken=error)
    assert [result.status for result in results] == ["undecided", "skipped"]
    assert decide_verdict(results).cause == cause


def test_error_cannot_be_superseded():
    (error,) = run_stubs(BROKEN)
    later = replace(RESULTS["agrees"], supersedes=("broken",))
    assert decide_verdict([error, later]).cause == "error"


@pytest.mark.parametrize("earlier", ["out of reach", "slow"])
def test_error_decides_over_an_earlier_undecided_result(earlier):
    assert decide_verdict(run_stubs(create_check(earlier), BROKEN)).cause == "error"


def test_inconclusive_result_decides_over_an_earlier_skip_of_the_case():
    results = run_stubs(create_check("out of reach"), create_check("slow"))
    assert decide_verdict(results).cause == "slow"


def test_error_propagates_without_a_handler():
    with pytest.raises(ZeroDivisionError):
        run_checks([BROKEN], SimpleNamespace(results={}))
