"""Standard input. It is read on a thread, since only Unix can wait on a pipe with a timeout."""

from __future__ import annotations

import os
import sys
import time
from concurrent.futures import Future, wait
from functools import cache
from threading import Thread
from typing import TextIO

from ruletide.builtin.sources.lines import USUAL_LINE_BYTES, Lines
from ruletide.model.errors import InputError
from ruletide.protocols.address import Address
from ruletide.protocols.source import Batch, Source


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
        self._input.request(limit * USUAL_LINE_BYTES)
        return self._input.take(timeout)

    def read_remaining(self) -> Batch:
        messages = [*self._input.take(0).messages]
        # A half line is rejected, which keeps it on record.
        return Batch(messages + self._input.lines.finish())


class _Input:
    """It reads only on request, so what a stop leaves unread stays in the pipe."""

    def __init__(self, stdin: TextIO) -> None:
        self.lines = Lines()
        self._stdin = stdin
        self._piece: Future[bytes] | None = None

    def request(self, n_bytes: int) -> None:
        if self._piece is None:
            self._piece = Future()
            Thread(target=self._read, args=(self._piece, n_bytes), daemon=True).start()

    def take(self, timeout: float) -> Batch:
        if self._piece is None or not wait([self._piece], timeout).done:
            return Batch(drained=True)
        done, self._piece = self._piece, None
        try:
            piece = done.result()
        except BlockingIOError:  # the parent process left it non-blocking
            time.sleep(timeout)
            return Batch(drained=True)
        except (OSError, ValueError) as error:
            raise InputError(f"stdin can't be read: {error}") from None
        return Batch(self.lines.feed(piece)) if piece else Batch(self.lines.finish(), ended=True)

    def _read(self, piece: Future[bytes], n_bytes: int) -> None:
        try:
            # Not through `sys.stdin`, whose lock a waiting thread would still hold at exit.
            piece.set_result(os.read(self._stdin.fileno(), n_bytes))
        except Exception as error:
            piece.set_exception(error)


#: One for each stream, so that a later run gets what a read left waiting by an earlier one takes.
_input_of = cache(_Input)
