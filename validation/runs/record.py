"""The record of a run: its verdict, every check, and the evidence that decided."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import default_rng

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.models.model import Case
from mcparity.models.modes import Mode
from mcparity.validation import thresholds
from mcparity.validation.audit.conclusions import AuditEvidence
from mcparity.validation.audit.messages import describe_pattern
from mcparity.validation.diagnostics.invariance import InvarianceResult
from mcparity.validation.messages.failures import NOT_INVARIANT
from mcparity.validation.messages.families import infer_families
from mcparity.validation.messages.inconclusive import describe_omitted_statistics
from mcparity.validation.pipeline import CheckResult, Status
from mcparity.validation.records import (
    Finding,
    Marginal,
    ParameterSummary,
    Run,
    select_clearest_differences,
)
from mcparity.validation.reference.reference import compute_histogram
from mcparity.validation.runs.context import AUDIT, INVARIANCE, CheckContext
from mcparity.validation.runs.observation import Observation
from mcparity.validation.runs.profile import SamplerProfile
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.statistics.convergence import compute_mean_ess, diagnose_convergence
from mcparity.validation.verdict import decide_verdict, find_deciding_result

STORED_DRAWS = 4000  # Over all chains.
MIN_STORED_STEPS = 250  # Per chain.
_INVARIANCE_NOTE = (
    "Its estimates and differences are those of the invariance test's chains. Its R-hat, ESS, "
    "traces and stored draws are those of an ordinary run."
)


@dataclass(frozen=True)
class ScreeningResult:
    """What a run that ended after screening hands to the full run on the same case."""

    profile: SamplerProfile
    passed_results: dict[str, CheckResult]
    pilot_ess: float


@dataclass(frozen=True)
class RunResult:
    """A run's record, and what the scheduler and the report need beside it."""

    run: Run
    draws: Draws | None = None  # A thinned copy.
    missed_modes: tuple[Mode, ...] = ()  # Which the draws show, and the reference lacks.
    needs_longer_reference: bool = False
    has_hung: bool = False
    screening: ScreeningResult | None = None

    @classmethod
    def from_finding(cls, case: Case, sampler_name: str, finding: Finding) -> Self:
        """Return the result of a run that has no draws."""
        details = {"pattern": finding.pattern, "likely_causes": list(finding.likely_causes)}
        return cls(Run.from_finding(case, sampler_name, finding, **details))

    def update_run(self, **changes: Any) -> Self:
        return replace(self, run=replace(self.run, **changes))


def record_run(context: CheckContext) -> RunResult:
    """Return the record of a run whose checks have finished."""
    results = list(context.results.values())
    evidence = find_deciding_result(results).evidence
    result = RunResult.from_finding(context.solved.case, context.name, decide_verdict(results))
    observation = context.get_finished_observation()
    is_audited = isinstance(evidence, AuditEvidence)
    if is_audited:
        result = _add_audit_evidence(result, context)
        evidence = context.results[INVARIANCE].evidence
    if isinstance(evidence, Observation):
        observation = evidence
    elif (is_audited or isinstance(evidence, InvarianceResult)) and not (
        observation or context.is_kernel_case
    ):
        observation = Observation.from_chains(context.runs.chains, context.runs.pilot)
    if observation:
        result = add_observation(result, observation, context.solved)
    if isinstance(evidence, InvarianceResult):
        result = _add_invariance_evidence(result, evidence, context)
    if result.draws:
        profile = context.profile
        result = result.update_run(
            families=infer_families(profile), approximate=profile.is_approximate
        )
    result = result.update_run(
        checks=[each.to_record() for each in results], notes=[*context.notes, *result.run.notes]
    )
    return replace(
        result,
        missed_modes=context.missed_modes,
        needs_longer_reference=context.needs_longer_reference,
    )


