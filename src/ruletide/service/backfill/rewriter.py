"""Decides what to feed for each event of a stream that may repeat the backfilled history."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ruletide.model.errors import Rejected
from ruletide.model.event import BasketId
from ruletide.model.times import DAY, NEVER
from ruletide.service.backfill.history_index import HistoryIndex
from ruletide.service.backfill.matching import CopyFinder, Evidence, StreamEvent, cannot_tell
from ruletide.service.backfill.receipts import (
    Rewrite,
    StreamReceipt,
    have_same_values,
    merged,
    still_awaited,
)
from ruletide.windows.basket_lines import BasketLines
from ruletide.windows.batches import REMOVALS
from ruletide.windows.id_matching import EDITS

_ADDITIONS = "line", "append"


@dataclass
class Plan:
    """What becomes of a batch's events, by index. Any that it doesn't name is fed as it is."""

    rewrites: dict[int, list[Rewrite]] = field(default_factory=dict)  # an empty list drops it
    too_old: list[int] = field(default_factory=list)  # dropped, though the history lacks them
    rejected: dict[int, Rejected] = field(default_factory=dict)


class Rewriter:
    """Follows each basket of the stream in `receipts`, and keeps its copy up to date.

    `counts_places` says that the window goes by arrival, so a basket can't be fed on trial.
    """

    def __init__(
        self,
        history: HistoryIndex,
        evidence: Evidence,
        receipts: dict[BasketId, StreamReceipt],
        counts_places: bool,
    ) -> None:
        self.receipts = receipts
        self.changed_ids: set[BasketId] = set()
        self.changed_claims: set[int] = set()
        self._history, self._evidence, self._counts_places = history, evidence, counts_places
        self._finder = CopyFinder(history, evidence)

    def plan(self, events: Mapping[int, StreamEvent]) -> Plan:
        """Take a batch's events. Raises `InputError` if their copies can't be told."""
        self._plan, self._undecided = Plan(), dict[tuple[BasketId | None, int], list[int]]()
        continued = self._continued(events)
        for at, event in events.items():
            try:
                self._take(at, self._with_known_id(event), at in continued)
            except Rejected as error:  # its amounts sum to too much
                self._plan.rejected[at] = error
            if event.time != NEVER:
                self._evidence.last_time = event.time
        return self._plan

    def _continued(self, events: Mapping[int, StreamEvent]) -> set[int]:
        """Return the events whose basket gains another line in this batch, within the history."""
        continued, following = set(), dict[BasketId | None, StreamEvent]()
        for at, event in reversed([*events.items()]):
            later = following.get(event.id)
            is_added = later and later.op in _ADDITIONS and NEVER < later.time < self._history.end
            if later and is_added and not self._finder.is_far(event, later.time):
                continued.add(at)
            following[event.id] = event
        return continued

    def _with_known_id(self, event: StreamEvent) -> StreamEvent:
        """Return an event that names no shop with the id of the one receipt that it may mean."""
        other_ids = self._history.rules.other_ids
        if not other_ids or event.id is None or event.op == "sale" or event.id in self.receipts:
            return event
        known = [id for id in other_ids(event.id, event.op) if id in self.receipts]
        is_clear = len(known) == 1 and len(self._history.ids.find(event.id)) <= 1
        return event._replace(id=known[0]) if is_clear else event

    def _take(self, at: int, event: StreamEvent, is_continued: bool) -> None:
        known = None if event.id is None else self.receipts.get(event.id)
        if known and self._belongs_to(event, known):
            receipt, is_new = known, False
        elif opened := self._open(event, may_have_copy=not self._follows_void(event, known)):
            receipt, is_new = opened, True
            if receipt.copy is None and not receipt.is_old:
                self._finder.note_new_basket(event, known)
        else:
            if self._is_within_history(event):  # which shows this edit already
                self._plan.rewrites[at] = []
            return
        is_recent = receipt.time == NEVER or receipt.time > self._history.stored.oldest_time - DAY
        is_latest = not known or receipt.time == NEVER or receipt.time >= known.time
        if event.id is not None and is_latest and (is_recent or not receipt.is_old):
            self.receipts[event.id] = receipt
            self.changed_ids.add(event.id)

        if receipt.is_old or receipt.is_voided:
            self._plan.rewrites[at] = []
            if receipt.copy is None and NEVER < receipt.time < self._history.stored.first_time:
                self._plan.too_old.append(at)
        elif event.op in REMOVALS:
            receipt.is_by_content, receipt.is_voided = False, receipt.copy is not None
            if receipt.copy is not None:
                self._plan.rewrites[at] = [Rewrite(self._history.private_id(receipt.copy), "void")]
        elif event.op == "sale" and not is_new:
            if receipt.copy is not None:
                again = Rewrite(self._history.private_id(receipt.copy), "sale")  # a conflict
                self._plan.rewrites[at] = [] if self._repeats(event, receipt) else [again]
        elif receipt.copy is not None or receipt.is_by_content:
            self._add(event, receipt)
            if receipt.is_by_content:
                self._match_by_content(at, event, receipt, is_continued)
            else:
                self._update_copy(at, event, receipt)

    def _belongs_to(self, event: StreamEvent, receipt: StreamReceipt) -> bool:
        if self._finder.is_far(event, receipt.time):
            if not self._finder.reaches_afar(event):
                return False
            if not self._finder.has_other_ids and self._finder.near(event) not in (
                None,
                receipt.copy,
            ):
                return False
        return not receipt.is_voided or self._repeats(event, receipt)

    def _follows_void(self, event: StreamEvent, known: StreamReceipt | None) -> bool:
        """Return whether an event is for a basket whose copy the stream has voided."""
        if not (known and known.is_voided):
            return False
        return self._finder.by_id(event) in (None, known.copy) and not (
            event.op not in EDITS and self._finder.is_far(event, known.time)
        )

    def _repeats(self, event: StreamEvent, receipt: StreamReceipt) -> bool:
        """Return whether an event is a producer's retry of one that made a basket."""
        sold, held = (
            self._history.items_of(event.lines),
            self._history.items_of(self._lines(receipt)),
        )
        is_same = sold == held if event.op == "sale" else event.op in _ADDITIONS and sold <= held
        return is_same and event.time in (receipt.time, NEVER)

    def _is_within_history(self, event: StreamEvent) -> bool:
        times = event.time, self._evidence.last_time, event.stamp
        return next((time < self._history.end for time in times if time != NEVER), False)

    def _open(self, event: StreamEvent, may_have_copy: bool) -> StreamReceipt | None:
        """Return a receipt for a basket's first event, or None for an edit of an unknown one."""
        history, evidence, time = self._history, self._evidence, event.time
        receipt, stored = StreamReceipt(time), history.stored
        has_id = self._finder.shares(event.id) or self._finder.reaches_afar(event)
        if may_have_copy and has_id and (copy := self._finder.by_id(event)) is not None:
            self._claim(receipt, copy, event.id)
            receipt.awaited = [*history.lines_at(copy).quantities]
        elif event.op in EDITS:
            return None
        elif NEVER < (event.stamp if time == NEVER else time) < stored.oldest_time:
            receipt.is_old = evidence.last_time < history.end  # or else it is simply late
        elif may_have_copy and history.has_times and NEVER < time < history.end:
            receipt.is_by_content = not self._finder.shares(event.id)
            receipt.is_first = not evidence.n_baskets and event.op in _ADDITIONS
        evidence.n_baskets += 1
        if max(stored.first_time, stored.oldest_time, NEVER + 1) <= time < history.last_tick:
            evidence.n_inside += 1
            evidence.n_missing += receipt.copy is None
        return receipt

    def _claim(self, receipt: StreamReceipt, copy: int, id: BasketId | None) -> None:
        self._history.claims[copy], receipt.copy, receipt.held = id, copy, None
        self.changed_claims.add(copy)
        receipt.is_old = copy < self._history.stored.n_expired

    def _lines(self, receipt: StreamReceipt) -> BasketLines:
        return receipt.lines or self._copy_of(receipt)

    def _copy_of(self, receipt: StreamReceipt) -> BasketLines:
        assert receipt.copy is not None
        return self._history.lines_at(receipt.copy)

    def _add(self, event: StreamEvent, receipt: StreamReceipt) -> None:
        """Add an event to what the stream has said of its basket."""
        history, lines = self._history, self._lines(receipt)
        if event.op not in _ADDITIONS:
            receipt.lines, receipt.awaited = event.lines, ()
        elif receipt.copy is None or not receipt.awaited:
            receipt.lines = lines.plus(event.lines)
        else:
            # If the stream lacks the basket's first lines, only its times show which are new.
            copy, awaited = self._copy_of(receipt), receipt.awaited
            may_be_cut = NEVER < history.time_at(receipt.copy) <= self._evidence.first_time
            began_at_end = history.last_tick <= receipt.time < history.end
            if may_be_cut and event.time >= history.end and not began_at_end:
                lines, awaited = merged(copy, lines, awaited), ()
            receipt.lines = lines = lines.plus(event.lines)
            is_in_history = may_be_cut and NEVER < event.time < history.last_tick
            receipt.awaited = awaited if is_in_history else still_awaited(copy, lines, awaited)

    def _match_by_content(
        self, at: int, event: StreamEvent, receipt: StreamReceipt, is_continued: bool
    ) -> None:
        """At a basket's last line in the batch, look for its copy, and settle its lines so far."""
        self._undecided.setdefault((event.id, receipt.time), []).append(at)
        if is_continued:
            return
        history, lines = self._history, self._lines(receipt)
        undecided = self._undecided.pop((event.id, receipt.time))
        found = self._finder.by_content(receipt, lines) if event.time < history.end else None
        undo = []
        if found is not None and found != receipt.copy:
            if self._counts_places and event.op == "line":
                raise cannot_tell(
                    "the window counts baskets, and the lines share no ids with the history"
                )
            undo = self._give_up_place(receipt, event.id)
            self._claim(receipt, found, event.id)
        if receipt.copy is None:
            receipt.is_fed = True
            return
        if receipt.is_first and event.op in _ADDITIONS and event.time < history.end:
            copy = self._copy_of(receipt)
            receipt.awaited = still_awaited(copy, lines, copy.quantities)
        receipt.is_by_content = event.op in _ADDITIONS  # a whole basket's copy is settled
        self._plan.rewrites |= {each: [] for each in undecided}
        if not receipt.is_old:
            self._update_copy(at, event, receipt)
        self._plan.rewrites[at][:0] = undo

    def _give_up_place(self, receipt: StreamReceipt, id: BasketId | None) -> list[Rewrite]:
        """Return the events that undo a basket's effect so far, now that it has another copy."""
        history, undo = self._history, []
        if receipt.copy is None:
            self._evidence.n_missing -= receipt.time < history.last_tick
            undo = [Rewrite(id, "void")] * receipt.is_fed
        else:
            if receipt.held:
                undo = [
                    Rewrite(history.private_id(receipt.copy), "replace", self._copy_of(receipt))
                ]
            history.release(receipt.copy)
            self.changed_claims.add(receipt.copy)
        receipt.is_fed, receipt.awaited = False, ()
        return undo

    def _update_copy(self, at: int, event: StreamEvent, receipt: StreamReceipt) -> None:
        """Replace a basket's copy if the stream has added to it, and otherwise drop the event."""
        assert receipt.copy is not None
        history, copy = self._history, self._copy_of(receipt)
        wanted, held = merged(copy, self._lines(receipt), receipt.awaited), receipt.held or copy
        items = history.items_of(wanted)
        if items == history.items_of(held) and have_same_values(held, wanted, items):
            self._plan.rewrites[at] = []
            is_whole = not (receipt.awaited or receipt.held or receipt.is_by_content)
            if is_whole and wanted.quantities == copy.quantities:
                receipt.lines = None  # most are like this, and then take little room
        else:
            lines, receipt.held = None if wanted is event.lines else wanted, wanted
            self._plan.rewrites[at] = [Rewrite(history.private_id(receipt.copy), "replace", lines)]
