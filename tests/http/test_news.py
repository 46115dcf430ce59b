"""News and comparisons over HTTP, and through `ruletide compare`."""

import json

from seasonal_shop import SIZE, baskets, stores
from typer.testing import CliRunner

from ruletide import Miner, Tumbling
from ruletide.cli.app import app


def test_the_latest_stories_come_first(start):
    tagged = [[*basket, f"store={store}"] for basket in baskets() for store in "ab"]
    shop = start(Miner(window=Tumbling(2 * SIZE), changes=True, by="store"), tagged, keep=8)

    def told(parameters=""):
        stories = shop.get(f"/news?{parameters}").json["news"]
        return [(each["sequence"], each["group"], each["kind"]) for each in stories]

    assert told() == [(4, "a", "ended"), (4, "b", "ended"), (3, "a", "rose"), (3, "b", "rose")]
    assert told("group=b") == told()[1::2]
    assert told("after=3") == told("limit=2") == told()[:2]
    body = shop.get("/news?limit=3").json
    assert (body["total"], body["oldest"], body["sequence"]) == (4, 2, 5)
    [story] = shop.get("/snapshots/3?group=a").json["news"]
    assert body["news"][2] == story | {"sequence": 3, "group": "a", "end": None}
    assert [shop.get(f"/news?{bad}").status for bad in ("group=c", "limit=0")] == [404, 400]


def test_news_needs_changes(start, cafe):
    assert "--changes" in cafe.get("/news").json["error"]
    assert start(Miner(window=Tumbling(5), changes=True)).get("/news").json["news"] == []


def test_a_comparison_is_the_same_from_a_process_and_its_state(start, tmp_path):
    shop = start(miner := Miner(), stores())
    miner.save(tmp_path)
    body = shop.get("/compare?given=store=north").json
    [story] = body["stories"]
    assert (story["items"], story["after"]["count"]) == (["galette"], 50)
    assert {"appeared"} == {change["kind"] for change in story["changes"]}
    for source in shop.url, str(tmp_path):
        words = ["compare", source, "--given", "store=north"]
        assert json.loads(CliRunner().invoke(app, [*words, "--format", "json"]).stdout) == body
        assert "galette sells more here" in CliRunner().invoke(app, words).stdout
    for bad in "", "given=store=east", "given=store=north&fdr=2":
        assert shop.get(f"/compare?{bad}").status == 400
