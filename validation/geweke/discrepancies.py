"""Test every contrast, and name those that are confirmed or suspicious."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mcparity.validation.geweke.contrasts import MEASURES, ContrastTotals
from mcparity.validation.geweke.plan import GewekePlan
from mcparity.validation.statistics.sequential import ContrastSums

FALSE_ALARM_RATE = 1e-5  # Over all contrasts and rounds, and the test of frozen parameters.
# Four families of contrasts and the test of frozen parameters have equal shares.
FAMILY_FALSE_ALARM_RATE = FALSE_ALARM_RATE / 5
# The share of correct kernels for which one family causes a further round. Contrasts of scalars
# and of whole arrays are few and the most informative, so their rate is higher.
_SUSPICION_RATE = 0.02
_SCALAR_SUSPICION_RATE = 0.1
_MAX_PER_FAMILY = 1000  # Only the largest |z| are listed. A gross error rejects most contrasts.

type ContrastLabel = tuple[str, tuple[str, ...]]


@dataclass(frozen=True)
class Discrepancy:
    kind: str  # level, spread, correlation, dependence or data
    of: tuple[str, ...]
    z: float  # Positive where the kernel's draws are too high, too wide or too correlated.
    is_confirmed: bool

    def format_description(self) -> str:
        first = self.of[0]
        last = self.of[-1]
        level_direction = "low"
        spread_direction = "narrow"
        if self.z > 0:
            level_direction = "high"
            spread_direction = "wide"
        text = {
            "level": f"the draws of {first} are too {level_direction}",
            "spread": f"the draws of {first} are too {spread_direction}",
            "correlation": f"{first} and {last} have too {level_direction} a correlation",
            "dependence": f"the spread of {last} does not depend on {first} as it should",
            "data": f"{first} does not depend on {last} as it should",
        }[self.kind]
        return f"{text} (z = {self.z:.1f})"


def find_discrepancies(plan: GewekePlan, totals: ContrastTotals) -> list[Discrepancy]:
    """Return the confirmed and the suspicious discrepancies, one per label, by priority."""
    quantities = plan.quantities
    names = [*quantities.names, *quantities.arrays]
    kinds = [measure.replace("drift", "level") for measure in MEASURES]
    elements = np.concatenate([np.empty(0, int), *quantities.arrays.values()])
    scalars = np.setdiff1d(np.arange(len(names)), elements)
    factors = np.r_[np.sort(quantities.core_columns), quantities.core_and_array_columns]
    rows, columns = np.nonzero(np.triu(factors[:, None] != factors))
    dense = totals.pair_sums[rows, columns]
    pair_sums = ContrastSums(
        np.r_[dense.values, totals.linked_pair_sums.values],
        np.r_[dense.squares, totals.linked_pair_sums.squares],
    )
    pairs = np.hstack([[factors[rows], factors[columns]], plan.links.quantity_pairs])

    def label_pair(index: int) -> ContrastLabel:
        kind = "correlation"
        if index < len(columns) and columns[index] >= len(quantities.core_columns):
            kind = "dependence"
        return kind, (names[pairs[0, index]], names[pairs[1, index]])

    def label_link(_measure: int, _transform: int, index: int) -> ContrastLabel:
        quantity, feature = plan.links.feature_links[:, index]
        return "data", (names[quantity], plan.data_scores.sources[feature])

    def label_scalar(measure: int, index: int) -> ContrastLabel:
        return kinds[measure], (names[scalars[index]],)

    def label_element(measure: int, index: int) -> ContrastLabel:
        return kinds[measure], (names[elements[index]],)

    discrepancies = [
        *_test_family(totals.marginal_sums[:, scalars], _SCALAR_SUSPICION_RATE, label_scalar),
        *_test_family(totals.marginal_sums[:, elements], _SUSPICION_RATE, label_element),
        *_test_family(pair_sums, _SUSPICION_RATE, label_pair),
        *_test_family(totals.data_product_sums, _SUSPICION_RATE, label_link),
    ]
    strongest_by_label = {
        (discrepancy.kind, discrepancy.of): discrepancy
        for discrepancy in sorted(discrepancies, key=_get_priority)
    }
    return sorted(strongest_by_label.values(), key=_get_priority, reverse=True)


def _get_priority(discrepancy: Discrepancy) -> tuple[bool, float]:
    """Return the sort key. A marginal error also shows in pairs, so it is weighted above them."""
    weight = 1.0
    if len(discrepancy.of) == 1:
        weight = 1.25
    return discrepancy.is_confirmed, weight * abs(discrepancy.z)


def _test_family(
    sums: ContrastSums, suspicion_rate: float, get_label: Callable[..., ContrastLabel]
) -> Iterator[Discrepancy]:
    is_rejected = sums.is_rejected(FAMILY_FALSE_ALARM_RATE)
    z = sums.z
    is_flagged = is_rejected | sums.is_suspicious(suspicion_rate)
    order = np.lexsort((np.abs(z[is_flagged]), is_rejected[is_flagged]))
    for index in map(tuple, np.argwhere(is_flagged)[order[-_MAX_PER_FAMILY:]]):
        yield Discrepancy(*get_label(*index), -float(z[index]), bool(is_rejected[index]))
