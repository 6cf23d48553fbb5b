"""The state of HMC: its tuning, and the position of its chains."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.samplers.hmc.kernel import STATISTIC_NAMES, HmcTuning, run_hmc
from mcparity.samplers.lanes import Position, run_lanes
from mcparity.samplers.protocol import Problem

LANE_COUNT = 64  # Chains that share one call of the gradient, and the length of their trajectories.


@dataclass(frozen=True)
class HmcState:
    problem: Problem
    tuning: HmcTuning
    position: Position
    lane_count: int

    def advance(self, steps: int) -> tuple[Floats, Self]:
        """Return the draws `[chains, steps, dim]` and the next state."""
        records, state = self.record_draws(steps)
        dim = self.problem.target.dim
        if self.problem.meter.statistics is not None:
            columns = np.moveaxis(records[..., dim:], -1, 0)
            self.problem.meter.statistics = dict(zip(STATISTIC_NAMES, columns, strict=True))
        return records[..., :dim], state

    def record_draws(self, steps: int) -> tuple[Floats, Self]:
        """Advance by `steps`. Statistics follow as extra columns if `meter.statistics` is set."""
        problem = self.problem
        settings = (problem.transform.bounds, self.tuning)
        statistic_count = 0 if problem.meter.statistics is None else len(STATISTIC_NAMES)
        records, position, counts = run_lanes(
            run_hmc,
            settings,
            problem,
            self.position,
            steps,
            self.lane_count,
            uses_gradient=True,
            extra_column_count=statistic_count,
        )
        gradient_calls, divergences = np.sum(counts, axis=0).tolist()
        problem.meter.count_gradients(gradient_calls)
        problem.meter.divergences += divergences
        return records, replace(self, position=position)

    def restart(self, starts: Floats, rng: np.random.Generator) -> Self:
        """Return the same tuning with new chains at `starts[chains, dim]`."""
        u = self.problem.transform.unconstrained(starts.T)
        return replace(self, position=Position.from_points(u, rng))

    def replace_tuning(self, **changes: object) -> Self:
        """Return a state whose `HmcTuning` has the fields in `changes` replaced."""
        return replace(self, tuning=self.tuning._replace(**changes))  # type: ignore[arg-type]
