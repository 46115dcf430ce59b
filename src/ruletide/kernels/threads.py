"""Run kernels on every core that the process may use."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def n_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(work: Callable[[T], R], shares: Sequence[T]) -> Iterator[R]:
    """Like `map`. The threads end with it, so a process that forks later inherits none."""
    workers = min(n_cores(), len(shares))
    if workers <= 1:
        yield from map(work, shares)
    else:
        with ThreadPoolExecutor(workers, "ruletide") as pool:
            yield from pool.map(work, shares)
