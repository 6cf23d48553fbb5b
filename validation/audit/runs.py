"""The record of one run of `mcparity audit`."""

import math
from dataclasses import dataclass

from mcparity.core.errors import InputError
from mcparity.core.heartbeat import get_heartbeat
from mcparity.models.model import Case
from mcparity.samplers.faults import Fault
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation.audit.auditor import audit_sampler
from mcparity.validation.audit.conclusions import AuditEvidence
from mcparity.validation.counterexample import Counterexample
from mcparity.validation.pipeline import CheckResult, Status
from mcparity.validation.records import Cause, Finding, RunVerdict
from mcparity.validation.settings import create_rng

ORDINARY_STEPS = 200  # They tell a sampler's own error from one that the script provokes.
_OTHER_CHECKS = "mcparity validate decides with other checks."


@dataclass(frozen=True, kw_only=True)
class AuditRun(RunVerdict):
    """One sampler's audit on one case.

    Attributes
    ----------
    transitions, pairs
        How many steps were measured, and how many of them had a reverse move.
    max_imbalance
        The largest absolute log imbalance of a pair.
    drift_z
        From the test of invariance. It is NaN if no imbalance called for one.
    """

    counterexample: Counterexample | None = None
    transitions: int = 0
    pairs: int = 0
    max_imbalance: float = math.nan
    drift_z: float = math.nan


def run_audit(case: Case, sampler: SamplerAdapter, seed: int) -> AuditRun:
    """Audit `sampler` on `case`. Whatever the sampler does, that gives a record."""
    if sampler.skip_reason:
        return AuditRun.from_finding(
            case, sampler.name, Finding(Cause.SKIPPED, sampler.skip_reason)
        )
    get_heartbeat().task_label = f"{sampler.name} on {case.label}"
    problem = Problem.from_model(case.model)
    rng = create_rng(seed, case.name, case.model.names, "audit")
    result = audit_sampler(sampler, problem, rng)
    evidence = result.evidence
    assert isinstance(evidence, AuditEvidence)
    finding = _get_finding(result, evidence)
    if evidence.has_failed_call:
        try:
            ChainRunner(problem, sampler, rng).extend_chains(ORDINARY_STEPS)
        except Fault as fault:
            finding = Finding.from_fault(fault)
        except InputError as error:
            finding = Finding(Cause.SKIPPED, str(error))
    return AuditRun.from_finding(
        case,
        sampler.name,
        finding,
        counterexample=evidence.counterexample,
        transitions=evidence.transition_count,
        pairs=evidence.pair_count,
        max_imbalance=evidence.max_imbalance,
        drift_z=evidence.drift_z,
    )


def _get_finding(result: CheckResult, evidence: AuditEvidence) -> Finding:
    if result.status is Status.PASS:
        return Finding(Cause.BALANCED, result.reason)
    if evidence.is_out_of_reach:
        return Finding(Cause.OUT_OF_REACH, result.reason, "Scale its step by `target.scale`.")
    return result.finding or Finding(Cause.NOT_APPLICABLE, result.reason, _OTHER_CHECKS)
