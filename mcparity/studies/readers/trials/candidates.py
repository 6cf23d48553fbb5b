"""List the assignments that a table allows and the user has left open, with their prior odds."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, permutations

import numpy as np
import pandas as pd

from mcparity.core.errors import InputError, format_names
from mcparity.core.limits import MAX_ARMS
from mcparity.io.tables.table import normalize_labels, normalize_name
from mcparity.studies.readers.roles import ColumnRoles, format_column_option, format_recode_option
from mcparity.studies.readers.structure import (
    Partition,
    combine_codes,
    find_counter_segments,
    find_partition,
)
from mcparity.studies.readers.trials.arms import ArmCoding
from mcparity.studies.readers.trials.columns import TRIAL_NAMES
from mcparity.studies.readers.trials.forced import FORCED_PATTERN, find_forced_labels
from mcparity.studies.readers.trials.offered_columns import iter_column_groups
from mcparity.studies.readers.trials.offered_options import (
    MIN_MATCH_FRACTION,
    encode_offered_arms,
    find_duplicate_offers,
    read_swapped_arms,
)
from mcparity.studies.readers.trials.reading import Assignment, StudyTrials

CLEAR_LOG_ODDS = 2.0  # One reading clearly beats another at odds of about 7 to 1.
# The prior log odds of an assignment, by what the column's name and layout say.
_STATED = CLEAR_LOG_ODDS  # As by the name "block". It holds unless it is clearly beaten.
_HINTED = 0.0  # As by the name "cond". The likelihood decides.
_UNHINTED = -CLEAR_LOG_ODDS / 2  # The log of the number of such assignments is subtracted too.
_MIN_PART_TRIALS = 5
_MAX_VARIANTS = 6  # Of one column's forced labels, or of the positions of its keys.
_SPLIT_NAME_PATTERN = re.compile(
    r"block|session|run|round|game|phase|stage|pair|cond|stim|cue|context|state|task", re.I
)
_SUBJECT_NAME_PATTERN = re.compile(
    r"subj|partic|person|patient|worker|user|player|animal|mouse|monkey|^(rat|vp|pp)|code$|id$",
    re.I,
)
_SIDE_NAME_PATTERN = re.compile(r"left|right|side|pos|loc(?!k)|flip|swap", re.I)
_PAIR_LABEL_PATTERN = re.compile(r"[A-Z][-_/]?[A-Z]")
# These columns describe the schedule or serve an analysis, and usually reset nothing.
_SCHEDULE_NAME_PATTERN = re.compile(r"half|quart|(\b|_)bin|revers|volatil|best|corr|prob|^p_", re.I)


def list_candidates(study: StudyTrials, roles: ColumnRoles) -> list[Assignment]:
    """Return the assignments to try. The more a role has with no hint, the lower are their odds."""
    min_part_sizes = dict.fromkeys(roles.get_candidate_columns(), _MIN_PART_TRIALS)
    if "block" not in roles.user_columns:
        min_part_sizes = dict.fromkeys(roles.columns["block"], 1) | min_part_sizes
    partitions = []
    for name, min_part_size in min_part_sizes.items():
        if partition := find_partition(study.table, name, study.subjects, min_part_size):
            partitions.append(partition)
    sides = list(_iter_side_assignments(study, roles))
    # One position's options would split the values too, but only mimic the reading as sides.
    option_names = {name for assignment in sides for name in assignment.columns}
    splits = [*_list_splits(study, roles, partitions), *_iter_swaps(study, roles, partitions)]
    splits = [split for split in splits if split.columns[0] not in option_names]
    candidates = [*sides, *splits, *_iter_forced_assignments(partitions)]
    closed_roles = roles.user_columns.keys() & {"restart", "forced"}
    if "block" in roles.user_columns and not roles.columns["block"]:
        closed_roles |= {"block", "restart"}
    candidates = [a for a in candidates if a.role not in closed_roles]
    unhinted_counts = Counter(a.role for a in candidates if a.log_prior == _UNHINTED)
    for index, assignment in enumerate(candidates):
        if assignment.log_prior == _UNHINTED:
            log_prior = _UNHINTED - math.log(unhinted_counts[assignment.role])
            candidates[index] = replace(assignment, log_prior=log_prior)
    return candidates


def _list_splits(
    study: StudyTrials, roles: ColumnRoles, partitions: list[Partition]
) -> list[Assignment]:
    """Return the assignments that give parts of a subject's trials separate values."""
    splits = [_create_split(study, roles, partition) for partition in partitions]
    for restart in _iter_restarts(study, roles):
        blocks = study.compute_blocks([restart])
        is_equal = [np.array_equal(study.compute_blocks([split]), blocks) for split in splits]
        if not any(is_equal):
            splits.append(restart)
        for index in np.flatnonzero(is_equal):  # A counter that restarts with a column confirms it.
            log_prior = max(splits[index].log_prior, restart.log_prior)
            splits[index] = replace(splits[index], log_prior=log_prior)
    return splits


