"""Draws as ArviZ's DataTree, and as NetCDF."""

import io
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.core.errors import escape_surrogates
from mcparity.core.names import NAME_ATTRIBUTE, format_element_names, infer_variable_shapes


def convert_to_datatree(draws: Draws, **attributes: str) -> xr.DataTree:
    """Return `draws` as a DataTree, with `beta[0]`, `beta[1]` and so on grouped into variables."""
    coords = {"chain": np.arange(draws.chain_count), "draw": np.arange(draws.step_count)}
    variables: dict[str, tuple[tuple[str, ...], Floats, dict[str, str]]] = {}

    def sanitize_name(name: str) -> str:
        """NetCDF forbids slashes in names, and variables that are named like a dimension."""
        name = name.replace("/", "_")
        while name in coords or name in variables or not name.strip("."):
            name += "_"
        return name

    for name, shape in infer_variable_shapes(draws.names).items():
        indices = [draws.names.index(element) for element in format_element_names(name, shape)]
        values = draws.values.take(indices, -1).reshape(draws.chain_count, draws.step_count, *shape)
        stored_name = sanitize_name(name)
        dims = {
            sanitize_name(f"{stored_name}_dim_{i}"): np.arange(size) for i, size in enumerate(shape)
        }
        coords = coords | dims
        variable_attributes = {}
        if stored_name != name:
            variable_attributes[NAME_ATTRIBUTE] = name
        variables[stored_name] = (("chain", "draw", *dims), values, variable_attributes)
    posterior = xr.Dataset(variables, coords, {"inference_library": "mcparity", **attributes})
    return xr.DataTree.from_dict({"posterior": posterior})


def encode_netcdf(tree: xr.DataTree) -> bytes:
    """Return `tree` as NetCDF. xarray's writer is avoided: its import of Dask takes 0.8 s."""
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        for name, node in tree.children.items():
            _write_group(file.create_group(name), node.to_dataset())
    return buffer.getvalue()


def _write_group(group: h5netcdf.Group, dataset: xr.Dataset) -> None:
    group.attrs.update({key: escape_surrogates(text) for key, text in dataset.attrs.items()})
    group.dimensions = dict(dataset.sizes)
    for name, variable in (*dataset.coords.items(), *dataset.data_vars.items()):
        attributes = dict(variable.attrs)
        dtype: Any = variable.dtype
        if variable.dtype == bool:  # NetCDF has no boolean type. xarray reads this encoding.
            dtype = np.int8
            attributes["dtype"] = "bool"
        elif variable.dtype.kind in "OU":
            dtype = h5py.string_dtype()
        values = variable.values.astype(dtype, copy=False)
        stored_variable = group.create_variable(name, variable.dims, values.dtype, values)
        stored_variable.attrs.update(attributes)


def decode_netcdf(netcdf: bytes) -> xr.DataTree:
    """Load the content of a NetCDF file into memory."""
    with xr.open_datatree(io.BytesIO(netcdf), engine="h5netcdf") as tree:
        return tree.load()