def add_observation(result: RunResult, observation: Observation, solved: SolvedCase) -> RunResult:
    """Return `result` with the estimates, diagnostics and thinned draws of `observation`."""
    comparison = observation.comparison
    draws = comparison.draws
    marginals = solved.reference.marginals
    overrides: dict[str, Any] = {}
    if observation.weights.calls:  # Weighted rows are no chain.
        overrides["r_hat"] = math.nan
    parameters = {
        name: ParameterSummary(
            **_summarize_values(values, marginals[name]),
            **asdict(comparison.diagnostics.get(name) or diagnose_convergence(values)) | overrides,
        )
        for name, values in draws.columns.items()
        if name in marginals and np.isfinite(values).all()
    }
    result = result.update_run(
        chains=draws.chain_count,
        draws=observation.draw_count,
        **asdict(comparison.convergence) | overrides,
        ess_per_second=comparison.convergence.ess / observation.cost.seconds,
        acceptance=observation.move_rate,
        divergences=observation.divergences,
        cost=observation.cost,
        weights=observation.weights,
        agrees_within=comparison.min_tolerance,
        different_z=comparison.significance_threshold,
        parameters=parameters,
        differences=select_clearest_differences(comparison.differences),
        notes=describe_omitted_statistics(comparison, solved.reference),
    )
    stored_steps = max(STORED_DRAWS // draws.chain_count, MIN_STORED_STEPS)
    stride = math.ceil(draws.step_count / stored_steps)
    stored = replace(draws, log_density=None, statistics={}).thin_chains(stride, default_rng(0))
    return replace(result, draws=stored)


def _add_audit_evidence(result: RunResult, context: CheckContext) -> RunResult:
    """Add the counterexample, and its effect on the draws if the invariance test shows that."""
    result = result.update_run(counterexample=context.audit_evidence.counterexample)
    invariance = context.results[INVARIANCE]
    if not (invariance.finding and invariance.finding.pattern):
        return result
    if not result.run.counterexample:
        causes = list(invariance.finding.likely_causes)
        result = result.update_run(advice=invariance.finding.advice, likely_causes=causes)
    effect = invariance.reason.removeprefix(NOT_INVARIANT)
    reason = result.run.reason.removesuffix(describe_pattern(result.run.pattern)) + effect
    return result.update_run(reason=reason, pattern=invariance.finding.pattern)


def _add_invariance_evidence(
    result: RunResult, evidence: InvarianceResult, context: CheckContext
) -> RunResult:
    """Show the chains that decided, in place of an ordinary run's estimates."""
    comparison = evidence.comparison
    solved = context.solved
    deciding = evidence.confirmed_differences or evidence.suspect_differences
    differences = {each.key: each for each in (*comparison.differences, *deciding)}.values()
    result = result.update_run(
        differences=select_clearest_differences(differences),
        different_z=thresholds.SIGNIFICANT_Z if deciding else comparison.significance_threshold,
    )
    draws = comparison.draws
    if context.is_kernel_case:
        end_points = solved.evaluate_draws(Draws(draws.names, draws.values[None, :, -1]))
        result = result.update_run(
            chains=draws.chain_count,
            draws=draws.chain_count * draws.step_count,
            acceptance=float(np.diff(draws.values, axis=1).any(axis=2).mean()),
        )
        return replace(result, draws=replace(end_points, log_density=None))
    columns = solved.evaluate_draws(draws, len(result.run.parameters)).columns
    parameters = {}
    for name, summary in result.run.parameters.items():
        estimates = _summarize_values(columns[name], solved.reference.marginals[name])
        estimates["mcse_mean"] = float(columns[name].mean(axis=1).std() / draws.chain_count**0.5)
        parameters[name] = replace(summary, **estimates)
    return result.update_run(
        parameters=parameters,
        agrees_within=max(each.min_tolerance for each in differences),
        notes=[*result.run.notes, _INVARIANCE_NOTE],
    )


def _summarize_values(values: Floats, marginal: Marginal) -> dict[str, Any]:
    """Return the fields of a ParameterSummary, apart from its convergence diagnostics."""
    ecdf = np.searchsorted(np.sort(values, axis=None), marginal.quantiles, "right") / values.size
    levels = np.arange(1, len(ecdf) + 1) / (len(ecdf) + 1)
    sd = float(values.std())
    return {
        "mean": float(values.mean()),
        "sd": sd,
        "mcse_mean": sd / float(np.sqrt(compute_mean_ess(values))),
        "reference_mean": marginal.mean,
        "reference_sd": marginal.sd,
        "histogram": compute_histogram(values, marginal.edges),
        "ecdf_difference": (ecdf - levels).round(5).tolist(),
    }


def select_passed_results(context: CheckContext) -> dict[str, CheckResult]:
    """Return the audit, and the other passes without their evidence, for a later run to reuse."""
    passes = {
        name: replace(result, evidence=None)
        for name, result in context.results.items()
        if result.status is Status.PASS
    }
    return passes | {AUDIT: context.results[AUDIT]}
