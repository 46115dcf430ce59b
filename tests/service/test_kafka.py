"""Kafka as a source."""

import json
import threading
from contextlib import closing

import msgspec
import pytest
from kafka_kit import FETCH, FIND_COORDINATOR, LoginRefuser, MockKafka
from service_kit import (
    MARCH,
    applied,
    catch_up,
    running,
    sale,
    sales,
    wait_for,
)
from sink_kit import raises_with_flags

from ruletide import Fields, Gap, Miner, OptionError, Runner, Tumbling
from ruletide.builtin.sources.kafka import KafkaSource
from ruletide.hooks.address import Address
from ruletide.model.tuning import tuning

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

TOPIC_DENIED, GROUP_DENIED = 29, 30


@pytest.fixture
def mock():
    with closing(MockKafka()) as mock:
        yield mock


@pytest.fixture(params=[True, False], ids=["topic ids", "no topic ids"])
def any_mock(request):
    with closing(MockKafka(has_controller=request.param)) as mock:
        yield mock


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(tuning, "broker_timeout_s", 1)


def opened(address, position=None, share=None):
    """The position goes through the form in which it is stored."""
    source = KafkaSource(Address(address))
    source.times_of, source.assigned_parts = lambda batch: batch.stamps, share
    try:
        source.open(msgspec.msgpack.decode(msgspec.msgpack.encode(position)))
    except BaseException:
        source.close()
        raise
    return closing(source)


def committed(kafka, name, group):
    watcher = kafka.kafka.Consumer({"bootstrap.servers": kafka.host, "group.id": group})
    with closing(watcher):
        return watcher.committed([kafka.kafka.TopicPartition(name, 0)], 20)[0].offset


def drain(source):
    ids = []
    while True:
        batch = source.read(1000, 0.05)
        ids += [json.loads(message)["id"] for message in batch.messages]
        if batch.drained:
            return sorted(ids)


@pytest.mark.parametrize("most_held", [50_000, 200])
def test_kafka_partitions_are_merged_by_event_time(kafka, name, most_held, monkeypatch):
    monkeypatch.setattr(tuning, "kafka_max_buffered", most_held)
    kafka.publish(name, [sale(n, time=MARCH + n) for n in range(6300)])
    address = kafka.address(name) + "?max.partition.fetch.bytes=10000"
    runner = catch_up(address, window=Tumbling("10m", grace=0))
    assert [each.n_baskets for each in runner.history()] == [600] * 10
    assert runner.miner.stats.rejected == 0


def test_kafka_merges_timeless_lines_by_their_stamps(kafka, name):
    n_partitions = len(kafka.partitions(name))
    for n in sorted(range(1310), key=lambda n: n % n_partitions):
        line = json.dumps({"id": n, "sku": "tea"})
        kafka.producer.produce(name, line, partition=n % n_partitions, timestamp=(MARCH + n) * 1000)
    kafka.producer.flush()
    runner = catch_up(
        kafka.address(name), window=Tumbling("2m", grace=0), fields=Fields(item="sku")
    )
    assert [each.n_baskets for each in runner.history()] == [120] * 10


def test_kafka_that_goes_down_shows(mock, name, impatient, capfd):
    mock.publish(name, sales(4))
    with running(Runner(mock.address(name))) as runner:
        wait_for(lambda: runner.status().window_baskets == 4)
        mock.process.kill()
        wait_for(lambda: "Connection refused" in str(runner.status().problems))
    assert "|FAIL|" not in capfd.readouterr().err
    assert Miner.load("ruletide-state").stats.applied == 4


@pytest.mark.parametrize("dies", [True, False])
def test_kafka_closes_with_a_commit_unanswered(mock, name, dies):
    mock.publish(name, sales(4))
    source = opened(mock.address(name)).thing
    assert drain(source) == [0, 1, 2, 3]
    source.acknowledge()  # so that the next commit finds a connection, and is sent at once
    wait_for(lambda: committed(mock, name, "ruletide") == 1)
    with mock.frozen():
        source.acknowledge()
        if dies:
            mock.process.kill()
        closer = threading.Thread(target=source.close, daemon=True)
        closer.start()
        closer.join(60)
        assert not closer.is_alive()


def test_kafka_empty_partitions_and_tombstones_hold_nothing_up(kafka, name):
    kafka.partitions(name)
    for value in sale(0), None, sale(1), None:
        kafka.producer.produce(name, value, key="k", partition=0)
    kafka.producer.flush()
    assert applied(kafka.address(name) + "?group.id=" + name) == 2
    assert committed(kafka, name, name) == 4


