"""Two sides' columns are matched by meaning. Each element has its own mean, so a swap fails."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mcparity

MEANS = np.arange(6.0).reshape(2, 3)


def generate_draws(seed):
    return MEANS + np.random.default_rng(seed).normal(size=(4, 1000, 2, 3))


def create_table(seed, format_name):
    values = generate_draws(seed)
    columns = {format_name(i, j): values[..., i, j].ravel() for j in range(3) for i in range(2)}
    return pd.DataFrame({"chain": np.repeat(range(4), 1000), **columns})


def create_labelled_dataset(seed, order=slice(None)):
    coords = {"group": np.array(["north", "south"])[order]}
    return xr.Dataset(
        {"Z": (("chain", "draw", "group", "k"), generate_draws(seed)[:, :, order])}, coords
    )


FORMS = {
    "dict": lambda seed: {
        "Z": generate_draws(seed),
        "lp__": generate_draws(seed)[..., 0, 0] + seed,
    },
    "Stan": lambda seed: create_table(seed, lambda i, j: f"Z.{i + 1}.{j + 1}"),
    "R": lambda seed: create_table(seed, lambda i, j: f"z[{i + 1},{j + 1}]"),
    "Python": lambda seed: create_table(seed, lambda i, j: f"Z[{i}, {j}]"),
    "labelled": create_labelled_dataset,
}


@pytest.mark.parametrize("first_form", FORMS)
@pytest.mark.parametrize("second_form", FORMS)
def test_any_two_ways_to_write_a_matrix_match(first_form, second_form):
    report = mcparity.compare(FORMS[first_form](1), FORMS[second_form](2))
    assert (report.verdict, len(report.quantities)) == ("pass", 6)


def test_labels_take_precedence_over_indices():
    assert mcparity.compare(
        create_labelled_dataset(1), create_labelled_dataset(2, slice(None, None, -1))
    ).passed
    named = create_table(2, lambda i, j: f"Z[{['north', 'south'][i]},{j}]")
    assert mcparity.compare(named, create_labelled_dataset(1, slice(None, None, -1))).passed
    assert (
        mcparity.compare(create_labelled_dataset(1), {"Z": generate_draws(2)[:, :, ::-1]}).verdict
        == "fail"
    )


def test_an_unnamed_array_uses_the_other_sides_order():
    flat = generate_draws(2).reshape(4, 1000, 6)
    assert mcparity.compare(flat, create_labelled_dataset(1)).passed
    assert mcparity.compare(flat, generate_draws(1).reshape(4, 1000, 6)).passed
    assert mcparity.compare(flat[..., ::-1], create_labelled_dataset(1)).verdict == "fail"


def test_unmatched_names_on_both_sides_prevent_a_pass():
    a, b = (
        {"Z": generate_draws(seed), name: generate_draws(seed + 2)[..., 0]}
        for seed, name in ((1, "s"), (2, "t"))
    )
    assert mcparity.compare(a, b).cause == "not-compared"
    assert len(mcparity.compare(a, b, rename={"t": "s"}).quantities) == 8
    assert mcparity.compare(a, b, ignore="t").passed
    assert "other side lacks them: s" in repr(mcparity.compare(a, {"Z": b["Z"]}))


def test_a_parameter_called_weight_is_not_taken_for_weights():
    a, b = (
        {"Z": generate_draws(seed), "weight": 9 + generate_draws(seed + 2)[..., 0, 0] + seed}
        for seed in (1, 2)
    )
    with pytest.raises(mcparity.InputError, match="could be a parameter or the weights"):
        mcparity.compare(a, b)
    assert "the mean of w " in mcparity.compare(a, b, rename={"weight": "w"}).summary
    assert mcparity.compare(a, b, rename={"weight": "weight"}).passed


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"Y": generate_draws(2)}, {}, "share no name"),
        ({"Z": generate_draws(2)[..., :2]}, {}, "6 elements in draws, and 4"),
        ({"Z": generate_draws(2).swapaxes(2, 3)}, {}, "other indices or labels"),
        ({"Z": generate_draws(2) * np.nan}, {}, "not finite"),
        ({"Z": generate_draws(2)[:, :12]}, {}, "B has under 100 draws"),
        ({"Z": generate_draws(2)}, {"ignore": "Y"}, 'Unknown column "Y"'),
        (generate_draws(2), {}, r"Give \(chains, draws, parameters\)"),
        (object(), {}, "holds no draws"),
    ],
)
def test_unmatched_or_invalid_draws_are_refused(other, options, message):
    with pytest.raises(mcparity.InputError, match=message):
        mcparity.compare({"Z": generate_draws(1)}, other, **options)


def test_files_of_one_chain_are_never_merged_across_the_sides(cli, tmp_path):
    for side, shift in (("a", 0), ("b", 0.5)):
        for chain, rows in FORMS["Stan"](ord(side)).groupby("chain"):
            (rows.drop(columns="chain") + shift).to_csv(f"{side}_{chain}.csv", index=False)
    result = cli("compare", "a_*.csv", "b_*.csv", "--out", "r")
    assert result.code == 1
    assert "sd apart" in result.out
    stored = mcparity.load_report("r")
    assert [(side.chains, side.draws) for side in stored.sides] == [(4, 4000)] * 2
    assert list(stored.files) == ["tables/main.csv", "figures/two-sides.png"]
    assert cli("report", "r").code == 0
    assert "on both sides" in cli("compare", "*.csv", "b_*.csv").err
    assert "pattern in quotes" in cli("compare", *tmp_path.glob("*.csv")).err


def test_two_cmdstan_runs_are_paired_by_column(shared):
    directory = shared / "draws" / "cmdstan_no_warmup"
    report = mcparity.compare(str(directory / "*_[12].csv"), str(directory / "*_[34].csv"))
    assert (report.verdict, list(report.quantities)) == ("inconclusive", ["beta.1", "beta.2"])
