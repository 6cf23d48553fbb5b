import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data

from mcparity import InputError
from mcparity.models.adapters.pymc.user_model import UserModel


def test_frozen_data_are_read_as_constants():
    with pm.Model() as model:
        dose = pm.Data("dose", [1.0, 2.0])
        pm.Normal("response", pm.Normal("slope") * dose, observed=[0.5, 0.7])
    assert UserModel.from_pymc(freeze_dims_and_data(model)).data["dose"].tolist() == [1.0, 2.0]


@pytest.mark.slow
def test_prior_with_flat_in_its_name_is_simulated():
    with pm.Model() as model:
        mean = pm.CustomDist("deflation", dist=lambda size: pm.Uniform.dist(2, 3, size=size))
        pm.Normal("y", mean, observed=[0.5])
    (truth,), _ = UserModel.from_pymc(model).simulate_from_prior(np.random.default_rng(0))
    assert 2 < truth < 3


@pytest.mark.parametrize(
    "create_prior",
    [pm.HalfFlat, lambda name: pm.CustomDist(name, logp=lambda value: -(value**2))],
    ids=["flat", "without_random"],
)
def test_prior_without_draws_is_refused_for_simulation(create_prior):
    with pm.Model() as model:
        pm.Normal("y", create_prior("mean"), observed=[0.5])
    with pytest.raises(InputError, match="PyMC can draw from"):
        UserModel.from_pymc(model).simulate_from_prior(np.random.default_rng(0))
