"""The runs of one sampler on one case. Each is made when a check first needs it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Self

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.limits import MAX_DRAWS
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation import thresholds
from mcparity.validation.compare import Comparison
from mcparity.validation.diagnostics.copies import reject_copies_after_warmup
from mcparity.validation.diagnostics.replay import has_no_warmup
from mcparity.validation.runs.budget import Budget
from mcparity.validation.runs.observation import Observation
from mcparity.validation.runs.profile import SamplerProfile, profile_sampler
from mcparity.validation.settings import ValidationSettings, create_rng
from mcparity.validation.solved_case import SolvedCase

MIN_WEIGHTED_CALLS = 16  # Only their spread shows how far a call's rows depend on each other.
UNTRUSTED_REFERENCE_DRAWS = 100_000  # Enough for estimates, where no length could decide a run.


@dataclass
class SamplerRuns:
    """A sampler on a case, with its profile, its pilot run and the means to make further runs."""

    solved: SolvedCase
    sampler: SamplerAdapter
    settings: ValidationSettings
    get_problem: Callable[[], Problem]  # Lazy, since the search for modes calls a user's density.
    common_start: Floats | None = None  # For every chain, in place of dispersed starts.
    known_profile: SamplerProfile | None = None

    @property
    def problem(self) -> Problem:
        return self.get_problem()

    @property
    def max_calls(self) -> int:
        """The density calls that one call of the sampler may make."""
        return self.problem.target.max_calls

    @property
    def draw_limit(self) -> int:
        """The limit that the case sets on the draws of a run."""
        return MAX_DRAWS

    def create_rng(self, purpose: str) -> np.random.Generator:
        case = self.solved.case
        return create_rng(self.settings.seed, case.name, case.model.names, purpose)

    def scale_step_size(self, factor: float) -> Self:
        """Return new runs with `target.scale` multiplied by `factor`, and a limit on each call."""
        get_problem = cache(lambda: self.problem.create_variant(factor, thresholds.KERNEL_CALLS))
        return replace(self, get_problem=get_problem, known_profile=None)

    def start_chains(self, purpose: str, chain_count: int = 0) -> ChainRunner:
        """Prepare the sampler, on a meter and a random stream of its own."""
        problem = self.problem
        return ChainRunner(
            problem.create_variant(problem.scale_factor, self.max_calls),
            self.sampler,
            self.create_rng(purpose),
            chain_count or self.budget.traits.chains,
            self.common_start,
            Budget(self.solved, self.sampler.traits, self.settings).max_stored_draws,
            reject_copies_after_warmup,
            self.solved.compute_log_density,
        )

    @cached_property
    def _shares_chains(self) -> bool:
        """Whether probes may use the main run's chains. A user's `restart` may change its state."""
        return bool(self.sampler.built_in_name) or not self.sampler.can_restart

    @cached_property
    def probe_chains(self) -> ChainRunner:
        """The prepared sampler that short calls restart."""
        purpose = "run" if self._shares_chains else "probe"
        return self.start_chains(purpose, self.sampler.traits.chains)

    @cached_property
    def chains(self) -> ChainRunner:
        """The main run."""
        return self.probe_chains if self._shares_chains else self.start_chains("run")

    @property
    def points(self) -> Floats:
        """The main run's draws after warm-up, as `[dim, k]`."""
        return self.chains.get_draws(thresholds.WARMUP_SHARE).flat_points

    @cached_property
    def invariance_chains(self) -> ChainRunner | None:
        """The sampler that the invariance test restarts, or None if it cannot be made to move."""
        return self.probe_chains

    def get_invariance_calls(self, default: int) -> int:
        """Return the density calls for a batch of an invariance test that asks for `default`."""
        return default

    @cached_property
    def profile(self) -> SamplerProfile:
        rng = self.create_rng("profile")
        return self.known_profile or profile_sampler(self.probe_chains, self.solved, rng)

    @cached_property
    def budget(self) -> Budget:
        traits = self.sampler.traits
        draw_limit = self.draw_limit
        if self.profile.is_weighted:
            traits = replace(traits, chains=max(traits.chains, MIN_WEIGHTED_CALLS))
        if self.solved.reference.defect:
            draw_limit = UNTRUSTED_REFERENCE_DRAWS
        return Budget(self.solved, traits, self.settings, draw_limit)

    @property
    def horizon(self) -> int:
        """Steps per chain that outlast an undeclared warm-up."""
        return self.budget.compute_horizon(self.profile.calls_per_draw)

    def is_time_homogeneous(self, step_count: int = 0) -> bool:
        """Return whether it is one Markov kernel for `step_count` steps, and over the horizon."""
        return self.profile.is_markov and self._has_no_warmup(max(step_count, self.horizon))

    @cached_property
    def _has_no_warmup(self) -> Callable[[int], bool]:
        """The long replay, which is made once for each number of steps."""
        chains = self.probe_chains
        points = self.solved.reference_points
        rng = self.create_rng("warm-up")
        return cache(partial(has_no_warmup, chains, points, rng=rng))

    def make_first_draws(self) -> None:
        """Make the pilot run, which raises a Fault for invalid draws."""
        _ = self.pilot

    @cached_property
    def pilot(self) -> Comparison:
        """The comparison of the main run's first draws."""
        step_count = self.budget.pilot_steps
        if self.chains.step_count < step_count:
            self.chains.extend_chains(step_count)
        return self.compare_chains(self.chains)

    def compare_chains(self, chains: ChainRunner) -> Comparison:
        return self.solved.compare_draws(chains.get_draws(thresholds.WARMUP_SHARE))

    def run_until_decided(
        self, chains: ChainRunner, first_steps: int, compare: Callable[[], Comparison] | None = None
    ) -> Observation:
        """Extend `chains` until they agree, differ, or exhaust the budget."""
        compare = compare or (lambda: self.compare_chains(chains))
        return Observation.from_chains(
            chains, self.budget.run_until_decided(chains, first_steps, compare)
        )
