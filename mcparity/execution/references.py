"""Load each case's reference from the cache, or compute it in a worker."""

from collections.abc import Sequence
from functools import partial

from mcparity.core.draws import Draws
from mcparity.core.errors import InputError
from mcparity.core.heartbeat import get_heartbeat
from mcparity.execution.executor import TaskRunner
from mcparity.execution.processes import TaskFailure
from mcparity.execution.progress import Progress
from mcparity.io.cache import load_or_solve_reference
from mcparity.models.model import Case
from mcparity.models.modes import Mode
from mcparity.validation.diagnostics.density import check_parity
from mcparity.validation.records import DensityParity
from mcparity.validation.reference.solution import Solution
from mcparity.validation.reference.solver import solve_from_draws
from mcparity.validation.solved_case import SolvedCase


def solve_cases(
    cases: list[Case],
    missed_modes: Sequence[Mode],
    growth_count: int,
    tolerance: float,
    runner: TaskRunner,
    progress: Progress,
    user_reference: tuple[Draws, str] | None = None,
) -> list[SolvedCase]:
    """Return each case with its reference and density check, in the order of `cases`.

    Parameters
    ----------
    missed_modes, growth_count, tolerance
        As for `load_or_solve_reference`.
    user_reference
        The user's reference draws and their name, which replace the computed reference.
    """
    order = interleave_by_model(cases)  # Prevents two workers from compiling the same model.
    tasks = [
        partial(_solve_case, cases[i], tolerance, missed_modes, growth_count, user_reference)
        for i in order
    ]
    solved = {}
    for task_index, result in progress.track_items("References", runner(tasks), len(tasks)):
        case_index = order[task_index]
        case = cases[case_index]
        if isinstance(result, TaskFailure):
            raise InputError(f"The reference for {case.label} could not be made. {result.reason}")
        solved[case_index] = SolvedCase(case, *result)
    return [solved[i] for i in range(len(cases))]


def interleave_by_model(cases: Sequence[Case]) -> list[int]:
    """Return the indices of `cases` in round-robin order of their models."""
    names = [case.model_name for case in cases]
    return sorted(range(len(cases)), key=lambda i: names[:i].count(names[i]))


def _solve_case(
    case: Case,
    tolerance: float,
    missed_modes: Sequence[Mode],
    growth_count: int,
    user_reference: tuple[Draws, str] | None,
) -> tuple[Solution, DensityParity]:
    model = case.model
    get_heartbeat().task_label = f"The reference for {case.label}"
    get_heartbeat().set_status("compiling the model, and looking for its modes")
    if user_reference:
        solution = solve_from_draws(model, *user_reference)
    else:
        solution = load_or_solve_reference(model, tolerance, missed_modes, growth_count)
    return solution, check_parity(model, solution)
