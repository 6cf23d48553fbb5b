"""A validation's tables."""

import math

from mcparity.reporting.document import Badge, Block, Table, Text
from mcparity.reporting.numbers import format_fixed, format_integer, format_number
from mcparity.reporting.pages.sections import group_by_case
from mcparity.validation.bench.ranking import rank_runs
from mcparity.validation.records import CaseRecord, Run

MAX_NAME_LENGTH = 24


def build_estimate_table(case: CaseRecord, runs: list[Run]) -> Table:
    rows = []
    for name, reference in case.curves.items():
        summaries = [(run.sampler, run.parameters[name]) for run in runs if name in run.parameters]
        if summaries or len(case.curves) <= 2:
            moments = (
                format_number(reference.mean, 5, reference.sd / 10),
                format_number(reference.sd, 4),
            )
            rows.append([name, "reference", *moments, "", ""])
        for sampler, summary in summaries:
            moments = (
                format_number(summary.mean, 5, reference.sd / 10),
                format_number(summary.sd, 4),
            )
            shift = f"{(summary.mean - reference.mean) / reference.sd:+.3f}"
            rows.append(["", sampler, *moments, format_number(summary.mcse_mean, 2), shift])
    return Table(["Parameter", "Source", "Mean", "sd", "MCSE of mean", "Shift in sds"], rows)


def build_diagnostics_table(runs: list[Run]) -> Table:
    names = ("Sampler", "Chains", "Draws", "R-hat", "Bulk ESS", "Tail ESS", "Acceptance rate")
    return _build_run_table(
        [run for run in runs if run.parameters], text_column_count=1
    ).select_columns((*names, "Divergences"))


def build_weights_table(runs: list[Run]) -> Table:
    return Table.from_items(
        [run for run in runs if run.weights.calls],
        {
            "Case": lambda run: run.label,
            "Sampler": lambda run: run.sampler,
            "Calls": lambda run: format_integer(run.weights.calls),
            "ESS of the weights": lambda run: format_integer(run.weights.ess),
            "Pareto k": lambda run: format_fixed(run.weights.pareto_k, 2),
            "Spread between calls (sd)": lambda run: format_fixed(run.weights.spread),
        },
    )


def build_speed_table(runs: list[Run]) -> Table:
    rates = ("Case", "Sampler", "Rank", "ESS/s", "ESS per density call", "ESS per gradient")
    timed = _sort_by_speed([run for run in runs if run.ess_per_second > 0])
    return _build_run_table(timed).select_columns(
        (*rates, "Compile (s)", "Warm-up (s)", "Sampling (s)")
    )


def build_overview_blocks(runs: list[Run]) -> list[Block]:
    """Build the terminal overview. A long name that all runs share is shown above the table."""
    names_by_column = {
        "Case": {run.label for run in runs},
        "Sampler": {run.sampler for run in runs},
    }
    shared_names = {
        key: name for key, names in names_by_column.items() for name in names if len(names) == 1
    }
    shared_names = {key: name for key, name in shared_names.items() if len(name) > MAX_NAME_LENGTH}
    text_columns = [key for key in (*names_by_column, "Verdict") if key not in shared_names]
    table = _build_run_table(_sort_by_speed(runs), len(text_columns))
    numeric_columns = ("Within", "R-hat", "ESS", "ESS/s", "Rank")
    return [
        *(Text(f"{k}: {name}") for k, name in shared_names.items()),
        table.select_columns((*text_columns, *numeric_columns)),
    ]


def _sort_by_speed(runs: list[Run]) -> list[Run]:
    """Sort the runs of each case by descending speed, with non-passing runs last."""
    return [
        run
        for case_runs in group_by_case(runs).values()
        for run in sorted(case_runs, key=lambda r: -_get_speed(r))
    ]


def _get_speed(run: Run) -> float:
    return run.ess_per_second if run.verdict == "pass" and run.ess_per_second > 0 else 0.0


def _build_run_table(runs: list[Run], text_column_count: int = 2) -> Table:
    rank = dict(zip(map(id, runs), rank_runs(runs), strict=True))
    return Table.from_items(
        runs,
        {
            "Case": lambda run: run.label,
            "Sampler": lambda run: run.sampler,
            "Verdict": lambda run: Badge(run.verdict, run.verdict),
            "Within": lambda run: format_number(run.agrees_within, 2),
            "Chains": lambda run: format_integer(run.chains),
            "Draws": lambda run: format_integer(run.draws),
            "R-hat": lambda run: format_fixed(run.r_hat),
            "ESS": lambda run: format_integer(run.ess),
            "Bulk ESS": lambda run: format_integer(run.ess_bulk),
            "Tail ESS": lambda run: format_integer(run.ess_tail),
            "Acceptance rate": lambda run: format_fixed(run.acceptance, 2),
            "Divergences": lambda run: format_integer(run.divergences),
            "Rank": lambda run: str(rank[id(run)] or "-"),
            "ESS/s": lambda run: format_integer(run.ess_per_second),
            "ESS per density call": lambda r: format_number(
                r.ess / (r.cost.density_calls or math.nan), 2
            ),
            "ESS per gradient": lambda r: format_number(
                r.ess / (r.cost.gradient_calls or math.nan), 2
            ),
            "Compile (s)": lambda run: format_fixed(run.cost.compile_seconds),
            "Warm-up (s)": lambda run: format_fixed(run.cost.warmup_seconds),
            "Sampling (s)": lambda run: format_fixed(run.cost.sampling_seconds),
        },
        text_column_count,
    )
