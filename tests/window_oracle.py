"""A slow, plain reference for windows and events, which shares no code with ruletide.

It keeps every basket ever admitted, and finds a window's contents by filtering them. Times must
be whole minutes. Instants are kept in UTC, because Python compares and subtracts datetimes of one
zone by their wall time; wall times are naive.
"""

from copy import copy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import cache
from zoneinfo import ZoneInfo

MINUTE = timedelta(minutes=1)
LONGEST_CLOCK_CHANGE = 120  # minutes
DAY, YEAR, STRAY_GAP = (timedelta(days=n) for n in (1, 366, 180))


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
    #: For each basket: its money by item, and its customer.
    values: list[tuple[dict, object]] = field(default_factory=list, compare=False)
    #: For each basket: the time that it counts at, the time that it was given, and its place.
    keys: list[tuple] = field(default_factory=list, compare=False)
    #: Set for a boundary's window: how many places were taken, or the earliest time, by then.
    so_far: object = field(default=None, compare=False)


@dataclass(frozen=True)
class Rules:
    span: timedelta = timedelta(hours=6)
    splits_lines: bool = True
    tags: tuple[str, ...] = ()
    time_tags: tuple[str, ...] = ()
    other_ids: object = None
    remembers_sales: bool = False


@dataclass
class Message:
    """What one event says was bought. Each line is an item, a quantity and an amount."""

    lines: list[tuple[object, Fraction, Fraction]]
    tags: frozenset
    time_tags: frozenset
    customer: object

    @staticmethod
    def of(items, amounts, customer, quantities, rules):
        items = list(items or ())
        numbers = quantities or [1] * len(items), amounts or [0] * len(items)
        lines = zip(items, *([Fraction(str(n)) for n in each] for each in numbers), strict=True)
        tags = frozenset(item for item in items if str(item).startswith(rules.tags))
        timed = frozenset(tag for tag in tags if tag.startswith(rules.time_tags))
        return Message(
            [line for line in lines if line[0] not in tags], tags - timed, timed, customer
        )


@dataclass(eq=False)
class Basket:
    messages: list[Message]
    id: object
    time: datetime | None
    given_time: datetime | None = None
    time_tags: frozenset = frozenset()
    customer: object = None
    place: int = 0  # in a count window
    voided: bool = False
    ever_emitted: bool = False
    is_former: bool = False  # a later basket has taken its id

    @property
    def lines(self):
        return [line for message in self.messages for line in message.lines]

    @property
    def products(self):
        names = {item for item, _, _ in self.lines}
        return {name for name in names if sum(n for item, n, _ in self.lines if item == name) > 0}

    @property
    def is_counted(self):
        return not self.voided and (bool(self.products) or not self.lines)

    @property
    def items(self):
        items = sold = self.products
        for message in self.messages:
            if not message.lines or any(n and item in sold for item, n, _ in message.lines):
                items = items | message.tags
        return frozenset(items | self.time_tags)

    @property
    def compared(self):
        """What a repeat of it must have."""
        return self.items - self.time_tags if self.products or not self.lines else None

    @property
    def values(self):
        money = {name: sum(n for item, _, n in self.lines if item == name) for name in self.items}
        return money, self.customer


def window_of(baskets, *bounds):
    values, keys = [b.values for b in baskets], [(b.time, b.given_time, b.place) for b in baskets]
    return Window([b.items for b in baskets], *bounds, values=values, keys=keys)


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


def stretch(times, middle):
    """The times that a chain of gaps that are not too long joins to `middle`."""
    found = {middle}
    while near := {t for t in times if any(abs(t - other) <= STRAY_GAP for other in found)} - found:
        found |= near
    return sorted(t for t in times if t in found)


