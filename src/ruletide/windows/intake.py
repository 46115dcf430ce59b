"""The way into a window: checking what is fed to it, and counting what became of it."""

from __future__ import annotations

import logging
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from threading import RLock, get_ident
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec
import numpy as np

from ruletide.model.arrays import Longs, Rows
from ruletide.model.baskets import Baskets
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import Reason, Rejected, RuletideError
from ruletide.model.event import BasketId, Event, Op
from ruletide.model.packing import pack, unpack
from ruletide.model.tuning import tuning
from ruletide.windows.batches import Sales, check_many, of_sequence, of_table
from ruletide.windows.clock import KINDS, SALE, Reading, Votes, tag_of
from ruletide.windows.count_operator import CountOperator
from ruletide.windows.operator import OnBoundary, WindowOperator
from ruletide.windows.time_operators import HoppingTimeOperator, SlidingTimeOperator
from ruletide.windows.times import (
    FOREVER,
    NEVER,
    instant_of,
    now,
)
from ruletide.windows.window import Window

T = TypeVar("T")

_log = logging.getLogger("ruletide")
_OPS = get_args(Op)


class Stats(msgspec.Struct, frozen=True):
    """What became of the events so far."""

    applied: int
    duplicates: int
    rejected: int
    late: int  #: among the rejected
    rejected_by_reason: Mapping[Reason, int]
    boundaries: int
    untimed: int = 0  #: sales with no time, in a stream whose events have times


class Arrival(NamedTuple):
    """How one event of a source came, or with arrays, how each of many did."""

    stamp: Any  # the clock never runs ahead of it; FOREVER for none
    is_trusted: bool  # whether the stamp is the broker's or ours, and not the producer's
    reading: Any = None  # that of its part's clock, if the source has read that already

    def take(self, run: slice) -> Arrival:
        readings = None if self.reading is None else self.reading[run]
        return Arrival(self.stamp[run], self.is_trusted, readings)

    def each(self) -> Iterator[Arrival]:
        readings = repeat(None) if self.reading is None else self.reading.tolist()
        return map(Arrival, self.stamp.tolist(), repeat(self.is_trusted), readings)


_DIRECT = Arrival(FOREVER, is_trusted=False)


