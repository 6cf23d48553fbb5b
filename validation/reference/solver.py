"""Compute a model's reference: by supplied or exact draws, quadrature, importance or NUTS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.core.errors import InputError, format_exception, format_names
from mcparity.models import protocols
from mcparity.models.adapters.plain_density import DensityModel
from mcparity.models.density import BatchDensity
from mcparity.models.group.model import GroupModel
from mcparity.models.initialization import find_model_modes
from mcparity.models.model import Model
from mcparity.models.modes import ImproperError, Mode, Modes, find_modes
from mcparity.models.protocols import Fittable, HasExactDraws, HasPymc
from mcparity.samplers.faults import Fault
from mcparity.validation import thresholds
from mcparity.validation.records import ReferenceDefect
from mcparity.validation.reference import importance
from mcparity.validation.reference.gradient_check import (
    GRADIENT_POINT_COUNT,
    GradientProbes,
    create_gradient_probes,
)
from mcparity.validation.reference.mode_weights import find_missed_modes
from mcparity.validation.reference.nuts import (
    MAX_VALUES,
    NutsRun,
    ReferenceNutsRunner,
    get_gradient_budget,
)
from mcparity.validation.reference.probes import create_density_probes
from mcparity.validation.reference.quadrature import QuadratureResult, integrate_density
from mcparity.validation.reference.reference import (
    Reference,
    ReferenceAccuracy,
    create_reference,
    draw_pool,
    reorder_dependent_rows,
)
from mcparity.validation.reference.representable import find_unrepresentable_mass
from mcparity.validation.reference.solution import ReferenceSource, Solution
from mcparity.validation.settings import create_rng
from mcparity.validation.statistics.convergence import (
    combine_diagnostics,
    compute_mean_ess,
    diagnose_convergence,
    diagnose_split_chain,
)
from mcparity.validation.statistics.weights import resample_draws

if TYPE_CHECKING:
    from mcparity.models.adapters.pymc.graph import PymcGraph

INTEGRAL_MAX_DIM = 2  # The size of a quadrature grid grows exponentially with the dimension.
# Divided by tolerance^2: from the ESS of a passing run to ten times as much. A reference of
# random draws takes the next size where a comparison is close.
REFERENCE_ESS = (100, 320, 1000)
MAX_EXACT_VALUES = 12_000_000  # Exact draws times quantities. Twice as many at a tighter tolerance.

# Optimiser runs from random starts. They find a mode whose basin holds 5% of the starts with a
# probability of 99%.
MAX_RESTARTS = 96
RESTART_BUDGET = 2000
COMPANION_CHAINS = 8
COMPANION_DRAWS = 4000
MIN_EXACT_ESS_SHARE = 0.6  # The ESS of independent draws is estimated to within about 6%.
MIN_IMPORTANCE_BUDGET = 200_000  # Points, on any model. A passing run costs more than this.


@dataclass(frozen=True)
class _ReferenceDraws:
    """Draws of the posterior in the samplers' coordinates, with their accuracy."""

    source: ReferenceSource
    method: str
    draws: Draws
    accuracy: ReferenceAccuracy
    modes: Modes
    defect: ReferenceDefect | None = None
    nuts_run: NutsRun | str = ""  # A string is the reason why NUTS could not run.
    stride: int = 1  # Draws this far apart are nearly independent, if all are to be kept.
    can_extend: bool = False


def solve_model(
    model: Model, tolerance: float, extra_modes: Sequence[Mode] = (), extension_count: int = 0
) -> Solution:
    """Compute the reference for `model`.

    Parameters
    ----------
    tolerance
        The tolerance of the check, in posterior sds. It determines the target ESS.
    extra_modes
        Modes that a sampler found and the mode search missed.
    extension_count
        How many times a Monte Carlo reference has had too few draws.
    """
    solver = _Solver(model, create_rng(0, "reference"))
    if isinstance(model, HasExactDraws):
        return solver.create_solution(solver.sample_exact_draws(model, tolerance))
    return solver.create_solution(
        solver.sample_from_density(tolerance, extra_modes, extension_count)
    )


