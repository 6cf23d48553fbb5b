"""A target that records where it is evaluated."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcparity.core.arrays import Floats
from mcparity.models.target import DensityTarget
from mcparity.validation.audit.errors import TOO_MANY_CALLS, CallAborted

POINT_TOLERANCE = 1e-9  # In sds. A sampler that works on another scale rounds its state.


class RecordingTarget:
    """The Target of one scripted call.

    With `fixed_coordinates`, it is the conditional posterior given those coordinates of `start`.
    Every proposal that changes one is then rejected, which isolates one update of a sweep.

    Attributes
    ----------
    points
        The evaluated points that keep the fixed coordinates, in order.
    excluded_points
        The other evaluated points.
    """

    def __init__(
        self,
        target: DensityTarget,
        start: Floats,
        fixed_coordinates: NDArray[np.bool_] | None,
        max_calls: int,
    ) -> None:
        self.names = target.names
        self.dim = target.dim
        self.lower = target.lower.copy()
        self.upper = target.upper.copy()
        self.scale = target.scale.copy()
        self.points: list[Floats] = []
        self.excluded_points: list[Floats] = []
        self.gradient_count = 0
        self._target = target
        self._start = start
        self._fixed_coordinates = fixed_coordinates
        self._remaining_calls = max_calls

    def __getattr__(self, name: str) -> Any:
        if name not in ("data", "jax_log_density"):
            raise AttributeError(f"The target has no attribute {name!r}")
        return getattr(self._target, name)

    def _record_point(self, x: ArrayLike) -> bool:
        """Record `x`, and return whether it keeps the fixed coordinates."""
        self._remaining_calls -= 1
        if self._remaining_calls < 0:
            raise CallAborted(TOO_MANY_CALLS)
        point = np.array(x, np.float64, ndmin=1)
        fixed = self._fixed_coordinates
        if fixed is not None and find_changes(self._start, point, self._target)[fixed].any():
            self.excluded_points.append(point)
            return False
        self.points.append(point)
        return True

    def log_density(self, x: ArrayLike) -> float:
        return self._target.log_density(x) if self._record_point(x) else -math.inf

    def log_prior(self, x: ArrayLike) -> float:
        return self._target.log_prior(x) if self._record_point(x) else -math.inf

    def log_likelihood(self, x: ArrayLike) -> float:
        return self._target.log_likelihood(x) if self._record_point(x) else -math.inf

    def log_density_and_gradient(self, x: ArrayLike) -> tuple[float, Floats]:
        self.gradient_count += 1
        log_density, gradient = self._target.log_density_and_gradient(x)
        return (log_density if self._record_point(x) else -math.inf), gradient

    def gradient(self, x: ArrayLike) -> Floats:
        return self.log_density_and_gradient(x)[1]


def find_changes(first: Floats, second: Floats, target: DensityTarget) -> NDArray[np.bool_]:
    """Return which coordinates of two points differ by more than rounding. NaN differs."""
    return ~(np.abs(first - second) <= POINT_TOLERANCE * target.scale)
