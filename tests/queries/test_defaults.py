"""The default thresholds always answer: their count is raised to the least that fits."""

from unittest.mock import patch

import pytest
import strategies
from cluster_kit import on_shards
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import ALGORITHMS, assert_exact, least_fitting_count

import ruletide
from ruletide.builtin.algorithms import incremental
from ruletide.model.tuning import tuning
from ruletide.query.build_snapshot import least_that_fits

# At most 20 baskets, so that every count above the default of 5 is among those tried in turn.
repeated = st.lists(st.tuples(strategies.baskets, st.integers(1, 7)), min_size=3, max_size=7).map(
    lambda runs: [basket for basket, times in runs for _ in range(times)][:20]
)
untyped = strategies.queries().map(
    lambda query: {k: v for k, v in query.items() if k not in ("min_support", "min_count", "top_k")}
)
limits = st.sampled_from([1, 2, 5, 12, 40])
ORDER = [f"part {n:02}" for n in range(14)]
SALES = [["tea", "bun"], ["tea", "jam"], ["coffee"]] * 138


def at_most(n):
    return patch.object(tuning, "max_default_results", n)


def assert_least(snapshot, baskets, most, **query):
    count = least_fitting_count(baskets, most, **query)
    assert_exact(snapshot, baskets, min_count=count, **query)
    assert (snapshot.raised is not None) == (count > 5)
    assert count == 5 or f"from 5 to {count} baskets" in snapshot.raised


@pytest.mark.slow
@settings(max_examples=settings().max_examples * 2)
@given(repeated, untyped, limits, st.sampled_from(ALGORITHMS))
def test_the_count_is_the_least_that_fits_on_one_machine_or_several(
    baskets, query, most, algorithm
):
    with at_most(most):
        snapshot = ruletide.mine(baskets, algorithm=algorithm, **query)
        assert_least(snapshot, baskets, most, **query)
        assert on_shards([baskets[:6], baskets[6::2], baskets[7::2]], **query) == [snapshot]


