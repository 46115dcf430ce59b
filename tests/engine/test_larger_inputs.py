"""Inputs too large to enumerate, checked against plain set intersection and published counts."""

import random
from dataclasses import replace
from itertools import combinations

import pytest
from internals import check_store, store_of
from oracle import ALGORITHMS

import ruletide
from ruletide.builtin.algorithms import incremental
from ruletide.builtin.algorithms.fpgrowth import FPGrowth
from ruletide.builtin.algorithms.item_index import ItemIndex
from ruletide.model.tuning import tuning
from ruletide.simulate import DENSE, SPARSE

pytestmark = pytest.mark.slow


def by_intersection(baskets, min_count, max_length=None):
    tidlists = {}
    for index, basket in enumerate(baskets):
        for item in basket:
            tidlists[item] = tidlists.get(item, 0) | 1 << index
    found = {}

    def grow(prefix, options):
        options = [(item, bits) for item, bits in options if bits.bit_count() >= min_count]
        for at, (item, bits) in enumerate(options, 1):
            found[(*prefix, item)] = bits.bit_count()
            if len(prefix) + 1 != max_length:
                grow((*prefix, item), [(other, bits & more) for other, more in options[at:]])

    grow((), sorted(tidlists.items()))
    return found


def counted(snapshot):
    return {itemset.items: itemset.count for itemset in snapshot.itemsets}


@pytest.mark.parametrize("algorithm", ["fpgrowth", "apriori"])
@pytest.mark.parametrize(
    ("n_items", "size", "min_count", "max_length"),
    [(130, 26, 6, None), (75, 68, 150, 3), (70, 68, 100, 2), (64, 62, 160, 3), (18, 16, 60, None)],
)
def test_wide_and_deep_pattern_bases(algorithm, n_items, size, min_count, max_length):
    rng = random.Random(n_items)
    baskets = [rng.sample(range(n_items), size) for _ in range(200)]
    query = {"min_count": min_count, "max_length": max_length, "rules": False}
    snapshot = ruletide.mine(baskets, algorithm=algorithm, **query)
    assert counted(snapshot) == by_intersection(baskets, min_count, max_length)


@pytest.mark.parametrize(
    ("cafe", "support"),
    [
        (replace(SPARSE, baskets_per_day=200, turnover=0.05, extra_items=3000), 0.006),
        (DENSE, 0.42),
    ],
    ids=["changing catalogue", "dense"],
)
def test_carried_counts_follow_a_long_stream(cafe, support):
    """Items turn frequent, ids are reused, the tree is re-sorted and other queries cut in."""
    stream, rng = list(cafe.baskets(12_000)), random.Random(1)
    window = ruletide.Sliding(1500)
    miner = ruletide.Miner(window=window, min_support=support, algorithm="incremental", rules=False)
    seen = 0
    while seen < len(stream):
        step = rng.choice([0, 1, 30, 100, 400])
        miner.add_many(stream[seen : seen + step])
        seen += step
        if rng.random() < 0.05:
            store_of(miner).counted.resort()
        other = rng.choice([{}, {}, {}, {"min_support": support * 0.8}, {"max_length": 2}])
        other |= {"min_count": 5 if cafe is not DENSE else 100}
        snapshot = miner.snapshot(**other)
        assert snapshot == miner.snapshot(**other, algorithm="fpgrowth")
        if rng.random() < 0.1:
            baskets = stream[:seen][-1500:]
            expected = by_intersection(baskets, snapshot.min_count, other.get("max_length"))
            assert counted(snapshot) == expected
    check_store(miner)


