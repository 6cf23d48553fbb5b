"""The latent standard normals that make one call of a sampler a deterministic function.

Each call site of the generator reads a stream of its own. So a variate keeps its address when
another site draws more or fewer, and noise that is drawn in advance reads the same values as noise
that is drawn step by step.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

type Site = tuple[int, int, int]  # A code object's id, its instruction, and its caller's.

_CHUNK_SIZE = 16


class Address(NamedTuple):
    """One latent variable: a call site, and a position in that site's stream."""

    site: Site
    position: int


@dataclass(slots=True)
class Script:
    """Streams of latent variables, which `rng` extends on demand. Copies share the streams.

    Attributes
    ----------
    offsets
        Where each site starts to read. Addresses count from there.
    overrides
        Values that replace single latent variables, by site and absolute position.
    constants
        Values that replace all of a site's latent variables, except for `overrides`.
    prefix
        Values that each site reads first, before all of the above.
    """

    rng: np.random.Generator
    streams: dict[Site, list[float]] = field(default_factory=dict)
    offsets: Mapping[Site, int] = field(default_factory=dict)
    overrides: Mapping[Site, Mapping[int, float]] = field(default_factory=dict)
    constants: Mapping[Site, float] = field(default_factory=dict)
    prefix: Mapping[Site, Sequence[float]] = field(default_factory=dict)

    def read_values(self, site: Site, position: int, count: int) -> list[float]:
        """Return `count` latent variables of `site`, from `position` on."""
        if site not in self.prefix:
            return self._read_stream(site, position, count)
        prefix = self.prefix[site]
        head = list(prefix[position : position + count])
        return head + self._read_stream(site, max(position - len(prefix), 0), count - len(head))

    def _read_stream(self, site: Site, position: int, count: int) -> list[float]:
        first = position + self.offsets.get(site, 0)
        end = first + count
        if site in self.constants:
            values = [self.constants[site]] * count
        else:
            stream = self.streams.setdefault(site, [])
            if len(stream) < end:
                stream += self.rng.standard_normal(max(end, _CHUNK_SIZE)).tolist()
            values = stream[first:end]
        if site in self.overrides:
            for index, value in self.overrides[site].items():
                if first <= index < end:
                    values[index - first] = value
        return values

    def get_values(self, addresses: Iterable[Address]) -> list[float]:
        return [self.read_values(site, position, 1)[0] for site, position in addresses]

    def override_values(self, addresses: Iterable[Address], values: Iterable[float]) -> Self:
        """Return a copy in which `addresses` have `values`."""
        overrides = {site: dict(each) for site, each in self.overrides.items()}
        for (site, position), value in zip(addresses, values, strict=True):
            overrides.setdefault(site, {})[position + self.offsets.get(site, 0)] = float(value)
        # `replace` would take a tenth of a short call's time.
        return type(self)(
            self.rng, self.streams, self.offsets, overrides, self.constants, self.prefix
        )

    def override_value(self, address: Address, value: float) -> Self:
        return self.override_values([address], [value])

    def override_sites(self, constants: Mapping[Site, float]) -> Self:
        """Return a copy in which each site of `constants` reads one value only."""
        overrides = {site: each for site, each in self.overrides.items() if site not in constants}
        return replace(self, overrides=overrides, constants={**self.constants, **constants})

    def skip_values(self, counts: Mapping[Site, int]) -> Self:
        """Return a copy that goes on after each site has read `counts` values."""
        offsets = {site: self.offsets.get(site, 0) + count for site, count in counts.items()}
        return replace(self, offsets={**self.offsets, **offsets})
