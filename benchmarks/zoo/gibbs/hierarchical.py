"""Group means from a normal with an unknown mean and variance, observed with noise of sd 1."""

GROUP_COUNT = 6
GROUP_SIZE = 4
PRIOR_SD = 3.0
SHAPE = 3.0
RATE = 2.0


def draw_prior(rng):
    mu = PRIOR_SD * rng.standard_normal()
    variance = RATE / rng.gamma(SHAPE)
    return {"mu": mu, "variance": variance, "theta": rng.normal(mu, variance**0.5, GROUP_COUNT)}


def draw_data(parameters, rng):
    return parameters["theta"][:, None] + rng.standard_normal((GROUP_COUNT, GROUP_SIZE))


def update_theta(parameters, y, rng, bug):
    mu = parameters["mu"]
    variance = parameters["variance"]
    if bug == "data_ignored":
        count = 0
        sums = 0.0
    else:
        count = GROUP_SIZE
        sums = y.sum(axis=1)
    precision = count + 1 / variance
    mean = (sums + mu / variance) / precision
    return {"theta": mean + rng.standard_normal(GROUP_COUNT) / precision**0.5}


def update_mu(parameters, y, rng, bug):
    variance = parameters["variance"]
    precision = GROUP_COUNT / variance
    if bug != "prior_left_out":
        precision += 1 / PRIOR_SD**2
    return {"mu": rng.normal(parameters["theta"].sum() / variance / precision, precision**-0.5)}


def update_variance(parameters, y, rng, bug):
    theta = parameters["theta"]
    mu = parameters["mu"]
    if bug == "sample_mean_for_mu":
        mu = theta.mean()
    residuals = theta - mu
    shape = SHAPE + (GROUP_COUNT - (bug == "degrees_of_freedom")) / 2
    return {"variance": (RATE + residuals @ residuals / 2) / rng.gamma(shape)}


UPDATES = (update_theta, update_mu, update_variance)
BUGS = ("data_ignored", "prior_left_out", "sample_mean_for_mu", "degrees_of_freedom", "stale")
