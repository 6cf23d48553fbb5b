"""Time one run of a sampler: its effective draws per second and per gradient, and its error."""

import contextlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.draws import Draws
from mcparity.core.heartbeat import get_heartbeat
from mcparity.core.threads import map_in_threads
from mcparity.models.group.model import GroupModel
from mcparity.models.model import Case, Model
from mcparity.models.protocols import evaluate_quantities, get_parameter_names
from mcparity.samplers.faults import Fault
from mcparity.samplers.protocol import Cost, Problem
from mcparity.samplers.runner import ChainRunner
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation.diagnostics.copies import reject_copies_after_warmup
from mcparity.validation.records import NAN, Finding, Marginal, RunVerdict
from mcparity.validation.reference.reference import reorder_dependent_rows
from mcparity.validation.statistics.convergence import compute_min_ess
from mcparity.validation.statistics.squared_bias import (
    compute_squared_bias,
    count_draws_to_low_bias,
)
from mcparity.validation.thresholds import WARMUP_SHARE

_MAX_STORED_DRAWS = 4_000_000  # Draws, and fewer above four dimensions.
_STORED_DRAWS_PER_ESS = 4  # Thinning to this many draws per ESS loses a few percent of it.
_ERROR_POINT_COUNT = 24
_MIN_STEPS = 50


@dataclass(frozen=True)
class Timing:
    ess: float  # The smaller of bulk and tail, on the worst parameter.
    draws: int
    cost: Cost
    # The worst parameter's error in its running mean, in sds, against seconds since the start.
    seconds: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    # b^2 against one chain's gradient calls after warm-up, and the calls until it stays low.
    gradients: list[float] = field(default_factory=list)
    squared_biases: list[float] = field(default_factory=list)
    gradients_to_low_bias: float = NAN

    @property
    def ess_per_second(self) -> float:
        return self.ess / self.cost.seconds

    @property
    def ess_per_density_call(self) -> float:
        return self.ess / (self.cost.density_calls or NAN)

    @property
    def ess_per_gradient(self) -> float:
        return self.ess / (self.cost.gradient_calls or NAN)


@dataclass(frozen=True, kw_only=True)
class BenchRun(RunVerdict):
    """A sampler on a case in a benchmark. It is timed and ranked only if it passes."""

    tolerance: float
    ess_per_second: float = NAN  # These three are medians over the repeats.
    ess_per_gradient: float = NAN
    gradients_to_low_bias: float = NAN
    timings: list[Timing] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    rates_by_size: list[float] = field(default_factory=list)
    of_baseline: float = NAN  # Its ESS per call over a baseline's, for the kind that fell most.

    @property
    def lowest_ess_per_second(self) -> float:
        return min((timing.ess_per_second for timing in self.timings), default=NAN)

    @property
    def highest_ess_per_second(self) -> float:
        return max((timing.ess_per_second for timing in self.timings), default=NAN)

    @property
    def ess_per_density_call(self) -> float:
        return compute_median(timing.ess_per_density_call for timing in self.timings)

    def compute_median_cost(self, name: str) -> float:
        return compute_median(getattr(timing.cost, name) for timing in self.timings)


def compute_median(values: Iterable[float]) -> float:
    """Return the median. NaN sorts highest, since it marks a target that a run did not reach."""
    ordered = sorted(values, key=lambda value: (math.isnan(value), value))
    if not ordered:
        return NAN
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[~middle]) / 2


