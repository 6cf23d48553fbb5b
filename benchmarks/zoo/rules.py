"""Baseline rules in common use, applied to 4 chains of 5,000 draws and an exact reference."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.stats import ks_2samp

RULE_NAMES = ("R-hat and ESS", "Mean within 0.1 sd", "Mean within 0.25 sd", "KS test")
STEP_COUNT = 5000
THIN = 5
KS_LEVEL = 0.001


def apply_rules(draws, exact_draws):
    """Return whether each rule rejects `draws[dim, chains, steps]`, given `exact_draws[dim, k]`."""
    is_rejected = np.zeros(len(RULE_NAMES), bool)
    for values, reference in zip(draws, exact_draws, strict=True):
        ess = min(array_stats.ess(values), array_stats.ess(values, method="tail", prob=0.05))
        shift = abs(values.mean() - reference.mean()) / reference.std()
        is_rejected |= [
            not (array_stats.rhat(values) <= 1.01 and ess >= 400),
            not shift <= 0.1,
            not shift <= 0.25,
            ks_2samp(values[:, ::THIN].ravel(), reference, method="asymp").pvalue < KS_LEVEL,
        ]
    return is_rejected
