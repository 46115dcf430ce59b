"""Redis Streams as a source."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from service_kit import (
    MARCH,
    Redis,
    applied,
    catch_up,
    free_port,
    need,
    new_name,
    running,
    sale,
    sales,
    wait_for,
)
from sink_kit import raises_with_flags

from ruletide import Gap, OptionError, Runner, Tumbling
from ruletide.builtin.sources.redis import RedisSource
from ruletide.hooks.address import Address

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


def test_redis_streams_are_merged_by_event_time(redis, name):
    for stream, ids in enumerate([range(0, 6500, 10), [n for n in range(6500) if n % 10], []]):
        redis.publish(f"{name}{stream}", [sale(n, time=MARCH + n) for n in ids])
    address = f"{redis.address(name)}0&stream={name}1&stream={name}2"
    runner = catch_up(address, window=Tumbling("10m", grace=0))
    assert [each.n_baskets for each in runner.history()] == [600] * 10
    assert runner.miner.stats.rejected == 0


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
    assert applied(address) == 20
    redis.publish(name, sales(10, 30))
    redis.client.xtrim(name, 10, approximate=False)
    assert applied(address) == 30
    redis.publish(name, sales(10, 40))
    redis.client.xtrim(name, 9, approximate=False)
    with raises_with_flags(Gap, match=r"lost 1 .*--skip-gaps"):
        catch_up(address)
    assert applied(address, skip_gaps=True) == applied(address) == 39


def test_redis_stream_deleted(redis, name):
    assert applied(redis.address(name)) == 0
    redis.publish(name, sales(10))
    assert applied(redis.address(name)) == 10
    redis.client.delete(name)
    redis.publish(name, sales(3, 10))
    with pytest.raises(Gap, match="not the stream that was last read"):
        catch_up(redis.address(name))
    assert applied(redis.address(name), skip_gaps=True) == 13


def test_redis_password_reaches_only_redis(tmp_path_factory, monkeypatch, caplog):
    with closing(Redis(tmp_path_factory.mktemp("locked"), "hunter/2@")) as redis:
        redis.publish("in", sales(10))
        source, sink = (redis.address(n).replace("//", "//:${SECRET}@") for n in ("in", "out"))
        monkeypatch.setenv("SECRET", "hunter3")
        with pytest.raises(OptionError, match="AuthenticationError") as refusal:
            catch_up(source)
        monkeypatch.setenv("SECRET", "hunter/2@")
        assert applied(source, sinks=sink + "&maxlen=2", window=Tumbling(2)) == 10
        assert [json.loads(body)["sequence"] for body in redis.received("out")] == [4, 5]
    saved = b"".join(path.read_bytes() for path in Path("ruletide-state").iterdir())
    assert b"hunter" not in saved + (str(refusal.value) + caplog.text).encode()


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
        with pytest.raises(OptionError, match="CERTIFICATE_VERIFY_FAILED"):
            catch_up(address)
        with pytest.raises(OptionError, match="No such file"):
            catch_up(address + "&ssl_ca_certs=missing")
        assert applied(address + "&ssl_ca_certs=cert") == 3


@pytest.fixture
def other(tmp_path_factory):
    arguments = ["--repl-diskless-sync-delay", "0"]
    with closing(Redis(tmp_path_factory.mktemp("other"), arguments=arguments)) as server:
        yield server


def number(client, name, messages, first=1):
    """Add them under the producer's own ids."""
    commands = client.pipeline()
    for id, message in enumerate(messages, first):
        commands.xadd(name, {"data": message}, f"{id}-0")
    commands.execute()


def ids_in(redis, name):
    return [id for id, _ in redis.client.xrange(name)]


@pytest.mark.parametrize("n_trimmed", [0, 40, 99])
def test_redis_stream_made_again_and_grown_past_the_position(redis, name, n_trimmed):
    number(redis.client, name, sales(100))
    assert applied(redis.address(name)) == 100
    redis.client.delete(name)
    number(redis.client, name, sales(150, 100))
    redis.client.xtrim(name, 150 - n_trimmed, approximate=False)
    with raises_with_flags(Gap, match=r"not the stream that was last read.*--skip-gaps"):
        catch_up(redis.address(name))
    assert applied(redis.address(name), skip_gaps=True) == 250 - n_trimmed


def test_redis_stream_made_again_with_an_equal_basket_at_the_position(redis, name):
    number(redis.client, name, [b'["tea"]', b'["jam"]', b'["bun"]'])
    assert applied(redis.address(name)) == 3
    redis.client.delete(name)
    number(redis.client, name, [b'["jam"]', b'["tea"]', b'["bun"]', b'["tea"]'])
    with pytest.raises(Gap):
        catch_up(redis.address(name))
    assert applied(redis.address(name), skip_gaps=True) == 7


