"""Options beyond what the state machines cover: taxonomies from files, hints, mistakes."""

import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from oracle import with_taxonomy

import ruletide
from ruletide.simulate import Cafe


@pytest.mark.parametrize("form", ["csv", "semicolons", "frame"])
def test_a_taxonomy_from_a_table(tmp_path, form):
    text = "SKU,Name,Category\n007,Latte,Drinks\n8,Bun,Bakery\n9,Bun,Bakery\n\n10,,\n"
    source = tmp_path / "products.csv"
    source.write_text("\ufeff" + text.replace(",", ";") if form == "semicolons" else text, "utf-8")
    source = pd.read_csv(source, dtype=str) if form == "frame" else source
    miner = ruletide.Miner(taxonomy=source, min_count=1, max_length=1)
    miner.add_many([["007", 8], ["007", "9", "10", "mystery"]])

    def items(**options):
        return {s.items[0]: s.count for s in miner.snapshot(**options).itemsets}

    others = {"10": 1, "mystery": 1}
    assert items(level="SKU") == {"Latte": 2, "Bun (8)": 1, "Bun (9)": 1} | others
    assert items(level="Category") == {"Category=Drinks": 2, "Category=Bakery": 2} | others
    assert items(level="SKU", given="9") == {"Latte": 1} | others
    assert miner.snapshot().unmapped == ("mystery",)
    assert items(level="category") == items(level="Category")
    with pytest.raises(ruletide.OptionError, match="did you mean 'Category'"):
        miner.snapshot(level="Categories")
    miner.save(tmp_path / "state")
    assert ruletide.Miner.load(tmp_path / "state").snapshot() == miner.snapshot()


def test_a_taxonomy_with_its_widest_group_first(tmp_path):
    (tmp_path / "t.csv").write_text(
        "department,product\n" + "".join(f"food,p{n}\n" for n in range(9))
    )
    with pytest.raises(ruletide.InputError, match="Put the products first"):
        ruletide.Miner(taxonomy=tmp_path / "t.csv")


def test_text_names_an_int_only_when_asked_to():
    assert not ruletide.mine([[39, 48]], min_count=1, consequent="39").rules
    assert len(ruletide.mine([[39, 48]], min_count=1, consequent="39", loose_items=True).rules) == 1


def test_top_k_stops_short_of_a_blow_up():
    baskets = [["a", "b"]] * 9 + [["a", "c"]] * 3 + [list(range(60))] * 2
    snapshot = ruletide.mine(baskets, top_k=3)
    assert [(r.antecedent, r.count) for r in snapshot.rules] == [
        (("b",), 9),
        (("c",), 3),
        (("a",), 9),
    ]
    with pytest.raises(ruletide.TooManyPatterns, match="Lower top_k"):
        ruletide.mine(baskets, top_k=4)


@pytest.mark.slow
def test_alpha_keeps_its_error_rate_on_independent_items():
    rng, query = np.random.default_rng(0), {"min_count": 1, "max_length": 3, "min_confidence": 0.3}
    baskets = [np.flatnonzero(row).tolist() for row in rng.random((80_000, 15)) < 0.25]

    def share_fooled(adjust):
        miner = ruletide.Miner(window=ruletide.Tumbling(400), alpha=0.05, adjust=adjust, **query)
        fooled = []
        miner.subscribe(lambda snapshot: fooled.append(bool(snapshot.rules)))
        miner.add_many(baskets)
        return np.mean(fooled)

    assert share_fooled("none") > 0.9
    assert max(map(share_fooled, ["layered", "holm", "bonferroni", "bh"])) <= 0.05


@given(st.lists(strategies.baskets, max_size=20), strategies.queries(), strategies.baskets)
def test_recommendations_are_the_first_rule_for_each_item(baskets, query, cart):
    snapshot, expected = ruletide.mine(baskets, **query), {}
    sold = cart
    if "taxonomy" in query:
        cart = cart + with_taxonomy([cart], query["taxonomy"], query["level"])[0][0]
    for rule in snapshot.rules:
        for item in rule.consequent if set(rule.antecedent) <= set(cart) else ():
            if item not in cart:
                expected.setdefault(item, repr(rule))
    for each, given_cart in (
        (snapshot, sold),
        (ruletide.Snapshot.from_json(snapshot.to_json()), cart),
    ):
        for k in 2, None:
            advice = [(advice.item, repr(advice.rule)) for advice in each.recommend(given_cart, k)]
            assert advice == list(expected.items())[:k]


