"""A hash of a PyTensor graph, which exists only if the graph fully determines what it computes."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Op, Variable
from pytensor.graph.traversal import io_toposort
from pytensor.graph.type import Type

_LIBRARIES = ("builtins", "pytensor", "pymc")  # Their versions are part of the cache's key.
_PLAIN_TYPES = (str, bytes, bool, int, float, np.dtype, Type, type(None))


class _OpaqueError(Exception):
    """The graph holds Python code or an object whose behaviour its description does not fix."""


def hash_graph(outputs: Sequence[Any]) -> bytes | None:
    """Return a hash of the operations, constants and wiring, or None if some part is opaque."""
    try:
        return _hash_outputs([], outputs)
    except _OpaqueError:
        return None


def _hash_outputs(inputs: Sequence[Any], outputs: Sequence[Any]) -> bytes:
    hashes = {variable: _hash_parts("input", index) for index, variable in enumerate(inputs)}

    def get_hash(variable: Any) -> bytes:
        if variable not in hashes:
            hashes[variable] = _hash_leaf(variable, len(hashes))
        return hashes[variable]

    for node in io_toposort(inputs, outputs):
        node_hash = _hash_parts(
            _describe_op(node.op), [get_hash(variable) for variable in node.inputs]
        )
        for index, output in enumerate(node.outputs):
            hashes[output] = _hash_parts(node_hash, index, output.type)
    return _hash_parts([get_hash(output) for output in outputs])


def _hash_leaf(variable: Any, index: int) -> bytes:
    if isinstance(variable, Constant):
        return _hash_parts(variable.type, variable.data)
    if isinstance(variable, SharedVariable):
        return _hash_parts(variable.type, variable.get_value(borrow=True))
    return _hash_parts(variable.type, variable.name, index)


def _describe_op(op: Any) -> list[Any]:
    op_class = type(op)
    if not _is_from_library(op_class):
        raise _OpaqueError
    description = [op_class.__module__, op_class.__qualname__]
    if hasattr(op, "inner_outputs"):
        inner_hash = _hash_outputs(op.inner_inputs, op.inner_outputs)
        return [*description, inner_hash, str(getattr(op, "info", ""))]
    if hasattr(op, "__props__"):
        return [*description, *(getattr(op, name) for name in op.__props__)]
    if hasattr(op, "output_types_preference") or not vars(op):  # A scalar function, or stateless.
        return [*description, str(op)]
    raise _OpaqueError


def _is_from_library(value_class: type) -> bool:
    return value_class.__module__.partition(".")[0] in _LIBRARIES


def _hash_parts(*parts: Any) -> bytes:
    return hashlib.sha256(repr(_describe_value(parts)).encode()).digest()


def _describe_value(value: Any) -> Any:
    if isinstance(value, _PLAIN_TYPES):
        return repr(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple | list):
        return [_describe_value(item) for item in value]
    if isinstance(value, Mapping):
        return _describe_value(list(value.items()))
    if isinstance(value, slice):
        return "slice", _describe_value([value.start, value.stop, value.step])
    if isinstance(value, Op):
        return _describe_value(_describe_op(value))
    if isinstance(value, Variable):
        return _hash_outputs([], [value])
    if isinstance(value, type) and _is_from_library(value):
        return value.__qualname__
    if is_dataclass(value) and _is_from_library(type(value)):
        return _describe_value(
            [type(value), *(getattr(value, field.name) for field in fields(value))]
        )
    raise _OpaqueError
