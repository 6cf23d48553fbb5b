"""Draws in CODA's format, from JAGS and BUGS: an index, and a file for each chain."""

import re
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from mcparity.core.columns.source import DrawSource, join_chains
from mcparity.core.errors import InputError
from mcparity.core.text_files import read_text
from mcparity.io.draws.sampler_columns import find_statistics

_INDEX_PATTERN = re.compile(r"(.*?)(index\.txt|\.ind)", re.IGNORECASE)
_AUXILIARY_PATTERN = re.compile(r"(.*?)(index0|chain0|table\d+)\.txt", re.IGNORECASE)


def is_auxiliary(path: Path) -> bool:
    """Return whether JAGS wrote `path` for running means, or for monitors that pool the chains."""
    match = _AUXILIARY_PATTERN.fullmatch(path.name)
    if not match:
        return False
    if match[2].lower() == "chain0":  # Without its own index, it is a chain numbered from 0.
        return path.with_name(f"{match[1]}index0.txt").is_file()
    return path.with_name(f"{match[1]}index.txt").is_file()


def is_index(path: Path) -> bool:
    """Return whether `path` has the name of a CODA index file."""
    return bool(_INDEX_PATTERN.fullmatch(path.name))


def find_index_file(path: Path) -> Path | None:
    """Return the index file for the chain file `path`, or None if it has none."""
    if path.suffix.lower() not in (".txt", ".out"):
        return None
    indices = filter(is_index, sorted(path.parent.iterdir()))
    return next((index for index in indices if _is_chain(path, index)), None)


def _is_chain(path: Path, index: Path) -> bool:
    stem, suffix = _INDEX_PATTERN.fullmatch(index.name).groups()  # type: ignore[union-attr]
    if suffix.lower() == ".ind":
        chain_pattern = r"[-_.]?(chain)?[-_.]?\d*\.out"
    else:
        chain_pattern = r"(chain)?\d+\.txt"
    has_chain_name = re.fullmatch(re.escape(stem) + chain_pattern, path.name, re.IGNORECASE)
    return bool(has_chain_name) and not is_auxiliary(path)


def find_chain_files(index: Path) -> list[Path]:
    """Return the chain files that belong to `index`, in numerical order."""
    paths = [path for path in index.parent.iterdir() if _is_chain(path, index)]
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def read_coda(index: Path) -> DrawSource:
    """Read the draws of all chain files that belong to `index`."""
    paths = find_chain_files(index)
    if not paths:
        raise InputError(
            f"{index.name} has no chain's file beside it. Put CODAchain1.txt beside CODAindex.txt, "
            "or run1.out beside run.ind."
        )
    try:
        spans = [line.rsplit(maxsplit=2) for line in read_text(index).splitlines() if line.strip()]
        rows = {name: slice(int(first) - 1, int(last)) for name, first, last in spans}
        chains = [_read_chain(path, rows) for path in paths]
        return replace(join_chains(chains), name=index.name, statistics=find_statistics(rows))
    except ValueError as error:
        raise InputError(f"{index.name} is not valid CODA: {error}. Write it again.") from None


def _read_chain(path: Path, rows: dict[str, slice]) -> DrawSource:
    """Read one chain. Align its nodes by iteration, since their monitored ranges may differ."""
    iterations, values = np.loadtxt(read_text(path).splitlines(), ndmin=2, unpack=True)
    if not rows or max(row_slice.stop for row_slice in rows.values()) > len(values):
        raise ValueError(f"{path.name} is shorter than the index says")
    all_iterations = reduce(np.union1d, (iterations[row_slice] for row_slice in rows.values()))
    columns = {}
    recorded_masks = {}
    for name, row_slice in rows.items():
        columns[name] = np.full((1, len(all_iterations)), np.nan)
        columns[name][0, np.searchsorted(all_iterations, iterations[row_slice])] = values[row_slice]
        if len(values[row_slice]) < len(all_iterations):
            recorded_masks[name] = np.isin(all_iterations, iterations[row_slice])
    return DrawSource(path.name, columns, index_base=1, recorded_masks=recorded_masks)
