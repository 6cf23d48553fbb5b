"""Models as PyMC users write them, on simulated data. Run with a name, it calls `pm.sample`."""

import sys

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def regression():
    rng = np.random.default_rng(1)
    height = rng.normal(67, 4, 1192)
    y = 6 + 0.06 * height + rng.normal(0, 0.9, len(height))
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 100, shape=2)
        pm.Normal("y", beta[0] + beta[1] * height, pm.HalfNormal("sigma", 10), observed=y)
    return model


def logistic():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(2000, 12))
    y = rng.logistic(size=len(x)) < 0.5 + x @ rng.normal(0, 0.5, 12)
    with pm.Model() as model:
        eta = pm.Normal("alpha", 0, 2) + x @ pm.Normal("beta", 0, 1, shape=12)
        pm.Bernoulli("y", logit_p=eta, observed=y)
    return model


def varying_intercepts():
    rng = np.random.default_rng(3)
    county = rng.integers(25, size=400)
    floor = rng.integers(2, size=400)
    y = rng.normal(1.4, 0.35, 25)[county] - 0.6 * floor + rng.normal(0, 0.75, 400)
    with pm.Model() as model:
        offsets = pm.HalfNormal("tau", 1) * pm.Normal("z", shape=25)
        alpha = pm.Deterministic("alpha", pm.Normal("mu", 0, 5) + offsets)
        mean = alpha[county] + pm.Normal("beta", 0, 5) * floor
        pm.Normal("y", mean, pm.Exponential("sigma", 1), observed=y)
    return model


def gaussian_process():
    rng = np.random.default_rng(4)
    x = np.linspace(-10, 10, 21)
    y = 2 * np.sin(x / 3) + rng.normal(0, 0.6, len(x))
    with pm.Model() as model:
        rho = pm.Gamma("rho", 25, 4)
        alpha = pm.HalfNormal("alpha", 2)
        process = pm.gp.Marginal(cov_func=alpha**2 * pm.gp.cov.ExpQuad(1, rho))
        process.marginal_likelihood("y", x[:, None], y, sigma=pm.HalfNormal("sigma", 1))
    return model


def garch():
    rng = np.random.default_rng(5)
    y = [0.3]
    variance = 0.25
    for _ in range(199):
        variance = 0.4 + 0.4 * y[-1] ** 2 + 0.35 * variance
        y.append(rng.normal(0, np.sqrt(variance)))
    y = 5 + np.array(y)
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        alpha0 = pm.HalfNormal("alpha0", 3)
        alpha1 = pm.Uniform("alpha1", 0, 1)
        beta1 = pm.Uniform("beta1", 0, 1 - alpha1)

        def update_sigma(previous_y, sigma, mu, alpha0, alpha1, beta1):
            return pt.sqrt(alpha0 + alpha1 * (previous_y - mu) ** 2 + beta1 * sigma**2)

        initial_sigma = pt.as_tensor(np.float64(0.5))
        parameters = [mu, alpha0, alpha1, beta1]
        sigmas = pytensor.scan(
            update_sigma, [pt.as_tensor(y[:-1])], [initial_sigma], parameters, return_updates=False
        )
        pm.Normal("y", mu, pt.concatenate([initial_sigma[None], sigmas]), observed=y)
    return model


def arma():
    noise = np.random.default_rng(6).normal(0, 0.3, 200)
    y = np.zeros(200)
    for t in range(1, 200):
        y[t] = 0.1 + 0.8 * y[t - 1] - 0.2 * noise[t - 1] + noise[t]
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        phi = pm.Uniform("phi", -1, 1)
        theta = pm.Uniform("theta", -1, 1)
        sigma = pm.HalfCauchy("sigma", 2.5)

        def compute_error(previous_y, current_y, error, mu, phi, theta):
            return current_y - (mu + phi * previous_y + theta * error)

        sequences = [{"input": pt.as_tensor(y), "taps": [-1, 0]}]
        errors = pytensor.scan(
            compute_error,
            sequences,
            [y[0] - mu * (1 + phi)],
            [mu, phi, theta],
            return_updates=False,
        )
        pm.Potential("likelihood", pm.logp(pm.Normal.dist(0, sigma), errors).sum())
    return model


