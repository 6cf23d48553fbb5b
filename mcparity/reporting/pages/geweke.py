"""The page of a `geweke` report."""

from mcparity.reporting.document import Block, Document, Heading, Item, Picture, Table, Text
from mcparity.reporting.numbers import format_fixed
from mcparity.reporting.pages.sections import build_provenance_blocks, build_verdict_blocks
from mcparity.reporting.results import GewekeResult

MAX_SUMMARY_ROWS = 8
MAX_TABLE_ROWS = 60
MAX_PLOTTED_QUANTITIES = 4
_CAPTION = (
    "With a right kernel, each line follows the grey bars. Left: where a draw ranks among the four "
    "that follow it. A line that rises above the bars on the right means that the kernel's draws "
    "are too low, and a U that they are too narrow. Right: the last draws, in tenths of the prior."
)


def build_page(report: GewekeResult, plots: bool) -> Document:
    """Build the document for `report`, with a figure if `plots`."""
    verdict_blocks = build_verdict_blocks(report)
    quantities = report.quantities
    confirmed = [discrepancy for discrepancy in report.discrepancies if discrepancy.is_confirmed]
    flagged_names = [
        name for discrepancy in confirmed for name in discrepancy.of if name in quantities
    ]
    names_by_z = sorted(
        quantities,
        key=lambda name: -max(abs(quantities[name].level_z), abs(quantities[name].spread_z)),
    )
    ranked_names = list(dict.fromkeys([*flagged_names, *names_by_z]))
    secondary_blocks: list[Block] = []
    if len(confirmed) > 1:
        descriptions = [discrepancy.format_description() for discrepancy in confirmed[1:]]
        secondary_blocks.append(Item("Also off, perhaps as a consequence", descriptions))

    blocks: list[Block] = [*verdict_blocks, *secondary_blocks]
    if quantities:
        blocks += [
            Heading("Which quantity is off?"),
            Text(
                f"Each of {report.replicates:,} replicates took {report.steps} steps. A right "
                "kernel makes the first draw of a chain like any later one. It fails with a "
                f"probability of {report.false_alarm_rate:g} at most."
            ),
            *_build_quantity_blocks(report, ranked_names, MAX_TABLE_ROWS),
        ]
    if quantities and plots:
        from mcparity.reporting.plots.geweke import plot_histograms

        plotted = {name: quantities[name] for name in ranked_names[:MAX_PLOTTED_QUANTITIES]}
        blocks.append(Picture("joint-distribution", plot_histograms(plotted), _CAPTION))
    blocks += [Heading("Appendix"), *build_provenance_blocks(report)]

    summary_blocks = _build_quantity_blocks(report, ranked_names, MAX_SUMMARY_ROWS)
    summary_blocks += [*secondary_blocks, *verdict_blocks]
    return Document("mcparity: is the kernel right?", summary_blocks, blocks)


def _build_quantity_blocks(
    report: GewekeResult, ranked_names: list[str], max_rows: int
) -> list[Block]:
    visible_names = set(ranked_names[:max_rows])
    rows = [
        [
            name,
            format_fixed(quantity.level_z, 1),
            format_fixed(quantity.spread_z, 1),
            format_fixed(quantity.moved, 2),
        ]
        for name, quantity in report.quantities.items()
        if name in visible_names
    ]
    if not rows:
        return []
    table = Table(["Quantity", "Level (z)", "Spread (z)", "Share of draws that move"], rows, 1)
    if len(ranked_names) <= max_rows:
        return [table]
    return [table, Text(f"These are the {max_rows} furthest off, of {len(ranked_names):,}.")]
