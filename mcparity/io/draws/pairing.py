"""Read two sets of draws, and match their columns to each other, with no model."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcparity.core.columns.matching import match_columns
from mcparity.core.columns.source import DrawSource
from mcparity.core.errors import InputError, create_unknown_error, format_names
from mcparity.core.limits import MAX_COMPARED_QUANTITIES
from mcparity.core.names import Axis, format_element_names, split_name
from mcparity.core.weights import LOG_WEIGHT_COLUMN, WEIGHT_COLUMN
from mcparity.io.draws.reader import list_input_files, read_one_run
from mcparity.io.draws.sampler_columns import is_counter
from mcparity.io.draws.selection import DrawSelection, extract_draws
from mcparity.io.draws.weights import get_weight_kind
from mcparity.validation.two_samples.sides import SideInput

# For each variable, a mapping from its columns to their indices.
type ColumnsByVariable = dict[str, dict[str, tuple[str, ...]]]


def read_pair(a: Sequence[Any], b: Sequence[Any], selection: DrawSelection) -> list[SideInput]:
    """Return both sides' draws of their shared quantities, under the names of side `a`.

    Parameters
    ----------
    a, b
        The paths or objects that hold each side's run.
    selection
        The user's renames, burn-in and ignored names.
    """
    files_a = {path.resolve() for path in list_input_files(a)}
    files_b = {path.resolve() for path in list_input_files(b)}
    if shared_files := sorted(files_a & files_b):
        raise InputError(f"{shared_files[0].name} is on both sides. Give each side its own files.")
    sources = [read_one_run(a, "A"), read_one_run(b, "B")]
    _check_selected_names(sources, selection)
    sources = _drop_sampler_columns(sources, selection)
    source_a = _rename_columns(_copy_column_names(sources[0], sources[1]), selection)
    source_b = _rename_columns(_copy_column_names(sources[1], sources[0]), selection)
    weights_a, weights_b = _find_weight_columns([source_a, source_b], selection.rename)
    matches = _pair_columns(_drop_columns(source_a, weights_a), _drop_columns(source_b, weights_b))
    pairs = {
        name_a: name_b
        for name_a, name_b in matches.items()
        if name_a not in selection.ignore and name_b not in selection.ignore
    }
    if len(pairs) > MAX_COMPARED_QUANTITIES:
        raise InputError(
            f"The two sides share {len(pairs):,} quantities, over the limit of "
            f"{MAX_COMPARED_QUANTITIES:,}. "
            "Leave out predictions and pointwise log-likelihoods with --ignore NAME."
        )
    return [
        _build_side(source_a, {name: name for name in pairs}, weights_a, selection),
        _build_side(source_b, pairs, weights_b, selection),
    ]


def _check_selected_names(sources: Sequence[DrawSource], selection: DrawSelection) -> None:
    """Raise `InputError` if `selection` renames or ignores a name that neither side has."""
    known_names: set[str] = set()
    for source in sources:
        known_names.update(_group_by_variable(source), source.columns)
    for name in (*selection.rename, *selection.ignore):
        is_new_name = name not in selection.rename and name in selection.rename.values()
        if name not in known_names and not is_new_name:
            raise create_unknown_error("column", name, sorted(known_names))


def _build_side(
    source: DrawSource, columns: dict[str, str], weight_columns: set[str], selection: DrawSelection
) -> SideInput:
    """Extract one side's draws. `columns` maps each compared name to its column in `source`."""
    draws, _, notes = extract_draws(source, columns, weight_columns, selection)
    for name, values in draws.columns.items():
        if not np.isfinite(values).all():
            raise InputError(
                f"Some draws of {columns[name]} in {source.name} are not finite. Remove those "
                f"rows, or pass --ignore {split_name(columns[name])[0]}."
            )
    handled_names = {split_name(column)[0] for column in columns.values()} | set(selection.ignore)
    variables = _group_by_variable(_drop_columns(source, weight_columns))
    unmatched = [
        base for base, elements in variables.items() if handled_names.isdisjoint({base, *elements})
    ]
    renames = [f"{column} -> {name}" for name, column in columns.items() if name != column]
    if renames:
        notes.append(f"Matched {format_names(renames, 40)}.")
    if unmatched:
        notes.append(f"Not compared, as the other side lacks them: {format_names(unmatched, 40)}.")
    return SideInput(source.name, draws, selection.burn_in, tuple(unmatched), notes)


