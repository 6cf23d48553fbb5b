"""`hmc`: Hamiltonian Monte Carlo on the unconstrained scale, with a jittered trajectory length."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.options import require_probability
from mcparity.models.group.model import GroupModel
from mcparity.samplers.hmc.group import MIN_INTEGRATION_TIME, GroupHmcState
from mcparity.samplers.hmc.kernel import HmcTuning
from mcparity.samplers.hmc.metric import create_metric
from mcparity.samplers.hmc.state import LANE_COUNT, HmcState
from mcparity.samplers.hmc.warmup import run_warmup
from mcparity.samplers.lanes import Position
from mcparity.samplers.protocol import Problem


@dataclass(frozen=True)
class Hmc:
    """Hamiltonian Monte Carlo with a metric, step size and trajectory length tuned in warm-up.

    Parameters
    ----------
    metric
        The structure of the mass matrix. "auto" chooses by estimated cost, and is diagonal for
        a group model with bounded parameters.
    target_accept
        The target acceptance rate. By default, warm-up chooses it by estimated cost.
    chains
        The number of chains.

    Raises
    ------
    InputError
        If `target_accept` is not strictly between 0 and 1.
    """

    metric: Literal["auto", "diagonal", "low-rank", "dense"] = "auto"
    target_accept: float | None = None
    chains: int = 2 * LANE_COUNT

    markov: ClassVar[bool] = True
    advance: ClassVar = staticmethod(HmcState.advance)

    def __post_init__(self) -> None:
        if self.target_accept is not None:
            require_probability(target_accept=self.target_accept)

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> HmcState:
        """Compile the gradient, and run the warm-up from `starts[chains, dim]`."""
        with problem.meter.compiling():
            problem.density.make_gradient()
        model = problem.model
        if isinstance(model, GroupModel) and np.isfinite(problem.transform.bounds).any():
            kind = "diagonal" if self.metric == "auto" else self.metric
            state = GroupHmcState.from_starts(problem, model, starts, rng)
            state = run_warmup(state, kind, self.target_accept, MIN_INTEGRATION_TIME)
            return state.finish_warmup(len(starts))
        sds = np.linalg.norm(problem.modes.all[0].axes, axis=1)
        tuning = HmcTuning(create_metric(sds), step_size=len(sds) ** -0.25, leapfrog_step_count=1.0)
        position = Position.from_points(problem.transform.unconstrained(starts.T), rng)
        return run_warmup(
            HmcState(problem, tuning, position, LANE_COUNT), self.metric, self.target_accept
        )

    def restart(self, state: HmcState, starts: Floats, rng: np.random.Generator) -> HmcState:
        """Return `state` with new chains at `starts[chains, dim]`."""
        return state.restart(starts, rng)
