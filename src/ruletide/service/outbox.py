"""The boundaries' snapshots: those that a sink still needs, and the bounded history."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from threading import Condition, Lock

import msgspec

from ruletide.hooks.sink import Sink
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning
from ruletide.results.packed import PackedSnapshot, StoredSnapshot, pack_snapshot
from ruletide.results.snapshot import Snapshot
from ruletide.service.entry import OutboxEntry, delete_entries, get_entries, put_entry
from ruletide.service.numbering import Numbering
from ruletide.service.spill import SpillFile
from ruletide.service.status import Boundary
from ruletide.state.database import StateDatabase


class Outbox:
    """A snapshot is `add`ed, then `write`n in a checkpoint, and only then `release`d to be seen."""

    def __init__(self, sinks: Sequence[Sink], history: int, max_unsent: int) -> None:
        self.sent = {sink.label: 0 for sink in sinks}  #: the last entry that each sink has
        self.n_released = 0
        self.waiting: list[OutboxEntry] = []
        self._sinks = sinks
        self._history, self._max_unsent = history, max_unsent
        self._numbering = Numbering()
        #: By label. A courier holds it, so one that replaces it waits for a send in progress.
        self.sink_locks: defaultdict[str, Lock] = defaultdict(Lock)
        self._entries: deque[OutboxEntry] = deque()
        self._records: deque[tuple[int, int]] = deque()  # each entry's number, and its record's
        self._changed = Condition()
        self._folder: Path | None = None
        self._spill: SpillFile | None = None
        self._room = (
            tuning.outbox_memory_bytes
        )  # in memory, for the snapshots that come before the next release

    def add(self, snapshot: Snapshot) -> None:
        self._numbering.sequence = snapshot.sequence
        wants_whole = self._history or not all(sink.changes_only for sink in self._sinks)
        wants_changes = any(sink.changes_only for sink in self._sinks)
        if not self.waiting:
            self._room = tuning.outbox_memory_bytes - self._unsent_bytes()
        packed = None
        if wants_whole or wants_changes:
            packed = self._hold(pack_snapshot(snapshot, changes_only=not wants_whole))
        number = self.n_released + len(self.waiting) + 1
        forms = packed if wants_whole else None, packed if wants_changes else None
        self.waiting.append(OutboxEntry(number, msgspec.json.encode(Boundary.of(snapshot)), *forms))

    def write(self, database: StateDatabase) -> None:
        # Deleted first, so that the new entries can reuse their pages.
        last_gone = None
        while self._records and self._records[0][0] <= self.n_released - len(self._entries):
            _, last_gone = self._records.popleft()
        if last_gone is not None:
            delete_entries(database, last_gone)
        for entry in self.waiting:
            self._records.append((entry.number, put_entry(database, entry)))

    def release(self) -> None:
        with self._changed:
            self._entries += self.waiting
            self.n_released += len(self.waiting)
            self.waiting, self._spill = [], None
            self._changed.notify_all()

    def forget(self) -> None:
        """Drop what every sink has, and the history has no room for."""
        with self._changed:
            for _ in range(len(self._entries) - max(self.n_unsent, len(self.history()))):
                self._entries.popleft()

    def restore(self, database: StateDatabase, sent: Mapping[str, int], n_released: int) -> None:
        self._folder = database.folder
        for record, entry in get_entries(database, self._hold):
            self._entries.append(entry)
            self._records.append((entry.number, record))
        self.n_released, self.sent = n_released, dict(sent)
        if self.n_unsent > len(self._entries):
            raise database.damaged("some of its snapshots are missing")
        self.sent = self._handed_to(self._sinks)
        self._numbering.restore(database, sent)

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

    def mark_sent(self, sink: Sink, entry: OutboxEntry) -> None:
        with self._changed:
            if sink.label in self.sent:  # it may have been swapped out meanwhile
                self.sent[sink.label] = entry.number

    def _hold(self, packed: PackedSnapshot) -> PackedSnapshot:
        """Intake can pause only between batches, so what has no room meanwhile waits on disk."""
        if self._room < 0:
            with suppress(OSError):  # with no room on disk either, it stays in memory
                self._spill = self._spill or SpillFile(self._folder)
                return self._spill.add(packed)
        self._room -= packed.size
        return packed

    def _unsent_bytes(self) -> int:
        with self._changed:
            return sum(entry.size for entry in islice(reversed(self._entries), self.n_unsent))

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

    def history(self) -> list[OutboxEntry]:
        """Whole boundaries, the oldest first."""
        kept: list[OutboxEntry] = []
        size = 0
        with self._changed:
            for entry in reversed(self._entries):
                if not kept or entry.sequence != kept[-1].sequence:
                    age = self._entries[-1].sequence - entry.sequence
                    if age >= self._history or size > tuning.outbox_memory_bytes:
                        break
                kept.append(entry)
                size += entry.size
        return kept[::-1]

    def boundaries(self) -> list[Boundary]:
        """Those of the history whose snapshots are whole, the oldest first."""
        return [entry.boundary for entry in self.history() if entry.whole]

    def kept(self, sequence: int, group: str | None) -> StoredSnapshot | None:
        for entry in self.history():
            if entry.sequence == sequence and entry.boundary.group == group:
                return entry.whole
        return None

    @property
    def n_unsent(self) -> int:
        return self.n_released - min(self.sent.values(), default=self.n_released)

    @property
    def is_full(self) -> bool:
        return (
            self.n_unsent >= self._max_unsent or self._unsent_bytes() > tuning.outbox_memory_bytes
        )

    def unsent(self, sink: Sink, timeout: float = 0) -> list[OutboxEntry]:
        def n_owed() -> int:
            return self.n_released - self.sent.get(sink.label, self.n_released)

        with self._changed:
            self._changed.wait_for(n_owed, timeout)
            return list(islice(reversed(self._entries), n_owed()))[::-1]
