"""`ChainRunner`, which starts and extends chains, and stores a bounded number of draws."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.compilation import detect_compilation
from mcparity.core.draws import CALL_POSITION, Draws
from mcparity.core.errors import InputError
from mcparity.core.heartbeat import get_heartbeat
from mcparity.samplers.faults import MoveStatistics, inspect_draws
from mcparity.samplers.protocol import Cost, Problem
from mcparity.samplers.sampler_adapter import AdapterState, SamplerAdapter

# Larger chunks would each need newly mapped memory, which takes as long as a cheap sampler does.
_VALUES_PER_ADVANCE = 2**21
_MIN_CHUNK_STEPS = 256


def get_default_burn_in(steps: int) -> int:
    """Return the default number of burn-in steps for a chain of `steps` draws."""
    return max(200, steps // 10)


class ChainRunner:
    """One prepared sampler, and the draws that it has produced so far.

    The constructor runs the sampler's warm-up.

    Parameters
    ----------
    problem
        The posterior to sample.
    sampler
        The sampler to run.
    rng
        The source of the default starts and of the sampler's randomness.
    chain_count
        The number of chains. The default is `sampler.traits.chains`.
    starts
        One point, or one per chain, `[chains, dim]`. By default they are drawn around the modes.
    max_kept_draws
        The number of stored draws, over all chains, above which the chains are thinned.
    check_draws
        Called with the first chunk of each extension, before thinning.
    compute_log_density
        Evaluated on the stored draws, so that no draw's log density is computed twice.

    Raises
    ------
    InputError
        If a point of `starts` is outside the support.
    """

    def __init__(
        self,
        problem: Problem,
        sampler: SamplerAdapter,
        rng: np.random.Generator,
        chain_count: int | None = None,
        starts: Floats | None = None,
        max_kept_draws: float = math.inf,
        check_draws: Callable[[Draws], None] | None = None,
        compute_log_density: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self.problem = problem
        self.sampler = sampler
        self.traits = sampler.traits
        self.chain_count = chain_count or self.traits.chains
        self.max_kept_draws = max_kept_draws
        self.can_resume = False  # Whether a restart from the last draws continues the chains.
        self._check_draws = check_draws
        self._compute_log_density = compute_log_density
        self._rng = rng
        self._stride = 1
        self._thinning_rng = np.random.default_rng(0)
        meter = problem.meter
        if starts is None:
            starts = problem.modes.draw_starts(self.chain_count, rng)
        elif not np.isfinite(problem.density(starts.T)).all():
            raise InputError("A start lies outside the support. Move it inside the priors' bounds.")
        self.starts = np.resize(starts, (self.chain_count, problem.target.dim))
        get_heartbeat().set_status("warming up")
        start_time = meter.read_clock()
        with detect_compilation(meter):
            self._state = sampler.prepare(problem, self.starts, rng)
        warmup_seconds = meter.search_seconds + meter.read_clock() - start_time
        self._warmup_cost = Cost(
            meter.compile_seconds, warmup_seconds, 0.0, meter.density_calls, meter.gradient_calls
        )
        self._last_draws = self.starts
        self._reset_draws()

    def _reset_draws(self) -> None:
        self._kept_segments: list[Draws] = []
        self.log_weights: tuple[Floats, ...] = ()  # One array per call, if draws were resampled.
        self.step_count = 0
        self.divergences = 0
        self.cost = self._warmup_cost
        self.move_statistics = MoveStatistics(
            0, np.zeros(self.chain_count), np.zeros(self.chain_count)
        )

    @property
    def draw_count(self) -> int:
        """The number of draws over all chains, before thinning."""
        return self.chain_count * self.step_count

    @property
    def calls_per_draw(self) -> float:
        """The mean number of density calls per draw, and at least 1."""
        return max(self.cost.density_calls / self.draw_count, 1.0)

    def get_draws(self, burn_in_fraction: float = 0.0) -> Draws:
        """Return the stored draws, without the first `burn_in_fraction` of each chain."""
        if len(self._kept_segments) > 1:
            draws = Draws.from_segments(self._kept_segments)
        else:
            draws = self._kept_segments[0]
        return draws[:, int(burn_in_fraction * draws.step_count) :]

    def extend_chains(self, steps: int) -> "ChainRunner":
        """Extend each chain to a total of `steps`. A sampler that cannot continue starts over."""
        if self.can_resume:
            self._state = self.sampler.restart(self._state, self._last_draws, self._rng)
        elif not self.traits.continues:
            self._reset_draws()
        new_draw_count = self.chain_count * (steps - self.step_count)
        get_heartbeat().set_status(f"making {new_draw_count:,} draws", new_draw_count)
        self._update_stride(steps)
        chunk_steps = self._compute_chunk_steps(steps)
        initial_step_count = self.step_count
        while self.step_count < steps:
            length = min(chunk_steps, steps - self.step_count)
            draws = self._sample_chunk(length)
            self.move_statistics += inspect_draws(draws, self.problem.transform.bounds)
            if self.step_count == 0:
                self.first_draws = Draws(draws.names, draws.values[:, :1].copy())
            if self._check_draws and self.step_count == initial_step_count:
                self._check_draws(draws)
            self._store_chunk(draws)
            self.step_count += length
        get_heartbeat().seconds_per_draw = self.cost.sampling_seconds / self.draw_count
        get_heartbeat().set_status("checking the draws")
        return self

    def _update_stride(self, steps: int) -> None:
        """Set the thinning stride for chains of `steps`, and thin the stored draws to match."""
        stride = 2 ** math.ceil(math.log2(max(steps * self.chain_count / self.max_kept_draws, 1)))
        if stride > self._stride:
            self._kept_segments = [
                segment.thin_chains(stride // self._stride, self._thinning_rng)
                for segment in self._kept_segments
            ]
        self._stride = stride

    def _compute_chunk_steps(self, steps: int) -> int:
        """Return the number of steps per `advance` call, for chains of `steps`."""
        if not self.traits.continues or self.max_kept_draws == math.inf:
            return steps
        min_chunk_values = self.chain_count * self.problem.target.dim * _MIN_CHUNK_STEPS
        chunk_steps = _MIN_CHUNK_STEPS * max(1, _VALUES_PER_ADVANCE // min_chunk_values)
        return self._stride * math.ceil(chunk_steps / self._stride)

    def _sample_chunk(self, steps: int) -> Draws:
        """Advance the chains by `steps`, and record the cost, log weights and divergences."""
        meter = self.problem.meter
        snapshot = replace(meter)
        start_time = meter.read_clock()
        draws, self._state = self._advance_sampler(self._state, steps)
        compile_seconds = meter.compile_seconds - snapshot.compile_seconds
        self.cost = Cost(
            self.cost.compile_seconds + compile_seconds,
            self.cost.warmup_seconds,
            self.cost.sampling_seconds + meter.read_clock() - start_time,
            self.cost.density_calls + meter.density_calls - snapshot.density_calls,
            self.cost.gradient_calls + meter.gradient_calls - snapshot.gradient_calls,
        )
        self.log_weights = meter.log_weights
        self.divergences += meter.divergences - snapshot.divergences
        return draws

    def _store_chunk(self, draws: Draws) -> None:
        segment = draws.thin_chains(self._stride, self._thinning_rng)
        self._last_draws = draws.values[:, -1].copy()
        if self._compute_log_density:
            segment = replace(segment, log_density=self._compute_log_density(segment.points))
        self._kept_segments.append(segment)

    def run_from_starts(
        self, starts: Floats, steps: int, rng: np.random.Generator, skipped_steps: int = 0
    ) -> Draws:
        """Run the tuned sampler on new chains from `starts[chains, dim]`.

        Return the `steps` draws that follow the first `skipped_steps`.
        """
        heartbeat = get_heartbeat()
        heartbeat.set_status("testing its transitions", len(starts) * (skipped_steps + steps))
        seconds_per_draw = heartbeat.seconds_per_draw
        state = self.sampler.restart(self._state, starts, rng)
        if skipped_steps and self.traits.continues:
            lengths = [skipped_steps, steps]
        else:
            lengths = [skipped_steps + steps]
        for length in lengths:
            draws, state = self._advance_sampler(state, length)
            inspect_draws(draws, self.problem.transform.bounds)
        # The overhead of short calls overstates the time that a long run will take.
        heartbeat.seconds_per_draw = float(np.fmin(seconds_per_draw, heartbeat.seconds_per_draw))
        return draws[:, -steps:]

    def _advance_sampler(self, state: AdapterState, steps: int) -> tuple[Draws, AdapterState]:
        meter = self.problem.meter
        with detect_compilation(meter):
            values, state = self.sampler.advance(state, steps)
        statistics = {name: array[:, -steps:] for name, array in (meter.statistics or {}).items()}
        if meter.call_positions is not None:
            statistics[CALL_POSITION] = meter.call_positions[:, -steps:]
        return Draws(self.problem.target.names, values, statistics=statistics), state
