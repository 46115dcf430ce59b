"""Self-sufficient itemsets, against their definition, on one machine and on several."""

from itertools import combinations, product
from unittest.mock import patch

import numpy as np
import pytest
import strategies
from cluster_kit import on_shards
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import tiny_batches
from oracle import ALGORITHMS, assert_exact

import ruletide
from ruletide.cluster.mining.search import PartitionSearch
from ruletide.engine.rules import self_sufficient

KIND = {"itemsets": "self-sufficient"}
CAUSES = ["fuel", "heat", "oxygen"]
MIXES = [list(causes) for length in range(4) for causes in combinations(CAUSES, length)]
#: The causes are independent. Fire is rare unless all three meet.
FIRES = (
    MIXES[:-1] * 60 + [[*CAUSES, "fire"]] * 59 + [[*mix, "fire"] for mix in MIXES[:-1]] + MIXES[-1:]
)

# Only baskets that repeat can be significant, and a superset needs its parts to occur apart too.
runs = st.tuples(st.lists(st.sampled_from(strategies.ITEMS[:6]), max_size=5), st.integers(1, 30))
repeated = st.tuples(st.lists(runs, min_size=3, max_size=7), st.integers(0, 80)).map(
    lambda drawn: (
        [part for basket, times in drawn[0] for part in [basket] * times + [basket[1:], basket[:2]]]
        + [[]] * drawn[1]
    )
)
plain = st.fixed_dictionaries(
    {"min_count": st.integers(1, 6)}, optional={"alpha": st.just(0.9713), "rules": st.just(False)}
)
queries = (plain | strategies.queries()).map(lambda query: query | KIND)


def sets_of(baskets, **options):
    return [itemset.items for itemset in ruletide.mine(baskets, **KIND, **options).itemsets]


@given(repeated, queries, st.sampled_from(ALGORITHMS))
def test_the_sets_and_their_rules_are_exact(baskets, query, algorithm):
    with tiny_batches():
        assert_exact(ruletide.mine(baskets, algorithm=algorithm, **query), baskets, **query)


@pytest.mark.slow
@settings(max_examples=settings().max_examples * 2)
@given(repeated, queries)
def test_a_window_and_a_cluster_give_the_same(baskets, query):
    miner, shares = ruletide.Miner(**query), [baskets[:20], baskets[20::2], baskets[21::2]]
    miner.add_many(baskets)
    assert_exact(miner.snapshot(), baskets, **query)
    alone = ruletide.mine(baskets, **query)
    assert on_shards(shares, **query) == [alone]
    with patch.object(PartitionSearch, "by_proposals", return_value=None):  # level by level
        assert on_shards(shares, **query) == [alone]


@pytest.mark.parametrize("seed", range(2))
def test_planted_sets_within_each_other_are_exact(seed):
    """These reach longer sets than Hypothesis does, both explained by a superset and not."""
    rng = np.random.default_rng(seed)
    held = rng.random((500, 7)) < 0.15
    for items in range(5), range(3), range(2, 4), range(3, 7):
        held[np.ix_(rng.random(500) < 0.07, items)] = True
    baskets, query = [np.flatnonzero(row).tolist() for row in held], KIND | {"min_count": 2}
    with tiny_batches():
        assert_exact(snapshot := ruletide.mine(baskets, **query), baskets, **query)
    found = {itemset.items for itemset in snapshot.itemsets}
    assert {(0, 1, 2), (3, 4, 5, 6)} <= found
    assert (3, 5, 6) not in found


def test_a_superset_explains_its_subsets():
    assert sets_of(FIRES) == [("fire", *CAUSES)]
    assert sets_of(FIRES, max_length=2) == [*product(["fire"], CAUSES)]
    assert sets_of(FIRES, antecedent="fuel", consequent="fire") == []
    assert on_shards([FIRES[:99], FIRES[99:]], **KIND) == [ruletide.mine(FIRES, **KIND)]


def test_each_group_is_judged_in_its_own_baskets():
    miner = ruletide.Miner(by="site", **KIND)
    miner.add_many([[*basket, "site=a"] for basket in FIRES])
    miner.add_many([[*mix, "site=b"] for mix in MIXES * 60])
    assert [[s.items for s in each.itemsets] for each in miner.snapshots()] == [sets_of(FIRES), []]


def test_a_long_order_that_repeats_gives_only_its_pairs():
    """Seventy items are too many for bit masks, and their 2^70 sets are never listed."""
    baskets = [range(70)] * 9 + [[]] * 200
    assert sorted(sets_of(baskets)) == [*combinations(range(70), 2)]


def test_an_implied_item_is_found_among_too_many_for_bit_masks():
    others = [[item] for item in range(70)] * 30
    baskets = [["x", "y", *range(70)]] * 9 + [["y"]] * 9 + others
    assert sets_of(baskets, min_count=9, antecedent="x", consequent="y") == [("x", "y")]
    assert ("x", "y") in sets_of(baskets, min_count=9)


def test_too_many_supersets_are_refused():
    with (
        patch.object(self_sufficient, "_MAX_SUPERSETS", 2),
        pytest.raises(ruletide.TooManyPatterns, match="finding the itemsets takes more than"),
    ):
        sets_of(FIRES, min_count=5)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"exclude": "fire"}, "is self-sufficient at alpha=0.05."),
        ({"alpha": 1e-99, "rules": False}, "is self-sufficient at alpha=1e-99."),
        ({"min_count": 70}, "(min_count=59) would give some."),
    ],
)
def test_an_empty_result_says_why(options, hint):
    assert ruletide.mine(FIRES, **KIND, **options).hint.endswith(hint)


def test_groceries(data):
    """SPMF's OPUS Miner gives the same 378 pairs."""
    baskets = ruletide.read(data / "groceries.csv")
    assert len(sets_of(baskets, min_support=0.001)) == 407
    assert len(sets_of(baskets, min_count=1, max_length=2)) == 378
