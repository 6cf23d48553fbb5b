"""The normal model in PyMC. It shares only data and hyperparameters with density.py."""

import pymc as pm

from mcparity.core.arrays import Floats
from mcparity.models.normal.priors import NormalPriors


def build_model(values: Floats, priors: NormalPriors) -> pm.Model:
    # With pm.Data, PyTensor reuses compiled code across data sets.
    with pm.Model() as model:
        mu = pm.Normal("mu", pm.Data("mu_mean", priors.mu_mean), pm.Data("mu_sd", priors.mu_sd))
        sigma = pm.Uniform("sigma", 0.0, pm.Data("sigma_upper", priors.sigma_upper))
        pm.Normal("x", mu, sigma, observed=pm.Data("values", values))
    return model
