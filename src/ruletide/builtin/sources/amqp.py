"""A RabbitMQ queue.

A queue has no positions: it sends again whatever was not acknowledged. So our position is the
digests of the messages that were applied but perhaps not acknowledged, to skip if they return.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from hashlib import blake2b
from queue import Empty, SimpleQueue
from typing import Any

from ruletide.builtin.sources import clients
from ruletide.builtin.sources.clients import PATIENCE
from ruletide.protocols.address import Address
from ruletide.protocols.source import Batch, Source

#: The most that a quorum queue allows.
_PREFETCH = 2000


class AmqpSource(Source):
    """`amqp://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME`: a RabbitMQ queue. Events need ids."""

    name = "amqp"
    aliases = ("amqps",)
    is_broker = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._queue, self._pika = address.take("queue"), clients.library("amqp")
        self.label = f"RabbitMQ queue {self._queue!r}"
        with clients.configuring(address):
            self._parameters = self._pika.URLParameters(address.url)
        self._connection: Any = None

    def open(self, position: Any) -> None:
        self._expected = Counter[bytes](position or ())
        self._unacknowledged: list[bytes] = []
        self._n_read = self._tag = 0
        self._arrivals: SimpleQueue[Any] = SimpleQueue()
        arrive = self._arrivals.put
        # Its own thread answers heartbeats, however long we mine. The prefetch bounds its queue.
        self._connection = self._pika.Connection(self._parameters, work_queue_maxsize=0)
        self._channel = self._connection.channel()
        self._channel.basic_qos(prefetch_count=_PREFETCH)
        self._channel.add_on_cancel_callback(lambda _: arrive(None))
        self._backlog = self._count_waiting()
        # Exclusive, so that the broker takes back a dead connection's messages before we read on.
        self._channel.basic_consume(self._queue, lambda _, *each: arrive(each), exclusive=True)

    def read(self, limit: int, timeout: float) -> Batch:
        if self._arrivals.empty():
            self._backlog = self._count_waiting()  # which also tells if the connection is alive
        arrivals: list[Any] = []
        with suppress(Empty):
            while len(arrivals) < limit:
                arrivals.append(self._arrivals.get(not arrivals, timeout))
        if None in arrivals:
            raise ConnectionError("the broker cancelled our subscription; was the queue deleted?")
        messages, stamps = [], []
        for method, properties, body in arrivals:
            digest = blake2b(f"{properties.message_id} ".encode() + body, digest_size=12).digest()
            self._unacknowledged.append(digest)
            self._tag = method.delivery_tag
            if method.redelivered and self._expected[digest]:
                self._expected[digest] -= 1
            else:
                messages.append(body)
                stamps.append(self._stamp(properties))
        self._n_read += len(arrivals)
        if self._n_read > 2 * _PREFETCH:  # they come first, so the rest were acknowledged after all
            self._expected.clear()
        return Batch(
            messages,
            self._position() if arrivals else None,
            stamps,
            backlog=self._backlog + self._arrivals.qsize(),
            drained=not arrivals and not self._backlog,
            blocked=len(self._unacknowledged) >= _PREFETCH,
        )

    def acknowledge(self) -> list[bytes] | None:
        if not self._unacknowledged:
            return None
        self._channel.basic_ack(self._tag, multiple=True)
        self._backlog = self._count_waiting()  # its answer shows that the queue has the ack
        self._unacknowledged = []
        return self._position()

    def close(self) -> None:
        if self._connection:
            self._connection.abort(PATIENCE)
            self._connection = None

    def _position(self) -> list[bytes]:
        return [*self._expected.elements(), *self._unacknowledged]

    def _count_waiting(self) -> int:
        answer = self._channel.queue_declare(self._queue, passive=True, timeout=PATIENCE)
        return int(answer.method.message_count)

    def _stamp(self, properties: Any) -> int:
        """The header is the broker's, where it adds one. The property is the producer's."""
        milliseconds = (properties.headers or {}).get("timestamp_in_ms")
        if not isinstance(milliseconds, int):
            milliseconds = (properties.timestamp or 0) * 1000
            self.has_producer_stamps |= milliseconds > 0
        return clients.producers_stamp(milliseconds * 1000)
