"""Incremental checkpoints of a window, and restoring from them."""

from __future__ import annotations

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ruletide.model.amounts import NO_CUSTOMER
from ruletide.model.arrays import Ints, Longs
from ruletide.model.errors import OptionError, StateError
from ruletide.model.query import Query
from ruletide.model.story import ToldStory
from ruletide.model.times import NEVER, Span
from ruletide.model.tuning import tuning
from ruletide.results.change_tracker import ChangeTracker, have_same_news
from ruletide.state.database import StateDatabase
from ruletide.state.past_windows import read_past, write_past
from ruletide.state.records import (
    ADDED,
    DETAILED,
    HELD,
    UNEMITTED,
    WAITING,
    Role,
    Segment,
    StateHeader,
    StoredItems,
    StoredNumbers,
)
from ruletide.state.snapshots import read_baseline, write_baseline
from ruletide.state.told import read_told, write_told
from ruletide.windows.basket_records import BasketRecord
from ruletide.windows.clock import StreamClock
from ruletide.windows.processor import EventProcessor

#: What a segment costs beyond its baskets, counted in baskets.
_SEGMENT_OVERHEAD_BASKETS = 8
_ROLE_ADVICE = {
    "alone": "one process's, which a cluster can't share out. Go on with no cluster",
    "coordinator": "a cluster's, whose shards have the baskets. Go on with a cluster",
    "shard": "one shard of a cluster's. Use the folder above it",
}


class _StoredSegment(NamedTuple):
    number: int
    last_key: int
    n_baskets: int


def read_header(database: StateDatabase) -> StateHeader | None:
    """Return the header of a state, or None if no miner has been saved in it."""
    return next((header for _, header in database.get("miner", StateHeader)), None)


def require_header(database: StateDatabase) -> StateHeader:
    """Return the header of a state. Raises `StateError` if no miner has been saved in it."""
    if (header := read_header(database)) is None:
        raise StateError(f"there is no saved state in {database.folder}")
    return header


