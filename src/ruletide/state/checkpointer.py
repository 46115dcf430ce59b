"""Checkpoints that cost what changed, and the way back from them."""

from __future__ import annotations

import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ruletide.model.arrays import Ints, Longs
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning
from ruletide.results.change_tracker import ChangeTracker
from ruletide.state.database import StateDatabase
from ruletide.state.records import CAME, HELD, UNSHOWN, WAITING, Items, Role, Segment, StateHeader
from ruletide.state.snapshots import read_older, replace_older
from ruletide.windows.clock import StreamClock
from ruletide.windows.intake import Intake
from ruletide.windows.times import NEVER
from ruletide.windows.tombstones import BasketRecord

#: What a segment costs beyond its baskets, counted in baskets.
_OVERHEAD = 8
_WHOSE = {
    "alone": "one process's, which a cluster can't share out. Go on with no cluster",
    "coordinator": "a cluster's, whose shards have the baskets. Go on with a cluster",
    "shard": "one shard of a cluster's. Use the folder above it",
}


class _Stored(NamedTuple):
    number: int
    last_key: int
    n_baskets: int


def read_header(database: StateDatabase) -> StateHeader | None:
    return next((header for _, header in database.get("miner", StateHeader)), None)


class Checkpointer:
    """Keeps one miner in one database. Its first checkpoint, unless it restored, writes it all."""

    def __init__(
        self,
        database: StateDatabase,
        intake: Intake,
        tracker: ChangeTracker | None,
        options: dict[str, Any],
        role: Role,
    ) -> None:
        self.database, self._role = database, role
        self._intake, self._tracker, self._options = intake, tracker, options
        self._touched = intake.operator.store.follow_touches()
        self._segments: deque[_Stored] = deque()
        self._n_stored = self._n_went = self._compared_with = 0
        self._in_step = False
        # Each record of tombstones: its number, and how many had been added when it was written.
        self._tombstones: deque[tuple[int, int]] = deque()
        #: After `restore`: the saved baskets that this miner's window is too short to hold.
        self.n_dropped = 0

    def reconfigure(self, tracker: ChangeTracker | None, options: dict[str, Any]) -> None:
        """Follow a change of the miner's query. The next checkpoint writes everything."""
        self._tracker, self._options, self._in_step = tracker, options, False

    @contextmanager
    def checkpoint(self) -> Iterator[sqlite3.Connection]:
        """A transaction that holds the miner as it is now, and whatever the caller adds to it."""
        in_step, self._in_step = self._in_step, False
        with self.database.transaction() as connection:
            with self._intake.lock:
                self._intake.check_between_events()
                self._intake.operator.commit()
                self._write(in_step)
            yield connection
        self._in_step = True

    def restore(self) -> bool:
        """Within a transaction, fill a miner that is still empty. Returns whether there was one."""
        header = read_header(self.database)
        if header is None:
            return False
        if header.role != self._role:
            raise OptionError(
                f"the state in {self.database.folder} is {_WHOSE[header.role]}, or start from "
                "fresh state"
            )
        ledger, tracker = self._intake.operator, self._tracker
        ledger.resume(header.ledger, header.window)
        self._intake.resume(header.stats)
        for name, state in header.clocks.items():
            ledger.clocks[name] = StreamClock(ledger.window, np.array(state, np.int64))
        for number, voided in self.database.get("voided", list[BasketRecord]):
            for basket in voided:
                ledger.tombstones.add(basket)
            self._tombstones.append((number, ledger.tombstones.n_added))
        segments = list(self.database.get("baskets", Segment))
        if len(segments) != header.n_segments:
            raise self.database.damaged("some of its baskets are missing")
        came = self._restore_baskets(segments, header)
        # Under another window or query, the older snapshots are no ground for a comparison.
        unchanged = (header.window, header.options) == (ledger.window.spec, self._options)
        if tracker and unchanged:
            tracker.older = read_older(self.database)
            went = [
                part.rows(ledger.store.dictionary) for _, part in self.database.get("went", Items)
            ]
            tracker.net.resume(came, went)
            tracker.sequence = self._compared_with = header.compared_with
            self._n_went = len(went)
        self._touched.take()
        self._in_step = unchanged and header.changes == bool(tracker)
        return True

    def _restore_baskets(self, segments: list[tuple[int, Segment]], header: StateHeader) -> Ints:
        ledger, came = self._intake.operator, [np.empty(0, np.int32)]
        numbers = [np.frombuffer(segment.numbers, "<i4") for _, segment in segments]
        latest = np.zeros(max((int(each.max()) + 1 for each in numbers), default=0), np.int32)
        for at, each in enumerate(numbers):
            latest[each] = at
        for at, (number, segment) in enumerate(segments):
            flags, keys = np.frombuffer(segment.flags, np.uint8), np.frombuffer(segment.keys, "<i8")
            self._note(number, keys)
            rows = np.flatnonzero((latest[numbers[at]] == at) & (flags & HELD > 0))
            rows = rows[keys[rows] >= header.ledger["low"]]
            self.n_dropped += int(np.count_nonzero(keys[rows] < ledger.store.low))
            rows = rows[keys[rows] >= ledger.store.low]
            slots, flags = numbers[at][rows].astype(np.int32), flags[rows]
            ledger.staging.name(slots, [segment.ids[row] for row in rows.tolist()])
            ledger.store.restore(
                slots,
                segment.items.rows(ledger.store.dictionary).take(rows),
                keys[rows],
                np.frombuffer(segment.times, "<i8")[rows],
                unshown=flags & (WAITING | UNSHOWN * (segment.n_emitted == ledger.n_emitted)) > 0,
            )
            if segment.compared_with == header.compared_with:
                came.append(slots[flags & CAME > 0])
        ledger.store.restored()
        return np.concatenate(came)

    def _write(self, in_step: bool) -> None:
        database, ledger = self.database, self._intake.operator
        store, slots = ledger.store, self._touched.take()
        # Only ever from the oldest on, so that a basket never outlives the record that voids it.
        while in_step and self._segments and self._segments[0].last_key < store.low:
            gone = self._segments.popleft()
            self._n_stored -= gone.n_baskets + _OVERHEAD
            database.delete("baskets", up_to=gone.number)
        if not in_step or self._n_stored > 3 * len(store.timeline) + tuning.segment_baskets:
            database.delete("baskets")
            self._segments.clear()
            self._n_stored, slots = 0, store.timeline.slots
        self._write_comparison(in_step)
        self._write_tombstones(in_step)
        for start in range(0, len(slots), tuning.segment_baskets):
            self._write_segment(slots[start : start + tuning.segment_baskets])

        tracker = self._tracker
        header = StateHeader(
            window=ledger.window.spec,
            options=self._options,
            fdr=tracker.fdr if tracker else None,
            changes=bool(tracker),
            ledger=ledger.state(),
            stats=self._intake.state(),
            compared_with=self._compared_with,
            n_segments=len(self._segments),
            role=self._role,
            clocks={name: clock.state.tolist() for name, clock in ledger.clocks.items()},
        )
        database.delete("miner")
        database.put("miner", header)

    def _write_segment(self, slots: Ints) -> None:
        ledger = self._intake.operator
        store = ledger.store
        slots, baskets, n_held = store.read_any(slots)
        flags = np.where(np.arange(len(slots)) < n_held, HELD, 0) | UNSHOWN * store.unshown[slots]
        flags |= WAITING * (store.keys[slots] >= store.high)
        if self._tracker:
            flags |= CAME * self._tracker.net.has_come(slots)
        keys = np.where(flags & HELD, store.keys[slots], NEVER)
        segment = Segment(
            numbers=slots.astype("<i4").tobytes(),
            flags=flags.astype(np.uint8).tobytes(),
            keys=keys.astype("<i8").tobytes(),
            times=store.times[slots].astype("<i8").tobytes(),
            ids=ledger.staging.ids_in(slots),
            items=Items.of(baskets, store.dictionary),
            n_emitted=ledger.n_emitted,
            compared_with=self._compared_with,
        )
        self._note(self.database.put("baskets", segment), keys)

    def _write_comparison(self, in_step: bool) -> None:
        """What the next boundary's changes will be measured from."""
        database, tracker = self.database, self._tracker
        sequence, older = (tracker.sequence, tracker.older) if tracker else (0, [])
        if not in_step or sequence != self._compared_with:
            replace_older(database, older)
            database.delete("went")
            self._compared_with, self._n_went = sequence, 0
        if tracker:
            for baskets in tracker.net.went_parts[self._n_went :]:
                database.put("went", Items.of(baskets, self._intake.operator.store.dictionary))
                self._n_went += 1

    def _write_tombstones(self, in_step: bool) -> None:
        tombstones, stored = self._intake.operator.tombstones, self._tombstones
        if not in_step:
            self.database.delete("voided")
            stored.clear()
        while stored and stored[0][1] <= tombstones.n_added - len(tombstones):
            self.database.delete("voided", up_to=stored.popleft()[0])
        if new := tombstones.since(stored[-1][1] if stored else 0):
            stored.append((self.database.put("voided", new), tombstones.n_added))

    def _note(self, number: int, keys: Longs) -> None:
        self._segments.append(_Stored(number, int(keys.max()), len(keys)))
        self._n_stored += len(keys) + _OVERHEAD
