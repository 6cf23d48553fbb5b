"""The sentences of an audit's findings. Most functions return a reason and its advice."""

import math
from collections.abc import Sequence

from mcparity.core.errors import format_names
from mcparity.validation.counterexample import Counterexample

type Sentences = tuple[str, str]

TERM_LABELS = {
    "log-density": "the change in log density",
    "log-prior": "the change in log prior",
    "log-likelihood": "the change in log-likelihood",
    "proposal": "the proposal term",
}
_RATIO = "log p(B) - log p(A) + log q(A | B) - log q(B | A)"
_ENERGY = "the kinetic energy at the start minus that at the end"


def format_distinct(first: float, second: float) -> tuple[str, str]:
    """Format two numbers with enough digits to show their difference to two digits."""
    difference = abs(first - second) / max(first, second)
    digit_count = min(1 + math.ceil(-math.log10(max(difference, 1e-9))), 9)
    return f"{first:.{max(digit_count, 2)}g}", f"{second:.{max(digit_count, 2)}g}"


def describe_pattern(pattern: str) -> str:
    """Return the sentence that follows a reason, on the direction of a drift."""
    return f" Its draws become {pattern}."


def _describe_acceptance(example: Counterexample) -> str:
    measured, required = format_distinct(example.acceptance, example.required_acceptance)
    return (
        f"{example.location} accepts the move from A to B with probability {measured}, where "
        f"detailed balance requires {required}."
    )


def describe_imbalance(
    example: Counterexample, term_names: Sequence[str], accepts_all: bool, is_integrated: bool
) -> Sentences:
    """Describe pairs whose acceptance probabilities are out of balance."""
    lead = _describe_acceptance(example)
    scope = f"At all {example.pair_count:,} pairs that are out of balance"
    advice = f"Accept with probability min(1, exp({_RATIO}))."
    if accepts_all:
        return f"{lead} {scope}, it accepts both directions whatever the ratio is.", (
            f"{advice} Check that the test is reached, and that a NaN ratio counts as a rejection."
        )
    if example.term is None or example.factor is None:
        if is_integrated:
            advice = (
                "Its integrator retraces its path. Check the first and last half steps, and that "
                "the kinetic energy is minus the log density from which the momentum is drawn."
            )
        return f"{lead} No one term of the ratio explains that at every pair.", advice
    label = TERM_LABELS[example.term]
    if example.term == "proposal" and is_integrated:
        advice = f"Here the proposal term is {_ENERGY}. Include it once."
    elif example.term == "proposal":
        advice = (
            "Include log q(A | B) - log q(B | A) once. For a walk on another scale, that is the "
            "change in the log Jacobian."
        )
    if term_names:
        label += f" for {format_names(f'`{name}`' for name in term_names)}"
    faults = {0: f"lacks {label}", -1: f"has {label} with the wrong sign", 2: f"has {label} twice"}
    fault = faults.get(example.factor, f"has {example.factor:.9g} times {label}")  # type: ignore[call-overload]
    return f"{lead} {scope}, the log ratio {fault}.", advice


def describe_noisy_density(example: Counterexample) -> Sentences:
    """Describe a decision that rests on fresh noise."""
    reason = (
        f"{_describe_acceptance(example)} That is for one draw of the noise in its log ratio, "
        "which is drawn afresh in every step and does not average out."
    )
    advice = (
        "Keep the current point's estimate from the step that accepted it, and make the estimate "
        "unbiased for the density, not for its log."
    )
    return reason, advice


def describe_retry(
    example: Counterexample, kept_probabilities: tuple[float, float], follows_rejection: bool
) -> Sentences:
    """Describe a sampler that proposes again in place of repeating its state."""
    lead = f"It redraws a proposal that is out of bounds, and {example.location} ignores that."
    advice = "Reject such a proposal, and store the current state again."
    if follows_rejection:
        lead = f"When {example.location} rejects a proposal, no draw is stored, and it tries again."
        advice = "Store the current state after a rejection too, and not only accepted draws."
    reason = (
        f"{lead} It keeps about {kept_probabilities[0]:.0%} of the proposals from A and "
        f"{kept_probabilities[1]:.0%} from B, so the flow from A to B is "
        f"{math.exp(example.log_imbalance):.2g} times the flow back."
    )
    return reason, advice


def describe_irreversibility(example: Counterexample, count: int, step_count: int) -> Sentences:
    """Describe an integrator that does not retrace its path."""
    reason = (
        f"{example.location} accepts the move from A to B with probability "
        f"{example.acceptance:.2g}, as if the integrator were reversible. Started from B along "
        f"the same path, it does not end at A. That holds in {count:,} of {step_count:,} steps."
    )
    return reason, "Let neither the step size nor the number of steps depend on the trajectory."


def describe_shared_variate(example: Counterexample) -> Sentences:
    """Describe a decision that is a function of the proposal's own variates."""
    reason = (
        f"{example.location} accepts the move from A to B with probability 1, and other moves "
        "with probability 0, since no variate affects that decision alone."
    )
    return reason, "Draw a new uniform for the accept decision, apart from the proposal's variates."


def describe_one_way_move(example: Counterexample, clipped_names: Sequence[str]) -> Sentences:
    """Describe a move for which no way back was found."""
    lead = (
        f"{example.location} accepts the move from A to B with probability "
        f"{example.acceptance:.2g}."
    )
    if clipped_names:
        names = format_names(f"`{name}`" for name in clipped_names)
        reason = (
            f"{lead} A whole range of variates gives the same {names} at B, where the posterior "
            "has no point mass, so no flow back balances it."
        )
        return reason, "Reject a proposal that is out of bounds, and do not clip or round it."
    reason = f"{lead} The audit found no variates with which it moves back from B to A."
    return reason, "Check that each move's reverse can be proposed and accepted."
