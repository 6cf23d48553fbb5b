"""The commands that work on data: fit, simulate and animate."""

import contextlib
import sys
from typing import Any

import click

import mcparity
from mcparity.cli.options import (
    COLUMN_OPTIONS,
    DATA_OPTIONS,
    EXECUTOR_OPTIONS,
    SEED_OPTION,
    combine_options,
    create_count_option,
    create_list_option,
    create_mapping_option,
    create_output_options,
)
from mcparity.cli.output import run_command
from mcparity.core.errors import replace_control_characters

CHAIN_OPTIONS = combine_options(
    create_count_option("--chains", "The number of chains."),
    create_count_option("--steps", "Steps per chain."),
    create_mapping_option("--start", "starts", "NAME=VALUE", "Where every chain starts.", float),
)


def _parse_conditions(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, list[str]] | None:
    """Return the values of `--where` by column. A repeated column has several values."""
    conditions: dict[str, list[str]] = {}
    for pair in pairs:
        name, separator, value = pair.partition("=")
        if not separator or name.endswith(("!", "<", ">")) or value.startswith("="):
            raise click.BadParameter("write it as COLUMN=VALUE, or COLUMN=A,B for either value.")
        conditions.setdefault(name.strip(), []).append(value)
    return conditions or None


@click.command()
@click.argument("model")
@click.argument("data", metavar="FILE...", nargs=-1, required=True)
@click.option("--group", is_flag=True, help="Fit one hierarchical model to all subjects.")
@create_list_option("--against", "SPEC", "A rival model, to be ranked by LOO. Repeat for more.")
@create_list_option(
    "--method", "mle|map|mcmc", "Repeat for more. Default: all three, and mcmc for a group."
)
@click.option("--sampler", metavar="SPEC", help="Default: independence, and hmc for a group.")
@COLUMN_OPTIONS
@click.option(
    "--where",
    multiple=True,
    metavar="COLUMN=VALUE",
    help="Use only the matching rows. Repeat for more conditions or values.",
    callback=_parse_conditions,
)
@create_count_option("--first", "Use each subject's first N observations.")
@CHAIN_OPTIONS
@create_count_option("--burn-in", "Steps to drop from each chain. Default: a tenth.")
@create_mapping_option(
    "--true", "truth", "NAME=VALUE", "A true value, for the table and figures.", float
)
@click.option("--json", "table_format", flag_value="json", help="Print only the table, as JSON.")
@click.option("--csv", "table_format", flag_value="csv", help="Print only the table, as CSV.")
@SEED_OPTION
@create_output_options(None)
@EXECUTOR_OPTIONS
def fit(table_format: str | None, **options: Any) -> int:
    """Fit a model to subjects' files, alone or as a group."""

    def print_table(report: Any) -> None:
        import msgspec

        from mcparity.io.spreadsheets import encode_table
        from mcparity.reporting.pages.fit import format_remarks
        from mcparity.reporting.pages.fit_checks import format_predictive_failures

        if table_format == "json":
            click.echo(msgspec.json.encode([*report.estimates, *report.rivals]))
        else:
            click.echo(encode_table(report.table, ".csv"), nl=False)
        failures = format_predictive_failures(report)
        for line in (*report.notes, *format_remarks(report), *failures, *report.ranking_notes):
            click.echo(replace_control_characters(line), err=True)

    return run_command("fit", options, print_table if table_format else None)


@click.command()
@click.argument("model")
@create_mapping_option(
    "--set", "parameters", "NAME=VALUE", "A parameter's true value. Default: the tutorial's.", float
)
@click.option(
    "--from-priors",
    is_flag=True,
    help="Draw the other parameters from the priors, for each subject.",
)
@create_count_option("--size", "Values or trials per subject. Default: the tutorial's.")
@create_count_option("--subjects", "The number of subjects.", 1)
@click.option(
    "--payoffs", metavar="TERMS", help='One term per arm, such as "bernoulli(0.8) bernoulli(0.2)".'
)
@click.option("--case", metavar="NAME", help="Write a built-in case's data instead.")
@SEED_OPTION
@click.option("--out", metavar="FILE", help="A .csv, .tsv or .xlsx file. Default: standard output.")
def simulate(**options: Any) -> int:
    """Simulate data, as a file that fit reads."""
    from mcparity.io.spreadsheets import encode_table

    table = mcparity.simulate(**options)
    if options["out"]:
        click.echo(f"Wrote {len(table):,} rows from {options['model']} to {options['out']}")
    else:
        click.echo(encode_table(table, ".csv"), nl=False)
    return 0


@click.command()
@click.argument("model", default="normal")
@click.option("--out", metavar="FILE", required=True, help="The GIF to write.")
@click.option("--sampler", metavar="SPEC", default="metropolis", show_default=True)
@click.option("--case", metavar="NAME", help="Default: tutorial.")
@DATA_OPTIONS
@CHAIN_OPTIONS
@create_count_option("--frames", "At most this many, log-spaced.", 150)
@create_count_option("--width", "In pixels.", 900)
@SEED_OPTION
def animate(**options: Any) -> int:
    """Animate chains on a model of one or two parameters."""
    with contextlib.redirect_stdout(sys.stderr):
        path = mcparity.animate(**options, progress=True)
    click.echo(f"Wrote {path}")
    return 0


COMMANDS = (fit, simulate, animate)
