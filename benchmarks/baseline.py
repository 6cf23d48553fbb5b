"""The baseline without mcparity: the tutorial bandit with `scan`, PyMC's NUTS and ArviZ."""

from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def update_values(choice, outcome, values, rate):
    return pt.inc_subtensor(values[choice], rate * (outcome - values[choice]))


if __name__ == "__main__":
    path = Path(__file__).parents[1] / "models/bandit/haines_200.csv"
    _, choices, outcomes = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    choices = choices.astype(int) - 1
    with pm.Model():
        rate = pm.TruncatedNormal("learning_rate", 0.15, 0.05, lower=0, upper=1)
        sequences = [pt.as_tensor(choices), pt.as_tensor(outcomes)]
        updated_values = pytensor.scan(
            update_values, sequences, [pt.zeros(2)], [rate], return_updates=False
        )
        action_values = pt.concatenate([pt.zeros((1, 2)), updated_values[:-1]])
        pm.Bernoulli("choice", logit_p=action_values[:, 1] - action_values[:, 0], observed=choices)
        trace = pm.sample(chains=4, nuts_sampler="pymc", progressbar=False, random_seed=1)
    print(az.summary(trace))
