"""The sink for a Kafka topic. After a crash it may be sent a snapshot again."""

from __future__ import annotations

from time import monotonic
from typing import Any

import msgspec

from ruletide.builtin import brokers
from ruletide.hooks.address import Address
from ruletide.hooks.sink import Delivery, Refused, Sink
from ruletide.model.errors import OptionError

_DEFAULT_SETTINGS = {
    "enable.idempotence": True,
    "linger.ms": 0,
    "compression.type": "gzip",
    # Before compression. A broker drops a request of over 100 MiB with no reply.
    "message.max.bytes": 100_000_000,
    "message.timeout.ms": 15_000,
}
#: A larger record gets a producer of its own, whose statistics show progress. Statistics would
#: pile up in the long-lived producer, since nothing polls it between boundaries.
_LARGE_RECORD_BYTES = 1 << 18
_LARGE_RECORD_SETTINGS = {
    "message.timeout.ms": 0,
    "socket.timeout.ms": 300_000,
    "statistics.interval.ms": 100,
}
#: Less traffic than this may be only requests for metadata.
_MIN_PROGRESS_BYTES = 1 << 14

_TOO_LARGE_ERRORS = ("MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE")


class KafkaSink(Sink):
    """`kafka://HOST:PORT/TOPIC`: produces records with the headers `sequence` and any `group`."""

    name = "kafka"
    reads_snapshot = False

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._kafka, self._topic = brokers.library("kafka"), brokers.kafka_topic(address)
        self.label = f"Kafka topic {self._topic!r} at {address.host}"
        self._settings: dict[str, Any] = _DEFAULT_SETTINGS | brokers.kafka_settings(address)
        self._producer: Any = None
        self._errors: list[Any] = []  # the client's own, such as a refused login
        self._connection_error: str | None = None

    def open(self) -> None:
        self._producer = self._new_producer({})

    def send(self, delivery: Delivery) -> None:
        size, max_size = delivery.size, int(self._settings["message.max.bytes"])
        if size > max_size:
            reason = f"it has {size:,} bytes, and the sink's message.max.bytes is {max_size:,}"
            raise Refused(reason, too_large=True)
        try:
            self._produce(delivery)
        except self._kafka.KafkaException as failure:
            error = failure.args[0]
            if error.name() in (*_TOO_LARGE_ERRORS, "INVALID_RECORD"):
                reason = f"it has {size:,} bytes before compression. {error.str()}"
                raise Refused(reason, too_large=error.name() in _TOO_LARGE_ERRORS) from None
            if brokers.is_permanent_kafka_error(error):
                reason = self.address.scrub(error.str())
                raise OptionError(f"{self.label} can't be used: {reason}") from None
            raise ConnectionError(brokers.with_detail(error, self._connection_error)) from None

    def close(self) -> None:
        self._producer = None

    def _new_producer(self, overrides: dict[str, Any]) -> Any:
        settings = self._settings | overrides | {"error_cb": self._errors.append}
        with brokers.configuring(self.address):
            return self._kafka.Producer(settings)

    def _produce(self, delivery: Delivery) -> None:
        """Send one record and wait for its delivery report. Raises `KafkaException` if it fails."""
        reports: list[Any] = []
        producer, progress, self._connection_error = self._producer, None, None
        if delivery.size > _LARGE_RECORD_BYTES:
            timeout = int(self._settings["message.timeout.ms"]) / 1000
            progress = _SendProgress(timeout, delivery.size)
            producer = self._new_producer(_LARGE_RECORD_SETTINGS | {"stats_cb": progress.update})
        producer.produce(
            self._topic,
            delivery.body,
            key="ruletide",  # one key is one partition, which keeps the order
            headers=brokers.delivery_headers(delivery),
            on_delivery=lambda error, _: reports.append(error),
        )
        while not reports:
            producer.poll(0.1)
            reports += filter(brokers.is_permanent_kafka_error, self._errors)
            for error in self._errors:
                if error.name() in brokers.KAFKA_CONNECTION_ERRORS:
                    self._connection_error = error.str()
            self._errors.clear()
            if progress and progress.has_stalled:
                reports.append(self._kafka.KafkaError(self._kafka.KafkaError._MSG_TIMED_OUT))
        if reports[0] is not None:
            if len(producer):  # so that the record is not sent later, out of order
                producer.purge()
            raise self._kafka.KafkaException(reports[0])


class _SendProgress:
    """Watches a producer's statistics as it sends `size` bytes. A `timeout` of 0 never ends."""

    def __init__(self, timeout: float, size: int) -> None:
        self._timeout, self._size = timeout or float("inf"), size
        self._n_bytes, self._last_progress = 0, monotonic()

    @property
    def has_stalled(self) -> bool:
        return monotonic() > self._last_progress + self._timeout

    def update(self, statistics: str) -> None:
        # Bytes beyond the record's size are the client's retries, which are no progress.
        n_bytes = min(msgspec.json.decode(statistics)["tx_bytes"], self._size)
        if n_bytes >= self._n_bytes + _MIN_PROGRESS_BYTES:
            self._n_bytes, self._last_progress = n_bytes, monotonic()
