"""One snapshot in the outbox: its deliveries, its record in the state, and its spilling to disk."""

from __future__ import annotations

import os
import weakref
from collections import UserDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import Any

import msgspec
import numpy as np

from ruletide.hooks.sink import Delivery, Sink, snapshot_name
from ruletide.model.errors import RuletideError
from ruletide.results.json_export import changes_pieces, findings_keys, news_keys
from ruletide.results.packed import JsonText, PackedSnapshot, StoredSnapshot
from ruletide.results.snapshot import Snapshot
from ruletide.service.status import Boundary
from ruletide.state.database import StateDatabase
from ruletide.state.snapshots import delete_snapshots, get_snapshots, put_snapshot

#: Stored with an entry's arrays: its number, summary, whether it has each form, and its scope.
_EntryHeader = tuple[int, bytes, bool, bool, int | None]


class _Format1Entry(msgspec.Struct):
    """An entry as format 1 stored it, in a record of the kind `snapshot`."""

    number: int
    summary: bytes
    whole: bytes | None
    changes: bytes | None


@dataclass(frozen=True, eq=False)
class OutboxEntry:
    """The snapshot of one boundary and group.

    `whole` is for the history and for sinks that need the rules, and `changes` is for sinks with
    `changes_only`. Either is None if nothing needed it. If both are packed, they are one object.
    """

    number: int  # from 1
    summary: bytes  # a `Boundary`, as JSON
    whole: StoredSnapshot | None
    changes: StoredSnapshot | None
    scope: int | None = None  # as in `HistoryEntry`

    @cached_property
    def boundary(self) -> Boundary:
        return msgspec.json.decode(self.summary, type=Boundary)

    @property
    def sequence(self) -> int:
        """The boundary's number, which the entries of all its groups share."""
        return self.boundary.sequence

    @cached_property
    def size(self) -> int:
        """The entry's size in memory, in bytes."""
        forms = [self.whole] if self.whole is self.changes else [self.whole, self.changes]
        return len(self.summary) + sum(form.size for form in forms if form)

    @property
    def notice_prefix(self) -> bytes:
        """The bytes with which any `notice` for this entry starts."""
        return self.summary[:-1] + b',"refused":'

    def delivery(self, sink: Sink) -> Delivery | None:
        """Return the delivery for a sink, or None if the entry lacks the form that it needs."""
        stored = self.changes if sink.changes_only else self.whole
        if stored is None:
            return None
        is_body = not sink.changes_only or isinstance(stored, JsonText)
        pieces = stored.pieces if is_body else partial(self._changes_pieces, stored)
        return Delivery(self.sequence, self.boundary.group, pieces, self._load_snapshot)

    def is_skipped_by(self, sink: Sink) -> bool:
        """Return whether the sink takes only news, and this snapshot has neither news nor error."""
        if not (sink.news_only and self.changes) or self.boundary.error:
            return False
        return self.changes.news().stories == []

    def notice(self, reason: str) -> Delivery:
        """Return the delivery that replaces this snapshot in a sink that refused it."""
        body = self.notice_prefix + msgspec.json.encode(reason) + b"}"
        return Delivery(self.sequence, self.boundary.group, body, self._load_snapshot)

    def store(self, database: StateDatabase) -> int:
        """Store a new entry within a transaction, and return its record's number."""
        packed = self.whole or self.changes or PackedSnapshot.of(b"", {})
        assert isinstance(packed, PackedSnapshot)
        forms = bool(self.whole), bool(self.changes)
        header: _EntryHeader = self.number, self.summary, *forms, self.scope
        return put_snapshot(database, "entry", packed, msgspec.msgpack.encode(header))

    def _load_snapshot(self) -> Snapshot:
        if self.whole is None:
            raise RuletideError(
                f"{snapshot_name(self.sequence, self.boundary.group)} was saved without its rules; "
                "go on with a sink for changes, such as a file, until it is sent"
            )
        return self.whole.snapshot()

    def _changes_pieces(self, stored: StoredSnapshot) -> Iterator[bytes]:
        snapshot = stored.snapshot()
        yield self.summary[:-1]
        if keys := news_keys(snapshot) | findings_keys(snapshot):
            yield b"," + msgspec.json.encode(keys)[1:-1]
        yield b',"changes":'
        yield from changes_pieces(snapshot.changes or ())
        yield b"}"


def get_entries(
    database: StateDatabase, keep_or_spill: Callable[[PackedSnapshot], PackedSnapshot]
) -> Iterator[tuple[int, OutboxEntry]]:
    """Yield each stored entry with its record's number, the oldest first.

    Each packed snapshot is passed through `keep_or_spill`, which may move its arrays to disk.
    """
    for record, old in database.get("snapshot", _Format1Entry):
        whole, changes = (JsonText(text) if text else None for text in (old.whole, old.changes))
        yield record, OutboxEntry(old.number, old.summary, whole, changes)
    for record, packed, header in get_snapshots(database, "entry"):
        fields: _EntryHeader = msgspec.msgpack.decode(header, type=_EntryHeader)
        number, summary, has_whole, has_changes, scope = fields
        packed = keep_or_spill(packed)
        forms = packed if has_whole else None, packed if has_changes else None
        yield record, OutboxEntry(number, summary, *forms, scope)


def delete_entries(database: StateDatabase, up_to: int) -> None:
    """Delete the entries of both formats whose record's number is at most `up_to`."""
    database.delete("snapshot", up_to)
    delete_snapshots(database, "entry", up_to)


class SpillFile:
    """A temporary file for snapshots' arrays, for when one batch closes many large windows.

    The file has no name, and is deleted when its last snapshot is dropped. Any thread may read it.
    """

    def __init__(self, folder: Path | None) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = Lock()
        weakref.finalize(self, self._file.close)

    def add(self, packed: PackedSnapshot) -> PackedSnapshot:
        """Write a snapshot's arrays, and return a copy that reads them from the file on demand."""
        arrays = _LazyArrays()
        with self._lock:
            for name, array in packed.arrays.items():
                arrays[name] = partial(self._read, self._file.seek(0, os.SEEK_END))
                np.save(self._file, array)
        return packed._replace(arrays=arrays)

    def _read(self, offset: int) -> Any:
        with self._lock:
            self._file.seek(offset)
            return np.load(self._file)


class _LazyArrays(UserDict[str, Any]):
    """Arrays by name. It stores a function that reads each, and calls that at every lookup."""

    def __getitem__(self, name: str) -> Any:
        return self.data[name]()
