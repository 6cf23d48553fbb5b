"""`skewed`: five kinds of skewed parameter, most with a bound, and mildly correlated.

exp(real) ~ Gamma(3). Given that, with s = exp(0.3 (real - 1)): positive ~ s Gamma(2),
capped ~ 2 - s Gamma(3) and left ~ 0.4 real - log Gamma(2). Apart from them, interval is a
Beta(2, 4) stretched from -1 to 3. Further dimensions repeat these five.
"""

from typing import Any

import numpy as np

from mcparity.core import vector_math
from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.jit import inline_kernel_step
from mcparity.core.names import format_element_names
from mcparity.models.exact.posterior import ExactPosterior, require_dim

BOUNDS_BY_KIND = {
    "real": (-np.inf, np.inf),
    "positive": (0.0, np.inf),
    "capped": (-np.inf, 2.0),
    "interval": (-1.0, 3.0),
    "left": (-np.inf, np.inf),
}


@inline_kernel_step
def evaluate_skewed(x: Matrix, counts: Vector, out: Vector, gradient: Matrix) -> None:
    out[:] = 0.0
    offset = 0
    for kind in range(5):
        for index in range(int(counts[kind])):
            i = offset + index
            for j in range(len(out)):
                value = x[i, j]
                real = x[index, j]
                real_derivative = 0.0
                if kind == 0:
                    exponential = vector_math.exp(value)
                    log_density = 3.0 * value - exponential
                    derivative = 3.0 - exponential
                elif kind <= 2:
                    if kind == 1:
                        distance = value
                        sign = 1.0
                    else:
                        distance = 2.0 - value
                        sign = -1.0
                    shape = kind + 1.0
                    log_rate = -0.3 * (real - 1.0)
                    rate = vector_math.exp(log_rate)
                    log_density = (
                        shape * log_rate
                        + (shape - 1.0) * vector_math.log(distance)
                        - rate * distance
                    )
                    if not distance > 0:
                        log_density = -np.inf
                    derivative = sign * ((shape - 1.0) / distance - rate)
                    real_derivative = 0.3 * (rate * distance - shape)
                elif kind == 3:
                    log_density = vector_math.log((value + 1.0) * (3.0 - value) ** 3)
                    if not -1.0 < value < 3.0:
                        log_density = -np.inf
                    derivative = 1.0 / (value + 1.0) - 3.0 / (3.0 - value)
                else:
                    exponential = vector_math.exp(0.4 * real - value)
                    log_density = 2.0 * (0.4 * real - value) - exponential
                    derivative = exponential - 2.0
                    real_derivative = -0.4 * derivative
                out[j] += log_density
                gradient[i, j] = derivative
                gradient[index, j] += real_derivative
        offset += int(counts[kind])


def create_skewed(dim: int = 5) -> ExactPosterior:
    require_dim(dim, 5)
    counts = [len(range(kind, dim, 5)) for kind in range(5)]

    def generate_draws(rng: np.random.Generator, count: int) -> Floats:
        real = np.log(rng.gamma(3, size=(count, counts[0])))
        s = np.exp(0.3 * (real - 1))
        interval = 4 * rng.beta(2, 4, real.shape) - 1
        left = -np.log(rng.gamma(2, size=real.shape))
        draws_by_kind = real, rng.gamma(2, s), 2 - rng.gamma(3, s), interval, 0.4 * real + left
        return np.hstack(
            [
                values[:, :kind_count]
                for values, kind_count in zip(draws_by_kind, counts, strict=True)
            ]
        )

    def add_pymc_variables(pm: Any) -> None:
        real = pm.Flat("real", shape=counts[0])
        rate = pm.math.exp(0.3 - 0.3 * real)
        pm.Gamma("positive", 2.0, rate[: counts[1]], shape=counts[1])
        below_two = pm.distributions.transforms.Interval(upper=2.0)
        capped = pm.Flat("capped", shape=counts[2], default_transform=below_two)
        interval = pm.Uniform("interval", -1.0, 3.0, shape=counts[3])
        log_gamma = 0.4 * real[: counts[4]] - pm.Flat("left", shape=counts[4])
        terms = [
            pm.logp(pm.Gamma.dist(3.0, 1.0), pm.math.exp(real)) + real,
            pm.logp(pm.Gamma.dist(3.0, rate[: counts[2]]), 2.0 - capped),
            pm.logp(pm.Beta.dist(2.0, 4.0), (interval + 1.0) / 4.0),
            pm.logp(pm.Gamma.dist(2.0, 1.0), pm.math.exp(log_gamma)) + log_gamma,
        ]
        pm.Potential("rest", sum(term.sum() for term in terms))

    names = [
        name
        for kind, kind_count in zip(BOUNDS_BY_KIND, counts, strict=True)
        for name in format_element_names(kind, (kind_count,))
    ]
    bounds = np.repeat(list(BOUNDS_BY_KIND.values()), counts, axis=0).T
    description = "Gamma, log-gamma and beta variables: real, positive, below 2, and from -1 to 3"
    return ExactPosterior(
        description, names, evaluate_skewed, counts, generate_draws, add_pymc_variables, bounds
    )
