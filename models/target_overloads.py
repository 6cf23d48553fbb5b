"""The Target's methods inside Numba's functions. Importing this module registers them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import models, overload_attribute, overload_method, register_model, typeof_impl

from mcparity.core.jit import inline_kernel_step
from mcparity.models.density import TERM_WEIGHTS, Term
from mcparity.models.target import (
    DENSITY_CALLS,
    GRADIENT_CALLS,
    TERM_CALLS,
    CallLimitError,
    DensityTarget,
)


class _TargetType(types.NamedTuple):  # type: ignore[misc]
    """A distinct Numba type, so that the overloads apply to no other named tuple."""


def _infer_target_type(target: DensityTarget, context: Any) -> _TargetType:
    # The density's function is part of the type, so the gradient factory is attached to it. The
    # gradient is then compiled only for a sampler that calls it.
    target.function.make_gradient = target._density.make_gradient  # type: ignore[attr-defined]
    return _TargetType([typeof_impl(field, context) for field in target], DensityTarget)


@inline_kernel_step
def _load_point(point: Any, call_counts: Any, max_calls: int, x: Any) -> None:
    if len(x) != len(point):
        raise ValueError("The target takes one point of target.dim values")
    for i in range(len(point)):
        point[i, 0] = x[i]
    call_counts[DENSITY_CALLS] += 1
    if call_counts[DENSITY_CALLS] > max_calls:
        raise CallLimitError


def _overload_log_density(target: Any, x: Any) -> Callable[..., float]:
    def compute_log_density(target: Any, x: Any) -> float:
        _load_point(target.point, target.call_counts, target.max_calls, x)
        target.function(target.point, target.packed_data, target.out)
        if target.out[0] > -math.inf:
            return float(target.out[0])
        return -math.inf

    return compute_log_density


def _create_term_overload(term: Term) -> Callable[..., Any]:
    prior_weight, likelihood_weight = TERM_WEIGHTS[term]

    def evaluate_term(target: Any, x: Any) -> Any:
        target.call_counts[TERM_CALLS] += 1
        target.packed_data[0] = prior_weight
        target.packed_data[1] = likelihood_weight
        value = target.log_density(x)
        target.packed_data[0] = target.packed_data[1] = 1.0
        return value

    def get_implementation(target: Any, x: Any) -> Any:
        return evaluate_term

    return get_implementation


def _overload_log_density_and_gradient(target: Any, x: Any) -> Callable[..., Any]:
    function = target.types[target.fields.index("function")].dispatcher.make_gradient()

    def compute_log_density_and_gradient(target: Any, x: Any) -> Any:
        _load_point(target.point, target.call_counts, target.max_calls, x)
        target.call_counts[GRADIENT_CALLS] += 1
        gradient = np.empty((target.dim, 1))
        function(target.point, target.packed_data, target.out, gradient)
        if target.out[0] > -math.inf:
            return target.out[0], gradient.reshape(target.dim)
        return -math.inf, np.zeros(target.dim)

    return compute_log_density_and_gradient


def _overload_gradient(target: Any, x: Any) -> Callable[..., Any]:
    def compute_gradient(target: Any, x: Any) -> Any:
        return target.log_density_and_gradient(x)[1]

    return compute_gradient


def _overload_names(target: Any) -> Callable[..., Any]:
    def get_names(target: Any) -> Any:
        return [str(label) for label in target.labels]

    return get_names


typeof_impl.register(DensityTarget)(_infer_target_type)
register_model(_TargetType)(models.TupleModel)
overload_attribute(_TargetType, "names")(_overload_names)
overload_method(_TargetType, "log_density")(_overload_log_density)
overload_method(_TargetType, "log_prior")(_create_term_overload("prior"))
overload_method(_TargetType, "log_likelihood")(_create_term_overload("likelihood"))
overload_method(_TargetType, "log_density_and_gradient")(_overload_log_density_and_gradient)
overload_method(_TargetType, "gradient")(_overload_gradient)
