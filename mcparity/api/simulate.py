"""`simulate`: data from either model, as a table that `fit` reads."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mcparity.core.errors import InputError
from mcparity.core.limits import MAX_ROWS
from mcparity.core.options import require_count, require_finite
from mcparity.inputs.cases import resolve_built_in_model, resolve_single_case
from mcparity.io.atomic import write_file_atomically
from mcparity.io.spreadsheets import encode_table
from mcparity.io.tables.table import TRUTH_PREFIX
from mcparity.models.family import SimulatedSubject, StudyDesign
from mcparity.models.group.model import GroupModel
from mcparity.models.group.population import GROUP_LABEL
from mcparity.models.model import Case
from mcparity.models.protocols import Fittable
from mcparity.validation.settings import create_rng


def simulate(
    model: str,
    parameters: Mapping[str, float] | None = None,
    *,
    size: int | None = None,
    subjects: int = 1,
    payoffs: str | None = None,
    from_priors: bool = False,
    case: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Simulate a data set from a built-in model.

    Parameters
    ----------
    model
        The SPEC of `normal` or `bandit`.
    parameters
        True parameter values by name. Omitted parameters have the tutorial's values.
    size
        The number of values or trials per subject. The default is the tutorial's.
    subjects
        The number of subjects.
    payoffs
        One term per bandit arm, such as "bernoulli(0.8) bernoulli(0.2)".
    from_priors
        Whether to draw the omitted parameters from the priors instead, for each subject.
    case
        The name of a built-in case whose data to return, instead of simulating new data.
    seed
        The random seed.
    out
        A .csv, .tsv or .xlsx file to write the table to.

    Returns
    -------
    pandas.DataFrame
        One row per observation, with the true parameters in `true_...` columns.

    Raises
    ------
    InputError
        If an argument is invalid, or `case` is combined with a simulation option.
    """
    family, spec = resolve_built_in_model(model)
    fixed_parameters = dict(parameters or {})
    require_finite(**fixed_parameters)
    if case is not None:
        if fixed_parameters or size or payoffs or from_priors or subjects != 1:
            raise InputError(
                "--case gives a built-in case's data. Drop the other options, or drop --case."
            )
        simulated_subjects = _get_case_data(resolve_single_case(model, case))
    else:
        if size is None:
            size = family.case_definitions["tutorial"].observation_count
        require_count("The size", size, 1, MAX_ROWS)
        require_count("The number of subjects", subjects, 1, MAX_ROWS // size)
        design_options = {}
        if payoffs is not None:
            design_options["payoffs"] = payoffs
        rng_factory = partial(create_rng, seed, "simulate")
        design = StudyDesign(
            fixed_parameters, from_priors, size, subjects, design_options, rng_factory
        )
        simulated_subjects = family.simulate_study(family.parse_options(spec.options), design)

    table = _build_table(simulated_subjects)
    if out is not None:
        write_file_atomically(Path(out), encode_table(table, Path(out).suffix))
    return table


def _build_table(subjects: list[SimulatedSubject]) -> pd.DataFrame:
    first_truth, first_data = subjects[0]
    rows_per_subject = len(next(iter(first_data.values())))
    columns: dict[str, Any] = {}
    if len(subjects) > 1:
        columns["subject"] = np.repeat(np.arange(1, len(subjects) + 1), rows_per_subject)
    for name in first_data:
        columns[name] = np.concatenate([data[name] for _, data in subjects])
    for name in first_truth:
        true_values = [truth[name] for truth, _ in subjects]
        columns[TRUTH_PREFIX + name] = np.repeat(true_values, rows_per_subject)
    return pd.DataFrame(columns)


def _get_case_data(case: Case) -> list[SimulatedSubject]:
    if isinstance(case.model, GroupModel):
        group_truth = {f"{GROUP_LABEL}_{name}": value for name, value in case.truth.items()}
        subjects = case.model.subjects.values()
        return [(group_truth, subject.get_observations()) for subject in subjects]
    assert isinstance(case.model, Fittable)
    return [(case.truth, case.model.get_observations())]