@settings(max_examples=settings().max_examples // 4)
@given(repeated, untyped, limits, st.sampled_from(ALGORITHMS))
def test_a_boundary_does_not_depend_on_those_before(baskets, query, most, algorithm):
    window = ruletide.Sliding(10, every=2)
    miner, snapshots = ruletide.Miner(window=window, algorithm=algorithm, **query), []
    miner.subscribe(snapshots.append)
    with at_most(most):
        miner.add_many(baskets)
    for at, snapshot in enumerate(snapshots):
        assert_least(snapshot, baskets[2 * at : 2 * at + 10], most, **query)


@given(st.integers(1, 10**6), st.integers(1, 10**6))
def test_a_distant_count_is_found_in_few_tries(default, distance):
    tried = []

    def answer_at(count):
        tried.append(count)
        return count if count >= default + distance else None

    query = ruletide.Miner().query
    assert least_that_fits(query, default, answer_at) == default + distance
    assert len(tried) <= 42


def test_a_higher_count_can_give_more_maximal_sets():
    """At 5 there are four, at 6 one, at 7 four again, and none from 10 on."""
    baskets = [[*"abcd"]] * 6 + [[item] for item in "abcd" * 3 + "xyz" * 5]
    with at_most(2):
        assert ruletide.mine(baskets, itemsets="maximal", rules=False).min_count == 6


def test_one_long_order_that_repeats_is_named():
    snapshot = ruletide.mine([ORDER] * 5 + SALES)
    assert_exact(snapshot, [ORDER[:1]] * 5 + SALES, min_count=6)
    assert snapshot.raised == (
        "The minimum count was raised from 5 to 6 baskets, because a lower one gives too many "
        "rules or itemsets (the limit is 100,000). Here, 5 baskets share the same 14 items "
        "('part 00', 'part 01', 'part 02' and others), as when a long order repeats, and each "
        "combination counts. To see rarer rules, keep them short with max_length=2."
    )
    assert snapshot.raised in str(snapshot)
    assert "The minimum count was raised" in snapshot._repr_html_()
    assert ruletide.Snapshot.from_json(snapshot.to_json()).raised == snapshot.raised
    assert ruletide.mine([ORDER] * 5 + SALES, max_length=2).raised is None


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("query", [{}, {"rules": False}, {"itemsets": "closed"}, {"alpha": 0.05}])
def test_when_nothing_fits_the_answer_is_empty_and_says_why(algorithm, query):
    snapshot = ruletide.mine([range(40)] * 5 + [[]], algorithm=algorithm, **query)
    assert (snapshot.min_count, len(snapshot.itemsets), snapshot.hint) == (6, 0, None)
    assert "That leaves no" in snapshot.raised
    assert "5 baskets share the same 40 items" in snapshot.raised


@pytest.mark.parametrize("typed", [{"min_count": 5}, {"min_support": 0.01}, {"top_k": 100}])
def test_a_typed_threshold_is_never_changed(typed):
    baskets = [ORDER[:4]] * 5 + SALES
    with at_most(3):
        snapshot = ruletide.mine(baskets, **typed)
    assert snapshot.raised is None
    assert_exact(snapshot, baskets, **typed)


def test_max_patterns_refuses_an_answer_and_never_changes_it():
    baskets = [ORDER] * 5 + SALES
    assert ruletide.mine(baskets, max_patterns=6) == ruletide.mine(baskets)
    with pytest.raises(ruletide.TooManyPatterns, match=r"more than 5 itemsets.* count of 6"):
        ruletide.mine(baskets, max_patterns=5)
    with pytest.raises(ruletide.TooManyPatterns, match=r"more than 40 rules.* count of 5"):
        ruletide.mine([ORDER[:4]] * 5 + SALES, max_patterns=40)


def test_filters_choose_from_a_bounded_number_of_rules():
    """Twelve items give 523,250 rules, and thirteen 1,577,940."""
    counts = [
        ruletide.mine([ORDER[:size]] * 5 + SALES, where="count > 5").min_count for size in (12, 13)
    ]
    assert counts == [5, 6]


def test_each_group_has_its_own_count():
    miner = ruletide.Miner(by="shop")
    miner.add_many([[*basket, "shop=a"] for basket in [ORDER] * 7 + SALES])
    miner.add_many([[*basket, "shop=b"] for basket in SALES])
    assert [(s.min_count, bool(s.raised)) for s in miner.snapshots()] == [(8, True), (5, False)]


def test_tries_at_higher_counts_leave_the_carried_counts_alone():
    miner, snapshots = (
        ruletide.Miner(window=ruletide.Sliding(420, every=3), algorithm="incremental"),
        [],
    )
    miner.subscribe(snapshots.append)
    with patch.object(incremental, "Border", wraps=incremental.Border) as starts:
        miner.add_many([ORDER[:11]] * 9 + SALES + SALES[:9])
    assert [s.min_count for s in snapshots] == [10, 7, 5, 5, 5]
    assert starts.call_count == 1


def test_a_rule_does_not_vanish_or_appear_because_the_count_moved():
    def window(*extra):
        usual = [["x", "y"]] * 6 + [*extra]
        return usual + [["coffee"]] * (100 - len(usual))

    miner, snapshots = ruletide.Miner(window=ruletide.Tumbling(100), changes=True, fdr=None), []
    miner.subscribe(snapshots.append)
    miner.add_many(window(*[["old", "hat"]] * 20, *[["p", "q"]] * 6))
    miner.add_many(window(*[ORDER] * 8, *[["p", "q"]] * 6, *[["p"]] * 2))
    miner.add_many(window(*[["p", "q"]] * 6, *[["p"]] * 2, *[["new", "cap"]] * 5))
    assert [s.min_count for s in snapshots] == [5, 9, 5]

    def kinds(changes):
        return {change.antecedent[0]: change.kind for change in changes}

    gone = {"old": "vanished", "hat": "vanished"}
    assert kinds(snapshots[1].changes) == gone | {"p": "weakened"}
    assert kinds(snapshots[2].changes) == {"new": "appeared", "cap": "appeared"}
    # Without the baskets, a count below 9 is unknown, so only a rule that had more has vanished.
    assert kinds(snapshots[1].diff(snapshots[0], fdr=None)) == gone
    assert kinds(snapshots[2].diff(snapshots[1], fdr=None)) == {}
