"""Log files: splitting bytes into lines, reading one file, and listing a log's rotated files."""

from __future__ import annotations

import glob
import importlib
import os
import re
from codecs import BOM_UTF8
from io import FileIO
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec

from ruletide.hooks.source import MAX_MESSAGE_BYTES
from ruletide.model.errors import InputError

#: Turns a limit in messages into a number of bytes to read.
TYPICAL_LINE_BYTES = 128

#: The standard library's module that decompresses each suffix.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
UNSUPPORTED_COMPRESSIONS = (".zst", ".lz4", ".zip", ".Z")
_HEAD_BYTES, _TAIL_BYTES = 4096, 1024

#: The number or date in a rotated file's name.
_SERIAL = r"[._-]\d[\d._T-]*"
_COMPRESSED_SUFFIX = "|".join(map(re.escape, (*COMPRESSIONS, *UNSUPPORTED_COMPRESSIONS)))


class LineBuffer:
    """Assembles whole lines from bytes that arrive in arbitrary pieces."""

    def __init__(self) -> None:
        self.unfinished = bytearray()  #: the bytes after the last newline
        self.n_unfinished = 0  #: their number, including any that were cut off

    @property
    def ends_in_json(self) -> bool:
        """Whether `unfinished` is a whole message. No prefix of a JSON object or list is valid."""
        try:
            msgspec.json.decode(self.unfinished.removeprefix(BOM_UTF8), type=msgspec.Raw)
        except (msgspec.DecodeError, RecursionError):
            return False
        return True

    def feed(self, piece: bytes) -> list[bytes]:
        """Add bytes, and return the non-blank lines that they complete."""
        *lines, rest = piece.split(b"\n")
        if lines:
            lines[0] = bytes(self.unfinished) + lines[0]
            self.unfinished, self.n_unfinished = bytearray(), 0
        self.unfinished += rest[: 2 * MAX_MESSAGE_BYTES - len(self.unfinished)]
        self.n_unfinished += len(rest)
        return list(filter(bytes.strip, lines))

    def finish(self) -> list[bytes]:
        """Return the unfinished bytes as a last line, unless they are blank."""
        return self.feed(b"\n")


class Unreadable(InputError):
    """A compressed file is damaged, or of a kind that is not supported."""


class FilePosition(NamedTuple):
    """A position in a log, as the state stores it. Format 1 has the first two or three fields."""

    offset: int
    head: int = 0  # the checksum of the first bytes
    inode: int | None = None
    mtime: int | None = None  # in nanoseconds
    tail: int | None = None  # the checksum of the bytes just before `offset`


