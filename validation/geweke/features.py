"""Features of the data: a row for each data set, with the same columns in every batch."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.validation.geweke.data_arrays import MAX_DATA_ELEMENTS, DataArrays
from mcparity.validation.geweke.scores import RankScores

TRANSFORM_COUNT = 4  # A feature's score, its residual, and the magnitude of each.
# An item with more distinct values is not a label, and its hashes carry no usable information.
_MAX_CATEGORIES = 64
# Products of two arrays grow quadratically. The elements themselves are never subject to this cap.
_MAX_PRODUCT_COLUMNS = 4096
_MAX_FULLY_PAIRED = 16  # Of more arrays with the same rows, only adjacent ones are multiplied.
_RESIDUAL_BLOCK_SIZE = 96  # Elements that are regressed on each other, from 1,000 pilot data sets.


@dataclass(frozen=True)
class FeatureLayout:
    """The arrays that vary between data sets, and the pairs of them that are multiplied."""

    shapes: dict[str, tuple[int, ...]]  # The largest in the pilot. Smaller ones are padded.
    categories: dict[str, Floats]  # The values of each vector of labels.
    pairs: tuple[tuple[str, str], ...]  # A predictor, and an outcome with the same leading axes.
    unreadable_paths: tuple[str, ...]  # Items that vary, and that no feature describes.
    averaged_paths: tuple[str, ...]

    @classmethod
    def from_pilot(cls, data_sets: Sequence[DataArrays]) -> "FeatureLayout":
        """Fix the layout from the pilot's `data_sets`."""
        shapes, is_truncated = _find_shapes(data_sets)
        hashed = set().union(*(data.hashed_paths for data in data_sets))
        averaged = set().union(*(data.averaged_paths for data in data_sets))
        unreadable_paths = []
        categories = {}
        varying = set()
        for name, shape in shapes.items():
            values = _stack_arrays(data_sets, name, shape).reshape(len(data_sets), -1)
            if name in hashed and not _is_categorical(values):
                unreadable_paths.append(name)
            if not _is_constant(values).all():
                varying.add(name)
            levels = np.unique(values[np.isfinite(values)])
            if len(shape) == 1 and shape[0] > 1 and 2 < len(levels) <= _MAX_CATEGORIES:
                categories[name] = levels
        if is_truncated:
            unreadable_paths.append(f"the data past their first {MAX_DATA_ELEMENTS:,} values")
        pairs = _select_pairs(shapes, categories, varying)
        used = varying.union(*pairs)
        return cls(
            {name: shape for name, shape in shapes.items() if name in used},
            categories,
            pairs,
            tuple(unreadable_paths),
            tuple(sorted(averaged & varying)),
        )

    def compute_blocks(self, data_sets: Sequence[DataArrays]) -> list[tuple[str, bool, Floats]]:
        """Return each block of columns, with its source and whether it holds raw elements."""
        stacks = {
            name: _stack_arrays(data_sets, name, shape) for name, shape in self.shapes.items()
        }
        blocks = []
        for name, stack in stacks.items():
            summaries = _compute_summaries(stack, self.categories.get(name))
            blocks += [(name, False, summary) for summary in summaries]
        for predictor, outcome in self.pairs:
            products = _compute_products(
                stacks[predictor], stacks[outcome], self.categories.get(predictor)
            )
            blocks += [(f"{predictor} and {outcome}", False, product) for product in products]
        blocks += [(name, True, stack) for name, stack in stacks.items()]
        return [(name, is_raw, block.reshape(len(data_sets), -1)) for name, is_raw, block in blocks]

    def compute_table(self, data_sets: Sequence[DataArrays]) -> Floats:
        """Return `[data set, column]`. A missing value counts as 0."""
        blocks = [block for _, _, block in self.compute_blocks(data_sets)]
        table: Floats = np.hstack([np.empty((len(data_sets), 0)), *blocks])
        return np.nan_to_num(table, copy=False)


