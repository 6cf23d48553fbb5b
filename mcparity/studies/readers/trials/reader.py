"""Read the trials for the bandit model from a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError, format_names
from mcparity.io.tables.table import TextTable, normalize_labels, split_rows
from mcparity.models.bandit.priors import BanditOptions
from mcparity.models.bandit.trials import Trials
from mcparity.studies.readers.roles import ColumnRoles, SubjectData, encode_groups
from mcparity.studies.readers.structure import combine_codes
from mcparity.studies.readers.trials.arms import NO_RESPONSE_PATTERN, ArmCoding, read_arms
from mcparity.studies.readers.trials.columns import ROLES, assign_columns
from mcparity.studies.readers.trials.forced import read_forced_trials
from mcparity.studies.readers.trials.inference import (
    confirm_default_reading,
    list_initial_values,
    select_initial_values,
)
from mcparity.studies.readers.trials.offered_columns import find_option_columns
from mcparity.studies.readers.trials.offered_options import read_offered_arms, read_swapped_arms
from mcparity.studies.readers.trials.option_outcomes import (
    match_arms_to_columns,
    match_choices_to_columns,
)
from mcparity.studies.readers.trials.order import TrialOrder
from mcparity.studies.readers.trials.outcomes import (
    read_outcomes,
    remove_structural_codes,
    resolve_running_total,
)
from mcparity.studies.readers.trials.reading import MAX_SCORED_TRIALS, Reading, StudyTrials


@dataclass(frozen=True)
class _Rows:
    """The rows of a table, with what has been parsed from each."""

    table: TextTable
    subjects: Ints
    blocks: Ints
    outcomes: Floats
    trial_numbers: Any

    def take(self, rows: Ints) -> "_Rows":
        return _Rows(
            self.table.take_rows(rows),
            self.subjects[rows],
            self.blocks[rows],
            self.outcomes[rows],
            self.trial_numbers[rows],
        )

    @property
    def subject_blocks(self) -> Ints:
        return combine_codes(self.subjects, self.blocks)


@dataclass(frozen=True)
class _ChoiceReader:
    """Reads the choice column under the default reading."""

    roles: ColumnRoles
    role: str  # "choice", or else "side" or "option" as the user stated.
    column: str
    arm_count: int | None

    def find_offered_columns(self, table: TextTable) -> list[str]:
        """Return the columns of the offered options, as stated or as the choices name them."""
        roles = self.roles
        is_stated = self.arm_count or self.role == "side" or roles.find_column("swap")
        if "offered" not in roles.columns and not is_stated:
            head = table.filter_rows(slice(MAX_SCORED_TRIALS))
            names = roles.get_candidate_columns()
            roles.columns["offered"] = find_option_columns(head, names, self.column)
        names = roles.find_columns("offered", ())
        if names and roles.find_column("swap"):
            raise InputError("--column offered= already gives the sides. Drop --column swap=.")
        if self.role == "side" and not names and not roles.find_column("swap"):
            raise InputError(
                "--column side= needs the options on each side. Add --column offered=A,B."
            )
        return names

    def read_arms(self, rows: _Rows) -> ArmCoding:
        if names := self.find_offered_columns(rows.table):
            return read_offered_arms(rows.table, names, self.column, self.role)
        if swap_column := self.roles.find_column("swap"):
            return read_swapped_arms(rows.table, swap_column, self.column)
        return read_arms(
            rows.table, self.column, rows.outcomes, rows.subject_blocks, self.arm_count
        )

    def find_outcome_indices(self, table: TextTable) -> Ints:
        """Return the index of each row's column among the outcome columns of all options."""
        outcome_names = self.roles.columns["outcome"]
        if names := self.find_offered_columns(table):
            arms = read_offered_arms(table, names, self.column, self.role)
            return match_arms_to_columns(arms, names, outcome_names)
        return match_choices_to_columns(table, self.column, outcome_names)


