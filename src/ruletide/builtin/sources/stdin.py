"""Standard input. It is read on a thread, since only Unix can wait on a pipe with a timeout."""

from __future__ import annotations

import os
import sys
import time
from functools import cache
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TextIO

from ruletide.builtin.sources.lines import USUAL_LINE_BYTES, LineBuffer
from ruletide.hooks.address import Address
from ruletide.hooks.source import Batch, Source
from ruletide.model.errors import InputError
from ruletide.model.tuning import tuning


class StdinSource(Source):
    """`-`: JSON Lines on standard input. It can't replay."""

    name = "stdin"
    finite = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        if sys.stdin is None:
            raise InputError("stdin is closed")
        self.label, self._input = self.name, _input_of(sys.stdin)

    def open(self, position: None) -> None:
        """It is open already."""

    def read(self, limit: int, timeout: float) -> Batch:
        return self._input.read(limit * USUAL_LINE_BYTES, timeout)

    def read_remaining(self) -> Batch:
        """A line that was begun is read to its end and no further, or else rejected as it is."""
        messages = [*self._input.read(0, 0).messages]
        deadline = time.monotonic() + tuning.stdin_last_line_timeout_s
        while self._input.lines.n_waiting and (left := deadline - time.monotonic()) > 0:
            messages += self._input.read(1, left).messages
        return Batch(messages + self._input.lines.finish())


class _Input:
    """It reads only on request, so what a stop leaves unread stays in the pipe."""

    def __init__(self, stdin: TextIO) -> None:
        self.lines = LineBuffer()
        self._requests: SimpleQueue[int] = SimpleQueue()
        self._pieces: SimpleQueue[bytes | Exception] = SimpleQueue()
        self._is_waiting = False
        Thread(target=self._serve, args=[stdin], daemon=True).start()

    def read(self, n_bytes: int, timeout: float) -> Batch:
        """With no bytes asked for, it gives only what an earlier request has brought."""
        if n_bytes and not self._is_waiting:
            self._is_waiting = True
            self._requests.put(n_bytes)
        try:
            piece = self._pieces.get(timeout=timeout)
        except Empty:
            return Batch(drained=True)
        self._is_waiting = False
        if isinstance(piece, BlockingIOError):  # the parent process left it non-blocking
            time.sleep(timeout)
            return Batch(drained=True)
        if isinstance(piece, Exception):
            raise InputError(f"stdin can't be read: {piece}")
        return Batch(self.lines.feed(piece)) if piece else Batch(self.lines.finish(), ended=True)

    def _serve(self, stdin: TextIO) -> None:
        while n_bytes := self._requests.get():
            try:
                # Not through `sys.stdin`, whose lock a waiting thread would still hold at exit.
                self._pieces.put(os.read(stdin.fileno(), n_bytes))
            except Exception as error:
                self._pieces.put(error)


#: One for each stream, so that a later run gets what a read left waiting by an earlier one takes.
_input_of = cache(_Input)