def _drop_sampler_columns(
    sources: Sequence[DrawSource], selection: DrawSelection
) -> list[DrawSource]:
    """Remove statistics and counters, with a note. A column that the user renames is kept."""
    names = {name for source in sources for name in source.statistics}
    counters = [_find_counter_columns(source) for source in sources]
    for name in set.union(*counters):
        pairs = zip(sources, counters, strict=True)
        if all(name in columns or name not in source.columns for source, columns in pairs):
            names.add(name)
    names -= {*selection.rename, *selection.rename.values()}
    remaining = []
    for source in sources:
        dropped = [name for name in source.columns if name in names and not source.is_unnamed]
        if len(dropped) == len(source.columns):
            raise InputError(
                f"{source.name} holds only counters and sampler statistics: "
                f"{format_names(dropped)}. "
                "If one is a parameter, pass --rename NAME=NAME."
            )
        notes = source.notes
        if dropped:
            notes += (
                "Not compared, as they are counters or sampler statistics: "
                f"{format_names(dropped, 40)}."
                " --rename NAME=NEW compares one.",
            )
        remaining.append(replace(_drop_columns(source, set(dropped)), notes=notes))
    return remaining


def _find_counter_columns(source: DrawSource) -> set[str]:
    return {name for name, values in source.columns.items() if is_counter(values)}


def _group_by_variable(source: DrawSource) -> ColumnsByVariable:
    """Group the columns by variable, except Stan's and PyMC's statistics, which end in `__`."""
    variables: ColumnsByVariable = defaultdict(dict)
    for column in source.columns:
        base, index = split_name(column)
        if not base.endswith("__"):
            variables[base][column] = index
    return dict(variables)


def _copy_column_names(source: DrawSource, other: DrawSource) -> DrawSource:
    """Return `source` with the column names of `other`, if only `other` has names."""
    if not source.is_unnamed or other.is_unnamed:
        return source
    names = [column for elements in _group_by_variable(other).values() for column in elements]
    if len(names) != len(source.columns):
        raise InputError(
            f"{source.name} has {len(source.columns)} columns without names, but {other.name} has "
            f"{len(names)}: {format_names(names)}. Give a dict of arrays, or a table with a header."
        )
    columns = dict(zip(names, source.columns.values(), strict=True))
    note = f"The columns have no names, so their order is taken to be {format_names(names)}."
    return replace(other, name=source.name, columns=columns, notes=(note,), recorded_masks={})


def _rename_columns(source: DrawSource, selection: DrawSelection) -> DrawSource:
    """Apply `selection.rename`, and drop the variables in `selection.ignore`."""
    rename = {
        old: new
        for old, new in selection.rename.items()
        if new not in (WEIGHT_COLUMN, LOG_WEIGHT_COLUMN)
    }
    names = {}
    for column in source.columns:
        base = split_name(column)[0]
        if not {base, rename.get(base)} & set(selection.ignore):
            names[column] = rename.get(column, rename.get(base, base) + column.removeprefix(base))
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise InputError(f"--rename gives {source.name} two columns called {name}. Ignore one.")
    return replace(
        source,
        columns={new: source.columns[old] for old, new in names.items()},
        layouts={rename.get(base, base): layout for base, layout in source.layouts.items()},
        recorded_masks={
            names[old]: mask for old, mask in source.recorded_masks.items() if old in names
        },
    )


