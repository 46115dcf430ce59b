"""Files on a cluster of two real processes, against one process."""

import importlib.metadata
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from unittest.mock import MagicMock, patch

import distributed
import psutil
import pytest
from typer.testing import CliRunner

import ruletide
from ruletide.cli.app import app
from ruletide.cluster import connection
from ruletide.model.tuning import tuning
from ruletide.simulate import Cafe

pytestmark = pytest.mark.slow

PLUGIN = """
import os, ruletide
from ruletide.builtin.algorithms.fpgrowth import FPGrowth

class Mine:
    name = "mine"

    def mine(self, view, task):
        if task.min_count == 1:
            raise RuntimeError(f"in {os.getpid()}")
        return FPGrowth().mine(view, task)

@ruletide.metric
def sales_of_latte(r):
    return r.count_many([["Latte"]])[0]

@ruletide.hookimpl
def ruletide_algorithms():
    return [Mine()]

@ruletide.hookimpl
def ruletide_metrics():
    return [sales_of_latte]
"""


@pytest.fixture(scope="module")
def client():
    with connection.connect(2) as client:
        yield client


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Two files, with every basket's rows in both. Workers have another current folder."""
    monkeypatch.chdir(tmp_path)
    baskets = enumerate(Cafe().baskets(2000))
    rows = [f'{n},"{item}",{n % 3}\n' for n, basket in baskets for item in basket]
    for start, name in enumerate(["a.csv", "b.csv"]):
        (tmp_path / name).write_text("Order,Item,Till\n" + "".join(rows[start::2]))
    return ["a.csv", "b.csv"]


def mine(*words, code=0):
    result = CliRunner().invoke(app, ["mine", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result.stdout, result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--min-support 0.005 --metric adjusted_lift --exclude nothing",
        "--tag Till --by till --top-k 20 --itemsets closed",
        "--min-support 0.9",
        "--plugin plugin.py --algorithm mine --metric sales_of_latte",
    ],
)
def test_the_command_says_what_one_process_does(client, files, tmp_path, flags):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    words = [*files, "--format", "json", *flags.split()]
    assert mine(*words, "--cluster", client.scheduler.address) == mine(*words)


def test_very_skewed_shares(client, tmp_path, monkeypatch):
    """Rows with no id are dealt out in turn, so one worker gets only the long baskets."""
    short = (" ".join(map(str, {n % 7, n % 11, n % 40})) for n in range(400))
    long = [" ".join(map(str, range(40)))] * 4 + [""] * 396
    file = tmp_path / "skewed.dat"
    file.write_text("".join(f"{a}\n{b}\n" for a, b in zip(short, long, strict=True)))
    query = {"min_count": 8, "min_confidence": 0.2, "max_patterns": 10_000}
    pools, make_pool = [], connection.DaskActorPool
    monkeypatch.setattr(
        connection, "DaskActorPool", lambda *args: pools.append(make_pool(*args)) or pools[-1]
    )
    with ruletide.ClusterTable(file, client) as table:
        assert [share.n for share in pools[0].call("open")] == [400, 4]
        assert table.snapshot(**query) == ruletide.mine(ruletide.read(file), **query)


