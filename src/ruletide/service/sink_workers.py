"""A thread for each sink, so that a slow sink holds up neither the others nor the source."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import chain
from operator import attrgetter
from threading import Event, Thread

from ruletide.hooks.sink import Refused, Sink, last_body_pieces, parse_sequence, snapshot_name
from ruletide.model.errors import RuletideError
from ruletide.service.outbox import Outbox
from ruletide.service.outbox_entry import OutboxEntry
from ruletide.service.retry import RateLimitedLogger, ReconnectingClient, log

_WAKE_INTERVAL_S = 0.05
_STOP_TIMEOUT_S = 0.2
#: The wait before an unverified sink is tried again, after an error that would stop the run.
_UNVERIFIED_RETRY_S = 30.0
#: Keeps a refusal's notice short.
_MAX_REASON_CHARS = 400
_SINK_SETTINGS = attrgetter("address.text", "changes_only", "news_only")


class SinkWorker(Thread):
    """The thread that sends the outbox's entries to one sink, in order, with retries.

    An error that no retry can cure ends the thread and is left in `failure`, which stops the run.
    But a sink that a reload added `is_unverified` until it accepts a snapshot, and can't stop the
    run until then.
    """

    def __init__(self, sink: Sink, outbox: Outbox, is_unverified: bool = False) -> None:
        super().__init__(name=f"ruletide {sink.name} sink", daemon=True)
        self._client, self.stopped = ReconnectingClient(sink, self._open), Event()
        self.failure: RuletideError | None = None
        self.sink, self._outbox, self._warn = sink, outbox, RateLimitedLogger(log)
        self._is_unverified = is_unverified
        self._is_successor = sink.label in outbox.sink_locks  # a reload replaced its worker
        self._lock = outbox.sink_locks[sink.label]
        self._last_attempted = outbox.n_released  # the sink may already hold entries up to this
        self._refusals: dict[str | None, tuple[int, str]] = {}  # by group: a sequence and a text

    @property
    def problems(self) -> tuple[str, ...]:
        """The sink's current connection failure and latest refusal, for health checks."""
        latest = [text for _, text in list(self._refusals.values())[-1:]]
        return tuple(filter(None, [self._client.problem, *latest]))

    def run(self) -> None:
        with self._lock:
            if self._is_successor:
                self._last_attempted = self._outbox.n_released
            try:
                self._send_until_stopped()
            except RuletideError as error:
                self.failure = error
            finally:
                self._client.close()

    def _send_until_stopped(self) -> None:
        while not self.stopped.is_set():
            if not self._client.is_due:
                self.stopped.wait(_WAKE_INTERVAL_S)
                continue
            try:
                with self._client.attempt():
                    self._client.connect()
                    self._send_next()
            except RuletideError as error:
                if not self._is_unverified:
                    raise
                self._client.close()
                self._client.problem = self.sink.address.scrub(str(error))
                log.error("%s (its snapshots wait, and a reload can mend it)", self._client.problem)
                self.stopped.wait(_UNVERIFIED_RETRY_S)

    def _open(self) -> None:
        """Open the sink. If its last body is an unsent entry's, mark that entry as sent."""
        pieces = last_body_pieces(self.sink.open())
        start = next(pieces, b"")
        sequence, digest = parse_sequence(start), None
        for entry in self._outbox.unsent(self.sink):
            if entry.number <= self._last_attempted and entry.sequence == sequence:
                digest = digest or _digest(chain([start], pieces))
                delivery = entry.delivery(self.sink)
                is_notice = start.startswith(entry.notice_prefix)
                if is_notice or (delivery and _digest(delivery.pieces()) == digest):
                    self._outbox.mark_sent(self.sink, entry)
                    return

    def _send_next(self) -> None:
        """Wait briefly for an unsent entry, and send the oldest one."""
        for entry in self._outbox.unsent(self.sink, _WAKE_INTERVAL_S)[:1]:
            if self.stopped.is_set():  # during the wait, so the entry is for this sink's successor
                return
            self._last_attempted = max(self._last_attempted, entry.number)
            if entry.is_skipped_by(self.sink):
                self._clear_refusals(entry)
            elif delivery := entry.delivery(self.sink):
                try:
                    self.sink.send(delivery)
                except Refused as refusal:
                    self._send_notice(entry, refusal)
                else:
                    self._clear_refusals(entry)
                    self._is_unverified = False
            self._outbox.mark_sent(self.sink, entry)

    def _send_notice(self, entry: OutboxEntry, refusal: Refused) -> None:
        """Send a notice in place of a refused snapshot, and record the refusal for health."""
        sink, group = self.sink, entry.boundary.group
        reason = sink.address.scrub(str(refusal))[:_MAX_REASON_CHARS]
        refused = f"{sink.label} refused {snapshot_name(entry.sequence, group)}"
        try:
            sink.send(entry.notice(reason))
            text = f"{refused}, and was sent a notice instead: {reason}"
        except Refused:
            text = f"{refused}, and a short notice too: {reason}"
            if not refusal.too_large:  # it may refuse everything, so skipping could lose all
                raise RuletideError(
                    f"{text}. Mend it or give another sink, and start again."
                ) from None
        self._refusals[group] = entry.sequence, text
        self._warn(text)

    def _clear_refusals(self, sent: OutboxEntry) -> None:
        """Forget the refusals of the group that was just sent, and of groups that have gone."""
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
    """All the sinks' workers. The feeding thread drives them; any thread may read `problems`."""

    def __init__(self, sinks: Sequence[Sink], outbox: Outbox) -> None:
        self._outbox = outbox
        self._workers = [SinkWorker(sink, outbox) for sink in sinks]

    @property
    def problems(self) -> list[str]:
        return [problem for worker in self._workers for problem in worker.problems]

    @property
    def failure(self) -> RuletideError | None:
        """An error that no retry can cure, if any sink has had one."""
        return next((worker.failure for worker in self._workers if worker.failure), None)

    @property
    def is_sending(self) -> bool:
        """Whether any sink without a `failure` has unsent snapshots."""
        return any(not each.failure and self._outbox.unsent(each.sink) for each in self._workers)

    def start(self) -> None:
        for worker in self._workers:
            worker.start()

    def replace(self, sinks: Sequence[Sink]) -> list[Sink]:
        """Switch to these sinks, and return those now in use. An unchanged sink keeps its worker.

        If it raises `OptionError`, nothing has changed.
        """
        old = {worker.sink.label: worker for worker in self._workers}
        kept = {
            sink.label: old.pop(sink.label)
            for sink in sinks
            if sink.label in old and _is_same_sink(old[sink.label].sink, sink)
        }
        sinks = [kept[sink.label].sink if sink.label in kept else sink for sink in sinks]
        self._outbox.set_sinks(sinks)
        for worker in old.values():
            worker.stopped.set()
        self._workers = [kept.get(sink.label) or self._start_unverified(sink) for sink in sinks]
        return sinks

    def stop(self) -> None:
        """Stop the workers, waiting briefly for each send in progress."""
        running = [worker for worker in self._workers if not worker.stopped.is_set()]
        for worker in running:
            worker.stopped.set()
        for worker in filter(SinkWorker.is_alive, running):
            worker.join(_STOP_TIMEOUT_S)

    def _start_unverified(self, sink: Sink) -> SinkWorker:
        worker = SinkWorker(sink, self._outbox, is_unverified=True)
        worker.start()
        return worker


def _is_same_sink(old: Sink, new: Sink) -> bool:
    """Return whether two sinks with one label have the same address, or else are one object."""
    if not new.address.text:
        return old is new
    return _SINK_SETTINGS(old) == _SINK_SETTINGS(new)