def _find_weight_columns(
    sources: Sequence[DrawSource], rename: Mapping[str, str]
) -> list[set[str]]:
    """Return each side's weight columns: those renamed to weights, or with a conventional name."""
    declared = {old for old, new in rename.items() if new in (WEIGHT_COLUMN, LOG_WEIGHT_COLUMN)}
    inferred = []
    for source in sources:
        candidates = {name for name in source.columns if get_weight_kind(name)}
        inferred.append(candidates - set(rename.values()))
    for name in sorted((inferred[0] & inferred[1]) - declared):
        if not name.startswith("."):
            raise InputError(
                f'Both sides have "{name}", which could be a parameter or the weights of the '
                f"draws. Pass --rename {name}=w for a parameter, or "
                f"--rename {name}={get_weight_kind(name)}."
            )
    return [
        names | (declared & source.columns.keys())
        for names, source in zip(inferred, sources, strict=True)
    ]


def _drop_columns(source: DrawSource, names: set[str]) -> DrawSource:
    columns = {name: values for name, values in source.columns.items() if name not in names}
    return replace(source, columns=columns)


def _pair_columns(a: DrawSource, b: DrawSource) -> dict[str, str]:
    """Map the columns of `a` to those of `b`, using the layout of the side with more labels."""
    variables_a = _group_by_variable(a)
    variables_b = _group_by_variable(b)
    names_b_by_casefold = {base.casefold(): base for base in variables_b}
    quantities: list[str] = []
    axes = {}
    for base, elements_a in variables_a.items():
        base_b = base if base in variables_b else names_b_by_casefold.get(base.casefold())
        if base_b is None or (base_b != base and base_b in variables_a):
            continue
        elements_b = variables_b[base_b]
        if len(elements_a) != len(elements_b):
            raise InputError(
                f"{base} has {len(elements_a)} elements in {a.name}, and {len(elements_b)} in "
                f"{b.name}. Check that the data are the same, or pass --ignore {base}."
            )
        layouts = (_infer_axes(a, base, elements_a), _infer_axes(b, base_b, elements_b))
        shape, axes[base] = max(
            layouts, key=lambda layout: sum(bool(axis.labels) for axis in layout[1])
        )
        quantities += format_element_names(base, shape)
    if not quantities:
        raise InputError(
            f"The two sides share no name. {a.name} has {format_names(variables_a)}; {b.name} has "
            f"{format_names(variables_b)}. Match them with --rename OLD=NEW."
        )
    columns_a = match_columns(a, tuple(quantities), {}, axes).columns
    columns_b = match_columns(b, tuple(quantities), {}, axes).columns
    if unmatched := sorted(columns_a.keys() ^ columns_b.keys()):
        base = split_name(unmatched[0])[0]
        raise InputError(
            f"{base} has other indices or labels in {a.name} than in {b.name}. Give each of its "
            f"columns a plain name with --rename OLD=NEW, or pass --ignore {base}."
        )
    return {column: columns_b[name] for name, column in columns_a.items()}


def _infer_axes(
    source: DrawSource, base: str, columns: Mapping[str, tuple[str, ...]]
) -> tuple[tuple[int, ...], tuple[Axis, ...]]:
    """Return the shape and axes of the variable `base`. A range from 0 or 1 gives no labels."""
    indices_by_axis = [list(dict.fromkeys(axis)) for axis in zip(*columns.values(), strict=False)]
    layout = source.layouts.get(base)
    shape = []
    axes = []
    for axis_index, indices in enumerate(indices_by_axis):
        axis = layout.axes[axis_index] if layout else Axis("", tuple(indices))
        is_positional = not layout and all(map(str.isdecimal, indices))
        if is_positional and source.index_base is not None:  # Some positions may be omitted.
            positions = list(map(int, indices))
            shape.append(max(positions) + 1 - min(source.index_base, *positions))
            axes.append(Axis())
        else:
            shape.append(len(indices))
            zero_based = {str(i) for i in range(len(indices))}
            one_based = {str(i + 1) for i in range(len(indices))}
            if set(axis.labels) in (zero_based, one_based):
                axis = Axis(axis.name)
            axes.append(axis)
    return tuple(shape), tuple(axes)
