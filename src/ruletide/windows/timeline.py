"""The order of a window's slots."""

from __future__ import annotations

import numpy as np

from ruletide.model.arrays import Bools, Ints, Longs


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
