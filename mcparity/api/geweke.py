"""`geweke`: the joint-distribution test of a kernel, such as a Gibbs sweep."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mcparity.core.limits import MAX_SIMULATIONS
from mcparity.core.options import require_count
from mcparity.execution.executor import Executor, iter_in_order
from mcparity.execution.processes import TaskFailure
from mcparity.execution.progress import Progress
from mcparity.inputs.kernels import load_kernel
from mcparity.io.report_directory import ReportDirectory
from mcparity.reporting.interrupts import InterruptHandler, restore_sigint_handler
from mcparity.reporting.provenance import format_command_line, get_versions
from mcparity.reporting.report import Geweke
from mcparity.reporting.results import summarize_outcome
from mcparity.validation.geweke.contrasts import ContrastTotals
from mcparity.validation.geweke.defaults import DEFAULT_REPLICATES, MIN_REPLICATES
from mcparity.validation.geweke.discrepancies import FALSE_ALARM_RATE
from mcparity.validation.geweke.plan import BATCH_SIZE, GewekePlan, create_plan, run_batch
from mcparity.validation.geweke.probes import check_data_coverage, find_frozen_parameters
from mcparity.validation.geweke.replicates import GewekeFunctions
from mcparity.validation.geweke.verdict import GewekeOutcome, GewekeTasks, run_rounds
from mcparity.validation.records import Cause, Finding
from mcparity.validation.settings import create_rng


@restore_sigint_handler
def geweke(
    draw_prior: Callable[..., Any] | str | Path,
    draw_data: Callable[..., Any] | None = None,
    step: Callable[..., Any] | None = None,
    statistics: Callable[..., Any] | None = None,
    seed: int = 0,
    *,
    replicates: int = DEFAULT_REPLICATES,
    out: str | Path | None = None,
    plots: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Geweke:
    """Test whether `step(parameters, data, rng)` leaves every posterior of a model invariant.

    Parameters
    ----------
    draw_prior
        `draw_prior(rng)` returns a dict of parameters. Or the path of a file that defines all the
        functions, as `FILE.py`, or as `FILE.py[key=value]` to pass options to `step`.
    draw_data
        `draw_data(parameters, rng)` returns data of any type.
    step
        Returns the next parameters. A generator function yields successive ones.
    statistics
        `statistics(parameters, data)` returns a dict of additional statistics to compare.
    seed
        The random seed.
    replicates
        The number of replicates that a pass requires.
    out
        The report directory. With None, no file is written.
    plots
        Whether the written report includes figures.
    workers
        The number of local worker processes. By default, it depends on the workload.
    scheduler
        The address of a Dask scheduler to run on.
    timeout
        The time limit in seconds for each task.
    progress
        True shows progress bars in a terminal or notebook, None logs the progress of long jobs
        only, and False prints nothing.

    Returns
    -------
    Geweke
        The report. docs/gibbs.md has the method.

    Raises
    ------
    InputError
        If an argument is invalid, or a function is missing or has the wrong signature.
    """
    require_count("replicates", replicates, MIN_REPLICATES, MAX_SIMULATIONS)
    create_rng(seed)
    executor = Executor(workers, scheduler, timeout)
    is_file = isinstance(draw_prior, str | Path)
    functions = load_kernel(draw_prior, draw_data, step, statistics)
    ReportDirectory.check_writable(out)
    outcome = GewekeOutcome(Finding(Cause.TOO_FEW_SIMULATIONS, "No replicate was made."))
    interrupt_handler = InterruptHandler()
    with (
        interrupt_handler.guard_work(),
        Progress(progress) as display,
        executor.open_runner(prefer_workers=is_file) as runner,
    ):

        def run_sequentially[T](
            jobs: Sequence[Callable[[GewekeFunctions], T]],
        ) -> Iterator[T | Finding]:
            """Pass `functions` from job to job, so that a generator that they hold advances."""
            nonlocal functions
            for job in jobs:
                ((_, result),) = runner([partial(_run_with_functions, job, functions)], timeout)
                if isinstance(result, TaskFailure):
                    yield result.finding
                else:
                    value, functions = result
                    yield value

        def run_batches(plan: GewekePlan, indices: range) -> Iterator[ContrastTotals | Finding]:
            jobs = [partial(run_batch, plan=plan, seed=seed, index=index) for index in indices]
            name = f"Batches, to {indices.stop * BATCH_SIZE:,} replicates"
            if not plan.is_reproducible:
                return display.track_items(name, run_sequentially(jobs), len(jobs))
            tasks = [partial(job, functions) for job in jobs]
            results = iter_in_order(display.track_items(name, runner(tasks, timeout), len(tasks)))
            return (each.finding if isinstance(each, TaskFailure) else each for each in results)

        def run_job[T](name: str, job: Callable[..., T], **arguments: Any) -> T | Finding:
            results = run_sequentially([partial(job, seed=seed, **arguments)])
            (result,) = display.track_items(name, results, 1)
            return result

        plan = run_job("Pilot", create_plan)
        if isinstance(plan, Finding):
            outcome = GewekeOutcome(plan)
        else:
            tasks = GewekeTasks(
                partial(run_batches, plan),
                lambda columns: run_job(
                    "Unmoved values", find_frozen_parameters, plan=plan, columns=columns
                ),
                lambda: _downgrade_failure(
                    run_job("Use of the data", check_data_coverage, plan=plan)
                ),
            )
            # After an interrupt, `outcome` holds the last completed round.
            for outcome in run_rounds(plan, replicates, tasks):  # noqa: B007
                pass

    kernel = draw_prior if is_file else functions.step
    report = Geweke(
        **summarize_outcome(outcome, interrupt_handler.is_interrupted),
        false_alarm_rate=FALSE_ALARM_RATE,
        seed=seed,
        versions=get_versions([]),
        command=format_command_line(["geweke", kernel], {"replicates": replicates, "seed": seed}),
    )
    return interrupt_handler.finalize_report(report, out, plots)


def _downgrade_failure(finding: Finding | None) -> Finding | None:
    """Convert a crash or timeout of the data probe to `Cause.NOT_COMPARED`.

    The probe's data may be impossible for its parameters, so neither proves a fault.
    """
    if finding is None or finding.cause not in (Cause.CRASHED, Cause.TIMEOUT):
        return finding
    reason = f"Nothing differs, but a run of the step on altered data did not end. {finding.reason}"
    advice = "Give `statistics`, such as the log-likelihood, which make that run unnecessary."
    return Finding(Cause.NOT_COMPARED, reason, advice)


def _run_with_functions[T](
    job: Callable[[GewekeFunctions], T], functions: GewekeFunctions
) -> tuple[T, GewekeFunctions]:
    return job(functions), functions
