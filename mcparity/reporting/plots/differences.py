"""A panel of differences with their intervals, against the tolerance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcparity.reporting.plots import canvas
from mcparity.reporting.plots.canvas import LIGHT_GREY, truncate_label
from mcparity.validation.records import Difference
from mcparity.validation.thresholds import MARGIN_Z

# Per series: the differences, the |z| threshold for significance, and the line style.
type DifferenceSeries = Sequence[tuple[Sequence[Difference], float, dict[str, Any]]]


def get_row_key(difference: Difference) -> tuple[str, str]:
    """Return the (parameter, statistic) row. The parameter is empty for a joint statistic."""
    if len(difference.of) == 1:
        return difference.of[0], difference.kind_label
    return "", difference.kind_label


def plot_differences(
    axes: Any, rows: list[tuple[str, str]], series: DifferenceSeries, tolerance: float
) -> None:
    """Plot the differences of each of `series` on `rows`, in units of `tolerance`."""
    x_limit = 3.0
    axes.axvspan(-1, 1, color=LIGHT_GREY)
    axes.axvline(0, color="white")
    for i, (differences, z_threshold, style) in enumerate(series):
        visible = [difference for difference in differences if get_row_key(difference) in rows]
        offset = 0.7 * ((i + 0.5) / len(series) - 0.5)
        y = np.array([rows.index(get_row_key(difference)) for difference in visible]) + offset
        x = np.array([difference.value / difference.unit for difference in visible]) / tolerance
        error = np.array([difference.error / difference.unit for difference in visible]) / tolerance
        axes.hlines(
            y, x - MARGIN_Z * error, x + MARGIN_Z * error, color=style["color"], linewidth=1
        )
        axes.plot(np.where(np.abs(x) <= x_limit, x, np.nan), y, **style | {"linestyle": ""})
        is_significant = np.array([abs(difference.z) > z_threshold for difference in visible], bool)
        is_circled = is_significant & (np.abs(x) <= x_limit)
        axes.plot(x[is_circled], y[is_circled], "o", color="black", fillstyle="none", markersize=9)
        for edge, is_outside, arrow in ((x_limit, x > x_limit, ">"), (-x_limit, x < -x_limit, "<")):
            canvas.mark_out_of_range(
                axes, np.full(is_outside.sum(), edge), y[is_outside], style["color"], arrow
            )
    labels = [
        f"{truncate_label(name.removeprefix('the '), 19)} {kind}".strip() for name, kind in rows
    ]
    axes.set_yticks(range(len(rows)), labels)
    axes.set(
        xlim=(-1.05 * x_limit, 1.05 * x_limit), ylim=(len(rows) - 0.5, -0.5), xticks=range(-3, 4)
    )
