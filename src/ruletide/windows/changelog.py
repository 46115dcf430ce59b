"""Following the baskets that come into a window and go from it."""

from __future__ import annotations

import numpy as np

from ruletide.hooks.view import Delta
from ruletide.model.arrays import Bools, Ints, Rows, with_room

#: What a delta costs beyond its items, counted in items.
_OVERHEAD = 100


class LogCursor:
    """Keeps the deltas since it was last read, until starting afresh would be quicker."""

    def __init__(self) -> None:
        self._deltas: list[Delta] | None = []
        self._n_cells = 0

    def note(self, delta: Delta, window_cells: int) -> None:
        self._n_cells += len(delta.baskets.values) + len(delta.slots) + _OVERHEAD
        if self._n_cells > window_cells + 1000 * _OVERHEAD:
            self._deltas = None
        if self._deltas is not None:
            self._deltas.append(delta)

    def read(self) -> list[Delta] | None:
        deltas, self._deltas, self._n_cells = self._deltas, [], 0
        return deltas


class DirtySlots:
    """The slots whose baskets have come, changed or been voided."""

    def __init__(self) -> None:
        self._slots = [np.empty(0, np.int32)]

    def note(self, slots: Ints) -> None:
        self._slots.append(slots)

    def take(self) -> Ints:
        slots, self._slots = np.concatenate(self._slots), [np.empty(0, np.int32)]
        _, first = np.unique(slots, return_index=True)
        return slots[np.sort(first)]  # in the order they came, which is about that of their keys


class NetChange:
    """The baskets that one window has and an older one hadn't, and the reverse.

    A basket that came and went in between is in neither. One that was edited is in both.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._came = np.zeros(0, np.bool_)
        self.went_parts: list[Rows] = []

    def resume(self, came: Ints, went_parts: list[Rows]) -> None:
        self.reset()
        self._reserve(came)
        self._came[came], self.went_parts = True, went_parts

    def note(self, delta: Delta) -> None:
        self._reserve(delta.slots)
        if delta.sign < 0 and len(old := np.flatnonzero(~self._came[delta.slots])):
            self.went_parts.append(delta.baskets.take(old))
        self._came[delta.slots] = delta.sign > 0

    def has_come(self, slots: Ints) -> Bools:
        self._reserve(slots)
        return self._came[slots]

    def _reserve(self, slots: Ints) -> None:
        self._came = with_room(self._came, int(slots.max(initial=-1)) + 1)

    @property
    def came(self) -> Ints:
        """Their slots."""
        return np.flatnonzero(self._came).astype(np.int32)

    @property
    def went(self) -> Rows:
        return Rows.concatenate(self.went_parts)
