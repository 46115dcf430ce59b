"""A slow, plain reference for windows and events, which shares no code with ruletide.

It keeps every basket ever admitted, and finds a window's contents by filtering them. Times must
be whole minutes. Instants are kept in UTC, because Python compares and subtracts datetimes of one
zone by their wall time; wall times are naive.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

MINUTE = timedelta(minutes=1)
LONGEST_CLOCK_CHANGE = 120  # minutes


@dataclass(frozen=True)
class Days:
    """Calendar days, where a `timedelta` is elapsed time."""

    n: int


@dataclass(frozen=True)
class Window:
    """The counted baskets, in order of arrival. `start` and `end` are in UTC."""

    baskets: list[frozenset]
    start: datetime | None = None
    end: datetime | None = None
    partial: bool = False


@dataclass(eq=False)
class Basket:
    items: frozenset
    id: object
    time: datetime | None
    voided: bool = False
    ever_emitted: bool = False


def wall_time(instant, zone):
    return instant.astimezone(zone).replace(tzinfo=None)


@cache
def first_instant(wall, zone):
    """The earliest instant at which the clocks show `wall` or later."""
    instant = wall.replace(tzinfo=zone).astimezone(UTC) - LONGEST_CLOCK_CHANGE * MINUTE
    while wall_time(instant, zone) < wall:
        instant += MINUTE
    return instant


@cache
def highest_wall_time(instant, zone):
    """The furthest that the clocks have got by `instant`, even if they were then put back."""
    minutes = [instant - n * MINUTE for n in range(1, LONGEST_CLOCK_CHANGE + 1)]
    return max(wall_time(instant, zone), *(wall_time(start, zone) + MINUTE for start in minutes))


def nominal(span):
    """A span's length on the wall, where every day has 24 hours."""
    return timedelta(days=span.n) if isinstance(span, Days) else span


