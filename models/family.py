"""ModelFamily: a built-in model with its options, its cases and its simulator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np

from mcparity.core.errors import InputError
from mcparity.core.options import Options, create_from_options, parse_flag
from mcparity.models.group.model import GroupModel
from mcparity.models.model import Case, Model, TutorialSettings
from mcparity.models.protocols import Fittable


@dataclass(frozen=True)
class CaseDefinition:
    """The settings from which a built-in case is built."""

    purpose: str
    observation_count: int
    truth: dict[str, float]
    options: Options
    is_default: bool = True
    tutorial: TutorialSettings | None = None
    is_group: bool = False  # A group case has a different model, so "all" excludes it.


@dataclass(frozen=True)
class StudyDesign:
    """The specification of a simulated study."""

    parameters: Mapping[str, float]
    # Whether to draw unset parameters from the priors. Otherwise they take the tutorial's values.
    from_priors: bool
    observation_count: int  # For each subject.
    subject_count: int
    task_options: Options
    # Takes a subject's index, or the group's label.
    create_rng: Callable[[int | str], np.random.Generator]


# A subject's true parameters and data columns.
type SimulatedSubject = tuple[dict[str, float], dict[str, Any]]


@dataclass(frozen=True)
class ModelFamily[O]:
    """A built-in model's factories and cases. `O` is the dataclass of its options."""

    name: str
    summary: str
    parameters: tuple[str, ...]  # Every parameter that any option can enable.
    options_class: type[O]
    case_definitions: Mapping[str, CaseDefinition]
    # Builds a case's model from `(case name, options, observation count, rng)`.
    case_factory: Callable[[str, O, int, np.random.Generator], Model]
    subject_factory: Callable[[Any, O], Fittable]  # The model on one subject's data.
    simulate_study: Callable[[O, StudyDesign], list[SimulatedSubject]]
    # Used with the option `group`.
    group_factory: Callable[[Mapping[str, Any], O], GroupModel] | None = None

    def parse_options(self, options: Options) -> O:
        if "group" in options and not self.group_factory:
            raise InputError(f"The {self.name} model has no group form. Fit each subject alone.")
        return create_from_options(self.options_class, options, self.name)

    def is_group(self, options: Options) -> bool:
        return parse_flag(options.get("group", False)) in (True, 1)

    def build_model(self, data: Any, options: Options) -> Fittable:
        return self.subject_factory(data, self.parse_options(options))

    def build_group(self, data: Mapping[str, Any], options: Options) -> GroupModel:
        assert self.group_factory
        if len(data) < 2:
            raise InputError(
                "A group needs two subjects or more, and these data have one. Fit it without the "
                "group, or name the column of subjects with --column subject=NAME."
            )
        return self.group_factory(data, self.parse_options(options))

    def build_case(self, name: str, options: Options, size: int | None = None) -> Case:
        """Build the case `name`. `size` overrides its default observation count."""
        definition = self.case_definitions[name]
        rng = np.random.default_rng(crc32(name.encode()))
        case_options = options
        if "priors" not in options:
            case_options = {**definition.options, **options}
        model = self.case_factory(
            name, self.parse_options(case_options), size or definition.observation_count, rng
        )
        create_resized = None
        if not definition.is_group:
            create_resized = partial(self.build_case, "large", options)
        return Case(
            self.name, name, model, (), definition.truth, create_resized, definition.tutorial
        )
