"""Resolve sampler SPECs and objects to adapters."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from mcparity.core.errors import InputError, create_unknown_error, format_exception
from mcparity.core.names import deduplicate_names
from mcparity.core.options import (
    Options,
    convert_arguments,
    create_from_options,
    get_parameters,
    get_signature,
)
from mcparity.execution.serialization import register_by_value
from mcparity.inputs.specs import Spec, convert_to_list, get_object_name, load_object
from mcparity.models.group.model import GroupModel
from mcparity.models.model import Case
from mcparity.samplers.adapters.function import FunctionSampler
from mcparity.samplers.protocol import Traits
from mcparity.samplers.registry import BUILT_IN, NATIVE_SAMPLERS, get_registered_samplers
from mcparity.samplers.sampler_adapter import SamplerAdapter

TRAIT_OPTIONS = ("approximate", "chains", "warmup", "markov", "costly", "unconstrained")

GROUP_SAMPLER = "hmc"


@dataclass(frozen=True)
class SamplerSelection:
    samplers: list[SamplerAdapter]
    optional_names: set[str]  # Selected only by "all". Skipping one does not block a pass.
    has_user_code: bool  # Whether any SPEC loads a user's code.

    @property
    def are_hand_rolled(self) -> bool:
        return all(sampler.is_native for sampler in self.samplers)


def resolve_samplers(
    requested: Any, default: tuple[str, ...] = NATIVE_SAMPLERS, cases: Sequence[Case] = ()
) -> SamplerSelection:
    """Return adapters for `requested`, or for `default` if it is None.

    If all `cases` are group models, `default` excludes the native samplers without a gradient.
    """
    if cases and all(isinstance(case.model, GroupModel) for case in cases):
        default = tuple(
            name for name in default if name == GROUP_SAMPLER or name not in NATIVE_SAMPLERS
        )
    custom_labels = []
    if requested is None:
        requested_items = list(default)
    elif isinstance(requested, Mapping) and requested:
        custom_labels = [str(label) for label in requested]
        requested_items = list(requested.values())
    else:
        requested_items = convert_to_list(requested)
    specs = [item for item in requested_items if isinstance(item, str)]
    optional_names = []
    if "all" in specs:
        optional_names = [name for name in get_registered_samplers() if name not in specs]
    items = [
        item for item in requested_items if not (isinstance(item, str) and item == "all")
    ] + optional_names
    if custom_labels and "all" in specs:
        raise InputError('"all" takes no label. Give each sampler its own, or give a list.')
    labels = deduplicate_names(custom_labels or map(_get_label, items))
    adapters = [
        replace(_resolve_sampler(item), name=name) for item, name in zip(items, labels, strict=True)
    ]
    return SamplerSelection(adapters, set(optional_names), any(map(is_user_spec, items)))


def _get_label(item: Any) -> str:
    if not isinstance(item, str):
        return get_object_name(item)
    return str(Spec.from_string(item).options.get("label", item.strip()))


def is_user_spec(item: Any) -> bool:
    """Return whether `item` is a SPEC of a user's code, which runs in a separate process."""
    return isinstance(item, str) and Spec.from_string(item).name not in BUILT_IN


def resolve_single_sampler(requested: Any, is_group: bool = False) -> SamplerAdapter:
    """Return the adapter for `requested`, or for the fastest native sampler if it is None."""
    if requested is None:
        requested = GROUP_SAMPLER if is_group else "independence"
    adapters = resolve_samplers([requested]).samplers
    if len(adapters) > 1:
        raise InputError("This command takes one sampler. Name only one.")
    if adapters[0].skip_reason:
        raise InputError(adapters[0].skip_reason)
    return adapters[0]


