"""The container for draws, shared by samplers, file readers and checks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mcparity.core.arrays import Floats, Ints

CALL_POSITION = "call_position"  # A statistic: a call's index, plus a row's fraction of that call.


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of named parameters from one or more chains of equal length.

    Attributes
    ----------
    names
        The parameter names, one per entry of the last axis of `values`.
    values
        The draws, `[chain, draw, dim]`.
    log_weights
        The log importance weights `[chain, draw]`, or None if the draws are unweighted.
    log_density
        The log density `[chain, draw]`, or None if it was not recorded.
    statistics
        The sampler's statistics by name, each `[chain, draw]`.
    """

    names: tuple[str, ...]
    values: Floats
    log_weights: Floats | None = None
    log_density: Floats | None = None
    statistics: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def from_points(cls, names: Iterable[str], points: Floats) -> "Draws":
        """Create draws from `points[dim, chain, draw]`."""
        return cls(tuple(names), np.moveaxis(points, 0, -1))

    @classmethod
    def from_columns(cls, columns: Mapping[str, Floats]) -> "Draws":
        """Create draws from one array `[chain, draw]` per parameter name."""
        return cls.from_points(columns, np.array(list(columns.values())))

    @classmethod
    def from_segments(cls, segments: Sequence["Draws"]) -> "Draws":
        """Concatenate consecutive `segments` of the same chains along the draw axis."""
        points = np.concatenate([segment.points for segment in segments], axis=2)
        draws = cls.from_points(segments[0].names, points)
        statistics = {
            name: np.hstack([segment.statistics[name] for segment in segments])
            for name in segments[0].statistics
        }
        log_densities = [
            segment.log_density for segment in segments if segment.log_density is not None
        ]
        log_density = np.hstack(log_densities) if log_densities else None
        return replace(draws, statistics=statistics, log_density=log_density)

    @property
    def chain_count(self) -> int:
        return len(self.values)

    @property
    def step_count(self) -> int:
        return int(self.values.shape[1])

    @property
    def points(self) -> Floats:
        """The values as `[dim, chain, draw]`, the layout that densities and transforms take."""
        return np.ascontiguousarray(np.moveaxis(self.values, -1, 0))

    @property
    def flat_points(self) -> Floats:
        """`points` with all chains concatenated, `[dim, chain * draw]`."""
        return self.points.reshape(len(self.names), -1)

    @property
    def columns(self) -> dict[str, Floats]:
        """Each name's values, `[chain, draw]`."""
        return dict(zip(self.names, self.points, strict=True))

    def select_columns(self, names: Iterable[str]) -> "Draws":
        """Return the draws of the parameters in `names`, in that order."""
        names = tuple(names)
        if names == self.names:
            return self
        points = self.points[[self.names.index(name) for name in names]]
        return replace(self, names=names, values=np.moveaxis(points, 0, -1))

    def __getitem__(self, index: slice | tuple[slice, slice]) -> "Draws":
        """Slice by chain, or by chain and draw, as in `draws[:, 100:]`."""
        if not isinstance(index, tuple):
            index = (index, slice(None))
        chains, steps = index
        return self._map_arrays(lambda array: array[..., chains, steps])

    def take_rows(self, rows: Ints) -> "Draws":
        """Return the draws at `rows[chain, draw]`, which index the concatenated chains."""
        return self._map_arrays(lambda array: array.reshape(*array.shape[:-2], -1).take(rows, -1))

    def thin_chains(self, stride: int, rng: np.random.Generator) -> "Draws":
        """Return a copy with one draw per `stride`, chosen at random to expose periodic errors."""
        if stride == 1:
            return self._map_arrays(lambda array: array.copy())
        block_starts = np.arange(0, self.step_count, stride)
        block_lengths = np.minimum(stride, self.step_count - block_starts)
        indices = block_starts + (block_lengths * rng.random(len(block_starts))).astype(np.int64)
        return self._map_arrays(lambda array: array.take(indices, -1))

    def _map_arrays(self, function: Callable[[Floats], Floats]) -> "Draws":
        """Apply `function` to every array, with chain and draw as the last two axes."""
        values = np.moveaxis(function(np.moveaxis(self.values, -1, 0)), 0, -1)
        log_weights = None if self.log_weights is None else function(self.log_weights)
        log_density = None if self.log_density is None else function(self.log_density)
        statistics = {name: function(array) for name, array in self.statistics.items()}
        return Draws(self.names, values, log_weights, log_density, statistics)