@dataclass(frozen=True)
class DataScores:
    """The features that vary, summaries first, on a scale from -1 to 1.

    An element's residual, given its neighbours, shows a kernel that omits a single observation.
    """

    layout: FeatureLayout
    columns: Ints  # Of the layout's table, without constants and duplicates.
    sources: tuple[str, ...]  # The array that each of them comes from.
    scores: RankScores
    precisions: tuple[tuple[Ints, Floats], ...]  # Of each block of features.
    residual_scores: RankScores

    @classmethod
    def from_pilot(cls, data_sets: Sequence[DataArrays]) -> "DataScores":
        """Fix the features and their scales from the pilot's `data_sets`."""
        layout = FeatureLayout.from_pilot(data_sets)
        blocks = layout.compute_blocks(data_sets[:1])
        labels = [(name, is_raw) for name, is_raw, block in blocks for _ in range(block.shape[1])]
        table = layout.compute_table(data_sets)
        # Of equal columns, the last is kept, so that an element stays an element.
        unique = {hash(table[:, i].tobytes()): i for i in np.flatnonzero(~_is_constant(table))}
        columns = np.array(sorted(unique.values()), np.int64)
        table = table[:, columns]
        scores = RankScores.from_columns(table)
        feature_scores = scores(table)
        is_raw = np.array([labels[i][1] for i in columns], bool)
        precisions = []
        for indices in (np.flatnonzero(~is_raw), np.flatnonzero(is_raw)):
            for start in range(0, len(indices), _RESIDUAL_BLOCK_SIZE):
                block = indices[start : start + _RESIDUAL_BLOCK_SIZE]
                moments = (
                    feature_scores[:, block].T @ feature_scores[:, block] / len(feature_scores)
                )
                precisions.append((block, np.linalg.inv(moments + 1e-9 * np.eye(len(block)))))
        sources = tuple(labels[i][0] for i in columns)
        residual_scores = RankScores.from_columns(_compute_residuals(feature_scores, precisions))
        return cls(layout, columns, sources, scores, tuple(precisions), residual_scores)

    def compute_values(self, data_sets: Sequence[DataArrays]) -> Floats:
        """Return `[data set, feature]` on the natural scale."""
        return self.layout.compute_table(data_sets)[:, self.columns]

    def compute_transforms(self, data_sets: Sequence[DataArrays]) -> Floats:
        """Return `[data set, transform, feature]`, from -1 to 1."""
        feature_scores = self.scores(self.compute_values(data_sets))
        residuals = self.residual_scores(_compute_residuals(feature_scores, self.precisions))
        return np.stack(
            [feature_scores, residuals, 2 * np.abs(feature_scores) - 1, 2 * np.abs(residuals) - 1],
            1,
        )


def _compute_residuals(scores: Floats, precisions: Sequence[tuple[Ints, Floats]]) -> Floats:
    residuals = np.empty_like(scores)
    for block, precision in precisions:
        residuals[:, block] = scores[:, block] @ precision
    return residuals


def _find_shapes(data_sets: Sequence[DataArrays]) -> tuple[dict[str, tuple[int, ...]], bool]:
    """Return the padded shape of each array, and whether any array exceeds the element limit."""
    observed: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for data in data_sets:
        for name, array in data.arrays.items():
            observed[name].add(array.shape)
    shapes = {}
    element_count = 0
    for name, variants in observed.items():
        if len({len(shape) for shape in variants}) == 1:
            shape = tuple(map(max, zip(*variants, strict=True)))
        else:
            shape = (max(map(math.prod, variants)),)
        element_count += math.prod(shape)
        if math.prod(shape) and element_count <= MAX_DATA_ELEMENTS:
            shapes[name] = shape
    is_truncated = any(data.is_truncated for data in data_sets)
    return shapes, is_truncated or element_count > MAX_DATA_ELEMENTS


def _stack_arrays(data_sets: Sequence[DataArrays], name: str, shape: tuple[int, ...]) -> Floats:
    """Return `[data set, *shape]`, padded with NaN."""
    stack = np.full((len(data_sets), *shape), np.nan)
    for row, data in zip(stack, data_sets, strict=True):
        array = data.arrays.get(name)
        if array is None:
            continue
        if array.shape == shape:
            row[...] = array
            continue
        if array.ndim != len(shape):
            array = array.reshape(-1, *[1] * (len(shape) - 1))
        overlap = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
        row[overlap] = array[overlap]
    return stack


def _is_constant(table: Floats) -> np.ndarray:
    return np.asarray(((table == table[0]) | (np.isnan(table) & np.isnan(table[0]))).all(axis=0))


