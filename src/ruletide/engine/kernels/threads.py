"""Run kernels on every core that the process may use."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: Waking another thread takes about as long as reading this many items of baskets.
CELLS_FOR_THREADS = 10_000


def n_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(
    work: Callable[[T], R],
    shares: Sequence[T],
    n_cells: int,
    progress: Callable[[float], None] | None = None,
) -> list[R]:
    """Like `map`, where `n_cells` is about how many items of baskets there are to read.

    The caller works too, and waits only for helpers that have begun, so calls may nest.
    """
    n_helpers = min(n_cores(), len(shares)) - 1 if n_cells >= CELLS_FOR_THREADS else 0
    if n_helpers <= 0 and progress is None:
        return list(map(work, shares))
    waiting, results = deque(enumerate(shares)), dict[int, R]()
    errors: list[BaseException] = []

    def drain(report: bool) -> None:
        while True:
            try:
                at, share = waiting.popleft()
            except IndexError:
                return
            try:
                results[at] = work(share)
                if report and progress:
                    progress(len(results) / len(shares))
            except BaseException as error:
                waiting.clear()
                errors.append(error)

    helpers: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # no thread can start once the interpreter is exiting
            helpers.extend(_pool(os.getpid()).submit(drain, False) for _ in range(n_helpers))
        drain(True)
    finally:
        wait([helper for helper in helpers if not helper.cancel()])
    try:
        if errors:
            raise errors[0]
    finally:
        errors.clear()  # its traceback holds this list, and a cycle would keep the work's arrays
    return [results[at] for at in range(len(shares))]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits the pool but not its threads."""
    # The caller takes one core. A spare thread would only keep freed memory of its own.
    return ThreadPoolExecutor(max(1, (os.cpu_count() or 1) - 1), "ruletide")