def q_learning():
    rng = np.random.default_rng(7)
    values = np.zeros(3)
    trials = []
    for _ in range(250):
        choice = np.argmax(4 * values + rng.gumbel(size=3))
        reward = float(rng.random() < (0.2, 0.5, 0.7)[choice])
        values[choice] += (0.4 if reward else 0.2) * (reward - values[choice])
        trials.append((choice, reward))
    choices, rewards = (np.array(column) for column in zip(*trials, strict=True))
    with pm.Model() as model:
        gain = pm.Beta("gain", 2, 2)
        loss = pm.Beta("loss", 2, 2)

        def update_values(choice, reward, values, gain, loss):
            rate = pt.switch(reward > 0, gain, loss)
            return pt.inc_subtensor(values[choice], rate * (reward - values[choice]))

        sequences = [pt.as_tensor(choices), pt.as_tensor(rewards)]
        updated_values = pytensor.scan(
            update_values, sequences, [pt.zeros(3)], [gain, loss], return_updates=False
        )
        logits = pm.HalfNormal("beta", 10) * updated_values[:-1]
        pm.Categorical("choice", logit_p=logits, observed=choices[1:])
    return model


def mixture():
    rng = np.random.default_rng(8)
    y = np.where(rng.random(500) < 0.6, -2.7, 2.8) + rng.normal(size=500)
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1.0, 1.0])
        weights = pm.Dirichlet("w", [5, 5])
        sigma = pm.HalfNormal("sigma", 2, shape=2)
        pm.NormalMixture("y", weights, mu, sigma, observed=y)
    return model


def negative_binomial():
    rng = np.random.default_rng(9)
    x = rng.normal(size=(300, 4))
    y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + x @ [0.4, -0.3, 0.0, 0.2])))
    with pm.Model() as model:
        mean = pt.exp(pm.Normal("alpha", 0, 2) + x @ pm.Normal("beta", shape=4))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.Gamma("phi", 2, 0.3), observed=y)
    return model


def hidden_markov():
    rng = np.random.default_rng(10)
    y = np.array([3.0, 8.0])[np.cumsum(rng.random(150) < 0.15) % 2] + rng.normal(size=150)
    with pm.Model() as model:
        stay = pm.Beta("stay", 4, 1, shape=2)
        mu = pm.Normal("mu", [3, 8], 1, shape=2)
        log_transitions = pt.log(pt.stack([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]]))
        log_emissions = pm.logp(pm.Normal.dist(mu, pm.HalfNormal("sigma", 2)), y[:, None])

        def update_forward(log_emissions, previous, log_transitions):
            return pt.logsumexp(previous[:, None] + log_transitions, axis=0) + log_emissions

        log_forward = pytensor.scan(
            update_forward,
            [log_emissions[1:]],
            [log_emissions[0]],
            [log_transitions],
            return_updates=False,
        )
        pm.Potential("likelihood", pt.logsumexp(log_forward[-1]))
    return model


def group_of_learners():
    rng = np.random.default_rng(11)
    rewards = rng.random((80, 10)) < 0.7
    rates = rng.beta(4, 10, 10)
    values = np.zeros((81, 10))
    for t, reward in enumerate(rewards):
        values[t + 1] = values[t] + rates * (reward - values[t])
    with pm.Model() as model:
        offsets = pm.HalfNormal("tau", 1) * pm.Normal("z", shape=10)
        rate = pm.Deterministic("rate", pt.sigmoid(pm.Normal("mu", -1, 1) + offsets))
        learned = pytensor.scan(
            lambda reward, value, rate: value + rate * (reward - value),
            [pt.as_tensor(rewards.astype(float))],
            [pt.zeros(10)],
            [rate],
            return_updates=False,
        )
        ratings = values[1:] + rng.normal(0, 0.4, (80, 10))
        pm.Normal("rating", learned, pm.HalfNormal("sigma", 1), observed=ratings)
    return model


def item_response():
    rng = np.random.default_rng(12)
    is_correct = rng.logistic(size=(18, 10)) < rng.normal(size=(18, 1)) - rng.normal(size=10)
    with pm.Model() as model:
        ability = pm.Normal("ability", shape=18)
        difficulty = pm.Normal("difficulty", 0, 2, shape=10)
        pm.Bernoulli("right", logit_p=ability[:, None] - difficulty, observed=is_correct)
    return model


def growth_curve():
    age = np.linspace(1, 30, 27)
    length = 2.65 - 0.97 * 0.87**age + np.random.default_rng(13).normal(0, 0.09, 27)
    with pm.Model() as model:
        gap = pm.Normal("beta", 1, 1) * pm.Uniform("lambda", 0.5, 1) ** age
        mean = pm.Normal("alpha", 2, 1) - gap
        pm.StudentT("length", 5, mu=mean, sigma=pm.HalfNormal("sigma", 1), observed=length)
    return model


HELD_OUT_MODELS = (negative_binomial, hidden_markov, group_of_learners, item_response, growth_curve)
TUNING_MODELS = (
    regression,
    logistic,
    varying_intercepts,
    gaussian_process,
    garch,
    arma,
    q_learning,
    mixture,
)

if __name__ == "__main__":
    pm.sample(model=globals()[sys.argv[1]](), chains=4, progressbar=False, random_seed=1)
