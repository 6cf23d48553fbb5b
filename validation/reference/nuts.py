"""nutpie's NUTS as a reference, and the checks that it has to pass."""

from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.models.group.model import GroupModel
from mcparity.models.model import Model
from mcparity.models.modes import Modes
from mcparity.models.protocols import HasPymc, get_pymc_graph
from mcparity.samplers.protocol import Meter, Problem, Traits
from mcparity.samplers.runner import ChainRunner
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation import thresholds
from mcparity.validation.records import ReferenceDefect
from mcparity.validation.reference.mode_weights import find_undersampled_modes, reweight_modes
from mcparity.validation.reference.reference import ReferenceAccuracy
from mcparity.validation.statistics.convergence import (
    Convergence,
    combine_diagnostics,
    compute_mean_ess,
    diagnose_convergence,
)

MAX_REFERENCE_DIVERGENCE_RATE = 1e-4  # The share of divergent draws in a usable reference.
MAX_REWEIGHTED_MODES = 16  # A search that finds more modes has probably missed some.
MAX_MODE_WEIGHT_ERROR = 0.01  # The most by which the weights of modes may move a statistic, in sds.

CHAIN_COUNT = 8
PILOT_STEPS = 500
TUNING_STEPS = 400
TARGET_ACCEPTS = (0.85, 0.95, 0.99)
MIN_DRAWS = 16_000
MAX_DRAWS = 800_000
MAX_VALUES = 40_000_000
# The budget counts gradients and not time, so that a reference is reproducible. It shrinks in
# proportion for models with over BASE_DATA_SIZE observations.
MAX_GRADIENTS = 5_000_000
BASE_DATA_SIZE = 400
SCAN_COST_FACTOR = 8  # An observation costs at least this many times more inside a `scan`.
MAX_LOW_RANK_DIM = 50  # In more dimensions, a low-rank metric adapts slowly.
MAX_CONDITION_NUMBER = 10.0  # Above this, a low-rank metric is used in any dimension.

_REPARAMETERIZE_ADVICE = "Make the model easier for NUTS: non-centre it, or tighten its priors."
_MULTIMODAL_ADVICE = (
    "Break the symmetry between its modes, with an ordered transform or tighter priors."
)


@dataclass(frozen=True)
class NutsRun:
    draws: Draws
    divergences: int
    gradients_per_step: float = 0.0


@dataclass(frozen=True, kw_only=True)
class ReferenceNutsRun(NutsRun):
    """The reference's draws, with the diagnostics that can disqualify them."""

    method: str
    convergence: Convergence
    draw_count: int  # Over all chains, including the draws that mode reweighting discarded.
    has_diverged: bool  # In this run, or in one with larger steps.
    weight_error: float = 0.0
    is_budget_exhausted: bool = False  # Whether the budget limited the number of draws.

    @property
    def unexplored_mass(self) -> float:
        if not self.has_diverged:
            return 0.0
        return (self.divergences + 3) / self.convergence.ess

    @property
    def accuracy(self) -> ReferenceAccuracy:
        min_error = float(np.fmax(self.weight_error, thresholds.MIN_REFERENCE_ERROR))
        return ReferenceAccuracy(
            min_error, unexplored_mass=float(np.fmin(self.unexplored_mass, 1.0))
        )

    @property
    def has_excess_divergences(self) -> bool:
        is_rate_excessive = self.divergences > MAX_REFERENCE_DIVERGENCE_RATE * self.draw_count
        return is_rate_excessive or self.unexplored_mass > thresholds.MAX_UNEXPLORED_MASS

    def find_defect(self, modes: Modes, rng: np.random.Generator) -> ReferenceDefect | None:
        """Return why these draws cannot serve as a reference, or None if they can."""
        convergence = self.convergence
        if not convergence.has_converged:
            reason = (
                f"its chains disagree (R-hat {convergence.r_hat:.3f}, ESS {convergence.ess:,.0f})"
            )
            if len(modes.significant) > 1:
                return ReferenceDefect(reason, _MULTIMODAL_ADVICE)
            return ReferenceDefect(reason, _REPARAMETERIZE_ADVICE)
        if self.has_excess_divergences:
            symptom = "diverged until its steps were tiny"
            if self.divergences:
                symptom = f"had {self.divergences:,} divergences"
            return ReferenceDefect(
                f"NUTS {symptom}, with an ESS of {convergence.ess:,.0f} in {self.draw_count:,} "
                "draws, so it may have missed a narrow region such as a funnel's neck",
                f"{_REPARAMETERIZE_ADVICE} Write a hard constraint as a transform, and not as a "
                "Potential.",
            )
        if self.weight_error and len(modes.significant) > MAX_REWEIGHTED_MODES:
            reason = f"the posterior has over {MAX_REWEIGHTED_MODES} separate modes"
            return ReferenceDefect(reason, _MULTIMODAL_ADVICE)
        if _has_missed_mode(modes, self.draws, rng):
            return ReferenceDefect(
                "NUTS does not stay in one of the posterior's modes", _MULTIMODAL_ADVICE
            )
        if not self.weight_error <= MAX_MODE_WEIGHT_ERROR:
            return ReferenceDefect(
                "the masses of its modes could not be weighed precisely", _MULTIMODAL_ADVICE
            )
        return None


