"""Maxwell Joseph's tutorial from start to finish: Metropolis on a mean and sd, animated.

python examples/normal_tutorial.py
"""

import numpy as np

import mcparity

MODEL, SAMPLER = "normal[priors=tutorial]", "metropolis[step=0.2]"

values = mcparity.simulate("normal", {"mu": 7, "sigma": 3}, size=50)

# Three chains of 10,000, from mu ~ Uniform(4, 10) and sigma ~ Uniform(2, 6), with no burn-in.
starts = np.random.default_rng(1234).uniform([4, 2], [10, 6], size=(3, 2))

print(mcparity.fit(MODEL, values, sampler=SAMPLER, starts=starts, steps=10_000, burn_in=0))
mcparity.animate(MODEL, SAMPLER, data=values, starts=starts, steps=10_000, out="metropolis.gif")
