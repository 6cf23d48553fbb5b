import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mcparity
from mcparity.inputs.cases import resolve_single_case
from mcparity.io.cache import get_default_entry_path, load_or_solve_reference
from mcparity.validation.reference import solver


def build_model(spec="bandit", case="tutorial"):
    return resolve_single_case(spec, case).model


@pytest.fixture
def solver_calls(tmp_path, monkeypatch):
    """Use an empty cache, and list the models that are passed to `solve_model`."""
    solution = load_or_solve_reference(build_model(), 0.05)
    calls = []
    monkeypatch.setenv("MCPARITY_CACHE", str(tmp_path / "cache"))

    def record_solver_call(solved_model, *_):
        calls.append(solved_model)
        return solution

    monkeypatch.setattr(solver, "solve_model", record_solver_call)
    return calls


def test_a_reference_is_computed_once(solver_calls):
    first = load_or_solve_reference(build_model(), 0.05)
    second = load_or_solve_reference(build_model(), 0.1)
    assert len(solver_calls) == 1
    assert first.reference.statistics == second.reference.statistics


def test_other_data_or_priors_get_another_entry():
    models = [
        build_model(),
        build_model(case="large"),
        build_model("bandit[learning_rate_sd=0.0501]"),
    ]
    assert len({get_default_entry_path(variant) for variant in models}) == 3


@pytest.mark.parametrize(
    "corrupt", [lambda b: b"", lambda b: b[:-1], lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:]]
)
def test_a_corrupt_entry_is_recomputed(solver_calls, corrupt):
    original = load_or_solve_reference(build_model(), 0.05)
    path = get_default_entry_path(build_model())
    path.write_bytes(corrupt(path.read_bytes()))
    assert (
        load_or_solve_reference(build_model(), 0.05).reference.statistics
        == original.reference.statistics
    )
    assert len(solver_calls) == 2


def test_an_entry_under_the_wrong_key_is_recomputed(solver_calls):
    load_or_solve_reference(build_model(), 0.05)
    shutil.copy(
        get_default_entry_path(build_model()), get_default_entry_path(build_model(case="tiny"))
    )
    load_or_solve_reference(build_model(case="tiny"), 0.05)
    assert len(solver_calls) == 2


def test_an_unwritable_cache_still_returns_the_reference(solver_calls, tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    assert load_or_solve_reference(build_model(), 0.05).source == "quadrature"


def test_concurrent_writers_leave_one_valid_entry(solver_calls, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: load_or_solve_reference(build_model(), 0.05), range(8)))
    before = len(solver_calls)
    load_or_solve_reference(build_model(), 0.05)
    assert len(solver_calls) == before
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_density_that_changes_far_from_its_old_mass_gets_a_new_reference(tmp_path, monkeypatch):
    """The same function gains support where no earlier evaluation came near."""
    monkeypatch.setenv("MCPARITY_CACHE", str(tmp_path))
    limits = {"upper": 500.0}

    def log_density(x):
        return -0.5 * ((x[0] - 500) / 20) ** 2 if x[0] < limits["upper"] else -np.inf

    def get_reference_mean():
        solution = load_or_solve_reference(mcparity.Density(log_density, 1).create_model(), 0.15)
        return solution.reference.marginals["x[0]"].mean

    assert get_reference_mean() == pytest.approx(500 - 20 * np.sqrt(2 / np.pi), abs=0.1)
    limits["upper"] = 5000.0
    assert get_reference_mean() == pytest.approx(500, abs=0.1)
