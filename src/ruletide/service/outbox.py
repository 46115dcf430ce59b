"""The outbox, which holds each boundary's snapshot for the sinks and for the history."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from threading import Condition, Lock

import msgspec
from sortedcontainers import SortedDict

from ruletide.hooks.sink import Sink
from ruletide.model.errors import OptionError
from ruletide.model.option_text import OptionText
from ruletide.model.tuning import tuning
from ruletide.results.packed import PackedSnapshot, pack_snapshot
from ruletide.results.snapshot import Snapshot
from ruletide.service.outbox_entry import OutboxEntry, SpillFile, delete_entries, get_entries
from ruletide.service.retry import log
from ruletide.service.status import Boundary
from ruletide.state.checkpointer import read_header
from ruletide.state.database import StateDatabase

#: By the label of a sink that was renumbered, and has been given nothing since: its last sequence.
_Renumbered = dict[str, int]
_SinkAhead = tuple[Sink, int]  # with its last sequence


class Outbox:
    """The snapshots that a sink has yet to be sent, and a bounded history of recent ones.

    The feeding thread calls `add` at a boundary, `write` in the next checkpoint, and then
    `publish`, which releases the entries. Only released entries are visible to the sinks' workers
    and in the history, so nothing is sent before it is saved. `history` is a number of boundaries,
    and `max_unsent` a number of entries.
    """

    def __init__(self, sinks: Sequence[Sink], history: int, max_unsent: int) -> None:
        self.sent = {sink.label: 0 for sink in sinks}  #: by label, the last entry sent
        self.n_released = 0
        self.waiting: list[OutboxEntry] = []  #: added, and not yet released
        self._sinks = sinks
        self._history_length, self._max_unsent = history, max_unsent
        self._sequence = 0  # of the latest boundary
        self._renumbered: _Renumbered = {}
        self._saved_renumbered: _Renumbered = {}
        self._saved_labels: set[str] = set()  # of the sinks that the state was saved with
        #: By label. A sink's worker holds it, so that its successor waits for a send in progress.
        self.sink_locks: defaultdict[str, Lock] = defaultdict(Lock)
        self._entries: SortedDict[int, OutboxEntry] = SortedDict()  # released, by number
        self._records: SortedDict[int, int] = SortedDict()  # each stored entry's record number
        self._changed = Condition()
        self._database: StateDatabase | None = None
        self._spill: SpillFile | None = None
        self._free_bytes = tuning.outbox_memory_bytes  # for entries added before the next release

    def add(self, snapshot: Snapshot, scope: int | None = None) -> None:
        """Pack a boundary's snapshot into a new entry, which waits for `publish`."""
        self._sequence = snapshot.sequence
        needs_whole = self._history_length or any(
            sink.reads_snapshot or not sink.changes_only for sink in self._sinks
        )
        needs_changes = any(sink.changes_only for sink in self._sinks)
        if not self.waiting:
            self._free_bytes = tuning.outbox_memory_bytes - self._unsent_bytes()
        packed = None
        if needs_whole or needs_changes:
            packed = self._keep_or_spill(pack_snapshot(snapshot, changes_only=not needs_whole))
        number = self.n_released + len(self.waiting) + 1
        forms = packed if needs_whole else None, packed if needs_changes else None
        summary = msgspec.json.encode(Boundary.of(snapshot))
        self.waiting.append(OutboxEntry(number, summary, *forms, scope))

    def write(self, database: StateDatabase) -> None:
        """Store the waiting entries and delete the dropped ones, within a transaction."""
        # Deleting comes first, so that the new entries can reuse their pages.
        if dropped := list(self._records.irange(maximum=self.n_released - len(self._entries))):
            delete_entries(database, max(map(self._records.pop, dropped)))
        for entry in self.waiting:
            self._records[entry.number] = entry.store(database)
        self._write_renumbered(database)

    def publish(self) -> None:
        """Release the waiting entries, and wake the sinks' workers."""
        with self._changed:
            self._entries.update((entry.number, entry) for entry in self.waiting)
            self.n_released += len(self.waiting)
            self.waiting, self._spill = [], None
            self._changed.notify_all()

    def drop_expired(self) -> None:
        """Drop the entries that every sink has been sent and that are too old for the history."""
        with self._changed:
            for _ in range(len(self._entries) - max(self.n_unsent, len(self.history()))):
                self._entries.popitem(0)

    def restore(self, database: StateDatabase, sent: Mapping[str, int], n_released: int) -> None:
        """Load the stored entries, given the saved values of `sent` and `n_released`.

        Raises `StateError` if entries are missing, and `OptionError` if no sink would get an unsent
        one.
        """
        self._database, self._saved_labels = database, set(sent)
        for record, entry in get_entries(database, self._keep_or_spill):
            self._entries[entry.number], self._records[entry.number] = entry, record
        self.n_released, self.sent = n_released, dict(sent)
        if self.n_unsent > len(self._entries):
            raise database.damaged("some of its snapshots are missing")
        self.sent = self._progress_for(self._sinks)
        header = read_header(database)
        self._sequence = header.operator["n_emitted"] if header else 0
        self._renumbered = next((saved for _, saved in database.get("renumbered", _Renumbered)), {})
        self._saved_renumbered = dict(self._renumbered)

    def set_sinks(self, sinks: Sequence[Sink]) -> None:
        """Replace the sinks, as a restart would. If it raises `OptionError`, nothing changes."""
        new = [sink for sink in sinks if sink.label not in self.sent]
        self._refuse_sinks_ahead(new)
        with self._changed:
            self.sent, self._sinks = self._progress_for(sinks), sinks

    def check_sequences(self) -> None:
        """Raise `OptionError` if a sink already holds a sequence that this run has yet to reach."""
        self._refuse_sinks_ahead(self._sinks)

    def renumber(self) -> None:
        """Accept the sinks that `check_sequences` would refuse, and set their snapshots aside."""
        ahead = list(self._sinks_ahead(self._sinks))
        for sink, last_sequence in ahead:
            message = "%s held snapshots up to %d; the next is %d"
            log.warning(message, sink.label, last_sequence, self._sequence + 1)
            try:
                sink.set_aside()
            except OSError as error:
                raise OptionError(f"{sink.label} can't be renumbered: {error}") from error
            self._renumbered[sink.label] = last_sequence
        if ahead and self._database:
            with self._database.transaction():
                self._write_renumbered(self._database)

    def mark_sent(self, sink: Sink, entry: OutboxEntry) -> None:
        """Record that a sink has this entry and all earlier ones, apart from those it skips."""
        is_given = entry.delivery(sink) and not entry.is_skipped_by(sink)
        with self._changed:
            if is_given:
                self._renumbered.pop(sink.label, None)
            if sink.label in self.sent:  # it may have been swapped out meanwhile
                self.sent[sink.label] = entry.number

    def _write_renumbered(self, database: StateDatabase) -> None:
        with self._changed:
            renumbered = dict(self._renumbered)
        if renumbered != self._saved_renumbered:
            database.delete("renumbered")
            database.put("renumbered", renumbered)
            self._saved_renumbered = renumbered

    def _keep_or_spill(self, packed: PackedSnapshot) -> PackedSnapshot:
        """Return the snapshot, with its arrays moved to disk if the memory budget is spent.

        Intake can pause only between batches, and one batch may close many large windows.
        """
        if self._free_bytes < 0:
            with suppress(OSError):  # if the disk is full too, the snapshot stays in memory
                folder = self._database.folder if self._database else None
                self._spill = self._spill or SpillFile(folder)
                return self._spill.add(packed)
        self._free_bytes -= packed.size
        return packed

    def _entries_after(self, number: int) -> list[OutboxEntry]:
        with self._changed:
            return [self._entries[later] for later in self._entries.irange(number + 1)]

    def _unsent_bytes(self) -> int:
        return sum(entry.size for entry in self._entries_after(self.n_released - self.n_unsent))

    def _progress_for(self, sinks: Sequence[Sink]) -> dict[str, int]:
        """Return `sent` for a new list of sinks. A new sink starts where the slowest old one is.

        Raises `OptionError` if none of them takes the form in which an unsent entry was kept.
        """
        sent_to_all = self.n_released - self.n_unsent
        unsent = self._entries_after(sent_to_all)[::-1] + (self.waiting if self.sent else [])
        if stranded := [entry for entry in unsent if not any(map(entry.delivery, sinks))]:
            form = "whole snapshots" if stranded[0].whole else "changes"
            raise OptionError(
                f"{len(stranded)} snapshots were never sent, and no sink would now get them; "
                f"go on with a sink for {form}, such as a file, until they are sent"
            )
        return {sink.label: self.sent.get(sink.label, sent_to_all) for sink in sinks}

    def history(self) -> list[OutboxEntry]:
        """Return the latest boundaries' entries, with all their groups, the oldest first."""
        newest_first: list[OutboxEntry] = []
        size = 0
        with self._changed:
            for number in reversed(self._entries):
                entry = self._entries[number]
                if not newest_first or entry.sequence != newest_first[-1].sequence:
                    age = newest_first[0].sequence - entry.sequence if newest_first else 0
                    if age >= self._history_length or size > tuning.outbox_memory_bytes:
                        break
                newest_first.append(entry)
                size += entry.size
        return newest_first[::-1]

    @property
    def n_unsent(self) -> int:
        """The number of released entries that the slowest sink has yet to be sent."""
        return self.n_released - min(self.sent.values(), default=self.n_released)

    @property
    def is_full(self) -> bool:
        """Whether so much is unsent that intake should pause."""
        max_bytes = tuning.outbox_memory_bytes
        return self.n_unsent >= self._max_unsent or self._unsent_bytes() > max_bytes

    def unsent(self, sink: Sink, timeout: float = 0) -> list[OutboxEntry]:
        """Return a sink's unsent entries in order, waiting up to `timeout` seconds for one."""
        with self._changed:
            return self._changed.wait_for(
                lambda: self._entries_after(self.sent.get(sink.label, self.n_released)), timeout
            )

    def _refuse_sinks_ahead(self, sinks: Sequence[Sink]) -> None:
        for sink, last_sequence in self._sinks_ahead(sinks):
            cause = "this run would number its own from 1"
            if self._sequence:
                cause = f"this state is older, and would go on from {self._sequence + 1}"
            raise OptionError(
                f"{sink.label} already holds snapshots up to {last_sequence}, but {cause}. Go on "
                "with the state that wrote them, give another sink, or start once with "
                + OptionText("{renumber}.", renumber=True)
            )

    def _sinks_ahead(self, sinks: Sequence[Sink]) -> Iterator[_SinkAhead]:
        """Yield each sink that holds a later sequence than this run's, unless it was renumbered.

        A snapshot is saved before it is sent, so only another run can put a sink ahead.
        """
        for sink in sinks:
            if sink.may_be_shared and sink.label in self._saved_labels:
                continue
            with suppress(OSError):  # the same fault will show in health once the sink is opened
                last_sequence = sink.last_sequence() or 0
                # A renumbered sink stays ahead until it is sent something, even across a restart.
                is_accepted = self._renumbered.get(sink.label) == last_sequence
                if last_sequence > self._sequence and not is_accepted:
                    yield sink, last_sequence
