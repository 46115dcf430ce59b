"""The conformance check for sources."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

import msgspec

from ruletide.hooks.source import Batch, Source
from ruletide.ingest.messages import Fields
from ruletide.testing.samples import checking
from ruletide.windows.times import DAY, now

_N_MESSAGES, _LIMIT, _PATIENCE = 300, 20, 30


def check_source(make: Callable[[], Source], publish: Callable[[list[bytes]], object]) -> None:
    """Raise `AssertionError` unless a source gives what was published, once each and in order.

    `publish` is called once, to put messages on an empty stream, and `make` gives a new source on
    that stream. One that gives positions must go on from them, with or without `acknowledge`.
    """
    publish([b'{"id":%d,"items":["caf\xc3\xa9"]}' % n for n in range(_N_MESSAGES)])
    reader = _Reader(make)
    with checking(f"the source {reader.source.label!r}"):
        for acknowledges in False, True, False:
            with reader.opened():
                reader.read_some()
                if acknowledges:
                    reader.note(reader.source.acknowledge())
                if reader.position is None:
                    reader.read_rest()
                    return
            reader.restart()
        with reader.opened():
            reader.read_rest()


def require(holds: bool, fault: str) -> None:
    """Unlike `assert`, it is not optimised away."""
    if not holds:
        raise AssertionError(fault)


class _Reader:
    def __init__(self, make: Callable[[], Source]) -> None:
        self._make, self.source = make, make()
        self.position: Any = None
        self._saved = b""
        self._ids: list[Any] = []
        self._is_done = False
        self._deadline = monotonic() + _PATIENCE

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.source.ids_of = self.source.times_of = _ids_of  # which rise, as times do
        self.source.open(self.position)
        try:
            yield
        finally:
            self.source.close()

    def restart(self) -> None:
        label, self.source = self.source.label, self._make()
        require(self.source.label == label, "its label changes from one run to the next")
        self.position = msgspec.msgpack.decode(self._saved)

    def note(self, position: Any) -> None:
        if self.position is not None:
            is_unchanged = msgspec.msgpack.encode(self.position) == self._saved
            require(is_unchanged, "it changed a position after giving it")
        if position is not None:
            try:
                self.position, self._saved = position, msgspec.msgpack.encode(position)
            except TypeError as error:
                raise AssertionError(f"its position is not plain values: {error}") from None

    def read_some(self) -> None:
        n_before = len(self._ids)
        while len(self._ids) == n_before < _N_MESSAGES:
            self._read()

    def read_rest(self) -> None:
        while not self._is_done:
            self._read()

    def _read(self) -> None:
        progress = f"{len(self._ids)} of {_N_MESSAGES} messages"
        require(monotonic() < self._deadline, f"it gave {progress}, and never said it was drained")
        batch = self.source.read(_LIMIT, 0.1)
        for id in _ids_of(batch):
            require(id == len(self._ids), f"it gave message {id} where {len(self._ids)} was due")
            self._ids.append(id)
        if batch.stamps is not None:
            require(len(batch.stamps) == len(batch.messages), "each message needs one stamp")
            are_recent = all(not stamp or abs(stamp - now()) < DAY for stamp in batch.stamps)
            require(are_recent, "its stamps are not microseconds since 1970")
        self.note(batch.position)
        if batch.blocked:
            self.note(self.source.acknowledge())
        self._is_done = batch.ended or (batch.drained and not self.source.finite)
        if self._is_done:
            n_read = len(self._ids)
            require(n_read == _N_MESSAGES, f"it said that it had no more after only {n_read}")


def _ids_of(batch: Batch) -> list[Any]:
    events, faults = Fields().decode(batch.messages)
    require(not faults and all(event.items == ["café"] for event in events), "it altered a message")
    return [event.id for event in events]
