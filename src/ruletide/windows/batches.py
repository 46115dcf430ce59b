"""The forms in which many baskets come at once, each made ready to enter a window as arrays."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

import numpy as np

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.model.arrays import Longs, Rows
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError, Rejected
from ruletide.model.event import BasketId, Event
from ruletide.model.packing import pack_unchecked
from ruletide.windows.times import (
    EARLIEST,
    LATEST,
    NEVER,
    instants_at,
    instants_of,
    moment_of,
)

_PLAIN_SALES = {("sale", str), ("sale", int), ("sale", type(None))}


class Sales(NamedTuple):
    """Any run of them can be had as ids, unless it is malformed, or one by one."""

    times: Longs
    encode: Callable[[Dictionary, slice], Rows | None]
    one_by_one: Callable[[slice], Iterable[Any]]
    ids: Sequence[BasketId | None] = ()


def check_many(baskets: object) -> None:
    if isinstance(baskets, str | bytes | Mapping) or hasattr(baskets, "columns"):
        hint = "; ruletide.read makes baskets of a file or a data frame"
        raise InputError(f"expected a list of baskets, not a {type(baskets).__name__}{hint}")
    if not isinstance(baskets, Iterable):
        raise InputError(f"expected a list of baskets, not {reprlib.repr(baskets)}")


def of_sequence(baskets: Sequence[Any], zone: tzinfo) -> Sales | None:
    """Lists of items, or events. None if there are events that are not all plain, sound sales."""
    if not isinstance(baskets[0], Event):
        return _of_lists(baskets, np.full(len(baskets), NEVER))
    try:
        if (
            set(map(type, baskets)) == {Event}
            and {(e.op, type(e.id)) for e in baskets} <= _PLAIN_SALES
        ):
            ids, times = [e.id for e in baskets], instants_of([e.time for e in baskets], zone)
            if pack_unchecked(ids) is not None:  # they can be saved
                sales = _of_lists([event.items for event in baskets], times)
                return sales._replace(one_by_one=baskets.__getitem__, ids=ids)
    except (Rejected, TypeError):
        pass
    return None


def of_table(table: Baskets, zone: tzinfo) -> Sales:
    """A table has no order of arrival, so one with times is replayed in their order."""
    times = np.full(len(table), NEVER)
    if table.times is not None:
        times = table.times.astype("datetime64[us]").view(np.int64)
        if len(times) and not EARLIEST <= times.min() <= times.max() < LATEST:
            raise InputError("each basket's time must be between the years 1000 and 9000")
        times = times if table.zoned else instants_at(times, zone)
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            table, times = table.take(order), times[order]
    rows = table.rows

    def encode(dictionary: Dictionary, run: slice) -> Rows:
        return dictionary.encode_table(table, rows.between(run.start, run.stop))

    def events(run: slice) -> Iterator[Event]:
        for at, time in enumerate(times[run].tolist(), run.start):
            items = [table.labels[code] for code in rows.row(at).tolist()]
            yield Event(items, time=None if time == NEVER else moment_of(time, UTC))

    return Sales(times, encode, events)


def _of_lists(lists: Sequence[Any], times: Longs) -> Sales:
    return Sales(
        times, lambda dictionary, run: dictionary.encode_lists(lists[run]), lists.__getitem__
    )
