"""A GIF of the chains' paths and running density estimate, after Maxwell Joseph's tutorial."""

import io
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]
from PIL import Image
from scipy.ndimage import gaussian_filter

from mcparity.core.arrays import Floats
from mcparity.core.errors import replace_control_characters
from mcparity.reporting.plots.canvas import (
    COLOURS,
    apply_style,
    convert_to_image,
    get_series_style,
    truncate_label,
)

_MESH_BINS = 36
_LINE_BINS = 200
_PATH_POINTS = 10_000
_FRAME_MS = 80
_LAST_FRAME_MS = 2000


@apply_style
def render_gif(
    paths: Floats, names: tuple[str, ...], iterations: Iterable[int], width: int, caption: str
) -> bytes:
    """Render the animation as a GIF. The axes are drawn once, and each frame is blitted on them.

    Parameters
    ----------
    paths
        The draws, with shape (chains, steps, dim), where dim is 1 or 2.
    names
        The parameter names, one per dimension.
    iterations
        The iteration that each frame shows.
    width
        The image width in pixels.
    caption
        The text below the panels.
    """
    chain_count, step_count, dim = paths.shape
    low = paths.min(axis=(0, 1))
    high = paths.max(axis=(0, 1))
    padding = np.where(high > low, 0.08 * (high - low), 1.0)
    limits = np.array([low - padding, high + padding]).T
    figure = Figure((9, 4.3), width / 9)
    canvas: Any = FigureCanvasAgg(figure)
    figure.text(0.5, 0.015, replace_control_characters(caption)[:150], ha="center", size=8)
    path_axes: Any = figure.add_axes((0.085, 0.17, 0.39, 0.74), title="Markov chains")
    if dim == 2:
        path_axes.set(
            xlabel=truncate_label(names[0]),
            ylabel=truncate_label(names[1]),
            xlim=limits[0],
            ylim=limits[1],
        )
    else:  # Iterations on a log scale, like the frames.
        path_axes.set(
            xlabel="iteration",
            ylabel=truncate_label(names[0]),
            xlim=(0, np.log10(step_count)),
            ylim=limits[0],
        )
        powers = range(int(np.log10(step_count)) + 1)
        path_axes.set_xticks(powers, [f"{10**power:,}" for power in powers])
    marker_style = {"markevery": [-1], "markersize": 7, "markeredgecolor": "white"}
    line_style = marker_style | {"linestyle": "-", "linewidth": 0.6, "animated": True}
    lines = [
        path_axes.plot([], [], **get_series_style(chain) | line_style)[0]
        for chain in range(chain_count)
    ]
    counter = path_axes.text(
        0.97, 0.03, "", transform=path_axes.transAxes, ha="right", size=13, animated=True
    )
    max_density = 1.25 * _estimate_density(paths, limits).max()
    if dim == 2:
        draw_density = _create_surface_renderer(figure, names, limits, max_density)
        min_alpha = 0.3
    else:
        draw_density = _create_curve_renderer(figure, names, limits, max_density)
        min_alpha = 0.9
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    def render_frame(iteration: int) -> Image.Image:
        canvas.restore_region(background)
        stride = 1 + iteration * chain_count // (3 * _PATH_POINTS + 1)
        indices = np.arange(iteration - 1, -1, -stride)[::-1]
        for line, path in zip(lines, paths[:, indices], strict=True):
            if dim == 2:
                line.set_data(*path.T)
            else:
                line.set_data(np.log10(indices + 1), path[:, 0])
            line.set_alpha(float(np.clip(25 / np.sqrt(len(indices)), min_alpha, 0.9)))
            path_axes.draw_artist(line)
        counter.set_text(f"Iteration {iteration:,}")
        path_axes.draw_artist(counter)
        draw_density(np.minimum(_estimate_density(paths[:, :iteration], limits), max_density))
        return convert_to_image(canvas)

    palette = render_frame(step_count).quantize(127, Image.Quantize.MAXCOVERAGE)
    levels = [255, 255, 255, *(palette.getpalette() or [])]
    # Quantization shifts the white background, so near-white is reset to white.
    palette.putpalette([255 if level > 247 else level for level in levels])
    frames = [
        render_frame(i).quantize(palette=palette, dither=Image.Dither.NONE) for i in iterations
    ]
    durations = [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS]
    buffer = io.BytesIO()
    timing = {"duration": durations, "loop": 0}
    frames[0].save(buffer, "GIF", save_all=True, append_images=frames[1:], optimize=False, **timing)
    return buffer.getvalue()


def _estimate_density(paths: Floats, limits: Floats) -> Floats:
    """Return a binned kernel density estimate within `limits`, with Scott's bandwidth."""
    points = paths.reshape(-1, len(limits))
    bin_count = _MESH_BINS if len(limits) == 2 else _LINE_BINS
    counts, _ = np.histogramdd(
        points, bin_count, [tuple(bounds) for bounds in limits], density=True
    )
    bandwidths = (
        points.std(axis=0)
        * len(points) ** (-1 / (len(limits) + 4))
        * bin_count
        / np.ptp(limits, axis=1)
    )
    return np.asarray(gaussian_filter(counts, np.maximum(bandwidths, 0.7), mode="constant"))


def _compute_bin_centres(bounds: Floats, bin_count: int) -> Floats:
    return np.asarray(np.linspace(bounds[0], bounds[1], 2 * bin_count + 1)[1::2])


def _create_surface_renderer(
    figure: Figure, names: tuple[str, ...], limits: Floats, max_density: float
) -> Callable[[Floats], None]:
    axes: Any = figure.add_axes((0.5, 0.08, 0.47, 0.88), projection="3d")
    axes.set(
        xlabel=truncate_label(names[0]),
        ylabel=truncate_label(names[1]),
        xlim=limits[0],
        ylim=limits[1],
        zlim=(0, max_density),
    )
    figure.text(0.56, 0.925, "Posterior density", size=9.5)
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_major_locator(MaxNLocator(4))
    x, y = np.meshgrid(
        _compute_bin_centres(limits[0], _MESH_BINS),
        _compute_bin_centres(limits[1], _MESH_BINS),
        indexing="ij",
    )
    mesh = Poly3DCollection([], edgecolor="#33404d", linewidth=0.25, animated=True)
    axes.add_collection3d(mesh, autolim=False)

    def draw_surface(density: Floats) -> None:
        nodes = np.stack([x, y, density], axis=-1)
        corners = [nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]]
        quads = np.stack(corners, axis=2).reshape(-1, 4, 3)
        depth = np.sqrt(quads[:, :, 2].mean(axis=1) / max_density)[:, None]
        mesh.set_verts(quads)
        mesh.set_facecolor(1 - depth * (0.9, 0.5, 0.25))
        mesh.do_3d_projection()
        axes.draw_artist(mesh)

    return draw_surface


def _create_curve_renderer(
    figure: Figure, names: tuple[str, ...], limits: Floats, max_density: float
) -> Callable[[Floats], None]:
    axes = figure.add_axes(
        (0.57, 0.17, 0.4, 0.74), title="Posterior density", xlabel=truncate_label(names[0])
    )
    axes.set(xlim=limits[0], ylim=(0, max_density))
    x = _compute_bin_centres(limits[0], _LINE_BINS)
    (area,) = axes.fill([], [], color=COLOURS[0], alpha=0.6, animated=True)

    def draw_curve(density: Floats) -> None:
        area.set_xy(np.column_stack([[x[0], *x, x[-1]], [0, *density, 0]]))
        axes.draw_artist(area)

    return draw_curve
