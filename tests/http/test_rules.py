import gc
import weakref
from urllib.parse import urlencode

import pytest

import ruletide
from ruletide import Miner, Snapshot, Tumbling
from ruletide.model.query import Query
from ruletide.model.tuning import tuning
from ruletide.service.http import snapshot_cache


def rules_of(answer):
    assert answer.status == 200, answer.text
    return list(Snapshot.from_json(answer.text).rules)


def test_a_snapshot_is_of_the_window_now(start):
    client = start(Miner(min_count=2), [["a", "b"], ["a", "b"], ["a", "c"], ["a"], ["d"]])
    rule = {"count": 2, "support": 0.4, "lift": 1.25}
    assert client.get("/snapshot").json["rules"] == [
        {"antecedent": ["b"], "consequent": ["a"], "confidence": 1.0} | rule,
        {"antecedent": ["a"], "consequent": ["b"], "confidence": 0.5} | rule,
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_support": 0.03, "min_confidence": "1/3"},
        {"metrics": ["leverage", "conviction"], "where": "lift >= 2", "sort_by": "leverage"},
        {"given": "store=1", "exclude": ["tea", "coffee"], "limit": 7},
        {"consequent": ["jam", "toast"], "prune": "redundant", "itemsets": "closed"},
        {"containing": ["jam", "toast"], "min_confidence": 0.2},
        {"top_k": 4, "alpha": 0.01, "adjust": "bh", "min_count": 5},
    ],
)
def test_parameters_are_the_query_options(cafe, baskets, options):
    expected = list(ruletide.mine(baskets[-600:], **options).rules)
    assert expected
    assert rules_of(cafe.get(f"/snapshot?{urlencode(options, doseq=True)}")) == expected


def test_an_empty_value_restores_the_default(start, baskets):
    client = start(Miner(limit=1), baskets)
    assert len(rules_of(client.get("/snapshot"))) == 1
    assert rules_of(client.get("/snapshot?limit=")) == list(ruletide.mine(baskets).rules)


def test_by_gives_an_array(cafe, baskets):
    groups = cafe.get("/snapshot?by=store").json
    assert [(each["group"], each["n_baskets"]) for each in groups] == [("0", 300), ("1", 300)]


def test_text_names_an_int_item(start):
    client = start(Miner(min_count=2), [[1, 2, 3], [1, 2, 3], [4]])
    assert {rule.antecedent for rule in rules_of(client.get("/snapshot?given=1"))} == {(2,), (3,)}
    offered = client.get(f"/recommend?item=1&item={'9' * 20}").json["recommendations"]
    assert [each["item"] for each in offered] == [2, 3, 4]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/snapshot?min_suport=0.1", 400, "did you mean 'min_support'"),
        ("/snapshot?min_support=5", 400, "use min_count"),
        ("/snapshot?limit=1&limit=2", 400, "limit can't be"),
        ("/snapshot?where=__import__('os')", 400, "where: can't read"),
        ("/snapshot?metric=nope", 400, "no metric 'nope'"),
        ("/snapshot?plugins=x.py", 400, "no parameter 'plugins'"),
        ("/snapshot?progress=x", 400, "no parameter 'progress'"),
        ("/snapshot?max_patterns=100001", 400, "own, 100,000"),
        ("/snapshot?max_patterns=", 400, "own, 100,000"),
        ("/snapshot?max_patterns=10", 422, "more than 10 itemsets"),
        ("/snapshots/1", 404, "has 3 to 5"),
        ("/snapshots/5?group=x", 404, "no groups"),
        (f"/snapshots/{10**30}", 404, "has 3 to 5"),
        ("/recommend?itme=tea", 400, "did you mean 'item'"),
        ("/recommend?item=tea&k=0", 400, "k: "),
        ("/dashboard/rules/99", 404, "has left the history"),
        ("/nowhere", 404, "Not Found"),
    ],
)
def test_errors_name_their_cause(cafe, path, status, cause):
    answer = cafe.get(path)
    assert answer.status == status
    assert cause in answer.json["error"]


@pytest.mark.parametrize("route", ["/snapshot", "/dashboard/rules/now"])
def test_a_url_reads_no_file(cafe, tmp_path, route):
    (tmp_path / "groups.csv").write_text("product,aisle\ntea,drinks\n")
    answer = cafe.get(f"{route}?taxonomy={tmp_path / 'groups.csv'}")
    assert answer.status == 400
    assert "when the process starts" in answer.json["error"]


def test_the_history(cafe, baskets):
    assert [entry["sequence"] for entry in cafe.get("/snapshots").json] == [3, 4, 5]
    assert rules_of(cafe.get("/snapshots/4")) == list(ruletide.mine(baskets[300:900]).rules)


