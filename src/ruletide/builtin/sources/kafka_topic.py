"""The connections to one Kafka topic, and the questions that its brokers answer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from time import monotonic
from typing import Any

from ruletide.builtin.sources import clients
from ruletide.builtin.sources.kafka_errors import (
    CONNECTION_ERRORS,
    is_permanent_kafka_error,
    with_detail,
)
from ruletide.hooks.address import Address
from ruletide.model.errors import OptionError

#: Our checkpoint is the position, and an offset that has gone must not be passed over.
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "allow.auto.create.topics": False,
}
_DEFAULTS = {
    "group.id": "ruletide",
    "fetch.queue.backoff.ms": 10,  # with its queue full, it would fetch nothing for a second
    "fetch.wait.max.ms": 100,
}
#: For a consumer that wants one record of a partition, at once.
_LOOKUP = {"fetch.wait.max.ms": 0, "max.partition.fetch.bytes": 1, "queued.min.messages": 1}
_NO_TOPIC_ID = "AAAAAAAAAAAAAAAAAAAAAA"  # what a broker older than 2.8 gives
_LAST_COMMIT_TIMEOUT_S = 2
_FETCH = 10_000


class Topic:
    """Not connected until `open`. No call waits much longer than `timeout` seconds."""

    def __init__(self, address: Address, label: str, timeout: float) -> None:
        self._name, self._kafka = clients.kafka_topic(address), clients.library("kafka")
        self._address, self._label, self._timeout = address, label, timeout
        self._opened = ExitStack()
        self._admin: Any = None
        self._commits: list[Future[Any]] = []
        self._refusals: list[Any] = []
        self._connection_error: str | None = None

    def open(self) -> None:
        settings = _DEFAULTS | clients.kafka_settings(self._address) | _FIXED
        self._isolation = self._kafka.IsolationLevel.READ_COMMITTED
        if settings.get("isolation.level") == "read_uncommitted":
            self._isolation = self._kafka.IsolationLevel.READ_UNCOMMITTED
        self._admin_api = import_module("confluent_kafka.admin")
        with clients.configuring(self._address):
            self._consumer = self._opened.enter_context(closing(self._kafka.Consumer(settings)))
            # On the first consumer's connection a question would wait behind a fetch.
            lookup = self._kafka.Consumer(settings | _LOOKUP, error_cb=self._on_error)
            self._lookup = self._opened.enter_context(closing(lookup))
            self._admin = self._admin_api.AdminClient(settings)

    def close(self) -> None:
        wait(self._commits, _LAST_COMMIT_TIMEOUT_S)
        self._admin = None  # dropping it is the only way to close it
        self._opened.close()

    @contextmanager
    def stopping_on_refusal(self) -> Iterator[None]:
        """Turn an error that no retry can cure into one that stops the run."""
        try:
            yield
        except self._kafka.KafkaException as failure:
            self._lookup.poll(0)  # a refused login is told only to `_on_error`
            detail, self._connection_error = self._connection_error, None
            self._on_error(error := failure.args[0])
            if not self._refusals:
                raise ConnectionError(with_detail(error, detail)) from None
            cause = self._address.scrub(self._refusals[0].str())
            raise OptionError(
                f"{self._label} can't be read: {cause}. Check the address, its user and password, "
                "and that the user may describe and read the topic."
            ) from None

    def metadata(self) -> tuple[str | None, list[int]]:
        """The cluster's id, and the numbers of the topic's partitions."""
        self._lookup.poll(0)  # or its notices would pile up
        self._admin.poll(0)
        cluster = self._lookup.list_topics(self._name, self._timeout)
        self._has_controller = cluster.controller_id in cluster.brokers
        topic = cluster.topics[self._name]
        if topic.error:
            raise self._kafka.KafkaException(topic.error)
        self._refusals.clear()
        self._connection_error = None
        return cluster.cluster_id, sorted(topic.partitions)

    def id(self) -> str | None:
        """None if the cluster can't tell. Only a controller is asked, which `metadata` finds."""
        if not self._has_controller:
            return None
        names = self._kafka.TopicCollection([self._name])
        [answer] = self._admin.describe_topics(names, request_timeout=self._timeout).values()
        id = str(answer.result(2 * self._timeout).topic_id)
        return None if id == _NO_TOPIC_ID else id

    def ask_offsets(self, numbers: Iterable[int], *, first: bool = False) -> dict[int, Future[Any]]:
        """Start asking for the partitions' ends, or for their first offsets."""
        spec = self._admin_api.OffsetSpec
        questions = dict.fromkeys(
            self._at(dict.fromkeys(numbers, 0)), spec.earliest() if first else spec.latest()
        )
        if not questions:
            return {}
        answers = self._admin.list_offsets(
            questions, isolation_level=self._isolation, request_timeout=self._timeout
        )
        return {question.partition: answer for question, answer in answers.items()}

    def offsets(self, numbers: Iterable[int], *, first: bool = False) -> dict[int, int]:
        """The same, but wait for the answers. A partition that gives none is left out."""
        answers = self.ask_offsets(numbers, first=first)
        wait(answers.values(), 2 * self._timeout)
        return {n: at for n, answer in answers.items() if (at := offset_in(answer)) is not None}

    def find_leaders(self) -> None:
        """Without this, `ask_offsets` may wait seconds for a leader, or miss a new one."""
        self._admin.list_topics(self._name, self._timeout)

    def records_at(self, offsets: Mapping[int, int]) -> dict[int, Any]:
        """Read one record of each partition again. Any that is no longer there is left out."""
        found, unanswered, deadline = {}, set(offsets), monotonic() + self._timeout
        out_of_range = self._kafka.KafkaError._AUTO_OFFSET_RESET
        self._lookup.assign(self._at(offsets))
        while unanswered:
            if monotonic() > deadline:
                raise TimeoutError(f"partition {min(unanswered)} gave no records")
            record = self._lookup.poll(0.1)
            if record is None or (number := record.partition()) not in unanswered:
                continue
            if not (error := record.error()):
                if record.offset() == offsets[number]:
                    found[number] = record
            elif error.code() != out_of_range and not self.is_end(error):
                continue
            unanswered.remove(number)
        self._lookup.unassign()
        return found

    def assign(self, offsets: Mapping[int, int], epochs: Mapping[int, int | None]) -> None:
        """With the last record's leader epoch, the client notices if a new leader lacks it."""
        self._consumer.list_topics(self._name, self._timeout)  # or it starts a second later
        self._consumer.incremental_assign(
            [
                self._kafka.TopicPartition(self._name, n, at, leader_epoch=_known(epochs.get(n)))
                for n, at in offsets.items()
            ]
        )

    def poll(self, timeout: float) -> list[Any]:
        first = self._consumer.poll(timeout)
        return [] if first is None else [first, *self._consumer.consume(_FETCH, 0)]

    def is_end(self, error: Any) -> bool:
        """Whether a polled error only marks a partition's end. Raises it if it harms reading."""
        codes = self._kafka.KafkaError
        if error.code() not in (codes._PARTITION_EOF, codes.GROUP_AUTHORIZATION_FAILED):
            raise self._kafka.KafkaException(error)
        return bool(error.code() == codes._PARTITION_EOF)

    def set_paused(self, number: int, is_paused: bool) -> None:
        change = self._consumer.pause if is_paused else self._consumer.resume
        change(self._at({number: 0}))

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Start a commit, whose failure is ignored.

        A consumer would retry its own commit for as long as the broker is down, and could not be
        closed meanwhile. The admin client gives up.
        """
        group = (_DEFAULTS | self._address.options)["group.id"]
        request = self._kafka.ConsumerGroupTopicPartitions(group, self._at(offsets))
        answers = self._admin.alter_consumer_group_offsets([request], request_timeout=self._timeout)
        self._commits = list(answers.values())

    def _at(self, offsets: Mapping[int, int]) -> list[Any]:
        return [self._kafka.TopicPartition(self._name, *pair) for pair in offsets.items()]

    def _on_error(self, error: Any) -> None:
        if is_permanent_kafka_error(error):
            self._refusals.append(error)
        elif error.name() in CONNECTION_ERRORS:
            self._connection_error = error.str()


def offset_in(answer: Future[Any]) -> int | None:
    """An answer to `ask_offsets`, if it has come. A failed one may be a negative offset."""
    offset = answer.result().offset if answer.done() and not answer.exception() else -1
    return offset if offset >= 0 else None


def _known(epoch: int | None) -> int:
    return -1 if epoch is None else epoch
