"""The user's settings for a validation run, and the random number generators that they seed."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np

from mcparity.core.errors import InputError
from mcparity.core.limits import MAX_DRAWS
from mcparity.core.options import require_count
from mcparity.validation import thresholds

MIN_TOLERANCE = 0.005  # Below this, the integral's own error starts to matter.


@dataclass(frozen=True)
class ValidationSettings:
    tolerance: float = thresholds.DEFAULT_TOLERANCE
    seed: int = 0
    max_draws: int | None = None  # None leaves the budget to each sampler.

    def __post_init__(self) -> None:
        if not MIN_TOLERANCE <= self.tolerance <= thresholds.MAX_TOLERANCE:
            raise InputError(
                f"The tolerance is {self.tolerance}. Give one from {MIN_TOLERANCE} to "
                f"{thresholds.MAX_TOLERANCE}, in posterior sds."
            )
        create_rng(self.seed)
        if self.max_draws is not None:
            require_count("The draw budget", self.max_draws, 100, MAX_DRAWS)

    @property
    def required_ess(self) -> float:
        return thresholds.PASS_ESS / self.tolerance**2


def create_rng(seed: int, *purpose: object) -> np.random.Generator:
    """Return a generator that depends only on `seed` and `purpose`, in any process and any run."""
    require_count("The seed", seed, 0, 2**64 - 1)
    key = [crc32(str(part).encode()) for part in purpose]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
