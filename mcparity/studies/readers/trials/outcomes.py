"""Read each trial's outcome from numbers, labels, gains and losses, or a running total."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError, format_names
from mcparity.core.options import MissingCodes, list_missing_codes
from mcparity.io.tables.layout import is_number
from mcparity.io.tables.table import TextTable, normalize_labels, normalize_name
from mcparity.studies.readers.missing_codes import is_outlier, reject_undeclared_code
from mcparity.studies.readers.roles import (
    ColumnRoles,
    format_column_option,
    format_recode_option,
    parse_terms,
)
from mcparity.studies.readers.trials.forced import find_recoded_labels
from mcparity.studies.readers.trials.offered_options import get_recoded_positions

_WIN_LABELS = ("win", "won", "gain", "reward", "rewarded", "correct", "hit", "yes", "positive")
_LOSS_LABELS = (
    "loss",
    "lose",
    "lost",
    "noreward",
    "unrewarded",
    "incorrect",
    "wrong",
    "no",
    "negative",
)
_COST_COLUMN_NAMES = ("loss", "losses", "lost", "penalty", "cost", "punishment")
_MAX_TEXT_LABELS = 8
_MIN_MATCH_FRACTION = 0.9
_MAX_MISSING_FRACTION = 0.2  # A more frequent outcome value is not a missing-value code.
_MIN_TOTAL_LEVELS = 5
_MIN_SWITCHES = 3
# The mean squared difference of two arms' payoffs is about twice their variance. The increments
# of a running total are far smaller.
_MAX_INCREMENT_VARIANCE_RATIO = 0.5


def read_outcomes(
    table: TextTable,
    roles: ColumnRoles,
    is_missed: np.ndarray,
    groups: tuple[Ints, Ints],
    codes: MissingCodes,
) -> Floats:
    """Return the outcomes as `[column, trial]`, with NaN for a trial that has none.

    There is one column, unless the table has one for every option.

    Parameters
    ----------
    table
        One row per trial.
    roles
        The column roles, with an outcome or a total.
    is_missed
        A mask of the trials that have no choice.
    groups
        Each row's subject code, and its code for the combination of subject and block.
    codes
        The model's `missing` option.
    """
    total_column = roles.find_column("total")
    if total_column:
        totals = _parse_outcomes(table, total_column, is_missed, codes)
        return _compute_increments(totals, *groups)[None]
    names = roles.find_columns("outcome", ())
    columns = np.array([_parse_outcomes(table, name, is_missed, codes) for name in names])
    if not roles.is_sum:
        return columns
    expression = roles.user_columns.get("outcome", "")
    signs = [-1.0 if sign == "-" else 1.0 for sign, _ in parse_terms(expression)]
    for name, sign, values in zip(names, signs, columns, strict=True):
        is_cost = normalize_name(name) in _COST_COLUMN_NAMES
        if is_cost and np.nanmin(sign * values) >= 0 < np.nanmax(sign * values):
            opposite_sign = "-" if sign > 0 else "+"
            corrected_expression = re.sub(
                rf"[+-]\s*{re.escape(name)}", opposite_sign + name, expression, flags=re.I
            )
            raise InputError(
                f'{table.source}: "{expression}" would count each {name} as a gain. '
                f"Pass {format_column_option('outcome', corrected_expression)} instead."
            )
    # A trial with a gain may have an empty loss cell.
    sums = np.array([signs]) @ np.nan_to_num(columns)
    return np.where(np.isnan(columns).all(axis=0), np.nan, sums)


def remove_structural_codes(
    table: TextTable, roles: ColumnRoles, choice_column: str, is_missed: np.ndarray
) -> TextTable:
    """Return `table` without the numeric `--recode` labels that mark forced trials or positions.

    Otherwise `--recode 0=1` for a forced trial would also turn every outcome of 0 into 1.
    """
    label_values = table.normalized_label_values
    if not label_values:
        return table
    structural_labels = set()
    forced_column = roles.find_column("forced")
    if forced_column and find_recoded_labels(table, forced_column):
        labels = normalize_labels(table.get_text(forced_column)).unique()
        structural_labels |= {label for label in labels if label_values.get(label) in (0, 1)}
    if roles.columns.get("offered") or (len(roles.columns["outcome"]) > 1 and not roles.is_sum):
        keys = normalize_labels(table.get_text(choice_column)[~is_missed]).unique()
        if sum(key in get_recoded_positions(table, len(keys)) for key in keys) > 1:
            structural_labels.update(keys)
    outcome_values = {
        label: value
        for label, value in label_values.items()
        if not (label in structural_labels and is_number(label))
    }
    return replace(table, label_values=outcome_values)


def _parse_outcomes(
    table: TextTable, name: str, is_missed: np.ndarray, codes: MissingCodes
) -> Floats:
    """Parse the outcome column `name`. The cell of a missed trial may hold any text."""
    table = table.recode_column(name)
    text_codes = [
        code for code in list_missing_codes(codes) if np.isnan(pd.to_numeric(code, errors="coerce"))
    ]
    is_missing = table.is_missing(name, text_codes)
    is_complete = ~is_missed & ~is_missing
    complete_rows = table.filter_rows(is_complete)
    _reject_text_outcomes(complete_rows, name)
    text = table.get_text(name).mask(is_missing)
    values = np.array(pd.to_numeric(text, errors="coerce"), np.float64)
    values[is_complete] = complete_rows.parse_finite_numbers(name)
    numeric_codes = [float(code) for code in list_missing_codes(codes) if code not in text_codes]
    for code in numeric_codes:
        if _is_missing_outcome_code(code, values, is_missed):
            values[values == code] = np.nan
    reject_undeclared_code(complete_rows, name, values[is_complete], "bandit", codes)
    return values


def _is_missing_outcome_code(code: float, values: Floats, is_missed: np.ndarray) -> bool:
    """Return whether `code` marks a missing outcome in `values`.

    The code of a missed choice, such as 0 or -1, may also be a valid outcome.
    """
    observed = values[~is_missed & ~np.isnan(values)]
    if is_outlier(code, observed):
        return True
    other_values = observed[observed != code]
    is_out_of_range = (
        len(np.unique(other_values)) > 1 and not other_values.min() <= code <= other_values.max()
    )
    return bool(
        code
        and is_out_of_range
        and np.mean(observed == code) < _MAX_MISSING_FRACTION
        and (values[is_missed] == code).all()
    )


def _reject_text_outcomes(table: TextTable, name: str) -> None:
    """Raise an `InputError` if the column `name` holds labels such as "win" and "loss".

    The user must recode them, because the estimates depend on whether a loss is 0 or -1.
    """
    labels = pd.Series(table.get_text(name).str.casefold().unique())
    words = labels[labels.str.contains(r"^\D+$") & ~labels.isin(["true", "false", "inf", "-inf"])]
    if (
        not len(words)
        or (table.is_numeric(name) and not table.label_values)
        or len(words) > _MAX_TEXT_LABELS
    ):
        return
    suggested_values = dict.fromkeys(_WIN_LABELS, "1") | dict.fromkeys(_LOSS_LABELS, "0")
    options = []
    for word in words:
        value = suggested_values.get(normalize_name(word), "NUMBER")
        options.append(format_recode_option(word, value))
    raise InputError(
        f'{table.source}: "{name}" holds words: {format_names(words)}. '
        f"Pass {' '.join(options)} to give them values."
    )


def _compute_differences(
    values: Floats, subjects: Ints, subject_blocks: Ints
) -> tuple[pd.Series, pd.Series]:
    """Return the first differences of `values` within each subject, and within each block."""
    series = pd.Series(values)
    differences = series - series.groupby(subjects).ffill().groupby(subjects).shift()
    return differences, differences.where(pd.Series(subject_blocks).duplicated())


def _compute_increments(totals: Floats, subjects: Ints, subject_blocks: Ints) -> Floats:
    """Return the per-trial increments of the running `totals`.

    A block's total may continue from the previous block or restart from 0. If it starts from an
    endowment, its first increment is unknown and is NaN.
    """
    differences, increments = _compute_differences(totals, subjects, subject_blocks)
    is_unresolved = increments.isna() & ~np.isnan(totals)
    for candidate in (differences, pd.Series(totals)):
        is_in_range = candidate.between(increments.min(), increments.max())
        if is_in_range[is_unresolved & candidate.notna()].all():
            increments = increments.fillna(candidate.where(is_unresolved))
            is_unresolved &= increments.isna()
    return np.array(increments, np.float64)


def resolve_running_total(
    table: TextTable, roles: ColumnRoles, outcomes: Floats, choices: Ints, groups: tuple[Ints, Ints]
) -> tuple[Floats, str]:
    """Return the per-trial outcomes, and a note that is empty unless `outcomes` is a running total.

    If `outcomes` is the cumulative sum of another column, that column becomes the outcome in
    `roles`, unless the user named the outcome. `groups` is as for `read_outcomes`.
    """
    names = roles.columns["outcome"]
    subjects, subject_blocks = groups
    _, increments = _compute_differences(outcomes, subjects, subject_blocks)
    if (
        len(names) != 1
        or len(np.unique(outcomes)) < _MIN_TOTAL_LEVELS
        or increments.round(9).nunique() < 2
    ):
        return outcomes, ""
    is_user_specified = "outcome" in roles.user_columns
    prefix = f'"{names[0]}" is a running total'
    for name in roles.get_candidate_columns():
        values = pd.to_numeric(table.get_text(name), errors="coerce").to_numpy(np.float64)
        # A total may be recorded after the trial's outcome, or before it.
        match_fractions = (
            np.isclose(increments, aligned_values)[increments.notna()].mean()
            for aligned_values in (values, np.roll(values, 1))
        )
        if np.isfinite(values).all() and any(
            fraction > _MIN_MATCH_FRACTION for fraction in match_fractions
        ):
            if is_user_specified:
                return outcomes, f'{prefix} of "{name}", but is taken as the outcome, as asked.'
            roles.columns["outcome"] = [name]
            return values, f'{prefix} of "{name}", so that is the outcome.'
    if not _has_small_increments(outcomes, increments, choices, subject_blocks):
        return outcomes, ""
    if is_user_specified:
        return outcomes, f"{prefix}, it seems, but is taken as the outcome, as asked."
    raise InputError(
        f"{table.source}: {prefix}, it seems, and not each trial's outcome. Pass "
        f"{format_column_option('total', names[0])} to learn from its steps. If another column "
        "holds the outcomes, or this one does after all, name it with --column outcome=NAME."
    )


def _has_small_increments(
    outcomes: Floats, increments: pd.Series, choices: Ints, subject_blocks: Ints
) -> bool:
    """Return whether `increments` are small relative to the within-block variance of `outcomes`.

    Drifting payoffs also change slowly, except when the choice switches, so switches are tested.
    """
    tested_increments = increments[np.diff(choices, prepend=-1) != 0].dropna()
    if len(tested_increments) < _MIN_SWITCHES:
        tested_increments = increments.dropna()
    variance = np.var(outcomes - pd.Series(outcomes).groupby(subject_blocks).transform("mean"))
    return bool(
        len(tested_increments) >= _MIN_SWITCHES
        and (tested_increments**2).mean() < _MAX_INCREMENT_VARIANCE_RATIO * variance
    )
