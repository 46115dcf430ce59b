"""Windows that go by event time. A basket's key is the time that it counts at.

    low                 high   due
     |-------counted------|-----|-->      the boundary at `high` fires when the clock reaches
     late before this      waiting        `due`, which is `grace` later

The clock is the furthest that any stream's clock has got. Until it begins, every basket waits.
"""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from ruletide.model.arrays import Bools, Ints, Longs
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import Reason, Rejected
from ruletide.model.event import BasketId, Event, Op
from ruletide.model.packing import pack
from ruletide.model.tuning import tuning
from ruletide.windows.calendar import Calendar, go_back
from ruletide.windows.clock import (
    AGREED,
    KEY,
    READING,
    STRAY_GAP,
    TIMED,
    Present,
    Reading,
    StreamClock,
    Votes,
    stretch_around,
)
from ruletide.windows.operator import OnBoundary, OnStray, WindowOperator
from ruletide.windows.times import DAY, FOREVER, NEVER, Span, moment_of
from ruletide.windows.window import Window

_log = logging.getLogger("ruletide")


class Frontier(NamedTuple):
    """All that choosing the window on demand needs to know of some baskets and their clocks."""

    present: Present = Present()
    earliest: int = FOREVER
    latest: int = NEVER


class Beginning(NamedTuple):
    """What the first baskets say of a stream."""

    start: int  # a basket before this is a stray
    last: int  # the latest time that is not a stray's
    has_times: bool

    @staticmethod
    def of(keys: Longs, times: Longs, clock: int, gap: int) -> Beginning:
        """`clock` is where the clock is going. Only a majority of the baskets can make strays."""
        timed = keys[times != NEVER]
        has_times = 3 * len(timed) > len(keys)
        ordered = np.sort(timed if has_times else keys)
        if not len(ordered):
            return Beginning(clock, clock, has_times)
        first, last = stretch_around(ordered, len(ordered) // 2, gap)
        if 2 * np.count_nonzero((first <= ordered) & (ordered <= last)) <= len(ordered):
            first, last = ordered.item(0), ordered.item(-1)
        others = np.append(keys, clock)
        return Beginning(int(others[others >= first - gap].min()), last, has_times)


class _TimeOperator(WindowOperator):
    def __init__(self, window: Window, on_boundary: OnBoundary, on_stray: OnStray) -> None:
        super().__init__(window, on_boundary, on_stray)
        self._size = cast(Span | None, window.size)
        self._stray_gap = max(STRAY_GAP, self._size.micros if self._size else 0)
        self._clock = self._high = NEVER
        self._earliest, self._latest = FOREVER, NEVER  # of any basket so far
        self._passed = self._late_before = NEVER  # the last boundary, and what it made late
        self._due = NEVER + 1  # from here, moving the clock begins it or fires a boundary

    @property
    def present(self) -> int:
        present, _, latest = self.frontier()
        return max(self._clock, min(present.seconded, latest))

    def are_apart(self, held: int, key: int) -> bool:
        # A basket that is far ahead must not keep its id from the sales in between.
        return held < self.low_at(key) or (held >= self._high and key < self.low_at(held - DAY))

    def read_clock(self, clock: StreamClock, votes: Votes) -> Longs:
        return clock.read_many(votes, READING, self._late_before, self._due)

    def frontier(self) -> Frontier:
        presents = (clock.present for clock in self.clocks.values())
        return Frontier(max(presents, default=Present()), self._earliest, self._latest)

    def now(self) -> tuple[WindowBounds, int, int]:
        time = self._time_on_demand()
        if time == NEVER:
            return self._extent(NEVER, NEVER), self._low, self._high
        return self._window_at(time)

    def advance(self, time: int) -> None:
        self.clock().advance(time)
        if time > self._clock:
            self._move_clock(time)

    def _time_on_demand(self) -> int:
        """The stream's likely present, which the clock may not have agreed to yet."""
        present, earliest, latest = self.frontier()
        time = max(self._clock, min(present.likely, latest))
        if time < latest <= time + self._stray_gap and self._window_at(latest)[1] <= earliest:
            return latest  # which leaves no basket out
        return time

    @abstractmethod
    def _window_at(self, time: int) -> tuple[WindowBounds, int, int]:
        """The window that is open at a time, and the bounds of its keys."""

    @abstractmethod
    def _set_clock(self, time: int, grace: int) -> None:
        """Set it for the first time. Boundaries that are over `grace` old never fire."""

    @abstractmethod
    def _move_clock(self, time: int) -> None: ...

    def _follow_clock(self, time: int, reading: Reading) -> int:
        agreed, key, _ = reading
        if key == FOREVER:
            raise Rejected(
                "future",
                f"its time, {self._moment(time)}, is too far in the future: the stream has "
                f"reached {self._moment(self.present) or 'no time yet'}",
            )
        if agreed > self._clock:
            self._move_clock(agreed)
        return max(key, self._clock) if time == NEVER else key

    def _take_places(self, times: Longs, readings: Longs) -> Longs:
        clocks = np.maximum(readings[:, AGREED], self._clock)
        keys = np.where(times == NEVER, np.maximum(readings[:, KEY], clocks), times)
        self.n_untimed += int(np.count_nonzero((times == NEVER) & (readings[:, TIMED] > 0)))
        if (agreed := int(clocks.max())) > self._clock:
            self._move_clock(agreed)
        self._note_keys(int(keys.min()), int(keys.max()))
        return keys

    def _position(self) -> dict[str, int]:
        return {
            "clock": self._clock,
            "earliest": self._earliest,
            "latest": self._latest,
            "passed": self._passed,
        }

    def _resume_at(self, position: Mapping[str, int], old: Window) -> bool:
        self._earliest, self._passed = position["earliest"], position["passed"]
        self._latest = position.get("latest", position["clock"])
        if position["clock"] != NEVER:
            # A boundary that was still waiting must yet fire, even if the grace is now shorter.
            self._set_clock(position["clock"], max(old.grace, self.window.grace))
        return max(self._low, self._earliest) >= position["low"]

    def _start(self, items: bytes | None, id: BasketId | None, time: int, op: Op, key: int) -> None:
        if key < self._late_before:
            raise Rejected(
                "late",
                f"it is late: its time is {self._moment(key)}, and the stream has reached "
                f"{self._moment(self._clock)}, so no window that is left would hold it",
            )
        if key > self._latest:
            self._latest = key
        if key < self._earliest:
            self._note_keys(key, key)
        self.staging.add(items, id, key, time)

    def _note_keys(self, least: int, most: int) -> None:
        if least + self._stray_gap < self._earliest <= self._clock:
            self._warn_of_stray(least)
        self._earliest, self._latest = min(self._earliest, least), max(self._latest, most)

    def _begin(self, clock: int) -> None:
        beginning = Beginning.of(*self.first_baskets(), clock, self._stray_gap)
        self._settle(beginning)
        # A straggler from before the start needs a boundary of its own, but not in a landmark.
        self._set_clock(beginning.start, self.window.grace if self._size else 0)

    def first_baskets(self) -> tuple[Longs, Longs]:
        """The keys and times of the baskets that are waiting for the clock to begin."""
        self.commit()
        slots = self.store.waiting_slots()
        return self.store.keys[slots], self.store.times[slots]

    def _settle(self, beginning: Beginning) -> None:
        """Deal with the first baskets as they would have been, had the clock begun before them."""
        keys, times = self.first_baskets()
        slots = self.store.waiting_slots()
        is_before = keys < beginning.start
        # These took their stamps before it was known that the stream has times.
        is_stamped = (times == NEVER) & (is_before | (keys > beginning.last)) & beginning.has_times
        is_stray = is_before & ~is_stamped
        for basket in self.staging.take_out(slots[is_stamped]):
            self.staging.add(pack(basket.items), basket.id, beginning.start, NEVER)
            self.n_untimed += 1
        if self._size:
            self._drop_strays(slots[is_stray], "late")
        elif is_stray.any():  # a landmark holds everything
            self._warn_of_stray(keys[is_stray].item(0))
        keys, _ = self.first_baskets()
        self._earliest, self._latest = int(keys.min(initial=FOREVER)), int(keys.max(initial=NEVER))

    def _drop_strays(self, slots: Ints, reason: Reason) -> None:
        self.commit()
        strays = self.staging.take_out(slots)
        self.commit()
        for basket in strays:
            moment, side = self._moment(basket.key), "before" if reason == "late" else "after"
            error = Rejected(
                reason, f"its time, {moment}, is months or years {side} the other sales"
            )
            error.event = Event(basket.items, basket.id, moment)
            self._on_stray(error)

    def _warn_of_stray(self, key: int) -> None:
        message = "a basket is dated %s, long before the other sales; it is counted with them"
        _log.warning(message, self._moment(key))

    def _moment(self, instant: int) -> datetime | None:
        return None if instant == NEVER else moment_of(instant, self.window.zone)

    def _extent(self, start: int, end: int, is_open: bool = False) -> WindowBounds:
        is_partial = self._size is not None and (is_open or start < self._earliest)
        return WindowBounds(self.n_emitted + 1, is_partial, self._moment(start), self._moment(end))


class HoppingTimeOperator(_TimeOperator):
    """With boundaries."""

    def __init__(self, window: Window, on_boundary: OnBoundary, on_stray: OnStray) -> None:
        super().__init__(window, on_boundary, on_stray)
        self._calendar = Calendar(self._size, cast(Span, window.step), window.origin, window.zone)
        # Across one gap in time: the last window's baskets, and how often it has been the same.
        self._n_before, self._n_unchanged = -1, 0

    def low_at(self, key: int) -> int:
        if key < self._due:
            return self._low
        return self._calendar.start(self._calendar.first_after(key - self.window.grace))

    def flush(self) -> None:
        """The clock first goes to the latest basket that is no stray."""
        if self._clock == NEVER:
            self.advance(Beginning.of(*self.first_baskets(), NEVER, self._stray_gap).last)
        if self._clock != NEVER:
            self.commit()
            slots = self.store.waiting_slots()
            keys = self.store.keys[slots]
            _, last = stretch_around(np.sort(np.append(keys, self._clock)), 0, self._stray_gap)
            self._drop_strays(slots[keys > last], "future")
            if self._latest > last + self._stray_gap:
                self._latest = last
            self.advance(max(last, self._latest))
        super().flush()

    def room(self, readings: Longs) -> int:
        clocks, keys = readings[:, AGREED], readings[:, KEY]
        return _count_until((clocks >= self._due) | (keys < self._late_before) | (keys == FOREVER))

    def _window_at(self, time: int) -> tuple[WindowBounds, int, int]:
        index = self._calendar.first_after(time)
        start, end = self._calendar.start(index), self._calendar.end(index)
        return self._extent(start, end, is_open=True), start, end

    def _set_clock(self, time: int, grace: int) -> None:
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
            self.shield.run(partial(self._begin, time))
        self._warn_of_jump(time)
        self._clock = max(self._clock, time)
        self.shield.run(partial(self._fire_until, self._clock - self.window.grace))

    def _warn_of_jump(self, time: int) -> None:
        if time - self._clock > self._stray_gap:
            message = "the sales jump from %s to %s; was a till's clock wrong?"
            _log.warning(message, self._moment(self._clock), self._moment(time))

    def _fire_passed(self) -> None:
        if self._clock != NEVER:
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
        is_far = min(limit, self._next_key) - self._high > self._stray_gap
        is_weary = not heard or is_far or self._n_unchanged >= tuning.max_repeated_boundaries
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


class SlidingTimeOperator(_TimeOperator):
    """With no boundaries: it holds `(clock - size, clock]`."""

    def low_at(self, key: int) -> int:
        return self._low if key <= self._clock else self._window_start(key)

    def flush(self) -> None:
        """The clock first goes to the window on demand."""
        self.advance(self._time_on_demand())
        super().flush()

    def room(self, readings: Longs) -> int:
        clocks, keys = np.maximum(readings[:, AGREED], self._clock), readings[:, KEY]
        if self._clock == NEVER:
            return 0
        # Only a basket that is behind the clock can be late.
        may_be_late = keys < self._window_start(int(clocks.max()))
        return _count_until(may_be_late & (keys < clocks) | (keys == FOREVER))

    def _window_at(self, time: int) -> tuple[WindowBounds, int, int]:
        low = self._window_start(time)
        return self._extent(low - 1, time), low, time + 1

    def _window_start(self, time: int) -> int:
        return go_back(time, self._size, self.window.zone) + 1

    def _move_clock(self, time: int) -> None:
        if self._clock == NEVER:
            self.shield.run(partial(self._begin, time))
            time = max(time, self._clock)
        self._set_clock(time, 0)

    def _set_clock(self, time: int, grace: int) -> None:
        self._low = self._late_before = self._window_start(time)
        self._clock, self._high, self._due = time, time + 1, FOREVER

    def _fire_passed(self) -> None:
        pass


def _count_until(stops: Bools) -> int:
    return int(stops.argmax()) if stops.any() else len(stops)
