"""`fit`: every subject of a data set, alone or as a group, into one tidy table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcparity.core.errors import InputError, create_unknown_error
from mcparity.core.limits import MAX_RANKED_OBSERVATIONS, MAX_ROWS
from mcparity.core.options import require_count
from mcparity.execution.executor import Executor
from mcparity.execution.progress import Progress
from mcparity.inputs.fits import (
    SamplingOptions,
    describe_inherited_options,
    resolve_methods,
    resolve_models,
)
from mcparity.inputs.samplers import is_user_spec
from mcparity.inputs.starts import Starts
from mcparity.io.paths import get_source_paths
from mcparity.io.report_directory import ReportDirectory
from mcparity.reporting.interrupts import InterruptHandler, restore_sigint_handler
from mcparity.reporting.provenance import format_command_line, get_versions
from mcparity.reporting.report import COMPARISON_FILE, FIT_FILES, Fit
from mcparity.reporting.results import INTERRUPTED_MESSAGE
from mcparity.studies.fitting.findings import FitAccumulator
from mcparity.studies.fitting.study import Fitter, StudyModel
from mcparity.studies.fitting.true_parameters import read_true_values
from mcparity.studies.readers.data_source import DataSource
from mcparity.validation.settings import create_rng


@restore_sigint_handler
def fit(
    model: str,
    data: Any,
    *,
    method: str | Sequence[str] | None = None,
    group: bool = False,
    against: str | Sequence[str] | None = None,
    sampler: Any = None,
    columns: Mapping[str, str] | None = None,
    recode: Mapping[str, float] | None = None,
    where: Mapping[str, Any] | None = None,
    subject: object = None,
    first: int | None = None,
    chains: int | None = None,
    steps: int | None = None,
    burn_in: int | None = None,
    starts: Starts = None,
    truth: Mapping[str, float] | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    plots: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a model to each subject by MLE, MAP and MCMC, or to all subjects as a group.

    docs/fitting.md and docs/groups.md have the details.

    Parameters
    ----------
    model
        The SPEC of `normal` or `bandit`.
    data
        A file, a directory, a glob pattern, a list of those, a DataFrame, a dict of columns, a
        list of records, or one array of measurements.
    method
        One or more of "mle", "map" and "mcmc". The default is all three, or "mcmc" for a group.
    group
        Whether to fit one hierarchical model to all subjects.
    against
        The SPECs of rival models, which are ranked with `model` by LOO. Each inherits the options
        of `model` that it does not set.
    sampler
        A sampler SPEC or object. The default is `independence`, or `hmc` for a group.
    columns
        A mapping from each role, such as `choice`, to the name of its column in `data`.
    recode
        A mapping from labels in `data` to numbers.
    where
        A mapping from column names to a value, or a list of values. Only matching rows are used.
    subject
        The only subject of `data` to use.
    first
        The number of initial observations of each subject to use. The default is all.
    chains
        The number of chains.
    steps
        The number of steps per chain. By default, MCMC runs until it has converged.
    burn_in
        The number of initial steps to discard from each chain. The default is a tenth.
    starts
        One initial point for all chains, or one per chain. It does not apply to rival models.
    truth
        True parameter values by name, for the table and the figures.
    seed
        The random seed.
    out
        The report directory. With None, no file is written.
    plots
        Whether the written report includes figures.
    workers
        The number of local worker processes. By default, it depends on the workload.
    scheduler
        The address of a Dask scheduler to run on.
    timeout
        The time limit in seconds for each subject or group.
    progress
        True shows progress bars in a terminal or notebook, None logs the progress of long jobs
        only, and False prints nothing.

    Returns
    -------
    Fit
        The report, with the table of estimates.

    Raises
    ------
    InputError
        If an argument is invalid, or `data` cannot be read.
    """
    options = locals() | {"model": None, "data": None}
    command = format_command_line(["fit", model, *(get_source_paths(data) or [data])], options)
    family, options_by_spec = resolve_models(model, against, group)
    is_group = family.is_group(options_by_spec[model])
    methods = resolve_methods(method, is_group, has_rivals=len(options_by_spec) > 1)
    for name in truth or ():
        if name not in family.parameters:
            raise create_unknown_error("parameter", name, family.parameters)
    if first is not None:
        require_count("--first", first, 1, MAX_ROWS)
    sampling = SamplingOptions(sampler, chains, steps, burn_in, starts)
    create_rng(seed)
    executor = Executor(workers, scheduler, timeout)
    source = DataSource(data, columns or {}, subject, recode or {}, where or {})
    table, subjects = source.read_subjects(family, options_by_spec[model])
    true_values = read_true_values(table, subjects, family.parameters, truth or {})
    del table

    observations = {label: rows[:first] for label, rows in subjects.data.items()}
    main_model, *rivals = (
        StudyModel.from_data(spec, family, model_options, observations)
        for spec, model_options in options_by_spec.items()
    )
    output_files: list[str] = list(FIT_FILES)
    if rivals:
        _check_ranking_limit(max(map(len, observations.values())))
        output_files.append(COMPARISON_FILE)
    plan = None
    samplers = []
    if "mcmc" in methods:
        plan = sampling.create_plan(main_model)
        samplers.append(plan.sampler)
    rival_plans = [replace(sampling, starts=None).create_plan(rival) for rival in rivals]
    ReportDirectory.check_writable(out, output_files, source.files)

    notes = [*subjects.notes, *describe_inherited_options(options_by_spec)]
    results = FitAccumulator(main_model, list(observations), notes)
    interrupt_handler = InterruptHandler()
    with interrupt_handler.guard_work(), Progress(progress) as display:
        has_user_code = bool(plan) and is_user_spec(sampler)
        fitter = Fitter(methods, plan, true_values, seed, executor, has_user_code, display)
        results.run_fits(fitter, rivals, rival_plans)

    is_interrupted = interrupt_handler.is_interrupted
    summary = results.summary
    if is_interrupted:
        summary = f"{INTERRUPTED_MESSAGE} {summary}"
    report = Fit(
        verdict="pass" if results.is_reliable and not is_interrupted else "inconclusive",
        summary=summary,
        interrupted=is_interrupted,
        seed=seed,
        model=model,
        sampler=plan.sampler.name if plan else "",
        **results.build_report_fields(),
        versions=get_versions(samplers),
        command=command,
    )
    report.fitted_subjects = results.fitted_subjects
    report.group_draws = results.group_draws
    return interrupt_handler.finalize_report(report, out, plots)


def _check_ranking_limit(max_observation_count: int) -> None:
    if max_observation_count > MAX_RANKED_OBSERVATIONS:
        raise InputError(
            f"A subject has {max_observation_count:,} observations, and --against takes up to "
            f"{MAX_RANKED_OBSERVATIONS:,}. Pass --first N."
        )
