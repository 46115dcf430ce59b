"""Redis Streams as a source."""

import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from service_kit import (
    MARCH,
    Redis,
    applied,
    catch_up,
    free_port,
    need,
    running,
    sale,
    sales,
    wait_for,
)

from ruletide import Gap, Runner, Tumbling

pytestmark = pytest.mark.usefixtures("here")


def test_redis_streams_are_merged_by_event_time(redis, name):
    for stream, ids in enumerate([range(0, 6001, 10), [n for n in range(6001) if n % 10], []]):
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
