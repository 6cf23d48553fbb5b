"""Map columns to a variable's elements: by label where there are labels, else by position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mcparity.core.columns.source import ArrayLayout, DrawSource
from mcparity.core.errors import InputError, format_names
from mcparity.core.names import Axis


@dataclass(frozen=True)
class VariableColumns:
    """One of the model's variables, and the columns of a file that hold it."""

    name: str
    shape: tuple[int, ...]
    axes: tuple[Axis, ...]  # The model's, if it names any.
    columns: dict[str, tuple[str, ...]]  # Each column's indices, as the file writes them.
    layout: ArrayLayout | None  # For a labelled array, whose indices count from 0.

    def get_axis(self, axis_index: int) -> Axis:
        """Return the model's axis at `axis_index`, or an unnamed one if the model has none."""
        if axis_index < len(self.axes):
            return self.axes[axis_index]
        return Axis()

    def get_file_indices(self, axis_index: int) -> list[str]:
        """Return the distinct indices along the file's axis `axis_index`."""
        indices = self.columns.values()
        return list(
            dict.fromkeys(index[axis_index] for index in indices if axis_index < len(index))
        )

    def is_labelled(self, axis_index: int) -> bool:
        """Return whether a table's indices along `axis_index` are the model's labels."""
        labels = self.get_axis(axis_index).labels
        return bool(labels) and set(self.get_file_indices(axis_index)) <= set(labels)


def infer_index_base(source: DrawSource, variables: Sequence[VariableColumns]) -> int | None:
    """Return the first index of a table's positions, or None if no axis is positional.

    The base is 0 if any position is 0, and 1 if any is out of range for base 0.
    """
    positional_axes = []
    for variable in variables:
        if variable.layout:
            continue
        for axis_index, length in enumerate(variable.shape or (1,)):
            file_indices = variable.get_file_indices(axis_index)
            if not file_indices or not all(map(str.isdecimal, file_indices)):
                continue
            if source.index_base is not None or not variable.is_labelled(axis_index):
                positional_axes.append((variable, list(map(int, file_indices)), length))
    if not positional_axes:
        return None
    if any(0 in positions for _, positions, _ in positional_axes):
        return 0
    if source.index_base is not None:
        return source.index_base
    if any(max(positions) >= length for _, positions, length in positional_axes):
        return 1
    variable = positional_axes[0][0]
    raise InputError(
        f"{source.name} holds only part of {variable.name}, so its indices may count from 0 or "
        f"from 1. Say which element {next(iter(variable.columns))} is, with --rename OLD=NEW for "
        "each column."
    )


def map_elements(
    source: DrawSource, variable: VariableColumns, index_base: int | None
) -> dict[str, str]:
    """Return the model's element name for each column that holds an element of `variable`."""
    rank = len(variable.shape)
    if variable.layout and len(variable.layout.axes) == rank:
        order = _infer_axis_order(source, variable, variable.layout)
        index_maps = [
            _map_array_indices(source, variable, axis, order[axis]) for axis in range(rank)
        ]
    else:
        order = list(range(rank))
        index_maps = [_map_table_indices(source, variable, axis, index_base or 0) for axis in order]
    element_names = {}
    for column, index in variable.columns.items():
        # Stan and JAGS may write an array of shape (1,) as a scalar, and the reverse.
        if variable.shape == (1,) and not index:
            element_names[column] = f"{variable.name}[0]"
        elif not rank and (not index or (len(variable.columns) == 1 and index in [("0",), ("1",)])):
            element_names[column] = variable.name
        elif rank and len(index) == rank:
            positions = [
                index_map.get(index[axis], -1)
                for index_map, axis in zip(index_maps, order, strict=True)
            ]
            if all(0 <= i < length for i, length in zip(positions, variable.shape, strict=True)):
                element_names[column] = f"{variable.name}[{','.join(map(str, positions))}]"
    return element_names


def _map_table_indices(
    source: DrawSource, variable: VariableColumns, axis_index: int, index_base: int
) -> dict[str, int]:
    """Map a table's indices along `axis_index` to the model's positions."""
    file_indices = variable.get_file_indices(axis_index)
    labels = variable.get_axis(axis_index).labels
    if not all(map(str.isdecimal, file_indices)):
        return _map_labels(source, variable, axis_index, file_indices)
    by_position = {index: int(index) - index_base for index in file_indices}
    # Stan, JAGS and R write positions, and so does a bare array.
    if source.index_base is not None or variable.layout or not variable.is_labelled(axis_index):
        return by_position
    by_label = _map_labels(source, variable, axis_index, file_indices)
    numbers = sorted(map(int, file_indices))
    min_index = numbers[0]
    may_be_positions = min_index <= 1 and numbers == list(range(min_index, min_index + len(labels)))
    if may_be_positions and any(
        by_label[index] != int(index) - min_index for index in file_indices
    ):
        raise InputError(
            f"{source.name}: the indices of {variable.name} could be positions, or the labels "
            f"{format_names(labels)}. Say which element each column is, with --rename OLD=NEW."
        )
    return by_label


