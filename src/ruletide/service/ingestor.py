"""Decodes a source's messages and feeds them to a miner, keeping those that are rejected."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from ruletide.hooks.parted_source import PartName
from ruletide.hooks.source import Batch
from ruletide.ingest.ids import canonical_id
from ruletide.ingest.mapping import Fields
from ruletide.ingest.messages import MessageReader
from ruletide.miner import Miner
from ruletide.model.arrays import Longs
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError, PluginError, Rejected
from ruletide.model.event import Event
from ruletide.model.event_table import APPEND, LINE, EventTable
from ruletide.model.option_text import Option, OptionText
from ruletide.model.times import NEVER, now
from ruletide.model.tuning import tuning
from ruletide.service.backfill.overlap import Overlap
from ruletide.service.customer_ids import may_show_customer, without_records
from ruletide.service.reading_log import ReadingLog
from ruletide.service.retry import RateLimitedLogger
from ruletide.service.state_folder import Rejection, StoredProgress, raw_bytes
from ruletide.windows.batches import EventBatch
from ruletide.windows.clock import EDIT, READING, StreamClock
from ruletide.windows.processor import EventProcessor, Outcome

#: If this many messages open a stream and all are malformed, the mapping is taken to be wrong.
_MAPPING_CHECK_MESSAGES = 100
_MAX_DETAIL_CHARS = 1000
MAPPING_UNVERIFIED = OptionText(
    "every message so far was malformed, so none was consumed; mend the mapping, or consume them "
    "with {check_mapping}",
    check_mapping=False,
)


class Ingestor:
    """Applies batches of messages, so that no bad message or failing plugin stops the stream.

    `miner` is a `Miner`, or in a cluster's shard, which mines nothing itself, an `EventProcessor`.
    """

    def __init__(
        self,
        miner: Miner | EventProcessor,
        fields: Fields,
        check_mapping: bool,
        warn: RateLimitedLogger,
        progress: StoredProgress,
    ) -> None:
        self.miner, self.warn, self.check_mapping = miner, warn, check_mapping
        self.rejected: list[Rejection] = []  #: since the last checkpoint
        self.on_unknown_id: Callable[[Event], None] = lambda event: None
        self.overlap: Overlap | None = None  #: while the stream may repeat a backfilled history
        self.last_detail = ""  #: of the latest rejection
        self._progress, self._left_out = progress, progress.left_out
        if not progress.has_canonical_ids:
            miner.rekey(canonical_id)
            for ids in progress.repeat_ids, progress.unknown_ids:
                ids[:] = map(canonical_id, ids)
            progress.has_canonical_ids = True
        self._reader = MessageReader(
            fields, miner.window.zone, miner.window.timed, progress.settled
        )
        self._notes = ReadingLog(warn.log, fields, miner.stats)
        self.take_spellings_from_window()
        miner.report_strays_to(self._keep_event)

    def use_overlap(self, overlap: Overlap) -> None:
        """Feed the stream through a backfill's overlap."""
        self.overlap = overlap
        overlap.on_rejected, overlap.on_error = self._keep_event, self._on_plugin_error

    def take_spellings_from_window(self) -> None:
        """Spell labels as the window does, and forget those that have left it."""
        counts = self.miner.label_counts()
        self._reader.set_spellings(sorted(counts, key=counts.__getitem__, reverse=True))
        self._max_spellings = 4 * len(counts) + 32 * tuning.min_label_sweep

    @property
    def mapping_unverified(self) -> bool:
        """Whether every message so far was malformed, so that none should be consumed yet."""
        n_messages = self._n_messages
        is_all_malformed = n_messages == self.miner.stats.rejected_by_reason.get("malformed")
        return self.check_mapping and is_all_malformed and n_messages < _MAPPING_CHECK_MESSAGES

    @property
    def _n_messages(self) -> int:
        return self.miner.stats.handled - (self._progress.n_backfilled or 0)

    def apply(self, batch: Batch, trusts_stamps: bool, raw: Sequence[Any] | None = None) -> int:
        """Feed a batch, and return its last ingestion time. `raw` has its messages as they came.

        Raises `InputError` if the stream opens with nothing but malformed messages.
        """
        if isinstance(batch.messages, Baskets):
            return self._apply_table(batch.messages)
        if self._reader.n_spellings > self._max_spellings:
            self.take_spellings_from_window()
        n_before, raw, times = self._n_messages, raw or batch.messages, _ingestion_times(batch)
        with gc_paused():
            table, faults, report = self._reader.read(batch.messages, times)
        events = _event_batch(batch, table, faults, times, trusts_stamps)
        is_checking = self.mapping_unverified or (self.check_mapping and not n_before)
        outcomes = self._feed(
            events, has_stamps=trusts_stamps and bool(batch.stamps and all(batch.stamps))
        )
        for reason, n in report.left_out.items():
            self._left_out[reason] = self._left_out.get(reason, 0) + n
        self._notes.tell(report, self.miner.stats)
        if outcomes.count("applied") < len(outcomes):
            for at, outcome in enumerate(outcomes):
                if isinstance(outcome, Rejected):
                    self._keep(outcome, raw[at], times.item(at))
                    if outcome.reason == "unknown_id":
                        self.on_unknown_id(cast(Event, outcome.event))
                is_malformed = isinstance(outcome, Rejected) and outcome.reason == "malformed"
                is_checking = is_checking and is_malformed
                if is_checking and n_before + at + 1 == _MAPPING_CHECK_MESSAGES:
                    is_undecoded = isinstance(batch.messages[at], Exception)
                    raise self._mapping_error(self.rejected[-1], is_undecoded)
        self.check_mapping &= is_checking  # the stats may not show it, as old sales are left out
        return times.item(-1)

    def times_of(self, batch: Batch) -> Sequence[int]:
        """Return when each message happened, but no later than its ingestion time."""
        times, stamps, _, _, kinds = self._peek(batch).votes(self.miner.window.zone)
        # A void or replace with no time sorts first, so that it holds up no message behind it.
        untimed = np.where(kinds < EDIT, stamps, NEVER)
        return np.where(times == NEVER, untimed, np.minimum(times, stamps)).tolist()  # type: ignore[no-any-return]

    def ids_of(self, batch: Batch) -> Sequence[Any]:
        """Return each message's basket id, or None where that can't tell a repeat from news.

        A line or an append that comes twice would count its quantity and its money twice.
        """
        table: EventTable = self._peek(batch).events
        if table.ids is None:
            return [None] * len(table)
        if table.ops is None or not self._reader.has_numbers:
            return table.ids.tolist()  # type: ignore[no-any-return]
        return np.where(np.isin(table.ops, (LINE, APPEND)), None, table.ids).tolist()  # type: ignore[no-any-return, call-overload]

    def read_clock(
        self, part: PartName, state: Longs | None, batch: Batch, trusts_stamps: bool
    ) -> Longs:
        """Return a part's clock after each of its next messages, without applying them.

        It starts from `state`, or with None from the part's last applied message.
        """
        window = self.miner.window
        clock = self.miner.part_clock(part) if state is None else StreamClock(window, state)
        votes = self._peek(batch, trusts_stamps).votes(window.zone)
        return clock.read_many(votes, len(clock.state))

    def _apply_table(self, table: Baskets) -> int:
        """Feed the rows of a table."""
        for outcome in self._feed(EventBatch(table), has_stamps=False):
            if isinstance(outcome, Rejected):
                self._keep_event(outcome)
        return now()

    def _feed(self, events: EventBatch, has_stamps: bool) -> list[Outcome]:
        if self.overlap and not self.overlap.is_past:
            return self.overlap.feed(events, has_stamps)
        return self.miner.feed(events, self._on_plugin_error)

    def _on_plugin_error(self, error: PluginError) -> None:
        self.warn(str(error))

    def _peek(self, batch: Batch, trusts_stamps: bool = True) -> EventBatch:
        with gc_paused():
            table, faults, _ = self._reader.peek(batch.messages)
        return _event_batch(batch, table, faults, _ingestion_times(batch), trusts_stamps)

    def _keep_event(self, error: Rejected) -> None:
        """Keep an event that has no message: a table's row, or one that is rejected later."""
        self._keep(error, error.event, now())

    def _keep(self, error: Rejected, message: Any, ingestion_time: int) -> None:
        detail = error.detail[:_MAX_DETAIL_CHARS].encode(errors="backslashreplace").decode()
        raw = raw_bytes(message)
        self._progress.has_customers |= self._reader.has_customers
        self.rejected.append(Rejection(ingestion_time, error.reason, detail, raw))
        self.last_detail = error.detail if detail == error.detail else detail  # with its options
        if self._may_show_customer(raw):  # a value that is quoted may be a record that holds one
            self.last_detail = OptionText.of(
                without_records(part) if isinstance(part, str) else part
                for part in OptionText.of([self.last_detail]).parts
            )
        self.warn(f"rejected {self._excerpt(raw)} as {error.reason}: " + self.last_detail)

    def _excerpt(self, raw: bytes) -> str:
        """Return the start of a message for the log, unless it may show a customer's id."""
        return "a message" if self._may_show_customer(raw) else repr(raw[:200])

    def _may_show_customer(self, raw: bytes) -> bool:
        return may_show_customer(raw, self._progress.has_customers)

    def _mapping_error(self, last: Rejection, is_undecoded: bool) -> InputError:
        text = "the first {} messages are all malformed, so none was consumed. The last was {}: {}"
        detail = OptionText.of([self.last_detail, "" if self.last_detail.endswith(".") else "."])
        if not (is_undecoded or any(isinstance(part, Option) for part in detail.parts)):
            text += " Say where the fields are with {item}, {basket} and {time}."
        text += " To go on regardless, use {check_mapping}."
        values = _MAPPING_CHECK_MESSAGES, self._excerpt(last.raw), detail
        return InputError(OptionText(text, *values, check_mapping=False))


def _ingestion_times(batch: Batch) -> Longs:
    """Return each message's stamp, or the time now where it has none."""
    times = np.array([0] * len(batch.messages) if batch.stamps is None else batch.stamps, np.int64)
    times[times <= 0] = now()
    return times


def _event_batch(
    batch: Batch, table: EventTable, faults: dict[int, str], times: Longs, trusts_stamps: bool
) -> EventBatch:
    unreadable = {at: Rejected("malformed", fault) for at, fault in faults.items()}
    for at, error in unreadable.items():
        error.event = batch.messages[at]
    clocks = (batch.clocks.per_message[:, :READING], batch.clocks.per_part) if batch.clocks else ()
    return EventBatch(table, times, trusts_stamps, unreadable, *clocks)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the cycle collector, which would spend a third of the time on short-lived lists."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
