"""`compare`: whether two sets of draws come from the same distribution."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mcparity.execution.processes import run_task
from mcparity.execution.progress import Progress
from mcparity.inputs.specs import convert_to_list
from mcparity.io.draws.pairing import read_pair
from mcparity.io.draws.reader import list_input_files
from mcparity.io.draws.selection import DrawSelection
from mcparity.io.report_directory import ReportDirectory
from mcparity.reporting.provenance import format_command_line, get_versions
from mcparity.reporting.report import TwoSamples
from mcparity.reporting.results import summarize_outcome
from mcparity.validation.settings import ValidationSettings
from mcparity.validation.thresholds import COMPARE_TOLERANCE
from mcparity.validation.two_samples.verdict import compare_sides


def compare(
    a: Any,
    b: Any,
    tolerance: float = COMPARE_TOLERANCE,
    *,
    rename: Mapping[str, str] | None = None,
    burn_in: int = 0,
    ignore: str | list[str] | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    plots: bool = True,
    progress: bool | None = None,
) -> TwoSamples:
    """Test whether two sets of draws come from the same distribution.

    No model is needed, and neither side is treated as the reference.

    Parameters
    ----------
    a, b
        Each is a file, a directory, a glob pattern, a list of files, or an object that holds draws.
    tolerance
        The largest difference that a pass allows, in posterior standard deviations.
    rename
        A mapping from a column name on either side to its name on the other.
    burn_in
        The number of initial draws to discard from each chain.
    ignore
        The variables or columns to exclude.
    seed
        The random seed.
    out
        The report directory. With None, no file is written.
    plots
        Whether the written report includes figures.
    progress
        True shows progress bars in a terminal or notebook, None logs the progress of long jobs
        only, and False prints nothing.

    Returns
    -------
    TwoSamples
        The report.

    Raises
    ------
    InputError
        If an argument is invalid, a side cannot be read, or the sides share no quantity.
    """
    options = {"tolerance": tolerance, "rename": rename, "burn_in": burn_in or None}
    command = format_command_line(["compare", a, b], options | {"ignore": ignore, "seed": seed})
    ValidationSettings(tolerance, seed)
    selection = DrawSelection(rename or {}, burn_in, convert_to_list(ignore))
    sources_a = convert_to_list(a)
    sources_b = convert_to_list(b)
    ReportDirectory.check_writable(out, inputs=list_input_files([*sources_a, *sources_b]))
    with Progress(progress) as display, np.errstate(all="ignore"):
        with display.track_step("Reading"):
            side_a, side_b = read_pair(sources_a, sources_b, selection)
        with display.track_step("Comparing"):
            outcome = run_task(lambda: compare_sides(side_a, side_b, tolerance, seed))
    report = TwoSamples(
        **summarize_outcome(outcome),
        tolerance=tolerance,
        seed=seed,
        versions=get_versions([]),
        command=command,
    )
    if out is not None:
        report.write(out, plots=plots)
    return report
