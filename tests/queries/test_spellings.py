"""Items and tags are found as people type them."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_exact

import ruletide
from ruletide.model import name_matching

SALES = [["CAFÉ  crème ", "bun"], ["CAFÉ  crème ", "bun", "jam"], ["jam", "bun"], ["tea"]]


@pytest.mark.parametrize("option", ["antecedent", "consequent", "exclude", "given"])
@pytest.mark.parametrize("name", ["café crème", " Cafe\u0301 Cre\u0300me", "\uff43afé crème"])
def test_an_item_in_any_case_or_spacing(option, name):
    snapshot = ruletide.mine(SALES, min_count=1, **{option: name})
    assert_exact(snapshot, SALES, min_count=1, **{option: [SALES[0][0]]})


def test_an_exact_match_wins_and_several_near_ones_are_named():
    baskets = [["Tea", "bun"], ["TEA", "jam"], ["TEA"]]
    assert ruletide.mine(baskets, given="Tea").n_baskets == 1
    assert ruletide.mine(baskets, given="tea").hint.endswith("may be 'TEA' or 'Tea'.")


def test_an_exact_name_folds_no_label():
    with patch.object(name_matching, "fold", side_effect=AssertionError):
        assert ruletide.mine(SALES, min_count=1, given="bun", exclude="tea", consequent="jam").rules


def test_a_cart_in_any_case_or_spacing():
    snapshot = ruletide.mine(SALES, min_count=1)
    assert [offer.item for offer in snapshot.recommend(["Café Crème", "JAM"])] == ["bun"]


def groups(baskets, **options):
    miner = ruletide.Miner(min_count=1, max_length=1, **options)
    miner.add_many(baskets)
    return {s.group: {i.items[0]: i.count for i in s.itemsets} for s in miner.snapshots()}


def test_by_takes_every_spelling_of_its_tag():
    baskets = [["Store=1", "a"], ["store=1", "a"], ["store=9", "b"], ["STORE =3", "c"], ["d"]]
    assert groups(baskets, by="store") == {"1": {"a": 2}, "3": {"c": 1}, "9": {"b": 1}}


def test_by_with_one_of_its_values_given():
    baskets = [["Store=1", "a"], ["Store=1", "a", "b"], ["Store=2", "b"]]
    assert groups(baskets, by="store", given="store=1") == {"1": {"a": 2, "b": 1}}
    assert groups(baskets, by="store", given=["store=1", "b"]) == {"1": {"a": 1}}
    with pytest.raises(ruletide.OptionError, match="leave no basket with the tag"):
        groups(baskets, by="store", exclude=["store=1", "store=2"])


teas = st.lists(st.sampled_from(["tea", "Tea", "TEA", "a", "b", "c"]), max_size=4, unique=True)


@given(st.lists(teas, min_size=5, max_size=12), st.sampled_from(["given", "exclude"]))
def test_changes_are_exact_as_spellings_come_and_go(baskets, option):
    def seen(window):
        spellings = {item for basket in window for item in basket if item.lower() == "tea"}
        tea = spellings if len(spellings) == 1 else {"tea"}
        return [{*basket} - tea for basket in window if option == "exclude" or tea <= {*basket}]

    options, heard = {"changes": True, "fdr": None, "min_count": 1, option: "tea"}, []
    miner = ruletide.Miner(window=ruletide.Sliding(4, every=1), **options)
    miner.subscribe(heard.append)
    miner.add_many(baskets)
    for at, snapshot in enumerate(heard):
        for change in snapshot.changes:
            items = {*change.antecedent, *change.consequent}
            for start, stats in (at - 1, change.before), (at, change.after):
                assert stats.count == sum(items <= b for b in seen(baskets[start : start + 4]))
