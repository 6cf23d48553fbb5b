"""The normal model's hand-written log density, from n, the mean and the sd of the data."""

import math

import numpy as np

from mcparity.core import vector_math
from mcparity.core.arrays import Matrix, Vector
from mcparity.core.jit import compile_function

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@compile_function
def compute_log_density(points: Matrix, data: Vector, out: Vector) -> None:
    with_prior = data[0] > 0
    with_likelihood = data[1] > 0
    mu_mean = data[2]
    mu_sd = data[3]
    sigma_upper = data[4]
    n = data[5]
    mean = data[6]
    sd = data[7]
    for j in range(len(out)):
        mu = points[0, j]
        sigma = points[1, j]
        log_prior = -0.5 * ((mu - mu_mean) / mu_sd) ** 2 if sigma <= sigma_upper else -np.inf
        mean_squared_z = (sd / sigma) ** 2 + ((mean - mu) / sigma) ** 2
        log_likelihood = -n * (_LOG_ROOT_TWO_PI + vector_math.log(sigma) + 0.5 * mean_squared_z)
        total = (log_prior if with_prior else 0.0) + (log_likelihood if with_likelihood else 0.0)
        out[j] = total if sigma > 0 and total == total else -np.inf
