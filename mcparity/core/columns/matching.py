"""Match a file's columns to the model's parameters and Deterministics, by name and by label."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from mcparity.core.columns.indices import VariableColumns, infer_index_base, map_elements
from mcparity.core.columns.source import DrawSource
from mcparity.core.errors import InputError, create_unknown_error, format_names
from mcparity.core.names import Axis, format_element_names, infer_variable_shapes, split_name
from mcparity.core.weights import LOG_WEIGHT_COLUMN, WEIGHT_COLUMN


@dataclass(frozen=True)
class ColumnMatch:
    """The result of `match_columns`."""

    columns: dict[str, str]  # The model's name -> the file's.
    unused_columns: tuple[str, ...]  # The file's other columns, except sampler statistics.
    note: str


# A column's name -> its variable's name and its indices, as the file writes them.
type _ParsedColumns = dict[str, tuple[str, tuple[str, ...]]]


def match_columns(
    source: DrawSource,
    quantities: tuple[str, ...],
    rename: Mapping[str, str],
    axes: Mapping[str, tuple[Axis, ...]] | None = None,
) -> ColumnMatch:
    """Find the column of `source` that holds each of the model's `quantities`.

    Parameters
    ----------
    source
        The file's columns.
    quantities
        The model's element names, such as `beta[0]`.
    rename
        Maps a column or variable of the file to one of the model. Indices in its values are the
        model's.
    axes
        The model's named axes, by variable.

    Raises
    ------
    InputError
        If `rename` has an unknown name, a match is ambiguous, or no column matches.
    """
    shapes = infer_variable_shapes(quantities)
    parsed_columns = {name: _split_column_name(name, shapes, source) for name in source.columns}
    file_variables = {base for base, _ in parsed_columns.values()}
    for old, new in rename.items():
        if old not in parsed_columns and old not in file_variables:
            raise create_unknown_error(f"column of {source.name}", old, parsed_columns)
        if new not in (*quantities, *shapes, WEIGHT_COLUMN, LOG_WEIGHT_COLUMN):
            raise create_unknown_error("parameter", new, quantities)

    explicit = {rename[name]: name for name in parsed_columns if rename.get(name) in quantities}
    remaining = {
        name: parsed for name, parsed in parsed_columns.items() if name not in explicit.values()
    }
    variables = _group_columns(source, remaining, shapes, rename, axes or {})
    index_base = infer_index_base(source, variables)
    inferred: dict[str, str] = {}
    for variable in variables:
        for name, element in map_elements(source, variable, index_base).items():
            if element in inferred and element not in explicit:
                raise InputError(
                    f'{source.name}: both "{inferred[element]}" and "{name}" could be {element}. '
                    "Drop one, or choose with --rename."
                )
            inferred[element] = name
    candidates = inferred | explicit
    matches = {name: candidates[name] for name in quantities if name in candidates}
    if not matches:
        raise InputError(
            f"No column of {source.name} matches the model. It has {format_names(source.columns)}; "
            f"the model has {format_names(quantities)}. Map them with --rename OLD=NEW."
        )

    unmatched = [name for name in parsed_columns if name not in matches.values()]
    # Stan's sampler statistics end in two underscores.
    unused = tuple(name for name in unmatched if name in rename or not name.endswith("__"))
    return ColumnMatch(matches, unused, _format_match_note(matches, index_base))


def _group_columns(
    source: DrawSource,
    parsed_columns: _ParsedColumns,
    shapes: Mapping[str, tuple[int, ...]],
    rename: Mapping[str, str],
    axes: Mapping[str, tuple[Axis, ...]],
) -> list[VariableColumns]:
    """Group `parsed_columns` by the model's variable, and omit those that belong to none."""
    # A scalar may be called `b[1]`, which R writes as `b.1.`.
    scalars = {split_name(name): name for name, shape in shapes.items() if not shape}
    casefolded_names = {base.casefold(): base for base in shapes}
    groups: dict[tuple[str, str], dict[str, tuple[str, ...]]] = defaultdict(dict)
    for name, (file_variable, index) in parsed_columns.items():
        base = rename.get(file_variable, file_variable)
        if (base, index) in scalars:
            base = scalars[base, index]
            index = ()
        if base not in shapes:
            base = casefolded_names.get(base.casefold(), base)
        if base in shapes:
            groups[base, file_variable][name] = index
    return [
        VariableColumns(
            base, shapes[base], axes.get(base, ()), columns, source.layouts.get(file_variable)
        )
        for (base, file_variable), columns in groups.items()
    ]


def _format_match_note(matches: Mapping[str, str], index_base: int | None) -> str:
    pairs = (old if old == new else f"{old} -> {new}" for new, old in matches.items())
    note = f"Matched {format_names(pairs, 40)}."
    if index_base is not None:
        note += f" Its indices count from {index_base}."
    return note


def expand_names(
    names: list[str], quantities: tuple[str, ...], columns: Mapping[str, object]
) -> set[str]:
    """Expand `names`, each a variable, an element or a file's column, to element names."""
    shapes = infer_variable_shapes(quantities)
    elements = set()
    for name in names:
        if name not in (*shapes, *quantities, *columns):
            raise create_unknown_error("parameter or column", name, [*shapes, *columns])
        elements |= {name, *format_element_names(name, shapes.get(name, ()))}
    return elements


def _split_column_name(
    name: str, shapes: Mapping[str, tuple[int, ...]], source: DrawSource
) -> tuple[str, tuple[str, ...]]:
    """Split `name` as `split_name` does, but allow a variable's name to end in brackets."""
    if name in shapes:
        return name, ()
    base, _, last_index = name.rpartition("[")
    if base not in shapes and base not in source.layouts:
        return split_name(name)
    return base, split_name(f"_[{last_index}")[1]