def test_a_large_cart():
    snapshot = ruletide.mine([range(13)], min_count=1, max_consequent=1)
    assert [advice.item for advice in snapshot.recommend(range(12))] == [12]
    with pytest.raises(ruletide.InputError, match="bare string"):
        snapshot.recommend("tea")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_support": 0.3}, "Nothing reaches a count of 900"),
        ({"min_support": 0.9, "rules": False}, "Nothing reaches a count of 2,700"),
        ({"min_support": 0.05, "min_length": 4}, "Nothing reaches a count of 150"),
        ({"min_support": 0.07, "min_confidence": 1}, "No rule reaches min_confidence=1"),
    ],
)
def test_an_empty_result_names_a_value_that_works(options, cause):
    baskets = Cafe().days(3)
    hint = ruletide.mine(baskets, **options).hint
    assert hint.startswith(cause)
    advice = dict(re.findall(r"(min_support|min_confidence)=([\d.]+)", hint))
    assert ruletide.mine(baskets, **options | advice).hint is None


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"where": "lift > 9"}, "Among the 2 before it, lift runs from 1.5 to 1.5."),
        ({"alpha": 0.01}, "None of the 2 confident rules is significant"),
        (
            {"consequent": "teas"},
            "No basket holds 'teas', which consequent names. Did you mean 'tea'?",
        ),
        ({"given": ["tea", "jam"]}, "No basket holds all of the given items."),
        ({"min_length": 3}, "No threshold would give any"),
        ({"max_length": 1}, "No threshold would give any"),
    ],
)
def test_other_causes_of_an_empty_result(options, hint):
    assert (
        hint
        in ruletide.mine([["tea", "bun"], ["tea", "bun"], ["jam"]], min_count=1, **options).hint
    )


@pytest.mark.parametrize(
    "share", [0.07, "0.07", "7/100", Decimal("0.07"), Fraction(7, 100), np.float32(0.07)]
)
def test_a_share_is_the_number_as_typed(share):
    assert ruletide.mine([["a"]] * 100, min_support=share).min_count == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_suport": 0.1}, "did you mean 'min_support'"),
        ({"min_support": float("nan")}, "expected a number"),
        ({"min_support": "1e-999999999"}, "expected a number"),
        ({"min_support": True}, "expected a number"),
        ({"min_confidence": 50}, "from 0 to 1, not 50"),
        ({"min_count": 0}, "min_count can't be 0"),
        ({"min_count": 0.5}, "min_count can't be 0.5"),
        ({"min_length": 3, "max_length": 2}, "is above max_length"),
        ({"algorithm": "fp-growth"}, "did you mean 'fpgrowth'"),
        ({"sort_by": "lfit"}, "did you mean 'lift'"),
        ({"where": "lift > 1 or __import__('os')"}, "can't read"),
        ({"where": "zzz > 1"}, "no metric 'zzz'"),
        ({"given": [None]}, "given: an item is text or an int"),
        ({"consequent": []}, "names no item"),
        ({"settings": {"lift": 3}}, "a mapping"),
        ({"min_baskets": 5}, "so it needs by"),
        ({"level": "category"}, "none is given"),
        ({"top_k": 5, "alpha": 0.05, "adjust": "holm"}, "needs min_support or min_count"),
        ({"window": 1.5}, "window is a size such as"),
        ({"changes": True, "fdr": 5}, "fdr is a share"),
    ],
)
def test_a_bad_option_is_refused_at_once(options, message):
    with pytest.raises(ruletide.OptionError, match=message):
        ruletide.Miner(**options)


def test_huge_limits_are_no_limits():
    huge = dict.fromkeys(["max_length", "max_consequent", "limit", "top_k"], 10**30)
    assert len(ruletide.mine([["a", "b"]], **huge).rules) == 2
    assert not ruletide.mine([["a", "b"]], min_count=10**30).itemsets
    assert not ruletide.mine([["a", "b"]], min_count=1, min_length=10**30).itemsets
