"""The Sampler protocol, and the Problem that a sampler is given."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from mcparity.core.arrays import Floats, create_infinite_bounds
from mcparity.core.compilation import detect_compilation, mark_compilation, run_compiler
from mcparity.core.errors import InputError
from mcparity.core.limits import MAX_CHAINS, MAX_DRAWS, MAX_WARMUP
from mcparity.core.options import require_count
from mcparity.models import target_overloads  # noqa: F401
from mcparity.models.density import BatchDensity
from mcparity.models.initialization import find_model_modes
from mcparity.models.jax_density import JaxDensity
from mcparity.models.model import Model
from mcparity.models.modes import Modes
from mcparity.models.protocols import HasPymc, get_pymc_graph
from mcparity.models.target import (
    DENSITY_CALLS,
    GRADIENT_CALLS,
    TERM_CALLS,
    CallLimitError,
    DensityTarget,
)
from mcparity.models.transform import Transform
from mcparity.models.unconstrained import unconstrain_density

if TYPE_CHECKING:
    import pymc as pm

    from mcparity.models.adapters.pymc.graph import PymcGraph

_COMPILATION_LOCK = threading.RLock()  # Not a field, since a Meter is copied and pickled.


@dataclass
class Meter:
    """Call counts and timings that only the sampler can report. Using it is optional."""

    density_calls: int = 0  # Those that also give the gradient or only one term count too.
    gradient_calls: int = 0
    term_calls: int = 0  # Of the prior or the likelihood alone.
    divergences: int = 0
    has_read_data: bool = False  # Whether the sampler read `target.data` or the PyMC model.
    log_weights: tuple[Floats, ...] = ()  # Of each call behind the last draws, if they had any.
    call_positions: Floats | None = None  # Of the last draws, if they were resampled by weight.
    statistics: dict[str, Floats] | None = None  # Of the last draws. None if not requested.
    compile_seconds: float = 0.0
    search_seconds: float = 0.0  # For the modes. It counts as warm-up.
    overhead_seconds: float = 0.0  # An adapter's work, and a program's start-up.
    _compile_depth: int = 0
    _compile_start: float = 0.0

    def count_gradients(self, call_count: int) -> None:
        """Record `call_count` gradient evaluations, each of which is also a density call."""
        self.density_calls += call_count
        self.gradient_calls += call_count

    def collect_counts(self, target: DensityTarget) -> None:
        """Add `target`'s call counts to this meter, and reset them."""
        # The sampler may have caught the CallLimitError that the target raised.
        if target.call_counts[DENSITY_CALLS] > target.max_calls:
            raise CallLimitError
        self.density_calls += int(target.call_counts[DENSITY_CALLS])
        self.gradient_calls += int(target.call_counts[GRADIENT_CALLS])
        self.term_calls += int(target.call_counts[TERM_CALLS])
        self.has_read_data |= target.data_was_read
        target.call_counts[:] = 0

    def read_clock(self) -> float:
        """Return a time in seconds that excludes compilation and overhead."""
        with _COMPILATION_LOCK:
            now = time.perf_counter()
            if self._compile_depth:
                now = self._compile_start
            return now - self.compile_seconds - self.overhead_seconds

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Count the time inside as compilation, and so as neither warm-up nor sampling."""
        self.start_compilation()
        try:
            yield
        finally:
            self.end_compilation()

    def start_compilation(self) -> None:
        """Stop the clock. Nested and concurrent compilations count once."""
        with _COMPILATION_LOCK:
            if not self._compile_depth:
                self._compile_start = time.perf_counter()
            self._compile_depth += 1

    def end_compilation(self) -> None:
        """Restart the clock, unless another compilation is in progress."""
        with _COMPILATION_LOCK:
            self._compile_depth -= 1
            if not self._compile_depth:
                self.compile_seconds += time.perf_counter() - self._compile_start

    @contextmanager
    def exclude_overhead(self) -> Iterator[None]:
        """Exclude the block from the sampler's time, as an adapter's parsing or conversion."""
        start = self.read_clock()
        try:
            yield
        finally:
            self.overhead_seconds += self.read_clock() - start

    def exclude_mode_search(self) -> None:
        """Exclude the mode search from warm-up, for a library that does not use its curvature."""
        self.search_seconds = 0.0


@dataclass(frozen=True)
class Cost:
    compile_seconds: float = math.nan
    warmup_seconds: float = math.nan
    sampling_seconds: float = math.nan
    density_calls: int = 0  # 0 where the sampler does not count them.
    gradient_calls: int = 0

    @property
    def seconds(self) -> float:
        return self.warmup_seconds + self.sampling_seconds


@dataclass(frozen=True)
class Problem:
    """One posterior, as a sampler sees it. Each run gets its own."""

    model: Model  # For back ends. A user's sampler needs only what follows.
    target: DensityTarget
    density: BatchDensity  # The target's density, over a batch of points.
    transform: Transform
    modes: Modes
    meter: Meter
    is_timed: bool = False  # Then back ends may use fast math, which is not reproducible.
    scale_factor: float = 1.0  # `target.scale` is this many times the default.

    @classmethod
    def from_model(cls, model: Model, extra_modes: Sequence[Floats] = ()) -> "Problem":
        """Build the problem. `extra_modes` are from a longer search, on the unconstrained scale."""
        density = model.get_density()
        # The first gradient call builds the gradient, which is compilation.
        density = replace(density, make_gradient=partial(run_compiler, density.make_gradient))
        search_meter = Meter()
        start = search_meter.read_clock()
        with detect_compilation(search_meter):
            modes = find_model_modes(model, density).extend_search(extra_modes)
        return cls.from_modes(model, modes, Meter(search_seconds=search_meter.read_clock() - start))

    @classmethod
    def from_modes(cls, model: Model, modes: Modes, meter: Meter) -> "Problem":
        target = _create_target(
            model, modes, _TimedJaxDensity(model, modes.centre), 1.0, sys.maxsize
        )
        return cls(model, target, modes.density, modes.transform, modes, meter)

    def create_variant(self, scale_factor: float, max_calls: int) -> "Problem":
        """Return a copy with a new meter, whose target raises CallLimitError past `max_calls`."""
        target = _create_target(self.model, self.modes, self.target._jax, scale_factor, max_calls)
        meter = Meter(search_seconds=self.meter.search_seconds)
        return replace(self, target=target, scale_factor=scale_factor, meter=meter)

    def to_unconstrained(self) -> "Problem":
        """Return the posterior on the unconstrained scale, with the Jacobian in its density."""
        model = self.model
        density = unconstrain_density(self.density, self.transform.bounds)
        modes = Modes(self.modes.all, density, Transform(create_infinite_bounds(self.target.dim)))
        jax = _TimedJaxDensity(model, self.modes.centre, is_unconstrained=True)
        target = _create_target(model, modes, jax, self.scale_factor, self.target.max_calls)
        return replace(self, target=target, density=density, transform=modes.transform, modes=modes)

    @property
    def has_pymc(self) -> bool:
        return isinstance(self.model, HasPymc)

    def pymc_model(self) -> "pm.Model":
        """Return the PyMC model. Raise InputError if the posterior has none."""
        return self._require_pymc().get_pymc_model()

    def get_graph(self) -> "PymcGraph":
        """Return the PyMC model's graph, with the map to the target's coordinates."""
        return get_pymc_graph(self._require_pymc())

    def _require_pymc(self) -> HasPymc:
        if not isinstance(self.model, HasPymc):
            raise InputError("This sampler needs a PyMC model, and this posterior has none.")
        self.meter.has_read_data = True
        return self.model


def _create_target(
    model: Model, modes: Modes, jax: JaxDensity, scale_factor: float, max_calls: int
) -> DensityTarget:
    bounds = modes.transform.bounds
    scale = scale_factor * modes.scale
    return DensityTarget.from_density(
        model.names, bounds, scale, modes.density, model.data, jax, max_calls
    )


class _TimedJaxDensity(JaxDensity):
    """Reports the conversion of the model to JAX as compilation."""

    @property
    def function(self) -> Callable[[Any], Any]:
        with mark_compilation():
            return super().function


class Sampler(Protocol):
    """The protocol of a stateful sampler. Its state may be any object, and only it reads that.

    A sampler may also have any attribute of `Traits`, and a method
    `restart(state, starts, rng) -> state` that moves the frozen sampler to any number of new
    chains. With that method, the harness can distinguish a wrong sampler from a slow one.
    """

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator, /) -> Any:
        """Compile and warm up.

        Parameters
        ----------
        problem
            The posterior to sample.
        starts
            The initial points, of shape `[chains, dim]`.
        rng
            The only source of randomness.

        Returns
        -------
        object
            The state to pass to `advance`.
        """

    def advance(self, state: Any, steps: int, /) -> tuple[Floats, Any]:
        """Advance every chain without adapting.

        Parameters
        ----------
        state
            The state that `prepare` or the previous call returned.
        steps
            The number of draws per chain.

        Returns
        -------
        draws : ndarray
            Of shape `[chains, steps, dim]`, in the target's coordinates.
        state : object
            The next state.
        """


@dataclass(frozen=True)
class Traits:
    """What a sampler may declare about itself, as attributes of these names."""

    approximate: bool = False  # Held to the tolerance, and not to every bias however small.
    chains: int = 4
    warmup: int = 0  # The first draws of each call, which are dropped and never judged.
    markov: bool = False  # Its whole state is its last draw, and its kernel never changes.
    costly: bool = False  # Each call takes long to start, so it gets no test of many calls.
    unconstrained: bool = False  # It moves on the whole real space, and its draws are mapped back.
    max_draws: int = 8_000_000  # Over all chains. The tutorials' steps need about 2 million.
    is_ensemble: bool = False  # Its chains depend on each other, so it needs all of them.
    continues: bool = True  # False if each `advance` is a whole new run.

    def __post_init__(self) -> None:
        require_count("chains", self.chains, 1, MAX_CHAINS)
        require_count("warmup", self.warmup, 0, MAX_WARMUP)
        require_count("max_draws", self.max_draws, 100, MAX_DRAWS)
