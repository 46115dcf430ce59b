"""Feeds a stream that may repeat the backfilled history, so that each sale is counted once.

An event whose basket has a copy in the history is dropped if it adds nothing to the copy, and
otherwise replaces or voids the copy. Other events are fed as they are. A match can't be undone, so
the first batches are held until they show whether their ids are the history's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import repeat

import msgspec
import numpy as np

from ruletide.ingest.table import plural
from ruletide.miner import Miner
from ruletide.model.errors import PluginError, Rejected
from ruletide.model.event import BasketId
from ruletide.model.event_table import EventTable
from ruletide.model.option_text import OptionText
from ruletide.model.times import DAY, NEVER
from ruletide.model.tuning import tuning
from ruletide.service.backfill.held_batch import HeldBatch
from ruletide.service.backfill.history_index import HistoryIndex, StoredHistory
from ruletide.service.backfill.id_trial import IdTrial
from ruletide.service.backfill.matching import CopyFinder, Evidence, StreamEvent
from ruletide.service.backfill.receipts import StreamReceipt, rewritten
from ruletide.service.backfill.rewriter import Plan, Rewriter
from ruletide.service.retry import log
from ruletide.state.database import StateDatabase
from ruletide.windows.basket_lines import lines_of
from ruletide.windows.batches import EventBatch
from ruletide.windows.processor import Outcome
from ruletide.windows.table_batches import event_table, events_in

#: With no times, and no copy found yet, the stream may still be before the history for this long.
_MAX_UNDATED_EVENTS = 100_000
#: Fewer sales than this that the history lacks are no sign of a mistake.
_MIN_MISSING_SALES = 20
_TOO_OLD = "older than the history and the window"


class _Changes(msgspec.Struct):
    """What changed between two checkpoints: a record of kind `overlap`."""

    evidence: Evidence
    receipts: list[tuple[BasketId, StreamReceipt]]
    claims: list[tuple[int, BasketId | None]]
    released: list[int]


class Overlap:
    """Stands between a stream and a backfilled miner until the stream `is_past` the history.

    It counts in `left_out` the lines that are too old for both the history and the window.
    """

    def __init__(self, stored: StoredHistory, miner: Miner, left_out: dict[str, int]) -> None:
        self.is_past = False
        #: Called with each held event that is rejected once it is fed.
        self.on_rejected: Callable[[Rejected], None] = lambda error: None
        self.on_error: Callable[[PluginError], None] | None = None  #: as for `Miner.feed`
        self._miner, self._left_out = miner, left_out
        self._held: list[HeldBatch] = []
        self._history = HistoryIndex(stored, miner.window.zone)
        self._use(Evidence(), {})
        self._is_stored = self._is_changed = False
        self._warned_of: set[str] = set()

    @staticmethod
    def read(database: StateDatabase, miner: Miner, left_out: dict[str, int]) -> Overlap | None:
        """Return the overlap that a state holds, if any, within a transaction."""
        if not (data := b"".join(chunk for _, chunk in database.get("history", bytes))):
            return None
        overlap = Overlap(msgspec.msgpack.decode(data, type=StoredHistory), miner, left_out)
        evidence, receipts = Evidence(), dict[BasketId, StreamReceipt]()
        for _, changes in database.get("overlap", _Changes):
            evidence = changes.evidence
            receipts.update(changes.receipts)
            overlap._history.claims.update(changes.claims)
            for index in changes.released:
                overlap._history.claims.pop(index, None)
        overlap._use(evidence, receipts)
        overlap._held = [held for _, held in database.get("held", HeldBatch)]
        for held in overlap._held:
            batch = held.as_batch()
            overlap._history.adopt(batch.events.rules)
            overlap._trial.add(overlap._events_of(batch, held.has_stamps).values())
        overlap._is_stored = True
        return overlap

    def write(self, database: StateDatabase) -> None:
        """Save what changed, within a checkpoint. Once the stream is past, delete it all."""
        if self._is_changed:
            database.delete("held")
            for held in self._held:
                database.put("held", held)
        if self.is_past and self._is_stored:
            database.delete("history")
            database.delete("overlap")
        elif not self.is_past:
            if not self._is_stored:
                data, size = msgspec.msgpack.encode(self._history.stored), tuning.stored_chunk_bytes
                for start in range(0, len(data), size):  # SQLite limits the size of a record
                    database.put("history", data[start : start + size])
            if self._is_changed:
                database.put("overlap", self._take_changes())
        self._is_stored, self._is_changed = not self.is_past, False

    def feed(self, batch: EventBatch, has_stamps: bool) -> list[Outcome]:
        """Do as `Miner.feed` does. `has_stamps` says that the ingestion times are a broker's.

        An event that is held counts as a duplicate until it is fed. Raises `InputError` if repeats
        can't be told from new sales.
        """
        self._history.adopt(batch.events.rules)
        self._is_changed = True
        events = self._events_of(batch, has_stamps)
        self._trial.add(events.values())
        if self._trial.needs_more():
            rows = list(events)
            readable = batch._replace(events=batch.events.take(np.array(rows, np.int64)))
            if rows:
                self._held.append(HeldBatch.of(_rows_of(readable, rows, {}), has_stamps))
            return self._apply(batch, events, Plan({at: [] for at in rows}))
        self._release()
        plan = self._plan(batch, events)
        outcomes = self._apply(batch, events, plan)
        self._end_if_past(events, plan.rewrites)
        return outcomes

    def note_idle(self) -> bool:
        """Feed the held events if they show enough, as no more are at hand. Return if it did."""
        if is_due := bool(self._held) and self._trial.is_enough():
            self._release()
        return is_due

    def note_stop(self, is_final: bool) -> None:
        """Feed the held events if no later run will have them, and otherwise say why they wait."""
        if self._held and is_final:
            self._release()
        elif self._held:
            log.warning(
                "%s wait in the state, and count as duplicates so far: they are too few to show "
                "whether the stream's ids are the history's. Later messages will settle that.",
                plural(self._trial.n_events, "message"),
            )

    def _events_of(self, batch: EventBatch, has_stamps: bool) -> dict[int, StreamEvent]:
        """Return a batch's readable events, by index."""
        table = replace(batch.events, rules=self._history.rules)
        decoded = events_in(event_table(table, self._miner.window.zone))
        given = batch.ingestion_times
        stamps = given.tolist() if has_stamps and given is not None else repeat(NEVER)
        return {
            at: StreamEvent(lines_of(content), id, time, op, stamp)
            for at, ((content, id, time, op), stamp) in enumerate(zip(decoded, stamps))  # noqa: B905
            if at not in batch.unreadable
        }

    def _release(self) -> None:
        """Judge the ids by the events so far, and feed those that were held."""
        self._trial.conclude()
        self._feed_held()

    def _feed_held(self) -> None:
        while self._held:
            held, self._is_changed = self._held.pop(0), True
            batch = held.as_batch()
            events = self._events_of(batch, held.has_stamps)
            plan = Plan() if self.is_past else self._plan(batch, events)
            outcomes = self._apply(batch, events, plan)
            self._miner.count_duplicates(-len(outcomes))  # as they were counted while held
            for outcome in outcomes:
                if isinstance(outcome, Rejected):
                    self.on_rejected(outcome)

    def _plan(self, batch: EventBatch, events: Mapping[int, StreamEvent]) -> Plan:
        self._finder.observe(events.values())
        plan = self._rewriter.plan(events)
        self._warn_if_unlike(batch.events)
        return plan

    def _apply(
        self, batch: EventBatch, events: Mapping[int, StreamEvent], plan: Plan
    ) -> list[Outcome]:
        table = replace(batch.events, rules=self._history.rules)
        outcomes: list[Outcome] = ["duplicate"] * len(table)
        rewrites = [
            (at, each) for at in range(len(table)) for each in plan.rewrites.get(at, [None])
        ]
        rows = [at for at, _ in rewrites]
        if plan.rewrites or plan.rejected:
            table = rewritten(table, rows, [each for _, each in rewrites])
            batch = _rows_of(batch, rows, {**batch.unreadable, **plan.rejected})
        fed = self._miner.feed(batch._replace(events=table), self.on_error)
        for at, outcome in zip(rows, fed, strict=True):
            outcomes[at] = outcome
        self._miner.count_duplicates(len(outcomes) - len(set(rows)) - len(plan.too_old))
        if n_lines := sum(len(events[at].lines.quantities) or 1 for at in plan.too_old):
            self._left_out[_TOO_OLD] = self._left_out.get(_TOO_OLD, 0) + n_lines
        return outcomes

    def end(self) -> None:
        """Give the backfilled baskets the ids that the stream knows them by, and stand aside."""
        history, has_other_ids = self._history, self._finder.has_other_ids
        own_ids = [] if has_other_ids else history.stored.ids

        def public_id(id: BasketId) -> BasketId | None:
            if (index := history.index_of(id)) is None:
                return id
            if (claimed := history.claims.get(index)) is not None:
                return claimed
            own = own_ids[index] if own_ids else None
            return (
                history.ids.number_of(own)
                if own is not None and self._evidence.has_bare_ids
                else own
            )

        self._miner.rekey(public_id)
        self.is_past = True
        self._feed_held()
        del self._history, self._finder, self._rewriter, self._trial

    def _use(self, evidence: Evidence, receipts: dict[BasketId, StreamReceipt]) -> None:
        self._evidence, self._finder = evidence, CopyFinder(self._history, evidence)
        self._trial = IdTrial(self._history, self._finder, evidence)
        window = self._miner.window
        counts_places = not window.timed and bool(window.size or window.step)
        self._rewriter = Rewriter(self._history, evidence, receipts, counts_places)

    def _take_changes(self) -> _Changes:
        rewriter, claims = self._rewriter, self._history.claims
        changes = _Changes(
            self._evidence,
            [(id, rewriter.receipts[id]) for id in rewriter.changed_ids],
            [(index, claims[index]) for index in rewriter.changed_claims if index in claims],
            [index for index in rewriter.changed_claims if index not in claims],
        )
        rewriter.changed_ids, rewriter.changed_claims = set(), set()
        return changes

    def _warn_if_unlike(self, table: EventTable) -> None:
        """Warn, once each, of signs that the history was not read as the stream is."""
        for name in (
            {"amounts", "customers"} - self._history.stored.columns.keys() - self._warned_of
        ):
            if getattr(table, name) is not None:
                self._warned_of.add(name)
                text = (
                    "The stream has {}, and the backfilled baskets have none. To give them some, "
                    "name the column in {backfill_options}, and start from fresh state."
                )
                log.warning("%s", OptionText(text, name))
        n_inside, n_missing = self._evidence.n_inside, self._evidence.n_missing
        if self._trial.is_untested and "ids" not in self._warned_of:
            self._warned_of.add("ids")
            log.warning(
                "The stream begins on the last day of a history that has only dates, with ids that "
                "the history lacks, so its sales are counted as new. If the history has the same "
                "sales under other ids, export it with times, and start from fresh state."
            )
        if n_missing > max(_MIN_MISSING_SALES, n_inside // 2) and "sales" not in self._warned_of:
            self._warned_of.add("sales")
            log.warning(
                "%s of the stream's %s sales that are dated within the history are not in it, and "
                "were counted as new. If they are the same sales, the two must have the same ids, "
                "or else the same items and times: check the columns and the timezone.",
                f"{n_missing:,}",
                f"{n_inside:,}",
            )

    def _end_if_past(
        self, events: Mapping[int, StreamEvent], matched: Mapping[int, object]
    ) -> None:
        """End once many events in a row are a day past the history, or else just not in it."""
        history, evidence, is_dated = self._history, self._evidence, False
        for at, event in events.items():
            is_dated = history.has_times and event.time != NEVER
            is_past = event.time >= history.end + DAY if is_dated else at not in matched
            evidence.n_past = evidence.n_past + 1 if is_past else 0
        is_sure = is_dated or history.claims
        if evidence.n_past >= (tuning.events_past_history if is_sure else _MAX_UNDATED_EVENTS):
            self.end()


def _rows_of(batch: EventBatch, rows: list[int], unreadable: Mapping[int, Rejected]) -> EventBatch:
    """Return a batch with what it knows of only some rows. Its `events` are left as they were."""
    indices, times, readings = np.array(rows, np.int64), batch.ingestion_times, batch.readings
    return batch._replace(
        ingestion_times=None if times is None else times[indices],
        readings=None if readings is None else readings[indices],
        unreadable={new: unreadable[at] for new, at in enumerate(rows) if at in unreadable},
    )