class ReferenceNutsRunner:
    """nutpie from dispersed starts: a pilot run, and then a long one if that is needed."""

    def __init__(self, model: Model, modes: Modes, rng: np.random.Generator) -> None:
        self.problem = Problem.from_modes(model, modes, Meter())
        self._rng = rng
        self._starts = _draw_starts(modes, rng)
        self.pilot_run = self._run_chains(TARGET_ACCEPTS[0], PILOT_STEPS)

    def run_to_ess(self, target_ess: float) -> ReferenceNutsRun:
        """Sample up to `target_ess` or the budget, and retry with smaller steps on divergences."""
        model = self.problem.model
        chain_count = len(self._starts)
        for target_accept in TARGET_ACCEPTS:
            pilot = self.pilot_run
            if target_accept != TARGET_ACCEPTS[0]:
                pilot = self._run_chains(target_accept, PILOT_STEPS)
            max_divergences = chain_count if target_accept == TARGET_ACCEPTS[-1] else 0
            if pilot.divergences > max_divergences:
                result = self._evaluate_run(pilot, target_accept)
                continue
            ess_per_draw = min(np.nan_to_num(compute_mean_ess(row)) for row in pilot.draws.points)
            ess_per_draw /= chain_count * PILOT_STEPS
            draw_budget = get_gradient_budget(model) / pilot.gradients_per_step
            max_draws = max(min(MAX_DRAWS, draw_budget, MAX_VALUES / len(model.names)), MIN_DRAWS)
            # Chains in separate regions do not mix, however long they run.
            if ess_per_draw < 0.005:
                max_draws = MIN_DRAWS
            required_draws = max(target_ess / max(ess_per_draw, 1e-9), MIN_DRAWS)
            long_run = self._run_chains(
                target_accept, int(min(required_draws, max_draws) / chain_count)
            )
            result = replace(
                self._evaluate_run(long_run, target_accept),
                is_budget_exhausted=required_draws > max_draws,
            )
            if not result.has_excess_divergences:
                break
        return result

    def _run_chains(self, target_accept: float, step_count: int) -> NutsRun:
        from mcparity.samplers.backends.nutpie_nuts import Nutpie, NutpieOnTarget

        # Compiling nutpie's gradient takes longer than a short run on an already compiled one.
        backend_class: type[Nutpie] = Nutpie
        if step_count <= PILOT_STEPS and self.problem.density.is_compiled:
            backend_class = NutpieOnTarget
        nutpie = backend_class(
            tune=TUNING_STEPS if step_count <= PILOT_STEPS else 1000,
            target_accept=target_accept,
            adaptation="low_rank" if _is_low_rank_needed(self.problem.modes) else "diag",
        )
        traits = Traits(chains=len(self._starts), continues=False)
        sampler = SamplerAdapter("NUTS", nutpie, traits, form="reference")
        problem = self.problem.create_variant(1.0, self.problem.target.max_calls)
        runner = ChainRunner(problem, sampler, self._rng, starts=self._starts)
        chains = runner.extend_chains(step_count)
        total_steps = chains.chain_count * (step_count + nutpie.tune)
        gradients_per_step = chains.cost.density_calls / total_steps
        return NutsRun(chains.get_draws(), chains.divergences, gradients_per_step)

    def _evaluate_run(self, run: NutsRun, target_accept: float) -> ReferenceNutsRun:
        draws = run.draws
        modes = self.problem.modes
        weight_error = 0.0
        method = f"nutpie's NUTS, {draws.chain_count} chains of {draws.step_count:,}"
        method += f" at target acceptance {target_accept}"
        convergence = combine_diagnostics(map(diagnose_convergence, draws.points))
        draw_count = draws.chain_count * draws.step_count
        if len(modes.all) > 1 and (
            not convergence.has_converged or _has_missed_mode(modes, draws, self._rng)
        ):
            reweighted = reweight_modes(modes, draws, CHAIN_COUNT, self._rng)
            if len(reweighted.weights) > 1:
                draws = reweighted.draws
                convergence = reweighted.convergence
                weight_error = reweighted.error
                method += f", with {len(reweighted.weights)} modes weighed by bridge sampling"
        return ReferenceNutsRun(
            draws,
            run.divergences,
            method=method,
            convergence=convergence,
            draw_count=draw_count,
            has_diverged=run.divergences > 0 or target_accept > TARGET_ACCEPTS[0],
            weight_error=weight_error,
        )

    @property
    def is_pilot_reliable(self) -> bool:
        """Whether the pilot shows one mode, in which NUTS mixes and does not diverge."""
        pilot = self.pilot_run
        if pilot.divergences or len(self.problem.modes.significant) > 1:
            return False
        return combine_diagnostics(map(diagnose_convergence, pilot.draws.points)).has_converged


