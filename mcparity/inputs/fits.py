"""Resolve the arguments of `fit` to its models, its methods and its MCMC plan."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mcparity.core.errors import InputError, create_unknown_error
from mcparity.core.limits import MAX_DRAWS, MAX_PARAMETERS
from mcparity.core.options import Options, require_count
from mcparity.inputs.cases import resolve_built_in_model
from mcparity.inputs.samplers import GROUP_SAMPLER, resolve_single_sampler
from mcparity.inputs.specs import convert_to_list
from mcparity.inputs.starts import Starts, resolve_chains_and_starts
from mcparity.models.family import ModelFamily
from mcparity.studies.fitting.group import mcmc as group_mcmc
from mcparity.studies.fitting.mcmc import McmcPlan
from mcparity.studies.fitting.study import StudyModel

METHODS = ("mle", "map", "mcmc")
# These options describe the data, so they apply to every model.
_DATA_OPTION_NAMES = ("arms", "missing")


def resolve_models(
    model: str, against: Any, group: bool
) -> tuple[ModelFamily[Any], dict[str, Options]]:
    """Return the model family, and the options of `model` and its rivals `against`, by SPEC."""
    family, spec = resolve_built_in_model(model)
    model_options = dict(spec.options)
    if group:
        if not family.is_group({"group": True, **spec.options}):
            raise InputError(
                f"{model} is no group model, but --group asks for one. Drop one of them."
            )
        model_options["group"] = True
    options_by_spec = {model: model_options}
    for rival_name in convert_to_list(against):
        rival_family, rival_spec = resolve_built_in_model(rival_name)
        if rival_family is not family:
            raise InputError(
                f"{rival_name} is a model of other data than {model} is. Name a rival of it."
            )
        rival_options = _inherit_options(family, model_options, rival_spec.options)
        for key in _DATA_OPTION_NAMES:
            if rival_options.get(key) != model_options.get(key):
                raise InputError(f"Rivals share their data. Give {key}= in the first model alone.")
        for name, options in options_by_spec.items():
            if family.parse_options(options) == family.parse_options(rival_options):
                raise InputError(f"{rival_name} is the same model as {name}. Name each once.")
        options_by_spec[rival_name] = rival_options
    family.parse_options(options_by_spec[model])
    return family, {**options_by_spec}


def _inherit_options(family: ModelFamily[Any], first: Options, rival: Options) -> dict[str, Any]:
    """Return the options `rival`, completed with those of the `first` model that it does not set.

    A rival that would equal the first model, as a bare `bandit` would, is meant to be simpler. It
    does not inherit the free parameters or, if there are none, anything but the data's options.
    """
    inherited = dict(first)
    if not family.is_group(inherited | dict(rival)):
        inherited.pop("group_sd", None)
        if inherited.get("priors") == "hbayesdm":  # These priors exist only for a group.
            del inherited["priors"]
    fixed = {
        key: value
        for key, value in inherited.items()
        if value != "free" and key != "learning_rates"
    }
    shared = {key: inherited[key] for key in inherited.keys() & {*_DATA_OPTION_NAMES, "group"}}
    for options in (inherited, fixed):
        if family.parse_options(options | dict(rival)) != family.parse_options(first):
            return options | dict(rival)
    return shared | dict(rival)


def describe_inherited_options(options_by_spec: Mapping[str, Options]) -> Iterator[str]:
    """Yield a note for each rival in `options_by_spec` that inherits an option of the model."""
    model, *rivals = options_by_spec
    for rival in rivals:
        own_names = {*resolve_built_in_model(rival)[1].options, *_DATA_OPTION_NAMES, "group"}
        pairs = [
            f"{key}={value}"
            for key, value in options_by_spec[rival].items()
            if key not in own_names
        ]
        if pairs:
            yield f"{rival} inherits {', '.join(pairs)} from {model}."


def resolve_methods(methods: Any, is_group: bool, has_rivals: bool) -> tuple[str, ...]:
    """Return the requested `methods`, or the defaults, in the order of `METHODS`."""
    requested = [str(name).lower() for name in convert_to_list(methods)]
    if not requested:
        return ("mcmc",) if is_group else METHODS
    for name in requested:
        if name not in METHODS:
            raise create_unknown_error("method", name, METHODS)
    if has_rivals and "mcmc" not in requested:
        raise InputError("--against ranks models by their MCMC draws. Add --method mcmc.")
    return tuple(name for name in METHODS if name in requested)


@dataclass(frozen=True)
class SamplingOptions:
    """The MCMC arguments of `fit`, as the user passed them."""

    sampler: Any
    chains: int | None
    steps: int | None
    burn_in: int | None
    starts: Starts

    def __post_init__(self) -> None:
        if self.burn_in is not None:
            require_count("The burn-in", self.burn_in, 0, MAX_DRAWS)
        if self.steps is not None:
            require_count("The number of steps", self.steps, (self.burn_in or 0) + 20, MAX_DRAWS)

    def create_plan(self, model: StudyModel) -> McmcPlan:
        """Return the MCMC plan for `model`. Invalid options raise here, not once per subject."""
        adapter = resolve_single_sampler(self.sampler, bool(model.group))
        requested_chains = self.chains
        names = model.group.names if model.group else model.parameter_names
        if model.group and adapter.built_in_name == GROUP_SAMPLER:
            if requested_chains is None:
                requested_chains = min(adapter.traits.chains, group_mcmc.DEFAULT_CHAIN_COUNT)
        elif len(names) > MAX_PARAMETERS:
            raise InputError(
                f"This group has {len(names):,} parameters, and over {MAX_PARAMETERS} only "
                f"{GROUP_SAMPLER} can fit it. Drop --sampler."
            )
        chain_count, start_points = resolve_chains_and_starts(
            names, adapter.traits, requested_chains, self.steps or 1, self.starts
        )
        return McmcPlan(adapter, chain_count, start_points, self.steps, self.burn_in)
