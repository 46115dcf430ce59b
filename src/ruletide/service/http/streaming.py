"""Answering with JSON that may be too large to hold whole."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Generator, Iterable
from contextlib import suppress
from threading import BoundedSemaphore

from anyio import to_thread
from litestar import MediaType, Response
from litestar.exceptions import ServiceUnavailableException
from litestar.response import Stream

from ruletide.hooks.sink import split_into_pieces
from ruletide.model.tuning import tuning


class Downloads:
    """A large answer holds its snapshot until it is read, so only a few are sent at once."""

    def __init__(self, most: int) -> None:
        self._room = BoundedSemaphore(most)

    async def respond(self, pieces: Iterable[bytes]) -> Response[bytes]:
        blocks = _blocks(pieces)
        first = await to_thread.run_sync(next, blocks)
        if len(first) < tuning.max_unstreamed_bytes:
            return json_response(first)
        if not self._room.acquire(blocking=False):
            blocks.close()
            raise ServiceUnavailableException(
                "too many large snapshots are being sent; try again shortly",
                headers={"Retry-After": "5"},
            )

        request, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert request

        async def stream(block: bytes) -> AsyncIterator[bytes]:
            while block:
                for piece in split_into_pieces([block]):
                    timer = loop.call_later(tuning.download_timeout_s, request.cancel)
                    yield piece
                    timer.cancel()
                block = await to_thread.run_sync(next, blocks, b"")

        def finish(_: object) -> None:
            self._room.release()
            with suppress(ValueError):  # at a shutdown, a thread may still be making a block
                blocks.close()

        request.add_done_callback(finish)
        return Stream(stream(first), media_type=MediaType.JSON)  # type: ignore[return-value]


def json_response(body: bytes) -> Response[bytes]:
    return Response(body, media_type=MediaType.JSON)


def _blocks(pieces: Iterable[bytes]) -> Generator[bytes, None, None]:
    """The pieces, joined so that only the last block is below the size for streaming."""
    block, size = [], 0
    for piece in pieces:
        block.append(piece)
        if (size := size + len(piece)) >= tuning.max_unstreamed_bytes:
            yield b"".join(block)
            block, size = [], 0
    yield b"".join(block)
