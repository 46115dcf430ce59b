"""The store of a window's baskets, by slot and in the order of their keys."""

from __future__ import annotations

from weakref import WeakSet

import numpy as np

from ruletide.engine.kernels.ragged_rows import take
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.tree.fptree import FPTree
from ruletide.engine.views.view import TableView, TreeView, blocks_of
from ruletide.hooks.algorithm import Delta
from ruletide.model.arrays import Bools, Ints, Longs, Rows, with_capacity
from ruletide.model.times import FOREVER, NEVER
from ruletide.model.tuning import tuning
from ruletide.windows.changelog import DirtySlots, LogCursor, NetChange


class BasketStore:
    """Holds a window's baskets in two FP-trees. Each basket has a slot, a small int that is reused.

    Baskets with a key in `[low, high)` are in the tree `counted`. Those with a later key wait in a
    second tree. It implements `Live`, which stateful algorithms use to follow changes.
    """

    def __init__(self) -> None:
        self.dictionary = Dictionary()
        self.counted, self._waiting = FPTree(), FPTree()
        self.timeline = Timeline()
        self.low = self.high = NEVER
        self.turnover = 0
        self.keys = np.empty(0, np.int64)  # for each slot
        self.times = np.empty(0, np.int64)
        self.unemitted = np.zeros(0, np.bool_)  # counted, and not yet in any snapshot
        self.emitted_was_edited = False
        self._free = np.empty(0, np.int32)
        self._n_slots = 0
        self._cursors: WeakSet[LogCursor] = WeakSet()
        self._dirty_followers: WeakSet[DirtySlots] = WeakSet()
        self._net_change: NetChange | None = None
        self._next_sweep_size = tuning.min_label_sweep

    def move(self, low: int, high: int) -> Ints:
        """Move the bounds on, expiring and admitting baskets. Return the slots that are freed."""
        freed = self.timeline.take_before(low)
        self._remove(freed)
        if high > self.high and self._waiting.n_baskets:
            entering = self.timeline.between(self.high, high)
            entering = entering[self._waiting.holds(entering)]
            baskets = self._waiting.read(entering)
            self._waiting.remove(entering)
            self._insert(self.counted, entering, baskets)
            self.unemitted[entering] = True
            self.mark_dirty(entering)
        self.low, self.high = low, high

        # A voided basket stays in the timeline until it expires, which under a landmark is never.
        if len(self.timeline) > 2 * (self.counted.n_baskets + self._waiting.n_baskets):
            held = self._holds(self.timeline.slots)
            freed = np.concatenate((freed, self.timeline.slots[~held]))
            self.timeline.keep(held)
        if len(freed):
            self._free = np.concatenate((self._free, freed))
        return freed

    def add(self, baskets: Rows, keys: Longs, times: Longs) -> Ints:
        """Insert new baskets, and return their slots: -1 for any with a key below `low`."""
        kept = (keys >= self.low).nonzero()[0]
        if len(kept) < len(keys):
            slots = np.full(len(keys), -1, np.int32)
            slots[kept] = self.add(baskets.take(kept), keys[kept], times[kept])
            return slots
        slots = self._new_slots(len(keys))
        self.restore(slots, baskets, keys, times, unemitted=True)
        self.mark_dirty(slots)
        self._sweep_labels()
        return slots

    def restore(
        self, slots: Ints, baskets: Rows, keys: Longs, times: Longs, unemitted: Bools | bool
    ) -> None:
        """Insert baskets at the given slots. After the last call, call `finish_restore`."""
        if len(slots):
            self._n_slots = max(self._n_slots, int(slots.max()) + 1)
            self.keys = with_capacity(self.keys, self._n_slots)
            self.times = with_capacity(self.times, self._n_slots)
            self.unemitted = with_capacity(self.unemitted, self._n_slots)
            self.keys[slots], self.times[slots] = keys, times
            self.unemitted[slots] = (keys < self.high) & unemitted
            self.timeline.add(keys, slots)
            self._insert_by_key(slots, baskets)

    def finish_restore(self) -> None:
        """Work out the free slots, once all the saved baskets are restored."""
        every_slot = np.arange(self._n_slots, dtype=np.int32)
        self._free = every_slot[~self._holds(every_slot)]

    def edit(self, voided: Ints, changed: Ints, baskets: Rows) -> None:
        """Remove the baskets in `voided`, and replace those in `changed` with `baskets`."""
        slots = np.concatenate((voided, changed))
        unemitted = self.unemitted[changed]
        self.emitted_was_edited |= bool((self.counted.holds(slots) & ~self.unemitted[slots]).any())
        self._remove(slots)
        self._insert_by_key(changed, baskets)
        self.unemitted[changed] = unemitted
        self.mark_dirty(slots)
        self._sweep_labels()

    @property
    def has_unemitted_changes(self) -> bool:
        """Whether events have changed the counted baskets since `mark_emitted`."""
        return self.emitted_was_edited or bool(self.unemitted.any())

    @property
    def n_waiting(self) -> int:
        return self._waiting.n_baskets

    def waiting_slots(self) -> Ints:
        """Return the slots of the waiting baskets, in the order of their keys."""
        slots = self.timeline.between(self.high, FOREVER)
        return slots[self._waiting.holds(slots)]

    def mark_emitted(self) -> None:
        self.unemitted[:], self.emitted_was_edited = False, False

    def live_view(self) -> TreeView:
        """Return a view that mines the counted tree in place, valid until the next change."""
        self.counted.reserve_items(self.dictionary.capacity)
        return TreeView(self.counted, self.dictionary, self)

    def table_view(self, low: int, high: int, detached: bool) -> TableView:
        """Return a view of the keys `[low, high)`. If `detached`, it shares no state."""

        def read(slots: Ints) -> Rows:
            _, baskets, n_held = self.read_any(slots)
            return baskets.between(0, n_held)

        slots = self.timeline.between(low, high)
        blocks = [slots[block] for block in blocks_of(len(slots))]
        dictionary = self.dictionary.copy() if detached else self.dictionary
        return TableView(map_on_cores(read, blocks, self.counted.n_cells), dictionary)

    def read_any(self, slots: Ints) -> tuple[Ints, Rows, int]:
        """Return the slots reordered with the held ones first, their baskets, and how many."""
        counted, waiting = self.counted.holds(slots), self._waiting.holds(slots)
        groups = slots[counted], slots[waiting], slots[~(counted | waiting)]
        empty = Rows(np.zeros(len(groups[2]) + 1, np.int64), np.empty(0, np.int32))
        parts = self.counted.read(groups[0]), self._waiting.read(groups[1]), empty
        baskets = Rows.concatenate([part for part in parts if part.n])
        return np.concatenate(groups), baskets, len(slots) - empty.n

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

    def follow_dirty_slots(self) -> DirtySlots:
        dirty = DirtySlots()
        self._dirty_followers.add(dirty)
        return dirty

    def mark_dirty(self, slots: Ints) -> None:
        """Tell the followers of dirty slots that these baskets were added, edited or voided."""
        for dirty in self._dirty_followers:
            dirty.note(slots)

    def follow_net_change(self) -> NetChange:
        self._net_change = NetChange()
        return self._net_change

    def unfollow_net_change(self) -> None:
        self._net_change = None

    def _new_slots(self, n: int) -> Ints:
        n_reused = min(n, len(self._free))
        reused, self._free = self._free[:n_reused], self._free[n_reused:]
        return np.concatenate((reused, self._n_slots + np.arange(n - n_reused, dtype=np.int32)))

    def _holds(self, slots: Ints) -> Bools:
        return self.counted.holds(slots) | self._waiting.holds(slots)

    def _insert_by_key(self, slots: Ints, baskets: Rows) -> None:
        is_waiting = take(self.keys, slots) >= self.high
        if np.count_nonzero(is_waiting):
            self._insert(self._waiting, slots[is_waiting], baskets.take(np.flatnonzero(is_waiting)))
            slots, baskets = slots[~is_waiting], baskets.take(np.flatnonzero(~is_waiting))
        self._insert(self.counted, slots, baskets)

    def _insert(self, tree: FPTree, slots: Ints, baskets: Rows) -> None:
        if len(slots):
            tree.reserve_items(self.dictionary.capacity)
            baskets = tree.insert(slots, baskets)
            if tree is self.counted:
                self._log(1, slots, baskets)

    def _remove(self, slots: Ints) -> None:
        for tree in self.counted, self._waiting:
            if len(slots) and tree.n_baskets and len(held := slots[tree.holds(slots)]):
                if tree is self.counted:
                    self._log(-1, held)
                tree.remove(held)
        self.unemitted[slots] = False

    def _log(self, sign: int, slots: Ints, baskets: Rows | None = None) -> None:
        """Report baskets that entered (1) or left (-1) the counted tree to those who follow it."""
        self.turnover += len(slots)
        if self._net_change or self._cursors:
            delta = Delta(sign, slots, self.counted.read(slots) if baskets is None else baskets)
            for cursor in self._cursors:
                cursor.note(delta, self.counted.n_cells)
            if self._net_change:
                self._net_change.note(delta)

    def _sweep_labels(self) -> None:
        """Drop the labels that no basket holds, so that a changing catalogue leaks no memory."""
        if len(self.dictionary) >= self._next_sweep_size:
            in_use = np.zeros(self.dictionary.capacity, np.bool_)
            for tree in self.counted, self._waiting:
                in_use[np.flatnonzero(tree.item_counts)] = True
            if self._net_change:
                in_use[self._net_change.removed.values] = True
            if np.count_nonzero(in_use) < len(self.dictionary) * 7 // 8:
                self.dictionary.retain_ids(in_use)
            self._next_sweep_size = len(self.dictionary) * 3 // 2 + tuning.min_label_sweep


