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


def test_no_test_is_told_from_no_news(start):
    steady = [["tea", "jam", "store=a"], ["bun", "store=a"]] * 10
    miner = Miner(window=Tumbling(20), changes=True, by="store")
    shop = start(miner, [*steady, *steady, *steady[:10], *[["tea", "store=b"]] * 10])
    with miner.reconfiguring(changes=True, by="store", min_count=2):
        pass
    miner.add_many(steady * 2)

    def reasons(sequence, group="a"):
        body = shop.get(f"/snapshots/{sequence}?group={group}").json
        assert body["news"] == body["changes"] == []
        return body.get("not_tested"), body.get("not_compared")

    no_earlier = "no earlier window was mined with the same options"
    assert "not yet long enough" in reasons(1)[0]
    assert reasons(1)[1] == no_earlier
    assert reasons(2) == reasons(3) == reasons(5) == (None, None)
    assert "none before them" in reasons(3, "b")[0]
    assert reasons(3, "b")[1] == "the window before did not have this group"
    assert reasons(4) == (None, no_earlier)
    tested = [shop.get(f"/news?{each}").json["tested"] for each in ("", "after=3", "group=b")]
    assert tested == [[2, 3, 4, 5], [4, 5], []]


def test_a_failed_window_and_the_next_are_not_compared(start):
    miner = Miner(window=Tumbling(2), changes=True, min_count=1, max_patterns=9)
    shop = start(miner, [["a"]] * 2 + [[*"abcde"]] * 2 + [["a"]] * 4)
    assert [shop.get(f"/snapshots/{n}").json.get("not_compared") for n in (2, 3, 4)] == [
        "this window's rules could not be mined",
        "the rules of the window before could not be mined",
        None,
    ]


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
