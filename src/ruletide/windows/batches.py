"""Batches of events: their checks, and how a stream clock reads them."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import tzinfo
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from ruletide.ingest.times import instant_of, instants_of
from ruletide.model.arrays import Longs
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError, Rejected
from ruletide.model.event import BasketId, Event, Op
from ruletide.model.event_table import OPS, EventTable
from ruletide.model.matrices import refuse_one_hot
from ruletide.model.times import FOREVER, NEVER, now
from ruletide.windows.basket_lines import checked_lines
from ruletide.windows.clock import KINDS, MALFORMED, READING, WHOLE, Votes, tag_of
from ruletide.windows.table_batches import event_table, instants_in, rows_between

_KIND_OF_OP = np.array([KINDS[op] for op in OPS])
#: The ops whose items are not read.
REMOVALS = frozenset(("void", "cancel"))
_PLAIN_SALES = {("sale", str), ("sale", int), ("sale", type(None))}


class EventBatch(NamedTuple):
    """Events for `Miner.feed`, with what their source knows about their arrival.

    >>> import numpy as np, ruletide
    >>> miner = ruletide.Miner(window=ruletide.Tumbling("1h"))
    >>> sale = ruletide.Event(["tea"], time="2031-01-01T09:00")
    >>> arrived = np.array(["2026-03-02T09:00"], "datetime64[us]").view(np.int64)
    >>> [outcome] = miner.feed(ruletide.EventBatch([sale], ingestion_times=arrived))
    >>> outcome.reason
    'future'
    """

    #: Each is an `Event` or a list of items. The rows of a table are fed in the order given.
    events: Any
    #: When each reached the broker, as int64 microseconds since 1970. Stream time never passes it.
    ingestion_times: Longs | None = None
    #: False if `ingestion_times` come from the producers' clocks, which may be wrong.
    is_trusted: bool = False
    #: By index in `events`, the rejection of each message that could not be decoded.
    unreadable: Mapping[int, Rejected] = {}
    #: From a source with parts: the `Reading` of its part's clock after each event.
    readings: Longs | None = None
    #: From a source with parts: the state of each part's clock after the whole batch.
    part_clocks: Mapping[int | str, Longs] = {}

    def take(self, run: slice) -> EventBatch:
        """Internal: return a run of the events, with their ingestion times and readings."""
        times = None if self.ingestion_times is None else self.ingestion_times[run]
        readings = None if self.readings is None else self.readings[run]
        events: Any = self.events
        events = rows_between(events, run) if isinstance(events, EventTable) else events[run]
        return EventBatch(events, times, self.is_trusted, readings=readings)

    def arrivals(self) -> Iterator[tuple[int, Any]]:
        """Internal: yield each event's ingestion time or `FOREVER`, and its reading or None."""
        times = repeat(FOREVER) if self.ingestion_times is None else self.ingestion_times.tolist()
        readings = repeat(None) if self.readings is None else self.readings.tolist()
        return zip(times, readings, strict=False)

    def votes(self, zone: tzinfo) -> Votes:
        """Internal: return the events, a table or else all `Event`s, as a clock reads them."""
        if isinstance(self.events, Baskets):
            return self._table_votes(event_table(self.events, zone))
        given = [event.time for event in self.events]
        kinds = _kinds(self.events)
        try:
            times = instants_of(given, zone) if given else kinds
        except Rejected:
            times = np.full(len(given), NEVER)
            for at, time in enumerate(given):
                with suppress(Rejected):
                    times[at] = instant_of(time, zone)
            kinds[(times == NEVER) & [time is not None for time in given]] = MALFORMED
        tags = np.array([tag_of(event.id) for event in self.events], np.int64)
        return self.votes_of(times, tags, kinds)

    def votes_of(self, times: Longs, tags: Longs, kinds: Longs) -> Votes:
        """Internal: return the votes of events with these columns, and this batch's arrivals."""
        given = self.ingestion_times
        ingestion_times = np.full(len(times), FOREVER) if given is None else given
        arrivals = given if given is not None and self.is_trusted else np.full(len(times), now())
        return Votes(times, ingestion_times, arrivals, tags, kinds)

    def _table_votes(self, table: EventTable) -> Votes:
        kinds = np.full(len(table), WHOLE) if table.ops is None else _KIND_OF_OP[table.ops]
        kinds[[*self.unreadable]] = MALFORMED
        ids = repeat(None) if table.ids is None else table.ids.tolist()
        tags = np.fromiter(map(tag_of, ids), np.int64, len(table))
        return self.votes_of(instants_in(table), tags, kinds)


def check_many(baskets: object) -> None:
    """Raise `InputError` if `baskets` is not an iterable of baskets, or a sound `EventBatch`."""
    refuse_one_hot(baskets)
    if isinstance(baskets, str | bytes | Mapping) or hasattr(baskets, "columns"):
        hint = "; ruletide.read makes baskets of a file or a data frame"
        raise InputError(f"expected a list of baskets, not a {type(baskets).__name__}{hint}")
    if not isinstance(baskets, Iterable):
        raise InputError(f"expected a list of baskets, not {reprlib.repr(baskets)}")
    if isinstance(baskets, EventBatch):  # kernels read its columns with no bounds checks
        n_events = len(baskets.events)
        shapes = {"ingestion_times": (n_events,), "readings": (n_events, READING)}
        for name, shape in shapes.items():
            given = getattr(baskets, name)
            if given is not None and (getattr(given, "dtype", 0), np.shape(given)) != ("i8", shape):
                raise InputError(f"{name} must be an int64 array with an entry for each event")
        if not all(0 <= at < n_events for at in baskets.unreadable):
            raise InputError("unreadable has an index that is not an event's")


def checked_id(id: object, op: Op) -> BasketId:
    """Return an id as plain text or an int. Raises `Rejected` if it is missing or neither."""
    if id is None:
        raise Rejected("malformed", f"{op} needs an id")
    if type(id) is int and 0 <= id < 2**63:
        return id
    try:
        return unpack(pack([id]))[0]
    except Rejected:
        problem = f"an id is text or a 64-bit int, not {reprlib.repr(id)}"
        raise Rejected("malformed", problem) from None


def are_plain_sales(events: Sequence[Event]) -> bool:
    """Return whether all are sales of bare items, each id text, an int or None.

    It may raise `TypeError`.
    """
    return {
        (e.amounts is None and e.customer is None and e.quantities is None and e.op, type(e.id))
        for e in events
    } <= _PLAIN_SALES


def _kinds(events: Sequence[Event]) -> Longs:
    """Return each event's kind. It is `MALFORMED` wherever feeding would refuse its items or id."""
    with suppress(Rejected, TypeError):  # usually one check of the whole batch is enough
        if are_plain_sales(events):
            baskets = [event.items for event in events]
            if set(map(type, baskets)) == {list}:
                pack([*chain.from_iterable(baskets)])  # type: ignore[arg-type]
                pack([event.id for event in events if event.id is not None])
                return np.full(len(events), WHOLE)
    kinds = np.full(len(events), MALFORMED)
    for at, event in enumerate(events):
        with suppress(Rejected, TypeError, KeyError):
            if event.id is not None or event.op != "sale":
                checked_id(event.id, event.op)
            if event.op not in REMOVALS and not isinstance(event.items, Iterator):
                checked_lines(event.items, event.amounts, event.customer, event.quantities)
            kinds[at] = KINDS[event.op]
    return kinds
