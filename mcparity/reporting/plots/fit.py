"""A fit's figures: prior, trace, posterior and learning curve, and all subjects' estimates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mcparity.core.arrays import Floats
from mcparity.reporting.numbers import format_number
from mcparity.reporting.plots import canvas
from mcparity.reporting.plots.canvas import (
    COLOURS,
    GREY,
    LIGHT_GREY,
    add_legend,
    add_panel,
    apply_style,
    create_grid,
    truncate_label,
)
from mcparity.studies.fitting.result import Estimate, ParameterPlotData, SubjectPlotData

MAX_LABELS = 12
PRIOR_STYLE = {"color": "black", "linestyle": "--"}
_OUT_OF_RANGE_STYLE = {
    "color": GREY,
    "linestyle": "",
    "marker": "^",
    "fillstyle": "none",
    "markersize": 6,
}
MARKER_STYLES: dict[str, dict[str, Any]] = {
    "true value": {"color": COLOURS[1], "linestyle": "-."},
    "mle": {"color": COLOURS[2], "linestyle": "", "marker": "^", "markersize": 7},
    "map": {"color": COLOURS[3], "linestyle": "", "marker": "s", "markersize": 5},
}
_ESTIMATE_STYLES: dict[str, dict[str, Any]] = MARKER_STYLES | {
    "mcmc": {"color": COLOURS[0], "linestyle": "", "marker": "o", "zorder": 3},
    "true value": {"color": "black", "linestyle": "", "marker": "x"},
    "unpooled MLE": {"color": COLOURS[1], "linestyle": "", "marker": "D", "fillstyle": "none"},
}
# Horizontal offsets that keep a subject's markers apart, in plotting order.
_METHOD_OFFSETS = {"unpooled MLE": 0.0, "mle": -0.2, "map": 0.2, "mcmc": 0.0, "true value": 0.0}


@apply_style
def plot_subject(data: SubjectPlotData, estimates: Sequence[Estimate]) -> Figure:
    """Plot one subject's prior, trace and posterior per parameter, and the fit to the data."""
    subject_estimates = [row for row in estimates if row.subject == data.subject]
    has_draws = any(curves.traces for curves in data.parameters.values())
    figure, cells = create_grid(
        [1.7] * len(data.parameters) + [1.9], 3 if has_draws else 1, legend_entry_count=4
    )
    legend_entries = {"prior": PRIOR_STYLE}
    for index, (name, curves) in enumerate(data.parameters.items()):
        rows = [row for row in subject_estimates if row.parameter == name]
        axes = add_panel(figure, cells[index, 0], "Prior", name, "density")
        axes.plot(curves.x, curves.prior, **PRIOR_STYLE)
        axes.set_ylim(0, 1.1 * max(curves.prior) or 1)
        if has_draws:
            trace_axes = add_panel(figure, cells[index, 1], "Trace", "step", name)
            _plot_trace(trace_axes, curves, rows[0].true_value)
            axes = add_panel(figure, cells[index, 2], "Posterior", name)
            axes.stairs(curves.posterior, curves.edges, fill=True, color=COLOURS[0], alpha=0.45)
            axes.plot(curves.x, curves.prior, **PRIOR_STYLE)
            true_values = [row.true_value for row in rows if np.isfinite(row.true_value)]
            bounds = [curves.edges[0], curves.edges[-1], *true_values]
            padding = 0.25 * np.ptp(bounds)
            axes.set(
                xlim=(min(bounds) - padding, max(bounds) + padding),
                ylim=(0, 1.1 * max(curves.posterior)),
            )
            axes.locator_params("x", nbins=4)
        if np.isfinite(rows[0].true_value):
            legend_entries["true value"] = MARKER_STYLES["true value"]
            axes.axvline(rows[0].true_value, **MARKER_STYLES["true value"])
        for row in rows:
            if row.method not in MARKER_STYLES or not np.isfinite(row.estimate):
                continue
            style = legend_entries.setdefault(row.method.upper(), MARKER_STYLES[row.method])
            height = (0.14 if row.method == "mle" else 0.05) * axes.get_ylim()[1]
            axes.plot(row.estimate, height, **style, scalex=not has_draws)
    add_legend(figure, legend_entries.items())
    _plot_fit_to_data(figure, cells[-1, :], data)
    return figure


def _plot_trace(axes: Any, curves: ParameterPlotData, true_value: float) -> None:
    axes.axvspan(0, curves.burn_in, color=LIGHT_GREY)
    axes.set_title("Trace, with burn-in shaded")
    for trace in curves.traces:
        alpha = 0.9 / len(curves.traces) ** 0.5
        axes.plot(curves.steps, trace, color=COLOURS[0], linewidth=0.5, alpha=alpha)
    if np.isfinite(true_value):
        axes.axhline(true_value, **MARKER_STYLES["true value"])
    axes.set(ylabel="")
    axes.locator_params("x", nbins=4)


