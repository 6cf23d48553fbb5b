"""Load the files that match a path, a directory or a glob pattern as one table."""

import contextlib
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from mcparity.core.errors import InputError, format_names
from mcparity.core.text_files import check_size
from mcparity.io.paths import TABLE_SUFFIXES, expand_paths, get_source_paths
from mcparity.io.tables.reader import load_table
from mcparity.io.tables.table import LINES_PER_FILE, TextTable, normalize_name

_MAX_NOTES = 3
_FILE_COLUMN_PLACEHOLDER = "\0"  # Used until the names of all other columns are known.


def find_study_files(source: Any) -> list[Path]:
    """Return the files that `source` names, or an empty list if it is an in-memory table.

    A directory's JSON files count only if it has no other tables, beside which they are metadata.
    """
    paths = get_source_paths(source)
    try:
        return expand_paths(paths)
    except InputError:
        return expand_paths(paths, (*TABLE_SUFFIXES, ".json", ".jsonl"))


def load_study(source: Any, sheet: str | None = None) -> TextTable:
    """Load `source` as one table. Concatenated files get an extra column with the file name."""
    source_paths = get_source_paths(source)
    paths = find_study_files(source)
    if not paths:
        return load_table(source, sheet)
    if len(paths) == 1 and paths == source_paths:
        return load_table(paths[0], sheet)
    root = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    files = [path.absolute().relative_to(root) for path in paths]
    labels = [file.with_suffix("").as_posix() for file in files]
    if len(set(labels)) < len(labels):
        duplicate = next(label for label in labels if labels.count(label) > 1)
        raise InputError(
            f'Two files are called "{duplicate}". Name one kind, with a pattern like *.csv.'
        )

    canonical_names: dict[str, str] = {}  # Files may spell a column name differently.
    frames = []
    row_count = 0
    sources_by_note = defaultdict[str, list[str]](list)
    for file_index, (path, label) in enumerate(zip(paths, labels, strict=True)):
        table = _normalize_decimal_marks(load_table(path, sheet))
        names = [
            canonical_names.setdefault(normalize_name(name) or name, name) for name in table.names
        ]
        row_count += len(table)
        check_size("The files", row_count, len(canonical_names))
        frame = table.cells.set_axis(names, axis=1).assign(**{_FILE_COLUMN_PLACEHOLDER: label})
        frame = frame.loc[:, ~frame.columns.duplicated()]
        frames.append(frame.set_axis(frame.index + file_index * LINES_PER_FILE))
        for note in table.notes:
            sources_by_note[note].append(table.source)
    cells = pd.concat(frames).fillna("")
    file_column = next(
        name
        for name in ("file", "file name", "source file")
        if normalize_name(name) not in canonical_names
    )
    missing_columns = {}
    for file, frame in zip(files, frames, strict=True):
        for name in cells.columns.difference(frame.columns):
            missing_columns[name] = str(file)
    notes = [f"{format_names(sources, 3)}: {note}" for note, sources in sources_by_note.items()]
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = ["Other files have such notes too."]
    source_name = str(files[0])
    if len(files) > 1:
        source_name = f"The set of {len(files):,} files"
    return TextTable(
        source=source_name,
        names=tuple(
            file_column if name == _FILE_COLUMN_PLACEHOLDER else name for name in cells.columns
        ),
        cells=cells.set_axis(range(cells.shape[1]), axis=1),
        notes=(f"Read {format_names(files, 3)}.", *notes),
        files=tuple(map(str, files)),
        file_column=file_column,
        missing_columns=missing_columns,
        row_noun=table.row_noun,
    )


def _normalize_decimal_marks(table: TextTable) -> TextTable:
    """Rewrite numbers that contain commas. Each file may have a different number format."""
    for name in table.names:
        with contextlib.suppress(InputError):  # The error is raised later if the column is used.
            if table.get_text(name).str.contains(",", regex=False).any() and table.is_numeric(name):
                text = pd.Series(table.parse_numbers(name)).astype(str).fillna("")
                table = table.replace_column(name, text)
    return table
