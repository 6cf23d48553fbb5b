"""The number of chains and their starts, as `sample`, `fit` and `animate` take them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError, format_names
from mcparity.core.limits import MAX_CHAINS, MAX_KEPT_VALUES
from mcparity.core.options import require_count
from mcparity.samplers.protocol import Traits

type Starts = ArrayLike | Mapping[str, float] | None


def resolve_chains_and_starts(
    names: tuple[str, ...], traits: Traits, chains: int | None, steps: int, starts: Any
) -> tuple[int, Floats | None]:
    """Return the chain count, and the initial points as `[k, dim]` or None.

    Parameters
    ----------
    names
        The model's parameter names.
    traits
        The sampler's traits, which supply the default chain count and the warm-up length.
    chains
        The requested chain count, or None for the default.
    steps
        The number of steps per chain, to check against `MAX_KEPT_VALUES`.
    starts
        None, one point as an array or a mapping by name, or one point per chain.
    """
    points = _parse_starts(starts, names)
    start_count = 1 if points is None else len(points)
    if chains is not None:
        chain_count = chains
    elif start_count > 1:
        chain_count = start_count
    elif traits.is_ensemble:
        chain_count = traits.chains
    else:
        chain_count = min(traits.chains, 4)
    require_count("The number of chains", chain_count, 1, MAX_CHAINS)
    if chain_count * (traits.warmup + steps) * len(names) > MAX_KEPT_VALUES:
        raise InputError(
            f"{chain_count:,} chains of {steps:,} steps are over the limit of "
            f"{MAX_KEPT_VALUES:,} values. Ask for fewer."
        )
    if start_count not in (1, chain_count):
        raise InputError(f"There are {start_count} starts for {chain_count} chains. Give one each.")
    return chain_count, points


def _parse_starts(starts: Any, names: tuple[str, ...]) -> Floats | None:
    if starts is None:
        return None
    message = f"A start needs one value for each of: {format_names(names)}."
    if isinstance(starts, Mapping):
        if starts.keys() != set(names):
            raise InputError(message)
        starts = [starts[name] for name in names]
    points = np.atleast_2d(np.asarray(starts, dtype=np.float64))
    if points.ndim != 2 or points.shape[1] != len(names):
        raise InputError(message)
    return points
