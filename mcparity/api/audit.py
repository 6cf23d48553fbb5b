"""`audit`: an exact test of a sampler's transitions, which points to the faulty line."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from mcparity.core.errors import InputError
from mcparity.execution.executor import Executor, TaskRunner, iter_in_order
from mcparity.execution.processes import TaskFailure
from mcparity.execution.progress import Progress
from mcparity.inputs.cases import resolve_cases
from mcparity.inputs.local_modules import share_local_modules
from mcparity.inputs.samplers import resolve_samplers
from mcparity.io.report_directory import ReportDirectory
from mcparity.models.catalog import FAMILIES
from mcparity.models.model import Case
from mcparity.reporting.interrupts import InterruptHandler, restore_sigint_handler
from mcparity.reporting.provenance import format_command_line, get_versions
from mcparity.reporting.report import Audit
from mcparity.reporting.results import summarize_runs
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation.audit.runs import AuditRun, run_audit
from mcparity.validation.records import Cause
from mcparity.validation.settings import create_rng

# A posterior against a bound; one with every kind of bound, in five dimensions; a narrow one.
DEFAULT_CASES = (("normal", "edge"), ("skewed", None), ("normal", "large"))


@restore_sigint_handler
@share_local_modules()
def audit(
    sampler: Any,
    model: Any = None,
    *,
    case: str | list[str] | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    plots: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Audit:
    """Measure a sampler's transitions, and return a counterexample to detailed balance if any.

    It needs no reference. A sampler's remaining cases are left out once it has failed.

    Parameters
    ----------
    sampler
        A plain or Numba function `f(target, start, steps, rng)`, its SPEC, or a list of them.
    model, case
        As for `validate`. By default, three small posteriors with bounds, skew and a narrow peak.
    seed
        The random seed.
    out
        The report directory. With None, no file is written.
    plots
        Whether the written report includes figures.
    workers
        The number of local worker processes. By default, it runs in this process.
    scheduler
        The address of a Dask scheduler to run on.
    timeout
        The time limit of each run, in seconds.
    progress
        True shows progress bars in a terminal or notebook, None logs the progress of long jobs
        only, and False prints nothing.

    Returns
    -------
    Audit
        The report, with one run for each sampler and case. docs/audit.md has the method.

    Raises
    ------
    InputError
        If an argument is invalid.
    """
    command = format_command_line(["audit"], locals())
    if sampler is None:
        raise InputError("The audit needs a sampler. Give --sampler file.py:function.")
    create_rng(seed)
    executor = Executor(workers, scheduler, timeout)
    cases = _resolve_audit_cases(model, case)
    selection = resolve_samplers(sampler)
    ReportDirectory.check_writable(out)
    runs: list[AuditRun] = []
    interrupt_handler = InterruptHandler()
    with (
        interrupt_handler.guard_work(),
        Progress(progress) as display,
        executor.open_runner(prefer_workers=False) as runner,
    ):
        for adapter in selection.samplers:
            results = _iter_runs(adapter, cases, seed, runner, timeout)
            for run in display.track_items("Cases", results, len(cases)):
                runs.append(run)  # One by one, so that Ctrl-C keeps the finished runs.

    report = Audit(
        **summarize_runs(runs, selection.optional_names, interrupt_handler.is_interrupted),
        seed=seed,
        runs=runs,
        priors={case.label: list(case.model.format_description()) for case in cases},
        versions=get_versions(selection.samplers),
        command=command,
    )
    return interrupt_handler.finalize_report(report, out, plots)


def _resolve_audit_cases(model: Any, case: str | list[str] | None) -> list[Case]:
    if model is None and case is None:
        return [each for default in DEFAULT_CASES for each in resolve_cases(*default)]
    return resolve_cases(list(FAMILIES) if model is None else model, case)


def _iter_runs(
    sampler: SamplerAdapter,
    cases: Sequence[Case],
    seed: int,
    runner: TaskRunner,
    timeout: float | None,
) -> Iterator[AuditRun]:
    """Yield runs in the order of `cases`, up to the first that fails or hangs."""
    tasks = [partial(run_audit, case, sampler, seed) for case in cases]
    with closing(runner(tasks, timeout)) as results:
        for case, result in zip(cases, iter_in_order(results), strict=True):
            if isinstance(result, TaskFailure):
                result = AuditRun.from_finding(case, sampler.name, result.finding)
            yield result
            if result.verdict == "fail" or result.cause == Cause.TIMEOUT:
                return
