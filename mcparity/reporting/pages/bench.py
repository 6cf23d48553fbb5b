"""The page of a `bench` report."""

from mcparity.core.names import create_slug
from mcparity.reporting.document import Badge, Block, Document, Heading, Picture, Table, Text
from mcparity.reporting.numbers import format_fixed, format_integer, format_number
from mcparity.reporting.pages.sections import (
    build_priors_table,
    build_provenance_blocks,
    build_verdict_matrix,
    describe_non_passing_runs,
    group_by_case,
)
from mcparity.reporting.results import BenchResult
from mcparity.validation.bench.ranking import rank_runs
from mcparity.validation.bench.timing import BenchRun
from mcparity.validation.statistics.squared_bias import LOW_BIAS_THRESHOLD
from mcparity.validation.thresholds import DEFAULT_TOLERANCE

_GRADIENT_COLUMNS = ("ESS per gradient", f"Gradients until b² < {LOW_BIAS_THRESHOLD}")
_PAGE_ONLY_COLUMNS = ("Lowest", "Highest", "Compile (s)", "Warm-up (s)", "Sampling (s)")
_CAPTIONS = {
    "error": "Left: the median ESS per second, with the range over repeats. Right: the worst "
    "parameter's error in its mean as time passes, averaged over repeats; lower left is better.",
    "gradients": "b² against one chain's gradient calls after warm-up, for the worst parameter of "
    "the median chain, in the median repeat. "
    f"The dashes mark {LOW_BIAS_THRESHOLD}; lower left is better.",
    "size": "Seconds per 1,000 effective draws, warm-up included, on simulated data of three "
    "sizes. Each point is one short run, with no verdict. "
    "On a flat line, cost does not grow with the data.",
}


def build_page(report: BenchResult, plots: bool) -> Document:
    """Build the document for `report`, with figures if `plots`."""
    method_note = Text(
        "ESS/s is the smaller of bulk and tail ESS, on the worst parameter, per second of warm-up "
        f"plus sampling: the median of interleaved repeats on {report.cores} cores. Only runs that "
        "pass are ranked, and speeds that cannot be told apart share a rank. A * marks a pass at a "
        "looser tolerance, 0.15."
    )
    verdict_badge = Badge(report.verdict, report.summary)
    priors = build_priors_table(report.priors)
    summary_blocks: list[Block] = []
    blocks: list[Block] = [
        verdict_badge,
        build_verdict_matrix(report.runs),
        *describe_non_passing_runs(report.runs),
    ]
    blocks += [Heading("How fast?"), method_note]
    for index, (label, runs) in enumerate(group_by_case(report.runs).items(), 1):
        table = _build_timing_table([run for run in runs if run.timings])
        summary_blocks += [
            Heading(label),
            table.select_columns(
                [column for column in table.header if column not in _PAGE_ONLY_COLUMNS]
            ),
        ]
        blocks += [Heading(label, 3), table]
        if plots and table.rows:
            from mcparity.reporting.plots.bench import plot_bench_figures

            for kind, figure in plot_bench_figures(runs).items():
                name = create_slug(str(index), runs[0].model, runs[0].case, kind)
                blocks.append(Picture(name, figure, _CAPTIONS[kind]))
    blocks += [Heading("Appendix"), priors, *build_provenance_blocks(report)]
    summary_blocks += [method_note, *describe_non_passing_runs(report.runs), verdict_badge]
    return Document("mcparity: how fast is the sampler?", summary_blocks, blocks)


def _build_timing_table(timed_runs: list[BenchRun]) -> Table:
    """Build the table by descending ESS per second, omitting columns that no run has values for."""
    ranked_runs = sorted(timed_runs, key=lambda run: -run.ess_per_second)
    ranks_by_id = dict(zip(map(id, ranked_runs), rank_runs(ranked_runs), strict=True))
    table = Table.from_items(
        ranked_runs,
        {
            "Rank": lambda run: str(ranks_by_id[id(run)]),
            "Sampler": _format_sampler_label,
            "ESS/s": lambda run: format_integer(run.ess_per_second),
            "Lowest": lambda run: format_integer(run.lowest_ess_per_second),
            "Highest": lambda run: format_integer(run.highest_ess_per_second),
            "ESS per density call": lambda run: format_number(run.ess_per_density_call, 2),
            _GRADIENT_COLUMNS[0]: lambda run: format_number(run.ess_per_gradient, 2),
            _GRADIENT_COLUMNS[1]: lambda run: format_integer(run.gradients_to_low_bias),
            "Of baseline": lambda run: format_fixed(run.of_baseline, 2),
            "Compile (s)": lambda run: format_fixed(run.compute_median_cost("compile_seconds"), 1),
            "Warm-up (s)": lambda run: format_fixed(run.compute_median_cost("warmup_seconds")),
            "Sampling (s)": lambda run: format_fixed(run.compute_median_cost("sampling_seconds")),
        },
    )
    empty_columns: list[str] = []
    if not any(run.ess_per_gradient > 0 for run in timed_runs):
        empty_columns.extend(_GRADIENT_COLUMNS)
    if not any(run.of_baseline > 0 for run in timed_runs):
        empty_columns.append("Of baseline")
    return table.select_columns([name for name in table.header if name not in empty_columns])


def _format_sampler_label(run: BenchRun) -> str:
    if run.tolerance > DEFAULT_TOLERANCE:
        return f"{run.sampler} *"
    return run.sampler
