"""A thread for each sink, so that a slow one holds up neither the others nor the source."""

from __future__ import annotations

from threading import Event, Thread

from ruletide.model.errors import RuletideError
from ruletide.protocols.sink import Sink
from ruletide.service.outbox import Outbox
from ruletide.service.retry import Link

_TICK = 0.05


class Courier(Thread):
    def __init__(self, sink: Sink, outbox: Outbox) -> None:
        super().__init__(name=f"ruletide {sink.name} sink", daemon=True)
        self.link, self.dismissed = Link(sink, self._open), Event()
        self.failure: RuletideError | None = None
        self._sink, self._outbox = sink, outbox
        self._is_successor = sink.label in outbox.sink_locks
        self._lock = outbox.sink_locks[sink.label]
        self._tried = outbox.n_released  # the sink may hold entries up to this, unknown to us

    @property
    def problems(self) -> tuple[str, ...]:
        """What is wrong with the sink now, for health."""
        return tuple(filter(None, [self.link.problem]))

    def run(self) -> None:
        with self._lock:
            self._tried = self._outbox.n_released if self._is_successor else self._tried
            self._work()

    def _work(self) -> None:
        try:
            while not self.dismissed.is_set():
                if not self.link.is_due:
                    self.dismissed.wait(_TICK)
                    continue
                with self.link.attempt():
                    self.link.connect()
                    self._deliver()
        except RuletideError as error:
            self.failure = error
        finally:
            self.link.close()

    def _open(self) -> None:
        last = self._sink.open()
        for entry in self._outbox.unsent(self._sink):
            if last and entry.number <= self._tried and last in (entry.whole, entry.changes):
                self._outbox.mark_sent(self._sink, entry)

    def _deliver(self) -> None:
        for entry in self._outbox.unsent(self._sink, _TICK)[:1]:
            self._tried = max(self._tried, entry.number)
            if delivery := entry.delivery(self._sink):
                self._sink.send(delivery)
            self._outbox.mark_sent(self._sink, entry)