class LogFile:
    """An open file of lines, identified by its content, which survives renaming and compression."""

    def __init__(self, path: Path) -> None:
        self.path, self.lines = path, LineBuffer()
        self._stream = self._raw = FileIO(path)
        if module := COMPRESSIONS.get(path.suffix):
            self._stream = importlib.import_module(module).open(self._raw)
        #: The file's modification time when its latest line was read.
        self.mtime = self.stat.st_mtime_ns
        self._n_read = 0
        self._head = self._last_read = b""  # the first and the last bytes that were read
        self._tail = b""  # the last bytes of the whole lines that were read

    @property
    def stat(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    @property
    def position(self) -> FilePosition:
        """The position after the last whole line that was read."""
        offset = self._n_read - self.lines.n_unfinished
        head, tail = crc32(self._head[:offset]), crc32(self._tail)
        return FilePosition(offset, head, self.stat.st_ino, self.mtime, tail)

    @property
    def has_more(self) -> bool:
        """Whether the file has grown since a `read` reached its end."""
        return self._stream is self._raw and self.stat.st_size > self._n_read

    def resume(self, position: FilePosition) -> bool:
        """Go to a position, and return whether this file holds what was read up to there."""
        self._n_read = offset = position.offset
        self._head = self._read_at(0, min(offset, _HEAD_BYTES))
        if crc32(self._head) != position.head:
            return False
        n_tail = min(offset, _TAIL_BYTES)
        self._last_read = self._tail = self._read_at(offset - n_tail, n_tail)
        return len(self._tail) == n_tail and position.tail in (None, crc32(self._tail))

    def is_intact(self) -> bool:
        """Return whether the file still holds what was read, so was not emptied or overwritten."""
        if self._stream is not self._raw:
            return True
        spans = (0, self._head), (self._n_read - len(self._last_read), self._last_read)
        return all(self._read_at(start, len(known)) == known for start, known in spans)

    def read(self, limit: int) -> list[bytes] | None:
        """Return about `limit` whole lines, or None at the end or if the file is not intact."""
        piece = self._read_at(self._n_read, limit * TYPICAL_LINE_BYTES)
        mtime = self.stat.st_mtime_ns
        if not piece or not self.is_intact():
            return None
        self._n_read += len(piece)
        self._head += piece[: _HEAD_BYTES - len(self._head)]
        if end := piece.rfind(b"\n") + 1:
            self._tail, self.mtime = (self._last_read + piece[:end])[-_TAIL_BYTES:], mtime
        self._last_read = (self._last_read + piece[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return self.lines.feed(piece)

    def finish(self) -> list[bytes]:
        """Return the bytes after the last newline as a line, and move the position past them."""
        self._tail = self._last_read
        return self.lines.finish()

    def close(self) -> None:
        self._stream.close()
        self._raw.close()

    def _read_at(self, offset: int, n_bytes: int) -> bytes:
        if self.path.suffix in UNSUPPORTED_COMPRESSIONS:
            raise Unreadable(f"{self.path} can't be read: only gzip, bzip2 and xz are decompressed")
        try:
            self._stream.seek(offset)
            return self._stream.read(n_bytes)
        except Exception as error:  # each decompressor has its own errors, and none has an errno
            if self._stream is self._raw or getattr(error, "errno", None):
                raise
            raise Unreadable(f"{self.path} is damaged: {error}") from None


class RotatedFile(NamedTuple):
    """A file that a log was rotated into."""

    path: Path
    stat: os.stat_result
    number: int | None  # the N of `NAME.N`, which shows when one is missing
    mtime: int  # in nanoseconds


def rotated_files(log: Path) -> list[RotatedFile]:
    """Return the files that a log was rotated into, the oldest first.

    Their names are like `sales.jsonl.2.gz` and `sales-2026-03-01.jsonl`.
    """
    stem, suffix = re.escape(log.stem), re.escape(log.suffix)
    plain = rf"{stem}(?:{suffix}\.(?P<number>\d{{1,3}})|{suffix}{_SERIAL}|{_SERIAL}{suffix})"
    pattern = re.compile(f"(?P<plain>{plain})(?:{_COMPRESSED_SUFFIX})?")
    found: dict[str, RotatedFile] = {}
    # A file that is being compressed is there twice. The plain one, which sorts first, is whole.
    for path in sorted(log.parent.glob(f"{glob.escape(log.stem)}*")):
        if (name := pattern.fullmatch(path.name)) and path.is_file():
            stat, number = path.stat(), int(name["number"]) if name["number"] else None
            found.setdefault(name["plain"], RotatedFile(path, stat, number, stat.st_mtime_ns))
    first = found.get(f"{log.name}.1")
    if first and first.path.suffix == ".1":
        # With delayed compression, compressing may have given older files a later time.
        for key, file in found.items():
            if file.number and file.path.suffix in COMPRESSIONS:
                found[key] = file._replace(mtime=min(file.mtime, first.mtime))
    return sorted(found.values(), key=lambda file: (file.mtime, -(file.number or 0)))


def missing_number(files: list[RotatedFile], index: int) -> int | None:
    """Return the number of the file that should follow `files[index]`, if that is missing."""
    if (number := files[index].number) is None:
        return None
    following = files[index + 1].number if index + 1 < len(files) else None
    expected = number + 1 if (following or 0) > number else number - 1
    return expected if expected > 0 and all(file.number != expected for file in files) else None
