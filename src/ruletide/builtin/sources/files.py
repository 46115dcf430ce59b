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
        offset, head, *inode = position  # an older one has no inode
        paths = filter(Path.is_file, (self._path, *self._rotated()))
        # Two files may begin alike, so the very one that we read comes first.
        for path in sorted(paths, key=lambda path: path.stat().st_ino not in inode):
            with FileIO(path) as file:
                if _begins_with(file, offset, head):
                    return self._turn_to(path, offset)
        raise Gap(f"{self._path} was replaced, and any lines that the old file gained are gone")

    def read(self, limit: int, timeout: float) -> Batch:
        assert self._file
        piece = self._file.read(limit * USUAL_LINE_BYTES)
        if not self._is_whole():
            self._find_copy()
            return Batch()
        if piece:
            return self._batch(self._lines.feed(piece))
        if successor := self._successor():
            if self._was_replaced_by_copy(successor):
                self._turn_to(successor, self._offset)
                return self._batch([])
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
        self._head = _checksum(self._file, offset)
        self._inode = os.fstat(self._file.fileno()).st_ino

    def _batch(self, lines: list[bytes], ended: bool = False) -> Batch:
        assert self._file
        self._offset = self._file.tell() - self._lines.n_waiting
        self._head = _checksum(self._file, self._offset)
        return Batch(lines, self._position if self._offset else None, ended=ended)

    @property
    def _position(self) -> tuple[int, int, int]:
        return self._offset, self._head, self._inode

    def _is_whole(self) -> bool:
        assert self._file
        size = os.fstat(self._file.fileno()).st_size
        return size >= self._file.tell() and _checksum(self._file, self._offset) == self._head

    def _was_replaced_by_copy(self, successor: Path) -> bool:
        """As by rsync or an editor: ours is deleted, and the new one holds what we have read."""
        assert self._file
        if os.fstat(self._file.fileno()).st_nlink or not self._offset:
            return False
        with FileIO(successor) as file:
            return _begins_with(file, self._offset, self._head)

    def _find_copy(self) -> None:
        """The file was emptied in place, as logrotate's copytruncate does."""
        was_at_end = time.monotonic() - self._at_end < _JUST_NOW
        try:
            self.open(self._position)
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


def _checksum(file: FileIO, offset: int) -> int:
    return zlib.crc32(os.pread(file.fileno(), min(offset, _HEAD_BYTES), 0))


def _begins_with(file: FileIO, offset: int, head: int) -> bool:
    return os.fstat(file.fileno()).st_size >= offset and _checksum(file, offset) == head
