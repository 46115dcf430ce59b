"""A refined snapshot equals mining again, or is refused with the reason."""

import gc
import pickle
import weakref
from contextlib import suppress

import pytest
import strategies
from hypothesis import event, given
from hypothesis import strategies as st
from oracle import assert_exact

import ruletide
from ruletide.simulate import Cafe

FIXED = {"given", "taxonomy", "level"}
THRESHOLDS = {"min_count", "min_support"}
BASKETS = list(Cafe().days(2))
SALES = [
    ruletide.Event(items, amounts=[len(item) for item in items], customer=at % 90)
    for at, items in enumerate(BASKETS)
]


@st.composite
def steps(draw):
    """A query, and one or two sets of options to refine it with."""
    first = draw(strategies.queries())
    changes = []
    for _ in range(draw(st.integers(1, 2))):
        other = draw(strategies.queries()) | dict.fromkeys(draw(st.sets(st.sampled_from([*first]))))
        names = sorted(other.keys() - FIXED - ({"across"} - first.keys()))
        changes.append({n: other[n] for n in draw(st.sets(st.sampled_from(names), max_size=3))})
    return first, changes


def merged(query, snapshot, changes):
    """The options with which mining gives what `refine(**changes)` does."""
    own = query | {"metrics": [*snapshot.rules.metrics]}
    added = {
        name: [*own.get(name, ()), *(changes.get(name) or ())]
        for name in ("metrics", "where", "exclude")
        if changes.get(name, ()) is not None
    }
    return {name: value for name, value in (own | changes | added).items() if value is not None}


@given(st.lists(strategies.baskets, max_size=30), steps())
def test_it_equals_brute_force_and_mining_again(baskets, steps):
    query, changes = steps
    snapshot = ruletide.mine(baskets, **query)
    before = snapshot.to_json()
    refined = snapshot
    for each in changes:
        query = merged(query, refined, each)
        try:
            refined = refined.refine(**each)
        except ruletide.OptionError as error:
            event("refused")
            if "Mine again" not in str(error):
                with pytest.raises(ruletide.OptionError):
                    ruletide.mine(baskets, **query)
            break
        again = ruletide.mine(baskets, **query)
        assert (refined.total, refined.min_confidence) == (again.total, again.min_confidence)
        assert [*refined.rules.metrics] == [*again.rules.metrics]
        assert_exact(refined, baskets, **query | {"metrics": ()})
    assert snapshot.to_json() == before


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({}, {"min_confidence": 0.1, "sort_by": "lift", "limit": 20}),
        ({}, {"min_support": 0.02, "prune": "redundant", "alpha": 0.01}),
        ({}, {"containing": "SCONE ", "max_length": 2}),
        ({}, {"exclude": "coffee", "alpha": 0.05}),
        ({}, {"itemsets": "closed", "top_k": 5}),
        ({}, {"rules": False, "itemsets": "maximal"}),
        ({"rules": False}, {"rules": True}),
        ({"limit": 3}, {"limit": None, "sort_by": "lift"}),
        ({"top_k": 30}, {"top_k": 10, "sort_by": "lift"}),
        ({"max_consequent": 1, "sort_by": "lift"}, {"sort_by": "support"}),
        ({"consequent": ["jam", "coffee"]}, {"consequent": "jam", "sort_by": "all_confidence"}),
        ({"given": "coffee"}, {"min_confidence": 0.2}),
        ({"itemsets": "self-sufficient"}, {"sort_by": "lift", "containing": "jam"}),
        ({"alpha": 0.05, "adjust": "holm", "metrics": "amount"}, {"sort_by": "amount"}),
        ({"metrics": "amount"}, {"sort_by": "amount", "min_confidence": 0.7, "alpha": 0.05}),
        ({"where": "customers > 20"}, {"min_confidence": 0.7, "sort_by": "customers"}),
        ({"sort_by": "extra_amount", "limit": 9}, {"limit": 4}),
        ({"sort_by": "extra_amount", "top_k": 9}, {"limit": 4}),
    ],
)
def test_what_the_counts_allow_is_answered(first, then):
    refined = ruletide.mine(SALES, **first).refine(**then)
    assert refined.table
    assert refined == ruletide.mine(SALES, **first | then)


