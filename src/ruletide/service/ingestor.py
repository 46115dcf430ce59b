"""Decodes a source's messages and feeds them to a miner, keeping those that are rejected."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from ruletide.hooks.parted_source import PartName
from ruletide.hooks.source import Batch
from ruletide.ingest.mapping import Fields
from ruletide.ingest.messages import MessageReader
from ruletide.miner import Miner
from ruletide.model.arrays import Longs
from ruletide.model.errors import InputError, Rejected
from ruletide.model.event import Event
from ruletide.model.option_text import OptionText
from ruletide.model.times import NEVER, now
from ruletide.service.retry import RateLimitedLogger
from ruletide.service.state_folder import Rejection, raw_bytes
from ruletide.windows.batches import EventBatch
from ruletide.windows.clock import EDIT, READING, StreamClock
from ruletide.windows.processor import EventProcessor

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
    ) -> None:
        self.miner, self.warn = miner, warn
        self.rejected: list[Rejection] = []  #: since the last checkpoint
        self.on_unknown_id: Callable[[Event], None] = lambda event: None
        self._fields, self.check_mapping = MessageReader(fields), check_mapping
        # A basket that is later found to be misdated has no message now, so its event is kept.
        miner.report_strays_to(lambda error: self._keep(error, error.event, now()))

    @property
    def mapping_unverified(self) -> bool:
        """Whether every message so far was malformed, so that none should be consumed yet."""
        stats = self.miner.stats
        is_all_malformed = stats.handled == stats.rejected_by_reason.get("malformed")
        return self.check_mapping and is_all_malformed and stats.handled < _MAPPING_CHECK_MESSAGES

    def apply(self, batch: Batch, trusts_stamps: bool) -> int:
        """Feed a batch, and return its last ingestion time.

        Raises `InputError` if the stream opens with nothing but malformed messages.
        """
        events, n_before = self._decode(batch, trusts_stamps), self.miner.stats.handled
        times = cast(Longs, events.ingestion_times)
        is_checking = self.mapping_unverified or (self.check_mapping and not n_before)
        outcomes = self.miner.feed(events, on_error=lambda error: self.warn(str(error)))
        if outcomes.count("applied") < len(outcomes):
            for at, outcome in enumerate(outcomes):
                if isinstance(outcome, Rejected):
                    self._keep(outcome, batch.messages[at], times.item(at))
                    if outcome.reason == "unknown_id":
                        self.on_unknown_id(cast(Event, outcome.event))
                is_malformed = isinstance(outcome, Rejected) and outcome.reason == "malformed"
                is_checking = is_checking and is_malformed
                if is_checking and n_before + at + 1 == _MAPPING_CHECK_MESSAGES:
                    raise _mapping_error(self.rejected[-1])
        return times.item(-1)

    def times_of(self, batch: Batch) -> Sequence[int]:
        """Return when each message happened, but no later than its ingestion time."""
        times, stamps, _, _, kinds = self._decode(batch).votes(self.miner.window.zone)
        # A void or replace with no time sorts first, so that it holds up no message behind it.
        untimed = np.where(kinds < EDIT, stamps, NEVER)
        return np.where(times == NEVER, untimed, np.minimum(times, stamps)).tolist()  # type: ignore[no-any-return]

    def ids_of(self, batch: Batch) -> Sequence[Any]:
        """Return each message's basket id, or None."""
        return [event.id for event in self._decode(batch).events]

    def read_clock(
        self, part: PartName, state: Longs | None, batch: Batch, trusts_stamps: bool
    ) -> Longs:
        """Return a part's clock after each of its next messages, without applying them.

        It starts from `state`, or with None from the part's last applied message.
        """
        window = self.miner.window
        clock = self.miner.part_clock(part) if state is None else StreamClock(window, state)
        votes = self._decode(batch, trusts_stamps).votes(window.zone)
        return clock.read_many(votes, len(clock.state))

    def _decode(self, batch: Batch, trusts_stamps: bool = True) -> EventBatch:
        with gc_paused():
            events, faults = self._fields.decode(batch.messages)
        unreadable = {at: Rejected("malformed", fault) for at, fault in faults.items()}
        for at, error in unreadable.items():
            error.event = batch.messages[at]
        stamps = np.zeros(len(events), np.int64) if batch.stamps is None else batch.stamps
        times = np.array(stamps, np.int64)
        times[times <= 0] = now()
        clocks = (
            (batch.clocks.per_message[:, :READING], batch.clocks.per_part) if batch.clocks else ()
        )
        return EventBatch(events, times, trusts_stamps, unreadable, *clocks)

    def _keep(self, error: Rejected, message: Any, ingestion_time: int) -> None:
        detail = error.detail[:_MAX_DETAIL_CHARS].encode(errors="backslashreplace").decode()
        raw = raw_bytes(message)
        self.rejected.append(Rejection(ingestion_time, error.reason, detail, raw))
        self.warn(f"rejected {raw[:200]!r} as {error.reason}: {detail}")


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


def _mapping_error(last: Rejection) -> InputError:
    text = (
        "the first {} messages are all malformed, so none was consumed. The last was {!r}: {}. Say "
        "where the fields are with {item}, {basket} and {time}, or go on regardless with "
        "{check_mapping}."
    )
    values = _MAPPING_CHECK_MESSAGES, last.raw[:200], last.detail
    return InputError(OptionText(text, *values, check_mapping=False))
