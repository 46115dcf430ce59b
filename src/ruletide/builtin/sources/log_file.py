"""One file of lines. It is known by its content, which survives renaming and compression."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from ruletide.builtin.sources.lines import LineBuffer
from ruletide.model.errors import InputError

#: The standard library's module for each suffix.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
UNSUPPORTED_COMPRESSIONS = (".zst", ".lz4", ".zip", ".Z")
_HEAD_BYTES, _TAIL_BYTES = 4096, 1024


class Unreadable(InputError):
    """A compressed file is damaged, or of a kind that is not supported."""


class Position(NamedTuple):
    """Stored. Format 1 has the first two or three fields."""

    offset: int
    head: int = 0  # the checksum of the first bytes
    inode: int | None = None
    mtime: int | None = None  # in nanoseconds
    tail: int | None = None  # the checksum of the bytes just before `offset`


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path, self.lines = path, LineBuffer()
        self._stream = self._raw = FileIO(path)
        if module := COMPRESSIONS.get(path.suffix):
            self._stream = importlib.import_module(module).open(self._raw)
        #: When it had last been written, as of the latest line that was read.
        self.mtime = self.stat.st_mtime_ns
        self._n_read = 0
        self._head = self._latest = b""  # the first and the last bytes that were read
        self._tail = b""  # the last bytes of the whole lines among them

    @property
    def stat(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    @property
    def position(self) -> Position:
        offset = self._n_read - self.lines.n_waiting
        head, tail = crc32(self._head[:offset]), crc32(self._tail)
        return Position(offset, head, self.stat.st_ino, self.mtime, tail)

    @property
    def has_more(self) -> bool:
        """Whether it has grown since a `read` came to its end."""
        return self._stream is self._raw and self.stat.st_size > self._n_read

    def resume(self, position: Position) -> bool:
        """Go to a position, and return whether this file holds what was read up to there."""
        self._n_read = offset = position.offset
        self._head = self._read_at(0, min(offset, _HEAD_BYTES))
        if crc32(self._head) != position.head:
            return False
        n_tail = min(offset, _TAIL_BYTES)
        self._latest = self._tail = self._read_at(offset - n_tail, n_tail)
        return len(self._tail) == n_tail and position.tail in (None, crc32(self._tail))

    def is_intact(self) -> bool:
        """Whether it still holds what was read, and so was not emptied or written over."""
        if self._stream is not self._raw:
            return True
        spans = (0, self._head), (self._n_read - len(self._latest), self._latest)
        return all(self._read_at(start, len(known)) == known for start, known in spans)

    def read(self, n_bytes: int) -> list[bytes] | None:
        """The next whole lines. None at the end, or if it is no longer intact."""
        piece, mtime = self._read_at(self._n_read, n_bytes), self.stat.st_mtime_ns
        if not piece or not self.is_intact():
            return None
        self._n_read += len(piece)
        self._head += piece[: _HEAD_BYTES - len(self._head)]
        if end := piece.rfind(b"\n") + 1:
            self._tail, self.mtime = (self._latest + piece[:end])[-_TAIL_BYTES:], mtime
        self._latest = (self._latest + piece[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return self.lines.feed(piece)

    def finish(self) -> list[bytes]:
        """Take what follows the last newline as a line."""
        self._tail = self._latest
        return self.lines.finish()

    def close(self) -> None:
        self._stream.close()
        self._raw.close()

    def _read_at(self, offset: int, n_bytes: int) -> bytes:
        if self.path.suffix in UNSUPPORTED_COMPRESSIONS:
            raise Unreadable(f"{self.path} can't be read: only gzip, bzip2 and xz are decompressed")
        with self._decompressing():
            self._stream.seek(offset)
            return self._stream.read(n_bytes)

    @contextmanager
    def _decompressing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each module has its own errors, and none has an errno
            if self._stream is self._raw or getattr(error, "errno", None):
                raise
            raise Unreadable(f"{self.path} is damaged: {error}") from None
