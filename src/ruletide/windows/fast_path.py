"""The fast path of feeding, on which a run of routine events is applied as arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from itertools import compress, pairwise
from typing import Any

import numpy as np

from ruletide.ingest.times import instants_of
from ruletide.model.amounts import MIN_QUANTITY, NO_CUSTOMER
from ruletide.model.arrays import Bools, Longs, Rows, offsets_of
from ruletide.model.basket_packing import pack_unchecked
from ruletide.model.errors import Rejected
from ruletide.model.event import BasketId, Event
from ruletide.model.event_table import OPS, EventTable
from ruletide.model.times import HOUR, NEVER
from ruletide.model.tuning import tuning
from ruletide.windows.basket_columns import BasketColumns
from ruletide.windows.batches import EventBatch, are_plain_sales
from ruletide.windows.clock import KINDS, PART, WHOLE, Votes, tag_of
from ruletide.windows.operator import WindowOperator, length_until
from ruletide.windows.table_batches import (
    are_tags,
    in_rows,
    instants_in,
    rows_between,
    sales_columns,
)


def runs_of(batch: EventBatch, zone: tzinfo) -> Iterator[tuple[int, EventBatch, SaleRun | None]]:
    """Split a batch into runs. Yield the start of each, its events, and its fast form if any.

    A message that could not be decoded is a run of its own, so that the rest keep the fast path.
    """
    n_events = len(batch.events)
    cuts = {*range(0, n_events, tuning.feed_batch), n_events}
    cuts.update(at + side for at in batch.unreadable for side in (0, 1))
    if isinstance(batch.events, EventTable) and (ops := batch.events.ops) is not None:
        ends = np.concatenate(([0], np.flatnonzero(ops[1:] != ops[:-1]) + 1, [n_events]))
        long = np.flatnonzero(np.diff(ends) >= tuning.min_feed_batch)
        cuts.update(ends[long].tolist(), ends[long + 1].tolist())
    for start, stop in pairwise(sorted(cuts)):
        run = batch.take(slice(start, stop))
        is_long = stop - start >= tuning.min_feed_batch and start not in batch.unreadable
        yield start, run, _fast_form(run, zone) if is_long else None


def _fast_form(batch: EventBatch, zone: tzinfo) -> SaleRun | None:
    events = batch.events
    if isinstance(events, EventTable):
        ids = () if events.ids is None else events.ids.tolist()
        ops = [0] if events.ops is None else np.unique(events.ops).tolist()
        kinds = [KINDS[OPS[op]] for op in ops]
        if kinds == [WHOLE]:
            return SaleRun(batch, instants_in(events), ids)
        return LineRun(batch, ids) if kinds == [PART] and ids and None not in ids else None
    if not isinstance(events[0], Event):
        return SaleRun(batch, np.full(len(events), NEVER), (), events)
    try:
        if set(map(type, events)) != {Event} or not are_plain_sales(events):
            return None
        times = instants_of([event.time for event in events], zone)
    except (Rejected, TypeError):
        return None
    ids = [event.id for event in events]
    if pack_unchecked(ids) is None:  # they could not be saved
        return None
    has_ids = any(id is not None for id in ids)
    return SaleRun(batch, times, ids if has_ids else (), [event.items for event in events])


class SaleRun:
    """A batch of nothing but sales: a table's rows, or else `lists` of items.

    `ids` is empty if no sale has one.
    """

    def __init__(
        self,
        batch: EventBatch,
        times: Longs,
        ids: Sequence[BasketId | None],
        lists: Sequence[Any] | None = None,
    ) -> None:
        self.batch, self._times, self._ids, self._lists = batch, times, ids, lists
        self._arrivals = batch._replace(events=())

    def prepare(
        self, operator: WindowOperator, start: int
    ) -> tuple[int, Callable[[], None] | None]:
        """Return how many events from `start` are routine, and what applies them if arrays can.

        That must then be called, as their votes have been taken.
        """
        run = slice(start, self._stop(operator, start))
        if run.stop - start < tuning.min_feed_batch:
            return run.stop - start, None
        readings, votes = self._times[run], None  # a count window uses only their number
        if operator.window.timed and self.batch.readings is not None:
            readings = self.batch.readings[run]
        elif operator.window.timed:
            votes = self._votes(run)
            readings = operator.read_clock(operator.clock().copy(), votes)
        length = self._length(operator, start, readings[: operator.fast_path_length(readings)])
        if length < tuning.min_feed_batch:
            return length, None
        run = slice(start, start + length)
        operator.commit()
        apply = self._encode(operator, run, readings[:length])
        if apply and votes:
            if self._ids:  # the next event may repeat it
                votes.tags[length - 1] = tag_of(self._ids[run.stop - 1])
            operator.read_clock(operator.clock(), Votes(*(column[:length] for column in votes)))
        return length, apply

    def _stop(self, operator: WindowOperator, start: int) -> int:
        """Return how far it is worth looking ahead."""
        return len(self._times)

    def _votes(self, run: slice) -> Votes:
        times = self._times[run]
        tags = np.zeros_like(times)
        if self._ids:  # they must all differ, so only the first can repeat the one before it
            tags[0] = tag_of(self._ids[run.start])
        return self._arrivals.take(run).votes_of(times, tags, np.full(len(times), WHOLE))

    def _length(self, operator: WindowOperator, start: int, readings: Longs) -> int:
        """Return how many to take of the events from `start` that the clock finds routine."""
        return len(readings)

    def _encode(
        self, operator: WindowOperator, run: slice, readings: Longs
    ) -> Callable[[], None] | None:
        ids, dictionary = self._ids[run], operator.store.dictionary
        if not operator.are_new(ids):
            return None
        if self._lists is None:
            table = rows_between(self.batch.events, run)
            baskets = sales_columns(table, dictionary)
            if operator.drops_recent_sales and table.rules.remembers_sales:
                operator.recent_sales.add_columns(baskets, ids, self._times[run], dictionary)
        elif rows := dictionary.encode_lists(self._lists[run]):
            baskets = BasketColumns(rows, has_ids=bool(ids))
        else:
            return None
        return partial(operator.apply_batch, baskets, ids, self._times[run], readings)


class LineRun(SaleRun):
    """A table of nothing but lines, or appends. Those that make up new baskets go in as arrays.

    A line is routine if it only sells, has the tags of its basket's first line, and is near it in
    time. A run ends before its last basket begins, so that one by one that becomes the newest.
    """

    def __init__(self, batch: EventBatch, ids: Sequence[BasketId | None]) -> None:
        table: EventTable = batch.events
        super().__init__(batch, times := instants_in(table), ids)
        first_by_id: dict[BasketId | None, int] = {}
        #: For each row, the first with its id.
        self._firsts = firsts = np.fromiter(map(first_by_id.setdefault, ids, range(len(ids))), int)
        self._tags = np.zeros_like(times)
        self._tags[[*first_by_id.values()]] = [*map(tag_of, first_by_id)]
        self._tags = self._tags[firsts]

        is_odd = np.abs(times - times[firsts]) >= min(HOUR, table.rules.span)
        is_tag = are_tags(table)
        is_odd |= ~in_rows(table, ~is_tag) | _differ(table, is_tag, firsts)
        if table.quantities is not None:
            is_odd |= in_rows(table, table.quantities < MIN_QUANTITY)
        self._other_ids: dict[BasketId | None, Sequence[BasketId]] = {}
        if (other_ids := table.rules.other_ids) and table.ops is not None:
            op, named = OPS[table.ops[0]], first_by_id.keys()
            self._other_ids = {id: other_ids(id, op) for id in named if id is not None}
            shared = [id for id, others in self._other_ids.items() if not named.isdisjoint(others)]
            is_odd[[first_by_id[id] for id in shared]] = True
        self._odd_rows = np.append(np.flatnonzero(is_odd), len(ids))

    def _stop(self, operator: WindowOperator, start: int) -> int:
        if self._may_be_held(operator, [self._ids[start]]):
            return start
        return int(self._odd_rows[self._odd_rows.searchsorted(start)])

    def _votes(self, run: slice) -> Votes:
        times = self._times[run]
        kinds = np.full(len(times), PART)
        return self._arrivals.take(run).votes_of(times, self._tags[run], kinds)

    def _length(self, operator: WindowOperator, start: int, readings: Longs) -> int:
        firsts = self._firsts[start : start + len(readings)] - start
        firsts = firsts[: length_until(firsts < 0)]
        firsts = firsts[: length_until(~operator.can_join(readings[: len(firsts)], firsts))]
        ids = self._ids[start : start + len(firsts)]
        if self._may_be_held(operator, ids):
            held = (at for at, id in enumerate(ids) if self._may_be_held(operator, [id]))
            firsts = firsts[: next(held)]
        return int(firsts.max(initial=0))

    def _may_be_held(self, operator: WindowOperator, ids: Sequence[BasketId | None]) -> bool:
        others = [each for id in {*ids} for each in self._other_ids[id]] if self._other_ids else []
        return not operator.are_unknown([*ids, *others])

    def _encode(
        self, operator: WindowOperator, run: slice, readings: Longs
    ) -> Callable[[], None] | None:
        table, firsts = rows_between(self.batch.events, run), self._firsts[run] - run.start
        is_first = firsts == np.arange(len(firsts))
        ids = [*compress(self._ids[run], is_first.tolist())]
        baskets = sales_columns(_merged(table, firsts, is_first), operator.store.dictionary)
        return partial(operator.apply_batch, baskets, ids, self._times[run], readings, is_first)


def _differ(table: EventTable, is_tag: Bools, others: Longs) -> Bools:
    """Return whether each row's tags differ from those of the row that `others` has for it."""
    tags = Rows(offsets_of(is_tag)[table.offsets], table.codes[is_tag])
    is_as_long = tags.lengths == tags.lengths[others]
    compared = tags.take(np.where(is_as_long, others, np.arange(tags.n)))
    return np.where(is_as_long, in_rows(tags, tags.values != compared.values), True)


def _merged(table: EventTable, firsts: Longs, is_first: Bools) -> EventTable:
    """Return a row for each basket, with all its lines and its first customer."""
    order = np.argsort(firsts, kind="stable")
    lines, starts = table.take(order), np.flatnonzero(is_first[order])
    columns = table._columns_of(np.flatnonzero(is_first), table._PER_BASKET)
    if lines.customers is not None:
        places = np.where(lines.customers == NO_CUSTOMER, len(lines), np.arange(len(lines)))
        first_named = np.minimum.reduceat(places, starts)
        columns["customers"] = np.append(lines.customers, NO_CUSTOMER)[first_named]
    return replace(lines, offsets=lines.offsets[np.append(starts, len(lines))], **columns)
