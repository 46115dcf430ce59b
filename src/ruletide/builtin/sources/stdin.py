"""The source for standard input. It uses a thread: only Unix can wait on a pipe with a timeout."""

from __future__ import annotations

import os
import sys
import time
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

    def has_unread_input(self) -> bool:
        """Return whether bytes were taken from the pipe since the last `read` returned."""
        return not self._reader.pieces.empty()

    def read_remaining(self) -> Batch:
        """Return the lines already taken from the pipe, reading on to the end of the last.

        If its end does not come soon, that line is returned as it is, to be rejected.
        """
        messages = [*self._reader.read(0, 0).messages]
        deadline = time.monotonic() + tuning.stdin_last_line_timeout_s
        while self._reader.lines.n_unfinished and (timeout := deadline - time.monotonic()) > 0:
            messages += self._reader.read(1, timeout).messages
        return Batch(messages + self._reader.lines.finish())


class _StdinReader:
    """A thread that reads stdin only on request, so a stop leaves the rest in the pipe."""

    def __init__(self, stdin: TextIO) -> None:
        self.lines = LineBuffer()
        self._requests: SimpleQueue[int] = SimpleQueue()
        self.pieces: SimpleQueue[bytes | Exception] = SimpleQueue()
        self._is_requested = False
        Thread(target=self._serve_requests, args=[stdin], daemon=True).start()

    def read(self, n_bytes: int, timeout: float) -> Batch:
        """Read up to `n_bytes`, and return the whole lines. With 0, only collect a pending read."""
        if n_bytes and not self._is_requested:
            self._is_requested = True
            self._requests.put(n_bytes)
        try:
            piece = self.pieces.get(timeout=timeout)
        except Empty:
            return Batch(drained=True)
        self._is_requested = False
        if isinstance(piece, BlockingIOError):  # the parent process left it non-blocking
            time.sleep(timeout)
            return Batch(drained=True)
        if isinstance(piece, Exception):
            raise InputError(f"stdin can't be read: {piece}")
        return Batch(self.lines.feed(piece)) if piece else Batch(self.lines.finish(), ended=True)

    def _serve_requests(self, stdin: TextIO) -> None:
        while n_bytes := self._requests.get():
            try:
                # Not through `sys.stdin`, whose lock a waiting thread would still hold at exit.
                self.pieces.put(os.read(stdin.fileno(), n_bytes))
            except Exception as error:
                self.pieces.put(error)


#: Runs share a reader, since a read that one run left pending may take the next run's bytes.
_reader_for = cache(_StdinReader)
