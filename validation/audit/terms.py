"""The term of the Metropolis-Hastings ratio that explains an imbalance exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.models.target import DensityTarget
from mcparity.validation.audit.transitions import Pair

MIN_PAIRS = 6  # One factor that fits this many pairs exactly is no coincidence.
FIT_TOLERANCE = 1e-4  # Of each imbalance, in addition to its numerical error.
MIN_FITTED_SHARE = 0.97  # Rounding in the sampler, or a cap on its ratio, spoils extreme pairs.
MAX_LOG_RATIO = 30.0  # Beyond this, a probability close to 0 or 1 is not resolved.


@dataclass(frozen=True)
class Explanation:
    """The sampler's ratio has `factor` times `term`, where the correct ratio has it once.

    Attributes
    ----------
    values
        The term at each pair.
    coordinates
        The indices that a proposal term concerns, if it is separable.
    """

    term: str
    factor: float
    values: Floats
    coordinates: Sequence[int] = field(default_factory=list)


def select_imbalanced_pairs(pairs: Sequence[Pair | None]) -> list[Pair]:
    """Return the pairs whose imbalance is far above its numerical error."""
    return [
        pair
        for pair in pairs
        if pair
        and abs(pair.log_ratio) < MAX_LOG_RATIO
        and abs(pair.log_imbalance) > 10 * pair.error
    ]


def explain_imbalance(pairs: Sequence[Pair], target: DensityTarget) -> Explanation | None:
    """Return the term that is proportional to the imbalance of `pairs`, if there is one."""
    if len(pairs) < MIN_PAIRS:
        return None
    imbalances = np.array([pair.log_imbalance for pair in pairs])
    errors = np.array([pair.error for pair in pairs])
    fits = []
    for term, values, coordinates in _iter_terms(pairs, target, imbalances):
        slope = float(np.median(imbalances / values))
        tolerances = 8 * errors + FIT_TOLERANCE * np.abs(imbalances)
        if np.mean(np.abs(imbalances - slope * values) <= tolerances) >= MIN_FITTED_SHARE:
            factor = round(1 + float(f"{slope:.4g}"), 9) + 0.0
            fits.append(Explanation(term, factor, values, coordinates))
    # Terms can be proportional, as on a normal posterior. A whole factor is then the likelier.
    return min(fits, key=lambda fit: not fit.factor.is_integer(), default=None)


def compute_density_changes(pairs: Sequence[Pair]) -> Floats:
    return np.array([pair.log_ratio - pair.proposal_term.value for pair in pairs])


def _iter_terms(
    pairs: Sequence[Pair], target: DensityTarget, imbalances: Floats
) -> Iterator[tuple[str, Floats, list[int]]]:
    density_changes = compute_density_changes(pairs)
    yield "log-density", density_changes, []
    parts = np.array([pair.proposal_term.by_coordinate for pair in pairs])
    if np.isfinite(parts).all():
        slopes = np.linalg.lstsq(parts.round(7), imbalances, rcond=1e-4)[0]
        contributions = np.abs(parts * slopes).sum(axis=0)
        coordinates = np.flatnonzero(contributions > 0.01 * contributions.max())
        yield "proposal", parts[:, coordinates].sum(axis=1), coordinates.tolist()
    yield "proposal", np.array([pair.proposal_term.value for pair in pairs]), []
    prior_changes = np.array(
        [
            target.log_prior(pair.forward.end) - target.log_prior(pair.forward.start)
            for pair in pairs
        ]
    )
    yield "log-prior", prior_changes, []
    yield "log-likelihood", density_changes - prior_changes, []
