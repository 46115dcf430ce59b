"""The way into a window: checking what is fed to it, and counting what became of it."""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from threading import RLock, get_ident
from typing import Any, get_args

import msgspec
import numpy as np

from ruletide.model.arrays import Longs, Rows
from ruletide.model.baskets import Baskets
from ruletide.model.errors import Reason, Rejected, RuletideError
from ruletide.model.event import BasketId, Event, Op
from ruletide.model.extent import Extent
from ruletide.model.packing import pack, unpack
from ruletide.windows.batches import Sales, check_many, of_sequence, of_table
from ruletide.windows.by_count import CountLedger
from ruletide.windows.by_time import SteppedLedger, TrailingLedger
from ruletide.windows.ledger import Ledger, OnBoundary
from ruletide.windows.times import (
    FOREVER,
    NEVER,
    instant_of,
    now,
)
from ruletide.windows.window import Window

_OPS = get_args(Op)
#: Baskets go to the kernels this many at a time, at most; with fewer than the second, one by one.
_BATCH, _FEW = 8192, 64


class Stats(msgspec.Struct, frozen=True):
    """What became of the events so far."""

    applied: int
    duplicates: int
    rejected: int
    late: int  #: among the rejected
    rejected_by_reason: Mapping[Reason, int]
    boundaries: int
    untimed: int = 0  #: sales with no time, in a stream whose events have times


class Intake:
    """Feeds a ledger under a lock, which is free only between whole events.

    If `on_boundary` raises, that event is finished first. With no `on_rejected`, a refusal raises.
    """

    def __init__(
        self,
        window: Window,
        on_boundary: OnBoundary,
        on_rejected: Callable[[Rejected], None] | None,
        stepped: type[SteppedLedger] = SteppedLedger,
    ) -> None:
        kind = CountLedger if not window.timed else stepped if window.step else TrailingLedger
        self.ledger: Ledger = kind(window, self._boundary)
        self.lock = RLock()
        self.feeder: int | None = None  # the thread that last fed it
        self._zone = window.zone
        self._on_boundary, self._on_rejected = on_boundary, on_rejected
        self._at_boundary = False
        self._failure: BaseException | None = None
        self._batch_start: tuple[int, int] | None = None  # applied and handled, in `add_many`
        self._applied = self._duplicates = 0
        self._rejected: Counter[Reason] = Counter()

    def stats(self) -> Stats:
        with self.lock:
            by_reason, emitted = self._rejected, self.ledger.n_emitted
            rejected, late = by_reason.total(), by_reason["late"]
            return Stats(self._applied, self._duplicates, rejected, late, dict(by_reason), emitted)

    def state(self) -> dict[str, int]:
        return {"applied": self._applied, "duplicates": self._duplicates, **self._rejected}  # type: ignore[dict-item]

    def resume(self, state: Mapping[str, int]) -> None:
        self._applied, self._duplicates = state["applied"], state["duplicates"]
        self._rejected = Counter({why: state[why] for why in get_args(Reason) if why in state})

    def add(self, items: Any, id: Any, time: Any, op: Any, received: int = FOREVER) -> None:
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
                if self.ledger.apply(packed, id, instant, op, received):
                    self._applied += 1
                else:
                    self._duplicates += 1
            except Rejected as error:
                self._refuse(error, Event(items, id, time, op))
            finally:
                if self._failure:
                    self._raise_failure()

    def add_many(self, baskets: Iterable[Any], received: Longs | None = None) -> None:
        """`received` is for a list of events: when each reached its broker, in microseconds."""
        check_many(baskets)
        outer, start = self._batch_start, (self._applied, self.n_handled)
        self._batch_start = start
        try:
            if isinstance(baskets, Baskets):
                self._add_sales(of_table(baskets, self._zone), None)
            elif isinstance(baskets, list | tuple):
                for at in range(0, len(baskets), _BATCH):
                    stamps = None if received is None else received[at : at + _BATCH]
                    self._add_some(baskets[at : at + _BATCH], stamps)
            else:
                self._add_each(baskets)  # reading ahead would stall a live feed, or lose some of it
        except BaseException as error:
            if not isinstance(error, Rejected):
                error.add_note(f"add_many had dealt with {self.n_handled - start[1]} baskets.")
            raise
        finally:
            self._batch_start = outer

    def advance(self, time: int) -> None:
        """Move the clock on, as an event at that time would."""
        with self.lock:
            self._enter()
            self.ledger.see(time)
            self._raise_failure()

    def flush(self) -> None:
        with self.lock:
            self._enter()
            self._shielded(self.ledger.flush)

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
        if self._on_rejected is None:
            raise error
        self._on_rejected(error)

    def _add_each(self, baskets: Iterable[Any], received: Longs | None = None) -> None:
        stamps = repeat(FOREVER) if received is None else received.tolist()
        for basket, stamp in zip(baskets, stamps, strict=False):
            if isinstance(basket, Event):
                self.add(basket.items, basket.id, basket.time, basket.op, stamp)
            else:
                self.add(basket, None, None, "sale", stamp)

    def _add_some(self, baskets: Sequence[Any], received: Longs | None) -> None:
        sales = of_sequence(baskets, self._zone) if len(baskets) >= _FEW else None
        if sales is None:
            self._add_each(baskets, received)
        else:
            self._add_sales(sales, received)

    def _add_sales(self, sales: Sales, received: Longs | None) -> None:
        """Admit runs of uneventful sales as arrays. Whatever needs a decision goes alone."""
        ledger, n_sales = self.ledger, len(sales.times)
        received = np.full(n_sales, FOREVER) if received is None else received
        start = 0
        while start < n_sales:
            with self.lock:
                self._enter()
                times, stamps = (a[start : start + _BATCH] for a in (sales.times, received))
                if ledger.window.timed:
                    times = np.where(
                        times > NEVER, times, np.where(stamps < FOREVER, stamps, now())
                    )
                room = ledger.room(times, stamps)
                run, rows = slice(start, start + room), None
                if room >= _FEW:
                    ledger.commit()
                    if ledger.staging.are_new(sales.ids[run]):
                        rows = sales.encode(ledger.store.dictionary, run)
                if rows is not None:
                    self._shielded(
                        partial(self._admit, rows, sales.ids[run], times[:room], stamps[:room])
                    )
            if rows is None:
                # Going on to the next few costs less than looking ahead again for each.
                run = slice(start, min(start + max(room, _FEW // 4 + 1), n_sales))
                self._add_each(sales.one_by_one(run), received[run])
            start = run.stop

    def _enter(self) -> None:
        self.check_between_events()
        self.feeder = get_ident()

    def _shielded(self, change: Callable[[], None]) -> None:
        try:
            self.ledger.shield.run(change)
        finally:
            self._raise_failure()

    def _admit(
        self, rows: Rows, ids: Sequence[BasketId | None], times: Longs, received: Longs
    ) -> None:
        self._applied += rows.n
        self.ledger.admit(rows, ids, times, received)

    def _boundary(self, extent: Extent) -> bool:
        if self._failure and not isinstance(self._failure, Exception):
            return False  # an interrupt: get out quickly
        shield = self.ledger.shield
        try:
            self._at_boundary, shield.is_up = True, False
            return self._on_boundary(extent)
        except BaseException as error:
            if not (self._failure and isinstance(error, Exception)):
                self._failure = error
            return True
        finally:
            self._at_boundary, shield.is_up = False, True

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure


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
