"""Hand-written JAX log densities for the peers. Each takes a point on the natural scale."""

import jax
import jax.numpy as jnp
import numpy as np

from mcparity.models.exact.eight_schools import EFFECTS, STANDARD_ERRORS

jax.config.update("jax_enable_x64", True)


def create_normal_density(model):
    priors = model.priors
    n = model.observation_count
    mean = model.values.mean()
    variance = model.values.var()

    def compute_log_density(x):
        mu, sigma = x
        prior = -0.5 * ((mu - priors.mu_mean) / priors.mu_sd) ** 2
        likelihood = -n * (jnp.log(sigma) + 0.5 * (variance + (mean - mu) ** 2) / sigma**2)
        return jnp.where((sigma > 0) & (sigma < priors.sigma_upper), prior + likelihood, -jnp.inf)

    return compute_log_density


def create_bandit_density(model):
    priors = model.priors
    trials = (model.trials.choices * 1.0, model.trials.outcomes)

    def compute_log_density(x):
        rate = x[0]
        temperature = priors.fixed_temperature or x[-1]

        def process_trial(carry, observation):
            first_value, second_value, total = carry
            choice, outcome = observation
            negative_logit = (1 - 2 * choice) * temperature * (second_value - first_value)
            first_value += (1 - choice) * rate * (outcome - first_value)
            second_value += choice * rate * (outcome - second_value)
            return (first_value, second_value, total - jnp.log(1 + jnp.exp(negative_logit))), None

        (_, _, total), _ = jax.lax.scan(process_trial, (0.0, 0.0, 0.0), trials)
        total -= 0.5 * ((rate - priors.rate_mean) / priors.rate_sd) ** 2
        total -= 0.5 * (temperature / priors.temperature_sd) ** 2
        return jnp.where((rate > 0) & (rate < 1) & (temperature > 0), total, -jnp.inf)

    return compute_log_density


def create_hbayesdm_group_density(model):
    """Vectorize over subjects, and evaluate `exp` and `log` outside the `scan`."""
    subject_count = len(model.subjects)
    data = model.data
    choices, outcomes = (
        1.0 * data[name].reshape(subject_count, -1).T for name in ("choices", "outcomes")
    )

    def compute_log_density(x):
        mu = x[:2]
        sigma = x[2:4]
        z = x[4:].reshape(2, subject_count)
        rate, temperature = jax.scipy.special.ndtr(mu[:, None] + sigma[:, None] * z)

        def process_trial(values, observation):
            first, second = values
            choice, outcome = observation
            new_first = first + (1 - choice) * rate * (outcome - first)
            new_second = second + choice * rate * (outcome - second)
            return (new_first, new_second), second - first

        _, differences = jax.lax.scan(
            process_trial, (jnp.zeros(subject_count), jnp.zeros(subject_count)), (choices, outcomes)
        )
        loss = jnp.log(1 + jnp.exp((1 - 2 * choices) * 5 * temperature * differences)).sum()
        return -loss - 0.5 * (mu @ mu + sigma @ sigma / 0.2**2 + jnp.sum(z**2))

    return compute_log_density


def create_correlated_density(model):
    precision = -model.get_density().with_gradient(np.eye(len(model.names)))[1]
    return lambda x: -0.5 * x @ precision @ x


def create_scaled_density(model):
    precision = np.geomspace(1000**0.5, 1000**-0.5, len(model.names))
    return lambda x: -0.5 * jnp.sum(precision * x**2)


def compute_skewed_log_density(x):
    real, positive, capped, interval, left = x
    log_rate = 0.3 - 0.3 * real
    log_gamma = 0.4 * real - left
    total = 3 * real - jnp.exp(real) + 2 * log_gamma - jnp.exp(log_gamma)
    total += 5 * log_rate - jnp.exp(log_rate) * (positive + 2 - capped)
    return total + jnp.log(positive * (2 - capped) ** 2 * (interval + 1) * (3 - interval) ** 3)


def compute_banana_log_density(x):
    return -0.5 * (x[0] ** 2 / 100 + (x[1] - 0.03 * (x[0] ** 2 - 100)) ** 2)


def compute_rosenbrock_log_density(x):
    x, y = x.reshape(-1, 2).T
    return -0.5 * jnp.sum((x - 1) ** 2 + 10 * (y - x**2) ** 2)


def compute_bimodal_log_density(x):
    squared_norm = x @ x
    second_component = np.log(0.25) - len(x) * np.log(0.6) - (squared_norm - 8 * x[0] + 16) / 0.72
    return jnp.logaddexp(np.log(0.75) - squared_norm / 2, second_component)


def compute_eight_schools_log_density(x):
    mu = x[0]
    tau = x[1]
    z = x[2:]
    squared_error = jnp.sum(((EFFECTS - mu - tau * z) / STANDARD_ERRORS) ** 2)
    return -0.5 * (mu**2 / 25 + z @ z + squared_error) - jnp.log1p(tau**2 / 25)


# By SPEC, a function from the model to its log density.
DENSITY_FACTORIES = {
    "normal": create_normal_density,
    "bandit": create_bandit_density,
    "gaussian": create_correlated_density,
    "scaled": create_scaled_density,
    "ill-conditioned": create_correlated_density,
    "skewed": lambda _: compute_skewed_log_density,
    "banana": lambda _: compute_banana_log_density,
    "rosenbrock": lambda _: compute_rosenbrock_log_density,
    "student": lambda _: lambda x: -4 * jnp.log1p(x @ x / 3),
    "bimodal": lambda _: compute_bimodal_log_density,
    "donut": lambda _: lambda x: -((jnp.sqrt(x @ x) - 2.6) ** 2) / 0.033,
    "eight-schools[centred=false]": lambda _: compute_eight_schools_log_density,
}
GROUP_DENSITY_FACTORIES = {"bandit[group=true,priors=hbayesdm]": create_hbayesdm_group_density}


def constrain_point(u, bounds):
    """Map `u` from log and logit scales to the natural scale. Also return the log Jacobian."""
    x = u
    log_jacobian = 0.0
    for i in np.flatnonzero(np.isfinite(bounds).any(axis=0)):
        lower, upper = bounds[:, i]
        if np.isfinite(upper - lower):
            fraction = jax.nn.sigmoid(u[i])
            value = lower + (upper - lower) * fraction
            term = jnp.log(fraction * (1 - fraction))
        elif np.isfinite(lower):
            value = lower + jnp.exp(u[i])
            term = u[i]
        else:
            value = upper - jnp.exp(u[i])
            term = u[i]
        x = x.at[i].set(value)
        log_jacobian = log_jacobian + term
    return x, log_jacobian