def read_trials(
    table: TextTable, user_columns: Mapping[str, str], options: BanditOptions
) -> SubjectData:
    """Return each subject's `Trials`. `user_columns` maps roles to column names."""
    roles = ColumnRoles(table, user_columns, ROLES)
    choices = _ChoiceReader(roles, *assign_columns(roles), options.arms)
    forced_names = roles.find_columns("forced", ())
    table.require_codes_used([choices.column, *roles.columns["outcome"], *forced_names])
    table, is_missed = _select_trial_rows(table, roles, choices.column, options)
    subjects, labels = encode_groups(table, roles.columns["subject"])
    blocks, block_names = _encode_blocks(table, roles, subjects)
    outcomes = _read_chosen_outcomes(table, choices, is_missed, subjects, blocks, options)
    valid_rows = np.flatnonzero(~is_missed & ~np.isnan(outcomes))
    if not len(valid_rows):
        raise InputError(f"{table.source} has no trial with both a choice and an outcome.")
    notes = [*table.notes, *_describe_skipped_trials(is_missed, outcomes, subjects, labels)]
    trial_numbers = _read_trial_numbers(table, roles.find_column("trial"), subjects, valid_rows)
    rows = _Rows(table, subjects, blocks, outcomes, trial_numbers).take(valid_rows)
    rows, conflicting_order = _sort_rows(rows, choices, notes)

    def confirm_reading(rows: _Rows, arms: ArmCoding) -> tuple[StudyTrials, Reading, list[str]]:
        study = _build_study(rows, choices, arms, options)
        return study, *confirm_default_reading(study, roles, conflicting_order)

    try:
        arms = choices.read_arms(rows)
    except InputError:
        # Pooled pairs or people can make a label look invalid, so their error takes precedence.
        label_count = normalize_labels(rows.table.get_text(choices.column)).nunique()
        confirm_reading(rows, replace(choices, arm_count=max(label_count, 2)).read_arms(rows))
        raise
    if conflicting_order:  # They also make outcomes look like a running total.
        confirm_reading(rows, arms)
    outcomes, total_note = resolve_running_total(
        rows.table, roles, rows.outcomes, arms.choices, (rows.subjects, rows.subject_blocks)
    )
    if total_note:  # An unrewarded label is detectable only from per-trial outcomes.
        rows = replace(rows, outcomes=outcomes)
        arms = choices.read_arms(rows)
    study, reading, reading_notes = confirm_reading(rows, arms)
    initial_values = select_initial_values(study, reading)
    is_forced = study.get_forced_codes(reading) > 0
    for assignment in reading:
        roles.columns[assignment.role] = list(assignment.columns)

    trials = Trials(
        arms.choices,
        rows.outcomes,
        rows.blocks,
        arms.names,
        block_names,
        arms.offered,
        arms.has_sides,
        trial_numbers=rows.trial_numbers,
    )
    data = {}
    for label, indices in zip(labels, split_rows(rows.subjects, len(labels)), strict=True):
        if len(indices):
            subject_trials = trials[indices].drop_unused_arms().force_choices(is_forced[indices])
            data[label] = replace(subject_trials, initial_value=float(initial_values[indices[0]]))
    notes = [
        f"{roles.format_note()} Arms: {format_names(arms.names)}.",
        _describe_reading(choices, arms, data, options),
        *filter(None, (*notes, total_note, arms.note, *reading_notes)),
    ]
    return SubjectData(data, tuple(notes), tuple(roles.columns["subject"]))


def _read_chosen_outcomes(
    table: TextTable,
    choices: _ChoiceReader,
    is_missed: np.ndarray,
    subjects: Ints,
    blocks: Ints,
    options: BanditOptions,
) -> Floats:
    roles = choices.roles
    outcome_table = remove_structural_codes(table, roles, choices.column, is_missed)
    groups = (subjects, combine_codes(subjects, blocks))
    columns = read_outcomes(outcome_table, roles, is_missed, groups, options.missing)
    indices = np.zeros(len(table), np.int64)
    has_trial = ~is_missed & ~np.isnan(columns).all(axis=0)
    if len(columns) > 1 and has_trial.any():
        indices[has_trial] = choices.find_outcome_indices(table.filter_rows(has_trial))
    return columns[indices, np.arange(len(table))]


def _sort_rows(
    rows: _Rows, choices: _ChoiceReader, notes: list[str]
) -> tuple[_Rows, TrialOrder | None]:
    """Sort `rows` by subject and trial, and append notes on the changes to `notes`.

    If trial numbers repeat within a block, the rows keep the file's order, the trial column is
    released from its role, and the numbers are the second result.
    """
    rows = rows.take(np.argsort(rows.subjects, kind="stable"))
    trial_column = choices.roles.find_column("trial")
    if not trial_column:
        return rows, None
    order = TrialOrder(rows.table, trial_column, choices.column, rows.outcomes)
    if order.find_conflicts(rows.subject_blocks).any():
        choices.roles.columns["trial"] = []
        notes.append(f'The numbers in "{trial_column}" repeat, so the rows keep the file\'s order.')
        return rows, order
    indices, order_notes = order.sort_rows(rows.subject_blocks)
    notes += order_notes
    return rows.take(indices), None


def _build_study(
    rows: _Rows, choices: _ChoiceReader, arms: ArmCoding, options: BanditOptions
) -> StudyTrials:
    """Return the trials with all that the user stated, which no other reading may change."""
    roles = choices.roles
    groups = rows.subjects
    if roles.user_columns.keys() & {"block", "restart"}:
        groups = rows.subject_blocks
    is_forced = np.zeros(len(groups), bool)
    if forced_column := roles.find_column("forced"):
        is_forced = read_forced_trials(rows.table, forced_column)
    subjects = pd.factorize(rows.subjects)[0]
    return StudyTrials(
        table=rows.table,
        choice_column=choices.column,
        outcomes=rows.outcomes,
        subjects=subjects,
        groups=pd.factorize(groups)[0],
        is_forced=is_forced,
        arms=arms,
        has_offered_columns=bool(roles.columns["offered"]),
        options=options,
        initial_values=list_initial_values(arms.choices, rows.outcomes, subjects),
    )


