"""The result of each command, as report.json stores it, independent of pages and files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mcparity.core.draws import Draws
from mcparity.models.group.population import GROUP_LABEL
from mcparity.models.protocols import Fittable
from mcparity.studies.fitting.result import (
    Estimate,
    GroupPlotData,
    PredictiveCheck,
    RankingRow,
    Recovery,
    RivalDetails,
    SubjectFit,
    SubjectPlotData,
)
from mcparity.validation.audit.runs import AuditRun
from mcparity.validation.bench.timing import BenchRun
from mcparity.validation.calibration.verdict import CalibrationRun
from mcparity.validation.geweke.discrepancies import Discrepancy
from mcparity.validation.geweke.verdict import GewekeQuantityRecord
from mcparity.validation.records import (
    CaseRecord,
    Cause,
    CheckRecord,
    Difference,
    Finding,
    Run,
    RunVerdict,
    SamplerDiagnosis,
    Verdict,
    combine_verdicts,
)
from mcparity.validation.two_samples.sides import SideSummary
from mcparity.validation.two_samples.verdict import QuantityComparison

FORMAT_VERSION = 1
INTERRUPTED_MESSAGE = "Interrupted before the end."


@dataclass(kw_only=True, repr=False)
class Result:
    format: int = FORMAT_VERSION
    kind: str
    verdict: str
    summary: str
    seed: int
    command: str
    versions: dict[str, str]
    interrupted: bool = False
    files: dict[str, str] = field(default_factory=dict)  # What was written, with its SHA-256.

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1}.get(self.verdict, 3)


@dataclass(kw_only=True, repr=False)
class ValidationResult(Result):
    kind: str = "validate"
    tolerance: float
    runs: list[Run]
    cases: list[CaseRecord]
    diagnoses: list[SamplerDiagnosis]

    def __post_init__(self) -> None:
        self.stored_draws: dict[str, Draws] = {}  # Thinned draws, by each run's draws_file.


@dataclass(kw_only=True, repr=False)
class AuditResult(Result):
    kind: str = "audit"
    runs: list[AuditRun]
    priors: dict[str, list[str]]


@dataclass(kw_only=True, repr=False)
class CalibrationResult(Result):
    kind: str = "calibrate"
    false_alarm_rate: float  # Per run.
    runs: list[CalibrationRun]
    priors: dict[str, list[str]]


@dataclass(kw_only=True, repr=False)
class BenchResult(Result):
    kind: str = "bench"
    cores: int
    runs: list[BenchRun]
    priors: dict[str, list[str]]


@dataclass(kw_only=True, repr=False)
class SingleFindingResult(Result):
    """The result of a command that has one finding and no runs."""

    cause: str
    reason: str
    advice: str


@dataclass(kw_only=True, repr=False)
class GewekeResult(SingleFindingResult):
    kind: str = "geweke"
    false_alarm_rate: float
    replicates: int
    steps: int  # In each replicate.
    discrepancies: list[Discrepancy]
    quantities: dict[str, GewekeQuantityRecord]


@dataclass(kw_only=True, repr=False)
class TwoSamplesResult(SingleFindingResult):
    kind: str = "compare"
    tolerance: float
    sides: list[SideSummary]
    quantities: dict[str, QuantityComparison]
    differences: list[Difference]
    where: list[str]
    different_z: float
    agrees_within: float
    notes: list[str]
    checks: list[CheckRecord] = field(default_factory=list)


@dataclass(kw_only=True, repr=False)
class FitResult(Result):
    kind: str = "fit"
    model: str
    sampler: str
    estimates: list[Estimate]
    notes: list[str]  # About the file.
    remarks: dict[str, list[str]]  # By subject.
    portraits: list[SubjectPlotData]  # Of the first subjects, under its key in format 1.
    is_group: bool = False
    unpooled: list[Estimate] = field(default_factory=list)  # The MLE of each subject in a group.
    population: GroupPlotData = field(default_factory=GroupPlotData)
    predictive: PredictiveCheck = field(default_factory=PredictiveCheck)
    recovery: list[Recovery] = field(default_factory=list)
    ranking: list[RankingRow] = field(default_factory=list)
    ranking_notes: list[str] = field(default_factory=list)
    rivals: list[Estimate] = field(default_factory=list)
    rival_details: list[RivalDetails] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.group_draws: Draws | None = None
        self.fitted_subjects: dict[str, tuple[Fittable, SubjectFit]] = {}
        self.stored_files: dict[str, bytes] = {}  # The files of a fit that was read back.

    @property
    def subject_estimates(self) -> list[Estimate]:
        """The estimates, excluding those of the group level."""
        return [row for row in self.estimates if not (self.is_group and row.subject == GROUP_LABEL)]

    def estimate(self, parameter: str, method: str = "mcmc", subject: object = None) -> float:
        """Return one estimate from the table.

        Parameters
        ----------
        parameter, method
            The parameter's name and the estimation method.
        subject
            The subject's label. By default, the only subject or the group.

        Returns
        -------
        float
            The point estimate.

        Raises
        ------
        KeyError
            If the arguments do not match exactly one row.
        """
        if subject is None and self.is_group:
            subject = GROUP_LABEL
        rows = [
            row.estimate
            for row in self.estimates
            if (row.parameter, row.method) == (parameter, method)
            and (subject is None or row.subject == str(subject))
        ]
        if len(rows) != 1:
            raise KeyError(f"{len(rows)} rows match. Name a fitted parameter, method and subject.")
        return rows[0]


def summarize_outcome(outcome: Any, interrupted: bool = False) -> dict[str, Any]:
    """Return `outcome`'s fields, with `finding` replaced by its verdict, cause and messages."""
    fields = dict(vars(outcome))
    finding: Finding = fields.pop("finding")
    summary = f"{INTERRUPTED_MESSAGE} {finding.reason}" if interrupted else finding.reason
    fields |= {"cause": finding.cause.value, "reason": finding.reason, "advice": finding.advice}
    return fields | {"verdict": finding.verdict, "summary": summary, "interrupted": interrupted}


