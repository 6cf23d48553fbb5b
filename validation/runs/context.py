"""What the checks of one run share: its draws, its profile and the results so far."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from mcparity.models.modes import Mode
from mcparity.validation.audit.conclusions import AuditEvidence
from mcparity.validation.compare import Comparison
from mcparity.validation.pipeline import CheckResult, Status
from mcparity.validation.records import Cause, Finding
from mcparity.validation.runs.file_draws import FileComparison
from mcparity.validation.runs.kernel_runs import KernelRuns
from mcparity.validation.runs.observation import Observation
from mcparity.validation.runs.profile import SamplerProfile
from mcparity.validation.runs.sampler_runs import SamplerRuns
from mcparity.validation.settings import ValidationSettings
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.verdict import find_standing_results

AUDIT = "audit"
INVARIANCE = "invariance"
EXTENDED_INVARIANCE = "extended invariance"


@dataclass
class CheckContext:
    """One sampler, or one file, on one case.

    Attributes
    ----------
    name
        Of the sampler or the file, as reports show it.
    missed_modes, needs_longer_reference
        What the draws show to be wrong with the reference. The case then starts again.
    save_checkpoint
        Receives the main run's comparison after each extension, under a timeout.
    """

    name: str
    solved: SolvedCase
    settings: ValidationSettings
    source: SamplerRuns | FileComparison
    results: dict[str, CheckResult] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    missed_modes: tuple[Mode, ...] = ()
    needs_longer_reference: bool = False
    save_checkpoint: Callable[["CheckContext", Comparison], None] = lambda context, comparison: None

    @property
    def is_file(self) -> bool:
        return isinstance(self.source, FileComparison)

    @property
    def is_kernel_case(self) -> bool:
        return isinstance(self.source, KernelRuns)

    @property
    def runs(self) -> SamplerRuns:
        assert isinstance(self.source, SamplerRuns)
        return self.source

    @property
    def kernel_runs(self) -> KernelRuns:
        assert isinstance(self.source, KernelRuns)
        return self.source

    @property
    def file(self) -> FileComparison:
        assert isinstance(self.source, FileComparison)
        return self.source

    @property
    def profile(self) -> SamplerProfile:
        return self.source.profile

    @property
    def criteria(self) -> tuple[float, bool]:
        """The tolerance, and whether the sampler is declared approximate."""
        return self.settings.tolerance, self.profile.is_approximate

    @cached_property
    def observation(self) -> Observation:
        """The file's draws, or the sampler's main run, extended until it is decided."""
        if self.is_file:
            return self.file.observation
        runs = self.runs
        chains = runs.chains
        pending = [runs.pilot]
        # A function that has passed as a Markov kernel need not start again to run longer.
        is_verified = self.profile.is_markov and self.get_status(INVARIANCE) is Status.PASS
        chains.can_resume = is_verified and not chains.traits.continues

        def compare_run() -> Comparison:
            comparison = pending.pop() if pending else runs.compare_chains(chains)
            self.save_checkpoint(self, comparison)
            return comparison

        return runs.run_until_decided(chains, chains.step_count, compare_run)

    def get_finished_observation(self) -> Observation | None:
        """Return `observation` if a check has made it, without making any draws."""
        return vars(self).get("observation")

    @property
    def is_passing(self) -> bool:
        """Whether the main run has converged, and agrees with the reference."""
        return self.observation.comparison.is_passing(*self.criteria)

    @property
    def suspicions(self) -> list[CheckResult]:
        """The suspicious results that no later check has superseded."""
        standing = find_standing_results(list(self.results.values()))
        return [result for result in standing if result.status is Status.SUSPICIOUS]

    @property
    def audit_evidence(self) -> AuditEvidence:
        """What the audit measured, which is nothing if it has not run."""
        evidence = self.results[AUDIT].evidence if AUDIT in self.results else None
        return evidence if isinstance(evidence, AuditEvidence) else AuditEvidence()

    def get_status(self, check_name: str) -> Status:
        """Return the status of an earlier check. One that has not run counts as skipped."""
        return self.results.get(check_name, CheckResult(Status.SKIPPED, "")).status

    def create_undecided_result(self, finding: Finding) -> CheckResult:
        """Return the result of a run that shows nothing. A kernel case is then out of reach."""
        if not self.is_kernel_case:
            return CheckResult.from_finding(finding)
        reason = (
            "It is not shown to be a Markov kernel, so it takes a long run to judge. A kernel case "
            f"allows only a short one. {finding.reason}"
        )
        return CheckResult.from_finding(self.describe_out_of_reach(reason))

    def describe_out_of_reach(self, reason: str) -> Finding:
        advice = f"For a full run, pass --model {shlex.quote(self.solved.case.model_name)}."
        return Finding(Cause.OUT_OF_REACH, reason, advice)
