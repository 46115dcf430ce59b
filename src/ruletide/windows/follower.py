"""Follows the window on demand, for something that keeps its own copy of the baskets."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.ragged_rows import take
from ruletide.model.arrays import Ints, Longs, positions_of, with_capacity
from ruletide.model.baskets import Baskets
from ruletide.model.times import FOREVER, NEVER
from ruletide.windows.basket_copy import BasketCopy
from ruletide.windows.operator import WindowOperator

_ABSENT = -1


class WindowChange(NamedTuple):
    """The baskets that left a window and those that entered. One that was edited did both.

    Each basket that enters gets the next serial number, and `removed` has those of earlier ones.
    """

    removed: Longs
    added: Baskets
    first_serial: int


class WindowFollower:
    """Reports how the window has changed. Make it and call it under the processor's lock."""

    def __init__(self, operator: WindowOperator) -> None:
        self._operator, self._dirty = operator, operator.store.follow_dirty_slots()
        self._serials = np.empty(0, np.int64)  # for each slot
        self._keys = np.empty(0, np.int64)
        self._low = self._high = NEVER
        self._n_serials = 0

    def copy(self) -> Callable[[], Baskets]:
        """Copy the whole window, once and first. What it returns needs no lock."""
        self._operator.commit()
        self._dirty.take()
        _, self._low, self._high = self._operator.current_window()
        copy = self._enter(self._operator.store.timeline.between(self._low, self._high), True)
        return lambda: _as_baskets(copy)

    def read(self, max_baskets: int = FOREVER) -> WindowChange | None:
        """Return the change since the last call, or None if there was none.

        Raises `OverflowError`, and leaves the change unread, if it is of over `max_baskets`.
        """
        self._operator.commit()
        _, low, high = self._operator.current_window()
        if not self._dirty.n_noted and (low, high) == (self._low, self._high):
            return None
        store = self._operator.store
        below = store.timeline.between(low, min(self._low, high))
        above = store.timeline.between(max(self._high, low), high)
        slots = [below, above]
        if low > self._low or high < self._high:
            is_outside = (self._keys < low) | (self._keys >= high)
            slots.append(np.flatnonzero(is_outside & (self._serials != _ABSENT)).astype(np.int32))
        if self._dirty.n_noted + sum(map(len, slots)) > max_baskets:
            raise OverflowError
        changed = np.unique(np.concatenate([*slots, self._dirty.take()]))
        self._low, self._high = low, high

        known = changed[changed < len(self._serials)]
        removed, first_serial = self._serials[known], self._n_serials
        removed, self._serials[known] = removed[removed != _ABSENT], _ABSENT
        keys = store.keys[changed]
        order = np.argsort(keys, kind="stable")
        copy = self._enter(changed[order[((low <= keys) & (keys < high))[order]]], False)
        if not (len(removed) or len(copy.keys)):
            return None
        return WindowChange(removed, _as_baskets(copy), first_serial)

    def _enter(self, slots: Ints, detached: bool) -> BasketCopy:
        """Number and copy the baskets in some slots, which are in the order of their keys."""
        slots, copy = self._operator.store.copy_slots(slots, detached)
        size = int(slots.max(initial=-1)) + 1
        self._serials = with_capacity(self._serials, size, _ABSENT)
        self._keys = with_capacity(self._keys, size)
        self._serials[slots] = self._n_serials + np.arange(len(slots))
        self._keys[slots] = copy.keys
        self._n_serials += len(slots)
        return copy


def _as_baskets(copy: BasketCopy) -> Baskets:
    """Return the baskets with labels of their own, since a store's ids are used again."""
    (offsets, ids), amounts, customers = copy.columns(0, len(copy.keys))
    is_used = np.zeros(copy.dictionary.capacity, np.bool_)
    is_used[ids] = True
    used = np.flatnonzero(is_used).astype(np.int32)
    codes = take(positions_of(used, len(is_used)), ids)
    labels = copy.dictionary.labels(used)
    return Baskets(labels, offsets, codes, amounts=amounts, customers=customers)
