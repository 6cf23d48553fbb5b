"""The array and density function types that every layer shares."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

# C-contiguous arrays of one, two and three dimensions, as compiled functions take them.
type Vector = Floats
type Matrix = Floats
type Cube = Floats

type BatchedLogDensity = Callable[[Matrix, Vector, Vector], None]
type BatchedGradient = Callable[[Matrix, Vector, Vector, Matrix], None]


def create_infinite_bounds(dim: int) -> Floats:
    """Return bounds `[2, dim]` with -inf in row 0 (lower) and +inf in row 1 (upper)."""
    return np.outer([-np.inf, np.inf], np.ones(dim))
