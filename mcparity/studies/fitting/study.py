"""A model applied to all subjects of a study, and the tasks that fit it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mcparity.core.errors import InputError, format_exception
from mcparity.core.limits import MAX_GROUP_PARAMETERS
from mcparity.core.options import Options
from mcparity.execution.executor import Executor
from mcparity.execution.processes import TaskFailure, run_task
from mcparity.execution.progress import Progress
from mcparity.models.family import ModelFamily
from mcparity.models.group.model import GroupModel
from mcparity.models.group.population import GROUP_LABEL
from mcparity.models.protocols import Fittable
from mcparity.studies.fitting.group.estimates import fit_group
from mcparity.studies.fitting.mcmc import McmcPlan
from mcparity.studies.fitting.result import Estimate, SubjectFit
from mcparity.studies.fitting.subject import Subject, fit_subject

MAX_IN_PROCESS_SUBJECTS = 100  # Fitting this many is faster than starting worker processes.


@dataclass(frozen=True)
class StudyModel:
    """The models of a study's subjects, with the group model if they are fitted jointly."""

    name: str  # As the user specified it.
    subjects: Mapping[str, Fittable]
    group: GroupModel | None = None
    # The error message for each subject whose model could not be built.
    rejection_reasons: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_data(
        cls, name: str, family: ModelFamily[Any], options: Options, data: Mapping[str, Any]
    ) -> "StudyModel":
        """Build the models of `family` for `data`, which maps subject labels to data sets."""
        if family.is_group(options):
            if GROUP_LABEL in data:
                raise InputError(
                    f'A subject is called "{GROUP_LABEL}", as the group\'s rows are. Rename it.'
                )
            group = family.build_group(data, options)
            if len(group.names) > MAX_GROUP_PARAMETERS:
                raise InputError(
                    f"This group has {len(group.names):,} parameters, over the limit of "
                    f"{MAX_GROUP_PARAMETERS:,}. Fit a sample of the subjects, or each one alone."
                )
            return cls(name, group.subjects, group)
        models = {}
        rejection_reasons = {}
        for label, subject_data in data.items():
            try:
                models[label] = family.build_model(subject_data, options)
            except InputError as error:
                if len(data) == 1:
                    raise
                last_reason = str(error)
                rejection_reasons[label] = last_reason
        if not models:
            raise InputError(f"No subject could be fitted. The last subject's error: {last_reason}")
        return cls(name, models, None, rejection_reasons)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The parameter names of a single subject's model."""
        return next(iter(self.subjects.values())).names

    def format_priors(self, subject: str) -> str:
        """Describe the priors of the group, or else of `subject`. Empty if it has no model."""
        model = self.group or self.subjects.get(subject)
        if not model:
            return ""
        return "; ".join(model.format_description())


@dataclass(frozen=True)
class Fitter:
    """The settings of a fit. Its methods yield each subject's label and fit on completion."""

    methods: tuple[str, ...]
    plan: McmcPlan | None  # None unless `methods` includes "mcmc".
    truths: Mapping[str, Mapping[str, float]]
    seed: int
    executor: Executor
    is_user_code: bool  # Whether the sampler is user code, which runs in a worker process.
    progress: Progress

    def fit_model(
        self, model: StudyModel, figure_count: int = 0
    ) -> Iterator[tuple[str, SubjectFit]]:
        """Fit `model` as a group if it is one, or else as `fit_subjects` does."""
        if model.group:
            return self._fit_group(model, model.group)
        return self.fit_subjects(model, figure_count)

    def fit_subjects(
        self, model: StudyModel, figure_count: int = 0
    ) -> Iterator[tuple[str, SubjectFit]]:
        """Fit each subject separately. The first `figure_count` subjects get plot data."""
        for label, reason in model.rejection_reasons.items():
            yield label, self._create_failed_fit(model, label, reason)
        labels = list(model.subjects)
        tasks = []
        for index, label in enumerate(labels):
            subject = Subject(label, model.subjects[label], self.truths.get(label, {}))
            include_plot_data = index < figure_count
            task = partial(
                fit_subject, subject, self.methods, self.plan, self.seed, include_plot_data
            )
            tasks.append(partial(_catch_errors, task))
        has_short_tasks = not self.plan or self.plan.sampler.is_native
        max_in_process_tasks = MAX_IN_PROCESS_SUBJECTS if has_short_tasks else 1
        prefer_workers = self.is_user_code or len(tasks) > max_in_process_tasks
        with self.executor.open_runner(
            prefer_workers=prefer_workers, has_short_tasks=has_short_tasks
        ) as run_tasks:
            for index, result in self.progress.track_items(
                "Subjects", run_tasks(tasks, self.executor.timeout), len(tasks)
            ):
                label = labels[index]
                if isinstance(result, TaskFailure):
                    yield label, self._create_failed_fit(model, label, result.reason)
                elif isinstance(result, str):
                    yield label, self._create_failed_fit(model, label, result)
                else:
                    yield label, result

    def _fit_group(self, model: StudyModel, group: GroupModel) -> Iterator[tuple[str, SubjectFit]]:
        """Fit `group` as a single task.

        It runs on threads in this process, unless user code, a timeout or a scheduler requires
        a worker process.
        """
        task = partial(fit_group, group, self.truths, self.methods, self.plan, self.seed)
        result: dict[str, SubjectFit] | str | TaskFailure
        if self.is_user_code or self.executor.timeout or self.executor.scheduler:
            with self.executor.open_runner(prefer_workers=True) as run_tasks:
                results = run_tasks([partial(_catch_errors, task)], self.executor.timeout)
                ((_, result),) = self.progress.track_items("Group", results, 1)
        else:
            result = run_task(partial(_catch_errors, partial(task, self.progress)))
        if isinstance(result, dict):
            yield from result.items()
        elif isinstance(result, str):
            yield GROUP_LABEL, self._create_failed_fit(model, GROUP_LABEL, result)
        else:
            yield GROUP_LABEL, self._create_failed_fit(model, GROUP_LABEL, result.reason)

    def _create_failed_fit(self, model: StudyModel, label: str, reason: str) -> SubjectFit:
        note = f"Not fitted. {reason}"
        rows = [
            Estimate(label, method, name, note=note)
            for method in self.methods
            for name in model.parameter_names
        ]
        return SubjectFit(rows, [note], is_reliable=False)


def _catch_errors[T](task: Callable[[], T]) -> T | str:
    """Return the result of `task` or its error message, so one failure does not abort a study."""
    try:
        return task()
    except InputError as error:
        return str(error)
    except Exception as error:
        return f"{format_exception(error)}."
