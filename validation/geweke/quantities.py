"""The quantities that the test tracks along each chain, fixed from the joint distribution alone."""

import math
from dataclasses import dataclass

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError
from mcparity.core.names import deduplicate_names, format_element_names
from mcparity.validation.geweke.replicates import OutputSchema
from mcparity.validation.geweke.scores import RankScores

_MIN_SUMMARIZED = 3  # An array of this many elements also has its mean and sd tracked.
_MAX_CORE = 128  # Quantities of which all pairs are tested. The cost is quadratic.
# Relative errors: of a few float32 operations, of a float64 round trip such as exp(log(x)), and
# of a float64 sum.
_SINGLE_ROUNDING = 2e-7
_DOUBLE_ROUNDING = 1e-12
_SUM_ROUNDING = 16 * float(np.finfo(np.float64).eps)
_MAX_TOLERANCE = 1e-3  # Of the prior's spread. A larger difference is never rounding.


@dataclass(frozen=True)
class TrackedQuantities:
    """Every element of the parameters and the user's statistics, and summaries of the arrays."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]  # Of each parameter and statistic.
    parameters: dict[str, Ints]  # The columns of each one's elements.
    summaries: dict[str, Ints]  # The columns of each parameter's mean and sd, if it has them.
    is_varying: np.ndarray  # Whether the prior lets each column vary.
    core_columns: Ints  # The columns of which all pairs are tested, by priority.
    scores: RankScores
    first_draw: Floats
    scales: Floats  # The magnitude to which each column's rounding error is relative.
    max_tolerances: Floats

    @classmethod
    def from_pilot(cls, output_schema: OutputSchema, elements: Floats) -> "TrackedQuantities":
        """Select the quantities and their scales from `elements[draw, element]` of the pilot."""
        shapes = [*output_schema.parameters.items(), *output_schema.statistics.items()]
        sizes = tuple(math.prod(shape) for _, shape in shapes)
        values = _append_summaries(elements, sizes)
        scales = np.nan_to_num(np.median(np.abs(values), axis=0), posinf=0.0)
        names: list[str] = []
        priorities: list[int] = []
        parameters = {}
        summaries = {}
        for index, ((name, shape), size) in enumerate(zip(shapes, sizes, strict=True)):
            if not size:
                continue
            columns = len(names) + np.arange(size)
            if np.isnan(values[:, columns]).any():
                raise InputError(
                    f"The statistic {name} is NaN at some draws of the prior. Define it."
                )
            names += format_element_names(str(name), shape)
            # Summaries come first, and then every array's elements in turn, from both its ends.
            priorities += [min(i, size - 1 - i) for i in range(size)]
            if size >= _MIN_SUMMARIZED:
                names += [f"the mean of {name}", f"the sd of {name}"]
                priorities += [-1, -1]
                summary_scale = scales[columns].max() + scales[len(names) - 1]
                scales[columns[-1] + 1 : len(names)] = summary_scale
            if index < len(output_schema.parameters):
                parameters[str(name)] = columns
                summaries[str(name)] = np.arange(columns[-1] + 1, len(names))
        is_varying = values.max(axis=0) > values.min(axis=0) + _SUM_ROUNDING * scales
        if not any(is_varying[columns].any() for columns in parameters.values()):
            raise InputError("draw_prior returns no parameter that varies. Draw them with its rng.")
        order = np.argsort(np.array(priorities)[is_varying], kind="stable")
        by_priority = np.flatnonzero(is_varying)[order]
        return cls(
            tuple(deduplicate_names(names)),
            sizes,
            parameters,
            summaries,
            is_varying,
            by_priority[:_MAX_CORE],
            RankScores.from_columns(np.where(is_varying, values, 0)),
            values[0],
            scales,
            np.where(is_varying, _MAX_TOLERANCE * _compute_spreads(values), np.inf),
        )

    def compute_values(self, elements: Floats) -> Floats:
        """Return `[..., quantity]` from `elements[..., element]`."""
        return _append_summaries(elements, self.sizes)

    @property
    def arrays(self) -> dict[str, Ints]:
        """The parameters with several elements, whose contrasts are also averaged."""
        return {name: columns for name, columns in self.parameters.items() if len(columns) > 1}

    @property
    def element_columns(self) -> Ints:
        """The columns of all the parameters' elements."""
        return np.concatenate(list(self.parameters.values()))

    @property
    def core_and_array_columns(self) -> Ints:
        """The columns of `append_array_means` whose spreads are tested in pairs."""
        return np.append(np.sort(self.core_columns), len(self.names) + np.arange(len(self.arrays)))

    def append_array_means(self, values: Floats) -> Floats:
        """Return `values[..., quantity]`, and after those the mean over each array's elements."""
        means = [
            values[..., columns].mean(axis=-1, keepdims=True) for columns in self.arrays.values()
        ]
        return np.concatenate([values, *means], axis=-1)

    def compute_signs(self, left: Floats, right: Floats) -> Floats:
        """Return the signs of `left - right`, with 0 where the difference is only rounding."""
        magnitudes = np.abs(left)
        tolerances = _DOUBLE_ROUNDING * np.maximum(magnitudes, self.scales)
        is_single = _is_single_precision(left) | _is_single_precision(right)
        # Two integers are distinct values, however large they are.
        is_single &= (left != np.rint(left)) | (right != np.rint(right))
        tolerances = np.maximum(tolerances, is_single * _SINGLE_ROUNDING * magnitudes)
        tolerances = np.fmax(np.fmin(tolerances, self.max_tolerances), _SUM_ROUNDING * self.scales)
        is_greater = (left > right + tolerances).astype(np.float64)
        return np.asarray(is_greater - (left < right - tolerances))

    def format_names(self, columns: Ints) -> list[str]:
        """Return the names of `columns`, with a parameter's name in place of all its elements."""
        names = []
        for name, elements in self.parameters.items():
            selected = np.intersect1d(elements, columns)
            if len(selected) == len(elements):
                names.append(name)
            else:
                names += [self.names[column] for column in selected]
        return names


def _append_summaries(elements: Floats, sizes: tuple[int, ...]) -> Floats:
    columns = []
    for array in np.split(elements, np.cumsum(sizes)[:-1], axis=-1):
        columns.append(array)
        if array.shape[-1] >= _MIN_SUMMARIZED:
            columns += [array.mean(axis=-1, keepdims=True), array.std(axis=-1, keepdims=True)]
    return np.concatenate(columns, axis=-1)


def _compute_spreads(values: Floats) -> Floats:
    """Return the central 80% range of each column, or its full range where that is 0."""
    low, lower, upper, high = np.quantile(np.nan_to_num(values), [0, 0.1, 0.9, 1], axis=0)
    return np.asarray(np.where(upper > lower, upper - lower, high - low))


def _is_single_precision(values: Floats) -> np.ndarray:
    return np.asarray(values.astype(np.float32) == values)
