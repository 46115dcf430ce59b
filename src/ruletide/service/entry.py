"""One snapshot of the outbox: the bodies that sinks are sent for it, and how it is stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import msgspec

from ruletide.hooks.sink import Delivery, Sink
from ruletide.results.json_export import changes_pieces
from ruletide.results.packed import JsonText, PackedSnapshot, StoredSnapshot
from ruletide.service.status import Boundary
from ruletide.state.database import StateDatabase
from ruletide.state.snapshots import delete_snapshots, get_snapshots, put_snapshot

#: An entry's number, its summary, and whether it has each form.
_Note = tuple[int, bytes, bool, bool]


class _Format1(msgspec.Struct):
    """An entry as format 1 stored it, as the kind `snapshot`."""

    number: int
    summary: bytes
    whole: bytes | None
    changes: bytes | None


@dataclass(frozen=True, eq=False)
class OutboxEntry:
    """A form that nothing wanted is None. If both forms are packed, they are one object."""

    number: int  # from 1
    summary: bytes  # a `Boundary`, as JSON
    whole: StoredSnapshot | None
    changes: StoredSnapshot | None

    @cached_property
    def boundary(self) -> Boundary:
        return msgspec.json.decode(self.summary, type=Boundary)

    @property
    def sequence(self) -> int:
        """The groups of a boundary share it."""
        return self.boundary.sequence

    @cached_property
    def size(self) -> int:
        """In memory, in bytes."""
        forms = [self.whole] if self.whole is self.changes else [self.whole, self.changes]
        return len(self.summary) + sum(form.size for form in forms if form)

    @property
    def notice_start(self) -> bytes:
        return self.summary[:-1] + b',"refused":'

    def delivery(self, sink: Sink) -> Delivery | None:
        kept = self.changes if sink.changes_only else self.whole
        if kept is None:
            return None
        is_ready = not sink.changes_only or isinstance(kept, JsonText)
        pieces = kept.pieces if is_ready else partial(self._changes_pieces, kept)
        return Delivery(self.sequence, self.boundary.group, pieces)

    def notice(self, reason: str) -> Delivery:
        """What takes the snapshot's place in a sink that refused it."""
        body = self.notice_start + msgspec.json.encode(reason) + b"}"
        return Delivery(self.sequence, self.boundary.group, body)

    def _changes_pieces(self, kept: StoredSnapshot) -> Iterator[bytes]:
        yield self.summary[:-1] + b',"changes":'
        yield from changes_pieces(kept.snapshot().changes or ())
        yield b"}"


def put_entry(database: StateDatabase, entry: OutboxEntry) -> int:
    """Store a new entry, within a transaction. Returns its record's number."""
    packed = entry.whole or entry.changes or PackedSnapshot.of(b"", {})
    assert isinstance(packed, PackedSnapshot)
    note: _Note = entry.number, entry.summary, bool(entry.whole), bool(entry.changes)
    return put_snapshot(database, "entry", packed, msgspec.msgpack.encode(note))


def get_entries(
    database: StateDatabase, hold: Callable[[PackedSnapshot], PackedSnapshot]
) -> Iterator[tuple[int, OutboxEntry]]:
    """Each with its record's number, the oldest first. `hold` may move its arrays elsewhere."""
    for record, old in database.get("snapshot", _Format1):
        whole, changes = (JsonText(text) if text else None for text in (old.whole, old.changes))
        yield record, OutboxEntry(old.number, old.summary, whole, changes)
    for record, packed, note in get_snapshots(database, "entry"):
        number, summary, has_whole, has_changes = msgspec.msgpack.decode(note, type=_Note)
        packed = hold(packed)
        forms = packed if has_whole else None, packed if has_changes else None
        yield record, OutboxEntry(number, summary, *forms)


def delete_entries(database: StateDatabase, up_to: int) -> None:
    database.delete("snapshot", up_to)
    delete_snapshots(database, "entry", up_to)
