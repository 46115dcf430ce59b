"""Finds the *copy* of a stream's basket: the same sale in the history.

It is the basket with the same id and about the same time. Where the two don't share their ids, it
is one with the same items in the same tick.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import chain
from typing import NamedTuple

import msgspec

from ruletide.ingest.ids import parts_of
from ruletide.model.errors import InputError
from ruletide.model.event import BasketId, Op
from ruletide.model.option_text import OptionText
from ruletide.model.times import DAY, FOREVER, MINUTE, NEVER, are_apart
from ruletide.service.backfill.history_index import HistoryIndex
from ruletide.service.backfill.receipts import StreamReceipt, have_same_values
from ruletide.windows.basket_lines import BasketLines
from ruletide.windows.id_matching import EDITS, starts_another

#: Any of the history's last this many baskets may have been cut short, as tills work side by side.
_N_OPEN_BASKETS = 16
#: How long before the stream's first line its basket may have begun.
_MAX_SCANNING_TIME = 5 * MINUTE


class StreamEvent(NamedTuple):
    """One decoded message."""

    lines: BasketLines
    id: BasketId | None
    time: int
    op: Op
    stamp: int  # when it reached the broker, or `NEVER` if that is not known


class Evidence(msgspec.Struct):
    """What the stream has shown so far of how it relates to the history."""

    first_time: int = NEVER  # of its first event that has one
    last_time: int = NEVER  # of its latest
    n_trials: int = 0  # baskets that were looked for both by id and by content
    n_found_by_id: int = 0
    n_found_by_content: int = 0  # and not by id
    n_contradicted: int = 0  # of those, the ones whose id found another sale
    is_comparable: bool = False  # some event had an id or a time to go by
    has_bare_ids: bool = False  # its ids are numbers alone, with no shop
    has_reused_ids: bool = False  # a new basket took the id of an earlier one
    n_baskets: int = 0
    n_inside: int = 0  # baskets that are dated within the history
    n_missing: int = 0  # of those, the ones with no copy
    n_past: int = 0  # events in a row that were well past the history

    @property
    def lead(self) -> int:
        """Above 0 if the ids seem to be the history's, and below 0 if they seem not to be.

        An export often lacks a sale, and an id often fits by chance, but a shared id seldom finds
        another sale.
        """
        return 2 * self.n_found_by_id - self.n_found_by_content - 3 * self.n_contradicted


class CopyFinder:
    """Looks for copies in a history, by whichever means the `evidence` supports."""

    def __init__(self, history: HistoryIndex, evidence: Evidence) -> None:
        self._history, self._evidence = history, evidence

    def observe(self, events: Collection[StreamEvent]) -> None:
        """Learn from a batch. Raises `InputError` if nothing could show a repeated sale."""
        history, evidence = self._history, self._evidence
        if evidence.first_time == NEVER:
            dated = (event.time for event in events if event.time != NEVER)
            evidence.first_time = evidence.last_time = next(dated, NEVER)
        sales = [event for event in events if event.op not in EDITS]
        if sales and sales[0].id is not None:
            evidence.has_bare_ids = len(parts_of(sales[0].id)) == 1
        if sales and not evidence.is_comparable:
            evidence.is_comparable = any(map(self._is_comparable, sales))
            if not evidence.is_comparable:
                ids = "no ids" if sales[0].id is None else "no ids that the history has too"
                times = "and no times" if history.has_times else "and the history has no times"
                raise cannot_tell(f"the messages have {ids}, {times}")

    def shares(self, id: BasketId | None) -> bool:
        """Return whether an id of the stream would be the same sale's in the history."""
        lead = self._evidence.lead
        return id is not None and (lead > 0 if lead else self._history.ids.has_like(id))

    @property
    def has_other_ids(self) -> bool:
        """Whether the stream has shown that its ids are not the history's."""
        return self._evidence.lead < 0

    def reaches_afar(self, event: StreamEvent) -> bool:
        """Return whether an event belongs to the basket with its id, however long ago that was."""
        if not starts_another(event.op, self._history.rules) or self._span(event) == FOREVER:
            return True
        if event.op == "sale" or self._evidence.has_reused_ids or self._history.ids.are_reused:
            return False
        return event.op == "cancel" or not event.lines.is_counted

    def is_far(self, event: StreamEvent, time: int) -> bool:
        """Return whether an event is dated further from a time than its id lasts."""
        return are_apart(event.time, time, self._span(event))

    def note_new_basket(self, event: StreamEvent, known: StreamReceipt | None) -> None:
        """Learn whether a basket with no copy takes the id of `known`, or of the history's."""
        if not self._evidence.has_reused_ids:
            held = [] if self.has_other_ids else self._with_id(event)
            times = [known.time] if known else map(self._history.time_at, held)
            self._evidence.has_reused_ids = any(self.is_far(event, time) for time in times)

    def near(self, event: StreamEvent) -> int | None:
        """Return the basket with an event's id that is dated nearest to it, within the span."""
        history = self._history
        found = self._with_id(event)
        if not found or (event.time == NEVER and event.op in EDITS):
            return None
        if len(found) > 1:
            items = history.items_of(event.lines)
            found.sort(
                key=lambda at: (
                    history.distance(at, event.time),
                    at in history.claims,
                    not items <= history.items_at(at),
                )
            )
        index, span = found[0], self._span(event)
        if span == FOREVER:
            return index
        distance = history.distance(index, event.time)
        if distance and history.stored.tick == DAY:  # just after midnight, the number may be new
            is_part = history.items_of(event.lines) <= history.items_at(index)
            is_after = event.time > history.time_at(index)
            return index if is_part and is_after and distance < span else None
        return index if distance < span else None

    def by_id(self, event: StreamEvent) -> int | None:
        """Return the basket that an event's id means, if the history has one."""
        if event.id is None or self.has_other_ids:
            return None
        if (index := self.near(event)) is not None or not self.reaches_afar(event):
            return index
        history, time = self._history, event.time
        time = self._evidence.last_time if time == NEVER else time
        found = self._with_id(event)
        return max(
            (at for at in found if time == NEVER or history.time_at(at) <= time), default=None
        )

    def by_content(self, receipt: StreamReceipt, lines: BasketLines) -> int | None:
        """Return the copy of a basket that holds `lines` so far. It may be its present copy."""
        history, items = self._history, self._history.items_of(lines)
        if not lines.is_counted:
            return None
        found = history.unclaimed_like(lines, receipt.time)
        if receipt.copy is not None and items == history.items_at(receipt.copy):
            # A first basket with less money than its copy would be taken to have lost lines.
            twin = history.lines_at(found) if receipt.is_first and found is not None else None
            return found if twin and have_same_values(twin, lines, items) else receipt.copy
        start, end = history.tick_around(receipt.time)
        if found is None and receipt.is_first:  # the stream may begin within a basket
            if receipt.copy is None or not items <= history.items_at(receipt.copy):
                nearby = history.between(start - _MAX_SCANNING_TIME, end)
                found = history.first_unclaimed(nearby[::-1], items.issubset)
        elif found is None and receipt.copy is None and self._evidence.first_time < start:
            same_tick = history.between(start, end)  # the history may end within a basket
            first = max(same_tick.start, history.n_until_end - _N_OPEN_BASKETS)
            found = history.first_unclaimed(range(first, same_tick.stop)[::-1], items.issuperset)
        is_one_day = history.stored.tick == DAY and self._evidence.first_time >= history.last_tick
        if found is not None and is_one_day:
            raise cannot_tell(
                "the stream begins on the history's last day, the history has only dates, and the "
                "two share no ids"
            )
        return found

    def _span(self, event: StreamEvent) -> int:
        rules = self._history.rules
        return rules.span if event.id is None else rules.span_for(event.id)

    def _with_id(self, event: StreamEvent) -> list[int]:
        """Return the baskets that may have an event's id. An edit must not mean several shops'."""
        groups = [] if event.id is None else self._history.ids.find(event.id)
        return [] if len(groups) > 1 and event.op in EDITS else list(chain.from_iterable(groups))

    def _is_comparable(self, event: StreamEvent) -> bool:
        history = self._history
        is_dated = history.has_times and (event.time != NEVER or event.stamp >= history.end)
        return is_dated or self.shares(event.id)


def cannot_tell(cause: str) -> InputError:
    """Return the error for a history whose overlap with the stream can't be found."""
    text = (
        "a sale that is both in the history and in the stream can't be recognised, since {}. Give "
        "both the same ids, or times; {backfill_options} names the history's columns. If no sale "
        "is in both, go on with {check_overlap}."
    )
    return InputError(OptionText(text, cause, check_overlap=False))
