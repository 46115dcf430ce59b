"""Notices when RabbitMQ, after a crash of its own, delivers again what was acknowledged."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from ruletide.builtin.sources.amqp_subscription import AmqpMessage
from ruletide.hooks.source import Batch

_N_REMEMBERED = 32


class Acknowledgements:
    """Remembers the last messages that were acknowledged, and looks for them among redeliveries.

    `saved` has their digests from an earlier connection, and `expected` the digests that the queue
    starts with if the broker has forgotten nothing. `ids_of` is the source's.
    """

    def __init__(
        self,
        saved: Sequence[bytes],
        expected: Sequence[bytes],
        ids_of: Callable[[Batch], Sequence[Any]],
    ) -> None:
        self.digests = deque(saved, _N_REMEMBERED)
        self._sought, self._expected, self._ids_of = deque(saved), expected, ids_of
        self._latest = deque[bytes](maxlen=len(saved))
        self._n_without_id = 0

    def count_in_doubt(self, given: Sequence[AmqpMessage]) -> int:
        """Take the next messages. If they reach the sought ones, return how many may count twice.

        Those are all so far that have no id by which the window would know them.
        """
        if not (self._sought and given):
            return 0
        redelivered = list(takewhile(lambda each: each.method.redelivered, given))
        if not self._latest and given[0].digest in self._expected:
            redelivered = []
        ids = self._ids_of(Batch([each.body for each in redelivered])) if redelivered else ()
        for message, id in zip(redelivered, ids, strict=True):
            self._latest.append(message.digest)
            self._n_without_id += id is None
            # The broker may have forgotten fewer than are remembered.
            if list(self._latest) == list(self._sought)[-len(self._latest) :]:
                self._sought.clear()
                return self._n_without_id
        if len(redelivered) < len(given):
            self._sought.clear()
        return 0
