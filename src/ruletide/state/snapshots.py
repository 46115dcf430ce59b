"""Stores packed snapshots, in records that stay small however large the snapshots are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from ruletide.model.tuning import tuning
from ruletide.results.packed import PackedSnapshot, pack_snapshot
from ruletide.results.snapshot import Snapshot
from ruletide.state.database import LAST_RECORD, StateDatabase


class _StoredArray(msgspec.Struct, array_like=True):
    name: str
    dtype: str  # NumPy's, with its byte order
    length: int
    data: memoryview | None  # None if it is in records of the kind "KIND chunk", before this one


class _SnapshotRecord(msgspec.Struct):
    note: bytes
    description: bytes
    arrays: list[_StoredArray]


def put_snapshot(
    database: StateDatabase, kind: str, packed: PackedSnapshot, note: bytes = b""
) -> int:
    """Store a snapshot and the caller's note, within a transaction, and return its number."""
    record, chunk_bytes = _SnapshotRecord(note, packed.description, []), tuning.stored_chunk_bytes
    for name, array in packed.arrays.items():
        data = array.view(np.uint8).data
        inline = data if len(data) <= chunk_bytes else None
        record.arrays.append(_StoredArray(name, array.dtype.str, len(array), inline))
        for start in range(0, len(data) if inline is None else 0, chunk_bytes):
            database.put(f"{kind} chunk", data[start : start + chunk_bytes])
    return database.put(kind, record)


def get_snapshots(
    database: StateDatabase, kind: str
) -> Iterator[tuple[int, PackedSnapshot, bytes]]:
    """Yield the number, the snapshot and the note of each of a kind, oldest first."""
    chunks = (chunk for _, chunk in database.get(f"{kind} chunk", bytes))
    for number, record in database.get(kind, _SnapshotRecord):
        arrays = {}
        for stored in record.arrays:
            arrays[stored.name] = array = np.empty(stored.length, stored.dtype)
            rest = array.view(np.uint8).data
            while rest:
                chunk = next(chunks, b"") if stored.data is None else stored.data
                if len(chunk) != min(len(rest), tuning.stored_chunk_bytes):
                    raise database.damaged(f"a part of record {number} is missing")
                rest[: len(chunk)] = chunk
                rest = rest[len(chunk) :]
        yield number, PackedSnapshot.of(record.description, arrays), record.note


def delete_snapshots(database: StateDatabase, kind: str, up_to: int = LAST_RECORD) -> None:
    database.delete(kind, up_to)
    database.delete(f"{kind} chunk", up_to)


def write_baseline(database: StateDatabase, snapshots: Iterable[Snapshot]) -> None:
    """Store the snapshots that the next boundary's changes will be measured from."""
    database.delete("older")
    delete_snapshots(database, "packed older")
    for snapshot in snapshots:
        put_snapshot(database, "packed older", pack_snapshot(snapshot))


def read_baseline(database: StateDatabase) -> list[Snapshot]:
    """Return the snapshots that `write_baseline` stored. Format 1 stored them as JSON."""
    as_json = [Snapshot.from_json(text) for _, text in database.get("older", str)]
    return as_json or [each.snapshot() for _, each, _ in get_snapshots(database, "packed older")]
