"""What is particular to each broker."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from service_kit import (
    MARCH,
    Kafka,
    Redis,
    free_port,
    need,
    new_name,
    running,
    sale,
    sales,
    wait_for,
)

from ruletide import Fields, Gap, Miner, OptionError, Runner, Tumbling
from ruletide.builtin.sources.amqp import AmqpSource

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def name():
    return new_name()


def catch_up(address, **options):
    runner = Runner(address, until_idle=True, **options)
    runner.run()
    return runner


def applied(address, **options):
    stats = catch_up(address, **options).miner.stats
    assert stats.duplicates == stats.rejected == 0
    return stats.applied


def test_messages_are_read_as_they_come(broker, name):
    broker.publish(name, sales(4))
    with running(Runner(broker.address(name))) as runner:
        wait_for(lambda: runner.status().window_baskets == 4)
        broker.publish(name, sales(4, 4))
        wait_for(lambda: runner.status().window_baskets == 8)
        wait_for(lambda: (runner.status().lag_messages, runner.status().lag_seconds) == (0, 0))
    assert applied(broker.address(name)) == 8


def test_a_wrong_mapping_leaves_the_messages(broker, name):
    broker.publish(name, sales(150))
    with pytest.raises(ValueError, match="first 100 messages"):
        catch_up(broker.address(name), fields=Fields(item="lines.sku"))
    assert applied(broker.address(name)) == 150


@pytest.mark.parametrize(
    ("address", "module"),
    [
        ("redis://me:hunter2@127.0.0.1:{}?stream=s", "redis"),
        ("amqp://me:hunter2@127.0.0.1:{}?queue=s", "pika"),
        ("kafka://me:hunter2@127.0.0.1:{}/s", "confluent_kafka"),
    ],
)
def test_a_missing_extra_is_named(address, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(OptionError, match="extra: pip install"):
        Runner(address.format(free_port()))


def test_an_option_that_the_client_does_not_know_is_refused(broker, name):
    address = broker.address(name)
    with pytest.raises(OptionError, match="colour"):
        catch_up(address + "?&"["?" in address] + "colour=blue")


@pytest.mark.parametrize(
    ("source", "sink", "is_same"),
    [
        ("redis://127.0.0.1:6379/0?stream=s", "redis://127.0.0.1:6379/0?stream=s", True),
        ("redis://localhost?stream=r&stream=s", "changes:redis://127.0.0.1:6379/0?stream=s", True),
        ("redis://127.0.0.1/0?stream=s", "redis://127.0.0.1/1?stream=s", False),
        ("redis://127.0.0.1?stream=s", "redis://127.0.0.1:6380?stream=s", False),
        ("redis://127.0.0.1?stream=s", "redis://127.0.0.1?stream=s2", False),
        ("kafka://127.0.0.1:1,127.0.0.1:2/s", "kafka://127.0.0.1:2/s", True),
        ("kafka://127.0.0.1:1/s", "kafka://127.0.0.1:2/s", False),
        ("kafka://127.0.0.1:1/s", "kafka://127.0.0.1:1/t", False),
    ],
)
def test_a_stream_is_not_both_source_and_sink(source, sink, is_same, redis, kafka):
    """Making a runner connects to nothing."""
    refused = pytest.raises(OptionError, match="both the source and a sink")
    with refused if is_same else nullcontext():
        Runner(source, sink).close()


def test_redis_streams_are_merged_by_event_time(redis, name):
    for stream, ids in enumerate([range(0, 6001, 10), [n for n in range(6001) if n % 10], []]):
        redis.publish(f"{name}{stream}", [sale(n, time=MARCH + n) for n in ids])
    address = f"{redis.address(name)}0&stream={name}1&stream={name}2"
    runner = catch_up(address, window=Tumbling("10m", grace=0))
    assert [each.n_baskets for each in runner.history()] == [600] * 10
    assert runner.miner.stats.rejected == 0


def test_a_redis_stream_keeps_its_place_whichever_others_are_read(redis, name):
    names = [f"{name}{n}" for n in range(120)]
    for n, each in enumerate(names):
        redis.publish(each, sales(2, 2 * n))
    assert applied(redis.address(names[0])) == 2
    for _ in range(2):
        assert applied(redis.address("&stream=".join(names))) == 240
    redis.publish(names[1], sales(10, 240))
    redis.publish(names[2], sales(5, 250))
    redis.client.xtrim(names[1], 9, approximate=False)
    with pytest.raises(Gap, match=f"{names[1]}' lost 1 "):
        catch_up(redis.address("&stream=".join(names[:3])))
    assert applied(redis.address("&stream=".join(names[::-1])), skip_gaps=True) == 254


def test_redis_flat_fields_and_ids_that_are_no_times(redis, name):
    redis.client.xadd(name, {"id": "007", "items": '["a", "b"]', "time": MARCH}, "1-1")
    redis.client.xadd(name, {"kind": "sale", "data": sale(1, "a", time=MARCH)}, "1-2")
    redis.client.xadd(name, {"items": b"\xff"}, "1-3")
    miner = catch_up(redis.address(name), window=Tumbling("1h")).miner
    assert (miner.count(["a"]), miner.stats.rejected_by_reason) == (2, {"malformed": 1})


def test_redis_ids_are_the_stamps(redis, name):
    for minute in 1, 2, 70:
        redis.client.xadd(name, {"data": '["a"]'}, f"{(MARCH + 60 * minute) * 1000}-0")
    [closed] = catch_up(redis.address(name), window=Tumbling("1h")).history()
    assert (closed.start.timestamp(), closed.n_baskets) == (MARCH, 2)


def test_redis_trimming_is_a_gap_only_ahead_of_us(redis, name):
    address = redis.address(name)
    redis.publish(name, sales(20))
    redis.client.xtrim(name, 10, approximate=False)
    assert applied(address) == 10
    redis.publish(name, sales(10, 20))
    redis.client.xdel(name, redis.client.xrange(name)[-2][0])
    assert applied(address) == 19
    redis.publish(name, sales(10, 30))
    redis.client.xtrim(name, 10, approximate=False)
    assert applied(address) == 29
    redis.publish(name, sales(10, 40))
    redis.client.xtrim(name, 9, approximate=False)
    with pytest.raises(Gap, match=r"lost 1 .*--skip-gaps"):
        catch_up(address)
    assert applied(address, skip_gaps=True) == applied(address) == 38


def test_redis_stream_deleted(redis, name):
    assert applied(redis.address(name)) == 0
    redis.publish(name, sales(10))
    assert applied(redis.address(name)) == 10
    redis.client.delete(name)
    redis.publish(name, sales(3, 10))
    with pytest.raises(Gap, match="deleted or rolled back"):
        catch_up(redis.address(name))
    assert applied(redis.address(name), skip_gaps=True) == 13


def test_redis_password_reaches_only_redis(tmp_path_factory, monkeypatch, caplog):
    with closing(Redis(tmp_path_factory.mktemp("locked"), "hunter/2@")) as redis:
        redis.publish("in", sales(10))
        source, sink = (redis.address(n).replace("//", "//:${SECRET}@") for n in ("in", "out"))
        monkeypatch.setenv("SECRET", "hunter3")
        with running(Runner(source)) as runner:
            [problem] = wait_for(lambda: runner.status().problems)
        assert "AuthenticationError" in problem
        monkeypatch.setenv("SECRET", "hunter/2@")
        assert applied(source, sinks=sink + "&maxlen=2", window=Tumbling(2)) == 10
        assert [json.loads(body)["sequence"] for body in redis.received("out")] == [4, 5]
    saved = b"".join(path.read_bytes() for path in Path("ruletide-state").iterdir())
    assert b"hunter" not in saved + (problem + caplog.text).encode()


def test_redis_over_tls(here):
    need(shutil.which("openssl"), "openssl")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    port = free_port()
    tls = f"--tls-port {port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no"
    with closing(Redis(here, arguments=tls.split())) as redis:
        redis.publish("in", sales(3))
        address = f"rediss://127.0.0.1:{port}?stream=in"
        with running(Runner(address)) as runner:
            assert "CERTIFICATE_VERIFY_FAILED" in wait_for(lambda: runner.status().problems)[0]
        assert applied(address + "&ssl_ca_certs=cert") == 3


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_rabbit_redelivery_is_skipped_after_its_window_closed(rabbit, name, kind, monkeypatch):
    rabbit.publish(name, sales(3000), kind)
    for _ in range(3):
        with monkeypatch.context() as patch:
            patch.setattr(AmqpSource, "acknowledge", lambda _: sys.exit())
            with pytest.raises(SystemExit):
                catch_up(rabbit.address(name), window=Tumbling(10))
        assert Miner.load("ruletide-state").stats.boundaries
        wait_for(lambda: rabbit.n_waiting(name) == 3000)
    assert applied(rabbit.address(name), window=Tumbling(10)) == 3000
    assert rabbit.n_waiting(name) == 0


def test_rabbit_keeps_equal_messages_apart_across_a_stop(rabbit, name):
    rabbit.publish(name, [b'["tea"]'] * 1000)
    runner = Runner(rabbit.address(name), window=Tumbling(10))
    runner.subscribe(lambda _: runner.stop())
    runner.run()
    assert 0 < runner.miner.stats.applied < 1000
    assert applied(rabbit.address(name), window=Tumbling(10)) == 1000


def test_rabbit_gets_its_messages_back_during_a_long_pause(rabbit, name, webhook, monkeypatch):
    monkeypatch.setattr("ruletide.service.base._LONG_PAUSE", 0)
    rabbit.publish(name, sales(300))
    webhook.status = 503
    runner = Runner(rabbit.address(name), webhook.url, window=Tumbling(1), max_unsent=1)
    with running(runner):
        wait_for(lambda: runner.status().paused)
        wait_for(lambda: 0 < rabbit.n_waiting(name) == 300 - runner.status().events.applied)
        webhook.status = 200
        wait_for(lambda: len(webhook.posts) == 300)
    assert (runner.miner.stats.applied, rabbit.n_waiting(name)) == (300, 0)


def test_rabbit_heartbeats_go_on_during_slow_mining(rabbit, name, caplog):
    rabbit.publish(name, sales(10))
    runner = Runner(rabbit.address(name) + "&heartbeat=1", window=Tumbling(10), until_idle=True)
    runner.subscribe(lambda _: time.sleep(4))
    runner.run()
    assert "failing" not in caplog.text
    assert rabbit.n_waiting(name) == 0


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
