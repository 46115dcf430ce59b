"""The store of a window's baskets, by slot and in the order of their keys."""

from __future__ import annotations

from functools import partial
from weakref import WeakSet

import numpy as np

from ruletide.engine.kernels.ragged_rows import take
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.tree.fptree import FPTree
from ruletide.engine.views.view import TableView, TreeView, blocks_of
from ruletide.hooks.algorithm import Delta
from ruletide.model.amounts import BasketValues
from ruletide.model.arrays import Bools, Ints, Longs, Rows, with_capacity
from ruletide.model.event import Item
from ruletide.model.times import FOREVER, NEVER
from ruletide.model.tuning import tuning
from ruletide.windows.basket_columns import BasketColumns
from ruletide.windows.basket_copy import BasketCopy
from ruletide.windows.changelog import DirtySlots, LogCursor, NetChange
from ruletide.windows.keyed_baskets import KeyedBaskets
from ruletide.windows.timeline import Timeline
from ruletide.windows.value_store import ValueStore


class BasketStore:
    """Holds a window's baskets in two FP-trees. Each basket has a slot, a small int that is reused.

    Baskets with a key in `[low, high)` are in the tree `counted`. Those with a later key wait in a
    second tree. A basket that is not counted, as it sold nothing, has only a slot and `details`.
    The store implements `Live`, which stateful algorithms use to follow changes.
    """

    def __init__(self) -> None:
        self.dictionary = Dictionary()
        self.counted, self._waiting = FPTree(), FPTree()
        self.timeline = Timeline()
        self.values = ValueStore(partial(_lengths_in, (self.counted, self._waiting)))
        #: By slot, the packed `BasketLines` of each basket that has an id and is not regular.
        self.details: dict[int, bytes] = {}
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
        n_kept = self.counted.n_baskets + self._waiting.n_baskets + len(self.details)
        if len(self.timeline) > 2 * n_kept:
            held = self._holds(self.timeline.slots)
            freed = np.concatenate((freed, self.timeline.slots[~held]))
            self.timeline.keep(held)
        if len(freed):
            self._free = np.concatenate((self._free, freed))
        return freed

    def add(self, baskets: BasketColumns, keys: Longs, times: Longs) -> Ints:
        """Insert new baskets, and return their slots: -1 for any with a key below `low`."""
        kept = (keys >= self.low).nonzero()[0]
        if len(kept) < len(keys):
            slots = np.full(len(keys), -1, np.int32)
            slots[kept] = self.add(baskets.take(kept), keys[kept], times[kept])
            return slots
        slots = self._new_slots(len(keys))
        unemitted = True if baskets.is_counted is None else baskets.is_counted
        self.restore(slots, baskets, keys, times, unemitted)
        self.mark_dirty(slots)
        self._sweep_labels()
        return slots

    def restore(
        self,
        slots: Ints,
        baskets: BasketColumns,
        keys: Longs,
        times: Longs,
        unemitted: Bools | bool,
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
            self._put(slots, baskets)

    def finish_restore(self) -> None:
        """Work out the free slots, once all the saved baskets are restored."""
        every_slot = np.arange(self._n_slots, dtype=np.int32)
        self._free = every_slot[~self._holds(every_slot)]

    def edit(self, voided: Ints, changed: Ints, baskets: BasketColumns) -> None:
        """Remove the baskets in `voided`, and replace those in `changed` with `baskets`."""
        slots = np.concatenate((voided, changed))
        unemitted = self.unemitted[changed] | ~self.counted.holds(changed)
        self.emitted_was_edited |= bool((self.counted.holds(slots) & ~self.unemitted[slots]).any())
        self._remove(slots)
        self._put(changed, baskets)
        self.unemitted[changed] = unemitted & self.counted.holds(changed)
        self.mark_dirty(slots)
        self._sweep_labels()

    def swap(self, slots: Ints, baskets: BasketColumns) -> None:
        """Replace baskets for a reason other than an event, so that no snapshot is owed for it."""
        unemitted = self.unemitted[slots]
        self._remove(slots)
        self._put(slots, baskets)
        self.unemitted[slots] = unemitted
        self.mark_dirty(slots)

    @property
    def has_unemitted_changes(self) -> bool:
        """Whether events have changed the counted baskets since `mark_emitted`."""
        unemitted = np.flatnonzero(self.unemitted).astype(np.int32)  # some may be set aside
        return self.emitted_was_edited or bool(self.counted.holds(unemitted).any())

    @property
    def n_waiting(self) -> int:
        return self._waiting.n_baskets

    def waiting_slots(self) -> Ints:
        """Return the slots of the waiting baskets, in the order of their keys."""
        slots = self.timeline.between(self.high, FOREVER)
        return slots[self._waiting.holds(slots)]

    def label_counts(self) -> dict[Item, int]:
        """Return how many baskets, counted or waiting, have each label."""
        counts = self._item_counts()
        ids = np.flatnonzero(counts).astype(np.int32)
        return dict(zip(self.dictionary.labels(ids), counts[ids].tolist(), strict=True))

    def mark_emitted(self) -> None:
        self.unemitted[:], self.emitted_was_edited = False, False

    def live_view(self) -> TreeView:
        """Return a view that mines the counted tree in place, valid until the next change."""
        self.counted.reserve_items(self.dictionary.capacity)
        values = self._counted_values if self._has_values else None
        return TreeView(self.counted, self.dictionary, self, values=values)

    def copy(self, low: int, high: int, detached: bool) -> BasketCopy:
        """Return the baskets with keys in `[low, high)`. If `detached`, they share no state."""
        return self.copy_slots(self.timeline.between(low, high), detached)[1]

    def copy_slots(self, slots: Ints, detached: bool) -> tuple[Ints, BasketCopy]:
        """Return the slots that hold a basket, and a copy. They must be in key order."""
        slots, blocks = self._read_blocks(slots)
        values = None
        if self._has_values:
            copy = partial(self.values.copy, slots, blocks)
            values = copy() if detached else lambda: copy()()
        dictionary = self.dictionary.copy() if detached else self.dictionary
        return slots, BasketCopy(take(self.keys, slots), blocks, dictionary, values)

    def keyed_copy(self, low: int, high: int) -> KeyedBaskets:
        """Return the baskets with keys in `[low, high)`, sharing no state with the store."""
        slots, blocks = self._read_blocks(self.timeline.between(low, high))
        keys, times = take(self.keys, slots), take(self.times, slots)
        return KeyedBaskets(blocks, self.dictionary.copy(), keys, times, slots)

    def read_columns(self, slots: Ints) -> tuple[Ints, BasketColumns, int]:
        """Return what `read_any` does, with all else that is kept of the baskets."""
        slots, rows, n_held = self.read_any(slots)
        in_order = enumerate(slots.tolist() if self.details else ())
        details = {row: self.details[slot] for row, slot in in_order if slot in self.details}
        return slots, self.values.columns(slots, rows)._replace(details=details), n_held

    def read_any(self, slots: Ints) -> tuple[Ints, Rows, int]:
        """Return the slots reordered with those in a tree first, their baskets, and how many."""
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

    def basket_in(self, slot: int) -> BasketColumns:
        """Return the basket in a slot, which must be in a tree."""
        tree = self.counted if self.keys[slot] < self.high else self._waiting
        slots = np.array([slot], np.int32)
        return self.values.columns(slots, tree.read(slots))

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

    def net_views(self) -> list[TableView]:
        """Return views of the added and the removed baskets of the net change that is followed."""
        assert self._net_change
        both = self.read(self._net_change.added), self._net_change.removed
        return [TableView(baskets, self.dictionary) for baskets in both]

    def _new_slots(self, n: int) -> Ints:
        n_reused = min(n, len(self._free))
        reused, self._free = self._free[:n_reused], self._free[n_reused:]
        return np.concatenate((reused, self._n_slots + np.arange(n - n_reused, dtype=np.int32)))

    def _holds(self, slots: Ints) -> Bools:
        held = self.counted.holds(slots) | self._waiting.holds(slots)
        return held | np.isin(slots, [*self.details]) if self.details else held

    @property
    def _has_values(self) -> bool:
        return self.values.has_amounts or self.values.has_customers

    def _counted_values(self) -> BasketValues:
        return self.values.copy(*self._read_blocks(self.counted.slots()))()

    def _read_blocks(self, slots: Ints) -> tuple[Ints, list[Rows]]:
        """Return those of the slots that are in a tree, and their baskets in blocks.

        Slots that are in the order of their keys stay so, since waiting baskets have later keys.
        """

        def read(slots: Ints) -> tuple[Ints, Rows]:
            slots, baskets, n_held = self.read_any(slots)
            return slots[:n_held], baskets.between(0, n_held)

        blocks = [slots[block] for block in blocks_of(len(slots))]
        held, baskets = zip(*map_on_cores(read, blocks, self.counted.n_cells), strict=True)
        return np.concatenate(held), [*baskets]

    def _put(self, slots: Ints, baskets: BasketColumns) -> None:
        for row, details in baskets.details.items():
            self.details[slots.item(row)] = details
        if baskets.is_counted is not None:
            rows = np.flatnonzero(baskets.is_counted)
            slots, baskets = slots[rows], baskets._replace(details={}).take(rows)
        if len(slots):
            n_cells = self.counted.n_cells + self._waiting.n_cells + len(baskets.rows.values)
            self._insert_by_key(slots, baskets.rows)
            has_repeats = self.counted.n_cells + self._waiting.n_cells < n_cells
            self.values.put(slots, baskets, has_repeats)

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
        self.values.forget(slots)
        for slot in self.details.keys() & slots.tolist() if self.details else ():
            del self.details[slot]

    def _log(self, sign: int, slots: Ints, baskets: Rows | None = None) -> None:
        """Report baskets that entered (1) or left (-1) the counted tree to those who follow it."""
        self.turnover += len(slots)
        if self._net_change or self._cursors:
            delta = Delta(sign, slots, self.counted.read(slots) if baskets is None else baskets)
            for cursor in self._cursors:
                cursor.note(delta, self.counted.n_cells)
            if self._net_change:
                self._net_change.note(delta)

    def _item_counts(self) -> Longs:
        counts = np.zeros(self.dictionary.capacity, np.int64)
        for tree in self.counted, self._waiting:
            counts[: len(tree.item_counts)] += tree.item_counts
        return counts

    def _sweep_labels(self) -> None:
        """Drop the labels that no basket holds, so that a changing catalogue leaks no memory."""
        if len(self.dictionary) >= self._next_sweep_size:
            in_use = self._item_counts() > 0
            if self._net_change:
                in_use[self._net_change.removed.values] = True
            if np.count_nonzero(in_use) < len(self.dictionary) * 7 // 8:
                self.dictionary.retain_ids(in_use)
            self._next_sweep_size = len(self.dictionary) * 3 // 2 + tuning.min_label_sweep


def _lengths_in(trees: tuple[FPTree, ...], slots: Ints) -> Longs:
    """Return the number of items in each slot, whichever tree holds it."""
    lengths = np.zeros(len(slots), np.int64)
    for tree in trees:
        held = tree.holds(slots)
        lengths[held] = tree.lengths[slots[held]]
    return lengths
