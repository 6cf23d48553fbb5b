"""A reading of a table: which columns split the values, force a choice, or hold the options."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError
from mcparity.io.tables.table import TextTable
from mcparity.models.bandit.priors import BanditOptions
from mcparity.models.bandit.trials import Trials
from mcparity.studies.readers.structure import combine_codes
from mcparity.studies.readers.trials.arms import ArmCoding, read_arms
from mcparity.studies.readers.trials.scoring import (
    compute_forced_log_likelihood,
    compute_log_evidence,
)

# The first trials of a large study are enough to decide, and bound the time that scoring takes.
MAX_SCORED_TRIALS = 3000
SPLIT_ROLES = ("subject", "block", "restart")


@dataclass(frozen=True, eq=False)
class Assignment:
    """One role given to columns. A reading is a tuple of assignments."""

    role: str
    columns: tuple[str, ...]
    log_prior: float  # The log odds of a reading with this assignment against one without it.
    description: str  # A clause that says what the assignment means, for messages.
    # Each trial's part of a split, its first offered option, or its forced label (0 if free).
    codes: Ints
    arms: ArmCoding | None = None  # For the roles "offered" and "swap", of the scored trials.
    extra_options: tuple[str, ...] = ()  # What selects the assignment, besides its `--column`.


type Reading = tuple[Assignment, ...]


@dataclass(frozen=True)
class StudyTrials:
    """The trials of all subjects in chronological order, before any `Assignment` is applied."""

    table: TextTable  # One row per trial.
    choice_column: str
    outcomes: Floats
    subjects: Ints
    groups: Ints  # Each trial's code for its subject and the blocks that the user stated.
    is_forced: np.ndarray  # As the user stated.
    arms: ArmCoding  # Under the default reading.
    has_offered_columns: bool
    options: BanditOptions
    initial_values: list[Floats]  # The alternatives, each with a value per trial.

    @property
    def scored_table(self) -> TextTable:
        """The rows of the trials that are scored."""
        return self.table.filter_rows(slice(MAX_SCORED_TRIALS))

    def compute_blocks(self, reading: Iterable[Assignment]) -> Ints:
        """Return a code per trial that is shared by the trials with the same values."""
        splits = [a.codes for a in reading if a.role in SPLIT_ROLES]
        return reduce(combine_codes, splits, self.groups)

    def build_trials(self, reading: Reading) -> Trials:
        """Return the scored trials under `reading`, with every choice still free."""
        rows = slice(MAX_SCORED_TRIALS)
        blocks = self.compute_blocks(reading)[rows]
        arms = self.arms
        if not self.has_offered_columns and len(arms.names) > 2:
            # Each block may have a separate set of options.
            with contextlib.suppress(InputError):
                arms = read_arms(
                    self.scored_table,
                    self.choice_column,
                    self.outcomes[rows],
                    blocks,
                    self.options.arms,
                )
        for assignment in reading:
            arms = assignment.arms or arms
        trials = Trials(arms.choices[rows], self.outcomes[rows], blocks, arms.names)
        if arms.offered is not None:
            trials = replace(trials, offered=arms.offered[rows])
        return trials

    def get_forced_codes(self, reading: Reading) -> Ints:
        """Return 0 for each free trial under `reading`, and else a code for its forced label."""
        for assignment in reading:
            if assignment.role == "forced":
                return assignment.codes
        return self.is_forced.astype(np.int64)

    def compute_log_likelihoods(self, reading: Reading) -> list[float]:
        """Return the log marginal likelihood of `reading` for each of `initial_values`."""
        trials = self.build_trials(reading)
        forced_codes = self.get_forced_codes(reading)[: len(trials)]
        forced_term = compute_forced_log_likelihood(trials, forced_codes)
        trials = trials.force_choices(forced_codes > 0)
        subjects = self.subjects[: len(trials)]
        return [
            compute_log_evidence(trials, subjects, values[: len(trials)], self.options)
            + forced_term
            for values in self.initial_values
        ]
