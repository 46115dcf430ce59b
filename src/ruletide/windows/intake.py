"""The way into a window: checking what is fed to it, and counting what became of it."""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from numbers import Integral
from threading import RLock, get_ident
from typing import Any, get_args

import msgspec
import numpy as np

from ruletide.model.arrays import Longs, Rows
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError, Reason, Rejected, RuletideError
from ruletide.model.event import BasketId, Event, Op
from ruletide.model.extent import Extent
from ruletide.model.packing import pack
from ruletide.windows.by_count import CountLedger
from ruletide.windows.by_time import SteppedLedger, TrailingLedger
from ruletide.windows.ledger import Ledger
from ruletide.windows.times import EARLIEST, LATEST, NEVER, instant_of, instants_at, moment_of, now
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


class Intake:
    """Feeds a ledger under a lock, which is free only between whole events.

    If `on_boundary` raises, that event is finished first. With no `on_rejected`, a refusal raises.
    """

    def __init__(
        self,
        window: Window,
        on_boundary: Callable[[Extent], None],
        on_rejected: Callable[[Rejected], None] | None,
    ) -> None:
        kind = CountLedger if not window.timed else SteppedLedger if window.step else TrailingLedger
        self.ledger: Ledger = kind(window, self._boundary)
        self.lock = RLock()
        self.feeder: int | None = None  # the thread that last fed it
        self._zone = window.zone
        self._on_boundary, self._on_rejected = on_boundary, on_rejected
        self._at_boundary = False
        self._failure: BaseException | None = None
        self._applied = self._duplicates = 0
        self._rejected: Counter[Reason] = Counter()

    def stats(self) -> Stats:
        with self.lock:
            by_reason, emitted = self._rejected, self.ledger.n_emitted
            rejected, late = by_reason.total(), by_reason["late"]
            return Stats(self._applied, self._duplicates, rejected, late, dict(by_reason), emitted)

    def add(self, items: Any, id: Any = None, time: Any = None, op: Any = "sale") -> None:
        with self.lock:
            self._enter()
            try:
                if op not in _OPS:
                    raise Rejected("malformed", f"op is one of {', '.join(_OPS)}, not {op!r}")
                if type(id) is not str and (id is not None or op != "sale"):
                    id = _check_id(id, op)
                instant = NEVER if time is None else instant_of(time, self._zone)
                if self.ledger.apply(None if op == "void" else pack(items), id, instant, op):
                    self._applied += 1
                else:
                    self._duplicates += 1
            except Rejected as error:
                self._rejected[error.reason] += 1
                error.event = Event(items, id, time, op)
                if self._on_rejected is None:
                    raise
                self._on_rejected(error)
            finally:
                if self._failure:
                    self._raise_failure()

    def add_many(self, baskets: Iterable[Any]) -> None:
        _check_many(baskets)
        applied, handled = self._applied, self._handled()
        try:
            if isinstance(baskets, Baskets):
                self._add_table(baskets)
            elif isinstance(baskets, list | tuple):
                self._add_lists(baskets)
            else:  # with no reading ahead, which a refusal would lose and a live feed would stall
                self._add_each(baskets)
        except Rejected as error:
            error.in_batch, error.index = True, self._handled() - handled - 1
            error.applied = self._applied - applied
            raise
        except BaseException as error:
            error.add_note(f"add_many had dealt with {self._handled() - handled} baskets.")
            raise

    def flush(self) -> None:
        with self.lock:
            self._enter()
            self.ledger.flush()
            self._raise_failure()

    def _add_each(self, baskets: Iterable[Any]) -> None:
        for basket in baskets:
            if isinstance(basket, Event):
                self.add(basket.items, basket.id, basket.time, basket.op)
            else:
                self.add(basket)

    def _add_lists(self, baskets: Sequence[Any]) -> None:
        encode = self.ledger.store.dictionary.encode_lists
        self._add_runs(
            self._arrival_times(len(baskets)),
            lambda start, stop: encode(baskets[start:stop]),
            lambda start, stop: baskets[start:stop],
        )

    def _add_table(self, table: Baskets) -> None:
        """A table has no order of arrival, so one with times is replayed in their order."""
        if table.times is None:
            times = self._arrival_times(len(table))
        else:
            times = table.times.astype("datetime64[us]").view(np.int64)
            if len(times) and not EARLIEST <= times.min() <= times.max() < LATEST:
                raise InputError("each basket's time must be between the years 1000 and 9000")
            times = times if table.zoned else instants_at(times, self._zone)
            if (times[1:] < times[:-1]).any():
                order = np.argsort(times, kind="stable")
                table, times = table.take(order), times[order]
        rows, dictionary = table.rows, self.ledger.store.dictionary

        def events(start: int, stop: int) -> Iterable[Event]:
            for at in range(start, stop):
                items = [table.labels[code] for code in rows.row(at).tolist()]
                yield Event(items, time=_moment(times.item(at)))

        self._add_runs(
            times, lambda *run: dictionary.encode_table(table, rows.between(*run)), events
        )

    def _add_runs(
        self,
        times: Longs,
        encode: Callable[[int, int], Rows | None],
        one_by_one: Callable[[int, int], Iterable[Any]],
    ) -> None:
        """Admit runs of uneventful baskets as arrays. Whatever needs a decision goes alone."""
        start = 0
        while start < len(times):
            with self.lock:
                self._enter()
                stop = start + self.ledger.room(times[start : start + _BATCH])
                rows = None
                if stop - start >= _FEW:
                    self.ledger.commit()
                    rows = encode(start, stop)
                if rows is not None:
                    self._applied += rows.n
                    self.ledger.admit(rows, times[start:stop])
                    self._raise_failure()
            if rows is None:
                stop = max(stop, start + 1)
                self._add_each(one_by_one(start, stop))
            start = stop

    def _arrival_times(self, n: int) -> Longs:
        return np.broadcast_to(np.int64(now() if self.ledger.window.timed else NEVER), n)

    def _handled(self) -> int:
        return self._applied + self._duplicates + self._rejected.total()

    def _enter(self) -> None:
        if self._at_boundary:
            raise RuletideError("a subscriber can't feed or flush the miner that is calling it")
        self.feeder = get_ident()

    def _boundary(self, extent: Extent) -> None:
        if self._failure and not isinstance(self._failure, Exception):
            return  # an interrupt: get out quickly
        self._at_boundary = True
        try:
            self._on_boundary(extent)
        except BaseException as error:
            self._failure = (
                self._failure if isinstance(error, Exception) and self._failure else error
            )
        finally:
            self._at_boundary = False

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure


def _check_many(baskets: object) -> None:
    if isinstance(baskets, str | bytes | Mapping) or hasattr(baskets, "columns"):
        hint = "; ruletide.read makes baskets of a file or a data frame"
        raise InputError(f"expected a list of baskets, not a {type(baskets).__name__}{hint}")
    if not isinstance(baskets, Iterable):
        raise InputError(f"expected a list of baskets, not {reprlib.repr(baskets)}")


def _check_id(id: object, op: Op) -> BasketId:
    if isinstance(id, str):
        return str.__str__(id)
    if isinstance(id, Integral) and not isinstance(id, bool):
        return int(id)
    problem = (
        f"{op} needs an id" if id is None else f"an id is text or an int, not {reprlib.repr(id)}"
    )
    raise Rejected("malformed", problem)


def _moment(instant: int) -> datetime | None:
    return None if instant == NEVER else moment_of(instant, UTC)
