"""The branches of a sampler: intervals of a variate in which it makes different kinds of move."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.special import ndtr, ndtri

from mcparity.core.arrays import Floats
from mcparity.validation.audit.decisions import Step, bisect_boundary
from mcparity.validation.audit.kernel import CallError, Kernel
from mcparity.validation.audit.moves import DIFFERENCE_STEP
from mcparity.validation.audit.script import Address, Script

MAX_RARE_PROBABILITY = 0.05  # A more frequent branch is sampled often enough as it is.
MAX_BRANCHES = 12  # A variate with more outcomes than this is a jitter.
MAX_SCANNED_VARIATES = 16
COARSE_GRID_SIZE = 8
BOUNDARY_PRECISION = 1e-7  # Of a latent variable.
_TAIL_GRID = (-6.0, -4.5, -3.5, -2.5, 2.5, 3.5, 4.5, 6.0)

type Intervals = list[tuple[float, float]]  # Of a variate's CDF.


@dataclass(frozen=True)
class Branch:
    """The event that the variate at `address` has a CDF value from `low` to `high`."""

    address: Address
    low: float
    high: float


def find_rare_branches(kernel: Kernel, steps: Sequence[Step], grid_size: int) -> list[Branch]:
    """Scan each variate of `steps`, and bisect where the kind of move changes.

    A branch at either end of a variate's range, or between two different moves, is found however
    rare it is. Otherwise it must be wider than 1 / `grid_size`.
    """
    scans: dict[Address, list[Intervals]] = {}
    for start, script in steps:
        for address in _list_free_variates(kernel, start, script):
            if address not in scans and len(scans) < MAX_SCANNED_VARIATES:
                scans[address] = _scan_variate(kernel, (start, script), address, grid_size)
    branches = []
    for address, groups in scans.items():
        masses = [sum(high - low for low, high in intervals) for intervals in groups]
        max_mass = min(MAX_RARE_PROBABILITY, max(masses, default=0.0) / 2)
        for intervals, mass in zip(groups, masses, strict=True):
            if mass < max_mass:
                branches += [Branch(address, low, high) for low, high in intervals if low < high]
    return branches


def has_state_dependent_branch(kernel: Kernel, script: Script, points: Sequence[Floats]) -> bool:
    """Return whether some variate changes the kind of move at other values from the two `points`.

    The values in between then belong to no pair, and they can be arbitrarily rare.
    """
    for address in _list_free_variates(kernel, points[0], script)[:MAX_SCANNED_VARIATES]:
        first, second = (
            _scan_variate(kernel, (point, script), address, COARSE_GRID_SIZE) for point in points
        )
        if first != second:
            return True
    return False


def find_effective_variates(kernel: Kernel, steps: Sequence[Step]) -> list[Address]:
    """Return the variates, among those that all `steps` draw, that can change a proposal."""
    traces = [kernel.run_step(*step) for step in steps]
    common = set.intersection(*(set(trace.addresses) for trace in traces))
    index = int(np.argmax([len(trace.points) for trace in traces]))
    start, script = steps[index]

    def get_signature(address: Address, latent: float) -> Hashable:
        return _get_signature(kernel, start, script.override_value(address, latent), True)

    return [
        address
        for address in traces[index].addresses
        if address in common
        and address.site not in script.constants
        and get_signature(address, _TAIL_GRID[1]) != get_signature(address, _TAIL_GRID[-2])
    ]


def _list_free_variates(kernel: Kernel, start: Floats, script: Script) -> list[Address]:
    """Return the variates that are not forced, or none if the step does not move."""
    trace = kernel.run_step(start, script)
    if kernel.is_same_point(trace.output, start):
        return []
    return [address for address in trace.addresses if address.site not in script.constants]


def _scan_variate(kernel: Kernel, step: Step, address: Address, grid_size: int) -> list[Intervals]:
    """Return the intervals of each kind of move, or none if there are too many kinds."""
    start, script = step
    site = kernel.sites[address.site]
    if len(site.edges):
        return [[interval] for interval in pairwise([0.0, *site.edges])]

    @cache
    def get_signature(latent: float, includes_points: bool = True) -> Hashable:
        variant = script.override_value(address, latent)
        return _get_signature(kernel, start, variant, includes_points)

    (latent,) = script.get_values([address])
    # A variate that moves the proposal continuously shows its branches by what else is drawn.
    is_selector = get_signature(latent) == get_signature(latent + DIFFERENCE_STEP)
    size = grid_size if is_selector and not site.is_normal else COARSE_GRID_SIZE
    grid = sorted([*_TAIL_GRID, *ndtri((np.arange(size) + 0.5) / size).tolist()])
    return _find_intervals(lambda value: get_signature(value, is_selector), grid)


def _find_intervals(
    get_signature: Callable[[float], Hashable], grid: list[float]
) -> list[Intervals]:
    intervals: dict[Hashable, Intervals] = defaultdict(list)
    low = 0.0
    inside = grid[0]
    for point in grid[1:]:
        while (signature := get_signature(inside)) != get_signature(point):
            if sum(map(len, intervals.values())) > MAX_BRANCHES:
                return []

            def is_inside(latent: float, signature: Hashable = signature) -> bool:
                return get_signature(latent) == signature

            last, inside = bisect_boundary(is_inside, inside, point, BOUNDARY_PRECISION)
            intervals[signature].append((low, float(ndtr(last))))
            low = float(ndtr(inside))
        inside = point
    intervals[get_signature(inside)].append((low, 1.0))
    return list(intervals.values())


def _get_signature(
    kernel: Kernel, start: Floats, script: Script, includes_points: bool
) -> Hashable:
    """Return how many variates each free site draws, and perhaps where the step leads."""
    try:
        trace = kernel.run_step(start, script)
    except CallError as error:
        return str(error)
    counts = tuple(each for each in trace.counts.items() if each[0] not in script.constants)
    if includes_points:
        return counts, np.array([trace.output, *trace.points[-1:]]).tobytes()
    return counts
