"""The figures of a `bench` report."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from mcparity.reporting.plots.canvas import (
    GREY,
    add_legend,
    add_panel,
    apply_style,
    create_grid,
    get_series_style,
    truncate_label,
)
from mcparity.validation.bench.timing import BenchRun
from mcparity.validation.statistics.squared_bias import LOW_BIAS_THRESHOLD


def plot_bench_figures(runs: list[BenchRun]) -> dict[str, Figure]:
    """Return the figures for which `runs` have data, by kind."""
    figures = {"error": plot_speed_and_error(runs)}
    if any(run.timings and run.timings[0].gradients for run in runs):
        figures["gradients"] = plot_bias_by_gradients(runs)
    if any(run.sizes for run in runs):
        figures["size"] = plot_cost_by_size(runs)
    return figures


def _format_tick(value: float, _: object) -> str:
    if value >= 1e6:
        return f"{value / 1e6:,.10g}M"
    if value >= 1e3:
        return f"{value / 1e3:,.10g}k"
    return f"{value:,.10g}"


def _set_log_scale(axes: Any, *axis_names: str) -> None:
    """Set log scales with plain tick labels, because mathtext parsing is disabled."""
    for axis_name in axis_names:
        axes.set(**{f"{axis_name}scale": "log"})
        axis = getattr(axes, f"{axis_name}axis")
        axis.set_major_formatter(FuncFormatter(_format_tick))
        axis.set_major_locator(LogLocator(numticks=6))
        low, high = axis.get_data_interval()
        axis.set_minor_formatter(NullFormatter())
        limits = (10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(1.01 * high)))
        axes.set(**{f"{axis_name}lim": limits})


@apply_style
def plot_speed_and_error(runs: list[BenchRun]) -> Figure:
    """Plot each run's ESS per second, and its error against elapsed time."""
    styled_runs = [(run, get_series_style(i)) for i, run in enumerate(runs) if run.timings]
    figure, cells = create_grid(
        [max(2.8, 0.28 * len(styled_runs))], 2, left_margin=2.0, legend_entry_count=len(styled_runs)
    )
    add_legend(figure, [(run.sampler, style) for run, style in styled_runs])
    speed_axes = add_panel(figure, cells[0], "Speed", "ESS per second")
    error_axes = add_panel(figure, cells[1], "Error against time", "seconds", "error in sds")
    styled_runs.sort(key=lambda pair: pair[0].ess_per_second)
    for row, (run, style) in enumerate(styled_runs):
        rates = [timing.ess_per_second for timing in run.timings]
        speed_axes.hlines(row, min(rates), max(rates), color=style["color"])
        speed_axes.plot(run.ess_per_second, row, **style, markersize=6)
        seconds = np.median([timing.seconds for timing in run.timings], axis=0)
        errors = np.sqrt(np.mean(np.square([timing.errors for timing in run.timings]), axis=0))
        error_axes.plot(seconds, errors, **style, markevery=4)
    speed_axes.set_yticks(
        range(len(styled_runs)), [truncate_label(run.sampler, 26) for run, _ in styled_runs]
    )
    speed_axes.set_ylim(-0.5, len(styled_runs) - 0.5)
    speed_axes.grid(axis="x", alpha=0.3)
    _set_log_scale(speed_axes, "x")
    _set_log_scale(error_axes, "x", "y")
    return figure


@apply_style
def plot_bias_by_gradients(runs: list[BenchRun]) -> Figure:
    """Plot each run's median squared bias against gradient evaluations."""
    styled_runs = [
        (run, get_series_style(i))
        for i, run in enumerate(runs)
        if run.timings and run.timings[0].gradients
    ]
    figure, cells = create_grid([2.8], 1, left_margin=1.0, legend_entry_count=len(styled_runs))
    add_legend(figure, [(run.sampler, style) for run, style in styled_runs])
    axes = add_panel(
        figure, cells[0], "Error against gradient calls", "gradient calls per chain", "b²"
    )
    for run, style in styled_runs:
        gradient_counts = np.median([timing.gradients for timing in run.timings], axis=0)
        biases = np.median([timing.squared_biases for timing in run.timings], axis=0)
        axes.plot(gradient_counts, biases, **style, markevery=4)
    axes.axhline(LOW_BIAS_THRESHOLD, color=GREY, linestyle="--", linewidth=1)
    _set_log_scale(axes, "x", "y")
    return figure


@apply_style
def plot_cost_by_size(runs: list[BenchRun]) -> Figure:
    """Plot each run's seconds per 1,000 effective draws against the number of observations."""
    styled_runs = [(run, get_series_style(i)) for i, run in enumerate(runs) if run.sizes]
    figure, cells = create_grid([2.8], 1, left_margin=1.0, legend_entry_count=len(styled_runs))
    add_legend(figure, [(run.sampler, style) for run, style in styled_runs])
    y_label = "seconds per 1,000 effective draws"
    axes = add_panel(figure, cells[0], "Cost against data size", "observations", y_label)
    for run, style in styled_runs:
        axes.plot(run.sizes, 1000 / np.array(run.rates_by_size), **style)
    _set_log_scale(axes, "x", "y")
    return figure
