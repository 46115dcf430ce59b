"""Brute force in exact fractions. It shares no code with ruletide."""

import math
import operator
from collections import Counter
from fractions import Fraction
from itertools import combinations

ALGORITHMS = ["fpgrowth", "apriori", "incremental", "auto"]
COMPARE = {">=": operator.ge, "<": operator.lt, "!=": operator.ne}


def in_order(items):
    return tuple(sorted(set(items), key=lambda item: (isinstance(item, str), item)))


def by_items(items):
    return [(isinstance(item, str), item) for item in items]


def subsets(items, longest=None):
    items = in_order(items)
    for length in range(1, min(len(items), longest or len(items)) + 1):
        yield from combinations(items, length)


def threshold(n, min_support=None, min_count=None):
    if min_support is None and min_count is None:
        min_support, min_count = "0.01", 5
    return max(min_count or 1, math.ceil(Fraction(str(min_support or 0)) * n))


def measures(both, left, right, n):
    """None is undefined."""
    confidence, chance = Fraction(both, left), Fraction(right, n)
    if confidence < 1:
        conviction = (1 - chance) / (1 - confidence)
    else:
        conviction = math.inf if chance < 1 else None
    return {
        "count": both,
        "support": Fraction(both, n),
        "confidence": confidence,
        "lift": confidence / chance,
        "leverage": Fraction(both, n) - Fraction(left, n) * chance,
        "conviction": conviction,
    }


def brute_force(
    baskets,
    *,
    min_support=None,
    min_count=None,
    min_confidence="0.5",
    min_length=None,
    max_length=None,
    max_consequent=None,
    where=(),
    sort_by="confidence",
    limit=None,
    metrics=(),
):
    """The itemsets as (items, count) and the rules as (left, right, measures), both in order."""
    n = len(baskets)
    counts = Counter(subset for basket in baskets for subset in subsets(basket, max_length))
    least = threshold(n, min_support, min_count)
    itemsets = [
        (items, count)
        for items, count in counts.items()
        if count >= least and len(items) >= (min_length or 1)
    ]
    rules = []
    for items, count in itemsets:
        for right in subsets(items, max_consequent):
            left = tuple(item for item in items if item not in right)
            if left and Fraction(count, counts[left]) >= Fraction(str(min_confidence)):
                rules.append((left, right, measures(count, counts[left], counts[right], n)))
    for name, sign, number in map(str.split, where):
        rules = [
            rule
            for rule in rules
            if rule[2][name] is not None and COMPARE[sign](rule[2][name], Fraction(number))
        ]

    def best_first(rule):
        left, right, values = rule
        value = values[sort_by]
        return value is None, -(value or 0), -values["count"], by_items(left), by_items(right)

    itemsets.sort(key=lambda itemset: (-itemset[1], by_items(itemset[0])))
    return itemsets, sorted(rules, key=best_first)[:limit]


def assert_exact(snapshot, baskets, **options):
    """Every row, every number and the order are those of brute force."""
    itemsets, rules = brute_force(baskets, **options)
    n = len(baskets)
    assert snapshot.error is None
    assert snapshot.n_baskets == n
    assert snapshot.min_count == threshold(n, options.get("min_support"), options.get("min_count"))
    assert [(s.items, s.count, s.support) for s in snapshot.itemsets] == [
        (items, count, count / n) for items, count in itemsets
    ]
    assert [(r.antecedent, r.consequent) for r in snapshot.rules] == [rule[:2] for rule in rules]
    for rule, (_, _, values) in zip(snapshot.rules, rules, strict=True):
        got = {name: getattr(rule, name) for name in ("count", "support", "confidence", "lift")}
        assert set(options.get("metrics", ())) <= set(rule.metrics)
        for name, value in (got | rule.metrics).items():
            assert math.isnan(value) if values[name] is None else value == float(values[name])
