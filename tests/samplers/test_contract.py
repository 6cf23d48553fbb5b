"""What every sampler in the registry must do.

A correct sampler fails the comparison with a chance of about 2e-5 (z > 5, 35 statistics).
The last test is its negative control.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import mcparity
from mcparity.inputs.cases import resolve_single_case
from mcparity.inputs.samplers import resolve_single_sampler
from mcparity.models.density import BatchDensity
from mcparity.samplers.adaptive import Adaptive
from mcparity.samplers.protocol import Problem
from mcparity.samplers.registry import BUILT_IN, NATIVE_SAMPLERS

UNCOUNTED = ("pymc-metropolis", "pymc-slice")  # They report 0 calls, which reports leave blank.
# The share of calls that may go unreported: the statistics of nutpie and Stan omit their step
# size searches, and PyMC takes one step to trigger compilation. All other counts are exact.
UNREPORTED_SHARE = {"nutpie": 0.02, "stan": 0.02, "pymc-nuts": 0.02}
JAX_BACK_ENDS = ("blackjax-rwm", "blackjax-nuts", "numpyro-nuts")


BACK_ENDS = [
    pytest.param(name, marks=pytest.mark.slow) for name in BUILT_IN if name not in NATIVE_SAMPLERS
]


@pytest.fixture(params=[*NATIVE_SAMPLERS, *BACK_ENDS])
def name(request):
    if reason := BUILT_IN[request.param].skip_reason:
        pytest.skip(reason)
    return request.param


def draw_two_segments(name, problem, seed, steps=60):
    sampler = resolve_single_sampler(name)
    rng = np.random.default_rng(seed)
    state = sampler.prepare(problem, problem.modes.draw_starts(sampler.traits.chains, rng), rng)
    first, state = sampler.advance(state, steps)
    return np.concatenate([first, sampler.advance(state, steps)[0]], axis=1)


@pytest.mark.parametrize("model", ["normal", "bandit"])
def test_a_sampler_passes_the_tutorial_case(name, model):
    (result,) = mcparity.validate(model, name, case="tutorial", tolerance=0.15).runs
    assert result.verdict == "pass", result.reason


@pytest.mark.lowest
def test_draws_are_reproducible_and_successive_segments_differ(name):
    model = resolve_single_case("normal", "tutorial").model
    draws, repeated = (draw_two_segments(name, Problem.from_model(model), seed=1) for _ in range(2))
    assert draws.shape[1:] == (120, 2)
    assert np.array_equal(draws, repeated)
    assert not np.array_equal(draws[:, :60], draws[:, 60:])


def check_call_counts(name, create_counted_problem):
    """The step counts are no multiple of any block, and the built-in samplers' exceed a batch."""
    problem, get_counts = create_counted_problem(name)
    if name in NATIVE_SAMPLERS:
        draw_two_segments(name, problem, seed=1, steps=1100)
    elif name in (*JAX_BACK_ENDS, "emcee"):
        draw_two_segments(f"{name}[tune=20,chains=4]", problem, seed=1, steps=7)
    else:
        draw_two_segments(f"{name}[tune=200,chains=2]", problem, seed=1, steps=70)
    reported = problem.meter.density_calls, problem.meter.gradient_calls
    if name in UNCOUNTED:
        assert reported == (0, 0)
        return
    assert reported[0] > 0
    assert reported == pytest.approx(get_counts(), rel=UNREPORTED_SHARE.get(name, 0), abs=0)


def test_reported_call_counts_are_accurate_and_include_warmup(name, create_counted_problem):
    check_call_counts(name, create_counted_problem)


def test_the_call_count_check_fails_a_sampler_that_omits_warmup(
    create_counted_problem, monkeypatch
):
    prepare = Adaptive.prepare

    def prepare_without_counting(sampler, problem, starts, rng):
        state = prepare(sampler, problem, starts, rng)
        problem.meter.density_calls = 0
        return state

    monkeypatch.setattr(Adaptive, "prepare", prepare_without_counting)
    with pytest.raises(AssertionError, match="approx"):
        check_call_counts("adaptive", create_counted_problem)


@pytest.mark.parametrize("adaptation", ["diag", "low_rank"])
def test_nutpie_uses_the_librarys_default_tuning_length(adaptation):
    from nutpie._lib import PyNutsSettings

    create_settings = {"diag": PyNutsSettings.Diag, "low_rank": PyNutsSettings.LowRank}[adaptation]
    expected = create_settings(0).as_dict()["settings"]["num_tune"]
    assert resolve_single_sampler(f"nutpie[adaptation={adaptation}]").sampler.tune == expected
    assert resolve_single_sampler(f"nutpie[adaptation={adaptation},tune=50]").sampler.tune == 50


@pytest.mark.parametrize("native_name", NATIVE_SAMPLERS)
def test_a_compiled_kernel_equals_its_python_source_draw_for_draw(native_name):
    problem = Problem.from_model(resolve_single_case("bandit", "temperature").model)
    compiled = problem.density
    gradient = partial(compiled.make_gradient())
    plain = BatchDensity(partial(compiled.function), compiled.data, lambda: gradient)
    # Fused multiply-adds differ in the last digit. HMC's large warm-up steps amplify that.
    if native_name == "hmc":
        rng = np.random.default_rng(2)
        tuned = resolve_single_sampler(native_name).sampler.prepare(
            problem, problem.modes.draw_starts(128, rng), rng
        )
        source = replace(tuned, problem=replace(problem, density=plain)).advance(120)[0]
        assert source == pytest.approx(tuned.advance(120)[0], 1e-7)
        return
    assert draw_two_segments(native_name, replace(problem, density=plain), 2) == pytest.approx(
        draw_two_segments(native_name, problem, 2), 1e-7
    )


@pytest.mark.parametrize("native_name", ["adaptive", "independence", "hmc"])
def test_draws_do_not_depend_on_the_number_of_threads(native_name, monkeypatch):
    problem = Problem.from_model(resolve_single_case("normal", "tiny").model)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        results.append(draw_two_segments(native_name, problem, 3, steps=6000))
    assert np.array_equal(*results)


def test_the_comparison_fails_a_slightly_biased_sampler():
    class ScaledSampler:
        inner = resolve_single_sampler("independence")
        prepare = inner.prepare

        def advance(self, state, steps):
            draws, state = self.inner.advance(state, steps)
            return draws * [1.015, 1], state

    assert (
        mcparity.validate("normal", ScaledSampler(), case="tutorial", tolerance=0.15).verdict
        == "fail"
    )