class Checkpointer:
    """Saves one window to one database, writing only what changed since the last checkpoint.

    `current` returns the query and the change tracker in use. Everything is written afresh when
    either is replaced, and at a first checkpoint that follows no `restore`.
    """

    def __init__(
        self,
        database: StateDatabase,
        processor: EventProcessor,
        role: Role,
        current: Callable[[], tuple[Query, ChangeTracker | None]],
    ) -> None:
        self.database, self._role = database, role
        self._processor, self._operator, self._current = processor, processor.operator, current
        self._query, self._tracker = current()
        self._options = self._query.options()
        self._dirty_slots = processor.operator.store.follow_dirty_slots()
        self._segments: deque[_StoredSegment] = deque()
        self._n_stored = self._n_removed_parts = self._compared_with = 0
        self._is_incremental = False
        self._past: object = None  # the closed windows that are stored
        self._told: Sequence[ToldStory] = []  # likewise
        # For each record of tombstones: its number, and `n_added` when it was written.
        self._tombstones: deque[tuple[int, int]] = deque()
        #: After `restore`: the saved baskets that this miner's window is too short to hold.
        self.n_dropped = 0

    @contextmanager
    def checkpoint(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction and write the window. The caller may add its own records."""
        query, tracker = self._current()
        is_incremental = self._is_incremental and query is self._query and tracker is self._tracker
        if query is not self._query:
            self._query, self._options = query, query.options()
        self._tracker, self._is_incremental = tracker, False
        with self.database.transaction() as connection:
            with self._processor.lock:
                self._processor.check_between_events()
                self._operator.commit()
                self._write(is_incremental)
            yield connection
        self._is_incremental = True

    def restore(self) -> bool:
        """Fill an empty window, within a transaction. Return whether any state was saved.

        Raises `OptionError` if the state has another role, or lacks baskets that are needed.
        """
        header = read_header(self.database)
        if header is None:
            return False
        if header.role != self._role:
            raise OptionError(
                f"the state in {self.database.folder} is {_ROLE_ADVICE[header.role]}, or start "
                "from fresh state"
            )
        operator, tracker = self._operator, self._tracker
        operator.restore(header.operator, header.window)
        self._processor.restore_counts(header.stats)
        for name, state in header.clocks.items():
            operator.clocks[name] = StreamClock(operator.window, np.array(state, np.int64))
        for number, voided in self.database.get("voided", list[BasketRecord]):
            for basket in voided:
                operator.tombstones.add(basket)
            self._tombstones.append((number, operator.tombstones.n_added))
        for sale in header.recent_sales:
            operator.recent_sales.add(sale)
        segments = list(self.database.get("baskets", Segment))
        if len(segments) != header.n_segments:
            raise self.database.damaged("some of its baskets are missing")
        added = self._restore_baskets(segments, header)
        if not header.clocks:
            operator.infer_clock()
        if header.window == operator.window.spec:
            self._restore_past(header)
        # Snapshots that were made under another window or query can't be compared with new ones.
        unchanged = (header.window, header.options) == (operator.window.spec, self._options)
        if tracker and unchanged:
            tracker.baseline = read_baseline(self.database)
            parts = self.database.get("went", StoredItems)
            removed = [part.rows(operator.store.dictionary) for _, part in parts]
            tracker.net.restore(added, removed)
            tracker.sequence = self._compared_with = header.compared_with
            self._n_removed_parts = len(removed)
        self._dirty_slots.take()
        self._is_incremental = unchanged and header.changes == bool(tracker)
        return True

    def _restore_past(self, header: StateHeader) -> None:
        """Restore the closed windows, and the stories that were told if they still apply."""
        operator, tracker = self._operator, self._tracker
        if operator.past.is_kept:
            self._past = operator.past.copies = read_past(self.database)
        if tracker:
            self._told = read_told(self.database, operator.window.zone)
            if header.recent == self._recent and have_same_news(header.options, self._options):
                tracker.told = self._told

    @property
    def _recent(self) -> int | str | None:
        recent = self._operator.recent
        return str(recent) if isinstance(recent, Span) else recent

    def _restore_baskets(self, segments: list[tuple[int, Segment]], header: StateHeader) -> Ints:
        """Insert each slot's latest basket. Return the slots added since the last comparison."""
        operator, store, added = self._operator, self._operator.store, [np.empty(0, np.int32)]
        all_slots = [np.frombuffer(segment.slots, "<i4") for _, segment in segments]
        latest = np.zeros(max((int(each.max()) + 1 for each in all_slots), default=0), np.int32)
        for at, each in enumerate(all_slots):
            latest[each] = at
        low = header.operator["low"] - header.operator.get("n_set_aside", 0)
        for at, (number, segment) in enumerate(segments):
            flags, keys = np.frombuffer(segment.flags, np.uint8), np.frombuffer(segment.keys, "<i8")
            self._track_segment(number, keys)
            rows = np.flatnonzero((latest[all_slots[at]] == at) & (flags & (HELD | DETAILED) > 0))
            rows = rows[keys[rows] >= low]
            self.n_dropped += int(np.count_nonzero((keys[rows] < store.low) & flags[rows] & HELD))
            rows = rows[keys[rows] >= store.low]
            slots, flags = all_slots[at][rows].astype(np.int32), flags[rows]
            operator.staging.index.restore(slots, [segment.ids[row] for row in rows.tolist()])
            baskets = segment.baskets(store.dictionary).take(rows)
            times = np.frombuffer(segment.times, "<i8")[rows]
            unemitted = WAITING | UNEMITTED * (segment.n_emitted == operator.n_emitted)
            store.restore(slots, baskets, keys[rows], times, flags & unemitted > 0)
            if segment.compared_with == header.compared_with:
                added.append(slots[flags & ADDED > 0])
        store.finish_restore()
        return np.concatenate(added)

    def _write(self, is_incremental: bool) -> None:
        database, operator = self.database, self._operator
        store, slots = operator.store, self._dirty_slots.take()
        # Segments are deleted oldest first, so that no basket outlives the record that voids it.
        while is_incremental and self._segments and self._segments[0].last_key < store.low:
            expired = self._segments.popleft()
            self._n_stored -= expired.n_baskets + _SEGMENT_OVERHEAD_BASKETS
            database.delete("baskets", up_to=expired.number)
        if not is_incremental or self._n_stored > 3 * len(store.timeline) + tuning.segment_baskets:
            database.delete("baskets")
            self._segments.clear()
            self._n_stored, slots = 0, store.timeline.slots
        self._write_comparison(is_incremental)
        self._write_tombstones(is_incremental)
        self._write_past(is_incremental)
        for start in range(0, len(slots), tuning.segment_baskets):
            self._write_segment(slots[start : start + tuning.segment_baskets])

        tracker = self._tracker
        header = StateHeader(
            window=operator.window.spec,
            options=self._options,
            fdr=tracker.fdr if tracker else None,
            changes=bool(tracker),
            operator=operator.dump(),
            stats=self._processor.dump_counts(),
            compared_with=self._compared_with,
            n_segments=len(self._segments),
            role=self._role,
            clocks={name: clock.state.tolist() for name, clock in operator.clocks.items()},
            recent_sales=[*operator.recent_sales],
            recent=self._recent,
        )
        database.delete("miner")
        database.put("miner", header)

    def _write_segment(self, slots: Ints) -> None:
        operator, store = self._operator, self._operator.store
        slots, baskets, n_held = store.read_columns(slots)
        is_held = np.arange(len(slots)) < n_held
        flags = HELD * is_held | UNEMITTED * store.unemitted[slots]
        flags |= WAITING * (is_held & (store.keys[slots] >= store.high))
        flags[[*baskets.details]] |= DETAILED
        if self._tracker:
            flags |= ADDED * self._tracker.net.was_added(slots)
        keys = np.where(flags & (HELD | DETAILED), store.keys[slots], NEVER)
        segment = Segment(
            slots=slots.astype("<i4").tobytes(),
            flags=flags.astype(np.uint8).tobytes(),
            keys=keys.astype("<i8").tobytes(),
            times=store.times[slots].astype("<i8").tobytes(),
            ids=operator.staging.index.names_in(slots),
            items=StoredItems.of(baskets.rows, store.dictionary),
            n_emitted=operator.n_emitted,
            compared_with=self._compared_with,
            amounts=StoredNumbers.of(baskets.amounts, 0),
            quantities=StoredNumbers.of(baskets.quantities, 1),
            customers=StoredNumbers.of(baskets.customers, NO_CUSTOMER),
            details=dict(baskets.details),
        )
        self._track_segment(self.database.put("baskets", segment), keys)

    def _write_comparison(self, is_incremental: bool) -> None:
        """Write the snapshots and removed baskets that the next changes are measured from."""
        database, tracker = self.database, self._tracker
        sequence, baseline = (tracker.sequence, tracker.baseline) if tracker else (0, [])
        if not is_incremental or sequence != self._compared_with:
            write_baseline(database, baseline)
            database.delete("went")
            self._compared_with, self._n_removed_parts = sequence, 0
        if tracker:
            for baskets in tracker.net.removed_parts[self._n_removed_parts :]:
                database.put("went", StoredItems.of(baskets, self._operator.store.dictionary))
                self._n_removed_parts += 1

    def _write_past(self, is_incremental: bool) -> None:
        copies, told = self._operator.past.copies, self._tracker.told if self._tracker else []
        if not is_incremental or copies is not self._past:
            write_past(self.database, copies)
        if not is_incremental or told != self._told:
            write_told(self.database, told)
        self._past, self._told = copies, told

    def _write_tombstones(self, is_incremental: bool) -> None:
        tombstones, stored = self._operator.tombstones, self._tombstones
        if not is_incremental:
            self.database.delete("voided")
            stored.clear()
        while stored and stored[0][1] <= tombstones.n_added - len(tombstones):
            self.database.delete("voided", up_to=stored.popleft()[0])
        if new := tombstones.since(stored[-1][1] if stored else 0):
            stored.append((self.database.put("voided", new), tombstones.n_added))

    def _track_segment(self, number: int, keys: Longs) -> None:
        self._segments.append(_StoredSegment(number, int(keys.max()), len(keys)))
        self._n_stored += len(keys) + _SEGMENT_OVERHEAD_BASKETS
