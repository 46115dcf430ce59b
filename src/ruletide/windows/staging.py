"""Baskets by id: the changes that wait to reach the store in one batch, and the voided baskets."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, KeysView, Sequence
from itertools import compress, islice
from typing import Any

import msgspec
import numpy as np

from ruletide.model.arrays import Ints, Rows, with_capacity
from ruletide.model.basket_packing import unpack
from ruletide.model.event import BasketId, Item, Op
from ruletide.model.times import NEVER
from ruletide.windows.basket_store import BasketStore

#: New baskets' fields are appended to one flat list, which is much quicker than an object for each.
_ITEMS, _ID, _KEY, _TIME, _N_FIELDS = range(5)
#: A landmark window never expires a tombstone, so only this many of the latest are kept.
_MAX_TOMBSTONES = 10_000


class BasketRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One basket as plain values. A tombstone is stored in this form."""

    id: BasketId | None
    key: int
    time: int
    items: list[Item]

    def has_event(self, items: Iterable[Item], time: int, op: Op = "sale") -> bool:
        """Return whether a sale or an append with this basket's id was already applied to it."""
        if op == "sale":
            return time in (self.time, NEVER) and set(items) == set(self.items)
        return time == self.time != NEVER and set(items) <= set(self.items)


class Staging:
    """Finds baskets by id, and buffers new and edited baskets until `commit`.

    A basket's *handle* is its slot in the store, or for a new basket `~index` of its first field in
    `_new`. Items are held as MessagePack, and None marks a voided basket.
    """

    def __init__(self, store: BasketStore) -> None:
        self._store = store
        self._new: list[Any] = []
        self._edited: dict[int, bytes | None] = {}  # by slot
        self._handles: dict[BasketId | None, int] = {}
        self._id_by_slot = np.empty(0, object)  # for each slot

    def find(self, id: BasketId, low: int) -> int | None:
        """Return a basket's handle, or None if there is none or its key is below `low`."""
        handle = self._handles.get(id)
        return None if handle is None or self.key_at(handle) < low else handle

    def key_at(self, handle: int) -> int:
        return self._new[~handle + _KEY] if handle < 0 else self._store.keys.item(handle)

    def time_at(self, handle: int) -> int:
        return int(self._new[~handle + _TIME] if handle < 0 else self._store.times[handle])

    def items_at(self, handle: int) -> list[Item]:
        if packed := self._new[~handle + _ITEMS] if handle < 0 else self._edited.get(handle):
            return unpack(packed)
        return self._store.dictionary.labels(self._store.items_in(handle))

    def record(self, id: BasketId | None, handle: int) -> BasketRecord:
        return BasketRecord(id, self.key_at(handle), self.time_at(handle), self.items_at(handle))

    def add(self, items: bytes | None, id: BasketId | None, key: int, time: int) -> None:
        if id is not None:
            if id in self._handles:
                self._release_id(self._handles[id])
            self._handles[id] = ~len(self._new)
        self._new += items, id, key, time  # with no call, so Ctrl-C can't come in between

    def edit(self, id: BasketId | None, items: bytes | None) -> None:
        """Replace a basket's items. None voids the basket, and frees its id."""
        handle = self._handles[id]
        if handle < 0:
            self._new[~handle + _ITEMS] = items
        else:
            self._edited[handle] = items
        if items is None:
            del self._handles[id]

    def take_out(self, slots: Ints) -> list[BasketRecord]:
        """Remove baskets that are in the store, and return them. Nothing may be staged."""
        records = list(map(self.record, self.ids_in(slots), slots.tolist()))
        self._edited = dict.fromkeys(slots.tolist())
        self._forget_ids(slots)
        return records

    def is_committed(self, low: int, high: int) -> bool:
        store = self._store
        return not (self._new or self._edited) and (low, high) == (store.low, store.high)

    def commit(self, low: int, high: int) -> None:
        """Write the staged changes to the store, and move its bounds to `[low, high)`."""
        edited, new, self._edited, self._new = self._edited, self._new, {}, []
        if edited:
            slots, items = np.fromiter(edited, np.int32), list(edited.values())
            is_held = np.fromiter(map(bool, items), np.bool_)
            self._store.edit(slots[~is_held], slots[is_held], self._encode([*filter(None, items)]))
        self._forget_ids(self._store.move(low, high))

        items = new[_ITEMS::_N_FIELDS]
        ids, keys, times = (new[field::_N_FIELDS] for field in (_ID, _KEY, _TIME))
        if not all(items):
            items, ids, keys, times = ([*compress(c, items)] for c in (items, ids, keys, times))
        if items:
            keys_and_times = (np.fromiter(each, np.int64, len(items)) for each in (keys, times))
            slots = self._store.add(self._encode(items), *keys_and_times)
            if self._handles:
                self.register_ids(slots, ids)

    @property
    def ids(self) -> KeysView[BasketId | None]:
        return self._handles.keys()

    def register_ids(self, slots: Ints, ids: Sequence[BasketId | None]) -> None:
        """Index the ids of baskets that have just reached the store. Nothing may be staged.

        A slot of -1 means that the basket has already expired.
        """
        handles, is_held = self._handles, slots >= 0
        handles.update(zip(ids, slots.tolist(), strict=True))
        handles.pop(None, None)
        for at in np.flatnonzero(~is_held).tolist():
            if handles.get(ids[at]) == -1:  # otherwise a newer basket has the id
                del handles[ids[at]]
        if handles:
            self._id_by_slot = with_capacity(self._id_by_slot, int(slots.max(initial=-1)) + 1, None)
            self._id_by_slot[slots[is_held]] = np.array(ids, object)[is_held]

    def ids_in(self, slots: Ints) -> list[BasketId | None]:
        if not self._handles:
            return [None] * len(slots)
        self._id_by_slot = with_capacity(self._id_by_slot, len(self._store.keys), None)
        return self._id_by_slot[slots].tolist()  # type: ignore[no-any-return]

    def _release_id(self, handle: int) -> None:
        """Take the id from a basket, because a newer basket is reusing it."""
        if handle < 0:
            self._new[~handle + _ID] = None
        else:
            self._id_by_slot[handle] = None
            self._store.mark_dirty(np.array([handle], np.int32))

    def _forget_ids(self, slots: Ints) -> None:
        if len(self._id_by_slot):
            handles, slots = self._handles, slots[slots < len(self._id_by_slot)]
            for id, slot in zip(self._id_by_slot[slots].tolist(), slots.tolist(), strict=True):
                if handles.get(id) == slot:
                    del handles[id]
            self._id_by_slot[slots] = None

    def _encode(self, baskets: Sequence[Any]) -> Rows:
        rows = self._store.dictionary.encode(b"".join(baskets), len(baskets))
        assert rows is not None, "each was checked when it was packed"
        return rows


class Tombstones:
    """The voided baskets, kept so that a producer's retry of a sale can't bring one back.

    Each is kept for as long as the window would have held its basket.
    """

    def __init__(self) -> None:
        self.by_id: dict[BasketId | None, BasketRecord] = {}
        self.n_added = 0
        self._queue: deque[BasketRecord] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, basket: BasketRecord) -> None:
        self.by_id[basket.id] = basket
        self._queue.append(basket)
        self.n_added += 1
        if len(self._queue) > _MAX_TOMBSTONES:
            self._drop_oldest()

    def since(self, n_added: int) -> list[BasketRecord]:
        """Return the tombstones that were added after the first `n_added`, and are still kept."""
        return [*islice(reversed(self._queue), self.n_added - n_added)][::-1]

    def expire(self, low: int) -> None:
        while self._queue and self._queue[0].key < low:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        oldest = self._queue.popleft()
        if self.by_id.get(oldest.id) is oldest:
            del self.by_id[oldest.id]
