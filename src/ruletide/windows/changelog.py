"""Following the baskets that come into a window and go from it."""

from __future__ import annotations

import numpy as np

from ruletide.model.arrays import Ints, Rows, with_room
from ruletide.protocols.view import Delta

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


class NetChange:
    """The baskets that one window has and an older one hadn't, and the reverse.

    A basket that came and went in between is in neither. One that was edited is in both.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._came = np.zeros(0, np.bool_)
        self._went: list[Rows] = []

    def note(self, delta: Delta) -> None:
        self._came = with_room(self._came, int(delta.slots.max()) + 1)
        if delta.sign < 0:
            old = np.flatnonzero(~self._came[delta.slots])
            self._went += [delta.baskets.take(old)] if len(old) else []
        self._came[delta.slots] = delta.sign > 0

    @property
    def came(self) -> Ints:
        """Their slots."""
        return np.flatnonzero(self._came).astype(np.int32)

    @property
    def went(self) -> Rows:
        self._went = [Rows.concatenate(self._went)]
        return self._went[0]
