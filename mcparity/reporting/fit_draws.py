"""Conversion of a fit's draws to a DataTree with the groups that ArviZ expects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from mcparity.core.draws import Draws
from mcparity.core.limits import MAX_POINTWISE_VALUES
from mcparity.models.protocols import ChoiceModel, Fittable
from mcparity.studies.fitting.loo import compute_pointwise_log_likelihood

_DRAW_DIMS = ("chain", "draw")
_STATISTIC_DTYPES: dict[str, Any] = {"diverging": bool, "n_steps": np.int64}


def build_fit_datatree(
    subjects: Mapping[str, tuple[Fittable, Draws]], group: Draws | None, **attributes: str
) -> xr.DataTree:
    """Build a fit's DataTree, with every chain truncated to the length of the shortest.

    Parameters
    ----------
    subjects
        The model and the draws by subject label. Their variables get the dimension `subject`.
    group
        The draws of the population parameters, for a hierarchical fit.
    **attributes
        Attributes of the `posterior` group.
    """
    step_count = min(draws.step_count for _, draws in subjects.values())
    models = [model for model, _ in subjects.values()]
    subject_draws = [draws[:, :step_count] for _, draws in subjects.values()]
    chain_count = subject_draws[0].chain_count
    coords = {"chain": np.arange(chain_count), "draw": np.arange(step_count)}
    subject_coords = coords | {"subject": list(subjects)}

    posterior = _stack_subjects([draws.columns for draws in subject_draws])
    statistics = _stack_subjects([draws.statistics for draws in subject_draws])
    if group:
        posterior |= {name: (_DRAW_DIMS, values) for name, values in group.columns.items()}
        statistics |= {name: (_DRAW_DIMS, values) for name, values in group.statistics.items()}
    statistics = {
        name: (dims, values.astype(_STATISTIC_DTYPES.get(name, float)))
        for name, (dims, values) in statistics.items()
    }
    groups = {
        "posterior": xr.Dataset(posterior, subject_coords, attributes),
        "sample_stats": xr.Dataset(statistics, coords if group else subject_coords),
    }

    observation_counts = [model.observation_count for model in models]
    observation_count = sum(observation_counts)
    draw_count = chain_count * step_count
    if observation_count * draw_count <= MAX_POINTWISE_VALUES:
        name = "choice" if isinstance(models[0], ChoiceModel) else "value"
        values = np.empty((draw_count, observation_count))
        ends = np.cumsum(observation_counts)
        for model, draws, end in zip(models, subject_draws, ends, strict=True):
            start = end - model.observation_count
            values[:, start:end] = compute_pointwise_log_likelihood(model, draws).T
        rows = {"observation": np.arange(observation_count)}
        pointwise = (*_DRAW_DIMS, "observation"), values.reshape(-1, step_count, observation_count)
        observed = np.concatenate([model.get_observations()[name] for model in models])
        subject_labels = np.repeat(list(subjects), observation_counts)
        groups["log_likelihood"] = xr.Dataset({name: pointwise}, coords | rows)
        groups["observed_data"] = xr.Dataset({name: ("observation", observed)}, rows)
        groups["constant_data"] = xr.Dataset({"subject_of": ("observation", subject_labels)}, rows)
    return xr.DataTree.from_dict(groups)


def _stack_subjects(subject_arrays: list[Mapping[str, Any]]) -> dict[str, Any]:
    """Stack the subjects' arrays of each name along a trailing `subject` dimension."""
    variables = {}
    for name in subject_arrays[0]:
        stacked = np.stack([arrays[name] for arrays in subject_arrays], -1)
        variables[name] = ((*_DRAW_DIMS, "subject"), stacked)
    return variables
