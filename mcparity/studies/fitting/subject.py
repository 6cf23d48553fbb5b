"""Fit one subject with each requested method."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.core.errors import InputError
from mcparity.models.model import Model
from mcparity.models.protocols import Fittable
from mcparity.samplers.faults import Fault
from mcparity.studies.fitting import remarks
from mcparity.studies.fitting.mcmc import McmcPlan, run_mcmc
from mcparity.studies.fitting.optimum import Optimum, find_optimum
from mcparity.studies.fitting.plot_data import build_subject_plot_data
from mcparity.studies.fitting.result import Estimate, SubjectFit
from mcparity.validation.settings import create_rng
from mcparity.validation.statistics.convergence import Convergence


@dataclass(frozen=True)
class Subject[M: Model]:
    """A subject's label and model, with the true parameters if the data are simulated."""

    label: str
    model: M
    truth: Mapping[str, float]

    def create_estimate(self, method: str, name: str) -> Estimate:
        """Return a row for the parameter `name` whose fitted values are all NaN."""
        true_value = self.truth.get(name, math.nan)
        return Estimate(
            self.label, method, name, n=self.model.observation_count, true_value=true_value
        )

    def compute_log_likelihood(self, point: Floats) -> float:
        """Return the model's log-likelihood at `point`, on the natural scale."""
        return float(self.model.get_density("likelihood")(point))

    def build_mcmc_estimates(
        self, names: tuple[str, ...], values: Floats, diagnostics: Sequence[Convergence]
    ) -> list[Estimate]:
        """Return a row for each parameter in `names`, from the draws `values[name, chain, draw]`.

        The log-likelihood is NaN for a population, whose `names` are not a point of its model.
        """
        means = values.mean(axis=(1, 2))
        sds = values.std(axis=(1, 2))
        lower, upper = np.quantile(values, [0.05, 0.95], axis=(1, 2)).tolist()
        log_likelihood = math.nan
        if names == self.model.names:
            log_likelihood = self.compute_log_likelihood(means)
        return [
            replace(
                self.create_estimate("mcmc", name),
                estimate=float(means[i]),
                sd=float(sds[i]),
                lower=lower[i],
                upper=upper[i],
                **vars(diagnostics[i]),
                log_likelihood=log_likelihood,
            )
            for i, name in enumerate(names)
        ]


def fit_subject(
    subject: Subject[Fittable],
    methods: tuple[str, ...],
    plan: McmcPlan | None,
    seed: int,
    include_plot_data: bool,
) -> SubjectFit:
    """Fit `subject` with each of `methods`. `plan` is None unless they include "mcmc"."""
    model = subject.model
    optima = {"mle": find_optimum(model, "likelihood"), "map": find_optimum(model, "posterior")}
    rows: dict[str, list[Estimate]] = {}
    notes: dict[str, list[str]] = {}
    points: dict[str, Floats] = {}
    for method, optimum in optima.items():
        if method not in methods:
            continue
        rows[method] = _build_optimum_estimates(subject, method, optimum)
        notes[method] = [*remarks.describe_optimum(model, optimum, method.upper())]
        if not optimum.unbounded_indices:
            points[method] = optimum.point

    mcmc = None
    warning = ""
    if plan is not None:
        try:
            mcmc, notes["mcmc"], warning = run_mcmc(
                model, plan, create_rng(seed, "fit", subject.label)
            )
        except (Fault, InputError) as error:
            rows["mcmc"] = [subject.create_estimate("mcmc", name) for name in model.names]
            notes["mcmc"] = [f"MCMC failed. {error}"]
        else:
            points["mcmc"] = mcmc.retained_draws.points.mean(axis=(1, 2))
            rows["mcmc"] = subject.build_mcmc_estimates(
                model.names, mcmc.retained_draws.points, mcmc.diagnostics
            )
            if warning:
                notes["mcmc"].append(warning)

    conflict_notes = [*remarks.describe_prior_conflict(model, optima["mle"], optima["map"])]
    chance_notes = [*remarks.describe_chance_fit(model, optima["mle"])]
    estimates: list[Estimate] = []
    notes_by_topic: dict[str, str] = {}
    for method, method_notes in notes.items():
        method_notes += chance_notes
        if method != "mle":
            method_notes += conflict_notes
        estimates += [replace(row, note=" ".join(method_notes)) for row in rows[method]]
        # MAP and MCMC would both report the posterior's second mode, so keep one note per topic.
        notes_by_topic |= {note.partition(":")[0]: note for note in method_notes}

    point = _select_point(points, optima["map"])
    plot_data = None
    if include_plot_data and point is not None:
        plot_data = build_subject_plot_data(subject.label, model, point, mcmc)
    return SubjectFit(
        estimates=estimates,
        notes=list(notes_by_topic.values()),
        is_reliable=plan is None or (mcmc is not None and not warning),
        is_guessing=bool(chance_notes),
        point=point,
        draws=_add_log_density(model, mcmc.thinned_draws) if mcmc else None,
        plot_data=plot_data,
    )


def _select_point(points: Mapping[str, Floats], map_optimum: Optimum) -> Floats | None:
    """Return the estimate to compute per-trial values from. `points` is keyed by method."""
    for method in ("map", "mcmc", "mle"):
        if method in points:
            return points[method]
    if map_optimum.unbounded_indices:
        return None
    return map_optimum.point  # If no MLE exists, the MAP is used even if it was not requested.


def _add_log_density(model: Model, draws: Draws) -> Draws:
    return replace(draws, statistics={"lp": model.get_density()(draws.points), **draws.statistics})


def _build_optimum_estimates(
    subject: Subject[Fittable], method: str, optimum: Optimum
) -> list[Estimate]:
    names = subject.model.names
    if method == "mle":
        log_likelihood = optimum.log_density
    else:
        log_likelihood = subject.compute_log_likelihood(optimum.point)
    rows = []
    for i, name in enumerate(names):
        row = replace(subject.create_estimate(method, name), log_likelihood=log_likelihood)
        if method == "mle":
            aic = 2 * len(names) - 2 * log_likelihood
            bic = math.log(row.n) * len(names) - 2 * log_likelihood
            row = replace(row, aic=aic, bic=bic)
        if not optimum.unbounded_indices and i not in optimum.unidentified_indices:
            row = replace(row, estimate=float(optimum.point[i]), sd=float(optimum.sds[i]))
        rows.append(row)
    return rows
