"""The figures of one case of a `validate` report, with its samplers overlaid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.reporting.plots import canvas
from mcparity.reporting.plots.canvas import (
    GREY,
    LIGHT_GREY,
    add_legend,
    add_panel,
    apply_style,
    create_grid,
    get_series_style,
    truncate_label,
)
from mcparity.reporting.plots.differences import get_row_key, plot_differences
from mcparity.validation.records import CaseRecord, DensityParity, Marginal, Run
from mcparity.validation.thresholds import ECDF_MARGIN, PARITY_ABSOLUTE

MAX_PLOTTED_PARAMETERS = 4
MAX_PLOTTED_CHAINS = 8
TRACE_STEPS = 250
STRIP_HALF_HEIGHT = 0.48  # In data units, in which strip centres are 1 apart.
type StyledRuns = Sequence[tuple[Run, dict[str, Any]]]  # Each run with its style.
type StoredDraws = Mapping[str, Draws]


def plot_case_figures(
    case: CaseRecord, runs: list[Run], stored_draws: StoredDraws, tolerance: float
) -> dict[str, Figure]:
    """Return the figures of `case` by kind. Rank and trace plots require `stored_draws`."""
    styled_runs = assign_styles(case, runs)
    if not select_parameters(case, styled_runs):
        return {}
    figures = {"agreement": plot_agreement(case, styled_runs, tolerance)}
    if any(run.draws_file in stored_draws for run, _ in styled_runs):
        figures["ranks"] = plot_strips(case, styled_runs, stored_draws, ranks=True)
        figures["traces"] = plot_strips(case, styled_runs, stored_draws, ranks=False)
    return figures


def assign_styles(case: CaseRecord, runs: Sequence[Run]) -> StyledRuns:
    """Pair each run that has parameter summaries with a style. The case's NUTS run is last."""
    styled_runs = [(run, get_series_style(i)) for i, run in enumerate(runs)]
    styled_runs.append((case.nuts, get_series_style(-1)))
    return [(run, style) for run, style in styled_runs if run.parameters]


def select_parameters(case: CaseRecord, styled_runs: StyledRuns) -> list[str]:
    """Return up to `MAX_PLOTTED_PARAMETERS` parameters with the largest |z| in any run."""
    max_z: dict[str, float] = {}
    for run, _ in styled_runs[:-1] or styled_runs:
        for difference in run.differences:
            name = difference.of[0]
            max_z[name] = max(max_z.get(name, 0.0), float(np.nan_to_num(abs(difference.z))))
    ranked_names = sorted(max_z.keys() & case.curves.keys(), key=lambda name: -max_z[name])
    return [name for name in case.curves if name in ranked_names[:MAX_PLOTTED_PARAMETERS]]


@apply_style
def plot_agreement(case: CaseRecord, styled_runs: StyledRuns, tolerance: float) -> Figure:
    """Plot each run's differences from the reference, its marginals and its ECDF differences."""
    names = select_parameters(case, styled_runs)
    hidden = case.curves.keys() - set(names)
    row_keys = dict.fromkeys(
        get_row_key(difference) for run, _ in styled_runs for difference in run.differences
    )
    rows = [row for row in row_keys if row[0] not in hidden]
    height = max(2.2, len(rows) * (0.08 + 0.05 * len(styled_runs)))
    figure, cells = create_grid(
        [height] + [1.5] * len(names), 6, legend_entry_count=len(styled_runs) + 1
    )
    reference = "reference", {"color": LIGHT_GREY, "linewidth": 7}
    add_legend(figure, [reference, *((run.sampler, style) for run, style in styled_runs)])
    has_parity = bool(case.parity.depths)
    cell = cells[0, 1 : 4 if has_parity else 6]
    axes = add_panel(figure, cell, "Differences from the reference", "in units of the tolerance")
    series = [(run.differences, run.different_z, style) for run, style in styled_runs]
    plot_differences(axes, rows, series, tolerance)
    if has_parity:
        title = "Hand-written density against PyMC's"
        x_label = "log density below the top"
        parity_axes = add_panel(figure, cells[0, 4:], title, x_label)
        _plot_parity(canvas.inset_axes(parity_axes), case.parity)
    for row, name in enumerate(names, 1):
        title = truncate_label(name)
        histogram_axes = add_panel(
            figure, cells[row, :3], f"{title}: posterior", y_label="share per bin"
        )
        ecdf_axes = add_panel(
            figure, cells[row, 3:], f"{title}: ECDF minus the reference's", "quantile"
        )
        _plot_marginal_overlays(
            histogram_axes,
            canvas.inset_axes(ecdf_axes),
            name,
            case.curves[name],
            styled_runs,
            tolerance,
        )
    return figure


def _plot_parity(axes: Any, parity: DensityParity) -> None:
    log_errors = np.log10(np.abs(parity.errors).clip(1e-16))
    depths = np.array(parity.depths)
    is_zero = log_errors <= -16
    axes.plot(depths[~is_zero], log_errors[~is_zero], ".", color=GREY)
    canvas.mark_out_of_range(axes, depths[is_zero], log_errors[is_zero], GREY, "v")
    axes.axhline(np.log10(PARITY_ABSOLUTE), color="black", linestyle="--", linewidth=0.8)
    axes.set(ylabel="log10 of the mismatch", ylim=(-16.5, max(0, log_errors.max() + 1)))


