"""The baskets that a window holds, in slots and in the order of their keys."""

from __future__ import annotations

from weakref import WeakSet

import numpy as np

from ruletide.engine.kernels.rows import take
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.tree.fptree import FPTree
from ruletide.engine.views.tree_view import TreeView
from ruletide.engine.views.view import TableView, blocks_of
from ruletide.hooks.view import Delta
from ruletide.model.arrays import Bools, Ints, Longs, Rows, with_room
from ruletide.model.tuning import tuning
from ruletide.windows.changelog import DirtySlots, LogCursor, NetChange
from ruletide.windows.timeline import Timeline
from ruletide.windows.times import FOREVER, NEVER


class BasketStore:
    """Baskets with a key in `[low, high)` are counted. Those from `high` on wait their turn.

    It is the `Live` that stateful algorithms follow.
    """

    def __init__(self) -> None:
        self.dictionary = Dictionary()
        self.counted, self._waiting = FPTree(), FPTree()
        self.timeline = Timeline()
        self.low = self.high = NEVER
        self.turnover = 0
        self.keys = np.empty(0, np.int64)  # for each slot
        self.times = np.empty(0, np.int64)
        self.unshown = np.zeros(0, np.bool_)  # counted, and in no boundary's snapshot yet
        self.shown_was_edited = False
        self._free = np.empty(0, np.int32)
        self._n_slots = 0
        self._cursors: WeakSet[LogCursor] = WeakSet()
        self._touches: WeakSet[DirtySlots] = WeakSet()
        self._net: NetChange | None = None
        self._sweep_at = tuning.min_label_sweep

    def move(self, low: int, high: int) -> Ints:
        """Move the bounds on. Returns the slots that are free again."""
        gone = self.timeline.take_before(low)
        self._take_out(gone)
        if high > self.high and self._waiting.n_baskets:
            due = self.timeline.between(self.high, high)
            due = due[self._waiting.holds(due)]
            baskets = self._waiting.read(due)
            self._waiting.remove(due)
            self._put_in(self.counted, due, baskets)
            self.unshown[due] = True
            self.touch(due)
        self.low, self.high = low, high

        # A voided basket keeps its place, which under a landmark would be for ever.
        if len(self.timeline) > 2 * (self.counted.n_baskets + self._waiting.n_baskets):
            held = self._holds(self.timeline.slots)
            gone = np.concatenate((gone, self.timeline.slots[~held]))
            self.timeline.keep(held)
        if len(gone):
            self._free = np.concatenate((self._free, gone))
        return gone

    def add(self, baskets: Rows, keys: Longs, times: Longs) -> Ints:
        """Take in baskets, and return their slots: -1 for any with a key below `low`."""
        kept = (keys >= self.low).nonzero()[0]
        if len(kept) < len(keys):
            slots = np.full(len(keys), -1, np.int32)
            slots[kept] = self.add(baskets.take(kept), keys[kept], times[kept])
            return slots
        slots = self._new_slots(len(keys))
        self.restore(slots, baskets, keys, times, unshown=True)
        self.touch(slots)
        self._sweep()
        return slots

    def restore(
        self, slots: Ints, baskets: Rows, keys: Longs, times: Longs, unshown: Bools | bool
    ) -> None:
        """Put baskets in slots of the caller's choice. After the last of them, call `restored`."""
        if len(slots):
            self._n_slots = max(self._n_slots, int(slots.max()) + 1)
            self.keys = with_room(self.keys, self._n_slots)
            self.times = with_room(self.times, self._n_slots)
            self.unshown = with_room(self.unshown, self._n_slots)
            self.keys[slots], self.times[slots] = keys, times
            self.unshown[slots] = (keys < self.high) & unshown
            self.timeline.add(keys, slots)
            self._place(slots, baskets)

    def restored(self) -> None:
        every_slot = np.arange(self._n_slots, dtype=np.int32)
        self._free = every_slot[~self._holds(every_slot)]

    def edit(self, voided: Ints, changed: Ints, baskets: Rows) -> None:
        slots = np.concatenate((voided, changed))
        unshown = self.unshown[changed]
        self.shown_was_edited |= bool((self.counted.holds(slots) & ~self.unshown[slots]).any())
        self._take_out(slots)
        self._place(changed, baskets)
        self.unshown[changed] = unshown
        self.touch(slots)
        self._sweep()

    @property
    def gained(self) -> bool:
        """Whether events have changed what is counted since `mark_shown`."""
        return self.shown_was_edited or bool(self.unshown.any())

    @property
    def n_waiting(self) -> int:
        return self._waiting.n_baskets

    def waiting_slots(self) -> Ints:
        """In the order of their keys."""
        slots = self.timeline.between(self.high, FOREVER)
        return slots[self._waiting.holds(slots)]

    def mark_shown(self) -> None:
        self.unshown[:], self.shown_was_edited = False, False

    def live_view(self) -> TreeView:
        self.counted.reserve_items(self.dictionary.capacity)
        return TreeView(self.counted, self.dictionary, self)

    def table_view(self, low: int, high: int, detached: bool) -> TableView:
        """Any range of keys. If `detached`, it shares nothing with the store."""

        def read(slots: Ints) -> Rows:
            _, baskets, n_held = self.read_any(slots)
            return baskets.between(0, n_held)

        slots = self.timeline.between(low, high)
        shares = [slots[block] for block in blocks_of(len(slots))]
        dictionary = self.dictionary.copy() if detached else self.dictionary
        return TableView(map_on_cores(read, shares, self.counted.n_cells), dictionary)

    def read_any(self, slots: Ints) -> tuple[Ints, Rows, int]:
        """The slots in another order, their baskets, and how many are held: those come first."""
        counted, waiting = self.counted.holds(slots), self._waiting.holds(slots)
        groups = slots[counted], slots[waiting], slots[~(counted | waiting)]
        none = Rows(np.zeros(len(groups[2]) + 1, np.int64), np.empty(0, np.int32))
        parts = self.counted.read(groups[0]), self._waiting.read(groups[1]), none
        baskets = Rows.concatenate([part for part in parts if part.n])
        return np.concatenate(groups), baskets, len(slots) - none.n

    def slots(self) -> Ints:
        return self.counted.slots()

    def read(self, slots: Ints) -> Rows:
        if not self.counted.holds(slots).all():
            raise KeyError("the window has no basket in one of those slots")
        return self.counted.read(slots)

    def items_in(self, slot: int) -> Ints:
        tree = self.counted if self.keys[slot] < self.high else self._waiting
        return tree.read(np.array([slot], np.int32)).values

    def cursor(self) -> LogCursor:
        cursor = LogCursor()
        self._cursors.add(cursor)
        return cursor

    def follow_touches(self) -> DirtySlots:
        touches = DirtySlots()
        self._touches.add(touches)
        return touches

    def touch(self, slots: Ints) -> None:
        for touches in self._touches:
            touches.note(slots)

    def follow_net_change(self) -> NetChange:
        self._net = NetChange()
        return self._net

    def unfollow_net_change(self) -> None:
        self._net = None

    def _new_slots(self, n: int) -> Ints:
        n_reused = min(n, len(self._free))
        reused, self._free = self._free[:n_reused], self._free[n_reused:]
        return np.concatenate((reused, self._n_slots + np.arange(n - n_reused, dtype=np.int32)))

    def _holds(self, slots: Ints) -> Bools:
        return self.counted.holds(slots) | self._waiting.holds(slots)

    def _place(self, slots: Ints, baskets: Rows) -> None:
        waits = take(self.keys, slots) >= self.high
        if np.count_nonzero(waits):
            self._put_in(self._waiting, slots[waits], baskets.take(np.flatnonzero(waits)))
            slots, baskets = slots[~waits], baskets.take(np.flatnonzero(~waits))
        self._put_in(self.counted, slots, baskets)

    def _put_in(self, tree: FPTree, slots: Ints, baskets: Rows) -> None:
        if len(slots):
            tree.reserve_items(self.dictionary.capacity)
            baskets = tree.insert(slots, baskets)
            if tree is self.counted:
                self._log(1, slots, baskets)

    def _take_out(self, slots: Ints) -> None:
        for tree in self.counted, self._waiting:
            if len(slots) and tree.n_baskets and len(held := slots[tree.holds(slots)]):
                if tree is self.counted:
                    self._log(-1, held)
                tree.remove(held)
        self.unshown[slots] = False

    def _log(self, sign: int, slots: Ints, baskets: Rows | None = None) -> None:
        self.turnover += len(slots)
        if self._net or self._cursors:
            delta = Delta(sign, slots, self.counted.read(slots) if baskets is None else baskets)
            for cursor in self._cursors:
                cursor.note(delta, self.counted.n_cells)
            if self._net:
                self._net.note(delta)

    def _sweep(self) -> None:
        """Forget the labels that no basket holds, or a changing catalogue would leak."""
        if len(self.dictionary) >= self._sweep_at:
            in_use = np.zeros(self.dictionary.capacity, np.bool_)
            for tree in self.counted, self._waiting:
                in_use[np.flatnonzero(tree.item_counts)] = True
            if self._net:
                in_use[self._net.went.values] = True
            if np.count_nonzero(in_use) < len(self.dictionary) * 7 // 8:
                self.dictionary.keep_only(in_use)
            self._sweep_at = len(self.dictionary) * 3 // 2 + tuning.min_label_sweep
