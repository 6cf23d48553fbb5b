"""Which runs of a validation are made, and in which order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from mcparity.execution.executor import TaskRunner
from mcparity.execution.processes import TaskFailure
from mcparity.execution.progress import Progress
from mcparity.execution.references import interleave_by_model
from mcparity.models.model import Case
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation.messages.diagnosis import get_case_traits
from mcparity.validation.messages.inconclusive import NOT_RUN
from mcparity.validation.runs.record import RunResult
from mcparity.validation.runs.rounds import RunKey
from mcparity.validation.settings import ValidationSettings
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.validator import check_sampler, screen_sampler

type SolvedCases = Mapping[int, SolvedCase]
type CheckTask = Callable[[], RunResult]
type KeyedResults = Iterator[tuple[RunKey, RunResult]]


@dataclass(frozen=True)
class ValidationSchedule:
    """Hands the runs of a validation to `runner`."""

    samplers: Sequence[SamplerAdapter]
    settings: ValidationSettings
    stops_early: bool  # Whether a user's sampler that has failed is spared the other cases.
    runner: TaskRunner
    timeout: float | None
    progress: Progress

    def iter_results(self, cases: SolvedCases) -> KeyedResults:
        """Yield each run as it finishes. A later result of a run replaces an earlier one."""
        staged_indices = [
            index
            for index, sampler in enumerate(self.samplers)
            if self.stops_early and not sampler.built_in_name
        ]
        tasks: dict[RunKey, CheckTask] = {
            (case_index, index): partial(check_sampler, solved, sampler, self.settings)
            for case_index, solved in cases.items()
            for index, sampler in enumerate(self.samplers)
            if index not in staged_indices
        }
        yield from self.run_tasks("Runs", cases, tasks)
        for index in staged_indices:
            yield from _StagedRuns(self, cases, index).iter_results()

    def run_tasks(
        self, title: str, cases: SolvedCases, tasks: Mapping[RunKey, CheckTask]
    ) -> Generator[tuple[RunKey, RunResult]]:
        """Yield the result of each task as it finishes."""
        if not (keys := list(tasks)):
            return
        owners = [sampler_index for _, sampler_index in keys]
        with closing(self.runner(list(tasks.values()), self.timeout, owners)) as results:
            for index, result in self.progress.track_items(title, results, len(keys)):
                case_index, sampler_index = keys[index]
                if isinstance(result, TaskFailure):
                    name = self.samplers[sampler_index].name
                    result = record_task_failure(result, cases[case_index].case, name)
                yield keys[index], result


class _StagedRuns:
    """One sampler's runs: screening, then full runs, until further cases could tell no more."""

    def __init__(self, schedule: ValidationSchedule, cases: SolvedCases, index: int) -> None:
        self._schedule = schedule
        self._cases = cases
        self._sampler_index = index
        self._sampler = schedule.samplers[index]
        case_indices = list(cases)
        order = interleave_by_model([solved.case for solved in cases.values()])
        self._results = {
            case_index: RunResult.from_finding(cases[case_index].case, self._sampler.name, NOT_RUN)
            for case_index in (case_indices[position] for position in order)
        }

    def iter_results(self) -> KeyedResults:
        kernel_indices = [each for each in self._results if self._cases[each].case.is_kernel_case]
        screenings = {
            index: partial(
                screen_sampler, self._cases[index], self._sampler, self._schedule.settings
            )
            for index in self._results
            if index not in kernel_indices
        }
        yield from self._run_in_order("Screening", screenings)
        if not (self._get_indices("fail") or self._has_hung):
            # The longest go first, so that no worker is left alone with one at the end.
            yield from self._run_in_full([*kernel_indices, *self._sort_screened_indices()])
        if not self._is_finished:
            yield from self._run_in_full(self._select_control_cases())
        for index, result in self._results.items():
            yield (index, self._sampler_index), result

    def _run_in_full(self, indices: Sequence[int]) -> KeyedResults:
        arguments = (self._sampler, self._schedule.settings)
        tasks = {
            index: partial(
                check_sampler, self._cases[index], *arguments, self._results[index].screening
            )
            for index in indices
        }
        return self._run_in_order("Runs", tasks)

    def _run_in_order(self, title: str, tasks: Mapping[int, CheckTask]) -> KeyedResults:
        """Count results in the order of `tasks`, so that the workers cannot change the report."""
        finished = {}
        pending = deque(tasks)
        keyed_tasks = {(index, self._sampler_index): task for index, task in tasks.items()}
        with closing(self._schedule.run_tasks(title, self._cases, keyed_tasks)) as results:
            for key, result in results:
                finished[key[0]] = result
                if not result.screening:  # Ctrl-C must not lose it.
                    yield key, result
                while pending and pending[0] in finished:
                    index = pending.popleft()
                    self._results[index] = finished[index]
                    if self._is_finished:
                        return

    @property
    def _has_hung(self) -> bool:
        return any(result.has_hung for result in self._results.values())

    @property
    def _is_finished(self) -> bool:
        """Whether it hung, has a counterexample, or fails with no trait that could be the cause."""
        failed = self._get_indices("fail")
        is_explained = any(
            self._cases[index].case.is_kernel_case or self._results[index].run.counterexample
            for index in failed
        )
        return self._has_hung or is_explained or (bool(failed) and not self._shared_traits)

    @property
    def _shared_traits(self) -> set[str]:
        traits = list(map(self._get_traits, self._get_indices("fail")))
        return set.intersection(*traits) if traits else set()

    def _select_control_cases(self) -> list[int]:
        """Return the quickest screened case without each trait, since "only" needs a pass there."""
        candidates = self._sort_screened_indices()[::-1]
        selected: list[int] = []
        for trait in sorted(self._shared_traits):
            controls = (*self._get_indices("pass"), *selected)
            if all(trait in self._get_traits(index) for index in controls):
                selected += [each for each in candidates if trait not in self._get_traits(each)][:1]
        return selected

    def _sort_screened_indices(self) -> list[int]:
        """Return the cases that have been screened only, with the lowest pilot ESS first."""
        ess_by_index = {
            index: result.screening.pilot_ess
            for index, result in self._results.items()
            if result.screening
        }
        return sorted(ess_by_index, key=ess_by_index.__getitem__)

    def _get_indices(self, verdict: str) -> list[int]:
        return [index for index, result in self._results.items() if result.run.verdict == verdict]

    def _get_traits(self, index: int) -> set[str]:
        solved = self._cases[index]
        model = solved.model
        return get_case_traits(solved.is_at_bound, model.observation_count, len(model.names))


def record_task_failure(failure: TaskFailure, case: Case, sampler_name: str) -> RunResult:
    """Return the run of a task that did not end, with its estimates so far if it saved any."""
    finding = failure.finding
    if not isinstance(checkpoint := failure.checkpoint, RunResult):
        result = RunResult.from_finding(case, sampler_name, finding)
        return replace(result, has_hung=failure.kind == "hangs")
    finding = replace(finding, reason=f"{finding.reason} {checkpoint.run.reason}")
    return replace(checkpoint, run=checkpoint.run.replace_finding(finding))
