"""The boundaries' snapshots: those that a sink still needs, and the bounded history."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import islice
from threading import Condition, Lock

import msgspec

from ruletide.model.errors import OptionError
from ruletide.protocols.sink import Delivery, Sink
from ruletide.service.feed import Boundary
from ruletide.service.numbering import Numbering
from ruletide.snapshot import Snapshot
from ruletide.snapshot.as_json import json_pieces
from ruletide.snapshot.packed import JsonText, Kept
from ruletide.store.database import Database

#: Neither the history nor the unsent snapshots go far past this.
_MOST_BYTES = 128 << 20


class Entry(msgspec.Struct, frozen=True):
    """Stored, as the kind `snapshot`. A form that nothing wanted is None."""

    number: int  # from 1
    sequence: int  # which the groups of a boundary share
    summary: bytes  # a `Boundary`, as JSON
    whole: bytes | None
    changes: bytes | None

    @property
    def boundary(self) -> Boundary:
        return msgspec.json.decode(self.summary, type=Boundary)

    @property
    def size(self) -> int:
        return len(self.whole or b"") + len(self.changes or b"")

    def delivery(self, sink: Sink) -> Delivery | None:
        body = self.changes if sink.changes_only else self.whole
        return None if body is None else Delivery(self.sequence, self.boundary.group, body)


class Outbox:
    """A snapshot is `add`ed, then `write`n in a checkpoint, and only then `release`d to be seen."""

    def __init__(self, sinks: Sequence[Sink], history: int, max_unsent: int) -> None:
        self.sent = {sink.label: 0 for sink in sinks}  #: the last entry that each sink has
        self.n_released = 0
        self.waiting: list[Entry] = []
        self._sinks = sinks
        self._history, self._max_unsent = history, max_unsent
        self._numbering = Numbering()
        #: By label. A courier holds it, so one that replaces it waits for a send in progress.
        self.sink_locks: defaultdict[str, Lock] = defaultdict(Lock)
        self._entries: deque[Entry] = deque()
        self._records: deque[tuple[int, int]] = deque()  # each entry's number, and its record's
        self._changed = Condition()

    def add(self, snapshot: Snapshot) -> None:
        boundary = Boundary.of(snapshot)
        self._numbering.sequence = snapshot.sequence
        wants_whole = self._history or not all(sink.changes_only for sink in self._sinks)
        whole = b"".join(json_pieces(snapshot)) if wants_whole else None
        changes = None
        if any(sink.changes_only for sink in self._sinks):
            listed = {"changes": list(snapshot.changes or ())}
            changes = msgspec.json.encode(msgspec.structs.asdict(boundary) | listed)
        number = self.n_released + len(self.waiting) + 1
        summary = msgspec.json.encode(boundary)
        self.waiting.append(Entry(number, snapshot.sequence, summary, whole, changes))

    def write(self, database: Database) -> None:
        for entry in self.waiting:
            self._records.append((entry.number, database.put("snapshot", entry)))
        while self._records and self._records[0][0] <= self.n_released - len(self._entries):
            database.delete("snapshot", up_to=self._records.popleft()[1])

    def release(self) -> None:
        with self._changed:
            self._entries += self.waiting
            self.n_released += len(self.waiting)
            self.waiting = []
            self._changed.notify_all()

    def forget(self) -> None:
        """Drop what every sink has, and the history has no room for."""
        with self._changed:
            for _ in range(len(self._entries) - max(self.n_unsent, len(self.history()))):
                self._entries.popleft()

    def restore(self, database: Database, sent: Mapping[str, int], n_released: int) -> None:
        for record, entry in database.get("snapshot", Entry):
            self._entries.append(entry)
            self._records.append((entry.number, record))
        self.n_released, self.sent = n_released, dict(sent)
        if self.n_unsent > len(self._entries):
            raise database.damaged("some of its snapshots are missing")
        self.sent = self._handed_to(self._sinks)
        self._numbering.restore(database)

    def set_sinks(self, sinks: Sequence[Sink]) -> None:
        """Swap the sinks, as a restart would. After an `OptionError`, nothing has changed."""
        new = [sink for sink in sinks if sink.label not in self.sent]
        self._numbering.check(new, self._handed_to(sinks))
        with self._changed:
            self.sent, self._sinks = self._handed_to(sinks), sinks

    def check_numbering(self) -> None:
        """Raise `OptionError` if a sink already holds a sequence that this run has yet to reach."""
        self._numbering.check(self._sinks, self.sent)

    def renumber(self) -> None:
        """Go on even where `check_numbering` would refuse. Other sinks are left as they are."""
        self._numbering.renumber(self._sinks, self.sent)

    def mark_sent(self, sink: Sink, entry: Entry) -> None:
        with self._changed:
            if sink.label in self.sent:  # it may have been swapped out meanwhile
                self.sent[sink.label] = entry.number

    def _handed_to(self, sinks: Sequence[Sink]) -> dict[str, int]:
        """What `sent` would be for these sinks. A new one is owed whatever any old one was."""
        least = self.n_released - self.n_unsent
        owed = [*islice(reversed(self._entries), self.n_released - least)]
        owed += self.waiting if self.sent else []
        if stranded := [e for e in owed if not any(map(e.delivery, sinks))]:
            form = "whole snapshots" if stranded[0].whole else "changes"
            raise OptionError(
                f"{len(stranded)} snapshots were never sent, and no sink would now get them; "
                f"go on with a sink for {form}, such as a file, until they are sent"
            )
        return {sink.label: self.sent.get(sink.label, least) for sink in sinks}

    def history(self) -> list[Entry]:
        kept, size = [], 0
        with self._changed:
            for entry in reversed(self._entries):
                age = self._entries[-1].sequence - entry.sequence
                if age >= self._history or size > _MOST_BYTES:
                    break
                kept.append(entry)
                size += entry.size
        return kept[::-1]

    def boundaries(self) -> list[Boundary]:
        """Those of the history whose snapshots are whole, the oldest first."""
        return [entry.boundary for entry in self.history() if entry.whole]

    def kept(self, sequence: int, group: str | None) -> Kept | None:
        for entry in self.history():
            if entry.sequence == sequence and entry.boundary.group == group and entry.whole:
                return JsonText(entry.whole)
        return None

    @property
    def n_unsent(self) -> int:
        return self.n_released - min(self.sent.values(), default=self.n_released)

    @property
    def is_full(self) -> bool:
        unsent = islice(reversed(self._entries), self.n_unsent)
        return self.n_unsent >= self._max_unsent or sum(e.size for e in unsent) > _MOST_BYTES

    def unsent(self, sink: Sink, timeout: float = 0) -> list[Entry]:
        def n_owed() -> int:
            return self.n_released - self.sent.get(sink.label, self.n_released)

        with self._changed:
            self._changed.wait_for(n_owed, timeout)
            return list(islice(reversed(self._entries), n_owed()))[::-1]
