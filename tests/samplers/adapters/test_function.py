from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import njit

import mcparity
from benchmarks.zoo.wrong_samplers import correct
from examples.my_sampler import metropolis
from mcparity.inputs.cases import resolve_single_case
from mcparity.samplers import registry
from mcparity.samplers.protocol import Problem


def validate_samplers(sampler, **options):
    options = {"case": "tutorial", "tolerance": 0.15, "workers": 1} | options
    return mcparity.validate("normal", sampler, **options).runs


@pytest.mark.slow
def test_a_compiled_function_equals_the_same_function_in_python():
    compiled, plain = (
        mcparity.sample("bandit", f, seed=3).posterior for f in (correct, metropolis)
    )
    assert compiled["learning_rate"].values == pytest.approx(plain["learning_rate"].values)


@pytest.mark.slow
def test_mutating_the_start_or_the_target_does_not_affect_other_runs():
    def overwrite_inputs(target, start, steps, rng):
        draws = metropolis(target, start, steps, rng)
        for array in (start, target.scale, target.lower, target.upper):
            array[:] = np.nan
        target.scale *= 2
        return draws

    mutating_run, next_run = validate_samplers([overwrite_inputs, metropolis])
    assert (
        mutating_run.parameters
        == next_run.parameters
        == validate_samplers(metropolis)[0].parameters
    )


def test_threads_can_share_one_target():
    target = Problem.from_model(resolve_single_case("bandit", "large").model).target
    rates = np.linspace(0.01, 0.99, 2000)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(target.log_density, rates)) == list(map(target.log_density, rates))


def raise_key_error(target, start, steps, rng):
    raise KeyError("oops")


def raise_system_exit(target, start, steps, rng):
    raise SystemExit(0)


@pytest.mark.parametrize(
    ("sampler", "cause", "message"),
    [
        (raise_key_error, "raised", "KeyError: 'oops' (test_function.py, line"),
        (raise_system_exit, "raised", "SystemExit"),
        (lambda t, s, n, r: None, "bad-draws", "returned a NoneType"),
        (lambda t, s, n, r: np.ones((2, n)), "bad-draws", "shape (2, 2500)"),
        (lambda t, s, n, r: np.full((n, 2), np.nan), "bad-draws", "mu is nan"),
        (lambda t, s, n, r: r.normal(size=(n, 2)), "bad-draws", "outside the support"),
        (lambda t, s, n, r: np.tile(s, (n, 1)), "frozen", "never move"),
        (lambda t, s, n, r: t.log_density([1, 2, 3]), "raised", "one point of 2 values"),
    ],
)
def test_a_broken_sampler_fails_with_its_cause_and_other_runs_pass(sampler, cause, message):
    broken, other = validate_samplers([sampler, "independence"])
    assert (broken.verdict, broken.cause, other.verdict) == ("fail", cause, "pass")
    assert message in broken.reason


@pytest.mark.slow
def test_an_approximate_sampler_is_tested_only_against_the_tolerance():
    def create_shifted_sampler(shift, approximate):
        def sample_shifted(target, start, steps, rng):
            return correct(target, start, steps, rng) + np.array([shift * 0.527, 0])

        sample_shifted.approximate = approximate
        return sample_shifted

    runs = validate_samplers(
        [
            create_shifted_sampler(0.11, True),
            create_shifted_sampler(0.11, False),
            create_shifted_sampler(0.5, True),
        ],
        tolerance=0.16,
    )
    assert [run.verdict for run in runs] == ["pass", "fail", "fail"]
    assert (
        validate_samplers(create_shifted_sampler(0.11, True), tolerance=0.25)[0].verdict == "pass"
    )


@pytest.mark.slow
def test_options_reach_functions_and_classes(root):
    function = f"{root}/examples/my_sampler.py:metropolis"
    cls = f"{root}/examples/test_in_ci.py:RandomWalk"
    runs = validate_samplers(
        [f"{function}[size=1]", function, f"{cls}[size=1, chains=8, approximate=true]"]
    )
    assert runs[0].acceptance > runs[1].acceptance + 0.2
    assert runs[2].acceptance == pytest.approx(runs[0].acceptance, abs=0.05)
    assert (runs[2].chains, runs[2].approximate) == (8, True)


def test_an_installed_package_adds_its_samplers(cli, tmp_path, monkeypatch):
    info = tmp_path / "walkers-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: walkers\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[mcparity.samplers]\nstroll = examples.my_sampler:metropolis\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert "From walkers" in cli("list").out
    assert validate_samplers("stroll[size=2]")[0].verdict == "pass"


def test_a_missing_back_end_is_skipped_and_is_inconclusive_only_if_named(monkeypatch):
    entries = {
        "adaptive": registry.BUILT_IN["adaptive"],
        "gone": registry.RegistryEntry("a:b", "", ("absent_lib",)),
    }
    monkeypatch.setattr(registry, "BUILT_IN", entries)
    named, all_samplers = (
        mcparity.validate("normal", s, case="tiny", workers=1) for s in ("gone", "all")
    )
    assert (named.exit_code, all_samplers.exit_code) == (3, 0)
    assert all_samplers.runs[1].verdict == "skipped"
    assert "pip install absent_lib" in all_samplers.runs[1].reason


@pytest.mark.parametrize("error", [AttributeError("no setup_chain"), TypeError("bad argument")])
def test_a_back_end_incompatible_with_its_library_is_skipped_with_the_reason(monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(
        "mcparity.samplers.backends.pymc_steps.PymcSlice.create_method", raise_error
    )
    calibrated = mcparity.calibrate("normal", "pymc-slice", case="tiny", simulations=2, workers=1)
    for run in (*validate_samplers("pymc-slice"), *calibrated.runs):
        assert run.verdict == "skipped"
        assert str(error) in run.reason


def test_each_call_receives_an_unmodified_copy_of_the_data():
    received = []

    def read_and_overwrite_data(target, start, steps, rng):
        received.append((target.data["values"].mean(), target.data["sigma_upper"]))
        target.data["values"][:] = 0
        return np.tile(start, (steps, 1))

    mcparity.sample("normal", read_and_overwrite_data)
    assert received == [(mcparity.simulate("normal", case="tutorial")["value"].mean(), 10)] * 4


State = namedtuple("State", "x log_density")


def test_other_named_tuples_keep_their_own_log_density_in_numba():
    assert validate_samplers(correct)[0].verdict == "pass"
    assert njit(lambda state: state.log_density + 1)(State(np.zeros(2), 1.0)) == 2
