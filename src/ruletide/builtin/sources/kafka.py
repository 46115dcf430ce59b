"""A Kafka topic. Its partitions are assigned to us, with no group to rebalance them.

A position holds the ids of the cluster and the topic, and a `Mark` for each partition.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from contextlib import closing
from time import monotonic
from typing import Any
from zlib import crc32

from ruletide.builtin.sources import clients
from ruletide.builtin.sources.kafka_topic import Topic, offset_in
from ruletide.hooks.address import Address
from ruletide.hooks.parts import Part, PartedSource, PartName
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Gap
from ruletide.model.tuning import tuning

#: The offset to go on from, and the offset and checksum of the last record before it, if known.
Mark = tuple[int, int | None, int | None]

_LISTING_INTERVAL_S = 1
#: Seconds for which the other partitions wait for one with no leader. An election takes about 10.
_LEADER_WAIT = "20"


class KafkaSource(PartedSource):
    """`kafka://HOST:PORT/TOPIC`: a topic's partitions, merged by time."""

    name = "kafka"
    is_broker = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self.label = f"Kafka topic {clients.kafka_topic(address)!r}"
        self._kafka = clients.library("kafka")
        with clients.configuring(address):
            self._leader_wait = float(address.take("leader_wait", _LEADER_WAIT))

    def list_parts(self) -> list[PartName]:
        with closing(Topic(self.address, self.label, tuning.broker_timeout_s)) as topic:
            topic.open()
            with topic.stopping_on_refusal():
                return [*topic.metadata()[1]]

    def open(self, position: Any) -> None:
        saved = position or {}
        if "partitions" not in saved:  # format 1 has only offsets
            saved = {"partitions": {number: (at, None, None) for number, at in saved.items()}}
        self._saved = {number: tuple(mark) for number, mark in saved["partitions"].items()}
        self._assigned: set[int] = set()
        self._paused: set[int] = set()
        self._down_since: dict[int, float] = {}  # for each partition that doesn't answer
        self._probes: dict[int, Future[Any]] = {}
        self.parts = {}
        self._topic = Topic(self.address, self.label, tuning.broker_timeout_s)
        self._topic.open()
        with self._topic.stopping_on_refusal():
            cluster, numbers = self._topic.metadata()
            self._ids = {"cluster": cluster, "topic": self._topic.id()}
            self._check_ids(saved, self._ids)
            self._has_topic_id = bool(
                self._ids["topic"] and (saved.get("topic") or not self._saved)
            )
            if self._saved.keys() - numbers:
                raise self._start_over(f"was made again, with only {len(numbers)} partitions")
            self._topic.find_leaders()
            self._add_partitions(numbers)

    def fetch(self, limit: int, timeout: float) -> None:
        with self._topic.stopping_on_refusal():
            self._throttle()
            before = {number: self.parts[number].fetched for number in self._readable}
            has_records = self._poll(timeout)
            # Asked after fetching, so whatever a partition gains later is newer than what we hold.
            ends = self._ends(self._readable)
            if has_records:
                self._check_unchanged({n: mark for n, mark in before.items() if n in ends})
            self._check_ends(ends)
            for number, end in ends.items():
                self.parts[number].n_unfetched = end - self.parts[number].fetched[0]
            if monotonic() > self._listed + _LISTING_INTERVAL_S:
                self._probe_down_partitions()
                self._add_partitions(self._topic.metadata()[1])
            self._wait_for_down_partitions()

    @property
    def position(self) -> dict[Any, Any]:
        marks = {number: mark for number, mark in super().position.items() if mark}
        return self._ids | {"partitions": marks}

    def acknowledge(self) -> None:
        """Only so that the usual tools can show our lag."""
        if marks := self.position["partitions"]:
            self._topic.commit({number: mark[0] for number, mark in marks.items()})

    def close(self) -> None:
        self.problem = None
        self._topic.close()

    def is_fed_by(self, sink: Sink) -> bool:
        is_namesake = sink.label.startswith(f"{self.label} at ")
        return is_namesake and clients.share_a_server(self.address, sink.address, 9092)

    @property
    def _readable(self) -> set[int]:
        return self._assigned - self._down_since.keys()

    def _add_partitions(self, numbers: list[int]) -> None:
        """Assign the partitions that are new, or that have a leader for the first time."""
        self._listed = monotonic()
        for number in self.choose(numbers):
            self.parts.setdefault(number, Part(self._saved.get(number)))
        ends = self._ends(self.parts.keys() - self._assigned - self._down_since.keys())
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
            if (offset := marks[number][0]) < start:
                raise self._gap(
                    number,
                    f"was read up to offset {offset}, but now holds only {start} to {ends[number]}",
                    start,
                )
            self.parts[number].n_unfetched = ends[number] - offset
        epochs = {number: record.leader_epoch() for number, record in last_records.items()}
        self._topic.assign({number: mark[0] for number, mark in marks.items()}, epochs)
        self._assigned.update(starts)

    def _poll(self, timeout: float) -> bool:
        """`fetched` goes past tombstones and markers, or their expiry would look like a loss."""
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
        return clients.producers_stamp(milliseconds * 1000)

    def _throttle(self) -> None:
        for number, part in self.parts.items():
            is_paused = number in self._paused
            if is_paused != (
                part.n_held
                > (tuning.kafka_max_buffered // 2 if is_paused else tuning.kafka_max_buffered)
            ):
                self._topic.set_paused(number, not is_paused)
                self._paused ^= {number}

    def _ends(self, numbers: Collection[int]) -> dict[int, int]:
        ends = self._topic.offsets(numbers)
        self._down_since |= {number: monotonic() for number in numbers if number not in ends}
        return ends

    def _probe_down_partitions(self) -> None:
        """Each is asked alone, and in the background, since its answer may never come."""
        if self._down_since:
            self._topic.find_leaders()
        for number in list(self._down_since):
            if (probe := self._probes.get(number)) and not probe.done():
                continue
            if probe and offset_in(probe) is not None:
                del self._down_since[number], self._probes[number]
                self.parts[number].n_unfetched = 1  # until its end is known
            else:
                self._probes |= self._topic.ask_offsets([number])

    def _wait_for_down_partitions(self) -> None:
        """The merge waits for a partition that has records unfetched."""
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
        for kind, change in ("cluster", "is on another cluster"), ("topic", "was made again"):
            if old.get(kind) and new.get(kind) and old[kind] != new[kind]:
                raise self._start_over(
                    f"{change}: the {kind} id was {old[kind]}, and is {new[kind]}"
                )

    def _check_unchanged(self, marks: Mapping[int, Mark]) -> None:
        """The client would go on from its old offsets in a topic that was made again."""
        if self._ids["topic"]:
            self._check_ids(self._ids, {"topic": self._topic.id()})
        elif known := [number for number, mark in marks.items() if mark[1] is not None]:
            number = max(known, key=lambda number: self.parts[number].fetched != marks[number])
            self._check_records({number: marks[number]})

    def _check_ends(self, ends: Mapping[int, int]) -> None:
        for number, end in ends.items():
            if (offset := self.parts[number].fetched[0]) > end:
                cause = f"was read up to offset {offset}, but now ends at {end}"
                raise self._replaced(number, cause, end)

    def _check_records(self, marks: Mapping[int, Mark]) -> dict[int, Any]:
        """Returns the marks' last records, less those that have expired or been compacted."""
        lasts = {number: last for number, (_, last, _) in marks.items() if last is not None}
        records = self._topic.records_at(lasts)
        for number, record in records.items():
            if _checksum(record.value(), record.timestamp()[1]) != marks[number][2]:
                cause = f"has another record at offset {lasts[number]} than was read there"
                raise self._replaced(number, cause, lasts[number])
        return records

    def _replaced(self, number: int, cause: str, offset: int) -> Gap:
        if self._has_topic_id and self._topic.id() == self._ids["topic"]:
            return self._gap(number, f"was truncated: it {cause}", offset)
        return self._start_over(f"was made again, or truncated: partition {number} {cause}")

    def _gap(self, number: int, cause: str, offset: int) -> Gap:
        position = self.position
        marks = position["partitions"]
        # Records that were fetched and not yet given are read again.
        is_ahead = self.parts[number].n_held and marks[number][0] < offset
        marks[number] = marks[number] if is_ahead else (offset, None, None)
        return Gap(f"partition {number} of {self.label} {cause}", position)

    def _start_over(self, cause: str) -> Gap:
        return Gap(f"{self.label} {cause}", {"partitions": {}})


def _checksum(value: bytes | None, milliseconds: int) -> int:
    """The timestamp tells equal baskets apart."""
    return crc32(value or b"", milliseconds & 0xFFFFFFFF)
