"""Applying a source's messages to a miner, so that nothing in them stops the stream."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, cast

import numpy as np

from ruletide.miner import Miner
from ruletide.model.arrays import Longs
from ruletide.model.errors import InputError, Rejected
from ruletide.model.event import Event
from ruletide.protocols.source import Batch
from ruletide.registry import hookimpl
from ruletide.service.mapping import Fields
from ruletide.service.rejections import Rejection, raw_bytes
from ruletide.service.retry import Warner
from ruletide.windows.times import DAY, NEVER, instant_of, instants_of, now

#: If this many messages open a stream and all are malformed, the mapping is to blame.
_TRIAL = 100
_LONGEST_DETAIL, _MOST_UNKNOWN = 1000, 128
ON_TRIAL = (
    "every message so far was malformed, so none was consumed; mend the mapping, or consume them "
    "with --no-check-mapping"
)


class Feeder:
    """It is a plugin of its own miner, to hear of the rejections."""

    def __init__(
        self, make: Callable[[Feeder], Miner], fields: Fields, check_mapping: bool, warn: Warner
    ) -> None:
        self.miner, self.warn = make(self), warn
        self.rejected: list[Rejection] = []  #: since the last checkpoint
        self.unknown_ids: list[Any] = []  #: the first few, which another shard may know
        self._fields, self.check_mapping = fields, check_mapping
        self._misfit: Rejection | None = None

    @property
    def is_on_trial(self) -> bool:
        """Whether the mapping may yet prove wrong, so that nothing should be consumed."""
        return self.check_mapping and 0 < self._n_malformed_if_all() < _TRIAL

    def apply(self, batch: Batch) -> int:
        """Returns the last message's stamp."""
        intake = self.miner.intake
        self._messages, self._stamps = batch.messages, _stamps(batch)
        with collector_paused():
            events, self._faults = self._fields.decode(batch.messages)
        self._first = intake.n_handled
        # The miner refuses an unreadable one too. It goes alone, to leave the rest the fast path.
        cuts = {0, len(events), *self._faults, *(at + 1 for at in self._faults)}
        for _, stop in pairwise(sorted(cuts)):
            while (start := intake.n_handled - self._first) < stop:
                with self.warn.surviving_plugins():
                    intake.add_many(events[start:stop], self._stamps[start:stop])
            if self._misfit:
                raise InputError(
                    f"the first {_TRIAL} messages are all malformed, so none was consumed. The "
                    f"last was {self._misfit.raw[:200]!r}: {self._misfit.detail}. Say where the "
                    "fields are with --item, --basket and --time, or go on regardless with "
                    "--no-check-mapping."
                )
        return int(self._stamps[-1])

    def times_of(self, batch: Batch) -> Sequence[int]:
        """What each message would move the event clock to, at most."""
        with collector_paused():
            events, _ = self._fields.decode(batch.messages)
        stamps, given = _stamps(batch), [event.time for event in events]
        try:
            times = instants_of(given, self.miner.window.zone) if given else stamps
        except Rejected:
            times = np.array([self._instant(time) for time in given])
        # One that can't move the clock comes before all, so that it holds up none behind it.
        times = np.where(times <= stamps + DAY, np.minimum(times, stamps), NEVER)
        for at in np.flatnonzero(times == NEVER).tolist():
            if given[at] is None and events[at].items is not None and events[at].op != "replace":
                times[at] = stamps[at]
        return times.tolist()  # type: ignore[no-any-return]

    def ids_of(self, batch: Batch) -> Sequence[Any]:
        return [event.id for event in self._fields.decode(batch.messages)[0]]

    @hookimpl(tryfirst=True)  # before any handler that may fail
    def ruletide_rejected(self, error: Rejected) -> None:
        at = self.miner.intake.n_handled - self._first - 1
        if at in self._faults:
            error.event, error.detail = self._messages[at], self._faults[at]
        detail = error.detail[:_LONGEST_DETAIL].encode(errors="backslashreplace").decode()
        raw = raw_bytes(self._messages[at])
        self.rejected.append(Rejection(int(self._stamps[at]), error.reason, detail, raw))
        if error.reason == "unknown_id" and len(self.unknown_ids) < _MOST_UNKNOWN:
            self.unknown_ids.append(cast(Event, error.event).id)
        self.warn(f"rejected {raw[:200]!r} as {error.reason}: {detail}")
        if self.check_mapping and self._first + at + 1 == _TRIAL == self._n_malformed_if_all():
            self._misfit = self.rejected[-1]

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


def _stamps(batch: Batch) -> Longs:
    if batch.stamps is None:
        return np.full(len(batch.messages), now())
    stamps = np.array(batch.stamps, np.int64)
    return np.where(stamps > 0, stamps, now())
