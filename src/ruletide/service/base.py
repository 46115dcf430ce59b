"""What a long-running process does wherever its events are read: keep state, and send snapshots."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any, Literal, Self

from msgspec.structs import replace

from ruletide.miner import Miner
from ruletide.model.errors import OptionError, RuletideError
from ruletide.registry import Registry, blaming
from ruletide.service.courier import Courier
from ruletide.service.ends import sinks_of, source_of
from ruletide.service.feed import Boundary, Status
from ruletide.service.options import DEFAULT_STATE, RunOptions
from ruletide.service.outbox import Outbox
from ruletide.service.progress import Progress
from ruletide.service.rejections import Rejection
from ruletide.service.retry import NAP, Link, Warner, log
from ruletide.service.state import State
from ruletide.snapshot import Snapshot
from ruletide.windows.times import NEVER, Span, now, span_of

Folder = str | os.PathLike[str] | Literal[False] | None

#: In seconds: a wait for messages, and the time between checkpoints.
POLL, _CHECKPOINT = 0.2, 1.0
#: In seconds: how long a stop waits for the sinks, and a pause keeps the source open.
_FAREWELL, _LONG_PAUSE = 5.0, 60.0


class Service(ABC):
    """A subclass makes a miner from the `options` that are left, and then calls `_restore`."""

    _link: Link  # to the source
    _status: Status  # made on the feeding thread, so that `status` never waits for a lock

    def __init__(
        self, source: Any, sinks: Any, plugins: list[object], options: dict[str, Any]
    ) -> None:
        self._options = own = RunOptions.take(options)
        registry = Registry(plugins)
        self._source = source_of(source, registry, own.follow)
        self._sinks = sinks_of(sinks, registry)
        if any(map(self._source.is_fed_by, self._sinks)):
            raise OptionError(f"{self._source.label} can't be both the source and a sink")
        if any(sink.changes_only for sink in self._sinks):
            options["changes"] = True
        self._idle = None if own.idle is None else span_of(own.idle, "idle").micros
        self._outbox = Outbox(self._sinks, own.history, own.max_unsent)
        self._warn = Warner(log)
        self._is_stopping = self._is_closed = self._is_dirty = self._is_paused = False

    @property
    def miner(self) -> Miner:
        """For queries, from any thread. Only the runner feeds it."""
        return self._miner

    def subscribe(self, subscriber: Callable[[Snapshot], object]) -> None:
        """Call a function at each boundary, before the checkpoint. If it fails, that is logged."""

        def call(snapshot: Snapshot) -> None:
            with blaming(f"the subscriber {getattr(subscriber, '__name__', subscriber)!r}"):
                subscriber(snapshot)

        self.miner.subscribe(call)

    def run(self) -> None:
        """Go on until `stop`, the end of the source or, with `until_idle`, its being drained."""
        if self._is_closed:
            raise RuletideError("this runner has finished; make another, on the same state")
        with self:
            kept = f"state in {self._state.folder}" if self._state else "no state"
            log.info("Reading %s, with %s", self._source.label, kept)
            for courier in self._couriers:
                courier.start()
            failure = self._consume()
            self._link.close()
            loss = self._finish_sending(is_hurried=failure is not None)
            if failure := failure or self._sink_failure() or loss:
                raise failure

    def stop(self) -> None:
        """Ask `run` to checkpoint and return. Any thread or signal handler may call it."""
        self._is_stopping = True

    def close(self) -> None:
        """Let go of the source, the sinks and the state, with no checkpoint."""
        self._is_closed = True
        self._link.close()
        self._dismiss_couriers()
        if self._state:
            self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def status(self) -> Status:
        status, links = self._status, [self._link, *(each.link for each in self._couriers)]
        return replace(
            status,
            problems=(*status.problems, *filter(None, (link.problem for link in links))),
            unsent_snapshots=self._outbox.n_unsent,
            paused=self._is_paused,
        )

    def history(self) -> list[Boundary]:
        return [entry.boundary for entry in self._outbox.history() if entry.whole]

    def stored(self, sequence: int, group: str | None = None) -> bytes | None:
        for entry in self._outbox.history():
            if entry.sequence == sequence and entry.boundary.group == group:
                return entry.whole
        return None

    @abstractmethod
    def _consume(self) -> RuletideError | None:
        """Read while it `_goes_on`, and take a last checkpoint. Returns the source's failure."""

    def _restore(self, miner: Miner, state: Folder) -> None:
        if self._idle is not None and not isinstance(miner.window.step, Span):
            raise OptionError("idle needs a window with boundaries in time")
        self._miner = miner
        miner.subscribe(self._on_boundary)
        if state is None:
            state = self._source.is_broker and DEFAULT_STATE
        cap = self._options.max_rejected_bytes
        self._state = State(state, miner, self._outbox, cap) if state else None
        self._progress = self._state.progress if self._state else Progress()
        self._couriers = [Courier(sink, self._outbox) for sink in self._sinks]
        self._saved, self._heard, self._saved_sent = monotonic(), now(), dict(self._outbox.sent)

    def _goes_on(self) -> bool:
        """Waits while too many snapshots are unsent."""
        began = monotonic()
        while (goes_on := not (self._is_stopping or self._sink_failure())) and self._outbox.is_full:
            self._is_paused = True
            sleep(NAP)
            if self._link.is_open and monotonic() > began + _LONG_PAUSE:
                log.warning("intake is paused: %d snapshots are unsent", self._outbox.n_unsent)
                self._link.close()  # a broker would time out the messages that it sent ahead
        self._is_paused = False
        return goes_on

    def _hear(self, stamp: int) -> None:
        """Messages were applied, and this is the stamp of the last."""
        clock = self.miner.intake.ledger.present
        self._progress.delay = None if clock == NEVER else max(0, stamp - clock)
        self._heard = now()

    def _idle_clock(self, until: int) -> int | None:
        """The event clock runs on from where it was, so a lull in a replay makes nothing late."""
        delay = self._progress.delay
        if self._idle is None or delay is None or until - self._heard < self._idle:
            return None
        return until - delay

    def _on_boundary(self, snapshot: Snapshot) -> None:
        if snapshot.error:
            self._warn(f"snapshot {snapshot.sequence} has no rules: {snapshot.error}")
        self._outbox.add(snapshot)
        self._is_dirty = True

    @property
    def _is_checkpoint_due(self) -> bool:
        return bool(self._outbox.waiting) or monotonic() > self._saved + _CHECKPOINT

    def _save(self, rejected: list[Rejection] | None = None) -> None:
        self._outbox.forget()
        sent = dict(self._outbox.sent)
        if self._state and (self._is_dirty or sent != self._saved_sent):
            self._state.checkpoint(rejected or [])
        self._outbox.release()
        self._is_dirty, self._saved, self._saved_sent = False, monotonic(), sent

    def _finish_sending(self, is_hurried: bool) -> RuletideError | None:
        """Returns an error if snapshots are lost."""
        deadline = float("inf")
        while self._outbox.n_unsent and monotonic() < deadline and not self._sink_failure():
            if is_hurried or self._is_stopping:
                deadline = min(deadline, monotonic() + _FAREWELL)
            sleep(NAP)
        self._dismiss_couriers()
        self._save()
        if not (n_unsent := self._outbox.n_unsent):
            return None
        if not self._state:
            return RuletideError(f"{n_unsent:,} snapshots were not sent, and no state keeps them")
        log.warning("%d snapshots were not sent; they will go at the next start", n_unsent)
        return None

    def _dismiss_couriers(self) -> None:
        working = [courier for courier in self._couriers if not courier.dismissed.is_set()]
        for courier in working:
            courier.dismissed.set()
        for courier in filter(Courier.is_alive, working):
            courier.join(POLL)

    def _sink_failure(self) -> RuletideError | None:
        return next((courier.failure for courier in self._couriers if courier.failure), None)
