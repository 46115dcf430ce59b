"""The conformance checks for sources and sinks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from time import monotonic
from typing import Any

import msgspec

from ruletide.hooks.sink import Delivery, Sink, last_body_pieces
from ruletide.hooks.source import Batch, Source
from ruletide.ingest.mapping import Fields
from ruletide.ingest.messages import MessageReader
from ruletide.miner import mine
from ruletide.model.times import DAY, now
from ruletide.results.snapshot import Snapshot
from ruletide.testing.fixtures import failure_context, require

_N_MESSAGES = 300
_READ_LIMIT = 20
_TIMEOUT_S = 30
#: The sequence number and group of each snapshot that a sink is sent.
_DELIVERIES = [(1, None), (2, "../café\r\n"), (2, "store=2"), (3, None)]


def check_source(make: Callable[[], Source], publish: Callable[[list[bytes]], object]) -> None:
    """Raise `AssertionError` unless a source gives what was published, once each and in order.

    `publish` is called once, to put messages on an empty stream, and `make` gives a new source on
    that stream. A source with positions must resume from them, with or without `acknowledge`.

    >>> import ruletide.testing
    >>> stream = []
    >>> class Listed(ruletide.Source):
    ...     name, finite = "listed", True
    ...     def open(self, position):
    ...         self.offset = position or 0
    ...     def read(self, limit, timeout):
    ...         messages = stream[self.offset : self.offset + limit]
    ...         self.offset += len(messages)
    ...         return ruletide.Batch(messages, position=self.offset, ended=not messages)
    >>> ruletide.testing.check_source(lambda: Listed(ruletide.Address("")), stream.extend)
    """
    publish([b'{"id":%d,"items":["caf\xc3\xa9"]}' % n for n in range(_N_MESSAGES)])
    reader = _CheckedReader(make)
    with failure_context(f"the source {reader.source.label!r}"):
        for acknowledges in False, True, False:
            with reader.opened():
                reader.read_some()
                if acknowledges:
                    reader.save_position(reader.source.acknowledge())
                if reader.position is None:
                    reader.read_rest()
                    return
            reader.restart()
        with reader.opened():
            reader.read_rest()


def check_sink(make: Callable[[], Sink], received: Callable[[], Iterable[bytes]]) -> None:
    """Raise `AssertionError` unless a sink passes on each snapshot whole, in order and at once.

    `make` gives a new sink on one destination, which starts empty, and `received` gives the bodies
    that have arrived there so far. The sink is tried across a restart and a reconnection.

    >>> import ruletide.testing
    >>> bodies = []
    >>> class Listed(ruletide.Sink):
    ...     name = "listed"
    ...     def send(self, delivery):
    ...         bodies.append(delivery.body)
    >>> ruletide.testing.check_sink(lambda: Listed(ruletide.Address("")), lambda: bodies)
    """
    sent: list[bytes] = []
    first, second = make(), make()
    with failure_context(f"the sink {first.label!r}"):
        require(second.label == first.label, "its label changes from one run to the next")
        for sink, n_deliveries in (first, 2), (second, 1), (second, 1):
            with closing(sink):
                stored = sink.last_sequence()
                is_last = sent and stored == _DELIVERIES[len(sent) - 1][0]
                require(stored is None or is_last, "last_sequence gave one that isn't the last")
                last = b"".join(last_body_pieces(sink.open()))
                require(not last or [last] == sent[-1:], "open gave a body that isn't the last")
                for sequence, group in _DELIVERIES[len(sent) :][:n_deliveries]:
                    delivery = _sample_delivery(sequence, group)
                    sent.append(delivery.body)
                    sink.send(delivery)
                    arrived = list(received())
                    counts = f"{len(sent)} were sent and {len(arrived)} have arrived"
                    require(len(arrived) == len(sent), f"when send returned, {counts}")
                    require(arrived == sent, "the bodies were altered, or are out of order")


def _sample_delivery(sequence: int, group: str | None) -> Delivery:
    """Return a delivery that has rules, and whose body is longer than one piece."""
    record = msgspec.json.decode(mine([["é" * 10_000, "tea"]], min_count=1).to_json())
    record |= {"sequence": sequence, "group": group}
    snapshot = Snapshot.from_json(msgspec.json.encode(record))
    return Delivery(sequence, group, snapshot.to_json().encode(), lambda: snapshot)


class _CheckedReader:
    """Reads a source as the service does, across restarts, and checks every batch."""

    def __init__(self, make: Callable[[], Source]) -> None:
        self._make, self.source = make, make()
        self.position: Any = None
        self._saved = b""
        self._n_read = 0
        self._is_done = False
        self._deadline = monotonic() + _TIMEOUT_S

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.source.ids_of = self.source.times_of = _ids_of  # the ids rise, as times do
        self.source.open(self.position)
        try:
            yield
        finally:
            self.source.close()

    def restart(self) -> None:
        """Replace the source with a new one, which will open at the saved position."""
        label, self.source = self.source.label, self._make()
        require(self.source.label == label, "its label changes from one run to the next")
        self.position = msgspec.msgpack.decode(self._saved)

    def save_position(self, position: Any) -> None:
        """Serialise a position as a checkpoint does, and check that the last one is unchanged."""
        if self.position is not None:
            is_unchanged = msgspec.msgpack.encode(self.position) == self._saved
            require(is_unchanged, "it changed a position after giving it")
        if position is not None:
            try:
                self.position, self._saved = position, msgspec.msgpack.encode(position)
            except TypeError as error:
                raise AssertionError(f"its position is not plain values: {error}") from None

    def read_some(self) -> None:
        n_before = self._n_read
        while self._n_read == n_before < _N_MESSAGES:
            self._read()

    def read_rest(self) -> None:
        while not self._is_done:
            self._read()

    def _read(self) -> None:
        progress = f"{self._n_read} of {_N_MESSAGES} messages"
        require(monotonic() < self._deadline, f"it gave {progress}, and never said it was drained")
        batch = self.source.read(_READ_LIMIT, 0.1)
        for id in _ids_of(batch):
            require(id == self._n_read, f"it gave message {id} where {self._n_read} was due")
            self._n_read += 1
        if batch.stamps is not None:
            require(len(batch.stamps) == len(batch.messages), "each message needs one stamp")
            are_recent = all(not stamp or abs(stamp - now()) < DAY for stamp in batch.stamps)
            require(are_recent, "its stamps are not microseconds since 1970")
        self.save_position(batch.position)
        if batch.blocked:
            self.save_position(self.source.acknowledge())
        self._is_done = batch.ended or (batch.drained and not self.source.finite)
        if self._is_done:
            fault = f"it said that it had no more after only {self._n_read}"
            require(self._n_read == _N_MESSAGES, fault)


def _ids_of(batch: Batch) -> list[Any]:
    table, faults, _ = MessageReader(Fields()).read(batch.messages)
    require(not faults and all(items == ["café"] for items in table), "it altered a message")
    return [None] * len(table) if table.ids is None else list(table.ids)
