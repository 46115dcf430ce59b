"""The threads of all a service's sinks: starting, replacing and stopping them."""

from __future__ import annotations

from collections.abc import Sequence

from ruletide.model.errors import RuletideError
from ruletide.protocols.sink import Sink
from ruletide.service.courier import Courier
from ruletide.service.outbox import Outbox


class Couriers:
    """The feeding thread drives it, and any thread may read its `problems`."""

    def __init__(self, sinks: Sequence[Sink], outbox: Outbox) -> None:
        self._outbox = outbox
        self._pairs = [(sink, Courier(sink, outbox)) for sink in sinks]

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
        for courier in filter(Courier.is_alive, working):
            courier.join(timeout)

    def _started(self, sink: Sink) -> tuple[Sink, Courier]:
        courier = Courier(sink, self._outbox, is_on_trial=True)
        courier.start()
        return sink, courier


def _is_same(old: Sink, new: Sink) -> bool:
    """Whether they were made from one address. A sink with none is only the same as itself."""
    if not new.address.text or old.label != new.label:
        return old is new
    return (old.address.text, old.changes_only) == (new.address.text, new.changes_only)
