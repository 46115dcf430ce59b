"""Windows that go by arrival. A basket's key is its place in the stream."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.model.bounds import WindowBounds
from ruletide.model.event import BasketId, Op
from ruletide.windows.operator import OnBoundary, OnStray, WindowOperator
from ruletide.windows.times import FOREVER
from ruletide.windows.window import Tumbling, Window


class CountOperator(WindowOperator):
    def __init__(self, window: Window, on_boundary: OnBoundary, on_stray: OnStray) -> None:
        super().__init__(window, on_boundary, on_stray)
        self._size, self._step = cast(int | None, window.size), cast(int | None, window.step)
        self._n_places = self._low = 0
        self._most = self._size or FOREVER
        self._due = (self._size or self._step) if self._step else FOREVER

    def now(self) -> tuple[WindowBounds, int, int]:
        partial = self._n_places - self._low < (self._size or 0)
        extent = WindowBounds(self.n_emitted + 1, partial, places=(self._low, self._n_places))
        return extent, self._low, self._high

    def room(self, readings: Longs) -> int:
        return min(len(readings), self._due - self._n_places)

    def _take_places(self, times: Longs, readings: Longs) -> Longs:
        self._advance(len(times))
        return np.arange(self._n_places - len(times), self._n_places)

    def _position(self) -> dict[str, int]:
        return {"n_places": self._n_places, "waiting": int(self._n_places == self._due)}

    def _resume_at(self, position: Mapping[str, int], old: Window) -> bool:
        self._advance(position["n_places"])
        if self._step:
            n_fired = max(0, (self._n_places - position["waiting"] - self._due) // self._step + 1)
            self._due += n_fired * self._step
            if isinstance(self.window, Tumbling):
                self._low = n_fired * self._step
        return self._low >= position["low"]

    def _start(self, items: bytes | None, id: BasketId | None, time: int, op: Op, key: int) -> None:
        if self._n_places == self._due:
            self.shield.run(self._fire_passed)
        # With no call between taking the basket and counting it, Ctrl-C can't come between either.
        self.staging.add(items, id, self._n_places, time)
        self._n_places += 1
        if self._n_places - self._low > self._most:
            self._low += 1
        # After an append, more of its lines may follow: the boundary waits for the next basket.
        if self._n_places == self._due and op == "sale":
            self.shield.run(self._fire_passed)

    def _advance(self, n_places: int) -> None:
        self._n_places += n_places
        self._low = max(self._low, self._n_places - self._most)

    def _fire_passed(self) -> None:
        if self._step and self._n_places == self._due:
            self.commit()
            self._emit(self.now()[0])
            self._due += self._step
            if isinstance(self.window, Tumbling):
                self._low = self._n_places
