"""The Model protocol, and Case: a model with the names that reports show."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from mcparity.core.arrays import Floats
from mcparity.core.options import Options
from mcparity.models.density import BatchDensity, Term


class Model(Protocol):
    """A posterior. Optional capabilities are separate protocols in protocols.py."""

    @property
    def names(self) -> tuple[str, ...]:
        """One name per sampled dimension."""

    @property
    def bounds(self) -> Floats:
        """The support: lower bounds in row 0 and upper bounds in row 1."""

    @property
    def observation_count(self) -> int:
        """The number of observations."""

    @property
    def data(self) -> Mapping[str, Any]:
        """The observed data and the constants, by name."""

    @property
    def has_custom_gradient(self) -> bool:
        """Whether the density's gradient is hand-written, and so must be checked."""

    def get_density(self, term: Term = "posterior") -> BatchDensity:
        """Return the log density that samplers evaluate, or one of its terms.

        Parameters
        ----------
        term : {"posterior", "prior", "likelihood"}
            The term to evaluate.

        Returns
        -------
        BatchDensity
            The batched log density of `term`, on the natural scale.
        """

    def get_initial_points(self) -> Floats:
        """Return points `[dim, ...]` that cover the plausible region. A grid keeps its shape."""

    def format_description(self) -> tuple[str, ...]:
        """Return one line for each prior and for the likelihood."""

    def compute_fingerprint(self) -> bytes:
        """Return bytes that change whenever the posterior does, for a fixed mcparity version."""


@dataclass(frozen=True)
class TutorialSettings:
    """The chain settings of the tutorial that a case comes from."""

    sampler_options: Mapping[str, Options]  # Defaults for built-in samplers, by their names.
    chain_count: int
    step_count: int
    start_ranges: dict[str, tuple[float, float]]  # Each is drawn uniformly between two values.


@dataclass(frozen=True)
class Case:
    """A model on one data set."""

    model_name: str
    name: str
    model: Model
    notes: tuple[str, ...] = ()
    # For simulated data: the true parameters, and a factory for another observation count.
    truth: dict[str, float] = field(default_factory=dict)
    create_resized: Callable[[int], "Case"] | None = None
    tutorial: TutorialSettings | None = None
    is_kernel_case: bool = False  # Only the transition kernel is tested, so mixing is not required.

    @property
    def label(self) -> str:
        return f"{self.model_name} / {self.name}"