def test_the_rows_that_rare_items_share_stay_bounded_as_a_window_grows(monkeypatch):
    """Items that came while there were many rows turn frequent once those have been merged."""
    monkeypatch.setattr(tuning, "shared_bitmap_words", 1 << 13)
    indexes = []

    def make_index(max_bytes):
        indexes.append(ItemIndex(max_bytes))
        return indexes[-1]

    monkeypatch.setattr(incremental, "ItemIndex", make_index)
    rng, miner, baskets = random.Random(3), ruletide.Miner(algorithm="incremental"), []
    for _ in range(24):
        new = [[0, rng.randrange(1, 4000), rng.randrange(1, 40)] for _ in range(500)]
        baskets += new
        miner.add_many(new)
        assert counted(miner.snapshot(min_count=6, rules=False)) == by_intersection(baskets, 6)
    assert indexes[-1].n_shared_rows == 64


def test_incremental_does_not_mine_again(monkeypatch):
    calls, mine = [], FPGrowth.mine
    monkeypatch.setattr(FPGrowth, "mine", lambda *given: calls.append(1) or mine(*given))
    window = ruletide.Sliding(2000, every=50)
    miner = ruletide.Miner(window=window, min_support=0.005, algorithm="incremental")
    miner.subscribe(lambda snapshot: None)
    miner.add_many(SPARSE.baskets(6000))
    assert (miner.stats.boundaries, len(calls)) == (81, 1)


def test_a_changing_catalogue_leaves_nothing_behind():
    miner = ruletide.Miner(window=ruletide.Sliding(500, every=250), changes=True)
    miner.subscribe(lambda snapshot: None)
    for start in range(0, 60_000, 1000):
        miner.add_many([ruletide.Event([f"sku {n}", "bag"], n) for n in range(start, start + 1000)])
    store = store_of(miner)
    assert len(store.dictionary) < 3000
    tree = store.counted
    assert len(tree.arrays.nodes) < 3000
    check_store(miner)


def test_voided_baskets_leave_nothing_behind_a_landmark():
    miner = ruletide.Miner()
    for id in range(20_000):
        miner.add([f"sku {id}"], id=id)
        if id % 100 == 99:
            miner.count([])
            for old in range(id - 99, id + 1):
                miner.remove(old)
    assert len(store_of(miner).keys) < 1000
    assert len(store_of(miner).dictionary) < 3000


@pytest.mark.parametrize(
    ("name", "support", "confidence", "n_itemsets", "n_rules", "n_simple"),
    [
        ("Bakery.csv", 0.01, 0.5, 61, 11, 11),
        ("groceries.csv", 0.001, 0.5, 13_492, 5_829, 5_668),
        ("retail.dat.gz", 0.001, 0.5, 7_589, 6_192, 5_731),
        ("T10I4D100K.dat.gz", 0.001, 0.5, 27_532, 333_757, 72_054),
        ("bms2.dat.gz", 0.001, 0.5, 23_294, 618_389, 107_209),
        ("online_retail.dat.gz", 0.01, 0.5, 1_840, 825, 775),
        ("mushroom.dat.gz", 0.3, 0.9, 2_735, 24_408, 8_030),
        ("chess.dat.gz", 0.8, 0.9, 8_227, 349_298, 42_885),
        ("connect.dat.gz", 0.95, 0.99, 2_201, 20_070, 7_843),
    ],
)
def test_known_counts(data, name, support, confidence, n_itemsets, n_rules, n_simple):
    baskets = ruletide.read(data / name)
    query = {"min_support": support, "min_confidence": confidence}
    snapshot = ruletide.mine(baskets, **query)
    assert (len(snapshot.itemsets), len(snapshot.rules)) == (n_itemsets, n_rules)

    miner, half = ruletide.Miner(**query, max_consequent=1), len(baskets) * 9 // 10
    lists = list(baskets)
    miner.add_many(lists[:half])
    miner.snapshot(algorithm="incremental")
    miner.add_many(lists[half:])
    first, *others = (miner.snapshot(algorithm=algorithm) for algorithm in ALGORITHMS)
    assert (len(first.itemsets), len(first.rules)) == (n_itemsets, n_simple)
    assert all(other == first for other in others)