def solve_from_draws(model: Model, draws: Draws, name: str) -> Solution:
    """Create the reference from a user's natural-scale `draws`, called `name` in messages."""
    solver = _Solver(model, create_rng(0, "reference"))
    return solver.create_solution(solver.prepare_supplied_draws(resample_draws(draws, 0), name))


@dataclass(frozen=True)
class _Solver:
    model: Model
    rng: np.random.Generator

    @cached_property
    def graph(self) -> "PymcGraph | None":
        return protocols.get_pymc_graph(self.model) if isinstance(self.model, HasPymc) else None

    def create_solution(self, result: _ReferenceDraws) -> Solution:
        model = self.model
        graph = self.graph
        if graph and result.source not in ("exact", "file"):
            density = graph.get_density()
        else:
            density = protocols.get_trusted_density(model)

        def evaluate_draws(draws: Draws) -> Draws:
            values = protocols.evaluate_quantities(model, draws.points)
            log_density = draws.log_density
            if log_density is None:
                log_density = density(draws.points)
            quantities = Draws.from_points(protocols.get_quantity_names(model), values)
            return replace(quantities, log_density=log_density)

        pool = draw_pool(replace(result.draws[:, :: result.stride], log_density=None), self.rng)
        # A Potential can bound the support anywhere, even inside a quadrature cell.
        if result.source == "quadrature" and not isinstance(model, Fittable):
            pool = pool.take_rows(np.flatnonzero(np.isfinite(density(pool.points)))[None])
        evaluated = evaluate_draws(result.draws)
        points = pool.flat_points
        reference = create_reference(evaluated, result.method, result.accuracy, result.defect, pool)
        _require_variation(protocols.get_parameter_names(model), reference, points)
        density_probes = None
        if graph:
            density_probes = create_density_probes(model, graph, points, self.rng)
        solution = Solution(
            reference=reference,
            source=result.source,
            modes=result.modes.all,
            density_probes=density_probes,
            gradient_probes=self._create_gradient_probes(points),
            can_extend=result.can_extend and not result.defect,
        )
        if isinstance(result.nuts_run, str):
            return replace(solution, companion_error=result.nuts_run)
        return replace(
            solution,
            companion_draws=evaluate_draws(_select_companion_draws(result.nuts_run.draws)),
            companion_divergences=result.nuts_run.divergences,
        )

    def _create_gradient_probes(self, points: Floats) -> GradientProbes | None:
        if not self.model.has_custom_gradient:
            return None
        return create_gradient_probes(protocols.get_trusted_density(self.model), self.graph, points)

    def sample_exact_draws(self, model: HasExactDraws, tolerance: float) -> _ReferenceDraws:
        max_values = MAX_EXACT_VALUES * min(thresholds.DEFAULT_TOLERANCE / tolerance, 2)
        max_draws = max_values / len(protocols.get_quantity_names(model))
        draw_count = int(min(REFERENCE_ESS[-1] / tolerance**2, max_draws))
        points = model.generate_exact_draws(self.rng, draw_count).T.copy()
        draws = Draws.from_points(model.names, points[:, None])
        modes = find_model_modes(model, model.get_density())
        accuracy = ReferenceAccuracy(is_independent=True)
        if isinstance(model, DensityModel):
            _require_independence(draws)
        return _ReferenceDraws("exact", f"{draw_count:,} exact draws", draws, accuracy, modes)

    def prepare_supplied_draws(self, draws: Draws, name: str) -> _ReferenceDraws:
        model = self.model
        draw_count = draws.chain_count * draws.step_count
        points = protocols.convert_to_points(model, draws.points)
        draws = reorder_dependent_rows(Draws.from_points(model.names, points))
        if draws.chain_count > 1:
            convergence = combine_diagnostics(map(diagnose_convergence, draws.points))
        else:
            convergence = diagnose_split_chain(draws.flat_points)
        if not convergence.has_converged:
            raise InputError(
                f"{name} cannot be the reference: its R-hat is {convergence.r_hat:.3f} and its "
                f"ESS {convergence.ess:,.0f}. Give chains that have converged, without their "
                "burn-in."
            )
        accuracy = ReferenceAccuracy(min_quantile_level=thresholds.MIN_TAIL_DRAWS / convergence.ess)
        method = f"{draw_count:,} draws from {name}, with an ESS of {convergence.ess:,.0f}"
        modes = find_model_modes(model, protocols.get_trusted_density(model))
        stride = max(round(draw_count / convergence.ess), 1)
        return _ReferenceDraws("file", method, draws, accuracy, modes, stride=stride)

    def sample_from_density(
        self, tolerance: float, extra_modes: Sequence[Mode], extension_count: int
    ) -> _ReferenceDraws:
        """Sample by quadrature, importance sampling or NUTS, on PyMC's density if there is one."""
        model = self.model
        density = self.graph.get_density() if self.graph else model.get_density()
        modes = _search_modes(model, density).merge_modes(extra_modes)
        if len(model.names) <= INTEGRAL_MAX_DIM:
            integral, nuts_run, modes = _integrate_and_run_nuts(self.graph, modes, self.rng)
            defect = find_unrepresentable_mass(
                model.names, modes.transform, integral.unconstrained_points
            )
            if defect or integral.error <= thresholds.INTEGRAL_MAX_ERROR:
                points, log_jacobian = modes.transform.constrain_with_jacobian(
                    integral.unconstrained_points[:, None]
                )
                draws = Draws.from_points(model.names, points)
                draws = replace(draws, log_density=integral.log_densities - log_jacobian)
                accuracy = ReferenceAccuracy(
                    max(integral.error, thresholds.MIN_REFERENCE_ERROR), True
                )
                source = "PyMC's density" if self.graph else "the density"
                method = f"Integration of {source} at {integral.evaluation_count:,} points"
                return _ReferenceDraws(
                    "quadrature", method, draws, accuracy, modes, defect, nuts_run
                )
        if not self.graph and (placeholder := self._check_gradient(modes)):
            return placeholder
        try:
            runner = ReferenceNutsRunner(model, modes, self.rng)
            result = self._try_importance_sampling(runner, tolerance, extension_count)
            if result is None:
                result = self._run_nuts(runner, tolerance, extension_count)
        except Fault as fault:
            reason = format_exception(fault.__cause__) if fault.__cause__ else fault.reason
            raise InputError(
                f"NUTS, the reference here, cannot sample this model. {reason}"
            ) from None
        u = modes.transform.unconstrained(result.draws.flat_points)
        try:
            defect = find_unrepresentable_mass(model.names, modes.transform, u)
        except ImproperError:
            if result.defect:  # Stuck chains are no evidence of an improper posterior.
                return result
            raise
        return replace(result, defect=defect or result.defect)

    def _try_importance_sampling(
        self, runner: ReferenceNutsRunner, tolerance: float, extension_count: int
    ) -> _ReferenceDraws | None:
        """Return importance draws, or None. They are cheap, so the target ESS is a level higher."""
        dim = len(self.model.names)
        if dim > importance.MAX_DIM or not runner.is_pilot_reliable:
            return None
        target_ess, is_last = _get_target_ess(extension_count + 1, tolerance)
        budget = max(get_gradient_budget(self.model), MIN_IMPORTANCE_BUDGET)
        max_points = int(min(budget, MAX_VALUES / dim))
        result = importance.run_importance_sampling(
            runner.problem, runner.pilot_run.draws, target_ess, max_points, self.rng
        )
        if result is None:
            return None
        point_count = result.draws.chain_count * result.draws.step_count
        method = (
            f"Importance sampling at {point_count:,} points, fitted to and checked against "
            "nutpie's NUTS"
        )
        return _ReferenceDraws(
            "importance",
            method,
            result.draws,
            result.accuracy,
            runner.problem.modes,
            nuts_run=runner.pilot_run,
            can_extend=not (is_last or result.is_budget_exhausted),
        )

    def _run_nuts(
        self, runner: ReferenceNutsRunner, tolerance: float, extension_count: int
    ) -> _ReferenceDraws:
        target_ess, is_last = _get_target_ess(extension_count, tolerance)
        modes = runner.problem.modes
        run = runner.run_to_ess(target_ess)
        defect = run.find_defect(modes, self.rng)
        can_extend = not (is_last or run.is_budget_exhausted)
        return _ReferenceDraws(
            "nuts", run.method, run.draws, run.accuracy, modes, defect, run, can_extend=can_extend
        )

    def _check_gradient(self, modes: Modes) -> _ReferenceDraws | None:
        """Return placeholder draws with a defect if the hand-written gradient is wrong.

        NUTS is very slow on a wrong gradient, and approximate draws suffice to report the fault.
        """
        starts = modes.draw_starts(100 * GRADIENT_POINT_COUNT, create_rng(0, "rough"))
        approximate_draws = Draws(self.model.names, starts[None])
        probes = self._create_gradient_probes(approximate_draws.flat_points)
        if not probes:
            return None
        fault = probes.find_fault(self.model)
        if not fault:
            return None
        defect = ReferenceDefect("NUTS was not run, since it would need the gradient", fault)
        return _ReferenceDraws(
            "nuts",
            "None, as the gradient is wrong",
            approximate_draws,
            ReferenceAccuracy(),
            modes,
            defect,
        )


