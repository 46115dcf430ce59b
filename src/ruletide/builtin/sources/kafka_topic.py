"""The client for one Kafka topic: its metadata, offsets and records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib import import_module
from time import monotonic
from typing import Any

from ruletide.builtin import brokers
from ruletide.hooks.address import Address
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning

#: The checkpoint holds the position, and an offset that has expired must not be skipped silently.
_FIXED_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "allow.auto.create.topics": False,
}
_DEFAULT_SETTINGS = {
    "group.id": "ruletide",
    "fetch.queue.backoff.ms": 10,  # with its queue full, it would fetch nothing for a second
    "fetch.wait.max.ms": 100,
}
#: For a consumer that wants one record of a partition, at once.
_LOOKUP_SETTINGS = {
    "fetch.wait.max.ms": 0,
    "max.partition.fetch.bytes": 1,
    "queued.min.messages": 1,
}
_NO_TOPIC_ID = "AAAAAAAAAAAAAAAAAAAAAA"  # what a broker older than 2.8 gives
_LAST_COMMIT_TIMEOUT_S = 2
_MAX_POLL_RECORDS = 10_000


class TopicClient:
    """A consumer for reading, one for lookups, and an admin client, all for one topic.

    It is not connected until `open`. No call waits much longer than the broker timeout.
    """

    def __init__(self, address: Address, label: str) -> None:
        self._name, self._kafka = brokers.kafka_topic(address), brokers.library("kafka")
        self._address, self._label, self._timeout = address, label, tuning.broker_timeout_s
        self._opened = ExitStack()
        self._admin: Any = None
        self._commits: list[Future[Any]] = []
        self._permanent_errors: list[Any] = []
        self._connection_error: str | None = None

    def open(self) -> None:
        settings = _DEFAULT_SETTINGS | brokers.kafka_settings(self._address) | _FIXED_SETTINGS
        self._isolation = self._kafka.IsolationLevel.READ_COMMITTED
        if settings.get("isolation.level") == "read_uncommitted":
            self._isolation = self._kafka.IsolationLevel.READ_UNCOMMITTED
        self._admin_api = import_module("confluent_kafka.admin")
        with brokers.configuring(self._address):
            self._consumer = self._opened.enter_context(closing(self._kafka.Consumer(settings)))
            # On the first consumer's connection a request would wait behind a fetch.
            lookup = self._kafka.Consumer(settings | _LOOKUP_SETTINGS, error_cb=self._on_error)
            self._lookup = self._opened.enter_context(closing(lookup))
            self._admin = self._admin_api.AdminClient(settings)

    def close(self) -> None:
        wait(self._commits, _LAST_COMMIT_TIMEOUT_S)
        self._admin = None  # dropping it is the only way to close it
        self._opened.close()

    @contextmanager
    def stopping_on_permanent_errors(self) -> Iterator[None]:
        """Turn a Kafka error into an `OptionError` if permanent, or else a `ConnectionError`."""
        try:
            yield
        except self._kafka.KafkaException as failure:
            self._lookup.poll(0)  # a refused login is reported only to `_on_error`
            detail, self._connection_error = self._connection_error, None
            self._on_error(error := failure.args[0])
            if not self._permanent_errors:
                raise ConnectionError(brokers.with_detail(error, detail)) from None
            cause = self._address.scrub(self._permanent_errors[0].str())
            raise OptionError(
                f"{self._label} can't be read: {cause}. Check the address, its user and password, "
                "and that the user may describe and read the topic."
            ) from None

    def metadata(self) -> tuple[str | None, list[int]]:
        """Return the cluster's id, and the numbers of the topic's partitions."""
        self._lookup.poll(0)  # or their events would pile up
        self._admin.poll(0)
        cluster = self._lookup.list_topics(self._name, self._timeout)
        self._has_controller = cluster.controller_id in cluster.brokers
        topic = cluster.topics[self._name]
        if topic.error:
            raise self._kafka.KafkaException(topic.error)
        self._permanent_errors.clear()
        self._connection_error = None
        return cluster.cluster_id, sorted(topic.partitions)

    def id(self) -> str | None:
        """Return the topic's id, or None if the cluster can't tell.

        Only a controller knows it, so call `metadata` first, which finds whether there is one.
        """
        if not self._has_controller:
            return None
        names = self._kafka.TopicCollection([self._name])
        [future] = self._admin.describe_topics(names, request_timeout=self._timeout).values()
        id = str(future.result(2 * self._timeout).topic_id)
        return None if id == _NO_TOPIC_ID else id

    def request_offsets(
        self, partitions: Iterable[int], *, first: bool = False
    ) -> dict[int, Future[Any]]:
        """Start requests for the partitions' end offsets, or for their first offsets."""
        spec = self._admin_api.OffsetSpec.earliest if first else self._admin_api.OffsetSpec.latest
        requests = dict.fromkeys(self._topic_partitions(dict.fromkeys(partitions, 0)), spec())
        if not requests:
            return {}
        futures = self._admin.list_offsets(
            requests, isolation_level=self._isolation, request_timeout=self._timeout
        )
        return {request.partition: future for request, future in futures.items()}

    def offsets(self, partitions: Iterable[int], *, first: bool = False) -> dict[int, int]:
        """Return the partitions' end or first offsets, leaving out any that does not answer."""
        futures = self.request_offsets(partitions, first=first)
        wait(futures.values(), 2 * self._timeout)
        offsets = {partition: offset_from(future) for partition, future in futures.items()}
        return {partition: offset for partition, offset in offsets.items() if offset is not None}

    def find_leaders(self) -> None:
        """Refresh the partitions' leaders, or `request_offsets` may wait or miss a new one."""
        self._admin.list_topics(self._name, self._timeout)

    def records_at(self, offsets: Mapping[int, int]) -> dict[int, Any]:
        """Return the record at one offset of each partition, leaving out any that is gone."""
        found, pending, deadline = {}, set(offsets), monotonic() + self._timeout
        out_of_range = self._kafka.KafkaError._AUTO_OFFSET_RESET
        self._lookup.assign(self._topic_partitions(offsets))
        while pending:
            if monotonic() > deadline:
                raise TimeoutError(f"partition {min(pending)} gave no records")
            record = self._lookup.poll(0.1)
            if record is None or (partition := record.partition()) not in pending:
                continue
            if not (error := record.error()):
                if record.offset() == offsets[partition]:
                    found[partition] = record
            elif error.code() != out_of_range and not self.is_end(error):
                continue
            pending.remove(partition)
        self._lookup.unassign()
        return found

    def assign(self, offsets: Mapping[int, int], epochs: Mapping[int, int | None]) -> None:
        """Start consuming partitions at these offsets.

        Given the last record's leader epoch, the client notices if a new leader lacks that record.
        """
        self._consumer.list_topics(self._name, self._timeout)  # or it starts a second later
        at = partial(self._kafka.TopicPartition, self._name)
        known = {partition: epoch for partition, epoch in epochs.items() if epoch is not None}
        assignment = [at(n, offset, leader_epoch=known.get(n, -1)) for n, offset in offsets.items()]
        self._consumer.incremental_assign(assignment)

    def poll(self, timeout: float) -> list[Any]:
        """Return the fetched records, waiting up to `timeout` seconds for the first."""
        first = self._consumer.poll(timeout)
        return [] if first is None else [first, *self._consumer.consume(_MAX_POLL_RECORDS, 0)]

    def is_end(self, error: Any) -> bool:
        """Return whether a polled error marks a partition's end. Raise it if it harms reading."""
        codes = self._kafka.KafkaError
        if error.code() not in (codes._PARTITION_EOF, codes.GROUP_AUTHORIZATION_FAILED):
            raise self._kafka.KafkaException(error)
        return bool(error.code() == codes._PARTITION_EOF)

    def set_paused(self, partition: int, is_paused: bool) -> None:
        change = self._consumer.pause if is_paused else self._consumer.resume
        change(self._topic_partitions({partition: 0}))

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Start a commit, whose failure is ignored.

        A consumer would retry its own commit for as long as the broker is down, and could not be
        closed meanwhile. The admin client gives up.
        """
        group = (_DEFAULT_SETTINGS | self._address.options)["group.id"]
        request = self._kafka.ConsumerGroupTopicPartitions(group, self._topic_partitions(offsets))
        futures = self._admin.alter_consumer_group_offsets([request], request_timeout=self._timeout)
        self._commits = list(futures.values())

    def _topic_partitions(self, offsets: Mapping[int, int]) -> list[Any]:
        return [self._kafka.TopicPartition(self._name, *pair) for pair in offsets.items()]

    def _on_error(self, error: Any) -> None:
        if brokers.is_permanent_kafka_error(error):
            self._permanent_errors.append(error)
        elif error.name() in brokers.KAFKA_CONNECTION_ERRORS:
            self._connection_error = error.str()


def offset_from(future: Future[Any]) -> int | None:
    """Return the offset from a `request_offsets` future, or None if it is pending or failed.

    A failure may come as a negative offset.
    """
    offset = future.result().offset if future.done() and not future.exception() else -1
    return offset if offset >= 0 else None
