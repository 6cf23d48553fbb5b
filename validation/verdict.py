"""From the results of checks to a verdict. Nothing here samples or measures."""

from collections.abc import Sequence

from mcparity.validation.pipeline import CheckResult, Status
from mcparity.validation.records import Cause, Finding

_PRECEDENCE = list(Status)
_UNTESTED = Finding(Cause.OUT_OF_REACH, "No check that could show agreement applies here.")


def find_standing_results(results: Sequence[CheckResult]) -> list[CheckResult]:
    """Return the results that no later one supersedes. A fail or an error is never superseded."""
    superseded = {name for result in results for name in result.supersedes}
    return [result for result in results if result.is_final or result.check not in superseded]


def find_deciding_result(results: Sequence[CheckResult]) -> CheckResult:
    """Return the first standing fail, or else suspicion, or else undecided result, or else pass."""
    candidates = [result for result in find_standing_results(results) if result.finding]
    return min(candidates, key=_get_precedence, default=CheckResult.from_finding(_UNTESTED))


def _get_precedence(result: CheckResult) -> tuple[int, bool, bool]:
    """Among undecided results, one that skips the case is last, since it permits exit code 0."""
    is_skip = (result.finding or _UNTESTED).verdict == "skipped"
    return _PRECEDENCE.index(result.status), is_skip, not result.is_error


def decide_verdict(results: Sequence[CheckResult]) -> Finding:
    """Return the finding of a run.

    Parameters
    ----------
    results
        The result of every check, in order.

    Returns
    -------
    Finding
        A pass only if some check showed agreement, and none failed or is still open.
    """
    return find_deciding_result(results).finding or _UNTESTED
