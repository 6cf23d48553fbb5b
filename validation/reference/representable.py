"""Mass that lies so near a bound, or so far from it, that a double cannot hold its value."""

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.models.modes import ImproperError
from mcparity.models.transform import Transform
from mcparity.validation.records import ReferenceDefect

MAX_UNREPRESENTABLE_MASS = 5e-5  # Too near a bound for a double. More would move the 0.1% quantile.

_WINDOW_FRACTION = 0.1  # Of the distance to the limit of doubles, on the unconstrained scale.
# A higher ratio between the masses of successive windows indicates an improper posterior.
_MAX_DECAY_RATIO = 0.99
_MIN_WINDOW_DRAWS = 20  # Fewer draws in a window give no estimate of the decay.


def find_unrepresentable_mass(
    names: tuple[str, ...], transform: Transform, u: Floats
) -> ReferenceDefect | None:
    """Extrapolate the draws `u[dim, k]` past the range of doubles, and report any mass there."""
    extremes = np.outer(np.ones(len(u)), [-708.0, 708.0])
    limits = transform.unconstrained(transform.natural(extremes))
    for row in np.flatnonzero(np.isfinite(transform.bounds).any(axis=0)):
        for limit, direction in zip(limits[row], (-1, 1), strict=True):
            # The very last values are spaced too coarsely to show a trend.
            depths = ((limit - u[row]) * direction - 2) / (_WINDOW_FRACTION * max(abs(limit), 10))
            counts = np.histogram(depths, [-np.inf, 0, 1, 2])[0]
            beyond_count, last_count, previous_count = counts.tolist()
            if beyond_count + last_count < _MIN_WINDOW_DRAWS:
                continue
            decay_ratio = last_count / max(previous_count, 1)
            if decay_ratio > _MAX_DECAY_RATIO or previous_count < _MIN_WINDOW_DRAWS:
                raise ImproperError
            share = last_count * decay_ratio / (1 - decay_ratio) / u.shape[1]
            if share > MAX_UNREPRESENTABLE_MASS:
                natural_limit = transform.natural(np.full((len(u), 1), 708.0 * direction))[row, 0]
                return ReferenceDefect(
                    f"about {share / (1 + share):.2%} of the posterior of {names[row]} lies beyond "
                    f"{natural_limit:.17g}, where floating point cannot hold it, so no sampler can "
                    "be right",
                    f"Make the log or logit of {names[row]} the parameter, or give it a prior with "
                    "less mass there.",
                )
    return None
