"""A mixture of two normals of sd 1, with a label for each point."""

import numpy as np

POINT_COUNT = 12
PRIOR_SD = 2.0
CONCENTRATION = 1.0


def draw_prior(rng):
    weight = rng.beta(CONCENTRATION, CONCENTRATION)
    labels = (rng.random(POINT_COUNT) < weight).astype(int)
    return {"share": weight, "means": PRIOR_SD * rng.standard_normal(2), "labels": labels}


def draw_data(parameters, rng):
    return parameters["means"][parameters["labels"]] + rng.standard_normal(POINT_COUNT)


def update_labels(parameters, y, rng, bug):
    """Update each label with the mixture weight marginalized out, then update the weight."""
    labels = parameters["labels"].tolist()
    first_mean, second_mean = parameters["means"]
    likelihood_ratios = np.exp(((y - first_mean) ** 2 - (y - second_mean) ** 2) / 2).tolist()
    for i, uniform in enumerate(rng.random(POINT_COUNT).tolist()):
        if bug == "last_label_skipped" and i == POINT_COUNT - 1:
            break
        excluded_count = 0 if bug == "count_includes_the_point" else 1
        one_count = sum(labels) - excluded_count * labels[i]
        zero_count = POINT_COUNT - excluded_count - one_count
        odds = (CONCENTRATION + one_count) / (CONCENTRATION + zero_count)
        if bug == "label_without_its_weight":
            odds = 1.0
        odds = likelihood_ratios[i] * odds
        labels[i] = int(uniform < odds / (1 + odds))
    counts = np.array([sum(labels), POINT_COUNT - sum(labels)])
    if bug == "counts_swapped":
        counts = counts[::-1]
    weight = rng.beta(*CONCENTRATION + counts)
    return {"labels": np.array(labels), "share": weight}


def update_means(parameters, y, rng, bug):
    labels = parameters["labels"]
    precision = np.bincount(labels, minlength=2) + 1 / PRIOR_SD**2
    sds = precision**-0.5
    if bug == "variance_for_sd":
        sds = 1 / precision
    return {"means": np.bincount(labels, y, 2) / precision + sds * rng.standard_normal(2)}


UPDATES = (update_labels, update_means)
BUGS = (
    "count_includes_the_point",
    "label_without_its_weight",
    "counts_swapped",
    "variance_for_sd",
    "last_label_skipped",
)
