"""The record of a move that violates detailed balance."""

import math
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Counterexample:
    """Two points, and what the audit measured between them.

    Attributes
    ----------
    start, proposal
        The points, in the coordinates that the sampler is given. `names` labels them.
    log_imbalance
        The log of the probability flow from `start` to `proposal` over the flow back. It is 0
        under detailed balance, and infinite if no way back was found.
    term
        What explains the imbalance at every pair that has one: "log-density", "log-prior",
        "log-likelihood", "proposal", "reversibility", or None.
    factor
        The multiple of `term` in the sampler's ratio. 1 is correct, 0 is missing, -1 is inverted.
    coordinates
        The parameters that the faulty update moves.
    location, source
        The `file.py:line` of the accept decision, and that line's text.
    acceptance, reverse_acceptance
        The measured probabilities of accepting the move, and the move back.
    log_density_change, log_proposal_ratio
        The two parts of the log Metropolis-Hastings ratio. NaN if no way back was found.
    pair_count
        The number of pairs that are out of balance.
    term_values, imbalances
        At the first of those pairs. Without a term, the values are changes in log density.
    """

    start: list[float]
    proposal: list[float]
    log_imbalance: float
    term: str | None = None
    factor: float | None = None
    coordinates: list[str]
    location: str
    source: str
    names: list[str]
    is_unconstrained: bool = False
    acceptance: float
    reverse_acceptance: float = 0.0
    log_density_change: float = math.nan
    log_proposal_ratio: float = math.nan
    pair_count: int = 0
    term_values: list[float] = field(default_factory=list)
    imbalances: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        if math.isnan(self.log_imbalance):  # JSON stores infinity as null.
            object.__setattr__(self, "log_imbalance", math.inf)

    @property
    def required_acceptance(self) -> float:
        """The probability that would balance the flow back."""
        return self.acceptance * math.exp(-self.log_imbalance)
