"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that applies `decorators`, listed in --help in the same order."""

    def apply_decorators(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def create_list_option(flag: str, metavar: str, help_text: str) -> Decorator:
    """Return a repeatable option whose value is a list, or None if it is omitted."""
    return click.option(
        flag,
        multiple=True,
        metavar=metavar,
        help=help_text,
        callback=lambda _, __, values: list(values) or None,
    )


def create_mapping_option(
    flag: str, name: str, metavar: str, help_text: str, value_type: type = str
) -> Decorator:
    """Return a repeatable KEY=VALUE option whose value is a dict, or None if it is omitted."""

    def parse_pairs(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> Any:
        mapping = {}
        try:
            for pair in pairs:
                key, value = pair.split("=", 1)
                mapping[key.strip()] = value_type(value.strip())
        except ValueError:
            raise click.BadParameter(f"write it as {metavar}.") from None
        return mapping or None

    return click.option(
        flag, name, multiple=True, metavar=metavar, help=help_text, callback=parse_pairs
    )


def create_count_option(flag: str, help_text: str, default: int | None = None) -> Decorator:
    """Return an integer option that also accepts scientific notation, such as 1e6."""

    def parse_integer(text: str) -> int:
        if not float(text).is_integer():
            raise ValueError(f"{text} is not a whole number.")
        if str(text).isdigit():
            return int(text)
        return int(float(text))

    return click.option(
        flag, type=parse_integer, metavar="N", default=default, show_default=True, help=help_text
    )


def create_output_options(default: str | None) -> Decorator:
    """Return the figure options, and --out with the directory `default`."""
    directory_option = click.option(
        "--out", metavar="DIR", default=default, show_default=True, help="Where the report goes."
    )
    return combine_options(directory_option, FIGURE_OPTIONS)


FIGURE_OPTIONS = combine_options(
    click.option("--no-plots", "plots", flag_value=False, default=True, help="No figures."),
    click.option(
        "--figures",
        type=click.Choice(["pdf", "svg"], case_sensitive=False),
        multiple=True,
        help="Also write each figure in this format.",
    ),
)
MODEL_OPTIONS = combine_options(
    create_list_option("--model", "SPEC", 'A model, or "all"; repeat for more.'),
    create_list_option("--case", "NAME", 'A case, or "all"; repeat for more.'),
    create_list_option("--sampler", "SPEC", 'A sampler, or "all"; repeat for more.'),
)
COLUMN_OPTIONS = combine_options(
    create_mapping_option(
        "--column",
        "columns",
        "ROLE=NAME",
        "Name a column: value; choice, side, option, offered, outcome, total, subject, block, "
        "restart, trial, forced, swap; ignore.",
    ),
    create_mapping_option(
        "--recode", "recode", "LABEL=NUMBER", "Give a word in the data a value, as in win=1.", float
    ),
    click.option("--subject", metavar="ID", help="Use only this subject."),
)
DATA_OPTIONS = combine_options(
    click.option("--data", metavar="FILE", help="Your data, in place of a case."), COLUMN_OPTIONS
)
SEED_OPTION = create_count_option("--seed", "The same seed gives the same numbers.", 0)
TIMEOUT_OPTION = click.option(
    "--timeout", type=float, metavar="SECONDS", help="Stop a run that takes longer."
)
EXECUTOR_OPTIONS = combine_options(
    create_count_option("--workers", "Local processes. Default: one per core, where that pays."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    TIMEOUT_OPTION,
)
