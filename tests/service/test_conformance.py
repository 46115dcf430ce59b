"""Every built-in passes the public checks, and the checks catch what they claim to."""

import json
import queue
import sys

import pytest
from service_kit import lines_of, new_name, wait_for

from ruletide import Batch, Sink, Source
from ruletide.hooks.address import Address
from ruletide.hooks.registry import Registry
from ruletide.model.tuning import tuning
from ruletide.service.connectors import make_sinks, make_source
from ruletide.testing import check_sink, check_source

REGISTRY = Registry()


def source(given, follow=False):
    return lambda: make_source(given, REGISTRY, follow)


def sink(given):
    return lambda: make_sinks(given, REGISTRY)[0]


def test_these_are_all_the_built_ins():
    assert [*REGISTRY.sources] == ["stdin", "file", "follow", "python", "redis", "kafka", "amqp"]
    assert [*REGISTRY.sinks] == ["stdout", "file", "folder", "redis", "kafka", "http"]


def test_broker_sources(broker):
    name = new_name()
    check_source(source(broker.address(name)), lambda messages: broker.publish(name, messages))


@pytest.mark.parametrize("follow", [False, True])
def test_file_sources(tmp_path, follow):
    path = tmp_path / "sales.jsonl"
    check_source(source(path, follow), lambda lines: path.write_bytes(b"\n".join([*lines, b""])))


def test_stdin_source(tmp_path, monkeypatch):
    path = tmp_path / "sales.jsonl"
    path.touch()
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        check_source(source("-"), lambda lines: path.write_bytes(b"\n".join(lines)))


def test_python_sources():
    listed, queued = [], queue.Queue()
    check_source(source(listed), listed.extend)
    check_source(source(queued), lambda messages: [*map(queued.put, messages)])


def test_an_iterable_is_read_only_so_far_ahead(monkeypatch):
    monkeypatch.setattr(tuning, "iterable_read_ahead", 5)
    drawn, got = [], []
    opened = source(drawn.append(number) or number for number in range(40))()
    opened.open(None)
    while len(got) < 40:
        wait_for(lambda: len(drawn) >= min(40, len(got) + 5))
        assert len(drawn) <= len(got) + 5
        got.extend(opened.read(3, 1).messages)
    assert got == [*range(40)]


def test_file_sink(tmp_path):
    check_sink(sink(tmp_path / "out.jsonl"), lambda: lines_of(tmp_path / "out.jsonl"))


def test_folder_sink(tmp_path):
    check_sink(sink(tmp_path), lambda: [p.read_bytes()[:-1] for p in sorted(tmp_path.glob("0*"))])
    assert json.loads((tmp_path / "latest-store=2.json").read_bytes())["sequence"] == 2


def test_stdout_sink(tmp_path, monkeypatch):
    with (tmp_path / "out").open("w") as file:
        monkeypatch.setattr(sys, "stdout", file)
        check_sink(sink("-"), lambda: lines_of(tmp_path / "out"))


def test_redis_sink(redis):
    name = new_name()
    check_sink(sink(redis.address(name)), lambda: redis.received(name))


def test_kafka_sink(kafka):
    name = new_name()
    check_sink(sink(kafka.address(name)), lambda: kafka.received(name))


def test_webhook_sink(webhook):
    check_sink(sink(webhook.url), webhook.received)


class Listed(Source):
    name = "listed"

    def __init__(self, messages, fault):
        super().__init__(Address(""))
        self.messages, self.fault = messages, fault

    def open(self, position):
        self.at = (
            0 if position is None else position + {"skips": 1, "repeats": -1}.get(self.fault, 0)
        )

    def read(self, limit, timeout):
        some = self.messages[self.at : self.at + limit]
        self.at += len(some)
        return Batch(
            [each.upper() for each in some] if self.fault == "alters" else some,
            self if self.fault == "opaque" else self.at,
            [1_800_000_000] * len(some) if self.fault == "seconds" else None,
            drained=not some or self.fault == "hasty",
        )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("skips", "message 21 where 20 was due"),
        ("repeats", "message 19 where 20 was due"),
        ("alters", "altered a message"),
        ("opaque", "not plain values"),
        ("seconds", "not microseconds"),
        ("hasty", "no more after only 20"),
    ],
)
def test_a_faulty_source_is_caught(fault, message):
    messages = []
    with pytest.raises(AssertionError, match=message):
        check_source(lambda: Listed(messages, fault), messages.extend)


class Keyed(Sink):
    name = "keyed"

    def __init__(self, kept, fault):
        super().__init__(Address(""))
        self.kept, self.fault = kept, fault

    def open(self):
        return next(iter(self.kept.values()), None) if self.fault == "first" else None

    def send(self, delivery):
        key = delivery.sequence, self.fault == "no groups" or delivery.group
        self.kept[key] = delivery.body[: 1000 if self.fault == "cuts" else None]


@pytest.mark.parametrize(
    ("fault", "message"),
    [("first", "isn't the last"), ("no groups", "3 were sent and 2"), ("cuts", "altered")],
)
def test_a_faulty_sink_is_caught(fault, message):
    kept = {}
    with pytest.raises(AssertionError, match=message):
        check_sink(lambda: Keyed(kept, fault), kept.values)
