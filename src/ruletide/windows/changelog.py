"""Three ways to follow the baskets that enter and leave a window."""

from __future__ import annotations

import numpy as np

from ruletide.hooks.algorithm import Delta
from ruletide.model.arrays import Bools, Ints, Rows, with_capacity

#: What a delta costs beyond its items, counted in items.
_DELTA_OVERHEAD_ITEMS = 100


class LogCursor:
    """Buffers deltas for a stateful algorithm, until reading the whole window would be quicker."""

    def __init__(self) -> None:
        self._deltas: list[Delta] | None = []
        self._n_cells = 0

    def note(self, delta: Delta, window_cells: int) -> None:
        self._n_cells += len(delta.baskets.values) + len(delta.slots) + _DELTA_OVERHEAD_ITEMS
        if self._n_cells > window_cells + 1000 * _DELTA_OVERHEAD_ITEMS:
            self._deltas = None
        if self._deltas is not None:
            self._deltas.append(delta)

    def read(self) -> list[Delta] | None:
        """Return the deltas since the last call, or None if there were too many to keep."""
        deltas, self._deltas, self._n_cells = self._deltas, [], 0
        return deltas


class DirtySlots:
    """Collects the slots whose baskets were added, edited or voided, such as for a checkpoint."""

    def __init__(self) -> None:
        self._slots = [np.empty(0, np.int32)]
        self.n_noted = 0  #: since the last `take`, repeats included

    def note(self, slots: Ints) -> None:
        self._slots.append(slots)
        self.n_noted += len(slots)

    def take(self) -> Ints:
        """Return the distinct slots that were noted since the last call."""
        slots, self._slots = np.concatenate(self._slots), [np.empty(0, np.int32)]
        self.n_noted = 0
        _, first = np.unique(slots, return_index=True)
        return slots[np.sort(first)]  # in arrival order, which is close to key order


class NetChange:
    """The baskets that were added to a window since `reset`, and those that were removed.

    A basket that was added and then removed is in neither. One that was edited is in both.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._is_added = np.zeros(0, np.bool_)
        self.removed_parts: list[Rows] = []

    def restore(self, added: Ints, removed_parts: list[Rows]) -> None:
        self.reset()
        self._reserve(added)
        self._is_added[added], self.removed_parts = True, removed_parts

    def note(self, delta: Delta) -> None:
        self._reserve(delta.slots)
        if delta.sign < 0 and len(old := np.flatnonzero(~self._is_added[delta.slots])):
            self.removed_parts.append(delta.baskets.take(old))
        self._is_added[delta.slots] = delta.sign > 0

    def was_added(self, slots: Ints) -> Bools:
        self._reserve(slots)
        return self._is_added[slots]

    def _reserve(self, slots: Ints) -> None:
        self._is_added = with_capacity(self._is_added, int(slots.max(initial=-1)) + 1)

    @property
    def added(self) -> Ints:
        """The slots of the added baskets."""
        return np.flatnonzero(self._is_added).astype(np.int32)

    @property
    def removed(self) -> Rows:
        """The items of the removed baskets."""
        return Rows.concatenate(self.removed_parts)
