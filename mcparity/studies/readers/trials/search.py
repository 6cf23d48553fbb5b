"""Find the best reading of a table: the highest log-likelihood plus log prior odds."""

from dataclasses import dataclass, field

from mcparity.studies.readers.trials.reading import SPLIT_ROLES, Assignment, Reading, StudyTrials
from mcparity.studies.readers.trials.scoring import compute_leakage

TIE_TOLERANCE = 1e-6  # Scores that differ by less belong to equivalent readings.


@dataclass
class ReadingSearch:
    """A greedy search that adds, replaces or removes one of `candidates` in each step."""

    study: StudyTrials
    candidates: list[Assignment]
    _log_likelihoods: dict[frozenset[Assignment], float] = field(default_factory=dict)

    def compute_log_likelihood(self, reading: Reading) -> float:
        """Return the log marginal likelihood of `reading`, with its best initial values."""
        key = frozenset(reading)
        if key not in self._log_likelihoods:
            self._log_likelihoods[key] = max(self.study.compute_log_likelihoods(reading))
        return self._log_likelihoods[key]

    def compute_score(self, reading: Reading) -> float:
        """Return the log posterior probability of `reading`, up to a constant."""
        return self.compute_log_likelihood(reading) + sum(a.log_prior for a in reading)

    def find_best(self, reading: Reading) -> Reading:
        """Return the reading at which no step from `reading` raises the score any further."""
        while neighbors := self.list_neighbors(reading, 0.0):
            reading = neighbors[0]
            # A step may expose an earlier one, as the pair does for a column that says "correct".
            for assignment in reading[:-1]:
                if assignment.log_prior <= 0 and not self._is_admissible(reading, assignment):
                    self.candidates.remove(assignment)
                    reading = _toggle_assignment(reading, assignment)
        return reading

    def list_neighbors(self, reading: Reading, min_gain: float) -> list[Reading]:
        """Return the readings one step from `reading` that gain over `min_gain`, the best first."""
        if not self.candidates:
            return []
        min_score = self.compute_score(reading) + min_gain + TIE_TOLERANCE
        neighbors = []
        for assignment in self.candidates:
            neighbor = _toggle_assignment(reading, assignment)
            is_better = self.compute_score(neighbor) > min_score
            if is_better and self._is_admissible(neighbor, assignment):
                neighbors.append(neighbor)
        return sorted(neighbors, key=lambda neighbor: -round(self.compute_score(neighbor), 6))

    def _is_admissible(self, reading: Reading, assignment: Assignment) -> bool:
        """Return whether `assignment` adds to `reading` what the task, and not the choices, set."""
        if assignment not in reading:
            return True
        others = _toggle_assignment(reading, assignment)
        block_counts = [self.study.compute_blocks(r).max() for r in (reading, others)]
        if assignment.role in SPLIT_ROLES and block_counts[0] == block_counts[1]:
            return False
        if assignment.log_prior > 0:
            return True
        trials = self.study.build_trials(others)
        leakage, is_determined = compute_leakage(trials, assignment.codes[: len(trials)])
        if is_determined:
            # The choice determines its pair too, if each pair has options of its own.
            offered_arms = self.study.build_trials(reading).offered_arms
            if offered_arms.shape == trials.offered_arms.shape:
                return False
        elif assignment.log_prior == 0:
            return True
        gain = self.compute_log_likelihood(reading) - self.compute_log_likelihood(others)
        return leakage < gain - assignment.log_prior


def _toggle_assignment(reading: Reading, assignment: Assignment) -> Reading:
    """Remove `assignment` from `reading` if it is there, and else add it.

    It replaces an assignment of the same columns, of the same role unless that is "block", and
    one that also determines the arms.
    """
    if assignment in reading:
        return tuple(other for other in reading if other is not assignment)
    compatible = [
        other
        for other in reading
        if set(other.columns).isdisjoint(assignment.columns)
        and (other.role != assignment.role or other.role == "block")
        and not (other.arms and assignment.arms)
    ]
    return (*compatible, assignment)
