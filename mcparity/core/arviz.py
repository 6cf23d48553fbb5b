"""ArviZ's statistics, which take a second to import and which not every command needs."""

from typing import Any


def load_array_stats() -> Any:
    """Return ArviZ's functions on plain arrays."""
    from arviz_stats.base import array_stats

    return array_stats