def test_redis_stream_replaced_while_running(redis, name):
    number(redis.client, name, sales(100))
    number(redis.client, name + "new", sales(150, 100))
    with running(Runner(redis.address(name), skip_gaps=True)) as runner:
        wait_for(lambda: runner.status().events.applied == 100)
        redis.client.rename(name + "new", name)
        wait_for(lambda: runner.status().events.applied == 250)


@pytest.mark.parametrize("is_older", [True, False])
def test_the_same_name_on_another_redis(redis, other, name, is_older):
    other.publish(name, sales(1000, 100) if is_older else [])
    time.sleep(0.002)  # or the two servers could give out the same ids
    redis.publish(name, sales(100))
    time.sleep(0.002)
    other.publish(name, sales(10, 1100) if is_older else sales(1010, 100))
    assert applied(redis.address(name)) == 100
    with pytest.raises(Gap, match="another server or database"):
        catch_up(other.address(name))
    assert applied(other.address(name), skip_gaps=True) == 1110


def test_the_same_name_in_another_database(redis, name):
    number(redis.client, name, sales(30, 100))
    redis.client.move(name, 1)
    number(redis.client, name, sales(10))
    assert applied(redis.address(name)) == 10
    with pytest.raises(Gap, match="another server or database"):
        catch_up(redis.address(name).replace("/0?", "/1?"))


@pytest.mark.parametrize("n_kept", [1000, 53, 50])
def test_redis_replica_restart_and_restore_are_the_same_stream(redis, other, name, n_kept):
    other.publish(name, sales(100))
    assert applied(other.address(name)) == 100
    other.publish(name, sales(50, 100))
    other.client.xtrim(name, n_kept, approximate=False)
    other.restart()
    shutil.copytree("ruletide-state", "restored")
    redis.client.restore(name, 0, other.client.dump(name))
    assert applied(redis.address(name), state="restored") == 150
    # A replica that is writing its first append-only file ignores SIGTERM.
    with closing(Redis(Path.cwd(), arguments=["--appendonly", "no"])) as replica:
        replica.client.replicaof("127.0.0.1", other.port)
        wait_for(lambda: replica.client.info()["master_link_status"] == "up")
        replica.client.replicaof("NO", "ONE")
        replica.publish(name, sales(10, 150))
        assert applied(replica.address(name)) == 160


def test_redis_stream_copied_entry_by_entry(redis, other, name):
    redis.publish(name, sales(1000))
    assert applied(redis.address(name)) == 1000
    redis.publish(name, sales(200, 1000))
    for id, fields in redis.client.xrange(name)[990:]:
        other.client.xadd(name, fields, id)
    assert applied(other.address(name)) == 1200


def test_redis_rolled_back_and_grown_again(redis, name):
    redis.publish(name, sales(100))
    backup = redis.client.dump(name)
    redis.publish(name, sales(20, 100))
    assert applied(redis.address(name)) == 120
    redis.client.restore(name, 0, backup, replace=True)
    redis.publish(name, sales(50, 120))
    with pytest.raises(Gap, match="rolled back"):
        catch_up(redis.address(name))
    assert applied(redis.address(name), skip_gaps=True) == 170


def test_redis_numbers_given_out_again_after_a_rollback_are_read(redis, name):
    number(redis.client, name, sales(100))
    backup = redis.client.dump(name)
    number(redis.client, name, sales(20, 100), first=101)
    assert applied(redis.address(name)) == 120
    redis.client.restore(name, 0, backup, replace=True)
    number(redis.client, name, sales(50, 120), first=101)
    with pytest.raises(Gap, match="rolled back"):
        catch_up(redis.address(name))
    assert catch_up(redis.address(name), skip_gaps=True).miner.stats.applied == 170


@pytest.mark.parametrize("n_unread", [60, 1000])
def test_redis_xdel_is_a_gap_only_ahead_of_us(redis, name, n_unread):
    redis.publish(name, sales(110))
    redis.client.xdel(name, *ids_in(redis, name)[90:100])
    assert applied(redis.address(name)) == 100
    redis.client.xdel(name, *ids_in(redis, name)[50:])
    redis.publish(name, sales(10, 110))
    assert applied(redis.address(name)) == 110
    redis.publish(name, sales(n_unread, 120))
    redis.client.xdel(name, *ids_in(redis, name)[-55:-5])
    with pytest.raises(Gap, match=r"lost (50 )?entries to XDEL before"):
        catch_up(redis.address(name))
    assert applied(redis.address(name), skip_gaps=True) == 60 + n_unread


def test_redis_positions_of_format_1(redis, name):
    """A shard's state holds the same positions, for its share of the streams."""
    redis.publish(name, sales(100))
    ids = ids_in(redis, name)
    for mark, n_unread in [([b"0-0", None], 100), ([b"0-0", 0], 100), ([ids[39], 40], 60)]:
        source = RedisSource(Address(redis.address(f"{name}&stream={name}2")))
        source.assigned_parts = [name]
        with closing(source):
            source.open(source.load_position({f"Redis stream {name!r}": mark}))
            assert source.read(1000, 0).messages == sales(n_unread, 100 - n_unread)
    with closing(source):
        source.open({name: [ids[39].partition(b"-")[0] + b"-999", 40]})
        with pytest.raises(Gap):
            source.read(1000, 0)


