"""Accumulate the results of a fit incrementally, so that an interrupted fit keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from mcparity.core.draws import Draws
from mcparity.core.errors import format_count, format_names
from mcparity.models.group.population import GROUP_LABEL
from mcparity.models.protocols import ChoiceModel, Fittable
from mcparity.studies.fitting.loo import PointwiseLoo, rank_models
from mcparity.studies.fitting.mcmc import McmcPlan
from mcparity.studies.fitting.plot_data import build_group_plot_data
from mcparity.studies.fitting.predictive import run_predictive_check
from mcparity.studies.fitting.recovery import compute_recovery
from mcparity.studies.fitting.remarks import describe_guessers, describe_ranking
from mcparity.studies.fitting.result import (
    Estimate,
    GroupPlotData,
    PredictiveCheck,
    RankingRow,
    RivalDetails,
    SubjectFit,
)
from mcparity.studies.fitting.study import Fitter, StudyModel
from mcparity.validation.settings import create_rng

MAX_SUBJECT_FIGURES = 24  # Only the first subjects get a figure.

type SubjectFits = dict[str, SubjectFit]


@dataclass
class FitAccumulator:
    """The results so far of fitting `model` and its rivals."""

    model: StudyModel
    subject_labels: list[str]  # In file order.
    notes: list[str]
    fits: SubjectFits = field(default_factory=dict)
    unpooled: SubjectFits = field(default_factory=dict)  # Separate MLE fits of a group's subjects.
    predictive: PredictiveCheck = field(default_factory=PredictiveCheck)
    rivals: list[Estimate] = field(default_factory=list)
    rival_details: list[RivalDetails] = field(default_factory=list)
    ranking: list[RankingRow] = field(default_factory=list)
    are_rivals_reliable: bool = True

    def run_fits(
        self, fitter: Fitter, rivals: Sequence[StudyModel], plans: Sequence[McmcPlan]
    ) -> None:
        """Fit `model`, run its predictive check, and rank it against `rivals`.

        `plans` holds the MCMC plan of each rival.
        """
        self.fits.update(fitter.fit_model(self.model, MAX_SUBJECT_FIGURES))
        if self.model.group:
            unpooled_fitter = replace(fitter, methods=("mle",), plan=None, is_user_code=False)
            self.unpooled.update(unpooled_fitter.fit_subjects(self.model))
        self.predictive = _check_predictions(self.model, self.fits, fitter.seed)
        if rivals:
            self._rank_models(fitter, rivals, plans)

    def _rank_models(
        self, fitter: Fitter, rivals: Sequence[StudyModel], plans: Sequence[McmcPlan]
    ) -> None:
        loos_by_model: dict[str, dict[str, PointwiseLoo]] = {}
        unreliable_names: set[str] = set()

        def score_model(model: StudyModel, fits: SubjectFits) -> None:
            if not all(fit.is_reliable for fit in fits.values()):
                unreliable_names.add(model.name)
            subject_draws = [
                (label, fit.draws)
                for label, fit in fits.items()
                if fit.draws and label in model.subjects
            ]
            tracked_draws = fitter.progress.track_items(f"LOO of {model.name}", subject_draws)
            loos_by_model[model.name] = {
                label: PointwiseLoo.from_draws(model.subjects[label], draws)
                for label, draws in tracked_draws
            }

        score_model(self.model, self.fits)
        for rival, plan in zip(rivals, plans, strict=True):
            rival_fitter = replace(fitter, methods=("mcmc",), plan=plan)
            fits = self._sort_fits(dict(rival_fitter.fit_model(rival, MAX_SUBJECT_FIGURES)))
            self.rivals += self._collect_estimates(rival, fits)
            self.rival_details.append(_build_rival_details(rival, fits, fitter.seed))
            score_model(rival, fits)
        self.are_rivals_reliable = not unreliable_names
        shared_labels = []
        excluded_labels = []
        for label in self.subject_labels:
            if all(label in loos for loos in loos_by_model.values()):
                shared_labels.append(label)
            else:
                excluded_labels.append(label)
        if excluded_labels:
            self.notes.append(
                f"The ranking leaves out subjects that lack a fit: {format_names(excluded_labels)}."
            )
        if shared_labels:
            pooled_loos = {}
            for name, loos in loos_by_model.items():
                pooled_loos[name] = PointwiseLoo.from_parts(loos[label] for label in shared_labels)
            self.ranking = rank_models(pooled_loos, unreliable_names)

    def _sort_fits(self, fits: SubjectFits) -> SubjectFits:
        return {
            label: fits[label] for label in (GROUP_LABEL, *self.subject_labels) if label in fits
        }

    def _collect_estimates(self, model: StudyModel, fits: SubjectFits) -> list[Estimate]:
        format_priors = cache(model.format_priors)
        estimates = []
        for label, fit in self._sort_fits(fits).items():
            priors = format_priors(GROUP_LABEL if model.group else label)
            estimates += [replace(row, model=model.name, priors=priors) for row in fit.estimates]
        return estimates

    @property
    def fitted_subjects(self) -> dict[str, tuple[Fittable, SubjectFit]]:
        return {
            label: (model, self.fits[label])
            for label, model in self.model.subjects.items()
            if label in self.fits
        }

    @property
    def group_draws(self) -> Draws | None:
        if self.model.group and self.fits:
            return self.fits[GROUP_LABEL].draws
        return None

    @property
    def is_reliable(self) -> bool:
        return self.are_rivals_reliable and all(fit.is_reliable for fit in self.fits.values())

    @property
    def summary(self) -> str:
        unreliable_count = sum(not fit.is_reliable for fit in self.fits.values())
        if self.model.group and self.fits:
            scope = f"a group of {len(self.subject_labels):,} subjects"
            failed_part = "The group"
        else:
            scope = format_count(len(self.fits), "subject")
            failed_part = f"{unreliable_count:,}"
        summary = f"Fitted {self.model.name} to {scope}."
        if self.predictive.failures:
            summary += " Its predictive check fails."
        if self.is_reliable:
            return summary
        if not unreliable_count:
            failed_part = "A rival"
        return f"{summary} {failed_part} could not be fitted, or did not converge."

    def build_report_fields(self) -> dict[str, Any]:
        """Return the results as keyword arguments for a fit report."""
        fits = self._sort_fits(self.fits)
        group = self.model.group
        estimates = self._collect_estimates(self.model, fits)
        separate_fits = self.unpooled if group else fits
        are_guessing = [fit.is_guessing for fit in separate_fits.values()]
        best_names = [row.model for row in self.ranking[:1]]
        return {
            "is_group": bool(group),
            "estimates": estimates,
            "notes": [*self.notes, *describe_guessers(are_guessing, bool(group))],
            "remarks": {label: fit.notes for label, fit in fits.items() if fit.notes},
            "portraits": [fit.plot_data for fit in fits.values() if fit.plot_data],
            "unpooled": [
                row for fit in self._sort_fits(self.unpooled).values() for row in fit.estimates
            ],
            "population": _build_population_plot_data(self.model, fits),
            "predictive": self.predictive,
            "recovery": compute_recovery(
                row for row in estimates if row.subject in self.model.subjects
            ),
            "ranking": self.ranking,
            "ranking_notes": [*describe_ranking(self.ranking)],
            "rivals": self.rivals,
            "rival_details": [
                details if details.model in best_names else replace(details, portraits=[])
                for details in self.rival_details
            ],
        }


def _check_predictions(model: StudyModel, fits: SubjectFits, seed: int) -> PredictiveCheck:
    choice_fits = []
    for label, subject_model in model.subjects.items():
        if (
            label in fits
            and (draws := fits[label].draws)
            and isinstance(subject_model, ChoiceModel)
        ):
            choice_fits.append((subject_model, draws))
    if not choice_fits:
        return PredictiveCheck()
    return run_predictive_check(choice_fits, create_rng(seed, "predictive"))


def _build_population_plot_data(model: StudyModel, fits: SubjectFits) -> GroupPlotData:
    if model.group and fits and (draws := fits[GROUP_LABEL].draws):
        return build_group_plot_data(model.group, draws)
    return GroupPlotData()


def _build_rival_details(model: StudyModel, fits: SubjectFits, seed: int) -> RivalDetails:
    return RivalDetails(
        model=model.name,
        is_group=bool(model.group),
        remarks={label: fit.notes for label, fit in fits.items() if fit.notes},
        predictive=_check_predictions(model, fits, seed),
        population=_build_population_plot_data(model, fits),
        portraits=[fit.plot_data for fit in fits.values() if fit.plot_data],
    )