def summarize_runs(
    runs: Sequence[RunVerdict],
    optional_names: set[str],
    interrupted: bool,
    gaps: Sequence[str] = (),
) -> dict[str, Any]:
    """Return the overall verdict and summary. `gaps` say what was not tested, and block a pass."""
    counted_verdicts = [
        run.verdict
        for run in runs
        if run.verdict != "skipped"
        or not (run.sampler in optional_names or run.cause == Cause.OUT_OF_REACH)
    ]
    verdict = combine_verdicts(
        [*counted_verdicts, "inconclusive"] if interrupted or gaps else counted_verdicts
    )
    counts = Counter(run.verdict for run in runs)
    verb_forms: dict[Verdict, tuple[str, str]] = {
        "fail": ("fails", "fail"),
        "inconclusive": ("is inconclusive", "are inconclusive"),
        "pass": ("passes", "pass"),
        "skipped": ("was skipped", "were skipped"),
    }
    parts = [
        f"{counts[name]} {forms[counts[name] > 1]}"
        for name, forms in verb_forms.items()
        if counts[name]
    ]
    if not runs:
        summary = "No run was made."
    elif len(runs) == 1:
        summary = f"The one run {verb_forms[runs[0].verdict][0]}."
    elif len(counts) == 1:
        summary = f"All {len(runs)} runs {verb_forms[runs[0].verdict][1]}."
    else:
        summary = f"Of {len(runs)} runs, {', '.join(parts[:-1])} and {parts[-1]}."
    if verdict != "fail":
        summary = " ".join([summary, *gaps])
    if interrupted:
        summary = f"{INTERRUPTED_MESSAGE} {summary}"
    return {"verdict": verdict, "summary": summary, "interrupted": interrupted}
