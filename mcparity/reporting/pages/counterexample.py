"""A counterexample's lines and figure, on the pages of `audit` and `validate`."""

import math
from collections.abc import Sequence

from mcparity.core.errors import format_names
from mcparity.core.names import create_slug
from mcparity.reporting.document import Picture
from mcparity.validation.counterexample import Counterexample
from mcparity.validation.records import RunVerdict

_CAPTION = (
    "Each point is a move and its reverse. Under detailed balance, all lie on the grey line. "
    "Points on another line through 0 mean that the sampler's ratio has the wrong multiple of "
    "the term on the x axis."
)


def get_counterexample(run: RunVerdict) -> Counterexample | None:
    return getattr(run, "counterexample", None)


def describe_counterexample(example: Counterexample) -> list[str]:
    """Return the source line, the two points, and the numbers that check it by hand."""
    scale = " (unconstrained)" if example.is_unconstrained else ""
    lines = [f"{example.location}: {example.source}"] if example.source else []
    for label, point in (("A", example.start), ("B", example.proposal)):
        values = (f"{name} = {value:.7g}" for name, value in zip(example.names, point, strict=True))
        lines.append(f"{label}{scale}: {format_names(values)}")
    if math.isfinite(example.log_density_change):
        lines.append(
            f"log p(B) - log p(A) = {example.log_density_change:.7g}, and log q(A | B) - "
            f"log q(B | A) = {round(example.log_proposal_ratio, 7) + 0:.7g}. It accepts the move "
            f"back with probability {example.reverse_acceptance:.7g}."
        )
    return lines


def build_counterexample_figures(runs: Sequence[RunVerdict]) -> list[Picture]:
    """Return a plot of the imbalance against its term, for each run that has measured pairs."""
    pictures = []
    for index, run in enumerate(runs, 1):
        example = get_counterexample(run)
        if example and example.imbalances:
            from mcparity.reporting.plots.audit import plot_imbalances

            figure = plot_imbalances(example, f"{example.location} on {run.label}")
            name = create_slug("imbalance", str(index), run.model, run.case)
            pictures.append(Picture(name, figure, _CAPTION))
    return pictures
