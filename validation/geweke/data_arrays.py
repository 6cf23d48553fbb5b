"""Read one simulated data set, whatever object holds it, into named arrays of numbers."""

import contextlib
import math
from collections import deque
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, fields, is_dataclass
from numbers import Number
from types import ModuleType
from typing import Any
from zlib import crc32

import cloudpickle
import numpy as np

from mcparity.core.arrays import Floats

# The pilot holds 1,000 data sets, so these bound its memory to about 160 MB.
MAX_DATA_ELEMENTS = 20_000
MAX_ARRAY_ELEMENTS = 4096  # A larger array is averaged in blocks.
_MAX_DEPTH = 32  # A deeper item is hashed. It keeps the recursion within Python's limit.


@dataclass
class DataArrays:
    """Copies of the items of a data set, by their paths, such as `data['y']`."""

    arrays: dict[str, Floats] = field(default_factory=dict)
    hashed_paths: set[str] = field(default_factory=set)  # Not numeric: elements are hashes or NaN.
    averaged_paths: set[str] = field(default_factory=set)  # Over MAX_ARRAY_ELEMENTS.
    is_truncated: bool = False  # Whether items past MAX_DATA_ELEMENTS were left out.

    def is_equal(self, other: "DataArrays") -> bool:
        """Return whether both have the same paths and values."""
        if self.arrays.keys() != other.arrays.keys():
            return False
        return all(
            array.tobytes() == other.arrays[path].tobytes() for path, array in self.arrays.items()
        )


def read_arrays(data: Any) -> DataArrays:
    """Flatten nested containers, data frames and objects.

    Parameters
    ----------
    data
        What `draw_data` returned.

    Returns
    -------
    DataArrays
        Every leaf of `data`, up to MAX_DATA_ELEMENTS elements in total.
    """
    result = DataArrays()
    element_count = 0
    for name, array, is_hashed in _iterate_leaves(data, "data", ()):
        if is_hashed:
            result.hashed_paths.add(name)
        if array.size > MAX_ARRAY_ELEMENTS:
            result.averaged_paths.add(name)
        result.arrays[name] = _average_blocks(np.atleast_1d(array))
        element_count += max(result.arrays[name].size, 1)
        if element_count > MAX_DATA_ELEMENTS:
            result.is_truncated = True
            break
    return result


def _iterate_leaves(
    item: Any, name: str, ancestors: tuple[int, ...]
) -> Iterator[tuple[str, Floats, bool]]:
    """Yield the path and values of each leaf, and whether the values are hashes."""
    if item is None or id(item) in ancestors:
        return
    children = None
    if len(ancestors) < _MAX_DEPTH:
        try:
            children = _get_children(item)
        except Exception:  # Indexing and conversion run user code. The item is then unreadable.
            yield name, np.array(np.nan), True
            return
    if children is None:
        yield name, *_convert_leaf(item)
        return
    for suffix, child in children.items():
        yield from _iterate_leaves(child, name + suffix, (*ancestors, id(item)))


def _get_children(item: Any) -> dict[str, Any] | None:
    """Return the items of a container by path suffix, or None for a leaf."""
    if isinstance(item, np.ndarray | np.generic | complex):
        return _split_array(np.asanyarray(item))
    if isinstance(item, Mapping) or (hasattr(item, "columns") and hasattr(item, "__getitem__")):
        return {f"[{key!r}]": item[key] for key in getattr(item, "columns", item)}
    if isinstance(item, list | tuple | deque | Set | range):
        return _split_sequence(list(item))
    if hasattr(item, "toarray"):
        return {"": item.toarray()}
    if hasattr(item, "__array__"):
        return {"": np.asarray(item)}
    return _get_attributes(item)


def _split_array(array: np.ndarray) -> dict[str, Any] | None:
    if array.dtype.names:
        return {f"[{key!r}]": array[key] for key in array.dtype.names}
    if array.dtype.kind == "c":
        return {".real": array.real, ".imag": array.imag}
    if array.dtype.kind == "O":
        return {"": array.tolist()}
    return None


def _split_sequence(items: list[Any]) -> dict[str, Any] | None:
    if all(item is None or isinstance(item, Number | np.bool_) for item in items):
        is_complex = any(isinstance(item, complex) for item in items)
        return {"": np.array(items, np.complex128 if is_complex else np.float64)}
    if all(isinstance(item, str) for item in items):
        return {"": np.array(items)}
    return {f"[{index}]": item for index, item in enumerate(items)}


def _get_attributes(item: Any) -> dict[str, Any] | None:
    if isinstance(item, type | ModuleType | Number | str):
        return None
    if is_dataclass(item):
        return {
            f".{item_field.name}": getattr(item, item_field.name, None)
            for item_field in fields(item)
        }
    if callable(item):
        return None
    names = [*getattr(item, "__dict__", ()), *getattr(item, "__slots__", ())]
    if not names:
        return None
    return {f".{name}": getattr(item, name, None) for name in names}


def _convert_leaf(item: Any) -> tuple[Floats, bool]:
    if isinstance(item, np.ma.MaskedArray) and item.dtype.kind in "biuf":
        return np.ma.filled(item.astype(np.float64), np.nan), False
    if isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "SU":
        hashes = [crc32(ascii(text).encode()) for text in item.ravel().tolist()]
        return np.array(hashes, np.float64).reshape(item.shape), True
    if isinstance(item, np.ndarray | np.generic | Number):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return np.array(item, np.float64), False
    try:
        return np.array(float(crc32(cloudpickle.dumps(item)))), True
    except Exception:  # Pickling runs user code. NaN marks an item that cannot be compared.
        return np.array(np.nan), True


def _average_blocks(array: Floats) -> Floats:
    """Shrink the longest axis until the size is within MAX_ARRAY_ELEMENTS, dropping no value."""
    while array.size > MAX_ARRAY_ELEMENTS:
        axis = int(np.argmax(array.shape))
        block_length = math.ceil(array.size / MAX_ARRAY_ELEMENTS)
        starts = np.arange(0, array.shape[axis], block_length)
        is_finite = np.isfinite(array)
        sums = np.add.reduceat(np.where(is_finite, array, 0), starts, axis)
        array = sums / np.maximum(np.add.reduceat(is_finite, starts, axis, np.float64), 1)
    return array
