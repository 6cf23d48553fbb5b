"""Stan, through a real CmdStan. A correct program fails with a chance of about 2e-5 a run."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import mcparity
from mcparity.core.cache_directory import get_cache_directory
from mcparity.inputs.cases import resolve_single_case
from mcparity.samplers.adapters.stan import Stan, read_elapsed_seconds
from mcparity.samplers.adapters.stan_programs import (
    compile_program,
    format_locations,
    parse_declarations,
    read_program,
    select_declared_data,
)
from mcparity.samplers.protocol import Problem

MULTINOMIAL_PROGRAM = """
data { int K; array[K] int counts; real variance; }
parameters { simplex[K] p; real mu; }
model { counts ~ multinomial(p); mu ~ normal(0, variance); }
"""


def create_multinomial_model(sd):
    with pm.Model() as model:
        pm.Data("variance", 4.0)
        pm.Multinomial("counts", 10, pm.Dirichlet("p", np.ones(3)), observed=[2, 3, 5])
        pm.Normal("mu", 0, sd)
    return model


def validate_sampler(model, sampler, **options):
    return mcparity.validate(model, sampler, tolerance=0.15, workers=1, **options).runs[0]


def test_sizes_come_from_the_data():
    source = """functions { real f(data real x) { return x; } }
    data { int<lower=0> N, K; // vector[Q] old;
      array[N] vector<lower=fmin(0, 1)>[K] x; /* int M; */ real s; }
    transformed data { int T = 1; } parameters { real<lower=0> a; }"""
    data = select_declared_data(source, "p.stan", {"x": np.ones((3, 2)), "s": 0.5, "unused": 1})
    assert (data["N"], data["K"], sorted(data)) == (3, 2, ["K", "N", "s", "x"])
    assert parse_declarations(source, "parameters") == {"a": []}
    with pytest.raises(
        mcparity.InputError, match="declares the data N, K, x, which the model lacks"
    ):
        select_declared_data(source, "p.stan", {"s": 1})


def test_comment_markers_in_a_string_do_not_hide_declarations():
    source = 'functions { void f() { print("/*"); } } data { real/**/y; } model { /* */ }'
    assert parse_declarations(source, "data") == {"y": []}


@pytest.fixture
def program_path(tmp_path):
    """Its directory has a comma and a space, and parts/outer.stan includes parts/inner.stan."""
    directory = tmp_path / "a, b"
    (directory / "parts").mkdir(parents=True)
    (directory / "parts/inner.stan").write_text("real first;\n")
    (directory / "parts/outer.stan").write_text("#include parts/inner.stan\n")
    return directory / "main.stan"


@pytest.mark.parametrize(
    "directive",
    ["\n#include parts/outer.stan", '#include "parts/inner.stan"', "#include <parts/inner.stan>"],
)
def test_an_edit_to_an_included_file_changes_the_source(cmdstan, program_path, directive):
    program_path.write_text(f"data {{ {directive}\n}}")
    assert parse_declarations(read_program(program_path), "data") == {"first": []}
    (program_path.parent / "parts/inner.stan").write_text("real second;\n")
    assert parse_declarations(read_program(program_path), "data") == {"second": []}


def test_an_include_in_a_comment_is_ignored(cmdstan, program_path):
    source = "/*\n#include missing.stan\n*/\ndata { real y; }"
    program_path.write_text(source)
    assert read_program(program_path) == source


@pytest.mark.parametrize(
    ("included_text", "message"),
    [
        ("#include missing.stan\n", "missing.stan"),
        ("#include parts/outer.stan\n", "recursively"),
        ("real first;\nvector[size] y;\n", "inner.stan', line 2"),
    ],
)
def test_a_bad_include_gets_stancs_error(cmdstan, program_path, included_text, message):
    program_path.write_text("data {\n#include parts/outer.stan\n}")
    (program_path.parent / "parts/inner.stan").write_text(included_text)
    with pytest.raises(mcparity.InputError, match=message):
        read_program(program_path)


def test_a_run_time_error_quotes_the_line_of_an_expanded_program(cmdstan, program_path):
    program_path.write_text("data {\n#include parts/outer.stan\n}")
    message = "Invalid (in 'program.stan', line 3, column 2 to column 13)"
    assert format_locations(message, read_program(program_path)) == 'Invalid (at "real first;")'
    assert format_locations(message, "data {}") == "Invalid (line 3, column 2 to column 13)"


@pytest.mark.parametrize(("thread_count", "expected"), [(1, 10), (2, 6), (8, 4)])
def test_stans_time_is_that_of_its_last_worker(tmp_path, monkeypatch, thread_count, expected):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", thread_count)
    for chain in range(1, 5):
        footer = f"#  Elapsed Time: 0.5 seconds (Warm-up)\n#    {chain} seconds (Total)\n"
        (tmp_path / f"program_{chain}.csv").write_text(f"lp__\n0\n{footer}")
    assert read_elapsed_seconds(tmp_path) == expected


def test_stan_is_timed_by_its_own_clock(cmdstan, monkeypatch):
    monkeypatch.setattr("mcparity.samplers.adapters.stan.read_elapsed_seconds", lambda _: 100.0)
    problem = Problem.from_model(resolve_single_case("normal", "tutorial").model)
    rng = np.random.default_rng(0)
    state = Stan().prepare(problem, problem.modes.draw_starts(2, rng), rng)
    start = problem.meter.read_clock()
    Stan().advance(state, 5000)
    assert problem.meter.read_clock() - start == pytest.approx(100, abs=0.05)


def test_a_missing_cmdstan_is_skipped_with_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    for sampler in ("stan", "program.stan"):
        run = validate_sampler("normal", sampler, case="tiny")
        assert run.verdict == "skipped"
        assert "conda install -c conda-forge cmdstan" in run.reason


def test_a_variance_in_place_of_an_sd_fails(cmdstan, tmp_path):
    path = tmp_path / "shares.stan"
    path.write_text(MULTINOMIAL_PROGRAM)
    assert validate_sampler(create_multinomial_model(4), str(path)).verdict == "pass"
    before = {p: p.stat().st_mtime_ns for p in get_cache_directory().glob("stan/*/program")}
    run = validate_sampler(create_multinomial_model(2), str(path), max_draws=60_000)
    assert (run.verdict, run.pattern) == ("fail", "too wide")
    assert "where Stan takes an sd" in run.advice
    assert all(path.stat().st_mtime_ns == modified_time for path, modified_time in before.items())
    assert (
        "declares the data K, counts, variance"
        in validate_sampler("normal", str(path), case="tiny").reason
    )


def test_a_syntax_error_is_bad_input(cmdstan, cli, tmp_path):
    (tmp_path / "bad.stan").write_text("parameters { real mu } model { }")
    result = cli("validate", "--sampler", "bad.stan")
    assert result.code == 2
    assert "bad.stan does not compile" in result.err
    assert "line 1" in result.err


def test_the_bandits_program_takes_blocks_and_options_on_offer(cmdstan):
    rng = np.random.default_rng(0)
    pairs = np.array([rng.choice(list("abc"), 2, replace=False) for _ in range(60)])
    choices = np.where(rng.random(60) < 0.8, np.sort(pairs)[:, 0], pairs[:, 0])
    trials = pd.DataFrame({"left": pairs[:, 0], "right": pairs[:, 1], "choice": choices})
    trials = trials.assign(outcome=(choices == "a") * 1.0, block=np.arange(60) // 30)
    run = validate_sampler("bandit", "stan", data=trials, columns={"offered": "left,right"})
    assert run.verdict == "pass", run.reason


def test_runs_of_cmdstan_and_pymc_agree(cmdstan, tmp_path):
    model = resolve_single_case("normal", "tutorial").model
    source, data = model.get_stan_program()
    options = {"seed": 1, "output_dir": tmp_path, "show_progress": False}
    compile_program(source, "normal").sample(
        select_declared_data(source, "normal", data), chains=4, **options
    )
    with model.get_pymc_model():
        tree = pm.sample(chains=4, cores=1, nuts_sampler="pymc", random_seed=1, progressbar=False)
    stan = str(tmp_path / "*.csv")
    posterior = tree.posterior.to_dataset()
    assert mcparity.compare(stan, tree).passed
    shifted = posterior.assign(mu=posterior["mu"] + 0.35 * posterior["mu"].std())
    assert mcparity.compare(stan, shifted).verdict == "fail"
