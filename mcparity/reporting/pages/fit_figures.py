"""The figures on a fit's page, with their captions."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from mcparity.core.names import create_slug
from mcparity.reporting.document import Block, Fold, Picture, Text
from mcparity.reporting.plots.fit import plot_subject, plot_subject_estimates
from mcparity.reporting.plots.fit_checks import plot_predictive_check, plot_recovery
from mcparity.reporting.plots.group import plot_joint_posterior, plot_population
from mcparity.reporting.results import FitResult

_CAPTIONS = {
    "population": "The population's posteriors. One that follows its prior has learnt little from "
    "the data.",
    "subjects": "Each subject's estimates. Bars are 90% posterior intervals, and a hollow "
    "arrow at the edge stands for an estimate that is off the scale.",
    "joint": "Two parameters together. A tilted cloud on the left means that the data can trade "
    "one for the other.",
    "predictions": "Each choice is predicted from the trials that really came before it. About "
    "nine in ten observed points should lie within the band, and the subjects near the line.",
    "recovery": "True against fitted values, with 90% intervals. Coverage is the share of those "
    "that hold the truth.",
    "subject": "A healthy trace fills its band after the shaded burn-in. A posterior much narrower "
    "than the prior has learnt from the data. At the bottom, the model should follow the data.",
}


def build_figure_blocks(report: FitResult, prefix: str = "") -> Iterator[Block]:
    """Yield the study-level figures, then one collapsible section per plotted subject.

    `prefix` starts each figure's name, and distinguishes the models of one report.
    """
    for name, figure in _plot_study_figures(report):
        yield Picture(prefix + name, figure, _CAPTIONS[name])
    for index, data in enumerate(report.portraits, 1):
        figure = plot_subject(data, report.estimates)
        picture = Picture(
            prefix + create_slug(str(index), "subject", data.subject), figure, _CAPTIONS["subject"]
        )
        yield Fold(f"Subject {data.subject}", [picture], index <= 2)
    if not prefix and len(report.portraits) < len(
        {row.subject for row in report.subject_estimates}
    ):
        yield Text("For a subject's own figure, fit it alone with --subject.")


def _plot_study_figures(report: FitResult) -> Iterator[tuple[str, Figure]]:
    subject_estimates = report.subject_estimates
    population = report.population
    names = sorted(
        dict.fromkeys(row.parameter for row in subject_estimates),
        key=lambda name: name.endswith("_loss"),
    )
    if population.posterior:
        yield "population", plot_population(population, report.estimates)
    if len({row.subject for row in subject_estimates}) > 1:
        yield "subjects", plot_subject_estimates(subject_estimates, report.unpooled)
    if population.posterior and len(names) > 1:
        yield "joint", plot_joint_posterior(population, report.estimates, names[:2])
    if report.predictive.curves:
        yield "predictions", plot_predictive_check(report.predictive)
    if report.recovery:
        yield "recovery", plot_recovery(report.recovery, subject_estimates)
