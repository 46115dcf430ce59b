"""The source for a Kafka topic. It assigns itself the partitions, so no group rebalances them.

A position holds the ids of the cluster and the topic, and a `PartitionMark` for each partition.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from contextlib import closing
from time import monotonic
from typing import Any
from zlib import crc32

from ruletide.builtin import brokers
from ruletide.builtin.sources.kafka_topic import TopicClient, offset_from
from ruletide.hooks.address import Address
from ruletide.hooks.parted_source import Part, PartedSource, PartName
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Gap
from ruletide.model.tuning import tuning

#: The offset to go on from, and the offset and checksum of the last record before it, if known.
PartitionMark = tuple[int, int | None, int | None]

_LISTING_INTERVAL_S = 1
#: How long the other partitions wait for one with no leader. An election takes about 10 s.
_DEFAULT_LEADER_WAIT_S = "20"


class KafkaSource(PartedSource):
    """`kafka://HOST:PORT/TOPIC`: reads a topic's partitions, merged by time."""

    name = "kafka"
    is_broker = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._kafka = brokers.library("kafka")
        self.label = f"Kafka topic {brokers.kafka_topic(address)!r}"
        with brokers.configuring(address):
            self._leader_wait = float(address.take("leader_wait", _DEFAULT_LEADER_WAIT_S))

    def list_parts(self) -> list[PartName]:
        with closing(TopicClient(self.address, self.label)) as topic:
            topic.open()
            with topic.stopping_on_permanent_errors():
                return [*topic.metadata()[1]]

    def open(self, position: Any) -> None:
        saved = position or {}
        if "partitions" in saved:
            self._saved_marks = {n: tuple(mark) for n, mark in saved["partitions"].items()}
        else:  # format 1 has only offsets
            self._saved_marks = {n: (offset, None, None) for n, offset in saved.items()}
        self._assigned: set[int] = set()
        self._paused: set[int] = set()
        self._down_since: dict[int, float] = {}  # for each partition that doesn't answer
        self._probes: dict[int, Future[Any]] = {}
        self.parts = {}
        self._topic = TopicClient(self.address, self.label)
        self._topic.open()
        with self._topic.stopping_on_permanent_errors():
            cluster, numbers = self._topic.metadata()
            self._ids = {"cluster": cluster, "topic": self._topic.id()}
            self._check_ids(saved, self._ids)
            is_comparable = saved.get("topic") or not self._saved_marks
            self._has_topic_id = bool(self._ids["topic"] and is_comparable)
            if self._saved_marks.keys() - numbers:
                raise self._restart_gap(f"was made again, with only {len(numbers)} partitions")
            self._topic.find_leaders()
            self._add_partitions(numbers)

    def fetch(self, limit: int, timeout: float) -> None:
        with self._topic.stopping_on_permanent_errors():
            self._throttle()
            before = {number: self.parts[number].fetched for number in self._readable}
            has_records = self._poll(timeout)
            # Asked after fetching, so whatever a partition gains later is newer than what we hold.
            ends = self._end_offsets(self._readable)
            if has_records:
                self._check_unchanged({n: mark for n, mark in before.items() if n in ends})
            self._check_ends(ends)
            for number, end in ends.items():
                self.parts[number].n_unfetched = end - self.parts[number].fetched[0]
            if monotonic() > self._listed_at + _LISTING_INTERVAL_S:
                self._probe_down_partitions()
                self._add_partitions(self._topic.metadata()[1])
            self._wait_for_down_partitions()

    @property
    def position(self) -> dict[Any, Any]:
        marks = {number: mark for number, mark in super().position.items() if mark}
        return self._ids | {"partitions": marks}

    def acknowledge(self) -> None:
        """Commit the offsets, only so that Kafka's tools can show the lag."""
        if marks := self.position["partitions"]:
            self._topic.commit({number: mark[0] for number, mark in marks.items()})

    def close(self) -> None:
        self.problem = None
        self._topic.close()

    def is_fed_by(self, sink: Sink) -> bool:
        is_same_topic = sink.label.startswith(f"{self.label} at ")
        return is_same_topic and brokers.share_a_server(self.address, sink.address, 9092)

    @property
    def _readable(self) -> set[int]:
        """The assigned partitions whose leaders answer."""
        return self._assigned - self._down_since.keys()

    def _add_partitions(self, numbers: list[int]) -> None:
        """Assign the partitions that are new, or that have a leader for the first time."""
        self._listed_at = monotonic()
        for number in self.choose(numbers):
            self.parts.setdefault(number, Part(self._saved_marks.get(number)))
        ends = self._end_offsets(self.parts.keys() - self._assigned - self._down_since.keys())
        starts = self._topic.offsets(ends, first=True)
        self._down_since |= dict.fromkeys(ends.keys() - starts, monotonic())
        if not starts:
            return
        for number, start in starts.items():
            self.parts[number].fetched = self.parts[number].fetched or (start, None, None)
        marks = {number: self.parts[number].fetched for number in starts}
        self._check_ends({number: ends[number] for number in starts})
        last_records = self._check_records(marks)
        for number, start in starts.items():
            offset, end = marks[number][0], ends[number]
            if offset < start:
                cause = f"was read up to offset {offset}, but now holds only {start} to {end}"
                raise self._gap(number, cause, start)
            self.parts[number].n_unfetched = end - offset
        epochs = {number: record.leader_epoch() for number, record in last_records.items()}
        self._topic.assign({number: mark[0] for number, mark in marks.items()}, epochs)
        self._assigned.update(starts)

    def _poll(self, timeout: float) -> bool:
        """Buffer the records that have arrived, and return whether there were any.

        `fetched` moves past tombstones and transaction markers, or their expiry would look like a
        loss.
        """
        records = defaultdict(list)
        for record in self._topic.poll(timeout):
            if (error := record.error()) and not self._topic.is_end(error):
                continue
            part, offset = self.parts[record.partition()], record.offset()
            if offset < (mark := part.fetched)[0]:
                continue
            if error:
                part.fetched = offset, *mark[1:]
                continue
            value, (kind, milliseconds) = record.value(), record.timestamp()
            part.fetched = offset + 1, offset, _checksum(value, milliseconds)
            if value is not None:
                records[part].append((value, self._stamp(kind, milliseconds), mark))
        for part, each in records.items():
            self.hold(part, *map(list, zip(*each, strict=True)))
        return bool(records)

    def _stamp(self, kind: int, milliseconds: int) -> int:
        if kind == self._kafka.TIMESTAMP_LOG_APPEND_TIME:
            return milliseconds * 1000
        self.has_producer_stamps |= milliseconds > 0
        return brokers.capped_at_now(milliseconds * 1000)

    def _throttle(self) -> None:
        """Pause each partition whose buffer is full, and resume it once that is half empty."""
        for number, part in self.parts.items():
            is_paused = number in self._paused
            limit = tuning.kafka_max_buffered // 2 if is_paused else tuning.kafka_max_buffered
            if is_paused != (part.n_held > limit):
                self._topic.set_paused(number, not is_paused)
                self._paused ^= {number}

    def _end_offsets(self, numbers: Collection[int]) -> dict[int, int]:
        """Return the partitions' end offsets, and note any that does not answer as down."""
        ends = self._topic.offsets(numbers)
        self._down_since |= {number: monotonic() for number in numbers if number not in ends}
        return ends

    def _probe_down_partitions(self) -> None:
        """Check whether partitions that were down are back.

        Each is asked alone, and in the background, since its answer may never come.
        """
        if self._down_since:
            self._topic.find_leaders()
        for number in list(self._down_since):
            if (probe := self._probes.get(number)) and not probe.done():
                continue
            if probe and offset_from(probe) is not None:
                del self._down_since[number], self._probes[number]
                self.parts[number].n_unfetched = 1  # until its end is known
            else:
                self._probes |= self._topic.request_offsets([number])

    def _wait_for_down_partitions(self) -> None:
        """Make the merge wait a while for partitions that are down, and set `problem`.

        The merge waits for any partition whose `n_unfetched` is above 0.
        """
        for number, since in self._down_since.items():
            self.parts[number].n_unfetched = int(monotonic() < since + self._leader_wait)
        self.problem = None
        if down := sorted(self._down_since):
            outcome = "reading goes on without, so sales there may come too late to count"
            if any(self.parts[number].n_unfetched for number in down):
                outcome = f"the rest wait for up to {self._leader_wait:g} s"
            names = ", ".join(map(str, down))
            self.problem = f"{self.label} has no leader answering for partition {names}; {outcome}"

    def _check_ids(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        """Raise `Gap` if the cluster's id or the topic's has changed."""
        for kind, change in ("cluster", "is on another cluster"), ("topic", "was made again"):
            if old.get(kind) and new.get(kind) and old[kind] != new[kind]:
                cause = f"{change}: the {kind} id was {old[kind]}, and is {new[kind]}"
                raise self._restart_gap(cause)

    def _check_unchanged(self, marks: Mapping[int, PartitionMark]) -> None:
        """Raise `Gap` if the topic was recreated. The client would go on from its old offsets."""
        if self._ids["topic"]:
            self._check_ids(self._ids, {"topic": self._topic.id()})
        elif known := [number for number, mark in marks.items() if mark[1] is not None]:
            number = max(known, key=lambda number: self.parts[number].fetched != marks[number])
            self._check_records({number: marks[number]})

    def _check_ends(self, ends: Mapping[int, int]) -> None:
        """Raise `Gap` if a partition now ends before the offset that was reached."""
        for number, end in ends.items():
            if (offset := self.parts[number].fetched[0]) > end:
                cause = f"was read up to offset {offset}, but now ends at {end}"
                raise self._replaced_gap(number, cause, end)

    def _check_records(self, marks: Mapping[int, PartitionMark]) -> dict[int, Any]:
        """Read each mark's last record again, and raise `Gap` if it differs.

        Returns those records, without any that has expired or been compacted.
        """
        last_offsets = {number: last for number, (_, last, _) in marks.items() if last is not None}
        records = self._topic.records_at(last_offsets)
        for number, record in records.items():
            if _checksum(record.value(), record.timestamp()[1]) != marks[number][2]:
                cause = f"has another record at offset {last_offsets[number]} than was read there"
                raise self._replaced_gap(number, cause, last_offsets[number])
        return records

    def _replaced_gap(self, number: int, cause: str, offset: int) -> Gap:
        """Return the `Gap` for records that were replaced, by truncation or by a new topic."""
        if self._has_topic_id and self._topic.id() == self._ids["topic"]:
            return self._gap(number, f"was truncated: it {cause}", offset)
        return self._restart_gap(f"was made again, or truncated: partition {number} {cause}")

    def _gap(self, number: int, cause: str, offset: int) -> Gap:
        """Return a `Gap` that resumes one partition at `offset`, and the others where they are."""
        position = self.position
        marks = position["partitions"]
        # Records that were fetched and not yet returned are read again.
        is_ahead = self.parts[number].n_held and marks[number][0] < offset
        marks[number] = marks[number] if is_ahead else (offset, None, None)
        return Gap(f"partition {number} of {self.label} {cause}", position)

    def _restart_gap(self, cause: str) -> Gap:
        """Return a `Gap` that resumes every partition from its start."""
        return Gap(f"{self.label} {cause}", {"partitions": {}})


def _checksum(value: bytes | None, milliseconds: int) -> int:
    """Return a record's checksum. It includes the timestamp, which tells equal baskets apart."""
    return crc32(value or b"", milliseconds & 0xFFFFFFFF)
