"""One side of a two-sample comparison: its input draws and its convergence diagnostics."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.core.errors import format_names
from mcparity.samplers.faults import Fault
from mcparity.validation import thresholds
from mcparity.validation.diagnostics.burn_in import detect_burn_in
from mcparity.validation.diagnostics.copies import reject_copies
from mcparity.validation.records import NAN
from mcparity.validation.reference.reference import compute_marginal
from mcparity.validation.statistics import weights
from mcparity.validation.statistics.convergence import (
    Convergence,
    combine_diagnostics,
    diagnose_convergence,
    diagnose_split_chain,
)
from mcparity.validation.statistics.rounding import MIN_CONTINUOUS_LEVELS

SIDE_LABELS = "AB"


@dataclass(frozen=True)
class SideInput:
    """A side as it was read, under the names that both sides share."""

    name: str
    draws: Draws
    burn_in: int = 0  # Draws that were dropped from each chain.
    unmatched_names: tuple[str, ...] = ()  # Its columns that the other side lacks.
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class SideSummary:
    name: str
    chains: int
    draws: int  # Over all chains.
    r_hat: float  # R-hat and ESS are the worst over the quantities. A single chain is halved.
    ess_bulk: float
    ess_tail: float
    pareto_k: float = NAN
    burn_in: int = 0  # Draws at the start of its chains that have not yet reached the posterior.
    copies: str = ""  # Which of its chains repeat each other.
    unmatched: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    shortcoming: str = ""  # The worst unconverged quantity with its diagnostics, if there is one.

    @property
    def convergence(self) -> Convergence:
        return Convergence(self.r_hat, self.ess_bulk, self.ess_tail)


def is_discrete(values: Floats) -> bool:
    """Return whether `values` are all integers, or have under MIN_CONTINUOUS_LEVELS levels."""
    return bool((values == values.round()).all()) or len(np.unique(values)) < MIN_CONTINUOUS_LEVELS


def diagnose_side(
    side: SideInput, draws: Draws, continuous_names: Sequence[str], is_in_agreement: bool
) -> SideSummary:
    """Return the diagnostics of one side. Constant quantities do not count towards convergence.

    Parameters
    ----------
    side
        The side as it was read.
    draws
        Its draws as compared, with equal weights.
    continuous_names
        The quantities that are examined for burn-in and for copied chains.
    is_in_agreement
        Whether the sides agree. If so, a single distant start is attributed to chance.
    """
    varying_columns = {name: values for name, values in draws.columns.items() if np.ptp(values) > 0}
    diagnostics = {name: _diagnose_column(values) for name, values in varying_columns.items()}
    overall = combine_diagnostics(diagnostics.values() or [Convergence(NAN, NAN, NAN)])
    continuous = [
        name
        for name in continuous_names
        if name in varying_columns
        and len(np.unique(varying_columns[name])) >= MIN_CONTINUOUS_LEVELS
    ]
    burn_in = 0
    if continuous:
        burn_in = _estimate_burn_in(side, draws.select_columns(continuous), is_in_agreement)
    return SideSummary(
        side.name,
        draws.chain_count,
        draws.chain_count * draws.step_count,
        overall.r_hat,
        overall.ess_bulk,
        overall.ess_tail,
        weights.compute_pareto_k(side.draws),
        burn_in,
        _find_copies(side.draws, continuous),
        list(side.unmatched_names),
        list(side.notes),
        _describe_nonconvergence(diagnostics),
    )


def _describe_nonconvergence(diagnostics: Mapping[str, Convergence]) -> str:
    if not diagnostics:
        return "every quantity is constant."
    unconverged = {name: result for name, result in diagnostics.items() if not result.has_converged}
    if not unconverged:
        return ""
    if frozen := [name for name, result in unconverged.items() if math.isnan(result.ess)]:
        return f"{format_names(frozen)} never changes within a chain, but differs between chains."
    name = min(unconverged, key=lambda name: unconverged[name].ess)
    return f"for {name}, {unconverged[name].failure_message}"


def _estimate_burn_in(side: SideInput, draws: Draws, is_in_agreement: bool) -> int:
    """Return the burn-in per chain, or 0 if the second half has too low an ESS to compare with."""
    second_half = draws[:, draws.step_count // 2 :].columns
    marginals = {
        name: compute_marginal(np.sort(values, axis=None)) for name, values in second_half.items()
    }
    burn_in = detect_burn_in(draws, marginals, is_in_agreement)[0]
    if not burn_in:
        return 0
    convergence = combine_diagnostics(map(diagnose_convergence, second_half.values()))
    if convergence.ess_bulk >= thresholds.RELAXED_ESS:
        return burn_in + side.burn_in
    return 0


def _find_copies(draws: Draws, continuous_names: Sequence[str]) -> str:
    """Return a sentence on two chains that repeat each other, or an empty string."""
    first_numbers: dict[bytes, int] = {}
    for number, chain in enumerate(draws.values, 1):
        first_number = first_numbers.setdefault(chain.tobytes(), number)
        # Discrete chains that hardly move can be equal by chance.
        if (
            first_number < number
            and np.count_nonzero(np.diff(chain, axis=0)) >= MIN_CONTINUOUS_LEVELS
        ):
            return f"Chains {first_number} and {number} are copies: all their draws are equal."
    try:
        if continuous_names:
            reject_copies(draws.select_columns(continuous_names))
    except Fault as fault:
        return fault.reason
    return ""


def _diagnose_column(values: Floats) -> Convergence:
    """Return the diagnostics, NaN if no chain moves. A single chain is halved for R-hat."""
    if not np.ptp(values, axis=1).any():
        return Convergence(NAN, NAN, NAN)
    result = diagnose_convergence(values)
    if len(values) == 1:
        result = replace(result, r_hat=diagnose_split_chain(values).r_hat)
    if math.isnan(result.ess_tail):  # A discrete quantity may have no draw beyond its quantile.
        result = replace(result, ess_tail=result.ess_bulk)
    return result
