"""Baskets by id, and the changes to them that are waiting to reach the store in one batch."""

from __future__ import annotations

from collections.abc import KeysView, Sequence
from itertools import compress
from typing import Any

import numpy as np

from ruletide.model.arrays import Ints, Rows, with_room
from ruletide.model.event import BasketId, Item
from ruletide.model.packing import unpack
from ruletide.windows.basket_store import BasketStore
from ruletide.windows.tombstones import BasketRecord

#: A new basket's fields lie side by side in one list, which is much quicker than an object each.
_ITEMS, _ID, _KEY, _TIME, _N_FIELDS = range(5)


class Staging:
    """A basket's *place* is its slot in the store, or while it is new, `~` its start in `_new`.

    Its items are packed, or None once it is voided.
    """

    def __init__(self, store: BasketStore) -> None:
        self._store = store
        self._new: list[Any] = []
        self._edited: dict[int, bytes | None] = {}  # by slot
        self._places: dict[BasketId | None, int] = {}
        self._id_in = np.empty(0, object)  # for each slot

    def find(self, id: BasketId, low: int) -> int | None:
        """The place of a basket, unless its key is below `low`."""
        place = self._places.get(id)
        return None if place is None or self.key_at(place) < low else place

    def key_at(self, place: int) -> int:
        return self._new[~place + _KEY] if place < 0 else self._store.keys.item(place)

    def time_at(self, place: int) -> int:
        return int(self._new[~place + _TIME] if place < 0 else self._store.times[place])

    def items_at(self, place: int) -> list[Item]:
        if packed := self._new[~place + _ITEMS] if place < 0 else self._edited.get(place):
            return unpack(packed)
        return self._store.dictionary.labels(self._store.items_in(place))

    def record(self, id: BasketId | None, place: int) -> BasketRecord:
        return BasketRecord(id, self.key_at(place), self.time_at(place), self.items_at(place))

    def add(self, items: bytes | None, id: BasketId | None, key: int, time: int) -> None:
        if id is not None:
            if id in self._places:
                self._unname(self._places[id])
            self._places[id] = ~len(self._new)
        self._new += items, id, key, time  # not a call, at which Ctrl-C could come

    def edit(self, id: BasketId | None, items: bytes | None) -> None:
        """Give a basket other items; None voids it, and frees its id."""
        place = self._places[id]
        if place < 0:
            self._new[~place + _ITEMS] = items
        else:
            self._edited[place] = items
        if items is None:
            del self._places[id]

    def take_out(self, slots: Ints) -> list[BasketRecord]:
        """Remove baskets that are in the store, while none is staged."""
        records = list(map(self.record, self.ids_in(slots), slots.tolist()))
        self._edited = dict.fromkeys(slots.tolist())
        self._forget(slots)
        return records

    def is_committed(self, low: int, high: int) -> bool:
        return not (self._new or self._edited) and (low, high) == (
            self._store.low,
            self._store.high,
        )

    def commit(self, low: int, high: int) -> None:
        """Bring the store up to date, with these bounds."""
        edited, new, self._edited, self._new = self._edited, self._new, {}, []
        if edited:
            slots, items = np.fromiter(edited, np.int32), list(edited.values())
            is_held = np.fromiter(map(bool, items), np.bool_)
            self._store.edit(slots[~is_held], slots[is_held], self._encode([*filter(None, items)]))
        self._forget(self._store.move(low, high))

        items = new[_ITEMS::_N_FIELDS]
        ids, keys, times = (new[field::_N_FIELDS] for field in (_ID, _KEY, _TIME))
        if not all(items):
            items, ids, keys, times = (
                [*compress(each, items)] for each in (items, ids, keys, times)
            )
        if items:
            keys_and_times = (np.fromiter(each, np.int64, len(items)) for each in (keys, times))
            slots = self._store.add(self._encode(items), *keys_and_times)
            if self._places:
                self.name(slots, ids)

    @property
    def ids(self) -> KeysView[BasketId | None]:
        return self._places.keys()

    def name(self, slots: Ints, ids: Sequence[BasketId | None]) -> None:
        """Note the ids of baskets that have just reached the store, while none is staged.

        A slot of -1 means that one has expired already.
        """
        places, is_held = self._places, slots >= 0
        places.update(zip(ids, slots.tolist(), strict=True))
        places.pop(None, None)
        for at in np.flatnonzero(~is_held).tolist():
            if places.get(ids[at]) == -1:  # or its id has passed to a newer one
                del places[ids[at]]
        if places:
            self._id_in = with_room(self._id_in, int(slots.max(initial=-1)) + 1, None)
            self._id_in[slots[is_held]] = np.array(ids, object)[is_held]

    def ids_in(self, slots: Ints) -> list[BasketId | None]:
        if not self._places:
            return [None] * len(slots)
        self._id_in = with_room(self._id_in, len(self._store.keys), None)
        return self._id_in[slots].tolist()  # type: ignore[no-any-return]

    def _unname(self, place: int) -> None:
        """A newer basket is taking this one's id."""
        if place < 0:
            self._new[~place + _ID] = None
        else:
            self._id_in[place] = None
            self._store.touch(np.array([place], np.int32))

    def _forget(self, slots: Ints) -> None:
        if len(self._id_in):
            places, slots = self._places, slots[slots < len(self._id_in)]
            for id, slot in zip(self._id_in[slots].tolist(), slots.tolist(), strict=True):
                if places.get(id) == slot:
                    del places[id]
            self._id_in[slots] = None

    def _encode(self, baskets: Sequence[Any]) -> Rows:
        rows = self._store.dictionary.encode(b"".join(baskets), len(baskets))
        assert rows is not None, "each was checked when it was packed"
        return rows
