"""The variates that decide whether a proposal is accepted, and the probability that it is."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from scipy.special import ndtr, ndtri

from mcparity.core.arrays import Floats
from mcparity.validation.audit.kernel import CallError, Kernel, Trace
from mcparity.validation.audit.script import Address, Script, Site

EXTREME_LATENT = 37.0  # Its tail probability, 6e-300, is close to the smallest double.
THRESHOLD_PRECISION = 2e-9  # Of a latent variable.

type Step = tuple[Floats, Script]
type Decisions = Mapping[Site, float]  # Each decision site's latent value that forces acceptance.


@dataclass(frozen=True)
class Threshold:
    """A proposal is accepted only if `sign` times the latent at `address` is below `value`."""

    address: Address
    sign: float
    value: float

    def is_satisfied(self, script: Script) -> bool:
        return self.sign * script.get_values([self.address])[0] < self.value

    def force_outcome(self, script: Script, is_accepted: bool, distance: float) -> Script:
        """Return `script` with the latent at `distance` from the threshold."""
        offset = -distance if is_accepted else distance
        return script.override_value(self.address, self.sign * (self.value + offset))


def compute_acceptance(thresholds: Sequence[Threshold]) -> float:
    return math.prod(float(ndtr(threshold.value)) for threshold in thresholds)


def find_decisions(kernel: Kernel, steps: Sequence[Step]) -> Decisions:
    """Return the sites whose variates choose between staying and one proposal, in `steps`."""
    candidates = _find_candidates(kernel, steps)
    # Noise in the density sways a decision too. It is held, like a jitter.
    noise_sites = _select_noise_sites(kernel, candidates)
    candidates = {site: value for site, value in candidates.items() if site not in noise_sites}
    # A choice between two moves shows only if both are accepted.
    return _filter_decisions(kernel, steps, candidates, candidates)


def has_noisy_density(kernel: Kernel, steps: Sequence[Step]) -> bool:
    """Return whether a normal variate sways the decision that another variate makes."""
    return bool(_select_noise_sites(kernel, _find_candidates(kernel, steps)))


def _find_candidates(kernel: Kernel, steps: Sequence[Step]) -> Decisions:
    sites = dict.fromkeys(site for step in steps for site in kernel.run_step(*step).counts)
    return _filter_decisions(kernel, steps, dict.fromkeys(sites, 0.0), {})


def _select_noise_sites(kernel: Kernel, candidates: Decisions) -> list[Site]:
    normal_sites = [site for site in candidates if kernel.sites[site].is_normal]
    return normal_sites if len(normal_sites) < len(candidates) else []


def _filter_decisions(
    kernel: Kernel, steps: Sequence[Step], candidates: Decisions, forced: Decisions
) -> Decisions:
    decisions = {}
    for site, known_value in candidates.items():
        others = {each: value for each, value in forced.items() if each != site}
        values = _find_accepting_values(kernel, steps, site, others)
        if values is not None and len(values := values or {known_value} - {0.0}) == 1:
            decisions[site] = values.pop()
    return decisions


def _find_accepting_values(
    kernel: Kernel, steps: Sequence[Step], site: Site, forced: Decisions
) -> set[float] | None:
    """Return the extremes at which `site` alone makes a move. None if it changes a proposal."""
    values = set()
    for start, script in steps:
        script = script.override_sites(forced)
        moves = {}
        for value in (0.0, -EXTREME_LATENT, EXTREME_LATENT):
            variant = script.override_sites({site: value} if value else {})
            try:
                output = kernel.run_step(start, variant).output
            except CallError:
                return None
            if not kernel.is_same_point(output, start):
                moves[value] = output
        first_move = next(iter(moves.values()), start)
        if not all(kernel.is_same_point(move, first_move) for move in moves.values()):
            return None
        if len(accepting := moves.keys() - {0.0}) == 1:
            values |= accepting
    return values


def measure_thresholds(
    kernel: Kernel,
    step: Step,
    trace: Trace,
    decisions: Decisions,
    expected: tuple[float, float] = (0.5, 0.0),
) -> list[Threshold] | None:
    """Return the thresholds that a move must pass, or None if a rejection leads to another move.

    Parameters
    ----------
    step, trace
        A start with a script that forces acceptance, and what that gives.
    expected
        An acceptance probability and its relative error. Two calls confirm it, in place of a
        bisection.
    """
    start, script = step
    thresholds = []
    for address in trace.addresses:
        if address.site not in decisions:
            continue
        sign = -math.copysign(1.0, decisions[address.site])

        def get_output(value: float, address: Address = address, sign: float = sign) -> Floats:
            return kernel.run_step(start, script.override_value(address, sign * value)).output

        def is_accepted(value: float, get_output: Callable[[float], Floats] = get_output) -> bool:
            return kernel.is_same_point(get_output(value), trace.output)

        output = get_output(EXTREME_LATENT)
        if kernel.is_same_point(output, start):
            thresholds.append(Threshold(address, sign, _find_threshold(is_accepted, *expected)))
        elif not kernel.is_same_point(output, trace.output):
            return None
    return thresholds


def _find_threshold(is_accepted: Callable[[float], bool], expected: float, error: float) -> float:
    low = -EXTREME_LATENT
    high = EXTREME_LATENT
    for width in (error, 1e-3, 0.2):
        for probability in (expected * math.exp(-width), expected * math.exp(width)):
            value = float(ndtri(min(probability, 1.0)))
            if not low < value < high:
                continue
            if is_accepted(value):
                low = value
            else:
                high = value
        if ndtr(high) <= ndtr(low) * math.exp(2.1 * error):
            return min(float(ndtri(expected)), high)
    return bisect_boundary(is_accepted, low, high, THRESHOLD_PRECISION)[0]


def bisect_boundary(
    predicate: Callable[[float], bool], inside: float, outside: float, precision: float
) -> tuple[float, float]:
    """Return two values within `precision`, of which only the first satisfies `predicate`."""
    while abs(outside - inside) > precision:
        middle = (inside + outside) / 2
        if predicate(middle):
            inside = middle
        else:
            outside = middle
    return inside, outside
