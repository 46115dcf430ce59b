"""A service's state folder: which one it uses, what it holds, and the transaction that saves it.

Beside the window and the outbox, it holds the progress and a capped table of rejected messages.
"""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar
from zlib import crc32

import msgspec

from ruletide.hooks.source import MAX_MESSAGE_BYTES, Source
from ruletide.model.errors import StateError
from ruletide.model.option_text import OptionText
from ruletide.service.options import DEFAULT_STATE
from ruletide.service.retry import log
from ruletide.state.database import DATABASE_FILENAME, StateDatabase

if TYPE_CHECKING:  # `ruletide rejected` reads a state without loading the engine
    from ruletide.service.outbox import Outbox
    from ruletide.state.checkpointer import Checkpointer

T = TypeVar("T")

#: A state may be fed from one file after another. It remembers its position in this many.
_MAX_SOURCES = 100
_DEFAULT_FOLDER = Path(DEFAULT_STATE)
_OTHER_FOLDERS_GLOB = f"{DEFAULT_STATE}-*-{'[0-9a-f]' * 8}"
_MAX_NAME_CHARS = 40
_REJECTIONS_SCHEMA = """CREATE TABLE IF NOT EXISTS rejections (
    number INTEGER PRIMARY KEY, received INTEGER NOT NULL, reason TEXT NOT NULL,
    detail TEXT NOT NULL, raw BLOB NOT NULL
)"""
#: A row's size, including about what SQLite adds.
_ROW_BYTES_SQL = "length(raw) + length(detail) + 32"


class StoredProgress(msgspec.Struct):
    """How far a service has got with its source and its sinks: the record of kind `service`."""

    source: str | None = None  # the label of the source that last ran on it
    positions: dict[str, Any] = {}  # by the source's label
    last_moved: list[str] = []  # the labels in `positions` that the latest source read
    sent: dict[str, int] = {}  # by the sink's label, the last entry that it is known to have
    n_entries: int = 0
    rejected_bytes: int = 0
    delay: int | None = None  # how far the event clock was behind the latest ingestion time
    n_in_doubt: int = 0  # messages that were applied, and may have been applied before
    failure: str | None = None  # why the latest boundary has no rules
    totals: dict[str, int] = {}  # the counts of events that `RecentMessages` last saw
    settled: dict[str, Any] = {}  # what the reader of messages has guessed, as plain values
    left_out: dict[str, int] = {}  # the lines that the reader left out, by reason
    has_canonical_ids: bool = False  # the window's ids are in the form that messages are read into
    has_customers: bool = False  # rejected messages may hold customers' ids, under any name
    n_backfilled: int | None = None  # the baskets that were fed from history, if there was one
    layout: Any = None  # a coordinator's: how the source is shared among the shards
    shard: tuple[str, int] | None = None  # a shard's: that layout's id, and its own number
    repeat_ids: list[int | str] = []  # a shard's: the latest baskets that it dropped as repeats
    unknown_ids: list[int | str] = []  # a shard's: ids to look for in the other shards

    def move(self, positions: Mapping[str, Any]) -> None:
        """Record new positions, and forget those of the sources that were read longest ago."""
        self.last_moved = list(positions)
        for label, position in positions.items():
            self.positions.pop(label, None)
            self.positions[label] = position
        while len(self.positions) >= len(positions) + _MAX_SOURCES:
            del self.positions[next(iter(self.positions))]


def read_progress(database: StateDatabase) -> StoredProgress:
    """Return the progress that a state holds, or a blank one if it has none."""
    saved = (progress for _, progress in database.get("service", StoredProgress))
    return next(saved, StoredProgress())


class Rejection(NamedTuple):
    """One rejected message, as it is stored."""

    received: int  #: microseconds since 1970
    reason: str
    detail: str
    raw: bytes


def raw_bytes(message: Any) -> bytes:
    """Return a message as it came, or as JSON if it was a Python object. A huge one is cut."""
    if isinstance(message, str):
        message = message.encode(errors="backslashreplace")
    elif not isinstance(message, bytes):
        try:
            message = msgspec.json.encode(message, enc_hook=repr)
        except (TypeError, ValueError, RecursionError):
            message = ascii(type(message)).encode()
    return bytes(message[: 2 * MAX_MESSAGE_BYTES])


def _store_rejections(
    connection: sqlite3.Connection, new: list[Rejection], n_bytes: int, max_bytes: int
) -> int:
    """Add rows to a table of `n_bytes`, evict the oldest past `max_bytes`, and return its size."""
    execute = connection.execute
    execute(_REJECTIONS_SCHEMA)
    [(last,)] = execute("SELECT coalesce(max(number), 0) FROM rejections")
    connection.executemany("INSERT INTO rejections VALUES (NULL, ?, ?, ?, ?)", new)
    [(added,)] = execute(f"SELECT total({_ROW_BYTES_SQL}) FROM rejections WHERE number > ?", [last])
    n_bytes += int(added)
    # The newest row always stays, so numbering continues and shows how many were evicted.
    oldest = execute(
        f"SELECT number, {_ROW_BYTES_SQL} FROM rejections WHERE number < ?", [last + len(new)]
    )
    evicted = 0
    while n_bytes > max_bytes and (row := oldest.fetchone()):
        evicted, n_bytes = row[0], n_bytes - row[1]
    oldest.close()
    execute("DELETE FROM rejections WHERE number <= ?", [evicted])
    return n_bytes