class Timeline:
    """A queue of slots in the order of their keys.

    Adding and taking cost only the slots concerned, so long as keys come roughly in order.
    """

    def __init__(self) -> None:
        self._keys, self._slots = np.empty(0, np.int64), np.empty(0, np.int32)
        self._head = self._tail = 0

    def __len__(self) -> int:
        return self._tail - self._head

    @property
    def slots(self) -> Ints:
        return self._slots[self._head : self._tail]

    def between(self, low: int, high: int) -> Ints:
        return self._slots[self._find(low) : self._find(high)].copy()

    def first_from(self, low: int) -> int | None:
        at = self._find(low)
        return int(self._keys[at]) if at < self._tail else None

    def add(self, keys: Longs, slots: Ints) -> None:
        if self._tail + len(keys) > len(self._keys):
            self._move(slice(None), len(keys))
        start, stop = self._find(int(keys.min()) + 1), self._tail + len(keys)
        self._keys[self._tail : stop], self._slots[self._tail : stop] = keys, slots
        self._tail = stop
        order = start + np.argsort(self._keys[start:stop], kind="stable")
        self._keys[start:stop], self._slots[start:stop] = self._keys[order], self._slots[order]

    def take_before(self, low: int) -> Ints:
        start, self._head = self._head, self._find(low)
        return self._slots[start : self._head].copy()

    def keep(self, wanted: Bools) -> None:
        self._move(wanted, 0)

    def _find(self, key: int) -> int:
        return self._head + int(self._keys[self._head : self._tail].searchsorted(key))

    def _move(self, kept_rows: Bools | slice, n_more: int) -> None:
        """Copy some rows to new arrays, with space for `n_more` and a quarter to spare."""
        keys, slots = self._keys[self._head : self._tail][kept_rows], self.slots[kept_rows]
        spare = len(keys) // 4 + n_more
        self._keys, self._slots = np.pad(keys, (0, spare)), np.pad(slots, (0, spare))
        self._head, self._tail = 0, len(keys)
