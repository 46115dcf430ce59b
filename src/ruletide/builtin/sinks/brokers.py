"""Sinks on a broker. After a crash they may be sent a snapshot again."""

from __future__ import annotations

from typing import Any

from ruletide.builtin.sources import clients
from ruletide.protocols.address import Address
from ruletide.protocols.sink import Delivery, Sink

#: Snapshots are large and compress well, so only the broker's limit, after compression, is kept.
_KAFKA_DEFAULTS = {
    "enable.idempotence": True,
    "linger.ms": 0,
    "compression.type": "gzip",
    "message.max.bytes": 1_000_000_000,
    "message.timeout.ms": 15_000,
}
#: Seconds for which a silent Redis may hold up the start.
_NUMBERING_TIMEOUT = 1


class RedisSink(Sink):
    """`redis://HOST:PORT/DB?stream=NAME`: entries with `sequence`, `data` and any `group`."""

    name = "redis"
    aliases = ("rediss",)

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._stream = address.take("stream")
        with clients.configuring(address):
            self._maxlen = int(address.take("maxlen", "0")) or None
        self.label = f"Redis stream {self._stream!r} at {address.host}{address.path}"
        self._client = clients.redis_client(address)

    def last_sequence(self) -> int | None:
        client = clients.redis_client(
            self.address,
            socket_timeout=_NUMBERING_TIMEOUT,
            socket_connect_timeout=_NUMBERING_TIMEOUT,
        )
        try:
            [(_, fields)] = client.xrevrange(self._stream, count=1)
            return int(fields[b"sequence"])
        except (clients.library("redis").RedisError, KeyError, ValueError):
            return None
        finally:
            client.connection_pool.disconnect()

    def send(self, delivery: Delivery) -> None:
        fields = _marks(delivery) | {"data": delivery.body}
        self._client.xadd(self._stream, fields, maxlen=self._maxlen, approximate=False)

    def close(self) -> None:
        self._client.connection_pool.disconnect()


class KafkaSink(Sink):
    """`kafka://HOST:PORT/TOPIC`: records with the headers `sequence` and any `group`."""

    name = "kafka"

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._topic, self._kafka = clients.kafka_topic(address), clients.library("kafka")
        self.label = f"Kafka topic {self._topic!r} at {address.host}"
        self._producer: Any = None

    def open(self) -> None:
        settings = _KAFKA_DEFAULTS | clients.kafka_settings(self.address)
        with clients.configuring(self.address):
            self._producer = self._kafka.Producer(settings)

    def send(self, delivery: Delivery) -> None:
        errors: list[Any] = []
        self._producer.produce(
            self._topic,
            delivery.body,
            key="ruletide",  # one key is one partition, which keeps the order
            headers=_marks(delivery),
            on_delivery=lambda error, _: errors.append(error),
        )
        self._producer.flush()
        if errors != [None]:
            raise self._kafka.KafkaException(*errors)

    def close(self) -> None:
        self._producer = None


def _marks(delivery: Delivery) -> dict[str, bytes]:
    group = {} if delivery.group is None else {"group": delivery.group.encode()}
    return {"sequence": b"%d" % delivery.sequence, **group}