def test_kafka_retention_ahead_of_us_is_a_gap(kafka, name):
    if not kafka.process:
        pytest.skip("relies on the mock's keeping only 5 MiB of a partition")
    kafka.publish(name, sales(4))
    assert applied(kafka.address(name)) == 4
    for message in [sale(n, "x" * 500_000) for n in range(4, 20)]:
        kafka.producer.produce(name, message, partition=0)
        kafka.producer.flush()
    with raises_with_flags(Gap, match=r"partition 0 .*--skip-gaps"):
        catch_up(kafka.address(name))
    assert 4 < applied(kafka.address(name), skip_gaps=True) < 20


@pytest.mark.parametrize(("n_sales", "n_partitions"), [(150, 4), (20, 4), (150, 2)])
def test_kafka_topic_made_again_is_a_gap(any_mock, name, n_sales, n_partitions):
    any_mock.publish(name, sales(100))
    assert applied(any_mock.address(name)) == 100
    any_mock.make_again(name, n_partitions)
    any_mock.publish(name, sales(n_sales, 100))
    with raises_with_flags(Gap, match=r"was made again.*--skip-gaps"):
        catch_up(any_mock.address(name))
    assert applied(any_mock.address(name), skip_gaps=True) == 100 + n_sales


def test_kafka_topic_made_again_with_equal_baskets_is_a_gap(mock, name):
    mock.publish(name, [b'["tea"]'] * 8)
    assert applied(mock.address(name)) == 8
    mock.make_again(name)
    mock.publish(name, [b'["tea"]'] * 12)
    with pytest.raises(Gap, match="was made again"):
        catch_up(mock.address(name))


@pytest.mark.parametrize("skip_gaps", [False, True])
def test_kafka_topic_made_again_while_it_is_read(any_mock, name, skip_gaps):
    def replace_topic(snapshot):
        if snapshot.sequence == 1:
            any_mock.make_again(name)
            any_mock.publish(name, sales(150, 100))

    any_mock.publish(name, sales(100))
    runner = Runner(any_mock.address(name), window=Tumbling(100), skip_gaps=skip_gaps)
    runner.subscribe(replace_topic)
    if skip_gaps:
        with running(runner):
            wait_for(lambda: runner.status().events.applied >= 250)
    else:
        with pytest.raises(Gap, match="was made again"):
            runner.run()
    stats = runner.miner.stats
    assert (stats.applied, stats.duplicates) == (250 if skip_gaps else 100, 0)


def test_kafka_on_another_cluster_is_a_gap(kafka, mock, name):
    kafka.publish(name, sales(600))
    mock.publish(name, sales(1000, 600))
    assert applied(kafka.address(name)) == 600
    with pytest.raises(Gap, match="is on another cluster"):
        catch_up(mock.address(name))
    assert applied(mock.address(name), skip_gaps=True) == 1600


def test_kafka_by_another_of_its_brokers_goes_on(name):
    with closing(MockKafka(3)) as mock:
        for n, host in enumerate(mock.host.split(",")[:2]):
            mock.publish(name, sales(8, 8 * n))
            assert applied(f"kafka://{host}/{name}") == 8 * (n + 1)


@pytest.mark.parametrize(
    ("mark", "cause", "rest"),
    [((2, 1, 0), "another record at offset 1", [4, 8]), ((5, 4, 0), "now ends at 3", [])],
)
def test_kafka_truncation_is_a_gap_that_skips_only_what_was_replaced(name, mark, cause, rest):
    """The mock can't cut a log, so the position says that records were read which it lacks."""
    with closing(MockKafka(has_controller=True)) as mock:
        mock.publish(name, sales(12))
        with opened(mock.address(name)) as source:
            drain(source)
            position = source.position
        position["partitions"][0] = mark
        with pytest.raises(Gap, match=f"partition 0 .* was truncated: .*{cause}") as gap:
            opened(mock.address(name), position)
        with opened(mock.address(name), gap.value.position) as source:
            assert drain(source) == rest


def test_kafka_goes_on_when_just_what_was_read_has_expired(mock, name):
    mock.publish(name, sales(8))
    with opened(mock.address(name)) as source:
        drain(source)
        for partition in range(4):
            mock.call("partition_delete_records", name, partition, 2)
        position = source.position
        mock.publish(name, sales(4, 8))
        assert drain(source) == [8, 9, 10, 11]
    with opened(mock.address(name), position) as source:
        assert drain(source) == [8, 9, 10, 11]


