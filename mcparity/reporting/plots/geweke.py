"""The figure of a `geweke` report."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from mcparity.reporting.plots.canvas import (
    LIGHT_GREY,
    add_legend,
    add_panel,
    apply_style,
    create_grid,
    get_series_style,
    truncate_label,
)
from mcparity.validation.geweke.verdict import GewekeQuantityRecord


@apply_style
def plot_histograms(quantities: Mapping[str, GewekeQuantityRecord]) -> Figure:
    """Plot each quantity's observed and expected histograms of ranks and of final draws."""
    figure, cells = create_grid([1.4] * len(quantities), 2, legend_entry_count=2)
    add_legend(
        figure,
        [("expected", {"color": LIGHT_GREY, "linewidth": 7}), ("found", get_series_style(0))],
    )
    for row, (name, quantity) in enumerate(quantities.items()):
        true_rank, later_rank = quantity.ranks
        prior, final_draws = quantity.prior_bins
        panels = (
            ("rank of the true value", "draws below it", later_rank, true_rank, 0),
            ("last draw against the prior", "tenth of the prior", prior, final_draws, 1),
        )
        for column, (title, x_label, expected, observed, first_bin) in enumerate(panels):
            axes = add_panel(
                figure, cells[row, column], f"{truncate_label(name)}: {title}", x_label, "share"
            )
            positions = first_bin + np.arange(len(observed))
            axes.bar(positions, expected, color=LIGHT_GREY, width=0.92)
            axes.plot(positions, observed, **get_series_style(0))
            axes.set(xticks=positions, ylim=(0, 1.15 * max(*expected, *observed)))
    return figure
