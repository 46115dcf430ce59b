"""What `Miner.recommend` offers, and the counts of its reasons."""

import numpy as np
import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from recommend_oracle import assert_offers_all, assert_reasons
from stream_kit import TOPICS, LocalRunner

import ruletide
from ruletide import Event, InputError, Miner, OptionError, Sliding, Taxonomy
from ruletide.model.tuning import tuning
from ruletide.simulate import Bundle, Shop, Substitutes

pytestmark = pytest.mark.usefixtures("no_thread")
MENU = Taxonomy(
    ["product", "category"],
    [["tea", "Drinks"], ["latte", "Drinks"], ["jam", "Food"], ["bun", "Food"], ["pie", "Food"]],
)
SALES = [["tea", "jam"]] * 6 + [["latte", "bun"]] * 4 + [["tea", "latte", "pie"], ["mug"]]


def fed(baskets, **options):
    miner = Miner(**options)
    miner.add_many(baskets)
    return miner


def items(offers):
    return [offer.item for offer in offers]


steps = st.one_of(
    st.tuples(st.sampled_from(["sale", "sale", "replace", "void"]), strategies.baskets),
    st.tuples(st.sampled_from(["ask", "ask", "refit"]), strategies.baskets),
)


@settings(max_examples=60)
@given(st.integers(1, 9), st.sampled_from([2, 4, 2048]), st.lists(steps, min_size=8, max_size=30))
def test_reasons_are_exact_in_the_window_now_however_old_the_model_is(size, n_dense, steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "dense_pair_items", n_dense)
        miner, sales = Miner(window=Sliding(size)), []
        for op, basket in steps:
            held = [at for at in range(len(sales))[-size:] if sales[at] is not None]
            if op == "sale":
                miner.add(basket, id=len(sales))
                sales.append(basket)
            elif op in ("ask", "refit"):
                offers = miner.recommend(cart := basket[:3], None, refit=op == "refit")
                window = [sales[at] for at in held]
                assert_offers_all(offers, cart, window)
                assert miner.recommend(cart, 2) == offers[:2]
            elif held and (basket or op == "void"):
                at = held[len(basket) % len(held)]
                miner.add(basket, id=at, op=op)
                sales[at] = basket if op == "replace" else None


def test_a_plain_bestseller_has_no_left_side_and_an_empty_window_offers_nothing():
    miner = Miner()
    assert miner.recommend(["tea"]) == []
    miner.add_many(SALES)
    for cart in [], ["unheard of"], ["mug"]:
        [offer] = miner.recommend(cart, 1)
        assert offer.rule == ruletide.Rule((), ("tea",), 7, 7 / 12, 7 / 12, 1, {})
    assert miner.recommend(["tea"], 0) == []


def test_the_reason_is_the_item_that_explains_the_offer():
    miner = fed([["tea", "jam"]] * 30 + [["bun", "jam", "mug"]] + [["bun"], ["pie"]] * 20)
    assert miner.recommend(["mug", "bun", "tea"], 1)[0].rule.antecedent == ("tea",)


def test_a_cart_matches_in_any_case_and_as_text():
    miner = fed([["Tea", "jam"], [39, "bun"], ["pie"], ["pie"]], loose_items=True)
    assert items(miner.recommend([" tea"], 1) + miner.recommend(["39"], 1)) == ["jam", "bun"]


def test_an_item_that_is_newer_than_the_model_gets_its_companions():
    miner = fed(SALES * 10)
    miner.recommend([])
    miner.add_many([["gin", "tonic"]] * 3)
    assert items(miner.recommend(["gin"], 1)) == ["tonic"]


def test_a_window_that_is_mostly_new_is_not_answered_by_the_old_model():
    miner = fed(SALES * 10, window=Sliding(120))
    assert items(miner.recommend(["tea"], 1)) == ["jam"]
    miner.add_many([["tea", "bun"], ["jam"]] * 55)
    assert items(miner.recommend(["tea"], 1)) == ["bun"]


@pytest.mark.parametrize("by_group", [False, True])
def test_no_substitute_of_the_findings_is_offered(by_group):
    pasta = Substitutes(("penne", "fusilli", "rigatoni"), share=0.2, companion="pesto")
    shop = Shop(products=30, picks=3, patterns=(pasta, Bundle(("gin", "tonic"), 0.05))).days(4)
    sales, options = list(shop), {}
    if by_group:  # each brand is too rare to be a substitute itself
        brands = {item: [f"{item} {n}" for n in range(200)] for item in pasta.items}
        sales = [[brands.get(x, [x] * 200)[at % 200] for x in b] for at, b in enumerate(sales)]
        rows = [[brand, item] for item in brands for brand in brands[item]]
        rows += [[item, item] for item in shop.labels if item not in brands]
        options = {"taxonomy": Taxonomy(["product", "shape"], rows)}
    miner = fed(sales, **options)
    found = [f.items for f in miner.snapshot(findings=True).findings if f.kind == "substitutes"]
    assert {*found[0]} == {"shape=" * by_group + item for item in pasta.items}

    def shapes(cart):
        return {item.split()[0] for item in items(miner.recommend(cart, None))}

    assert shapes(["gin"]) >= {*pasta.items, "pesto"}
    assert shapes(["gin", "penne" + " 0" * by_group]) & {"fusilli", "rigatoni", "pesto"} == {
        "pesto"
    }


