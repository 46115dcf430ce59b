"""Baskets by id, and the changes to them that are waiting to reach the store in one batch."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
import numpy as np

from ruletide.model.arrays import Ints, Rows, with_room
from ruletide.model.event import BasketId, Item
from ruletide.model.packing import unpack
from ruletide.windows.store import Store


class Basket(msgspec.Struct, gc=False):
    items: bytes | None  # packed; None if it is voided, or unchanged in the store
    id: BasketId | None
    key: int
    time: int
    slot: int = -1


class Staging:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._new: list[Basket] = []
        self._edited: dict[int, Basket] = {}
        self._by_id: dict[BasketId | None, Basket | int] = {}  # a slot, unless it is staged
        self._id_in = np.empty(0, object)  # for each slot

    def find(self, id: BasketId, low: int) -> Basket | None:
        found = self._by_id.get(id)
        if isinstance(found, int):
            store = self._store
            found = Basket(None, id, store.keys.item(found), store.times.item(found), found)
        return found if found is not None and found.key >= low else None

    def items_of(self, basket: Basket) -> list[Item]:
        if basket.items is not None:
            return unpack(basket.items)
        return self._store.dictionary.labels(self._store.items_in(basket.slot))

    def add(self, basket: Basket) -> None:
        if basket.id is not None:
            self._by_id[basket.id] = basket
        self._new += (basket,)  # not a call, at which Ctrl-C could come

    def edit(self, basket: Basket, items: bytes | None) -> None:
        """Give a basket other items; None voids it, and frees its id."""
        basket.items, self._by_id[basket.id] = items, basket
        if basket.slot >= 0:
            self._edited[basket.slot] = basket
        if items is None:
            del self._by_id[basket.id]

    def commit(self, low: int, high: int) -> None:
        """Bring the store up to date, with these bounds."""
        store, by_id = self._store, self._by_id
        if self._edited:
            edited, self._edited = list(self._edited.values()), {}
            changed = [basket for basket in edited if basket.items is not None]
            slots = [basket.slot for basket in changed]
            voided = [basket.slot for basket in edited if basket.items is None]
            store.edit(np.array(voided, np.int32), np.array(slots, np.int32), self._encode(changed))
            self._settle(changed, slots)
        elif not self._new and (low, high) == (store.low, store.high):
            return

        gone = store.move(low, high)
        if len(self._id_in):
            gone = gone[gone < len(self._id_in)]
            for id, slot in zip(self._id_in[gone].tolist(), gone.tolist(), strict=True):
                if by_id.get(id) == slot:
                    del by_id[id]
            self._id_in[gone] = None

        new, self._new = [basket for basket in self._new if basket.items is not None], []
        if new:
            keys = np.array([basket.key for basket in new], np.int64)
            times = np.array([basket.time for basket in new], np.int64)
            placed = store.add(self._encode(new), keys, times)
            if by_id:
                self._settle(new, placed.tolist())
                self._label(placed, [basket.id for basket in new])

    def are_new(self, ids: Sequence[BasketId | None]) -> bool:
        """Whether no two are the same, and none is known."""
        distinct = set(ids)
        n_named = len(ids) - (ids.count(None) if None in distinct else 0)
        distinct.discard(None)
        return len(distinct) == n_named and self._by_id.keys().isdisjoint(distinct)

    def name(self, slots: Ints, ids: Sequence[BasketId | None]) -> None:
        """Give new ids to baskets that went straight to the store. A slot of -1 is passed over."""
        named = zip(ids, slots.tolist(), strict=True)
        self._by_id.update(named if slots.min(initial=0) >= 0 else (n for n in named if n[1] >= 0))
        self._by_id.pop(None, None)
        if self._by_id:
            self._label(slots, ids)

    def ids_in(self, slots: Ints) -> list[BasketId | None]:
        if not self._by_id:
            return [None] * len(slots)
        self._id_in = with_room(self._id_in, len(self._store.keys), None)
        return self._id_in[slots].tolist()  # type: ignore[no-any-return]

    def _label(self, slots: Ints, ids: Sequence[BasketId | None]) -> None:
        self._id_in = with_room(self._id_in, int(slots.max(initial=-1)) + 1, None)
        self._id_in[slots[slots >= 0]] = np.array(ids, object)[slots >= 0]

    def _settle(self, baskets: Sequence[Basket], slots: Sequence[int]) -> None:
        by_id = self._by_id
        for basket, slot in zip(baskets, slots, strict=True):
            if by_id.get(basket.id) is basket:  # or its id has passed to a newer one
                if slot < 0:
                    del by_id[basket.id]
                else:
                    by_id[basket.id] = slot

    def _encode(self, baskets: Sequence[Basket]) -> Rows:
        packed = b"".join([basket.items for basket in baskets])  # type: ignore[misc]
        rows = self._store.dictionary.encode(packed, len(baskets))
        assert rows is not None, "each was checked when it was packed"
        return rows
