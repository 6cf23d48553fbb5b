"""One measured transition: its probability flow, and that of the move that undoes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mcparity.core.arrays import Floats
from mcparity.validation.audit.decisions import (
    Decisions,
    Threshold,
    compute_acceptance,
    measure_thresholds,
)
from mcparity.validation.audit.errors import NotApplicableError
from mcparity.validation.audit.kernel import CallError, Kernel, Trace
from mcparity.validation.audit.moves import Move, linearize_move
from mcparity.validation.audit.reversal import (
    ProposalTerm,
    Reversal,
    compute_proposal_term,
    find_reversal,
)
from mcparity.validation.audit.script import Script

MIN_ERROR = 2e-7  # Of a log imbalance, from the bisection and the solver.
LATENT_TOLERANCE = 1e-5  # Two solutions that are this close are the same.


@dataclass(frozen=True)
class Pair:
    """A move and its reverse, each of which leads to the other.

    Attributes
    ----------
    log_ratio
        The log of the Metropolis-Hastings ratio that detailed balance requires.
    error
        A bound on the numerical error of `log_imbalance`.
    """

    forward: Move
    reverse: Move
    forward_thresholds: Sequence[Threshold]
    reverse_thresholds: Sequence[Threshold]
    log_ratio: float
    proposal_term: ProposalTerm
    error: float

    @property
    def acceptance(self) -> float:
        return compute_acceptance(self.forward_thresholds)

    @property
    def reverse_acceptance(self) -> float:
        return compute_acceptance(self.reverse_thresholds)

    @property
    def log_imbalance(self) -> float:
        return float(np.log(self.acceptance) - np.log(self.reverse_acceptance) - self.log_ratio)

    @property
    def is_balanced(self) -> bool:
        return abs(self.log_imbalance) <= 2 * self.error

    def swap_directions(self) -> "Pair":
        term = self.proposal_term
        return Pair(
            self.reverse,
            self.forward,
            self.reverse_thresholds,
            self.forward_thresholds,
            -self.log_ratio,
            ProposalTerm(-term.value, term.error, -term.by_coordinate),
            self.error,
        )

    @property
    def flows(self) -> tuple[float, float]:
        """The accepted flow forward and back, as shares of the flow proposed in both directions."""
        forward = self.acceptance * expit(-self.log_ratio)
        return float(forward), float(self.reverse_acceptance * expit(self.log_ratio))


@dataclass(frozen=True, eq=False)
class Transition:
    """A step from `start`. For any g, `net_flow` (g(end) - g(start)) has the drift as its mean.

    Attributes
    ----------
    trace
        Of the step as `script` has it, with no acceptance forced.
    weight
        The importance weight of `start` and `script`.
    pair
        None if no reverse move was found.
    is_retraced
        False if the step follows an integrator that does not retrace its path.
    """

    start: Floats
    end: Floats
    script: Script
    trace: Trace
    weight: float
    has_moved: bool
    pair: Pair | None = None
    is_retraced: bool = True

    @property
    def net_flow(self) -> float:
        if self.pair is None:
            return float(self.has_moved)
        forward, back = self.pair.flows
        return forward - back

    @property
    def flow_error(self) -> float:
        return 2 * self.pair.error * max(self.pair.flows) if self.pair else 0.0

    @property
    def is_balanced(self) -> bool:
        return self.pair.is_balanced if self.pair else not self.has_moved


def measure_transition(
    kernel: Kernel, start: Floats, script: Script, weight: float, decisions: Decisions | None
) -> Transition:
    """Run one step, and pair it with its reverse if the update has one accept decision."""
    trace = kernel.run_step(start, script)
    has_moved = not kernel.is_same_point(trace.output, start)
    pair = None
    is_retraced = True
    if decisions is not None:
        pair, is_retraced = find_pair(kernel, start, script.override_sites(decisions), decisions)
    if pair is None:
        return Transition(start, trace.output, script, trace, weight, has_moved, None, is_retraced)
    is_accepted = all(threshold.is_satisfied(script) for threshold in pair.forward_thresholds)
    if not kernel.is_same_point(trace.output, pair.forward.end if is_accepted else start):
        raise NotApplicableError("Its accept decision is not a threshold on one variate.")
    return Transition(start, pair.forward.end, script, trace, weight, True, pair, is_retraced)


def find_pair(
    kernel: Kernel, start: Floats, script: Script, decisions: Decisions
) -> tuple[Pair | None, bool]:
    """Return the pair of the move that `script` forces, and whether an integrator retraces it.

    The drift estimate is unbiased only if pairing is an involution. So every condition here is
    checked in both directions.
    """
    try:
        trace = kernel.run_step(start, script)
        if kernel.is_same_point(trace.output, start):
            return None, True
        forward = linearize_move(kernel, start, script, trace)
        if not (reversal := find_reversal(kernel, forward)):
            return None, not trace.gradient_count
        reverse = linearize_move(kernel, forward.end, reversal.script, reversal.trace)
        if not _is_involution(forward, reverse, find_reversal(kernel, reverse)):
            return None, reversal.is_retraced
        return _measure_pair(kernel, forward, reverse, decisions), reversal.is_retraced
    except (CallError, np.linalg.LinAlgError):
        return None, True


def _is_involution(forward: Move, reverse: Move, round_trip: Reversal | None) -> bool:
    if round_trip is None or list(forward.block) != list(reverse.block):
        return False
    addresses = forward.trace.addresses
    changes = np.subtract(
        forward.script.get_values(addresses), round_trip.script.get_values(addresses)
    )
    return bool((np.abs(changes) < LATENT_TOLERANCE).all())


def _measure_pair(
    kernel: Kernel, forward: Move, reverse: Move, decisions: Decisions
) -> Pair | None:
    term = compute_proposal_term(kernel, forward, reverse)
    log_densities = [kernel.target.log_density(each) for each in (forward.start, forward.end)]
    log_ratio = log_densities[1] - log_densities[0] + term.value
    if not math.isfinite(log_ratio + term.error):
        return None
    error = MIN_ERROR + term.error
    thresholds = []
    for move, sign in ((forward, 1), (reverse, -1)):
        expected = (math.exp(min(sign * log_ratio, 0.0)), min(error, 1.0))
        step = (move.start, move.script)
        measured = measure_thresholds(kernel, step, move.trace, decisions, expected)
        if measured is None:
            return None
        thresholds.append(measured)
    return Pair(forward, reverse, thresholds[0], thresholds[1], log_ratio, term, error)