def _map_array_indices(
    source: DrawSource, variable: VariableColumns, model_axis_index: int, file_axis_index: int
) -> dict[str, int]:
    """Map the positions along one axis of a labelled array to the model's positions."""
    assert variable.layout
    file_axis = variable.layout.axes[file_axis_index]
    model_axis = variable.get_axis(model_axis_index)
    count = len(variable.get_file_indices(file_axis_index))
    labels = list(file_axis.labels)
    # Libraries number an axis that has no labels, from 0 or from 1.
    zero_based = [str(i) for i in range(count)]
    one_based = [str(i + 1) for i in range(count)]
    is_numbered = labels in ([], zero_based, one_based)
    has_model_labels = bool(labels) and set(labels) <= set(model_axis.labels)
    is_model_axis = has_model_labels and file_axis.name == model_axis.name
    if model_axis.labels and (not is_numbered or is_model_axis):
        positions = _map_labels(source, variable, model_axis_index, labels)
        return {str(i): positions.get(label, -1) for i, label in enumerate(labels)}
    if not is_numbered and all(map(str.isdecimal, labels)):  # A subset or permutation of positions.
        numbers = list(map(int, labels))
        length = variable.shape[model_axis_index]
        index_base = 0 if 0 in numbers else 1
        if max(numbers) < length + index_base:
            if index_base == 1 and length not in numbers:
                raise InputError(
                    f"{source.name} holds only part of {variable.name}, so the labels of "
                    f"{file_axis.name} may count from 0 or from 1. Give the whole variable."
                )
            return {str(i): value - index_base for i, value in enumerate(numbers)}
    return {str(i): i for i in range(count)}


def _map_labels(
    source: DrawSource, variable: VariableColumns, axis_index: int, file_labels: list[str]
) -> dict[str, int]:
    """Map `file_labels` to the model's positions, ignoring case if necessary. -1 is no match."""
    labels = variable.get_axis(axis_index).labels
    exact = {label: i for i, label in enumerate(labels)}
    casefolded = {label.casefold(): i for label, i in exact.items()}
    positions = {
        label: exact.get(label, casefolded.get(label.casefold(), -1)) for label in file_labels
    }
    if max(positions.values(), default=0) < 0 or len(exact) < len(labels):
        model_labels = f"the labels {format_names(labels)}" if labels else "no labels for it"
        raise InputError(
            f"{source.name} labels {variable.name} with {format_names(file_labels)}, but the model "
            f"has {model_labels}. Give both the same distinct labels, or map each column with "
            "--rename OLD=NEW."
        )
    return positions


def _infer_axis_order(
    source: DrawSource, variable: VariableColumns, layout: ArrayLayout
) -> list[int]:
    """Return the index of the array's axis for each of the model's axes."""
    rank = len(variable.shape)
    names = [axis.name for axis in layout.axes]
    label_sets = [set(axis.labels) for axis in layout.axes]
    identity_order = list(range(rank))
    by_name = [-1] * rank
    by_labels = [-1] * rank
    for axis_index in identity_order:
        axis = variable.get_axis(axis_index)
        if axis.name in names:
            by_name[axis_index] = names.index(axis.name)
        if axis.labels and set(axis.labels) in label_sets:
            by_labels[axis_index] = label_sets.index(set(axis.labels))
    for order in (by_name, by_labels):
        unmatched = set(identity_order) - set(order)
        if len(unmatched) == order.count(-1) <= 1:
            return [unmatched.pop() if index < 0 else index for index in order]
    # ArviZ and InferenceObjects.jl number the axes that they name themselves.
    suffixes = [re.search(r"_dim_(\d+)$", name) for name in names]
    if all(suffixes):
        return sorted(identity_order, key=lambda i: int(suffixes[i][1]))  # type: ignore[index]
    if not layout.may_be_reversed:
        return identity_order
    shape = tuple(len(variable.get_file_indices(axis_index)) for axis_index in identity_order)
    if shape == shape[::-1]:
        raise InputError(
            f"{source.name}: the axes of {variable.name}, {format_names(names)}, may be in "
            "Julia's order or in Python's. Give the model's variable the same dims."
        )
    if shape == variable.shape:
        return identity_order
    return identity_order[::-1]
