"""A thread pool of `NUMBA_NUM_THREADS` workers, for functions that release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numba


def map_in_threads[T](function: Callable[..., T], *arguments: Iterable[object]) -> Iterator[T]:
    """Yield the results of `map(function, *arguments)` in order, computed in a thread pool."""
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        yield from pool.map(function, *arguments)
