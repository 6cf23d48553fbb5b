"""The options that back ends share."""

from dataclasses import dataclass

from mcparity.core.options import require_count, require_probability


@dataclass(frozen=True)
class BackEndOptions:
    """The options of every back end.

    Parameters
    ----------
    tune
        The number of warm-up steps per chain, from 1 to 1,000,000.
    chains
        The number of chains.
    """

    tune: int = 1000
    chains: int = 4

    def __post_init__(self) -> None:
        require_count("tune", self.tune, 1, 1_000_000)


@dataclass(frozen=True)
class NutsOptions(BackEndOptions):
    """The options of the NUTS back ends, in addition to `BackEndOptions`.

    Parameters
    ----------
    target_accept
        The target acceptance rate of step size adaptation, strictly between 0 and 1.
    """

    target_accept: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        require_probability(target_accept=self.target_accept)
