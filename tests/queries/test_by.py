"""`by` gives a snapshot for each group, and `given` and `min_baskets` choose among them."""

import pytest
import strategies
from cluster_kit import on_shards
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_groups_exact, groups_of, narrowed

import ruletide

STORES = ["store=1", "store=a=b", "store=2"]
tagged = st.builds(
    list.__add__, strategies.baskets, st.lists(st.sampled_from(STORES), min_size=1, max_size=2)
)
SALES = [["tea", "jam", f"store={name}"] for name in "aaabbc"]


@given(
    st.lists(tagged, min_size=6, max_size=12),
    strategies.queries(),
    st.lists(st.sampled_from([*STORES, "store=shut"]), max_size=3),
    st.integers(1, 4),
)
def test_by_is_given_each_value_in_turn(baskets, query, chosen, least):
    query |= {"by": "store", "min_baskets": least, "given": query.get("given", []) + chosen}
    miner, heard = ruletide.Miner(window=ruletide.Sliding(6, every=1), **query), []
    miner.subscribe(heard.append)
    miner.add_many(baskets)
    window = baskets[-6:]
    last = [snapshot for snapshot in heard if snapshot.sequence == len(baskets) - 5]
    for snapshots in miner.snapshots(), last, on_shards([window[:2], window[2:]], **query):
        assert_groups_exact(snapshots, window, **query)


def test_the_changes_of_chosen_groups():
    baskets = [
        ["tea", ["jam", "bun"][at % 5 % 2], f"store={'ababc'[at % 7 % 5]}", *["card"] * (at % 4)]
        for at in range(60)
    ]
    query = {"by": "store", "given": ["store=a", "card", "store=b"], "min_baskets": 4}
    window, heard = ruletide.Sliding(12, every=4), []
    miner = ruletide.Miner(window=window, changes=True, fdr=None, min_count=1, **query)
    miner.subscribe(heard.append)
    miner.add_many(baskets)
    assert {snapshot.group for snapshot in heard if snapshot.changes} == {"a", "b"}
    assert {snapshot.groups_left_out for snapshot in heard} == {None, 1}
    for snapshot in heard:
        start = snapshot.bounds.places[0]
        names = groups_of(baskets[start : start + 12], **query)[0][snapshot.group]["given"]
        for change in snapshot.changes:
            for first, stats in (start - 4, change.before), (start, change.after):
                held = narrowed(baskets[first : first + 12], None, (), names, ())[0]
                items = {*change.antecedent, *change.consequent}
                assert stats.count == sum(items <= {*basket} for basket in held)


def test_groups_are_chosen_in_any_spelling():
    miner = ruletide.Miner(by="Store", given=["STORE=B", " store=a", "store=shut"])
    miner.add_many(SALES)
    snapshots = miner.snapshots()
    assert [(each.group, each.n_baskets) for each in snapshots] == [("a", 3), ("b", 2)]
    assert "shut" not in snapshots[0].hint
    assert miner.snapshots(given="store=shut")[0].hint.startswith("No basket holds 'store=shut'")


def test_the_groups_that_are_left_out_are_counted(tmp_path):
    miner = ruletide.Miner(by="store", min_baskets=3)
    miner.add_many(SALES)
    miner.save(tmp_path)
    (kept,) = ruletide.Miner.load(tmp_path).snapshots()
    assert (kept.group, ruletide.Snapshot.from_json(kept.to_json()).groups_left_out) == ("a", 2)
    (empty,) = miner.snapshots(min_baskets=4)
    assert (empty.groups_left_out, empty.hint) == (3, "No group reaches min_baskets=4.")
    assert miner.snapshot(by=None).n_baskets == 6


def test_a_tag_that_no_basket_has():
    miner, snapshots = ruletide.Miner(window=ruletide.Tumbling(2), by="stoer"), []
    miner.subscribe(snapshots.append)
    miner.add_many([["a", "store=1"]] * 3)
    assert "did you mean 'store'" in snapshots[0].error
    with pytest.raises(ruletide.OptionError, match="did you mean 'store'"):
        miner.snapshots()
    with pytest.raises(ruletide.OptionError, match=r"use Miner\.snapshots"):
        miner.snapshot()
