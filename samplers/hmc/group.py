"""HMC on a group model: in coordinates without a funnel, and with jumps between subjects' modes."""

from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats, create_infinite_bounds
from mcparity.models.group.model import GroupModel
from mcparity.models.transform import Transform
from mcparity.samplers.hmc.kernel import HmcTuning
from mcparity.samplers.hmc.metric import create_metric
from mcparity.samplers.hmc.state import HmcState
from mcparity.samplers.lanes import Position
from mcparity.samplers.protocol import Problem

LANE_COUNT = 16
STEPS_PER_JUMP = 8
LEAPFROG_STEPS_PER_PROPOSAL = 10
# A few subjects have long tails, which a trajectory of a quarter period crosses slowly.
MIN_INTEGRATION_TIME = 2.2


@dataclass(frozen=True)
class GroupHmcState(HmcState):
    """Its position is in the centring's coordinates, and so are its draws until `finish_warmup`."""

    model: GroupModel
    is_warmed_up: bool = False

    @classmethod
    def from_starts(
        cls, problem: Problem, model: GroupModel, starts: Floats, rng: np.random.Generator
    ) -> "GroupHmcState":
        """Return the initial state, padded to `LANE_COUNT` chains.

        Unused vector lanes cost nothing, so the extra chains shorten the warm-up.
        """
        starts = np.resize(starts, (max(len(starts), LANE_COUNT), starts.shape[1]))
        approximation = model.approximation
        dim = problem.target.dim
        density = model.get_centred_density(approximation.centring)
        identity = Transform(create_infinite_bounds(dim))
        metric = create_metric(approximation.draw_points(256, rng).std(axis=1))
        return cls(
            replace(problem, density=density, transform=identity),
            HmcTuning(metric, step_size=dim**-0.25, leapfrog_step_count=1.0),
            Position.from_points(approximation.centring.to_sampler_coordinates(starts.T), rng),
            LANE_COUNT,
            model,
        )

    def finish_warmup(self, chain_count: int) -> "GroupHmcState":
        """Keep the first `chain_count` chains. Later draws are in the model's coordinates."""
        position = replace(self.position, u=self.position.u[:, :chain_count])
        return replace(self, position=position, is_warmed_up=True)

    def restart(self, starts: Floats, rng: np.random.Generator) -> "GroupHmcState":
        u = self.model.approximation.centring.to_sampler_coordinates(starts.T)
        return replace(self, position=Position.from_points(u, rng))

    def record_draws(self, steps: int) -> tuple[Floats, "GroupHmcState"]:
        """Alternate subject updates with segments of `STEPS_PER_JUMP` HMC transitions."""
        state = self
        segments = []
        dim = self.problem.target.dim
        centring = self.model.approximation.centring
        for offset in range(0, steps, STEPS_PER_JUMP):
            length = min(STEPS_PER_JUMP, steps - offset)
            leapfrog_step_count = int(length * self.tuning.leapfrog_step_count)
            state = state._update_subjects(1 + leapfrog_step_count // LEAPFROG_STEPS_PER_PROPOSAL)
            segment, state = HmcState.record_draws(state, length)
            if self.is_warmed_up:
                points = centring.to_model_coordinates(segment[..., :dim].reshape(-1, dim).T)
                segment[..., :dim] = points.T.reshape(len(segment), length, dim)
            segments.append(segment)
        return np.concatenate(segments, axis=1), state

    def _update_subjects(self, proposal_count: int) -> "GroupHmcState":
        """Run `proposal_count` Metropolis steps per subject, with proposals from the population.

        Given the population, subjects are independent. Only their likelihoods enter the ratio.
        """
        model = self.model
        rng = np.random.default_rng(self.position.seed)
        centring = model.approximation.centring
        mu, sigma, _ = model.population.split_points(self.position.u)
        z = centring.compute_z(self.position.u)
        log_likelihood = model.evaluate_subjects(mu + sigma * z)[0]
        for _ in range(proposal_count):
            proposal = rng.standard_normal(z.shape)
            proposed_log_likelihood = model.evaluate_subjects(mu + sigma * proposal)[0]
            threshold = log_likelihood - rng.standard_exponential(log_likelihood.shape)
            is_accepted = threshold < proposed_log_likelihood
            z = np.where(is_accepted, proposal, z)
            log_likelihood = np.where(is_accepted, proposed_log_likelihood, log_likelihood)
        self.problem.meter.count_gradients((1 + proposal_count) * z.shape[2])
        u = centring.to_sampler_coordinates(model.population.join_points(mu, sigma, z))
        return replace(self, position=Position.from_points(u, rng))