class Intake:
    """Feeds a ledger under a lock, which is free only between whole events.

    If `on_boundary` raises, that event is finished first. A refusal not handled raises.
    """

    def __init__(
        self,
        window: Window,
        on_boundary: OnBoundary,
        on_rejected: Callable[[Rejected], bool],
        stepped: type[HoppingTimeOperator] = HoppingTimeOperator,
    ) -> None:
        kind = (
            CountOperator if not window.timed else stepped if window.step else SlidingTimeOperator
        )
        self.operator: WindowOperator = kind(window, self._boundary, self._stray)
        self.lock = RLock()
        self.feeder: int | None = None  # the thread that last fed it
        self._zone, self._is_timed = window.zone, window.timed
        self._on_boundary, self._on_rejected = on_boundary, on_rejected
        self._at_boundary = False
        self._failure: BaseException | None = None
        self._batch_start: tuple[int, int] | None = None  # applied and handled, in `add_many`
        self._applied = self._duplicates = 0
        self._rejected: Counter[Reason] = Counter()

    def stats(self) -> Stats:
        with self.lock:
            by_reason, emitted = self._rejected, self.operator.n_emitted
            rejected, late = by_reason.total(), by_reason["late"]
            counts = self._applied, self._duplicates, rejected, late, dict(by_reason)
            return Stats(*counts, emitted, self.operator.n_untimed)

    def state(self) -> dict[str, int]:
        return {"applied": self._applied, "duplicates": self._duplicates, **self._rejected}  # type: ignore[dict-item]

    def resume(self, state: Mapping[str, int]) -> None:
        self._applied, self._duplicates = state["applied"], state["duplicates"]
        self._rejected = Counter({why: state[why] for why in get_args(Reason) if why in state})

    def add(self, items: Any, id: Any, time: Any, op: Any, arrival: Arrival = _DIRECT) -> None:
        with self.lock:
            if self._at_boundary:
                self.check_between_events()
            self.feeder = get_ident()
            try:
                if op not in _OPS:
                    raise Rejected("malformed", f"op is one of {', '.join(_OPS)}, not {op!r}")
                if not (type(id) is str and id.isascii()) and (id is not None or op != "sale"):
                    id = _check_id(id, op)
                instant = NEVER if time is None else instant_of(time, self._zone)
                packed = None if op == "void" else pack(items)
                reading = self._read_clock(id, instant, op, arrival) if self._is_timed else None
                if self.operator.apply(packed, id, instant, op, reading):
                    self._applied += 1
                else:
                    self._duplicates += 1
            except Rejected as error:
                self._refuse(error, Event(items, id, time, op))
            finally:
                if self._failure:
                    self._raise_failure()

    def add_many(self, baskets: Iterable[Any], arrivals: Arrival | None = None) -> None:
        """`arrivals` is for a list of events from a source."""
        check_many(baskets)
        outer, start = self._batch_start, (self._applied, self.n_handled)
        self._batch_start = start
        try:
            if isinstance(baskets, Baskets):
                self._add_sales(of_table(baskets, self._zone), None)
            elif isinstance(baskets, list | tuple):
                for at in range(0, len(baskets), tuning.feed_batch):
                    run = slice(at, at + tuning.feed_batch)
                    self._add_some(baskets[run], arrivals and arrivals.take(run))
            else:
                self._add_each(baskets)  # reading ahead would stall a live feed, or lose some of it
        except BaseException as error:
            if not isinstance(error, Rejected):
                error.add_note(f"add_many had dealt with {self.n_handled - start[1]} baskets.")
            raise
        finally:
            self._batch_start = outer

    def advance(self, time: int) -> None:
        """Move the clock to a time that needs no agreement."""
        with self.lock:
            self._enter()
            self.operator.advance(time)
            self._raise_failure()

    def flush(self) -> None:
        with self.lock:
            self._enter()
            self._shielded(self.operator.flush)

    def take_back_duplicates(self, ids: Sequence[BasketId]) -> None:
        """These held baskets turn out to be duplicates of some that are counted elsewhere."""
        with self.lock:
            ledger = self.operator
            for id in ids:
                place = ledger.staging.find(id, NEVER)
                assert place is not None
                ledger.n_untimed -= ledger.n_untimed > 0 and ledger.staging.time_at(place) == NEVER
                ledger.staging.edit(id, None)
            self._applied -= len(ids)
            self._duplicates += len(ids)

    def check_between_events(self) -> None:
        if self._at_boundary:
            raise RuletideError("a subscriber can't feed, flush or save the miner that calls it")

    @property
    def n_handled(self) -> int:
        return self._applied + self._duplicates + self._rejected.total()

    def _refuse(self, error: Rejected, event: Event) -> None:
        error.event = event
        if self._batch_start:
            applied, handled = self._batch_start
            error.index, error.applied = self.n_handled - handled, self._applied - applied
            error.in_batch = True
        self._rejected[error.reason] += 1
        if not self._on_rejected(error):
            raise error

    def _stray(self, error: Rejected) -> None:
        """Whoever fed that basket was told that it was applied, so this raises nothing."""
        self._applied -= 1
        self._rejected[error.reason] += 1
        error.is_stray = True
        if not self._call_back(self._on_rejected, error):
            _log.warning("a basket was left out as %s: %s", error.reason, error.detail)

    def _read_clock(self, id: BasketId | None, time: int, op: Op, arrival: Arrival) -> Reading:
        stamp, is_trusted, reading = arrival
        return reading or self.operator.clock().read(
            time, stamp, stamp if is_trusted else now(), tag_of(id), KINDS[op]
        )

    def _add_each(self, baskets: Iterable[Any], arrivals: Arrival | None = None) -> None:
        each = arrivals.each() if arrivals else repeat(_DIRECT)
        for basket, arrival in zip(baskets, each, strict=False):
            if isinstance(basket, Event):
                self.add(basket.items, basket.id, basket.time, basket.op, arrival)
            else:
                self.add(basket, None, None, "sale", arrival)

    def _add_some(self, baskets: Sequence[Any], arrivals: Arrival | None) -> None:
        sales = of_sequence(baskets, self._zone) if len(baskets) >= tuning.min_feed_batch else None
        if sales is None:
            self._add_each(baskets, arrivals)
        else:
            self._add_sales(sales, arrivals)

    def _add_sales(self, sales: Sales, arrivals: Arrival | None) -> None:
        """Admit runs of uneventful sales as arrays. Whatever needs a decision goes alone."""
        n_sales, start = len(sales.times), 0
        while start < n_sales:
            with self.lock:
                self._enter()
                room, is_admitted = self._admit_from(start, sales, arrivals)
            run = slice(start, start + room)
            if not is_admitted:
                # Going on to the next few costs less than looking ahead again for each.
                run = slice(start, min(start + max(room, tuning.min_feed_batch // 4 + 1), n_sales))
                self._add_each(sales.one_by_one(run), arrivals and arrivals.take(run))
            start = run.stop

    def _admit_from(self, start: int, sales: Sales, arrivals: Arrival | None) -> tuple[int, bool]:
        """How many sales need no decision, and whether they went in as arrays."""
        ledger, run = self.operator, slice(start, start + tuning.feed_batch)
        readings, votes = sales.times[run], None  # a count window only counts its readings
        if self._is_timed and arrivals and arrivals.reading is not None:
            readings = arrivals.reading[run]
        elif self._is_timed:
            votes = _votes(sales.times[run], arrivals and arrivals.take(run))
            votes.tags[0] = tag_of(sales.ids[start]) if sales.ids else 0
            readings = ledger.read_clock(ledger.clock().copy(), votes)
        room = ledger.room(readings)
        if room < tuning.min_feed_batch:
            return room, False
        run = slice(start, start + room)
        ids = sales.ids[run]
        ledger.commit()
        rows = sales.encode(ledger.store.dictionary, run) if ledger.are_new(ids) else None
        if rows is None:
            return room, False
        if votes:  # the ids all differ, so only those at the ends can repeat a neighbour's
            votes.tags[room - 1] = tag_of(ids[-1]) if ids else 0
            ledger.read_clock(ledger.clock(), Votes(*(column[:room] for column in votes)))
        self._shielded(partial(self._admit, rows, ids, sales.times[run], readings[:room]))
        return room, True

    def _enter(self) -> None:
        self.check_between_events()
        self.feeder = get_ident()

    def _shielded(self, change: Callable[[], None]) -> None:
        try:
            self.operator.shield.run(change)
        finally:
            self._raise_failure()

    def _admit(
        self, rows: Rows, ids: Sequence[BasketId | None], times: Longs, readings: Longs
    ) -> None:
        self._applied += rows.n
        self.operator.admit(rows, ids, times, readings)

    def _boundary(self, extent: WindowBounds) -> bool:
        return self._call_back(self._on_boundary, extent)

    def _call_back(self, callback: Callable[[T], Any], argument: T) -> bool:
        """In the middle of an event. A failure waits until that is finished."""
        if self._failure and not isinstance(self._failure, Exception):
            return False  # an interrupt: get out quickly
        shield = self.operator.shield
        was_up = shield.is_up
        try:
            self._at_boundary, shield.is_up = True, False
            return bool(callback(argument))
        except BaseException as error:
            if not (self._failure and isinstance(error, Exception)):
                self._failure = error
            return True
        finally:
            self._at_boundary, shield.is_up = False, was_up

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure


def _votes(times: Longs, arrivals: Arrival | None) -> Votes:
    stamps = arrivals.stamp if arrivals else np.full(len(times), FOREVER)
    arrived = stamps if arrivals and arrivals.is_trusted else np.full(len(times), now())
    return Votes(times, stamps, arrived, np.zeros_like(times), np.full(len(times), SALE))


def _check_id(id: object, op: Op) -> BasketId:
    if id is None:
        raise Rejected("malformed", f"{op} needs an id")
    if type(id) is int and 0 <= id < 2**63:
        return id
    try:
        return unpack(pack([id]))[0]
    except Rejected:
        problem = f"an id is text or a 64-bit int, not {reprlib.repr(id)}"
        raise Rejected("malformed", problem) from None