def get_gradient_budget(model: Model) -> float:
    """Return the gradient evaluation budget for `model`."""
    return MAX_GRADIENTS * min(1, BASE_DATA_SIZE / _estimate_gradient_cost(model))


def _draw_starts(modes: Modes, rng: np.random.Generator) -> Floats:
    """Allocate chains to `modes` by approximate mass, at least two each, and draw their starts."""
    selected = modes.significant[:MAX_REWEIGHTED_MODES]
    shares = modes.mass_fractions[: len(selected)]
    chain_counts = np.maximum(np.round(CHAIN_COUNT * shares), 2).astype(int)
    starts = [
        replace(modes, all=(mode,)).draw_starts(chain_count, rng)
        for mode, chain_count in zip(selected, chain_counts, strict=True)
    ]
    return np.vstack(starts)


def _has_missed_mode(modes: Modes, draws: Draws, rng: np.random.Generator) -> bool:
    if len(modes.all) == 1:
        return False
    points = draws.flat_points
    u = modes.transform.unconstrained(points[:, :: 1 + points.shape[1] // 50_000])
    return bool(find_undersampled_modes(modes, modes.all, u, rng))


def _is_low_rank_needed(modes: Modes) -> bool:
    """Return whether to use a low-rank metric. A diagonal one is slow on collinear posteriors."""
    axes = modes.all[0].axes
    condition_number = np.linalg.cond(axes / np.linalg.norm(axes, axis=1, keepdims=True))
    return bool(len(axes) <= MAX_LOW_RANK_DIM or condition_number > MAX_CONDITION_NUMBER)


def _estimate_gradient_cost(model: Model) -> int:
    """Return the approximate cost of one gradient, in observations.

    A model without a PyMC graph has a fixed cost per call, because it is called from Python.
    """
    if not isinstance(model, HasPymc):
        if model.has_custom_gradient:
            return BASE_DATA_SIZE * 2
        return BASE_DATA_SIZE * 2 * len(model.names)
    from mcparity.models.adapters.pymc.graph import has_scan

    cost = max(model.observation_count, 1)
    # The scan of a GroupModel is vectorised over its subjects.
    if not isinstance(model, GroupModel) and has_scan(get_pymc_graph(model).value_terms):
        cost *= SCAN_COST_FACTOR
    return cost
