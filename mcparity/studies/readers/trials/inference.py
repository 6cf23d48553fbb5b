"""Check the default reading of a table against the others, and choose where values start."""

from dataclasses import replace

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError
from mcparity.io.tables.table import split_rows
from mcparity.models.bandit.initial_value import compute_mean_arm_payoff
from mcparity.studies.readers.roles import ColumnRoles
from mcparity.studies.readers.structure import find_counter_segments
from mcparity.studies.readers.trials.advice import (
    describe_close_readings,
    format_conflict_advice,
    format_refusal,
)
from mcparity.studies.readers.trials.candidates import CLEAR_LOG_ODDS, list_candidates
from mcparity.studies.readers.trials.order import TrialOrder
from mcparity.studies.readers.trials.reading import Reading, StudyTrials
from mcparity.studies.readers.trials.search import ReadingSearch

# If more of the distinct payoffs reach or cross 0, as with wins and losses, 0 is the neutral value.
_MAX_CROSSING_FRACTION = 0.1


def list_initial_values(choices: Ints, outcomes: Floats, subjects: Ints) -> list[Floats]:
    """Return the initial values that the payoffs allow, each with one element per trial.

    They are 0, and the mean payoff of each subject whose payoffs lie on one side of 0.
    """
    means = np.zeros(len(outcomes))
    for rows in split_rows(subjects, int(subjects.max()) + 1):
        payoffs = np.unique(outcomes[rows])
        crossing_fraction = min(np.mean(payoffs <= 0), np.mean(payoffs >= 0))
        if len(payoffs) > 1 and crossing_fraction <= _MAX_CROSSING_FRACTION:
            means[rows] = compute_mean_arm_payoff(choices[rows], outcomes[rows])
    if means.any():
        return [np.zeros_like(means), means]
    return [means]


def select_initial_values(study: StudyTrials, reading: Reading) -> Floats:
    """Return the one of `study.initial_values` under which the choices are most likely."""
    if len(study.initial_values) == 1:
        return study.initial_values[0]
    return study.initial_values[int(np.argmax(study.compute_log_likelihoods(reading)))]


def confirm_default_reading(
    study: StudyTrials,
    roles: ColumnRoles,
    conflicting_order: TrialOrder | None,
) -> tuple[Reading, list[str]]:
    """Return the default reading, and notes on its alternatives.

    Parameters
    ----------
    study
        The trials.
    roles
        The columns that the user stated, or that were recognised by name.
    conflicting_order
        The trial numbers, if they repeat within a block of the default reading.

    Raises
    ------
    InputError
        If another reading scores higher. The message has the options that select it.
    """
    options = study.options
    if isinstance(options.initial_value, int | float):
        study = replace(study, initial_values=[np.full(len(study.outcomes), options.initial_value)])
    candidates = list_candidates(study, roles)
    stated = [a for a in candidates if a.log_prior >= CLEAR_LOG_ODDS]
    default = (
        *(a for a in stated if a.role == "block" and a.columns[0] in roles.columns["block"]),
        *[a for a in stated if a.role == "forced"][:1],
    )
    search = ReadingSearch(study, candidates)
    best = search.find_best(default)
    is_default_best = set(best) == set(default)
    if conflicting_order and not (
        is_default_best and _is_restart_stated(study, roles, conflicting_order)
    ):
        raise study.table.create_cell_error(
            conflicting_order.trial_column,
            conflicting_order.find_conflicts(study.compute_blocks(default)),
            "which came before with another choice or outcome. "
            + format_conflict_advice(search, roles, default, best, conflicting_order),
        )
    if not is_default_best:
        raise InputError(f"{study.table.source}: {format_refusal(search, roles, default, best)}")
    return default, describe_close_readings(search, roles, default)


def _is_restart_stated(study: StudyTrials, roles: ColumnRoles, order: TrialOrder) -> bool:
    """Return whether the trial numbers restart within blocks that the user has stated."""
    segments = find_counter_segments(study.table, order.trial_column, study.groups)
    return "block" in roles.user_columns and segments is not None