def _describe_reading(
    choices: _ChoiceReader, arms: ArmCoding, data: Mapping[str, Trials], options: BanditOptions
) -> str:
    """Return one sentence on the choices, the forced trials, and where values start."""
    columns = choices.roles.columns
    choice_text = "the chosen option"
    if arms.has_sides:
        choice_text = "the position of the chosen option"
    if columns["offered"]:
        choice_text += f" among {format_names(columns['offered'])}"
    for name in columns["swap"]:
        choice_text += f', which "{name}" swaps'
    forced_count = sum(int((~trials.is_free).sum()) for trials in data.values())
    forced_text = "every trial is a free choice"
    if forced_count:
        forced_text = f"forced trials ({forced_count:,}) are learned from but not scored"
    values = [options.resolve_initial_value(trials.initial_value) for trials in data.values()]
    start_text = f"{values[0]:g}"
    if options.initial_value == "free":
        start_text = "a fitted value"
    elif options.initial_value is None and any(values):
        median = np.median([value for value in values if value])
        start_text = f"the arms' mean payoff (about {median:.3g}), which fits better than 0,"
    scopes = [f'in each "{name}"' for name in columns["block"]]
    scopes += [f'at each restart of "{name}"' for name in columns["restart"]]
    scope_text = " and ".join(scopes) or "and are never reset"
    return (
        f'Reading: "{choices.column}" is {choice_text}, {forced_text}, '
        f"and values start at {start_text} {scope_text}."
    )


def _select_trial_rows(
    table: TextTable, roles: ColumnRoles, choice_column: str, options: BanditOptions
) -> tuple[TextTable, np.ndarray]:
    """Return the rows of `table` that are trials, and a mask of those that have no choice."""
    is_missed = table.is_missing(choice_column, options.missing)
    choices = table.get_text(choice_column).str.lower().str.replace(r"[\s_-]", "", regex=True)
    is_missed |= choices.str.fullmatch(NO_RESPONSE_PATTERN).to_numpy()
    # Rows for instructions or breaks lack a choice or an outcome, and a subject or a block.
    lacks_outcome = np.ones(len(table), bool)
    for name in (*roles.columns["outcome"], *roles.columns["total"]):
        lacks_outcome &= table.is_missing(name)
    has_group_labels = np.ones(len(table), bool)
    for role in ("subject", "block", "restart"):
        for name in roles.columns[role]:
            has_group_labels &= (table.get_text(name) != "").to_numpy(bool)
    is_trial = ~(is_missed | lacks_outcome) | has_group_labels
    return table.filter_rows(is_trial), is_missed[is_trial]


def _encode_blocks(
    table: TextTable, roles: ColumnRoles, subjects: Ints
) -> tuple[Ints, tuple[str, ...]]:
    """Return each row's block code and the block names. A counter restart starts a new block."""
    blocks, block_names = encode_groups(table, roles.columns["block"])
    for name in roles.columns["block"]:
        table.reject_stray_label(name)
    restart_column = roles.find_column("restart")
    if not restart_column:
        return blocks, block_names
    segments, _ = encode_groups(table, [restart_column], within=combine_codes(subjects, blocks))
    row_labels = pd.Series(segments + 1).astype(str)
    if roles.columns["block"]:
        row_labels = pd.Series(np.array(block_names)[blocks]) + ", " + row_labels
    codes, labels = pd.factorize(row_labels)
    return codes, tuple(labels)


def _describe_skipped_trials(
    is_missed: np.ndarray, outcomes: Floats, subjects: Ints, labels: tuple[str, ...]
) -> list[str]:
    notes = []
    lacks_outcome = np.isnan(outcomes) & ~is_missed
    if is_missed.any():
        notes.append(f"Skipped {is_missed.sum():,} missed trials or other rows with no choice.")
    if lacks_outcome.any():
        notes.append(f"Skipped {lacks_outcome.sum():,} trials that have no outcome.")
    trial_counts = np.bincount(subjects[~is_missed & ~lacks_outcome], minlength=len(labels))
    if not trial_counts.all():
        empty_subjects = np.array(labels)[trial_counts == 0]
        notes.append(f"No trial is left of subject {format_names(empty_subjects)}.")
    return notes


def _read_trial_numbers(
    table: TextTable, trial_column: str | None, subjects: Ints, valid_rows: Ints
) -> Any:
    """Return the values of `trial_column`, or else each row's 1-based index within its subject."""
    if trial_column is None:
        return pd.Series(subjects).groupby(subjects).cumcount().to_numpy() + 1
    text = table.get_text(trial_column)
    if text.take(valid_rows).str.fullmatch(r"(0|-?[1-9]\d{0,15})(\.0)?").all():
        return pd.to_numeric(text, errors="coerce").fillna(0).to_numpy(np.int64)
    return text.to_numpy(object)
