"""The commands that check or time samplers, and the `report` and `list` commands."""

from typing import Any

import click

import mcparity
from mcparity.cli.options import (
    DATA_OPTIONS,
    EXECUTOR_OPTIONS,
    FIGURE_OPTIONS,
    MODEL_OPTIONS,
    SEED_OPTION,
    TIMEOUT_OPTION,
    Decorator,
    create_count_option,
    create_list_option,
    create_mapping_option,
    create_output_options,
)
from mcparity.cli.output import print_summary, run_command
from mcparity.validation.geweke.defaults import DEFAULT_REPLICATES
from mcparity.validation.thresholds import COMPARE_TOLERANCE, DEFAULT_TOLERANCE

DEFAULT_OUTPUT_DIRECTORY = "reports/latest"
_BURN_IN_OPTION = create_count_option(
    "--burn-in", "Drop this many draws from each chain of a file.", 0
)


def _create_tolerance_option(default: float) -> Decorator:
    help_text = "How close a pass must be, in posterior sds."
    return click.option(
        "--tolerance", type=float, metavar="SD", default=default, show_default=True, help=help_text
    )


@click.command()
@MODEL_OPTIONS
@DATA_OPTIONS
@create_list_option("--draws", "FILE", "Draws made elsewhere: CSV, CmdStan, CODA or NetCDF.")
@create_list_option("--reference", "FILE", "Your own draws of the posterior, as the truth.")
@create_mapping_option("--rename", "rename", "OLD=NEW", "Map a name in the draws to the model's.")
@_BURN_IN_OPTION
@create_list_option(
    "--ignore", "NAME", "Leave a parameter, or a column of the draws, out on purpose."
)
@_create_tolerance_option(DEFAULT_TOLERANCE)
@create_count_option("--max-draws", "The budget of each run. Default: the sampler's own.")
@SEED_OPTION
@create_output_options(DEFAULT_OUTPUT_DIRECTORY)
@EXECUTOR_OPTIONS
def validate(**options: Any) -> int:
    """Check samplers, or draws, against PyMC."""
    return run_command("validate", options)


@click.command()
@MODEL_OPTIONS
@SEED_OPTION
@create_output_options(DEFAULT_OUTPUT_DIRECTORY)
@EXECUTOR_OPTIONS
def audit(**options: Any) -> int:
    """Measure a sampler's transitions, and point to the faulty line."""
    return run_command("audit", options)


@click.command()
@MODEL_OPTIONS
@create_count_option("--simulations", "Simulated data sets per run.", 1000)
@SEED_OPTION
@create_output_options(DEFAULT_OUTPUT_DIRECTORY)
@EXECUTOR_OPTIONS
def calibrate(**options: Any) -> int:
    """Check samplers by simulation, with no reference."""
    return run_command("calibrate", options)


@click.command()
@click.argument("draw_prior", metavar="FILE.py")
@create_count_option("--replicates", "The replicates that a pass needs.", DEFAULT_REPLICATES)
@SEED_OPTION
@create_output_options(DEFAULT_OUTPUT_DIRECTORY)
@EXECUTOR_OPTIONS
def geweke(**options: Any) -> int:
    """Test a Gibbs sampler, or any kernel, with no density.

    The file defines draw_prior(rng), draw_data(parameters, rng) and step(parameters, data, rng),
    and perhaps statistics(parameters, data). step may be a generator function, and
    'FILE.py[key=value]' passes options to it.
    """
    return run_command("geweke", options)


@click.command()
@click.argument("sides", metavar="A B", nargs=-1, required=True)
@_create_tolerance_option(COMPARE_TOLERANCE)
@create_mapping_option(
    "--rename", "rename", "OLD=NEW", "Give a column of either side the other's name."
)
@_BURN_IN_OPTION
@create_list_option("--ignore", "NAME", "Leave a variable or a column out on purpose.")
@SEED_OPTION
@create_output_options(DEFAULT_OUTPUT_DIRECTORY)
def compare(sides: tuple[str, ...], **options: Any) -> int:
    """Compare two sets of draws, with no model.

    Each side is a file, a folder, or a pattern in quotes.
    """
    if len(sides) != 2:
        raise click.UsageError(f"Give two sides, and not {len(sides)}. Put a pattern in quotes.")
    return run_command("compare", {"a": sides[0], "b": sides[1]} | options)


@click.command()
@MODEL_OPTIONS
@DATA_OPTIONS
@create_count_option("--ess", "The ESS that each timed run aims at.", 1_000_000)
@click.option(
    "--seconds",
    type=float,
    default=2.0,
    show_default=True,
    help="Or about this much sampling, if that comes first.",
)
@create_count_option("--repeats", "Timed runs per sampler and case.", 3)
@click.option("--baseline", metavar="DIR", help="An earlier benchmark. Losing ESS per call fails.")
@SEED_OPTION
@create_output_options(DEFAULT_OUTPUT_DIRECTORY)
@TIMEOUT_OPTION
def bench(**options: Any) -> int:
    """Time samplers side by side."""
    return run_command("bench", options)


@click.command()
@click.argument("directory", metavar="DIR")
@FIGURE_OPTIONS
def report(directory: str, plots: bool, figures: tuple[str, ...]) -> int:
    """Render a stored report again."""
    from mcparity.reporting.storage import VECTOR_FORMATS

    stored_report = mcparity.load_report(directory)
    figure_formats = list(figures)
    for figure_format in VECTOR_FORMATS:
        if any(name.endswith(figure_format) for name in stored_report.files):
            figure_formats.append(figure_format)
    page = stored_report.write(directory, plots=plots, figures=figure_formats)
    print_summary(stored_report, page)
    return 0


@click.command("list")
def list_catalog() -> int:
    """List the models, cases and samplers."""
    from dataclasses import fields

    from mcparity.core.options import get_parameters
    from mcparity.models.catalog import FAMILIES
    from mcparity.models.exact.catalog import POSTERIORS, create_exact_model
    from mcparity.reporting.document import Table
    from mcparity.reporting.formats.terminal import print_blocks
    from mcparity.samplers.registry import get_registered_samplers

    models = []
    cases = []
    for family in FAMILIES.values():
        option_names = ", ".join(field.name for field in fields(family.options_class))
        models.append([family.name, family.summary, option_names])
        for name, definition in family.case_definitions.items():
            default_label = "yes" if definition.is_default else "no"
            cases.append([family.name, name, default_label, definition.purpose])
    posteriors = []
    for name, (factory, purpose) in POSTERIORS.items():
        dimension = len(create_exact_model(name, {}).names)
        posteriors.append([name, str(dimension), ", ".join(get_parameters(factory)), purpose])
    samplers = [
        [name, f"{entry.summary}. {entry.skip_reason}".strip()]
        for name, entry in get_registered_samplers().items()
    ]
    print_blocks(
        [
            Table(["Model", "What it is", "Options"], models, 3),
            Table(["Model", "Case", "Default", "Why it exists"], cases, 4),
            Table(["Test posterior", "Dim", "Options", "What it exposes"], posteriors, 4),
            Table(["Sampler", "What it is"], samplers),
        ]
    )
    return 0


COMMANDS = (validate, audit, calibrate, geweke, compare, bench, report, list_catalog)
