"""Simulate a learner on a bandit task."""

import math
import re
from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError
from mcparity.core.limits import MAX_ARMS
from mcparity.core.options import require_count
from mcparity.models.bandit.learner import Learner
from mcparity.models.bandit.priors import BanditPriors
from mcparity.models.bandit.trials import Trials

TUTORIAL_PAYOFFS = "normal(1,3) normal(-1,3)"


@dataclass(frozen=True)
class BanditTask:
    """Each arm's payoff distribution, and the trials between payoff rotations (0 for never)."""

    payoffs: tuple[tuple[str, tuple[float, ...]], ...]
    switch_interval: int = 0

    @classmethod
    def from_text(cls, text: str) -> "BanditTask":
        """Parse terms such as `normal(1,3)`, `bernoulli(0.8,25,-25)` and `switch(25)` in `text`."""
        syntax_error = InputError(
            f'The payoffs "{text}" are not valid. Give one term per arm, each normal(MEAN,SD), '
            "bernoulli(P) or bernoulli(P,WIN,LOSS), and optionally switch(TRIALS)."
        )
        pattern = r"(\w+)\(([^()]*)\)"
        payoffs = []
        switch_interval = 0
        for kind, arguments in re.findall(pattern, text.lower()):
            try:
                numbers = tuple(float(argument) for argument in arguments.split(","))
            except ValueError:
                raise syntax_error from None
            if not all(map(math.isfinite, numbers)):
                raise syntax_error
            match kind, numbers:
                case "normal", (_, sd) if sd >= 0:
                    payoffs.append((kind, numbers))
                case "bernoulli", (p,) | (p, _, _) if 0 <= p <= 1:
                    payoffs.append((kind, (*numbers, 1.0, 0.0)[:3]))
                case "switch", (interval,) if interval >= 1:
                    switch_interval = int(interval)
                case _:
                    raise syntax_error
        if re.sub(pattern, "", text).strip(" ,;") or not payoffs:
            raise syntax_error
        require_count("The number of arms", len(payoffs), 2, MAX_ARMS)
        return cls(tuple(payoffs), switch_interval)

    def draw_schedule(self, trial_count: int, rng: np.random.Generator) -> Floats:
        """Draw each arm's payoff on each trial, `[trial_count, arms]`."""
        columns = []
        for kind, numbers in self.payoffs:
            if kind == "normal":
                mean, sd = numbers
                columns.append(rng.normal(mean, sd, trial_count))
            else:
                probability, win, loss = numbers
                columns.append(np.where(rng.random(trial_count) < probability, win, loss))
        switch_counts = np.arange(trial_count)[:, None] // (self.switch_interval or trial_count)
        source_arms = (np.arange(len(columns)) + switch_counts) % len(columns)
        return np.take_along_axis(np.column_stack(columns), source_arms, axis=1)


def draw_parameters(priors: BanditPriors, rng: np.random.Generator) -> dict[str, float]:
    """Draw the free parameters from `priors`."""
    from scipy.stats import truncnorm

    parameters = {}
    for name in priors.names:
        mean, sd = priors.get_mean_and_sd(name)
        if name not in priors.rate_names:
            value = rng.normal(mean, sd)
            if name == "inverse_temperature":
                value = abs(value)
            parameters[name] = value
        elif math.isfinite(sd):
            parameters[name] = float(
                truncnorm.ppf(rng.random(), -mean / sd, (1 - mean) / sd, mean, sd)
            )
        else:
            parameters[name] = rng.random()
    return parameters


def simulate_trials(
    schedule: Floats, parameters: Mapping[str, float], rng: np.random.Generator
) -> Trials:
    """Simulate a learner with `parameters` on the payoffs `schedule[trials, arms]`."""
    trial_count, arm_count = schedule.shape
    learner = Learner(parameters, arm_count)
    choices = np.empty(trial_count, np.int64)
    for trial, uniform in enumerate(rng.random((trial_count,)).tolist()):
        thresholds = list(accumulate(learner.compute_probabilities(0)[:-1]))
        choice = bisect(thresholds, uniform)
        learner.update_value(0, choice, schedule.item(trial, choice))
        choices[trial] = choice
    names = tuple(str(arm + 1) for arm in range(arm_count))
    return Trials(
        choices, schedule[np.arange(trial_count), choices], np.zeros(trial_count, np.int64), names
    )
