"""The operator for windows that go by arrival."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import cast

import numpy as np
from msgspec.structs import replace

from ruletide.model.arrays import Bools, Longs, offsets_of
from ruletide.model.event import Op
from ruletide.model.times import FOREVER, NEVER
from ruletide.model.window_bounds import WindowBounds
from ruletide.windows.basket_lines import BasketLines, Content
from ruletide.windows.id_index import Name
from ruletide.windows.operator import WindowOperator
from ruletide.windows.recent import WindowExtent
from ruletide.windows.window import Tumbling, Window


class CountOperator(WindowOperator):
    """Keeps a count window. A basket's key is its position in the stream, from 0.

    A basket that sold nothing takes no place: it shares the key of the next. The newest basket is
    *open* if a line started it and no boundary has fired since. If it is then emptied it gives its
    place back, so the basket that it pushed out is only set aside until then.
    """

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._size, self._step = cast(int | None, window.size), cast(int | None, window.step)
        self._position = self._low = 0
        self._capacity = self._size or FOREVER
        self._due = (self._size or self._step) if self._step else FOREVER
        self._is_open = False
        is_short = self._capacity < self.recent_sales.capacity
        self.drops_recent_sales = is_short or isinstance(window, Tumbling)

    def current_window(self) -> tuple[WindowBounds, int, int]:
        partial = self._position - self._low < (self._size or 0)
        bounds = WindowBounds(self.n_emitted + 1, partial, places=(self._low, self._position))
        return bounds, self._low, self._high

    def fast_path_length(self, readings: Longs) -> int:
        return min(len(readings), self._due - self._position)

    def can_join(self, readings: Longs, firsts: Longs) -> Bools:
        n_started = np.cumsum(firsts == np.arange(len(firsts)))
        ages: Longs = n_started - n_started[firsts]
        return ages < self._capacity

    def _extent(self, low: int, high: int) -> WindowExtent:
        return WindowExtent(low, self._position, 0, self._position)

    def _window_before(self, extent: WindowExtent) -> tuple[int, int]:
        size, step = cast(int, self._size), cast(int, self._step)
        low = (extent.low - size) // step * step
        return low, low + size

    def _assign_keys(self, times: Longs, readings: Longs, is_counted: Bools | None) -> Longs:
        n_before = np.arange(len(times) + 1) if is_counted is None else offsets_of(is_counted)
        keys = n_before[:-1] + self._position
        if n_counted := n_before.item(-1):
            self._advance(n_counted)
            self._close_newest()
        return keys

    def _dump_position(self) -> dict[str, int]:
        position = {"n_places": self._position, "waiting": int(self._position == self._due)}
        return position | ({"n_set_aside": self._n_set_aside} if self._is_open else {})

    def _restore_position(self, position: Mapping[str, int], old: Window) -> bool:
        self._advance(position["n_places"])
        if self._step:
            n_fired = max(0, (self._position - position["waiting"] - self._due) // self._step + 1)
            self._due += n_fired * self._step
            if isinstance(self.window, Tumbling):
                self._low = n_fired * self._step
        if "n_set_aside" in position and old == self.window:
            self._is_open, self._n_set_aside = True, position["n_set_aside"]
        return self._low >= position["low"]

    def _key_of_unsold(self, key: int) -> int:
        return self._position

    def _open_basket(
        self, content: Content, name: Name | None, time: int, op: Op, key: int
    ) -> None:
        if self._position == self._due:
            self.guard.run(self._fire_pending)
        # No call comes between staging the basket and counting it, so Ctrl-C can't either.
        self.staging.add(content, name, self._position, time)
        self._position += 1
        n_pushed_out = 0
        if self._position - self._low > self._capacity:
            self._low += 1
            n_pushed_out = 1
        if op != "sale":  # more of its lines may follow, so a boundary waits for the next basket
            self._is_open, self._n_set_aside = True, n_pushed_out
        elif self._position == self._due:
            self.guard.run(self._fire_pending)
        elif self._is_open:
            self._close_newest()

    def _start_counting(self, name: Name, handle: int, lines: BasketLines, op: Op) -> None:
        if lines.keeps_place:
            self.staging.edit(name, replace(lines, keeps_place=False))
        else:
            time = self.staging.time_at(handle)
            self.staging.edit(name, None)
            self._open_basket(lines, name, time, op, NEVER)

    def _stop_counting(self, name: Name, handle: int, lines: BasketLines) -> None:
        if self._is_open and self.staging.key_at(handle) == self._position - 1:
            self.guard.run(partial(self._give_place_back, name, lines))
        else:
            self.staging.edit(name, replace(lines, keeps_place=True))

    def _give_place_back(self, name: Name, lines: BasketLines) -> None:
        self.staging.edit(name, lines)
        if self._n_set_aside:
            self.commit()
            self.staging.bring_back(self.store.timeline.between(self._low - 1, self._low))
        self._position, self._low = self._position - 1, self._low - self._n_set_aside
        self._close_newest()

    def _close_newest(self) -> None:
        self._is_open, self._n_set_aside = False, 0

    def _write_staged(self) -> None:
        super()._write_staged()
        if self._n_set_aside:
            slots = self.store.timeline.between(self._low - 1, self._low)
            if len(slots := slots[self.store.counted.holds(slots)]):
                self.staging.set_aside(slots)

    def _advance(self, n_baskets: int) -> None:
        self._position += n_baskets
        self._low = max(self._low, self._position - self._capacity)

    def _fire_pending(self) -> None:
        if self._step and self._position == self._due:
            self._close_newest()
            self.commit()
            self._emit(self.current_window()[0])
            self._due += self._step
            is_tumbling = isinstance(self.window, Tumbling)
            # A sliding window on demand overlaps this one for a while yet.
            self.past.note_closed(self._low, self._position, keeps_previous=not is_tumbling)
            if is_tumbling:
                self._low = self._position