def test_only_and_exclude_take_items_and_groups():
    miner = fed(SALES, taxonomy=MENU)
    assert_offers_all(miner.recommend(["tea"], None), ["tea"], SALES)

    def offered(**options):
        return {*items(miner.recommend(["tea"], **options))}

    assert offered(only="food") == offered(only=["category=Food"]) == {"jam", "bun", "pie"}
    assert offered(only=["Food", "mug"], exclude=["JAM", "unsold"]) == {"bun", "pie", "mug"}
    assert offered(exclude="Food") == {"latte", "mug"}
    assert offered(only=[]) == offered(only="unsold") == set()
    miner = fed(SALES, taxonomy=MENU, consequent="Food")
    assert offered(only=["jam", "latte"]) == {"jam"}


def test_a_coarser_level_offers_groups_with_their_summed_money():
    miner = fed([Event(b, amounts=[1] * len(b)) for b in SALES], taxonomy=MENU, level="category")
    miner.recommend([])
    miner.add(["jam", "bun", "tea"], amounts=[1, 1, 1])
    groups = [["category=Drinks", "category=Food"]] * 12 + [["mug"]]
    offers = miner.recommend(["latte"], sort_by="amount")
    assert items(offers) == ["category=Food", "mug"]
    assert_reasons(offers, ["category=Drinks"], groups)


def test_a_tag_may_be_a_reason_and_is_never_offered():
    sales = [["part=am", "bun"]] * 5 + [["part=pm", "pie"]] * 9
    offers = fed(sales).recommend(["part=am"])
    assert items(offers) == ["bun", "pie"]
    assert_offers_all(offers, ["part=am"], sales)


def test_given_exclude_and_by_choose_the_baskets_as_they_come_and_go():
    random = np.random.default_rng(0)
    names = ["tea", "jam", "bun", "bag", "pie", "card"]
    sales = [
        [f"store={random.integers(2 + (at > 40))}", *random.choice(names, 4).tolist()]
        for at in range(90)
    ]
    miner = Miner(window=Sliding(40), by="store", given="card", exclude="bag")
    assert miner.recommend(["tea"], group="0") == []
    for stop in range(30, 91, 15):
        miner.add_many(sales[miner.stats.applied : stop])
        window = [{*each} for each in sales[:stop][-40:] if "card" in each]
        for store in {item for each in window for item in each if "=" in item}:
            offers = miner.recommend(["tea"], None, group=store[-1], refit=stop == 30)
            chosen = [each - {"card", "bag"} for each in window if store in each]
            assert_offers_all(offers, ["tea"], chosen)
    with pytest.raises(OptionError, match=r"set group to one of \['0', '1', '2'\]"):
        miner.recommend(["tea"])
    with pytest.raises(OptionError, match="no group '7'"):
        miner.recommend(["tea"], group="7")
    with pytest.raises(OptionError, match="there is no tag 'till'"):
        fed(sales, by="till").recommend(["tea"], group="0")


def test_money_ranks_by_chance_times_the_mean_amount_and_forgets_a_void():
    sales = [Event(["tea", "jam"], amounts=[2, 1])] * 60 + [
        Event(["tea", "pie"], amounts=[2, 9])
    ] * 30
    miner = fed([*sales, Event(["tea", "mug"], amounts=[2, 12]), *sales])
    assert items(miner.recommend(["tea"])) == ["jam", "pie", "mug"]
    assert items(miner.recommend(["tea"], sort_by="amount")) == ["pie", "jam", "mug"]
    miner.add(["jam"], id="typo", amounts=[10_000])
    assert items(miner.recommend(["tea"], 1, sort_by="amount")) == ["jam"]
    miner.remove("typo")
    assert items(miner.recommend(["tea"], 1, sort_by="amount")) == ["pie"]


def test_many_carts_are_answered_as_each_alone():
    miner = fed([Event(basket, customer=len(basket[-1])) for basket in SALES * 3])
    carts, customers = [["tea"], [], ["latte", "mug"]], [3, None, "nobody"]
    alone = [miner.recommend(cart, 3, who) for cart, who in zip(carts, customers, strict=True)]
    assert miner.recommend_many(iter(carts), 3, customers) == alone
    assert miner.recommend_many([]) == []


def test_a_loaded_miner_gives_the_same_offers(tmp_path):
    miner = fed(Shop(products=40, regulars=0.5, prices=True).baskets(300), window=Sliding(200))
    miner.save(tmp_path)
    offers = miner.recommend(["sku-3"], sort_by="amount")
    assert Miner.load(tmp_path).recommend(["sku-3"], sort_by="amount") == offers


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (InputError, "not a bare string", {"cart": "tea"}),
        (InputError, "a customer is text or an int, not list$", {"customer": ["secret"]}),
        (OptionError, "k is a number of items", {"k": -1}),
        (OptionError, "did you mean 'exclude'", {"excluded": ["jam"]}),
        (OptionError, "only can't be read", {"only": [1.5]}),
        (OptionError, "'chance' or 'amount'", {"sort_by": "lift"}),
        (OptionError, "needs baskets with amounts", {"sort_by": "amount"}),
        (OptionError, "by is not set", {"group": "north"}),
    ],
)
def test_a_bad_argument_is_named(error, message, arguments):
    with pytest.raises(error, match=message):
        fed(SALES).recommend(**{"cart": ["tea"]} | arguments)


def test_bad_lists_of_carts_are_refused():
    with pytest.raises(InputError, match="2 carts need as many customers, not 1"):
        fed(SALES).recommend_many([[], []], customers=["a"])
    with pytest.raises(InputError, match="customers must be a list, not str"):
        fed(SALES).recommend_many([[], []], customers="ab")


def test_a_cluster_refuses_by_name(tmp_path):
    TOPICS["sales"] = [[], []]
    runner = LocalRunner("memory://sales", state=tmp_path, window=Sliding("3h", "1h"))
    with pytest.raises(OptionError, match="recommend is not available on a cluster"):
        runner.miner.recommend(["tea"])