def _plot_fit_to_data(figure: Figure, cell: Any, data: SubjectPlotData) -> None:
    if not data.is_learning_curve:
        axes = add_panel(
            figure, cell, "The data (bars) and the fitted density (line)", "value", "density"
        )
        width = data.x[1] - data.x[0]
        fitted = data.predicted["values"]
        axes.bar(data.x, data.observed["values"], width, color=LIGHT_GREY, edgecolor="white")
        grid = np.linspace(data.x[0] - width / 2, data.x[-1] + width / 2, len(fitted))
        axes.plot(grid, fitted, color=COLOURS[0])
        return
    title = (
        "Learning curve: choices (dotted) and the model's probabilities (solid), as moving averages"
    )
    axes = add_panel(figure, cell, title, "trial", "share of choices")
    for i, (arm, observed) in enumerate(data.observed.items()):
        style = canvas.get_series_style(i) | {"markevery": 1 + len(observed) // 12}
        axes.plot(data.x, observed, **style | {"linestyle": ":", "fillstyle": "none"})
        predicted_style = style | {"linestyle": "-", "label": f"arm {truncate_label(arm)}"}
        axes.plot(data.x, data.predicted[arm], **predicted_style)
    axes.set(ylim=(-0.03, 1.2), yticks=[0, 0.5, 1])
    axes.legend(ncols=6, loc="upper right", borderaxespad=0)


@apply_style
def plot_subject_estimates(
    estimates: Sequence[Estimate], unpooled: Sequence[Estimate] = ()
) -> Figure:
    """Plot all subjects' estimates. With `unpooled`, subjects are sorted by pooled estimate."""
    estimates = [*estimates, *(replace(row, method="unpooled MLE") for row in unpooled)]
    names = list(dict.fromkeys(row.parameter for row in estimates))
    subjects = list(dict.fromkeys(row.subject for row in estimates))
    figure, cells = create_grid([2.0] * len(names), 1, legend_entry_count=5)
    marker_size = 5 if len(subjects) <= 60 else 2
    legend_entries: dict[str, dict[str, Any]] = {}
    for index, name in enumerate(names):
        rows = [row for row in estimates if row.parameter == name]
        x_label = "subject"
        relative_padding = 0.3
        if unpooled:
            pooled = {row.subject: row.estimate for row in rows if row.method != "unpooled MLE"}
            subjects = sorted(pooled, key=pooled.__getitem__)
            x_label += ", in order of the estimates"
            relative_padding = 0.6
        elif len(subjects) > 30:
            x_label += ", in the file's order"
        positions = {subject: i for i, subject in enumerate(subjects, 1)}
        axes = add_panel(figure, cells[index], name, x_label)
        legend_entries |= _plot_estimates(axes, rows, positions, relative_padding, marker_size)
        if len(subjects) <= 30:
            labels = [truncate_label(subject, 4 + 60 // len(subjects)) for subject in subjects]
            axes.set_xticks(list(positions.values()), labels)
    if legend_entries:
        add_legend(figure, legend_entries.items())
    return figure


def _plot_estimates(
    axes: Any,
    rows: Sequence[Estimate],
    positions: dict[str, int],
    relative_padding: float,
    marker_size: int,
) -> dict[str, dict[str, Any]]:
    """Plot one parameter's estimates at the subjects' `positions`. Return the legend entries."""
    legend_entries: dict[str, dict[str, Any]] = {}
    x = np.array([positions[row.subject] for row in rows])
    y, lower, upper, true_values = np.array(
        [(row.estimate, row.lower, row.upper, row.true_value) for row in rows]
    ).T
    axes.vlines(x, lower, upper, color=GREY, linewidth=0.8)
    bottom, top = _compute_axis_range(y, lower, upper, true_values, relative_padding)
    for method, offset in _METHOD_OFFSETS.items():
        if method == "true value":
            values = true_values
        else:
            values = np.where([row.method == method for row in rows], y, np.nan)
        if not np.isfinite(values).any():
            continue
        style = _ESTIMATE_STYLES[method]
        label = method if " " in method else method.upper()
        legend_entries[label] = style
        visible_values = np.where((values < bottom) | (values > top), np.nan, values)
        axes.plot(x + offset, visible_values, **style | {"markersize": marker_size})
        for edge, is_outside, arrow in ((top, values > top, "^"), (bottom, values < bottom, "v")):
            if not is_outside.any():
                continue
            legend_entries["off the scale"] = _OUT_OF_RANGE_STYLE
            arrow_x = x[is_outside] + offset
            arrow_y = np.full(is_outside.sum(), edge)
            canvas.mark_out_of_range(axes, arrow_x, arrow_y, style["color"], arrow)
            if len(positions) <= 60:
                _annotate_values(axes, arrow_x, edge, values[is_outside], arrow == "^")
    return legend_entries


def _annotate_values(
    axes: Any, positions: Floats, edge: float, values: Floats, is_top: bool
) -> None:
    """Label out-of-range markers with their `values`, if there are at most `MAX_LABELS`."""
    if len(values) > MAX_LABELS:
        return
    offset = (0, -12 if is_top else 6)
    for position, value in zip(positions, values, strict=True):
        axes.annotate(
            format_number(value),
            (position, edge),
            offset,
            textcoords="offset points",
            ha="center",
            size=7,
        )


def _compute_axis_range(
    estimates: Floats, lower: Floats, upper: Floats, true_values: Floats, relative_padding: float
) -> tuple[float, float]:
    """Return limits around all intervals and true values, or else around the estimates' IQR."""
    interval_bounds = np.concatenate([lower, upper])
    if np.isfinite(interval_bounds).any():
        bounds = np.nanpercentile(np.append(interval_bounds, true_values), [0, 100])
    elif np.isfinite(estimates).any():
        bounds = np.nanpercentile(estimates, [25, 75])
        relative_padding = 5.0
    else:
        return -np.inf, np.inf
    padding = relative_padding * float(np.ptp(bounds)) or np.inf
    return float(bounds[0] - padding), float(bounds[1] + padding)
