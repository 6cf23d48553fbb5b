"""The bandit's options, and the priors derived from them for a data set."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError
from mcparity.core.limits import MAX_ARMS, MAX_SPREAD, MIN_SPREAD
from mcparity.core.options import MissingCodes, require_count, require_finite, require_positive

# The default prior sd of inverse_temperature x outcome scale. At 5, a value difference of one
# outcome scale gives a 99% preference.
WEAK_PRIOR_SCALE = 5.0
TUTORIAL_RATE_MEAN = 0.15
TUTORIAL_RATE_SD = 0.05
# Prior sd of stickiness and the bias, in log odds. A value of 2 gives 88% against 12%.
BONUS_SD = 2.0
INITIAL_VALUE_SD = 2.0  # Prior sd of a free initial value, in units of the outcome scale.
DUAL_RATE_NAMES = ("learning_rate_gain", "learning_rate_loss")
# Parameters that options add to the base model.
EXTENSION_PARAMETERS = (*DUAL_RATE_NAMES, "stickiness", "bias", "initial_value")

type ParameterSetting = float | Literal["free"] | None


def get_bounds(name: str) -> tuple[float, float]:
    """Return the lower and upper bound of the parameter `name`."""
    if name.startswith("learning_rate"):
        return 0.0, 1.0
    if name == "inverse_temperature":
        return 0.0, math.inf
    return -math.inf, math.inf


@dataclass(frozen=True)
class BanditPriors:
    """The free parameters and their priors. Each prior is a normal, truncated at the bounds."""

    rate_mean: float
    rate_sd: float  # Infinite for a flat prior.
    fixed_temperature: float | None
    temperature_sd: float
    initial_value: float
    initial_sd: float = 0.0  # 0 if it is fixed.
    learning_rates: int = 1
    stickiness: float | None = 0.0  # `stickiness` and `bias` are None if they are free.
    bias: float | None = 0.0

    @property
    def rate_names(self) -> tuple[str, ...]:
        if self.learning_rates == 2:
            return DUAL_RATE_NAMES
        return ("learning_rate",)

    @property
    def _settings(self) -> dict[str, float | None]:
        return dict.fromkeys(self.rate_names) | {
            "inverse_temperature": self.fixed_temperature,
            "stickiness": self.stickiness,
            "bias": self.bias,
            "initial_value": None if self.initial_sd else self.initial_value,
        }

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, value in self._settings.items() if value is None)

    @property
    def fixed_values(self) -> dict[str, float]:
        return {name: value for name, value in self._settings.items() if value is not None}

    @property
    def has_extensions(self) -> bool:
        return (self.learning_rates, self.stickiness, self.bias, self.initial_sd) != (1, 0, 0, 0)

    def format_fixed_values(self) -> list[str]:
        nonzero_values = {
            name: value
            for name, value in self.fixed_values.items()
            if value and name != "initial_value"
        }
        return [f"{name} = {value:g}" for name, value in nonzero_values.items()]

    def get_mean_and_sd(self, name: str) -> tuple[float, float]:
        """Return the mean and sd of the prior of the free parameter `name`, before truncation."""
        moments = dict.fromkeys(("stickiness", "bias"), (0.0, BONUS_SD))
        moments["inverse_temperature"] = 0.0, self.temperature_sd
        moments["initial_value"] = self.initial_value, self.initial_sd
        return moments.get(name, (self.rate_mean, self.rate_sd))


@dataclass(frozen=True)
class BanditOptions:
    """The options in `bandit[...]`. Hyperparameters left unset follow `priors`."""

    priors: Literal["default", "tutorial", "hbayesdm"] = "default"
    learning_rate_mean: float | None = None
    learning_rate_sd: float | None = None
    inverse_temperature: ParameterSetting = None
    inverse_temperature_sd: float | None = None
    initial_value: ParameterSetting = None
    learning_rates: int = 1
    stickiness: ParameterSetting = None
    bias: ParameterSetting = None
    group: bool = False
    group_sd: float | None = None  # The scale of the half-normal prior on each of a group's sds.
    arms: int | None = None
    missing: MissingCodes = None  # A file's code for a missed trial.

    def __post_init__(self) -> None:
        require_finite(
            learning_rate_mean=self.learning_rate_mean,
            initial_value=_get_fixed_value(self.initial_value),
            stickiness=_get_fixed_value(self.stickiness),
            bias=_get_fixed_value(self.bias),
        )
        require_positive(
            learning_rate_sd=self.learning_rate_sd,
            inverse_temperature=_get_fixed_value(self.inverse_temperature),
            inverse_temperature_sd=self.inverse_temperature_sd,
            group_sd=self.group_sd,
        )
        require_count("learning_rates", self.learning_rates, 1, 2)
        if self.arms is not None:
            require_count("arms", self.arms, 2, MAX_ARMS)
        has_rate_mean = self.learning_rate_mean is not None
        has_rate_sd = self.learning_rate_sd is not None
        if has_rate_mean != has_rate_sd and self.priors == "default":
            raise InputError("Give learning_rate_mean and learning_rate_sd together.")

    def resolve_initial_value(self, default: float) -> float:
        """Return the fixed `initial_value` option, else `default` for default priors, else 0."""
        fixed_value = _get_fixed_value(self.initial_value)
        if fixed_value is not None:
            return fixed_value
        if self.priors == "default":
            return default
        return 0.0

    def derive_priors(self, outcomes: Floats, default_initial_value: float = 0.0) -> BanditPriors:
        """Return the priors for one subject's `outcomes`."""
        initial_value = self.resolve_initial_value(default_initial_value)
        return self.create_priors(initial_value, compute_outcome_scale(outcomes, initial_value))

    def create_priors(self, initial_value: float, outcome_scale: float) -> BanditPriors:
        """Return the priors for `initial_value` and outcomes of magnitude `outcome_scale`."""
        if not self.group and (self.priors == "hbayesdm" or self.group_sd):
            option = "group_sd" if self.group_sd else "priors=hbayesdm"
            raise InputError(f"{option} is for a group. Add --group, or bandit[group=true].")
        is_tutorial = self.priors == "tutorial"
        temperature_setting = self.inverse_temperature
        if temperature_setting is None and is_tutorial and self.inverse_temperature_sd is None:
            temperature_setting = 1.0
        rate_mean = self.learning_rate_mean
        if rate_mean is None:
            rate_mean = TUTORIAL_RATE_MEAN
        default_rate_sd = TUTORIAL_RATE_SD if is_tutorial else math.inf
        initial_sd = 0.0
        if self.initial_value == "free":
            initial_sd = INITIAL_VALUE_SD * outcome_scale
        return BanditPriors(
            rate_mean,
            self.learning_rate_sd or default_rate_sd,
            _get_fixed_value(temperature_setting),
            self.inverse_temperature_sd or WEAK_PRIOR_SCALE / outcome_scale,
            initial_value,
            initial_sd,
            self.learning_rates,
            _get_fixed_value(self.stickiness or 0.0),
            _get_fixed_value(self.bias or 0.0),
        )


def _get_fixed_value(setting: ParameterSetting) -> float | None:
    if isinstance(setting, str):
        return None
    return setting


def compute_outcome_scale(outcomes: Floats, initial_value: float | Floats) -> float:
    """Return the root mean square of `outcomes - initial_value`."""
    with np.errstate(all="ignore"):
        outcome_scale = float(np.sqrt(np.mean((outcomes - initial_value) ** 2)))
    if (outcomes == initial_value).all():
        raise InputError(
            f"Every outcome equals the initial value {outcomes.flat[0]:g}, so there is "
            "nothing to learn. Check the outcome column, or set bandit[initial_value=...]."
        )
    if not MIN_SPREAD < outcome_scale < MAX_SPREAD:
        raise InputError(
            f"The outcomes' size lies outside {MIN_SPREAD:g} to {MAX_SPREAD:g}. "
            "Give them in another unit."
        )
    return outcome_scale
