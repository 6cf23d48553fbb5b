"""Run a list of checks in order, and keep every result."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Protocol, Self

import numpy as np

from mcparity.validation.records import CheckRecord, Difference, Finding


class Status(StrEnum):
    """The outcome of one check, in the order in which outcomes take precedence."""

    FAIL = "fail"
    SUSPICIOUS = "suspicious"
    UNDECIDED = "undecided"
    PASS = "pass"
    SKIPPED = "skipped"


_STATUS_BY_VERDICT = {"fail": Status.FAIL, "pass": Status.PASS}


@dataclass(frozen=True)
class CheckResult:
    """What one check found.

    Attributes
    ----------
    status
        The outcome.
    reason
        One or more sentences on what was observed.
    finding
        The run's finding if this result decides it. None for a result that cannot decide.
    differences
        The differences from the reference that a fail or a suspicion rests on.
    evidence
        The measurement behind the result, which the report shows if this result decides.
    supersedes
        Earlier checks whose open result this one replaces, on a fresh and stronger run.
    is_error
        Whether an exception ended the check.
    check
        The name of the check. `run_checks` sets it.
    """

    status: Status
    reason: str
    finding: Finding | None = None
    differences: tuple[Difference, ...] = ()
    evidence: object = None
    supersedes: tuple[str, ...] = ()
    is_error: bool = False
    check: str = ""

    @property
    def is_final(self) -> bool:
        """Whether it is a fail or an error, which ends the run and is never superseded."""
        return self.status is Status.FAIL or self.is_error

    @classmethod
    def from_finding(cls, finding: Finding, evidence: object = None) -> Self:
        """Return a pass, a fail, or an undecided result, as the finding's verdict says."""
        status = _STATUS_BY_VERDICT.get(finding.verdict, Status.UNDECIDED)
        return cls(status, finding.reason, finding, evidence=evidence)

    @classmethod
    def from_suspicion(cls, finding: Finding, differences: Iterable[Difference]) -> Self:
        """Return a suspicion, which blocks a pass until a later check supersedes it."""
        return cls(Status.SUSPICIOUS, finding.reason, finding, tuple(differences))

    def to_record(self) -> CheckRecord:
        """Return the part that a report stores."""
        return CheckRecord(self.check, self.status.value, self.reason)


class HasResults(Protocol):
    """The context of a pipeline."""

    results: dict[str, CheckResult]


@dataclass(frozen=True)
class Precondition[C]:
    """A condition on the context, and the reason for skipping a check where it does not hold."""

    is_met: Callable[[C], object]
    skip_reason: str


@dataclass(frozen=True)
class Check[C]:
    """A named test of a context. A fail ends the run, unless it is `follows_failure_of`'s."""

    name: str
    run: Callable[[C], CheckResult]
    preconditions: tuple[Precondition[C], ...] = ()
    follows_failure_of: str = ""

    def get_skip_reason(self, context: C) -> str | None:
        """Return the reason of the first precondition that is not met, or None."""
        unmet = (each.skip_reason for each in self.preconditions if not each.is_met(context))
        return next(unmet, None)


def _raise_error(error: Exception) -> Finding:
    raise error


def run_checks[C: HasResults](
    checks: Iterable[Check[C]],
    context: C,
    describe_error: Callable[[Exception], Finding] = _raise_error,
) -> list[CheckResult]:
    """Run each check that has no result in `context.results` yet, and add its result there.

    Parameters
    ----------
    checks
        In order. After a final result, stored or new, the remaining ones are skipped.
    context
        What the checks examine.
    describe_error
        Returns the finding for an exception that a check raised. By default it propagates.

    Returns
    -------
    list of CheckResult
        One for each check.
    """
    results: list[CheckResult] = []
    for check in checks:
        stored = context.results.get(check.name)
        result = stored or _run_check(check, context, results, describe_error)
        context.results[check.name] = replace(result, check=check.name)
        results.append(context.results[check.name])
    return results


@np.errstate(all="ignore")
def _run_check[C](
    check: Check[C],
    context: C,
    earlier_results: list[CheckResult],
    describe_error: Callable[[Exception], Finding],
) -> CheckResult:
    stop_reasons = [
        f"The {result.check} check ended the run."
        for result in earlier_results
        if result.is_final and (result.is_error or result.check != check.follows_failure_of)
    ]
    try:
        if skip_reason := next(iter(stop_reasons), None) or check.get_skip_reason(context):
            return CheckResult(Status.SKIPPED, skip_reason)
        return check.run(context)
    except MemoryError:
        raise
    except Exception as error:
        return replace(CheckResult.from_finding(describe_error(error)), is_error=True)
