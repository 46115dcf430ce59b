"""A RabbitMQ queue of any type: classic, quorum or stream."""

from __future__ import annotations

import logging
from typing import Any

from msgspec.structs import replace

from ruletide.builtin.sources import clients
from ruletide.builtin.sources.amqp_queue import QueueReader
from ruletide.builtin.sources.amqp_stream import StreamReader, recent_of, start_of
from ruletide.builtin.sources.amqp_subscription import (
    AmqpMessage,
    Subscription,
    stopping_on_refusal,
)
from ruletide.hooks.address import Address
from ruletide.hooks.source import Batch, Gap, Source

#: With these, a queue drops messages and leaves no sign of it.
_SILENT_LIMITS = ("x-message-ttl", "x-max-length-bytes")


class AmqpSource(Source):
    """`amqp://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME`: a RabbitMQ queue."""

    name = "amqp"
    aliases = ("amqps",)
    is_broker = True

    _reader: QueueReader | StreamReader

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._queue, pika = address.take("queue"), clients.library("amqp")
        self.label = f"RabbitMQ queue {self._queue!r}"
        with clients.configuring(address):
            self._parameters = pika.URLParameters(address.url)
        self._subscription: Subscription | None = None
        self._arguments: dict[str, Any] | None = None

    def open(self, position: Any) -> None:
        with stopping_on_refusal(self.label, self.address):
            self._subscription = subscription = self._connect()
            if subscription.consume(start_of(position, self._connect)):
                self._reader = StreamReader(subscription, self.label, position, self._connect)
            elif recent_of(position):
                raise Gap(f"{self.label} was made again, and is no longer a stream")
            else:
                self.is_destructive, arguments = True, self._learn_arguments(subscription)
                self._reader = QueueReader(
                    subscription, self.label, arguments, position, self._have_ids
                )

    def read(self, limit: int, timeout: float) -> Batch:
        batch = self._reader.read(limit, timeout)
        self.problem = self._reader.problem
        return replace(
            batch,
            messages=[each.body for each in batch.messages],
            stamps=[self._stamp(each.properties) for each in batch.messages],
        )

    def acknowledge(self) -> Any:
        return self._reader.acknowledge()

    def close(self) -> None:
        self.problem = None
        if self._subscription:
            self._subscription.close()
            self._subscription = None

    def _connect(self) -> Subscription:
        return Subscription(self._parameters, self._queue)

    def _learn_arguments(self, subscription: Subscription) -> dict[str, Any]:
        """Only once, as the broker logs each step of it."""
        if self._arguments is None:
            self._arguments = subscription.arguments()
            for name in self._arguments.keys() & _SILENT_LIMITS:
                logging.getLogger("ruletide").warning(
                    "%s has %s, and what it drops for that can't be noticed; a stream queue's can",
                    self.label,
                    name,
                )
        return self._arguments

    def _have_ids(self, deliveries: list[AmqpMessage]) -> list[bool]:
        ids = self.ids_of(Batch([each.body for each in deliveries]))
        return [
            id is not None or bool(each.properties.message_id)
            for id, each in zip(ids, deliveries, strict=True)
        ]

    def _stamp(self, properties: Any) -> int:
        """The header is the broker's, where it adds one. The property is the producer's."""
        milliseconds = (properties.headers or {}).get("timestamp_in_ms")
        if not isinstance(milliseconds, int):
            milliseconds = (properties.timestamp or 0) * 1000
            self.has_producer_stamps |= milliseconds > 0
        return clients.producers_stamp(milliseconds * 1000)
