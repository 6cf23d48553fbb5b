"""The definition of a test posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcparity.core.arrays import BatchedGradient, Floats
from mcparity.core.limits import MAX_PARAMETERS
from mcparity.core.options import require_count
from mcparity.models.modes import Mode


@dataclass(frozen=True)
class ExactPosterior:
    """A test posterior. `kernel(x, constants, out, gradient)` fills `out` and `gradient`."""

    description: str
    names: Sequence[str]
    kernel: BatchedGradient
    constants: Sequence[float] | Floats
    generate_draws: Callable[[np.random.Generator, int], Floats]  # `[count, dim]`
    # Takes the module pymc, and adds the variables to the model in context.
    add_pymc_variables: Callable[[Any], None]
    bounds: Floats | None = None
    # Set if a normal around each mode approximates the posterior.
    modes: Sequence[Mode] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    has_prior: bool = False  # If true, the kernel's constants start with the two term weights.
    # Additional quantities to test, computed from `points[dim, k]`, and their names.
    compute_test_quantities: Callable[[Floats], Floats] | None = None
    test_quantity_names: Sequence[str] = ()


def require_dim(dim: int, min_dim: int = 1) -> None:
    """Raise InputError unless `dim` is an integer from `min_dim` to MAX_PARAMETERS."""
    require_count("dim", dim, min_dim, MAX_PARAMETERS)


def sample_inverse_cdf(
    grid: Floats, log_densities: Floats, rng: np.random.Generator, count: int
) -> Floats:
    """Return `count` inverse-CDF draws, from `log_densities` on a fine, uniform `grid`."""
    density = np.exp(log_densities - log_densities.max())
    cdf = np.append(0.0, np.cumsum(density[1:] + density[:-1]))
    return np.asarray(np.interp(rng.random(count) * cdf[-1], cdf, grid))
