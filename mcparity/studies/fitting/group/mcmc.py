"""Run MCMC for a group until every parameter converges, and warn if one does not."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.core.errors import format_count
from mcparity.execution.progress import Progress
from mcparity.models.group.model import GroupModel
from mcparity.models.group.population import Population
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner, get_default_burn_in
from mcparity.studies.fitting.mcmc import (
    McmcPlan,
    compute_required_growth,
    format_convergence_warning,
)
from mcparity.validation.diagnostics.copies import reject_copies
from mcparity.validation.run_length import RunAssessment, extend_until_sufficient
from mcparity.validation.statistics.convergence import (
    Convergence,
    combine_diagnostics,
    diagnose_convergence,
)

DEFAULT_CHAIN_COUNT = 32
TARGET_ESS = 4000  # The MCSE of a mean is then 0.016 sd.
INITIAL_DRAWS = 10_000
# The draw budget is MAX_TRIAL_EVALUATIONS over the trial count, clipped to this range.
DRAW_BUDGET_RANGE = (100_000, 1_000_000)
MAX_TRIAL_EVALUATIONS = 2e10
# Longer runs are thinned to between 50% and 100% of the limit that these two constants set.
MAX_RETAINED_VALUES = 40_000_000
MIN_RETAINED_DRAWS = 16_000
MAX_DIVERGENCE_RATE = 0.01  # A larger fraction of divergent transitions makes a fit unreliable.
_SCREENED_PARAMETER_COUNT = 24
_EVALUATIONS_PER_STAGE = 3e7


@dataclass(frozen=True)
class GroupMcmcResult:
    """The draws of a group model, with lazily computed convergence diagnostics."""

    population: Population
    draws: Draws  # Excluding the burn-in.

    @cached_property
    def latent_points(self) -> Floats:
        """Every mu, every sigma and the subjects' latent values, as `[dim, chain, draw]`."""
        points = np.array(self.draws.points)
        mu, sigma, z = self.population.split_points(points)
        z *= sigma
        z += mu
        return points

    @cached_property
    def diagnostics(self) -> list[Convergence]:
        """Each latent parameter's diagnostics. Being rank-based, they hold on the natural scale."""
        return list(map(diagnose_convergence, self.latent_points))

    def estimate_worst_convergence(self) -> Convergence:
        """Return the worst diagnostics of a subset of the parameters.

        The subset is the population's parameters, and the `_SCREENED_PARAMETER_COUNT` parameters
        with the highest ratio of between-chain variance to total variance.
        """
        chain_means = self.latent_points.mean(axis=2)
        total_variances = np.array([values.var() or np.inf for values in self.latent_points])
        variance_ratios = chain_means.var(axis=1) / total_variances
        indices = {
            *range(2 * len(self.population.names)),
            *np.argsort(variance_ratios)[-_SCREENED_PARAMETER_COUNT:],
        }
        return combine_diagnostics(diagnose_convergence(self.latent_points[i]) for i in indices)


def run_group_mcmc(
    model: GroupModel, plan: McmcPlan, rng: np.random.Generator, progress: Progress
) -> tuple[GroupMcmcResult, list[str], str]:
    """Sample `model`. Return the result, notes, and a warning that is empty if it is reliable."""
    retained_limit = max(MAX_RETAINED_VALUES / len(model.names), MIN_RETAINED_DRAWS)
    with progress.track_step("Warm-up"):
        problem = Problem.from_model(model)
        problem.meter.statistics = {}
        chains = ChainRunner(
            problem, plan.sampler, rng, plan.chain_count, plan.starts, retained_limit, reject_copies
        )

    def assess_run() -> RunAssessment[GroupMcmcResult]:
        burn_in = _resolve_burn_in(plan, chains.step_count)
        mcmc = GroupMcmcResult(model.population, chains.get_draws(burn_in / chains.step_count))
        worst = mcmc.estimate_worst_convergence()
        if compute_required_growth(worst, TARGET_ESS) == 1:
            worst = combine_diagnostics(mcmc.diagnostics)
        return mcmc, worst.ess, chains.draw_count * compute_required_growth(worst, TARGET_ESS)

    if plan.step_count:
        initial_steps = plan.step_count
        draw_budget = 0
    else:
        initial_steps = INITIAL_DRAWS // plan.chain_count + (plan.burn_in or 0)
        draw_budget = min(
            int(np.clip(MAX_TRIAL_EVALUATIONS / model.observation_count, *DRAW_BUDGET_RANGE)),
            chains.traits.max_draws,
        )
    iter_stages = partial(_iter_stage_lengths, chains, progress)
    mcmc = extend_until_sufficient(chains, initial_steps, draw_budget, assess_run, iter_stages)
    warning = format_convergence_warning(combine_diagnostics(mcmc.diagnostics), plan.chain_count)
    notes = []
    divergence_rate = chains.divergences / chains.draw_count
    if divergence_rate:
        prefix = (
            f"{format_count(chains.divergences, 'transition')} of {chains.draw_count:,} diverged"
        )
        if divergence_rate <= MAX_DIVERGENCE_RATE:
            notes.append(f"{prefix}. So few seldom matter.")
        elif not warning:
            warning = (
                f"{prefix}, so do not trust the MCMC estimates. Pass --sampler "
                "'hmc[target_accept=0.95]', or give the model fewer parameters."
            )
    return mcmc, notes, warning


def _resolve_burn_in(plan: McmcPlan, step_count: int) -> int:
    """Return `plan.burn_in`, or else the default burn-in for chains of `step_count` steps."""
    if plan.burn_in is not None:
        return plan.burn_in
    if plan.sampler.built_in_name:
        return step_count // 10
    return min(get_default_burn_in(step_count), step_count // 2)


def _iter_stage_lengths(
    chains: ChainRunner, progress: Progress, target_steps: int
) -> Iterator[int]:
    """Return increasing chain lengths up to `target_steps`, about one second of sampling apart."""
    evaluations_per_step = chains.chain_count * chains.problem.model.observation_count
    stride = max(8, int(_EVALUATIONS_PER_STAGE / evaluations_per_step))
    lengths: list[int] = []
    if chains.traits.continues:
        lengths.extend(range(chains.step_count + stride, target_steps, stride))
    lengths.append(target_steps)
    return progress.track_items(f"Sampling, to {target_steps:,} steps a chain", lengths)
