"""The same draws, written as each tool writes them, read back the same."""

import numpy as np
import pandas as pd
import pytest

import mcparity
from mcparity.io.draws.reader import read_draws

NAMES = ("mu", "sigma")


@pytest.fixture(scope="module")
def draws():
    posterior = mcparity.sample("normal", draws=1500).posterior
    return np.stack([posterior[name] for name in NAMES], axis=-1)


def create_wide_table(draws):
    index = pd.MultiIndex.from_product(
        [range(1, n + 1) for n in draws.shape[:2]], names=["Chain", "Iteration"]
    )
    return pd.DataFrame(draws.reshape(-1, 2), index, NAMES)


def write_coda(directory, draws, start_offset=0):
    steps = np.arange(1001, 1001 + draws.shape[1])
    ends = len(steps), 2 * len(steps) - start_offset
    (directory / "run.ind").write_text(
        f"mu 1 {ends[0]}\nsigma {ends[0] + 1} {ends[1]}\nother {ends[1] + 1} {ends[1] + 5}\n"
    )
    for number, chain in enumerate(draws, 1):
        parts = [
            (steps, chain[:, 0]),
            (steps[start_offset:], chain[start_offset:, 1]),
            (steps[:5], np.ones(5)),
        ]
        np.savetxt(directory / f"run{number}.out", np.hstack(parts).T, ["%d", "%.17g"])
    return directory


def write_emcee_hdf5(directory, draws):
    emcee = pytest.importorskip("emcee", reason="the emcee extra is not installed")
    backend = emcee.backends.HDFBackend(directory / "chain.h5")
    backend.reset(len(draws), 2)
    backend.grow(draws.shape[1] + 100, None)  # A run that was stopped leaves rows unfilled.
    with backend.open("a") as file:
        file["mcmc/chain"][: draws.shape[1]] = draws.transpose(1, 0, 2)
        file["mcmc"].attrs["iteration"] = draws.shape[1]
    return directory / "chain.h5"


def write_nimble(directory, draws):
    columns = {f"chain{c + 1}.{n}": draws[c, :, i] for c in range(4) for i, n in enumerate(NAMES)}
    pd.DataFrame(columns).to_csv(directory / "samples.csv")
    return directory


def write_long_table(directory, draws):
    create_wide_table(draws).melt(var_name="Parameter", ignore_index=False).to_csv(
        directory / "ggs.csv"
    )
    return directory


def write_table_with_dash_units(directory, draws):
    return write_table_with_units(directory, draws, "-,-,,-")


def write_table_with_units(directory, draws, units="-,-,cm,cm"):
    header, *rows = create_wide_table(draws).to_csv().splitlines()
    (directory / "d.csv").write_text("\n".join([header, units, *rows]))
    return directory


def write_getdist(directory, draws):
    (directory / "base.paramnames").write_text("mu   \\mu\nsigma*\t\\sigma_8\n")
    for number, chain in enumerate(draws, 1):
        np.savetxt(
            directory / f"base_{number}.txt", np.column_stack([np.ones((len(chain), 2)), chain])
        )
    return directory


def write_cobaya(directory, draws):
    (directory / "base.input.yaml").write_text("sampler: mcmc")
    for number, chain in enumerate(draws, 1):
        rows = np.column_stack([np.ones((len(chain), 2)), chain, chain[:, 0] ** 2])
        np.savetxt(
            directory / f"base.{number}.txt",
            rows,
            "%24.17g",
            header="   weight minuslogpost mu sigma chi2",
        )
    return directory


def validate_draws(source):
    return mcparity.validate("normal", draws=source, tolerance=0.2).runs


@pytest.mark.parametrize(
    "write",
    [
        write_coda,
        write_emcee_hdf5,
        write_nimble,
        write_long_table,
        write_table_with_units,
        write_table_with_dash_units,
        write_getdist,
        write_cobaya,
    ],
)
@pytest.mark.lowest
def test_each_format_gives_the_same_draws(write, draws, tmp_path):
    (run,) = validate_draws(write(tmp_path, draws))
    assert (run.verdict, run.chains, run.draws) == ("pass", 4, 6000)
    assert [run.parameters[name].mean for name in NAMES] == pytest.approx(draws.mean(axis=(0, 1)))


def test_a_node_that_was_monitored_later_is_aligned_by_iteration(draws, tmp_path):
    (run,) = validate_draws(write_coda(tmp_path, draws, start_offset=400) / "run2.out")
    assert run.parameters["mu"].mean == pytest.approx(draws[:, 400:, 0].mean())
    assert "1,100 draws of each chain at which sigma was recorded" in run.notes[1]


def test_getdists_multiplicities_are_weights(tmp_path):
    posterior = mcparity.sample("normal", "metropolis[step=1]", draws=30_000).posterior
    (tmp_path / "run.paramnames").write_text("mu\nsigma\n")
    for number, chain in enumerate(np.stack([posterior[name] for name in NAMES], axis=-1)):
        moves = np.flatnonzero(np.diff(chain[:, 0], prepend=np.nan) != 0)
        counts = np.diff(moves, append=len(chain))
        np.savetxt(
            tmp_path / f"run_{number}.txt", np.column_stack([counts, 0 * counts, chain[moves]])
        )
    assert validate_draws(tmp_path)[0].verdict == "pass"
    assert (
        mcparity.validate("normal", draws=tmp_path, tolerance=0.2, ignore=".weight").verdict
        == "fail"
    )


@pytest.mark.parametrize(
    ("names", "shift", "chains"),
    [
        (["stan", "jags"], 3, [1, 1]),
        (["first", "second"], 0, [2]),
        (["out_a", "out_b"], 3, [2]),
        (["stan-1", "jags-1", "stan-2", "jags-2"], 0, [2, 2]),
    ],
    ids=str,
)
def test_files_of_two_programs_are_two_runs(draws, tmp_path, names, shift, chains):
    for number, name in enumerate(names):
        pd.DataFrame(draws[number] + shift * number, columns=NAMES).to_csv(tmp_path / f"{name}.csv")
    assert [source.shape[0] for source in read_draws([tmp_path])] == chains
