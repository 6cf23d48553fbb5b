"""The page of a comparison between two sets of draws."""

import math

from mcparity.reporting.document import Block, Document, Heading, Item, Picture, Table, Text
from mcparity.reporting.numbers import format_fixed, format_integer, format_number
from mcparity.reporting.pages.sections import (
    build_check_blocks,
    build_provenance_blocks,
    build_verdict_blocks,
)
from mcparity.reporting.results import TwoSamplesResult
from mcparity.validation.two_samples.sides import SIDE_LABELS

MAX_SUMMARY_ROWS = 8
MAX_TABLE_ROWS = 100
MAX_PLOTTED_QUANTITIES = 6
_CAPTION = (
    "Top: each statistic of A minus that of B, with its 90% interval. They should lie in the band, "
    "and a ring marks a real difference. Below: the two sides' draws of the quantities that differ "
    "most."
)


def build_page(report: TwoSamplesResult, plots: bool) -> Document:
    verdict_blocks = build_verdict_blocks(report)
    sorted_names = _sort_by_difference(report)
    labelled_sides = list(zip(SIDE_LABELS, report.sides, strict=True))
    notes: list[Block] = [
        Item(f"{label}: {side.name}", side.notes) for label, side in labelled_sides
    ]
    notes += map(Text, report.notes)
    other_differences = [Item("Also different", report.where[1:])] if report.where[1:] else []
    rows = [
        [
            label,
            *map(format_integer, (s.chains, s.draws)),
            format_fixed(s.r_hat),
            format_integer(s.ess_bulk),
            format_integer(s.ess_tail),
        ]
        for label, s in labelled_sides
    ]
    diagnostics = Table(["Side", "Chains", "Draws", "R-hat", "Bulk ESS", "Tail ESS"], rows, 1)
    kinds = ", ".join(dict.fromkeys(d.kind_label for d in report.differences))
    blocks: list[Block] = [
        *verdict_blocks,
        Text(
            f"A pass means that the two were shown to agree within {report.tolerance:g} posterior "
            "sd, with healthy diagnostics. A fail means that they were shown to differ."
        ),
        *other_differences,
        *notes,
        Heading("Where do they differ?"),
        Text(f"They are compared on: {kinds}."),
        *_build_estimate_blocks(report, sorted_names, MAX_TABLE_ROWS),
    ]
    if plots:
        from mcparity.reporting.plots.two_samples import plot_overlays

        blocks.append(
            Picture(
                "two-sides", plot_overlays(report, sorted_names[:MAX_PLOTTED_QUANTITIES]), _CAPTION
            )
        )
    blocks += [Heading("Can the runs be trusted?"), diagnostics]
    blocks += build_check_blocks("the two sides", report.checks)
    blocks += [Heading("Appendix"), *build_provenance_blocks(report)]
    summary_blocks = [
        *notes,
        diagnostics,
        *_build_estimate_blocks(report, sorted_names, MAX_SUMMARY_ROWS),
        *other_differences,
        *verdict_blocks,
    ]
    return Document("mcparity: do the two sets of draws agree?", summary_blocks, blocks)


def _sort_by_difference(report: TwoSamplesResult) -> list[str]:
    ordered = sorted(report.differences, key=lambda d: -abs(d.z) / len(d.of) ** 2)
    return list(dict.fromkeys([*(name for d in ordered for name in d.of), *report.quantities]))


def _build_estimate_blocks(
    report: TwoSamplesResult, sorted_names: list[str], max_rows: int
) -> list[Block]:
    shown_names = set(sorted_names[:max_rows])
    rows = []
    z_by_name = {d.of[0]: d.z for d in report.differences if d.kind == "mean"}
    for name, quantity in report.quantities.items():
        if name in shown_names:
            means = (format_number(mean, 4, max(quantity.sds)) for mean in quantity.means)
            shift = quantity.shift, z_by_name.get(name, math.nan)
            rows.append(
                [name, *means, *map(format_number, quantity.sds), *map(format_fixed, shift, (3, 1))]
            )
    header = ["Quantity", "Mean in A", "Mean in B", "sd in A", "sd in B", "A - B in sds", "z"]
    blocks: list[Block] = [Table(header, rows, 1)]
    if len(sorted_names) > max_rows:
        blocks.append(Text(f"These are the {max_rows} furthest apart, of {len(sorted_names):,}."))
    return blocks
