"""The page of a `fit` report."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mcparity.core.errors import format_count
from mcparity.models.group.population import GROUP_LABEL
from mcparity.reporting.document import (
    Badge,
    Block,
    Document,
    Fold,
    Heading,
    Item,
    Table,
    Text,
)
from mcparity.reporting.numbers import format_fixed, format_integer, format_number
from mcparity.reporting.pages import fit_checks
from mcparity.reporting.pages.sections import build_priors_table, build_provenance_blocks
from mcparity.reporting.results import FitResult
from mcparity.studies.fitting.result import Estimate, GroupPlotData, PredictiveCheck

MAX_SUMMARY_SUBJECTS = 24  # With more subjects, terminal output is aggregated.
MAX_REMARK_KINDS = 4  # The number of remark categories in the aggregated output.
_GROUP_ROWS_NOTE = (
    "The group's rows are those of the typical subject. Each sigma is the sd among subjects, on "
    "the scale that the priors in the appendix show."
)


def build_page(report: FitResult, plots: bool) -> Document:
    """Build the document for `report`, with figures if `plots`."""
    verdict_badge = Badge(report.verdict, report.summary)
    notes = [Text(note) for note in report.notes]
    if report.sampler:
        notes.append(Text(f"MCMC by {report.sampler}. Its estimate is the posterior mean."))
    priors = _build_subject_priors_table(report)
    terminal_estimates, page_estimates = _build_estimate_blocks(report)
    ranking = fit_checks.build_ranking_blocks(report)
    checks = fit_checks.build_check_blocks(report)
    failures = fit_checks.build_failure_blocks(report)
    rivals = _split_rivals(report)

    blocks: list[Block] = [verdict_badge, *failures, *notes]
    if ranking:
        blocks += [Heading("Comparison of models"), *ranking]
    blocks += [Heading(f"Estimates of {report.model}" if rivals else "Estimates"), *page_estimates]
    if checks:
        blocks += [Heading("Checks"), *checks]
    if plots:
        from mcparity.reporting.pages.fit_figures import build_figure_blocks

        blocks += [Heading("Figures"), *build_figure_blocks(report)]
    for index, rival in enumerate(rivals, 1):
        blocks += _build_rival_blocks(rival, f"rival-{index}-", plots)
    blocks += [Heading("Appendix"), priors, *build_provenance_blocks(report)]

    summary_blocks: list[Block] = [*notes, *terminal_estimates]
    if not report.is_group and not _has_many_subjects(report):
        summary_blocks.append(priors)
    summary_blocks += ranking
    for rival in rivals:
        if rival.model in [row.model for row in report.ranking[:1]]:
            summary_blocks.append(Text(f"The estimates of {rival.model}, which ranks first:"))
            summary_blocks += _build_estimate_blocks(rival)[0]
    summary_blocks += [*failures, verdict_badge]
    return Document(f"mcparity: {report.model} fitted", summary_blocks, blocks)


def _split_rivals(report: FitResult) -> list[FitResult]:
    """Return a report of each rival model, with its estimates, checks and plot data."""
    details_by_name = {details.model: vars(details) for details in report.rival_details}
    rivals = []
    for name in dict.fromkeys(row.model for row in report.rivals):
        estimates = [row for row in report.rivals if row.model == name]
        # A report of release 0.2.0 has only the estimates.
        details = details_by_name.get(
            name,
            {
                "model": name,
                "remarks": {},
                "portraits": [],
                "predictive": PredictiveCheck(),
                "population": GroupPlotData(),
            },
        )
        rivals.append(replace(report, estimates=estimates, unpooled=[], recovery=[], **details))
    return rivals


def _build_rival_blocks(rival: FitResult, figure_prefix: str, plots: bool) -> list[Block]:
    blocks = [Heading(f"The rival {rival.model}"), *_build_estimate_blocks(rival)[1]]
    blocks += fit_checks.build_check_blocks(rival)
    if plots:
        from mcparity.reporting.pages.fit_figures import build_figure_blocks

        blocks += build_figure_blocks(rival, figure_prefix)
    return [*blocks, Fold("Priors", [_build_subject_priors_table(rival)])]


def _has_many_subjects(report: FitResult) -> bool:
    return len({row.subject for row in report.estimates}) > MAX_SUMMARY_SUBJECTS


def _build_subject_priors_table(report: FitResult) -> Table:
    priors_by_subject = {row.subject: row.priors for row in report.estimates}
    subjects_by_priors: dict[str, list[str]] = {}
    for subject, priors in priors_by_subject.items():
        if priors:
            subjects_by_priors.setdefault(priors, []).append(subject)
    priors_by_label = {}
    for priors, subjects in subjects_by_priors.items():
        if len(subjects) == len(priors_by_subject):
            priors_by_label["all"] = [priors]
        else:
            priors_by_label[", ".join(subjects)] = [priors]
    return build_priors_table(priors_by_label, "Subjects")


def _build_estimate_blocks(report: FitResult) -> tuple[list[Block], list[Block]]:
    """Return the estimate blocks for terminal output, and those for the page."""
    estimates = report.subject_estimates
    estimate_table = _build_estimate_table(estimates)
    output_hint = Text("--out, --csv and --json give every subject.")
    summary: list[Block]
    if report.is_group:
        group_estimates = [row for row in report.estimates if row.subject == GROUP_LABEL]
        summary = [_build_estimate_table(group_estimates), *map(Text, format_remarks(report))]
        if estimates:
            summary.append(Text("The subjects' estimates range as follows."))
            summary.append(_build_summary_table(estimates))
        subject_section = Fold("Every subject", [estimate_table])
        return [*summary, output_hint], [Text(_GROUP_ROWS_NOTE), *summary, subject_section]
    details: list[Block] = [estimate_table]
    details += [Item(f"Subject {subject}", notes) for subject, notes in report.remarks.items()]
    if not _has_many_subjects(report):
        return details, details
    summary = [_build_summary_table(estimates), *map(Text, format_remarks(report))]
    return [*summary, output_hint], [*summary, Fold("Every subject", details)]


def format_remarks(report: FitResult) -> list[str]:
    """Return one line per remark or, with many subjects, a count per frequent remark category."""
    if report.is_group:
        return report.remarks.get(GROUP_LABEL, [])
    if not _has_many_subjects(report):
        return [
            f"Subject {subject}: {note}"
            for subject, notes in report.remarks.items()
            for note in notes
        ]
    subject_counts: Counter[str] = Counter()
    for notes in report.remarks.values():
        categories = [re.split(r"[:,.(]", note)[0].strip() for note in notes]
        for category in dict.fromkeys(categories):
            subject_counts[category] += 1
    return [
        f"{category}: {format_count(count, 'subject')}."
        for category, count in subject_counts.most_common(MAX_REMARK_KINDS)
    ]


def _build_summary_table(estimates: list[Estimate]) -> Table:
    finite_estimates: dict[tuple[str, str], list[float]] = {}
    for row in estimates:
        values = finite_estimates.setdefault((row.method.upper(), row.parameter), [])
        if math.isfinite(row.estimate):
            values.append(row.estimate)
    rows = []
    for key, values in finite_estimates.items():
        quantiles = np.quantile(values or [math.nan], [0.05, 0.5, 0.95])
        rows.append([*key, format_integer(len(values)), *map(format_number, quantiles)])
    return Table(["Method", "Parameter", "Subjects", "5%", "Median", "95%"], rows)


def _format_interval(row: Estimate) -> str:
    if not math.isfinite(row.lower):
        return "-"
    return f"{format_number(row.lower, 3, row.sd)} to {format_number(row.upper, 3, row.sd)}"


def _build_estimate_table(estimates: list[Estimate]) -> Table:
    columns: dict[str, Callable[[Estimate], str]] = {
        "Subject": lambda row: row.subject,
        "Method": lambda row: row.method.upper(),
        "Parameter": lambda row: row.parameter,
        "True": lambda row: format_number(row.true_value, 4, row.sd),
        "Estimate": lambda row: format_number(row.estimate, 4, row.sd),
        "sd": lambda row: format_number(row.sd),
        "90% interval": _format_interval,
        "R-hat": lambda row: format_fixed(row.r_hat),
        "ESS": lambda row: format_integer(min(row.ess_bulk, row.ess_tail)),
        "Log-lik": lambda row: format_fixed(row.log_likelihood),
        "AIC": lambda row: format_fixed(row.aic, 1),
        "BIC": lambda row: format_fixed(row.bic, 1),
    }
    table = Table.from_items(estimates, columns, text_column_count=3)
    visible_columns = []
    for index, name in enumerate(table.header):
        if name == "Estimate" or any(cells[index] != "-" for cells in table.rows):
            visible_columns.append(name)
    return table.select_columns(visible_columns)