def test_by_rules_recommendations_come_from_the_latest_boundary_without_mining_or_parsing(
    start, monkeypatch
):
    miner = Miner(window=Tumbling(2), min_count=2)
    client = start(miner, [["tea", "cake"]] * 2 + [["tea", "jam"]])
    monkeypatch.setattr(Miner, "snapshots", None)
    monkeypatch.delattr(Snapshot, "from_json")
    rule = {"antecedent": ["tea"], "consequent": ["cake"], "count": 2}
    rule |= {"support": 1.0, "confidence": 1.0, "lift": 1.0}
    assert client.get("/recommend?using=rules&item=tea&item=unheard-of").json == {
        "sequence": 1,
        "using": "rules",
        "recommendations": [{"item": "cake", "rule": rule}],
    }
    miner.add(["tea", "jam"])
    assert client.get("/recommend?using=rules&item=tea").json["recommendations"][0]["item"] == "jam"


def test_by_rules_recommendations_after_a_restart_come_from_the_history(cafe, baskets):
    expected = ruletide.mine(baskets[400:1000]).recommend(["scone", "eggs"], k=2)
    offered = cafe.get("/recommend?using=rules&item=scone&item=eggs&k=2").json["recommendations"]
    assert len(offered) == 2
    assert [(each["item"], each["rule"]["count"]) for each in offered] == [
        (each.item, each.rule.count) for each in expected
    ]


def test_with_no_boundary_the_rules_are_cached_for_a_while(start, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(snapshot_cache, "monotonic", lambda: clock[0])
    client = start(Miner(min_count=2), [["tea", "cake"]] * 2)

    def offered():
        answer = client.get("/recommend?using=rules&item=tea").json
        return [each["item"] for each in answer["recommendations"]]

    assert offered() == ["cake"]
    client.runner.miner.add_many([["tea", "jam"]] * 9)
    assert offered() == ["cake"]
    clock[0] += tuning.recommend_max_age_s
    assert offered() == ["jam"]


def test_each_group_has_its_own_history_and_recommendations(start):
    sales = [["tea", "cake", "shop=north"], ["tea", "jam", "shop=south"]] * 2
    client = start(Miner(window=Tumbling(4), min_count=2, by="shop"), sales)
    assert client.get("/snapshots/1?group=south").json["group"] == "south"
    offered = client.get("/recommend?item=tea&group=south").json["recommendations"]
    assert [each["item"] for each in offered] == ["jam"]
    assert "['north', 'south']" in client.get("/recommend?item=tea").json["error"]
    assert client.get("/recommend?item=tea&group=west").status == 404


def test_old_boundaries_are_let_go(start):
    miner, seen = Miner(window=Tumbling(1), min_count=1), weakref.WeakSet()
    miner.subscribe(seen.add)
    start(miner, [["tea", "cake"]] * 10)
    gc.collect()
    assert not seen


@pytest.mark.parametrize("window", [Tumbling(1), None])
def test_a_failed_window_is_reported_and_not_mined_for_each_call(start, monkeypatch, window):
    monkeypatch.setattr(tuning, "recommend_max_age_s", 600)
    client = start(Miner(window=window, min_count=1, max_patterns=3), [list("abcd")])
    assert client.get("/recommend?item=a").status == 200
    client.get("/recommend?item=a&using=rules")
    monkeypatch.setattr(Miner, "snapshots", None)
    answer = client.get("/recommend?item=a&using=rules")
    assert answer.status == 503
    assert "more than 3 itemsets" in answer.json["error"]


def test_openapi_lists_the_routes_and_the_options(cafe):
    paths = cafe.get("/schema/openapi.json").json["paths"]
    routes = (
        "/ /snapshot /snapshots /snapshots/{sequence} /recommend /stats /healthz /livez /metrics"
    )
    assert set(paths) == {*routes.split(), "/findings", "/news", "/compare", "/trend"}
    described = {p["name"] for p in paths["/snapshot"]["get"]["parameters"] if p["description"]}
    assert described == set(Query.__struct_fields__) - {"taxonomy"}


def test_a_url_names_groups_and_items_as_typed(start):
    taxonomy = ruletide.Taxonomy(["sku", "aisle"], [[1, "Meat"], [2, "Meat"], [3, "Wine"]])
    miner = Miner(min_count=1, taxonomy=taxonomy, level="sku")
    client = start(miner, [[1, 3, "Bag "], [2, 3, "Bag "], [3, "Bag "]])
    [rule] = rules_of(client.get("/snapshot?given=meat&antecedent=BAG&consequent=aisle%3DWine"))
    assert (rule.antecedent, rule.consequent, rule.count) == (("Bag ",), (3,), 2)
    offers = client.get("/recommend?item=bag&k=1").json["recommendations"]
    assert [offer["item"] for offer in offers] == [3]
