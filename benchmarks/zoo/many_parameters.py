"""200 independent normals, as a PyMC model and as a Density, and exact draws of them."""

import mcparity

DIM = 200


def exact(target, start, steps, rng):
    return rng.standard_normal((steps, DIM))


def pymc_model():
    import pymc as pm

    with pm.Model() as model:
        pm.Normal("x", shape=DIM)
    return model


density = mcparity.Density(
    lambda x: -0.5 * x @ x, DIM, lambda x: -x, lambda rng, n: rng.standard_normal((n, DIM))
)
