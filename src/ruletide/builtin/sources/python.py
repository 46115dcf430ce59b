from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from queue import Empty, Queue, SimpleQueue
from threading import Condition, Thread
from typing import Any

from ruletide.hooks.address import Address
from ruletide.hooks.source import Batch, Source
from ruletide.model.errors import InputError, OptionError
from ruletide.model.tuning import tuning

#: How long a stop waits for an iterator that is in the middle of giving an item, in seconds.
_LAST_ITEM_TIMEOUT = 0.5


class PythonSource(Source):
    """From Python: a `queue.Queue`, which None ends, or any iterable. It can't replay."""

    name = "python"

    def __init__(self, messages: Any) -> None:
        super().__init__(Address(""))
        self._failure: Exception | None = None
        self._pump: Thread | None = None
        self._queue: Queue[Any] | SimpleQueue[Any]
        self._end: object = None
        self._taken, self._is_stopping = Condition(), False
        if isinstance(messages, Queue | SimpleQueue):
            self._queue = messages
        elif isinstance(messages, Iterable) and not isinstance(messages, Mapping | bytes):
            # On a thread, so that an iterator that waits holds up no checkpoint.
            self._queue, self._end, self.finite = SimpleQueue(), object(), True
            self._pump = Thread(target=self._fill, args=[messages], daemon=True)
        else:
            kind = type(messages).__name__
            raise OptionError(f"a source is an address, a Queue or an iterable, not this {kind}")

    def open(self, position: None) -> None:
        if self._pump and self._pump.ident is None:
            self._pump.start()

    def read(self, limit: int, timeout: float) -> Batch:
        messages: list[Any] = []
        with suppress(Empty):
            while len(messages) < limit:
                message = self._queue.get(not messages, timeout)
                if message is self._end:
                    return self._finish(messages)
                messages.append(message)
        with self._taken:
            self._taken.notify()
        return Batch(messages, backlog=self._queue.qsize(), drained=not messages)

    def read_remaining(self) -> Batch:
        """What was drawn from an iterable ahead of time. A caller's queue keeps what it has."""
        if not self._pump or self._pump.ident is None:
            return Batch()
        with self._taken:
            self._is_stopping = True
            self._taken.notify()
        self._pump.join(_LAST_ITEM_TIMEOUT)
        drawn = [self._queue.get() for _ in range(self._queue.qsize())]
        return Batch([message for message in drawn if message is not self._end])

    def _finish(self, messages: list[Any]) -> Batch:
        if self._failure is None:
            return Batch(messages, ended=True)
        if not messages:
            raise InputError(f"the iterable failed: {self._failure!r}") from self._failure
        self._queue.put(self._end)  # what came before the failure is applied first
        return Batch(messages)

    def _fill(self, messages: Iterable[Any]) -> None:
        """A `Queue` would bound itself, but its locking takes as long as all else we do."""
        try:
            for message in messages:
                self._queue.put(message)
                if self._queue.qsize() >= tuning.iterable_read_ahead:
                    with self._taken:
                        self._taken.wait_for(
                            lambda: (
                                self._is_stopping
                                or self._queue.qsize() < tuning.iterable_read_ahead
                            )
                        )
                if self._is_stopping:
                    break
        except Exception as error:
            self._failure = error
        self._queue.put(self._end)
