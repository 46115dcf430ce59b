"""Large snapshots are kept as arrays, and their JSON is never held whole."""

import hashlib
import json
import shutil
import socket
import sqlite3
import tracemalloc
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection, IncompleteRead
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from service_kit import lines_of, stored_json, wait_for
from sink_kit import sink_at

from ruletide import Miner, Runner, Tumbling
from ruletide.model.tuning import tuning
from ruletide.results.json_export import json_pieces
from ruletide.service.http import serve
from ruletide.service.outbox import Outbox
from ruletide.service.state_folder import ServiceState
from ruletide.state.database import StateDatabase

pytestmark = pytest.mark.usefixtures("here")
OPTIONS = {"window": Tumbling(420), "min_count": 5}


def sales_with_an_order_of(n_items):
    """Five equal orders among 420 sales, which make nearly `3 ** n_items` rules."""
    return [[f"item {n}" for n in range(n_items)]] * 5 + [[f"other {n}"] for n in range(415)]


def digest(pieces):
    whole = hashlib.sha256()
    for piece in pieces:
        whole.update(piece)
    return whole.hexdigest()


def blocks(file):
    return iter(lambda: file.read(1 << 20), b"")


@contextmanager
def get(url, path):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        connection.request("GET", path)
        yield connection.getresponse()


def fetch(url, path):
    with get(url, path) as answer:
        return json.load(answer)


@pytest.fixture
def small_records(monkeypatch):
    """SQLite's limit on a record, cut from 1,000 MB to less than one of a snapshot's arrays."""

    def connect(*arguments, connect=sqlite3.connect, **keywords):
        connection = connect(*arguments, **keywords)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2_000_000)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)


def test_one_is_stored_sent_served_and_restarted_from(small_records):
    options, heard = OPTIONS | {"state": "kept", "changes": True}, []
    runner = Runner(sales_with_an_order_of(12), "out/", **options)
    runner.subscribe(heard.append)
    runner.run()
    [snapshot] = heard
    assert len(snapshot.rules) == 3**12 - 2**13 + 1
    expected = digest(json_pieces(snapshot))
    with Path("out/00000001.json").open("rb") as file:
        assert digest(blocks(file)) == digest([*json_pieces(snapshot), b"\n"])
    with Runner([], "out/", **options) as runner, serve(runner, "0") as url:
        with get(url, "/snapshots/1") as answer:
            assert digest(blocks(answer)) == expected
        page = fetch(url, "/dashboard/rules/1")
        assert len(page["count"]) == 500_000
        assert "best 500,000 of 523,250 rules" in page["narrowed"][-1]
        [chart] = fetch(url, "/dashboard/history?left=item+1&right=item+10&right=item+2")["charts"]
        assert chart["counts"] == chart["totals"] == [snapshot.rules[0].count]


@pytest.mark.parametrize("address", ["out.jsonl", "out/", "-"])
def test_a_sink_on_this_machine_never_holds_the_json(address, monkeypatch):
    monkeypatch.setattr(tuning, "export_chunk_rows", 1000)
    miner, sink = Miner(**OPTIONS), sink_at(address)
    outbox = Outbox([sink], 0, 9)
    miner.subscribe(outbox.add)
    miner.add_many(sales_with_an_order_of(10))
    delivery = outbox.waiting[0].delivery(sink)
    size = sum(map(len, delivery.pieces()))
    with Path("stdout").open("w") as file:
        monkeypatch.setattr("sys.stdout", file)
        tracemalloc.start()
        sink.open()
        sink.send(delivery)
        last = digest(sink.open() or delivery.pieces())
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < size / 2
    assert last == digest([delivery.body])


def test_what_one_batch_closes_beyond_the_bound_waits_on_disk(monkeypatch):
    monkeypatch.setattr(tuning, "outbox_memory_bytes", 1_000_000)
    sink, sales = sink_at("out.jsonl"), sales_with_an_order_of(9)  # 0.7 MB of arrays
    miner, expected = Miner(**OPTIONS), []
    miner.subscribe(lambda snapshot: expected.append(digest(json_pieces(snapshot))))
    miner.add_many(sales * 12)
    for fed in sales * 12, []:  # and again after a restart
        miner, outbox = Miner(**OPTIONS), Outbox([sink], 100, 1000)
        miner.subscribe(outbox.add)
        tracemalloc.start()
        with closing(ServiceState("kept", miner, outbox, 0)) as state:
            miner.add_many(fed)
            state.checkpoint([])
        outbox.publish()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        entries = outbox.unsent(sink)
        assert held < sum(entry.size for entry in entries) / 3
        assert [digest(entry.delivery(sink).pieces()) for entry in entries] == expected
        assert outbox.is_full
        assert [each.sequence for each in outbox.history() if each.whole] == [11, 12]


def test_only_a_few_are_sent_at_once_and_a_client_that_leaves_makes_room(monkeypatch):
    monkeypatch.setattr(tuning, "max_unstreamed_bytes", 100_000)

    def status(path):
        with get(url, path) as answer:
            return answer.status

    runner = Runner(sales_with_an_order_of(11) * 2, **OPTIONS)
    runner.run()
    with serve(runner, "0") as url:
        with ExitStack() as clients:
            for _ in range(4):
                client = clients.enter_context(socket.socket())
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                client.connect(("127.0.0.1", urlsplit(url).port))
                client.sendall(b"GET /snapshots/1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
                assert client.recv(12) == b"HTTP/1.1 200"
            assert (status("/snapshots/2"), status("/snapshot?limit=1&rules=false")) == (503, 200)
        wait_for(lambda: status("/snapshots/2") == 200)


def test_a_client_that_stalls_is_cut_off_and_makes_room(monkeypatch):
    monkeypatch.setattr(tuning, "max_unstreamed_bytes", 100_000)
    monkeypatch.setattr(tuning, "download_timeout_s", 1)

    def body():
        with get(url, "/snapshots/1") as answer:
            return answer.status == 200 and answer.read()

    runner = Runner(sales_with_an_order_of(11), **OPTIONS)
    runner.run()
    with serve(runner, "0") as url, ExitStack() as clients:
        stalled = [clients.enter_context(get(url, "/snapshots/1")) for _ in range(4)]
        assert wait_for(body) == stored_json(runner, 1)
        with pytest.raises(IncompleteRead):
            stalled[0].read()


def test_the_json_of_format_1_is_still_sent_and_served():
    shutil.copytree(Path(__file__).with_name("format-1"), "kept")
    with StateDatabase("kept", write=False) as old:
        stored = [entry["whole"] for _, entry in old.get("snapshot", dict)]
    options = {"window": Tumbling(10), "state": "kept"}
    Runner([["tea", "cake"]] * 5, "out.jsonl", **options).run()
    sent = lines_of(Path("out.jsonl"))
    assert (sent[0], len(sent)) == (stored[1], 2)
    with Runner([], "out.jsonl", **options) as runner, serve(runner, "0") as url:
        for sequence, expected in enumerate([stored[0], *sent], 1):
            with get(url, f"/snapshots/{sequence}") as answer:
                assert answer.read() == expected
        history = fetch(url, "/dashboard/history?left=tea&right=cake")
        assert history["charts"][0]["counts"] == [10] * 3
    Runner([["jam"]] * 20, "out.jsonl", history=1, **options).run()
    with StateDatabase("kept", write=False) as new:
        assert not list(new.get("snapshot", dict))
