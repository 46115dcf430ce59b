"""The long-running process: read, apply, checkpoint, and only then acknowledge and send."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from time import monotonic, sleep
from typing import Any, Literal, Self

from msgspec.structs import replace

from ruletide.miner import Miner
from ruletide.model.errors import OptionError, RuletideError
from ruletide.protocols.source import Batch, Gap
from ruletide.registry import Registry, as_plugins, blaming
from ruletide.service.courier import Courier
from ruletide.service.ends import sinks_of, source_of
from ruletide.service.feed import Boundary, Status
from ruletide.service.feeder import Feeder, collector_paused
from ruletide.service.mapping import Fields
from ruletide.service.options import DEFAULT_STATE, RunOptions
from ruletide.service.outbox import Outbox
from ruletide.service.retry import Link, log
from ruletide.service.state import Progress, State
from ruletide.snapshot import Snapshot
from ruletide.windows.times import NEVER, SECOND, Span, now, span_of

#: In seconds: a wait for messages, a nap, the time between checkpoints, and a batch's fair share.
_POLL, _NAP, _CHECKPOINT, _BATCH = 0.2, 0.01, 1.0, 0.5
#: In seconds: how long a stop waits for the sinks, and a pause keeps the source open.
_FAREWELL, _LONG_PAUSE = 5.0, 60.0
_MOST_MESSAGES = 4096


class Runner:
    """Feeds a miner from a source, and sends each boundary's snapshot to the sinks.

    `source` is an address, a `Source`, a `queue.Queue` or an iterable, and `sinks` are addresses
    or `Sink`s. `state` is a folder, which is locked and restored at once; a broker has one unless
    it is False. `options` are the other flags of `ruletide run`, and the arguments of `Miner`.
    """

    def __init__(
        self,
        source: Any,
        sinks: Any = (),
        *,
        state: str | os.PathLike[str] | Literal[False] | None = None,
        fields: Fields | None = None,
        plugins: Iterable[object] = (),
        **options: Any,
    ) -> None:
        self._options = own = RunOptions.take(options)
        plugins = as_plugins(plugins)
        registry = Registry(plugins)
        self._source, sinks = source_of(source, registry, own.follow), sinks_of(sinks, registry)
        if self._source.label in (sink.label for sink in sinks):
            raise OptionError(f"{self._source.label} can't be both the source and a sink")
        if any(sink.changes_only for sink in sinks):
            options["changes"] = True
        self._feeder = Feeder(fields or Fields(), own.check_mapping, plugins, options)
        self._source.times_of = self._feeder.times_of
        self._idle = None if own.idle is None else span_of(own.idle, "idle").micros
        if own.idle is not None and not isinstance(self.miner.window.step, Span):
            raise OptionError("idle needs a window with boundaries in time")
        self._outbox = Outbox(sinks, own.history, own.max_unsent)
        self.miner.subscribe(self._on_boundary)

        if state is None:
            state = self._source.is_broker and DEFAULT_STATE
        cap = own.max_rejected_bytes
        self._state = State(state, self.miner, self._outbox, cap) if state else None
        self._progress = self._state.progress if self._state else Progress()
        self._link = Link(self._source, lambda: self._source.open(self._position))
        self._couriers = [Courier(sink, self._outbox) for sink in sinks]
        self._limit = 64
        self._is_stopping = self._is_closed = self._is_dirty = self._is_paused = False
        self._saved, self._heard, self._saved_sent = monotonic(), now(), dict(self._outbox.sent)
        self._measure(Batch(), None)

    @property
    def miner(self) -> Miner:
        """For queries, from any thread. Only the runner feeds it."""
        return self._feeder.miner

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
            can_replay = (self._state or self._source.is_broker) and self._position is not None
            if self._feeder.is_on_trial and can_replay:
                log.warning(
                    "every message so far was malformed, so none was consumed; mend the mapping, "
                    "or consume them with --no-check-mapping"
                )
                self._is_dirty = False
            self._checkpoint()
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
        links = [self._link, *(courier.link for courier in self._couriers)]
        return replace(
            self._status,
            problems=tuple(filter(None, (link.problem for link in links))),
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

    @property
    def _position(self) -> Any:
        return self._progress.positions.get(self._source.label)

    def _consume(self) -> RuletideError | None:
        """Returns the source's failure, if any: what came before it is still to be saved."""
        until_idle = self._options.until_idle and not self._source.finite
        while not (self._is_stopping or self._sink_failure()):
            asked = now()
            try:
                batch = self._read()
            except RuletideError as failure:
                self._link.close()  # it may have read more than it gave, so must not acknowledge
                return failure
            self._apply(batch, asked)
            if batch.ended and not self._state:
                with self._feeder.surviving_plugins():
                    self.miner.flush()
                self._measure(batch, None)
            if batch.ended or (until_idle and batch.drained):
                break
            is_due = (
                batch.blocked or self._outbox.waiting or monotonic() > self._saved + _CHECKPOINT
            )
            if is_due and not self._feeder.is_on_trial:
                self._checkpoint()
            if self._outbox.is_full:
                self._pause()
        return None

    def _read(self) -> Batch:
        if not self._link.is_due:
            sleep(_NAP)
            return Batch()
        try:
            is_behind = self._status.lag_messages
            with self._link.attempt(), collector_paused() if is_behind else nullcontext():
                self._link.connect()
                return self._source.read(self._limit, _POLL)
        except Gap as gap:
            if not self._options.skip_gaps:
                raise Gap(
                    f"{gap}. To go on without what is missing, start once with --skip-gaps; or "
                    "start from fresh state.",
                    gap.position,
                ) from None
            log.warning("%s; going on without what is missing", gap)
            self._link.close()
            self._move(gap.position)
        return Batch()

    def _apply(self, batch: Batch, asked: int) -> None:
        stamp = None
        if batch.messages:
            started = monotonic()
            stamp = self._feeder.apply(batch)
            # Batches shrink where boundaries are many or slow, since only between them can we stop.
            fair = len(batch.messages) * _BATCH / (monotonic() - started + 1e-6)
            self._limit = max(1, int(min(fair, 2 * self._limit, _MOST_MESSAGES)))
            clock = self.miner.intake.ledger.state().get("clock", NEVER)
            self._progress.delay = None if clock == NEVER else max(0, stamp - clock)
            self._heard, self._is_dirty = now(), True
        elif batch.drained:
            self._let_time_pass(asked)
        if batch.position is not None:
            self._move(batch.position)
        if batch.messages or batch.drained:
            self._measure(batch, stamp)

    def _let_time_pass(self, until: int) -> None:
        """The event clock runs on from where it was, so a lull in a replay makes nothing late."""
        delay = self._progress.delay
        if self._idle is not None and delay is not None and until - self._heard >= self._idle:
            with self._feeder.surviving_plugins():
                self.miner.intake.advance(until - delay)

    def _move(self, position: Any) -> None:
        self._progress.move(self._source.label, position)
        self._is_dirty = True

    def _on_boundary(self, snapshot: Snapshot) -> None:
        if snapshot.error:
            self._feeder.warn(f"snapshot {snapshot.sequence} has no rules: {snapshot.error}")
        self._outbox.add(snapshot)
        self._is_dirty = True

    def _checkpoint(self) -> None:
        is_new = self._is_dirty
        self._save()
        if is_new and self._link.is_open:
            position = None
            with self._link.attempt():
                position = self._source.acknowledge()
            if position is not None:
                self._move(position)
                self._save()

    def _save(self) -> None:
        self._outbox.forget()
        sent = dict(self._outbox.sent)
        if self._state and (self._is_dirty or sent != self._saved_sent):
            self._state.checkpoint(self._feeder.rejected)
        self._feeder.rejected.clear()
        self._outbox.release()
        self._is_dirty, self._saved, self._saved_sent = False, monotonic(), sent

    def _pause(self) -> None:
        began, self._is_paused = monotonic(), True
        while self._outbox.is_full and not (self._is_stopping or self._sink_failure()):
            sleep(_NAP)
            if self._link.is_open and monotonic() > began + _LONG_PAUSE:
                log.warning("intake is paused: %d snapshots are unsent", self._outbox.n_unsent)
                self._link.close()  # a broker would time out the messages that it sent ahead
        self._is_paused = False

    def _finish_sending(self, is_hurried: bool) -> RuletideError | None:
        """Returns an error if snapshots are lost."""
        deadline = float("inf")
        while self._outbox.n_unsent and monotonic() < deadline and not self._sink_failure():
            if is_hurried or self._is_stopping:
                deadline = min(deadline, monotonic() + _FAREWELL)
            sleep(_NAP)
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
            courier.join(_POLL)

    def _sink_failure(self) -> RuletideError | None:
        return next((courier.failure for courier in self._couriers if courier.failure), None)

    def _measure(self, batch: Batch, stamp: int | None) -> None:
        """Here on the feeding thread, so that `status` never waits for the miner's lock."""
        intake = self.miner.intake
        with intake.lock:
            intake.ledger.commit()
        lag = 0.0 if batch.drained else None
        self._status = Status(
            events=self.miner.stats,
            window=repr(self.miner.window),
            window_baskets=intake.ledger.store.counted.n_baskets,
            lag_messages=batch.backlog,
            lag_seconds=lag if stamp is None else max(0, now() - stamp) / SECOND,
            mining_seconds=self.miner.mining_seconds,
        )
