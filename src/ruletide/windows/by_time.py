"""Windows that go by event time. A basket's key is its time.

    low                 high   due
     |-------counted------|-----|-->      the boundary at `high` fires when the clock reaches
     late before this      waiting        `due`, which is `grace` later

The clock is the newest time on any event so far.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import cast

import numpy as np

from ruletide.model.arrays import Bools, Longs, Rows
from ruletide.model.errors import Rejected
from ruletide.model.event import BasketId, Op
from ruletide.model.extent import Extent
from ruletide.windows.calendar import Calendar, go_back
from ruletide.windows.ledger import Ledger
from ruletide.windows.staging import Basket
from ruletide.windows.times import FOREVER, NEVER, Span, moment_of, now
from ruletide.windows.window import Window


class _TimeLedger(Ledger):
    def __init__(self, window: Window, on_boundary: Callable[[Extent], None]) -> None:
        super().__init__(window, on_boundary)
        self._size = cast(Span | None, window.size)
        self._clock = NEVER
        self._earliest = FOREVER  # of any basket so far
        self._late_before = NEVER

    def admit(self, baskets: Rows, times: Longs) -> None:
        self._see(int(times.max()))
        self._earliest = min(self._earliest, int(times.min()))
        self.commit()
        self.store.add(baskets, times, times)

    def _start(self, items: bytes | None, id: BasketId | None, time: int, op: Op) -> None:
        if time == NEVER:
            time = now()
            self._see(time)
        if time < self._late_before:
            raise Rejected(
                "late",
                f"it is late: its time is {self._moment(time)}, and the stream has reached "
                f"{self._moment(self._clock)}, so no window that is left would hold it",
            )
        if time < self._earliest:
            self._earliest = time
        self._staging.add(Basket(items, id, time, time))

    def _moment(self, instant: int) -> datetime | None:
        return None if instant == NEVER else moment_of(instant, self.window.zone)

    def _extent(self, start: int, end: int, is_open: bool = False) -> Extent:
        partial = self._size is not None and (is_open or start < self._earliest)
        return Extent(self.n_emitted + 1, partial, self._moment(start), self._moment(end))


class SteppedLedger(_TimeLedger):
    """With boundaries."""

    def __init__(self, window: Window, on_boundary: Callable[[Extent], None]) -> None:
        super().__init__(window, on_boundary)
        self._calendar = Calendar(self._size, cast(Span, window.step), window.origin, window.zone)
        self._due = NEVER

    def now(self) -> tuple[Extent, int, int]:
        if self._clock == NEVER:
            return self._extent(NEVER, NEVER), self._low, self._high
        index = self._calendar.first_after(self._clock)
        start, end = self._calendar.start(index), self._calendar.end(index)
        return self._extent(start, end, is_open=True), start, end

    def room(self, times: Longs) -> int:
        return _count_until((times < self._late_before) | (times >= self._due))

    def _see(self, time: int) -> None:
        if time > self._clock:
            if self._clock == NEVER:
                self._turn_to(self._calendar.first_after(time - self.window.grace))
            self._clock = time
            if time >= self._due:
                self._fire_until(time - self.window.grace)

    def _fire_passed(self) -> None:
        self._fire_until(self._clock)

    def _fire_until(self, limit: int) -> None:
        while self._high <= limit:
            self.commit()
            if self._earliest < self._high:
                self._emit(self._extent(self._low, self._high))
            skip_to = self._high
            if not self.store.counted.n_baskets:  # nor will any be, until the next basket's time
                waiting = self.store.timeline.first_from(self._high)
                unseen = self._earliest if self._earliest >= self._high else FOREVER
                skip_to = min(limit, unseen, FOREVER if waiting is None else waiting)
            self._turn_to(self._calendar.first_after(skip_to))

    def _turn_to(self, index: int) -> None:
        self._low, self._high = self._calendar.start(index), self._calendar.end(index)
        self._due = self._high + self.window.grace
        # Where the step is longer than the size, a basket between two windows has missed nothing.
        self._late_before = min(self._low, self._calendar.end(index - 1))


class TrailingLedger(_TimeLedger):
    """With no boundaries: it holds `(clock - size, clock]`."""

    def now(self) -> tuple[Extent, int, int]:
        return self._extent(max(self._low - 1, NEVER), self._clock), self._low, self._high

    def room(self, times: Longs) -> int:
        newest = max(self._clock, int(times.max()))
        if times.min() > go_back(newest, self._size, self.window.zone):
            return len(times)
        # Only a basket that is behind the clock can be late.
        return _count_until(times < np.maximum(np.maximum.accumulate(times), self._clock))

    def _see(self, time: int) -> None:
        if time > self._clock:
            self._clock = time
            self._low = self._late_before = go_back(time, self._size, self.window.zone) + 1

    def _fire_passed(self) -> None:
        pass


def _count_until(stops: Bools) -> int:
    return int(stops.argmax()) if stops.any() else len(stops)