def _require_independence(draws: Draws) -> None:
    """Refuse a user's exact draws if they are resampled from a smaller set, or autocorrelated."""
    ess = min(compute_mean_ess(values) for values in reorder_dependent_rows(draws).points)
    if ess < MIN_EXACT_ESS_SHARE * draws.step_count:
        raise InputError(
            "The draws of `exact` are not independent: "
            f"{draws.step_count:,} have an ESS of {ess:,.0f}. "
            "Return new independent draws, or drop `exact` and give these as --reference."
        )


def _require_variation(names: Sequence[str], reference: Reference, points: Floats) -> None:
    """Refuse a posterior in which a coordinate would be taken for a constant, and go unchecked."""
    if len(names) != len(points) or reference.defect:  # A constrained matrix has constant elements.
        return
    if unresolved := [name for name in names if name not in reference.marginals]:
        raise InputError(
            f"The posterior sd of {format_names(unresolved)} is too small or too large for "
            "floating point, so it cannot be checked. Centre and scale that parameter."
        )


def _select_companion_draws(draws: Draws) -> Draws:
    chains = draws[:COMPANION_CHAINS]
    return chains[:, : COMPANION_DRAWS // chains.chain_count]


def _get_target_ess(index: int, tolerance: float) -> tuple[float, bool]:
    """Return the target ESS at level `index`, and whether that level is the last."""
    ess_levels = REFERENCE_ESS
    return ess_levels[min(index, len(ess_levels) - 1)] / tolerance**2, index >= len(ess_levels) - 1


def _search_modes(model: Model, density: BatchDensity) -> Modes:
    """Run the samplers' mode search, then random restarts unless a grid covers every mode."""
    if isinstance(model, GroupModel):  # Its posterior mode lies far from its typical set.
        return find_model_modes(model, density)
    initial_points = model.get_initial_points()
    modes = find_modes(density, model.bounds, initial_points)
    if isinstance(model, Fittable):
        return modes
    restart_count = min(MAX_RESTARTS, max(RESTART_BUDGET // len(initial_points), 16))
    indices = create_rng(0, "restarts").integers(initial_points.shape[1], size=restart_count)
    return modes.extend_search(modes.transform.unconstrained(initial_points[:, indices]).T)


def _integrate_and_run_nuts(
    graph: "PymcGraph | None", modes: Modes, rng: np.random.Generator
) -> tuple[QuadratureResult, NutsRun | str, Modes]:
    """Return the integral, the NUTS run and the modes. Either method may find an extra mode."""
    integral = integrate_density(modes.compute_log_density, modes.all, rng)
    nuts_run: NutsRun | str = ""
    if graph:
        from mcparity.validation.reference.pymc_nuts import run_pymc_nuts

        nuts_run = run_pymc_nuts(graph, rng)
    pool = modes.transform.natural(integral.unconstrained_points[:, ::32])
    if not isinstance(nuts_run, NutsRun):
        return integral, nuts_run, modes
    if missed_modes := find_missed_modes(modes, pool, nuts_run.draws.flat_points):
        modes = modes.merge_modes(missed_modes)
        integral = integrate_density(modes.compute_log_density, modes.all, rng)
    return integral, nuts_run, modes
