"""A thread for each sink, so that a slow one holds up neither the others nor the source."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import sha256
from itertools import chain
from threading import Event, Thread

from ruletide.model.errors import RuletideError
from ruletide.protocols.sink import Refused, Sink, last_body, sequence_in, snapshot_name
from ruletide.service.entry import Entry
from ruletide.service.outbox import Outbox
from ruletide.service.retry import Link, Warner, log

_TICK = 0.05
#: Seconds between tries of a sink on trial whose fault would stop the run.
_TRIAL_WAIT = 30.0
#: In characters, so that a notice stays short.
_LONGEST_REASON = 400


class Courier(Thread):
    """A sink on trial can't stop the run until it has taken a snapshot."""

    def __init__(self, sink: Sink, outbox: Outbox, is_on_trial: bool = False) -> None:
        super().__init__(name=f"ruletide {sink.name} sink", daemon=True)
        self.link, self.dismissed = Link(sink, self._open), Event()
        self.failure: RuletideError | None = None
        self._sink, self._outbox, self._warn = sink, outbox, Warner(log)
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

    def _send_notice(self, entry: Entry, refusal: Refused) -> None:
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

    def _clear_refusals(self, sent: Entry) -> None:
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
