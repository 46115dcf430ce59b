"""`GET /trend`: the window's steps, and what the history knows of earlier windows."""

import json
import shutil
from pathlib import Path
from urllib.request import urlopen

import pytest

from ruletide import Event, Miner, Runner, Sliding, Taxonomy, Tumbling
from ruletide.service.http import serve

#: Three blocks of four baskets, and one more. Jam is frequent in the first block only.
BLOCKS = [
    *[["Tea", "jam", "store=1"]] * 3 + [["Tea", "store=2"]],
    *[["Tea", "jam", "store=1"]] + [["Tea", "store=2"]] * 3,
    *[["bun", "store=1"]] * 4,
    ["Tea", "store=1"],
]


def past(answer, *keys):
    return [tuple(each[key] for key in keys) for each in answer["history"]]


def test_the_points_are_the_miners(cafe, baskets):
    left, right = baskets[-1][0], baskets[-1][-1]
    path = f"/trend?item={left}&consequent={right}&step=50".replace(" ", "+")
    answer, trend = cafe.get(path).json, cafe.runner.miner.trend(left, 50, consequent=right)
    assert answer == json.loads(trend.to_json()) | {"history": answer["history"]}
    assert past(answer, "sequence", "start", "end") == [
        (3, 200, 800),
        (4, 300, 900),
        (5, 400, 1000),
    ]
    for each in answer["history"]:
        held = baskets[each["start"] : each["end"]]
        assert each["count"] == sum({left, right} <= set(basket) for basket in held)
        assert each["confidence"] == each["count"] / sum(left in basket for basket in held)


def test_what_was_not_frequent_is_unknown_and_not_0(start):
    shop = start(Miner(window=Tumbling(4), min_count=2), BLOCKS)
    answer = shop.get("/trend?item=tea&consequent=JAM").json
    assert past(answer, "n_baskets", "antecedent_count", "count", "confidence") == [
        *[(4, 4, 3, 0.75), (4, 4, None, None), (4, None, None, None)]
    ]
    assert [point["count"] for point in answer["points"]] == [0]
    assert answer["notes"] == ["No basket holds 'JAM'."]


def test_the_history_knows_nothing_of_other_baskets(start):
    shop = start(Miner(window=Tumbling(4), min_count=2), BLOCKS)
    answer = shop.get("/trend?item=tea&given=store=1").json
    assert past(answer, "start", "n_baskets", "count") == [(n, None, None) for n in (0, 4, 8)]


def test_groups(start):
    shop = start(Miner(window=Tumbling(4), min_count=1, by="store"), BLOCKS)
    answer = shop.get("/trend?item=tea&group=2").json
    assert past(answer, "n_baskets", "count") == [(1, 1), (3, 3), (None, None)]
    assert answer == shop.get("/trend?item=tea&given=store=2").json
    assert past(shop.get("/trend?item=tea").json, "count") == [(None,)] * 3


def test_times_ints_and_a_taxonomys_groups(start):
    taxonomy = Taxonomy(["product", "category"], [[1, "Drinks"], [2, "Drinks"]])
    miner = Miner(window=Sliding("2d", "1d", grace=0), min_count=1, taxonomy=taxonomy)
    sales = [Event([day % 2 + 1], time=f"2026-03-0{day} 09:00") for day in range(1, 5)] * 20
    shop = start(miner, sorted(sales, key=lambda sale: sale.time))
    answer = shop.get("/trend?item=drinks").json
    assert past(answer, "end", "count") == [
        (f"2026-03-0{day}T00:00:00Z", count) for day, count in [(2, 20), (3, 40), (4, 40)]
    ]
    answer = shop.get("/trend?item=1").json
    assert [each["count"] for each in answer["history"] + answer["points"]] == [None, 20, 20, 0, 20]


def history_of(runner, parameters):
    with serve(runner, "0") as url, urlopen(f"{url}/trend?{parameters}") as answer:
        return past(json.load(answer), "n_baskets", "count")


def test_a_restart_with_another_given_does_not_mix_the_counts(tmp_path):
    options = {"window": Tumbling(4), "state": tmp_path, "min_count": 1}
    Runner(BLOCKS[:4], given="store=1", **options).run()
    runner = Runner(BLOCKS[4:], **options)
    runner.run()
    assert history_of(runner, "item=jam") == [(None, None), (4, 1), (4, None)]
    assert history_of(runner, "item=jam&given=store=1")[:2] == [(3, 3), (None, None)]


def test_the_history_of_format_1(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "service/format-1", tmp_path / "kept")
    runner = Runner([], str(tmp_path / "out.jsonl"), window=Tumbling(10), state=tmp_path / "kept")
    runner.run()
    assert history_of(runner, "item=tea&item=cake") == [(10, 10)] * 2


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ("step=5", "item"),
        ("item=", "at least one item"),
        ("item=tea&step=soon", "step can't be 'soon'"),
        ("item=tea&step=1d", "no times"),
        ("item=tea&stepp=5", "did you mean 'step'"),
        ("item=tea&taxonomy=groups.csv", "no parameter 'taxonomy'"),
        ("item=tea&group=1", "no groups"),
    ],
)
def test_bad_parameters(cafe, parameters, words):
    answer = cafe.get(f"/trend?{parameters}")
    assert (answer.status, words in answer.json["error"]) == (400, True)
