"""Put any quantity on a scale from -1 to 1, by its rank among draws of the joint distribution."""

from dataclasses import dataclass

import numpy as np

from mcparity.core.arrays import Floats

_LEVELS = np.linspace(0, 1, 65)


@dataclass(frozen=True)
class RankScores:
    knots: tuple[tuple[Floats, Floats], ...]  # For each column, some quantiles and their scores.

    @classmethod
    def from_columns(cls, columns: Floats) -> "RankScores":
        """Fit the knots to `columns[draw, column]`. Tied values get their mean rank."""
        knots = []
        table = np.quantile(_replace_nonfinite(columns), _LEVELS, axis=0, method="nearest")
        for quantiles in table.T:
            values, tie_groups = np.unique(quantiles, return_inverse=True)
            knots.append(
                (values, np.bincount(tie_groups, 2 * _LEVELS - 1) / np.bincount(tie_groups))
            )
        return cls(tuple(knots))

    def __call__(self, values: Floats) -> Floats:
        """Return the scores of `values[..., column]`, in [-1, 1]."""
        values = _replace_nonfinite(values)
        scores = np.empty(values.shape)
        for column, knots in enumerate(self.knots):
            scores[..., column] = np.interp(values[..., column], *knots)
        # The test's bound needs this range, and interpolation overflows between subnormal knots.
        return np.clip(np.nan_to_num(scores, copy=False), -1, 1)


def _replace_nonfinite(values: Floats) -> Floats:
    return np.nan_to_num(values, posinf=1e300, neginf=-1e300)
