"""The metrics of money and customers, against brute force in exact decimals."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from unittest.mock import patch

import numpy as np
import pytest
from cluster_kit import on_shards
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import TAXONOMY

import ruletide
from ruletide.hooks.registry import Registry
from ruletide.model.arrays import Rows
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.batch import batch_view
from ruletide.query.execute import execute_on_demand
from ruletide.query.plan import QueryPlan
from ruletide.testing import check_metric

FIVE = ["amount", "antecedent_amount", "consequent_amount", "extra_amount", "customers"]
ALL_RULES = {"min_count": 1, "min_confidence": 0}
ITEMS = ["a", "b", -7, "x", "y"]  # the taxonomy lists the first three, and has "b" in two groups

money = st.decimals(-50, 10**10, places=4) | st.sampled_from([Decimal("0.1"), Decimal("0.2")])
lines = st.lists(st.tuples(st.sampled_from(ITEMS), money), max_size=6)
tagged = st.builds(lambda some, tag: [*some, (tag, 0)], lines, st.sampled_from(["s=1", "s=2"]))
#: A sale is its lines, each an item and its money, and a customer, which is 0 for none.
sales = st.lists(st.tuples(tagged, st.integers(0, 3)), min_size=1, max_size=10)
levels = st.sets(st.sampled_from(TAXONOMY.levels), min_size=1).map(sorted)
queries = st.builds(
    dict.__or__,
    st.fixed_dictionaries(
        {}, optional={"given": st.just(["x"]), "exclude": st.just(["y"]), "by": st.just("s")}
    ),
    st.just({}) | st.fixed_dictionaries({"taxonomy": st.just(TAXONOMY), "level": levels}),
)
some = settings(max_examples=settings().max_examples // 4)


def as_baskets(sales):
    labels = [*dict.fromkeys(item for lines, _ in sales for item, _ in lines)]
    offsets, codes = Rows.of([[labels.index(item) for item, _ in lines] for lines, _ in sales])
    units = [int(Decimal(amount) * 10_000) for lines, _ in sales for _, amount in lines]
    customers = np.array([customer for _, customer in sales], np.int64)
    return ruletide.Baskets(
        labels, offsets, codes, amounts=np.array(units, np.int64), customers=customers
    )


def in_one_process(baskets, **query):
    plan = QueryPlan.of(Registry(), None, query)
    return execute_on_demand(plan, batch_view(baskets), WindowBounds(), None)


def counts_as(item, levels):
    rows = [row for row in TAXONOMY.rows if row[0] == item]
    cells = [cell for row in rows for cell in zip(TAXONOMY.levels, row, strict=True)]
    named = [(level, name) for level, name in cells if name and level in levels]
    return {name if level == "product" else f"{level}={name}" for level, name in named} or {item}


def assert_exact(snapshots, sales, query):
    level = query.get("level", ())
    sales = [([(counts_as(i, level), m) for i, m in lines], who) for lines, who in sales]
    for snapshot in snapshots:
        required = {*query.get("given", ()), *([f"s={snapshot.group}"] if snapshot.group else ())}
        for rule in snapshot.rules:
            left, right = set(rule.antecedent), set(rule.consequent)
            wanted = left | right | required
            held = [s for s in sales if wanted <= set().union(*(names for names, _ in s[0]))]
            lines = [line for lines, _ in held for line in lines]
            both = sum(amount for names, amount in lines if names & (left | right))
            first = sum(amount for names, amount in lines if names & left)
            customers = {who or f"nobody {at}" for at, (_, who) in enumerate(held)}
            got = rule.metrics
            assert rule.count == len(held)
            exact = {"amount": both, "antecedent_amount": first, "consequent_amount": both - first}
            assert {name: got[name] for name in exact} == {n: float(x) for n, x in exact.items()}
            assert got["customers"] == len(customers)
            extra = float(both - first) * (1 - 1 / got["adjusted_lift"])
            assert got["extra_amount"] == pytest.approx(extra, abs=1e-12 * abs(float(both - first)))


@some
@given(sales, queries, st.sampled_from([3, 1000]))
def test_any_query(sales, query, batch):
    query |= {"metrics": [*FIVE, "adjusted_lift"], "max_length": 3, **ALL_RULES}
    with patch.object(tuning, "amount_batch", batch * 10):
        assert_exact(in_one_process(as_baskets(sales), **query), sales, query)


@some
@given(st.lists(sales, min_size=2, max_size=3), queries, st.sampled_from([5, 1000]))
def test_customers_may_shop_on_several_shards(shares, query, batch):
    query |= {"metrics": [*FIVE, "adjusted_lift"], "max_length": 3, **ALL_RULES}
    with patch.object(tuning, "cluster_customer_items", batch):
        snapshots = on_shards(list(map(as_baskets, shares)), **query)
    assert_exact(snapshots, [sale for share in shares for sale in share], query)


def as_event(sale):
    lines, customer = sale
    items, amounts = zip(*lines, strict=True)
    return ruletide.Event(items, amounts=amounts, customer=customer or None)


@some
@given(sales, queries)
def test_a_sliding_window_at_each_boundary_and_on_another_thread(sales, query):
    query |= {"metrics": [*FIVE, "adjusted_lift"], "max_length": 3, **ALL_RULES}
    miner, snapshots = ruletide.Miner(window=ruletide.Sliding(4, 1), **query), []
    miner.subscribe(snapshots.append)
    for stop, sale in enumerate(sales, 1):
        miner.add(as_event(sale))
        assert_exact(snapshots, sales[:stop][-4:], query)
        snapshots.clear()
    if "by" not in query:
        with ThreadPoolExecutor(1) as other:
            assert_exact([other.submit(miner.snapshot).result()], sales[-4:], query)


def test_a_stream_goes_on_until_its_amounts_come():
    options = {"window": ruletide.Tumbling(1), "sort_by": "amount", **ALL_RULES}
    miner, snapshots = ruletide.Miner(**options), []
    miner.subscribe(snapshots.append)
    assert not miner.snapshot().rules
    miner.add(["a", "b"])
    miner.add(["a", "b"], amounts=[1, 2])
    assert "needs money" in snapshots[0].error
    assert snapshots[1].rules[0].metrics == {"amount": 3}


def test_they_are_saved_and_exported(tmp_path):
    miner = ruletide.Miner(metrics=FIVE, **ALL_RULES)
    miner.add_many([as_event(([("a", "0.1"), ("b", "1234567.8912")], "card 81"))] * 3)
    miner.save(tmp_path)
    snapshot = ruletide.Miner.load(tmp_path).snapshot()
    assert snapshot == miner.snapshot() == ruletide.Snapshot.from_json(snapshot.to_json())
    assert snapshot.to_arrow()["amount"].to_pylist() == [3703703.9736] * 2
    assert "3703703.9736" in snapshot.to_csv()
    assert "3,703,703.97" in str(snapshot)


@pytest.mark.parametrize("query", [{}, {"taxonomy": TAXONOMY, "level": ["category"]}])
def test_many_baskets_in_several_blocks(query, monkeypatch):
    monkeypatch.setattr(tuning, "bitmap_block_words", 12)
    rng = np.random.default_rng(0)

    def sale():
        picks = rng.integers(5, size=rng.integers(7))
        return [(ITEMS[at], Decimal(int(rng.integers(999))) / 100) for at in picks], rng.integers(9)

    sales = [sale() for _ in range(500)]
    query = query | {"metrics": [*FIVE, "adjusted_lift"], **ALL_RULES}
    [snapshot] = in_one_process(as_baskets(sales), **query)
    assert len(snapshot.rules) > 100
    assert_exact([snapshot], sales, query)


def test_a_shard_may_have_no_amounts_or_customers():
    shares = [as_baskets([([("a", 1), ("b", 2)], 7)] * 2), [["a", "b"]] * 3]
    [snapshot] = on_shards(shares, metrics=["amount", "customers"], **ALL_RULES)
    assert snapshot.rules[0].metrics == {"amount": 6, "customers": 4}


def test_a_rule_worked_by_hand():
    pair, other = ([("a", "0.1"), ("b", "0.2")], 1), ([("c", 5), ("d", 5)], 0)
    baskets = as_baskets([pair, other, other, other])
    rules = ruletide.mine(baskets, metrics=FIVE, where="amount < 1", sort_by=FIVE[2], **ALL_RULES)
    assert [rule.consequent for rule in rules.rules] == [("b",), ("a",)]
    found = rules.rules[0].metrics
    assert 0.15 < found.pop("extra_amount") < 0.2
    assert 0.1 + 0.2 != 0.3
    assert found == dict(zip([*FIVE[:3], "customers"], [0.3, 0.1, 0.2, 1], strict=True))


def test_extra_amount_is_negative_below_chance():
    pairs = ["ab", *["ac", "bd", "ad", "bc"] * 5]
    baskets = as_baskets([([(item, 1) for item in pair], 0) for pair in pairs])
    rules = ruletide.mine(baskets, sort_by="extra_amount", **ALL_RULES).rules
    assert {*rules[-1].antecedent, *rules[-1].consequent} == {"a", "b"}
    assert rules[-1].metrics["extra_amount"] < 0


def test_huge_sums_are_rounded_once_and_refused_before_they_overflow():
    line = Decimal("99999999999.9997")
    for n in range(10, 30):
        baskets = as_baskets([([("a", line), ("b", "0.0001")], 0)] * n)
        [found, _] = ruletide.mine(baskets, metrics=["amount"]).rules.column("amount")
        assert found == float((line + Decimal("0.0001")) * n)
    share = as_baskets([([("a", line), ("b", 0)], 0)] * 5000)
    for shares in [share.take(np.arange(10_000) // 2)], [share, share]:
        with pytest.raises(ruletide.PluginError, match="the amounts add up to over"):
            on_shards(shares, metrics=["amount"])


@pytest.mark.parametrize("name", FIVE[:4])
def test_money_without_amounts_is_refused_with_advice(name):
    with pytest.raises(ruletide.OptionError, match=f"{name!r} needs money") as caught:
        ruletide.mine([["a", "b"]] * 5, sort_by=name)
    assert caught.value.options == ("amount", "price")


def test_without_customers_each_basket_is_one():
    assert ruletide.mine([["a", "b"]] * 5, metrics=FIVE[4:]).rules[0].metrics == {"customers": 5}


def test_amounts_change_nothing_unless_a_metric_asks():
    baskets = as_baskets([([("a", 1), ("b", 2)], 1)] * 5)
    assert ruletide.mine(baskets).to_json() == ruletide.mine(list(baskets)).to_json()


RATES = {"bread": 0.2, "coffee": 0.7, 1: 0}
STRANGERS = {
    "taxed": lambda r: r.weighted_consequent_amount(RATES) - r.weighted_antecedent_amount(RATES, 1),
    "share_of_takings": lambda r: r.consequent_amount / r.consequent_sum(r.item_amounts),
    "in_large_baskets": lambda r: sum(
        sizes.start * (band.amount + band.customers) for sizes, band in r.by_size([3, 5])
    ),
    "surprise": lambda r: r.count - r.expected_count + r.has_amounts + 2 * r.has_customers,
}


@pytest.mark.parametrize("per_rule", [False, True])
@pytest.mark.parametrize("name", STRANGERS)
def test_what_a_plugin_is_given_equals_brute_force(name, per_rule):
    check_metric(ruletide.metric(STRANGERS[name], name=name, per_rule=per_rule))
