"""The hierarchical bandit's links, and its priors."""

import math

from mcparity.core.errors import InputError
from mcparity.models.bandit.priors import BONUS_SD, BanditOptions, BanditPriors
from mcparity.models.group.population import Link, Population, VaryingParameter

# 95% prior interval of the typical inverse_temperature x outcome scale: 0.1 to 38.
MEDIAN_INVERSE_TEMPERATURE = 2.0
LOG_INVERSE_TEMPERATURE_SD = 1.5
SIGMA_SD = 1.0  # At a sigma of 1, learning rates can be spread evenly from 0 to 1.
HBAYESDM_SIGMA_SD = 0.2
HBAYESDM_MAX_INVERSE_TEMPERATURE = 5.0


def create_population(
    options: BanditOptions, priors: BanditPriors, outcome_scale: float
) -> Population:
    """Return the population of the parameters that are free in `priors`.

    `outcome_scale` is the result of `compute_outcome_scale` for the pooled outcomes.
    """
    single_subject_options = ("learning_rate_mean", "learning_rate_sd", "inverse_temperature_sd")
    invalid_options = [
        name for name in single_subject_options if getattr(options, name) is not None
    ]
    if options.priors == "tutorial":
        invalid_options.append("priors=tutorial")
    if invalid_options:
        raise InputError(
            f"{invalid_options[0]} sets a single subject's prior, so drop it. "
            "A group takes group_sd, and priors=hbayesdm."
        )
    is_hbayesdm = options.priors == "hbayesdm"
    if is_hbayesdm:
        default_sigma_sd = HBAYESDM_SIGMA_SD
        initial_sd = outcome_scale
        bonus_sd = 1.0
    else:
        default_sigma_sd = SIGMA_SD
        initial_sd = priors.initial_sd
        bonus_sd = BONUS_SD
    sigma_sd = options.group_sd or default_sigma_sd

    def create_parameter(name: str) -> VaryingParameter:
        if name in priors.rate_names:
            return VaryingParameter(name, Link.PROBIT, 0.0, 1.0, sigma_sd)
        if name == "inverse_temperature" and is_hbayesdm:
            return VaryingParameter(
                name, Link.PROBIT, 0.0, 1.0, sigma_sd, HBAYESDM_MAX_INVERSE_TEMPERATURE
            )
        if name == "inverse_temperature":
            log_median = math.log(MEDIAN_INVERSE_TEMPERATURE)
            return VaryingParameter(
                name, Link.LOG, log_median, LOG_INVERSE_TEMPERATURE_SD, sigma_sd, 1 / outcome_scale
            )
        if name == "initial_value":
            return VaryingParameter(
                name, Link.IDENTITY, priors.initial_value, initial_sd, sigma_sd * outcome_scale
            )
        return VaryingParameter(name, Link.IDENTITY, 0.0, bonus_sd, sigma_sd)

    return Population(tuple(map(create_parameter, priors.names)))