def read_rejections(connection: sqlite3.Connection) -> Iterator[tuple[int, Rejection]]:
    """Yield each kept rejection with its number, oldest first. Numbers start at 1."""
    if connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'rejections'").fetchall():
        for number, *row in connection.execute("SELECT * FROM rejections ORDER BY number"):
            yield number, Rejection(*row)


class Checkpointable(Protocol):
    """What holds a window that can be saved: a miner, or a cluster's shard."""

    def checkpointer(self, database: StateDatabase) -> Checkpointer: ...


class ServiceState:
    """Locks a state folder, restores the window and the outbox from it, and saves them.

    `max_bytes` caps the table of rejected messages.
    """

    def __init__(
        self, folder: str | os.PathLike[str], miner: Checkpointable, outbox: Outbox, max_bytes: int
    ) -> None:
        self._outbox, self._max_rejected_bytes = outbox, max_bytes
        self._database = database = StateDatabase(folder, write=True)
        self.folder = database.folder
        #: Called within each checkpoint, to save what else belongs with it.
        self.write_more: Callable[[StateDatabase], None] = lambda database: None
        try:
            self._checkpointer = miner.checkpointer(database)
            with database.transaction():
                self._checkpointer.restore()
                #: The saved baskets that the miner's window is too short to hold.
                self.n_dropped = self._checkpointer.n_dropped
                self.progress = read_progress(database)
                outbox.restore(database, self.progress.sent, self.progress.n_entries)
        except BaseException:
            database.close()
            raise

    def read(self, reader: Callable[[StateDatabase], T]) -> T:
        """Return what `reader` makes of the state, within a transaction."""
        with self._database.transaction():
            return reader(self._database)

    def checkpoint(self, rejected: list[Rejection]) -> None:
        """Save the baskets, the position, the snapshots and the new rejections, atomically."""
        progress, outbox = self.progress, self._outbox
        with self._checkpointer.checkpoint() as connection:
            outbox.write(self._database)
            self.write_more(self._database)
            progress.sent = dict(outbox.sent)
            progress.n_entries = outbox.n_released + len(outbox.waiting)
            if rejected:
                progress.rejected_bytes = _store_rejections(
                    connection, rejected, progress.rejected_bytes, self._max_rejected_bytes
                )
            self._database.delete("service")
            self._database.put("service", progress)

    def close(self) -> None:
        self._database.close()


def default_folder(source: Source) -> Path:
    """Return the folder that the source used before, or else one that no other source has used."""
    saved = {_DEFAULT_FOLDER: _progress_in(_DEFAULT_FOLDER)}
    for each in sorted(Path().glob(_OTHER_FOLDERS_GLOB)):
        with suppress(StateError):  # if it is this source's, opening it will say what is wrong
            saved[each] = _progress_in(each)
    owners = {each: owner for each, progress in saved.items() if (owner := _owner(progress))}
    same = [each for each, owner in owners.items() if owner == source.label]
    same += [each for each in owners if _shares_a_stream(saved[each], source)]
    unused = (each for each in _candidate_folders(source) if each not in owners)
    folder = same[0] if same else next(unused)
    if folder != _DEFAULT_FOLDER and _DEFAULT_FOLDER in owners:
        message = "%s is the state of %s, so %s uses %s"
        log.warning(message, _DEFAULT_FOLDER, owners[_DEFAULT_FOLDER], source.label, folder)
    if owners.get(folder, source.label) != source.label:
        message = "{} goes on in the window of {}, in {}; for its own, give it a {state}"
        log.warning(OptionText(message, source.label, owners[folder], folder))
    return folder


def _progress_in(folder: Path) -> StoredProgress:
    if not (folder / DATABASE_FILENAME).exists():
        return StoredProgress()
    with StateDatabase(folder, write=False) as database, database.transaction():
        return read_progress(database)


def _owner(progress: StoredProgress) -> str | None:
    """Return the label of the source that last read into a state, if any has."""
    # Format 1 names it only in a cluster's layout, or in the last of the positions.
    last = next(reversed(progress.positions), None)
    return progress.source or (progress.layout["source"] if progress.layout else last)


def _shares_a_stream(progress: StoredProgress, source: Source) -> bool:
    """Return whether `source` reads a stream that the state's last source read."""
    labels = progress.last_moved or progress.positions
    return source.load_position({label: progress.positions[label] for label in labels}) is not None


def _candidate_folders(source: Source) -> Iterator[Path]:
    """Yield the default folder, and then names made from the source's label."""
    yield _DEFAULT_FOLDER
    words = "-".join(re.findall("[a-z0-9]+", source.label.lower()))[-_MAX_NAME_CHARS:].lstrip("-")
    for attempt in count():
        digest = crc32(source.label.encode(errors="backslashreplace"), attempt)
        yield Path(f"{DEFAULT_STATE}-{words}-{digest:08x}")
