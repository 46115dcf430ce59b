"""Checks the events that are fed to a window, applies them, and counts their outcomes."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from threading import RLock, get_ident
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args

import msgspec
from msgspec.structs import astuple

from ruletide.ingest.times import instant_of
from ruletide.model.arrays import Indices
from ruletide.model.basket_packing import pack
from ruletide.model.baskets import Baskets
from ruletide.model.errors import PluginError, Reason, Rejected, RuletideError
from ruletide.model.event import Event, Item
from ruletide.model.event_table import DEFAULT_RULES, OPS, BasketRules, EventTable
from ruletide.model.times import FOREVER, NEVER, now
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.windows.basket_lines import checked_lines
from ruletide.windows.batches import (
    REMOVALS,
    EventBatch,
    check_many,
    checked_id,
)
from ruletide.windows.clock import KINDS, Reading, StreamClock, tag_of
from ruletide.windows.fast_path import SaleRun, runs_of
from ruletide.windows.id_index import Name, NewId
from ruletide.windows.operator import WindowOperator
from ruletide.windows.table_batches import event_of, event_table, events_in, in_time_order

T = TypeVar("T")
#: What became of one event.
Outcome: TypeAlias = Literal["applied", "duplicate"] | Rejected

_log = logging.getLogger("ruletide")


class Stats(msgspec.Struct, frozen=True):
    """Counts of what became of all the events so far.

    >>> import ruletide
    >>> miner = ruletide.Miner()
    >>> miner.add(["tea"], id="r1")
    >>> miner.add(["tea"], id="r1")
    >>> miner.stats.applied, miner.stats.duplicates
    (1, 1)
    """

    applied: int
    duplicates: int
    rejected: int
    late: int  #: among the rejected
    rejected_by_reason: Mapping[Reason, int]
    boundaries: int
    untimed: int = 0  #: sales with no time, in a stream whose events have times
    reused_ids: int = 0  #: baskets that took the id of one that was dated far from them
    distant_lines: int = 0  #: lines that joined a basket dated an hour or more from them

    @property
    def handled(self) -> int:
        """The number of events that were applied, duplicates or rejected."""
        return self.applied + self.duplicates + self.rejected


class WindowStatus(NamedTuple):
    """The counts of a window's events and baskets at one moment.

    >>> import ruletide
    >>> miner = ruletide.Miner(window=ruletide.Sliding(2))
    >>> miner.add_many([["tea"], ["jam"], ["bread"]])
    >>> miner.window_status().n_baskets
    2
    """

    stats: Stats
    n_baskets: int
    n_waiting: int  #: of those baskets, the ones that are dated after the next boundary


@dataclass
class _OpenBatch:
    """The batch that is being fed, with the processor's counts when it began."""

    n_applied: int
    n_handled: int
    #: For `feed`: by index, the outcome of each event so far that was not applied.
    outcomes: dict[int, Outcome] | None = None
    on_error: Callable[[PluginError], None] | None = None


