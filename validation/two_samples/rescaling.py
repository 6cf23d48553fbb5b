"""Exact changes of unit, so that no offset or magnitude makes a varying quantity look constant."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcparity.core.arrays import Floats


@dataclass(frozen=True)
class Rescaling:
    """The map `x -> (x - offset) / 2**exponent`, which puts a quantity within [-1, 1]."""

    offset: float
    exponent: int

    @classmethod
    def from_columns(cls, columns: Sequence[Floats]) -> "Rescaling":
        """Return the rescaling of one quantity.

        Parameters
        ----------
        columns
            The quantity's draws on each side.
        """
        low = min(float(values.min()) for values in columns)
        high = max(float(values.max()) for values in columns)
        offset = 0.0
        # Subtraction is exact for values within a factor of two (Sterbenz's lemma).
        if high - low <= min(abs(low), abs(high)):
            offset = low
        return cls(offset, int(np.frexp(max(abs(low - offset), abs(high - offset)))[1]))

    def rescale_values(self, values: Floats) -> Floats:
        """Return `values` in the new unit."""
        return np.asarray(np.ldexp(values - self.offset, -self.exponent))

    def restore_location(self, value: float) -> float:
        """Return a mean or a quantile in the original unit."""
        return self.restore_spread(value) + self.offset

    def restore_spread(self, value: float) -> float:
        """Return an sd or a standard error in the original unit."""
        return float(np.ldexp(value, self.exponent))
