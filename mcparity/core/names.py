"""The names of a variable's elements, as PyMC, Stan, R and JAGS write them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

NAME_ATTRIBUTE = "parameter_name"  # In NetCDF, where a parameter cannot be stored under its name.


@dataclass(frozen=True)
class Axis:
    """One axis of a variable: the name of its dimension and its labels, where it has them."""

    name: str = ""
    labels: tuple[str, ...] = ()


def format_labels(values: Iterable[object]) -> tuple[str, ...]:
    """Format coordinate `values` as text that is independent of the library that stored them."""

    def format_label(value: object) -> str:
        label = value.decode() if isinstance(value, bytes) else str(value)
        return re.sub(r"(?<=\d)\.0+$|[T ]00:00(:00(\.0+)?)?$", "", label.strip())

    return tuple(map(format_label, values))


def format_element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """Return `mu` for a scalar, or `beta[0]`, `beta[1]` and so on in row-major order."""
    if not shape:
        return [name]
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)]


def infer_variable_shapes(names: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """Return the shape of each variable in `names`. This inverts `format_element_names`.

    Only a complete array counts as one, so a parameter called `year[2020]` stays a scalar.
    """
    groups: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for name in names:
        if match := re.fullmatch(r"(.+)\[(\d+(?:,\d+)*)\]", name, re.ASCII):
            groups[match[1]][name] = tuple(map(int, match[2].split(",")))
        else:
            groups[name][name] = ()
    variables = {}
    for base, elements in groups.items():
        shape = tuple(max(axis) + 1 for axis in zip(*elements.values(), strict=False))
        has_full_size = math.prod(shape) == len(elements)
        if has_full_size and set(format_element_names(base, shape)) == set(elements):
            variables[base] = shape
        else:
            variables |= dict.fromkeys(elements, ())
    return variables


def split_name(name: str) -> tuple[str, tuple[str, ...]]:
    """Split `Z[2,1]`, `Z[2][1]`, `Z[north,2020]`, `Z.2.1` or R's `Z.2.1.` into name and indices."""
    if match := re.fullmatch(r"(.+?)((?:\[[^\[\]]+\])+)", name):
        indices = re.findall(r"[^\[\],]+", match[2])
        return match[1], format_labels(index.strip(" '\"") for index in indices)
    if match := re.fullmatch(r"(.+?)((?:\.\d+)+)\.?", name):
        return match[1], tuple(match[2].split(".")[1:])
    return name, ()


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names` with an occurrence number appended to each duplicate."""
    counts: Counter[str] = Counter()
    labels = []
    for name in names:
        counts[name] += 1
        if counts[name] > 1:
            labels.append(f"{name} ({counts[name]})")
        else:
            labels.append(name)
    return labels


def create_slug(*names: str) -> str:
    """Join `names` into a portable file name. Only the last component of a path is kept."""
    slugs = []
    for name in names:
        base_name = re.split(r"[/\\]", name)[-1]
        slugs.append(re.sub(r"[^a-z0-9_]+", "-", base_name.lower()).strip("-")[-60:])
    return "-".join(slugs)
