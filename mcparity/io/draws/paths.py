"""Expand a path, a directory or a glob pattern to files of draws."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mcparity.core.errors import InputError
from mcparity.core.text_files import check_file
from mcparity.io.draws import coda
from mcparity.io.paths import expand_paths

# A directory expands to its files in the first group that has any. Logs, data and settings
# beside the draws often have the later suffixes.
_SUFFIX_GROUPS = (
    (".csv", ".nc", ".h5", ".hdf5", ".ind", ".txt"),
    (".p",),
    (".tsv",),
    (".log",),
    (".json", ".zip"),
)
# The file names of getdist's and cobaya's chains.
_NUMBERED_CHAIN_PATTERN = re.compile(r"(.+?)(?:[._]\d+)\.txt")
# cmdstanpy and CmdStanR write these beside the draws, with a timestamp in the name.
_STAN_AUXILIARY_PATTERN = re.compile(
    r".*[-_](stdout|stderr)([-_]\d+)?\.txt"
    r"|(?=.*-\d{12}).*[-_](diagnostic|profile|config|metric)([-_][-_\da-f]+)?\.(csv|json)"
)


def find_main_files(sources: Sequence[Any]) -> list[Path]:
    """Return the files to read. CODA's chain files are represented by their index.

    Parameters
    ----------
    sources
        Paths, directories and patterns. Objects in memory are skipped.
    """
    files = []
    for source in sources:
        if not isinstance(source, str | Path):
            continue
        for path in _expand_source(Path(source)):
            check_file(path)
            if path.suffix != ".paramnames":
                files.append(coda.find_index_file(path) or path)
    return list(dict.fromkeys(files))


def find_paramnames(path: Path) -> Path | None:
    """Return the file in which getdist names a chain's columns, if there is one.

    Parameters
    ----------
    path
        The chain's file.
    """
    stems = [path.stem]
    if match := _NUMBERED_CHAIN_PATTERN.fullmatch(path.name):
        stems.append(match[1])
    candidates = (path.with_name(f"{stem}.paramnames") for stem in stems)
    return next(filter(Path.is_file, candidates), None)


def _expand_source(source: Path) -> list[Path]:
    if not source.is_dir():
        paths = expand_paths([source])
        return [path for path in paths if not _is_auxiliary(path)] or paths
    for suffixes in _SUFFIX_GROUPS:
        with contextlib.suppress(InputError):  # The directory has no file in this group.
            if paths := list(filter(_can_hold_draws, expand_paths([source], suffixes))):
                return paths
    raise InputError(f"{source} holds no files of draws. Name the file itself.")


def _is_auxiliary(path: Path) -> bool:
    return bool(_STAN_AUXILIARY_PATTERN.fullmatch(path.name)) or coda.is_auxiliary(path)


def _can_hold_draws(path: Path) -> bool:
    """Return False for auxiliary files, and for text files that are not named as chains are."""
    if _is_auxiliary(path):
        return False
    if path.suffix != ".txt":
        return True
    return bool(
        coda.is_index(path) or _NUMBERED_CHAIN_PATTERN.fullmatch(path.name) or find_paramnames(path)
    )