def time_run(
    case: Case,
    sampler: SamplerAdapter,
    draws: float,
    rng: np.random.Generator,
    marginals: dict[str, Marginal] | None = None,
) -> Timing | Finding:
    """Time a run of about `draws` draws. With `marginals`, also compute its error curves."""
    model = case.model
    names = get_parameter_names(case.model)
    get_heartbeat().task_label = sampler.name
    if isinstance(model, GroupModel):  # Its cached approximation is part of the warm-up.
        model = replace(model)
    problem = replace(Problem.from_model(model), is_timed=True)
    max_stored_draws = _MAX_STORED_DRAWS * min(1, 4 / len(model.names))
    try:
        chains = ChainRunner(
            problem,
            sampler.apply_case_defaults(case),
            rng,
            None,
            None,
            max_stored_draws,
            reject_copies_after_warmup,
        )
        steps = max(int(draws / chains.chain_count), _MIN_STEPS)
        warmup_counts = 0, chains.cost.gradient_calls
        unthinned = chains.extend_chains(
            min(steps, max(int(max_stored_draws / chains.chain_count), 1))
        ).get_draws()
        if steps > chains.step_count:
            chains.extend_chains(steps)
    except Fault as fault:
        return Finding.from_fault(fault)
    values = evaluate_quantities(model, chains.get_draws(WARMUP_SHARE).points)[: len(names)]
    unthinned_values = evaluate_quantities(model, unthinned.points)[: len(names)]
    # Where thinning would cap the ESS, that of the first draws is scaled up to the whole run.
    ess = _estimate_min_ess(model, unthinned)
    if chains.step_count > unthinned.step_count:
        extrapolated_ess = ess * chains.step_count / unthinned.step_count
        if extrapolated_ess > max_stored_draws / _STORED_DRAWS_PER_ESS:
            ess = extrapolated_ess
        else:
            ess = _estimate_min_ess(model, chains.get_draws())
    timing = Timing(ess, chains.draw_count, chains.cost)
    if marginals is None:
        return timing
    indices = [i for i, name in enumerate(names) if name in marginals]
    references = [marginals[names[i]] for i in indices]
    timing = _add_error_curve(timing, values[indices], references)
    if not (
        timing.cost.gradient_calls and all(reference.sd_of_square > 0 for reference in references)
    ):
        return timing
    biases = compute_squared_bias(unthinned_values[indices], references)
    gradients_per_draw = _measure_gradients_per_draw(chains, warmup_counts)
    lengths = _select_checkpoints(len(biases))
    return replace(
        timing,
        gradients=(gradients_per_draw * lengths).tolist(),
        squared_biases=biases[lengths - 1].tolist(),
        gradients_to_low_bias=gradients_per_draw * count_draws_to_low_bias(biases),
    )


def _estimate_min_ess(model: Model, draws: Draws) -> float:
    """Return the worst parameter's ESS after warm-up, with dependent rows counted as such."""
    draws = reorder_dependent_rows(draws[:, int(WARMUP_SHARE * draws.step_count) :])
    values = evaluate_quantities(model, draws.points)[: len(get_parameter_names(model))]
    return float(np.nanmin(list(map_in_threads(compute_min_ess, values))))


def _select_checkpoints(steps: int) -> Ints:
    return np.geomspace(min(10, steps), steps, _ERROR_POINT_COUNT).astype(np.int64)


def _add_error_curve(timing: Timing, values: Floats, references: list[Marginal]) -> Timing:
    means, sds = np.array([(marginal.mean, marginal.sd) for marginal in references]).T[:, :, None]
    cost = timing.cost
    lengths = _select_checkpoints(values.shape[2])
    running_means = values.mean(axis=1).cumsum(axis=1)[:, lengths - 1] / lengths
    errors = np.max(np.abs(running_means - means) / sds, axis=0)
    seconds = cost.warmup_seconds + cost.sampling_seconds * lengths / values.shape[2]
    return replace(timing, seconds=seconds.tolist(), errors=errors.tolist())


def _measure_gradients_per_draw(chains: ChainRunner, warmup_counts: tuple[int, int]) -> float:
    """Return the gradient calls per draw after warm-up.

    `warmup_counts` holds the draws and gradient calls of warm-up. For a sampler that warms up in
    every call, a short extra run measures them.
    """
    draws = chains.draw_count
    calls = chains.cost.gradient_calls
    if not chains.traits.continues:
        with contextlib.suppress(Fault):  # It may need longer calls.
            chains.extend_chains(max(chains.step_count // 20, 1))
            warmup_counts = chains.draw_count, chains.cost.gradient_calls
    return (calls - warmup_counts[1]) / (draws - warmup_counts[0])
