"""A Kafka topic. Its partitions are assigned to us, with no group to rebalance them."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import Any

from ruletide.builtin.sources import clients
from ruletide.builtin.sources.clients import PATIENCE
from ruletide.protocols.address import Address
from ruletide.protocols.parts import Part, PartedSource, PartName
from ruletide.protocols.sink import Sink
from ruletide.protocols.source import Gap

#: Our checkpoint is the position, and an offset that has gone must not be passed over.
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
}
_DEFAULTS = {
    "group.id": "ruletide",
    "fetch.queue.backoff.ms": 10,  # with its queue full, it would fetch nothing for a second
    "fetch.wait.max.ms": 100,
    "session.timeout.ms": 3000,  # closing waits this long for a commit to a broker that is down
}
#: A partition is paused while this many of its records wait for the others to catch up.
_MOST_HELD = 50_000
_FETCH = 10_000
_SECONDS_BETWEEN_LISTINGS = 10


class KafkaSource(PartedSource):
    """`kafka://HOST:PORT/TOPIC`: a topic's partitions, merged by time."""

    name = "kafka"
    is_broker = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._topic = clients.kafka_topic(address)
        self._kafka = clients.library("kafka")
        self.label = f"Kafka topic {self._topic!r}"
        self._opened = ExitStack()

    def list_parts(self) -> list[PartName]:
        with closing(self._connect()) as client:
            return [*self._list(client)]

    def open(self, position: Any) -> None:
        self._saved: dict[int, int] = dict(position or {})
        self._paused: set[int] = set()
        self.parts = {}
        # On the consumer's connection a question would wait behind a fetch, so it has a twin.
        self._consumer = self._opened.enter_context(closing(self._connect()))
        self._asker = self._opened.enter_context(closing(self._connect()))
        self._assign_new_partitions()

    def fetch(self, limit: int, timeout: float) -> None:
        self._throttle()
        self._poll(timeout)
        # Asked after fetching, so whatever a partition gains later is newer than what we hold.
        if time.monotonic() - self._listed > _SECONDS_BETWEEN_LISTINGS:
            self._assign_new_partitions()
        for number, end in self._ask(self._kafka.OFFSET_END, self.parts).items():
            self.parts[number].n_unfetched = max(0, end - self.parts[number].fetched)

    def acknowledge(self) -> None:
        """Only so that the usual tools can show our lag."""
        self._consumer.commit(offsets=self._at(self.position.items()), asynchronous=True)

    def close(self) -> None:
        self._opened.close()

    def is_fed_by(self, sink: Sink) -> bool:
        is_namesake = sink.label.startswith(f"{self.label} at ")
        return is_namesake and clients.share_a_server(self.address, sink.address, 9092)

    def _connect(self) -> Any:
        with clients.configuring(self.address):
            return self._kafka.Consumer(_DEFAULTS | clients.kafka_settings(self.address) | _FIXED)

    def _at(self, offsets: Iterable[tuple[PartName, int]]) -> list[Any]:
        return [self._kafka.TopicPartition(self._topic, *pair) for pair in offsets]

    def _ask(self, which: int, numbers: Iterable[PartName]) -> dict[int, int]:
        """The partitions' first offsets, or their ends."""
        questions = self._at((number, which) for number in numbers)
        answers = self._asker.offsets_for_times(questions, PATIENCE)
        for answer in answers:
            if answer.error:
                raise self._kafka.KafkaException(answer.error)
        return {answer.partition: answer.offset for answer in answers}

    def _list(self, client: Any) -> list[int]:
        client.poll(0)  # or its notices would pile up
        topic = client.list_topics(self._topic, PATIENCE).topics[self._topic]
        if topic.error:
            raise self._kafka.KafkaException(topic.error)
        return sorted(topic.partitions)

    def _assign_new_partitions(self) -> None:
        new = set(self.choose(self._list(self._asker))) - self.parts.keys()
        self._listed = time.monotonic()
        if not new:
            return
        starts = self._ask(self._kafka.OFFSET_BEGINNING, new)
        ends = self._ask(self._kafka.OFFSET_END, new)
        offsets = {number: self._saved.get(number, start) for number, start in starts.items()}
        gone = {n: start for n, start in starts.items() if not start <= offsets[n] <= ends[n]}
        for number, start in gone.items():
            raise Gap(
                f"partition {number} of {self.label} was read up to offset "
                f"{offsets[number]}, but now holds only {start} to {ends[number]}",
                self.position | offsets | gone,
            )
        self.parts |= {number: Part(offset) for number, offset in offsets.items()}
        self._consumer.incremental_assign(self._at(offsets.items()))

    def _poll(self, timeout: float) -> None:
        """`fetched` goes past tombstones and markers, or their expiry would look like a loss."""
        first = self._consumer.poll(timeout)
        records = defaultdict(list)
        for message in [] if first is None else [first, *self._consumer.consume(_FETCH, 0)]:
            error, number, offset = message.error(), message.partition(), message.offset()
            if error and error.code() != self._kafka.KafkaError._PARTITION_EOF:
                raise self._kafka.KafkaException(error)  # and `open` will notice a gap
            if offset >= self.parts[number].fetched:
                self.parts[number].fetched = offset if error else offset + 1
                if not error and (value := message.value()) is not None:
                    records[number].append((value, self._stamp(*message.timestamp()), offset))
        for number, each in records.items():
            self.hold(self.parts[number], *map(list, zip(*each, strict=True)))

    def _stamp(self, kind: int, milliseconds: int) -> int:
        if kind == self._kafka.TIMESTAMP_LOG_APPEND_TIME:
            return milliseconds * 1000
        self.has_producer_stamps |= milliseconds > 0
        return clients.producers_stamp(milliseconds * 1000)

    def _throttle(self) -> None:
        for number, part in self.parts.items():
            is_paused = number in self._paused
            if is_paused != (part.n_held > (_MOST_HELD // 2 if is_paused else _MOST_HELD)):
                change = self._consumer.resume if is_paused else self._consumer.pause
                change(self._at([(number, part.fetched)]))
                self._paused ^= {number}
