"""Resolve the `model`, `case` and `data` arguments to cases."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from mcparity.core.errors import InputError, create_unknown_error, format_exception, format_names
from mcparity.core.limits import MAX_PARAMETERS
from mcparity.core.names import deduplicate_names
from mcparity.core.options import convert_arguments
from mcparity.execution.serialization import register_by_value
from mcparity.inputs.specs import Spec, convert_to_list, load_object
from mcparity.models.adapters.plain_density import Density
from mcparity.models.adapters.pymc.twin import Twin
from mcparity.models.catalog import FAMILIES, get_family
from mcparity.models.exact.catalog import KERNEL_CASES, POSTERIORS, create_exact_model
from mcparity.models.family import ModelFamily
from mcparity.models.model import Case
from mcparity.studies.fitting.remarks import describe_prior_conflict
from mcparity.studies.readers.data_source import DataSource

USER_CASE = "data"  # The only case of a user's model.
# The two cases of each test posterior.
EXACT_CASE = "exact"
KERNEL_CASE = "kernel"


def resolve_built_in_model(model: object) -> tuple[ModelFamily[Any], Spec]:
    """Return the family and parsed SPEC of `model`, which must be a built-in model of data."""
    spec = Spec.from_string(model) if isinstance(model, str) else None
    if spec is None or spec.is_import_path or spec.name in POSTERIORS:
        raise InputError(f"This command needs a built-in model of data: {format_names(FAMILIES)}.")
    get_family(spec.name).parse_options({"priors": "tutorial", **spec.options})
    return get_family(spec.name), spec


def resolve_cases(
    models: Any, cases: Any, data: DataSource | None = None, default: tuple[str, ...] = ()
) -> list[Case]:
    """Return the selected cases of each model.

    Parameters
    ----------
    models
        A SPEC, a model object, "all", a list of those, or None for the default models.
    cases
        A case name, "all", a list of names, or None for the default cases.
    data
        The user's data, which replace `cases`.
    default
        The default case names. If it is empty, each model's default cases are used, and kernel
        cases are available. Only `validate` leaves it empty.
    """
    items = convert_to_list(models)
    requested_names = list(dict.fromkeys(convert_to_list(cases)))
    if data is not None and (not items or requested_names):
        raise InputError(
            "--data takes the place of --case, and needs a model: --model normal or --model bandit."
        )
    posterior_case_names = []
    if models is None:
        items = list(FAMILIES)
        if not default:
            items.extend(KERNEL_CASES)
    else:
        items = _expand_all_models(items)
        posterior_case_names.append(EXACT_CASE)
    if not default:
        posterior_case_names.append(KERNEL_CASE)

    labels = deduplicate_names(_get_label(item) for item in items)
    resolved_cases = []
    known_names = ["all"]
    for item, label in zip(items, labels, strict=True):
        spec = Spec.from_string(item) if isinstance(item, str) else None
        if data is not None and (not spec or spec.is_import_path or spec.name in POSTERIORS):
            raise InputError(f"{label} holds its own data. Drop --data.")
        if not spec or spec.is_import_path:
            known_names.append(USER_CASE)
            resolved_cases.append(_create_user_case(item, label))
        elif spec.name in POSTERIORS:
            known_names += posterior_case_names
            model = create_exact_model(spec.name, spec.options)
            names = _select_names(posterior_case_names, requested_names, posterior_case_names[:1])
            resolved_cases += [
                Case(label, name, model, is_kernel_case=name == KERNEL_CASE) for name in names
            ]
        elif data is not None:
            resolved_cases.append(_create_data_case(*resolve_built_in_model(item), label, data))
        else:
            family, _ = resolve_built_in_model(item)
            available_names, names = _select_family_cases(family, spec, requested_names, default)
            known_names += available_names
            resolved_cases += [
                replace(family.build_case(name, spec.options), model_name=label) for name in names
            ]
    _check_case_names(requested_names, known_names)
    return resolved_cases


def _expand_all_models(items: list[Any]) -> list[Any]:
    """Replace "all" by the built-in models that `items` does not already name."""
    specs = [item for item in items if isinstance(item, str)]
    if "all" not in specs:
        return items
    explicit_items = [item for item in items if not (isinstance(item, str) and item == "all")]
    return explicit_items + [name for name in (*FAMILIES, *POSTERIORS) if name not in specs]


def _check_case_names(requested_names: Sequence[str], known_names: Sequence[str]) -> None:
    for name in requested_names:
        if name not in known_names:
            raise create_unknown_error("case", str(name), dict.fromkeys(known_names))


def _select_family_cases(
    family: ModelFamily[Any], spec: Spec, requested: Sequence[str], default: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the case names that `family` has with `spec.options`, and the selected ones."""
    definitions = family.case_definitions
    group_names = [name for name, definition in definitions.items() if definition.is_group]
    if family.is_group(spec.options):
        return group_names, _select_names(group_names, requested, group_names)
    if not default:
        default = [name for name, definition in definitions.items() if definition.is_default]
    candidates = _select_names(definitions, requested, default)
    selected = [name for name in candidates if name in requested or name not in group_names]
    return list(definitions), selected


