"""What becomes of a table's rows whose id comes again: another basket, a repeat or a correction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide.ingest.basket_ids import IdGroups, spread
from ruletide.ingest.ids import Outlets, scoped_id
from ruletide.ingest.line_items import LineItems
from ruletide.ingest.lines import EncodedColumn
from ruletide.ingest.normalise import Normaliser
from ruletide.ingest.voids import VOIDED
from ruletide.model.amounts import MIN_QUANTITY
from ruletide.model.arrays import Bools, Indices, Ints, Longs
from ruletide.model.event import BasketId
from ruletide.model.event_table import APPEND, CANCEL, LINE, OPS, REPLACE, SALE, VOID, is_unique_id
from ruletide.model.times import FOREVER, NEVER, are_apart

#: Why the lines of an event are left out.
RESENT, REPLACED = "a sale that was sent again", "replaced by a later event"
CONFLICT, UNKNOWN_ID = "another sale has its id", "a correction to no sale"


class _Event(NamedTuple):
    """A row, or a run of a receipt's rows, as the lines from `start` up to `stop`."""

    start: int
    stop: int
    id: BasketId
    time: int
    op: int
    is_return: bool


@dataclass(eq=False)
class _Basket:
    id: BasketId
    time: int
    number: int  # it rises as baskets are opened
    events: list[_Event] = field(default_factory=list)
    #: For the first `n_summed` events, by item: its net quantity, and the tags of its lines.
    sums: dict[int, tuple[float, set[int]]] = field(default_factory=dict)
    n_summed: int = 0


