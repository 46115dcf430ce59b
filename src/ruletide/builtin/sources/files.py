"""JSON Lines files. A file is known by its first bytes, which survive renaming and copying."""

from __future__ import annotations

import logging
import os
import re
import time
import zlib
from io import FileIO
from pathlib import Path
from typing import Any

from ruletide.builtin.sources.lines import USUAL_LINE_BYTES, Lines
from ruletide.model.errors import InputError
from ruletide.protocols.address import Address
from ruletide.protocols.source import Batch, Gap, Source

_HEAD_BYTES = 4096
_MARK = r"[._-]\d[\d._T-]*"
#: If a file is emptied within this many seconds of our reaching its end, we saw all that we could.
_JUST_NOW = 2

_log = logging.getLogger("ruletide")


class FileSource(Source):
    """`PATH`: a JSON Lines file, to its end."""

    name = "file"
    finite = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._path = Path(address.path).absolute()
        self.label = f"file {self._path}"
        self._file: FileIO | None = None
        if not self._path.is_file() and (self.finite or self._path.exists()):
            raise InputError(f"{address.path} is not a file. For a pipe, give - and use stdin.")

    def open(self, position: Any) -> None:
        self._at_end = -float("inf")
        if position is None:
            return self._turn_to(self._path, 0)
        offset, head = position
        for path in self._path, *self._rotated():
            if path.is_file():
                self._turn_to(path, offset)
                if self._is_whole(head):
                    return None
        raise Gap(f"{self._path} was replaced, and any lines that the old file gained are gone")

    def read(self, limit: int, timeout: float) -> Batch:
        assert self._file
        piece = self._file.read(limit * USUAL_LINE_BYTES)
        if not self._is_whole(self._head):
            self._find_copy()
            return Batch()
        if piece:
            return self._batch(self._lines.feed(piece))
        if successor := self._successor():
            last = self._batch(self._lines.finish())
            self._turn_to(successor, 0)
            return last
        if self.finite:
            return self._batch(self._lines.finish(), ended=True)
        self._at_end = time.monotonic()
        time.sleep(timeout)
        return Batch(drained=True)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _turn_to(self, path: Path, offset: int) -> None:
        self.close()
        self._file, self._lines, self._offset = FileIO(path), Lines(), offset
        self._file.seek(offset)
        self._head = self._checksum()

    def _batch(self, lines: list[bytes], ended: bool = False) -> Batch:
        assert self._file
        self._offset = self._file.tell() - self._lines.n_waiting
        self._head = self._checksum()
        return Batch(lines, (self._offset, self._head) if self._offset else None, ended=ended)

    def _checksum(self) -> int:
        assert self._file
        return zlib.crc32(os.pread(self._file.fileno(), min(self._offset, _HEAD_BYTES), 0))

    def _is_whole(self, head: int) -> bool:
        assert self._file
        size = os.fstat(self._file.fileno()).st_size
        return size >= self._file.tell() and self._checksum() == head

    def _find_copy(self) -> None:
        """The file was emptied in place, as logrotate's copytruncate does."""
        was_at_end = time.monotonic() - self._at_end < _JUST_NOW
        try:
            self.open((self._offset, self._head))
        except Gap:
            if not was_at_end:
                raise
            _log.warning("%s was emptied; reading it from the start", self._path)
            self.open(None)

    def _rotated(self) -> list[Path]:
        """Such as `sales.jsonl.1` and `sales-2026-03-01.jsonl`, the oldest first."""
        stem, suffix = re.escape(self._path.stem), re.escape(self._path.suffix)
        pattern = re.compile(f"{stem}({suffix}{_MARK}|{_MARK}{suffix})")
        found = [path for path in self._path.parent.iterdir() if pattern.fullmatch(path.name)]
        return sorted(found, key=lambda path: path.stat().st_mtime_ns)

    def _successor(self) -> Path | None:
        """The file after ours, once the writer has moved on to it."""
        assert self._file
        ours = os.fstat(self._file.fileno())
        if self._path.exists() and os.path.samestat(ours, self._path.stat()):
            return None
        newer = [path for path in self._rotated() if path.stat().st_mtime_ns > ours.st_mtime_ns]
        begun = [path for path in (*newer, self._path) if path.exists() and path.stat().st_size]
        is_finished = os.fstat(self._file.fileno()).st_size == self._file.tell()
        return begun[0] if begun and is_finished else None


class FollowedSource(FileSource):
    """`PATH --follow`: a JSON Lines file, as it grows and is rotated."""

    name = "follow"
    finite = False
