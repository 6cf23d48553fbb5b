"""A hierarchical fit's figures: marginal and joint posteriors of the population parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mcparity.models.group.population import GROUP_LABEL
from mcparity.reporting.plots.canvas import (
    COLOURS,
    GREY,
    add_legend,
    add_panel,
    apply_style,
    create_grid,
)
from mcparity.reporting.plots.fit import MARKER_STYLES, PRIOR_STYLE
from mcparity.studies.fitting.result import Estimate, GroupPlotData

_INTERVAL_STYLE = {"color": "black", "linewidth": 2.5}


@apply_style
def plot_population(data: GroupPlotData, estimates: Sequence[Estimate]) -> Figure:
    """Plot the posterior and prior of each population location (left) and scale (right)."""
    rows = {
        row.parameter: row
        for row in estimates
        if (row.subject, row.method) == (GROUP_LABEL, "mcmc")
    }
    legend_entries: dict[str, Any] = {
        "prior": PRIOR_STYLE,
        "mean and 90% interval": _INTERVAL_STYLE,
    }
    row_count = len(data.posterior) // 2
    figure, cells = create_grid([1.5] * row_count, 2, legend_entry_count=3)
    for index, (name, draws) in enumerate(data.posterior.items()):
        if index < row_count:
            title = f"The typical subject's {name}"
        else:
            title = f"{name}: how subjects differ"
        axes = add_panel(figure, cells[index % row_count, index // row_count], title, "", "density")
        edges = data.edges[name]
        density = np.histogram(draws, edges, density=True)[0]
        axes.stairs(density, edges, fill=True, color=COLOURS[0], alpha=0.45)
        axes.plot(np.convolve(edges, [0.5, 0.5], "valid"), data.prior[name], **PRIOR_STYLE)
        row = rows[name]
        interval_height = 0.04 * density.max()
        axes.plot([row.lower, row.upper], [interval_height, interval_height], **_INTERVAL_STYLE)
        axes.plot(row.estimate, interval_height, "o", color="black", markersize=6)
        axes.set_ylim(0, 1.1 * density.max())
        if np.isfinite(row.true_value):
            legend_entries["true value"] = MARKER_STYLES["true value"]
            axes.axvline(row.true_value, **MARKER_STYLES["true value"])
    add_legend(figure, legend_entries.items())
    return figure


@apply_style
def plot_joint_posterior(
    data: GroupPlotData, estimates: Sequence[Estimate], pair: Sequence[str]
) -> Figure:
    """Plot the population draws and the subjects' estimates for a `pair` of parameters."""
    figure, cells = create_grid([3.2], 2)
    axes = add_panel(figure, cells[0], "The typical subject: draws from the posterior", *pair)
    axes.plot(
        *(data.posterior[name] for name in pair), ".", color=COLOURS[0], alpha=0.3, markersize=3
    )
    axes = add_panel(figure, cells[1], "Each subject: means and 90% intervals", *pair)
    subject_estimates = [
        row for row in estimates if row.method == "mcmc" and row.subject != GROUP_LABEL
    ]
    intervals = []
    for name in pair:
        points = [
            (row.estimate, row.lower, row.upper)
            for row in subject_estimates
            if row.parameter == name
        ]
        intervals.append(np.array(points).T)
    x, y = intervals
    interval_style = {"color": GREY, "linewidth": 0.6, "alpha": min(0.6, 15 / len(x[0]))}
    axes.hlines(y[0], x[1], x[2], **interval_style)
    axes.vlines(x[0], y[1], y[2], **interval_style)
    axes.plot(x[0], y[0], "o", color=COLOURS[0], markersize=4 if len(x[0]) <= 100 else 2)
    return figure
