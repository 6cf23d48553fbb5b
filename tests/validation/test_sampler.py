"""Whole runs. A correct one fails to pass with a chance of about 2e-5 (z > 5, 35 statistics)."""

import re

import numpy as np
import pytest

import mcparity
from benchmarks.zoo import awkward_samplers, trials
from benchmarks.zoo import wrong_samplers as bugs
from mcparity.testing import assert_parity


@pytest.mark.slow
def test_the_built_in_samplers_pass_every_default_case():
    report = mcparity.validate(seed=1, workers=1)
    assert [run.cause for run in report.runs] == ["agrees"] * 36 + ["invariant"] * 12
    assert [case.nuts.verdict for case in report.cases[:9]] == ["inconclusive"] * 9


def test_the_tutorial_reference_has_its_known_moments(root):
    path = root / "models/bandit/haines_200.csv"
    (run,) = mcparity.validate("bandit[priors=tutorial]", "metropolis", data=path).runs
    summary = run.parameters["learning_rate"]
    assert (round(summary.reference_mean, 5), round(summary.reference_sd, 5)) == (0.10847, 0.02627)
    assert run.verdict == "pass"


@pytest.mark.slow
def test_numbers_do_not_depend_on_what_else_is_in_the_run():
    (alone,) = mcparity.validate("bandit", "adaptive", case="tiny", seed=5).runs
    combined = mcparity.validate(None, ["metropolis", "adaptive"], case="tiny", seed=5).runs[-1]
    (other,) = mcparity.validate("bandit", "adaptive", case="tiny", seed=6).runs
    assert alone.parameters == combined.parameters != other.parameters


@pytest.mark.slow
def test_on_two_modes_the_integral_decides_and_a_stuck_sampler_fails():
    def sample_one_mode(target, start, steps, rng):
        x = np.array([0.9])
        draws = np.empty((steps, 1))
        for t in range(steps):
            proposal = x + 0.03 * rng.standard_normal(1)
            x = (
                proposal
                if np.log(rng.random()) < target.log_density(proposal) - target.log_density(x)
                else x
            )
            draws[t] = x
        return draws

    report = mcparity.validate(
        "bandit", ["independence", sample_one_mode], case="two-modes", workers=1
    )
    good, bad = report.runs
    assert good.verdict == "pass"
    assert good.parameters["learning_rate"].reference_mean < 0.01
    assert (bad.cause, bad.pattern) == ("wrong-answers", "in the wrong place")
    assert "PyMC's NUTS is wrong here" in repr(report)


