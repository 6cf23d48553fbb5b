"""`bench`: samplers side by side in one process, interleaved and repeated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numba

from mcparity.api.load_report import load_report
from mcparity.core.errors import InputError
from mcparity.core.options import require_count, require_positive
from mcparity.execution.executor import SingleTaskRunner, open_serial_runner, run_in_process
from mcparity.execution.processes import TaskFailure
from mcparity.execution.progress import Progress
from mcparity.execution.references import solve_cases
from mcparity.execution.schedule import record_task_failure
from mcparity.inputs.cases import resolve_cases
from mcparity.inputs.local_modules import share_local_modules
from mcparity.inputs.samplers import resolve_samplers
from mcparity.io.report_directory import RECORD_FILE, ReportDirectory
from mcparity.models.model import Case
from mcparity.reporting.interrupts import InterruptHandler, restore_sigint_handler
from mcparity.reporting.provenance import format_command_line, get_versions
from mcparity.reporting.report import Benchmark
from mcparity.reporting.results import summarize_runs
from mcparity.samplers.registry import NATIVE_SAMPLERS
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.studies.readers.data_source import create_data_source
from mcparity.validation.bench.baseline import compare_with_baseline
from mcparity.validation.bench.ranking import describe_fastest_samplers
from mcparity.validation.bench.timing import BenchRun, Timing, compute_median, time_run
from mcparity.validation.records import Cause, Finding, Run
from mcparity.validation.runs.record import RunResult
from mcparity.validation.runs.rounds import RunKey, ValidationRounds
from mcparity.validation.settings import ValidationSettings, create_rng
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.thresholds import DEFAULT_TOLERANCE, LOOSE_TOLERANCE
from mcparity.validation.validator import check_sampler

DEFAULT_SAMPLERS = (*NATIVE_SAMPLERS, "nutpie", "pymc-nuts")
MAX_STRICT_SECONDS = 8.0  # A sampler that needs longer is checked at LOOSE_TOLERANCE.
DATA_SIZES = (20, 200, 2000)
DATA_SIZE_TARGET_ESS = 50_000


@dataclass
class _BenchEntry:
    """A sampler on a case: the run that gave its verdict, and its timings so far."""

    solved_case: SolvedCase
    sampler: SamplerAdapter
    run: Run
    tolerance: float
    baseline: BenchRun | None = None
    timings: list[Timing] = field(default_factory=list)
    rates_by_size: dict[int, float] = field(default_factory=dict)
    fault: Finding | None = None

    def measure_timing(
        self, run: SingleTaskRunner, case: Case | None, ess: float, seconds: float, *stream_key: Any
    ) -> Timing | None:
        """Time a run that aims at `ess` or `seconds`, on `case` or else on the validated case."""
        validated_run = self.run
        if validated_run.verdict != "pass" or self.fault:
            return None
        draws = validated_run.draws * min(
            ess / validated_run.ess, seconds / validated_run.cost.sampling_seconds
        )
        if self.baseline and self.baseline.timings and not case:
            draws = self.baseline.timings[0].draws
        marginals = None if case else self.solved_case.reference.marginals
        rng = create_rng(*stream_key)
        # A weighted sampler's verdict takes more chains, whose spread its ESS needs too.
        sampler = replace(
            self.sampler, traits=replace(self.sampler.traits, chains=validated_run.chains)
        )
        task = partial(time_run, case or self.solved_case.case, sampler, draws, rng, marginals)
        if isinstance(result := run(task), Timing):
            return result
        if not case:
            self.fault = result.finding if isinstance(result, TaskFailure) else result
        return None

    def build_record(self) -> BenchRun:
        run = self.run
        timings = [] if self.fault else self.timings
        return BenchRun.from_finding(
            self.solved_case.case,
            run.sampler,
            self.fault or Finding(Cause(run.cause), run.reason, run.advice),
            tolerance=self.tolerance,
            ess_per_second=compute_median(t.ess_per_second for t in timings),
            ess_per_gradient=compute_median(t.ess_per_gradient for t in timings),
            gradients_to_low_bias=compute_median(t.gradients_to_low_bias for t in timings),
            timings=timings,
            sizes=list(self.rates_by_size),
            rates_by_size=list(self.rates_by_size.values()),
        )


@restore_sigint_handler
@share_local_modules()
def bench(
    model: Any = None,
    sampler: Any = None,
    *,
    case: str | list[str] | None = None,
    data: Any = None,
    columns: Mapping[str, str] | None = None,
    recode: Mapping[str, float] | None = None,
    subject: object = None,
    ess: float = 1_000_000,
    seconds: float = 2.0,
    repeats: int = 3,
    baseline: str | Path | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    plots: bool = True,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Benchmark:
    """Validate each sampler, then time those that pass in interleaved runs.

    Parameters
    ----------
    model, sampler
        The posteriors, and the samplers to time on them: one SPEC or object, or a list.
    case
        The names of the cases to run.
    data, columns, recode, subject
        A data set, its column names, its value codes and the subject to select.
    ess, seconds
        Each timed run aims at `ess`, or at about `seconds` of sampling if that comes first.
    repeats
        The number of timed runs of each sampler on each case.
    baseline
        The directory of an earlier benchmark. A significant loss of ESS per call then fails.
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
    Benchmark
        The verdict and the timings of each sampler on each case.

    Raises
    ------
    InputError
        If an argument or an input file is invalid.
    """
    require_positive(ess=ess, seconds=seconds, timeout=timeout)
    command = format_command_line(["bench"], locals() | {"ess": int(ess)})
    require_count("The number of repeats", repeats, 1 if baseline is None else 2, 100)
    source = create_data_source(data, columns, subject, recode)
    cases = resolve_cases(model, case, source, default=("tutorial",))
    sampler_selection = resolve_samplers(sampler, DEFAULT_SAMPLERS, cases)
    priors = {item.label: list(item.model.format_description()) for item in cases}
    baseline_runs = {} if baseline is None else _load_baseline_runs(baseline, priors)
    inputs = list(source.files) if source else []
    if baseline:
        inputs.append(Path(baseline, RECORD_FILE))
    ReportDirectory.check_writable(out, inputs=inputs)

    entries: list[_BenchEntry] = []
    with (
        (interrupts := InterruptHandler()).guard_work(),
        Progress(progress) as progress_bars,
        open_serial_runner(is_isolated=sampler_selection.has_user_code, timeout=timeout) as run,
    ):
        resized_model_names = set()
        for bench_case in cases:
            first_index = len(entries)
            _add_verdicts(entries, bench_case, sampler_selection.samplers, seed, run, progress_bars)
            for entry in entries[first_index:]:
                entry.baseline = baseline_runs.get((bench_case.label, entry.sampler.name))
            schedule = [
                (repeat, entry) for repeat in range(repeats) for entry in entries[first_index:]
            ]
            for repeat, entry in progress_bars.track_items(f"{bench_case.label}: timing", schedule):
                if timing := entry.measure_timing(
                    run, None, ess, seconds, seed, bench_case.name, repeat
                ):
                    entry.timings.append(timing)
            if (
                plots
                and bench_case.create_resized
                and bench_case.model_name not in resized_model_names
            ):
                resized_model_names.add(bench_case.model_name)
                schedule = [(size, entry) for size in DATA_SIZES for entry in entries[first_index:]]
                for size, entry in progress_bars.track_items(
                    f"{bench_case.label}: data sizes", schedule
                ):
                    resized = bench_case.create_resized(size)
                    if timing := entry.measure_timing(
                        run, resized, DATA_SIZE_TARGET_ESS, seconds / 8, seed, size
                    ):
                        entry.rates_by_size[size] = timing.ess_per_second

    runs = [entry.build_record() for entry in entries]
    if baseline is not None:
        runs = [
            compare_with_baseline(run, entry.baseline)
            for run, entry in zip(runs, entries, strict=True)
        ]
    outcome = summarize_runs(runs, sampler_selection.optional_names, interrupts.is_interrupted)
    outcome["summary"] = " ".join([outcome["summary"], *describe_fastest_samplers(runs)])
    report = Benchmark(
        **outcome,
        seed=seed,
        cores=numba.config.NUMBA_NUM_THREADS,
        runs=runs,
        priors=priors,
        versions=get_versions(sampler_selection.samplers),
        command=command,
    )
    return interrupts.finalize_report(report, out, plots)


def _load_baseline_runs(
    directory: str | Path, priors: Mapping[str, list[str]]
) -> dict[tuple[str, str], BenchRun]:
    """Return the stored runs by case and sampler, for the cases whose `priors` are unchanged."""
    if not isinstance(stored := load_report(directory), Benchmark):
        raise InputError(f"{directory} holds a report of {stored.kind}. Give one that bench wrote.")
    matching_runs = [
        run for run in stored.runs if stored.priors.get(run.label) == priors.get(run.label)
    ]
    return {(run.label, run.sampler): run for run in matching_runs}


def _add_verdicts(
    entries: list[_BenchEntry],
    case: Case,
    samplers: list[SamplerAdapter],
    seed: int,
    run: SingleTaskRunner,
    progress_bars: Progress,
) -> None:
    """Append an entry for each validated sampler, even if Ctrl-C interrupts a later one."""
    rounds = ValidationRounds()
    tolerances = {}

    def iter_results(solved: dict[int, SolvedCase]) -> Iterator[tuple[RunKey, RunResult]]:
        for j, sampler in enumerate(progress_bars.track_items(f"{case.label}: verdicts", samplers)):
            outcome = run(partial(_validate_sampler, solved[0], sampler, seed))
            if isinstance(outcome, TaskFailure):
                outcome = record_task_failure(outcome, case, sampler.name), LOOSE_TOLERANCE
            result, tolerances[j] = outcome
            yield (0, j), result

    try:
        solve = partial(
            solve_cases, tolerance=DEFAULT_TOLERANCE, runner=run_in_process, progress=progress_bars
        )
        rounds.run_rounds([case], solve, iter_results)
    finally:
        for (_, j), result in rounds.results.items():
            entries.append(_BenchEntry(rounds.cases[0], samplers[j], result.run, tolerances[j]))


def _validate_sampler(
    solved: SolvedCase, sampler: SamplerAdapter, seed: int
) -> tuple[RunResult, float]:
    """Validate at the loose tolerance, then at the default one if that is fast enough."""
    loose_result = check_sampler(solved, sampler, ValidationSettings(LOOSE_TOLERANCE, seed))
    strict_settings = ValidationSettings(DEFAULT_TOLERANCE, seed)
    if (
        loose_result.run.verdict == "pass"
        and strict_settings.required_ess / loose_result.run.ess_per_second < MAX_STRICT_SECONDS
    ):
        result = check_sampler(solved, sampler, strict_settings)
        if (
            result.run.verdict in ("fail", "pass")
            or result.missed_modes
            or result.needs_longer_reference
        ):
            return result, DEFAULT_TOLERANCE
    return loose_result, LOOSE_TOLERANCE
