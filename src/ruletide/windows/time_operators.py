"""The operators for windows that go by event time. A basket's key is the time that it counts at.

    low                 high   due
     |-------counted------|-----|-->      the boundary at `high` fires when stream time
     late before this      waiting        reaches `due`, which is `grace` later

Stream time is the furthest that any `StreamClock` has got. Until it starts, every basket waits.
A *stray* is a basket that was applied, and turns out to be dated months from all the others.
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
from ruletide.model.errors import Reason, Rejected
from ruletide.model.event import Event, Op
from ruletide.model.times import DAY, FOREVER, NEVER, Span, datetime_of
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.windows.basket_lines import BasketLines, Content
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
    cluster_around,
)
from ruletide.windows.count_operator import CountOperator
from ruletide.windows.id_index import Name, id_of
from ruletide.windows.operator import WindowOperator, length_until
from ruletide.windows.recent import WindowExtent
from ruletide.windows.schedule import BoundarySchedule, subtract_span
from ruletide.windows.window import Window

_log = logging.getLogger("ruletide")
_BEFORE_NEWEST = "newest", "earliest_before", "latest_before"


class Frontier(NamedTuple):
    """The clocks' estimate of the present and the range of keys, which fix the window on demand."""

    present: Present = Present()
    earliest: int = FOREVER
    latest: int = NEVER


