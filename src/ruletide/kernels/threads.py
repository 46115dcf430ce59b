"""Run kernels on every core that the process may use."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: Starting threads takes about as long as reading this many items of baskets.
CELLS_FOR_THREADS = 30_000


def n_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(work: Callable[[T], R], shares: Sequence[T], n_cells: int) -> Iterator[R]:
    """Like `map`. The threads end with it, so a process that forks later inherits none.

    `n_cells` is how many items there are in all the baskets to be worked on.
    """
    workers = min(n_cores(), len(shares))
    if workers <= 1 or n_cells < CELLS_FOR_THREADS:
        yield from map(work, shares)
    else:
        with ThreadPoolExecutor(workers, "ruletide") as pool:
            yield from pool.map(work, shares)