STEPS = st.tuples(st.sampled_from(["add", "read", "read", "trim", "xdel"]), st.integers(1, 30))


@settings(max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, max_size=25))
def test_redis_gives_each_entry_once_and_a_gap_only_for_a_loss(redis, steps):
    name, n_added, kept, read, lost, gaps = new_name(), 0, [], [], set(), []
    source, position = RedisSource(Address(redis.address(name))), None

    def read_some(limit):
        nonlocal position
        source.open(msgspec.msgpack.decode(msgspec.msgpack.encode(position)))
        try:
            batch = source.read(limit, 0)
        except Gap as gap:
            assert lost
            gaps.append(str(gap))
            position = gap.position
            return read_some(limit)
        position = batch.position or position
        read.extend(map(int, batch.messages))
        return batch

    with closing(source):
        read_some(1)
        for step, n in steps:
            gone = {"trim": kept[:n], "xdel": kept[n - 1 : n + 1]}.get(step, [])
            lost |= {*gone} - {*read}
            kept = [id for id in kept if id not in gone]
            if step == "add":
                kept += range(n_added + 1, n_added + n + 1)
                number(redis.client, name, kept[-n:], first=n_added + 1)
                n_added += n
            elif step == "read":
                read_some(n)
            elif step == "trim":
                redis.client.xtrim(name, len(kept), approximate=False)
            elif gone:
                redis.client.xdel(name, *(f"{id}-0" for id in gone))
        while not read_some(7).drained:
            pass
    assert read == [id for id in range(1, n_added + 1) if id not in lost]
    assert bool(gaps) == bool(lost)
    assert all("before they were read" in gap for gap in gaps)


@pytest.mark.parametrize("option", ["protocol=3", "decode_responses=true"])
def test_redis_options_that_change_the_replies(redis, name, option):
    redis.publish(name, sales(10))
    assert applied(f"{redis.address(name)}&{option}") == 10
    redis.publish(name, sales(10, 10))
    assert applied(f"{redis.address(name)}&{option}") == 20


def test_redis_at_maxmemory(other, name):
    other.publish(name, sales(100))
    other.client.config_set("maxmemory", 1)
    assert applied(other.address(name)) == 100


def test_redis_acl_needs_only_xread_and_xinfo(other, name):
    other.publish(name, sales(10))
    other.client.execute_command("ACL", "SETUSER", "till", "on", ">pw", f"~{name}", "+xread")
    address = other.address(name).replace("//", "//till:pw@")
    with pytest.raises(OptionError, match=r"NoPermissionError.*xinfo"):
        catch_up(address)
    other.client.execute_command("ACL", "SETUSER", "till", "+xinfo")
    assert applied(address) == 10


def test_redis_key_that_is_no_stream(redis, name):
    redis.client.set(name, "text")
    with pytest.raises(OptionError, match="WRONGTYPE"):
        catch_up(redis.address(name))


def test_redis_replica_without_its_master_is_waited_for(other, name):
    other.publish(name, sales(10))
    other.client.config_set("replica-serve-stale-data", "no")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        other.client.replicaof(*silent.getsockname())
        with running(Runner(other.address(name))) as runner:
            assert "MasterDown" in wait_for(lambda: runner.status().problems)[0]
            other.client.replicaof("NO", "ONE")
            wait_for(lambda: runner.status().events.applied == 10)


def test_redis_cluster(tmp_path_factory):
    """The first node has the slots of `{b}`, and the second those of `a`."""
    with ExitStack() as servers:
        nodes, buses = [], [free_port(), free_port()]
        for bus, slots in zip(buses, [(0, 8191), (8192, 16383)], strict=True):
            arguments = ["--cluster-enabled", "yes", "--cluster-port", str(bus)]
            node = Redis(tmp_path_factory.mktemp("node"), arguments=arguments)
            nodes.append(servers.enter_context(closing(node)))
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
        first, second = nodes
        first.client.execute_command("CLUSTER", "MEET", "127.0.0.1", second.port, buses[1])
        assert applied(first.address("{b}1&stream={b}2")) == 0  # it waits out CLUSTERDOWN
        first.publish("{b}1", sales(10))
        first.publish("{b}2", sales(10, 10))
        assert applied(first.address("{b}1&stream={b}2")) == 20
        with pytest.raises(OptionError, match="share a hash tag"):
            catch_up(first.address("a&stream=b"), state=False)
        with pytest.raises(OptionError, match=f"keeps it on 127.0.0.1:{second.port}"):
            catch_up(first.address("a"), state=False)
