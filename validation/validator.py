"""Run the checks on one sampler or one file. Whatever the sampler does, that gives a record."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from mcparity.core.heartbeat import get_heartbeat
from mcparity.samplers.protocol import Problem
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation import thresholds
from mcparity.validation.checks.catalog import CHECKS, SCREENING_CHECKS
from mcparity.validation.compare import Comparison
from mcparity.validation.messages.failures import describe_error
from mcparity.validation.messages.inconclusive import NOT_RUN, SCREENED, describe_progress
from mcparity.validation.pipeline import Status, run_checks
from mcparity.validation.records import Cause, Finding
from mcparity.validation.runs.context import CheckContext
from mcparity.validation.runs.file_draws import FileComparison, FileDraws
from mcparity.validation.runs.kernel_runs import KernelRuns
from mcparity.validation.runs.observation import Observation
from mcparity.validation.runs.record import (
    RunResult,
    ScreeningResult,
    add_observation,
    record_run,
    select_passed_results,
)
from mcparity.validation.runs.sampler_runs import SamplerRuns
from mcparity.validation.settings import ValidationSettings
from mcparity.validation.solved_case import SolvedCase


def check_file(solved: SolvedCase, file: FileDraws, settings: ValidationSettings) -> RunResult:
    """Run every check that applies to stored draws."""
    source = FileComparison(file, solved, settings.seed)
    return _run_all_checks(CheckContext(file.source, solved, settings, source, notes=[*file.notes]))


def check_sampler(
    solved: SolvedCase,
    sampler: SamplerAdapter,
    settings: ValidationSettings,
    screening: ScreeningResult | None = None,
) -> RunResult:
    """Run every check on a sampler, apart from those that `screening` has passed."""
    if sampler.skip_reason:
        finding = Finding(Cause.SKIPPED, sampler.skip_reason)
        return RunResult.from_finding(solved.case, sampler.name, finding)
    context = _create_context(solved, sampler, settings)
    if screening:
        context.runs.known_profile = screening.profile
        context.results |= screening.passed_results
    return _run_all_checks(context)


def screen_sampler(
    solved: SolvedCase, sampler: SamplerAdapter, settings: ValidationSettings
) -> RunResult:
    """Run the screening checks, and go on to a verdict only if they show a plain bug."""
    if sampler.skip_reason:
        return check_sampler(solved, sampler, settings)
    context = _create_context(solved, sampler, settings)
    results = run_checks(SCREENING_CHECKS, context, partial(describe_error, context))
    if any(result.status in (Status.FAIL, Status.UNDECIDED) for result in results):
        return _run_all_checks(context)
    pilot = context.runs.pilot
    is_gross = pilot.max_abs_z > thresholds.EARLY_Z and pilot.convergence.is_approximately_mixed
    if is_gross or not context.runs.chains.move_statistics.acceptance_rate:
        return _run_all_checks(context)
    finding = NOT_RUN if context.suspicions or pilot.is_suspicious else SCREENED
    result = RunResult.from_finding(solved.case, sampler.name, finding)
    result = result.update_run(checks=[each.to_record() for each in results])
    pilot_ess = float(np.nan_to_num(pilot.ess))
    screening = ScreeningResult(context.profile, select_passed_results(context), pilot_ess)
    return replace(result, screening=screening)


def _create_context(
    solved: SolvedCase, sampler: SamplerAdapter, settings: ValidationSettings
) -> CheckContext:
    heartbeat = get_heartbeat()
    heartbeat.task_label = f"{sampler.name} on {solved.case.label}"
    mode_centres = [mode.centre for mode in solved.solution.modes]
    get_problem = cache(partial(Problem.from_model, solved.model, mode_centres))
    runs_type = KernelRuns if solved.case.is_kernel_case else SamplerRuns
    runs = runs_type(solved, sampler.apply_case_defaults(solved.case), settings, get_problem)
    context = CheckContext(sampler.name, solved, settings, runs)
    if heartbeat.save_checkpoint:
        context.save_checkpoint = partial(_save_checkpoint, heartbeat.save_checkpoint)
    return context


def _run_all_checks(context: CheckContext) -> RunResult:
    results = run_checks(CHECKS, context, partial(describe_error, context))
    context.results = {result.check: result for result in results}
    with np.errstate(all="ignore"):
        return record_run(context)


def _save_checkpoint(
    save_result: Callable[[RunResult], None], context: CheckContext, comparison: Comparison
) -> None:
    """Store the estimates so far, which are reported if the timeout ends the run."""
    observation = Observation.from_chains(context.runs.chains, comparison)
    reason = (
        f"Its estimates are from the first {observation.draw_count:,} draws."
        f"{describe_progress(observation.comparison, context.profile.is_approximate)}"
    )
    finding = Finding(Cause.TIMEOUT, reason)
    result = RunResult.from_finding(context.solved.case, context.name, finding)
    result = result.update_run(checks=[each.to_record() for each in context.results.values()])
    save_result(add_observation(result, observation, context.solved))
