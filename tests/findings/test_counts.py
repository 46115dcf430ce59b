"""Every figure of a pair and of a finding equals brute force, however the baskets are held."""

import random
import tracemalloc
from collections import Counter
from decimal import Decimal
from itertools import combinations

import numpy as np
import pytest
from cluster_kit import on_shards
from findings_kit import Sale, as_baskets, found, holding, plugin_of, random_sales, sets_of, visits
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import tiny_batches
from scipy.special import betainc

import ruletide

ITEMS = ["a", "b", "c", "d", "1", 1, -7]
lines = st.dictionaries(st.sampled_from(ITEMS), st.decimals(0, 10**6, places=4), max_size=6)
repeated = st.tuples(st.builds(Sale, lines, st.integers(0, 3)), st.integers(1, 4))
sales = st.lists(repeated, min_size=4, max_size=15).map(
    lambda some: [sale for sale, times in some for _ in range(times)]
)
seeds = st.integers(0, 10**6)
some = settings(max_examples=settings().max_examples // 4)
few = settings(max_examples=settings().max_examples // 12)
PLANTED = {"together": [("gin", "tonic"), ("red", "blue", "green")], "instead": [("big", "small")]}


def read_pairs(mine):
    """Return the columns of all the pairs that a kind of finding is offered, and the seen ones."""
    table, seen = {}, {}

    def spy(counts):
        def labelled(pairs, *columns):
            sides = zip(pairs.antecedent, pairs.consequent, strict=True)
            keys = [(counts.items[left], counts.items[right]) for left, right in sides]
            values = zip(*(getattr(pairs, name).tolist() for name in columns), strict=True)
            return dict(zip(keys, values, strict=True))

        pairs = counts.of(*np.triu_indices(len(counts.items), 1))
        table.update(labelled(pairs, "count", "customers", "amount", "expected", "p_value"))
        seen.update(labelled(counts.frequent(2), "count"))
        return ruletide.Ties(pairs)

    mine(findings=True, plugins=[plugin_of(spy)])
    return table, seen


def expected_counts(baskets):
    options = {"min_count": 1, "min_confidence": 0, "max_length": 2, "metrics": "adjusted_lift"}
    rules = ruletide.mine(baskets, **options).rules
    return {(*r.antecedent, *r.consequent): r.count / r.metrics["adjusted_lift"] for r in rules}


@some
@given(sales, st.integers(1, 3))
def test_the_pairs_that_a_kind_is_given(sales, n_shards):
    baskets = as_baskets(sales)
    shares = [as_baskets(sales[shard::n_shards]) for shard in range(n_shards)]
    with tiny_batches():
        table, seen = read_pairs(lambda **query: ruletide.mine(baskets, **query))
        assert (table, seen) == read_pairs(lambda **query: on_shards(shares, **query))
    assert (table, seen) == read_pairs(lambda **query: ruletide.mine(baskets, **query))

    common = [item for item in ITEMS if len(holding(sales, item)) >= 5]
    assert set(map(frozenset, table)) == set(map(frozenset, combinations(common, 2)))
    assert seen == {pair: (row[0],) for pair, row in table.items() if row[0] >= 2}
    by_the_metric = expected_counts(baskets)
    for pair, (count, customers, amount, expected, _) in table.items():
        both = holding(sales, *pair)
        assert len(holding(sales, pair[0])) <= len(holding(sales, pair[1]))
        assert (count, customers) == (len(both), len(visits(both)))
        assert amount == float(sum(sale.lines[item] for sale in both for item in pair))
        assert not count or expected == pytest.approx(by_the_metric[pair])


def plain_p_value(sales, first, second, expected):
    """The test as docs/findings.md gives it."""
    holders = holding(sales, first), holding(sales, second)
    draws = min(sum(len(sale.lines) > 1 for sale in each) for each in holders)
    both, independent = (
        holding(sales, first, second),
        len(holders[0]) * len(holders[1]) / len(sales),
    )
    is_above = len(both) > expected
    odds = expected / (draws - expected) * (1.1 if is_above else 1 / 1.1)
    share = (max if is_above else min)(odds / (1 + odds), independent / draws)

    def tail(hits, draws):
        if is_above:
            return betainc(hits, draws - hits + 1, share) if hits >= 5 else 1
        return betainc(draws - hits, hits + 1, 1 - share)

    if not any(sale.customer for sale in sales):
        return tail(len(both), draws)

    def others(some):
        return sum(n * n for n in visits(some)) / len(some) - 1 if some else 0

    effect = 1 + max(others(both), others(holders[0]) * others(holders[1]) / others(sales))
    once_each = tail(len(visits(both)), draws) if is_above else 1
    return min(2 * min(tail(len(both) / effect, draws / effect), once_each), 1)


@few
@given(seeds, st.sampled_from([0, 150]))
def test_the_figures_of_a_finding(seed, n_customers):
    sales = random_sales(seed, customers=n_customers, **PLANTED)
    findings, by_the_metric = found(sales), expected_counts(as_baskets(sales))
    table, _ = read_pairs(lambda **query: ruletide.mine(as_baskets(sales), **query))
    assert {"gin", "tonic"} in sets_of(findings)
    assert {"red", "blue", "green"} in sets_of(findings)
    assert sets_of(findings, "substitutes") == [{"big", "small"}]

    for finding in findings:
        left, right = pair = finding.items[:2]
        assert (finding.antecedent, finding.consequent) == ((left,), (right,))
        both, expected = holding(sales, *pair), by_the_metric.get(pair, finding.expected)
        assert finding.count == len(both)
        assert finding.confidence == len(both) / min(len(holding(sales, item)) for item in pair)
        assert (finding.expected, finding.ratio) == pytest.approx((expected, len(both) / expected))
        assert finding.customers == (len(visits(both)) if n_customers else None)
        assert finding.amount == float(sum(sale.lines[item] for sale in both for item in pair))
        money = [sale.lines[right] for sale in both or holding(sales, right)]
        mean = float(sum(money) / len(money))
        assert finding.extra_amount == pytest.approx(mean * (len(both) - expected))
        # With customers the counts are not whole, and a tail is then known only roughly.
        p_value, tolerance = table[pair][-1], 0.2 if n_customers else 1e-3
        assert p_value == pytest.approx(plain_p_value(sales, *pair, expected), tolerance, 0)
        assert p_value < finding.p_value <= 0.05


def test_the_p_value_allows_for_every_pair():
    sales = random_sales(0, together=[("gin", "tonic")])
    [finding] = found(sales)
    counts = Counter(item for sale in sales for item in sale.lines)
    rank = sum(count >= counts[finding.items[0]] for count in counts.values())
    weight = 1 / (rank * (rank - 1)) / sum(1 / r for r in range(2, len(counts) + 1)) / 2
    alone = plain_p_value(sales, "gin", "tonic", finding.expected)

    def above(counts):
        return ruletide.Ties(counts.above_chance)

    plain = found(sales, plugins=[plugin_of(above)])[-1]
    assert plain.p_value == pytest.approx(alone / weight, 1e-3, 0)
    assert plain.p_value <= finding.p_value  # a bundle's also allows for the room that others take
    assert not found(sales, alpha=plain.p_value / 2)


@few
@given(seeds, st.integers(2, 4))
def test_they_depend_on_the_baskets_alone(seed, n_shards):
    older = random_sales(seed + 1, 300, together=[("x", "y")], fillers=[*"hgfedcba"])
    sales = random_sales(seed, customers=150, **PLANTED)
    findings = found(sales)
    assert found(random.Random(seed).sample(sales, len(sales))) == findings
    shares = [as_baskets(sales[shard::n_shards]) for shard in range(n_shards)]
    assert on_shards(shares, findings=True, max_length=1)[0].findings == findings

    window, boundaries = ruletide.Sliding(len(sales), every=300), []
    miner = ruletide.Miner(window=window, findings=True, max_length=1)
    miner.subscribe(boundaries.append)
    miner.add_many(as_baskets(older + sales))
    assert miner.snapshot().findings == boundaries[-1].findings == findings
    assert {"x", "y"} in sets_of(boundaries[0].findings)


def test_groups_given_and_exclude_equal_mining_those_baskets():
    shops = {
        "north": random_sales(1, together=[("gin", "tonic"), ("x", "y")]),
        "south": random_sales(2, together=[("tea", "jam")], instead=[("big", "small")]),
    }
    tagged = [
        Sale(sale.lines | {f"shop={shop}": Decimal(), f"till={at % 2}": Decimal()})
        for shop, sales in shops.items()
        for at, sale in enumerate(sales)
    ]
    query = {"findings": True, "max_length": 1, "by": "shop"}
    miner = ruletide.Miner(**query)
    miner.add_many(as_baskets(tagged))
    by_shop = {shop: found(sales) for shop, sales in shops.items()}
    assert {each.group: each.findings for each in miner.snapshots()} == by_shop
    sharded = on_shards([as_baskets(tagged[:700]), as_baskets(tagged[700:])], **query)
    assert {each.group: each.findings for each in sharded} == by_shop

    without_x = [Sale({k: v for k, v in s.lines.items() if k != "x"}) for s in shops["north"]]
    narrowed = found(tagged, given="shop=north", exclude="x")
    assert narrowed == found(without_x)
    assert sets_of(narrowed) == [{"gin", "tonic"}]


def test_a_large_catalogue_needs_no_matrix_of_all_its_pairs():
    rng, n_products = np.random.default_rng(0), 100_000
    codes = np.concatenate([rng.permutation(n_products) for _ in range(6)])
    offsets = np.arange(0, len(codes) + 1, 4)
    codes[offsets[:40, None] + [0, 1]] = 99_998, 99_999
    baskets = ruletide.Baskets(list(range(n_products)), offsets, codes)
    found([["a", "b"]] * 5)
    tracemalloc.start()
    try:
        findings, (_, peak) = found(baskets), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sets_of(findings) == [{99_998, 99_999}]
    assert peak < 100e6
