import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import Chain, Ordered, log
from pymc.logprob.transforms import LogTransform, SimplexTransform

from mcparity.models.adapters.pymc.user_model import UserModel
from mcparity.models.transform import Transform
from mcparity.validation.diagnostics.jacobian import find_jacobian_fault


def scale_jacobian(transform_class, factor, offset=0.0):
    class Scaled(transform_class):
        def log_jac_det(self, value, *inputs):
            return factor * super().log_jac_det(value, *inputs) + offset

    return Scaled()


VARIABLES = {
    "log": lambda *change: pm.Gamma(
        "v", 2, 1, default_transform=scale_jacobian(LogTransform, *change)
    ),
    "simplex": lambda *change: pm.Dirichlet(
        "v", np.ones((2, 3)), default_transform=scale_jacobian(SimplexTransform, *change)
    ),
    "chain": lambda *change: pm.HalfNormal(
        "v", shape=3, default_transform=Chain([log, scale_jacobian(Ordered, *change)])
    ),
}


def find_fault(create_variable):
    with pm.Model() as pymc_model:
        create_variable()
    model = UserModel.from_pymc(pymc_model)
    u = np.random.default_rng(0).standard_normal((len(model.names), 8))
    return find_jacobian_fault(model, Transform(model.bounds).natural(u))


@pytest.mark.parametrize("kind", VARIABLES)
@pytest.mark.parametrize("factor", [0.0, 0.99])
def test_wrong_jacobian_is_named(kind, factor):
    assert "transform of v" in find_fault(lambda: VARIABLES[kind](factor))


@pytest.mark.parametrize("kind", VARIABLES)
def test_jacobian_that_is_off_by_a_constant_is_accepted(kind):
    assert find_fault(lambda: VARIABLES[kind](1.0, 5.0)) == ""


@pytest.mark.parametrize(
    "create_variable",
    [
        lambda: pm.LKJCorr("v", n=3, eta=2),
        lambda: pm.ZeroSumNormal("v", shape=4),
        lambda: pm.Uniform("v", 0, pt.exp(pm.Normal("log_limit")), shape=2),
    ],
    ids=["curved", "linear", "random_bound"],
)
def test_transforms_of_pymc_are_accepted(create_variable):
    assert find_fault(create_variable) == ""
