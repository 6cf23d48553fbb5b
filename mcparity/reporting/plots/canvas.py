"""Shared plotting code: style, grid layout, series styles and image encoding."""

import io
import warnings
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from PIL import Image

from mcparity.core.arrays import Floats
from mcparity.core.errors import replace_control_characters

# The Okabe-Ito palette. The numbers of colours, line styles and markers are pairwise coprime, so
# that combinations repeat as late as possible and series are distinguishable without colour.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
LINE_STYLES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*", "h")
GREY = "#6e7781"
LIGHT_GREY = "#dde3e9"
FIGURE_WIDTH = 10.0
DPI = 110

RC_PARAMS: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # A fixed position avoids measuring every label.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "text.parse_math": False,  # A $ in a user's name stays a $.
    "text.usetex": False,
    "pdf.fonttype": 42,  # Journals ask for fonts that are embedded as text.
    "svg.fonttype": "none",
    "svg.hashsalt": "mcparity",  # Makes SVG output deterministic.
}


def apply_style[**P, T](plot: Callable[P, T]) -> Callable[P, T]:
    """Decorate `plot` to run with `RC_PARAMS` and with warnings suppressed."""

    @wraps(plot)
    def call_with_style(*args: P.args, **kwargs: P.kwargs) -> T:
        with matplotlib.rc_context(RC_PARAMS), warnings.catch_warnings(action="ignore"):
            return plot(*args, **kwargs)

    return call_with_style


def get_series_style(index: int) -> dict[str, Any]:
    """Return the style of series `index`. Index -1 is grey, for PyMC's NUTS."""
    if index < 0:
        return {"color": GREY, "linestyle": (0, (1, 1)), "marker": "x"}
    styles = {"color": COLOURS, "linestyle": LINE_STYLES, "marker": MARKERS}
    return {name: options[index % len(options)] for name, options in styles.items()}


def truncate_label(name: str, max_length: int = 30) -> str:
    """Return `name` without control characters, truncated on the left to `max_length`."""
    name = replace_control_characters(name)
    if len(name) <= max_length:
        return name
    return "…" + name[1 - max_length :]


class _NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        return encode_png(self)


def mark_out_of_range(axes: Any, x: Floats, y: Floats, colour: str, arrow: str) -> None:
    """Plot hollow `arrow` markers at the axis limit, for values outside the axis range."""
    axes.plot(x, y, linestyle="", marker=arrow, color=colour, fillstyle="none", markersize=6)


def create_grid(
    heights: list[float], column_count: int, left_margin: float = 0.8, legend_entry_count: int = 0
) -> tuple[Figure, Any]:
    """Create a figure and its grid, with row `heights` in inches and space for a legend.

    The layout is computed directly, because Matplotlib's layout engines are much slower.
    """
    gap = 0.75
    bottom = 0.5
    top = 0.4 + 0.21 * ((legend_entry_count + 3) // 4)
    total_height = sum(heights) + gap * (len(heights) - 1) + top + bottom
    figure = _NotebookFigure((FIGURE_WIDTH, total_height), DPI)
    FigureCanvasAgg(figure)
    cells = figure.add_gridspec(
        len(heights),
        column_count,
        left=left_margin / FIGURE_WIDTH,
        right=0.975,
        top=1 - top / total_height,
        bottom=bottom / total_height,
        height_ratios=heights,
        hspace=gap * len(heights) / sum(heights),
        wspace=0.25,
    )
    return figure, cells


def add_panel(figure: Figure, cell: Any, title: str, x_label: str = "", y_label: str = "") -> Any:
    """Add labelled axes to `figure` in the grid `cell`, and return them."""
    axes = figure.add_subplot(
        cell,
        title=replace_control_characters(title),
        xlabel=replace_control_characters(x_label),
        ylabel=replace_control_characters(y_label),
    )
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    return axes


def inset_axes(axes: Any, margin: float = 0.04) -> Any:
    """Shrink `axes` on the left by `margin`, a fraction of the figure width, for labels."""
    box = axes.get_position()
    axes.set_position([box.x0 + margin, box.y0, box.width - margin, box.height])
    return axes


def add_legend(figure: Figure, entries: Iterable[tuple[str, dict[str, Any]]]) -> None:
    """Add a legend of (label, line style) `entries` at the top of `figure`."""
    names, styles = zip(*entries, strict=True)
    handles = [Line2D([], [], **style) for style in styles]
    figure.legend(
        handles, list(map(truncate_label, names)), loc="upper center", ncols=4, handlelength=3
    )


def convert_to_image(canvas: Any) -> Image.Image:
    """Return the pixels of an Agg `canvas` as an RGB image."""
    return Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")


@apply_style
def encode_png(figure: Figure) -> bytes:
    """Encode `figure` as an indexed PNG, which is a third of the size of an RGB one."""
    figure.canvas.draw()
    image = convert_to_image(figure.canvas)
    # Octree quantization averages neighbouring colours, so near-white is reset to white.
    indexed = image.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    indexed.putpalette([255 if level > 250 else level for level in indexed.getpalette() or []])
    buffer = io.BytesIO()
    indexed.save(buffer, "PNG")
    return buffer.getvalue()


@apply_style
def encode_vector_image(figure: Figure, image_format: str) -> bytes:
    """Encode `figure` in `image_format`, "pdf" or "svg", without a timestamp."""
    date_key = "CreationDate" if image_format == "pdf" else "Date"
    buffer = io.BytesIO()
    figure.savefig(buffer, format=image_format, metadata={date_key: None})
    return buffer.getvalue()
