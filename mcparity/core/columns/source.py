"""The columns of one run in a file, before they are matched to a model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import format_names
from mcparity.core.names import Axis


@dataclass(frozen=True)
class ArrayLayout:
    """The axes of a variable in a labelled array, without those of chain and draw."""

    axes: tuple[Axis, ...]
    may_be_reversed: bool  # Chain and draw came last, as they do when Julia writes the array.


@dataclass(frozen=True)
class DrawSource:
    """Named columns of draws, with the metadata that their file format provides."""

    name: str
    columns: dict[str, Floats]  # Each `[chains, draws]`, under the file's column names.
    notes: tuple[str, ...] = ()
    index_base: int | None = None  # The first index, 0 or 1, if the format defines it.
    layouts: dict[str, ArrayLayout] = field(default_factory=dict)  # By variable.
    # For a column that was not recorded at every draw, the draws at which it was.
    recorded_masks: dict[str, np.ndarray] = field(default_factory=dict)
    is_unnamed: bool = False  # The columns are identified only by their order.
    statistics: frozenset[str] = frozenset()  # Columns that are named as a sampler's statistics.

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.columns.values())).shape

    def select_recorded_draws(self, names: Iterable[str]) -> "DrawSource":
        """Return only the draws at which all columns in `names` were recorded."""
        incomplete_names = [name for name in names if name in self.recorded_masks]
        if not incomplete_names:
            return self
        is_recorded = np.all([self.recorded_masks[name] for name in incomplete_names], axis=0)
        note = (
            f"Kept the {is_recorded.sum():,} draws of each chain at which "
            f"{format_names(incomplete_names)} was recorded."
        )
        columns = {name: values[:, is_recorded] for name, values in self.columns.items()}
        return replace(self, columns=columns, notes=(*self.notes, note), recorded_masks={})


def join_chains(chains: list[DrawSource]) -> DrawSource:
    """Stack `chains` into one source, truncated to the length of the shortest."""
    lengths = [chain.shape[1] for chain in chains]
    min_length = min(lengths)
    notes = tuple(dict.fromkeys(note for chain in chains for note in chain.notes))
    if min_length < max(lengths):
        notes += (f"The chains differ in length, so each is cut to {min_length:,} draws.",)
    columns = {}
    for column in chains[0].columns:
        columns[column] = np.vstack([chain.columns[column][:, :min_length] for chain in chains])
    name = f"{chains[0].name} and {len(chains) - 1} more"
    masks = {column: mask[:min_length] for column, mask in chains[0].recorded_masks.items()}
    return replace(chains[0], name=name, columns=columns, notes=notes, recorded_masks=masks)
