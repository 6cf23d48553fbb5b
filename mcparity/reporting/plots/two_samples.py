"""The figure of a `compare` report."""

import numpy as np
from matplotlib.figure import Figure

from mcparity.reporting.numbers import format_number
from mcparity.reporting.plots.canvas import (
    add_legend,
    add_panel,
    apply_style,
    create_grid,
    get_series_style,
    inset_axes,
    truncate_label,
)
from mcparity.reporting.plots.differences import get_row_key, plot_differences
from mcparity.reporting.results import TwoSamplesResult
from mcparity.validation.two_samples.sides import SIDE_LABELS

_MAX_AXIS_CHARACTERS = 28  # Total tick label length that fits under a small panel.


@apply_style
def plot_overlays(report: TwoSamplesResult, names: list[str]) -> Figure:
    """Plot the differences between the samples, and their marginals for the quantities `names`."""
    row_keys = dict.fromkeys(map(get_row_key, report.differences))
    rows = [row for name in (*names, "") for row in row_keys if row[0] == name]
    column_count = min(len(names), 3)
    heights = [max(1.6, 0.16 * len(rows))] + [1.5] * ((len(names) + 2) // 3)
    figure, cells = create_grid(heights, column_count, legend_entry_count=2)
    labels = (
        f"{label}: {truncate_label(sample.name, 26)}"
        for label, sample in zip(SIDE_LABELS, report.sides, strict=True)
    )
    add_legend(figure, [(label, get_series_style(i)) for i, label in enumerate(labels)])
    axes = add_panel(figure, cells[0, :], "A minus B", "in units of the tolerance")
    inset_axes(axes, 0.13)
    series = [(report.differences, report.different_z, get_series_style(6) | {"marker": "o"})]
    plot_differences(axes, rows, series, report.tolerance)
    for index, name in enumerate(names):
        quantity = report.quantities[name]
        row, column = divmod(index, column_count)
        axes = add_panel(figure, cells[1 + row, column], truncate_label(name))
        if column == 0:
            axes.set_ylabel("share of the draws")
        for side, fractions in enumerate(quantity.shares):
            if quantity.is_discrete:
                positions = np.arange(len(fractions)) + 0.4 * side - 0.2
                axes.bar(
                    positions,
                    fractions,
                    0.4,
                    color=get_series_style(side)["color"],
                    hatch="//" * side,
                )
            else:
                axes.plot(
                    quantity.places, fractions, **get_series_style(side), markevery=(4 * side, 8)
                )
        if quantity.is_discrete:
            spread = quantity.places[-1] - quantity.places[0]
            tick_labels = [format_number(value, 3, spread) for value in quantity.places]
            max_tick_count = min(8, _MAX_AXIS_CHARACTERS // max(map(len, tick_labels)))
            stride = 1 + len(tick_labels) // max_tick_count
            axes.set_xticks(range(0, len(tick_labels), stride), tick_labels[::stride])
        axes.set_ylim(bottom=0)
    return figure
