"""Use an installed ruletide: its commands, HTTP service and brokers. Run it in an empty folder.

It needs pytest, for the tests' brokers, and `tests` on the path.
"""

import json
import subprocess
import sys
import zoneinfo
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from service_kit import Kafka, Rabbit, Redis, sales

import ruletide
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner


def command(*words: object) -> str:
    program = Path(sys.executable).with_name("ruletide")
    return subprocess.check_output([program, *map(str, words)], text=True, timeout=300)


def folder(name: str) -> Path:
    Path(name).mkdir()
    return Path(name).resolve()


def check_commands() -> None:
    assert "recommend" in command("--help")
    assert "--min-support" in command("mine", "--help")
    rows = (f"{order},{item}\n" for order in range(9) for item in ("tea", "cake"))
    Path("sales.csv").write_text("Order,Item\n" + "".join(rows))
    assert "cake → tea" in command("mine", "sales.csv", "--rules")
    assert "cake → tea" in command("mine", "sales.csv", "--rules", "--workers", 2)
    command("mine", "sales.csv", "--output", "rules.html")
    assert "preactHooks" in Path("rules.html").read_text("utf-8")


def check_plot() -> None:
    assert ruletide.mine([["tea", "cake"]] * 9).plot().data


def check_time_zones() -> None:
    zoneinfo.reset_tzpath([])  # as on a system with no zones of its own
    assert ruletide.Tumbling("1d", timezone="Europe/Kyiv").zone.key == "Europe/Kyiv"


def check_http() -> None:
    feed = InMemoryRunner(ruletide.Miner())
    feed.miner.add_many([["tea", "cake"]] * 9)
    expected = {
        "/": "preactHooks",
        "/snapshot": '"antecedent":["cake"]',
        "/recommend?item=cake": '"item":"tea"',
        "/metrics": "# TYPE ruletide_",
        "/schema/openapi.json": "min_support",
    }
    with serve(feed, "127.0.0.1:0") as url:
        for path, text in expected.items():
            with closing(HTTPConnection(url.removeprefix("http://"), timeout=120)) as connection:
                connection.request("GET", path)
                assert text in connection.getresponse().read().decode(), path


def check_broker(broker: Redis | Rabbit | Kafka, is_sink_too: bool) -> None:
    name = type(broker).__name__
    with closing(broker):
        broker.publish("sales", sales(25))
        sinks = ["--sink", f"{name}.jsonl"]
        if is_sink_too:
            sinks += ["--sink", broker.address("rules")]
        source = broker.address("sales")
        command("run", source, "--window", 10, "--state", f"{name}-state", "--until-idle", *sinks)
        lines = Path(f"{name}.jsonl").read_text().splitlines()
        assert [len(json.loads(line)["rules"]) for line in lines] == [2, 2]
        assert not is_sink_too or len(broker.received("rules")) == 2


check_commands()
check_plot()
check_time_zones()
check_http()
check_broker(Redis(folder("redis")), is_sink_too=True)
check_broker(Rabbit(folder("rabbit")), is_sink_too=False)
check_broker(Kafka(), is_sink_too=True)
