"""The adapter from a plain function `f(target, start, steps, rng)` to the Sampler protocol."""

import contextlib
import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.heartbeat import get_heartbeat
from mcparity.core.options import Options
from mcparity.models.target import DensityTarget
from mcparity.samplers.adapters.weighted import collect_resampled_draws, has_weights
from mcparity.samplers.faults import validate_shape
from mcparity.samplers.protocol import Meter, Problem


def copy_sampler[T](sampler: T) -> T:
    """Return a shallow copy of `sampler`, so attributes set in one run do not affect others."""
    try:
        return copy.copy(sampler)
    except TypeError:  # A module, or an object of a compiled library.
        return sampler


@dataclass(frozen=True)
class FunctionState:
    problem: Problem
    starts: Floats
    rng: np.random.Generator


class FunctionSampler:
    """Each `advance` calls the function once per chain, always from the same starts."""

    def __init__(self, function: Callable[..., Any], options: Options, warmup: int = 0) -> None:
        self.function = function
        self.options = options
        self.warmup = warmup

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> FunctionState:
        """Return the initial state. A Numba function is compiled by a call of two steps."""
        if hasattr(self.function, "py_func") and problem.density.is_compiled:
            # An error may be due to the short call alone. Any other error recurs in `advance`.
            with problem.meter.compiling(), contextlib.suppress(Exception):
                self._run_chain(
                    replace(problem, meter=Meter()), starts[0], 2, np.random.default_rng(0)
                )
        return FunctionState(problem, starts, rng)

    def advance(self, state: FunctionState, steps: int) -> tuple[Floats, FunctionState]:
        """Return the draws `[chains, steps, dim]`, resampled if the function returns weights."""
        problem = state.problem
        dim = problem.target.dim
        draws = np.empty((len(state.starts), steps, dim))
        positions = []
        log_weights_by_call = []
        # A single chain uses the generator itself, so that a replay can continue its stream.
        chain_rngs = state.rng.spawn(len(draws)) if len(draws) > 1 else [state.rng]
        for chain, rng in enumerate(chain_rngs):
            run_chain = partial(self._run_chain, problem, state.starts[chain], steps, rng)
            result = run_chain()
            if has_weights(result, dim):
                result, chain_positions, log_weights = collect_resampled_draws(
                    result, run_chain, (steps, dim), self.warmup
                )
                positions.append(chain_positions)
                log_weights_by_call += log_weights
            draws[chain] = validate_shape(result, (steps, dim), "(steps, target.dim)")
        problem.meter.log_weights = tuple(log_weights_by_call)
        problem.meter.call_positions = None
        if len(positions) == len(draws):
            problem.meter.call_positions = np.array(positions)
        return draws, state

    def restart(
        self, state: FunctionState, starts: Floats, rng: np.random.Generator
    ) -> FunctionState:
        """Return `state` with new `starts` and `rng`."""
        return replace(state, starts=starts, rng=rng)

    def _run_chain(
        self, problem: Problem, start: Floats, steps: int, rng: np.random.Generator
    ) -> Any:
        """Call the function once, on copies of everything that it could modify."""
        target = problem.target.copy()
        function = problem.density.resolve_kernel(self.function)
        if not hasattr(function, "py_func"):
            function = copy_sampler(function)
        options = copy.deepcopy(self.options)
        with warnings.catch_warnings(), self._monitor_call(target, steps):
            warnings.filterwarnings("ignore", "First-class function type")
            result = function(target, start.copy(), steps, rng, **options)
        problem.meter.collect_counts(target)
        return result

    def _monitor_call(
        self, target: DensityTarget, steps: int
    ) -> contextlib.AbstractContextManager[None]:
        return get_heartbeat().monitor_call(target.call_counts, steps)
