"""A bound on slow work, which keeps it off the threads that answer quick requests."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from traceback import clear_frames
from typing import Any, TypeVar

from anyio import CancelScope, CapacityLimiter, from_thread, to_thread
from litestar import Request
from litestar.exceptions import ClientException, ServiceUnavailableException

T = TypeVar("T")


class BoundedExecutor:
    def __init__(self, running: int, waiting: int) -> None:
        self._threads = CapacityLimiter(running)
        self._room = running + waiting

    async def run(self, work: Callable[[], T], request: Request[Any, Any, Any] | None = None) -> T:
        """Do the work on a thread. If the request's client disconnects, waiting work is dropped.

        Running work keeps its slot until it returns, or calls `stop_if_disconnected`.
        """
        if not self._room:
            raise ServiceUnavailableException(
                "too many queries are waiting; try again shortly", headers={"Retry-After": "1"}
            )
        self._room -= 1
        with CancelScope() as scope:
            watcher = request and asyncio.create_task(_cancel_on_disconnect(request, scope))
            try:
                return await to_thread.run_sync(work, limiter=self._threads)
            except BaseException as error:
                # The error and its future form a cycle, which would keep the work's arrays.
                clear_frames(error.__traceback__)
                raise
            finally:
                self._room += 1
                if watcher:
                    watcher.cancel()
        raise ClientException("the client disconnected", status_code=499)


def stop_if_disconnected(share: float) -> None:
    """A `progress` callback for work in a lane. It raises once the client has disconnected."""
    from_thread.check_cancelled()


async def _cancel_on_disconnect(request: Request[Any, Any, Any], scope: CancelScope) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    scope.cancel()
