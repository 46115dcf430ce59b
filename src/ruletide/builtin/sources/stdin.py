"""The source for standard input."""

from __future__ import annotations

import os
import select
import sys
import time
from collections.abc import Sequence
from functools import cache
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TextIO

from ruletide.builtin.sources.log_file import TYPICAL_LINE_BYTES, LineBuffer
from ruletide.hooks.address import Address
from ruletide.hooks.source import Batch, Source
from ruletide.model.errors import InputError
from ruletide.model.tuning import tuning


class StdinSource(Source):
    """`-`: reads JSON Lines from standard input. It can't replay."""

    name = "stdin"
    finite = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        if sys.stdin is None:
            raise InputError("stdin is closed")
        self.label, self._reader = self.name, _reader_for(sys.stdin)

    def open(self, position: None) -> None:
        """Do nothing, since standard input is already open."""

    def read(self, limit: int, timeout: float) -> Batch:
        return self._reader.read(limit * TYPICAL_LINE_BYTES, timeout)

    def read_remaining(self) -> Batch:
        """Return the lines already taken from the pipe, reading on to the end of the last.

        If its end does not come soon, that line is returned as it is, to be rejected.
        """
        messages = [*self._reader.finish_pending_read()]
        deadline = time.monotonic() + tuning.stdin_last_line_timeout_s
        while self._reader.lines.n_unfinished and (timeout := deadline - time.monotonic()) > 0:
            messages += self._reader.read(1, timeout).messages
        return Batch(messages + self._reader.lines.finish())


class _StdinReader:
    """Takes bytes from stdin only while `read` runs, so that a stop leaves the rest in the pipe."""

    def __init__(self, stdin: TextIO) -> None:
        self.lines, self._stdin = LineBuffer(), stdin

    def read(self, n_bytes: int, timeout: float) -> Batch:
        """Read up to `n_bytes`, and return the whole lines."""
        try:
            piece = self._take(n_bytes, timeout)
        except BlockingIOError:  # the parent process left it non-blocking
            time.sleep(timeout)
            piece = None
        except (OSError, ValueError) as error:
            raise InputError(f"stdin can't be read: {error}") from None
        if piece is None:
            return Batch(drained=True)
        return Batch(self.lines.feed(piece)) if piece else Batch(self.lines.finish(), ended=True)

    def finish_pending_read(self) -> Sequence[bytes]:
        """Return the lines of a read that outlasted its timeout."""
        return ()

    def _take(self, n_bytes: int, timeout: float) -> bytes | None:
        """Return the next bytes, which are empty at the end, or None if none come in time."""
        is_ready = select.select([self._stdin], [], [], timeout)[0]
        return os.read(self._stdin.fileno(), n_bytes) if is_ready else None


class _ThreadedStdinReader(_StdinReader):
    """Reads on a thread, since Windows can't wait on a pipe with a timeout."""

    def __init__(self, stdin: TextIO) -> None:
        super().__init__(stdin)
        self._requests: SimpleQueue[int] = SimpleQueue()
        self._pieces: SimpleQueue[bytes | Exception] = SimpleQueue()
        self._is_requested = False
        Thread(target=self._serve_requests, daemon=True).start()

    def finish_pending_read(self) -> Sequence[bytes]:
        # The thread may have taken bytes that it has yet to hand over.
        return self.read(1, tuning.stdin_last_line_timeout_s).messages if self._is_requested else ()

    def _take(self, n_bytes: int, timeout: float) -> bytes | None:
        if not self._is_requested:
            self._is_requested = True
            self._requests.put(n_bytes)
        try:
            piece = self._pieces.get(timeout=timeout)
        except Empty:
            return None
        self._is_requested = False
        if isinstance(piece, Exception):
            raise piece
        return piece

    def _serve_requests(self) -> None:
        while n_bytes := self._requests.get():
            try:
                # Not through `sys.stdin`, whose lock a waiting thread would still hold at exit.
                self._pieces.put(os.read(self._stdin.fileno(), n_bytes))
            except Exception as error:
                self._pieces.put(error)


_CAN_WAIT_ON_PIPES = os.name == "posix"


@cache
def _reader_for(stdin: TextIO) -> _StdinReader:
    """Return the reader that runs share, as one may leave a read pending or a line unfinished."""
    return _StdinReader(stdin) if _CAN_WAIT_ON_PIPES else _ThreadedStdinReader(stdin)
