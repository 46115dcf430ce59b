"""A customer's id appears in nothing that a run logs, sends, serves or lists."""

import json
import logging
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from service_kit import MARCH, running, wait_for
from typer.testing import CliRunner

from ruletide import ClusterRunner, Fields, InputError, Runner, Tumbling
from ruletide.cli.app import app
from ruletide.service.http import serve

pytestmark = pytest.mark.usefixtures("here")

CARD = "card-4929"
FIELDS = Fields(basket="no", item="lines.sku", time="at", customer="card")
PAGES = "/", "/stats", "/metrics", "/snapshot", "/snapshots", "/snapshots/1"
PAGES += tuple(f"/dashboard/{path}" for path in ("outline", "rules/now", "findings/now", "news"))


def sale(no, **changed):
    lines = [{"sku": "tea"}, {"sku": "bun"}]
    return json.dumps({"no": no, "at": MARCH + 60 * no, "lines": lines, "card": CARD} | changed)


BAD = [
    sale(99, lines=[{"sku": "jam"}]),
    sale(-500),
    sale(200, at="soon"),
    sale(201, card={"number": CARD}),
    sale(202, card=[CARD, CARD]),
    sale(203, lines=[{"sku": {"card": CARD}}]),
    sale(204, op="void"),
    sale(205)[:-1],
    sale(206, at={"card": CARD}),
]


def test_in_one_process(caplog):
    caplog.set_level(logging.INFO, "ruletide")
    rows = (f"{no},2026-02-28 23:5{no},tea,{CARD}" for no in range(5))
    Path("past.csv").write_text("\n".join(["Order,Date,Item,Card", *rows]))
    Path("live.jsonl").write_text("\n".join([*map(sale, range(100)), *BAD * 20, sale(300)[:-1]]))
    options = {"fields": FIELDS, "window": Tumbling("1h"), "metrics": ["customers"], "min_count": 1}
    runner = Runner("live.jsonl", "out.jsonl", follow=True, backfill="past.csv", **options)
    with serve(runner, "0") as url, running(runner):
        wait_for(lambda: runner.status().events.handled >= 105 + 20 * len(BAD))
        assert wait_for(lambda: runner.status().problems)
        opener = build_opener(ProxyHandler({}))
        shown = [opener.open(url + page).read().decode() for page in PAGES]
    assert "half-written" in caplog.text
    assert "rejected a message as conflict" in caplog.text
    assert CARD not in "".join([*shown, caplog.text, Path("out.jsonl").read_text()])


def listed(words):
    return CliRunner().invoke(app, f"rejected {words}", catch_exceptions=False)


@pytest.mark.parametrize("field", ["card", "customer"])
def test_rejections_are_listed_without_ids_and_exported_whole(field):
    first = json.dumps({"card": CARD, "no": 207, "at": "soon"})  # within a table's excerpt
    sales, bad = (
        [*map(sale, range(100))],
        [*BAD, first, sale(208, at={"card": CARD, "": "x" * 2000})],
    )
    sales, bad = ([each.replace('"card"', f'"{field}"') for each in some] for some in (sales, bad))
    named = {"customer": field} if field == "card" else {}
    fields = Fields(basket="no", item="lines.sku", time="at", **named)
    Runner(sales + bad, fields=fields, window=Tumbling("1h"), state="state").run()
    Runner(["{"], window=Tumbling("1h"), state="state").run()  # a later run may not name them

    for words in "state", "state --format json":
        assert "4929" not in listed(words).output
        assert "conflict" in listed(words).stdout
        assert "--show-customers" in listed(words).stderr
    whole = listed("state --format json --show-customers").stdout.splitlines()
    exported = listed("state --format raw").stdout.splitlines()
    assert exported == [json.loads(line)["raw"] for line in whole]
    assert {BAD[0].replace('"card"', f'"{field}"'), *bad[-2:]} <= set(exported)


@pytest.mark.parametrize("n_messages", [3, 100])
def test_when_the_mapping_is_wrong(n_messages, caplog):
    Path("live.jsonl").write_text("\n".join(map(sale, range(n_messages))))
    with pytest.raises(InputError) as error:
        Runner("live.jsonl", fields=Fields(item="sku", customer="card")).run()
    assert CARD not in str(error.value) + caplog.text


@pytest.mark.slow
def test_on_a_cluster(redis, name, caplog, capfd):
    redis.publish(f"{name}0", [*map(sale, range(100)), *BAD])
    address = f"{redis.address(name)}0&stream={name}1"
    options = {"fields": FIELDS, "window": Tumbling("1h"), "until_idle": True}
    runner = ClusterRunner(address, "out.jsonl", cluster=1, **options)
    runner.run()
    assert "rejected a message as conflict" in caplog.text
    shown = [caplog.text, *capfd.readouterr(), repr(runner.status()), Path("out.jsonl").read_text()]
    assert CARD not in "".join([*shown, listed("ruletide-state --format json").output])
