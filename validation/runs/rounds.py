"""Judge every run against a reference that no run discredits."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from mcparity.models.model import Case
from mcparity.models.modes import Mode
from mcparity.validation.messages.inconclusive import MISSED_MODE, describe_reference_defect
from mcparity.validation.runs.record import RunResult
from mcparity.validation.solved_case import SolvedCase

MAX_REFERENCE_REBUILDS = 3  # With the modes that runs have found.
_REBUILD_NOTE = (
    "A run found a mode that the reference had missed, so it was made again for every run."
)

type RunKey = tuple[int, int]  # The index of a case, and of a run on it.
type RunEvaluator = Callable[[dict[int, SolvedCase]], Iterator[tuple[RunKey, RunResult]]]
# It solves cases with these further modes, and with a reference that has grown this many times.
type CaseSolver = Callable[[list[Case], Sequence[Mode], int], list[SolvedCase]]


class ValidationRounds:
    """If a run finds its reference too short, or lacking a mode, the case starts again."""

    def __init__(self) -> None:
        self.cases: list[SolvedCase] = []
        self._results: dict[RunKey, RunResult] = {}
        self._growth_counts = Counter[int]()
        self._rebuild_counts = Counter[int]()

    def run_rounds(self, cases: list[Case], solve: CaseSolver, evaluate: RunEvaluator) -> None:
        """Evaluate all `cases`, and again those whose reference changes."""
        self.cases = solve(cases, (), 0)
        pending = list(range(len(cases)))
        while pending:
            self._results = {
                key: result for key, result in self._results.items() if key[0] not in pending
            }
            self._results.update(evaluate({index: self.cases[index] for index in pending}))
            pending = [index for index in pending if self._improve_reference(index, solve)]

    @property
    def results(self) -> dict[RunKey, RunResult]:
        """In order, and at any moment. No verdict that rests on a discredited reference stands."""
        results = dict(sorted(self._results.items()))
        for key, result in results.items():
            if result.draws and self._get_missed_modes(key[0]):
                run = result.run.replace_finding(describe_reference_defect(MISSED_MODE))
                results[key] = replace(result, run=replace(run, pattern=""))
        return results

    def _improve_reference(self, index: int, solve: CaseSolver) -> bool:
        """Solve a case again if its runs ask for that, and return whether they did."""
        case = self.cases[index].case
        modes = self._get_missed_modes(index)
        if modes and self._rebuild_counts[index] < MAX_REFERENCE_REBUILDS:
            self._rebuild_counts[index] += 1
            case = replace(case, notes=tuple(dict.fromkeys([*case.notes, _REBUILD_NOTE])))
        elif any(result.needs_longer_reference for result in self._get_results(index)):
            self._growth_counts[index] += 1
            modes = []
        else:
            return False
        (self.cases[index],) = solve([case], modes, self._growth_counts[index])
        return True

    def _get_results(self, index: int) -> list[RunResult]:
        return [result for key, result in sorted(self._results.items()) if key[0] == index]

    def _get_missed_modes(self, index: int) -> list[Mode]:
        return [mode for result in self._get_results(index) for mode in result.missed_modes]
