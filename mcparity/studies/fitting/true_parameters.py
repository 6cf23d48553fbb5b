"""Read the true parameters of simulated data."""

from collections.abc import Mapping

import numpy as np

from mcparity.io.tables.table import TRUTH_PREFIX, TextTable
from mcparity.models.group.population import GROUP_LABEL
from mcparity.studies.readers.roles import SubjectData, encode_groups


def read_true_values(
    table: TextTable, subjects: SubjectData, names: tuple[str, ...], overrides: Mapping[str, float]
) -> dict[str, dict[str, float]]:
    """Return the true parameters of each subject and of the population, keyed by label.

    Parameters
    ----------
    table
        The study's table, with any `TRUTH_PREFIX` columns that `simulate` wrote.
    subjects
        The subjects that were read from `table`.
    names
        The parameter names of one subject's model.
    overrides
        True values from the user. They apply to every label and take precedence over `table`.
    """
    population_names = {f"{GROUP_LABEL}_{name}": name for name in names}
    population_names |= {f"sigma_{name}": f"sigma_{name}" for name in names}
    truths: dict[str, dict[str, float]] = {label: {} for label in (GROUP_LABEL, *subjects.data)}
    present_names = [
        name for name in (*names, *population_names) if TRUTH_PREFIX + name in table.names
    ]
    if present_names:
        for column in subjects.columns:
            table = table.filter_rows(table.get_text(column) != "")
        codes, labels = encode_groups(table, list(subjects.columns))
        first_rows = table.take_rows(np.unique(codes, return_index=True)[1])
        for name in present_names:
            values = first_rows.parse_numbers(TRUTH_PREFIX + name).tolist()
            if name in population_names and len(set(values)) == 1:
                truths[GROUP_LABEL][population_names[name]] = values[0]
            if name in names:
                for label, value in zip(labels, values, strict=True):
                    truths.setdefault(label, {})[name] = value
    return {label: truth | dict(overrides) for label, truth in truths.items()}