def _create_split(study: StudyTrials, roles: ColumnRoles, partition: Partition) -> Assignment:
    """Return the assignment of `partition` to blocks or to subjects, whichever is more likely."""
    name = partition.name
    description = f'each "{name}" ({format_names(partition.labels, 4)}) has its own values'
    split = Assignment("block", (name,), _UNHINTED, description, partition.codes)
    if name in roles.columns["block"] or name == study.table.file_column:
        return replace(split, log_prior=_STATED)
    if _SCHEDULE_NAME_PATTERN.search(name):
        return split
    has_pair_labels = all(map(_PAIR_LABEL_PATTERN.fullmatch, partition.labels))
    if _SPLIT_NAME_PATTERN.search(name) or has_pair_labels:
        return replace(split, log_prior=_HINTED)
    if not partition.has_blocks:
        return split
    # Two stretches with an unknown name are more often halves than people or blocks.
    has_many_parts = partition.part_count > 2
    has_subjects = roles.columns["subject"] or "subject" in roles.user_columns
    if not has_subjects and _SUBJECT_NAME_PATTERN.search(name):
        return replace(split, role="subject", log_prior=_STATED)
    if has_subjects or roles.columns["trial"]:  # Trial numbers do not run on across people.
        return replace(split, log_prior=_HINTED if has_many_parts else _UNHINTED)
    return replace(split, role="subject", log_prior=_STATED if has_many_parts else _HINTED)


def _iter_restarts(study: StudyTrials, roles: ColumnRoles) -> Iterator[Assignment]:
    for name in roles.get_candidate_columns():
        segments = find_counter_segments(study.table, name, study.groups)
        if segments is None:
            continue
        log_prior = _UNHINTED
        if normalize_name(name) in TRIAL_NAMES and "trial" not in roles.user_columns:
            log_prior = 2 * _STATED  # Without a reset, trials would share their numbers.
        elif np.ptp(np.bincount(combine_codes(study.groups, segments))) < _MIN_PART_TRIALS:
            log_prior = _HINTED  # The parts have the same length, but for missed trials.
        description = f'values are reset wherever the counter "{name}" restarts'
        yield Assignment("restart", (name,), log_prior, description, segments)


def _iter_swaps(
    study: StudyTrials, roles: ColumnRoles, partitions: list[Partition]
) -> Iterator[Assignment]:
    """Yield the assignments under which one column says which way round two options are shown."""
    is_stated = roles.user_columns.keys() & {"option", "offered", "swap"}
    if is_stated or len(study.arms.names) != 2 or study.arms.offered is not None:
        return
    column = study.choice_column
    for partition in partitions:
        name = partition.name
        log_prior = _UNHINTED
        if _SIDE_NAME_PATTERN.search(name):
            log_prior = _HINTED
        elif _SPLIT_NAME_PATTERN.search(name):
            continue  # Two pairs with opposite best sides would look like a swap.
        if len(partition.labels) == 2 and not partition.is_contiguous:
            description = f'"{column}" is a side, and "{name}" swaps the two options'
            arms = read_swapped_arms(study.scored_table, name, column)
            yield Assignment("swap", (name,), log_prior, description, partition.codes, arms)