def _is_categorical(hashes: Floats) -> bool:
    """Return whether each column of `hashes` has a value, and only a few distinct ones."""
    change_counts = (np.diff(np.sort(hashes, axis=0), axis=0) > 0).sum(axis=0)
    return bool(change_counts.max() < _MAX_CATEGORIES and np.isfinite(hashes).any())


def _select_pairs(
    shapes: dict[str, tuple[int, ...]], categories: dict[str, Floats], varying: set[str]
) -> tuple[tuple[str, str], ...]:
    """Pair the arrays that share their rows, up to _MAX_PRODUCT_COLUMNS columns."""
    by_rows = defaultdict(list)
    for name, shape in shapes.items():
        if shape[0] > 1:
            by_rows[shape[0]].append(name)
    candidates: list[tuple[str, str]] = []
    for names in by_rows.values():
        if len(names) <= _MAX_FULLY_PAIRED:
            candidates += permutations(names, 2)
        else:  # A list of groups. A group's own arrays are adjacent.
            candidates += pairwise(names)
            candidates += pairwise(reversed(names))
    pairs = []
    column_count = 0
    for predictor, outcome in candidates:
        shape = shapes[outcome]
        if outcome not in varying or shapes[predictor][: len(shape)] != shape:
            continue
        width = math.prod(shapes[predictor]) // shape[-1] + len(categories.get(predictor, ()))
        if column_count + width <= _MAX_PRODUCT_COLUMNS:
            column_count += width
            pairs.append((predictor, outcome))
    return tuple(pairs)


def _compute_summaries(stack: Floats, levels: Floats | None) -> Iterator[Floats]:
    """Yield means and variances, overall and along each axis, and counts of values and labels."""
    is_finite = np.isfinite(stack)
    if stack[0].size == 1:
        yield is_finite.astype(np.float64)
        return
    values = np.where(is_finite, stack, 0)
    every_axis = tuple(range(1, stack.ndim))
    reductions = [every_axis]
    if len(every_axis) > 1:
        reductions += [(axis,) for axis in (every_axis[-1], every_axis[0])]
    for axes in reductions:
        counts = is_finite.sum(axis=axes, keepdims=True, dtype=np.float64)
        means = values.sum(axis=axes, keepdims=True) / np.maximum(counts, 1)
        yield means
        yield np.square(np.where(is_finite, values - means, 0)).sum(axis=axes)
        yield counts
    if levels is not None:
        yield (stack[..., None] == levels).sum(axis=1, dtype=np.float64)


def _compute_products(
    predictor: Floats, outcome: Floats, levels: Floats | None
) -> Iterator[Floats]:
    """Yield sums over the last axis of `outcome`: times `predictor`, and within each label.

    With random predictors or group labels, only these sums relate to a coefficient.
    """
    is_finite = np.isfinite(outcome)
    values = np.where(is_finite, outcome, 0)
    means = values.sum(axis=-1, keepdims=True) / np.maximum(is_finite.sum(-1, keepdims=True), 1)
    centered = np.where(is_finite, values - means, 0)
    columns = np.where(np.isfinite(predictor), predictor, 0).reshape(*outcome.shape, -1)
    yield centered[..., None, :] @ columns
    if levels is not None:
        is_member = (predictor[..., None] == levels) & is_finite[..., None]
        yield (values[:, None, :] @ is_member)[:, 0] / np.maximum(is_member.sum(axis=1), 1)


def is_determined(values: Floats, features: Floats) -> bool:
    """Return whether a single feature fixes a quantity in every draw of the joint distribution.

    Parameters
    ----------
    values
        The quantity, `[draw]`.
    features
        The features of the same draws, `[draw, feature]`.
    """
    order = np.argsort(features, axis=0)
    ordered = np.take_along_axis(features, order, axis=0)
    is_tied = np.isclose(ordered[1:], ordered[:-1], rtol=1e-12, atol=0)
    changes = np.diff(values[order], axis=0)
    changes[np.abs(changes) <= 1e-9 * np.abs(values[order][1:])] = 0
    is_function = ~(is_tied & (changes != 0)).any(axis=0)
    is_monotonic = (changes >= 0).all(axis=0) | (changes <= 0).all(axis=0)
    return bool((is_function & (is_monotonic | (is_tied.mean(axis=0) > 0.5))).any())
