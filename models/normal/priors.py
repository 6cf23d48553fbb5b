"""The normal model's options, and the priors derived from them for a data set."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError
from mcparity.core.limits import MAX_SPREAD, MIN_RELATIVE_SPREAD, MIN_SPREAD
from mcparity.core.options import MissingCodes, require_finite, require_positive

WEAK_PRIOR_SCALE = 10.0  # Default priors are this many sds of the data wide.


@dataclass(frozen=True)
class NormalPriors:
    """mu ~ Normal(mu_mean, mu_sd) and sigma ~ Uniform(0, sigma_upper)."""

    mu_mean: float
    mu_sd: float
    sigma_upper: float


TUTORIAL_PRIORS = NormalPriors(mu_mean=0.0, mu_sd=100.0, sigma_upper=10.0)


@dataclass(frozen=True)
class NormalOptions:
    """The options in `normal[...]`. Hyperparameters left unset follow `priors`."""

    priors: Literal["default", "tutorial"] = "default"
    mu_mean: float | None = None
    mu_sd: float | None = None
    sigma_upper: float | None = None
    missing: MissingCodes = None  # A file's code for a missing value.

    def __post_init__(self) -> None:
        require_finite(mu_mean=self.mu_mean)
        require_positive(mu_sd=self.mu_sd, sigma_upper=self.sigma_upper)

    def override_priors(self, base: NormalPriors) -> NormalPriors:
        """Return `base` with each hyperparameter that these options set replaced."""
        mu_mean = self.mu_mean
        if mu_mean is None:
            mu_mean = base.mu_mean
        return NormalPriors(
            mu_mean,
            self.mu_sd or base.mu_sd,
            self.sigma_upper or base.sigma_upper,
        )

    def derive_priors(self, values: Floats) -> NormalPriors:
        mean, sd = _compute_mean_and_sd(values)
        if self.priors == "tutorial":
            return self.override_priors(TUTORIAL_PRIORS)
        return self.override_priors(
            NormalPriors(mean, WEAK_PRIOR_SCALE * sd, WEAK_PRIOR_SCALE * sd)
        )


def _compute_mean_and_sd(values: Floats) -> tuple[float, float]:
    if len(values) < 2 or values.min() == values.max():
        cause = "There is one value"
        if len(values) > 1:
            cause = f"All {len(values)} values are equal"
        raise InputError(f"{cause}, so sigma cannot be estimated. Give two or more that differ.")
    with np.errstate(all="ignore"):
        mean = float(values.mean())
        sd = float(values.std())
    if not MIN_SPREAD < sd < MAX_SPREAD:
        raise InputError(
            f"The values' spread lies outside {MIN_SPREAD:g} to {MAX_SPREAD:g}. "
            "Give them in another unit."
        )
    if sd / np.sqrt(len(values)) < MIN_RELATIVE_SPREAD * abs(mean):
        raise InputError(
            f"The values differ by only {sd:.2g} around {mean:.6g}, too little for "
            "floating-point numbers. Subtract a constant from them."
        )
    return mean, sd
