"""The source of a user's data for a built-in model, with its reading options."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

from mcparity.core.errors import InputError, create_unknown_error
from mcparity.core.options import Options
from mcparity.io.tables.table import TextTable
from mcparity.models.family import ModelFamily
from mcparity.studies.readers.measurements import read_measurements
from mcparity.studies.readers.roles import SubjectData
from mcparity.studies.readers.row_filter import select_rows
from mcparity.studies.readers.study_table import find_study_files, load_study
from mcparity.studies.readers.trials.reader import read_trials

# The reader of each model family. It takes the table, the user's columns and the model options.
READERS: dict[str, Callable[[TextTable, Mapping[str, str], Any], SubjectData]] = {
    "normal": read_measurements,
    "bandit": read_trials,
}


@dataclass(frozen=True)
class DataSource:
    """A path, pattern or in-memory table, with the options that say how to read it."""

    source: Any
    columns: Mapping[str, str] = field(default_factory=dict)
    subject: object = None
    recode: Mapping[str, float] = field(default_factory=dict)
    where: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        if isinstance(self.source, str | Path):
            return Path(self.source).stem
        return "data"

    @property
    def files(self) -> list[Path]:
        return find_study_files(self.source)

    def read_subjects(
        self, family: ModelFamily[Any], options: Options
    ) -> tuple[TextTable, SubjectData]:
        """Return the table and the data of all subjects, or only of `subject` if that is set."""
        label_values = {str(label): value for label, value in self.recode.items()}
        for label, value in label_values.items():
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise InputError(f'"{label}" is recoded as {value}. Give a finite number.')
        table = load_study(self.source, self.columns.get("sheet"))
        table = replace(select_rows(table, self.where), label_values=label_values)
        subjects = READERS[family.name](table, self.columns, family.parse_options(options))
        if self.subject is None:
            return table, subjects
        label = str(self.subject)
        if label not in subjects.data:
            raise create_unknown_error("subject", label, subjects.data)
        return table, replace(subjects, data={label: subjects.data[label]})


def create_data_source(
    source: Any,
    columns: Mapping[str, str] | None,
    subject: object,
    recode: Mapping[str, float] | None,
) -> DataSource | None:
    """Return a `DataSource`, or None if `source` is None and no reading option is set."""
    if source is not None:
        return DataSource(source, columns or {}, subject, recode or {})
    if columns or recode or subject is not None:
        raise InputError(
            "--column, --recode and --subject describe a data file. Give it with --data."
        )
    return None
