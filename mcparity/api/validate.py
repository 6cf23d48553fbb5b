"""`validate`: check samplers, or draws made elsewhere, against a reference."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mcparity.core.draws import Draws
from mcparity.core.errors import InputError
from mcparity.core.names import create_slug, deduplicate_names
from mcparity.execution.executor import Executor, run_in_process
from mcparity.execution.progress import Progress
from mcparity.execution.references import solve_cases
from mcparity.execution.schedule import ValidationSchedule
from mcparity.inputs.cases import resolve_cases, resolve_single_case
from mcparity.inputs.local_modules import share_local_modules
from mcparity.inputs.samplers import resolve_samplers
from mcparity.inputs.specs import convert_to_list
from mcparity.io.cache import get_default_entry_path
from mcparity.io.draws.reader import list_input_files, read_draws, read_one_run
from mcparity.io.draws.selection import DrawSelection, select_draws, select_reference_draws
from mcparity.io.report_directory import ReportDirectory
from mcparity.models.adapters.plain_density import DensityModel
from mcparity.models.model import Model
from mcparity.models.protocols import CompilesPymc, get_parameter_names
from mcparity.reporting.interrupts import InterruptHandler, restore_sigint_handler
from mcparity.reporting.provenance import format_command_line, get_versions
from mcparity.reporting.report import Validation
from mcparity.reporting.results import summarize_runs
from mcparity.samplers.registry import NATIVE_SAMPLERS
from mcparity.studies.readers.data_source import create_data_source
from mcparity.validation.messages.diagnosis import describe_untested_samplers, diagnose_failures
from mcparity.validation.runs.companion import check_companion, record_case
from mcparity.validation.runs.record import RunResult
from mcparity.validation.runs.rounds import RunKey, ValidationRounds
from mcparity.validation.settings import ValidationSettings
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.thresholds import DEFAULT_TOLERANCE
from mcparity.validation.validator import check_file

MAX_IN_PROCESS_RUNS = 9  # This many hand-rolled runs take less time than starting workers does.


@restore_sigint_handler
@share_local_modules()
def validate(
    model: Any = None,
    sampler: Any = None,
    *,
    case: str | list[str] | None = None,
    data: Any = None,
    columns: Mapping[str, str] | None = None,
    recode: Mapping[str, float] | None = None,
    subject: object = None,
    draws: Any = None,
    reference: Any = None,
    rename: Mapping[str, str] | None = None,
    burn_in: int = 0,
    ignore: str | list[str] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    max_draws: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    plots: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Validation:
    """Check each sampler on each case of each model, and return the verdicts.

    `model`, `sampler`, `case` and `draws` each take one item or a list, of SPECs or objects.
    With none, the hand-rolled samplers run on every default case. docs/reference.md has details.

    Parameters
    ----------
    model, sampler
        The posteriors, and the samplers to check on them.
    case
        The names of the cases to run.
    data, columns, recode, subject
        A data set, its column names, its value codes and the subject to select.
    draws
        Draws made elsewhere, to check against the reference.
    reference
        Draws to use as the reference.
    rename, burn_in, ignore
        The column renames, the number of leading draws to drop and the names to exclude. They
        apply to `draws`, or to `reference` if there are no `draws`.
    tolerance
        The largest accepted difference, in posterior sds.
    max_draws
        The draw budget of each run, over all chains.
    workers, scheduler
        The number of worker processes, or the address of a Dask scheduler.
    seed
        The seed of all random streams.
    out
        The report directory. No files are written if it is None.
    plots, progress
        Whether to draw figures, and whether to show progress bars.
    timeout
        The time limit of each run, in seconds.

    Returns
    -------
    Validation
        The overall verdict and the record of each run.

    Raises
    ------
    InputError
        If an argument or an input file is invalid.
    """
    command = format_command_line(["validate"], locals() | {"burn_in": burn_in or None})
    settings = ValidationSettings(tolerance, seed, max_draws)
    executor = Executor(workers, scheduler, timeout)
    selection = DrawSelection(rename or {}, burn_in, convert_to_list(ignore))
    source = create_data_source(data, columns, subject, recode)
    files = convert_to_list(draws)
    if not files and reference is None and selection != DrawSelection():
        raise InputError(
            "--rename, --burn-in and --ignore apply to draws made elsewhere. Give --draws."
        )
    if files or reference is not None:
        cases = [resolve_single_case(model, case, source)]
    else:
        cases = resolve_cases(model, case, source)
    sampler_selection = resolve_samplers(sampler, () if files else NATIVE_SAMPLERS, cases)
    # If both `draws` and `reference` are given, `selection` applies only to `draws`.
    user_reference = _read_user_reference(
        reference, cases[0].model, DrawSelection() if files else selection
    )
    draw_sources = read_draws(files, get_parameter_names(cases[0].model)) if files else []
    ReportDirectory.check_writable(
        out,
        inputs=[
            *list_input_files([*files, *convert_to_list(reference)]),
            *(source.files if source else ()),
        ],
    )

    # Looking a model up in the cache is quick, unless it has to be compiled first.
    precompiled_models = [
        item.model for item in cases if not isinstance(item.model, CompilesPymc | DensityModel)
    ]
    has_many_uncached = (
        sum(not get_default_entry_path(item).exists() for item in precompiled_models) > 1
    )
    run_count = len(cases) * len(sampler_selection.samplers)
    has_many_runs = run_count > (MAX_IN_PROCESS_RUNS if sampler_selection.are_hand_rolled else 1)
    # Only a parent process can terminate compiled code that hangs.
    needs_isolation = sampler_selection.has_user_code or any(
        adapter.is_compiled for adapter in sampler_selection.samplers
    )
    prefer_workers = needs_isolation or has_many_uncached or has_many_runs
    is_slow_to_solve = has_many_uncached or len(precompiled_models) < len(cases)
    is_default_workload = (
        sampler_selection.are_hand_rolled
        and settings == ValidationSettings(seed=seed)
        and source is None
    )
    rounds = ValidationRounds()
    with (
        (interrupts := InterruptHandler()).guard_work(),
        Progress(progress) as progress_bars,
        executor.open_runner(
            prefer_workers=prefer_workers,
            has_short_tasks=is_default_workload and not is_slow_to_solve,
            task_count=run_count,
        ) as run,
    ):
        stops_early = model is None and case is None
        schedule = ValidationSchedule(
            sampler_selection.samplers, settings, stops_early, run, timeout, progress_bars
        )

        def iter_results(solved_cases: dict[int, SolvedCase]) -> Iterator[tuple[RunKey, RunResult]]:
            yield from schedule.iter_results(solved_cases)
            for j, draw_source in enumerate(draw_sources, len(sampler_selection.samplers)):
                file = select_draws(
                    draw_source,
                    solved_cases[0].model,
                    solved_cases[0].reference.marginals,
                    selection,
                )
                yield (0, j), check_file(solved_cases[0], file, settings)

        reference_runner = run if scheduler or is_slow_to_solve else run_in_process
        solve = partial(
            solve_cases,
            tolerance=tolerance,
            runner=reference_runner,
            progress=progress_bars,
            user_reference=user_reference,
        )
        rounds.run_rounds(cases, solve, iter_results)

    results = list(rounds.results.values())
    named_results = _assign_file_names([*results, *map(check_companion, rounds.cases)])
    runs = [result.run for result in named_results[: len(results)]]
    records = [
        record_case(c, r.run) for c, r in zip(rounds.cases, named_results[len(runs) :], strict=True)
    ]
    coverage_gaps = describe_untested_samplers(runs, records, sampler_selection.optional_names)
    report = Validation(
        **summarize_runs(
            runs, sampler_selection.optional_names, interrupts.is_interrupted, coverage_gaps
        ),
        seed=seed,
        tolerance=tolerance,
        runs=runs,
        cases=records,
        diagnoses=diagnose_failures(runs, records),
        versions=get_versions(sampler_selection.samplers),
        command=command,
    )
    report.stored_draws = {
        result.run.draws_file: result.draws for result in named_results if result.draws
    }
    return interrupts.finalize_report(report, out, plots)


def _read_user_reference(
    reference: Any, model: Model, selection: DrawSelection
) -> tuple[Draws, str] | None:
    if reference is None:
        return None
    run = read_one_run(convert_to_list(reference), "The reference", get_parameter_names(model))
    return select_reference_draws(run, model, selection), run.name


def _assign_file_names(results: list[RunResult]) -> list[RunResult]:
    """Assign a unique `draws_file` to each result that has draws."""
    names = deduplicate_names(create_slug(r.run.model, r.run.case, r.run.sampler) for r in results)
    return [
        result.update_run(draws_file=f"draws/{create_slug(name)}.nc") if result.draws else result
        for result, name in zip(results, names, strict=True)
    ]
