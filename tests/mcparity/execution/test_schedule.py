"""A sampler that has failed is spared the other cases, and a costly one is spared calls."""

import time

import pytest

import mcparity
from benchmarks.zoo.plain_bugs import clips_to_bounds, halved_ratio
from examples.my_sampler import forgets_rejections, metropolis
from mcparity.reporting.document import Fold
from mcparity.reporting.pages.render import build_document


def list_causes(report):
    return [(run.label, run.cause) for run in report.runs]


@pytest.mark.slow
def test_a_plain_bug_ends_the_default_cases_alike_on_any_workers():
    alone, shared = (mcparity.validate(sampler=halved_ratio, workers=n) for n in (1, 2))
    assert list_causes(alone) == list_causes(shared)
    assert alone.exit_code == 1
    assert alone.summary == "Of 12 runs, 1 fails and 11 were skipped."
    assert alone.diagnoses[0].shows == ["too wide"]


@pytest.mark.slow
def test_a_passed_case_without_a_bound_shows_that_a_bug_needs_one(without_audit):
    report = mcparity.validate(sampler=clips_to_bounds, tolerance=0.15, workers=1)
    passed = {run.label for run in report.runs if run.verdict == "pass"}
    assert "only at a bound" in report.diagnoses[0].shows
    assert [case.at_bound for case in report.cases if case.label in passed] == [False]


@pytest.mark.slow
def test_named_cases_all_run_to_their_end():
    report = mcparity.validate("normal", halved_ratio, workers=1)
    assert [run.verdict for run in report.runs] == ["fail"] * 4


@pytest.mark.slow
def test_screening_changes_no_number_of_a_run():
    every = mcparity.validate(sampler=metropolis, tolerance=0.2, workers=1)
    (named,) = mcparity.validate("bandit", metropolis, case="edge", tolerance=0.2).runs
    assert every.passed
    assert named.parameters == next(r for r in every.runs if r.label == named.label).parameters


@pytest.mark.parametrize(
    ("sampler", "verdict"), [(metropolis, "pass"), (forgets_rejections, "fail")]
)
def test_a_function_declared_costly_gets_its_verdict_in_few_calls(sampler, verdict):
    calls = []

    def count_calls(target, start, steps, rng):
        calls.append(steps)
        return sampler(target, start, steps, rng)

    count_calls.costly = True
    (run,) = mcparity.validate("normal", count_calls, case="tutorial", tolerance=0.15).runs
    assert run.verdict == verdict
    assert len(calls) < 200
    assert "takes long to start" in {each.name: each.reason for each in run.checks}["invariance"]


def test_slow_calls_do_not_change_which_checks_run():
    calls = []

    def sleep_at_first(target, start, steps, rng):
        calls.append(steps)
        time.sleep(0.02 if len(calls) <= 60 else 0)
        return forgets_rejections(target, start, steps, rng)

    (run,) = mcparity.validate("normal", sleep_at_first, case="tutorial", tolerance=0.15).runs
    assert run.cause == "drift"


@pytest.mark.slow
def test_the_page_opens_the_cases_that_failed_and_not_those_that_were_skipped():
    report = mcparity.validate(sampler=forgets_rejections)
    folds = [
        block for block in build_document(report, plots=False).blocks if isinstance(block, Fold)
    ]
    failed = {run.label for run in report.runs if run.verdict == "fail"}
    assert {fold.title for fold in folds if fold.is_open} == failed
    assert len(failed) < len(report.cases)
