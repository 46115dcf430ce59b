"""Answering with JSON that may be too large to hold whole."""

from __future__ import annotations

from collections.abc import AsyncIterator, Generator, Iterable
from threading import BoundedSemaphore

from anyio import to_thread
from litestar import MediaType, Response
from litestar.background_tasks import BackgroundTask
from litestar.exceptions import ServiceUnavailableException
from litestar.response import Stream

#: An answer that is no larger is sent whole, with its length.
_WHOLE_BYTES = 8 << 20


class Downloads:
    """A large answer holds its snapshot until it is read, so only a few are sent at once."""

    def __init__(self, most: int) -> None:
        self._room = BoundedSemaphore(most)

    async def respond(self, pieces: Iterable[bytes]) -> Response[bytes]:
        blocks = _blocks(pieces)
        first = await to_thread.run_sync(next, blocks)
        if len(first) < _WHOLE_BYTES:
            return json_response(first)
        if not self._room.acquire(blocking=False):
            blocks.close()
            raise ServiceUnavailableException(
                "too many large snapshots are being sent; try again shortly",
                headers={"Retry-After": "5"},
            )

        async def stream(block: bytes) -> AsyncIterator[bytes]:
            while block:
                yield block
                block = await to_thread.run_sync(next, blocks, b"")

        async def finish() -> None:  # also called if the client disconnects
            blocks.close()
            self._room.release()

        task = BackgroundTask(finish)
        return Stream(stream(first), media_type=MediaType.JSON, background=task)  # type: ignore[return-value]


def json_response(body: bytes) -> Response[bytes]:
    return Response(body, media_type=MediaType.JSON)


def _blocks(pieces: Iterable[bytes]) -> Generator[bytes, None, None]:
    """The pieces, joined so that only the last block has less than `_WHOLE_BYTES`."""
    block, size = [], 0
    for piece in pieces:
        block.append(piece)
        if (size := size + len(piece)) >= _WHOLE_BYTES:
            yield b"".join(block)
            block, size = [], 0
    yield b"".join(block)
