"""The record of a case, with the verdict on the NUTS run that accompanies its reference."""

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.models.protocols import get_parameter_names
from mcparity.validation.compare import compare_draws
from mcparity.validation.records import CaseRecord, Cause, Finding, Run, sort_by_abs_z
from mcparity.validation.runs.observation import Observation
from mcparity.validation.runs.record import RunResult, add_observation
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.statistics.sample import LOG_DENSITY
from mcparity.validation.thresholds import DEFAULT_TOLERANCE

COMPANION_NAME = "reference NUTS"


@np.errstate(all="ignore")
def check_companion(solved: SolvedCase) -> RunResult:
    """Return the run of the NUTS draws beside the reference."""
    solution = solved.solution
    draws = solution.companion_draws
    if draws is None or draws.log_density is None:
        error = solution.companion_error
        reason = error and f"PyMC's NUTS could not run, so the integral stands alone: {error}."
        return RunResult.from_finding(solved.case, COMPANION_NAME, Finding(Cause.SKIPPED, reason))
    parameters = draws.select_columns(get_parameter_names(solved.model))
    observation = Observation(
        compare_draws(parameters, solved.reference).with_diagnostics,
        draws.chain_count * draws.step_count,
        divergences=solution.companion_divergences,
    )
    finding = describe_companion(solved, observation, draws.log_density)
    result = RunResult.from_finding(solved.case, COMPANION_NAME, finding)
    return add_observation(result, observation, solved)


def describe_companion(
    solved: SolvedCase, observation: Observation, log_densities: Floats
) -> Finding:
    """Return its finding. Its few draws can be shown to be wrong, but never to be right."""
    comparison = observation.comparison
    if solved.solution.source == "nuts":
        return Finding(Cause.TOO_FEW_DRAWS, "These are the first draws of the reference itself.")
    # Stuck chains have huge standard errors, so test also where each chain's log density lies.
    marginal = solved.reference.marginals.get(LOG_DENSITY)
    medians = np.median(log_densities, axis=1).tolist()
    depths = [marginal.mean - each for each in medians if marginal and each < marginal.edges[0]]
    if depths:
        evidence = (
            f"{len(depths)} of its {len(medians)} chains sit in a minor mode, where the density "
            f"is e^{max(depths):.0f} times lower (R-hat {comparison.convergence.r_hat:.3f})"
        )
    elif differences := comparison.find_out_of_tolerance(DEFAULT_TOLERANCE):
        evidence = sort_by_abs_z(differences)[0].format_description()
    else:
        reason = (
            f"Its {observation.draw_count:,} draws agree with the integral within "
            f"{comparison.min_tolerance:.2g} sd."
        )
        return Finding(Cause.TOO_FEW_DRAWS, reason)
    reason = (
        "PyMC's NUTS is wrong here, and disagrees with the integral of its own density: "
        f"{evidence}. Only the integral decides."
    )
    return Finding(Cause.WRONG_ANSWERS, reason)


def record_case(solved: SolvedCase, companion: Run) -> CaseRecord:
    """Return what a report stores of a case."""
    case = solved.case
    marginals = solved.reference.marginals
    notes = list(case.notes)
    if companion.reason and companion.verdict != "inconclusive":
        notes.append(companion.reason)
    return CaseRecord(
        model=case.model_name,
        case=case.name,
        priors=list(case.model.format_description()),
        size=case.model.observation_count,
        dim=len(case.model.names),
        method=solved.reference.method,
        at_bound=solved.is_at_bound,
        parity=solved.parity,
        curves={name: marginals[name] for name in marginals if name != LOG_DENSITY},
        nuts=companion,
        notes=notes,
    )