class EventProcessor:
    """Feeds events to a window operator, under a lock that is released only between events.

    If `on_boundary` raises, the current event is still applied, and then the error is raised.
    `on_rejected` returns whether it handled the rejection; if not, the rejection is raised.
    """

    def __init__(
        self,
        operator: WindowOperator,
        on_boundary: Callable[[WindowBounds], bool],
        on_rejected: Callable[[Rejected], bool],
    ) -> None:
        self.operator, self.window = operator, operator.window
        operator.on_boundary = partial(self._call_back, on_boundary)
        operator.on_stray = self._reject_stray
        self.lock = RLock()
        self.feeding_thread: int | None = None
        #: Those of the latest table that was fed.
        self.rules = DEFAULT_RULES
        self._zone, self._is_timed = self.window.zone, self.window.timed
        self._on_rejected = on_rejected
        self._on_stray: Callable[[Rejected], None] | None = None
        self._in_callback = False
        self._deferred_error: BaseException | None = None
        self._batch: _OpenBatch | None = None
        self._n_applied = self._n_duplicates = 0
        self._n_rejected: Counter[Reason] = Counter()

    @property
    def stats(self) -> Stats:
        with self.lock:
            by_reason, operator = self._n_rejected, self.operator
            counts = self._n_applied, self._n_duplicates, by_reason.total(), by_reason["late"]
            ids = operator.matcher.n_reused_ids, operator.n_distant_lines
            return Stats(*counts, dict(by_reason), operator.n_emitted, operator.n_untimed, *ids)

    def window_status(self, timeout: float = -1) -> WindowStatus:
        """Return the current counts, or raise `TimeoutError` if the lock is held for too long."""
        if not self.lock.acquire(timeout=timeout):
            raise TimeoutError("the window is busy")
        try:
            return WindowStatus(self.stats, *self.operator.count_baskets())
        finally:
            self.lock.release()

    def dump_counts(self) -> dict[str, int]:
        return {"applied": self._n_applied, "duplicates": self._n_duplicates, **self._n_rejected}  # type: ignore[dict-item]

    def restore_counts(self, counts: Mapping[str, int]) -> None:
        self._n_applied, self._n_duplicates = counts["applied"], counts["duplicates"]
        self._n_rejected = Counter({why: counts[why] for why in get_args(Reason) if why in counts})

    def report_strays_to(self, callback: Callable[[Rejected], None]) -> None:
        """Pass each stray to `callback`, in place of logging it."""
        self._on_stray = callback

    def part_clock(self, part: int | str) -> StreamClock:
        """Return a copy of the clock of one part of a source, as of its last applied event."""
        clock = self.operator.clocks.get(repr(part))
        return clock.copy() if clock else StreamClock(self.window)

    def add(
        self,
        items: Any,
        id: Any,
        time: Any,
        op: Any,
        values: tuple[Any, Any, Any] | None = None,
        ingestion_time: int = FOREVER,
        is_trusted: bool = False,
        reading: Reading | None = None,
        rules: BasketRules | None = None,
    ) -> None:
        """Check and apply one event. `values` are an `Event`'s amounts, customer and quantities.

        The next three are as in `EventBatch`. With `rules`, the first four are from `events_in` a
        table, and need no check.
        """
        with self.lock:
            if self._in_callback:
                self.check_between_events()
            self.feeding_thread = get_ident()
            try:
                if rules:
                    content, instant = items, time
                else:
                    if op != "sale" and op not in OPS:
                        raise Rejected("malformed", f"op is one of {', '.join(OPS)}, not {op!r}")
                    if (id is not None or op != "sale") and not (type(id) is str and id.isascii()):
                        id = checked_id(id, op)
                    instant = NEVER if time is None else instant_of(time, self._zone)
                    if op != "sale" and op in REMOVALS:
                        content = b""
                    else:
                        content = checked_lines(items, *values) if values else pack(items)
                if self._is_timed and not reading:
                    arrival = ingestion_time if is_trusted else now()
                    clock = self.operator.clock()
                    reading = clock.read(instant, ingestion_time, arrival, tag_of(id), KINDS[op])
                if self.operator.apply(content, id, instant, op, reading, rules or DEFAULT_RULES):
                    self._n_applied += 1
                else:
                    self._record("duplicate")
                    self._n_duplicates += 1
            except Rejected as error:
                fields = items, id, time, op
                error.event = event_of(*fields) if rules else Event(*fields, *values or ())
                self._reject(error)
            finally:
                if self._deferred_error:
                    self._raise_deferred_error()

    def add_many(self, baskets: Iterable[Any]) -> None:
        """Apply baskets and events in order, up to the first rejection that is not handled."""
        self._add_batch(baskets, _OpenBatch(self._n_applied, self._n_handled), "add_many")

    def feed(
        self, events: Iterable[Any], on_error: Callable[[PluginError], None] | None = None
    ) -> list[Outcome]:
        """Apply a whole batch, and return each event's outcome. See `Miner.feed`."""
        not_applied: dict[int, Outcome] = {}
        batch = _OpenBatch(self._n_applied, self._n_handled, not_applied, on_error)
        order = self._add_batch(events, batch, "feed")
        outcomes: list[Outcome] = ["applied"] * (self._n_handled - batch.n_handled)
        for at, outcome in not_applied.items():
            outcomes[at if order is None else order[at]] = outcome
        return outcomes

    def advance(self, time: int) -> None:
        """Move the stream's time on, with no need for events to agree."""
        with self.lock:
            self._begin_change()
            self.operator.advance(time)
            self._raise_deferred_error()

    def flush(self) -> None:
        with self.lock:
            self._begin_change()
            self._run_guarded(self.operator.flush)

    def remove_as_duplicates(self, names: Sequence[Name]) -> None:
        """Remove baskets that were applied here, and turn out to be counted in another shard."""
        with self.lock:
            for name in names:
                self.operator.retract(name)
            self._n_applied -= len(names)
            self._n_duplicates += len(names)

    def count_duplicates(self, n_events: int) -> None:
        """Count events that were not fed, since the window has them already."""
        with self.lock:
            self._n_duplicates += n_events

    def rekey(self, new_id: NewId) -> None:
        """Replace each id that the window knows with what `new_id` returns for it."""
        with self.lock:
            self._begin_change()
            self._run_guarded(partial(self.operator.rekey, new_id))

    def label_counts(self) -> dict[Item, int]:
        """Return how many held baskets have each label. One that is only remembered has 0."""
        with self.lock:
            return self.operator.label_counts()

    def check_between_events(self) -> None:
        """Raise if called from a subscriber or a hook, while an event is half applied."""
        if self._in_callback:
            raise RuletideError("a subscriber can't feed, flush or save the miner that calls it")

    @property
    def _n_handled(self) -> int:
        return self._n_applied + self._n_duplicates + self._n_rejected.total()

    def _add_batch(self, events: Any, batch: _OpenBatch, caller: str) -> Indices | None:
        """Apply any form of batch. If it is a table that had to be sorted, return that order."""
        check_many(events)
        outer, order = self._batch, None
        try:
            self._batch = batch
            if isinstance(events, Baskets):
                table, order = in_time_order(event_table(events, self._zone, may_lack_times=False))
                self._add_events(EventBatch(table))
            elif isinstance(events, EventBatch):
                if isinstance(events.events, Baskets):
                    events = events._replace(events=event_table(events.events, self._zone))
                self._add_events(events)
            elif isinstance(events, list | tuple):
                self._add_events(EventBatch(events))
            else:  # reading ahead would stall a live feed, or lose some of it
                self._add_one_by_one(EventBatch(events))
        except BaseException as error:
            if not isinstance(error, Rejected):
                n_handled = self._n_handled - batch.n_handled
                error.add_note(f"{caller} had dealt with {n_handled} baskets.")
            raise
        finally:
            self._batch = outer
        return order

    def _report_or_raise(self, error: PluginError) -> None:
        if self._batch is None or self._batch.on_error is None:
            raise error
        self._batch.on_error(error)

    def _record(self, outcome: Outcome) -> bool:
        """Note the current event's outcome, before it is counted. Return whether `feed` took it."""
        if self._batch is None or self._batch.outcomes is None:
            return False
        self._batch.outcomes[self._n_handled - self._batch.n_handled] = outcome
        return True

    def _reject(self, error: Rejected) -> None:
        if batch := self._batch:
            error.index = self._n_handled - batch.n_handled
            error.applied, error.in_batch = self._n_applied - batch.n_applied, True
        if is_recorded := self._record(error):
            # Its traceback would keep the outcomes, and every caller's frame, in a cycle.
            error.__traceback__ = error.__context__ = None
        self._n_rejected[error.reason] += 1
        # The hook may feed the miner a mended event, which is no part of the batch.
        self._batch, n_handled = None, self._n_handled
        try:
            if not (self._on_rejected(error) or is_recorded):
                raise error
        finally:
            self._batch = batch
            if batch:
                batch.n_handled += self._n_handled - n_handled

    def _reject_stray(self, error: Rejected) -> None:
        """Count a stray as rejected. Nothing is raised, since its own call has already returned."""
        self._n_applied -= 1
        self._n_rejected[error.reason] += 1
        error.is_stray = True
        if self._on_stray:
            self._on_stray(error)
        if not (self._call_back(self._on_rejected, error) or self._on_stray):
            _log.warning("a basket was left out as %s: %s", error.reason, error.detail)

    def _add_events(self, batch: EventBatch) -> None:
        if isinstance(batch.events, EventTable):
            self.rules = batch.events.rules
        for start, run, sales in runs_of(batch, self._zone):
            if sales:
                self._add_sales(sales)
            else:
                self._add_one_by_one(run, batch.unreadable.get(start))
        with self.lock:
            for part, state in batch.part_clocks.items():
                self.operator.clocks[repr(part)] = StreamClock(self.window, state)

    def _add_one_by_one(self, batch: EventBatch, unreadable: Rejected | None = None) -> None:
        events: Any = batch.events
        rules, is_trusted = None, batch.is_trusted
        if isinstance(events, EventTable):
            events, rules = events_in(events), events.rules
        for event, (ingested, reading) in zip(events, batch.arrivals(), strict=False):
            try:
                if unreadable:
                    with self.lock:
                        self._reject(unreadable)
                elif rules:
                    content, id, time, op = event
                    self.add(content, id, time, op, None, ingested, is_trusted, reading, rules)
                elif isinstance(event, Event):
                    items, id, time, op, amounts, customer, quantities = astuple(event)
                    is_bare = amounts is customer is quantities is None
                    values = None if is_bare else (amounts, customer, quantities)
                    self.add(items, id, time, op, values, ingested, is_trusted, reading)
                else:
                    self.add(event, None, None, "sale", None, ingested, is_trusted, reading)
            except PluginError as error:
                self._report_or_raise(error)

    def _add_sales(self, sales: SaleRun) -> None:
        """Apply events as arrays, and one by one only those that may be late, repeated or so on."""
        n_events, start = len(sales.batch.events), 0
        while start < n_events:
            with self.lock:
                self._begin_change()
                length, apply = sales.prepare(self.operator, start)
                try:
                    if apply:
                        self._run_guarded(partial(self._apply_run, length, apply))
                except PluginError as error:
                    self._report_or_raise(error)
            if not apply:
                # Going on to the next few costs less than looking ahead again for each.
                length = max(length, tuning.min_feed_batch // 4 + 1)
                self._add_one_by_one(sales.batch.take(slice(start, start + length)))
            start += length

    def _apply_run(self, n_events: int, apply: Callable[[], None]) -> None:
        self._n_applied += n_events
        apply()

    def _begin_change(self) -> None:
        self.check_between_events()
        self.feeding_thread = get_ident()

    def _run_guarded(self, change: Callable[[], None]) -> None:
        try:
            self.operator.guard.run(change)
        finally:
            self._raise_deferred_error()

    def _call_back(self, callback: Callable[[T], Any], argument: T) -> bool:
        """Call user code in the middle of an event. Its error is deferred until the event ends."""
        if self._deferred_error and not isinstance(self._deferred_error, Exception):
            return False  # after Ctrl-C, finish the event without calling anyone else
        guard = self.operator.guard
        was_active = guard.is_active
        try:
            self._in_callback, guard.is_active = True, False
            return bool(callback(argument))
        except BaseException as error:
            if not (self._deferred_error and isinstance(error, Exception)):
                self._deferred_error = error
            return True
        finally:
            self._in_callback, guard.is_active = False, was_active

    def _raise_deferred_error(self) -> None:
        error, self._deferred_error = self._deferred_error, None
        if error:
            raise error