@pytest.mark.parametrize(
    ("n_items", "size", "min_count", "n_always"),
    [(110, 28, 7, 0), (100, 30, 9, 2), (16, 12, 25, 1)],
)
def test_kinds_in_wide_and_deep_pattern_bases(n_items, size, min_count, n_always):
    rng = random.Random(n_items)
    baskets = [rng.sample(range(n_items), size) for _ in range(150)]
    for basket in baskets:  # items that come only with others make perfect extensions
        basket += [n_items + item for item in basket if item < n_always]
    frequent = by_intersection(baskets, min_count)
    above, below = {items: [] for items in frequent}, {items: [] for items in frequent}
    for items, count in frequent.items():
        for shorter in combinations(items, len(items) - 1):
            above.get(shorter, []).append(count)
            below[items].append(frequent.get(shorter, len(baskets)))
    expected = {
        "closed": {s: n for s, n in frequent.items() if n not in above[s]},
        "maximal": {s: n for s, n in frequent.items() if not above[s]},
        "generators": {s: n for s, n in frequent.items() if n not in below[s]},
    }
    for kind, sets in expected.items():
        assert (
            counted(ruletide.mine(baskets, min_count=min_count, itemsets=kind, rules=False)) == sets
        )


@pytest.mark.parametrize(
    ("name", "support", "n_closed", "n_maximal"),
    [
        ("Bakery.csv", 0.01, 61, 37),
        ("groceries.csv", 0.001, 13_464, 7_794),
        ("retail.dat.gz", 0.001, 7_572, 3_452),
        ("T10I4D100K.dat.gz", 0.001, 26_806, 4_054),
        ("bms2.dat.gz", 0.001, 22_245, 3_803),
        ("online_retail.dat.gz", 0.01, 1_840, 1_348),
        ("mushroom.dat.gz", 0.3, 427, 63),
        ("chess.dat.gz", 0.8, 5_083, 226),
        ("connect.dat.gz", 0.95, 811, 99),
    ],
)
def test_known_closed_and_maximal_counts(data, name, support, n_closed, n_maximal):
    baskets = ruletide.read(data / name)
    for kind, expected in ("closed", n_closed), ("maximal", n_maximal):
        found = ruletide.mine(baskets, min_support=support, itemsets=kind, rules=False)
        assert len(found.itemsets) == expected


@pytest.mark.parametrize(
    ("options", "n_rules"),
    [
        ({"prune": "redundant"}, 5_096),
        ({"consequent": "whole milk"}, 2_679),
        ({"alpha": 0.01, "adjust": "none"}, 5_594),
        ({"alpha": 0.01, "adjust": "bonferroni"}, 1_178),
        ({"alpha": 0.01, "adjust": "holm"}, 1_192),
        ({"alpha": 0.01, "adjust": "bh"}, 5_544),
    ],
)
def test_known_counts_after_pruning(data, options, n_rules):
    baskets = ruletide.read(data / "groceries.csv")
    assert (
        len(ruletide.mine(baskets, min_support=0.001, max_consequent=1, **options).rules) == n_rules
    )


def test_a_few_wide_baskets_have_few_closed_sets():
    rng = random.Random(0)
    baskets = [frozenset(rng.sample(range(1000), 700)) for _ in range(9)]
    shared = {
        frozenset.intersection(*some) for n in range(2, 10) for some in combinations(baskets, n)
    }
    for kind, sets in (
        ("closed", shared),
        ("maximal", {s for s in shared if not any(s < o for o in shared)}),
    ):
        found = ruletide.mine(baskets, min_count=2, itemsets=kind, rules=False)
        assert {frozenset(itemset.items) for itemset in found.itemsets} == sets


def test_only_the_itemsets_that_qualify_count_against_the_budget():
    found = ruletide.mine([range(12)], min_count=1, min_length=10, rules=False, max_patterns=79)
    assert len(found.itemsets) == 79
    with pytest.raises(ruletide.TooManyPatterns, match="finding the itemsets takes more than"):
        ruletide.mine([range(40)], min_count=1, min_length=39)
