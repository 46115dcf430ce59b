"""The operator for windows whose size is a number of baskets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.model.bounds import WindowBounds
from ruletide.model.event import BasketId, Op
from ruletide.windows.operator import WindowOperator
from ruletide.windows.times import FOREVER
from ruletide.windows.window import Tumbling, Window


class CountOperator(WindowOperator):
    """Keeps a count window. A basket's key is its position in the stream, from 0."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._size, self._step = cast(int | None, window.size), cast(int | None, window.step)
        self._position = self._low = 0
        self._capacity = self._size or FOREVER
        self._due = (self._size or self._step) if self._step else FOREVER

    def current_window(self) -> tuple[WindowBounds, int, int]:
        partial = self._position - self._low < (self._size or 0)
        bounds = WindowBounds(self.n_emitted + 1, partial, places=(self._low, self._position))
        return bounds, self._low, self._high

    def fast_path_length(self, readings: Longs) -> int:
        return min(len(readings), self._due - self._position)

    def _assign_keys(self, times: Longs, readings: Longs) -> Longs:
        self._advance(len(times))
        return np.arange(self._position - len(times), self._position)

    def _dump_position(self) -> dict[str, int]:
        return {"n_places": self._position, "waiting": int(self._position == self._due)}

    def _restore_position(self, position: Mapping[str, int], old: Window) -> bool:
        self._advance(position["n_places"])
        if self._step:
            n_fired = max(0, (self._position - position["waiting"] - self._due) // self._step + 1)
            self._due += n_fired * self._step
            if isinstance(self.window, Tumbling):
                self._low = n_fired * self._step
        return self._low >= position["low"]

    def _open_basket(
        self, items: bytes | None, id: BasketId | None, time: int, op: Op, key: int
    ) -> None:
        if self._position == self._due:
            self.guard.run(self._fire_pending)
        # No call comes between staging the basket and counting it, so Ctrl-C can't either.
        self.staging.add(items, id, self._position, time)
        self._position += 1
        if self._position - self._low > self._capacity:
            self._low += 1
        # After an append, more of its lines may follow: the boundary waits for the next basket.
        if self._position == self._due and op == "sale":
            self.guard.run(self._fire_pending)

    def _advance(self, n_baskets: int) -> None:
        self._position += n_baskets
        self._low = max(self._low, self._position - self._capacity)

    def _fire_pending(self) -> None:
        if self._step and self._position == self._due:
            self.commit()
            self._emit(self.current_window()[0])
            self._due += self._step
            if isinstance(self.window, Tumbling):
                self._low = self._position
