"""Assign the columns of a table of trials to roles, as the user specified or by their names."""

from mcparity.core.errors import InputError, format_names
from mcparity.io.tables.table import normalize_name
from mcparity.studies.readers.roles import (
    ID_SUFFIXES,
    SUBJECT_NAMES,
    ColumnRoles,
    format_column_option,
)
from mcparity.studies.readers.trials.offered_options import split_words

_CHOICE_NAMES = ("choice", "choices", "response", "resp", "action", "arm", "chosen", "chosenarm")
# Columns that are 1 or true if one side was chosen. They count if no other column has the choice.
_INDICATOR_NAMES = tuple(
    name
    for verb in ("chose", "choose", "chosen", "choice", "picked", "selected")
    for side in ("left", "right")
    for name in (verb + side, side + verb)
)
_OUTCOME_NAMES = ("outcome", "outcomes", "reward", "rewards", "feedback", "payoff", "points")
_BLOCK_NAMES = tuple(f"block{suffix}" for suffix in ID_SUFFIXES)
TRIAL_NAMES = ("trials", *(f"trial{suffix}" for suffix in ID_SUFFIXES))
# jsPsych writes these columns for every screen, so an experiment's own columns take precedence.
_JSPSYCH_NAMES = ("trial_index", "time_elapsed", "trial_type")
_CHOICE_ROLES = ("side", "option", "choice")
ROLES = (
    *_CHOICE_ROLES,
    *("offered", "outcome", "total", "subject", "block", "restart", "trial", "forced", "swap"),
)


def assign_columns(roles: ColumnRoles) -> tuple[str, str]:
    """Assign the columns of every role in `roles`. Return the choice column's role and name."""
    table = roles.table
    user_columns = roles.user_columns
    choice_role = next(role for role in _CHOICE_ROLES if role in user_columns or role == "choice")
    choice_names = _select_default_names(roles, _CHOICE_NAMES, "response") or _INDICATOR_NAMES
    choice_column = roles.find_column(choice_role, choice_names)
    has_outcomes = roles.find_column("total") or roles.find_columns("outcome", _OUTCOME_NAMES)
    roles.find_columns("outcome", ())
    if not roles.find_columns("subject", SUBJECT_NAMES) and "subject" not in user_columns:
        id_columns = table.find_default_column("subject", ("id",), roles.get_unused_columns())
        roles.columns["subject"] = [
            name for name in id_columns if not table.get_text(name).is_unique
        ]
    roles.find_subject_columns()
    roles.find_columns("block", _BLOCK_NAMES)
    roles.find_columns("swap", ())
    counters = roles.find_columns("restart", ())
    if "trial" not in user_columns and counters and normalize_name(counters[0]) in TRIAL_NAMES:
        roles.columns["trial"] = counters
    roles.find_columns("trial", _select_default_names(roles, TRIAL_NAMES, "trialindex"))
    if choice_column is None or not has_outcomes:
        raise _create_missing_column_error(roles, bool(choice_column), bool(has_outcomes))
    return choice_role, choice_column


def _select_default_names(
    roles: ColumnRoles, default_names: tuple[str, ...], jspsych_name: str
) -> set[str]:
    """Return the `default_names` of unused columns, with `jspsych_name` as a last resort."""
    names = set(default_names).intersection(map(normalize_name, roles.get_unused_columns()))
    if len(names) > 1 and set(_JSPSYCH_NAMES) <= set(roles.table.names):
        names.discard(jspsych_name)
    return names


def _create_missing_column_error(
    roles: ColumnRoles, has_choices: bool, has_outcomes: bool
) -> InputError:
    table = roles.table
    missing_roles = []
    outcome_advice = ""
    if not has_choices:
        missing_roles.append("choice")
    if not has_outcomes:
        missing_roles.append("outcome")
        outcome_advice = " Gains and losses add up as in outcome=gain+loss."
        names = [name for name in table.names if _is_option_outcome_name(name)]
        if len(names) > 1:
            option = format_column_option("outcome", *names)
            outcome_advice = f" Pass {option} if each holds the outcome of one option."
    pronoun = "them" if len(missing_roles) > 1 else "it"
    column_options = " ".join(f"--column {role}=NAME" for role in missing_roles)
    return InputError(
        f"{table.source} has no {' and no '.join(missing_roles)} column. Its columns are "
        f"{format_names(filter(None, table.names), 30)}. "
        f"Name {pronoun} with {column_options}.{outcome_advice}"
    )


def _is_option_outcome_name(name: str) -> bool:
    """Return whether `name` is an outcome and a side or label, as in "reward_left" or "payoff2"."""
    words = split_words(name)
    suffixes = [word for word in words if word not in _OUTCOME_NAMES]
    if len(words) != 2 or len(suffixes) != 1:
        return False
    return len(suffixes[0]) == 1 or suffixes[0] in ("left", "right")
