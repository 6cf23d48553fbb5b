"""Draws that were made elsewhere, and that cannot be extended or restarted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.models.protocols import (
    evaluate_quantities,
    get_quantity_names,
    get_test_quantity_names,
)
from mcparity.samplers.faults import inspect_draws
from mcparity.validation.compare import Comparison, compare_draws
from mcparity.validation.diagnostics.copies import reject_copies
from mcparity.validation.runs.observation import Observation
from mcparity.validation.runs.profile import SamplerProfile
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.statistics.rounding import Rounding
from mcparity.validation.statistics.weights import compute_pareto_k, resample_draws
from mcparity.validation.thresholds import MAX_ROUNDING_SDS

COARSE_ROUNDING_SDS = 0.005  # Values rounded to more sds than this blur the log density.


@dataclass(frozen=True)
class FileDraws:
    """A file's draws under the model's names, and what was done to get them."""

    source: str
    draws: Draws
    burn_in: int  # Draws that were dropped from each chain.
    ignored: set[str]
    unused: Mapping[str, Floats]  # Columns that might hold weights.
    notes: list[str]


@dataclass
class FileComparison:
    """Compares a file with a reference, allowing for the digits that were saved."""

    file: FileDraws
    solved: SolvedCase
    seed: int

    @cached_property
    def draws(self) -> Draws:
        """The draws, with equal weights."""
        return resample_draws(self.file.draws, self.seed)

    @property
    def points(self) -> Floats:
        """Points of the model, with the reference's draws in any coordinate that the file lacks."""
        rows = dict(zip(self.solved.model.names, self.solved.reference_points, strict=True))
        file_rows = dict(zip(self.draws.names, self.draws.flat_points, strict=True))
        draw_count = self.draws.chain_count * self.draws.step_count
        return np.array([np.resize(file_rows.get(name, rows[name]), draw_count) for name in rows])

    @property
    def profile(self) -> SamplerProfile:
        return SamplerProfile()

    def make_first_draws(self) -> None:
        """Compare the stored draws, which raises a Fault for invalid draws or copied chains."""
        _ = self.observation

    @cached_property
    def observation(self) -> Observation:
        moves = inspect_draws(self.draws, self._get_bounds())
        reject_copies(self.draws)
        return Observation(
            self.compare_draws(self.draws).with_diagnostics,
            self.draws.chain_count * self.draws.step_count,
            moves.acceptance_rate,
            pareto_k=compute_pareto_k(self.file.draws),
        )

    def compare_draws(self, draws: Draws) -> Comparison:
        reference = self.solved.reference
        resolutions = {name: self._get_resolution(name) for name in self._roundings}
        roundings = {
            name: rounding
            for name, rounding in self._roundings.items()
            if rounding != Rounding()
            and resolutions[name] < MAX_ROUNDING_SDS
            and np.diff(reference.marginals[name].quantiles).all()  # It is not discrete.
        }
        # Rounding can blur a narrow ridge, or move draws far along a density with a pole.
        is_precise = all(
            resolutions.get(name, np.inf) < COARSE_ROUNDING_SDS for name in self.solved.model.names
        ) and all(
            statistic.is_resolvable(roundings.get(statistic.names[0]))
            for statistic in reference.select_statistics(draws.names)
        )
        if is_precise:
            draws = self._add_derived_columns(draws)
        return compare_draws(draws, reference, roundings=roundings, seed=self.seed)

    @cached_property
    def _roundings(self) -> dict[str, Rounding]:
        return {
            name: Rounding.from_values(values)
            for name, values in self.draws.columns.items()
            if np.isfinite(values).all()
        }

    def _get_resolution(self, name: str) -> float:
        """Return the typical spacing of a column's saved values, in sds."""
        marginal = self.solved.reference.marginals[name]
        spacings = self._roundings[name].get_resolution(np.array(marginal.quantiles))
        return float(np.median(spacings)) / marginal.sd

    def _get_bounds(self) -> Floats:
        """Return each column's support, with room for a bound such as pi that was saved rounded."""
        model = self.solved.model
        supports = dict(zip(model.names, model.bounds.T, strict=True))
        bounds = np.array([supports.get(name, (-np.inf, np.inf)) for name in self.draws.names])
        for name, limits in zip(self.draws.names, bounds, strict=True):
            resolution = self._roundings.get(name, Rounding()).get_resolution(limits)
            limits += np.nan_to_num(resolution, posinf=0.0) * [-0.499, 0.499]
        return bounds.T

    def _add_derived_columns(self, draws: Draws) -> Draws:
        """Add the log density, and the model's test quantities that the file lacks."""
        model = self.solved.model
        points = draws.select_columns(model.names).points
        columns = draws.columns
        if absent := [name for name in get_test_quantity_names(model) if name not in columns]:
            values = evaluate_quantities(model, points)
            columns |= {name: values[get_quantity_names(model).index(name)] for name in absent}
        draws = replace(Draws.from_columns(columns), log_weights=draws.log_weights)
        log_densities = self.solved.compute_log_density(points)
        if np.isfinite(log_densities).all():
            return replace(draws, log_density=log_densities)
        return draws
