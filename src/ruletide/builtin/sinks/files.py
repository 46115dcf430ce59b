"""The sinks for standard output, a file and a folder.

A file or a folder can return its last body, so it gets each snapshot exactly once.
"""

from __future__ import annotations

import logging
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from ruletide.hooks.address import Address
from ruletide.hooks.sink import Delivery, Sink, parse_sequence, split_into_pieces
from ruletide.model.errors import OptionError, RuletideError

_LINE_START = b'{"sequence":'
_MAX_GROUP_NAME_CHARS = 200
_BLOCK_BYTES = 1 << 20
#: Enough of a snapshot to hold its sequence.
_START_BYTES = 64
_SNAPSHOT_FILE = re.compile(r"(?:(\d{8,})|latest)(?:-.*)?\.json")

_log = logging.getLogger("ruletide")


class StdoutSink(Sink):
    """`-`: writes each snapshot as a line of JSON on standard output."""

    name = "stdout"
    reads_snapshot = False

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self.label = self.name

    def send(self, delivery: Delivery) -> None:
        # Unbuffered, since a thread that is stuck holding sys.stdout's lock would abort our exit.
        try:
            for piece in _line_pieces(delivery):
                while piece:
                    piece = piece[os.write(sys.stdout.fileno(), piece) :]
        except OSError as error:
            raise RuletideError(f"standard output can't be written: {error}") from error


class FileSink(Sink):
    """`PATH`: appends each snapshot to a JSON Lines file."""

    name = "file"
    reads_snapshot = False

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._path = Path(address.path).absolute()
        self.label = f"file {self._path}"
        if self._path.suffix.lower() == ".pmml":
            raise OptionError(
                f"the sink {address} would hold JSON Lines; for PMML, give the process's URL or "
                "state folder to `ruletide snapshot`, with that file as its output"
            )
        if not self._path.parent.is_dir():
            raise OptionError(f"there is no folder {self._path.parent} for the sink {address}")
        if self._path.exists() and not self._path.is_file():
            raise OptionError(f"the sink {address} is not a file; for standard output, give -")
        _check_writable(self, self._path)

    def open(self) -> Iterator[bytes] | None:
        _check_writable(self, self._path)
        with self._path.open("a+b") as file:
            if not file.tell():
                _sync_folder(self._path.parent)
                return None
            start, end = _last_line_span(file)
            file.seek(end)
            if _LINE_START.startswith(file.read(len(_LINE_START))):
                file.truncate(end)  # a crash cut this snapshot short; it will be sent again
            else:
                file.write(b"\n")
        return _read_blocks(self._path, start, end - 1)

    def last_sequence(self) -> int | None:
        if not self._path.exists():
            return None
        with self._path.open("rb") as file:
            start, end = _last_line_span(file)
        return parse_sequence(next(_read_blocks(self._path, start, end), b""))

    def send(self, delivery: Delivery) -> None:
        with self._path.open("ab") as file:  # opened each time, so it may be rotated
            file.writelines(_line_pieces(delivery))
            _sync(file)


class FolderSink(Sink):
    """`PATH/`: writes a file for each snapshot, and `latest.json`, each atomically."""

    name = "folder"
    reads_snapshot = False

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._folder = Path(address.path).absolute()
        self._latest = self._folder / "latest.json"
        self.label = f"folder {self._folder}"
        _check_writable(self, self._folder / ".draft")

    def open(self) -> Iterator[bytes] | None:
        _check_writable(self, self._folder / ".draft")
        self._folder.mkdir(parents=True, exist_ok=True)
        latest = self._latest
        return _read_blocks(latest, 0, latest.stat().st_size - 1) if latest.exists() else None

    def last_sequence(self) -> int | None:
        return _sequence_in_file(self._latest) or max(self._snapshot_files().values(), default=None)

    def set_aside(self) -> None:
        candidates = (self._folder / f"earlier-{number}" for number in count(1))
        archive = next(folder for folder in candidates if not folder.exists())
        archive.mkdir()
        # `latest.json` goes last, so that a move that is cut short is noticed at the next start.
        for name in sorted(self._snapshot_files()):
            (self._folder / name).rename(archive / name)
        _sync_folder(archive)
        _sync_folder(self._folder)
        _log.warning("The earlier run's snapshots are now in %s", archive)

    def send(self, delivery: Delivery) -> None:
        group = "" if delivery.group is None else f"-{_file_name(delivery.group)}"
        names = [*dict.fromkeys([f"{delivery.sequence:08}{group}", f"latest{group}", "latest"])]
        drafts = [self._folder / f".draft-{number}" for number in range(len(names))]
        with ExitStack() as opened:
            files = [opened.enter_context(draft.open("wb")) for draft in drafts]
            for piece in _line_pieces(delivery):
                for file in files:
                    file.write(piece)
            for file in files:
                _sync(file)
        for draft, name in zip(drafts, names, strict=True):
            draft.replace(self._folder / f"{name}.json")
        _sync_folder(self._folder)

    def _snapshot_files(self) -> dict[str, int]:
        """Return the sequence in each file that has both a snapshot's name and its contents."""
        return {
            path.name: sequence
            for path in self._folder.glob("*.json")
            if (name := _SNAPSHOT_FILE.fullmatch(path.name))
            and (sequence := _sequence_in_file(path))
            and sequence == int(name[1] or sequence)
        }


def _sequence_in_file(path: Path) -> int | None:
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    return parse_sequence(next(_read_blocks(path, 0, _START_BYTES)))


def _check_writable(sink: Sink, file: Path) -> None:
    """Raise `OptionError` if permission is lacking, or a file is where a folder should be."""
    nearest = next(filter(os.path.exists, [file, *file.parents]))
    if nearest != file and not nearest.is_dir():
        raise OptionError(f"{sink.label} can't be used: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise OptionError(f"{sink.label} can't be used: {nearest} is not writable")


def _line_pieces(delivery: Delivery) -> Iterator[bytes]:
    return split_into_pieces(chain(delivery.pieces(), [b"\n"]))


def _read_blocks(path: Path, start: int, end: int) -> Iterator[bytes]:
    for offset in range(start, end, _BLOCK_BYTES):
        with path.open("rb") as file:  # each time, since the caller may stop at any block
            file.seek(offset)
            block = file.read(min(_BLOCK_BYTES, end - offset))
        yield block


def _last_line_span(file: BinaryIO) -> tuple[int, int]:
    """Return the offsets of the last whole line's start, and of the byte after its newline."""
    end = _line_start(file, file.seek(0, os.SEEK_END))
    return _line_start(file, end - 1), end


def _line_start(file: BinaryIO, offset: int) -> int:
    """Return the offset after the last newline before `offset`, or 0."""
    for end in range(offset, 0, -_BLOCK_BYTES):
        start = file.seek(max(0, end - _BLOCK_BYTES))
        if (found := file.read(end - start).rfind(b"\n")) >= 0:
            return start + found + 1
    return 0


def _file_name(group: str) -> str:
    """Return a group's name escaped for a file name. A long one is cut, and gets a checksum."""
    name = quote(group, safe="=")
    if len(name) <= _MAX_GROUP_NAME_CHARS:
        return name
    return f"{name[:_MAX_GROUP_NAME_CHARS]}-{zlib.crc32(name.encode()):08x}"


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    if not hasattr(os, "O_DIRECTORY"):  # Windows can't open a folder
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
