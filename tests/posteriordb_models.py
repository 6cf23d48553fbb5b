"""Five posteriors of posteriordb, written as a PyMC user would write them."""

import json
from pathlib import Path

import numpy as np
import pymc as pm

POSTERIORDB_DIRECTORY = Path(__file__).resolve().parents[2] / "shared/data/posteriordb"


def load_data(name):
    values = json.loads((POSTERIORDB_DIRECTORY / name / "data.json").read_text())
    return {key: np.array(value) for key, value in values.items()}


def create_eight_schools_model():
    data = load_data("eight_schools")
    with pm.Model() as model:
        theta_trans = pm.Normal("theta_trans", 0, 1, shape=8)
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * theta_trans)
        pm.Normal("y", theta, data["sigma"], observed=data["y"])
    return model


def create_kidiq_model():
    data = load_data("kidiq")
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=2)
        sigma = pm.HalfCauchy("sigma", 2.5)
        pm.Normal(
            "kid_score", beta[0] + beta[1] * data["mom_iq"], sigma, observed=data["kid_score"]
        )
    return model


def create_ark_model():
    y = load_data("ark")["y"]
    lags = np.column_stack([y[5 - lag : -lag] for lag in range(1, 6)])
    with pm.Model() as model:
        alpha = pm.Normal("alpha", 0, 10)
        beta = pm.Normal("beta", 0, 10, shape=5)
        pm.Normal("y", alpha + lags @ beta, pm.HalfCauchy("sigma", 2.5), observed=y[5:])
    return model


def create_blr_model():
    data = load_data("blr")
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=5)
        pm.Normal("y", data["X"] @ beta, pm.HalfNormal("sigma", 10), observed=data["y"])
    return model


def create_gauss_mix_model():
    ordered = pm.distributions.transforms.ordered
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1.0, 1.0])
        sigma = pm.HalfNormal("sigma", 2, shape=2)
        theta = pm.Beta("theta", 5, 5)
        weights = pm.math.stack([theta, 1 - theta])
        pm.NormalMixture("y", weights, mu, sigma, observed=load_data("gauss_mix")["y"])
    return model
