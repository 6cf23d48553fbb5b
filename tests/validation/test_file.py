"""Draws made elsewhere. Correct ones fail with a chance of about 2e-5 (z > 5, 35 statistics)."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import mcparity
from mcparity.core.columns.matching import match_columns
from mcparity.core.columns.source import DrawSource
from mcparity.core.names import format_element_names
from mcparity.io.draws.reader import read_draws


@pytest.mark.parametrize(
    ("directory", "shape", "name", "mean"),
    [
        ("cmdstan_warmup", (4, 100), "Z.2.1", 2.037930),
        ("cmdstan_no_warmup", (4, 100), "beta.1", 1.345767),
        ("cmdstan_2_38", (1, 50), "alpha", -0.393589),
        ("r_posterior", (4, 100), "Sigma[1,2]", 0.525290),
        ("jags_coda", (2, 5000), "alpha", 0.442058),
        ("arviz_0_1", (4, 500), "mu", 4.814767),
    ],
)
def test_other_tools_files_are_read(shared, directory, shape, name, mean):
    path = shared / "draws" / directory
    for sources in ([path], sorted(path.iterdir())):
        (draws,) = read_draws(sources)
        assert draws.shape == shape
        assert draws.columns[name].mean() == pytest.approx(mean, abs=1e-6)


@given(st.lists(st.integers(1, 3), min_size=1, max_size=3), st.sampled_from([0, 1]), st.booleans())
def test_elements_are_matched_however_they_are_counted_and_written(shape, index_base, uses_dots):
    indices = [[str(i + index_base) for i in index] for index in np.ndindex(*shape)]
    column_names = ["b." + ".".join(i) if uses_dots else f"b[{','.join(i)}]" for i in indices]
    element_names = format_element_names("beta", tuple(shape))
    draws = DrawSource("f", dict.fromkeys(column_names[::-1], np.zeros((1, 1))))
    assert match_columns(draws, tuple(element_names), {"b": "beta"}).columns == dict(
        zip(element_names, column_names, strict=True)
    )


@pytest.mark.parametrize(
    ("columns", "message"), [(["beta[1]"], "from 0 or from 1"), (["b"], "--rename OLD=NEW")]
)
def test_names_that_cannot_be_matched_are_refused(columns, message):
    with pytest.raises(mcparity.InputError, match=message):
        match_columns(
            DrawSource("f", dict.fromkeys(columns, np.zeros((1, 1)))), ("beta[0]", "beta[1]"), {}
        )


@pytest.fixture(scope="module")
def correct_draws():
    posterior = mcparity.sample("normal", draws=3000).posterior
    return np.stack([posterior["mu"], posterior["sigma"]], axis=-1)


def validate_draws(draws, tolerance=0.15, **options):
    (run,) = mcparity.validate("normal", draws=draws, tolerance=tolerance, **options).runs
    return run


def test_every_container_gives_the_same_result(correct_draws, tmp_path):
    tree = mcparity.sample("normal", draws=3000)
    tree.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    frame = tree.posterior.to_dataset().to_dataframe().reset_index().sample(frac=1, random_state=0)
    frame.sort_values("chain").to_csv(tmp_path / "draws.csv", sep=";", decimal=",")
    for chain in range(4):
        np.savetxt(tmp_path / f"chain{chain}.txt", correct_draws[chain], header="mu sigma")
    sources = [
        tree,
        correct_draws,
        {"mu": correct_draws[..., 0], "sigma": correct_draws[..., 1]},
        frame,
    ]
    sources += [tmp_path / "draws.nc", tmp_path / "draws.csv", sorted(tmp_path.glob("chain*"))]
    runs = [validate_draws(source) for source in sources]
    assert {run.verdict for run in runs} == {"pass"}
    assert [run.parameters["mu"].mean for run in runs] == pytest.approx(
        [correct_draws[..., 0].mean()] * 7
    )


def test_a_short_file_says_what_would_settle_it(correct_draws):
    run = validate_draws(correct_draws, tolerance=0.05)
    assert run.cause == "too-few-draws"
    assert "draws in all" in run.advice
    assert (
        validate_draws(
            correct_draws, float(re.search(r"--tolerance ([\d.]+)\.", run.advice)[1])
        ).verdict
        == "pass"
    )


def test_kept_burn_in_is_named_and_dropping_it_passes(correct_draws):
    transient = np.linspace([-5, 9], [8, 3.7], 40) + np.random.default_rng(0).random((4, 40, 2))
    with_burn_in = np.concatenate([transient, correct_draws], axis=1)
    run = validate_draws(with_burn_in)
    assert (run.verdict, run.cause) == ("inconclusive", "burn-in")
    assert (
        validate_draws(with_burn_in, burn_in=int(re.search(r"\d+", run.advice)[0])).verdict
        == "pass"
    )


def test_a_single_chain_is_named(correct_draws):
    assert validate_draws(correct_draws.reshape(1, -1, 2)).cause == "single-chain"


def test_copied_shifted_and_invalid_draws_fail(correct_draws):
    assert validate_draws(correct_draws[[0, 1, 2, 0]]).cause == "copies"
    assert validate_draws(correct_draws + np.array([0.16, 0])).pattern == "shifted"
    assert validate_draws(correct_draws - np.array([0, 3])).cause == "bad-draws"


def test_rounding_alone_does_not_fail_draws(correct_draws):
    assert validate_draws(correct_draws.round(1)).verdict == "pass"


def test_what_was_not_compared_is_listed_and_blocks_a_pass_unless_it_is_ignored(correct_draws):
    frame = pd.DataFrame(
        {"chain": np.repeat(range(4), 3000), "m": correct_draws[..., 0].ravel(), "other": 1.0}
    )
    run = validate_draws(frame, rename={"m": "mu"})
    assert (run.verdict, run.cause) == ("inconclusive", "not-compared")
    assert "--ignore sigma" in run.advice
    assert run.notes[1:] == [
        "Matched m -> mu.",
        "Not compared, as the draws lack them: sigma.",
        "Not compared, as the model lacks them: other.",
    ]
    assert validate_draws(frame, rename={"m": "mu"}, ignore="sigma").verdict == "pass"
    wrong = frame.assign(sigma=5 * correct_draws[..., 1].ravel())
    assert (
        "as asked: sigma" in validate_draws(wrong, rename={"m": "mu"}, ignore=["sigma"]).notes[-1]
    )
    with pytest.raises(mcparity.InputError, match='Did you mean "sigma"'):
        validate_draws(frame, rename={"m": "mu"}, ignore="sigm")


def simulate_ar1_chains(centres, autocorrelation, steps=1000):
    """Return four autoregressive chains in each parameter, with the posterior's sds."""
    noise = np.random.default_rng(0).normal(size=(4, steps + 500, 2)) * np.sqrt(
        1 - autocorrelation**2
    )
    return (
        centres
        + np.array([0.53, 0.39]) * lfilter([1], [1, -autocorrelation], noise, axis=1)[:, 500:]
    )


@pytest.mark.parametrize("chains", [1, 4])
@pytest.mark.parametrize(("sds", "autocorrelation"), [(15, 0.9), (15, 0.999), (2, 0.85)])
def test_draws_that_are_plainly_elsewhere_fail_however_they_mix(
    correct_draws, sds, autocorrelation, chains
):
    run = validate_draws(
        simulate_ar1_chains(
            correct_draws.mean(axis=(0, 1)) + np.array([0.53 * sds, 0]), autocorrelation
        )[:chains]
    )
    assert run.cause == "differs"


def test_slow_draws_in_the_right_place_are_not_told_to_tune_a_step(correct_draws):
    run = validate_draws(simulate_ar1_chains(correct_draws.mean(axis=(0, 1)), 0.995))
    assert run.cause == "slow"
    assert "Tune" not in run.advice


def test_chains_that_never_arrive_are_told_to_run_longer(correct_draws):
    run = validate_draws(correct_draws + np.linspace([40, 0], [10, 0], 3000))
    assert (run.cause, run.advice) == ("burn-in", "Run them longer, or start them nearer.")
