"""A wrong time costs no other sale, through files, brokers and a cluster."""

import json
import queue
import random
import time
from pathlib import Path

import msgspec
import pytest
from service_kit import catch_up, lines_of, running, sale, stored_json, wait_for
from stream_kit import TOPICS, LocalRunner, Plugin
from wrong_clocks import DAY, HOUR, MARCH, OFFSETS, YEAR, assert_in_own_windows, month

from ruletide import Runner, Sliding, Snapshot, Tumbling
from ruletide.service.state_folder import read_rejections
from ruletide.state.database import StateDatabase

pytestmark = pytest.mark.usefixtures("here")
QUERY = {"min_count": 1, "rules": False, "max_length": 1, "history": 1000}
LAST_DAY = MARCH + 29 * DAY


def messages(events):
    return [*map(msgspec.json.encode, events)]


def snapshots(runner):
    return [Snapshot.from_json(stored_json(runner, each.sequence)) for each in runner.history()]


@pytest.mark.parametrize("window", [Tumbling("1d"), Sliding("7d", "1d")], ids=repr)
@pytest.mark.parametrize("offset", [30 * DAY, 73 * YEAR, -56 * YEAR, None])
@pytest.mark.parametrize("place", [0, 250])
def test_a_file(window, offset, place):
    events, good = month(offset, {place})
    Path("sales.jsonl").write_bytes(b"\n".join(messages(events)))
    runner = Runner("sales.jsonl", window=window, **QUERY)
    runner.run()
    assert_in_own_windows(snapshots(runner), good)
    stats = runner.status().events
    assert (stats.untimed, stats.rejected) == (offset is None, abs(offset or 0) > YEAR)


def test_a_file_of_four_sales_with_one_fast_clock():
    times = ["01T10:00", "02T09:00", "01T10:01", "01T10:02"]
    runner = Runner(
        [sale(n, time=f"2026-03-{t}") for n, t in enumerate(times)], window=Tumbling("1h")
    )
    runner.run()
    assert [each.n_baskets for each in runner.history()] == [3, 0, 1]


def test_a_first_sale_from_1970_is_stored_as_rejected():
    events, _ = month(-56 * YEAR, {0}, n=100)
    Runner(messages(events), window=Tumbling("1d"), state="kept").run()
    with StateDatabase("kept", write=False) as state, state.transaction() as connection:
        [(_, rejection)] = read_rejections(connection)
    assert (rejection.reason, json.loads(rejection.raw)["items"]) == ("late", ["wrong"])


@pytest.mark.parametrize("offset", [30 * DAY, -13 * HOUR, None])
def test_a_stop_at_any_moment_changes_no_snapshot(offset):
    lines = [line + b"\n" for line in messages(month(offset, "one till in ten", n=900)[0])]
    for name, stops in ("once", [900]), ("often", [1, 9, 16, 201, 203, 215, 410, 900]):
        for stop in stops:
            Path("sales.jsonl").write_bytes(b"".join(lines[:stop]))
            Runner("sales.jsonl", f"{name}.jsonl", window=Tumbling("1d"), state=name).run()
    assert lines_of(Path("once.jsonl")) == lines_of(Path("often.jsonl"))
    assert len(lines_of(Path("once.jsonl"))) >= 4


@pytest.mark.parametrize("wrong", [{250}, "one till in ten"], ids=str)
def test_a_kafka_backlog_whose_timestamps_are_the_tills_own(kafka, name, wrong):
    events, good = month(30 * DAY, wrong)
    partitions = kafka.partitions(name)
    for event, message in zip(events, messages(events), strict=True):
        partition = partitions[event.id % len(partitions)]
        kafka.producer.produce(name, message, partition=partition, timestamp=event.time * 1000)
    assert not kafka.producer.flush(60)
    runner = catch_up(kafka.address(name), window=Tumbling("1d"), **QUERY)
    assert_in_own_windows(snapshots(runner), good, until=LAST_DAY)
    assert runner.status().events.rejected == 0


@pytest.mark.parametrize("place", [0, 20])
@pytest.mark.parametrize("has_time", [False, True], ids=["no time", "the right time"])
def test_live_redis_with_tills_ten_minutes_behind(redis, name, place, has_time):
    """One sale in 400 differs. The entries' ids say when each came."""
    start = int(time.time()) - 400
    for n in range(400):
        own = start + n - 600 if n != place else start + n if has_time else None
        redis.client.xadd(name, {"data": sale(n, time=own)}, id=f"{(start + n) * 1000}-0")
    stats = catch_up(redis.address(name), window=Tumbling("1m")).status().events
    assert (stats.applied, stats.untimed, stats.boundaries >= 6) == (400, not has_time, True)


@pytest.mark.slow
@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("n_parts", [4, 10], ids=["tills share parts", "a part for each till"])
def test_one_till_in_ten_on_a_cluster_and_in_one_process(offset, n_parts):
    events, good = month(offset, "one till in ten", n=2000)
    rng, TOPICS["sales"] = random.Random(0), [[] for _ in range(n_parts)]
    for event, message in zip(events, messages(events), strict=True):
        till = rng.randrange(9) if event.id in good else 9
        TOPICS["sales"][till % n_parts].append(((MARCH + 200 * DAY) * 10**6, message))
    options = {"window": Tumbling("1d"), "until_idle": True, **QUERY}
    one = Runner("memory://sales", plugins=[Plugin()], state=False, **options)
    many = LocalRunner("memory://sales", **options)
    one.run(), many.run()
    assert_in_own_windows(snapshots(one), good, until=MARCH + 8 * DAY)
    assert (snapshots(many), many.status().events) == (snapshots(one), one.status().events)


@pytest.mark.parametrize("offset", [13 * HOUR, 30 * DAY])
def test_idle_does_not_run_on_from_a_wrong_sale(offset):
    (events, good), inbox = month(offset, {250}, n=1000), queue.Queue()
    runner = Runner(inbox, window=Tumbling("1d"), idle="1ms", **QUERY)
    with running(runner):
        for message in events[:251]:
            inbox.put(message)
        wait_for(lambda: runner.status().events.applied == 251)
        idle_from = runner.miner.present
        wait_for(lambda: runner.miner.present > idle_from)
        for message in events[251:]:
            inbox.put(message)
        wait_for(lambda: runner.miner.stats.handled == len(events))
    assert_in_own_windows(snapshots(runner), good)


def test_live_boundaries_do_not_wait_for_one_slow_till_in_three(redis, name):
    for n in range(600):
        own = MARCH + 60 * n - 12 * HOUR * (n % 3 == 2)
        redis.client.xadd(name, {"data": sale(n, time=own)}, id=f"{(MARCH + 60 * n) * 1000}-0")
    runner = catch_up(redis.address(name), window=Tumbling("1h"))
    assert runner.history()[-1].end.timestamp() == MARCH + 9 * HOUR