def _select_names(
    available: Iterable[str], requested: Sequence[str], default: Sequence[str]
) -> list[str]:
    return [name for name in available if name in (requested or default) or "all" in requested]


def resolve_single_case(model: Any, case: Any, data: DataSource | None = None) -> Case:
    """Return the one case that the arguments select. The default is `tutorial`."""
    cases = resolve_cases(model, case, data, default=("tutorial",))
    if len(cases) != 1:
        raise InputError(
            "This command takes one model and one case. Name them with --model and --case."
        )
    return cases[0]


def _create_data_case(family: ModelFamily[Any], spec: Spec, label: str, data: DataSource) -> Case:
    _, subjects = data.read_subjects(family, spec.options)
    if family.is_group(spec.options):
        group = family.build_group(subjects.data, spec.options)
        if len(group.names) > MAX_PARAMETERS:
            raise InputError(
                f"This group has {len(group.names):,} parameters, over the limit of "
                f"{MAX_PARAMETERS}. Take fewer subjects, or use fit, which has no such limit."
            )
        return Case(label, data.name, group, notes=subjects.notes)
    if len(subjects.data) > 1:
        raise InputError(
            f"The data hold {len(subjects.data):,} subjects: {format_names(subjects.data)}. "
            "Choose one with --subject."
        )
    ((subject, rows),) = subjects.data.items()
    model = family.build_model(rows, spec.options)
    name = data.name
    if subjects.columns:
        name = f"{data.name}, subject {subject}"
    return Case(label, name, model, notes=(*subjects.notes, *describe_prior_conflict(model)))


def _get_label(item: Any) -> str:
    if isinstance(item, str):
        return item.strip()
    return str(getattr(item, "__name__", None) or getattr(item, "name", None) or "model")


def _instantiate_model(factory: Any, options: dict[str, Any], label: str) -> Any:
    """Call `factory` with `options`, and clear `options`. A model is returned unchanged."""
    if not callable(factory) or hasattr(factory, "free_RVs"):
        return factory
    arguments = dict(options)
    options.clear()
    try:
        return factory(**convert_arguments(factory, arguments, label))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Calling {label} raised {format_exception(error)}. Fix that first."
        ) from None


def _create_user_case(item: Any, label: str) -> Case:
    options: dict[str, Any] = {}
    if isinstance(item, str):
        spec = Spec.from_string(item)
        item = load_object(spec.name)
        options = spec.options

    model = _instantiate_model(item, options, label)
    if isinstance(model, Density) and not options:
        for function in (model.log_density, model.gradient, model.exact):
            register_by_value(function)
        return Case(label, USER_CASE, model.create_model())

    import pymc as pm

    from mcparity.models.adapters.pymc.user_model import UserModel

    twin = None
    if isinstance(model, Twin):
        twin = model
        model = _instantiate_model(twin.pymc_model, options, label)
        for function in (twin.log_density, twin.log_prior, twin.log_likelihood, twin.gradient):
            register_by_value(function)
    if not isinstance(model, pm.Model | Density):
        raise InputError(
            f"{label} gives a {type(model).__name__}. Give a pm.Model, a function that returns "
            "one, a mcparity.Twin or a mcparity.Density."
        )
    if options:
        raise InputError(f"{label} takes no options. Make it a function with those arguments.")
    return Case(label, USER_CASE, UserModel.from_pymc(model, twin))
