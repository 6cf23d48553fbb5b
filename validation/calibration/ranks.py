"""Simulation-based calibration (Talts et al. 2018), which needs no reference.

Draw parameters from the prior and data from them. Among a correct sampler's draws, the true
value's rank is then uniform. The log-likelihood is ranked too (Modrák et al. 2023), since a
sampler that returns the prior gets every parameter's rank right.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError
from mcparity.models.model import Case, Model
from mcparity.models.protocols import Generative, get_trusted_density
from mcparity.samplers.faults import Fault
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation import thresholds
from mcparity.validation.diagnostics.copies import reject_copies_after_warmup
from mcparity.validation.records import Cause, Finding
from mcparity.validation.run_length import (
    RunAssessment,
    compute_growth_factor,
    extend_until_sufficient,
)
from mcparity.validation.settings import create_rng
from mcparity.validation.statistics.convergence import compute_mean_ess
from mcparity.validation.thresholds import CALIBRATION_ESS

CALIBRATION_INVARIANCE_STEPS = 1000  # From the true parameters, where a simulation falls short.

_CHAIN_COUNT = 4
_INITIAL_STEP_COUNT = 250


@dataclass(frozen=True)
class RankBatch:
    """A batch of simulations, or the fault that ended it."""

    ranks: list[Ints]  # Per simulation: each parameter's rank, then the log-likelihood's.
    # Per simulation below the target ESS: the true values, and the first and last draw of a chain
    # that starts at them, as `[3, dim]` in posterior sds.
    low_ess_probes: list[Floats] = field(default_factory=list)
    fault: Finding | None = None


def resimulate_case(case: Case, rng: np.random.Generator) -> tuple[Floats, Model]:
    """Return parameters drawn from the prior, and the model with data simulated from them."""
    if not isinstance(case.model, Generative):
        raise InputError(f"{case.model_name} has no data to simulate. Use validate for it.")
    return case.model.simulate_from_prior(rng)


def simulate_ranks(case: Case, sampler: SamplerAdapter, seed: int, indices: range) -> RankBatch:
    """Run the simulations with these `indices`. Each has its own seed, whatever its batch."""
    ranks = []
    low_ess_probes = []
    chain_count = _CHAIN_COUNT
    if sampler.traits.is_ensemble:
        chain_count = sampler.traits.chains
    elif sampler.traits.warmup:  # Every chain incurs the cost of the warm-up.
        chain_count = _CHAIN_COUNT // 2
    for index in indices:
        rng = create_rng(seed, "calibrate", case.name, case.model.names, index)
        true_point, model = resimulate_case(case, rng)
        try:
            problem = Problem.from_model(model)
            max_stored_draws = 40 * CALIBRATION_ESS
            chains = ChainRunner(
                problem,
                sampler,
                rng,
                chain_count,
                None,
                max_stored_draws,
                reject_copies_after_warmup,
            )
            values, has_low_ess = _sample_thinned_draws(chains, model, rng)
            if has_low_ess:
                low_ess_probes.append(_run_from_true_values(chains, true_point, rng))
        except Fault as fault:
            reason = f"In simulation {index + 1}: {fault.reason}"
            return RankBatch([], fault=replace(Finding.from_fault(fault), reason=reason))
        except InputError as error:  # A back end that cannot run, or options that do not fit.
            if not sampler.is_back_end:
                raise
            return RankBatch([], fault=Finding(Cause.SKIPPED, str(error)))
        true_values = _append_log_likelihood(model, true_point[:, None])
        tie_offsets = rng.integers(np.sum(values == true_values, axis=1) + 1)
        ranks.append(np.sum(values < true_values, axis=1) + tie_offsets)
    return RankBatch(ranks, low_ess_probes)


def _append_log_likelihood(model: Model, points: Floats) -> Floats:
    return np.concatenate([points, get_trusted_density(model, "likelihood")(points)[None]])


def _sample_thinned_draws(
    chains: ChainRunner, model: Model, rng: np.random.Generator
) -> tuple[Floats, bool]:
    """Return nearly independent draws of each quantity, and whether the ESS is below target."""

    def assess_run() -> RunAssessment[tuple[Floats, float]]:
        with np.errstate(all="ignore"):
            values = _append_log_likelihood(model, chains.get_draws(thresholds.WARMUP_SHARE).points)
            varying = values[:-1]
            if np.ptp(values[-1]) > 0:  # A constant log-likelihood has no ESS.
                varying = values
            ess = float(np.nan_to_num(np.min([compute_mean_ess(row) for row in varying])))
        return (values, ess), ess, chains.draw_count * compute_growth_factor(CALIBRATION_ESS, ess)

    values, ess = extend_until_sufficient(
        chains, _INITIAL_STEP_COUNT, thresholds.CALIBRATION_MAX_DRAWS, assess_run
    )
    flat_values = values.reshape(len(values), -1)
    draw_count = thresholds.CALIBRATION_DRAWS
    # The positions are jittered, since evenly spaced ones could alias with a periodic error.
    strata = np.arange(draw_count) + rng.uniform(0.4, 0.6, draw_count)
    positions = strata * flat_values.shape[1] / draw_count
    return flat_values[:, positions.astype(int)], ess < CALIBRATION_ESS


def _run_from_true_values(
    chains: ChainRunner, true_point: Floats, rng: np.random.Generator
) -> Floats:
    """Return `true_point`, and the first and last draw of a chain from it, in posterior sds.

    `true_point` is an exact posterior draw, so a correct chain is stationary however slowly it
    mixes.
    """
    points = np.tile(true_point, (3, 1)) * [[1], [np.nan], [np.nan]]
    if chains.sampler.can_restart and not chains.traits.is_ensemble:
        draws = chains.run_from_starts(true_point[None], CALIBRATION_INVARIANCE_STEPS, rng)
        points[1:] = draws.values[0, [0, -1]]
    modes = chains.problem.modes
    return np.asarray(((points - modes.centre) / modes.scale).clip(-3, 3))
