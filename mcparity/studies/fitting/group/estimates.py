"""Fit a group with each requested method, giving estimates for the population and subjects."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.draws import Draws
from mcparity.core.errors import InputError
from mcparity.core.limits import MAX_POINTWISE_VALUES
from mcparity.execution.progress import Progress
from mcparity.models.group.model import GroupModel
from mcparity.models.group.population import GROUP_LABEL
from mcparity.models.model import Model
from mcparity.samplers.faults import Fault
from mcparity.studies.fitting.group.marginal import MarginalLikelihood, maximize_marginal
from mcparity.studies.fitting.group.mcmc import GroupMcmcResult, run_group_mcmc
from mcparity.studies.fitting.mcmc import McmcPlan
from mcparity.studies.fitting.result import Estimate, SubjectFit
from mcparity.studies.fitting.subject import Subject
from mcparity.validation.settings import create_rng

# A large study stores fewer draws, to bound the size of its pointwise log-likelihood.
STORED_DRAW_RANGE = 1000, 4000


@dataclass
class _EstimateBuilder:
    """Collects the results of each method for the population or for one subject."""

    names: tuple[str, ...]
    subject: Subject[Model]
    rows: list[Estimate] = field(default_factory=list)
    point: Floats | None = None
    draws: Draws | None = None

    def add_estimates(
        self, method: str, estimates: Floats, sds: Floats, **shared_fields: float
    ) -> None:
        """Append a row for each of `names`. `shared_fields` are set in every row."""
        for name, estimate, sd in zip(self.names, estimates.tolist(), sds.tolist(), strict=True):
            row = self.subject.create_estimate(method, name)
            self.rows.append(replace(row, estimate=estimate, sd=sd, **shared_fields))  # type: ignore[arg-type]


def fit_group(
    model: GroupModel,
    truths: Mapping[str, Mapping[str, float]],
    methods: tuple[str, ...],
    plan: McmcPlan | None,
    seed: int,
    progress: Progress | None = None,
) -> dict[str, SubjectFit]:
    """Fit `model` with each of `methods`, and return the fits by subject label.

    The first entry, `GROUP_LABEL`, is the population: the typical subject's values and the sigmas.
    `truths` holds the true parameters by label. `plan` is None unless `methods` includes "mcmc".
    """
    progress = progress or Progress(False)
    names = model.population.names
    population: Subject[Model] = Subject(GROUP_LABEL, model, truths.get(GROUP_LABEL, {}))
    builders = [_EstimateBuilder((*names, *model.population.prefix_names("sigma")), population)]
    builders += [
        _EstimateBuilder(names, Subject(label, subject_model, truths.get(label, {})))
        for label, subject_model in model.subjects.items()
    ]
    notes: dict[str, list[str]] = {}
    point_methods = [method for method in methods if method != "mcmc"]
    for method in progress.track_items("Maxima", point_methods):
        notes[method] = _add_optimum_estimates(builders, model, method)
    warning = ""
    if plan is not None:
        try:
            mcmc, notes["mcmc"], warning = run_group_mcmc(
                model, plan, create_rng(seed, "fit"), progress
            )
        except (Fault, InputError) as error:
            notes["mcmc"] = []
            warning = f"MCMC failed. {error}"
            _add_nan_estimates(builders, "mcmc")
        else:
            _add_mcmc_estimates(builders, model, mcmc)
        if warning:
            notes["mcmc"].append(warning)

    population_notes = [note for method_notes in notes.values() for note in method_notes]
    fits = {}
    for builder in builders:
        fits[builder.subject.label] = SubjectFit(
            estimates=[replace(row, note=" ".join(notes[row.method])) for row in builder.rows],
            notes=population_notes if builder is builders[0] else [],
            is_reliable=not warning,
            point=builder.point,
            draws=builder.draws,
        )
    return fits


def _add_nan_estimates(builders: list[_EstimateBuilder], method: str) -> None:
    for builder in builders:
        nans = np.full(len(builder.names), np.nan)
        builder.add_estimates(method, nans, nans)


def _add_optimum_estimates(
    builders: list[_EstimateBuilder], model: GroupModel, method: str
) -> list[str]:
    """Add the population's marginal MLE or MAP to `builders[0]`, and return notes on it.

    The subjects get their posterior means given that population, as in empirical Bayes.
    """
    population = model.population
    marginal = MarginalLikelihood(model)
    optimum = maximize_marginal(marginal, with_priors=method == "map")
    if optimum.is_unbounded:
        _add_nan_estimates(builders, method)
        return [f"No {method.upper()} exists: the data do not bound the population. Use MCMC."]
    if marginal.has_low_ess(optimum.point):
        _add_nan_estimates(builders, method)
        return [f"The subjects could not be integrated out for the {method.upper()}. Use MCMC."]
    mu, sigma = optimum.point.reshape(2, -1)
    mu_sd, sigma_sd = optimum.sds.reshape(2, -1)
    # The delta method, with a central difference of step mu_sd / 100.
    typical_sd = (
        population.to_natural(mu + mu_sd / 100) - population.to_natural(mu - mu_sd / 100)
    ) * 50
    log_likelihood = float(marginal.compute_log_likelihood(optimum.point))
    fit_statistics = {"log_likelihood": log_likelihood}
    if method == "mle":
        parameter_count = len(optimum.point)
        fit_statistics["aic"] = 2 * parameter_count - 2 * log_likelihood
        bic_penalty = math.log(model.observation_count) * parameter_count
        fit_statistics["bic"] = bic_penalty - 2 * log_likelihood
    estimates = np.r_[population.to_natural(mu), sigma]
    builders[0].add_estimates(method, estimates, np.r_[typical_sd, sigma_sd], **fit_statistics)
    means, sds = marginal.compute_subject_moments(optimum.point)
    for index, builder in enumerate(builders[1:]):
        builder.point = means[:, index]
        builder.add_estimates(
            method,
            builder.point,
            sds[:, index],
            log_likelihood=builder.subject.compute_log_likelihood(builder.point),
        )
    boundary_names = np.array(population.prefix_names("sigma"))[sigma == 0]
    return [f"The {method.upper()} of {name} sits on its bound, 0." for name in boundary_names]


def _add_mcmc_estimates(
    builders: list[_EstimateBuilder], model: GroupModel, mcmc: GroupMcmcResult
) -> None:
    """Add posterior summaries and thinned draws to `builders`, whose first is the population."""
    population = model.population
    draws = mcmc.draws
    mu, sigma, latent = population.split_points(mcmc.latent_points)
    population_indices = np.arange(len(mu) + len(sigma))
    subject_indices = np.arange(len(population_indices), len(mcmc.latent_points)).reshape(
        latent.shape[:2]
    )
    draw_count = int(np.clip(MAX_POINTWISE_VALUES / model.observation_count, *STORED_DRAW_RANGE))
    step_count = max(draw_count // draws.chain_count, 8)
    steps = np.unique(np.linspace(0, draws.step_count - 1, step_count).astype(int))
    stored_draws = draws.take_rows(draws.step_count * np.arange(draws.chain_count)[:, None] + steps)

    def add_rows(builder: _EstimateBuilder, values: Floats, parameter_indices: Ints) -> None:
        diagnostics = [mcmc.diagnostics[i] for i in parameter_indices]
        builder.rows += builder.subject.build_mcmc_estimates(builder.names, values, diagnostics)

    population_values = np.concatenate([population.to_natural(mu[:, 0]), sigma[:, 0]])
    add_rows(builders[0], population_values, population_indices)
    names = (*population.prefix_names(GROUP_LABEL, "sigma"), *population.prefix_names("mu"))
    population_draws = Draws.from_points(
        names, np.concatenate([population_values, mu[:, 0]])[..., steps]
    )
    statistics = {"lp": model.get_density()(stored_draws.points), **stored_draws.statistics}
    builders[0].draws = replace(population_draws, statistics=statistics)
    for index, builder in enumerate(builders[1:]):
        values = population.to_natural(latent[:, index])
        add_rows(builder, values, subject_indices[:, index])
        builder.point = values.mean(axis=(1, 2))
        builder.draws = Draws.from_points(builder.names, values[..., steps])
