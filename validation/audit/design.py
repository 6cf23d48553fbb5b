"""Which steps the audit measures: importance sampling that visits whatever is rare.

A rare step with a large effect can cancel a small drift in all the others. So half of the steps
are aimed at a rare branch, at the tail of one variate, or at a start in a tail or at a bound.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from mcparity.core.arrays import Floats
from mcparity.validation.audit.branches import Branch
from mcparity.validation.audit.script import Address, Script
from mcparity.validation.audit.starts import StartPool

UNAIMED_SHARE = 0.5
MAX_WEIGHT = 1 / UNAIMED_SHARE
# Among the aimed steps, before the kinds that do not apply are left out.
_START_SHARE = 1.0
_TAIL_SHARE = 3.0
_BRANCH_SHARE = 2.0
_NEIGHBOURHOOD_LOG_RANGE = 2.0  # Tails whose probabilities differ by up to e² count as alike.
MIN_TAIL_PROBABILITY = 1e-7  # A rarer event changes the drift by less than its numerical error.


@dataclass(frozen=True)
class Design:
    """A distribution of starts and scripts.

    Attributes
    ----------
    variates
        Those whose tails it aims at.
    min_tail_probability
        The probabilities of those tails are log-uniform from here to a half, and uniform below.
    """

    pool: StartPool
    variates: Sequence[Address] = ()
    branches: Sequence[Branch] = ()
    min_tail_probability: float = MIN_TAIL_PROBABILITY

    @property
    def _log_tail_range(self) -> float:
        """The integral of 1 / max(p, `min_tail_probability`) over p from 0 to a half."""
        return 1 + math.log(0.5 / self.min_tail_probability)

    @property
    def rarity(self) -> float:
        """About one step in this many has a given variate near a given point of its tail."""
        if not self.variates:
            return 0.0
        tail_count = 2 * len(self.variates)
        return tail_count * self._log_tail_range / _NEIGHBOURHOOD_LOG_RANGE / float(self._shares[2])

    @cached_property
    def _shares(self) -> Floats:
        """Of unaimed steps, and of those aimed at starts, tails and branches."""
        aimed = np.array(
            [_START_SHARE, _TAIL_SHARE * bool(self.variates), _BRANCH_SHARE * bool(self.branches)]
        )
        return np.append(UNAIMED_SHARE, (1 - UNAIMED_SHARE) * aimed / aimed.sum())

    @cached_property
    def _start_boosts(self) -> Floats:
        """For each point, its probability among the aimed starts over its weight."""
        boosts = np.zeros(len(self.pool.weights))
        for region in self.pool.rare_regions:
            boosts[region] += 1 / self.pool.weights[region].sum()
        return boosts / len(self.pool.rare_regions)

    @cached_property
    def _cumulative_weights(self) -> Floats:
        return np.cumsum([self.pool.weights, self.pool.weights * self._start_boosts], axis=1)

    def draw_step(self, rng: np.random.Generator) -> tuple[Floats, Script, float]:
        """Return a start, a script and their importance weight, which is at most MAX_WEIGHT."""
        kind = np.searchsorted(np.cumsum(self._shares)[:-1], rng.random(), side="right")
        cumulative = self._cumulative_weights[int(kind == 1)]
        index = int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))
        script = Script(rng)
        if kind == 2:
            position = self._log_tail_range * (1 - rng.random())
            multiple = position if position < 1 else math.exp(position - 1)
            latent = ndtri(multiple * self.min_tail_probability)
            address = self.variates[int(rng.integers(len(self.variates)))]
            script = script.override_value(address, math.copysign(latent, rng.random() - 0.5))
        elif kind == 3:
            branch = self.branches[int(rng.integers(len(self.branches)))]
            latent = ndtri(rng.uniform(branch.low, branch.high))
            script = script.override_value(branch.address, latent)
        boosts = [1.0, self._start_boosts[index], *self._compute_script_boosts(script)]
        return self.pool.points[:, index].copy(), script, float(1 / (self._shares @ boosts))

    def _compute_script_boosts(self, script: Script) -> tuple[float, float]:
        tails = ndtr(-np.abs(script.get_values(self.variates)))
        tails = np.maximum(tails, self.min_tail_probability)
        tail_boost = (1 / (2 * self._log_tail_range * tails)).sum()
        levels = ndtr(script.get_values(branch.address for branch in self.branches))
        branch_boost = sum(
            1 / (branch.high - branch.low)
            for branch, level in zip(self.branches, levels, strict=True)
            if branch.low <= level <= branch.high
        )
        return tail_boost / max(len(tails), 1), branch_boost / max(len(levels), 1)
