"""How long a sampler's run goes on: until it agrees, differs, or can do neither in its budget."""

from collections.abc import Callable
from dataclasses import dataclass

from mcparity.core.limits import MAX_DRAWS, MAX_KEPT_VALUES
from mcparity.samplers.protocol import Traits
from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds
from mcparity.validation.compare import Comparison
from mcparity.validation.diagnostics.probe import get_pilot_steps
from mcparity.validation.run_length import (
    RunAssessment,
    compute_growth_factor,
    extend_until_sufficient,
)
from mcparity.validation.settings import ValidationSettings
from mcparity.validation.solved_case import SolvedCase

MAX_ESS_RATIO = 4  # A run that is still undecided stops at this many times the ESS of a pass.
ESS_PER_CHAIN = 250  # R-hat^2 is about 1 + 2 chains / ESS, so convergence needs over 100.
EXTENSION_SAFETY_FACTOR = 1.07  # For a run that can go on, and need not start again.
EARLY_STOP_BUDGET_RATIO = 3.0  # A run that would need this many budgets stops at an eighth of one.
STORED_DRAWS_PER_ESS = 10  # Thinning to this many draws per ESS needed loses under 3%.
CONCLUSIVE_Z_EXCESS = 1.5  # This far beyond significance, no longer run would undo a difference.
# Steps per chain that outlast an undeclared warm-up. Stan takes 1,000, and few take over 20,000.
HORIZON_STEP_RANGE = (10_000, 50_000)


@dataclass(frozen=True)
class Budget:
    """The limits of one run, and the rule that extends it."""

    solved: SolvedCase
    traits: Traits
    settings: ValidationSettings
    draw_limit: int = MAX_DRAWS  # A further limit, set by the case.

    @property
    def max_stored_draws(self) -> float:
        """Thinning must leave room for the ESS that a pass needs, which heavy tails raise."""
        precision = (thresholds.NOISE_Z / self.settings.tolerance) ** 2
        required_ess = max(
            self.settings.required_ess,
            self.solved.reference.max_relative_variance * precision,
            ESS_PER_CHAIN * self.traits.chains,
        )
        memory_limit = MAX_KEPT_VALUES / 4 / len(self.solved.model.names)
        return min(max(STORED_DRAWS_PER_ESS * required_ess, 200_000), memory_limit)

    @property
    def max_ess(self) -> float:
        """Past a third of the draws that thinning keeps, a longer run may bring no more ESS."""
        return self.max_stored_draws / 3

    @property
    def max_usable_draws(self) -> int:
        """The largest `max_draws` that could be used. A function's run is in memory at once."""
        if self.traits.continues:
            return MAX_DRAWS
        return MAX_KEPT_VALUES // len(self.solved.model.names)

    @property
    def max_draws(self) -> int:
        requested = self.settings.max_draws or self.traits.max_draws
        return min(requested, self.max_usable_draws, self.draw_limit)

    @property
    def max_steps(self) -> int:
        return self.max_draws // self.traits.chains

    @property
    def pilot_steps(self) -> int:
        return max(min(get_pilot_steps(self.traits.chains), self.max_steps), 2)

    def compute_horizon(self, calls_per_draw: float) -> int:
        """Return steps per chain that outlast a warm-up, which is shorter if steps are costly."""
        min_steps, max_steps = HORIZON_STEP_RANGE
        affordable_steps = min(thresholds.INVARIANCE_CALLS / calls_per_draw, self.max_steps)
        return int(max(min(affordable_steps, max_steps), min_steps))

    def run_until_decided(
        self, chains: ChainRunner, first_steps: int, compare: Callable[[], Comparison]
    ) -> Comparison:
        """Extend `chains` from `first_steps` on, and return the last result of `compare`."""

        def assess_run() -> RunAssessment[Comparison]:
            comparison = compare()
            draw_count: float = chains.draw_count * self._compute_growth(comparison, chains)
            is_hopeless = draw_count > EARLY_STOP_BUDGET_RATIO * self.max_draws
            if is_hopeless and not _may_differ(comparison):
                draw_count = self.max_draws / 8
            return comparison, comparison.ess, draw_count

        def list_lengths(step_count: int) -> list[int]:
            return [step_count] * (step_count > chains.step_count)

        return extend_until_sufficient(
            chains, first_steps, self.max_draws, assess_run, list_lengths
        )

    def _compute_growth(self, comparison: Comparison, chains: ChainRunner) -> float:
        """Return how many times longer the run should be. 1 means that it is finished."""
        ess = comparison.ess
        if not ess > 0:  # The chains have not moved.
            return max(8 * thresholds.PILOT_DRAWS / chains.draw_count, 1.0)
        convergence_ess = max(thresholds.RELIABLE_ESS, ESS_PER_CHAIN * chains.chain_count)
        required_ess = max(self.settings.required_ess, convergence_ess)
        if self._differs_conclusively(comparison) and (
            ess < convergence_ess or comparison.convergence.has_converged
        ):
            return compute_growth_factor(convergence_ess, ess)
        if ess >= min(required_ess, self.max_ess):
            return self._compute_final_growth(comparison, MAX_ESS_RATIO * required_ess)
        if chains.can_resume or self.traits.continues:
            return compute_growth_factor(required_ess, ess, EXTENSION_SAFETY_FACTOR)
        return compute_growth_factor(required_ess, ess)

    def _compute_final_growth(self, comparison: Comparison, ess_limit: float) -> float:
        """Return the growth of a run that already has the ESS of a pass."""
        criteria = (self.settings.tolerance, self.traits.approximate)
        ess = comparison.ess
        ess_limit = min(ess_limit, self.max_ess)
        if self.solved.is_reference_too_short(comparison, *criteria):
            return 1.0
        if ess < ess_limit and comparison.is_suspicious and not self.traits.approximate:
            return 1.1 * ess_limit / ess
        if comparison.is_in_agreement(*criteria) and comparison.is_passing(*criteria):
            return 1.0
        is_noisy = (
            ess < self.max_ess
            and not comparison.find_significant_differences(*criteria)
            and comparison.estimate_growth_factor(self.settings.tolerance) > 1
        )
        return 2.0 if ess < ess_limit or is_noisy else 1.0

    def _differs_conclusively(self, comparison: Comparison) -> bool:
        threshold = comparison.significance_threshold + CONCLUSIVE_Z_EXCESS
        differences = comparison.find_significant_differences(
            self.settings.tolerance, self.traits.approximate
        )
        return any(abs(difference.z) > threshold for difference in differences)


def _may_differ(comparison: Comparison) -> bool:
    """Return whether a run that cannot pass in its budget might yet show a difference in it."""
    is_near_suspicion = comparison.max_abs_z > comparison.suspicion_threshold - 1
    return is_near_suspicion and comparison.convergence.is_approximately_mixed
