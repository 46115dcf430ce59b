"""A bound on slow work, which keeps it off the threads that answer quick requests."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from litestar.exceptions import ServiceUnavailableException

T = TypeVar("T")


class Lane:
    def __init__(self, running: int, waiting: int) -> None:
        self._threads = CapacityLimiter(running)
        self._room = running + waiting

    async def run(self, work: Callable[[], T]) -> T:
        if not self._room:
            raise ServiceUnavailableException(
                "too many queries are waiting; try again shortly", headers={"Retry-After": "1"}
            )
        self._room -= 1
        try:
            return await to_thread.run_sync(work, limiter=self._threads, abandon_on_cancel=True)
        finally:
            self._room += 1
