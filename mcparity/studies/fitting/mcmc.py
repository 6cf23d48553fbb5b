"""Run MCMC for one subject until the chains converge, and warn if they do not."""

from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.models.protocols import Fittable
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner, get_default_burn_in
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.studies.fitting.remarks import describe_modes
from mcparity.validation.diagnostics.copies import reject_copies
from mcparity.validation.run_length import (
    RunAssessment,
    compute_growth_factor,
    extend_until_sufficient,
)
from mcparity.validation.statistics.convergence import (
    Convergence,
    combine_diagnostics,
    diagnose_convergence,
)
from mcparity.validation.thresholds import ESS_SAFETY_FACTOR, MAX_R_HAT, MIN_ESS

TARGET_ESS = 8000  # The MCSE of a mean is then 0.011 sd.
INITIAL_STEPS = 4000
MAX_FIT_DRAWS = 2_000_000
STORED_STEPS = 250
MAX_MODE_DISTANCE_SDS = 3.0


@dataclass(frozen=True)
class McmcPlan:
    """The sampler and the run length of a fit."""

    sampler: SamplerAdapter
    chain_count: int
    starts: Floats | None
    step_count: int | None  # If None, the chains are extended until they reach the target ESS.
    burn_in: int | None


@dataclass(frozen=True)
class McmcResult:
    """The draws of one subject, with convergence diagnostics for each parameter."""

    draws: Draws  # Including the burn-in.
    burn_in: int
    diagnostics: list[Convergence]

    @property
    def retained_draws(self) -> Draws:
        return self.draws[:, self.burn_in :]

    @property
    def thinned_draws(self) -> Draws:
        """A copy of at most `STORED_STEPS` evenly spaced retained draws per chain."""
        stride = max(1, self.retained_draws.step_count // STORED_STEPS)
        thinned = self.retained_draws[:, ::stride][:, :STORED_STEPS]
        return replace(
            thinned,
            values=thinned.values.copy(),
            statistics={name: values.copy() for name, values in thinned.statistics.items()},
        )


def run_mcmc(
    model: Fittable, plan: McmcPlan, rng: np.random.Generator
) -> tuple[McmcResult, list[str], str]:
    """Sample `model`. Return the result, notes, and a warning that is empty if it is reliable."""
    problem = Problem.from_model(model)
    problem.meter.statistics = {}
    chains = ChainRunner(
        problem, plan.sampler, rng, plan.chain_count, plan.starts, check_draws=reject_copies
    )

    def assess_run() -> RunAssessment[McmcResult]:
        burn_in = plan.burn_in
        if burn_in is None:
            burn_in = min(get_default_burn_in(chains.step_count), chains.step_count // 2)
        draws = chains.get_draws()
        diagnostics = [diagnose_convergence(values) for values in draws[:, burn_in:].points]
        worst = combine_diagnostics(diagnostics)
        growth = compute_required_growth(worst, TARGET_ESS)
        return McmcResult(draws, burn_in, diagnostics), worst.ess, chains.draw_count * growth

    if plan.step_count:
        initial_steps = plan.step_count
        draw_budget = 0
    else:
        initial_steps = INITIAL_STEPS + (plan.burn_in or 0)
        draw_budget = min(MAX_FIT_DRAWS, plan.sampler.traits.max_draws)
    mcmc = extend_until_sufficient(chains, initial_steps, draw_budget, assess_run)
    notes = [*describe_modes(model, problem.modes)]
    if plan.chain_count == 1:
        notes.append("There is a single chain, so R-hat cannot be computed.")
    warning = _format_warning(problem, mcmc.retained_draws, combine_diagnostics(mcmc.diagnostics))
    return mcmc, notes, warning


def compute_required_growth(worst: Convergence, target_ess: float) -> float:
    """Return the run-length factor needed for `worst` to reach `target_ess` and `MAX_R_HAT`."""
    min_growth = ESS_SAFETY_FACTOR if worst.r_hat > MAX_R_HAT else 1
    return max(compute_growth_factor(target_ess, worst.ess), min_growth)


def format_convergence_warning(worst: Convergence, chain_count: int) -> str:
    """Return a warning if the diagnostics `worst` show no convergence, or else an empty string."""
    # MIN_ESS assumes four chains, with 100 effective draws each.
    if worst.has_converged or (chain_count == 1 and worst.ess >= MIN_ESS / 4):
        return ""
    return (
        f"The chains have not converged (R-hat {worst.r_hat:.3f}, ESS {worst.ess:,.0f}), so "
        "do not trust the MCMC estimates. Use more steps, or the default sampler."
    )


def _format_warning(problem: Problem, retained_draws: Draws, worst: Convergence) -> str:
    warning = format_convergence_warning(worst, retained_draws.chain_count)
    if warning:
        return warning
    u = problem.transform.unconstrained(retained_draws.flat_points)
    if problem.modes.all[0].compute_distance(u).min() > MAX_MODE_DISTANCE_SDS:
        return "The chains never reached the main mode, so the MCMC estimates are wrong."
    return ""
