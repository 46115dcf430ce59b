"""Baskets by name, and the changes that wait to reach the store in one batch."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from ruletide.model.arrays import Ints
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.event_table import DEFAULT_RULES, BasketRules
from ruletide.windows.basket_columns import BasketColumns, columns_of
from ruletide.windows.basket_lines import (
    BasketLines,
    Content,
    lines_of,
    pack_lines,
    unpack_lines,
)
from ruletide.windows.basket_records import BasketRecord
from ruletide.windows.basket_store import BasketStore
from ruletide.windows.id_index import FormerId, IdIndex, Name, id_of

#: New baskets' fields are appended to one flat list, which is much quicker than an object for each.
_CONTENT, _NAME, _KEY, _TIME, _N_FIELDS = range(5)


class Staging:
    """Finds baskets by name, and buffers new and edited baskets until `commit`.

    A basket's *handle* is its slot in the store, or for a new basket `~index` of its first field in
    `_new`. A content of None marks a voided basket.
    """

    def __init__(self, store: BasketStore) -> None:
        self._store = store
        self._new: list[Any] = []
        self._edited: dict[int, Content | None] = {}  # by slot
        self.index = IdIndex()

    def find(self, name: Name, low: int) -> int | None:
        """Return a basket's handle, or None if there is none or its key is below `low`."""
        handle = self.index.handles.get(name)
        return None if handle is None or self.key_at(handle) < low else handle

    def key_at(self, handle: int) -> int:
        return self._new[~handle + _KEY] if handle < 0 else self._store.keys.item(handle)

    def time_at(self, handle: int) -> int:
        return self._new[~handle + _TIME] if handle < 0 else self._store.times.item(handle)

    def lines_at(self, handle: int, rules: BasketRules = DEFAULT_RULES) -> BasketLines:
        if content := self._new[~handle + _CONTENT] if handle < 0 else self._edited.get(handle):
            return lines_of(content, rules)
        if details := self._store.details.get(handle):
            return unpack_lines(details)
        rows, amounts, quantities, customers, *_ = self._store.basket_in(handle)
        return BasketLines.of(
            self._store.dictionary.labels(rows.values),
            None if amounts is None else amounts.tolist(),
            None if customers is None else customers.item(),
            None if quantities is None else quantities.tolist(),
            rules,
        )

    def record(self, name: Name | None, handle: int) -> BasketRecord:
        sold = self.lines_at(handle).sold
        return BasketRecord(id_of(name), self.key_at(handle), self.time_at(handle), sold)

    def add(self, content: Content, name: Name | None, key: int, time: int) -> None:
        if name is not None:
            handles = self.index.handles
            if name in handles:  # a newer basket is reusing it
                self.rename(name, None)
            if type(name) is FormerId:
                self.index.note_former(name)
            handles[name] = ~len(self._new)
        self._new += content, name, key, time  # with no call, so Ctrl-C can't come in between

    def extend(self, handle: int, content: Content) -> bool:
        """Append bare items to a new basket of bare items. Return False for any other case.

        That is the commonest append, and needs no sums: repeats are counted when it is stored.
        """
        if handle >= 0 or type(content) is not bytes:
            return False
        if type(held := self._new[~handle + _CONTENT]) is not bytes:
            return False
        self._new[~handle + _CONTENT] = pack(unpack(held) + unpack(content))
        return True

    def edit(self, name: Name, content: Content | None) -> None:
        """Replace what a basket holds. None voids the basket, and frees its name."""
        handle = self.index.handles[name]
        if handle < 0:
            self._new[~handle + _CONTENT] = content
        else:
            self._edited[handle] = content
        if content is None:
            self.index.drop(name)

    def rename(self, name: Name, new: Name | None) -> None:
        """Give a basket another name, or none. Any other basket with that name loses it."""
        if new is not None and new in self.index.handles:
            self.rename(new, None)
        handle = self.index.rename(name, new)
        if handle < 0:
            self._new[~handle + _NAME] = new
        else:
            self._store.mark_dirty(np.array([handle], np.int32))

    def take_out(self, slots: Ints) -> list[tuple[BasketLines, Name | None, int]]:
        """Remove stored baskets, and return their lines, names and keys. Nothing may be staged."""
        lines, keys = map(self.lines_at, slots.tolist()), self._store.keys[slots].tolist()
        taken = list(zip(lines, self.index.names_in(slots), keys, strict=True))
        self._edited = dict.fromkeys(slots.tolist())
        self.index.forget(slots)
        return taken

    def set_aside(self, slots: Ints) -> None:
        """Stop counting baskets in the store, but keep all of them until `bring_back`."""
        lines = [*map(self.lines_at, slots.tolist())]
        baskets = self._encode(lines, self.index.names_in(slots))._replace(
            is_counted=np.zeros(len(lines), np.bool_),
            details=dict(enumerate(map(pack_lines, lines))),
        )
        self._store.swap(slots, baskets)

    def bring_back(self, slots: Ints) -> None:
        """Count again those of the slots that were set aside. Nothing may be staged."""
        slots = slots[[slot in self._store.details for slot in slots.tolist()]]
        lines = [*map(self.lines_at, slots.tolist())]
        self._store.swap(slots, self._encode(lines, self.index.names_in(slots)))

    def is_committed(self, low: int, high: int) -> bool:
        store = self._store
        return not (self._new or self._edited) and (low, high) == (store.low, store.high)

    def commit(self, low: int, high: int) -> None:
        """Write the staged changes to the store, and move its bounds to `[low, high)`."""
        edited, new, self._edited, self._new = self._edited, self._new, {}, []
        if edited:
            slots, contents = np.fromiter(edited, np.int32), [*filter(None, edited.values())]
            is_held = np.fromiter(map(bool, edited.values()), np.bool_)
            baskets = self._encode(contents, self.index.names_in(slots[is_held]))
            self._store.edit(slots[~is_held], slots[is_held], baskets)
        self.index.forget(self._store.move(low, high))

        fields = [new[field::_N_FIELDS] for field in range(_N_FIELDS)]
        if not all(fields[_CONTENT]):
            fields = [[*compress(each, fields[_CONTENT])] for each in fields]
        contents, names, keys, times = fields
        if contents:
            keys_and_times = (np.fromiter(each, np.int64, len(contents)) for each in (keys, times))
            slots = self._store.add(
                self._encode(contents, names if self.index.handles else ()), *keys_and_times
            )
            if self.index.handles:
                self.index.register(slots, names)

    def _encode(self, contents: Sequence[Content], names: Sequence[Name | None]) -> BasketColumns:
        return columns_of(contents, self._store.dictionary, names)
