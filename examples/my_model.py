"""Check your own model: alone, and against a density written by hand.

python examples/my_model.py
mcparity validate --model examples/my_model.py:twin --sampler adaptive
"""

import numpy as np
import pymc as pm

import mcparity

DOSES = np.array([-1.0, -0.5, 0.0, 0.5, 1.0])
RESPONDERS = np.array([1, 2, 5, 6, 9])  # Made-up counts, each out of 10.


def model():
    with pm.Model() as dose_response:
        intercept = pm.Normal("intercept", 0, 2)
        slope = pm.HalfNormal("slope", 5)
        pm.Deterministic("potency", pm.math.invlogit(intercept + slope))
        logits = intercept + slope * pm.Data("doses", DOSES)
        pm.Binomial("responders", 10, logit_p=logits, observed=RESPONDERS)
    return dose_response


def log_prior(x):
    intercept, slope = x
    return -0.5 * (intercept / 2) ** 2 - 0.5 * (slope / 5) ** 2 if slope > 0 else -np.inf


def log_likelihood(x, data):
    logits = x[0] + x[1] * DOSES
    return np.sum(data["responders"] * logits - 10 * np.logaddexp(0, logits))


twin = mcparity.Twin(model, log_prior=log_prior, log_likelihood=log_likelihood)

if __name__ == "__main__":
    print(mcparity.validate([model, twin], "independence"))
