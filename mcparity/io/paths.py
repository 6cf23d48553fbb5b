"""Expand paths, directories and glob patterns to files."""

import glob
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mcparity.core.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm")
# Hidden files, Excel's lock files and documentation.
_IGNORED_PREFIXES = (".", "~$", "readme", "license", "licence")


def get_source_paths(source: Any) -> list[Path]:
    """Return the paths in `source`, or an empty list if any item is an in-memory object."""
    items = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(item, str | Path) for item in items):
        return []
    return [Path(item) for item in items]


def expand_paths(paths: Iterable[Path], suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> list[Path]:
    """Expand directories and glob patterns to files, without duplicates.

    A directory expands to its files with one of `suffixes`, or else to those of its subdirectories.
    """
    files = []
    for path in paths:
        if path.is_dir():
            files += _expand_directory(path, suffixes)
        elif glob.has_magic(str(path)) and not path.exists():
            files += _expand_pattern(path)
        else:
            files.append(path)
    return list({path.resolve(): path for path in files}.values())


def _expand_directory(directory: Path, suffixes: tuple[str, ...]) -> list[Path]:
    files = _filter_data_files(directory.iterdir(), suffixes)
    if not files:
        files = _filter_data_files(directory.rglob("*"), suffixes)
    if not files:
        raise InputError(
            f"{directory} is a folder with no {', '.join(suffixes)} files. Name the file itself."
        )
    return files


def _expand_pattern(pattern: Path) -> list[Path]:
    matches = sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    files = [path for path in matches if path.is_file()]
    if not files:
        raise InputError(f"No file matches {pattern}. Check the pattern.")
    return files


def _filter_data_files(paths: Iterable[Path], suffixes: tuple[str, ...]) -> list[Path]:
    candidates = (path for path in paths if not path.name.lower().startswith(_IGNORED_PREFIXES))
    return sorted(path for path in candidates if path.suffix.lower() in suffixes and path.is_file())