class ClockOracle:
    """The clock of a replay: its events have times, and none arrives as it happens."""

    def __init__(self, quorum, tolerance, margin):
        self.quorum, self.tolerance, self.margin = quorum, tolerance, margin
        self.agreed = self.present = self.contradicted = None
        self.votes, self.voters, self.n_unopposed = [], [], quorum

    def support(self, time):
        """One for each vote that is so late, less three for each that isn't; never below zero."""
        score = 0
        for n, vote in enumerate(self.votes):
            score = score + 1 if vote >= time else max(0, score - 3 * (n >= self.n_unopposed))
        return score

    def pending(self):
        ahead = {vote for vote in self.votes if not self.agreed or vote > self.agreed}
        return [
            t for t in sorted(ahead) if self.support(t) > self.support(t + timedelta.resolution)
        ]

    def vote(self, time, id=None, op="sale"):
        voter = id, time.replace(minute=0, second=0, microsecond=0)
        lines = [each for each, its_op in self.voters if its_op != "sale"][-4:] * (op != "sale")
        if id is not None and voter in [*lines, *(each for each, _ in self.voters[-1:])]:
            return
        self.voters.append((voter, op))
        self._guess_present(time)
        if self.agreed and time < self.agreed - DAY:
            return
        self.votes.append(time)
        if self.agreed:
            agreed = [t for t in self.pending() if self.support(t) >= self.quorum]
            self.advance(max(agreed, default=self.agreed))
        elif len(self.votes) == self.quorum:
            self.advance(stretch(self.votes, sorted(self.votes)[self.quorum // 2])[0])

    def advance(self, time):
        self.n_unopposed = min(self.n_unopposed, len(self.votes))
        self.agreed = max(self.agreed or time, time)
        for vote in self.pending():
            if vote <= self.agreed + self.tolerance:
                self.agreed = vote
        self.present = max(self.present or self.agreed, self.agreed)
        if self.contradicted and self.contradicted <= self.agreed:
            self.contradicted = None

    def _guess_present(self, time):
        if self.present and not (self.agreed and time < self.agreed - self.margin):
            newest = max([self.present, *self.pending()])
            if self.agreed and newest > time + self.margin:
                self.contradicted = newest
            if self.present > time + self.margin:
                self.present = max(time, self.agreed or time)
        limit = self.agreed and min(filter(None, [self.contradicted, self.present + DAY]))
        if not limit or time < limit or self.support(limit) > 1:
            self.present = max(self.present or time, time)


class WindowOracle:
    """`size` and `every` are both numbers of baskets, or both spans (`Days` or `timedelta`).

    With a `quorum` of 1, the clock is the newest time so far.
    """

    def __init__(
        self,
        kind,
        size=None,
        every=None,
        origin=None,
        timezone="UTC",
        grace=None,
        quorum=1,
        rules=None,
    ):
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
        self.closed = {}  # By count: each boundary's window, by the place where it ends.
        self.baskets = []  # A basket's index here is its place.
        self.placeless = []  # Those that sold nothing, and have no place.
        self.newest = None  # The last to be counted, while it may yet give its place back.
        self.sales = []  # Those with an id that started a basket, as they came.
        self.rules = rules or Rules()
        self.n_reused_ids = self.n_distant_lines = 0
        self.last_emitted = []  # The baskets of `emitted[-1]`...
        self.edited = False  # ...and whether one of them has been touched since.
        self.fired_at = 0  # By count: how many places were taken when a boundary last fired.
        self.clock = None  # By time: the time that is agreed...
        self.next = None  # ...and the number, from the origin, of the next boundary to fire.
        self.quorum, self.own_clock = quorum, None
        self.tombstones = {}  # By id, the basket that was last voided.
        self.strays = []  # Why each was taken out again.
        self.n_untimed = 0
        if self.timed:
            self.own_clock = self.new_clock()

    def new_clock(self):
        span = nominal(self.step or self.size)
        tolerance = min(self.grace if self.step else span / 10, 5 * MINUTE)
        return ClockOracle(self.quorum, tolerance, margin=min(span, 60 * MINUTE))

    def apply(
        self,
        items,
        id=None,
        time=None,
        op="sale",
        amounts=None,
        customer=None,
        quantities=None,
        agreed="by its own clock",
    ):
        """Take one event, and say what became of it. `agreed` is for one of several partitions."""
        message = Message.of(items, amounts, customer, quantities, self.rules)
        time = given = time and time.astimezone(UTC)
        if self.timed and agreed == "by its own clock":
            if time and self.own_clock.agreed and time > datetime.now(UTC) + YEAR:
                return "future"
            if time:
                self.own_clock.vote(time, id, op)
            agreed = self.own_clock.agreed
        if self.timed and agreed:
            self._advance_clock(agreed)
        if self.timed and not time and op in ("sale", "line", "append"):
            time = self.own_clock.present
        new = Basket([message], id, time, given, message.time_tags, customer, len(self.baskets))

        found = [self._find(id, new, op)]
        if not found[0] and id is not None and op != "sale" and self.rules.other_ids:
            found = [self._find(other, new, op) for other in self.rules.other_ids(id, op)]
        if found := [basket for basket in found if basket]:
            if len(found) > 1 and op != "line":
                return "conflict"
            return self._revisit(
                max(found, key=lambda b: b.time if self.timed else b.place), new, op
            )
        if op in ("replace", "void", "cancel"):
            return "applied" if op == "cancel" else "unknown_id"
        if (voided := self.tombstones.get(id)) and self._is_held(voided, time):
            if op == "sale" and self._repeats(new, voided):
                return "duplicate"
            is_part = (new.compared or set()) <= (voided.compared or set())
            if op != "sale" and is_part and given and given == voided.given_time:
                return "duplicate"
        is_short = not self.timed and (self.kind == "tumbling" or (self.size or 100) < 100)
        if is_short and self.rules.remembers_sales and op == "sale" and id is not None:
            if any(sale.id == id and self._repeats(new, sale) for sale in self.sales[-100:]):
                return "duplicate"
            self.sales.append(copy(new))

        if self.timed and self._is_late(time):
            return "late" if new.is_counted else "applied"
        for basket in self._named(id):
            if (
                not basket.is_former
                and self._is_held(basket, None)
                and self._are_apart(basket, new)
            ):
                basket.is_former = True
                self.n_reused_ids += self._is_in_reach(basket, time)
            elif not basket.is_former:
                basket.id = None
        if new.is_counted:
            self.n_untimed += self.timed and not given
            self._place(new, op)
        else:
            self.placeless.append(new)
        return "applied"

    def now(self):
        """What a snapshot on demand holds."""
        return window_of(*self._open_window())

    @property
    def so_far(self):
        if self.timed:
            return min((basket.time for basket in self.baskets), default=None)
        return len(self.baskets)

    def window_before(self, window, so_far):
        """The last boundary's window that ended before this one began, as it was then."""
        if self.timed:
            k = self._first_boundary_after(window.end - MINUTE) - 1
            return window_of(self._between(self._start(k), min(self._end(k), window.start)))
        first = so_far - self.size
        if self.kind == "tumbling":
            first = self.fired_at if window.so_far is None else so_far - 1
        return self.closed.get(
            max((end for end in self.closed if end <= first), default=0), Window([])
        )

    def usual_cut(self, window, so_far, recent):
        """Where the recent stretch starts, as a time or a place, if the stream is old enough."""
        if not self.timed:
            return so_far - (recent or max((self.size or so_far) // 4, self.step or 1))
        quarter = (nominal(self.size) or window.end - so_far) // 4
        if quarter >= (week := timedelta(7)) / 2:
            quarter = (quarter + week / 2) // week * week
        if not recent and nominal(self.step) >= quarter:
            recent = self.step
        if not isinstance(recent or self.size, Days):
            return window.end - (recent or quarter)
        wall = highest_wall_time(window.end, self.zone) - nominal(recent or quarter)
        return first_instant(wall, self.zone)

    def advance(self, time):
        self.own_clock.advance(time)
        self._advance_clock(time)

    def flush(self):
        """Fire the boundaries up to the latest basket, then the open window if it has any news."""
        if not self.timed:
            self._fire_by_count()
        elif not self.step:
            if end := self._open_window()[2]:
                self.advance(end)
        else:
            if not self.clock and (first := self._first_times()):
                self.advance(first[-1])
            if self.clock:
                ahead = [basket.time for basket in self._between(self.clock, None)]
                last = stretch([self.clock, *ahead], self.clock)[-1]
                self._take_out([b for b in self._between(last, None) if b.time > last], "future")
                latest = max((basket.time for basket in self.baskets), default=last)
                self.advance(latest if last < latest <= last + STRAY_GAP else last)
                self._fire_by_time(until=self.clock)
        baskets, start, end = self._open_window()
        if baskets and (self.edited or not all(basket.ever_emitted for basket in baskets)):
            self._emit(baskets, start, end, partial=True)

    # Every kind of window

    def _named(self, id):
        every = [*self.baskets, *self.placeless]
        return [b for b in every if id is not None and b.id == id and not b.voided]

    def _are_apart(self, one, other, span=None):
        times = one.given_time, other.given_time
        return all(times) and abs(times[0] - times[1]) >= (span or self.rules.span)

    def _is_in_reach(self, basket, time):
        return self._is_held(basket, time) and not (self.timed and self._is_far_ahead(basket, time))

    def _find(self, id, new, op):
        """The basket that an event with this id belongs to, or None."""
        held = [basket for basket in self._named(id) if self._is_held(basket, None)]
        holders = [basket for basket in held if not basket.is_former]
        formers = [basket for basket in held if basket.is_former and new.given_time]
        formers.sort(
            key=lambda basket: (abs(basket.given_time - new.given_time), basket.given_time)
        )
        found = [basket for basket in holders + formers if not self._are_apart(basket, new)]
        if op == "line" and self.rules.splits_lines:
            lines = [(item, n) for item, n, amount in new.lines if n or amount]
            for basket in holders if lines and not self.n_reused_ids else ():
                found += [basket] * all(n < 0 and item in basket.products for item, n in lines)
        elif op != "sale" and not (op == "cancel" and self.n_reused_ids):
            found += holders
        if found and (op in ("replace", "void", "cancel") or self._is_in_reach(found[0], new.time)):
            return found[0]
        return None

    def _repeats(self, new, basket):
        return new.compared == basket.compared and new.given_time in (None, basket.given_time)

    def _place(self, basket, op):
        if not self.timed:
            self._fire_by_count()  # A boundary may have been waiting for an append to end.
        basket.place, self.newest = len(self.baskets), None if op == "sale" else basket
        self.baskets.append(basket)
        if op == "sale" and not self.timed:
            self._fire_by_count()

    def _revisit(self, basket, new, op):
        if op == "sale":
            return "duplicate" if self._repeats(new, basket) else "conflict"
        was_counted = basket.is_counted
        self.edited |= basket in self.last_emitted
        if op in ("void", "cancel"):
            basket.voided, self.tombstones[basket.id] = True, basket
            return "applied"
        if op == "replace":
            basket.messages, basket.customer = new.messages, new.customer or basket.customer
        else:
            basket.messages = basket.messages + new.messages
            basket.customer = basket.customer or new.customer
        self.n_distant_lines += op == "line" and self._are_apart(basket, new, 60 * MINUTE)
        if basket.is_counted and not was_counted:
            basket.ever_emitted = False
            if basket in self.placeless:
                self.placeless.remove(basket)
                self._place(basket, op)
            elif self.timed:
                self.newest = None
        elif was_counted and not basket.is_counted and basket is self.newest:
            self.placeless.append(self.baskets.pop())
            self.newest = None
        return "applied"

    def _is_held(self, basket, time):
        """Whether the window still has a basket's place, and would if the clock stood at `time`."""
        if not self.timed:
            return basket.place >= self._first_place()
        if self.kind == "landmark" or not (self.clock or time):
            return True
        if not self.step:
            return basket.time > self._size_before(max(filter(None, [self.clock, time])))
        boundaries = [self.next] if self.clock else []
        boundaries += [self._first_boundary_after(time - self.grace)] if time else []
        return basket.time >= self._start(max(boundaries))

    def _is_far_ahead(self, basket, time):
        """Whether it is waiting, and a sale at `time` would have left a day before its turn."""
        if self.clock and basket.time < (
            self._end(self.next) if self.step else self.clock + MINUTE / 60
        ):
            return False
        return not self._is_held(Basket([], None, time), basket.time - DAY)

    def _first_place(self):
        if self.kind == "sliding":
            return max(0, len(self.baskets) - self.size)
        return self.fired_at if self.kind == "tumbling" else 0

    def _open_window(self):
        if not self.timed:
            return [b for b in self.baskets[self._first_place() :] if b.is_counted], None, None
        times = [basket.time for basket in self.baskets]
        known = [self.clock, times and min(self.own_clock.present, max(times))]
        if not (present := max(filter(None, known), default=None)):
            return [], None, None
        if times and present < max(times) <= present + STRAY_GAP:
            _, start, _ = whole = self._window_at(max(times))
            if start is None or start < min(times) or (self.step and start == min(times)):
                return whole
        return self._window_at(present)

    def _window_at(self, time):
        if not self.step:
            start = self._size_before(time)
            return [b for b in self._between(None, None) if start < b.time <= time], start, time
        k = self._first_boundary_after(time)
        start, end = self._start(k), self._end(k)
        return self._between(start, end), start, end

    def _emit(self, baskets, start, end, partial):
        if not baskets and self.emitted and not self.emitted[-1].baskets:
            return
        self.emitted.append(replace(window_of(baskets, start, end, partial), so_far=self.so_far))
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
                self.closed[places] = self.now()
                self.fired_at, self.newest = places, None

    # Time windows

    def _advance_clock(self, time):
        if not self.clock:
            [start, *_] = self._first_times() or [time]
            self.clock = time if start - STRAY_GAP <= time < start else start
            self.placeless += [basket for basket in self.baskets if not basket.is_counted]
            self.baskets, self.newest = self._between(None, None), None
            if self.kind != "landmark":
                self._take_out(self._between(None, self.clock), "late")
            if self.step:
                self.next = self._first_boundary_after(self.clock - self.grace * bool(self.size))
        self.clock = max(self.clock, time)
        if self.step:
            self._fire_by_time(until=self.clock - self.grace)

    def _first_times(self):
        """Those of the baskets so far, less any that most are far from."""
        times = sorted(basket.time for basket in self._between(None, None))
        most = times and stretch(times, times[len(times) // 2])
        return most if 2 * len(most) > len(times) else times

    def _take_out(self, strays, reason):
        self.baskets = [basket for basket in self.baskets if basket not in strays]
        self.strays += [reason] * len(strays)

    def _fire_by_time(self, until):
        earliest = min((basket.time for basket in self.baskets), default=None)
        while (end := self._end(self.next)) <= until:
            if earliest and earliest < end:
                start = self._start(self.next)
                partial = start is not None and start < earliest
                self._emit(self._between(start, end), start, end, partial)
            self.next += 1

    def _is_late(self, time):
        if self.kind == "landmark" or not self.clock:
            return False
        if not self.step:
            return time <= self._size_before(self.clock)
        return time < self._end(self.next - 1) and time < self._start(self.next)

    def _between(self, start, end):
        """The counted baskets in `[start, end)`, where None is no limit."""
        return [
            basket
            for basket in self.baskets
            if basket.is_counted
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