def test_kafka_position_of_format_1_goes_on(kafka, name):
    kafka.publish(name, sales(4 * len(partitions := kafka.partitions(name))))
    with opened(kafka.address(name), dict.fromkeys(partitions, 3)) as source:
        assert drain(source) == [*range(3 * len(partitions), 4 * len(partitions))]


def test_kafka_shards_each_know_their_partitions(any_mock, name):
    address, positions = any_mock.address(name), {}
    for start in 0, 4:
        any_mock.publish(name, sales(4, start))
        for share in (0,), (1, 2, 3):
            with opened(address, positions.get(share), share) as source:
                assert drain(source) == [start + partition for partition in share]
                positions[share] = source.position
    any_mock.make_again(name)
    any_mock.publish(name, sales(12, 100))
    for share, position in positions.items():
        with pytest.raises(Gap, match="was made again") as gap:
            opened(address, position, share)
        with opened(address, gap.value.position, share) as source:
            assert drain(source) == [100 + n for n in range(12) if n % 4 in share]


def test_kafka_is_read_though_the_group_is_denied(mock, name):
    mock.publish(name, sales(8))
    mock.fail(FIND_COORDINATOR, GROUP_DENIED, 500)
    assert applied(mock.address(name)) == 8


def test_kafka_takes_the_new_group_protocol(kafka, name):
    kafka.publish(name, sales(8))
    assert applied(kafka.address(name) + "?group.protocol=consumer") == 8


def test_kafka_waits_for_a_leader_so_that_nothing_is_late(mock, name):
    mock.publish(name, [sale(n, time=MARCH + n) for n in range(400)])
    mock.call("partition_set_leader", name, 2, -1)
    runner = Runner(mock.address(name) + "?leader_wait=inf", window=Tumbling("1m", grace=0))
    with running(runner):
        wait_for(lambda: "partition 2; the rest wait" in str(runner.status().problems))
        assert runner.status().events.applied == 0
        mock.call("partition_set_leader", name, 2, 1)
        wait_for(lambda: runner.status().lag_messages == 0 and not runner.status().problems)
    assert (runner.miner.stats.applied, runner.miner.stats.rejected) == (400, 0)


@pytest.mark.parametrize("fault", ["no leader", "a silent leader"])
def test_kafka_goes_on_without_a_partition_and_says_so(name, fault, caplog, impatient):
    with closing(MockKafka(2)) as mock:
        mock.call("set_apiversion", FETCH, 0, 11)  # or the mock crashes for want of a leader
        mock.call("topic_create", name, 4, 1)
        for partition in range(4):
            mock.call("partition_set_leader", name, partition, 2 if partition == 2 else 1)
        mock.publish(name, sales(8))
        address = f"kafka://{mock.host.split(',')[0]}/{name}?leader_wait=0.2"
        with running(Runner(address)) as runner:
            wait_for(lambda: runner.status().window_baskets == 8)
            if fault == "no leader":
                mock.call("partition_set_leader", name, 2, -1)
            else:
                mock.call("broker_set_rtt", 2, 3000)
            wait_for(lambda: "partition 2; reading goes on" in str(runner.status().problems))
            mock.producer.produce(name, sale(8), partition=0)
            wait_for(lambda: runner.status().window_baskets == 9)
            mock.call("broker_set_rtt", 2, 0)
            mock.call("partition_set_leader", name, 2, 2)
            mock.producer.produce(name, sale(9), partition=2)
            wait_for(lambda: runner.status().window_baskets == 10 and not runner.status().problems)
    assert "may come too late" in caplog.text


@pytest.mark.parametrize("denied", ["describe", "read"])
def test_kafka_topic_that_is_denied_stops_the_run(mock, name, denied):
    mock.publish(name, sales(8))
    if denied == "describe":
        mock.call("topic_set_error", name, TOPIC_DENIED)
    else:
        mock.fail(FETCH, TOPIC_DENIED, 500)
    with pytest.raises(OptionError, match="authorization failed"):
        catch_up(mock.address(name))


def test_kafka_wrong_password_stops_the_run_but_a_broken_login_does_not(impatient):
    address = "kafka://me:hunter2@{}/t?security.protocol=SASL_PLAINTEXT&sasl.mechanism=PLAIN"
    with closing(LoginRefuser()) as server, pytest.raises(OptionError, match="Invalid username"):
        catch_up(address.format(server.host))
    with (
        closing(LoginRefuser(hangs_up=True)) as server,
        running(Runner(address.format(server.host))) as runner,
    ):
        wait_for(lambda: runner.status().problems)
