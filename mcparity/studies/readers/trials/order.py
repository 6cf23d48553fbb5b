"""Put the trials in the order of their numbers, and drop rows that repeat a trial."""

import numpy as np
import pandas as pd

from mcparity.core.arrays import Floats, Ints
from mcparity.io.tables.table import TextTable, normalize_labels


class TrialOrder:
    """The rows of a table with their trial numbers."""

    def __init__(
        self, table: TextTable, trial_column: str, choice_column: str, outcomes: Floats
    ) -> None:
        """`table` has one row per trial, and `outcomes` holds each row's outcome."""
        self.table = table
        self.trial_column = trial_column
        self.numbers: Floats | Ints
        if table.is_numeric(trial_column):
            self.numbers = table.parse_numbers(trial_column)
        else:
            self.numbers = table.encode_labels(trial_column)[0]
        if np.isnan(self.numbers).any():
            raise table.create_cell_error(
                trial_column, np.isnan(self.numbers), "but the others are numbered. Fill it in."
            )
        choices = pd.factorize(normalize_labels(table.get_text(choice_column)))[0]
        self._rows = pd.DataFrame({"trial": self.numbers, "choice": choices, "outcome": outcomes})

    def find_conflicts(self, blocks: Ints) -> np.ndarray:
        """Return a mask of the rows that reuse a number in `blocks` for a different trial."""
        rows = self._rows.assign(block=blocks)
        return np.array(rows.duplicated(["block", "trial"]) & ~rows.duplicated(), bool)

    def sort_rows(self, blocks: Ints) -> tuple[Ints, list[str]]:
        """Return row indices without duplicates, sorted within `blocks`, and notes on that."""
        notes = []
        is_duplicate = self._rows.assign(block=blocks).duplicated().to_numpy()
        if is_duplicate.any():
            notes.append(f"Counted each trial once, though {is_duplicate.sum():,} rows repeat one.")
        unique_rows = np.flatnonzero(~is_duplicate)
        order = unique_rows.copy()
        sorted_rows = unique_rows[np.lexsort((self.numbers[unique_rows], blocks[unique_rows]))]
        order[np.argsort(blocks[unique_rows], kind="stable")] = sorted_rows
        if (order != unique_rows).any():
            notes.append(f'Put the rows in the order of "{self.trial_column}".')
        return order, notes
