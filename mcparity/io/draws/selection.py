"""From a file's columns to Draws: the model's quantities, after burn-in, with their weights."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.columns.matching import expand_names, match_columns
from mcparity.core.columns.source import DrawSource
from mcparity.core.draws import Draws
from mcparity.core.errors import InputError, format_names
from mcparity.core.limits import MAX_DRAWS
from mcparity.core.options import require_count
from mcparity.io.draws.weights import find_weights
from mcparity.models.model import Model
from mcparity.models.protocols import (
    HasQuantities,
    get_parameter_names,
    get_quantity_names,
    get_test_quantity_names,
)
from mcparity.validation.runs.file_draws import FileDraws
from mcparity.validation.statistics.weights import compute_kish_ess, convert_to_log_weights

MIN_DRAWS_PER_CHAIN = 10


@dataclass(frozen=True)
class DrawSelection:
    """The user's options for reading draws."""

    rename: Mapping[str, str] = field(default_factory=dict)
    burn_in: int = 0
    ignore: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require_count("The burn-in", self.burn_in, 0, MAX_DRAWS)


def select_reference_draws(source: DrawSource, model: Model, selection: DrawSelection) -> Draws:
    """Return the draws of `model`'s parameters, which must all be present and finite."""
    names = get_parameter_names(model)
    draws = select_draws(source, model, names, selection).draws
    if missing_names := [name for name in names if name not in draws.names]:
        raise InputError(
            f"{source.name} cannot be the reference, since it lacks {format_names(missing_names)}. "
            "Add those, "
            "or map columns to them with --rename OLD=NEW."
        )
    if not np.isfinite(draws.values).all():
        raise InputError(f"Some draws in {source.name} are not finite. Remove those rows.")
    return draws


def select_draws(
    source: DrawSource, model: Model, compared_names: Container[str], selection: DrawSelection
) -> FileDraws:
    """Match `source` to `model`'s quantities in `compared_names`, and note what is excluded."""
    quantities = get_quantity_names(model)
    axes = model.axes if isinstance(model, HasQuantities) else {}
    matching = match_columns(source, quantities, selection.rename, axes)
    ignored = expand_names(selection.ignore, quantities, source.columns)
    ignored |= {new for new, old in matching.columns.items() if old in ignored - {*quantities}}
    expected_names = [q for q in quantities if q in compared_names and q not in ignored]
    columns = {name: matching.columns[name] for name in expected_names if name in matching.columns}
    other_names = [name for name in matching.unused_columns if name not in ignored]
    draws, unused, notes = extract_draws(source, columns, other_names, selection)
    test_names = get_test_quantity_names(model)  # These are computed from the parameters.
    excluded_by_reason = {
        "as the draws lack them": [
            name for name in expected_names if name not in columns and name not in test_names
        ],
        "as they are constant or not finite under the reference": [
            name for name in matching.columns if name not in compared_names and name not in ignored
        ],
        "as the model lacks them": list(unused),
        "as asked": [name for name in quantities if name in ignored],
    }
    notes.append(matching.note)
    notes += [
        f"Not compared, {reason}: {format_names(names, 40)}."
        for reason, names in excluded_by_reason.items()
        if names
    ]
    unread = unused if draws.log_weights is None else {}
    return FileDraws(source.name, draws, selection.burn_in, ignored, unread, notes)


def extract_draws(
    source: DrawSource,
    columns: Mapping[str, str],
    other_names: Iterable[str],
    selection: DrawSelection,
) -> tuple[Draws, dict[str, Floats], list[str]]:
    """Return the draws, the columns in `other_names` that are not weights, and notes.

    `columns` maps each quantity name to its column in `source`.
    """
    source = source.select_recorded_draws(columns.values())
    chain_count, step_count = source.shape
    if step_count - selection.burn_in < MIN_DRAWS_PER_CHAIN:
        raise InputError(
            f"{source.name} has {step_count:,} draws per chain, which leaves too few after a "
            f"burn-in of {selection.burn_in:,}. At least {MIN_DRAWS_PER_CHAIN} are needed."
        )
    if not columns:
        raise InputError(f"Nothing in {source.name} is left to compare. Ignore fewer parameters.")
    retained_columns = {
        name: values[:, selection.burn_in :] for name, values in source.columns.items()
    }
    draws = Draws.from_columns({name: retained_columns[column] for name, column in columns.items()})
    unused = {name: retained_columns[name] for name in other_names}
    notes = [f"Read {chain_count} chains of {step_count:,} draws.", *source.notes]
    if weight_column := find_weights(source.name, unused, selection.rename):
        name, kind = weight_column
        if (log_weights := convert_to_log_weights(unused.pop(name), kind)) is None:
            raise InputError(
                f'{source.name}: some weights in "{name}" are negative or undefined, or a whole '
                f"chain's are zero. If that column holds no weights, pass --ignore {name}."
            )
        draws = replace(draws, log_weights=log_weights)
        notes.append(
            f'The draws are resampled by the {kind.replace("_", " ")}s in "{name}", whose ESS is '
            f"{compute_kish_ess(log_weights):,.0f}. --ignore {name} would leave them out."
        )
    return draws, unused, notes
