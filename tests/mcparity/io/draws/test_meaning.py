"""Weights, labels and derived columns. Correct draws fail with a probability of about 2e-5."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import mcparity
from mcparity.core.columns.matching import match_columns
from mcparity.core.columns.source import DrawSource
from mcparity.core.names import Axis, format_element_names, infer_variable_shapes
from mcparity.io.draws.arrays import read_xarray

SHAPE = (4, 10_000)
CHAINS = np.repeat(range(4), 10_000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def validate_draws(model, draws, **options):
    return mcparity.validate(model, draws=draws, tolerance=0.1, **options).runs[0]


def create_standard_normal():
    with pm.Model() as model:
        pm.Normal("x")
    return model


def draw_importance_sample(rng, sd=1.5):
    x = rng.normal(0, sd, SHAPE)
    return x, (x / sd) ** 2 / 2 - x**2 / 2


@pytest.mark.parametrize(
    "name",
    [
        ".log_weight",
        pytest.param("logw", marks=pytest.mark.slow),
        pytest.param("Log Weights", marks=pytest.mark.slow),
        "weight",
        pytest.param("wt", marks=pytest.mark.slow),
    ],
)
def test_weights_in_a_table_are_applied(rng, name):
    x, log_weights = draw_importance_sample(rng)
    is_log_scale = "log" in name.lower()
    weights = log_weights - 700 if is_log_scale else 1e-5 * np.exp(log_weights)
    frame = pd.DataFrame({"chain": CHAINS, "x": x.ravel(), name: weights.ravel()})
    assert validate_draws(create_standard_normal, frame).verdict == "pass"
    assert validate_draws(create_standard_normal, frame, ignore=name).pattern == "too wide"
    narrowed = frame.assign(x=frame.x / 1.5)
    assert validate_draws(create_standard_normal, narrowed).pattern == "too narrow"


def test_weights_in_sample_stats_are_applied(rng):
    x, log_weights = draw_importance_sample(rng)
    dims = ("chain", "draw")
    posterior = xr.Dataset({"x": (dims, x)})
    sample_stats = xr.Dataset({"log_weight": (dims, log_weights), "energy": (dims, x)})
    tree = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": sample_stats})
    assert validate_draws(create_standard_normal, tree).verdict == "pass"


@pytest.mark.slow
def test_weights_under_an_unknown_name_are_detected(rng):
    x, log_weights = draw_importance_sample(rng)
    draws = {"x": x, "noise": rng.random(SHAPE), "Gewicht": np.exp(log_weights)}
    run = validate_draws(create_standard_normal, draws)
    assert (run.cause, run.advice) == ("weights", "If it does, pass --rename Gewicht=weight.")
    renamed = validate_draws(create_standard_normal, draws, rename={"Gewicht": "weight"})
    assert renamed.verdict == "pass"
    unrelated = validate_draws(create_standard_normal, draws | {"Gewicht": rng.random(SHAPE)})
    assert unrelated.verdict == "fail"


def test_heavy_tailed_weights_report_pareto_k_and_negative_weights_are_refused(rng):
    x, log_weights = draw_importance_sample(rng, sd=0.2)
    run = validate_draws(create_standard_normal, {"x": x, "log_weight": log_weights})
    assert "Pareto k" in run.reason
    with pytest.raises(mcparity.InputError, match="--ignore weight"):
        validate_draws(create_standard_normal, {"x": x, "weight": x})


def create_model_with_deterministics():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        sd = pm.HalfNormal("sd")
        pm.Deterministic("variance", sd**2)
        pm.Deterministic("total", mu + sd)
        pm.Deterministic("square", mu**2)
        pm.Deterministic("above", pt.switch(mu > 0, 1.0, 0.0))
    return model


@pytest.mark.parametrize(
    ("present", "missing"),
    [
        (["mu", "variance"], ""),
        (["total", "variance"], ""),
        (["total"], "mu, sd"),
        (["square", "sd"], "mu"),
        (["above", "sd"], "mu"),
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_parameter_is_covered_only_by_quantities_that_determine_it(rng, present, missing):
    mu = rng.normal(size=SHAPE)
    sd = np.abs(rng.normal(size=SHAPE))
    all_columns = {
        "mu": mu,
        "sd": sd,
        "variance": sd**2,
        "total": mu + sd,
        "square": mu**2,
        "above": mu > 0,
    }
    run = validate_draws(
        create_model_with_deterministics, {name: all_columns[name] for name in present}
    )
    assert run.cause == ("not-compared" if missing else "agrees")
    assert not missing or f"determines {missing}." in run.reason


AXES = {"b": (Axis("site", ("north", "south")), Axis("year", ("2020", "2021")))}
ELEMENTS = tuple(format_element_names("b", (2, 2)))
TRUTH = xr.DataArray([[0.0, 1], [2, 3]], {"site": ["north", "south"], "year": [2020, 2021]})


def match_elements(array, axes=AXES):
    draws = read_xarray(xr.Dataset({"b": array}), "f")
    return [
        draws.columns[column][0, 0]
        for column in match_columns(draws, ELEMENTS, {}, axes).columns.values()
    ]


@given(
    st.permutations(["chain", "draw", "site", "year"]), st.booleans(), st.booleans(), st.booleans()
)
def test_labelled_arrays_are_matched_in_any_order(dims, flip_sites, flip_years, is_renamed):
    array = TRUTH.expand_dims(chain=2, draw=3).transpose(*dims)
    array = array.sortby("site", ascending=flip_sites).sortby("year", ascending=flip_years)
    assert match_elements(array.rename(site="a", year="c") if is_renamed else array) == [0, 1, 2, 3]


@pytest.mark.parametrize("axes", [AXES, {}])
def test_julias_axis_order_is_read_from_the_numbers_of_its_dimensions(axes):
    values = np.broadcast_to(TRUTH.values, (2, 3, 2, 2))
    julia = xr.DataArray(values.transpose(3, 2, 0, 1), dims=("b_dim_2", "b_dim_1", "chain", "draw"))
    python = xr.DataArray(values, dims=("chain", "draw", "b_dim_0", "b_dim_1"))
    assert match_elements(julia, axes) == match_elements(python, axes) == [0, 1, 2, 3]
    assert match_elements(julia.assign_coords(b_dim_1=[1, 2], b_dim_2=[1, 2]), axes) == [0, 1, 2, 3]
    with pytest.raises(mcparity.InputError, match="Julia's order"):
        match_elements(julia.rename(b_dim_1="row", b_dim_2="column"), axes)


def test_labels_that_the_model_lacks_are_refused():
    with pytest.raises(mcparity.InputError, match="labels b with east, west"):
        match_elements(TRUTH.assign_coords(site=["east", "west"]).expand_dims(chain=2, draw=3))


def test_labels_in_a_header_are_matched_and_ambiguous_ones_refused():
    def match_header(names, axes, index_base=None):
        draws = DrawSource("f", dict.fromkeys(names, np.zeros((1, 1))), index_base=index_base)
        shape = tuple(len(axis.labels) for axis in axes)
        return list(
            match_columns(
                draws, tuple(format_element_names("b", shape)), {}, {"b": axes}
            ).columns.values()
        )

    names = ["b[north, 2020]", "b[North,2021]", "b[south][2020]", "b['south', 2021.0]"]
    assert match_header(names[::-1], AXES["b"]) == names
    shuffled = (Axis("group", ("2", "1")),)
    assert match_header(["b[1]", "b[2]"], shuffled, index_base=1) == ["b[1]", "b[2]"]
    with pytest.raises(mcparity.InputError, match="could be positions, or the labels 2, 1"):
        match_header(["b[1]", "b[2]"], shuffled)


@pytest.mark.slow
def test_coordinate_labels_determine_the_verdict(rng):
    with pm.Model(coords={"group": ["a", "b"]}) as model:
        pm.Normal("b", [0, 5], dims="group")
    values = xr.DataArray(rng.normal([5, 0], 1, (*SHAPE, 2)), dims=("chain", "draw", "group"))
    datasets = [xr.Dataset({"b": values}, {"group": labels}) for labels in (["b", "a"], ["a", "b"])]
    assert [validate_draws(model, draws).verdict for draws in datasets] == ["pass", "fail"]


@given(st.dictionaries(st.text("ab[]1 ", min_size=1), st.lists(st.integers(1, 3), max_size=2)))
def test_inferred_variable_shapes_cover_every_element(shapes):
    names = {n for name, shape in shapes.items() for n in format_element_names(name, tuple(shape))}
    inferred_shapes = infer_variable_shapes(sorted(names))
    assert sorted(
        n for v, shape in inferred_shapes.items() for n in format_element_names(v, shape)
    ) == sorted(names)