class IdReplay:
    """Applies the events that share an id in turn, by the rules of a window's `IdMatcher`.

    Most ids have one event, or lines of one receipt, and are not looked at. After `run`, `baskets`
    has a number for each line, `left_out` a mask of lines for each reason, and `n_reused` and
    `n_shared` count the baskets that were kept apart by time and by outlet.
    """

    def __init__(
        self,
        lines: LineItems,
        sold: Normaliser,
        groups: IdGroups,
        times: Longs,
        outlets: EncodedColumn,
        ops: Indices,
        tags: Sequence[Ints],
    ) -> None:
        self._lines, self._sold, self._groups, self._tags = lines, sold, groups, tags
        self._span = lines.options.span if lines.plan.splits_ids else FOREVER
        self._outlets = Outlets([])
        self._outlets.add(outlets.values)
        self._events = self._events_to_replay(times, outlets, ops)
        #: A late refund joins its sale only before this time, when an id was first reused.
        self._first_reuse = FOREVER

    def run(self) -> None:
        self._replay()
        first_reuse = self._lines.readers.all_reduce(min, self._first_reuse)
        if first_reuse < self._first_reuse:  # another reader has seen it sooner
            self._first_reuse = first_reuse
            self._replay()

    def _events_to_replay(self, times: Longs, outlets: EncodedColumn, ops: Indices) -> list[_Event]:
        sold, (ids, no_id, is_header, _) = self._sold, self._groups
        is_return = np.zeros_like(no_id) if sold.quantities is None else sold.quantities < 0
        is_start = (ops != LINE) | is_return
        for column in ids, times, outlets.codes, ops, is_return:
            is_start[1:] |= column[1:] != column[:-1]
        is_start[:1] = True
        bounds = np.append(np.flatnonzero(is_start & (self._lines.places <= 1)), len(ids))
        has_id = ~(no_id | is_header)[bounds[:-1]]
        starts, stops = bounds[:-1][has_id], bounds[1:][has_id]

        ids, n_ids = ids[starts], ids.max(initial=0) + 1
        is_wanted = np.zeros(n_ids, np.bool_)
        is_repeated = np.bincount(ids, minlength=n_ids)[ids] > 1
        is_wanted[ids[(ops[starts] > APPEND) | (is_repeated & (ops[starts] != LINE))]] = True
        is_wanted |= spread(ids, outlets.codes[starts], n_ids) > 0
        is_timed = times[starts] != NEVER
        is_wanted |= spread(ids[is_timed], times[starts][is_timed], n_ids) >= self._span
        starts, stops, ids = (each[is_wanted[ids]] for each in (starts, stops, ids))

        suffixes = [outlets.values[code] for code in outlets.codes[starts].tolist()]
        columns = (each[starts].tolist() for each in (times, ops, is_return))
        scoped = map(scoped_id, ids.tolist(), suffixes)
        events = list(map(_Event, starts.tolist(), stops.tolist(), scoped, *columns))
        # Corrections hold in the order that they were made. An export may be in any order.
        if self._lines.sources[0].is_json and self._lines.readers.any(ops != LINE):
            return events
        latest: dict[int, int] = {}
        order = []  # a line with no time goes with the one above it
        for id, event in zip(ids.tolist(), events, strict=True):
            latest[id] = latest.get(id, NEVER) if event.time == NEVER else event.time
            order.append(latest[id])
        return [events[at] for at in np.argsort(order, kind="stable").tolist()]

    def _replay(self) -> None:
        self.baskets = self._groups.numbers.astype(np.int64)
        self.left_out: dict[str, Bools] = {}
        self.n_reused = self.n_shared = 0
        self._held: dict[BasketId, _Basket] = {}
        self._former: dict[tuple[BasketId, int], _Basket] = {}  # by id, and time in spans
        self._voided: dict[BasketId, _Basket] = {}
        self._numbers_taken: set[int] = set()
        for number, event in enumerate(self._events, len(self.baskets)):
            self._apply(event, number)

    def _apply(self, event: _Event, number: int) -> None:
        found = self._baskets_of(event)
        basket = max(found, key=lambda each: each.number, default=None)
        if len(found) > 1 and event.op != LINE:
            self._leave_out([event], CONFLICT)
        elif basket is None and event.op in (REPLACE, VOID):
            self._leave_out([event], UNKNOWN_ID)
        elif self._is_resent(event, basket):
            self._leave_out([event], RESENT)
        elif basket is None:
            self._open(event, _Basket(event.id, event.time, number))
        elif event.op == SALE and self._lines.sources[0].is_json:
            self._leave_out([event], CONFLICT)
        elif event.op in (VOID, CANCEL):
            self._leave_out(basket.events, VOIDED)
            self.baskets[event.start : event.stop] = basket.number
            self._voided[basket.id] = basket
            if self._held.get(basket.id) is basket:
                del self._held[basket.id]
            else:
                del self._former[basket.id, basket.time // self._span]
        else:
            if event.op == REPLACE:
                self._leave_out(basket.events, REPLACED)
                basket.events, basket.sums, basket.n_summed = [], {}, 0
            self._add(event, basket)

    def _baskets_of(self, event: _Event) -> list[_Basket]:
        """Return an event's basket, or else those of other outlets that it may mean."""
        if own := self._find(event.id, event):
            return [own]
        others = [] if event.op == SALE else self._outlets.other_ids(event.id, OPS[event.op])
        return [basket for id in others if (basket := self._find(id, event))]

    def _find(self, id: BasketId, event: _Event) -> _Basket | None:
        held = self._held.get(id)
        if held and not are_apart(event.time, held.time, self._span):
            return held
        for step in (-1, 0, 1) if self._former and event.time != NEVER else ():
            former = self._former.get((id, event.time // self._span + step))
            if former and not are_apart(event.time, former.time, self._span):
                return former
        if held is None or event.op not in (SALE, LINE, CANCEL) or self._is_unique(event):
            return held
        if event.op == SALE or event.time >= self._first_reuse:
            return None
        is_refund = event.is_return and self._sold.items[event.start] in self._items(held)
        return held if is_refund or event.op == CANCEL else None

    def _is_unique(self, event: _Event) -> bool:
        if self._lines.options.basket_span:
            return False
        return is_unique_id(self._id_texts[self._groups.numbers[event.start]])

    @cached_property
    def _id_texts(self) -> NDArray[Any]:
        return self._lines.db.fetch_arrays(f"FROM {self._groups.table}")[0]

    def _is_resent(self, event: _Event, held: _Basket | None) -> bool:
        """Return whether an event repeats a basket's sale, or any part of one that was voided."""
        basket = held or self._voided.get(event.id)
        if basket and len(basket.events) > 1 and not self._lines.sources[0].is_json:
            return False  # a table's rows have joined, so it is no longer one sale
        if basket and event.op == SALE and event.time in (basket.time, NEVER):
            return self._items_of(event) == self._items(basket)
        if (
            basket
            and not held
            and event.op in (LINE, APPEND)
            and event.time == basket.time != NEVER
        ):
            return self._items_of(event) <= self._items(basket)
        return False

    def _open(self, event: _Event, basket: _Basket) -> None:
        self._add(event, basket)
        if event.op == CANCEL:
            return
        number, earlier = self._groups.numbers.item(event.start), self._held.get(event.id)
        if earlier:
            self.n_reused += 1
            self._former[earlier.id, earlier.time // self._span] = earlier
            self._first_reuse = min(self._first_reuse, event.time)
        else:
            self.n_shared += event.id != number and number in self._numbers_taken
        self._numbers_taken.add(number)
        self._held[event.id] = basket

    def _add(self, event: _Event, basket: _Basket) -> None:
        basket.events.append(event)
        self.baskets[event.start : event.stop] = basket.number

    def _leave_out(self, events: Sequence[_Event], reason: str) -> None:
        if reason not in self.left_out:
            self.left_out[reason] = np.zeros(len(self.baskets), np.bool_)
        for event in events:
            self.left_out[reason][event.start : event.stop] = True

    def _items_of(self, event: _Event) -> set[int]:
        return self._items(_Basket(event.id, event.time, 0, [event]))

    def _items(self, basket: _Basket) -> set[int]:
        """Return the codes of the items that a basket has sold so far, and of their tags."""
        sold, sums = self._sold, basket.sums
        for event in basket.events[basket.n_summed :]:
            for at in filter(sold.is_kept.item, range(event.start, event.stop)):
                net, tags = sums.get(item := sold.items.item(at), (0, set()))
                quantity = 1 if sold.quantities is None else sold.quantities.item(at)
                sums[item] = net + quantity, tags | {tag.item(at) for tag in self._tags}
        basket.n_summed = len(basket.events)
        bought = {item: tags for item, (net, tags) in sums.items() if net >= MIN_QUANTITY}
        return set(bought).union(*bought.values())
