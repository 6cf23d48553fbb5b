"""Read draws from files in any of the formats, or from objects in memory."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import xarray as xr

from mcparity.core.columns.source import DrawSource
from mcparity.core.errors import InputError, format_names
from mcparity.core.names import deduplicate_names
from mcparity.core.text_files import read_text
from mcparity.io.draws import coda
from mcparity.io.draws.arrays import read_emcee, read_object, read_xarray
from mcparity.io.draws.paths import find_main_files, find_paramnames
from mcparity.io.draws.posteriordb import read_json_draws, read_zipped_draws
from mcparity.io.draws.runs import group_into_runs
from mcparity.io.draws.text import read_cmdstan, read_getdist, read_table_draws
from mcparity.io.tables.reader import is_json, load_table, parse_text

_NETCDF_SIGNATURES = (b"\x89HDF", b"CDF\x01", b"CDF\x02")


def read_draws(inputs: Sequence[Any], names: tuple[str, ...] = ()) -> list[DrawSource]:
    """Return one run per file or object. Single-chain files may be joined into one run.

    Parameters
    ----------
    inputs
        Files, directories, glob patterns and in-memory objects.
    names
        The labels of the last axis of an unlabelled array, which is otherwise called `x`.
    """
    sources = [(str(path), _read_file(path, names)) for path in find_main_files(inputs)]
    for item in inputs:
        if not isinstance(item, str | Path):
            sources.append(("", read_object(item, names)))
    for _, source in sources:
        if not source.columns or 0 in source.shape:
            raise InputError(f"{source.name} holds no draws. Check that it is the right file.")
    runs = group_into_runs(sources)
    labels = deduplicate_names(run.name for run in runs)
    return [replace(run, name=label) for run, label in zip(runs, labels, strict=True)]


def read_one_run(inputs: Sequence[Any], role: str, names: tuple[str, ...] = ()) -> DrawSource:
    """Return the only run in `inputs`. If there are several, the error calls them `role`."""
    runs = read_draws(inputs, names)
    if len(runs) != 1:
        raise InputError(
            f"{role} holds {len(runs)} separate runs: {format_names(run.name for run in runs)}. "
            "Name one. The files of one run hold a chain each, with names that differ only in a "
            "number."
        )
    return runs[0]


def list_input_files(inputs: Sequence[Any]) -> list[Path]:
    """Return the main files that `read_draws` opens, and the chain files of CODA indices."""
    main_files = find_main_files(inputs)
    chain_files = []
    for index_file in filter(coda.is_index, main_files):
        chain_files += coda.find_chain_files(index_file)
    return main_files + chain_files


def _read_file(path: Path, names: tuple[str, ...]) -> DrawSource:
    with path.open("rb") as file:
        is_binary = file.read(4) in _NETCDF_SIGNATURES
    if is_binary or path.suffix == ".nc":
        return _read_hdf5(path, names)
    if coda.is_index(path):
        return coda.read_coda(path)
    if path.suffix.lower() == ".xlsx":
        return read_table_draws(load_table(path))
    if path.suffix.lower() == ".zip":
        return read_zipped_draws(path)
    text = read_text(path)
    if path.suffix.lower() == ".json" or is_json(text):
        return read_json_draws(text, path.name)
    table = parse_text(text, path.name)
    if re.search(r"^#\s*(stan_version|Step size)", text[:20_000], re.MULTILINE):
        return read_cmdstan(text, table)
    if paramnames_path := find_paramnames(path):
        return read_getdist(table, read_text(paramnames_path))
    return read_table_draws(table)


def _read_hdf5(path: Path, names: tuple[str, ...]) -> DrawSource:
    try:
        with h5py.File(path) as file:
            runs = [name for name, group in file.items() if "nwalkers" in group.attrs]
        if runs:
            return replace(read_emcee(path, runs, names), name=path.name)
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            return read_xarray(tree, path.name)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path.name} is not readable NetCDF-4 or HDF5 ({error}). Save it again."
        ) from None
