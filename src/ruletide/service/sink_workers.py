"""A thread for each sink, so that a slow one holds up neither the others nor the source."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import chain
from threading import Event, Thread

from ruletide.hooks.sink import Refused, Sink, last_body, sequence_in, snapshot_name
from ruletide.model.errors import RuletideError
from ruletide.service.entry import OutboxEntry
from ruletide.service.outbox import Outbox
from ruletide.service.retry import RateLimitedLogger, ReconnectingClient, log

_TICK = 0.05
#: Seconds between tries of a sink on trial whose fault would stop the run.
_TRIAL_WAIT = 30.0
#: In characters, so that a notice stays short.
_LONGEST_REASON = 400


class SinkWorker(Thread):
    """A sink on trial can't stop the run until it has taken a snapshot."""

    def __init__(self, sink: Sink, outbox: Outbox, is_on_trial: bool = False) -> None:
        super().__init__(name=f"ruletide {sink.name} sink", daemon=True)
        self.link, self.dismissed = ReconnectingClient(sink, self._open), Event()
        self.failure: RuletideError | None = None
        self._sink, self._outbox, self._warn = sink, outbox, RateLimitedLogger(log)
        self._is_on_trial = is_on_trial
        self._is_successor = sink.label in outbox.sink_locks
        self._lock = outbox.sink_locks[sink.label]
        self._tried = outbox.n_released  # the sink may hold entries up to this, unknown to us
        self._refusals: dict[str | None, tuple[int, str]] = {}  # by group: a sequence and a text

    @property
    def problems(self) -> tuple[str, ...]:
        """What is wrong with the sink now, for health."""
        latest = [text for _, text in list(self._refusals.values())[-1:]]
        return tuple(filter(None, [self.link.problem, *latest]))

    def run(self) -> None:
        with self._lock:
            if self._is_successor:
                self._tried = self._outbox.n_released
            try:
                self._work()
            except RuletideError as error:
                self.failure = error
            finally:
                self.link.close()

    def _work(self) -> None:
        while not self.dismissed.is_set():
            if not self.link.is_due:
                self.dismissed.wait(_TICK)
                continue
            try:
                with self.link.attempt():
                    self.link.connect()
                    self._deliver()
            except RuletideError as error:
                if not self._is_on_trial:
                    raise
                self.link.close()
                self.link.problem = self._sink.address.scrub(str(error))
                log.error("%s (its snapshots wait, and a reload can mend it)", self.link.problem)
                self.dismissed.wait(_TRIAL_WAIT)

    def _open(self) -> None:
        """Connect, and skip to after the last body that the sink holds, if it was one of ours."""
        pieces = last_body(self._sink.open())
        start = next(pieces, b"")
        sequence, digest = sequence_in(start), None
        for entry in self._outbox.unsent(self._sink):
            if entry.number <= self._tried and entry.sequence == sequence:
                digest = digest or _digest(chain([start], pieces))
                delivery = entry.delivery(self._sink)
                is_notice = start.startswith(entry.notice_start)
                if is_notice or (delivery and _digest(delivery.pieces()) == digest):
                    self._outbox.mark_sent(self._sink, entry)
                    return

    def _deliver(self) -> None:
        for entry in self._outbox.unsent(self._sink, _TICK)[:1]:
            self._tried = max(self._tried, entry.number)
            if delivery := entry.delivery(self._sink):
                try:
                    self._sink.send(delivery)
                except Refused as refusal:
                    self._send_notice(entry, refusal)
                else:
                    self._clear_refusals(entry)
                    self._is_on_trial = False
            self._outbox.mark_sent(self._sink, entry)

    def _send_notice(self, entry: OutboxEntry, refusal: Refused) -> None:
        sink, group = self._sink, entry.boundary.group
        reason = sink.address.scrub(str(refusal))[:_LONGEST_REASON]
        refused = f"{sink.label} refused {snapshot_name(entry.sequence, group)}"
        try:
            sink.send(entry.notice(reason))
            text = f"{refused}, and was sent a notice instead: {reason}"
        except Refused:
            text = f"{refused}, and a short notice too: {reason}"
            if not refusal.too_large:  # so it may refuse everything, and skipping would lose all
                raise RuletideError(
                    f"{text}. Mend it or give another sink, and start again."
                ) from None
        self._refusals[group] = entry.sequence, text
        self._warn(text)

    def _clear_refusals(self, sent: OutboxEntry) -> None:
        """A refusal shows until its group's next snapshot is sent, or the group is gone."""
        self._refusals = {
            group: (sequence, text)
            for group, (sequence, text) in self._refusals.items()
            if group != sent.boundary.group and sequence >= sent.sequence - 1
        }


def _digest(pieces: Iterable[bytes]) -> bytes:
    digest = sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.digest()


class SinkWorkers:
    """The feeding thread drives it, and any thread may read its `problems`."""

    def __init__(self, sinks: Sequence[Sink], outbox: Outbox) -> None:
        self._outbox = outbox
        self._pairs = [(sink, SinkWorker(sink, outbox)) for sink in sinks]

    @property
    def problems(self) -> list[str]:
        return [problem for _, courier in self._pairs for problem in courier.problems]

    @property
    def failure(self) -> RuletideError | None:
        """An error that no retry can cure, if any sink has had one."""
        return next((courier.failure for _, courier in self._pairs if courier.failure), None)

    @property
    def is_sending(self) -> bool:
        """Whether a sink that has no such error is still owed a snapshot."""
        return any(not courier.failure and self._outbox.unsent(s) for s, courier in self._pairs)

    def start(self) -> None:
        for _, courier in self._pairs:
            courier.start()

    def replace(self, sinks: Sequence[Sink]) -> list[Sink]:
        """Send to these from now on, and return them. One that stays keeps its connection.

        If it raises, nothing has changed.
        """
        old = self._pairs
        kept = [next((pair for pair in old if _is_same(pair[0], new)), None) for new in sinks]
        sinks = [pair[0] if pair else new for pair, new in zip(kept, sinks, strict=True)]
        self._outbox.set_sinks(sinks)
        for pair in old:
            if pair not in kept:
                pair[1].dismissed.set()
        self._pairs = [pair or self._started(new) for pair, new in zip(kept, sinks, strict=True)]
        return sinks

    def stop(self, timeout: float) -> None:
        """Wait that many seconds, at most, for each send that is in progress."""
        working = [courier for _, courier in self._pairs if not courier.dismissed.is_set()]
        for courier in working:
            courier.dismissed.set()
        for courier in filter(SinkWorker.is_alive, working):
            courier.join(timeout)

    def _started(self, sink: Sink) -> tuple[Sink, SinkWorker]:
        courier = SinkWorker(sink, self._outbox, is_on_trial=True)
        courier.start()
        return sink, courier


def _is_same(old: Sink, new: Sink) -> bool:
    """Whether they were made from one address. A sink with none is only the same as itself."""
    if not new.address.text or old.label != new.label:
        return old is new
    return (old.address.text, old.changes_only) == (new.address.text, new.changes_only)