def _plot_marginal_overlays(
    histogram_axes: Any,
    ecdf_axes: Any,
    name: str,
    marginal: Marginal,
    styled_runs: StyledRuns,
    tolerance: float,
) -> None:
    bin_centres = (np.array(marginal.edges[1:]) + marginal.edges[:-1]) / 2
    histogram_axes.fill_between(bin_centres, marginal.histogram, color=LIGHT_GREY)
    ecdf_axes.axhspan(-ECDF_MARGIN * tolerance, ECDF_MARGIN * tolerance, color=LIGHT_GREY)
    levels = np.linspace(0, 1, len(marginal.quantiles) + 2)[1:-1]
    for i, (run, style) in enumerate(styled_runs):
        if summary := run.parameters.get(name):
            histogram_axes.plot(bin_centres, summary.histogram, **style, markevery=(i % 8, 8))
            ecdf_axes.plot(levels, summary.ecdf_difference, **style, markevery=(i % 8, 8))
    histogram_axes.set_ylim(0, min(histogram_axes.get_ylim()[1], 3 * max(marginal.histogram)))


@apply_style
def plot_strips(
    case: CaseRecord, styled_runs: StyledRuns, stored_draws: StoredDraws, *, ranks: bool
) -> Figure:
    """Plot a strip per sampler and a line per chain: rank ECDFs if `ranks`, otherwise traces."""
    names = select_parameters(case, styled_runs)
    styled_runs = [(run, style) for run, style in styled_runs if run.draws_file in stored_draws]
    column_count = min(len(names), 2)
    heights = [0.45 * len(styled_runs) + 0.1] * ((len(names) + 1) // 2)
    figure, cells = create_grid(heights, column_count, left_margin=2.0)
    if ranks:
        kind = "ranks"
        x_label = "rank among all draws"
    else:
        kind = "traces"
        x_label = "share of the run"
    for index, name in enumerate(names):
        title = f"{truncate_label(name)}: {kind}"
        axes = add_panel(figure, cells[divmod(index, column_count)], title, x_label)
        for row, (run, style) in enumerate(styled_runs):
            draws = stored_draws[run.draws_file].columns.get(name)
            if draws is None:
                continue
            if ranks:
                lines, band = _compute_rank_lines(draws, run.parameters[name].ess_bulk)
            else:
                thinned = draws[:4, :: 1 + draws.shape[1] // (TRACE_STEPS + 1)]
                lines = (thinned - case.curves[name].mean) / (8 * case.curves[name].sd)
                band = np.full(2, 0.25)
            _plot_strip(axes, row, lines, band, style["color"])
        if index % column_count == 0:
            labels = [truncate_label(run.sampler, 26) for run, _ in styled_runs]
        else:
            labels = [""] * len(styled_runs)
        axes.set_yticks(range(len(styled_runs)), labels)
        axes.set(xlim=(0, 1), ylim=(len(styled_runs) - 0.5, -0.5))
    return figure


def _plot_strip(axes: Any, row: int, lines: Floats, band: Floats, colour: str) -> None:
    """Plot `lines` around y = `row`, over a shaded band with half-widths `band`."""
    band_x = np.linspace(0, 1, len(band))
    axes.fill_between(band_x, row - band, row + band, color=LIGHT_GREY, linewidth=0)
    x = np.linspace(0, 1, lines.shape[1])
    masked_lines = np.where(np.abs(lines) <= STRIP_HALF_HEIGHT, lines, np.nan)
    paths = [np.column_stack([x, row - line]) for line in masked_lines]
    # Values outside the strip are masked, and arrows show the direction of the excursion.
    for sign, arrow in ((1, "^"), (-1, "v")):
        is_outside = (sign * lines > STRIP_HALF_HEIGHT).any(axis=0)
        arrow_x = np.unique((40 * x[is_outside]).round()) / 40
        arrow_y = np.full(len(arrow_x), row - sign * (STRIP_HALF_HEIGHT - 0.05))
        axes.plot(arrow_x, arrow_y, arrow, color=colour, fillstyle="none", markersize=3)
    axes.add_collection(LineCollection(paths, colors=colour, linewidths=0.6, alpha=0.8))


def _compute_rank_lines(draws: Floats, ess: float) -> tuple[Floats, Floats]:
    """Return the least uniform chains' rank ECDFs and a 3-standard-error band, in strip units."""
    levels = np.linspace(0, 1, 41)
    ecdfs = (draws[:, :, None] <= np.quantile(draws, levels)).mean(axis=1)
    lines = ecdfs - ecdfs.mean(axis=0)
    effective_count = 1 / (1 / draws.shape[1] + len(draws) / np.fmax(ess, 100 * len(draws)))
    chain_indices = np.argsort(-np.abs(lines).max(axis=1))[:MAX_PLOTTED_CHAINS]
    return lines[chain_indices] * np.sqrt(effective_count) / 4, 3 * np.sqrt(
        levels * (1 - levels)
    ) / 4
