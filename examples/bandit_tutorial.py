"""Nathaniel Haines's tutorial from start to finish: one learner by MLE, MAP and MCMC.

python examples/bandit_tutorial.py
"""

import mcparity

MODEL = "bandit[priors=tutorial]"

# 200 trials at a learning rate of 0.1. Without `case`, this simulates new ones.
trials = mcparity.simulate("bandit", case="tutorial")

for first in (200, 15):
    fit = mcparity.fit(MODEL, trials, method=["mle", "map"], first=first)
    mle, mode = (fit.estimate("learning_rate", method) for method in ("mle", "map"))
    print(f"{first} trials: MLE {mle:.3f}, MAP {mode:.3f}")

# One chain of 5,000 steps with sd 0.01, from 0.5, with a burn-in of 200.
fit = mcparity.fit(
    MODEL,
    trials,
    sampler="metropolis[step=0.01]",
    chains=1,
    steps=5000,
    starts={"learning_rate": 0.5},
    burn_in=200,
    out="reports/bandit-tutorial",
)
print(fit)

# The prior, the trace, the posterior and the learning curve.
fit.figure().savefig("bandit_tutorial.png")
