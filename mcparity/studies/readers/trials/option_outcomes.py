"""Find each trial's outcome column, in a table that has one for every option."""

import numpy as np
import pandas as pd

from mcparity.core.arrays import Ints
from mcparity.core.errors import InputError, format_names
from mcparity.io.tables.table import TextTable, normalize_labels
from mcparity.studies.readers.trials.arms import ArmCoding
from mcparity.studies.readers.trials.offered_options import (
    is_one_to_one,
    match_labels_to_columns,
    parse_sides,
)


def match_choices_to_columns(table: TextTable, choice_column: str, names: list[str]) -> Ints:
    """Return each trial's index into the outcome columns `names`, if all options are on offer.

    A choice matches the column that has its label in its name, or else the column at its position.
    """
    text = normalize_labels(table.get_text(choice_column))
    labels = list(text.unique())
    mapping = match_labels_to_columns(labels, names)
    if is_one_to_one(mapping, labels):
        return np.array(text.map(mapping), np.int64)
    positions = parse_sides(table, choice_column, names, len(names))
    if positions is None:
        raise InputError(
            f'{table.source}: "{choice_column}" holds {format_names(labels)}, which do not match '
            f"the outcome columns {format_names(names)}. Give each label its column's position, "
            "from 1, with --recode LABEL=POSITION. Pass bandit[missing=LABEL] for a missed trial."
        )
    return positions


def match_arms_to_columns(arms: ArmCoding, offered_names: list[str], names: list[str]) -> Ints:
    """Return each trial's index into the outcome columns `names`, if the options vary.

    Parameters
    ----------
    arms
        The choices, with the options in the columns `offered_names`.
    offered_names
        The columns of the offered options.
    names
        One outcome column for each option, or for each position.
    """
    assert arms.offered is not None
    positions: Ints = (arms.offered == arms.choices[:, None]).argmax(axis=1)
    for labels, indices in ((offered_names, positions), (list(arms.names), arms.choices)):
        mapping = match_labels_to_columns(labels, names)
        if is_one_to_one(mapping, labels) and len(labels) > 1:
            return np.array(pd.Series(labels).map(mapping), np.int64)[indices]
    if len(names) == arms.offered.shape[1] != len(arms.names):
        return positions
    raise InputError(
        f"The outcome columns {format_names(names)} match neither the options "
        f"{format_names(arms.names)} nor the columns {format_names(offered_names)}. "
        "Put the option or the side in each column's name, as in reward_A or reward_left."
    )