def test_a_plugin_fails_by_name_on_a_worker(client, files, tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    with (
        ruletide.ClusterTable(files, client, plugins="plugin.py") as table,
        pytest.raises(ruletide.PluginError, match=r"'mine' of the plugin 'plugin\.py'") as raised,
    ):
        table.snapshot(algorithm="mine", min_count=1)
    assert int(str(raised.value).split()[-1]) in client.run(os.getpid).values()


def test_every_listener_is_on_loopback(client):
    workers = map(psutil.Process, client.run(os.getpid).values())
    sockets = [each for p in (psutil.Process(), *workers) for each in p.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_a_worker_with_another_version_or_none_is_named(client, files):
    here = os.getpid()

    def other(name):
        return "0.0" if os.getpid() != here else importlib.metadata.version(name)

    def none(name):
        return importlib.metadata.version(name if os.getpid() == here else "not-" + name)

    for version, has in (other, r"ruletide 0\.0"), (none, "no ruletide"):
        with (
            patch.object(connection, "version", version),
            pytest.raises(ruletide.ClusterError, match=rf"at tcp://127\.0\.0\.1:\d+ has {has};"),
        ):
            ruletide.ClusterTable(files, client)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("- --workers 2", "standard input"),
        ("a.csv --workers 2 --window 100", "--window"),
        ("a.csv --workers 2 --cluster tcp://127.0.0.1:1", "not both"),
        ("a.csv --workers 0", "1 or more"),
        ("a.csv --cluster 127.0.0.1", "tcp://HOST:PORT"),
        ("a.csv --cluster htp://127.0.0.1:1", "tcp://HOST:PORT"),
    ],
)
def test_what_a_cluster_refuses(files, words, cause):
    assert cause in mine(*words.split(), code=2)[1]


@pytest.mark.parametrize("peer", ["silent", "worker", "tls"])
def test_what_is_no_scheduler_is_named_and_leaves_no_client(client, files, monkeypatch, peer):
    monkeypatch.setattr(tuning, "cluster_connect_timeout_s", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = {
            "silent": f"tcp://127.0.0.1:{silent.getsockname()[1]}",
            "worker": min(client.nthreads()),
            "tls": client.scheduler.address.replace("tcp", "tls"),  # with no certificates
        }[peer]
        with pytest.raises(ruletide.ClusterError, match=f"no Dask scheduler answers at {address}"):
            ruletide.ClusterTable(files, address)
    assert "connecting" not in {each.status for each in distributed.Client._instances}


def test_ctrl_c_waits_until_the_cluster_can_be_closed(files, monkeypatch):
    cluster = MagicMock()

    def start(**_):
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        return cluster

    monkeypatch.setattr(distributed, "LocalCluster", start)
    with pytest.raises(KeyboardInterrupt):
        ruletide.ClusterTable(files, 2)
    cluster.__exit__.assert_called_once()


def test_workers_are_born_deaf_to_ctrl_c(client):
    masks = client.run(signal.pthread_sigmask, signal.SIG_BLOCK, [])
    assert [signal.SIGINT in mask for mask in masks.values()] == [True, True]
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_workers_keep_their_scratch_files_in_the_folder_that_we_remove(client):
    (folder,) = set(client.run(tempfile.gettempdir).values())
    assert Path(folder).name.startswith("ruletide-")


READING = """
import contextlib, duckdb, threading
begun = threading.Event()

def read():
    with duckdb.connect() as db:
        while True:  # DuckDB interrupts a query at exit, and a real reader catches that too
            with contextlib.suppress(duckdb.Error):
                db.execute("SELECT sum(hash(range)) FROM range(10000)")
            begun.set()

threading.Thread(target=read, daemon=True).start()
begun.wait()
"""


def test_a_worker_that_is_stopped_while_it_reads_ends_quietly(tmp_path):
    script = connection.WORKER_PRELOAD.format(folder=str(tmp_path)) + READING
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_workers_that_fail_to_start_point_to_the_main_guard(files, monkeypatch):
    monkeypatch.setattr(distributed, "LocalCluster", MagicMock(side_effect=RuntimeError("Nanny")))
    with pytest.raises(ruletide.ClusterError, match="__name__"):
        ruletide.ClusterTable(files, 2)


def test_a_missing_extra_gives_the_command(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, connection.__name__)
    assert "pip install distributed" in mine(*files, "--workers", 2, code=2)[1]


def test_a_worker_that_is_killed_in_a_query_changes_nothing(client, files):
    victims = list(client.run(os.getpid).values())[:1]

    def kill(share):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with ruletide.ClusterTable(files, client) as table:
        snapshot = table.snapshot(min_support=0.005, progress=kill)
    assert not victims
    assert snapshot == ruletide.mine(ruletide.read(files), min_support=0.005)
