"""The page of a `calibrate` report."""

from mcparity.core.names import create_slug
from mcparity.reporting.document import Badge, Block, Document, Heading, Picture, Table, Text
from mcparity.reporting.numbers import format_integer
from mcparity.reporting.pages.sections import (
    build_priors_table,
    build_provenance_blocks,
    build_verdict_matrix,
    describe_non_passing_runs,
    group_by_case,
)
from mcparity.reporting.results import CalibrationResult

_CAPTION = (
    "A correct sampler's line stays in the band. A hump means that its draws are too high, a dip "
    "too low; up then down means too narrow, and down then up too wide."
)


def build_page(report: CalibrationResult, plots: bool) -> Document:
    """Build the document for `report`, with figures if `plots`."""
    overview_blocks: list[Block] = [
        Text(
            "Parameters were drawn from the priors, and data from them. Among a correct sampler's "
            "draws the true value's rank is uniform. A correct sampler fails a run with "
            f"probability {report.false_alarm_rate:g} at most."
        ),
        build_verdict_matrix(report.runs),
        *describe_non_passing_runs(report.runs),
    ]
    verdict_badge = Badge(report.verdict, report.summary)
    priors = build_priors_table(report.priors)
    blocks: list[Block] = [verdict_badge, *overview_blocks, Heading("Are the ranks uniform?")]
    for index, (label, runs) in enumerate(group_by_case(report.runs).items(), 1):
        rows = [
            [run.sampler, run.reason, format_integer(run.simulations), format_integer(run.short)]
            for run in runs
        ]
        header = ["Sampler", "Finding", "Simulations", "Short of ESS"]
        blocks += [Heading(label, 3), Table(header, rows)]
        if plots and any(run.ecdfs for run in runs):
            from mcparity.reporting.plots.calibration import plot_ecdfs

            name = create_slug(str(index), runs[0].model, runs[0].case, "calibration")
            blocks.append(Picture(name, plot_ecdfs(runs), _CAPTION))
    blocks += [Heading("Appendix"), priors, *build_provenance_blocks(report)]
    return Document(
        "mcparity: is the sampler calibrated?", [*overview_blocks, verdict_badge], blocks
    )
