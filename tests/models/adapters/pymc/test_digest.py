import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor import scan, wrap_py

from mcparity.models.adapters.pymc.digest import hash_graph
from mcparity.models.adapters.pymc.user_model import UserModel

x, y = pt.dmatrix("x"), pt.dmatrix("y")


def build_scan(factor):
    return scan(lambda row: factor * row, sequences=x, return_updates=False)


@pytest.mark.parametrize(
    ("build_graph", "first", "second"),
    [
        (lambda index: (x - y) * [x, y][index], 0, 1),
        (lambda axis: x.sum(axis=axis), 0, 1),
        (lambda values: x * np.array(values), [[1.0, 2.0]], [[1.0], [2.0]]),
        (lambda is_lower: pt.linalg.cholesky(x, lower=is_lower), True, False),
        (build_scan, 2.0, 3.0),
    ],
    ids=["wiring", "axis", "shape", "property", "inner_graph"],
)
def test_hash_is_reproducible_and_follows_the_graph(build_graph, first, second):
    assert hash_graph([build_graph(first)]) == hash_graph([build_graph(first)])
    assert hash_graph([build_graph(first)]) != hash_graph([build_graph(second)])


def test_graph_that_calls_python_code_has_no_hash():
    assert hash_graph([wrap_py([pt.dmatrix], [pt.dmatrix])(np.tanh)(x)]) is None


def test_model_with_a_spline_is_opaque_and_one_with_a_cholesky_factor_is_not():
    with pm.Model() as spline_model:
        pm.Interpolated("value", np.arange(4.0), np.array([0.0, 1.0, 1.0, 0.0]))
    with pm.Model() as cholesky_model:
        pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    assert UserModel.from_pymc(spline_model).has_opaque_code
    assert not UserModel.from_pymc(cholesky_model).has_opaque_code
