"""A case with its reference, which converts a sampler's points into comparable draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.models import protocols
from mcparity.models.density import BatchDensity
from mcparity.models.model import Case, Model
from mcparity.models.modes import Mode, Modes
from mcparity.models.transform import Transform
from mcparity.samplers.faults import Fault
from mcparity.validation.compare import Comparison, compare_draws
from mcparity.validation.records import DensityParity, Difference
from mcparity.validation.reference.mode_weights import find_missed_modes
from mcparity.validation.reference.reference import Reference
from mcparity.validation.reference.solution import Solution

AT_BOUND_SDS = 5.0  # A well-sized random walk proposes beyond a bound that is this close.
MAX_REPORTED_DETERMINISTICS = 20  # Elements reported in addition to the checked parameters.


@dataclass(frozen=True)
class SolvedCase:
    case: Case
    solution: Solution
    parity: DensityParity

    @property
    def model(self) -> Model:
        return self.case.model

    @property
    def reference(self) -> Reference:
        return self.solution.reference

    @property
    def reference_points(self) -> Floats:
        """The reference's draws as points, `[dim, k]`."""
        return self.reference.draws.flat_points

    @property
    def is_at_bound(self) -> bool:
        """Whether any posterior mean is within AT_BOUND_SDS of a bound."""
        points = self.reference_points
        distances = np.abs(points.mean(axis=1) - self.model.bounds) / points.std(axis=1)
        return bool((distances < AT_BOUND_SDS).any())

    def draw_exact_starts(self, count: int, rng: np.random.Generator) -> Floats:
        """Return `count` distinct reference draws as `[count, dim]`, or all if there are fewer."""
        draws = self.reference.draws
        indices = rng.choice(draws.step_count, min(count, draws.step_count), replace=False)
        return np.asarray(draws.values[0, indices])

    def _select_density(self) -> tuple[BatchDensity, float]:
        """Return the faster of two equivalent densities, and its offset from the reference's."""
        density = self.model.get_density()
        if not density.is_compiled:
            return protocols.get_trusted_density(self.model), 0.0
        # In these cases, the reference's log density is PyMC's.
        if isinstance(self.model, protocols.CompilesPymc) or not self.solution.is_supplied:
            return density, self.parity.offset
        return density, 0.0

    def compute_log_density(self, points: Floats) -> Floats:
        """Return the log density at `points`, with the reference's additive constant."""
        density, offset = self._select_density()
        log_densities = density(points) - offset
        # Rounding can put a correct draw on a bound, where the density may be undefined.
        is_undefined = ~np.isfinite(log_densities)
        if is_undefined.any():
            transform = Transform(self.model.bounds)
            interior_points = transform.natural(transform.unconstrained(points[:, is_undefined]))
            log_densities[is_undefined] = density(interior_points) - offset
        return log_densities

    def evaluate_draws(self, draws: Draws, deterministic_count: int = 0) -> Draws:
        """Convert a sampler's `draws` to natural-scale parameters, with their log density.

        Up to `deterministic_count` elements of Deterministics follow the parameters.
        """
        points = draws.points
        model = self.model
        log_densities = draws.log_density
        if log_densities is None:
            log_densities = self.compute_log_density(points)
        if not np.isfinite(log_densities).all():
            point = points[:, ~np.isfinite(log_densities)][:6, 0]
            raise Fault(
                "bad-draws",
                f"Some draws lie where the density is zero, such as {point.round(6).tolist()}.",
                "Reject every proposal whose log density is -inf.",
            )
        quantity_count = len(protocols.get_checked_names(model)) + deterministic_count
        values = protocols.evaluate_quantities(model, points)[:quantity_count]
        evaluated = Draws.from_points(protocols.get_quantity_names(model)[:quantity_count], values)
        return replace(evaluated, log_density=log_densities, statistics=draws.statistics)

    def compare_draws(
        self, draws: Draws, extra_differences: Sequence[Difference] = ()
    ) -> Comparison:
        """Compare only the parameters with the reference, since they determine Deterministics."""
        evaluated = self.evaluate_draws(draws, MAX_REPORTED_DETERMINISTICS)
        return compare_draws(
            evaluated,
            self.reference,
            protocols.get_checked_names(self.model),
            extra_differences=extra_differences,
        )

    def is_reference_too_short(
        self, comparison: Comparison, tolerance: float, approximate: bool
    ) -> bool:
        """Return whether to extend the reference before deciding on `comparison`."""
        return (
            self.solution.can_extend
            and comparison.is_limited_by_reference(tolerance, approximate)
            and comparison.convergence.has_converged
        )

    def find_missed_modes(self, points: Floats) -> tuple[Mode, ...]:
        """Return the modes that a sampler's `points[dim, k]` reach and the reference lacks."""
        if self.solution.is_supplied:
            return ()
        known_modes = Modes(
            self.solution.modes, self._select_density()[0], Transform(self.model.bounds)
        )
        return find_missed_modes(known_modes, self.reference_points, points)
