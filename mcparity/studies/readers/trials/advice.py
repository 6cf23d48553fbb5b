"""Turn readings into the command-line options that select them, and into messages."""

import math

from mcparity.core.errors import format_names
from mcparity.studies.readers.roles import ColumnRoles, format_column_option
from mcparity.studies.readers.trials.candidates import CLEAR_LOG_ODDS
from mcparity.studies.readers.trials.order import TrialOrder
from mcparity.studies.readers.trials.reading import Reading
from mcparity.studies.readers.trials.search import TIE_TOLERANCE, ReadingSearch


def format_options(roles: ColumnRoles, default: Reading, reading: Reading) -> str:
    """Return the options that select `reading` in place of `default`."""
    options = []
    for role in dict.fromkeys(assignment.role for assignment in _list_changes(default, reading)):
        assignments = [assignment for assignment in reading if assignment.role == role]
        names = [name for assignment in assignments for name in assignment.columns]
        if role == "block" and role in roles.user_columns:
            names += roles.columns[role]
        options.append(format_column_option(role, *names))
        options += [option for assignment in assignments for option in assignment.extra_options]
    return " ".join(options)


def format_refusal(
    search: ReadingSearch, roles: ColumnRoles, default: Reading, best: Reading
) -> str:
    """Return the message that advises the reading `best`, and says how to keep `default`."""
    return (
        f"{_format_evidence(search, default, best)}. "
        f"Pass {format_options(roles, default, best)} to read the file that way."
        f"{_format_role_alternatives(roles, default, best)} "
        f"If that is wrong, pass {_format_default_options(search, roles, default)}."
    )


def format_conflict_advice(
    search: ReadingSearch, roles: ColumnRoles, default: Reading, best: Reading, order: TrialOrder
) -> str:
    """Return the advice for repeated trial numbers: the reading `best`, then the other way out."""

    def is_resolved(reading: Reading) -> bool:
        return not order.find_conflicts(search.study.compute_blocks(reading)).any()

    options = format_options(roles, default, best)
    alternative = (
        "If that is wrong, name the subjects or blocks with --column subject=NAME or block=NAME, "
        "or pass --column block= if values are never reset."
    )
    if not is_resolved(best):
        options = f"{options} --column trial=".strip()
        if reading := next(filter(is_resolved, search.list_neighbors(best, -math.inf)), None):
            alternative = (
                f"If instead {_describe_changes(best, reading)}, use "
                f"{format_options(roles, default, reading)}."
            )
    evidence = "the choices show no reset there"
    if set(best) != set(default):
        evidence = _format_evidence(search, default, best)
    return (
        f"{evidence[0].upper()}{evidence[1:]}. Pass {options} to read the file that way."
        f"{_format_role_alternatives(roles, default, best)} {alternative}"
    )


def _format_evidence(search: ReadingSearch, default: Reading, best: Reading) -> str:
    gain = search.compute_log_likelihood(best) - search.compute_log_likelihood(default)
    changes = _describe_changes(default, best)
    if gain > CLEAR_LOG_ODDS:
        return f"the choices fit better, by {gain:.1f} log units, if {changes}"
    return f"the columns suggest, and the choices do not contradict, that {changes}"


def _format_role_alternatives(roles: ColumnRoles, default: Reading, best: Reading) -> str:
    """Return a sentence for each new split that could be people as well as blocks."""
    text = ""
    for assignment in best:
        name = assignment.columns[0]
        if assignment.role == "subject":
            option = format_column_option("block", *roles.columns["block"], name)
            text += f' If "{name}" marks one person\'s blocks, use {option} for it.'
        elif (
            assignment.role == "block"
            and assignment not in default
            and not roles.columns["subject"]
        ):
            option = format_column_option("subject", name)
            text += f' If "{name}" marks people, use {option} for it.'
    return text


def describe_close_readings(
    search: ReadingSearch, roles: ColumnRoles, default: Reading
) -> list[str]:
    """Return a note on the best reading that `default` does not clearly beat, if there is one."""
    for reading in search.list_neighbors(default, -CLEAR_LOG_ODDS):
        gain = search.compute_log_likelihood(reading) - search.compute_log_likelihood(default)
        if gain > -CLEAR_LOG_ODDS / 2 and abs(gain) > TIE_TOLERANCE:
            return [
                f"The choices fit about as well if {_describe_changes(default, reading)}. "
                f"If that is so, pass {format_options(roles, default, reading)}."
            ]
    return []


def _list_changes(default: Reading, reading: Reading) -> Reading:
    return tuple(a for a in (*reading, *default) if (a in default) != (a in reading))


def _describe_changes(default: Reading, reading: Reading) -> str:
    clauses = []
    for assignment in _list_changes(default, reading):
        names = format_names(f'"{name}"' for name in assignment.columns)
        if assignment in reading:
            clauses.append(assignment.description)
        elif assignment.role == "forced":
            clauses.append(f"{names} does not mark forced trials")
        else:
            clauses.append(f"values carry over from one {names} to the next")
    return ", and ".join(clauses)


def _format_default_options(search: ReadingSearch, roles: ColumnRoles, default: Reading) -> str:
    """Return the options that rule out every reading that beats `default`."""
    options = []
    ignored_names: list[str] = []
    for reading in search.list_neighbors(default, 0.0):
        for assignment in _list_changes(default, reading):
            if assignment in default:
                options.append(format_column_option(assignment.role, *assignment.columns))
            elif assignment.role != "offered" or not roles.columns["offered"]:
                ignored_names += assignment.columns
            else:
                role = "side" if search.study.arms.has_sides else "option"
                options.append(format_column_option(role, search.study.choice_column))
    if ignored_names:
        names = dict.fromkeys([*roles.columns.get("ignore", []), *ignored_names])
        options.append(format_column_option("ignore", *names))
    return " ".join(dict.fromkeys(options))
