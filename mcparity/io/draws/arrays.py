"""Draws from NetCDF, emcee's HDF5, a DataTree, a dict of arrays, or one array."""

import math
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mcparity.core.arrays import Floats
from mcparity.core.columns.source import ArrayLayout, DrawSource
from mcparity.core.draws import Draws
from mcparity.core.errors import InputError, format_names
from mcparity.core.limits import MAX_CELLS
from mcparity.core.names import NAME_ATTRIBUTE, Axis, format_element_names, format_labels
from mcparity.io.draws.sampler_columns import find_statistics
from mcparity.io.draws.text import read_table_draws
from mcparity.io.draws.weights import get_weight_kind
from mcparity.io.tables.reader import load_table


def read_xarray(tree: Any, source: str) -> DrawSource:
    """Read the posterior draws and any weights from a DataTree or Dataset, named `source`."""
    groups = getattr(tree, "children", {})
    posterior = groups.get("posterior", tree)
    variables = {
        str(variable.attrs.get(NAME_ATTRIBUTE, name)): variable
        for name, variable in posterior.data_vars.items()
        if "draw" in variable.dims
    }
    if not variables:
        raise InputError(f"{source} has no posterior group with a draw dimension. Save one in it.")
    # Weights may also be a coordinate of the draws, or one of the sampler's statistics.
    auxiliary = {**posterior.coords, **getattr(groups.get("sample_stats"), "data_vars", {})}
    weights = {
        name: variable
        for name, variable in auxiliary.items()
        if get_weight_kind(name) and "draw" in variable.dims
    }
    variables = weights | variables
    if sum(variable.size for variable in variables.values()) > MAX_CELLS:
        raise InputError(f"{source} is over the limit of {MAX_CELLS:,} values. Thin it.")
    arrays = {}
    layouts = {}
    for name, variable in variables.items():
        if variable.dtype.kind not in "fiub":
            continue
        array = variable
        if "chain" not in array.dims:
            array = array.expand_dims("chain")
        arrays[name] = array.transpose("chain", "draw", ...)
        if array.ndim > 2:
            layouts[name] = _get_layout(variable)
    return replace(_read_arrays(arrays, source), layouts=layouts)


def _get_layout(variable: Any) -> ArrayLayout:
    axes = []
    for dim in variable.dims:
        if dim in ("chain", "draw"):
            continue
        labels = format_labels(variable[dim].values) if dim in variable.coords else ()
        axes.append(Axis(str(dim), labels))
    return ArrayLayout(tuple(axes), may_be_reversed=variable.dims[-1] == "draw")


def _read_arrays(arrays: Mapping[str, Any], source: str) -> DrawSource:
    columns: dict[str, Floats] = {}
    for name, array in arrays.items():
        values = np.atleast_2d(np.asarray(array, dtype=np.float64))
        flat_values = values.reshape(*values.shape[:2], math.prod(values.shape[2:]))
        for i, element in enumerate(format_element_names(name, values.shape[2:])):
            columns[element] = flat_values[..., i]
    if len({values.shape for values in columns.values()}) > 1:
        raise InputError("The arrays differ in shape. Give each as (chains, draws, ...).")
    has_indices = any(np.ndim(array) > 2 for array in arrays.values())
    return DrawSource(source, columns, index_base=0 if has_indices else None)


def read_object(container: Any, names: tuple[str, ...]) -> DrawSource:
    """Read draws from an in-memory object. `names` labels the last axis of a plain array."""
    if isinstance(container, xr.DataTree | xr.Dataset):
        return read_xarray(container, "draws")
    if isinstance(container, pd.DataFrame):
        return replace(read_table_draws(load_table(container)), name="draws")
    if isinstance(container, Mapping):
        return replace(_read_arrays(container, "draws"), statistics=find_statistics(container))
    try:
        values = np.asarray(container, dtype=np.float64)
    except (TypeError, ValueError):
        supported_types = "a path, a DataTree, a DataFrame, a dict of arrays or an array"
        raise InputError(
            f"A {type(container).__name__} holds no draws. Give {supported_types}."
        ) from None
    if not names and values.ndim != 3:
        raise InputError(f"The draws have shape {values.shape}. Give (chains, draws, parameters).")
    names = names or tuple(format_element_names("x", values.shape[2:]))
    if values.ndim == 2 and values.shape[1] == len(names):
        values = values[None]
    elif values.ndim == 2 and len(names) == 1:
        values = values[:, :, None]
    if values.ndim != 3 or values.shape[2] != len(names):
        raise InputError(
            f"The draws have shape {values.shape}. Give (chains, draws, {len(names)}), "
            f"in the order {format_names(names)}."
        )
    return DrawSource("draws", Draws(names, values).columns, index_base=0, is_unnamed=True)


def read_emcee(path: Path, runs: list[str], names: tuple[str, ...]) -> DrawSource:
    """Read emcee's HDF5 file, with its walkers as the chains.

    `runs` lists the file's groups. emcee stores no parameter names, so `names` supplies them.
    """
    if not find_spec("emcee"):
        raise InputError(f"{path.name} was written by emcee. To read it, run: pip install emcee")
    from emcee.backends import HDFBackend

    if len(runs) > 1:
        raise InputError(
            f"{path.name} holds several runs: {format_names(runs)}. Save one on its own."
        )
    backend = HDFBackend(str(path), runs[0], read_only=True)
    if backend.iteration * math.prod(backend.shape) > MAX_CELLS:
        raise InputError(f"{path.name} is over the limit of {MAX_CELLS:,} values. Thin it.")
    if not backend.iteration:
        return DrawSource(path.name, {})
    draws = read_object(backend.get_chain().transpose(1, 0, 2), names)
    note = f"emcee stores no names, so the order is taken to be {format_names(draws.columns)}."
    return replace(draws, notes=(note,))
