"""Run a compiled kernel over groups of chains, on threads.

Groups and their seeds depend on the number of chains alone, so draws never depend on threads.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.threads import map_in_threads
from mcparity.samplers.protocol import Problem

_MAX_GROUPS = 16
_MIN_THREADED_DRAWS = 20_000


@dataclass(frozen=True)
class Position:
    """The chains' points `u[dim, chains]` on the kernel's scale, and the next call's seed."""

    u: Floats
    seed: int

    @classmethod
    def from_points(cls, u: Floats, rng: np.random.Generator) -> "Position":
        """Create a position at `u`, with a seed drawn from `rng`."""
        return cls(u, int(rng.integers(2**63)))


def run_lanes[T](
    kernel: Callable[..., T],
    settings: tuple[object, ...],
    problem: Problem,
    position: Position,
    steps: int,
    lane_count: int,
    uses_gradient: bool = False,
    extra_column_count: int = 0,
) -> tuple[Floats, Position, list[T]]:
    """Advance every chain by `steps`, in groups whose size is a multiple of `lane_count`.

    Parameters
    ----------
    kernel
        `kernel(density, data, *settings, u, rng, draws)` updates `u` in place and fills in `draws`.
    settings
        The kernel's tuning arguments.
    uses_gradient
        Whether `kernel` takes the gradient function. If so, the caller counts the evaluations.
    extra_column_count
        The number of columns after the first `dim`, for the kernel's statistics.

    Returns
    -------
    tuple
        The draws `[chains, steps, columns]`, the final position, and each group's kernel result.
    """
    density = problem.density
    dim, chains = position.u.shape
    function = density.make_gradient() if uses_gradient else density.function
    run_kernel = partial(density.resolve_kernel(kernel), function, density.data, *settings)
    group_size = lane_count * math.ceil(chains / lane_count / _MAX_GROUPS)
    offsets = range(0, chains, group_size)
    *seeds, next_seed = np.random.SeedSequence(position.seed).generate_state(len(offsets) + 1, "u8")
    draws = np.empty((chains, steps, dim + extra_column_count))

    def run_group(offset: int, seed: int) -> tuple[Floats, T]:
        u = position.u[:, offset : offset + group_size].copy()
        rng = np.random.Generator(np.random.SFC64(seed))
        with np.errstate(all="ignore"):
            return u, run_kernel(u, rng, draws[offset : offset + group_size])

    workload = chains * steps
    if uses_gradient:
        workload *= dim
    if len(offsets) > 1 and workload >= _MIN_THREADED_DRAWS and density.is_compiled:
        outputs = map_in_threads(run_group, offsets, seeds)
    else:
        outputs = map(run_group, offsets, seeds)
    end_points, results = zip(*outputs, strict=True)
    if not uses_gradient:
        problem.meter.density_calls += chains * (steps + 1)
    return draws, replace(position, u=np.hstack(end_points), seed=int(next_seed)), list(results)
