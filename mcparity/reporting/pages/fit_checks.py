"""A fit's tables for model ranking, predictive checks and parameter recovery."""

import math
from collections.abc import Callable

from mcparity.reporting.document import Badge, Block, Table, Text
from mcparity.reporting.numbers import format_fixed, format_integer
from mcparity.reporting.results import FitResult
from mcparity.studies.fitting.remarks import describe_predictive_failures
from mcparity.studies.fitting.result import PredictiveCheck, PredictiveCurve, RankingRow, Recovery


def build_ranking_blocks(report: FitResult) -> list[Block]:
    """Return the model ranking table and its notes, or no blocks if `report` has no ranking."""
    if not report.ranking:
        return []
    columns: dict[str, Callable[[RankingRow], str]] = {
        "Model": lambda row: row.model,
        "ELPD": lambda row: format_fixed(row.elpd, 1),
        "SE": lambda row: format_fixed(row.se, 1),
        "Difference": lambda row: format_fixed(row.elpd_diff, 1),
        "Its SE": lambda row: format_fixed(row.dse, 1),
        "p_loo": lambda row: format_fixed(row.p_loo, 1),
        "Highest Pareto k": lambda row: format_fixed(row.pareto_k, 2),
    }
    table = Table.from_items(report.ranking, columns, text_column_count=1)
    return [table, *map(Text, report.ranking_notes)]


def format_predictive_failures(report: FitResult) -> list[str]:
    """Return one line for each model of `report` whose predictive check fails."""
    checks = {report.model: report.predictive}
    checks |= {details.model: details.predictive for details in report.rival_details}
    return [
        " ".join([f"The predictive check of {name} fails.", *describe_predictive_failures(check)])
        for name, check in checks.items()
        if check.failures
    ]


def build_failure_blocks(report: FitResult) -> list[Block]:
    """Return a badge for each failed predictive check, and what a failure means."""
    blocks: list[Block] = [Badge("fail", line) for line in format_predictive_failures(report)]
    if report.predictive.failures and not report.ranking:
        blocks.append(
            Text(
                "The estimates describe a model that misses these patterns. Compare it with a "
                "rival, as in --against 'bandit[stickiness=free]' or 'bandit[learning_rates=2]'."
            )
        )
    return blocks


def build_check_blocks(report: FitResult) -> list[Block]:
    """Return the tables of predictive rates and of parameter recovery, where available."""
    blocks: list[Block] = []
    if rates := report.predictive.rates:
        rows = [
            [name, *_format_rate_cells(rate.pooled), _format_result(report.predictive, name)]
            for name, rate in rates.items()
        ]
        blocks.append(
            Text("A win is an outcome above the subject's mean. These rates pool all subjects.")
        )
        blocks.append(
            Table(["Rate", "Observed", "Predicted", "90% of predictions", "Result"], rows, 1)
        )
    if report.recovery:
        columns: dict[str, Callable[[Recovery], str]] = {
            "Method": lambda row: row.method.upper(),
            "Parameter": lambda row: row.parameter,
            "Subjects": lambda row: format_integer(row.subjects),
            "Correlation with the truth": lambda row: format_fixed(row.correlation, 2),
            "Coverage": lambda row: _format_percent(row.coverage),
        }
        blocks.append(Table.from_items(report.recovery, columns))
    return blocks


def _format_result(check: PredictiveCheck, name: str) -> str:
    rate = check.rates[name].pooled
    if name in check.failures:
        return "fails"
    if rate.observed < rate.lower or rate.observed > rate.upper:
        return "outside the interval"
    if math.isnan(rate.observed[0]):
        return "-"
    return "inside the interval"


def _format_rate_cells(pooled: PredictiveCurve) -> list[str]:
    observed, predicted, lower, upper = (_format_percent(rate) for (rate,) in vars(pooled).values())
    if lower == "-":
        return [observed, predicted, "-"]
    return [observed, predicted, f"{lower} to {upper}"]


def _format_percent(fraction: float) -> str:
    if not math.isfinite(fraction):
        return "-"
    return f"{fraction:.1%}"
