"""`alpha` with layered levels: few false rules, the true ones kept, and no need of a threshold."""

import math
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_exact, fisher, layered_level

import ruletide
from ruletide.engine.rules.significance import is_significant, layered_rule_log_levels
from ruletide.model.query import Query


def independent(seed, n_baskets=300, n_items=40, share=0.1):
    rows = np.random.default_rng(seed).random((n_baskets, n_items)) < share
    return [np.flatnonzero(row).tolist() for row in rows]


def test_independent_items_seldom_give_a_rule():
    def n_fooled(**query):
        runs = (ruletide.mine(independent(seed, share=0.05), **query) for seed in range(60))
        return sum(bool(snapshot.rules) for snapshot in runs)

    query = {"min_count": 5, "min_confidence": 0, "alpha": 0.05}
    assert n_fooled(**query) <= 3
    assert n_fooled(**query, adjust="holm") > 15


@pytest.mark.parametrize("threshold", [{}, {"min_count": 2}, {"top_k": 2}])
def test_a_planted_rule_is_all_that_is_found(threshold):
    baskets = independent(0)
    for basket in baskets[:12]:
        basket += ["jam", "scone"]
    rules = ruletide.mine(baskets, alpha=0.05, max_length=2, **threshold).rules
    assert [(*r.antecedent, *r.consequent) for r in rules] == [("jam", "scone"), ("scone", "jam")]


def test_items_below_the_support_are_allowed_for():
    pairs = [["jam", "scone"]] * 2
    few, many = (pairs + [[item % n] for item in range(60)] for n in (2, 60))
    for baskets, n_rules in (few, 2), (many, 0):
        snapshot = ruletide.mine(baskets, min_count=2, alpha=0.05)
        assert_exact(snapshot, baskets, min_count=2, alpha=0.05)
        assert len(snapshot.rules) == n_rules


def test_only_confident_rules_count_against_the_budget():
    baskets = [range(6)] * 5 + [[item] for item in range(6)] * 9 + [[]] * 99
    query = {"min_count": 5, "alpha": 0.05, "max_consequent": 1, "max_patterns": 160}
    assert ruletide.mine(baskets, **query).rules
    with pytest.raises(ruletide.TooManyPatterns, match="set max_consequent, ask for"):
        ruletide.mine(baskets, adjust="holm", **query)


@given(st.integers(1, 3000), st.data())
def test_the_test_is_exact_where_a_float_would_be_0(n, data):
    left, right = (data.draw(st.integers(1, n)) for _ in range(2))
    least, most = max(0, left + right - n), min(left, right)
    both = max(least, most - data.draw(st.integers(0, 60)))
    p = fisher(both, left, right, n)
    log_p = math.log(p.numerator) - math.log(p.denominator)
    levels = np.minimum([log_p - 1e-6, log_p + 1e-6], -0.7)
    assert is_significant(both, left, right, n, levels).tolist() == [False, log_p < -0.7]


@pytest.mark.parametrize(("n_items", "length"), [(2, 2), (9, 9), (10**6, 3), (10**6, 1500)])
def test_the_levels_of_long_sets_and_large_catalogues(n_items, length):
    level = layered_level(0.05, n_items, length) / (2**length - 2)
    expected = math.log(level.numerator) - math.log(level.denominator)
    assert layered_rule_log_levels(0.05, n_items, length)[-1] == pytest.approx(expected)


def test_a_state_that_was_adjusted_by_holm_opens_and_is_not_compared(tmp_path):
    baskets = [["jam", "scone"]] * 2 + [[item] for item in range(60)]
    query = {"min_count": 2, "alpha": 0.05}
    with patch.object(Query, "options", lambda _: query):  # as 0.1.0 saved them
        old = ruletide.Miner(window=ruletide.Tumbling(62), changes=True, adjust="holm", **query)
        old.add_many(baskets)
        old.save(tmp_path)
    miner, heard = ruletide.Miner.load(tmp_path, fdr=None), []
    miner.subscribe(heard.append)
    miner.add_many(baskets)
    assert (miner.query.alpha, miner.query.adjust) == (0.05, "layered")
    assert [(len(s.rules), bool(s.changes)) for s in heard] == [(0, False)]
