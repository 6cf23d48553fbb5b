"""The figure of a counterexample."""

import numpy as np
from matplotlib.figure import Figure

from mcparity.reporting.plots.canvas import (
    COLOURS,
    GREY,
    add_legend,
    add_panel,
    apply_style,
    create_grid,
)
from mcparity.validation.audit.messages import TERM_LABELS
from mcparity.validation.counterexample import Counterexample

_BALANCE_STYLE = {"color": GREY}
_POINT_STYLE = {"color": COLOURS[1], "linestyle": "", "marker": "o"}
_FIT_STYLE = {"color": COLOURS[0], "linestyle": "--"}


@apply_style
def plot_imbalances(example: Counterexample, title: str) -> Figure:
    """Plot each pair's log imbalance against the term that explains it, or the log density."""
    figure, cells = create_grid([2.4], 1, left_margin=1.0, legend_entry_count=3)
    x_label = TERM_LABELS[example.term or "log-density"].removeprefix("the ")
    axes = add_panel(figure, cells[0, 0], title, x_label, "log imbalance")
    axes.axhline(0, **_BALANCE_STYLE)
    legend = [("detailed balance", _BALANCE_STYLE), ("measured", _POINT_STYLE)]
    if example.factor is not None:
        limits = np.array([min(example.term_values), max(example.term_values)])
        axes.plot(limits, (example.factor - 1) * limits, **_FIT_STYLE)
        legend.append((f"a ratio with factor {example.factor:.9g}", _FIT_STYLE))
    axes.plot(example.term_values, example.imbalances, **_POINT_STYLE)
    add_legend(figure, legend)
    return figure
