"""`/recommend`, by GET and by POST. tests/recommend checks the offers themselves."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from operation_kit import ask
from service_kit import MARCH, sale, wait_for
from stream_kit import TOPICS, LocalRunner

import ruletide
from ruletide import Event, Miner, Taxonomy, Tumbling
from ruletide.service.http import recommend, serve

CUSTOMER = "card-8841"


def items(answer):
    return [each["item"] for each in answer["recommendations"]]


def shop():
    """Everyone has tea. Most add jam, and one regular adds the dear cake."""
    usual = [Event(["tea", "jam"], amounts=[1, 1], customer=n) for n in range(12)]
    regular = [Event(["tea", "cake"], amounts=[1, 40], customer=CUSTOMER)] * 5
    return [*regular, *usual, Event(["soup"], amounts=[1]), Event([7, "tea"], amounts=[1, 1])]


@pytest.fixture
def client(start):
    aisles = Taxonomy(["product", "aisle"], [["jam", "sweet"], ["cake", "sweet"]])
    return start(Miner(min_count=1000, taxonomy=aisles, level="product"), shop())


def test_offers_need_no_rules_and_have_the_counts_of_the_window_now(cafe, baskets):
    window = list(map(set, baskets[-600:]))  # the latest boundary was 50 baskets ago
    carts = [[], ["unheard of"], *baskets[:20]]
    answer = cafe.post("/recommend", {"carts": [{"items": cart} for cart in carts], "k": 3}).json
    assert (answer["sequence"], answer["using"]) == (5, "model")
    expected = cafe.runner.miner.recommend_many(carts, 3)
    for cart, got, offers in zip(carts, answer["carts"], expected, strict=True):
        assert items(got) == [offer.item for offer in offers]
        assert len(offers) == 3
        for rule in (each["rule"] for each in got["recommendations"]):
            holders = [basket for basket in window if basket >= {*rule["antecedent"]}]
            count = sum(basket >= {*rule["consequent"]} for basket in holders)
            assert {*rule["antecedent"]} <= {*cart}
            assert (rule["count"], rule["confidence"]) == (count, count / len(holders))
        query = "".join(f"&item={item.replace(' ', '+')}" for item in cart)
        assert cafe.get(f"/recommend?k=3{query}").json == {"sequence": 5, "using": "model"} | got


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("only", "soup", ["soup"]),
        ("only", "7", [7]),
        ("only", "sweet", ["jam", "cake"]),
        ("exclude", "sweet", [7, "soup"]),
        ("sort_by", "amount", ["cake", "jam"]),
    ],
)
def test_options_mean_the_same_in_a_url_and_in_a_body(client, key, value, expected):
    assert items(client.get(f"/recommend?item=Tea&k=2&{key}={value}").json) == expected
    body = {"carts": [{"items": ["Tea"]}], "k": 2, key: value if key == "sort_by" else [value]}
    assert items(client.post("/recommend", body).json["carts"][0]) == expected


def test_a_number_in_a_body_names_the_text_too(start):
    client = start(Miner(), [["39", "48"]])
    assert items(client.post("/recommend", {"carts": [{"items": [39]}]}).json["carts"][0]) == ["48"]


class Habits(ruletide.Recommender):
    """Offers only what the customer has bought, where it can."""

    name = "habits"

    def fit(self, baskets):
        return lambda cart, history: np.bincount(history.values, minlength=len(baskets.labels))

    @ruletide.hookimpl
    def ruletide_recommenders(self):
        return [self]


def test_each_cart_has_its_own_customer_whose_id_is_never_shown(start, caplog):
    client = start(Miner(plugins=[Habits()]), shop())
    caplog.set_level(logging.DEBUG)
    carts = [{"items": ["tea"], "customer": each} for each in (None, CUSTOMER, "new", 3)]
    answer = client.post("/recommend", {"carts": carts, "k": 1})
    assert list(map(items, answer.json["carts"])) == [["jam"], ["cake"], ["jam"], ["jam"]]
    refused = [
        client.get(f"/recommend?item=tea&customer={CUSTOMER}"),
        client.get(f"/recommend?customer={CUSTOMER}&k=none"),
        client.post(f"/recommend?customer={CUSTOMER}", {"carts": []}),
        client.post("/recommend", {CUSTOMER: ["tea"]}),
        client.post("/recommend", {"carts": [{"items": [], CUSTOMER: 1}]}),
        client.post("/recommend", {"carts": [{"items": [], "customer": [CUSTOMER]}]}),
        client.post("/recommend", {"carts": carts, "sort_by": CUSTOMER}),
        client.post("/recommend", {"carts": carts, "using": "rules"}),
        client.post("/recommend", json.dumps({"carts": carts}).encode()[:-30]),
        client.post("/recommend", b'{"carts":[{"items":[],"customer":"%s\xff"}]}' % b"card-8841"),
    ]
    assert {each.status for each in refused} == {400}
    assert "8841" not in "".join(each.text for each in [answer, *refused]) + caplog.text


def empty_carts(n):
    return [{"items": []}] * n


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 400, "the body can't be read"),
        ({}, 400, "missing required field `carts`"),
        ({"carts": [["tea"]]}, 400, "Expected `object`, got `array` - at `$.carts[0]`"),
        ({"carts": [{"items": [0.5]}]}, 400, "got `float` - at `$.carts[0].items[0]`"),
        ({"carts": [], "limit": 3}, 400, "Its keys are carts, k, only"),
        ({"carts": [], "using": "luck"}, 400, "Unknown choice - at `$.using`"),
        ({"carts": [], "k": 0}, 400, ">= 1 - at `$.k`"),
        ({"carts": empty_carts(1001)}, 400, "length <= 1000 - at `$.carts`"),
        ({"carts": [{"items": [1] * 2001}]}, 400, "length <= 2000 - at `$.carts[0].items`"),
        ({"carts": empty_carts(21), "k": 1000}, 400, "carts times k may be up to 20,000"),
        ({"carts": [], "group": "north"}, 404, "there is no group 'north'"),
        ({"carts": [], "using": "rules", "only": []}, 400, "can't take only"),
    ],
)
def test_a_bad_body_is_explained(cafe, body, status, message):
    answer = cafe.post("/recommend", body)
    assert answer.status == status
    assert message in answer.json["error"]


def test_the_limits_are_inclusive_and_odd_items_are_only_unknown(cafe):
    odd = ["", "\0", " ", 10**30, -(2**63) - 1, *range(1995)]
    body = json.dumps({"carts": [{"items": odd}, *empty_carts(999)], "k": 20}).encode()
    answer = cafe.post("/recommend", body.ljust(recommend.MAX_BODY_BYTES))
    assert [len(items(each)) for each in answer.json["carts"]] == [20] * 1000
    chunks = [b" " * recommend.MAX_BODY_BYTES, b"{}"]  # with no length announced
    for answer in (
        cafe.get("/recommend", "POST", iter(chunks), Content_Type="application/json"),
        cafe.post("/recommend", b"", Content_Length=str(recommend.MAX_BODY_BYTES + 1)),
    ):
        assert (answer.status, "up to 1,000,000 bytes" in answer.json["error"]) == (413, True)
    assert "up to 2,000 items" in cafe.get("/recommend?" + "item=a&" * 2001).json["error"]


def test_a_post_needs_the_token_or_else_a_local_caller_and_json(cafe, start):
    body, locked = {"carts": []}, start(Miner(), token="sesame")
    assert locked.post("/recommend", body).status == 401
    assert locked.post("/recommend", body, Authorization="Bearer sesame").json["carts"] == []
    assert cafe.post("/recommend", body, Sec_Fetch_Site="cross-site").status == 403
    assert cafe.post("/recommend", body, Host="shop.example").status == 403
    assert cafe.post("/recommend", body, Content_Type="text/plain").status == 415
    assert (
        cafe.post("/recommend", body, Content_Type="application/json; charset=utf-8").status == 200
    )
    preflight = cafe.get("/recommend", "OPTIONS", Access_Control_Request_Method="POST")
    assert "Access-Control-Allow-Origin" not in preflight.headers


def test_a_window_that_has_just_begun_leaves_it_to_the_rules_of_the_last(start):
    miner = Miner(window=Tumbling("1d"), min_count=2, by="shop")
    sales = [["tea", "cake", "shop=north"], ["tea", "jam", "shop=south"]] * 2
    client = start(miner, [Event(basket, time=MARCH) for basket in [*sales, ["tea", "shop=east"]]])
    miner.advance(MARCH + 100_000)
    miner.add(["tea", "bun", "shop=south"], time=MARCH + 100_000)

    def offered(query):
        answer = client.get(f"/recommend?item=tea&{query}").json
        return answer["using"], items(answer)

    assert offered("group=south") == ("model", ["bun"])
    assert offered("group=north") == ("rules", ["cake"])
    assert (
        offered("group=north&exclude=cake") == offered("group=north&using=model") == ("model", [])
    )
    assert offered("group=east") == ("model", [])
    assert client.get("/recommend?item=tea&group=west").status == 404


def test_a_cluster_answers_by_its_rules_and_refuses_what_needs_the_model(cafe, tmp_path):
    TOPICS["sales"] = [
        [((MARCH + 60 * n) * 10**6, sale(n, time=MARCH + 60 * n)) for n in range(150)]
    ]
    runner = LocalRunner("memory://sales", until_idle=True, window=Tumbling("1h"), state=tmp_path)
    runner.run()
    with serve(runner, "0") as url:
        client = cafe._replace(url=url)
        answer = client.post("/recommend", {"carts": [{"items": ["tea"]}, {"items": []}]}).json
        assert (answer["using"], *map(items, answer["carts"])) == ("rules", ["cake"], [])
        assert items(client.get("/recommend?item=cake").json) == ["tea"]
        for name, refused in [
            ("customer", client.post("/recommend", {"carts": [{"items": [], "customer": 1}]})),
            ("exclude", client.get("/recommend?exclude=tea")),
            ("using=model", client.get("/recommend?using=model")),
        ]:
            message = f"a cluster recommends by the rules, so it can't take {name}"
            assert (refused.status, refused.json["error"]) == (400, message)


def test_neither_intake_nor_one_cart_waits_for_many_carts_and_none_waits_for_mining(
    start, monkeypatch
):
    release, held, real = threading.Event(), [], Miner.recommend_many

    def hold(*_):
        held.append(1)
        release.wait(60)

    def recommend_many(miner, carts, *others, **options):
        return real(miner, carts if len(carts) == 1 or hold() is None else [], *others, **options)

    monkeypatch.setattr(Miner, "recommend_many", recommend_many)
    client = start(miner := Miner(window=ruletide.Landmark(every=3)), [["tea", "jam"]])
    with ThreadPoolExecutor(7) as pool:
        try:
            many = [
                pool.submit(client.post, "/recommend", {"carts": empty_carts(2)}) for _ in "123456"
            ]
            wait_for(lambda: held)
            miner.add(["tea", "bun"])
            assert sorted(items(client.get("/recommend?item=tea").json)) == ["bun", "jam"]
            miner.subscribe(hold)
            pool.submit(miner.add, ["tea"])
            wait_for(lambda: len(held) > 1)
            answer = client.post("/recommend", {"carts": [{"items": ["jam"]}], "k": 1}).json
            assert (items(answer["carts"][0]), len(held)) == (["tea"], 2)
        finally:
            release.set()
    assert {each.result().status for each in many} == {200}


def test_stored_rules_know_a_products_groups_after_a_restart(tmp_path):
    aisles = Taxonomy(["product", "aisle"], [["jam", "sweet"], ["tea", "drinks"]])
    options = {"window": Tumbling(5), "taxonomy": aisles, "level": "aisle", "state": tmp_path}
    ruletide.Runner([["tea", "jam"]] * 5, **options).run()
    with ruletide.Runner([], **options) as runner, serve(runner, "0") as url:
        assert items(ask(url, "/recommend?item=jam&using=rules")[1]) == ["aisle=drinks"]


def test_both_methods_are_described(cafe):
    path = cafe.get("/schema/openapi.json").json["paths"]["/recommend"]
    body = path["post"]["requestBody"]["content"]["application/json"]["schema"]["properties"]
    parameters = {each["name"] for each in path["get"]["parameters"] if each["description"]}
    assert parameters - {"item"} == body.keys() - {"carts"} != set()
    assert body["carts"]["items"]["properties"].keys() == {"items", "customer"}
    for method, name in ("get", "Suggestions"), ("post", "ManySuggestions"):
        schema = path[method]["responses"]["200"]["content"]["application/json"]["schema"]
        assert schema["$ref"].endswith(f"/{name}")
