"""Kafka as a source."""

import json
from contextlib import closing

import pytest
from service_kit import (
    MARCH,
    Kafka,
    applied,
    catch_up,
    running,
    sale,
    sales,
    wait_for,
)

from ruletide import Fields, Gap, Miner, Runner, Tumbling

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("most_held", [50_000, 200])
def test_kafka_partitions_are_merged_by_event_time(kafka, name, most_held, monkeypatch):
    monkeypatch.setattr("ruletide.builtin.sources.kafka._MOST_HELD", most_held)
    kafka.publish(name, [sale(n, time=MARCH + n) for n in range(6001)])
    address = kafka.address(name) + "?max.partition.fetch.bytes=10000"
    runner = catch_up(address, window=Tumbling("10m", grace=0))
    assert [each.n_baskets for each in runner.history()] == [600] * 10
    assert runner.miner.stats.rejected == 0


def test_kafka_merges_timeless_lines_by_their_stamps(kafka, name):
    n_partitions = len(kafka.partitions(name))
    for n in sorted(range(601), key=lambda n: n % n_partitions):
        line = json.dumps({"id": n, "sku": "tea"})
        kafka.producer.produce(name, line, partition=n % n_partitions, timestamp=(MARCH + n) * 1000)
    kafka.producer.flush()
    runner = catch_up(
        kafka.address(name), window=Tumbling("1m", grace=0), fields=Fields(item="sku")
    )
    assert [each.n_baskets for each in runner.history()] == [60] * 10


def test_kafka_that_goes_down_shows(name, monkeypatch):
    monkeypatch.delenv("RULETIDE_KAFKA", raising=False)
    monkeypatch.setattr("ruletide.builtin.sources.kafka.PATIENCE", 1)
    with closing(Kafka()) as kafka:
        kafka.publish(name, sales(4))
        with running(Runner(kafka.address(name))) as runner:
            wait_for(lambda: runner.status().window_baskets == 4)
            kafka.process.kill()
            wait_for(lambda: runner.status().problems)
    assert Miner.load("ruletide-state").stats.applied == 4


def test_kafka_empty_partitions_and_tombstones_hold_nothing_up(kafka, name):
    kafka.partitions(name)
    for value in sale(0), None, sale(1), None:
        kafka.producer.produce(name, value, key="k", partition=0)
    kafka.producer.flush()
    assert applied(kafka.address(name) + "?group.id=" + name) == 2
    watcher = kafka.kafka.Consumer({"bootstrap.servers": kafka.host, "group.id": name})
    with closing(watcher):
        [committed] = watcher.committed([kafka.kafka.TopicPartition(name, 0)], 20)
    assert committed.offset == 4


def test_kafka_retention_ahead_of_us_is_a_gap(kafka, name):
    if not kafka.process:
        pytest.skip("relies on the mock's keeping only 5 MiB of a partition")
    kafka.publish(name, sales(4))
    assert applied(kafka.address(name)) == 4
    for message in [sale(n, "x" * 500_000) for n in range(4, 20)]:
        kafka.producer.produce(name, message, partition=0)
        kafka.producer.flush()
    with pytest.raises(Gap, match=r"partition 0 .*--skip-gaps"):
        catch_up(kafka.address(name))
    assert 4 < applied(kafka.address(name), skip_gaps=True) < 20
