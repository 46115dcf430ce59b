"""A connection to RabbitMQ that consumes one queue, and inspects that queue through AMQP."""

from __future__ import annotations

import re
from contextlib import closing, suppress
from hashlib import blake2b
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from ruletide.builtin import brokers
from ruletide.model.tuning import tuning

_INEQUIVALENT_ARGUMENT = re.compile(
    r"inequivalent arg '([\w-]+)'.* current is (?:the value )?'(.*?)'(?: of type '(\w+)')?$"
)


class AmqpMessage(NamedTuple):
    """A delivered message, with a digest of its body and `message_id`."""

    method: Any
    properties: Any
    body: bytes
    digest: bytes

    @property
    def offset(self) -> int:
        """The message's offset, if it is from a stream."""
        return int(self.properties.headers["x-stream-offset"])


class Subscription:
    """A connection that consumes one queue, and buffers the deliveries until `take`."""

    def __init__(self, parameters: Any, queue: str, label: str) -> None:
        self._parameters, self._queue, self.label = parameters, queue, label
        self._pika, self._timeout = brokers.library("amqp"), tuning.broker_timeout_s
        self._arrivals: SimpleQueue[Any] = SimpleQueue()
        # pika's thread answers heartbeats during long mining. The prefetch bounds its queue.
        self._connection = self._pika.Connection(parameters, work_queue_maxsize=0)
        self._channel: Any = None
        # pika shows the broker's properties only on the connection that it wraps.
        cluster = self._connection._connection.server_properties.get("cluster_name")
        #: The queue's vhost and cluster, which are the same from every node.
        self.location = f"the vhost {parameters.virtual_host!r} of the cluster {cluster!r}"

    @property
    def n_arrived(self) -> int:
        """The number of buffered messages."""
        return self._arrivals.qsize()

    def consume(self, offset: int | str | None = None, *, exclusive: bool = False) -> bool:
        """Start consuming, and return whether the queue allowed it.

        It may refuse `exclusive`, and it refuses an `offset` unless it is a stream.
        """
        enqueue, channel = self._arrivals.put, self._open_channel()
        channel.basic_qos(prefetch_count=tuning.amqp_prefetch)
        channel.add_on_cancel_callback(lambda _: enqueue(None))
        options: dict[str, Any] = {"exclusive": exclusive}
        if offset is not None:
            options["arguments"] = {"x-stream-offset": offset}
        try:
            channel.basic_consume(self._queue, lambda _, *each: enqueue(each), **options)
        except self._pika.exceptions.ChannelClosedByBroker as error:
            self._channel = None
            if "x-stream-offset" in error.reply_text or "exclusive use" in error.reply_text:
                return False
            raise
        return True

    def take(self, limit: int, timeout: float) -> list[AmqpMessage]:
        """Return up to `limit` buffered messages, waiting up to `timeout` seconds for the first."""
        messages: list[Any] = []
        with suppress(Empty):
            while len(messages) < limit:
                messages.append(self._arrivals.get(not messages, timeout))
        if None in messages:
            raise ConnectionError("the broker cancelled our subscription; was the queue deleted?")
        return [_with_digest(*delivery) for delivery in messages]

    def acknowledge(self, last: AmqpMessage) -> None:
        """Acknowledge every message up to and including `last`."""
        self._channel.basic_ack(last.method.delivery_tag, multiple=True)

    def count(self) -> tuple[int, int]:
        """Return the queue's numbers of undelivered messages and of consumers.

        This is a round trip, so it fails on a dead connection.
        """
        reply = self._open_channel().queue_declare(self._queue, passive=True, timeout=self._timeout)
        return reply.method.message_count, reply.method.consumer_count

    def arguments(self) -> dict[str, Any]:
        """Return the queue's declared arguments, as far as the user's permissions reveal them.

        AMQP has no call for this. But a declaration that differs from the queue is refused, and the
        refusal names one difference. A policy's settings can't be seen.
        """
        flags: dict[str, Any] = {"durable": True, "auto_delete": False}
        arguments: dict[str, Any] = {}
        while True:
            self.count()  # so that the declaration doesn't make a queue that is missing
            try:
                self._channel.queue_declare(
                    self._queue, arguments=arguments, timeout=self._timeout, **flags
                )
                return arguments
            except self._pika.exceptions.ChannelClosedByBroker as error:
                self._channel = None
                if not (difference := _INEQUIVALENT_ARGUMENT.search(error.reply_text)):
                    return arguments
            name, text, kind = difference.groups()
            value = int(text) if kind != "longstr" and text.isdigit() else text
            value = text == "true" if kind in (None, "bool") else value
            known = flags if name in flags else arguments
            if known.get(name) == value:
                return arguments
            known[name] = value

    def first_offset(self) -> int | None:
        """Return the offset of the oldest message, or None if the queue is empty or no stream."""
        with closing(Subscription(self._parameters, self._queue, self.label)) as probe:
            messages = probe.take(1, self._timeout) if probe.consume("first") else []
            return messages[0].offset if messages else None

    def close(self) -> None:
        self._connection.abort(self._timeout)

    def _open_channel(self) -> Any:
        self._channel = self._channel or self._connection.channel(self._timeout)
        return self._channel


def _with_digest(method: Any, properties: Any, body: bytes) -> AmqpMessage:
    digest = blake2b(f"{properties.message_id} ".encode() + body, digest_size=12).digest()
    return AmqpMessage(method, properties, body, digest)
