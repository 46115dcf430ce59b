"""A file of any format: decompressing it, choosing its reader, and opening what that returns."""

from __future__ import annotations

import codecs
import importlib
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeAlias

from msgspec.structs import replace

from ruletide.hooks.dispatch import Registration
from ruletide.hooks.reader import InputFile, Reader
from ruletide.hooks.registry import find_registration
from ruletide.ingest.database import RawTable, ScratchDatabase, wrap_read_errors
from ruletide.ingest.formats.json_records import open_records
from ruletide.ingest.formats.parquet_and_frames import open_frame
from ruletide.ingest.formats.text import HEAD_BYTES, TextFile, copy_as_utf8
from ruletide.ingest.mapping import SkipRule
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError

Readers: TypeAlias = Mapping[str, Registration[type[Reader]]]

_CHUNK_BYTES = 1 << 18
#: How a compressed file starts, by the standard library's module that reads it.
_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)", "lzma": rb"\xfd7zXZ\0"}


@contextmanager
def decompressed(stream: Any) -> Iterator[IO[bytes]]:
    """Give a stream's bytes, decompressed if they are gzip, bzip2 or xz."""
    with ExitStack() as stack:
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
        for module, start in _COMPRESSIONS.items():
            if re.match(start, stream.peek(10)):
                stream = stack.enter_context(importlib.import_module(module).open(stream))
                break
        yield stream


def suffix_owners(readers: Readers, name: str) -> list[Registration[type[Reader]]]:
    """Return the readers that claim a file's suffix."""
    plain = re.sub(r"\.(gz|bz2|xz)$", "", name.lower())
    return [each for each in readers.values() if plain.endswith(tuple(each.obj.suffixes))]


def find_reader(
    readers: Readers, name: str, head: bytes, encoding: str = "utf-8"
) -> Registration[type[Reader]] | None:
    """Return the reader for a file, by its suffix and first bytes, or None if none claims it."""
    head = _as_utf8_lines(head, encoding) or head
    owners = suffix_owners(readers, name)
    # A download is often called .csv whatever it is.
    is_misnamed = b"\0" in head and readers.get("csv") in owners
    others = readers.values() if not owners or is_misnamed else ()
    recognising = (each for each in (*owners, *others) if _recognises(each, head))
    return next(recognising, owners[-1] if owners else None)


def _recognises(reader: Registration[type[Reader]], head: bytes) -> bool:
    with reader.wrap_errors("reader"):
        return reader.obj().recognises(head)


def _as_utf8_lines(head: bytes, encoding: str) -> bytes | None:
    """Return a file's first bytes as whole lines of UTF-8, or None if they are not text."""
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head)
    except UnicodeError:
        return None
    text = io.StringIO(text.replace("\ufeff", ""), newline=None).read()
    if len(head) == HEAD_BYTES:
        text = text[: text.rfind("\n") + 1] or text
    return None if "\0" in text else text.encode(errors="replace")


@dataclass
class SourceFile(InputFile):
    """Internal: an `InputFile`, with what the built-in readers need to scan it in DuckDB.

    `stream` has its decompressed bytes, which a pipe gives only once. `plain_path` is a file that
    already holds them, if there is one.
    """

    db: ScratchDatabase
    options: ReadOptions
    report: Report
    readers: Readers
    name: str
    stream: IO[bytes]
    plain_path: Path | None = None

    def __post_init__(self) -> None:
        skipped = [SkipRule.parse(rule).column for rule in self.options.skip]
        self.columns = [*self.options.columns, *skipped]
        self._head = self._read(HEAD_BYTES)
        self._is_consumed = False

    def open(self, file_name: str) -> RawTable:
        """Open the file with the reader that the options, `file_name` or its first bytes give."""
        self._reader = reader = self._choose_reader(file_name)
        with reader.wrap_unexpected_errors("reader"), wrap_read_errors(self.name):
            table = reader.obj().read(self)
            if isinstance(table, RawTable):
                return table
            if hasattr(table, "columns"):
                return open_frame(self.db, table, self.name)
            return open_records(self.db, table, self.name, self.options)

    @property
    def path(self) -> Path:
        if self.plain_path is None:
            with (path := self.db.scratch_file()).open("wb") as copy:
                copy.writelines(self._chunks())
            self.plain_path = path
        return self.plain_path

    def text(self, limits_lines: bool = True) -> TextFile:
        """Return a copy in UTF-8. Raises `InputError` if the file is not text, or is blank."""
        target, encoding = self.db.scratch_file(), self.options.encoding
        return copy_as_utf8(self._chunks(), self.name, encoding, target, limits_lines)

    def lines(self) -> Iterator[str]:
        with self._text_path.open(encoding="utf-8") as file:
            yield from (line.removesuffix("\n") for line in file)

    def note(self, text: str) -> None:
        self.report.notes.append(text)

    def has_reader(self, name: str) -> bool:
        return bool(suffix_owners(self._other_readers, name))

    def read_member(self, name: str, stream: IO[bytes]) -> RawTable:
        options, own = self.options, self._reader.obj
        if options.file_type in (own.name, *own.aliases):
            options = replace(options, file_type=None)
        with decompressed(stream) as plain:
            given = self.db, options, self.report, self._other_readers
            return SourceFile(*given, f"{name} in {self.name}", plain).open(name)

    @property
    def _other_readers(self) -> Readers:
        """The readers for a member. An archive can be made to hold itself, so this is not one."""
        return {name: each for name, each in self.readers.items() if each is not self._reader}

    @cached_property
    def _text_path(self) -> Path:
        return self.text().path

    def _choose_reader(self, file_name: str) -> Registration[type[Reader]]:
        if self.options.file_type:
            named = find_registration(self.readers, "file type", self.options.file_type)
            archive = self.readers.get("zip")
            is_zipped = archive and file_name.lower().endswith(".zip")
            # The type of a zipped table is its member's.
            if archive and is_zipped and not _recognises(named, self._head):
                return named if ".zip" in named.obj.suffixes else archive
            return named
        found = find_reader(self.readers, file_name, self._head, self.options.encoding)
        reader = found or find_registration(self.readers, "file type", "csv")
        if reader not in suffix_owners(self.readers, file_name):
            self.report.guessed["file_type"] = reader.obj.name
        return reader

    def _chunks(self) -> Iterator[bytes]:
        if self.plain_path:
            with self.plain_path.open("rb") as file:
                yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
            return
        if self._is_consumed:
            self.stream.seek(len(self._head))
        self._is_consumed = True
        yield self._head
        yield from iter(lambda: self._read(_CHUNK_BYTES), b"")

    def _read(self, n_bytes: int) -> bytes:
        try:
            return self.stream.read(n_bytes)
        except Exception as error:  # each decompressor has its own errors, and none has an errno
            if getattr(error, "errno", None):
                raise
            kind = type(self.stream).__module__.removesuffix("file")  # such as gzip, or zip
            raise InputError(f"{self.name} is a damaged {kind} file: {error}") from None
