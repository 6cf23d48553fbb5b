"""Checks that only a file needs: burn-in that it kept, and parameters that it lacks."""

import shlex

from mcparity.core.errors import format_names
from mcparity.models.protocols import get_parameter_names
from mcparity.validation.checks.preconditions import FOR_COMPARISON, IS_FILE
from mcparity.validation.diagnostics.burn_in import detect_burn_in
from mcparity.validation.diagnostics.coverage import find_undetermined_parameters
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status
from mcparity.validation.records import Cause, Finding
from mcparity.validation.runs.context import CheckContext


def check_burn_in(context: CheckContext) -> CheckResult:
    """Leave the run undecided if its chains start far from where they settle."""
    source = context.file
    marginals = context.solved.reference.marginals
    step_count, is_converging = detect_burn_in(source.draws, marginals, context.is_passing)
    if is_converging:
        reason = "The chains start far outside the posterior, and are still on their way to it."
        advice = "Run them longer, or start them nearer."
    elif step_count:
        reason = "Burn-in was kept: the chains' first draws lie far outside the posterior."
        advice = f"Drop them with --burn-in {step_count + source.file.burn_in}."
    else:
        return CheckResult(Status.PASS, "The chains start inside the posterior.")
    return CheckResult.from_finding(Finding(Cause.BURN_IN, reason, advice))


def check_coverage(context: CheckContext) -> CheckResult:
    """Leave the run undecided if its columns do not determine some parameter."""
    solved = context.solved
    compared = solved.reference.marginals.keys() - context.file.file.ignored
    required = [name for name in get_parameter_names(solved.model) if name in compared]
    names = find_undetermined_parameters(solved, context.file.draws.names, required)
    if not names:
        return CheckResult(Status.PASS, "The columns determine every parameter.")
    options = " ".join(f"--ignore {shlex.quote(name)}" for name in names)
    reason = f"What was compared agrees, but nothing in the draws determines {format_names(names)}."
    advice = f"Add what is missing, map a column to it with --rename OLD=NEW, or pass {options}."
    return CheckResult.from_finding(Finding(Cause.NOT_COMPARED, reason, advice))


BURN_IN = Check("burn-in", check_burn_in, (IS_FILE, *FOR_COMPARISON))
COVERAGE = Check(
    "coverage",
    check_coverage,
    (
        IS_FILE,
        *FOR_COMPARISON,
        Precondition(lambda context: context.is_passing, "The draws are not shown to agree."),
    ),
)