@pytest.mark.parametrize(
    ("bug", "case", "expected_text"),
    [
        (bugs.only_accepted_draws, "tutorial", "too wide"),
        (bugs.tempered_by_five_percent, "tutorial", "too narrow"),
        (bugs.no_hastings_term, "tutorial", "shifted"),
        (bugs.shuffles_one_parameter, "tutorial", "how parameters go together"),
        (bugs.cuts_tails_at_three_sd, "large", "thin in the tails"),
        (bugs.shared_seed, "tutorial", "copies"),
        (bugs.one_noise_for_all_coordinates, "tutorial", "one line"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_bug_fails_and_is_described(bug, case, expected_text):
    (run,) = mcparity.validate("normal", bug, case=case).runs
    assert run.verdict == "fail"
    assert expected_text in run.reason


@pytest.mark.parametrize(
    ("bug", "expected_text"),
    [
        (bugs.redraws_until_in_bounds, "only at a bound"),
        (bugs.exp_before_ratio, "only on large data"),
    ],
    ids=["redraws", "exp"],
)
@pytest.mark.slow
def test_the_diagnosis_says_where_a_bug_shows(bug, expected_text):
    report = mcparity.validate("normal", bug, case=["large", "edge"], tolerance=0.1, workers=1)
    assert expected_text in report.diagnoses[0].shows


@pytest.mark.parametrize(
    ("name", "cause"),
    [("never_stops_adapting", "bias"), ("lopsided_proposal", "drift"), ("burn_in_kept", "burn-in")],
)
@pytest.mark.slow
def test_a_slice_of_the_zoo_never_exits_0(name, cause):
    verdicts, _ = trials.run_faulty_trial(name, seed=1)
    assert verdicts[-1][1] == cause


@pytest.mark.parametrize(
    ("name", "max_draws", "cause"),
    [
        ("tiny_steps", 10**5, "slow"),
        ("normal_independence", 10**6, "agrees"),
        ("narrow_independence", 10**6, "slow"),
        ("antithetic", 10**6, "agrees"),
        ("component_wise", 10**6, "agrees"),
        ("slice_sampler", 10**6, "agrees"),
        ("adapts_less_and_less", 10**6, "agrees"),
        ("ignores_start", 10**6, "too-few-draws"),
    ],
)
@pytest.mark.slow
def test_an_awkward_but_correct_sampler_passes_or_is_called_slow(name, max_draws, cause):
    """Their measured false-alarm rate is in docs/verdict.md."""
    sampler = getattr(awkward_samplers, name)
    (run,) = mcparity.validate("normal", sampler, case="tutorial", max_draws=max_draws).runs
    assert run.cause == cause
    assert run.draws >= 10_000


def test_draws_on_a_coarse_grid_fail_and_are_not_taken_for_particles():
    def sample_rounded(target, start, steps, rng):
        return (2 * bugs.correct(target, start, steps, rng)).round() / 2

    assert (
        mcparity.validate("normal", sample_rounded, case="tutorial").runs[0].cause
        == "wrong-answers"
    )


def test_thinning_hides_no_periodic_error():
    (run,) = mcparity.validate("normal", bugs.shifts_every_other_draw, case="tutorial").runs
    assert (run.verdict, run.pattern) == ("fail", "shifted")


@pytest.mark.parametrize(
    ("bug", "max_draws", "cause"),
    [
        (bugs.sinks_to_zero, 400_000, "drift"),
        (bugs.no_hastings_term_with_noise_in_advance, None, "wrong-answers"),
    ],
    ids=["markov", "noise in advance"],
)
@pytest.mark.slow
def test_a_chain_that_sinks_to_a_bound_fails(bug, max_draws, cause, without_audit):
    report = mcparity.validate("bandit", bug, case="tiny", max_draws=max_draws, workers=1)
    assert report.runs[0].cause == cause


@pytest.mark.slow
def test_the_advised_budget_and_the_advised_tolerance_each_settle_a_run():
    def validate_adaptive(**options):
        return mcparity.validate("normal", "adaptive", case="tutorial", **options).runs[0]

    advice = validate_adaptive(max_draws=150_000).advice
    assert (
        validate_adaptive(max_draws=int(re.search(r"--max-draws (\d+)", advice)[1])).verdict
        == "pass"
    )
    looser = float(re.search(r"--tolerance ([\d.]+)\.", advice)[1])
    assert validate_adaptive(max_draws=150_000, tolerance=looser).verdict == "pass"


def test_chains_that_sit_apart_are_advised_no_budget():
    (run,) = mcparity.validate("normal", "metropolis[step=1e-4]", case="tutorial").runs
    assert run.cause == "slow"
    assert "--max-draws" not in run.advice


def test_assert_parity_raises_the_diagnosis_and_takes_inconclusive_for_no_pass():
    assert assert_parity("independence", "normal", case="tiny").passed
    with pytest.raises(AssertionError, match=r"(?s)too wide.*only accepted draws"):
        assert_parity(bugs.only_accepted_draws, "normal", case="tutorial")
    with pytest.raises(AssertionError, match=r"(?s)inconclusive.*--max-draws \d+"):
        assert_parity("independence", "normal", case="tiny", max_draws=5000)


@pytest.mark.slow
def test_a_correct_walk_whose_steps_are_all_too_large_is_not_reported_as_wrong():
    (run,) = mcparity.validate(
        "ill-conditioned", "metropolis", tolerance=0.25, max_draws=20_000
    ).runs
    assert (run.verdict, run.acceptance) == ("inconclusive", 0)
    assert "too large" in run.notes[0]
