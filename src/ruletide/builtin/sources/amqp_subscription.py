"""A connection to RabbitMQ that consumes one queue, and what AMQP can tell about that queue."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from queue import Empty, SimpleQueue
from ssl import SSLCertVerificationError
from typing import Any, NamedTuple

from ruletide.builtin.sources import clients
from ruletide.hooks.address import Address
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning

#: The broker's own words. pika also suspects the login when a connection merely breaks.
_REFUSAL = re.compile(r"(?:ACCESS_REFUSED|NOT_ALLOWED) - (?:Login|access|\w+ access|vhost)[^\"]*")
_DIFFERENCE = re.compile(
    r"inequivalent arg '([\w-]+)'.* current is (?:the value )?'(.*?)'(?: of type '(\w+)')?$"
)


class AmqpMessage(NamedTuple):
    method: Any
    properties: Any
    body: bytes
    digest: bytes


class Subscription:
    def __init__(self, parameters: Any, queue: str) -> None:
        self._pika, self._queue = clients.library("amqp"), queue
        self._arrivals: SimpleQueue[Any] = SimpleQueue()
        # Its own thread answers heartbeats, however long we mine. The prefetch bounds its queue.
        self._connection = self._pika.Connection(parameters, work_queue_maxsize=0)
        self._channel: Any = None
        # pika shows the broker's properties only on the connection that it wraps.
        cluster = self._connection._connection.server_properties.get("cluster_name")
        #: Where the queue is. Every node of a cluster gives the same.
        self.home = f"the vhost {parameters.virtual_host!r} of the cluster {cluster!r}"

    @property
    def n_arrived(self) -> int:
        """Deliveries that are here, and were not yet taken."""
        return self._arrivals.qsize()

    def consume(self, offset: int | str | None = None, *, exclusive: bool = False) -> bool:
        """Returns False if the queue refuses `exclusive`, or an offset because it is no stream."""
        arrive, channel = self._arrivals.put, self._open_channel()
        channel.basic_qos(prefetch_count=tuning.amqp_prefetch)
        channel.add_on_cancel_callback(lambda _: arrive(None))
        arguments = None if offset is None else {"x-stream-offset": offset}
        try:
            channel.basic_consume(
                self._queue, lambda _, *each: arrive(each), exclusive=exclusive, arguments=arguments
            )
        except self._pika.exceptions.ChannelClosedByBroker as error:
            self._channel = None
            if "x-stream-offset" in error.reply_text or "exclusive use" in error.reply_text:
                return False
            raise
        return True

    def take(self, limit: int, timeout: float) -> list[AmqpMessage]:
        arrivals: list[Any] = []
        with suppress(Empty):
            while len(arrivals) < limit:
                arrivals.append(self._arrivals.get(not arrivals, timeout))
        if None in arrivals:
            raise ConnectionError("the broker cancelled our subscription; was the queue deleted?")
        return [
            AmqpMessage(method, head, body, _digest(head, body)) for method, head, body in arrivals
        ]

    def acknowledge(self, last: AmqpMessage) -> None:
        self._channel.basic_ack(last.method.delivery_tag, multiple=True)

    def count(self) -> tuple[int, int]:
        """The queue's undelivered messages, and its consumers. It fails on a dead connection."""
        answer = self._open_channel().queue_declare(
            self._queue, passive=True, timeout=tuning.broker_timeout_s
        )
        return answer.method.message_count, answer.method.consumer_count

    def arguments(self) -> dict[str, Any]:
        """What the queue was declared with, as far as the user's permissions let us learn it.

        AMQP has no call for this. But a declaration that differs from the queue is refused, and
        the refusal names one difference. A policy's settings can't be seen.
        """
        flags: dict[str, Any] = {"durable": True, "auto_delete": False}
        arguments: dict[str, Any] = {}
        while True:
            self.count()  # so that the declaration doesn't make a queue that is missing
            try:
                self._channel.queue_declare(
                    self._queue, arguments=arguments, timeout=tuning.broker_timeout_s, **flags
                )
                return arguments
            except self._pika.exceptions.ChannelClosedByBroker as error:
                self._channel = None
                if not (difference := _DIFFERENCE.search(error.reply_text)):
                    return arguments
            name, text, kind = difference.groups()
            value = int(text) if kind != "longstr" and text.isdigit() else text
            value = text == "true" if kind in (None, "bool") else value
            known = flags if name in flags else arguments
            if known.get(name) == value:
                return arguments
            known[name] = value

    def close(self) -> None:
        self._connection.abort(tuning.broker_timeout_s)

    def _open_channel(self) -> Any:
        self._channel = self._channel or self._connection.channel(tuning.broker_timeout_s)
        return self._channel


@contextmanager
def stopping_on_refusal(label: str, address: Address) -> Iterator[None]:
    """Turn an error that no retry can cure into one that stops the run."""
    try:
        yield
    except SSLCertVerificationError as error:
        raise OptionError(f"{label} can't be read: {error}. Check ssl_options.") from None
    except clients.library("amqp").exceptions.AMQPError as error:
        refusal = _REFUSAL.search(str(error))
        if not refusal or "limit" in refusal[0] or "is down" in refusal[0]:
            raise
        cause = refusal[0].partition("' (host=")[0].rstrip("\\.")
        raise OptionError(
            f"{label} can't be read: {address.scrub(cause)}. Check the address's user, password "
            "and vhost, and that the user may read the queue."
        ) from None


def _digest(properties: Any, body: bytes) -> bytes:
    return blake2b(f"{properties.message_id} ".encode() + body, digest_size=12).digest()
