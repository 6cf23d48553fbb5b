"""Hidden state and warm-up are no bugs. A correct run fails with a chance of about 2e-5."""

import re

import numpy as np
import pytest

import mcparity
from benchmarks.zoo import stateful_samplers as stateful
from benchmarks.zoo import wrong_samplers as bugs
from benchmarks.zoo.awkward_samplers import narrow_independence
from examples.my_sampler import metropolis
from examples.test_in_ci import RandomWalk
from mcparity.inputs.cases import resolve_single_case
from mcparity.inputs.samplers import resolve_single_sampler
from mcparity.io.cache import load_or_solve_reference
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner
from mcparity.validation.diagnostics.replay import has_no_hidden_state, has_no_warmup


def validate_sampler(sampler, **options):
    return mcparity.validate("normal", sampler, case="tutorial", workers=1, **options).runs[0]


class Guided(RandomWalk):
    """A correct walk in mu alone has a direction, which `restart` sets upwards."""

    def prepare(self, problem, starts, rng):
        return problem, starts, rng, np.ones(len(starts))

    def restart(self, state, starts, rng):
        return self.prepare(state[0], starts, rng)

    def advance(self, state, steps):
        problem, x, rng, direction = state
        draws = np.empty((len(x), steps, 2))
        for t in range(steps):
            noise = rng.standard_normal(x.shape)
            noise[:, 0] = 0.1 * direction * np.abs(noise[:, 0])
            proposal = x + 0.2 * problem.target.scale * noise
            accept = -rng.standard_exponential(len(x)) < problem.density(
                proposal.T
            ) - problem.density(x.T)
            draws[:, t] = x = np.where(accept[:, None], proposal, x)
            direction = np.where(accept, direction, -direction)
        return draws, (problem, x, rng, direction)


@pytest.mark.parametrize(
    ("sampler", "is_markov"),
    [(s, True) for s in (metropolis, bugs.sinks_to_zero, bugs.only_accepted_draws, RandomWalk)]
    + [pytest.param(s, False, marks=pytest.mark.slow) for s in stateful.STATEFUL_SAMPLERS]
    + [(Guided, False)],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_replay_tells_a_markov_kernel_from_anything_else(sampler, is_markov):
    case = resolve_single_case("normal", "tutorial")
    rng = np.random.default_rng(0)
    chains = ChainRunner(Problem.from_model(case.model), resolve_single_sampler(sampler), rng)
    pool = load_or_solve_reference(case.model, 0.05).reference.draws.flat_points
    passes_replay = has_no_hidden_state(chains, pool, rng) and has_no_warmup(
        chains, pool, 6000, rng
    )
    assert passes_replay == is_markov


@pytest.mark.parametrize(
    ("sampler", "cause"),
    [
        (stateful.parallel_tempering, "too-few-draws"),
        (stateful.anneals_at_first, "too-few-draws"),
        (stateful.hot_for_5000_steps, "warm-up"),
        (stateful.guided_walk, "slow"),
        (stateful.dilates_about_its_start, "slow"),
        (stateful.hmc_with_warmup, "too-few-draws"),
        (Guided, "slow"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
@pytest.mark.slow
def test_on_a_small_budget_it_is_undecided_and_not_wrong(sampler, cause):
    assert validate_sampler(sampler, max_draws=40_000).cause == cause


@pytest.mark.slow
def test_a_warm_up_of_half_of_a_short_run_is_inconclusive():
    """Whether so short a run identifies the warm-up as the cause depends on the seed."""
    run = validate_sampler(stateful.anneals_for_half_the_run, max_draws=40_000)
    assert run.verdict == "inconclusive"


def test_declaring_a_false_markov_property_shows_what_the_replay_prevents():
    assert validate_sampler(f"{__file__}:Guided[markov=true]", max_draws=40_000).cause == "drift"


@pytest.mark.slow
def test_a_warm_up_longer_than_the_first_run_is_outlasted():
    run = validate_sampler(stateful.hot_for_5000_steps)
    assert run.verdict == "pass"
    assert "warmup=N" in run.notes[0]


@pytest.mark.slow
def test_a_very_long_warm_up_is_named_and_declaring_it_passes():
    def sample_with_long_warmup(target, start, steps, rng):
        return stateful.run_tempered_walk(target, start, steps, rng, 30_000, 0.6, 0.6)

    run = validate_sampler(sample_with_long_warmup, tolerance=0.1, max_draws=200_000)
    assert run.cause == "warm-up"
    sample_with_long_warmup.warmup = int(re.search(r"warmup=(\d+)", run.advice)[1])
    assert (
        validate_sampler(sample_with_long_warmup, tolerance=0.1, max_draws=200_000).verdict
        == "pass"
    )


def test_a_kernel_that_is_wrong_in_another_way_from_each_start_fails():
    def sample_with_start_bias(target, start, steps, rng):
        return bugs.correct(target, start.copy(), steps, rng) + np.array(
            [0.15 * (start[0] - 7.5), 0]
        )

    run = validate_sampler(sample_with_start_bias, max_draws=400_000)
    assert run.verdict == "fail"
    assert "depend on `start`" in run.notes[0]


@pytest.mark.slow
def test_chains_that_stay_at_a_start_in_the_far_tail_have_not_walked_out():
    """On this seed, a start lies between the reference's 99.9% and 99.95% quantiles."""
    (run,) = mcparity.validate("bandit", narrow_independence, case="tiny", seed=4001).runs
    assert run.cause == "slow"


@pytest.mark.slow
def test_a_bug_behind_a_warm_up_still_fails():
    def sample_with_warmup_and_bias(target, start, steps, rng):
        warmup_draws = stateful.anneals_at_first(target, start, min(steps, 1000), rng)
        return np.vstack(
            [
                warmup_draws,
                bugs.tempered_by_five_percent(target, warmup_draws[-1].copy(), steps, rng),
            ]
        )[:steps]

    assert validate_sampler(sample_with_warmup_and_bias).cause == "bias"


def test_a_warm_up_that_uses_no_random_numbers_or_needs_long_calls_is_no_fault():
    def sample_with_deterministic_warmup(target, start, steps, rng):
        if steps < 200:
            raise ValueError("too few steps for the warm-up")
        path = np.linspace(start, start + target.scale, 100)
        return np.vstack([path, bugs.correct(target, path[-1].copy(), steps - 100, rng)])

    assert (
        validate_sampler(sample_with_deterministic_warmup, max_draws=40_000).cause
        == "too-few-draws"
    )


@pytest.mark.slow
def test_a_gradient_that_goes_stale_after_a_rejection_fails_however_small_its_bias():
    spec = "benchmarks.zoo.families.hmc:hmc[bug={!r}]".format
    bad, good = mcparity.validate("gaussian", [spec("stale_gradient"), spec("")], workers=1).runs
    assert (bad.cause, good.cause) == ("stale", "agrees")


def test_a_direction_that_rejections_reverse_is_no_stale_state():
    def sample_lifted_walk(target, start, steps, rng):
        x = start
        direction = 1
        draws = np.empty((steps, 1))
        for t in range(steps):
            proposal = x + direction * 0.5 * rng.random() * target.scale
            if np.log(rng.random()) < target.log_density(proposal) - target.log_density(x):
                x = proposal
            else:
                direction = -direction
            draws[t] = x
        return draws

    assert mcparity.validate("gaussian[dim=1]", sample_lifted_walk, tolerance=0.1).passed
