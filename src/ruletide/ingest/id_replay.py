"""What becomes of a table's rows whose id comes again: another basket, a repeat or a correction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ruletide.ingest.basket_ids import IdGroups, spread
from ruletide.ingest.ids import Outlets, scoped_id
from ruletide.ingest.line_items import LineItems
from ruletide.ingest.lines import EncodedColumn
from ruletide.ingest.normalise import Normaliser
from ruletide.ingest.voids import VOIDED
from ruletide.model.amounts import MIN_QUANTITY
from ruletide.model.arrays import Bools, Indices, Ints, Longs
from ruletide.model.event import BasketId
from ruletide.model.event_table import APPEND, CANCEL, LINE, OPS, REPLACE, SALE, VOID
from ruletide.model.times import FOREVER, NEVER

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
        if self._lines.sources[0].is_json and (ops[starts] != LINE).any():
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
                basket.events.clear()
            self._add(event, basket)

    def _baskets_of(self, event: _Event) -> list[_Basket]:
        """Return an event's basket, or else those of other outlets that it may mean."""
        if own := self._find(event.id, event):
            return [own]
        others = [] if event.op == SALE else self._outlets.other_ids(event.id, OPS[event.op])
        return [basket for id in others if (basket := self._find(id, event))]

    def _find(self, id: BasketId, event: _Event) -> _Basket | None:
        held = self._held.get(id)
        if held and not self._are_apart(event, held):
            return held
        for step in (-1, 0, 1) if self._former and event.time != NEVER else ():
            former = self._former.get((id, event.time // self._span + step))
            if former and not self._are_apart(event, former):
                return former
        if held is None or event.op not in (SALE, LINE, CANCEL):
            return held
        may_be_refund = event.op == LINE and event.is_return and event.time < self._first_reuse
        is_refund = may_be_refund and self._sold.items[event.start] in self._items(held.events)
        return held if is_refund else None

    def _are_apart(self, event: _Event, basket: _Basket) -> bool:
        is_timed = NEVER not in (event.time, basket.time)
        return is_timed and abs(event.time - basket.time) >= self._span

    def _is_resent(self, event: _Event, held: _Basket | None) -> bool:
        """Return whether an event repeats a basket's sale, or any part of one that was voided."""
        basket = held or self._voided.get(event.id)
        if basket and event.op == SALE and event.time in (basket.time, NEVER):
            return self._items([event]) == self._items(basket.events)
        if (
            basket
            and not held
            and event.op in (LINE, APPEND)
            and event.time == basket.time != NEVER
        ):
            return self._items([event]) <= self._items(basket.events)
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

    def _items(self, events: Sequence[_Event]) -> set[int]:
        """Return the codes of the items that some events sold, and of their tags."""
        sold, net = self._sold, defaultdict[int, float](float)
        kept = [at for event in events for at in range(event.start, event.stop) if sold.is_kept[at]]
        for at in kept:
            net[sold.items.item(at)] += 1 if sold.quantities is None else sold.quantities.item(at)
        items = {item for item, quantity in net.items() if quantity >= MIN_QUANTITY}
        bought = [at for at in kept if sold.items.item(at) in items]
        return items | {tag.item(at) for tag in self._tags for at in bought}
