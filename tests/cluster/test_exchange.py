"""Shards in this process, against brute force and against one machine."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
import strategies
from cluster_kit import ListShard, LocalActorPool
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_exact

import ruletide
from ruletide.cluster.mining.search import PartitionSearch, shard_thresholds
from ruletide.cluster.mining.shard import Shard
from ruletide.cluster.mining.sharded_view import ShardSession
from ruletide.engine.views.view import TableView
from ruletide.hooks.registry import Registry
from ruletide.model.arrays import Rows
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.batch import batch_view
from ruletide.query.execute import execute_at_boundary, execute_on_demand
from ruletide.query.plan import QueryPlan

shares = st.lists(st.lists(strategies.baskets, max_size=12), min_size=1, max_size=4)


def pool_of(shares):
    pool = LocalActorPool(ListShard, lambda shard: (shares[shard],), len(shares))
    pool.respawn()
    return pool


def sharded(pool, execute=lambda *given: execute_on_demand(*given, None), **query):
    with ShardSession(pool) as session:
        view = session.view(pool.call("open"))
        return execute(QueryPlan.of(Registry(), None, query), view, WindowBounds())


def forced(way):
    """As if the proposals had overflowed: those of whole sets, or those of pairs too."""
    real = PartitionSearch.by_proposals

    def by_proposals(search, task, allow_skew=False):
        return real(search, task, allow_skew) if allow_skew and way != "counts alone" else None

    if way == "proposals":
        return nullcontext()
    return patch.object(PartitionSearch, "by_proposals", by_proposals)


@pytest.mark.parametrize("way", ["proposals", "pairs, then counts", "counts alone"])
@settings(max_examples=settings().max_examples * 2 // 3)
@given(
    shares, strategies.queries(), st.sampled_from(["auto", "apriori"]), st.sampled_from([9, 999])
)
def test_any_query_on_any_shares(way, shares, query, algorithm, batch):
    pool, baskets = pool_of(shares), [basket for share in shares for basket in share]
    with forced(way), patch.object(tuning, "cluster_candidate_items", batch):
        (snapshot,) = sharded(pool, algorithm=algorithm, **query)
    assert_exact(snapshot, baskets, **query)
    alone = ruletide.mine(baskets, **query)
    assert (snapshot, snapshot.hint, snapshot.unmapped) == (alone, alone.hint, alone.unmapped)
    assert not any(pool.call("n_open_views"))


tagged = st.builds(list.__add__, strategies.baskets, st.sampled_from([["s=1"], ["s=2"]]))


@settings(max_examples=settings().max_examples // 3)
@given(
    st.lists(st.lists(tagged, max_size=8), min_size=2, max_size=3),
    strategies.queries(),
    st.sampled_from([3, 10_000]),
)
def test_groups_metrics_of_sizes_and_refusals_are_as_on_one_machine(shares, query, budget):
    query |= {"by": "s", "metrics": ["adjusted_lift"], "max_patterns": budget}
    view = batch_view([basket for share in shares for basket in share])
    alone = execute_at_boundary(QueryPlan.of(Registry(), None, query), view, WindowBounds())
    together = sharded(pool_of(shares), execute_at_boundary, **query)
    assert [s.error for s in together] == [s.error for s in alone]
    assert together == alone


@given(st.lists(st.integers(1, 10_000), min_size=1, max_size=6), st.data())
def test_no_frequent_set_can_stay_below_every_threshold(sizes, data):
    min_count = data.draw(st.integers(1, sum(sizes)))
    counts = shard_thresholds(sizes, min_count)
    assert min(counts) >= 1
    assert sum(count - 1 for count in counts) < min_count


class Copies(Shard):
    def open(self, n):
        one = batch_view([["a", "b"]])
        baskets = Rows.of([[0, 1]])
        return self.open_view(TableView(baskets, one.dictionary, np.array([n])))


def test_the_most_baskets_are_counted_exactly_and_one_more_is_refused():
    pool = LocalActorPool(Copies, lambda _: (Registry().algorithms,), 2)
    pool.respawn()
    with ShardSession(pool) as session:
        view = session.view([*pool.call_selected("open", {0: (2**30,), 1: (2**30 - 1,)}).values()])
        plan = QueryPlan.of(Registry(), None, {"algorithm": "fpgrowth", "min_confidence": 1})
        (snapshot,) = execute_on_demand(plan, view, WindowBounds(), None)
        assert [(rule.count, rule.lift) for rule in snapshot.rules] == [(2**31 - 1, 1)] * 2
        with pytest.raises(ruletide.InputError, match=r"2,147,483,647 .* not 2,147,483,648"):
            session.view(pool.call("open", 2**30))


def test_a_tiny_shard_abstains():
    assert shard_thresholds([3, 1_000_000], 100) == [4, 97]


def ordinary(seed):
    """Each of 60 items is frequent, and no long set is."""
    chosen = np.random.default_rng(seed).random((1000, 60)) < 0.1
    return [np.flatnonzero(row).tolist() for row in chosen]


@pytest.mark.parametrize(
    "shares",
    [
        [ordinary(0), [list(range(60))] * 2],
        [ordinary(0), [list(range(60))] * 30],
        [ordinary(0) + [list(range(30))] * 35, ordinary(1) + [list(range(30, 60))] * 35],
    ],
    ids=["few and long", "all alike", "no thresholds would do"],
)
def test_a_shard_does_not_blow_up_where_one_machine_would_not(shares):
    query = {"min_count": 45, "max_patterns": 50_000, "min_confidence": 0.2}
    alone, pool = ruletide.mine([b for share in shares for b in share], **query), pool_of(shares)
    assert sharded(pool, **query) == [alone]
    assert pool.n_bytes < 5_000_000


@pytest.mark.parametrize("kind", ["closed", "maximal", "generators"])
def test_condensed_sets_need_no_list_of_all_the_frequent_ones(kind):
    shares = [[list(range(60)), list(range(50))] * 3, [list(range(10, 70))] * 4 + [[1, 99]]]
    query = {"min_count": 4, "itemsets": kind, "rules": False, "max_patterns": 1000}
    assert sharded(pool_of(shares), **query) == [ruletide.mine(shares[0] + shares[1], **query)]


@pytest.mark.parametrize("copies", [3, 5], ids=["together", "in one shard"])
def test_a_true_blow_up_is_refused_in_the_same_words(copies):
    shares = [[list(range(40))] * copies, [list(range(40))] * 3 + [[*range(1, 40), "x"]]]
    with pytest.raises(ruletide.TooManyPatterns) as alone:
        ruletide.mine(shares[0] + shares[1], min_count=5, max_patterns=100_000)
    with pytest.raises(ruletide.TooManyPatterns) as together:
        sharded(pool_of(shares), min_count=5, max_patterns=100_000)
    assert str(together.value) == str(alone.value)


def test_a_refusal_shows_the_longest_basket_in_the_order_of_items():
    shares = [[["a", 10, 11]], [["it's", "a", 10], ["b", 10, 9], ["a", 10, 9]]]
    query, shown = {"min_count": 1, "max_patterns": 2}, r"3 items: \[9, 10, 'a'\]"
    with pytest.raises(ruletide.TooManyPatterns, match=shown):
        ruletide.mine(shares[0] + shares[1], **query)
    with pytest.raises(ruletide.TooManyPatterns, match=shown):
        sharded(pool_of(shares), **query)


def test_an_algorithm_that_leaves_out_subsets_is_named():
    pool = pool_of([[["a", "b"]]] * 2)
    with (
        patch(
            "ruletide.cluster.mining.shard.run_algorithm",
            lambda *_: ruletide.Itemsets.of({(0, 1): 1}),
        ),
        pytest.raises(ruletide.PluginError, match="'auto' gave a set without all of its subsets"),
    ):
        sharded(pool, min_count=1)
