"""The runs of a sampler on a kernel case, whose density calls are limited."""

from dataclasses import dataclass
from functools import cached_property

from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds
from mcparity.validation.runs.sampler_runs import SamplerRuns
from mcparity.validation.runs.step_sizes import (
    STEP_DECREASE_FACTORS,
    ScaleTrial,
    select_other_scales,
)

COMPILED_CALL_FACTOR = 5  # In the invariance test, for long trajectories in compiled code.


@dataclass
class KernelRuns(SamplerRuns):
    """A sampler on a kernel case, where the invariance test takes the place of a long run."""

    call_factor: int = 1  # It multiplies the case's limit on density calls.

    @property
    def is_compiled(self) -> bool:
        """Whether Numba compiles both the sampler and the density."""
        return self.sampler.is_compiled and self.problem.density.is_compiled

    @property
    def max_calls(self) -> int:
        return self.call_factor * thresholds.KERNEL_CALLS

    @property
    def draw_limit(self) -> int:
        return int(self.max_calls / self.profile.calls_per_draw)

    def make_first_draws(self) -> None:
        """Make no pilot run, since most samplers need no long run here."""

    def get_invariance_calls(self, default: int) -> int:
        """Return the full number, even for a first test, since no long run may follow it."""
        if self.is_compiled and self.profile.gradient_calls:
            return COMPILED_CALL_FACTOR * thresholds.INVARIANCE_CALLS
        return thresholds.INVARIANCE_CALLS

    @cached_property
    def invariance_chains(self) -> ChainRunner | None:
        """The sampler at the largest scale, up to its own, at which it moves enough to test."""
        for runs in (self, *map(self.scale_step_size, STEP_DECREASE_FACTORS)):
            if runs.trial.move_rate > thresholds.MIN_MOVE_RATE:
                return runs.probe_chains
        return None

    @cached_property
    def trial(self) -> ScaleTrial:
        return ScaleTrial.from_runs(self)

    @cached_property
    def other_scales(self) -> list[float]:
        """The further multiples of `target.scale` at which an integrator is tested."""
        return select_other_scales(self, self.trial)
