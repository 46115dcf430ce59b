"""Findings through the service: its sinks, its state, a reload and a cluster."""

import json
import queue
from pathlib import Path

import pytest
from operation_kit import RULETIDE, Shelf, ask, column, logged, started
from planted_shop import as_json, events, messages, write_lines
from service_kit import client_library, lines_of, new_name, running, wait_for
from typer.testing import CliRunner

import ruletide
from ruletide import Runner, Tumbling
from ruletide.cli.app import app

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]
SIZE = 1500


def expected():
    """The findings of each whole window."""
    windows = (events()[start : start + SIZE] for start in (0, SIZE))
    found = [as_json(ruletide.mine(each, findings=True).findings) for each in windows]
    assert all(found)
    return found


def findings_in(bodies):
    assert not any(b"card" in body for body in bodies)
    return [json.loads(body)["findings"] for body in bodies]


@pytest.mark.parametrize("max_patterns", [None, 1], ids=["mined", "refused"])
def test_sinks_get_them(webhook, max_patterns):
    sinks = ["out.jsonl", "all/", "changes:changes.jsonl", webhook.url]
    options = {"findings": True, "max_patterns": max_patterns}
    Runner(messages()[: 2 * SIZE], sinks, window=Tumbling(SIZE), **options).run()
    folder = [path.read_bytes() for path in sorted(Path("all").glob("0*"))]
    for bodies in folder, webhook.received(), *(lines_of(path) for path in Path().glob("*.jsonl")):
        assert findings_in(bodies) == expected()
    assert all(column("out.jsonl", "error")) == bool(max_patterns)


def test_a_reload_turns_them_on_and_off():
    inbox, shelf = queue.Queue(), Shelf()
    with running(Runner(inbox, shelf, window=Tumbling(50))) as runner:
        for n_sent, findings in enumerate([None, 3, None], 1):
            runner.reload(findings=findings).result(60)
            for _ in range(50):
                inbox.put(b'["tea"]')
            wait_for(lambda n=n_sent: len(shelf.got) == n)
    assert ["findings" in each for each in shelf.got] == [False, True, False]


@pytest.mark.parametrize("server", ["redis", "kafka"])
def test_a_broker_gets_them(request, server, name):
    broker = request.getfixturevalue(server)
    Runner(messages()[: 2 * SIZE], broker.address(name), window=Tumbling(SIZE), findings=True).run()
    assert findings_in(broker.received(name)) == expected()


def test_unsent_findings_survive_a_kill(redis, webhook, name):
    redis.publish(name, messages()[: 2 * SIZE])
    command = [RULETIDE, "run", redis.address(name), "--window", str(SIZE), "--findings"]
    command += ["--sink", "out.jsonl", "--sink", f"changes:{webhook.url}", "--http", "0"]
    webhook.status = 503
    with started(*command):
        wait_for(lambda: len(lines_of(Path("out.jsonl"))) == 2)
    webhook.status = 200
    with started(*command) as process:
        url = logged(process, "Serving on").split()[-1]
        wait_for(lambda: len(webhook.posts) == 2)
        assert [ask(url, f"/snapshots/{n}")[1]["findings"] for n in (1, 2)] == expected()
    assert findings_in(webhook.received()) == expected()


def test_a_cluster_gives_one_processs_findings(redis):
    client_library("distributed", "dask")
    from ruletide.cluster.connection import connect

    names = new_name(), new_name()
    for part, name in enumerate(names):
        redis.publish(name, messages()[part::2])
    address = redis.address("&stream=".join(names))
    options = {"window": Tumbling("2d"), "findings": True, "until_idle": True}
    Runner(address, "one.jsonl", state=False, **options).run()
    words = ["mine", write_lines("sales.csv"), "--price", "Price", "--customer", "Customer"]
    with connect(2) as client:
        ruletide.ClusterRunner(address, "many.jsonl", cluster=client, **options).run()
        shared = CliRunner().invoke(app, [*words, "--cluster", client.scheduler.address])
    assert column("many.jsonl", "findings") == column("one.jsonl", "findings")
    assert column("one.jsonl", "findings")[0]
    assert shared.stdout == CliRunner().invoke(app, words).stdout
    assert "extra sales" in shared.stdout
