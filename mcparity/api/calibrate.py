"""`calibrate`: simulation-based calibration of samplers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from mcparity.core.limits import MAX_SIMULATIONS
from mcparity.core.options import require_count
from mcparity.execution.executor import Executor, TaskRunner
from mcparity.execution.processes import TaskFailure
from mcparity.execution.progress import Progress
from mcparity.inputs.cases import resolve_cases
from mcparity.inputs.local_modules import share_local_modules
from mcparity.inputs.samplers import resolve_samplers
from mcparity.inputs.specs import convert_to_list
from mcparity.io.report_directory import ReportDirectory
from mcparity.models.model import Case
from mcparity.models.protocols import Generative
from mcparity.reporting.interrupts import InterruptHandler, restore_sigint_handler
from mcparity.reporting.provenance import format_command_line, get_versions
from mcparity.reporting.report import Calibration
from mcparity.reporting.results import summarize_runs
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation.calibration.behaviour import SamplerBehaviour, observe_behaviour
from mcparity.validation.calibration.ranks import RankBatch, resimulate_case, simulate_ranks
from mcparity.validation.calibration.verdict import CalibrationRun, evaluate_ranks
from mcparity.validation.records import Cause, Finding
from mcparity.validation.settings import create_rng
from mcparity.validation.thresholds import CALIBRATION_WARMUP, FALSE_ALARM_RATE

# A missing Jacobian is undetectable with the tutorials' data, but detectable with tiny data sets.
DEFAULT_CASES = ("tutorial", "tiny")
SIMULATIONS_PER_BATCH = 50
# With hand-rolled samplers, up to this many simulations are faster without worker processes.
MAX_IN_PROCESS_SIMULATIONS = 1000


@restore_sigint_handler
@share_local_modules()
def calibrate(
    model: Any = None,
    sampler: Any = None,
    *,
    case: str | list[str] | None = None,
    simulations: int = 1000,
    seed: int = 0,
    out: str | Path | None = None,
    plots: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Calibration:
    """Rank true parameters among each sampler's draws, on data simulated from a case's priors.

    Parameters
    ----------
    model
        A model, a list of models, or "all", as for `validate`. Each must support simulation.
    sampler
        A sampler, a list of samplers, or "all", as for `validate`.
    case
        The names of the cases. The default is `tutorial` and `tiny`.
    simulations
        The number of simulated data sets for each pair of a case and a sampler.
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
        The time limit in seconds for each batch of 50 simulations.
    progress
        True shows progress bars in a terminal or notebook, None logs the progress of long jobs
        only, and False prints nothing.

    Returns
    -------
    Calibration
        The report, with one run for each pair of a case and a sampler.

    Raises
    ------
    InputError
        If an argument is invalid, or a model cannot simulate data.
    """
    command = format_command_line(["calibrate"], locals())
    require_count("The number of simulations", simulations, 2, MAX_SIMULATIONS)
    executor = Executor(workers, scheduler, timeout)
    cases = resolve_cases(model, case, default=DEFAULT_CASES)
    selection = resolve_samplers(sampler, cases=cases)
    if "all" in convert_to_list(model):
        cases = [candidate for candidate in cases if isinstance(candidate.model, Generative)]
    for resolved_case in cases:
        # Reject a model that cannot be simulated before any task starts.
        resimulate_case(resolved_case, create_rng(seed))
    ReportDirectory.check_writable(out)

    pairs = list(product(cases, selection.samplers))
    in_process_limit = SIMULATIONS_PER_BATCH
    if selection.are_hand_rolled:
        in_process_limit = MAX_IN_PROCESS_SIMULATIONS
    prefer_workers = len(pairs) * simulations > in_process_limit or selection.has_user_code
    runs_by_index: dict[int, CalibrationRun] = {}
    interrupt_handler = InterruptHandler()
    with (
        interrupt_handler.guard_work(),
        Progress(progress) as display,
        executor.open_runner(prefer_workers=prefer_workers) as runner,
    ):
        job = _CalibrationJob(pairs, simulations, seed, runner, timeout, display)
        for i, run in job.iter_verdicts():
            runs_by_index[i] = run

    runs = [runs_by_index[i] for i in sorted(runs_by_index)]
    report = Calibration(
        **summarize_runs(runs, selection.optional_names, interrupt_handler.is_interrupted),
        seed=seed,
        false_alarm_rate=FALSE_ALARM_RATE,
        runs=runs,
        priors={case.label: list(case.model.format_description()) for case in cases},
        versions=get_versions(selection.samplers),
        command=command,
    )
    return interrupt_handler.finalize_report(report, out, plots)


@dataclass(frozen=True)
class _CalibrationJob:
    """The simulations of all pairs of a case and a sampler, keyed by their index in `pairs`."""

    pairs: list[tuple[Case, SamplerAdapter]]
    simulation_count: int
    seed: int
    runner: TaskRunner
    timeout: float | None
    progress: Progress

    def iter_verdicts(self) -> Iterator[tuple[int, CalibrationRun]]:
        """Yield each pair's index and run, as soon as its verdict is final."""
        samplers = {}
        for i, (case, sampler) in enumerate(self.pairs):
            if sampler.skip_reason:
                finding = Finding(Cause.SKIPPED, sampler.skip_reason)
                yield i, CalibrationRun.from_finding(case, sampler.name, finding)
            else:
                samplers[i] = sampler

        suspect_ranks = {}
        for i, ranks in self._simulate_batches(samplers):
            run = self._evaluate_ranks(i, ranks)
            if run.cause in (Cause.MISCALIBRATED, Cause.SLOW):
                suspect_ranks[i] = ranks
            else:
                yield i, run

        # Non-uniform ranks may have a cause other than an incorrect kernel.
        suspect_indices = list(suspect_ranks)
        tasks = [
            partial(observe_behaviour, self.pairs[i][0], samplers[i], self.seed)
            for i in suspect_indices
        ]
        warmup_samplers = {}
        for task_index, result in self.runner(tasks, self.timeout, suspect_indices):
            i = suspect_indices[task_index]
            behaviour = SamplerBehaviour() if isinstance(result, TaskFailure) else result
            run = self._evaluate_ranks(i, suspect_ranks[i], behaviour)
            traits = samplers[i].traits
            may_warm_up = behaviour.reads_data and not behaviour.is_markov and not traits.warmup
            if run.verdict == "fail" and may_warm_up:
                traits = replace(traits, warmup=CALIBRATION_WARMUP)
                warmup_samplers[i] = replace(samplers[i], traits=traits)
            else:
                yield i, run

        warmup_note = (
            "The sampler may have a warm-up, so each chain's first "
            f"{CALIBRATION_WARMUP:,} steps were dropped."
        )
        for i, ranks in self._simulate_batches(warmup_samplers):
            run = self._evaluate_ranks(i, ranks)
            yield i, replace(run, reason=f"{run.reason} {warmup_note}")

    def _simulate_batches(
        self, samplers: dict[int, SamplerAdapter]
    ) -> Iterator[tuple[int, list[RankBatch]]]:
        """Yield each pair's index and rank batches, as soon as all its batches are complete."""
        simulation_indices = range(self.simulation_count)
        batches = [
            simulation_indices[start : start + SIMULATIONS_PER_BATCH]
            for start in simulation_indices[::SIMULATIONS_PER_BATCH]
        ]
        keys = list(product(samplers, batches))
        tasks = [
            partial(simulate_ranks, self.pairs[i][0], samplers[i], self.seed, batch)
            for i, batch in keys
        ]
        completed_by_pair: dict[int, dict[int, RankBatch]] = {i: {} for i in samplers}
        results = self.runner(tasks, self.timeout, [samplers[i].name for i, _ in keys])
        for task_index, result in self.progress.track_items("Simulations", results, len(tasks)):
            pair_index = keys[task_index][0]
            completed = completed_by_pair[pair_index]
            if isinstance(result, TaskFailure):
                completed[task_index] = RankBatch([], fault=result.finding)
            else:
                completed[task_index] = result
            if len(completed) == len(batches):
                yield pair_index, [completed[index] for index in sorted(completed)]

    def _evaluate_ranks(
        self, pair_index: int, ranks: list[RankBatch], behaviour: SamplerBehaviour | None = None
    ) -> CalibrationRun:
        case, sampler = self.pairs[pair_index]
        return evaluate_ranks(case, sampler.name, ranks, behaviour or SamplerBehaviour())
