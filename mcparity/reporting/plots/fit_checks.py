"""Figures of a fit's predictive check and parameter recovery."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mcparity.reporting.plots.canvas import (
    COLOURS,
    GREY,
    LIGHT_GREY,
    add_legend,
    add_panel,
    apply_style,
    create_grid,
)
from mcparity.studies.fitting.result import Estimate, PredictiveCheck, Recovery

_OBSERVED_STYLE = {"color": "black", "marker": "o", "markersize": 3, "linewidth": 0.7}
_PREDICTED_STYLE = {"color": COLOURS[0]}
_BAND_STYLE = {"color": COLOURS[0], "alpha": 0.25, "linewidth": 8}
_BLOCK_START_STYLE = {"color": GREY, "linestyle": ":"}


@apply_style
def plot_predictive_check(check: PredictiveCheck) -> Figure:
    """Plot observed against predicted choices, by trial and by subject."""
    figure, cells = create_grid(
        [1.7] * len(check.curves) + [2.6], len(check.rates), legend_entry_count=4
    )
    for index, (name, curve) in enumerate(check.curves.items()):
        axes = add_panel(figure, cells[index, :], f"Choices of {name}", "trial", "share")
        axes.fill_between(check.trials, curve.lower, curve.upper, **_BAND_STYLE | {"linewidth": 0})
        axes.plot(check.trials, curve.predicted, **_PREDICTED_STYLE)
        axes.plot(check.trials, curve.observed, **_OBSERVED_STYLE)
        for start in check.block_starts:
            axes.axvline(start - 0.5, **_BLOCK_START_STYLE)
    for index, (name, rate) in enumerate(check.rates.items()):
        axes = add_panel(
            figure, cells[-1, index], f"{name} rate of each subject", "observed", "predicted"
        )
        rates = rate.by_subject
        _plot_identity_scatter(axes, rates.observed, rates.predicted, rates.lower, rates.upper)
    legend_entries: dict[str, Any] = {
        "observed": _OBSERVED_STYLE,
        "predicted": _PREDICTED_STYLE,
        "90% of predictions": _BAND_STYLE,
    }
    if check.block_starts:
        legend_entries["a block starts"] = _BLOCK_START_STYLE
    add_legend(figure, legend_entries.items())
    return figure


@apply_style
def plot_recovery(recovery: Sequence[Recovery], estimates: Sequence[Estimate]) -> Figure:
    """Plot the subjects' `estimates` against true values, for the last method in `recovery`."""
    records = [record for record in recovery if record.method == recovery[-1].method]
    figure, cells = create_grid([2.6] * ((len(records) + 1) // 2), 2)
    for index, record in enumerate(records):
        title = f"{record.parameter}, by {record.method.upper()}"
        axes = add_panel(figure, cells[index], title, "true value", "estimate")
        points = [
            (row.true_value, row.estimate, row.lower, row.upper)
            for row in estimates
            if row.method == record.method and row.parameter == record.parameter
        ]
        _plot_identity_scatter(axes, *np.array(points).T)
        labels = []
        if np.isfinite(record.correlation):
            labels.append(f"r = {record.correlation:.2f}")
        if np.isfinite(record.coverage):
            labels.append(f"coverage {record.coverage:.0%}")
        axes.set_title(", ".join(labels), loc="right")
    return figure


def _plot_identity_scatter(axes: Any, x: Any, y: Any, lower: Any, upper: Any) -> None:
    """Plot points with vertical intervals, and the identity line."""
    if len(x) <= 100:
        interval_colour = GREY
        marker_size = 4
    else:
        interval_colour = LIGHT_GREY
        marker_size = 2
    axes.vlines(x, lower, upper, color=interval_colour, linewidth=0.7)
    axes.plot(x, y, "o", color=COLOURS[0], markersize=marker_size)
    bounds = np.nanpercentile(np.r_[x, y, np.nan], [0, 100])
    axes.plot(bounds, bounds, color="black", linewidth=0.8)
