"""Applying a source's messages to a miner, so that nothing in them stops the stream."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, cast

import numpy as np

from ruletide.hooks.parts import PartName
from ruletide.hooks.registry import hookimpl
from ruletide.hooks.source import Batch
from ruletide.ingest.messages import Fields
from ruletide.miner import Miner
from ruletide.model.arrays import Longs
from ruletide.model.errors import InputError, Rejected
from ruletide.model.event import Event
from ruletide.service.rejections import Rejection, raw_bytes
from ruletide.service.retry import RateLimitedLogger
from ruletide.windows.clock import EDIT, KINDS, MALFORMED, READING, StreamClock, Votes, tag_of
from ruletide.windows.intake import Arrival
from ruletide.windows.times import NEVER, instant_of, instants_of, now

#: If this many messages open a stream and all are malformed, the mapping is to blame.
_TRIAL = 100
_LONGEST_DETAIL = 1000
ON_TRIAL = (
    "every message so far was malformed, so none was consumed; mend the mapping, or consume them "
    "with --no-check-mapping"
)


class Ingestor:
    """It is a plugin of its own miner, to hear of the rejections."""

    def __init__(
        self,
        make: Callable[[Ingestor], Miner],
        fields: Fields,
        check_mapping: bool,
        warn: RateLimitedLogger,
    ) -> None:
        self.miner, self.warn = make(self), warn
        self.rejected: list[Rejection] = []  #: since the last checkpoint
        self.on_unknown_id: Callable[[Event], None] = lambda event: None
        self._fields, self.check_mapping = fields, check_mapping
        self._misfit: Rejection | None = None

    @property
    def is_on_trial(self) -> bool:
        """Whether the mapping may yet prove wrong, so that nothing should be consumed."""
        return self.check_mapping and 0 < self._n_malformed_if_all() < _TRIAL

    def apply(self, batch: Batch, trusts_stamps: bool) -> int:
        """Returns the last message's stamp."""
        intake, clocks = self.miner.intake, batch.clocks
        self._messages, self._stamps = batch.messages, _stamps(batch)
        arrivals = Arrival(self._stamps, trusts_stamps, clocks and clocks.each[:, :READING])
        with collector_paused():
            events, self._faults = self._fields.decode(batch.messages)
        self._first = intake.n_handled
        # The miner refuses an unreadable one too. It goes alone, to leave the rest the fast path.
        cuts = {0, len(events), *self._faults, *(at + 1 for at in self._faults)}
        for _, stop in pairwise(sorted(cuts)):
            while (start := intake.n_handled - self._first) < stop:
                with self.warn.surviving_plugins():
                    intake.add_many(events[start:stop], arrivals.take(slice(start, stop)))
            if self._misfit:
                raise InputError(
                    f"the first {_TRIAL} messages are all malformed, so none was consumed. The "
                    f"last was {self._misfit.raw[:200]!r}: {self._misfit.detail}. Say where the "
                    "fields are with --item, --basket and --time, or go on regardless with "
                    "--no-check-mapping."
                )
        with intake.lock:
            for name, state in clocks.last.items() if clocks else ():
                intake.operator.clocks[repr(name)] = StreamClock(self.miner.window, state)
        return int(self._stamps[-1])

    def times_of(self, batch: Batch) -> Sequence[int]:
        """When each message happened, but no later than its stamp."""
        times, stamps, _, _, kinds = self._votes(batch, trusts_stamps=True)
        # One that starts no basket and has no time comes first, so that it holds up none behind it.
        timeless = np.where(kinds < EDIT, stamps, NEVER)
        return np.where(times == NEVER, timeless, np.minimum(times, stamps)).tolist()  # type: ignore[no-any-return]

    def read_clock(
        self, part: PartName, state: Longs | None, batch: Batch, trusts_stamps: bool
    ) -> Longs:
        """A part's clock after each of its next messages, from `state` or from the last applied."""
        applied = self.miner.intake.operator.clocks.get(repr(part))
        clock = StreamClock(
            self.miner.window, applied.state if applied and state is None else state
        )
        return clock.read_many(self._votes(batch, trusts_stamps), len(clock.state))

    def _votes(self, batch: Batch, trusts_stamps: bool) -> Votes:
        with collector_paused():
            events, _ = self._fields.decode(batch.messages)
        stamps, given = _stamps(batch), [event.time for event in events]
        kinds = np.array([_kind(event) for event in events], np.int64)
        try:
            times = instants_of(given, self.miner.window.zone) if given else stamps
        except Rejected:
            times = np.array([self._instant(time) for time in given])
            kinds[(times == NEVER) & [time is not None for time in given]] = MALFORMED
        tags = np.array([tag_of(event.id) for event in events], np.int64)
        arrivals = stamps if trusts_stamps else np.full(len(stamps), now())
        return Votes(times, stamps, arrivals, tags, kinds)

    def ids_of(self, batch: Batch) -> Sequence[Any]:
        return [event.id for event in self._fields.decode(batch.messages)[0]]

    @hookimpl(tryfirst=True)  # before any handler that may fail
    def ruletide_rejected(self, error: Rejected) -> None:
        if error.is_stray:  # its message has gone, so it is kept as an event
            self._keep(error, error.event, now())
            return
        at = self.miner.intake.n_handled - self._first - 1
        if at in self._faults:
            error.event, error.detail = self._messages[at], self._faults[at]
        self._keep(error, self._messages[at], int(self._stamps[at]))
        if error.reason == "unknown_id":
            self.on_unknown_id(cast(Event, error.event))
        if self.check_mapping and self._first + at + 1 == _TRIAL == self._n_malformed_if_all():
            self._misfit = self.rejected[-1]

    def _keep(self, error: Rejected, message: Any, stamp: int) -> None:
        detail = error.detail[:_LONGEST_DETAIL].encode(errors="backslashreplace").decode()
        raw = raw_bytes(message)
        self.rejected.append(Rejection(stamp, error.reason, detail, raw))
        self.warn(f"rejected {raw[:200]!r} as {error.reason}: {detail}")

    def _n_malformed_if_all(self) -> int:
        n_malformed = self.miner.stats.rejected_by_reason.get("malformed", 0)
        return n_malformed if n_malformed == self.miner.intake.n_handled else 0

    def _instant(self, time: object) -> int:
        try:
            return instant_of(time, self.miner.window.zone)
        except Rejected:
            return NEVER


@contextmanager
def collector_paused() -> Iterator[None]:
    """A batch is thousands of lists that will soon go. Searching them for cycles costs a third."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _kind(event: Event) -> int:
    is_whole = type(event.op) is str and (event.items is not None or event.op == "void")
    return KINDS.get(event.op, MALFORMED) if is_whole else MALFORMED


def _stamps(batch: Batch) -> Longs:
    if batch.stamps is None:
        return np.full(len(batch.messages), now())
    stamps = np.array(batch.stamps, np.int64)
    return np.where(stamps > 0, stamps, now())