def _resolve_sampler(item: Any) -> SamplerAdapter:
    if not isinstance(item, str):
        register_by_value(item)
        return _adapt_user_sampler(item, {}, get_object_name(item))
    spec = Spec.from_string(item)
    if spec.name.startswith("cmd:") or spec.name.endswith(".stan"):
        return _adapt_program(spec)
    if spec.is_import_path:
        return _adapt_user_sampler(load_object(spec.name), spec.options, spec.name)
    entry = BUILT_IN.get(spec.name) or get_registered_samplers().get(spec.name)
    if entry is None:
        raise create_unknown_error(
            "sampler", spec.name, get_registered_samplers(), "Your own is written file.py:object."
        )
    if entry.skip_reason:
        return SamplerAdapter(spec.name, skip_reason=entry.skip_reason)
    try:
        sampler_type = load_object(entry.import_path)
    except InputError as error:  # One broken package must not make "all" fail.
        return SamplerAdapter(spec.name, skip_reason=str(error))
    if spec.name not in BUILT_IN:
        return _adapt_user_sampler(sampler_type, spec.options, spec.name)
    if "unconstrained" in spec.options:
        raise InputError(f"{spec.name} chooses its own scale. Drop unconstrained=.")
    sampler = create_from_options(
        sampler_type, _filter_sampler_options(sampler_type, spec.options), spec.name
    )
    return SamplerAdapter(
        spec.name, sampler, _resolve_traits(sampler, spec.options, spec.name), spec.name
    )


def _adapt_program(spec: Spec) -> SamplerAdapter:
    from mcparity.inputs.programs import create_command_sampler, create_stan_sampler

    arguments = _filter_sampler_options(None, spec.options)
    if spec.name.startswith("cmd:"):
        command = create_command_sampler(spec.name.removeprefix("cmd:"), arguments)
        traits = replace(_resolve_traits(command, spec.options, spec.name), continues=False)
        return SamplerAdapter(spec.name, command, traits, form="command")
    if skip_reason := BUILT_IN["stan"].skip_reason:
        return SamplerAdapter(spec.name, skip_reason=skip_reason)
    if "unconstrained" in spec.options:
        raise InputError("Stan chooses its own scale. Drop unconstrained=.")
    stan = create_stan_sampler(spec.name, arguments)
    return SamplerAdapter(
        spec.name, stan, _resolve_traits(stan, spec.options, spec.name), form="stan"
    )


def _adapt_user_sampler(sampler: Any, options: Options, label: str) -> SamplerAdapter:
    """Wrap a user's sampler. A class receives `options` once, and a function on each call."""
    arguments = convert_arguments(sampler, _filter_sampler_options(sampler, options), label)
    declared = {
        key: value
        for key, value in options.items()
        if key not in arguments or _is_trait_value(key, value)
    }
    if inspect.isclass(sampler):
        try:
            sampler = sampler(**arguments)
        except Exception as error:
            raise InputError(
                f"Making {label} raised {format_exception(error)}. Check its options."
            ) from None
        arguments = {}

    traits = _resolve_traits(sampler, declared, label)
    if hasattr(sampler, "prepare") and hasattr(sampler, "advance"):
        if arguments:
            raise InputError(f"{label} is already made, so it takes no options. Name its class.")
        return SamplerAdapter(label, sampler, traits)
    try:
        get_signature(sampler).bind(*range(4), **arguments)
    except TypeError as error:
        raise InputError(
            f"{label} cannot be called as a sampler: {error}. Give a function "
            "f(target, start, steps, rng), or an object with prepare and advance."
        ) from None
    traits = replace(traits, continues=False, is_ensemble=False)
    return SamplerAdapter(label, FunctionSampler(sampler, arguments, traits.warmup), traits)


def _filter_sampler_options(sampler: Any, options: Options) -> dict[str, Any]:
    """Return `options` without those that only declare a trait or a label."""
    reserved_names = {*TRAIT_OPTIONS, "label"} - set(get_parameters(sampler))
    return {key: value for key, value in options.items() if key not in reserved_names}


def _is_trait_value(name: str, value: Any) -> bool:
    """Return whether `value` declares a trait. A method, or a non-integer `warmup`, does not."""
    if name == "warmup":
        return isinstance(value, Integral) and not isinstance(value, bool)
    return not callable(value)


def _resolve_traits(sampler: Any, options: Options, label: str) -> Traits:
    names = [field.name for field in fields(Traits) if hasattr(sampler, field.name)]
    attributes = {
        name: getattr(sampler, name)
        for name in names
        if _is_trait_value(name, getattr(sampler, name))
    }
    declared = {key: value for key, value in options.items() if key in TRAIT_OPTIONS}
    return create_from_options(Traits, attributes | declared, label)
