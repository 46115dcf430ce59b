"""A Kafka topic. All its partitions are assigned to us, and merged by event time."""

from __future__ import annotations

import heapq
import time
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ruletide.builtin.sources import clients
from ruletide.builtin.sources.clients import PATIENCE
from ruletide.protocols.address import Address
from ruletide.protocols.source import Batch, Gap, Source

#: Our checkpoint is the position, and an offset that has gone must not be passed over.
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
}
#: With its queue full, the client would otherwise fetch nothing for a second.
_DEFAULTS = {"group.id": "ruletide", "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100}
#: A partition is paused while this many of its records wait for the others to catch up.
_MOST_HELD = 50_000
_FETCH = 10_000
_SECONDS_BETWEEN_LISTINGS = 10


class _Record(NamedTuple):
    time: int
    partition: int
    offset: int
    stamp: int
    value: bytes


@dataclass
class _Partition:
    fetched: int  # every offset below this
    end: int = 0
    paused: bool = False
    held: deque[_Record] = field(default_factory=deque)

    @property
    def next_offset(self) -> int:
        """Past any tombstones and markers too, or their expiry would look like a loss."""
        return self.held[0].offset if self.held else self.fetched

    @property
    def is_awaited(self) -> bool:
        """Whether its next record, which may be the earliest of all, is still on the broker."""
        return not self.held and self.fetched < self.end


class KafkaSource(Source):
    """`kafka://HOST:PORT/TOPIC`: all of a topic's partitions, merged by time."""

    name = "kafka"
    is_broker = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._topic = clients.kafka_topic(address)
        self._kafka = clients.library("kafka")
        self.label = f"Kafka topic {self._topic!r}"
        self._opened = ExitStack()

    def open(self, position: Any) -> None:
        self._offsets: dict[int, int] = dict(position or {})
        self._partitions: dict[int, _Partition] = {}
        # On the consumer's connection a question would wait behind a fetch, so it has a twin.
        self._consumer, self._asker = self._connect(), self._connect()
        self._assign_new_partitions()

    def read(self, limit: int, timeout: float) -> Batch:
        partitions = self._partitions.values()
        if any(each.is_awaited for each in partitions) or not any(each.held for each in partitions):
            self._fetch(timeout)
            # Asked after fetching, so whatever a partition gains later is newer than what we hold.
            if time.monotonic() - self._listed > _SECONDS_BETWEEN_LISTINGS:
                self._assign_new_partitions()
            for number, end in self._ask(self._kafka.OFFSET_END).items():
                self._partitions[number].end = end
        records = self._merge(limit)
        before = self._offsets
        self._offsets = {number: each.next_offset for number, each in self._partitions.items()}
        self._throttle()
        backlog = sum(len(each.held) + max(0, each.end - each.fetched) for each in partitions)
        return Batch(
            [record.value for record in records],
            self._offsets if self._offsets != before else None,
            [record.stamp for record in records],
            backlog=backlog,
            drained=not backlog,
        )

    def acknowledge(self) -> None:
        """Only so that the usual tools can show our lag."""
        self._consumer.commit(offsets=self._at(self._offsets.items()), asynchronous=True)

    def close(self) -> None:
        self._opened.close()

    def _connect(self) -> Any:
        with clients.configuring(self.address):
            client = self._kafka.Consumer(_DEFAULTS | clients.kafka_settings(self.address) | _FIXED)
        self._opened.callback(client.close)
        return client

    def _at(self, offsets: Iterable[tuple[int, int]]) -> list[Any]:
        return [self._kafka.TopicPartition(self._topic, *pair) for pair in offsets]

    def _ask(self, which: int, numbers: Iterable[int] = ()) -> dict[int, int]:
        """The partitions' first offsets, or their ends."""
        questions = self._at((number, which) for number in numbers or self._partitions)
        answers = self._asker.offsets_for_times(questions, PATIENCE)
        for answer in answers:
            if answer.error:
                raise self._kafka.KafkaException(answer.error)
        return {answer.partition: answer.offset for answer in answers}

    def _assign_new_partitions(self) -> None:
        self._asker.poll(0)  # or its notices would pile up
        topic = self._asker.list_topics(self._topic, PATIENCE).topics[self._topic]
        if topic.error:
            raise self._kafka.KafkaException(topic.error)
        self._listed = time.monotonic()
        if new := topic.partitions.keys() - self._partitions.keys():
            starts = self._ask(self._kafka.OFFSET_BEGINNING, new)
            self._offsets = starts | self._offsets
            self._check_offsets(new)
            self._partitions |= {number: _Partition(self._offsets[number]) for number in new}
            self._consumer.incremental_assign(self._at((n, self._offsets[n]) for n in new))

    def _check_offsets(self, numbers: Iterable[int]) -> None:
        starts = self._ask(self._kafka.OFFSET_BEGINNING, numbers)
        ends = self._ask(self._kafka.OFFSET_END, numbers)
        gone = {n: start for n, start in starts.items() if not start <= self._offsets[n] <= ends[n]}
        for number, start in gone.items():
            raise Gap(
                f"partition {number} of {self.label} was read up to offset "
                f"{self._offsets[number]}, but now holds only {start} to {ends[number]}",
                self._offsets | gone,
            )

    def _fetch(self, timeout: float) -> None:
        first = self._consumer.poll(timeout)
        places, stamps, values = [], [], []
        for message in [] if first is None else [first, *self._consumer.consume(_FETCH, 0)]:
            if error := message.error():
                if error.code() != self._kafka.KafkaError._PARTITION_EOF:
                    raise self._kafka.KafkaException(error)  # and `open` will notice a gap
                partition = self._partitions[message.partition()]
                partition.fetched = max(partition.fetched, message.offset())
                continue
            number, offset, value = message.partition(), message.offset(), message.value()
            if offset >= self._partitions[number].fetched:
                self._partitions[number].fetched = offset + 1
                if value is not None:  # a tombstone is no event
                    places.append((number, offset))
                    stamps.append(self._stamp(*message.timestamp()))
                    values.append(value)
        times = self.times_of(Batch(values, stamps=stamps)) if len(self._partitions) > 1 else stamps
        for when, (number, offset), stamp, value in zip(times, places, stamps, values, strict=True):
            self._partitions[number].held.append(_Record(when, number, offset, stamp, value))

    def _stamp(self, kind: int, milliseconds: int) -> int:
        if kind == self._kafka.TIMESTAMP_LOG_APPEND_TIME:
            return milliseconds * 1000
        return clients.producers_stamp(milliseconds * 1000)

    def _merge(self, limit: int) -> list[_Record]:
        """Always the earliest of the partitions' next records, so a restart keeps the order."""
        if any(each.is_awaited for each in self._partitions.values()):
            return []
        heads = sorted(each.held[0] for each in self._partitions.values() if each.held)
        records: list[_Record] = []
        while heads and len(records) < limit:
            partition = self._partitions[heads[0].partition]
            records.append(partition.held.popleft())
            if partition.held:
                heapq.heapreplace(heads, partition.held[0])
            elif partition.is_awaited:
                break
            else:
                heapq.heappop(heads)
        return records

    def _throttle(self) -> None:
        for number, partition in self._partitions.items():
            is_full = len(partition.held) > (_MOST_HELD // 2 if partition.paused else _MOST_HELD)
            if is_full != partition.paused:
                change = self._consumer.pause if is_full else self._consumer.resume
                change(self._at([(number, partition.fetched)]))
                partition.paused = is_full
