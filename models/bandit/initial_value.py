"""Initial values other than 0, for payoffs that lie far from 0.

A learner with initial value 0 and payoffs of 100 never explores a second arm, unlike people.
"""

import numpy as np

from mcparity.core.arrays import Floats, Ints

MIN_DISTANCE_SDS = 2.0  # Of the mean payoff from 0.
MAX_OUTLIER_FRACTION = 0.02  # This fraction of the payoffs may reach or cross 0.


def compute_simulated_initial_value(schedule: Floats) -> float:
    """Return the mean of the payoffs `schedule[trials, arms]` if they lie far from 0, else 0."""
    with np.errstate(all="ignore"):
        mean = float(schedule.mean())
        is_distant = abs(mean) > MIN_DISTANCE_SDS * schedule.std() and np.ptp(schedule) > 0
    if is_distant and np.mean(schedule * np.sign(mean) <= 0) <= MAX_OUTLIER_FRACTION:
        return mean
    return 0.0


def compute_mean_arm_payoff(choices: Ints, outcomes: Floats) -> float:
    """Return the average of the arms' mean payoffs. The pooled mean would favour the better arm."""
    arms = np.unique(choices, return_inverse=True)[1]
    return float(np.mean(np.bincount(arms, outcomes) / np.bincount(arms)))
