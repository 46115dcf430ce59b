"""The source for a Python queue or iterable."""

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

#: How long a stop waits for an iterator that is in the middle of giving an item.
_LAST_ITEM_TIMEOUT_S = 0.5


class PythonSource(Source):
    """Reads a `queue.Queue` until it gives None, or any iterable. It can't replay."""

    name = "python"

    def __init__(self, messages: Any) -> None:
        super().__init__(Address(""))
        self._failure: Exception | None = None
        self._reader: Thread | None = None
        self._queue: Queue[Any] | SimpleQueue[Any]
        self._end_marker: object = None
        self._has_space, self._is_stopping = Condition(), False
        if isinstance(messages, Queue | SimpleQueue):
            self._queue = messages
        elif isinstance(messages, Iterable) and not isinstance(messages, Mapping | bytes):
            # On a thread, so that an iterator that waits holds up no checkpoint.
            self._queue, self._end_marker, self.finite = SimpleQueue(), object(), True
            self._reader = Thread(target=self._read_ahead, args=[messages], daemon=True)
        else:
            kind = type(messages).__name__
            raise OptionError(f"a source is an address, a Queue or an iterable, not this {kind}")

    def open(self, position: None) -> None:
        if self._reader and self._reader.ident is None:
            self._reader.start()

    def read(self, limit: int, timeout: float) -> Batch:
        messages: list[Any] = []
        with suppress(Empty):
            while len(messages) < limit:
                message = self._queue.get(not messages, timeout)
                if message is self._end_marker:
                    return self._last_batch(messages)
                messages.append(message)
        with self._has_space:
            self._has_space.notify()
        return Batch(messages, backlog=self._queue.qsize(), drained=not messages)

    def read_remaining(self) -> Batch:
        """Return what was read ahead from an iterable. A caller's queue keeps its items."""
        if not self._reader or self._reader.ident is None:
            return Batch()
        with self._has_space:
            self._is_stopping = True
            self._has_space.notify()
        self._reader.join(_LAST_ITEM_TIMEOUT_S)
        remaining = [self._queue.get() for _ in range(self._queue.qsize())]
        return Batch([message for message in remaining if message is not self._end_marker])

    def _last_batch(self, messages: list[Any]) -> Batch:
        """Return the messages before the end. If the iterable failed, the next read raises."""
        if self._failure is None:
            return Batch(messages, ended=True)
        if not messages:
            raise InputError(f"the iterable failed: {self._failure!r}") from self._failure
        self._queue.put(self._end_marker)  # what came before the failure is applied first
        return Batch(messages)

    def _read_ahead(self, messages: Iterable[Any]) -> None:
        """Move an iterable's items to the queue, up to a limit. This runs on its own thread.

        A bounded `Queue` would be simpler, but its locking takes as long as the rest of the
        service.
        """

        def may_continue() -> bool:
            return self._is_stopping or self._queue.qsize() < tuning.iterable_read_ahead

        try:
            for message in messages:
                self._queue.put(message)
                if self._queue.qsize() >= tuning.iterable_read_ahead:
                    with self._has_space:
                        self._has_space.wait_for(may_continue)
                if self._is_stopping:
                    break
        except Exception as error:
            self._failure = error
        self._queue.put(self._end_marker)
