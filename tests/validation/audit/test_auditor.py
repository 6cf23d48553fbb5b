"""Whole audits on one case. A correct sampler fails one with a chance of 1e-6."""

import math

import numpy as np
import pytest

from benchmarks.zoo import deceptive_samplers, plain_bugs, subtle_bugs, wrong_samplers
from benchmarks.zoo.families import hmc
from benchmarks.zoo.stateful_samplers import guided_walk


def noisy_walk(target, start, steps, rng):
    def propose(x):
        return x + target.scale * rng.standard_normal(target.dim), rng.normal(0, 1.5)

    return deceptive_samplers.run_metropolis_hastings(target, start, steps, rng, propose)


def seeds_another_generator(target, start, steps, rng):
    return wrong_samplers.correct.py_func(
        target, start, steps, np.random.default_rng(rng.integers(2**32))
    )


def resamples(target, start, steps, rng):
    particles = start + 2 * target.scale * rng.standard_normal((steps + 20, target.dim))
    weights = np.exp([target.log_density(each) - target.log_density(start) for each in particles])
    return particles[rng.choice(len(particles), steps, p=weights / weights.sum())]


def test_a_correct_walk_passes(run_audit):
    result = run_audit(wrong_samplers.correct)
    assert (result.status, result.evidence.counterexample) == ("pass", None)


def test_a_counterexample_can_be_checked_by_hand(run_audit, problem):
    result = run_audit(plain_bugs.no_hastings_term)
    example = result.evidence.counterexample
    assert (result.status, example.term, example.factor) == ("fail", "proposal", 0)
    assert example.location.startswith("plain_bugs.py:") and "rng.random()" in example.source
    assert "lacks the proposal term for `sigma`" in result.reason
    change = np.diff(list(map(problem.target.log_density, (example.start, example.proposal))))[0]
    hastings_term = math.log(example.proposal[1] / example.start[1])
    assert example.acceptance == pytest.approx(min(1, math.exp(change)))
    assert example.log_imbalance == pytest.approx(-hastings_term, abs=1e-6)
    required = example.reverse_acceptance * math.exp(change + hastings_term)
    assert example.required_acceptance == pytest.approx(required)


def test_a_sweep_names_the_faulty_update(run_audit):
    example = run_audit(subtle_bugs.SPECS["last_update_tempered"]).evidence.counterexample
    assert (example.coordinates, example.term, example.factor) == (["sigma"], "log-density", 1.001)


def test_clipping_has_no_flow_back(run_audit):
    result = run_audit(plain_bugs.clips_to_bounds)
    assert result.evidence.counterexample.log_imbalance == math.inf
    assert "the same `sigma` at B" in result.reason


def test_a_subtle_warmup_is_no_fail(run_audit):
    result = run_audit(deceptive_samplers.slightly_hot_warmup)
    assert (result.status, "may be a warm-up" in result.reason) == ("skipped", True)


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (guided_walk, "depends on more than its last draw"),
        (wrong_samplers.stale_log_density, "rejected proposal leaves something behind"),
        (wrong_samplers.accepts_when_stuck, "streak of rejections"),
        (wrong_samplers.one_noise_for_all_coordinates, "span only 1 of 2 dimensions"),
        (wrong_samplers.shared_seed, "no continuous variates"),
        (seeds_another_generator, "no continuous variates"),
        ("adaptive", "takes only functions"),
        ("benchmarks.zoo.wrong_samplers:correct[approximate=true]", "declared approximate"),
    ],
)
def test_it_says_why_it_does_not_apply(run_audit, sampler, expected):
    result = run_audit(sampler)
    assert result.status == "skipped"
    assert expected in result.reason


def test_underflow_is_told_from_a_step_that_is_too_long(run_audit):
    def distant_walk(target, start, steps, rng):
        def propose(x):
            return x + 30 * rng.standard_normal(target.dim), 0.0

        return deceptive_samplers.run_metropolis_hastings(target, start, steps, rng, propose)

    assert run_audit(distant_walk, case="large").evidence.is_out_of_reach
    assert "exp()" in run_audit(wrong_samplers.exp_before_ratio, case="large").reason


def test_it_sees_resampling(run_audit):
    assert run_audit(resamples).evidence.resamples


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (wrong_samplers.only_accepted_draws, "no draw is stored"),
        (wrong_samplers.one_random_number, "no variate affects that decision alone"),
        (noisy_walk, "noise in its log ratio"),
        (f"{hmc.__name__}:hmc[bug=stops_at_first_u_turn]", "it does not end at A"),
        (subtle_bugs.SPECS["rare_move_lacks_jacobian"], "lacks the proposal term for `sigma`"),
        (subtle_bugs.SPECS["constant_added"], "No one term"),
    ],
)
def test_each_kind_of_bug_is_described(run_audit, sampler, expected):
    result = run_audit(sampler)
    assert result.status == "fail"
    assert expected in result.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    "sampler",
    [
        deceptive_samplers.rare_branch_in_mid_range,
        deceptive_samplers.rarely_truncated_walk,
        deceptive_samplers.folded_walk,
        deceptive_samplers.state_dependent_choice,
        deceptive_samplers.delayed_rejection,
    ],
)
def test_an_imbalance_alone_is_no_fail(run_audit, sampler):
    result = run_audit(sampler)
    assert result.status == "skipped"
    assert "do not confirm a drift" in result.reason


@pytest.mark.parametrize(
    ("bug", "expected"),
    [("", "is reversible and preserves volume"), ("step", "is not reversible")],
)
def test_an_integrator_is_checked_without_a_single_decision(run_audit, bug, expected):
    def select_from_trajectory(target, start, steps, rng):
        draws = np.empty((steps, target.dim))
        x = start
        for t in range(steps):
            p = rng.standard_normal(target.dim)
            points = [x]
            for _ in range(4):
                step = 0.3 * target.scale / (1 + bool(bug) * np.abs(x).max() / 10)
                p = p + step / 2 * target.gradient(points[-1])
                points.append(points[-1] + step * p)
                p = p + step / 2 * target.gradient(points[-1])
            draws[t] = x = points[rng.integers(1, 5)]
        return draws

    select_from_trajectory.unconstrained = True
    assert expected in run_audit(select_from_trajectory, is_alone=False).reason
