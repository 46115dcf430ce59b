"""Whole lines from bytes that come in any pieces."""

from __future__ import annotations

from codecs import BOM_UTF8

import msgspec

from ruletide.hooks.source import MAX_MESSAGE_BYTES

#: For choosing how much to read.
USUAL_LINE_BYTES = 128


class LineBuffer:
    def __init__(self) -> None:
        self.n_waiting = 0  #: bytes of a line whose end has not come
        self._start = bytearray()

    @property
    def unfinished(self) -> bytes:
        """What follows the last newline."""
        return bytes(self._start)

    @property
    def ends_in_json(self) -> bool:
        """Whether that is a whole message. No part of a JSON object or list is valid by itself."""
        try:
            msgspec.json.decode(self._start.removeprefix(BOM_UTF8), type=msgspec.Raw)
        except (msgspec.DecodeError, RecursionError):
            return False
        return True

    def feed(self, piece: bytes) -> list[bytes]:
        """The lines that this completes, but for blank ones."""
        *lines, rest = piece.split(b"\n")
        if lines:
            lines[0] = bytes(self._start) + lines[0]
            self._start, self.n_waiting = bytearray(), 0
        self._start += rest[: 2 * MAX_MESSAGE_BYTES - len(self._start)]
        self.n_waiting += len(rest)
        return list(filter(bytes.strip, lines))

    def finish(self) -> list[bytes]:
        return self.feed(b"\n")
