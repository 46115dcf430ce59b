"""Cases that other miners get wrong. In `mine("ab ab a")`, each word is a basket of letters."""

import csv
import io
import json
import math
import subprocess
import sys
from itertools import permutations

import pytest
from oracle import ALGORITHMS

import ruletide


@pytest.fixture(params=[(name, live) for name in ALGORITHMS for live in (False, True)], ids=str)
def mine(request):
    algorithm, live = request.param

    def run(baskets, **options):
        baskets = [list(word) for word in baskets.split()] if isinstance(baskets, str) else baskets
        if not {"min_support", "min_count"} & options.keys():
            options["min_count"] = 1
        if not live:
            return ruletide.mine(baskets, algorithm=algorithm, **options)
        miner = ruletide.Miner(algorithm=algorithm, **options)
        miner.snapshot()
        miner.add_many(baskets)
        return miner.snapshot()

    return run


def sets(snapshot):
    return {"".join(map(str, itemset.items)): itemset.count for itemset in snapshot.itemsets}


def arrows(snapshot):
    return {f"{''.join(r.antecedent)}>{''.join(r.consequent)}": r for r in snapshot.rules}


def test_support_at_the_edge(mine):
    snapshot = mine("ab " * 7 + "c " * 93, min_support=0.07)
    assert sets(snapshot) == {"a": 7, "b": 7, "ab": 7, "c": 93}


def test_confidence_at_the_edge(mine):
    assert arrows(mine("ab ab ab a c", min_confidence=0.75)).keys() == {"a>b", "b>a"}


def test_confidence_one(mine):
    assert arrows(mine("ab ab ac", min_count=2, min_confidence=1)).keys() == {"b>a"}


def test_senseless_threshold(mine):
    with pytest.raises(ruletide.OptionError, match=r"above 0 and at most 1, not 0$"):
        mine("a", min_support=0)
    with pytest.raises(ruletide.OptionError, match="use min_count"):
        mine("a", min_support=2)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_item_turns_frequent(algorithm):
    miner = ruletide.Miner(min_count=2, algorithm=algorithm)
    miner.add_many([["p", "q"], ["p"]])
    assert sets(miner.snapshot()) == {"p": 2}
    miner.add(["q"])
    assert sets(miner.snapshot()) == {"p": 2, "q": 2}


def test_order_of_arrival(mine):
    snapshots = [mine(" ".join(words)) for words in permutations(["ab", "ba", "a", "b"])]
    assert sets(snapshots[0]) == {"a": 3, "b": 3, "ab": 2}
    assert len({snapshot.to_json() for snapshot in snapshots}) == 1


def test_one_antecedent_two_rules(mine):
    assert arrows(mine("ab ac")).keys() == {"a>b", "a>c", "b>a", "c>a"}


def test_no_rule_passes(mine):
    snapshot = mine("abc abc ab ac bc", min_count=2, min_confidence=0.9)
    assert snapshot.to_csv() == "antecedent,consequent,count,support,confidence,lift\n"


@pytest.mark.parametrize("baskets", ["a b", ""])
def test_nothing_frequent(mine, baskets):
    document = json.loads(mine(baskets, min_support=0.9).to_json())
    assert (document["rules"], document["itemsets"]) == ([], [])


def test_several_items_on_the_right(mine):
    rules = arrows(mine("abc abc", min_confidence=1))
    assert len(rules) == 12
    assert "a>bc" in rules


def test_no_hidden_length_limit(mine):
    assert len(mine("abcdefghijk " * 2, min_count=2).itemsets) == 2047


def test_repeats(mine):
    assert sets(mine("aab b")) == {"a": 1, "b": 2, "ab": 1}


def test_mixed_types(mine):
    found = {s.items: s.count for s in mine([[1, "a"], [1, "a"], ["1"]]).itemsets}
    assert found == {(1,): 2, ("a",): 2, (1, "a"): 2, ("1",): 1}


def test_a_string_for_a_basket(mine):
    with pytest.raises(ruletide.Rejected, match=r"basket 1 .*not a bare string"):
        mine([["tea"], "tea"])


def test_exports_lose_nothing(mine):
    snapshot = mine([["tea, green", 'jam "x"', "=1+1", "a\nb", 7]])
    assert ruletide.Snapshot.from_json(snapshot.to_json()).rules == snapshot.rules
    rows = list(csv.DictReader(io.StringIO(snapshot.to_csv())))
    sides = [(json.loads(row["antecedent"]), json.loads(row["consequent"])) for row in rows]
    assert sides == [(list(r.antecedent), list(r.consequent)) for r in snapshot.rules]


def test_blow_up(mine):
    with pytest.raises(ruletide.TooManyPatterns, match=r"count of 2 .* has 40 items.* max_length"):
        mine([["a", "b"]] * 98 + [list(range(40))] * 2, min_count=2)


