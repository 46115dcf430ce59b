"""A thread pool that runs kernels on every core that the process may use."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: Waking another thread takes about as long as reading this many cells (items in baskets).
MIN_PARALLEL_CELLS = 10_000


def n_cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(
    work: Callable[[T], R],
    jobs: Sequence[T],
    n_cells: int,
    progress: Callable[[float], None] | None = None,
) -> list[R]:
    """Return `[work(job) for job in jobs]`, computed on several threads if that is worthwhile.

    `n_cells` estimates the work, as the number of items in all the baskets to be read. `progress`
    is called on the calling thread with the fraction that is done. The first error that a job
    raises is raised again here.

    The calling thread works too, and waits only for helper threads that have begun, so calls may
    nest.
    """
    n_helpers = min(n_cores(), len(jobs)) - 1 if n_cells >= MIN_PARALLEL_CELLS else 0
    if n_helpers <= 0 and progress is None:
        return list(map(work, jobs))
    pending, results = iter([*enumerate(jobs)]), dict[int, R]()  # all threads share the iterator
    errors: list[BaseException] = []

    def run_pending(reports_progress: bool) -> None:
        for index, job in takewhile(lambda _: not errors, pending):
            try:
                results[index] = work(job)
                if reports_progress and progress:
                    progress(len(results) / len(jobs))
            except BaseException as error:
                errors.append(error)

    helpers: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # no thread can start once the interpreter is exiting
            helpers.extend(_pool(os.getpid()).submit(run_pending, False) for _ in range(n_helpers))
        run_pending(True)
    finally:
        wait([helper for helper in helpers if not helper.cancel()])
    try:
        if errors:
            raise errors[0]
    finally:
        errors.clear()  # its traceback holds this list, and a cycle would keep the work's arrays
    return [results[index] for index in range(len(jobs))]


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """Return the pool of the process `pid`. A fork inherits its parent's pool, but no threads."""
    # The caller takes one core. A spare thread would only keep freed memory of its own.
    return ThreadPoolExecutor(max(1, (os.cpu_count() or 1) - 1), "ruletide")
