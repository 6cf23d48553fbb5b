"""Multiples of `target.scale` at which a kernel's transitions can be tested."""

import contextlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcparity.core.draws import Draws
from mcparity.models.target import CallLimitError
from mcparity.samplers.faults import Fault, inspect_draws
from mcparity.validation.diagnostics.movement import has_any_move
from mcparity.validation.runs.sampler_runs import SamplerRuns
from mcparity.validation.thresholds import MIN_MOVE_RATE, SHORT_CALL_STEPS, TRIAL_CHAINS

STEP_DECREASE_FACTORS = (1 / 4, 1 / 16, 1 / 64)
STEP_INCREASE_FACTORS = (2.0, 3.0, 4.0)
SMALL_STEP_MOVE_RATE = 0.7  # Above it, steps are too small to show an integrator's errors.


@dataclass(frozen=True)
class ScaleTrial:
    """Short chains on the same starts and seed at every scale."""

    draws: Draws
    move_rate: float

    @classmethod
    def from_runs(cls, runs: SamplerRuns) -> Self:
        rng = runs.create_rng("trial")
        starts = runs.solved.draw_exact_starts(TRIAL_CHAINS, rng)
        draws = runs.probe_chains.run_from_starts(starts, SHORT_CALL_STEPS, rng)
        return cls(draws, inspect_draws(draws, runs.solved.model.bounds).acceptance_rate)


def is_moving_at_smallest_scale(runs: SamplerRuns) -> bool:
    """Return whether the sampler moves once `target.scale` is much smaller."""
    scaled = runs.scale_step_size(STEP_DECREASE_FACTORS[-1])
    with contextlib.suppress(Fault, CallLimitError):
        return has_any_move(scaled.probe_chains, runs.solved, runs.create_rng("smallest scale"))
    return False


def select_other_scales(runs: SamplerRuns, default: ScaleTrial) -> list[float]:
    """Return a large and a small factor, for an integrator that seldom rejects.

    Its errors can cancel at one step size, and a small one hides most of them. `default` is the
    trial at the scale of `runs`.
    """
    if default.move_rate <= SMALL_STEP_MOVE_RATE:
        return []
    large_factors: list[float] = []
    for factor in STEP_INCREASE_FACTORS:
        try:
            trial = ScaleTrial.from_runs(runs.scale_step_size(factor))
        except CallLimitError:
            break
        except Fault:  # The checks at that scale report it.
            large_factors.append(factor)
            break
        if np.array_equal(trial.draws.values, default.draws.values):
            return []  # It does not use `target.scale`.
        if trial.move_rate > MIN_MOVE_RATE:
            large_factors.append(factor)
        if trial.move_rate < SMALL_STEP_MOVE_RATE:
            break
    return [*large_factors[-1:], STEP_DECREASE_FACTORS[0]]
