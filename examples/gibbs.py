"""A Gibbs sampler for a normal mean and variance, with a planted bug.

python examples/gibbs.py
mcparity geweke examples/gibbs.py
"""

from functools import partial

import numpy as np

import mcparity

N, MU_SD, SHAPE, RATE = 10, 2.0, 3.0, 2.0  # Few data and proper priors show mistakes best.


def draw_prior(rng):
    return {"mu": rng.normal(0, MU_SD), "variance": RATE / rng.gamma(SHAPE)}


def draw_data(parameters, rng):
    return rng.normal(parameters["mu"], np.sqrt(parameters["variance"]), N)


def step(parameters, y, rng, count=N):
    precision = N / parameters["variance"] + 1 / MU_SD**2
    mu = rng.normal(y.sum() / parameters["variance"] / precision, precision**-0.5)
    return {"mu": mu, "variance": (RATE + np.sum((y - mu) ** 2) / 2) / rng.gamma(SHAPE + count / 2)}


if __name__ == "__main__":
    print(mcparity.geweke(draw_prior, draw_data, step))
    # The bug: N - 1, as in a sample variance.
    print(mcparity.geweke(draw_prior, draw_data, partial(step, count=N - 1)))
