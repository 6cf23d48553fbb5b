"""Each ESS is estimated to within about 10%, and the limits allow several times that."""

import numpy as np
import pytest
from scipy.signal import lfilter

import mcparity
from mcparity.core.draws import Draws
from mcparity.validation.reference.solver import solve_from_draws
from mcparity.validation.statistics.convergence import diagnose_convergence
from mcparity.validation.statistics.effective_rows import limit_by_chain_spread

OPTIONS = {"progress": False, "plots": False}


def create_normal(dim=1, exact=None):
    def draw_exactly(rng, count):
        return rng.standard_normal((count, dim))

    return mcparity.Density(lambda x: -0.5 * x @ x, dim, exact=exact or draw_exactly)


def draw_autoregression(rng, steps, rho=0.8):
    """Its ESS is steps / 9."""
    noise = np.sqrt(1 - rho**2) * rng.standard_normal(steps)
    return lfilter([1], [1, -rho], noise, zi=[rho * rng.standard_normal()])[0][:, None]


def sample_weighted_chain(target, start, steps, rng):
    return draw_autoregression(rng, steps), np.zeros(steps)


def sample_sorted_rows(target, start, steps, rng):
    draws = rng.standard_normal(steps)
    return draws[np.argsort(-np.abs(draws)), None], np.zeros(steps)


@pytest.mark.parametrize(
    ("sampler", "draws_per_ess"), [(sample_weighted_chain, 9), (sample_sorted_rows, 1)]
)
def test_weighted_sampler_is_credited_with_its_true_ess(sampler, draws_per_ess):
    (run,) = mcparity.validate(create_normal(), sampler, tolerance=0.1, workers=1, **OPTIONS).runs
    assert run.verdict == "pass"
    assert run.ess_bulk == pytest.approx(0.9 * run.draws / draws_per_ess, rel=0.3)


@pytest.mark.slow
def test_bench_credits_a_weighted_chain_with_its_true_ess():
    report = mcparity.bench(create_normal(), sample_weighted_chain, ess=2e4, repeats=1, **OPTIONS)
    (timing,) = report.runs[0].timings
    assert timing.ess == pytest.approx(0.9 * timing.draws / 9, rel=0.3)


def test_spread_between_chains_limits_the_ess_of_shuffled_rows():
    rng = np.random.default_rng(0)
    chains = np.array([draw_autoregression(rng, 20_000, 0.9)[:, 0] for _ in range(64)])
    assert diagnose_convergence(rng.permuted(chains, axis=1)).ess_bulk < 2 * chains.size / 19


def test_spread_between_independent_chains_leaves_the_ess_alone():
    """A false alarm has a chance of 1e-3 over these 1,000 runs."""
    runs = np.random.default_rng(0).standard_normal((1000, 4, 100))
    assert {limit_by_chain_spread(400.0, values) for values in runs} == {400.0}


@pytest.mark.parametrize("copy_count", [1, 8])
def test_repeated_reference_rows_count_once(copy_count):
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.repeat(rng.standard_normal((2000, 2)), copy_count, axis=0))
    model = create_normal(2).create_model()
    solution = solve_from_draws(model, Draws(model.names, rows.reshape(4, -1, 2)), "rows")
    mean = next(
        statistic for statistic in solution.reference.statistics if statistic.kind == "mean"
    )
    assert mean.error == pytest.approx(2000**-0.5, rel=0.3)


@pytest.mark.parametrize(
    "exact", [draw_autoregression, lambda rng, count: rng.choice(rng.standard_normal(500), count)]
)
def test_dependent_exact_draws_are_refused(exact):
    with pytest.raises(mcparity.InputError, match="not independent"):
        mcparity.validate(create_normal(exact=exact), "adaptive", tolerance=0.15, **OPTIONS)
