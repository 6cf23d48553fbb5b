"""Write a sampler, plant a bug, and read the diagnosis.

python examples/my_sampler.py
mcparity validate --sampler examples/my_sampler.py:metropolis
mcparity audit --sampler examples/my_sampler.py:lacks_hastings_term
"""

import numpy as np

import mcparity


def metropolis(target, start, steps, rng, size=2.4):
    step = size * target.scale / np.sqrt(target.dim)
    x, current = start, target.log_density(start)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        proposal = x + step * rng.standard_normal(target.dim)
        proposed = target.log_density(proposal)
        if np.log(rng.random()) < proposed - current:
            x, current = proposal, proposed
        draws[t] = x
    return draws


def forgets_rejections(target, start, steps, rng):
    """The same, but a draw is stored only when the proposal is accepted."""
    step = 2.4 * target.scale / np.sqrt(target.dim)
    x, current, draws = start, target.log_density(start), []
    while len(draws) < steps:
        proposal = x + step * rng.standard_normal(target.dim)
        proposed = target.log_density(proposal)
        if np.log(rng.random()) < proposed - current:
            x, current = proposal, proposed
            draws.append(x)
    return np.array(draws)


def lacks_hastings_term(target, start, steps, rng):
    """Positive parameters move on the log scale, which the accept test ignores."""
    x, current = start, target.log_density(start)
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        noise = rng.standard_normal(target.dim)
        proposal = np.where(target.lower == 0, x * np.exp(0.3 * noise), x + target.scale * noise)
        proposed = target.log_density(proposal)
        if np.log(rng.random()) < proposed - current:
            x, current = proposal, proposed
        draws[t] = x
    return draws


if __name__ == "__main__":
    print(mcparity.validate("normal", [metropolis, forgets_rejections], case="tutorial"))
