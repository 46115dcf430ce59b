"""Tells from a stream's first baskets whether its ids are the history's."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

import msgspec

from ruletide.model.errors import Rejected
from ruletide.model.event import BasketId
from ruletide.model.times import DAY, NEVER
from ruletide.service.backfill.history_index import HistoryIndex
from ruletide.service.backfill.matching import CopyFinder, Evidence, StreamEvent, cannot_tell
from ruletide.windows.id_matching import EDITS

#: This many baskets are enough to go by, and no more than the second number are tried.
_MIN_TRIALS, _MAX_TRIALS = 30, 200
#: The trial waits for no more events than this, which is enough for 30 long baskets of lines.
_MAX_WAITING_EVENTS = 2000
#: A lead no larger than one basket's, with baskets on both sides, decides nothing.
_CLOSE_LEAD = 2


class IdTrial:
    """Collects events, and adds what they show to `evidence` when it is told to `conclude`.

    A single line fits many baskets by chance, so the lines of a basket are judged together.
    """

    def __init__(self, history: HistoryIndex, finder: CopyFinder, evidence: Evidence) -> None:
        self._history, self._finder, self._evidence = history, finder, evidence
        self._start()

    def add(self, events: Collection[StreamEvent]) -> None:
        if not self._history.stored.ids or self._evidence.n_trials >= _MAX_TRIALS:
            return
        self.n_events += len(events)
        for event in events:
            self._n_in_doubt += self._is_in_doubt(event)
            if event.time != NEVER:
                self._last_time = event.time
            if event.id is not None and event.op not in EDITS:
                self._add_to_basket(event)

    def needs_more(self) -> bool:
        """Return whether the events so far should wait for later ones."""
        is_open = self._evidence.n_trials < _MIN_TRIALS and self._last_time < self._history.end
        return is_open and 0 < self._n_in_doubt < _MAX_WAITING_EVENTS

    def is_enough(self) -> bool:
        """Return whether to go by the events so far, if the stream has no more for now."""
        history, evidence = self._history, msgspec.structs.replace(self._evidence)
        self._try_all(evidence)
        is_mixed = evidence.n_found_by_id and evidence.n_found_by_content
        if history.stored.tick < DAY and not (is_mixed or any(map(self._is_unsure, self._baskets))):
            return True  # times and ids agree, or there are only times to go by
        has_caught_up = self._last_time >= history.last_tick
        return (has_caught_up or evidence.n_trials >= _MIN_TRIALS) and not _is_close(evidence)

    def conclude(self) -> None:
        """Judge the events so far. Raises `InputError` if they point both ways."""
        self._try_all(self._evidence)
        if self._history.stored.tick == DAY and _is_close(self._evidence):
            raise cannot_tell(
                "the history has only dates, and some of the stream's ids find the same sale in "
                "it while others find another"
            )
        self._start()

    @property
    def is_untested(self) -> bool:
        """Whether ids are taken as shared for their looks alone, on a day that both have."""
        history, evidence = self._history, self._evidence
        is_on_last_day = history.last_tick <= evidence.first_time < history.end
        has_dated_ids = bool(history.stored.ids) and history.stored.tick == DAY
        return has_dated_ids and is_on_last_day and not evidence.n_trials

    def _start(self) -> None:
        self.n_events, self._n_in_doubt, self._last_time = 0, 0, NEVER
        self._baskets: list[StreamEvent] = []  # each one's first event, with all its lines
        self._latest: dict[BasketId | None, int] = {}

    def _add_to_basket(self, event: StreamEvent) -> None:
        baskets, at = self._baskets, self._latest.get(event.id)
        if at is None or event.op == "sale" or self._finder.is_far(event, baskets[at].time):
            self._latest[event.id] = len(baskets)
            baskets.append(event)
        elif event.lines.is_counted:
            with suppress(Rejected):  # the rewriter reports it
                baskets[at] = baskets[at]._replace(lines=baskets[at].lines.plus(event.lines))

    def _is_inside(self, time: int) -> bool:
        """Return whether the history should have a sale of this time."""
        history = self._history
        is_covered = NEVER < time < history.last_tick and time >= history.stored.oldest_time
        return is_covered and bool(history.between(*history.tick_around(time)))

    def _is_in_doubt(self, event: StreamEvent) -> bool:
        """Return whether what becomes of a dated event depends on whether the ids are shared."""
        if event.id is None or not NEVER < event.time < self._history.end:
            return False
        return self._is_inside(event.time) or self._finder.near(event) is not None

    def _is_unsure(self, basket: StreamEvent) -> bool:
        """Return whether a basket's id finds other items, or a lone one may yet gain lines."""
        if (index := self._finder.near(basket)) is None:
            return False
        is_open = len(self._baskets) == 1 and basket.op != "sale"
        return is_open or self._history.items_at(index) != self._history.items_of(basket.lines)

    def _try_all(self, evidence: Evidence) -> None:
        for basket in self._baskets:
            if evidence.n_trials < _MAX_TRIALS and basket.lines.is_counted:
                self._try(basket, evidence)

    def _try(self, basket: StreamEvent, evidence: Evidence) -> None:
        """Count a basket for the ids if they find its copy, or against if only its content does."""
        history, time, index = self._history, basket.time, self._finder.near(basket)
        if index is None and not self._is_inside(time):
            return
        evidence.n_trials += 1
        is_dated, items = history.has_times and time != NEVER, history.items_of(basket.lines)
        held = None if index is None else history.items_at(index)
        fits = held is not None and (items <= held or held <= items)
        if is_dated and (index is None or not fits or history.distance(index, time)):
            same_tick = history.between(*history.tick_around(time))
            if history.first_unclaimed(same_tick, items.issubset) is not None:
                evidence.n_found_by_content += 1
                evidence.n_contradicted += held is not None and not fits
                return
        # Baskets often share a few items by chance, so a whole copy elsewhere outweighs a part.
        is_partial = is_dated and held != items
        if fits and not (is_partial and history.unclaimed_like(basket.lines, time) is not None):
            evidence.n_found_by_id += 1


def _is_close(evidence: Evidence) -> bool:
    is_contested = evidence.n_found_by_id and evidence.n_contradicted
    return bool(is_contested) and abs(evidence.lead) <= _CLOSE_LEAD
