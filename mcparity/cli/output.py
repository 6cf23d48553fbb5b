"""Run a command, and show its result."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import mcparity


def run_command(
    name: str, options: dict[str, Any], print_report: Callable[[Any], None] | None = None
) -> int:
    """Call the API function `name` with `options`, print its report, and return the exit code."""
    from mcparity.reporting.interrupts import Interrupted

    page = None
    if options["out"]:
        page = Path(options["out"], "report.html")
    figures = options.pop("figures")
    if figures and not (page and options["plots"]):
        raise click.UsageError(
            "--figures needs a report with figures. Give --out, and drop --no-plots."
        )
    was_interrupted = False
    try:
        # Output from user code must not mix with the results on standard output.
        with contextlib.redirect_stdout(sys.stderr):
            report = getattr(mcparity, name)(**options, progress=True)
    except Interrupted as interrupt:
        report = interrupt.report
        page = interrupt.page
        was_interrupted = True
    else:
        if figures:
            report.write(options["out"], figures=figures)
    if print_report:
        print_report(report)
    else:
        print_summary(report, page)
    exit_code = int(report.exit_code)
    if was_interrupted and exit_code == 0:
        return 3
    return exit_code


def print_summary(report: Any, page: Path | None) -> None:
    """Print the summary of `report`, followed by the path `page` if there is one."""
    from mcparity.reporting.document import Text
    from mcparity.reporting.formats.terminal import print_blocks
    from mcparity.reporting.pages.render import build_document

    blocks = list(build_document(report, plots=False).summary_blocks)
    if page:
        blocks.append(Text(f"Report: {page}"))
    print_blocks(blocks)