def test_wide_catalogue(mine):
    snapshot = mine([[f"sku {n}"] for n in range(100_000)], min_count=2)
    assert (snapshot.n_baskets, len(snapshot.itemsets)) == (100_000, 0)


def test_conviction(mine):
    assert arrows(mine("ab c", metrics=["conviction"]))["a>b"].metrics["conviction"] == math.inf
    snapshot = mine("ab b", metrics=["conviction"])
    assert math.isnan(arrows(snapshot)["a>b"].metrics["conviction"])
    assert [rule["conviction"] for rule in json.loads(snapshot.to_json())["rules"]] == [None, 1.0]
    assert '"conviction":"inf"' in mine("ab c", metrics=["conviction"]).to_json()


def test_the_budget_is_inclusive(mine):
    assert len(mine("abcd", max_patterns=15, rules=False).itemsets) == 15
    with pytest.raises(ruletide.TooManyPatterns, match="more than 14 itemsets"):
        mine("abcd", max_patterns=14, rules=False)
    assert len(mine("abcd", max_patterns=50).rules) == 50
    with pytest.raises(ruletide.TooManyPatterns, match=r"more than 49 rules.*min_confidence"):
        mine("abcd", max_patterns=49)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
def test_a_refusal_is_cheap_and_leaves_the_miner_whole():
    script = f"""
import re, ruletide
for algorithm in {ALGORITHMS}:
    for size, options in (40, {{}}), (5000, {{}}), (5000, {{"max_length": 3}}), (20, {{}}):
        miner = ruletide.Miner(min_count=1, algorithm=algorithm)
        miner.add(["a", "b"])
        miner.snapshot()
        miner.add(range(size), id="long")
        try:
            miner.snapshot(**options)
        except ruletide.TooManyPatterns:
            miner.remove("long")
            print(len(miner.snapshot().rules))
for size in 40, 300:
    try:
        ruletide.mine([range(size)], min_count=1, itemsets="closed")
    except ruletide.TooManyPatterns as error:
        print(2 * ("rules=False" in str(error)))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    *n_rules, peak_kb = map(int, output.split())
    assert n_rules == [2] * 18
    assert peak_kb < 2_000_000


@pytest.mark.slow
@pytest.mark.parametrize("size", [40, 1500])
def test_long_patterns_are_found_directly(mine, size):
    baskets, long = [["a", "b"]] * 98 + [list(range(size))] * 2, tuple(range(size))
    for kind in "closed", "maximal":
        found = mine(baskets, min_count=2, itemsets=kind, rules=False).itemsets
        assert [(s.items, s.count) for s in found] == [(("a", "b"), 98), (long, 2)]
    assert len(mine(baskets, min_count=2, itemsets="generators").itemsets) == size + 2


@pytest.mark.parametrize("size", [40, 90])
def test_one_maximal_set_above_countless_closed_ones(mine, size):
    baskets = [[item for item in range(size) if item != left_out] for left_out in range(size + 1)]
    [found] = mine(baskets, itemsets="maximal", rules=False).itemsets
    assert (found.items, found.count) == (tuple(range(size)), 1)


def test_rules_from_maximal_sets(mine):
    rules = arrows(mine("ab ab a", itemsets="maximal", min_count=2))
    assert {name: rule.confidence for name, rule in rules.items()} == {"a>b": 2 / 3, "b>a": 1}


@pytest.mark.slow
def test_maximal_under_a_length_limit(mine):
    assert sets(mine("abc abc", itemsets="maximal", max_length=2)).keys() == {"ab", "ac", "bc"}
    found = mine([range(40)], itemsets="maximal", max_length=40, rules=False).itemsets
    assert [len(itemset.items) for itemset in found] == [40]


def test_a_closed_set_is_judged_by_items_that_the_sides_leave_out(mine):
    assert not mine("abc", itemsets="closed", max_length=3, antecedent="a", consequent="b").itemsets


def test_target_item(mine):
    rules = arrows(mine("abt abt ab", consequent="t", min_count=2))
    assert {name: r.confidence for name, r in rules.items()} == dict.fromkeys(
        ["a>t", "b>t", "ab>t"], 2 / 3
    )


def test_an_item_allowed_on_both_sides(mine):
    assert arrows(mine("ab ab", antecedent=["a", "b"], consequent=["b"])).keys() == {"a>b"}


def test_redundancy_tie(mine):
    kept = arrows(mine("abc abc ac b", min_count=2, prune="redundant"))
    assert "a>c" in kept
    assert "ab>c" not in kept


def test_pruning_at_scale(mine):
    pairs = [[2 * n, 2 * n + 1] for n in range(50_000)]
    assert len(mine(pairs, prune="redundant").rules) == 100_000


def test_repeated_advice(mine):
    assert [advice.item for advice in mine("ac bc abc", min_count=2).recommend(["a", "b"])] == ["c"]
