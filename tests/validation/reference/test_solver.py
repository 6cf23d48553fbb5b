"""Reliability of references. A run of exact draws fails with a probability of about 2e-5."""

import re
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import mcparity
from benchmarks.zoo import own_posteriors as zoo
from benchmarks.zoo import trials
from mcparity.inputs.cases import resolve_single_case
from mcparity.io.cache import load_or_solve_reference
from mcparity.validation.reference import importance, nuts, solver

pytestmark = pytest.mark.slow  # Each test compiles and solves a PyMC model.

SHAPE = (4, 30_000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MCPARITY_CACHE", str(tmp_path / "cache"))


def get_validation_causes(*arguments, **options):
    return [run.cause for run in mcparity.validate(*arguments, workers=1, **options).runs]


def solve_reference(model, tolerance=0.05):
    return load_or_solve_reference(resolve_single_case(model, None).model, tolerance)


def test_modes_that_nuts_cannot_cross_between_are_weighted(empty_cache):
    shape = {"share": 0.2, "centre": 8.0, "sd": 2.0}
    samplers = [partial(zoo.both_modes, **shape), "independence", zoo.independent]
    report = mcparity.validate(zoo.create_mixture_model(**shape), samplers, workers=1)
    assert [run.verdict for run in report.runs] == ["pass", "pass", "fail"]
    assert "modes is missed" in report.runs[2].advice
    assert "2 modes weighed" in report.cases[0].method
    assert report.cases[0].curves["x[0]"].mean == pytest.approx(0.2 * 8, abs=0.02)


@pytest.mark.parametrize("dim", [1, 4])
def test_a_reference_that_misses_a_sampled_mode_is_recomputed_and_replaced(empty_cache, dim):
    """No search finds this mode. Its basin is a few thousandths wide."""
    shape = {"share": 0.1, "centre": 4.3, "sd": 1e-4}
    model = zoo.create_mixture_model(dim, **shape)
    exact = partial(zoo.both_modes, **shape)
    assert len(solve_reference(model).modes) == 1
    report = mcparity.validate(model, [zoo.independent, exact], workers=1)
    assert [run.verdict for run in report.runs] == ["fail", "pass"]
    assert "made again" in report.cases[0].notes[0]
    assert mcparity.validate(model, zoo.independent, tolerance=0.04).verdict == "fail"


def test_a_reference_that_still_misses_the_mode_is_inconclusive(empty_cache, monkeypatch):
    shape = {"share": 0.1, "centre": 4.3, "sd": 1e-4}
    model = zoo.create_mixture_model(1, **shape)
    incomplete_solution = solve_reference(model)
    monkeypatch.setattr(solver, "solve_model", lambda *_: incomplete_solution)
    assert (
        get_validation_causes(model, [zoo.independent, partial(zoo.both_modes, **shape)])
        == ["reference"] * 2
    )


@pytest.mark.parametrize("name", ["misses_the_neck", "exact_in_a_funnel"])
def test_a_reference_that_diverges_in_a_funnel_is_inconclusive(name):
    run = trials.validate_entry(name, seed=0)
    assert run.cause == "reference"
    assert "diverge" in run.reason


def test_the_advised_tolerance_passes_if_the_reference_error_is_the_limit(empty_cache, monkeypatch):
    monkeypatch.setattr(nuts, "MAX_GRADIENTS", 1)
    monkeypatch.setattr(importance, "MAX_DIM", 0)
    (run,) = mcparity.validate(zoo.create_normal_model(3), zoo.independent, tolerance=0.01).runs
    assert run.cause == "reference"
    assert "--max-draws" not in run.advice
    looser = float(re.search(r"--tolerance ([\d.]+)\.", run.advice)[1])
    causes = get_validation_causes(zoo.create_normal_model(3), zoo.independent, tolerance=looser)
    assert causes == ["agrees"]


def test_a_sampled_fallback_reference_is_recomputed_for_a_tighter_tolerance(
    empty_cache, monkeypatch
):
    monkeypatch.setattr("mcparity.validation.thresholds.INTEGRAL_MAX_ERROR", 0.0)
    default, tight = (
        solve_reference(zoo.create_normal_model(2), tolerance) for tolerance in (0.05, 0.03)
    )
    assert default.source == "importance"
    assert tight.reference.statistics[0].error < 0.9 * default.reference.statistics[0].error
    assert (
        solve_reference(zoo.create_normal_model(2), 0.1).reference.method
        == default.reference.method
        != tight.reference.method
    )


def test_the_references_draws_stay_inside_a_hard_constraint():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        pm.Potential("disc", pt.switch(pt.sum(x**2) < 1.7, 0, -np.inf))
    assert (np.sum(solve_reference(model).reference.draws.flat_points ** 2, axis=0) < 1.7).all()
    causes = get_validation_causes(model, "metropolis", max_draws=20_000)
    assert causes == ["slow"]


def test_the_cache_distinguishes_deterministics_that_differ_in_the_typical_set(rng):
    mu = rng.normal(170, 0.5, SHAPE)
    for cut in (170.0, 170.1):
        with pm.Model() as model:
            centre = pm.Normal("mu", 0, 1000)
            pm.Normal("y", centre, 0.5, observed=170.0)
            pm.Deterministic("above", pt.switch(centre > cut, 1.0, 0.0))
        files = [{"mu": mu, "above": 1.0 * (mu > threshold)} for threshold in (cut, 340.1 - cut)]
        assert get_validation_causes(model, draws=files) == ["agrees", "differs"]


@pytest.mark.parametrize(
    ("build_variables", "pattern"),
    [
        (lambda: pm.Beta("p", 0.1, 0.1), r"about 1\.\d+% of the posterior of p"),
        (
            lambda: pm.Poisson("y", pm.Gamma("rate", 0.01, 0.01), observed=[0, 0, 0]),
            r"about 0\.1\d+% of the posterior of rate",
        ),
    ],
    ids=["at 1", "at 0"],
)
def test_mass_that_float64_cannot_represent_is_given_as_the_reason(build_variables, pattern):
    with pm.Model() as model:
        build_variables()
    (run,) = mcparity.validate(model, "adaptive").runs
    assert run.cause == "reference"
    assert re.search(pattern, run.reason)


def test_a_representable_pole_gets_a_verdict_even_from_a_rounded_file(rng):
    with pm.Model() as model:
        pm.Beta("p", 0.3, 0.3)
    files = [{"p": rng.beta(a, 0.3, SHAPE).round(6)} for a in (0.3, 0.33)]
    correct, wrong = mcparity.validate(model, draws=files).runs
    assert (correct.verdict, wrong.verdict) == ("pass", "fail")
    assert "where rounding blurs them: 0.1% of p" in correct.notes[-1]


def test_a_pole_that_does_not_integrate_is_improper():
    with pm.Model() as model:
        pm.Potential("pole", -pt.log(pm.Uniform("p")))
    with pytest.raises(mcparity.InputError, match="improper"):
        mcparity.validate(model, "adaptive")


def test_narrow_modes_far_apart_and_very_heavy_tails_are_proper(rng):
    with pm.Model() as narrow:
        pm.Normal("y", abs(pm.Normal("x", 0, 1e4)), 1e-3, observed=1e4)
    x = rng.normal(1e4, 1e-3, SHAPE)
    files = [{"x": rng.choice([-1, 1], SHAPE) * x}, {"x": x}]
    assert get_validation_causes(narrow, draws=files) == ["agrees", "differs"]
    with pm.Model() as heavy:
        pm.StudentT("x", nu=0.4)
    assert get_validation_causes(heavy, draws={"x": rng.standard_t(0.4, SHAPE)}) == ["agrees"]


def test_a_reference_is_the_same_on_any_threads_and_with_fresh_or_cached_code(python, tmp_path):
    code = """
import hashlib, numpy as np, pymc as pm, mcparity
from mcparity.inputs.cases import resolve_single_case
from mcparity.io.cache import load_or_solve_reference
for groups in (1, 3):
    with pm.Model() as model:
        y = np.random.default_rng(0).normal(size=(300, groups))
        pm.Normal("y", pm.Normal("mu", shape=groups), pm.HalfNormal("sd"), observed=y)
    mcparity.validate(model, "adaptive", tolerance=0.5)
    solution = load_or_solve_reference(resolve_single_case(model, None).model, 0.5)
    content = solution.reference.draws.values.tobytes() + solution.companion_draws.values.tobytes()
    print(solution.reference.method, hashlib.sha256(content).hexdigest())
"""
    first, second = (
        python(
            "-c",
            code,
            MCPARITY_CACHE=str(tmp_path / threads),
            PYTENSOR_FLAGS=f"base_compiledir={tmp_path / 'compiled'}",
            NUMBA_NUM_THREADS=threads,
            OPENBLAS_NUM_THREADS=threads,
        )
        for threads in "12"
    )
    assert first == second
    assert "Integration" in first
    assert "nutpie" in first