@pytest.mark.parametrize(
    ("first", "then", "cause"),
    [
        ({"min_count": 9}, {"min_count": 8}, "count of 9 or more, and .* down to a count of 8"),
        ({"top_k": 5}, {"top_k": 50}, "top_k=50 needs rarer ones"),
        ({"top_k": 5}, {"where": "lift < 1"}, "top_k=5 needs rarer ones"),
        ({"max_length": 2}, {"max_length": 3}, "fit max_length=2"),
        ({"consequent": "jam"}, {"consequent": "tea"}, r"fit consequent=\['jam'\]"),
        ({"exclude": "jam"}, {"exclude": None}, "no counts for the items in its exclude"),
        ({"itemsets": "closed"}, {"itemsets": None}, "only itemsets='closed'"),
        ({"itemsets": "maximal"}, {"min_count": 99}, "are maximal depends on min_count"),
        ({}, {"given": "tea"}, "given changes the counts"),
        ({}, {"findings": True}, "findings need the baskets"),
        ({}, {"metrics": "amount"}, "'amount' needs the baskets.* metrics='amount'"),
        ({}, {"sort_by": "customers"}, "'customers' needs the baskets"),
        ({"metrics": "amount"}, {"min_confidence": 0.1}, "'amount' needs the baskets"),
        ({"metrics": "amount", "limit": 3}, {"sort_by": "amount"}, "'amount' needs the baskets"),
        ({"metrics": "extra_amount"}, {"exclude": "tea"}, "'extra_amount' needs the baskets"),
        ({}, {"min_suport": 0.1}, "did you mean 'min_support'"),
    ],
)
def test_the_rest_is_refused_by_name(first, then, cause):
    with pytest.raises(ruletide.OptionError, match=cause):
        ruletide.mine(SALES, **first).refine(**then)


def test_a_narrower_group_must_have_no_member_outside_the_wider_one():
    query = {"min_count": 1, "taxonomy": strategies.TAXONOMY, "level": "product"}
    snapshot = ruletide.mine([["a", "x"], ["b", "x"]], containing="department=food", **query)
    assert len(snapshot.refine(containing="category=bun").rules) == 2
    with pytest.raises(ruletide.OptionError, match="fit containing"):
        snapshot.refine(containing="category=tea")  # which has "a", of another department


def test_each_built_in_metric_is_exact_or_refused():
    snapshot, added = ruletide.mine(SALES, consequent="jam"), []
    for name in snapshot.refiner.metrics:
        with suppress(ruletide.OptionError):
            snapshot = snapshot.refine(metrics=name)
            added.append(name)
    assert len(added) > 30
    assert snapshot == ruletide.mine(SALES, consequent="jam", metrics=added)


def test_a_metric_of_one_s_own_with_settings():
    def scaled(r):
        return r.count * r.settings["by"]

    def catalogue(r):
        return len(r.item_counts)

    first = ruletide.mine(BASKETS).refine(metrics=scaled, settings={"scaled": {"by": 2}})
    second = first.refine(settings={"scaled": {"by": 3}})
    assert [s.rules[0].metrics["scaled"] / s.rules[0].count for s in (first, second)] == [2, 3]
    with pytest.raises(ruletide.OptionError, match="'catalogue' needs the baskets"):
        first.refine(metrics=catalogue)


def test_a_raised_default_count_stays():
    snapshot = ruletide.mine([list(range(14))] * 5 + [["tea", "jam"]] * 6)
    refined = snapshot.refine(max_length=2)
    assert (refined.min_count, refined.raised) == (6, snapshot.raised)


def test_an_empty_answer_has_a_hint():
    snapshot = ruletide.mine(BASKETS)
    assert "Did you mean 'scone'" in snapshot.refine(containing="sconne").hint
    for options in {"where": "lift > 999"}, {"min_confidence": 1, "min_count": 50}:
        assert snapshot.refine(**options).hint == ruletide.mine(BASKETS, **options).hint


def test_a_boundary_s_group_outlives_its_miner_and_a_pickle():
    options = {"window": ruletide.Tumbling(400), "by": "store", "changes": True, "findings": True}
    seen, miner = [], ruletide.Miner(**options)
    miner.subscribe(seen.append)
    baskets = [[*basket, f"store={at % 2}"] for at, basket in enumerate(BASKETS[:400])]
    miner.add_many(baskets)
    gone = weakref.ref(miner)
    del miner
    gc.collect()
    assert gone() is None
    refined = pickle.loads(pickle.dumps(seen[1])).refine(min_confidence=0.2)
    assert (refined.group, refined.bounds) == ("1", seen[1].bounds)
    assert (refined.findings, refined.news, refined.changes) == (None, None, None)
    assert_exact(refined, baskets, given=["store=1"], min_confidence=0.2)


def test_a_loaded_or_failed_snapshot_is_refused():
    with pytest.raises(ruletide.OptionError, match="does not know its query"):
        ruletide.Snapshot.from_json(ruletide.mine(BASKETS).to_json()).refine(limit=1)
    with pytest.raises(ruletide.OptionError, match="more than 3 itemsets"):
        ruletide.mine(BASKETS, max_patterns=3, findings=True).refine(limit=1)
