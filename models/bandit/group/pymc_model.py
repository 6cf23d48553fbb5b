"""The hierarchical bandit in PyMC. It shares data and hyperparameters with density.py."""

from collections.abc import Mapping

import pymc as pm

from mcparity.models.bandit.model import Bandit
from mcparity.models.bandit.pymc_choices import add_choice_likelihood
from mcparity.models.group.population import Link, Population

_INVERSE_LINKS = {Link.IDENTITY: lambda x: x, Link.LOG: pm.math.exp, Link.PROBIT: pm.math.invprobit}


def build_model(population: Population, subjects: Mapping[str, Bandit]) -> pm.Model:
    """Return the non-centred PyMC model of `subjects` drawn from `population`."""
    parameters = population.parameters
    with pm.Model(coords={"subject": list(subjects)}) as model:
        mus = [
            pm.Normal(f"mu_{parameter.name}", parameter.mu_mean, parameter.mu_sd)
            for parameter in parameters
        ]
        sigmas = [
            pm.HalfNormal(f"sigma_{parameter.name}", parameter.sigma_sd) for parameter in parameters
        ]
        zs = [pm.Normal(f"z_{parameter.name}", dims="subject") for parameter in parameters]
        free_parameters = {
            parameter.name: parameter.scale * _INVERSE_LINKS[parameter.link](mu + sigma * z)
            for parameter, mu, sigma, z in zip(parameters, mus, sigmas, zs, strict=True)
        }
        subject_models = subjects.values()
        add_choice_likelihood(
            [subject.trials for subject in subject_models],
            [subject.priors.fixed_values for subject in subject_models],
            free_parameters,
        )
    return model
