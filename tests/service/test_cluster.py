"""`ruletide run` over real Dask workers, on Redis and Kafka, with its processes killed."""

import gc
import json
import os
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import pytest
from service_kit import (
    Redis,
    client_library,
    lines_of,
    new_name,
    running,
    untidy_day,
    wait_for,
)

import ruletide
from ruletide import Runner, Sliding
from ruletide.service.http import serve
from ruletide.state.database import InUse, StateDatabase

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]
DAY = untidy_day(3000)
OPTIONS = {"window": Sliding("10m", "200s"), "min_count": 3, "changes": True, "fdr": 1}
OPTIONS["loose_items"] = True  # as with flags: after a change of options there are no changes
FLAGS = ["--window", "10m", "--every", "200s", "--min-count", "3", "--changes", "--fdr", "1"]
# An algorithm whose worker dies in it, once for each time that the trap is set.
TRAP = """
import os, signal, ruletide
from ruletide.builtin.algorithms.incremental import Incremental

class Trapped(Incremental):
    name = "trapped"

    def mine(self, view, task):
        try:
            os.remove({trap!r})
        except FileNotFoundError:
            return super().mine(view, task)
        os.kill(os.getpid(), signal.SIGKILL)

@ruletide.hookimpl
def ruletide_algorithms():
    return [Trapped()]
"""
# A coordinator that dies with a snapshot mined, and not saved.
DEATH = """
import os, signal, ruletide

@ruletide.hookimpl
def ruletide_snapshot(snapshot):
    if snapshot.sequence == {sequence}:
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def client():
    client_library("distributed", "dask")
    from ruletide.cluster.connection import connect

    with connect(2) as client:
        yield client


def part_of(message, shares):
    """By its id: `shares` has each part's number as often as its share."""
    return shares[int(re.search(rb"\d+", message)[0]) % len(shares)]


def publish(broker, name, messages, shares):
    """To four parts. Returns their address."""
    if isinstance(broker, Redis):
        together = broker.client.pipeline()
        for message in messages:
            together.xadd(f"{name}{part_of(message, shares)}", {"data": message})
        together.execute()
        return broker.address("&stream=".join(f"{name}{part}" for part in range(4)))
    broker.partitions(name)
    for message in messages:
        broker.producer.produce(name, message, partition=part_of(message, shares))
    assert not broker.producer.flush(60)
    return broker.address(name)


def alone(address):
    runner = Runner(address, "alone.jsonl", state=False, until_idle=True, **OPTIONS)
    runner.run()
    assert len(lines_of(Path("alone.jsonl"))) > 10
    return runner


def is_unlocked(folder):
    with suppress(InUse), StateDatabase(folder, write=True):
        return True
    return False


def command(address, *more):
    return [sys.executable, "-m", "ruletide", "run", address, *FLAGS, "--sink", "out.jsonl", *more]


@pytest.mark.parametrize(
    ("server", "shares", "shards"),
    [
        ("redis", [0, 1, 2, 3], None),
        ("redis", [0] * 98 + [1, 2], 4),
        ("kafka", [0, 1, 2, 3], None),
        ("kafka", [3] * 99 + [1], 3),
    ],
    ids=["redis-even", "redis-skewed", "kafka-even", "kafka-skewed"],
)
def test_two_workers_give_one_processs_snapshots(client, request, server, shares, shards):
    address = publish(request.getfixturevalue(server), new_name(), DAY, shares)
    one = alone(address)
    many = ruletide.ClusterRunner(
        address, "out.jsonl", cluster=client, shards=shards, until_idle=True, **OPTIONS
    )
    gc.disable()  # or that might let go of the shards, where closing had not
    try:
        many.run()
        wait_for(lambda: is_unlocked("ruletide-state/shard-0"), 20)
    finally:
        gc.enable()
    assert lines_of(Path("out.jsonl")) == lines_of(Path("alone.jsonl"))
    assert many.status().events == one.status().events


def test_workers_are_killed_between_boundaries_and_during_one(client, redis, here, caplog):
    name, shares, trap = new_name(), [0, 1, 2, 3], here / "trap"
    Path("trap.py").write_text(TRAP.format(trap=str(trap)))
    address = publish(redis, name, DAY[:1100], shares)
    plugin = {"plugins": ["trap.py"], "algorithm": "trapped"}
    runner = ruletide.ClusterRunner(address, "out.jsonl", cluster=client, **plugin, **OPTIONS)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def has_read(n):
        events = runner.status().events
        return events.applied + events.duplicates + events.rejected == n

    with serve(runner, "127.0.0.1:0") as url, running(runner):

        def get(path):
            with direct.open(url.rstrip("/") + path) as answer:
                return answer.read()

        wait_for(lambda: has_read(1100))
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        publish(redis, name, DAY[1100:2000], shares)
        wait_for(lambda: has_read(2000))
        trap.touch()
        publish(redis, name, DAY[2000:], shares)
        wait_for(lambda: has_read(len(DAY)) and not runner.status().problems)
        assert not trap.exists()
        assert caplog.text.count("lost the worker") >= 2

        one = alone(address)
        now = ruletide.Snapshot.from_json(get("/snapshot?given=a&min_confidence=0.2"))
        assert now.to_json() == one.miner.snapshot(given=["a"], min_confidence=0.2).to_json()
        assert json.loads(get("/stats"))["window_baskets"] == one.status().window_baskets
        assert json.loads(get("/healthz"))["healthy"]
        assert f"applied_total {one.miner.stats.applied}".encode() in get("/metrics")
        assert json.loads(get("/dashboard/rules/now"))["coverage"]
        offers = json.loads(get("/recommend?item=a"))
        assert (offers["sequence"], offers["using"]) == (one.miner.stats.boundaries, "rules")
    assert lines_of(Path("out.jsonl")) == lines_of(Path("alone.jsonl"))


def test_the_coordinator_is_killed_with_its_own_cluster_and_with_anothers(client, tmp_path_factory):
    with closing(Redis(tmp_path_factory.mktemp("locked"), "hunter2")) as redis:
        address = publish(redis, "sales", DAY, [0, 1, 2, 3]).replace("//", "//:hunter2@")
        alone(address)
        Path("ruletide.toml").write_text('workers = 1\nshards = 2\nplugin = "death.py"')
        outside = "--cluster", client.scheduler.address, "--plugin", "death.py"
        for sequence, more in (4, ("--config", "ruletide.toml")), (9, outside):
            Path("death.py").write_text(DEATH.format(sequence=sequence))
            # Its output ends only once the workers that it started have gone too.
            done = subprocess.run(command(address, *more), capture_output=True, timeout=90)
            assert done.returncode == -signal.SIGKILL, done.stderr
            assert b"hunter2" not in done.stderr
            assert len(lines_of(Path("out.jsonl"))) < sequence
        wait_for(lambda: redis.client.info("clients")["connected_clients"] == 1)
        last = {"cluster": client, "until_idle": True}
        ruletide.ClusterRunner(address, "out.jsonl", **last, **OPTIONS).run()
    assert lines_of(Path("out.jsonl")) == lines_of(Path("alone.jsonl"))
    saved = [path.read_bytes() for path in Path("ruletide-state").rglob("*") if path.is_file()]
    assert b"hunter2" not in b"".join(saved) + repr(client.get_worker_logs()).encode()

    Path("ruletide-state/shard-1").rename("aside")
    with pytest.raises(ruletide.RuletideError, match=r"no worker has .*shard-1"):
        ruletide.ClusterRunner(address, cluster=client, **OPTIONS).run()
