"""Limits on slow work and on large downloads, so that neither holds up quick requests."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterable
from contextlib import suppress
from threading import BoundedSemaphore
from traceback import clear_frames
from typing import Any, TypeVar

from anyio import CancelScope, CapacityLimiter, from_thread, to_thread
from litestar import MediaType, Request, Response
from litestar.exceptions import ClientException, ServiceUnavailableException
from litestar.response import Stream

from ruletide.hooks.sink import split_into_pieces
from ruletide.model.tuning import tuning

T = TypeVar("T")
AnyRequest = Request[Any, Any, Any]


class BoundedExecutor:
    """Runs functions on at most `running` threads, with at most `waiting` more in its queue."""

    def __init__(self, running: int, waiting: int) -> None:
        self._threads = CapacityLimiter(running)
        self._free_slots = running + waiting

    async def run(self, function: Callable[[], T], request: AnyRequest) -> T:
        """Call `function` on a thread and return its result, or answer 503 if the queue is full.

        If the client disconnects, a queued call is dropped. A running call keeps its slot until it
        returns, or until it calls `stop_if_disconnected`.
        """
        if not self._free_slots:
            raise ServiceUnavailableException(
                "too many queries are waiting; try again shortly", headers={"Retry-After": "1"}
            )
        self._free_slots -= 1
        with CancelScope() as scope:
            watcher = asyncio.create_task(_cancel_on_disconnect(request, scope))
            try:
                return await to_thread.run_sync(function, limiter=self._threads)
            except BaseException as error:
                # The error and its future form a cycle, which would keep the work's arrays.
                clear_frames(error.__traceback__)
                raise
            finally:
                self._free_slots += 1
                watcher.cancel()
        raise ClientException("the client disconnected", status_code=499)


def stop_if_disconnected(share: float) -> None:
    """Raise if the client has disconnected. It is a `progress` callback for a `BoundedExecutor`."""
    from_thread.check_cancelled()


async def _cancel_on_disconnect(request: AnyRequest, scope: CancelScope) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


class DownloadLimiter:
    """Streams at most `max_streams` large answers at once, since each holds its snapshot."""

    def __init__(self, max_streams: int) -> None:
        self._free_slots = BoundedSemaphore(max_streams)

    async def respond(self, pieces: Iterable[bytes]) -> Response[bytes]:
        """Return a JSON response, streamed if it is large. Answer 503 if no stream is free."""
        blocks = _blocks(pieces)
        first = await to_thread.run_sync(next, blocks)
        if len(first) < tuning.max_unstreamed_bytes:
            return json_response(first)
        if not self._free_slots.acquire(blocking=False):
            blocks.close()
            raise ServiceUnavailableException(
                "too many large snapshots are being sent; try again shortly",
                headers={"Retry-After": "5"},
            )

        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task

        async def stream(block: bytes) -> AsyncIterator[bytes]:
            while block:
                for piece in split_into_pieces([block]):
                    timer = loop.call_later(tuning.download_timeout_s, task.cancel)
                    yield piece
                    timer.cancel()
                block = await to_thread.run_sync(next, blocks, b"")

        def finish(_: object) -> None:
            self._free_slots.release()
            with suppress(ValueError):  # at a shutdown, a thread may still be making a block
                blocks.close()

        task.add_done_callback(finish)
        return Stream(stream(first), media_type=MediaType.JSON)  # type: ignore[return-value]


def json_response(body: bytes) -> Response[bytes]:
    return Response(body, media_type=MediaType.JSON)


def _blocks(pieces: Iterable[bytes]) -> Generator[bytes, None, None]:
    """Yield the pieces joined, so that only the last block is below the size for streaming."""
    block, size = [], 0
    for piece in pieces:
        block.append(piece)
        if (size := size + len(piece)) >= tuning.max_unstreamed_bytes:
            yield b"".join(block)
            block, size = [], 0
    yield b"".join(block)
