"""The figure of a `calibrate` report."""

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
from mcparity.validation.calibration.verdict import CalibrationRun

MAX_PANELS = 9


@apply_style
def plot_ecdfs(runs: list[CalibrationRun]) -> Figure:
    """Plot rank ECDFs minus uniform, for the `MAX_PANELS` quantities that deviate most."""
    styled_runs = [(run, get_series_style(i)) for i, run in enumerate(runs) if run.ecdfs]
    first_run = styled_runs[0][0]
    levels = np.arange(len(first_run.lower) + 1) / len(first_run.lower)

    def subtract_uniform(ecdf: list[float]) -> np.ndarray:
        return np.subtract([0, *ecdf], levels)

    def compute_max_deviation(name: str) -> float:
        return float(max(np.abs(subtract_uniform(run.ecdfs[name])).max() for run, _ in styled_runs))

    ranked_names = sorted(first_run.ecdfs, key=lambda name: -compute_max_deviation(name))
    names = [name for name in first_run.ecdfs if name in ranked_names[:MAX_PANELS]]
    column_count = min(len(names), 3)
    heights = [2.0] * ((len(names) + 2) // 3)
    figure, cells = create_grid(heights, column_count, legend_entry_count=len(styled_runs))
    add_legend(figure, [(run.sampler, style) for run, style in styled_runs])
    lower = subtract_uniform(first_run.lower)
    upper = subtract_uniform(first_run.upper)
    for index, name in enumerate(names):
        row, column = divmod(index, column_count)
        axes = add_panel(figure, cells[row, column], truncate_label(name), "rank of the true value")
        if column == 0:
            axes.set_ylabel("ECDF minus uniform")
        axes.fill_between(levels, lower, upper, color=LIGHT_GREY)
        for i, (run, style) in enumerate(styled_runs):
            axes.plot(levels, subtract_uniform(run.ecdfs[name]), **style, markevery=(i % 10, 10))
    return figure
