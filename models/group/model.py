"""The base class of group models, independent of the subjects' likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats, create_infinite_bounds
from mcparity.core.names import Axis, format_element_names
from mcparity.models.density import BatchDensity, Term
from mcparity.models.group.approximation import Approximation, approximate_posterior
from mcparity.models.group.centring import Centring
from mcparity.models.group.population import GROUP_LABEL, Population
from mcparity.models.protocols import Fittable


@dataclass(frozen=True)
class GroupModel(ABC):
    population: Population
    subjects: Mapping[str, Fittable]  # Single-subject models with the population's parameters.

    has_custom_gradient = True

    @abstractmethod
    def get_centred_density(self, centring: Centring, term: Term = "posterior") -> BatchDensity: ...

    @abstractmethod
    def evaluate_subjects(self, latent: Floats) -> tuple[Floats, Floats]:
        """Return per-subject log-likelihoods and gradients at `latent[parameters, subjects, k]`."""

    @property
    @abstractmethod
    def data(self) -> Mapping[str, Any]: ...

    @abstractmethod
    def format_description(self) -> tuple[str, ...]: ...

    def get_density(self, term: Term = "posterior") -> BatchDensity:
        return self.get_centred_density(
            Centring.create_identity(self.population, len(self.subjects)), term
        )

    def compute_fingerprint(self) -> bytes:
        fingerprints = (subject.compute_fingerprint() for subject in self.subjects.values())
        return repr(self.population).encode() + b"".join(fingerprints)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (
            *self.population.prefix_names("mu", "sigma"),
            *self._expand_subject_names(self.population.prefix_names("z")),
        )

    @property
    def quantity_names(self) -> tuple[str, ...]:
        """The parameters' names, then the typical subject's values, then each subject's."""
        return (
            *self.names,
            *self.population.prefix_names(GROUP_LABEL),
            *self._expand_subject_names(self.population.names),
        )

    def _expand_subject_names(self, names: tuple[str, ...]) -> list[str]:
        return [
            element_name
            for name in names
            for element_name in format_element_names(name, (len(self.subjects),))
        ]

    @property
    def parameter_count(self) -> int:
        return len(self.names)

    @property
    def axes(self) -> dict[str, tuple[Axis, ...]]:
        names = (*self.population.prefix_names("z"), *self.population.names)
        return dict.fromkeys(names, (Axis("subject", tuple(self.subjects)),))

    def compute_quantities(self, points: Floats) -> Floats:
        typical_values = self.population.to_natural(points[: len(self.population.names)])
        return np.vstack([points, typical_values, *self.population.compute_subject_values(points)])

    @property
    def bounds(self) -> Floats:
        bounds = create_infinite_bounds(len(self.names))
        varying_count = len(self.population.names)
        bounds[0, varying_count : 2 * varying_count] = 0.0
        return bounds

    @property
    def observation_count(self) -> int:
        return sum(subject.observation_count for subject in self.subjects.values())

    @cached_property
    def approximation(self) -> Approximation:
        return approximate_posterior(self.population, len(self.subjects), self.evaluate_subjects)

    def draw_approximate_points(self, count: int) -> Floats:
        """Draw points `[dim, count]` from the approximation, in the model's coordinates."""
        approximation = self.approximation
        return approximation.centring.to_model_coordinates(
            approximation.draw_points(count, np.random.default_rng(0))
        )

    def get_initial_points(self) -> Floats:
        return self.draw_approximate_points(64)
