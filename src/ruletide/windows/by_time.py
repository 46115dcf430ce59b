"""Windows that go by event time. A basket's key is its time.

    low                 high   due
     |-------counted------|-----|-->      the boundary at `high` fires when the clock reaches
     late before this      waiting        `due`, which is `grace` later

The clock is the newest time on any event so far, or that at which it was received if earlier.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import cast

import numpy as np

from ruletide.model.arrays import Bools, Longs
from ruletide.model.errors import Rejected
from ruletide.model.event import BasketId, Op
from ruletide.model.extent import Extent
from ruletide.windows.calendar import Calendar, go_back
from ruletide.windows.ledger import Ledger, OnBoundary
from ruletide.windows.times import DAY, FOREVER, NEVER, Span, moment_of, now
from ruletide.windows.window import Window

_MOST_AHEAD = DAY
#: A till that says it is 1970 would have a landmark repeat one snapshot for every step since.
_MOST_REPEATS = 1000


class _TimeLedger(Ledger):
    def __init__(self, window: Window, on_boundary: OnBoundary) -> None:
        super().__init__(window, on_boundary)
        self._size = cast(Span | None, window.size)
        self._clock = NEVER
        self._earliest = FOREVER  # of any basket so far
        self._passed = self._late_before = NEVER  # the last boundary, and what it made late

    def see(self, time: int, received: int = FOREVER) -> None:
        if time > received:
            if time - received > _MOST_AHEAD:
                raise Rejected(
                    "future",
                    f"its time, {self._moment(time)}, is over a day after it was received, "
                    f"{self._moment(received)}",
                )
            time = received
        if time > self._clock:
            self._move_clock(time)

    @abstractmethod
    def _begin(self, time: int, grace: int) -> None:
        """Set the clock for the first time. Boundaries that are over `grace` old never fire."""

    @abstractmethod
    def _move_clock(self, time: int) -> None: ...

    def _take_places(self, times: Longs, received: Longs) -> Longs:
        self.see(int(np.minimum(times, received).max()))
        self._earliest = min(self._earliest, int(times.min()))
        return times

    def _position(self) -> dict[str, int]:
        return {"clock": self._clock, "earliest": self._earliest, "passed": self._passed}

    def _resume_at(self, position: Mapping[str, int], old: Window) -> bool:
        self._earliest, self._passed = position["earliest"], position["passed"]
        if position["clock"] != NEVER:
            # A boundary that was still waiting must yet fire, even if the grace is now shorter.
            self._begin(position["clock"], max(old.grace, self.window.grace))
        return max(self._low, self._earliest) >= position["low"]

    def _start(
        self, items: bytes | None, id: BasketId | None, time: int, op: Op, received: int
    ) -> None:
        if time == NEVER:
            time = now() if received == FOREVER else received
            self.see(time)
        if time < self._late_before:
            raise Rejected(
                "late",
                f"it is late: its time is {self._moment(time)}, and the stream has reached "
                f"{self._moment(self._clock)}, so no window that is left would hold it",
            )
        if time < self._earliest:
            self._earliest = time
        self.staging.add(items, id, time, time)

    def _moment(self, instant: int) -> datetime | None:
        return None if instant == NEVER else moment_of(instant, self.window.zone)

    def _extent(self, start: int, end: int, is_open: bool = False) -> Extent:
        is_partial = self._size is not None and (is_open or start < self._earliest)
        return Extent(self.n_emitted + 1, is_partial, self._moment(start), self._moment(end))


class SteppedLedger(_TimeLedger):
    """With boundaries."""

    def __init__(self, window: Window, on_boundary: OnBoundary) -> None:
        super().__init__(window, on_boundary)
        self._calendar = Calendar(self._size, cast(Span, window.step), window.origin, window.zone)
        self._due = NEVER
        # Across one gap in time: the last window's baskets, and how often it has been the same.
        self._n_before, self._n_unchanged = -1, 0

    def now(self) -> tuple[Extent, int, int]:
        if self._clock == NEVER:
            return self._extent(NEVER, NEVER), self._low, self._high
        index = self._calendar.first_after(self._clock)
        start, end = self._calendar.start(index), self._calendar.end(index)
        return self._extent(start, end, is_open=True), start, end

    def room(self, times: Longs, received: Longs) -> int:
        fires = np.minimum(times, received) >= self._due
        return _count_until(fires | (times < self._late_before) | (times - _MOST_AHEAD > received))

    def _begin(self, time: int, grace: int) -> None:
        self._turn_to(self._calendar.first_after(max(time - grace, self._passed)))
        self._clock = time

    def _move_clock(self, time: int) -> None:
        if time < self._due:
            self._clock = time
        else:
            self._cross(time)

    def _cross(self, time: int) -> None:
        """The clock begins, or reaches `due`."""
        if self._clock == NEVER:
            self._begin(time, self.window.grace)
        self._clock = time
        self.shield.run(partial(self._fire_until, time - self.window.grace))

    def _fire_passed(self) -> None:
        self._fire_until(self._clock)

    def _fire_until(self, limit: int) -> None:
        while self._high <= limit:
            self._fire_next(limit)

    def _fire_next(self, limit: int) -> None:
        self.commit()
        n_baskets = self._n_counted
        self._n_unchanged = self._n_unchanged + 1 if n_baskets == self._n_before else 0
        heard = self._earliest < self._high and self._emit(self._extent(self._low, self._high))
        index = self._calendar.first_after(self._high)
        is_weary = not heard or self._n_unchanged >= _MOST_REPEATS
        if not n_baskets or (not self._size and is_weary):
            # Until the next basket's time, windows stay empty, or stay the same.
            unseen = self._earliest if self._earliest >= self._high else FOREVER
            n_skipped = self._calendar.first_after(min(limit, unseen, self._next_key)) - index
            index += n_skipped
            self.n_emitted += n_skipped if n_baskets else 0
        self._turn_to(index)
        self._n_before = n_baskets if self._high <= limit else -1

    @property
    def _next_key(self) -> int:
        """That of the first basket that is waiting."""
        waiting = self.store.timeline.first_from(self._high)
        return FOREVER if waiting is None else waiting

    def _turn_to(self, index: int) -> None:
        self._low, self._high = self._calendar.start(index), self._calendar.end(index)
        self._passed, self._due = self._calendar.end(index - 1), self._high + self.window.grace
        # Where the step is longer than the size, a basket between two windows has missed nothing.
        self._late_before = min(self._low, self._passed)


class TrailingLedger(_TimeLedger):
    """With no boundaries: it holds `(clock - size, clock]`."""

    def now(self) -> tuple[Extent, int, int]:
        return self._extent(max(self._low - 1, NEVER), self._clock), self._low, self._high

    def room(self, times: Longs, received: Longs) -> int:
        clocks = np.maximum.accumulate(np.maximum(np.minimum(times, received), self._clock))
        # Only a basket that is behind the clock can be late.
        may_be_late = times <= go_back(clocks[-1].item(), self._size, self.window.zone)
        return _count_until(may_be_late & (times < clocks) | (times - _MOST_AHEAD > received))

    def _move_clock(self, time: int) -> None:
        self._low = self._late_before = go_back(time, self._size, self.window.zone) + 1
        self._clock, self._high = time, time + 1

    def _begin(self, time: int, grace: int) -> None:
        self._move_clock(time)

    def _fire_passed(self) -> None:
        pass


def _count_until(stops: Bools) -> int:
    return int(stops.argmax()) if stops.any() else len(stops)