def _iter_forced_assignments(partitions: list[Partition]) -> Iterator[Assignment]:
    """Yield the forced labels that a column names, or else each label and its complement."""
    for partition in partitions:
        text = normalize_labels(pd.Series(partition.labels))
        labels = list(text.unique())
        named_labels = find_forced_labels(labels)
        if named_labels and any(map(FORCED_PATTERN.match, (partition.name, *named_labels))):
            label_sets = [tuple(named_labels)]
            log_prior = _STATED
        elif not partition.is_contiguous and len(labels) <= _MAX_VARIANTS:
            label_sets = [(label,) for label in labels]
            label_sets += [tuple(sorted(set(labels) - {label})) for label in labels]
            log_prior = _UNHINTED
        else:
            continue
        for label_set in filter(None, dict.fromkeys(label_sets)):
            quoted_labels = " or ".join(f'"{label}"' for label in label_set)
            yield Assignment(
                "forced",
                (partition.name,),
                log_prior,
                f'the choice is forced where "{partition.name}" is {quoted_labels}',
                (pd.Index(label_set).get_indexer(text) + 1)[partition.codes],
                extra_options=tuple(format_recode_option(label, 1) for label in label_set),
            )


def _iter_side_assignments(study: StudyTrials, roles: ColumnRoles) -> Iterator[Assignment]:
    """Yield the assignments under which the choice is a position among the offered options."""
    if "option" in roles.user_columns or roles.columns["swap"]:
        return
    table = study.scored_table
    column = study.choice_column
    choices = normalize_labels(table.get_text(column))
    keys = sorted(choices.unique())
    stated_names = roles.columns["offered"]
    orders = islice(permutations(keys), _MAX_VARIANTS)
    recodings = [{key: order.index(key) + 1 for key in keys} for order in orders]
    if "offered" not in roles.user_columns:
        for names, cells in iter_column_groups(table, roles.get_candidate_columns(), set(keys)):
            has_options = _has_shared_options(cells, len(names)) and cells.shape[1] == len(keys)
            if has_options and not _SCHEDULE_NAME_PATTERN.search(names[0]):
                log_prior = _UNHINTED
                if not table.is_numeric(names[0]) or _SPLIT_NAME_PATTERN.search(names[0]):
                    log_prior = _HINTED
                # Labels that name an offered option in every trial are no arbitrary keys.
                names_options = (cells == choices.to_numpy(str)[:, None]).any(axis=1).all()
                key_recodings = [] if names_options else recodings
                yield from _iter_positions(study, names, [{}, *key_recodings], log_prior)
    elif stated_names and "side" not in roles.user_columns:
        if not study.arms.has_sides:  # The labels match the options, and may be positions too.
            yield from _iter_positions(study, stated_names, [{}], _STATED)
        elif not set(keys) <= set(table.normalized_label_values):
            yield from _iter_positions(study, stated_names, recodings, _UNHINTED)


def _has_shared_options(cells: np.ndarray, column_count: int) -> bool:
    """Return whether an option recurs in another layout. Otherwise `cells` only split the values.

    A single column must also show an option in two positions, which an ID such as "s1_2" does not.
    """
    layouts = np.unique(cells, axis=0)
    if column_count == 1:
        return bool(np.isin(layouts[:, 0], layouts[:, 1:]).any())
    return len(np.unique(layouts)) < layouts.size


def _iter_positions(
    study: StudyTrials, names: list[str], recodings: list[dict[str, int]], log_prior: float
) -> Iterator[Assignment]:
    """Yield an assignment for each of `recodings` that makes the choice a position in `names`."""
    column = study.choice_column
    description = f'"{column}" is the position of the chosen option among {format_names(names)}'
    for recoding in recodings:
        table = replace(study.scored_table, label_values=recoding)
        try:
            arms = encode_offered_arms(table, names, column, "side")
        except InputError:
            continue
        assert arms.offered is not None
        # An invalid row must not hide the reading. It is scored as a choice among spare arms.
        is_invalid = (arms.choices < 0) | find_duplicate_offers(arms)
        spare_arms = len(arms.names) + np.arange(arms.offered.shape[1])
        if is_invalid.mean() > 1 - MIN_MATCH_FRACTION or spare_arms[-1] >= MAX_ARMS:
            continue
        choices = np.where(is_invalid, spare_arms[0], arms.choices)
        offered = np.where(is_invalid[:, None], spare_arms, arms.offered)
        options = [format_recode_option(key, position) for key, position in recoding.items()]
        first_keys = [(key, names[0]) for key, position in recoding.items() if position == 1]
        yield Assignment(
            "offered",
            tuple(names),
            log_prior,
            description + "".join(f', with "{key}" for {name}' for key, name in first_keys),
            offered[:, 0] + 1,
            ArmCoding(choices, (*arms.names, *map(str, spare_arms)), offered),
            (format_column_option("side", column), *options),
        )
