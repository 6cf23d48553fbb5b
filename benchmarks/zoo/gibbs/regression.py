"""Linear regression, with normal coefficients and an inverse gamma variance."""

import numpy as np

X = np.column_stack([np.ones(20), np.linspace(0, 2, 20), np.cos(np.arange(20))])
PRIOR_SD = 2.0
SHAPE = 3.0
RATE = 2.0


def draw_prior(rng):
    return {"beta": PRIOR_SD * rng.standard_normal(3), "variance": RATE / rng.gamma(SHAPE)}


def draw_data(parameters, rng):
    return X @ parameters["beta"] + np.sqrt(parameters["variance"]) * rng.standard_normal(len(X))


def update_beta(parameters, y, rng, bug):
    rows = slice(-1 if bug == "last_row_left_out" else None)
    variance = parameters["variance"]
    x = X[rows]
    covariance = np.linalg.inv(x.T @ x / variance + np.eye(3) / PRIOR_SD**2)
    factor = np.linalg.cholesky(covariance)
    if bug == "transposed_factor":
        factor = factor.T
    noise = factor @ rng.standard_normal(3)
    return {"beta": covariance @ (y[rows] @ x) / variance + noise}


def update_variance(parameters, y, rng, bug):
    residuals = y - X @ parameters["beta"]
    shape = SHAPE + len(y) / 2 + (bug == "shape_off_by_one")
    rate = RATE + residuals @ residuals / 2
    scale = 1 / rate
    if bug == "rate_for_scale":
        scale = rate
    return {"variance": 1 / rng.gamma(shape, scale)}


UPDATES = (update_beta, update_variance)
BUGS = ("shape_off_by_one", "rate_for_scale", "transposed_factor", "last_row_left_out", "stale")