class StreamStart(NamedTuple):
    """Where a stream starts, judged from the baskets that came before its clock started."""

    start: int  # a basket before this time is a stray
    last: int  # the latest time that is not a stray's
    has_times: bool

    @staticmethod
    def of(keys: Longs, times: Longs, clock: int, gap: int) -> StreamStart:
        """Judge the first baskets, as stream time starts at `clock`. Strays are a minority."""
        timed = keys[times != NEVER]
        has_times = _has_times(times)
        ordered = np.sort(timed if has_times else keys)
        if not len(ordered):
            return StreamStart(clock, clock, has_times)
        first, last = cluster_around(ordered, len(ordered) // 2, gap)
        if 2 * np.count_nonzero((first <= ordered) & (ordered <= last)) <= len(ordered):
            first, last = ordered.item(0), ordered.item(-1)
        others = np.append(keys, clock)
        return StreamStart(int(others[others >= first - gap].min()), last, has_times)


class _TimeOperator(WindowOperator):
    """Keeps stream time, and rejects late, future and stray baskets."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._size = cast(Span | None, window.size)
        self._stray_gap = max(STRAY_GAP, self._size.micros if self._size else 0)
        self._stream_time = self._high = NEVER
        self._earliest, self._latest = FOREVER, NEVER  # of any basket so far
        #: If a line started the newest basket: its key, and the two above as they were before it.
        self._before_newest: tuple[int, ...] | None = None
        self._last_boundary = NEVER
        self._started = NEVER  # where stream time started, if that is known
        self._due = NEVER + 1  # reaching it starts the clock, or fires a boundary

    @property
    def present(self) -> int:
        present, _, latest = self.frontier()
        return max(self._stream_time, min(present.confirmed, latest))

    def is_out_of_reach(self, held: int, key: int) -> bool:
        # A basket that is far ahead must not keep its id from the sales in between.
        return held < self.low_at(key) or (held >= self._high and key < self.low_at(held - DAY))

    def read_clock(self, clock: StreamClock, votes: Votes) -> Longs:
        return clock.read_many(votes, READING, self._late_before, self._due)

    def frontier(self) -> Frontier:
        presents = (clock.present for clock in self.clocks.values())
        return Frontier(max(presents, default=Present()), self._earliest, self._latest)

    def current_window(self) -> tuple[WindowBounds, int, int]:
        time = self._time_on_demand()
        if time == NEVER:
            return self._bounds(NEVER, NEVER), self._low, self._high
        return self._window_at(time)

    def advance(self, time: int) -> None:
        self.clock().advance(time)
        if time > self._stream_time:
            self._advance_stream_time(time)

    def infer_clock(self) -> None:
        times = self.store.times[self.store.timeline.slots]
        if self._stream_time != NEVER and _has_times(times):
            self.clock().resume(self._stream_time)

    def _extent(self, low: int, high: int) -> WindowExtent:
        first = min(self._earliest, self.frontier().earliest)
        if first + self._stray_gap < self._started:  # it is a stray, which a landmark keeps
            first = self._started
        reached = high if high <= self._stream_time else min(high, self._time_on_demand() + 1)
        return WindowExtent(low, high, first, reached)

    def _time_on_demand(self) -> int:
        """Return the stream's likely present, which may be ahead of stream time."""
        present, earliest, latest = self.frontier()
        time = max(self._stream_time, min(present.likely, latest))
        if time < latest <= time + self._stray_gap and self._window_at(latest)[1] <= earliest:
            return latest  # no basket would be left out
        return time

    @abstractmethod
    def _window_at(self, time: int) -> tuple[WindowBounds, int, int]:
        """Return the bounds of the window that is open at `time`, and its range of keys."""

    @abstractmethod
    def _start_stream_time(self, time: int, grace: int) -> None:
        """Set stream time for the first time. Boundaries over `grace` old never fire."""

    @abstractmethod
    def _advance_stream_time(self, time: int) -> None: ...

    def _observe(self, time: int, reading: Reading) -> int:
        agreed, key, _ = reading
        if key == FOREVER:
            raise Rejected(
                "future",
                f"its time, {self._datetime(time)}, is too far in the future: the stream has "
                f"reached {self._datetime(self.present) or 'no time yet'}",
            )
        if agreed > self._stream_time:
            self._advance_stream_time(agreed)
        return max(key, self._stream_time) if time == NEVER else key

    def _assign_keys(self, times: Longs, readings: Longs, is_counted: Bools | None) -> Longs:
        rows = slice(None) if is_counted is None else is_counted
        clocks = np.maximum(readings[:, AGREED], self._stream_time)
        keys = np.where(times == NEVER, np.maximum(readings[:, KEY], clocks), times)
        is_untimed = (times == NEVER) & (readings[:, TIMED] > 0)
        self.n_untimed += int(np.count_nonzero(is_untimed[rows]))
        if (agreed := int(clocks.max())) > self._stream_time:
            self._advance_stream_time(agreed)
        if len(counted := keys[rows]):
            self._before_newest = None
            self._extend_key_range(int(counted.min()), int(counted.max()))
        return keys

    def _dump_position(self) -> dict[str, int]:
        position = {"clock": self._stream_time, "passed": self._last_boundary}
        position |= zip(_BEFORE_NEWEST, self._before_newest or (), strict=False)
        position |= {"started": self._started} if self._started != NEVER else {}
        return position | {"earliest": self._earliest, "latest": self._latest}

    def _restore_position(self, position: Mapping[str, int], old: Window) -> bool:
        self._earliest, self._last_boundary = position["earliest"], position["passed"]
        self._latest = position.get("latest", position["clock"])
        self._started = position.get("started", NEVER)
        self._before_newest = tuple(position[n] for n in _BEFORE_NEWEST if n in position) or None
        if position["clock"] != NEVER:
            # A boundary that was still waiting must yet fire, even if the grace is now shorter.
            self._start_stream_time(position["clock"], max(old.grace, self.window.grace))
        return max(self._low, self._earliest) >= position["low"]

    def _late(self, key: int) -> Rejected:
        return Rejected(
            "late",
            f"it is late: its time is {self._datetime(key)}, and the stream has reached "
            f"{self._datetime(self._stream_time)}, so no window that is left would hold it",
        )

    def _open_basket(
        self, content: Content, name: Name | None, time: int, op: Op, key: int
    ) -> None:
        self._before_newest = None if op == "sale" else (key, self._earliest, self._latest)
        if key > self._latest:
            self._latest = key
        if key < self._earliest:
            self._extend_key_range(key, key)
        self.staging.add(content, name, key, time)

    def _start_counting(self, name: Name, handle: int, lines: BasketLines, op: Op) -> None:
        key = self.staging.key_at(handle)
        self._before_newest = key, self._earliest, self._latest
        self._extend_key_range(key, key)
        self.staging.edit(name, lines)

    def _stop_counting(self, name: Name, handle: int, lines: BasketLines) -> None:
        if self._before_newest and self._before_newest[0] == self.staging.key_at(handle):
            (_, self._earliest, self._latest), self._before_newest = self._before_newest, None
        self.staging.edit(name, lines)

    def _extend_key_range(self, lowest: int, highest: int) -> None:
        if lowest + self._stray_gap < self._earliest <= self._stream_time:
            self._warn_of_stray(lowest)
        self._earliest, self._latest = min(self._earliest, lowest), max(self._latest, highest)

    def _start_clock(self, clock: int) -> None:
        """Start stream time from the waiting baskets, and remove the strays among them."""
        stream_start = StreamStart.of(*self.first_baskets(), clock, self._stray_gap)
        self._remove_early_strays(stream_start)
        self._started = stream_start.start
        # A straggler from before the start needs a boundary of its own, but not in a landmark.
        self._start_stream_time(stream_start.start, self.window.grace if self._size else 0)

    def first_baskets(self) -> tuple[Longs, Longs]:
        """Return the keys and times of the baskets that are waiting for the clock to start."""
        self.commit()
        slots = self.store.waiting_slots()
        return self.store.keys[slots], self.store.times[slots]

    def _remove_early_strays(self, stream_start: StreamStart) -> None:
        """Treat the first baskets as if the clock had started before they came."""
        keys, times = self.first_baskets()
        slots = self.store.waiting_slots()
        is_before = keys < stream_start.start
        # Untimed baskets were keyed by ingestion time before the stream was known to have times.
        is_outside = is_before | (keys > stream_start.last)
        is_untimed = (times == NEVER) & is_outside & stream_start.has_times
        is_stray = is_before & ~is_untimed
        for lines, name, _ in self.staging.take_out(slots[is_untimed]):
            self.staging.add(lines, name, stream_start.start, NEVER)
            self.n_untimed += 1
        if self._size:
            self._drop_strays(slots[is_stray], "late")
        elif is_stray.any():  # a landmark holds everything
            self._warn_of_stray(keys[is_stray].item(0))
        keys, _ = self.first_baskets()
        self._before_newest = None
        self._earliest, self._latest = int(keys.min(initial=FOREVER)), int(keys.max(initial=NEVER))

    def _drop_strays(self, slots: Ints, reason: Reason) -> None:
        self.commit()
        strays = self.staging.take_out(slots)
        self.commit()
        for lines, name, key in strays:
            moment, side = self._datetime(key), "before" if reason == "late" else "after"
            detail = f"its time, {moment}, is months or years {side} the other sales"
            error = Rejected(reason, detail)
            error.event = Event(lines.sold, id_of(name), moment)
            self.on_stray(error)

    def _warn_of_stray(self, key: int) -> None:
        message = "a basket is dated %s, long before the other sales; it is counted with them"
        _log.warning(message, self._datetime(key))

    def _datetime(self, instant: int) -> datetime | None:
        return None if instant == NEVER else datetime_of(instant, self.window.zone)

    def _bounds(self, start: int, end: int, is_open: bool = False) -> WindowBounds:
        is_partial = self._size is not None and (is_open or start < self._earliest)
        times = self._datetime(start), self._datetime(end)
        return WindowBounds(self.n_emitted + 1, is_partial, *times)


class HoppingTimeOperator(_TimeOperator):
    """Keeps a time window with a boundary at each step: tumbling, hopping or landmark."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._schedule = BoundarySchedule(
            self._size, cast(Span, window.step), window.origin, window.zone
        )
        # Within one gap in time: the previous window's size, and how often it has repeated.
        self._n_before, self._n_unchanged = -1, 0

    def low_at(self, key: int) -> int:
        if key < self._due:
            return self._low
        return self._schedule.start(self._schedule.first_after(key - self.window.grace))

    def flush(self) -> None:
        """Move stream time to the latest basket that is not a stray, and then flush."""
        if self._stream_time == NEVER:
            self.advance(StreamStart.of(*self.first_baskets(), NEVER, self._stray_gap).last)
        if self._stream_time != NEVER:
            self.commit()
            slots = self.store.waiting_slots()
            keys = self.store.keys[slots]
            times = np.sort(np.append(keys, self._stream_time))
            _, last = cluster_around(times, 0, self._stray_gap)
            self._drop_strays(slots[keys > last], "future")
            if self._latest > last + self._stray_gap:
                self._latest, self._before_newest = last, None
            self.advance(max(last, self._latest))
        super().flush()

    def fast_path_length(self, readings: Longs) -> int:
        clocks, keys = readings[:, AGREED], readings[:, KEY]
        return length_until((clocks >= self._due) | (keys < self._late_before) | (keys == FOREVER))

    def can_join(self, readings: Longs, firsts: Longs) -> Bools:
        return (self._low <= readings[:, KEY]) & (readings[:, KEY] < self._due)

    def _window_at(self, time: int) -> tuple[WindowBounds, int, int]:
        index = self._schedule.first_after(time)
        start, end = self._schedule.start(index), self._schedule.end(index)
        return self._bounds(start, end, is_open=True), start, end

    def _window_before(self, extent: WindowExtent) -> tuple[int, int]:
        index = self._schedule.first_after(extent.high - 1) - 1
        return self._schedule.start(index), self._schedule.end(index)

    def _start_stream_time(self, time: int, grace: int) -> None:
        self._open_window(self._schedule.first_after(max(time - grace, self._last_boundary)))
        self._stream_time = time

    def _advance_stream_time(self, time: int) -> None:
        if time < self._due:
            self._stream_time = time
        else:
            self._reach_due_time(time)

    def _reach_due_time(self, time: int) -> None:
        """Start the clock if need be, and fire every boundary that is due at `time`."""
        if self._stream_time == NEVER:
            self.guard.run(partial(self._start_clock, time))
        self._warn_of_jump(time)
        self._stream_time = max(self._stream_time, time)
        self.guard.run(partial(self._fire_until, self._stream_time - self.window.grace))

    def _warn_of_jump(self, time: int) -> None:
        if time - self._stream_time > self._stray_gap:
            message = "the sales jump from %s to %s; was a till's clock wrong?"
            _log.warning(message, self._datetime(self._stream_time), self._datetime(time))

    def _fire_pending(self) -> None:
        if self._stream_time != NEVER:
            self._fire_until(self._stream_time)

    def _fire_until(self, limit: int) -> None:
        while self._high <= limit:
            self._fire_next(limit)

    def _fire_next(self, limit: int) -> None:
        """Fire one boundary, and skip those up to `limit` that would be empty or repeat it."""
        self.commit()
        n_baskets = self._n_counted
        self._n_unchanged = self._n_unchanged + 1 if n_baskets == self._n_before else 0
        was_sent = self._earliest < self._high and self._emit(self._bounds(self._low, self._high))
        self.past.note_closed(self._low, self._high)
        index = self._schedule.first_after(self._high)
        is_long_gap = min(limit, self._next_key) - self._high > self._stray_gap
        is_repetitive = self._n_unchanged >= tuning.max_repeated_boundaries
        if not n_baskets or (not self._size and (is_long_gap or is_repetitive or not was_sent)):
            # Until the next basket's time, windows stay empty, or stay the same.
            first_key = self._earliest if self._earliest >= self._high else FOREVER
            n_skipped = self._schedule.first_after(min(limit, first_key, self._next_key)) - index
            index += n_skipped
            self.n_emitted += n_skipped if n_baskets else 0
        self._open_window(index)
        self._n_before = n_baskets if self._high <= limit else -1

    @property
    def _next_key(self) -> int:
        """The key of the first basket that is waiting, or `FOREVER`."""
        waiting = self.store.timeline.first_from(self._high)
        return FOREVER if waiting is None else waiting

    def _open_window(self, index: int) -> None:
        """Make the window that ends at boundary `index` the next to fire."""
        self._low, self._high = self._schedule.start(index), self._schedule.end(index)
        self._last_boundary, self._due = (
            self._schedule.end(index - 1),
            self._high + self.window.grace,
        )
        # Where the step is longer than the size, a basket between two windows has missed nothing.
        self._late_before = min(self._low, self._last_boundary)


class SlidingTimeOperator(_TimeOperator):
    """Keeps a time window with no boundaries. It holds `(stream time - size, stream time]`."""

    def low_at(self, key: int) -> int:
        return self._low if key <= self._stream_time else self._window_start(key)

    def flush(self) -> None:
        """Move stream time to the stream's likely present, and then flush."""
        self.advance(self._time_on_demand())
        super().flush()

    def fast_path_length(self, readings: Longs) -> int:
        clocks, keys = np.maximum(readings[:, AGREED], self._stream_time), readings[:, KEY]
        if self._stream_time == NEVER:
            return 0
        # Only a basket that is behind the clock can be late.
        may_be_late = keys < self._window_start(int(clocks.max()))
        return length_until(may_be_late & (keys < clocks) | (keys == FOREVER))

    def can_join(self, readings: Longs, firsts: Longs) -> Bools:
        clocks = np.maximum.accumulate(np.maximum(readings[:, AGREED], self._stream_time))
        keys = readings[:, KEY]
        ages = np.maximum(clocks, keys) - np.minimum(keys, keys[firsts])
        return ages < cast(Span, self._size).micros // 2  # half allows for a short calendar day

    def _window_at(self, time: int) -> tuple[WindowBounds, int, int]:
        low = self._window_start(time)
        return self._bounds(low - 1, time), low, time + 1

    def _window_start(self, time: int) -> int:
        return subtract_span(time, self._size, self.window.zone) + 1

    def _advance_stream_time(self, time: int) -> None:
        if self._stream_time == NEVER:
            self.guard.run(partial(self._start_clock, time))
            time = max(time, self._stream_time)
        self._start_stream_time(time, 0)

    def _start_stream_time(self, time: int, grace: int) -> None:
        self._low = self._late_before = self._window_start(time)
        self._stream_time, self._high, self._due = time, time + 1, FOREVER

    def _fire_pending(self) -> None:
        pass


def _has_times(times: Longs) -> bool:
    """Return whether a stream counts as timed: over a third of these baskets have a time."""
    return 3 * int(np.count_nonzero(times != NEVER)) > len(times)


def operator_for(window: Window) -> WindowOperator:
    """Return a new operator of the kind that keeps `window`."""
    if not window.timed:
        return CountOperator(window)
    return HoppingTimeOperator(window) if window.step else SlidingTimeOperator(window)