class WindowOracle:
    """`size` and `every` are both numbers of baskets, or both spans (`Days` or `timedelta`)."""

    def __init__(self, kind, size=None, every=None, origin=None, timezone="UTC", grace=None):
        assert kind in ("landmark", "tumbling", "sliding")
        self.kind = kind
        self.size = None if kind == "landmark" else size
        self.step = size if kind == "tumbling" else every
        self.timed = isinstance(self.size or self.step, Days | timedelta)
        self.zone = ZoneInfo(timezone)
        origin = origin or datetime(2024, 1, 1)
        self.origin = origin.astimezone(self.zone) if origin.tzinfo else origin
        if grace is None and self.timed and self.step:
            grace = min(nominal(self.step) / 10, 5 * MINUTE)
        self.grace = grace

        self.emitted = []
        self.baskets = []  # A basket's index here is its place.
        self.last_emitted = []  # The baskets of `emitted[-1]`...
        self.edited = False  # ...and whether one of them has been touched since.
        self.fired_at = 0  # By count: how many places were taken when a boundary last fired.
        self.clock = None  # By time: the newest time seen...
        self.next = None  # ...and the number, from the origin, of the next boundary to fire.

    def apply(self, items, id=None, time=None, op="sale"):
        """Take one event, and say what became of it."""
        items = frozenset(items or ())
        time = time and time.astimezone(UTC)
        if self.timed and time:
            self._advance_clock(time)

        known = [basket for basket in self._held() if id is not None and basket.id == id]
        if known:
            [basket] = known
            return self._revisit(basket, items, time, op)
        if op in ("replace", "void"):
            return "unknown_id"

        if self.timed:
            if self._is_late(time):
                return "late"
            self.baskets.append(Basket(items, id, time))
        else:
            self._fire_by_count()  # A boundary may have been waiting for an append to end.
            self.baskets.append(Basket(items, id, time))
            if op == "sale":
                self._fire_by_count()
        return "applied"

    def now(self):
        """What a snapshot on demand holds."""
        baskets, start, end = self._open_window()
        return Window([basket.items for basket in baskets], start, end)

    def flush(self):
        """Fire the boundaries already reached, then emit the open window if it has any news."""
        if not self.timed:
            self._fire_by_count()
        elif self.step and self.clock:
            self._fire_by_time(until=self.clock)
        baskets, start, end = self._open_window()
        if baskets and (self.edited or not all(basket.ever_emitted for basket in baskets)):
            self._emit(baskets, start, end, partial=True)

    # Every kind of window

    def _revisit(self, basket, items, time, op):
        if op == "sale":
            same = items == basket.items and time in (None, basket.time)
            return "duplicate" if same else "conflict"
        if op == "append":
            basket.items |= items
        elif op == "replace":
            basket.items = items
        else:
            basket.voided = True
        self.edited |= basket in self.last_emitted
        return "applied"

    def _held(self):
        """The baskets whose ids are known."""
        if self.timed and self.step and self.clock:
            return self._between(self._start(self.next), None)
        return self._open_window()[0]

    def _open_window(self):
        if not self.timed:
            first = 0
            if self.kind == "tumbling":
                first = self.fired_at
            elif self.kind == "sliding":
                first = max(0, len(self.baskets) - self.size)
            return [basket for basket in self.baskets[first:] if not basket.voided], None, None
        if not self.clock:
            return [], None, None
        if not self.step:
            start = self._size_before(self.clock)
            baskets = [basket for basket in self._between(start, None) if basket.time != start]
            return baskets, start, self.clock
        k = self._first_boundary_after(self.clock)
        start, end = self._start(k), self._end(k)
        return self._between(start, end), start, end

    def _emit(self, baskets, start, end, partial):
        if not baskets and self.emitted and not self.emitted[-1].baskets:
            return
        self.emitted.append(Window([basket.items for basket in baskets], start, end, partial))
        self.last_emitted, self.edited = baskets, False
        for basket in baskets:
            basket.ever_emitted = True

    # Count windows

    def _fire_by_count(self):
        places = len(self.baskets)
        if self.step and places != self.fired_at:
            first = self.size or self.step
            if places >= first and (places - first) % self.step == 0:
                self._emit(*self._open_window(), partial=False)
                self.fired_at = places

    # Time windows

    def _advance_clock(self, time):
        if self.step and not self.clock:
            self.next = self._first_boundary_after(time - self.grace)
        self.clock = max(self.clock or time, time)
        if self.step:
            self._fire_by_time(until=self.clock - self.grace)

    def _fire_by_time(self, until):
        earliest = min((basket.time for basket in self.baskets), default=None)
        while (end := self._end(self.next)) <= until:
            if earliest and earliest < end:
                start = self._start(self.next)
                partial = start is not None and start < earliest
                self._emit(self._between(start, end), start, end, partial)
            self.next += 1

    def _is_late(self, time):
        if self.kind == "landmark":
            return False
        if not self.step:
            return time <= self._size_before(self.clock)
        return time < self._end(self.next - 1) and time < self._start(self.next)

    def _between(self, start, end):
        """The counted baskets in `[start, end)`, where None is no limit."""
        return [
            basket
            for basket in self.baskets
            if not basket.voided
            and (start is None or start <= basket.time)
            and (end is None or basket.time < end)
        ]

    def _first_boundary_after(self, instant):
        # Start from a guess that is too early, whatever the clocks have done since the origin.
        k = (instant - self._end(0) - LONGEST_CLOCK_CHANGE * MINUTE) // nominal(self.step)
        while self._end(k) <= instant:
            k += 1
        return k

    def _end(self, k):
        if isinstance(self.step, Days):
            return first_instant(self._nominal_end(k), self.zone)
        return self.origin.replace(tzinfo=self.zone).astimezone(UTC) + k * self.step

    def _nominal_end(self, k):
        """The wall time that a calendar boundary aims at, though the clocks may skip it."""
        return self.origin.replace(tzinfo=None, fold=0) + k * nominal(self.step)

    def _start(self, k):
        if self.kind == "landmark":
            return None
        if isinstance(self.step, Days) and isinstance(self.size, Days):
            return first_instant(self._nominal_end(k) - nominal(self.size), self.zone)
        return self._size_before(self._end(k))

    def _size_before(self, end):
        if isinstance(self.size, Days):
            return first_instant(highest_wall_time(end, self.zone) - nominal(self.size), self.zone)
        return end - self.size
